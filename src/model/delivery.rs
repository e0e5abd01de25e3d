//! A decision's way to its backend. Every call of a request takes each step together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keywords;
use super::lifecycle::Event;
use super::proposal::{Outcome, Proposal, Session, State};
use super::time::Time;

keywords! {
    Progress {
        /// Nothing has left this queue.
        Waiting = "waiting",
        Sending = "sending",
        /// It may have arrived. It is looked for, and never sent again.
        Unknown = "unknown",
        Confirmed = "confirmed",
        NotDelivered = "not_delivered",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub status: Progress,
    pub since: Time,
    /// The backend is still to be told or asked something.
    pub open: bool,
    /// The request's memo as it was just before sending.
    pub memo: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Recorded before the first byte leaves.
    Send {
        sender: Session,
        memo: Value,
    },
    /// The backend certainly did not take it, and may later.
    Postpone(String),
    /// The reply was lost.
    Lose(String),
    /// The backend took it, and is still acting on it.
    Confirm,
    Finish {
        succeeded: bool,
        account: String,
    },
    /// It will never be sent. What was pending or approved ends in this state.
    Drop(State, String),
    /// Another answer got there first, or the question has gone.
    CloseElsewhere(String),
    /// Nothing more can be learnt of an answer that was sent.
    GiveUp(String),
}

impl Delivery {
    pub fn waiting(now: Time) -> Self {
        Self { status: Progress::Waiting, since: now, open: true, memo: Value::Null }
    }
}

impl Progress {
    /// As a reviewer is told it.
    pub fn words(self) -> &'static str {
        match self {
            Self::Waiting => "not sent yet",
            Self::NotDelivered => "not delivered",
            other => other.name(),
        }
    }
}

impl Proposal {
    /// Whether it stands for a request that its backend may still be asking or acting on.
    pub fn is_tracked(&self) -> bool {
        self.ticket.is_some()
            && (self.state == State::Pending || self.delivery.as_ref().is_some_and(|d| d.open))
    }

    pub fn progress(&self) -> Option<Progress> {
        self.delivery.as_ref().map(|delivery| delivery.status)
    }

    pub fn is_confirmed(&self) -> bool {
        self.progress() == Some(Progress::Confirmed)
    }

    pub fn is_unsent(&self) -> bool {
        self.progress().is_none_or(|status| status == Progress::Waiting)
    }

    /// The caller has checked that the delivery is as it was when the step was chosen.
    pub fn advance(&mut self, step: Step, now: Time) -> Event {
        let confirmed = self.is_confirmed();
        let (status, state, open, why) = match step.clone() {
            Step::Send { .. } => (Progress::Sending, State::Executing, true, None),
            Step::Postpone(why) => (Progress::Waiting, State::Approved, true, Some(why)),
            Step::Lose(why) => (Progress::Unknown, State::Unknown, true, Some(why)),
            Step::Confirm => (Progress::Confirmed, State::Executing, true, None),
            Step::Finish { succeeded, account } => {
                let state = if succeeded { State::Committed } else { State::Failed };
                (Progress::Confirmed, state, false, Some(account))
            }
            Step::Drop(state, why) => (Progress::NotDelivered, state, false, Some(why)),
            Step::CloseElsewhere(why) => {
                (Progress::NotDelivered, State::ClosedElsewhere, false, Some(why))
            }
            Step::GiveUp(why) => {
                let status = if confirmed { Progress::Confirmed } else { Progress::Unknown };
                (status, State::Unknown, false, Some(why))
            }
        };
        // A no stays a no, unless the backend took someone else's answer instead.
        let is_no = matches!(self.state, State::Rejected | State::Refused | State::Expired);
        if !is_no || state == State::ClosedElsewhere {
            self.ended_at = (status == Progress::NotDelivered).then_some(now);
            self.state = state;
            self.executed_at = matches!(step, Step::Finish { .. }).then_some(now);
        }
        (self.lapses_at, self.waiter, self.claim) = (None, None, None);
        self.outcome = why.clone().map(|why| Outcome { why: Some(why), ..Outcome::default() });
        if let Some(delivery) = &mut self.delivery {
            (delivery.status, delivery.since, delivery.open) = (status, now, open);
            if let Step::Send { sender, memo } = step {
                (self.waiter, delivery.memo) = (Some(sender), memo);
            }
        }
        match (state, &self.delivery) {
            (State::ClosedElsewhere, _) => Event::ClosedElsewhere { why: why.unwrap_or_default() },
            (_, None) => Event::Withdrawn { why: why.unwrap_or_default() },
            (_, Some(_)) => Event::Delivery { status, why },
        }
    }
}

/// When the approvals among a request's calls lapse: their grants start at its last decision.
pub fn grant_ends_at<'a>(calls: impl Iterator<Item = &'a Proposal> + Clone) -> Option<Time> {
    let decided = |call: &Proposal| match call.state {
        State::Pending => None,
        State::Expired => call.expires_at,
        _ => Some(call.decided_at.unwrap_or(call.created_at)),
    };
    let last = calls.clone().map(decided).collect::<Option<Vec<_>>>()?.into_iter().max()?;
    let approved = calls.filter(|call| call.state == State::Approved);
    approved.map(|call| last + call.terms.grant_lasts).min()
}
