//! Editing: each change is tried against the queue, and nothing is stored until Save.

use crate::card::document::Tone;
use crate::console::field::Field;
use crate::console::form::{Entry, Form};
use crate::console::intent::Intent;
use crate::console::message::{Change, Control, Effect};
use crate::console::state::{Layer, State};
use crate::model::edit::{Assignment, FieldError};
use crate::model::proposal::Proposal;
use crate::queue::{Error, Preview, Result};

impl State {
    pub(super) fn open_form(&mut self) {
        match self.decidable_card().map(|card| Form::new(&card.detail)) {
            Some(Some(form)) => self.layer = Some(Layer::Form(Box::new(form))),
            Some(None) => self.say(
                Tone::Warning,
                "Nothing here can be edited. Reject it with a message instead.",
            ),
            None => {}
        }
    }

    pub(super) fn act_in_form(&mut self, intent: Intent) -> bool {
        let Some(Layer::Form(form)) = &mut self.layer else { return false };
        let is_typed = !form.on_save && form.entry().input.is_typed();
        let text = |form: &Form| {
            form.typing.as_ref().map_or_else(
                || form.entry().input.text(form.entry().value()),
                |field| field.text().to_owned(),
            )
        };
        match (intent, &mut form.typing) {
            _ if form.saving => {}
            (Intent::Editor, _) if is_typed => {
                self.effects.push(Effect::Terminal(Control::OpenEditor(text(form))))
            }
            (Intent::Newline, Some(field)) => field.insert("\n"),
            (Intent::Back, Some(_)) => {
                // A refused value is given up, or trying it again would only reopen the field.
                let refused = form.error.is_some() || form.preview.is_none();
                form.typing = None;
                form.entries[form.selected].new.take_if(|_| refused);
                self.preview();
            }
            (Intent::NextControl, Some(_)) if form.error.is_some() => {
                self.control = Some(Intent::Back)
            }
            (Intent::Select | Intent::NextControl, Some(_)) => {
                let text = text(form);
                self.commit(&text);
            }
            (_, Some(_)) => {}
            (Intent::Back, None) => self.leave_form(),
            (Intent::NextControl, None) if form.on_save => {
                form.on_save = false;
                return self.step_control(None, 1);
            }
            (Intent::NextControl | Intent::PreviousControl, None) => form.on_save = !form.on_save,
            (Intent::Select, None) if form.on_save => self.save(),
            (Intent::Up, None) if form.on_save => form.on_save = false,
            (Intent::Select, None) if is_typed => form.typing = Some(Field::new(text(form))),
            (Intent::Select | Intent::Right | Intent::Left | Intent::Drop, None)
                if !form.on_save =>
            {
                let cycled = intent != Intent::Drop
                    && form.cycle(if intent == Intent::Left { -1 } else { 1 });
                if cycled || matches!(intent, Intent::Select | Intent::Drop) && form.toggle_drop() {
                    self.preview();
                }
            }
            (_, None) => {
                let Some(to) = intent.moved(form.selected, form.entries.len(), 10) else {
                    return false;
                };
                form.on_save = intent == Intent::Down && (form.on_save || to == form.selected);
                form.selected = to;
            }
        }
        true
    }

    /// Line mode's `back` is a whole word, so there it needs no second asking.
    fn leave_form(&mut self) {
        let Some(Layer::Form(form)) = &mut self.layer else { return };
        let changes = form.assignments();
        if changes.is_empty() || changes == form.warned_of || self.settings.line_mode {
            return self.layer = None;
        }
        form.warned_of = changes;
        let back = self.settings.keymap.hint(Intent::Back);
        self.say(Tone::Warning, format!("The changes are not saved. {back} again drops them."));
    }

    pub(super) fn editor_closed(&mut self, text: std::result::Result<String, String>) {
        match (text, &mut self.layer) {
            (Ok(text), Some(Layer::Form(form))) => {
                form.typing = Some(Field::new(text.clone()));
                self.commit(&text);
            }
            (Ok(_), _) => {}
            (Err(problem), _) => self.say(Tone::Danger, problem),
        }
    }

    pub(super) fn commit(&mut self, text: &str) {
        let Some(Layer::Form(form)) = &mut self.layer else { return };
        if form.commit(text) {
            form.on_save = form.selected + 1 == form.entries.len();
            form.selected += usize::from(!form.on_save);
            self.preview();
        }
    }

    pub(super) fn preview(&mut self) {
        let (Some(Layer::Form(form)), Some(id)) = (&mut self.layer, &self.open) else { return };
        (form.preview, form.error) = (None, None);
        let assignments = form.assignments();
        if !assignments.is_empty() {
            self.effects.push(Effect::Preview { id: id.clone(), seen: form.digest, assignments });
        }
    }

    pub(super) fn previewed(&mut self, assignments: &[Assignment], preview: Result<Preview>) {
        let Some(Layer::Form(form)) = &mut self.layer else { return };
        match preview {
            _ if form.assignments() != assignments => {}
            Ok(preview) => form.preview = Some(preview),
            Err(error) => show_error(form, error),
        }
    }

    pub(super) fn save(&mut self) {
        let (Some(Layer::Form(form)), Some(id)) = (&mut self.layer, &self.open) else { return };
        let assignments = form.assignments();
        if assignments.is_empty() {
            self.layer = None;
            return self.say(Tone::Plain, "Nothing was changed.");
        }
        form.saving = true;
        self.effects.push(Effect::Change(id.clone(), Change::Edit(form.digest, assignments)));
    }

    pub(super) fn edit_saved(&mut self, result: Result<Box<Proposal>>) {
        match (result, &mut self.layer) {
            (Ok(proposal), _) => {
                let from = proposal
                    .superseded
                    .last()
                    .map(|before| before.digest.short())
                    .unwrap_or_default();
                let done = format!(
                    "Saved as revision {}, {from} → {}. It still needs a decision.",
                    proposal.revision(),
                    proposal.digest.short()
                );
                self.proposal_changed(*proposal);
                self.layer = None;
                self.say(Tone::Good, done);
            }
            (Err(error @ Error::Refused(_)), _) | (Err(error), None) => {
                self.layer = None;
                self.say(Tone::Danger, format!("Not saved: {error}"));
            }
            (Err(error), Some(Layer::Form(form))) => {
                form.saving = false;
                show_error(form, error);
            }
            (Err(_), Some(_)) => {}
        }
    }
}

/// Reopens the entry at fault, unless the reviewer is already typing elsewhere.
fn show_error(form: &mut Form, error: Error) {
    let error = match error {
        Error::Field(error) => error,
        other => FieldError::new("", other.to_string()),
    };
    if let Some(index) = form
        .entries
        .iter()
        .position(|entry| entry.pointer == error.pointer)
        .filter(|_| form.typing.is_none())
    {
        (form.selected, form.on_save) = (index, false);
        let Entry { input, new, .. } = form.entry();
        form.typing = new
            .as_ref()
            .filter(|_| input.is_typed())
            .map(|value| Field::new(input.text(Some(value))));
    }
    form.error = Some(error);
}
