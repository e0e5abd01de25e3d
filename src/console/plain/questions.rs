//! The menus, the edit form and the pickers, as numbered choices.

use super::dialogue::Dialogue;
use super::reading::read_back;
use crate::card::spoken::without_symbols;
use crate::card::text::{count, grouped, name};
use crate::card::values::{inline, path};
use crate::console::form::{Entry, Form, Input};
use crate::console::intent::Intent;
use crate::console::state::{CardView, Layer, Menu, State};

const IN_FORM: &str =
    "Type a number to change that, save to make a new revision, or back to give up.";

pub fn ask(dialogue: &mut Dialogue, state: &State, from: usize, page: usize) -> Vec<String> {
    let (items, last_words): (Vec<_>, _) = match &state.layer {
        Some(Layer::Menu(menu)) => {
            return state.open_card().map(|card| self::menu(menu, card)).unwrap_or_default();
        }
        Some(Layer::Form(form)) => {
            (form.entries.iter().skip(from).take(page + 1).map(entry).collect(), IN_FORM)
        }
        Some(Layer::Picker(picker)) => {
            let items = picker.shown.iter().skip(from).take(page + 1);
            (
                items.map(|at| without_symbols(&picker.items[*at].0.string)).collect(),
                "Type a number, search and some text, or back.",
            )
        }
        _ => return Vec::new(),
    };
    dialogue.next_item = from + items.len().min(page);
    let more = (items.len() > page).then(|| "More: type next.".to_owned());
    let items = items
        .into_iter()
        .take(page)
        .zip(from + 1..)
        .map(|(item, number)| format!("{number}. {item}"));
    items.chain(more).chain([last_words.to_owned()]).collect()
}

fn menu(menu: &Menu, card: &CardView) -> Vec<String> {
    let mut lines = vec![menu.title().to_owned()];
    lines.extend(read_back(card));
    if menu.lets_through() {
        /// A card with more has them all, in pages.
        const MOST: usize = 20;
        let facts = [("Danger", &card.dangers), ("Warning", &card.warnings)];
        lines.extend(
            facts
                .iter()
                .flat_map(|(label, facts)| facts.iter().map(move |fact| format!("{label}: {fact}")))
                .take(MOST),
        );
        let more = (card.dangers.len() + card.warnings.len()).saturating_sub(MOST);
        lines.extend((more > 0).then(|| {
            format!("More: {} further dangers and warnings are on the card.", grouped(more))
        }));
        lines.push(match card.body.unseen() {
            0 => "Unread: nothing.".into(),
            unread => format!("Unread: {} of the card.", count(unread, "line")),
        });
    }
    let written = menu
        .fields()
        .iter()
        .map(|(focus, label, _)| (label, menu.field(*focus)))
        .filter(|(_, field)| !field.text().is_empty());
    lines.extend(written.map(|(label, field)| format!("{label}: {}", field.text())));
    lines
        .extend(menu.choices.iter().zip(1..).map(|(choice, number)| format!("{number}. {choice}")));
    lines.push(match menu.intent {
        Intent::BreakGlass => "Type reason and why it cannot wait, and then the number. Others are told at once. Anything else cancels.".into(),
        Intent::Retrospective => "Type a number to send it. Before that, you can type note and private words. Anything else cancels.".into(),
        Intent::Approve => "Type the number to send it. Anything else cancels.".into(),
        _ => "Type a number to send it. Before that, you can type message and words for the agent, or note and private words. Anything else cancels.".into(),
    });
    lines
}

fn entry(entry: &Entry) -> String {
    let value = match (&entry.input, &entry.new) {
        (Input::Append(_), _) => "add an item".into(),
        (Input::Group(id), _) if id.is_empty() => "an item, which can be dropped".into(),
        (Input::Group(id), _) => format!("the item with the id {}, which can be dropped", name(id)),
        (_, Some(new)) => format!(
            "{} becomes {}",
            entry.shown(entry.old.as_ref()).string,
            entry.shown(Some(new)).string
        ),
        (_, None) => entry.shown(entry.old.as_ref()).string,
    };
    format!(
        "{}{}: {value}",
        if entry.dropped == Some(true) { "Dropped " } else { "" },
        path(&entry.pointer)
    )
}

/// What follows the choice of an entry, or a new value for it.
pub fn after_edit(dialogue: &Dialogue, state: &State, at: usize) -> Vec<String> {
    let Some(Layer::Form(form)) = &state.layer else { return Vec::new() };
    let Form { entries, typing, error, preview, .. } = &**form;
    let mut lines: Vec<_> = error.iter().map(|error| format!("Refused: {error}")).collect();
    match (&entries[at].input, typing) {
        (_, Some(_)) => {
            let (entry, place) = (form.entry(), path(&form.entry().pointer));
            lines.push(format!(
                "Now {place}: {}",
                entry
                    .shown(if error.is_some() { entry.old.as_ref() } else { entry.value() })
                    .string
            ));
            lines.push(
                "Type the new value, or \"\" for empty text. An empty line keeps the old one."
                    .into(),
            );
        }
        (Input::Choice(options), _) if dialogue.choosing.is_some() => {
            lines.push(format!("Now {}", entry(&entries[at])));
            lines.extend(
                options
                    .iter()
                    .zip(1..)
                    .map(|(option, number)| format!("{number}. {}", inline(Some(option)).string)),
            );
            lines.push("Type the number of an option. An empty line keeps the old one.".into());
        }
        _ => {
            lines.push(format!("{}. {}", at + 1, entry(&entries[at])));
            lines.extend(preview.as_ref().map(|preview| {
                format!("Digest: {} becomes {}", form.digest.short(), preview.digest.short())
            }));
            lines.push(IN_FORM.into());
        }
    }
    lines
}
