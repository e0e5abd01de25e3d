//! Lists to choose from: the command palette, a card's files, colleagues and runs.

use crate::card::document::{Role, Text, Tone};
use crate::console::field::Field;
use crate::console::intent::Intent;
use crate::console::message::{Effect, Intervention};
use crate::console::state::{Layer, Pick, Picker, PickerKind, State};

impl Picker {
    pub fn title(&self) -> &'static str {
        match self.kind {
            PickerKind::Commands => "Commands",
            PickerKind::Files => "Files",
            PickerKind::HandOver => "Hand over",
            PickerKind::Runs => "Runs and the vault",
        }
    }

    pub(super) fn new(kind: PickerKind, items: Vec<(Text, Pick)>) -> Self {
        Self {
            kind,
            // The others change something, so a stray Enter must find nothing chosen.
            selected: (kind == PickerKind::Files).then_some(0),
            moved: false,
            filter: Field::default(),
            shown: (0..items.len()).collect(),
            items,
        }
    }

    pub(super) fn apply_filter(&mut self) {
        let filter = self.filter.text().to_lowercase();
        let passes = |index: &usize| {
            let text = self.items[*index].0.string.to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        self.shown = (0..self.items.len()).filter(passes).collect();
        // Typing alone never chooses a run to revoke.
        let selects = !self.shown.is_empty() && self.kind != PickerKind::Runs;
        (self.selected, self.moved) = (selects.then_some(0), false);
    }
}

impl State {
    pub(super) fn show_help(&mut self) {
        let item = |intent: &Intent| {
            let keymap = &self.settings.keymap;
            let others: String =
                keymap.keys(*intent).skip(1).map(|key| format!("  or {key}")).collect();
            (
                Text::new(Tone::Key, format!("{:<8} ", keymap.hint(*intent)))
                    .plain(intent.describe())
                    .quiet(others),
                Pick::Intent(*intent),
            )
        };
        self.layer = Some(Layer::Picker(Picker::new(
            PickerKind::Commands,
            Intent::ALL.iter().map(item).collect(),
        )));
    }

    pub(super) fn show_parts(&mut self) {
        let Some(card) = self.open_card() else { return };
        let document = &card.pager().document;
        let headings =
            document.lines().iter().enumerate().filter(|(_, line)| line.starts(Role::Heading));
        let items: Vec<_> = headings
            .map(|(index, _)| (Text::from(document.text(index)), Pick::Line(index)))
            .collect();
        if items.is_empty() {
            return self.say(Tone::Plain, "This card has no files or other parts.");
        }
        self.layer = Some(Layer::Picker(Picker::new(PickerKind::Files, items)));
    }

    pub(super) fn show_colleagues(&mut self, names: Vec<String>) {
        let items = names.into_iter().map(|name| (Text::from(name), Pick::Colleague)).collect();
        self.layer = Some(Layer::Picker(Picker::new(PickerKind::HandOver, items)));
    }

    pub(super) fn act_in_picker(&mut self, intent: Intent) -> bool {
        let Some(Layer::Picker(picker)) = &mut self.layer else { return false };
        if matches!(intent, Intent::NextControl | Intent::PreviousControl) {
            return self.step_control(None, 1);
        }
        if let Some(to) = intent.moved(picker.selected.unwrap_or(0), picker.shown.len(), 10) {
            let last = picker.shown.len().checked_sub(1);
            picker.selected = match (picker.selected, intent) {
                (None, Intent::Down) => last.and(Some(0)),
                (None | Some(0), Intent::Up) => last,
                _ => last.and(Some(to)),
            };
            picker.moved = true;
            return true;
        }
        let chosen = picker
            .selected
            .and_then(|at| picker.shown.get(at))
            .map(|index| picker.items[*index].clone());
        if !matches!(intent, Intent::Select | Intent::Back | Intent::Help) {
            return false;
        }
        if intent == Intent::Select && picker.selected.is_none() {
            self.say(Tone::Plain, "Move to a row first.");
            return true;
        }
        self.layer = None;
        match (chosen.filter(|_| intent == Intent::Select), &mut self.card) {
            (Some((_, Pick::Intent(intent))), _) => {
                self.act(intent);
            }
            (Some((_, Pick::Run(id))), _) => {
                self.effects.push(Effect::Oversee(Intervention::RevokeRun(id)))
            }
            (Some((_, Pick::Card(id))), _) => {
                self.close_card();
                self.open_proposal(Some(id));
            }
            (Some((name, Pick::Colleague)), _) => self.hand_over(name.string),
            (Some((_, Pick::Line(line))), Some(card)) => card.pager_mut().go_to(line),
            _ => {}
        }
        true
    }
}
