//! Joins a proposal's record, its payloads and today's policy into a [`Detail`].

use std::collections::HashMap;

use super::{Attempt, Engine, Fault, find, off_thread};
use crate::model::action::Action;
use crate::model::checks::{CheckStatus, Subjects};
use crate::model::detail::{Assessment, Detail, assess};
use crate::model::policy::Policy;
use crate::model::proposal::{Proposal, Relation, State};
use crate::queue::{Result, now};
use crate::store::{self, Payload, Row, Snapshot};

impl Engine {
    /// With private notes, if the actor may read them: take them out before answering a proposer.
    pub(super) async fn details(
        &self,
        snapshot: &mut Snapshot,
        mut rows: Vec<Row>,
    ) -> Attempt<Vec<Detail>> {
        let mut void = Vec::new();
        for row in &mut rows {
            void.push(self.drop_void_votes(snapshot, &mut row.proposal, now()).await?);
        }
        let engine = self.clone();
        let policy = self.shared.policy.current()?;
        let seqs: Vec<_> = rows.iter().map(|row| row.cursor.seq).collect();
        let packed = snapshot.payloads(&seqs).await?;
        let details = off_thread(move || {
            let mut payloads: HashMap<i64, Vec<Payload>> = HashMap::new();
            for packed in packed {
                payloads.entry(packed.proposal).or_default().push(packed.decode()?);
            }
            let detail = |(row, void): (Row, Vec<String>)| {
                let payloads = payloads.remove(&row.cursor.seq).unwrap_or_default();
                let mut detail = engine.assemble(row.proposal, payloads, &policy)?;
                if let Some(name) =
                    void.first().filter(|_| detail.proposal.state == State::Approved)
                {
                    detail.blocker =
                        Some(format!("{name}, who approved it, may no longer decide it"));
                }
                Ok(detail)
            };
            rows.into_iter().zip(void).map(detail).collect::<store::Result<_>>()
        });
        Ok(details.await??)
    }

    /// Also reads what became of the proposal before it, and that one's action if this replaced it.
    pub(super) async fn whole(&self, id: &str) -> Attempt<Detail> {
        let (mut snapshot, row) = self.read(id).await?;
        let mut detail = self.detail_of(&mut snapshot, &row).await?;
        let Some(link) =
            detail.proposal.earlier.as_mut().filter(|_| row.proposal.purged_at.is_none())
        else {
            return Ok(detail);
        };
        let earlier = find(&mut snapshot, &link.id, None).await?;
        if earlier.proposal.state == link.state {
            link.story = earlier.proposal.story_with_edits();
        }
        if link.relation == Relation::Replaces
            && detail.previous.is_none()
            && earlier.proposal.purged_at.is_none()
        {
            detail.previous = Some(self.detail_of(&mut snapshot, &earlier).await?.action);
        }
        Ok(detail)
    }

    pub(super) async fn detail_of(&self, snapshot: &mut Snapshot, row: &Row) -> Attempt<Detail> {
        let detail = self.details(snapshot, vec![row.clone()]).await?.pop();
        Ok(detail.ok_or_else(|| damaged(&row.proposal))?)
    }

    /// A proposal that was just admitted, from what is still in memory.
    pub(super) fn newly(
        &self,
        proposal: Proposal,
        payload: Payload,
        policy: &Policy,
    ) -> Result<Detail> {
        let detail = self.assemble(proposal, vec![payload], policy);
        detail.map_err(|error| Fault::from(error).at(&self.shared.place))
    }

    /// `payloads` are oldest first.
    fn assemble(
        &self,
        proposal: Proposal,
        payloads: Vec<Payload>,
        policy: &Policy,
    ) -> store::Result<Detail> {
        let (mut actions, mut evidence, mut rationale, mut note) =
            (Vec::new(), Vec::new(), None, None);
        let (mut brief, mut checks_seen, mut results) = (None, Vec::new(), Vec::new());
        actions.extend(
            proposal.purged_at.map(|_| Action::erased(&proposal.action_type, proposal.digest)),
        );
        for payload in payloads {
            checks_seen.extend(payload.checks_seen);
            results.extend(payload.results);
            brief = payload.brief.or(brief);
            actions.extend(payload.action);
            evidence.extend(payload.checks);
            rationale = rationale.or(payload.rationale);
            note = note.or(payload.note);
        }
        // The digest was just computed from the stored bytes, so a changed payload cannot be shown.
        let action = actions
            .pop()
            .filter(|action| action.digest() == proposal.digest)
            .ok_or_else(|| damaged(&proposal))?;
        let earlier: Vec<_> = proposal.superseded.iter().map(|revision| revision.digest).collect();
        let mut checks = policy.assess(
            &proposal.action_type,
            &evidence,
            Subjects { current: proposal.digest, earlier: &earlier },
        );
        let live = matches!(proposal.state, State::Pending | State::Approved);
        let (takes_votes, now) = (self.role.is_some() || proposal.schedule.is_some(), now());
        let Assessment { blocker, approvals_needed } = if live {
            assess(policy, &proposal, &action, &checks, takes_votes, now)
        } else {
            Assessment::default()
        };
        if !live && proposal.decision.is_some() {
            // A decision keeps the checks that it saw, so these are ones that policy has come to require since.
            checks.retain(|check| check.status != CheckStatus::NotRun);
        }
        let detail = Detail {
            blocker,
            team: self.team(&proposal, policy, approvals_needed, now),
            guidance: policy.guidance(&proposal.action_type, &proposal.source),
            original: actions.first().cloned(),
            previous: actions.pop(),
            action,
            rationale,
            // Once it is decided, they stand as its reviewer saw them.
            checks: if checks_seen.is_empty() && proposal.purged_at.is_none() {
                checks
            } else {
                checks_seen
            },
            note: note.filter(|_| self.reads_notes()),
            brief: None,
            results: crate::model::receipt::latest(results),
            proposal,
        };
        Ok(match brief {
            Some(brief) => detail.briefed(brief),
            None => detail,
        })
    }
}

fn damaged(proposal: &Proposal) -> store::Error {
    store::Error::Damaged(format!("the stored action of {} does not match its digest", proposal.id))
}
