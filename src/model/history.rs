//! What is added to a proposal after it has ended: second looks, and the erasure of its contents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lifecycle::{Event, Refusal};
use super::proposal::{Headline, Outcome, Proposal, State};
use super::submission::Origin;
use super::time::Time;

/// What stands where erased text was.
pub const ERASED: &str = "(erased)";

/// An event of one proposal, for its timeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Happening {
    pub seq: i64,
    pub at: Time,
    #[serde(flatten)]
    pub deed: Deed,
}

/// What an event's body says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deed {
    pub actor: String,
    pub digest: super::digest::Digest,
    pub revision: usize,
    #[serde(flatten)]
    pub event: Event,
}

impl Happening {
    /// Without any text that an agent, an executor or a reviewer wrote.
    pub fn without_contents(mut self) -> Self {
        match &mut self.deed.event {
            Event::Rejected { message, .. }
            | Event::SecondLook { note: message, .. }
            | Event::RetrospectiveClosed { note: message, .. }
            | Event::Delivery { why: message, .. } => *message = None,
            Event::BreakGlass { reason: why }
            | Event::Withdrawn { why }
            | Event::Lost { why }
            | Event::ClosedElsewhere { why } => *why = ERASED.into(),
            Event::Stale { differences, .. } => differences.clear(),
            Event::Reported { outcome, .. } | Event::Attempted { outcome, .. } => {
                *outcome = Outcome { exit_code: outcome.exit_code, ..Outcome::default() }
            }
            Event::Purged { history, .. } => history.clear(),
            Event::Proposed
            | Event::Refused
            | Event::Claimed { .. }
            | Event::Released { .. }
            | Event::HandedOver { .. }
            | Event::Reminded
            | Event::OverBudget
            | Event::Voted
            | Event::BreakGlassRefused { .. }
            | Event::Edited { .. }
            | Event::CheckAttached
            | Event::RawOpened
            | Event::Approved
            | Event::Expired { .. }
            | Event::Redeemed
            | Event::Recovered { .. }
            | Event::Refreshed => {}
        }
        self
    }
}

impl Proposal {
    /// Whether anything may still be decided, run or delivered.
    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Pending | State::Approved | State::Executing)
            || self.is_tracked()
    }

    pub fn last_changed_at(&self) -> Time {
        [self.decided_at, self.ended_at, self.executed_at]
            .into_iter()
            .flatten()
            .fold(self.created_at, Time::max)
    }

    /// Keeps who did what and when, and the digests. `history` is its timeline so far.
    pub fn purge(
        &mut self,
        why: String,
        history: Vec<Happening>,
        now: Time,
    ) -> Result<Event, Refusal> {
        if self.is_live() {
            return Err(self.wrong_state(
                "has not ended, so its contents are still needed; reject or withdraw it first",
            ));
        }
        if self.awaits_retrospective() {
            return Err(self.wrong_state("awaits its retrospective, which needs its contents"));
        }
        self.forget_contents();
        self.purged_at = Some(now);
        Ok(Event::Purged {
            why,
            history: history.into_iter().map(Happening::without_contents).collect(),
        })
    }

    pub fn forget_contents(&mut self) {
        self.headline = Headline { effect: ERASED.into(), ..Headline::default() };
        (self.key, self.origin, self.ruling.because) = (None, Origin::default(), ERASED.into());
        self.defaulted.clear();
        self.emergency.iter_mut().for_each(|emergency| emergency.reason = ERASED.into());
        self.decision.iter_mut().for_each(|decision| decision.message = None);
        self.outcome = self
            .outcome
            .take()
            .map(|outcome| Outcome { exit_code: outcome.exit_code, ..Outcome::default() });
        self.ticket.iter_mut().for_each(|ticket| ticket.title = None);
        self.delivery.iter_mut().for_each(|delivery| delivery.memo = serde_json::Value::Null);
    }

    pub fn second_look(
        &mut self,
        by: &str,
        agrees: bool,
        note: Option<String>,
    ) -> Result<Event, Refusal> {
        let blocked = |why: &str| Err(Refusal::Blocked { id: self.id.clone(), why: why.into() });
        match self.decision.as_ref().filter(|decision| decision.approved) {
            None => return Err(self.wrong_state("was never approved")),
            Some(decision) if decision.by == by || self.votes.iter().any(|vote| vote.by == by) => {
                return blocked("you approved it, and a second look is another person's");
            }
            Some(_) if self.purged_at.is_some() => return blocked("its contents were erased"),
            Some(_) => self.second_looks += 1,
        }
        Ok(Event::SecondLook { agrees, note })
    }
}
