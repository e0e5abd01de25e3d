//! One file for each kind of action. Each reads the canonical action and nothing that the agent says about it.

mod file_write;
mod general;
mod patch;
mod shell;

use super::document::{Document, Role, Text, Tone};
use super::text::count;
use super::values::is_brief_text;
use crate::model::action::Action;
use crate::model::detail::Detail;
use crate::model::kind::Kind;

/// An action as its kind understands it. Between them, `summary` and `details` show every param
/// that the kind knows.
pub trait Reading {
    fn kind(&self) -> Kind;

    /// One line, which starts with our own verb.
    fn effect(&self) -> String;

    fn facts(&self, _detail: &Detail, _facts: &mut Facts) {}

    /// A few labelled lines for the top of the card.
    fn summary(&self, _detail: &Detail, _body: &mut Document) {}

    /// The rest, of any length.
    fn details(&self, _detail: &Detail, _body: &mut Document) {}
}

#[derive(Debug, Default)]
pub struct Facts {
    pub dangers: Vec<String>,
    pub warnings: Vec<String>,
}

impl Facts {
    pub fn danger(&mut self, fact: impl Into<String>) {
        self.dangers.push(fact.into());
    }

    pub fn warn(&mut self, fact: impl Into<String>) {
        self.warnings.push(fact.into());
    }
}

/// Params that do not fit their kind get the general card, which shows anything.
pub fn read(action: &Action, kind: Kind) -> Box<dyn Reading + '_> {
    let params = action.params();
    match if kind.check(params).is_ok() { kind } else { Kind::General } {
        Kind::Shell => Box::new(shell::Shell::new(action)),
        Kind::Patch => Box::new(patch::Patch::new(action)),
        Kind::FileWrite => Box::new(file_write::FileWrite::new(params)),
        _ => Box::new(general::General(action)),
    }
}

/// Text that stands among the first answers if it is short, and below them otherwise.
struct Passage<'a> {
    label: &'static str,
    text: &'a str,
    language: &'a str,
}

impl Passage<'_> {
    fn summary(&self, body: &mut Document) {
        body.label(self.label);
        if self.text.is_empty() {
            body.field(Text::new(Tone::Quiet, "(empty)"));
        } else if is_brief_text(self.text) {
            body.block(Role::Code, self.text, self.language);
        } else {
            let lines = count(self.text.split('\n').count(), "line");
            body.field(format!("{lines}, {}, in full below", count(self.text.len(), "byte")));
        }
    }

    fn details(&self, body: &mut Document) {
        if !is_brief_text(self.text) {
            body.heading(Text::new(Tone::Heading, self.label));
            body.block(Role::Verbatim, self.text, self.language);
        }
    }
}
