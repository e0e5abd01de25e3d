//! The words that work at each prompt.

use super::listen::SHORT_FORMS;
use crate::console::intent::Intent;
use crate::console::state::{Layer, State};

const ANYWHERE: [&str; 5] = [
    "runs, lock vault: live runs and open retrospectives; refuse every call with a credential",
    "latency: times against budgets, and findings",
    "status: the queue's totals, and each backend's health",
    "help: these words",
    "quit: end the console",
];
const ON_LIST: [&str; 7] = [
    "list: what is pending, most urgent first",
    "open N: read the card with that number, and claim it",
    "next: the next page of the list",
    "search TEXT: list only what holds these words",
    "mine, groups, all: only what you hold, or your groups are asked, or everything",
    "history: what has been decided or has ended",
    "back: clear the search, or leave the history",
];
const ON_CARD: [&str; 8] = [
    "next: the next page, or after a search the next match",
    "more: the next page",
    "diff: the diff's totals, then its lines",
    "search TEXT: find text on the card",
    "card: read it again from the start",
    "time: how long it has waited, and its deadline",
    "back: leave the card, and end your claim",
    "list, open N: leave it for the list, or for another card",
];
/// Their words are their names in a keymap.
pub const INTENTS: [Intent; 19] = [
    Intent::Approve,
    Intent::Reject,
    Intent::Edit,
    Intent::TakeOver,
    Intent::HandOver,
    Intent::BreakGlass,
    Intent::Retrospective,
    Intent::Files,
    Intent::NextFile,
    Intent::PreviousFile,
    Intent::NextHunk,
    Intent::PreviousHunk,
    Intent::PreviousMatch,
    Intent::Whitespace,
    Intent::Raw,
    Intent::Changes,
    Intent::Timeline,
    Intent::Recover,
    Intent::ExportTargets,
];
const IN_FORM: [&str; 6] = [
    "N: change the value with that number",
    "drop N: drop or keep a list item",
    "editor N: change the value in your editor, for long text or several lines",
    "list, next: the values again, or their next page",
    "save: make a new revision, which still needs a decision",
    "back: give up the changes",
];
const IN_PICKER: [&str; 4] = [
    "N: choose the item with that number",
    "search TEXT: list only those that match",
    "next: the next page",
    "back: choose nothing",
];

const ON_LATENCY: [&str; 3] = [
    "N: a class's figures and slowest requests, or a request's timeline",
    "window 1h, window 30d, window all: choose the period",
    "back, list: go up, or to the queue",
];

pub fn lines(state: &State) -> Vec<String> {
    let (intents, words): (&[Intent], &[&str]) = match &state.layer {
        Some(Layer::Form(_)) => (&[], &IN_FORM),
        Some(_) => (&[], &IN_PICKER),
        None if state.open.is_some() => (&INTENTS, &ON_CARD),
        None if state.latency.is_some() => (&[], &ON_LATENCY),
        None => (&[], &ON_LIST),
    };
    let intents = intents
        .iter()
        .map(|intent| format!("{}: {}", intent.words(), intent.describe().to_lowercase()));
    let mut lines: Vec<_> = intents.collect();
    // The decisions first, then reading, then the rest.
    let at = lines.len().min(3);
    lines.splice(at..at, words.iter().map(|line| (*line).to_owned()));
    lines.extend(ANYWHERE.map(str::to_owned));
    lines.extend(
        state
            .layer
            .is_none()
            .then(|| format!("The first letter is enough for {}.", SHORT_FORMS.join(", "))),
    );
    lines
}
