//! Makes the record of a new proposal.

use super::mirrored::Ticket;
use super::policy::{Ruling, Terms};
use super::proposal::{Earlier, Headline, Proposal, Relation, Session, Source, State};
use super::submission::Submission;
use super::team::{Rota, Schedule};
use super::time::Time;

/// A submission whose action has its defaults filled in and its secrets masked.
#[derive(Debug, Clone)]
pub struct Entry {
    pub submission: Submission,
    pub defaulted: Vec<String>,
    pub headline: Headline,
    pub terms: Terms,
    pub proposer: String,
    pub source: Source,
    pub waiter: Option<Session>,
    /// For a backend's item: which it is, and when the backend first asked.
    pub mirrors: Option<(Ticket, Time)>,
    /// The name of the token that sent it.
    pub token: Option<String>,
    /// On a server: the hours that count towards its budget and expiry.
    pub counted: Option<Rota>,
}

impl Entry {
    /// The record as it stands before [`Proposal::enter`].
    pub fn proposal(
        &self,
        id: String,
        ruling: Ruling,
        earlier: Option<Earlier>,
        now: Time,
    ) -> Proposal {
        let counted = self.counted.clone().unwrap_or_default();
        let expires_at =
            counted.after(now, self.terms.expires_in).or_sooner(self.source.gives_up_at);
        let (ticket, asked_at) = self.mirrors.clone().unzip();
        let created_at = now.or_sooner(asked_at);
        let expires = ticket.as_ref().is_none_or(|ticket| ticket.policy_decides);
        Proposal {
            id,
            state: State::Pending,
            version: 1,
            action_type: self.submission.action.type_name().to_owned(),
            digest: self.submission.action.digest(),
            superseded: Vec::new(),
            headline: self.headline.clone(),
            defaulted: self.defaulted.clone(),
            proposer: self.proposer.clone(),
            key: self.submission.key.clone(),
            origin: self.submission.origin.clone(),
            source: self.source.clone(),
            terms: self.terms.clone(),
            ruling,
            earlier,
            evidence: self.submission.checks.len(),
            bytes: 0,
            created_at,
            presented_at: None,
            opened_at: None,
            decided_at: None,
            executed_at: None,
            ended_at: None,
            purged_at: None,
            program: super::PROGRAM.to_owned(),
            raw_opened: false,
            second_looks: 0,
            expires_at: expires.then_some(expires_at),
            lapses_at: None,
            waiter: self.waiter.clone(),
            claim: None,
            decision: None,
            outcome: None,
            ticket,
            delivery: None,
            token: self.token.clone(),
            schedule: self
                .counted
                .as_ref()
                .map(|_| Schedule::new(counted, created_at, self.terms.budget)),
            votes: Vec::new(),
            emergency: None,
            vantage: None,
        }
    }
}

/// The newest proposals by the same proposer that a new one may be a retry or repeat of.
#[derive(Debug, Default)]
pub struct Kin {
    /// The same key, and some revision with the same digest.
    pub same_key_and_action: Option<Proposal>,
    pub same_key: Option<Proposal>,
    /// The same run and original digest.
    pub same_run_and_action: Option<Proposal>,
    /// The same run and type, and rejected a short while ago.
    pub just_rejected: Option<Proposal>,
}

impl Kin {
    /// The proposal that answers a keyed retry. A refusal stands only under the same policy.
    pub fn retried(&self, ruling: &Ruling) -> Option<&Proposal> {
        let stands =
            |earlier: &&Proposal| earlier.state != State::Refused || earlier.ruling == *ruling;
        self.same_key_and_action.as_ref().filter(|earlier| earlier.answers_retries()).filter(stands)
    }

    /// The pending proposal that a different action under its key replaces.
    pub fn replaced(&self) -> Option<&Proposal> {
        self.same_key.as_ref().filter(|earlier| earlier.state == State::Pending)
    }

    /// Whether a reviewer has already said no to this very action, by rejecting or changing it.
    pub fn overruled(&self) -> bool {
        [&self.same_key_and_action, &self.same_run_and_action].into_iter().flatten().any(
            |earlier| {
                let approved_as_sent = earlier.decision.as_ref().is_some_and(|decision| {
                    decision.approved && decision.digest == earlier.original_digest()
                });
                let inherited = earlier.earlier.as_ref().is_some_and(|link| link.overruled);
                !approved_as_sent
                    && (earlier.state == State::Rejected || earlier.revision() > 1 || inherited)
            },
        )
    }

    pub fn link(&self, replaces: bool) -> Option<Earlier> {
        let repeated = self.same_run_and_action.as_ref().or(self.same_key_and_action.as_ref());
        let (earlier, relation) =
            (self.replaced().filter(|_| replaces).map(|p| (p, Relation::Replaces)))
                .or(repeated.map(|p| (p, Relation::Repeats)))
                .or(self.same_key.as_ref().map(|p| (p, Relation::Follows)))
                .or(self.just_rejected.as_ref().map(|p| (p, Relation::Revises)))?;
        Some(Earlier::of(earlier, relation, self.overruled()))
    }
}

impl Earlier {
    pub fn of(earlier: &Proposal, relation: Relation, overruled: bool) -> Self {
        // A copy of its contents here would outlive their purge.
        let mut bare = earlier.clone();
        bare.forget_contents();
        Self {
            id: earlier.id.clone(),
            relation,
            state: earlier.state,
            story: bare.story_with_edits(),
            overruled,
        }
    }
}
