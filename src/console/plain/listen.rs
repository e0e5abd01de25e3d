//! Turns a typed line into orders, and notes what it asked to hear.

use super::dialogue::{Dialogue, Topic};
use crate::card::document::Role;
use crate::console::form::{Form, Input};
use crate::console::intent::Intent;
use crate::console::message::Order;
use crate::console::state::{Layer, Menu, Pick, PickerKind, State};
use crate::queue::View;

/// Terminals silently cut a line here.
const LONGEST_LINE: usize = 4095;

/// Their first letter is enough. None of them decides without a read-back and a number.
pub const SHORT_FORMS: [&str; 8] =
    ["approve", "reject", "edit", "diff", "next", "back", "list", "card"];

type Heard = (Vec<Order>, Option<Topic>);

/// A line as its first word, in lower case, and the rest as it was typed.
struct Words<'a> {
    whole: &'a str,
    first: String,
    rest: &'a str,
}

fn remark(text: impl Into<String>) -> Heard {
    (Vec::new(), Some(Topic::Remark(text.into())))
}

/// The index that a typed number stands for.
fn index(text: &str) -> Option<usize> {
    text.trim().parse::<usize>().ok()?.checked_sub(1)
}

impl Dialogue {
    pub fn hear(&mut self, state: &State, line: &[u8]) -> Vec<Order> {
        let text = std::str::from_utf8(line).ok().filter(|_| line.len() < LONGEST_LINE);
        let orders;
        (orders, self.topic) = match text.map(|text| text.trim_end_matches('\r')) {
            _ if state.is_amid_burst() => (Vec::new(), Some(Topic::Question(0))),
            None => remark(
                "Ignored: that line is too long for the terminal, or is not UTF-8. In a form, editor and a number opens your editor.",
            ),
            Some(whole) => {
                let (first, rest) = whole.trim().split_once(' ').unwrap_or((whole.trim(), ""));
                let in_full = SHORT_FORMS.into_iter().find(|word| {
                    state.layer.is_none() && word[..1].eq_ignore_ascii_case(whole.trim())
                });
                let (whole, first) = in_full.map_or((whole, first), |word| (word, word));
                self.understand(
                    state,
                    &Words { whole, first: first.to_lowercase(), rest: rest.trim_start() },
                )
            }
        };
        // Any line is a sign of life, which keeps the claim.
        if orders.is_empty() { vec![Order::Nothing] } else { orders }
    }

    /// Pasted lines would be taken for a value, and then for commands.
    pub fn refuse_paste(&mut self) {
        self.topic = Some(Topic::Remark("Ignored: several lines came at once. For a value of several lines, type an empty line, then editor and its number.".into()));
    }

    fn understand(&mut self, state: &State, words: &Words) -> Heard {
        match (&state.layer, &*words.first) {
            (Some(Layer::Form(form)), _) if form.typing.is_some() || self.choosing.is_some() => {
                self.value(form, words)
            }
            (_, "quit" | "exit") => (vec![Order::Do(Intent::Quit)], None),
            (Some(Layer::Menu(_)), "help" | "?") => (Vec::new(), Some(Topic::Question(0))),
            (_, "status" | "backends") => (Vec::new(), Some(Topic::Status)),
            (Some(Layer::Menu(menu)), _) => self.in_menu(menu, words),
            (_, "") => (Vec::new(), None),
            (_, "help" | "?") => (Vec::new(), Some(Topic::Help)),
            (Some(_), "back" | "cancel") => (
                vec![Order::Do(Intent::Back)],
                Some(Topic::Remark("Closed, with nothing changed.".into())),
            ),
            (Some(_), "next" | "more") => (Vec::new(), Some(Topic::Question(self.next_item))),
            (Some(_), "list") => (Vec::new(), Some(Topic::Question(0))),
            (Some(Layer::Form(form)), _) => self.in_form(form, words),
            (Some(Layer::Picker(_)), "search") => {
                (vec![Order::Narrow(words.rest.into())], Some(Topic::Question(0)))
            }
            (Some(Layer::Picker(picker)), _) => {
                match index(words.whole).filter(|at| *at < picker.shown.len()) {
                    Some(at) if matches!(picker.items[picker.shown[at]].1, Pick::Card(_)) => {
                        (vec![Order::Choose(at)], Some(Topic::Card))
                    }
                    Some(at) => {
                        self.deciding = picker.kind == PickerKind::HandOver;
                        (
                            vec![Order::Choose(at)],
                            (picker.kind == PickerKind::Files)
                                .then_some(Topic::Part(Role::Heading)),
                        )
                    }
                    None => remark("Type one of the numbers, or back."),
                }
            }
            (_, "list" | "queue" | "history") => {
                let view = if words.first == "history" { View::History } else { View::Pending };
                let switch = (view != state.list.view).then_some(Order::Do(Intent::History));
                (
                    [Order::Leave].into_iter().chain(switch).chain([Order::SelectRow(0)]).collect(),
                    Some(Topic::List),
                )
            }
            (_, "runs") => (vec![Order::Do(Intent::Runs)], Some(Topic::Question(0))),
            (_, "lock") if words.rest.eq_ignore_ascii_case("vault") => {
                (vec![Order::Do(Intent::LockVault)], None)
            }
            (_, "latency") => {
                (vec![Order::Latency(crate::console::update::latency::WEEK)], Some(Topic::Latency))
            }
            _ if let (Some(view), None) = (&state.latency, &state.open) => {
                let number = if words.first == "open" { words.rest } else { words.whole };
                super::figures::hear(view, &words.first, words.rest, index(number))
                    .unwrap_or_else(unknown)
            }
            (_, "open") => self.open(words.rest),
            _ if state.open.is_some() => self.on_card(state, words),
            _ => self.on_list(state, words),
        }
    }

