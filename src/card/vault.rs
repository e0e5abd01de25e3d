//! Runs and emergency access, in words.

use super::clock::Clock;
use super::document::{Document, Text, Tone};
use super::text::{count, name, quoted};
use crate::model::proposal::Proposal;
use crate::model::vault::{OpenRetrospective, Run};

/// The proven name first, and the agent's own last.
pub fn run(run: &Run, clock: &Clock) -> String {
    let standing = match (&run.grant, &run.card) {
        (Some(grant), _) if run.only.is_some() => format!("approved by {} for one call", grant.by),
        (Some(grant), _) if grant.until > clock.now => {
            format!("approved by {} until {}", grant.by, clock.time(grant.until))
        }
        (Some(_), _) => "its approval has lapsed".into(),
        (None, Some(card)) => format!("asking in {card}"),
        (None, None) => "has not asked yet".into(),
    };
    let last = run
        .activity
        .last()
        .map(|call| format!(", last with {} at {}", call.credential, clock.time(call.at)));
    let claim = run.agent.as_ref().map(|agent| format!("; calls itself {}", name(agent)));
    format!(
        "{}, {standing}; {}{}{}",
        run.token,
        count(run.calls, "call"),
        last.unwrap_or_default(),
        claim.unwrap_or_default()
    )
}

pub fn retrospective(open: &OpenRetrospective, clock: &Clock) -> String {
    format!(
        "{} used emergency access at {}: {} ({})",
        open.by,
        clock.time(open.at),
        open.effect,
        quoted(&open.reason)
    )
}

pub(super) fn emergency(body: &mut Document, proposal: &Proposal, clock: &Clock) {
    let Some(emergency) = &proposal.emergency else { return };
    body.label("Emergency").field(
        Text::new(
            Tone::Danger,
            format!("{} broke the glass at {}", emergency.by, clock.time(emergency.at)),
        )
        .plain(format!(": {}", quoted(&emergency.reason))),
    );
    body.field(match &emergency.retrospective {
        None => Text::new(Tone::Warning, "its retrospective is open, for someone else to close"),
        Some(closed) => format!(
            "in retrospect, {} found that {}justified",
            closed.by,
            if closed.justified { "" } else { "un" }
        )
        .into(),
    });
}
