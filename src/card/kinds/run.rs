//! `vault.run`: who wants to use which credentials, and for how long. Only a server makes these.

use serde_json::Value;

use super::{Facts, Reading};
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, name};
use crate::model::action::items;
use crate::model::clip;
use crate::model::detail::Detail;
use crate::model::kind::Kind;

pub struct Run<'a>(pub &'a Value);

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Reading for Run<'_> {
    fn kind(&self) -> Kind {
        Kind::Run
    }

    fn effect(&self) -> String {
        let what = match items(&self.0["credentials"]) {
            [only] => name(text(&only["name"])).into_owned(),
            all => count(all.len(), "credential"),
        };
        let time =
            self.0["lasts"].as_str().map_or("for one call".into(), |lasts| format!("for {lasts}"));
        format!("Let {} use {what} {time}", name(text(&self.0["token"])))
    }

    fn facts(&self, _: &[String], facts: &mut Facts) {
        let unasked =
            items(&self.0["credentials"]).iter().filter(|credential| credential["per_use"] != true);
        let names: Vec<_> = unasked.map(|credential| text(&credential["name"])).collect();
        if !names.is_empty() && self.0["lasts"].is_string() {
            facts.warn(format!(
                "Any number of calls with {} will run with no card, unless policy asks for one",
                clip(&names.join(", "), 80)
            ));
        }
    }

    fn summary(&self, _: &Detail, body: &mut Document) {
        body.label("Covers");
        for credential in items(&self.0["credentials"]) {
            let each =
                if credential["per_use"] == true { " (each use needs approval too)" } else { "" };
            body.field(
                Text::new(Tone::Strong, text(&credential["name"]))
                    .plain(format!(" at {}", text(&credential["destination"])))
                    .quiet(each),
            );
        }
        body.label("Lasts").field(match self.0["lasts"].as_str() {
            Some(lasts) => format!("{lasts}, or until its process ends or it is revoked"),
            None => "the one call below".into(),
        });
        body.label(if self.0["lasts"].is_string() { "First call" } else { "Call" }).block(
            Role::Code,
            text(&self.0["first_call"]),
            "",
        );
        body.label("Proven").field(format!(
            "token {}, run {}",
            text(&self.0["token"]),
            text(&self.0["run"])
        ));
        for (role, process) in [("process", &self.0["process"]), ("its parent", &self.0["parent"])]
        {
            if process.is_object() {
                let path = process["executable"]
                    .as_str()
                    .map_or("its executable cannot be read".into(), name);
                body.field(
                    Text::from(format!("{role} {path}"))
                        .quiet(format!(" (pid {}, uid {})", process["pid"], process["uid"])),
                );
                process["hash"]
                    .as_str()
                    .inspect(|hash| body.field(Text::new(Tone::Quiet, format!("  {hash}"))));
            }
        }
        if self.0["process"].is_null() {
            body.field(Text::new(
                Tone::Quiet,
                "nothing of its process, since it did not come over a local socket",
            ));
        }
    }
}
