//! The form in which other programs read a proposal. Fields may be added, and none may go.

use schemars::JsonSchema;
use serde::Serialize;

use super::action::Action;
use super::checks::Check;
use super::delivery::Progress;
use super::detail::Detail;
use super::digest::Digest;
use super::edit::Change;
use super::policy::Ruling;
use super::proposal::{Decision, Earlier, Outcome, State};
use super::receipt::TargetResult;
use super::submission::Origin;
use super::team::{Emergency, Team, Vote};
use super::time::Time;

/// A proposal in `--json` and the API. It has no place for a private note.
#[derive(Serialize, JsonSchema)]
pub struct ProposalView<'a> {
    id: &'a str,
    state: State,
    revision: usize,
    digest: Digest,
    effect: &'a str,
    class: &'a str,
    action: Option<&'a Action>,
    changes: Vec<Change>,
    checks: &'a [Check],
    blocker: &'a Option<String>,
    decision: &'a Option<Decision>,
    outcome: &'a Option<Outcome>,
    results: &'a [TargetResult],
    backend: Option<Mirrored<'a>>,
    delivery: Option<Progress>,
    ruling: &'a Ruling,
    earlier: &'a Option<Earlier>,
    claimed_by: Option<&'a str>,
    /// On a server, the name of the token that proposed it.
    proposer: &'a str,
    votes: &'a [Vote],
    emergency: &'a Option<Emergency>,
    team: &'a Option<Team>,
    key: &'a Option<String>,
    origin: &'a Origin,
    rationale: &'a Option<String>,
    created_at: Time,
    presented_at: Option<Time>,
    opened_at: Option<Time>,
    decided_at: Option<Time>,
    executed_at: Option<Time>,
    budget_ends_at: Time,
    expires_at: Option<Time>,
    grant_ends_at: Option<Time>,
    purged_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
struct Mirrored<'a> {
    name: &'a str,
    place: &'a str,
    call: usize,
    calls: usize,
}

impl<'a> ProposalView<'a> {
    pub fn of(detail: &'a Detail) -> Self {
        let proposal = &detail.proposal;
        Self {
            id: &proposal.id,
            state: proposal.state,
            revision: proposal.revision(),
            digest: proposal.digest,
            effect: &proposal.headline.effect,
            class: &proposal.terms.class,
            action: proposal.purged_at.is_none().then_some(&detail.action),
            changes: detail.changes(),
            checks: &detail.checks,
            blocker: &detail.blocker,
            decision: &proposal.decision,
            outcome: &proposal.outcome,
            results: &detail.results,
            backend: proposal.ticket.as_ref().map(|ticket| Mirrored {
                name: &ticket.backend,
                place: &ticket.place,
                call: ticket.call + 1,
                calls: ticket.calls,
            }),
            delivery: proposal.progress(),
            ruling: &proposal.ruling,
            earlier: &proposal.earlier,
            claimed_by: proposal.claim.as_ref().map(|claim| claim.by.as_str()),
            proposer: &proposal.proposer,
            votes: &proposal.votes,
            emergency: &proposal.emergency,
            team: &detail.team,
            key: &proposal.key,
            origin: &proposal.origin,
            rationale: &detail.rationale,
            created_at: proposal.created_at,
            presented_at: proposal.presented_at,
            opened_at: proposal.opened_at,
            decided_at: proposal.decided_at,
            executed_at: proposal.executed_at,
            budget_ends_at: proposal.budget_ends_at(),
            expires_at: proposal.expires_at,
            purged_at: proposal.purged_at,
            grant_ends_at: proposal.lapses_at.filter(|_| proposal.state == State::Approved),
        }
    }
}
