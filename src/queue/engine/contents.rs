//! Joins a proposal's record, its payloads and today's policy into a [`Detail`].

use std::collections::HashMap;

use super::{Attempt, Engine, find, off_thread};
use crate::model::checks::Subjects;
use crate::model::detail::{Detail, blocker};
use crate::model::policy::Policy;
use crate::model::proposal::{Proposal, Relation, State};
use crate::queue::now;
use crate::store::{self, Payload, Row, Snapshot};

impl Engine {
    /// With private notes: take them out before answering a proposer.
    pub(super) async fn details(
        &self,
        snapshot: &mut Snapshot,
        rows: Vec<Row>,
    ) -> Attempt<Vec<Detail>> {
        let policy = self.shared.policy.current()?;
        let seqs: Vec<_> = rows.iter().map(|row| row.cursor.seq).collect();
        let packed = snapshot.payloads(&seqs).await?;
        let details = off_thread(move || {
            let mut payloads: HashMap<i64, Vec<Payload>> = HashMap::new();
            for packed in packed {
                payloads.entry(packed.proposal).or_default().push(packed.decode()?);
            }
            let detail = |row: Row| {
                assemble(
                    row.proposal,
                    payloads.remove(&row.cursor.seq).unwrap_or_default(),
                    &policy,
                )
            };
            rows.into_iter().map(detail).collect::<store::Result<_>>()
        });
        Ok(details.await??)
    }

    /// Also reads the action that the proposal replaced.
    pub(super) async fn whole(&self, id: &str) -> Attempt<Detail> {
        let (mut snapshot, row) = self.read(id).await?;
        let mut detail = self.detail_of(&mut snapshot, &row).await?;
        let replaced =
            row.proposal.earlier.filter(|earlier| earlier.relation == Relation::Replaces);
        if let (None, Some(replaced)) = (&detail.previous, replaced) {
            let row = find(&mut snapshot, &replaced.id).await?;
            detail.previous = Some(self.detail_of(&mut snapshot, &row).await?.action);
        }
        Ok(detail)
    }

    pub(super) async fn detail_of(&self, snapshot: &mut Snapshot, row: &Row) -> Attempt<Detail> {
        let detail = self.details(snapshot, vec![row.clone()]).await?.pop();
        Ok(detail.ok_or_else(|| damaged(&row.proposal))?)
    }
}

/// `payloads` are oldest first.
pub(super) fn assemble(
    proposal: Proposal,
    payloads: Vec<Payload>,
    policy: &Policy,
) -> store::Result<Detail> {
    let (mut actions, mut evidence, mut rationale, mut note) = (Vec::new(), Vec::new(), None, None);
    let mut brief = None;
    for payload in payloads {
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
    let checks = policy.assess(
        &proposal.action_type,
        &evidence,
        Subjects { current: proposal.digest, earlier: &earlier },
    );
    let live = matches!(proposal.state, State::Pending | State::Approved);
    let detail = Detail {
        blocker: live.then(|| blocker(policy, &proposal, &action, &checks, now())).flatten(),
        guidance: policy.guidance(&proposal.action_type, &proposal.source),
        original: actions.first().cloned(),
        previous: actions.pop(),
        proposal,
        action,
        rationale,
        checks,
        note,
        brief: None,
    };
    Ok(match brief {
        Some(brief) => detail.briefed(brief),
        None => detail,
    })
}

fn damaged(proposal: &Proposal) -> store::Error {
    store::Error::Damaged(format!("the stored action of {} does not match its digest", proposal.id))
}