    fn open(&self, number: &str) -> Heard {
        match index(number).and_then(|at| self.numbered.get(at)) {
            Some(id) => (vec![Order::Open(id.clone())], Some(Topic::Card)),
            None => remark("No such number has been listed. Type list, then open and a number."),
        }
    }

    fn on_list(&self, state: &State, words: &Words) -> Heard {
        let filter =
            |text: &str| (vec![Order::Filter(text.into()), Order::SelectRow(0)], Some(Topic::List));
        match &*words.first {
            "all" | "groups" | "mine" => {
                let whose = words.first.parse().map(Order::Whose);
                (whose.into_iter().chain([Order::SelectRow(0)]).collect(), Some(Topic::List))
            }
            "search" | "filter" => filter(words.rest),
            "next" | "more" => (
                self.last_heard.map(Order::SelectAfter).into_iter().collect(),
                Some(Topic::ListOnward),
            ),
            "back" if !state.list.filter.text().is_empty() => filter(""),
            "back" => (vec![Order::Do(Intent::Back), Order::SelectRow(0)], Some(Topic::List)),
            _ if index(words.whole).is_some() => self.open(words.whole),
            first
                if words.whole.parse::<Intent>().is_ok()
                    || ["diff", "card", "time"].contains(&first) =>
            {
                remark("Open a card first: type open and its number.")
            }
            _ => unknown(),
        }
    }

    fn on_card(&self, state: &State, words: &Words) -> Heard {
        let has_face = state.open_card().is_some_and(|card| card.face.is_some());
        // Going back ends a search first, which has no mark here to take away.
        let back = || vec![Order::Search(String::new()), Order::Do(Intent::Back)];
        let intent = match (&*words.first, words.rest) {
            ("search", "") => return remark("Type search and the text to look for."),
            ("search", text) => return (vec![Order::Search(text.into())], Some(Topic::Match)),
            ("card", "") => return (vec![Order::CloseFace], Some(Topic::Card)),
            ("back", "") if state.latency.is_some() => return (back(), Some(Topic::Latency)),
            ("back", "") if has_face => {
                return (back(), Some(Topic::Remark("Back on the card.".into())));
            }
            ("back", "") => return (vec![Order::Leave, Order::SelectRow(0)], Some(Topic::List)),
            ("diff", "") => return (Vec::new(), Some(Topic::Diff)),
            ("time", "") => return (Vec::new(), Some(Topic::Deadline)),
            ("next", "") if self.follows_matches => Ok(Intent::NextMatch),
            ("previous", "") if self.follows_matches => Ok(Intent::PreviousMatch),
            ("next" | "more", "") => return (Vec::new(), Some(Topic::More)),
            _ => words.whole.split_whitespace().collect::<Vec<_>>().join(" ").parse(),
        };
        let topic = match intent {
            Ok(
                Intent::Approve
                | Intent::Reject
                | Intent::Edit
                | Intent::Files
                | Intent::HandOver
                | Intent::BreakGlass
                | Intent::Retrospective,
            ) => Some(Topic::Question(0)),
            Ok(Intent::NextFile | Intent::PreviousFile) => Some(Topic::Part(Role::Heading)),
            Ok(Intent::NextHunk | Intent::PreviousHunk) => Some(Topic::Part(Role::Hunk)),
            Ok(Intent::NextMatch | Intent::PreviousMatch) => Some(Topic::Match),
            Ok(Intent::Raw | Intent::Changes | Intent::Timeline) => Some(Topic::Card),
            Ok(Intent::TakeOver) => Some(Topic::Deadline),
            Ok(Intent::Whitespace) => Some(Topic::Remark(format!(
                "Indents are {} named.",
                if state.layout.show_spaces { "no longer" } else { "now" }
            ))),
            Ok(intent) if super::help::INTENTS.contains(&intent) => None,
            _ => return unknown(),
        };
        (intent.into_iter().map(Order::Do).collect(), topic)
    }

