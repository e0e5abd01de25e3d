//! What the engine's actor may do to one proposal. Which calls a role may make is the server's to check.

use super::{Attempt, Engine, Locked};
use crate::model::lifecycle::Refusal;
use crate::model::policy::Policy;
use crate::model::proposal::{Proposal, Source, State};
use crate::model::team::{Address, Bar, Role, SERVER, Team, Whose};
use crate::model::time::Time;
use crate::queue::Error;
use crate::store::Snapshot;

impl Engine {
    /// The name of the token that this engine acts for.
    pub(super) fn token(&self) -> Option<&str> {
        self.role.map(|_| self.actor.as_str()).filter(|name| *name != SERVER)
    }

    /// For an agent, other proposals do not exist.
    pub(super) fn sees_only(&self) -> Option<&str> {
        self.token().filter(|_| self.role == Some(Role::Agent))
    }

    pub(super) fn reads_notes(&self) -> bool {
        self.role.is_none_or(Role::decides)
    }

    /// The local queue has no groups, so everything there is its user's to decide.
    pub(super) fn admits(&self, whose: Whose, address: Address, policy: &Policy) -> bool {
        (whose == Whose::Groups && self.role.is_none())
            || whose.admits(address, policy, &self.actor)
    }

    pub(super) fn expect_own(&self, proposal: &Proposal, act: &str) -> Attempt<()> {
        match self.token() {
            Some(name) if proposal.token.as_deref() != Some(name) => {
                let (id, proposer) = (&proposal.id, &proposal.proposer);
                Err(Error::Forbidden(format!("only {proposer}, who proposed {id}, may {act} it"))
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// An admin may tidy up after a proposer that has gone.
    pub(super) fn expect_own_or_admin(&self, proposal: &Proposal, act: &str) -> Attempt<()> {
        if self.role == Some(Role::Admin) { Ok(()) } else { self.expect_own(proposal, act) }
    }

    /// Whoever has looked at the destination may say what became of an unknown call.
    pub(super) fn expect_not_the_vaults(&self, proposal: &Proposal) -> Attempt<()> {
        if proposal.source.gate == Source::VAULT
            && self.actor != SERVER
            && proposal.state != State::Unknown
        {
            return Err(Error::Forbidden(format!(
                "the server itself performs {}, and reports on it",
                proposal.id
            ))
            .into());
        }
        Ok(())
    }

    /// Whether the very token that this acts for can decide, as the store has it now.
    pub(super) async fn still_decides(&self, snapshot: &mut Snapshot, now: Time) -> Attempt<bool> {
        Ok(self.own_token(snapshot, now).await?.is_some_and(|token| token.decides(now)))
    }

    /// `None` once it has expired, or was revoked or replaced.
    pub(super) async fn own_token(
        &self,
        snapshot: &mut Snapshot,
        now: Time,
    ) -> Attempt<Option<crate::model::team::Token>> {
        let token = snapshot.token(&self.actor).await?;
        Ok(token.filter(|token| {
            token.ending(now).is_none() && Some(token.created_at) == self.issued_at
        }))
    }

    fn bar(&self, proposal: &Proposal, policy: &Policy) -> Option<Bar> {
        match self.role {
            Some(role) => proposal.bar(policy, self.token().filter(|_| role.decides())?),
            None => proposal.schedule.as_ref().map(|_| Bar {
                why: "it came through a team server, so decide it there, with your token".into(),
                may_reject: false,
            }),
        }
    }

    pub(super) fn team(
        &self,
        proposal: &Proposal,
        policy: &Policy,
        approvals_needed: usize,
        now: Time,
    ) -> Option<Team> {
        let applies = proposal.state == State::Pending
            && (self.role.is_some() || proposal.schedule.is_some());
        applies.then(|| Team {
            bar: self.bar(proposal, policy),
            may_break_glass: self.role.is_some_and(Role::decides)
                && policy.may_break_glass(&proposal.action_type, &self.actor),
            ..Team::of(proposal, policy, approvals_needed, now)
        })
    }

    /// Names those whose votes no longer count.
    pub(super) async fn drop_void_votes(
        &self,
        snapshot: &mut Snapshot,
        proposal: &mut Proposal,
        now: Time,
    ) -> Attempt<Vec<String>> {
        if proposal.votes.is_empty() || !matches!(proposal.state, State::Pending | State::Approved)
        {
            return Ok(Vec::new());
        }
        let mut tokens = Vec::new();
        for vote in &proposal.votes {
            tokens.extend(snapshot.token(&vote.by).await?);
        }
        Ok(proposal.drop_void_votes(&*self.shared.policy.current()?, &tokens, now))
    }

    /// Takes the lock for a reviewer's act, and checks their right to it as it is under the lock.
    pub(super) async fn lock_to_decide(&self, id: &str, rejects: bool) -> Attempt<Locked> {
        let mut locked = self.lock(id).await?;
        let Locked { tx, row, now } = &mut locked;
        if row.proposal.state != State::Pending {
            return Ok(locked);
        }
        if let Some(name) = self.token()
            && !self.still_decides(tx, *now).await?
        {
            return Err(
                Error::Forbidden(format!("the token of {name} can no longer decide")).into()
            );
        }
        self.drop_void_votes(tx, &mut row.proposal, *now).await?;
        match self.bar(&row.proposal, &*self.shared.policy.current()?) {
            Some(bar) if !(rejects && bar.may_reject) => {
                Err(Refusal::Blocked { id: row.proposal.id.clone(), why: bar.why }.into())
            }
            _ => Ok(locked),
        }
    }

    /// The others who could take the proposal on.
    pub(super) async fn colleagues_for(
        &self,
        snapshot: &mut Snapshot,
        proposal: &Proposal,
        now: Time,
    ) -> Attempt<Vec<String>> {
        let (policy, mut tokens) = (self.shared.policy.current()?, snapshot.tokens().await?);
        tokens.retain(|token| {
            self.role.is_some()
                && token.name != self.actor
                && token.decides(now)
                && proposal.bar(&policy, &token.name).is_none()
        });
        Ok(tokens.into_iter().map(|token| token.name).collect())
    }
}
