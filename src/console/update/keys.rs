//! Routes keys: to a text field, to a menu's choices, or through the keymap. Stray typing stops here.

use crate::card::document::Tone;
use crate::console::field::Field;
use crate::console::intent::Intent;
use crate::console::keymap::Key;
use crate::console::state::{Layer, MenuFocus, Phase, State};
use crate::model::time::Period;

/// How long after stray typing a letter cannot start a decision.
const SETTLES_AFTER: Period = Period::seconds(1);
/// Characters this close together were not typed by hand.
const BURST: Period = Period(20);

impl State {
    pub(super) fn press(&mut self, key: Key) {
        let types_on = key.typed().is_some()
            && self.cut_off_at.is_some_and(|at| self.clock.now - at < SETTLES_AFTER);
        self.cut_off_at = types_on.then_some(self.clock.now);
        if types_on {
            return;
        }
        let told = self.notice.take();
        self.keep_claim();
        let intent = self.settings.keymap.intent(key);
        if self.menu_takes(key, intent) {
            return;
        }
        if let Some(field) = self.field() {
            let before = field.text().len();
            if field.press(key) {
                let changed = field.text().len() != before;
                return self.typed(changed);
            }
        }
        let stray_within = |period| {
            key.typed().is_some() && self.stray_at.is_some_and(|at| self.clock.now - at < period)
        };
        match intent {
            _ if stray_within(BURST) => self.stray(),
            Some(intent)
                if (intent.is_weighty() && self.open.is_some() || intent == Intent::LockVault)
                    && stray_within(SETTLES_AFTER) =>
            {
                self.say(Tone::Warning, format!("{key} came amid other typing, so it was ignored. Pause, then press it again."));
            }
            // A letter meant for a form or menu must not throw away what is in it.
            Some(Intent::Quit) if key.typed().is_some() && self.layer.is_some() => {
                self.act(Intent::Back);
            }
            Some(intent) if self.act(intent) => {}
            _ => {
                // It may be why this key means nothing.
                self.notice = self.notice.take().or(told);
                self.stray();
            }
        }
    }

    /// Pasted text goes into a field, and otherwise does nothing.
    pub(super) fn paste(&mut self, text: &str) {
        let multiline = matches!(self.layer, Some(Layer::Form(_)));
        match self.field() {
            Some(field) => {
                // Terminals paste each newline as a carriage return.
                field.insert(
                    &text
                        .replace("\r\n", "\n")
                        .replace(['\r', '\n'], if multiline { "\n" } else { " " }),
                );
                self.typed(true);
            }
            None => {
                self.stray();
                self.say(Tone::Warning, "Pasted text was ignored. Nothing was decided.");
            }
        }
    }

    pub(super) fn stray(&mut self) {
        self.stray_at = Some(self.clock.now);
        let Some(Layer::Menu(menu)) = &mut self.layer else { return };
        if menu.phase == Phase::Sending {
            return;
        }
        self.control = None;
        // A written message is worth keeping; the menu then refuses numbers until typing settles.
        if menu.message.text().is_empty() && menu.note.text().is_empty() {
            self.layer = None;
        } else {
            (menu.phase, menu.focus) = (Phase::Open { drawn: false }, MenuFocus::Nothing);
        }
        self.say(Tone::Warning, "That looked like stray typing or a paste. Nothing was decided.");
    }

    /// The rest of a word that was being typed must not become commands.
    pub(super) fn close_layer_unasked(&mut self) {
        self.cut_off_at = self.field().is_some().then_some(self.clock.now);
        self.layer = None;
    }

    pub(super) fn is_settled(&self) -> bool {
        self.stray_at.is_none_or(|at| self.clock.now - at >= SETTLES_AFTER)
    }

    /// The field that has the focus.
    fn field(&mut self) -> Option<&mut Field> {
        match self.layer.as_mut()? {
            Layer::Filter => Some(&mut self.list.filter),
            Layer::Search(field) => Some(field),
            Layer::Picker(picker) => Some(&mut picker.filter),
            Layer::Backends(_) => None,
            Layer::Form(form) => form.typing.as_mut(),
            Layer::Menu(menu) => match menu.focus {
                MenuFocus::Message => Some(&mut menu.message),
                MenuFocus::Note => Some(&mut menu.note),
                MenuFocus::Nothing | MenuFocus::Choice(_) => None,
            },
        }
    }

    fn typed(&mut self, changed: bool) {
        self.control = None;
        match self.layer.as_mut().filter(|_| changed) {
            Some(Layer::Filter) => self.list.refilter(),
            Some(Layer::Search(_)) => self.search_as_typed(),
            Some(Layer::Picker(picker)) => picker.apply_filter(),
            Some(Layer::Form(form)) => form.error = None,
            Some(Layer::Menu(_) | Layer::Backends(_)) | None => {}
        }
    }
}
