//! The health of the queue and its backends, in words.

use super::intent::Intent;
use super::state::State;
use crate::card::document::{Text, Tone};
use crate::card::text::count;
use crate::model::mirrored::{Health, Outage};
use crate::model::vault::Lock;

/// How much of the header's summary there is room for.
#[derive(Clone, Copy, PartialEq)]
pub enum Brevity {
    Whole,
    Problems,
    Count,
}

pub fn summary(state: &State, brevity: Brevity) -> Text {
    let queue = (state.outage.is_some() || !has_answered(state), queue_status(state));
    let backends = state.backends.iter().map(|health| {
        let Health { name, outage, listed, unconfirmed, troubles, oversight, .. } = health;
        let mut text = status(state, name, outage.as_ref(), *listed);
        let (stuck, mut needs_a_look) =
            (if oversight.is_some() { "to mend" } else { "stuck" }, outage.is_some() || !listed);
        let open = oversight.as_ref().map_or(0, |oversight| oversight.retrospectives.len());
        for (number, what) in
            [(*unconfirmed, "unconfirmed"), (troubles.len(), stuck), (open, "to look back at")]
        {
            if number > 0 {
                (text, needs_a_look) =
                    (text.with(Tone::Warning, format!(", {number} {what}")), true);
            }
        }
        match oversight.as_ref().map(|oversight| oversight.vault) {
            Some(Lock::Locked) => (true, text.plain(", ").with(Tone::Danger, "vault LOCKED")),
            Some(Lock::Unlocked) => (needs_a_look, text.plain(", vault unlocked")),
            _ => (needs_a_look, text),
        }
    });
    let shown = [queue]
        .into_iter()
        .filter(|_| state.backends.iter().all(|health| health.name != state.settings.queue))
        .chain(backends)
        .filter(|(needs_a_look, _)| *needs_a_look || brevity == Brevity::Whole);
    let down = usize::from(state.outage.is_some())
        + state.backends.iter().filter(|health| health.outage.is_some()).count();
    match shown.map(|(_, text)| text).reduce(|all, next| all.quiet(" · ").then(next)) {
        None => Text::from("all ").with(Tone::Good, "ok"),
        Some(_) if brevity == Brevity::Count && down > 0 => {
            Text::new(Tone::Danger, format!("{down} DOWN"))
        }
        Some(_) if brevity == Brevity::Count => Text::new(
            Tone::Warning,
            format!("see {}", state.settings.keymap.hint(Intent::Backends)),
        ),
        Some(text) => text,
    }
}

fn has_answered(state: &State) -> bool {
    state.list.page.is_some() || state.totals.is_some()
}

fn queue_status(state: &State) -> Text {
    status(state, &state.settings.queue, state.outage.as_ref(), has_answered(state))
}

fn status(state: &State, name: &str, outage: Option<&Outage>, listed: bool) -> Text {
    match outage {
        Some(outage) => {
            Text::new(Tone::Danger, format!("{name} DOWN since {}", state.clock.time(outage.since)))
        }
        None if listed => Text::from(format!("{name} ")).with(Tone::Good, "ok"),
        None => Text::from(format!("{name} ")).quiet("loading"),
    }
}

/// Why an empty list may not mean that nothing is waiting.
pub fn doubt(state: &State) -> Option<Text> {
    let names = |test: fn(&&Health) -> bool| {
        let names: Vec<_> =
            state.backends.iter().filter(test).map(|health| &*health.name).collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let down = names(|health| health.outage.is_some()).map(|names| {
        Text::new(
            Tone::Danger,
            format!("{names} cannot be read, so something may be waiting there."),
        )
    });
    down.or_else(|| names(|health| !health.listed).map(|names| format!("Reading {names}…").into()))
}

/// One paragraph for each thing to know.
pub fn report(state: &State) -> Vec<Text> {
    if state.backends.is_empty() {
        return vec![match state.settings.queue == super::LOCAL {
            true => "There are no backends. Add one with `yeanay backend add`.".into(),
            false => queue_status(state).quiet(" (team server)"),
        }];
    }
    let mut lines = Vec::new();
    for Health { name, product, listed, outage, unconfirmed, troubles, oversight } in
        &state.backends
    {
        lines.extend((!lines.is_empty()).then(Text::default));
        lines.push(status(state, name, outage.as_ref(), *listed).quiet(format!(" ({product})")));
        lines.extend(outage.as_ref().map(|outage| Text::from(format!("  {}", outage.why))));
        if *unconfirmed > 0 {
            lines.push(Text::new(
                Tone::Warning,
                format!("  {} not confirmed yet; see the history", count(*unconfirmed, "decision")),
            ));
        }
        if let Some(oversight) =
            oversight.as_ref().filter(|oversight| oversight.vault != Lock::Absent)
        {
            lines.push(
                format!(
                    "  The vault is {}, with {}",
                    oversight.vault,
                    count(oversight.runs.len(), "live run")
                )
                .into(),
            );
        }
        let label = if oversight.is_some() { "  To mend: " } else { "  Stuck: " };
        lines.extend(troubles.iter().map(|trouble| Text::new(Tone::Warning, label).plain(trouble)));
    }
    lines
}
