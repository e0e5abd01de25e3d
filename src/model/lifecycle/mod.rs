//! The state machine: what each command does to a proposal, described by an [`Event`].
//! Delivery, emergency access and purging add their own steps, in their own files.

mod event;

pub use self::event::Event;

use super::checks::MAX_EVIDENCE;
use super::delivery::{Delivery, Progress, Step};
use super::digest::Digest;
use super::policy::{Ruling, Verdict};
use super::proposal::{
    Claim, Decision, Headline, Mismatch, Outcome, POLICY, Proposal, RejectReason, Session, State,
    Status, Superseded,
};
use super::team::Vote;
use super::time::Time;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Also renews the actor's own claim.
    Claim {
        session: Option<Session>,
        until: Time,
        take_over: bool,
    },
    Release {
        session: Option<Session>,
    },
    HandOver {
        to: String,
        until: Time,
    },
    Edit {
        seen: Digest,
        digest: Digest,
        headline: Headline,
        ruling: Ruling,
        defaulted: Vec<String>,
    },
    Attach,
    OpenRaw,
    /// `blocker` is what policy and checks say against approval right now.
    Approve {
        seen: Digest,
        blocker: Option<String>,
        /// On a server: how many people must approve.
        votes_needed: Option<usize>,
    },
    /// A rejection runs nothing, so the command line may send one without a digest.
    Reject {
        seen: Option<Digest>,
        reason: RejectReason,
        message: Option<String>,
        /// Why its backend could not be told.
        blocker: Option<String>,
    },
    Withdraw {
        why: String,
    },
    Redeem {
        presented: Digest,
        differences: Vec<Mismatch>,
        executor: Option<Session>,
        blocker: Option<String>,
    },
    Report {
        status: Status,
        outcome: Outcome,
    },
    /// One try has ended, and the executor goes on to another.
    Attempt {
        status: Status,
        outcome: Outcome,
    },
    Recover {
        by: String,
    },
}

/// Why a command was not carried out.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{id} {problem}: {story}")]
    WrongState { id: String, problem: &'static str, story: String },
    #[error("{id} is now {current} (revision {revision}), not the digest you saw; read it again")]
    DigestChanged { id: String, current: Digest, revision: usize },
    #[error("{id} is claimed by {holder}; take it over in the console first")]
    Claimed { id: String, holder: String },
    #[error("{id} is blocked: {why}")]
    Blocked { id: String, why: String },
    #[error("{id} has no inverse: {why}")]
    NoInverse { id: String, why: String },
    /// In a server's words.
    #[error("{0}")]
    Told(String),
}

impl Proposal {
    /// Applies policy's ruling to a new proposal. Without `policy_decides`, a person does.
    pub fn enter(&mut self, policy_decides: bool, now: Time) -> Vec<Event> {
        match self.ruling.verdict {
            Verdict::Refuse if policy_decides => {
                self.end(State::Refused, None, now);
                vec![Event::Proposed, Event::Refused]
            }
            Verdict::Auto if policy_decides => {
                self.grant(POLICY, now);
                if !self.starts_at_once() {
                    return vec![Event::Proposed, Event::Approved];
                }
                self.start(None, now);
                vec![Event::Proposed, Event::Approved, Event::Redeemed]
            }
            _ => {
                self.state = State::Pending;
                self.presented_at = Some(self.created_at);
                self.lapses_at = self.expires_at;
                vec![Event::Proposed]
            }
        }
    }

    /// An agent is waiting, and nothing can change between policy's approval and its use, so both
    /// take one commit. With no key, such a proposal is never the answer to a retry.
    pub fn starts_at_once(&self) -> bool {
        self.source.call.is_some() && self.key.is_none() && self.presented_at.is_none()
    }

    /// Applies one thing that time or an ended process has done. It never moves towards execution.
    pub fn settle(&mut self, now: Time, is_alive: impl Fn(&Session) -> bool) -> Option<Event> {
        if self.progress() == Some(Progress::Sending) {
            let step = Step::Lose("the sender ended before the backend confirmed it".into());
            return (!self.waiter.as_ref().is_some_and(is_alive)).then(|| self.advance(step, now));
        }
        let lapsed = self.lapses_at.is_some_and(|deadline| deadline <= now);
        let abandoned = || self.waiter.as_ref().is_some_and(|waiter| !is_alive(waiter));
        let (state, why) = match self.state {
            State::Pending if lapsed => (State::Expired, "nobody decided in time"),
            State::Approved if lapsed => (State::Expired, "the approval was not used in time"),
            State::Executing if lapsed => (State::Unknown, "the executor did not report in time"),
            State::Pending | State::Approved if abandoned() => {
                (State::Withdrawn, "the waiting process ended")
            }
            State::Executing if abandoned() => {
                (State::Unknown, "the executor ended without reporting")
            }
            _ => {
                let is_over = |claim: &mut Claim| {
                    claim.until <= now || claim.session.as_ref().is_some_and(|its| !is_alive(its))
                };
                let released = |claim: Claim| Event::Released { holder: claim.by, lapsed: true };
                return self.claim.take_if(is_over).map(released).or_else(|| self.sound_alarm(now));
            }
        };
        let grant = self.state == State::Approved;
        self.end(state, Some(why.to_owned()), now);
        Some(match state {
            State::Expired => Event::Expired { grant },
            State::Withdrawn => Event::Withdrawn { why: why.to_owned() },
            _ => Event::Lost { why: why.to_owned() },
        })
    }