    fn in_menu(&mut self, menu: &Menu, words: &Words) -> Heard {
        let write =
            |focus| (vec![Order::Write(focus, words.rest.into())], Some(Topic::Question(0)));
        match (index(words.whole).filter(|choice| *choice < menu.choices.len()), &*words.first) {
            (Some(choice), _) => {
                self.deciding = true;
                (vec![Order::Choose(choice)], Some(Topic::Question(0)))
            }
            (_, word)
                if let Some((focus, ..)) =
                    menu.fields().iter().find(|(_, label, _)| label.eq_ignore_ascii_case(word)) =>
            {
                write(*focus)
            }
            _ => {
                (vec![Order::Cancel], Some(Topic::Remark("Cancelled. Nothing was decided.".into())))
            }
        }
    }

    fn in_form(&mut self, form: &Form, words: &Words) -> Heard {
        let entry = |number| index(number).filter(|at| *at < form.entries.len());
        let act = |at, intent| (vec![Order::Choose(at), Order::Do(intent)], Some(Topic::Entry(at)));
        match (&*words.first, entry(words.rest), entry(words.whole)) {
            ("save", ..) => {
                self.saving = !form.assignments().is_empty();
                (vec![Order::Save], Some(Topic::Entry(form.selected)))
            }
            ("drop", Some(at), _) if form.entries[at].dropped.is_none() => {
                remark("Only an item of a list can be dropped.")
            }
            ("drop", Some(at), _) => act(at, Intent::Drop),
            ("editor", Some(at), _) => act(at, Intent::Editor),
            (.., Some(at)) if matches!(form.entries[at].input, Input::Choice(_)) => {
                self.choosing = Some(at);
                (vec![Order::Choose(at)], Some(Topic::Entry(at)))
            }
            // Typed back as it is heard, <LF> would be four characters.
            (.., Some(at)) if form.entries[at].has_several_lines() => remark(format!(
                "That value has several lines. Type editor {} to change it.",
                at + 1
            )),
            (.., Some(at)) => act(at, Intent::Select),
            _ => remark("Type one of the numbers, save or back; help has more."),
        }
    }

    fn value(&mut self, form: &Form, words: &Words) -> Heard {
        let (topic, choosing) = (Some(Topic::Entry(form.selected)), self.choosing.take());
        let order = match (&form.entry().input, words.whole) {
            (Input::Choice(options), typed) if choosing.is_some() => {
                match index(typed).filter(|at| *at < options.len()) {
                    Some(option) => Order::Option(option),
                    None if typed.is_empty() => Order::Nothing,
                    None => {
                        return remark("That is none of the options, so the value is unchanged.");
                    }
                }
            }
            (_, "") => Order::Do(Intent::Back),
            (Input::Json, typed) => Order::Value(typed.into()),
            (_, "\"\"") => Order::Value(String::new()),
            (_, typed) => Order::Value(typed.into()),
        };
        (vec![order], topic)
    }
}

fn unknown() -> Heard {
    remark("Not understood, so nothing was done. Type help for the words.")
}
