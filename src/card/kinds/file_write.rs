//! `file.write`: a file's whole new content, shown as a diff against the old.

use std::cell::OnceCell;

use serde_json::Value;

use super::{Facts, Reading};
use crate::card::diff::{self, Comparison};
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, name};
use crate::model::detail::Detail;
use crate::model::kind::Kind;

pub struct FileWrite<'a> {
    path: &'a str,
    /// `None` if the proposer did not say; `Some(None)` if there is no such file.
    before: Option<Option<&'a str>>,
    /// `None` deletes the file.
    after: Option<&'a str>,
    comparison: OnceCell<Comparison<'a>>,
}

impl<'a> FileWrite<'a> {
    pub fn new(params: &'a Value) -> Self {
        let (before, after) = (params.get("before").map(Value::as_str), params["after"].as_str());
        Self {
            path: params["path"].as_str().unwrap_or_default(),
            before,
            after,
            comparison: OnceCell::new(),
        }
    }

    fn comparison(&self) -> &Comparison<'a> {
        self.comparison.get_or_init(|| {
            Comparison::new(
                self.before.flatten().unwrap_or_default(),
                self.after.unwrap_or_default(),
            )
        })
    }

    fn describe(&self, tone: Tone) -> Text {
        let (added, removed) = self.comparison().counts();
        let text = Text::new(tone, name(self.path)).plain("  ").then(diff::counts(added, removed));
        match (self.before, self.after) {
            (_, None) => text.with(Tone::Danger, "  DELETED"),
            (None, _) => text.with(Tone::Warning, "  old content not given"),
            (Some(None), _) => text.with(Tone::Warning, "  created"),
            (Some(before), after) if before == after => text.quiet("  unchanged"),
            _ => text,
        }
    }
}

impl Reading for FileWrite<'_> {
    fn kind(&self) -> Kind {
        Kind::FileWrite
    }

    fn effect(&self) -> String {
        let verb = match (self.before, self.after) {
            (_, None) => "Delete",
            (None, _) => "Write",
            (Some(None), _) => "Create",
            (_, Some("")) => "Empty",
            _ => "Change",
        };
        format!("{verb} {}", name(self.path))
    }

    fn facts(&self, _: &[String], facts: &mut Facts) {
        let path = name(self.path);
        match (self.before, self.after) {
            (_, None) => facts.danger(format!("Deletes {path}")),
            (None, _) => facts.danger(format!("Overwrites whatever {path} holds now")),
            (Some(Some(before)), Some("")) if !before.is_empty() => {
                facts.danger(format!(
                    "Empties {path}, which has {}",
                    count(before.lines().count(), "line")
                ));
            }
            _ => {}
        }
    }

    fn doubts(&self, facts: &mut Facts) {
        if self.before == Some(None) && self.after.is_some() {
            facts.warn(format!(
                "Only the agent says that there is no {} to overwrite",
                name(self.path)
            ));
        }
    }

    fn summary(&self, detail: &Detail, body: &mut Document) {
        body.label("File").field(self.describe(Tone::Plain));
        if self.before.is_some() && !detail.proposal.was_measured() {
            body.field(Text::new(Tone::Quiet, "what it holds now is the agent's claim"));
        }
    }

    fn details(&self, detail: &Detail, body: &mut Document) {
        body.heading(self.describe(Tone::Heading));
        self.comparison().write(body, self.path);
        // A false `before` could otherwise pass off new lines as unchanged ones.
        if !detail.proposal.was_measured() && self.comparison().is_partial() {
            body.heading(Text::new(Tone::Heading, "The whole new content"));
            body.block(Role::Verbatim, self.after.unwrap_or_default(), self.path);
        }
    }
}
