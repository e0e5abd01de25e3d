//! `shell.exec`: a command, given as an argument list or as text for a shell.

use std::borrow::Cow;

use super::{Facts, Passage, Reading, write_notes};
use crate::analysis::shell::{self, Analysis};
use crate::analysis::{listed, quote};
use crate::card::document::{Document, Text, Tone};
use crate::card::values::inline;
use crate::model::action::Action;
use crate::model::clip;
use crate::model::detail::Detail;
use crate::model::kind::{Kind, strings};

pub struct Shell<'a> {
    action: &'a Action,
    command: Cow<'a, str>,
    analysis: Analysis,
}

impl<'a> Shell<'a> {
    pub fn new(action: &'a Action) -> Self {
        let params = action.params();
        let command = params["command"]
            .as_str()
            .map_or_else(|| quote::join(strings(&params["argv"])).into(), Cow::from);
        let piped = params["piped_input"] == true;
        let analysis = params["command"].as_str().map_or_else(
            || shell::argv(strings(&params["argv"]), piped),
            |script| shell::script(script, piped),
        );
        Self { action, command, analysis }
    }

    fn passage(&self) -> Passage<'_> {
        Passage { label: "Command", text: &self.command, language: "sh" }
    }
}

impl Reading for Shell<'_> {
    fn kind(&self) -> Kind {
        Kind::Shell
    }

    fn effect(&self) -> String {
        format!("Run {}", clip(&self.command, 200))
    }

    fn facts(&self, _: &[String], facts: &mut Facts) {
        facts.add(&self.analysis.findings);
    }

    fn summary(&self, _: &Detail, body: &mut Document) {
        self.passage().summary(body);
        if !self.analysis.hosts.is_empty() {
            body.label("Remote").field(listed(&self.analysis.hosts));
        }
        body.label("In folder").field(inline(self.action.params().get("cwd")));
        if let Some(piped) = self.action.params()["piped_input"].as_bool() {
            body.label("Input").field(if piped {
                "piped in by the proposer, and not shown"
            } else {
                "not piped"
            });
        }
        write_notes(body, &self.analysis.findings);
        // Said even when nothing was found: an empty list must not read as a clean bill.
        let limit = match self.analysis.unknown.is_empty() {
            true => "only the command's text was read".to_owned(),
            false => format!("not analysed: what {} will do", listed(&self.analysis.unknown)),
        };
        body.label("Limits").field(Text::new(Tone::Quiet, limit));
    }

    fn details(&self, _: &Detail, body: &mut Document) {
        self.passage().details(body);
    }
}
