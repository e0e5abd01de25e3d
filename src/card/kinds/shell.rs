//! `shell.exec`: a command, given as an argument list or as text for a shell.

use std::borrow::Cow;

use super::{Passage, Reading};
use crate::analysis::quote;
use crate::card::document::Document;
use crate::card::values::inline;
use crate::model::action::Action;
use crate::model::detail::Detail;
use crate::model::{clip, kind};

pub struct Shell<'a> {
    action: &'a Action,
    command: Cow<'a, str>,
}

impl<'a> Shell<'a> {
    pub fn new(action: &'a Action) -> Self {
        let params = action.params();
        let command = params["command"]
            .as_str()
            .map_or_else(|| quote::join(kind::strings(&params["argv"])).into(), Cow::from);
        Self { action, command }
    }

    fn passage(&self) -> Passage<'_> {
        Passage { label: "Command", text: &self.command, language: "sh" }
    }
}

impl Reading for Shell<'_> {
    fn kind(&self) -> kind::Kind {
        kind::Kind::Shell
    }

    fn effect(&self) -> String {
        format!("Run {}", clip(&self.command, 200))
    }

    fn summary(&self, _: &Detail, body: &mut Document) {
        self.passage().summary(body);
        body.label("In folder").field(inline(self.action.params().get("cwd")));
    }

    fn details(&self, _: &Detail, body: &mut Document) {
        self.passage().details(body);
    }
}
