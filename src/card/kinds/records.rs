//! `record.update`: each record's fields, before and after.

use std::collections::HashSet;

use serde_json::Value;

use super::{Facts, Reading, place};
use crate::analysis::listed;
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, grouped, name};
use crate::card::values::{self, Tree, inline, path, transition};
use crate::model::action::{Action, id_text, items};
use crate::model::detail::Detail;
use crate::model::edit::differences;
use crate::model::kind::Kind;

const RECORDS_IN_SUMMARY: usize = 4;

pub struct Records<'a> {
    action: &'a Action,
    records: &'a [Value],
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Deleted,
    Updated,
    Created,
}

fn fate(record: &Value) -> Fate {
    match (record.get("before"), &record["after"]) {
        (_, Value::Null) => Fate::Deleted,
        (Some(Value::Null), _) => Fate::Created,
        _ => Fate::Updated,
    }
}

fn id(record: &Value) -> String {
    name(&id_text(&record["id"])).into_owned()
}

impl<'a> Records<'a> {
    pub fn new(action: &'a Action) -> Self {
        Self { action, records: items(&action.params()["records"]) }
    }

    fn with(&self, wanted: Fate) -> impl Iterator<Item = &'a Value> {
        self.records.iter().filter(move |record| fate(record) == wanted)
    }

    fn tallies(&self) -> String {
        let tallies =
            [("delete", Fate::Deleted), ("update", Fate::Updated), ("create", Fate::Created)]
                .map(|(verb, fate)| (verb, self.with(fate).count()));
        listed(
            tallies
                .iter()
                .filter(|(_, number)| *number > 0)
                .map(|(verb, number)| format!("{verb} {}", grouped(*number))),
        )
    }
}

impl Reading for Records<'_> {
    fn kind(&self) -> Kind {
        Kind::Records
    }

    fn effect(&self) -> String {
        let place = place("in", self.action);
        match self.records {
            [] => format!("Change no records{place}"),
            [record] if fate(record) == Fate::Deleted => {
                format!("Delete the record {}{place}", id(record))
            }
            [record] if fate(record) == Fate::Created => {
                format!("Create the record {}{place}", id(record))
            }
            [record] => format!("Change the record {}{place}", id(record)),
            records => {
                format!("Change {}{place}: {}", count(records.len(), "record"), self.tallies())
            }
        }
    }

    fn facts(&self, _: &[String], facts: &mut Facts) {
        let deleted = self.with(Fate::Deleted).count();
        if deleted > 0 {
            facts.danger(format!(
                "Deletes {}: {}",
                count(deleted, "record"),
                listed(self.with(Fate::Deleted).map(id))
            ));
        }
        let mut warn = |words: &str, ids: Vec<String>| {
            if !ids.is_empty() {
                facts.warn(format!("{words}: {}", listed(ids)));
            }
        };
        warn(
            "Old values are not given for",
            self.records.iter().filter(|record| record.get("before").is_none()).map(id).collect(),
        );
        let mut seen = HashSet::new();
        warn(
            "Listed more than once",
            self.records.iter().map(id).filter(|id| !seen.insert(id.clone())).collect(),
        );
        let targets: HashSet<_> = self.action.ids().iter().map(id_text).collect();
        let stray = self
            .records
            .iter()
            .filter(|record| !targets.is_empty() && !targets.contains(&id_text(&record["id"])));
        warn("Changed, but not among the stated targets", stray.map(id).collect());
    }

    fn summary(&self, detail: &Detail, body: &mut Document) {
        let total = self.records.len().max(self.action.ids().len());
        let cap = detail.guidance.max_targets.map_or_else(
            || "; policy sets no cap".to_owned(),
            |cap| format!(" of at most {}", grouped(cap)),
        );
        body.label("Records").field(Text::from(count(total, "target")).quiet(cap));
        if self.records.len() > RECORDS_IN_SUMMARY {
            body.field(format!("{}, each listed below", self.tallies()));
        }
        for record in self.records.iter().filter(|_| self.records.len() <= RECORDS_IN_SUMMARY) {
            body.field(Text::from(format!("{}  ", id(record))).then(match fate(record) {
                Fate::Deleted => Text::new(Tone::Danger, "DELETED"),
                Fate::Created => Text::new(Tone::Good, "created"),
                Fate::Updated => brief_changes(record),
            }));
        }
        if !detail.proposal.was_measured()
            && self.records.iter().any(|record| record.get("before").is_some())
        {
            body.field(Text::new(Tone::Quiet, "the old values are the agent's claim"));
        }
        if !self.action.json()["batch"].is_object() && self.records.len() > 1 {
            body.label("Batch").field(
                Text::new(Tone::Warning, "not stated to be atomic")
                    .plain(", with no error threshold"),
            );
        }
    }

    fn details(&self, _: &Detail, body: &mut Document) {
        for record in [Fate::Deleted, Fate::Updated, Fate::Created]
            .into_iter()
            .flat_map(|fate| self.with(fate))
        {
            let (before, after, tree) =
                (record.get("before"), &record["after"], Tree::plain(Role::Item));
            let heading = Text::new(Tone::Heading, id(record));
            match (fate(record), before) {
                (Fate::Deleted, _) => {
                    body.heading(heading.with(Tone::Danger, "  DELETED").quiet(", and was"));
                    tree.value(body, before);
                }
                (Fate::Updated, Some(before)) => {
                    body.heading(heading);
                    for change in differences(before, after) {
                        values::change(
                            body,
                            path(&change.pointer).into(),
                            change.old.as_ref(),
                            change.new.as_ref(),
                        );
                    }
                    for (key, value) in after
                        .as_object()
                        .into_iter()
                        .flatten()
                        .filter(|(key, value)| before.get(key) == Some(value))
                    {
                        body.push(
                            Role::Item,
                            Text::new(
                                Tone::Quiet,
                                format!(
                                    "{}  {} (unchanged)",
                                    name(key),
                                    inline(Some(value)).string
                                ),
                            ),
                        );
                    }
                }
                (fate, _) => {
                    body.heading(if fate == Fate::Created {
                        heading.with(Tone::Good, "  created")
                    } else {
                        heading.quiet("  becomes")
                    });
                    tree.value(body, Some(after));
                }
            }
            let is_other = |key: &str| !["id", "before", "after"].contains(&key);
            if record.as_object().is_some_and(|fields| fields.keys().any(|key| is_other(key))) {
                body.push(Role::Item, Text::new(Tone::Warning, "also, not analysed:"));
                tree.write(body, record, is_other);
            }
        }
    }
}

/// A record's changes on one line, or their number if they do not fit.
fn brief_changes(record: &Value) -> Text {
    let Some(before) = record.get("before") else {
        return Text::new(Tone::Quiet, "new values below");
    };
    let changes = differences(before, &record["after"]);
    let each = changes.iter().map(|change| {
        Text::from(format!("{} ", path(&change.pointer)))
            .then(transition(change.old.as_ref(), change.new.as_ref()))
    });
    match each.reduce(|all, next| all.plain(", ").then(next)) {
        None => Text::new(Tone::Quiet, "unchanged"),
        Some(line) if line.string.len() <= 100 => line,
        Some(_) => format!("{}, below", count(changes.len(), "changed field")).into(),
    }
}
