//! The latency screen, in words.

use super::dialogue::Topic;
use crate::card::latency::{self, fate, in_words, title};
use crate::card::spoken::without_symbols;
use crate::console::intent::Intent;
use crate::console::message::Order;
use crate::console::state::State;
use crate::console::update::latency::Latency;

pub fn lines(state: &State, view: &Latency) -> Vec<String> {
    let (window, Some(report)) = (latency::window(view.window), &view.report) else {
        return Vec::new();
    };
    if let Some(class) = view.selected().filter(|_| view.request.is_some()) {
        let mut lines = vec![format!("Class: {}, {window}.", title(class))];
        lines.extend(
            latency::figures(class)
                .into_iter()
                .map(|(label, text)| format!("{label}: {}", without_symbols(&text.string))),
        );
        lines.extend(latency::trend_in_words(class, &state.clock));
        lines.extend(
            class.slowest.iter().zip(1..).map(|(example, number)| {
                format!("{number}. {}: {}", fate(example), example.effect)
            }),
        );
        lines.push(
            "Those are its slowest requests. Type a number for one's timeline, or back.".into(),
        );
        return lines;
    }
    let mut lines = vec![format!(
        "Latency, {window}: {}.",
        if report.classes.is_empty() { "no requests" } else { "by class" }
    )];
    lines.extend(
        report
            .classes
            .iter()
            .zip(1..)
            .map(|(class, number)| format!("{number}. {}.", in_words(class))),
    );
    for [what, evidence, remedy] in latency::findings(report) {
        lines.extend([format!("Finding: {}", what.string), evidence.string, remedy.string]);
    }
    lines.push("Type a number for a class's figures and slowest requests; window and 1h, 30d or all; or back.".into());
    lines
}

/// `None` for words that mean nothing here.
pub fn hear(
    view: &Latency,
    first: &str,
    rest: &str,
    index: Option<usize>,
) -> Option<(Vec<Order>, Option<Topic>)> {
    let length = match view.request {
        Some(_) => view.selected()?.slowest.len(),
        None => view.report.as_ref()?.classes.len(),
    };
    let (orders, topic) = match (first, index.filter(|at| *at < length)) {
        (_, Some(at)) if view.request.is_some() => (vec![Order::Choose(at)], Topic::Card),
        (_, Some(at)) => (vec![Order::Choose(at)], Topic::Latency),
        ("window", _) if rest.eq_ignore_ascii_case("all") => {
            (vec![Order::Latency(None)], Topic::Latency)
        }
        ("window", _) => (vec![Order::Latency(Some(rest.parse().ok()?))], Topic::Latency),
        ("back", _) => (vec![Order::Do(Intent::Back), Order::SelectRow(0)], Topic::List),
        _ => return None,
    };
    Some((orders, Some(topic)))
}