    /// Carries out a command on a proposal that has been settled at `now`. A refusal changes
    /// nothing. `None` means that nothing worth an audit event happened, such as a renewal.
    pub fn apply(
        &mut self,
        command: Command,
        actor: &str,
        now: Time,
    ) -> Result<Option<Event>, Refusal> {
        if let Command::Withdraw { .. }
        | Command::Redeem { .. }
        | Command::Report { .. }
        | Command::Attempt { .. } = command
        {
            let backend = self.ticket.as_ref().filter(|_| self.is_tracked());
            self.expect_unblocked(backend.map(|ticket| {
                format!(
                    "{} acts on it, so it can only be approved, edited or rejected",
                    ticket.backend
                )
            }))?;
        }
        Ok(Some(match command {
            Command::Claim { session, until, take_over } => {
                self.expect(&[State::Pending], "is no longer pending")?;
                if !take_over {
                    self.expect_unclaimed(actor)?;
                }
                self.open(now);
                let before = self.claim.replace(Claim { by: actor.to_owned(), session, until });
                match before.map(|claim| claim.by) {
                    Some(holder) if holder == actor => return Ok(None),
                    taken_from => Event::Claimed { taken_from },
                }
            }
            Command::Release { session } => {
                // Another console of the same person may be the one that holds it now.
                let is_ours = |claim: &mut Claim| {
                    claim.by == actor && (session.is_none() || claim.session == session)
                };
                let claim = self.claim.take_if(is_ours);
                return Ok(claim.map(|claim| Event::Released { holder: claim.by, lapsed: false }));
            }
            Command::HandOver { to, until } => {
                self.expect_decidable(actor, None)?;
                self.claim = Some(Claim { by: to.clone(), session: None, until });
                Event::HandedOver { to }
            }
            Command::Edit { seen, digest, headline, ruling, defaulted } => {
                self.expect_decidable(actor, Some(seen))?;
                self.superseded.push(Superseded { digest: seen, edited_by: actor.to_owned() });
                (self.digest, self.headline, self.ruling) = (digest, headline, ruling);
                self.defaulted = defaulted;
                self.votes.clear();
                self.open(now);
                Event::Edited { from: seen }
            }
            Command::OpenRaw if self.raw_opened || self.state != State::Pending => return Ok(None),
            Command::OpenRaw => {
                self.raw_opened = true;
                Event::RawOpened
            }
            Command::Attach => {
                self.expect(&[State::Pending], "is no longer pending")?;
                let full = self.evidence >= MAX_EVIDENCE;
                self.expect_unblocked(
                    full.then(|| format!("it already has {MAX_EVIDENCE} check results")),
                )?;
                self.evidence += 1;
                Event::CheckAttached
            }
            Command::Approve { seen, blocker, votes_needed } => {
                self.expect_decidable(actor, Some(seen))?;
                self.expect_unblocked(blocker)?;
                self.open(now);
                self.votes.retain(|vote| vote.by != actor);
                self.votes.extend(votes_needed.map(|_| Vote { by: actor.to_owned(), at: now }));
                if votes_needed.is_some_and(|needed| self.votes.len() < needed) {
                    self.claim = None;
                    return Ok(Some(Event::Voted));
                }
                self.grant(actor, now);
                Event::Approved
            }
            Command::Reject { seen, reason, message, blocker } => {
                self.expect_decidable(actor, seen)?;
                self.expect_unblocked(blocker)?;
                self.open(now);
                self.decided_at = Some(now);
                self.decision = Some(Decision {
                    approved: false,
                    by: actor.to_owned(),
                    digest: self.digest,
                    reason: Some(reason),
                    message: message.clone(),
                });
                self.end(State::Rejected, None, now);
                Event::Rejected { reason, message }
            }
            Command::Withdraw { why } => {
                self.expect(&[State::Pending, State::Approved], "cannot be withdrawn")?;
                self.end(State::Withdrawn, Some(why.clone()), now);
                Event::Withdrawn { why }
            }
            Command::Redeem { presented, differences, executor, blocker } => {
                self.expect(
                    &[State::Approved],
                    if self.has_started() {
                        "has used its approval"
                    } else {
                        "has no approval to use"
                    },
                )?;
                if presented != self.digest {
                    self.end(State::Stale, None, now);
                    self.outcome = Some(Outcome {
                        why: Some("the action is not the one approved".into()),
                        differences: differences.clone(),
                        ..Outcome::default()
                    });
                    return Ok(Some(Event::Stale { presented, differences }));
                }
                self.expect_unblocked(blocker)?;
                self.start(executor, now);
                Event::Redeemed
            }
            Command::Report { status, outcome } => {
                let state = match status {
                    Status::Committed => State::Committed,
                    Status::Failed => State::Failed,
                    Status::Unknown => State::Unknown,
                };
                // An executor that lost our reply may say the same thing again.
                let is_news = state == State::Unknown && self.outcome.as_ref() != Some(&outcome);
                if self.state == state && !is_news {
                    return Ok(None);
                }
                self.expect(&[State::Executing, State::Unknown], "is not waiting for a result")?;
                self.end(state, None, now);
                self.executed_at = (state != State::Unknown).then_some(now);
                self.outcome = Some(outcome.clone());
                Event::Reported { status, outcome }
            }
            Command::Attempt { status, outcome } => {
                self.expect(&[State::Executing], "is not running")?;
                Event::Attempted { status, outcome }
            }
            Command::Recover { by } => {
                self.expect(&[State::Committed], "has nothing to undo")?;
                self.state = State::Recovered;
                self.outcome.get_or_insert_default().why = Some(format!("undone by {by}"));
                Event::Recovered { by }
            }
        }))
    }

