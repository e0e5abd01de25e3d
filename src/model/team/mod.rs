//! What a team adds to a queue: proven names, who is asked, and when they work.

mod emergency;
mod hours;
mod rights;
mod token;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::emergency::Emergency;
pub use self::hours::{Hours, Rota};
pub use self::rights::{Address, Bar, Team, Whose};
pub use self::token::{Role, SERVER, Token, token_name};
use super::lifecycle::Event;
use super::proposal::{Proposal, State};
use super::time::{Period, Time};

/// The clock of a proposal that came through a server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    /// The hours that count towards its budget and expiry.
    #[serde(default, skip_serializing_if = "Rota::is_always")]
    pub counted: Rota,
    pub remind_at: Time,
    pub budget_ends_at: Time,
    pub reminded: bool,
    pub escalated: bool,
}

/// One person's approval of the current revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vote {
    pub by: String,
    pub at: Time,
}

/// Where a reader sees a server's proposal from. It is never stored or sent.
#[derive(Debug, Clone, PartialEq)]
pub struct Vantage {
    pub server: String,
    /// The reader's name there.
    pub you: String,
}

impl Schedule {
    pub fn new(counted: Rota, start: Time, budget: Period) -> Self {
        Self {
            remind_at: counted.after(start, Period(budget.0 / 2)),
            budget_ends_at: counted.after(start, budget),
            counted,
            reminded: false,
            escalated: false,
        }
    }
}

impl Proposal {
    pub fn is_escalated(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.escalated)
    }

    pub(super) fn next_alarm(&self) -> Option<Time> {
        let schedule = self.schedule.as_ref().filter(|_| self.state == State::Pending)?;
        let reminds = !schedule.reminded && self.opened_at.is_none();
        (!schedule.escalated).then_some(if reminds {
            schedule.remind_at
        } else {
            schedule.budget_ends_at
        })
    }

    /// Each alarm sounds once. Neither decides anything.
    pub(super) fn sound_alarm(&mut self, now: Time) -> Option<Event> {
        self.next_alarm().filter(|at| *at <= now)?;
        let schedule = self.schedule.as_mut()?;
        (schedule.reminded, schedule.escalated) = (true, schedule.budget_ends_at <= now);
        Some(if schedule.escalated { Event::OverBudget } else { Event::Reminded })
    }

    /// [`Proposal::times`], with the hours that do not count moved to before its presentation.
    pub fn counted_times(&self) -> [Option<Time>; 5] {
        let mut times = self.times();
        if let Some(schedule) = self.schedule.as_ref().filter(|its| !its.counted.is_always()) {
            let end = self.decided_at.or(self.ended_at).unwrap_or(schedule.budget_ends_at);
            for time in times[1..3].iter_mut().flatten().filter(|time| **time < end) {
                *time = end - schedule.counted.between(*time, end);
            }
        }
        times
    }
}
