//! What a card says of the team: who is asked, who has approved, and when to expect an answer.

use super::clock::Clock;
use super::document::{Document, Text, Tone};
use crate::model::detail::Detail;
use crate::model::proposal::Proposal;
use crate::model::team::Team;

pub(super) fn answers(body: &mut Document, Detail { proposal, team, .. }: &Detail, clock: &Clock) {
    let Some(team) = team else { return };
    let mut whom = Text::from(asked(team));
    if proposal.is_escalated() && !team.asked.is_empty() {
        whom = whom.with(Tone::Warning, ", over budget");
    }
    body.label("Reviewers").field(whom);
    if let Some(words) = votes(team, proposal) {
        body.field(Text::new(Tone::Strong, words));
    }
    if let Some(words) = off_duty(team, proposal, clock) {
        body.field(Text::new(Tone::Warning, words));
    }
}

pub fn asked(team: &Team) -> String {
    match (team.asked.join(" or "), team.escalates_to.join(" and ")) {
        (asked, _) if asked.is_empty() => "any reviewer".into(),
        (asked, later) if later.is_empty() => asked,
        (asked, later) => format!("{asked}; also {later} once it is over budget"),
    }
}

/// `None` if one approval is enough.
pub fn votes(team: &Team, proposal: &Proposal) -> Option<String> {
    (team.approvals_needed > 1).then(|| match proposal.votes.first() {
        Some(vote) => format!("{} has approved it; a second person must too", vote.by),
        None => "two people must approve it; nobody has yet".into(),
    })
}

pub fn off_duty(team: &Team, proposal: &Proposal, clock: &Clock) -> Option<String> {
    let back_at = team.on_duty_at?;
    let then = match proposal.expires_at.filter(|at| *at <= back_at) {
        Some(at) => format!("it expires before then, at {}", clock.time(at)),
        None => format!("expect an answer by {}", clock.time(team.answer_by)),
    };
    Some(format!("nobody is on duty until {}; {then}", clock.time(back_at)))
}

/// For a list: that a pending proposal has its first approval.
pub fn progress(proposal: &Proposal) -> Option<String> {
    let vote =
        proposal.votes.first().filter(|_| proposal.decision.is_none() && proposal.is_live())?;
    Some(format!("1 of 2 approvals, by {}", vote.by))
}