    /// Whether `actor` may decide or edit the revision that they saw.
    pub fn expect_decidable(&self, actor: &str, seen: Option<Digest>) -> Result<(), Refusal> {
        self.expect(&[State::Pending], "is no longer pending")?;
        if seen.is_some_and(|seen| seen != self.digest) {
            return Err(Refusal::DigestChanged {
                id: self.id.clone(),
                current: self.digest,
                revision: self.revision(),
            });
        }
        self.expect_unclaimed(actor)
    }

    pub fn wrong_state(&self, problem: &'static str) -> Refusal {
        Refusal::WrongState { id: self.id.clone(), problem, story: self.story() }
    }

    fn expect(&self, states: &[State], problem: &'static str) -> Result<(), Refusal> {
        if states.contains(&self.state) { Ok(()) } else { Err(self.wrong_state(problem)) }
    }

    fn expect_unclaimed(&self, actor: &str) -> Result<(), Refusal> {
        match &self.claim {
            Some(claim) if claim.by != actor => {
                Err(Refusal::Claimed { id: self.id.clone(), holder: claim.by.clone() })
            }
            _ => Ok(()),
        }
    }

    fn expect_unblocked(&self, blocker: Option<String>) -> Result<(), Refusal> {
        blocker.map_or(Ok(()), |why| Err(Refusal::Blocked { id: self.id.clone(), why }))
    }

    pub(super) fn open(&mut self, now: Time) {
        self.opened_at.get_or_insert(now);
        super::PROGRAM.clone_into(&mut self.program);
    }

    pub(super) fn grant(&mut self, by: &str, now: Time) {
        let ends = now + self.terms.grant_lasts;
        self.state = State::Approved;
        self.decided_at = Some(now);
        self.delivery = self.ticket.as_ref().map(|_| Delivery::waiting(now));
        // A mirrored item's grant depends on the rest of its batch: see `delivery::grant_ends_at`.
        self.lapses_at = self.ticket.is_none().then(|| ends.or_sooner(self.source.gives_up_at));
        self.claim = None;
        // A process that only waited hands the approval on to an executor, and exits.
        self.waiter.take_if(|_| !self.source.executes);
        self.decision = Some(Decision {
            approved: true,
            by: by.to_owned(),
            digest: self.digest,
            reason: None,
            message: None,
        });
    }

    fn start(&mut self, executor: Option<Session>, now: Time) {
        self.state = State::Executing;
        // A live process proves that the run goes on; without one, a deadline stands in.
        self.lapses_at = executor.is_none().then(|| now + self.terms.report_within);
        self.waiter = executor;
    }

    fn end(&mut self, state: State, why: Option<String>, now: Time) {
        if self.state == State::Pending && self.ticket.is_some() {
            self.delivery = Some(Delivery::waiting(now));
        }
        if matches!(self.state, State::Pending | State::Approved) {
            self.ended_at = Some(now);
        }
        self.state = state;
        (self.lapses_at, self.waiter, self.claim) = (None, None, None);
        self.outcome = why.map(|why| Outcome { why: Some(why), ..Outcome::default() });
    }
}

#[cfg(test)]
mod tests;
