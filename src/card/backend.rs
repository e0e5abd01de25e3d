//! What a card says about the backend that an item came from.

use super::clock::{Clock, brief as period};
use super::document::{Document, Text, Tone};
use super::kinds::Facts;
use crate::model::checks::CheckStatus;
use crate::model::mirrored::{Brief, Ticket};
use crate::model::proposal::{Proposal, State};

/// For a list: the backend, the call's place in its batch, and how far a decision has got.
pub fn origin(proposal: &Proposal) -> Option<String> {
    let Ticket { backend, call, calls, .. } = proposal.ticket.as_ref()?;
    let part = if *calls > 1 { format!(" {}/{calls}", call + 1) } else { String::new() };
    let again = proposal.earlier.as_ref().map(|_| ", asked before".to_owned());
    let progress = proposal.progress().map(|status| format!(": {}", status.words())).or(again);
    Some(format!("{backend}{part}{}", progress.unwrap_or_default()))
}

pub(super) fn facts(brief: &Brief, facts: &mut Facts) {
    brief.warnings.iter().for_each(|warning| facts.warn(warning));
    for check in brief.checks.iter().filter(|check| check.status == CheckStatus::Failed) {
        facts.warn(format!(
            "{} reports that {} failed",
            check.source,
            super::text::name(&check.name)
        ));
    }
}

/// Where it waits, what each course leads to, and what the backend cannot do.
pub(super) fn answers(
    body: &mut Document,
    proposal: &Proposal,
    ticket: &Ticket,
    brief: &Brief,
    clock: &Clock,
) {
    let Ticket { backend, product, call, calls, .. } = ticket;
    body.label("Waits in").field(
        Text::from(backend).quiet(format!(" ({product})")).plain(format!(": {}", brief.location)),
    );
    if *calls > 1 {
        body.label("Batch").field(
            Text::new(Tone::Strong, format!("call {} of {calls}", call + 1))
                .plain(format!(": the answer goes once all {calls} are decided")),
        );
    }
    if proposal.state != State::Pending {
        return;
    }
    body.label("If ignored");
    let expiry =
        proposal.expires_at.map(|at| format!("expires {}, and is rejected", clock.time(at)));
    match (expiry, &brief.if_ignored) {
        (None, None) => body.field("it keeps waiting; nothing runs"),
        (ours, theirs) => ours.iter().chain(theirs).for_each(|fate| body.field(fate)),
    }
    if brief.cannot_approve.is_none() {
        body.label("If approved").field(format!(
            "it is read again and, if unchanged, sent once within {}{}",
            period(proposal.terms.grant_lasts),
            if *calls > 1 { " of the last decision" } else { "" }
        ));
    }
    body.label("Limits");
    if proposal.source.editable.is_empty() {
        body.field("no edits");
    }
    brief.limits.iter().for_each(|limit| body.field(limit));
    body.field("claims hold only within this queue");
}
