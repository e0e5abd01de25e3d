//! How long requests wait for people, and what the figures point to.

mod findings;
mod pack;
pub mod record;
mod report;
mod tally;

use serde::{Deserialize, Serialize};

pub use self::findings::{Finding, Symptom};
pub use self::report::{Class, Example, Percentiles, Report, Section};
pub use self::tally::{Scope, Tally};
use super::keywords;
use super::proposal::{POLICY, Proposal, RejectReason, Relation, State};
use super::time::{Period, Time};

/// Microseconds, which is as fine as other systems' records go.
pub type Micros = i64;

keywords! {
    /// How a request's wait ended, in the words of lifecycle records.
    Ending {
        Pending = "pending",
        Allow = "allow",
        Deny = "deny",
        Expired = "expired",
        Withdrawn = "withdrawn",
        /// Decided in its backend.
        Elsewhere = "elsewhere",
        /// Approved by policy.
        Auto = "auto",
        Refused = "refused",
    }
}

keywords! {
    /// What else is known of a request. Stored by position, so new ones go last.
    Mark {
        RawOpened = "raw_opened",
        RepeatsRejected = "repeats_rejected",
        RevisesRejected = "revises_rejected",
        RepeatsExpired = "repeats_expired",
        Stale = "stale",
        /// Approved, and never used.
        Unused = "unused",
        /// Withdrawn after its budget had run out.
        GaveUp = "gave_up",
        Emergency = "emergency",
        Recovered = "recovered",
        SecondLook = "second_look",
        Purged = "purged",
    }
}

/// One request's way through the queue.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lap {
    /// Indexes into its [`Laps`].
    pub group: u32,
    pub reviewer: Option<u32>,
    pub ending: Ending,
    pub reason: Option<RejectReason>,
    pub marks: u16,
    /// Created, presented, opened, decided and executed.
    pub times: [Option<Micros>; 5],
}

/// What many requests have in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub class: String,
    pub action_type: String,
    pub program: String,
    pub budget: Period,
}

/// A run of requests, numbered from `first`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Laps {
    pub first: i64,
    pub groups: Vec<Group>,
    pub reviewers: Vec<String>,
    pub laps: Vec<Lap>,
}

pub fn micros(time: Time) -> Micros {
    time.0.saturating_mul(1000)
}

impl Mark {
    pub fn bit(self) -> u16 {
        1 << self as u16
    }
}

impl Lap {
    /// With no group or reviewer yet.
    pub fn of(proposal: &Proposal) -> Self {
        let Proposal { state, decision, earlier, .. } = proposal;
        let ending = match (state, decision) {
            (_, Some(decision)) if decision.approved && decision.by == POLICY => Ending::Auto,
            (_, Some(decision)) if decision.approved => Ending::Allow,
            (_, Some(_)) => Ending::Deny,
            (State::Pending, _) => Ending::Pending,
            (State::Refused, _) => Ending::Refused,
            (State::Expired, _) => Ending::Expired,
            (State::ClosedElsewhere, _) => Ending::Elsewhere,
            _ => Ending::Withdrawn,
        };
        let follows = |wanted, repeats| {
            earlier.as_ref().is_some_and(|earlier| {
                earlier.state == wanted && (earlier.relation == Relation::Repeats) == repeats
            })
        };
        let marks = [
            (Mark::RawOpened, proposal.raw_opened),
            (Mark::RepeatsRejected, follows(State::Rejected, true)),
            (Mark::RevisesRejected, follows(State::Rejected, false)),
            (Mark::RepeatsExpired, follows(State::Expired, true)),
            (Mark::Stale, *state == State::Stale),
            (
                Mark::Unused,
                ending == Ending::Allow
                    && matches!(state, State::Expired | State::Withdrawn | State::ClosedElsewhere),
            ),
            (
                Mark::GaveUp,
                ending == Ending::Withdrawn && proposal.ended_at > Some(proposal.budget_ends_at()),
            ),
            (Mark::Emergency, proposal.emergency.is_some()),
            (Mark::Recovered, *state == State::Recovered),
            (Mark::SecondLook, proposal.second_looks > 0),
            (Mark::Purged, proposal.purged_at.is_some()),
        ];
        Self {
            group: 0,
            reviewer: None,
            ending,
            reason: decision.as_ref().and_then(|decision| decision.reason),
            marks: marks.into_iter().filter(|(_, holds)| *holds).map(|(mark, _)| mark.bit()).sum(),
            times: proposal.counted_times().map(|time| time.map(micros)),
        }
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.marks & mark.bit() != 0
    }

    /// When it began to wait, or else the first time that it has.
    pub fn start(&self) -> Option<Micros> {
        self.times[1].or(self.times[0]).or(self.times[2]).or(self.times[3])
    }
}

impl Group {
    pub fn of(proposal: &Proposal) -> Self {
        Self {
            class: proposal.terms.class.clone(),
            action_type: proposal.action_type.clone(),
            program: proposal.program.clone(),
            budget: proposal.terms.budget,
        }
    }
}

impl Laps {
    /// Sets the request with this number, which is one already there or the next.
    pub fn set(&mut self, number: i64, lap: Lap, group: Group, reviewer: Option<&str>) {
        fn index<T: PartialEq>(known: &mut Vec<T>, item: T) -> u32 {
            let found = known.iter().position(|other| *other == item).unwrap_or(known.len());
            known.extend((found == known.len()).then_some(item));
            found as u32
        }
        let reviewer = reviewer.map(|name| index(&mut self.reviewers, name.to_owned()));
        let lap = Lap { group: index(&mut self.groups, group), reviewer, ..lap };
        match self.laps.get_mut((number - self.first) as usize) {
            Some(slot) => *slot = lap,
            None => self.laps.push(lap),
        }
    }

    pub fn set_from(&mut self, number: i64, proposal: &Proposal) {
        let reviewer =
            proposal.decision.as_ref().map(|decision| &*decision.by).filter(|by| *by != POLICY);
        self.set(number, Lap::of(proposal), Group::of(proposal), reviewer);
    }
}

#[cfg(test)]
mod tests;
