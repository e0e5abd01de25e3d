//! `github.deployment`: a commit that waits to go to an environment, and how it differs from what is there.

use serde_json::Value;

use super::Reading;
use super::patch::Patch;
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, name};
use crate::card::values::inline;
use crate::model::action::Action;
use crate::model::detail::Detail;
use crate::model::kind::{Kind, strings};

pub struct Deployment<'a> {
    action: &'a Action,
    params: &'a Value,
    patch: Patch<'a>,
}

impl<'a> Deployment<'a> {
    pub fn new(action: &'a Action) -> Self {
        Self { action, params: action.params(), patch: Patch::new(action) }
    }
}

impl Reading for Deployment<'_> {
    fn kind(&self) -> Kind {
        Kind::Deployment
    }

    fn effect(&self) -> String {
        let sha = self.params["sha"].as_str().unwrap_or_default();
        let part = |word: &str, part: Option<&str>| {
            part.map(|part| format!(" {word} {}", name(part))).unwrap_or_default()
        };
        format!(
            "Deploy {}{}{}",
            name(sha.get(..7).unwrap_or(sha)),
            part("of", self.action.system()),
            part("to", self.action.environment())
        )
    }

    fn summary(&self, _: &Detail, body: &mut Document) {
        let value = |key| inline(self.params.get(key));
        body.label("Commit").field(value("sha").plain(" on ").then(value("ref")));
        body.label("Workflow").field(value("workflow"));
        let commits = strings(&self.params["commits"]).count();
        body.label("Replaces").field(match commits {
            0 => value("base"),
            _ => value("base").plain(format!(", with {} listed below", count(commits, "commit"))),
        });
        if self.params["patch"].is_string() {
            self.patch.list_files(body);
        }
    }

    fn details(&self, detail: &Detail, body: &mut Document) {
        let mut commits = strings(&self.params["commits"]).peekable();
        if commits.peek().is_some() {
            body.heading(Text::new(Tone::Heading, "Commits"));
            commits.for_each(|commit| body.block(Role::Verbatim, commit, ""));
        }
        self.patch.details(detail, body);
    }
}
