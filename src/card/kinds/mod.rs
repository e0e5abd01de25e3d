//! One file for each kind of action. Each reads the canonical action and nothing that the agent says about it.

mod deployment;
mod file_write;
mod general;
mod http;
mod message;
mod patch;
mod records;
mod run;
mod shell;
mod sql;
mod terraform;

use super::document::{Document, Role, Text, Tone};
use super::text::{count, name};
use super::values::is_brief_text;
use crate::analysis::{Finding, Weight};
use crate::model::action::Action;
use crate::model::detail::Detail;
use crate::model::kind::Kind;

/// An action as its kind understands it. Between them, `summary` and `details` show every param
/// that the kind knows.
pub trait Reading {
    fn kind(&self) -> Kind;

    /// One line, which starts with our own verb.
    fn effect(&self) -> String;

    fn facts(&self, _inside_domains: &[String], _facts: &mut Facts) {}

    /// More facts, where no gate has checked what the action says of its target.
    fn doubts(&self, _facts: &mut Facts) {}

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

    fn add<'a>(&mut self, findings: impl IntoIterator<Item = &'a Finding>) {
        for Finding { weight, text } in findings {
            match weight {
                Weight::Danger => self.danger(text),
                Weight::Warning => self.warn(text),
                Weight::Note => {}
            }
        }
    }
}

/// ` in billing`, to end an effect; nothing if the action names no system.
fn place(preposition: &str, action: &Action) -> String {
    action.system().map(|system| format!(" {preposition} {}", name(system))).unwrap_or_default()
}

/// The findings that are neither dangers nor warnings. The text that they come from is shown whole.
fn write_notes<'a>(body: &mut Document, findings: impl IntoIterator<Item = &'a Finding>) {
    const MOST: usize = 6;
    let notes = findings.into_iter().filter(|finding| finding.weight == Weight::Note);
    let notes = super::unique(notes.map(|note| note.text.clone()).collect());
    body.label("Does");
    notes.iter().take(MOST).for_each(|note| body.field(note));
    if notes.len() > MOST {
        body.field(Text::new(Tone::Quiet, format!("and {} more of this sort", notes.len() - MOST)));
    }
}

/// Params that do not fit their kind get the general card, which shows anything.
pub fn read(action: &Action, kind: Kind) -> Box<dyn Reading + '_> {
    let params = action.params();
    match if kind.check(params).is_ok() { kind } else { Kind::General } {
        Kind::Shell => Box::new(shell::Shell::new(action)),
        Kind::Patch => Box::new(patch::Patch::new(action)),
        Kind::FileWrite => Box::new(file_write::FileWrite::new(params)),
        Kind::Sql => Box::new(sql::Sql::new(action)),
        Kind::Records => Box::new(records::Records::new(action)),
        Kind::Message => Box::new(message::Message::new(params)),
        Kind::Http => Box::new(http::Http::new(params)),
        Kind::Terraform => Box::new(terraform::Terraform::new(action)),
        Kind::Deployment => Box::new(deployment::Deployment::new(action)),
        Kind::Run => Box::new(run::Run(params)),
        Kind::General => Box::new(general::General(action)),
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
