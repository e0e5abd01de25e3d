//! Other ways to look at an action than its card.

use serde_json::Value;

use super::diff::Comparison;
use super::document::{Document, Role, Text, Tone};
use super::values::{change, path};
use crate::model::action::{Action, id_text};
use crate::model::detail::Detail;
use crate::model::edit::differences;
use crate::model::kind::Kind;

/// The JSON that the digest covers, indented.
pub fn raw(action: &Action) -> Document {
    let mut document = Document::default();
    document.heading(
        Text::new(Tone::Heading, "Canonical action").quiet(format!("  {}", action.digest())),
    );
    document.block(Role::Verbatim, &format!("{:#}", action.json()), "json");
    document
}

/// What differs from the previous revision, or from the proposal that this one replaced.
pub fn changes(detail: &Detail) -> Document {
    let mut document = Document::default();
    let Some(previous) = &detail.previous else {
        document.heading(
            Text::new(Tone::Heading, "No changes").quiet("  this is the action as first proposed"),
        );
        return document;
    };
    let since = match detail.proposal.revision() - 1 {
        0 => "Since the proposal it replaced".to_owned(),
        revision => format!("Since revision {revision}"),
    };
    let digests = format!("  {} → {}", previous.digest().short(), detail.action.digest().short());
    document.heading(Text::new(Tone::Heading, since).quiet(digests));
    for difference in differences(previous.json(), detail.action.json()) {
        let place = path(&difference.pointer);
        match (&difference.old, &difference.new) {
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                let [old, new] = [old, new]
                    .map(|items| items.iter().map(|item| format!("{item}\n")).collect::<String>());
                document.push(Role::Item, place);
                Comparison::new(&old, &new).write(&mut document, "");
            }
            (old, new) => change(&mut document, place.into(), old.as_ref(), new.as_ref()),
        }
    }
    document
}

/// Everything that the action names as a target, each once: `target.ids`, then its own list.
pub fn targets(action: &Action, kind: Kind) -> Vec<Value> {
    let mut seen = std::collections::HashSet::new();
    action
        .ids()
        .iter()
        .cloned()
        .chain(kind.targets(action.params()))
        .filter(|target| seen.insert(id_text(target)))
        .collect()
}
