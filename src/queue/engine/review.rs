//! The reviewer's side of the engine.

use async_trait::async_trait;

use super::{Attempt, Engine, upkeep, written};
use crate::card;
use crate::model::Invalid;
use crate::model::action::Action;
use crate::model::checks::{Check, Subjects};
use crate::model::digest::Digest;
use crate::model::edit::{self, Assignment, FieldError};
use crate::model::history::Happening;
use crate::model::json::is_within;
use crate::model::latency::{Report, Scope};
use crate::model::lifecycle::Command;
use crate::model::policy::{Case, Precedent, Verdict};
use crate::model::proposal::Proposal;
use crate::model::team::{Address, Whose, token_name};
use crate::model::time::Period;
use crate::queue::{
    Detail, Moment, Page, Preview, Query, Rejection, Result, Review, Totals, Version, View, now,
};
use crate::store::{Lookup, Payload, Row, Snapshot};

#[async_trait]
impl Review for Engine {
    async fn page(&self, query: &Query) -> Result<Page> {
        self.attempt(async {
            let mut page = if query.filter.trim().is_empty() && query.whose == Whose::All {
                self.whole_page(query).await?
            } else {
                self.filtered_page(query).await?
            };
            // One sweep may not reach every lapsed row, and none may look alive.
            let now = now();
            for row in &mut page.rows {
                row.proposal.settle(now, |_| true);
            }
            Ok(page)
        })
        .await
    }

    async fn totals(&self, since: Option<Moment>) -> Result<Totals> {
        self.attempt(async {
            let mut snapshot = self.shared.store.read().await?;
            let (head, time) = (snapshot.head().await?, now());
            let (over_budget, oldest) = snapshot.overdue_and_oldest(time).await?;
            let (arrived, went_over) = match since {
                Some(since) => snapshot.news(since.proposals, since.time, time).await?,
                None => (0, 0),
            };
            let (pending, as_of) =
                (head.total(View::Pending), Moment { proposals: head.proposals, time });
            Ok(Totals { pending, over_budget, oldest, as_of, since, arrived, went_over })
        })
        .await
    }

    async fn prepare_filter(&self, view: View) -> Result<()> {
        self.attempt(self.index(view)).await.map(drop)
    }

    async fn proposal(&self, id: &str) -> Result<Proposal> {
        Ok(self.attempt(self.read(id)).await?.1.proposal)
    }

    async fn detail(&self, id: &str) -> Result<Detail> {
        self.attempt(self.whole(id)).await
    }

    async fn timeline(&self, id: &str) -> Result<Vec<Happening>> {
        self.attempt(async {
            let (mut snapshot, row) = self.read(id).await?;
            super::audit::timeline(&mut snapshot, &row).await
        })
        .await
    }

    async fn latency(&self, scope: Scope) -> Result<Report> {
        let (mut report, policy) =
            (self.attempt(self.measure(scope, |_| {})).await?, self.policy()?);
        let absent = self.members_without_token().await?;
        for finding in &mut report.findings {
            let address = Address {
                action_type: &finding.action_type,
                system: "",
                escalated: false,
                person: "",
            };
            let owners = policy.asked(address);
            finding.name_owners(
                &owners,
                policy.members(&owners).iter().any(|name| !absent.contains(name)),
            );
        }
        Ok(report)
    }

    async fn raw_opened(&self, id: &str) -> Result<Proposal> {
        self.change(id, Command::OpenRaw, None).await
    }

    async fn watch(&self, seen: Version) -> Result<Version> {
        self.attempt(async {
            let mut wakes = self.shared.presence.wakes(&self.shared.store).await?;
            loop {
                let (mut snapshot, deadline) = self.sweep().await?;
                let version = Version(snapshot.head().await?.event_seq);
                drop(snapshot);
                if version != seen {
                    return Ok(version);
                }
                upkeep::pause(&mut wakes, deadline).await;
            }
        })
        .await
    }

    async fn claim(&self, id: &str, lasts: Period, take_over: bool) -> Result<Proposal> {
        self.attempt(async {
            // Whoever may still reject it must be able to get past a claim to do so.
            let (session, locked) =
                (self.session().await?, self.lock_to_decide(id, take_over).await?);
            let until = locked.now + lasts;
            self.conclude(locked, Command::Claim { session, until, take_over }, None).await
        })
        .await
    }

    async fn release(&self, id: &str) -> Result<Proposal> {
        let session = self.attempt(self.session()).await?;
        self.change(id, Command::Release { session }, None).await
    }

    async fn colleagues(&self, id: &str) -> Result<Vec<String>> {
        self.attempt(async {
            let (mut snapshot, row) = self.read(id).await?;
            self.colleagues_for(&mut snapshot, &row.proposal, now()).await
        })
        .await
    }

    async fn hand_over(&self, id: &str, to: &str, lasts: Period) -> Result<Proposal> {
        let to = token_name(to)?;
        self.attempt(async {
            let mut locked = self.lock_to_decide(id, false).await?;
            locked.row.proposal.expect_decidable(&self.actor, None)?;
            let others =
                self.colleagues_for(&mut locked.tx, &locked.row.proposal, locked.now).await?;
            if !others.contains(&to) {
                let bar = locked.row.proposal.bar(&*self.shared.policy.current()?, &to);
                let why =
                    bar.map_or("no other reviewer has a token of that name".into(), |bar| bar.why);
                let who = if others.is_empty() { "nobody else".into() } else { others.join(", ") };
                return Err(
                    Invalid(format!("it cannot go to {to}: {why}. It can go to {who}")).into()
                );
            }
            let until = locked.now + lasts;
            self.conclude(locked, Command::HandOver { to, until }, None).await
        })
        .await
    }

    async fn preview(&self, id: &str, seen: Digest, assignments: &[Assignment]) -> Result<Preview> {
        self.attempt(async {
            let (mut snapshot, row) = self.read(id).await?;
            let (before, after, _) = self.revise(&mut snapshot, &row, seen, assignments).await?;
            Ok(Preview {
                digest: after.digest(),
                changes: edit::differences(before.params(), after.params()),
            })
        })
        .await
    }

    async fn edit(&self, id: &str, seen: Digest, assignments: &[Assignment]) -> Result<Proposal> {
        self.attempt(async {
            let mut locked = self.lock_to_decide(id, false).await?;
            let (_, action, command) =
                self.revise(&mut locked.tx, &locked.row, seen, assignments).await?;
            self.conclude(
                locked,
                command,
                Some(Payload { action: Some(action), ..Payload::default() }),
            )
            .await
        })
        .await
    }

    async fn approve(&self, id: &str, seen: Digest) -> Result<Proposal> {
        self.attempt(async {
            let mut locked = self.lock_to_decide(id, false).await?;
            let Detail { blocker, checks, team, .. } =
                self.detail_of(&mut locked.tx, &locked.row).await?;
            let votes_needed = team.map(|team| team.approvals_needed);
            let is_last =
                votes_needed.is_none_or(|needed| locked.row.proposal.votes.len() + 1 >= needed);
            let seen_checks = with_decision(checks, None).filter(|_| is_last);
            self.conclude(locked, Command::Approve { seen, blocker, votes_needed }, seen_checks)
                .await
        })
        .await
    }

    async fn reject(
        &self,
        id: &str,
        seen: Option<Digest>,
        rejection: Rejection,
    ) -> Result<Proposal> {
        let (message, note) = (written(rejection.message)?, written(rejection.note)?);
        self.attempt(async {
            let mut locked = self.lock_to_decide(id, true).await?;
            let (mut blocker, mut checks) = (None, Vec::new());
            // Otherwise its contents are not needed, and a rejection goes through even if they are damaged.
            if locked.row.proposal.ticket.is_some()
                || locked.row.proposal.evidence > 0
                || locked.row.proposal.ruling.rule == "checks"
            {
                let detail = self.detail_of(&mut locked.tx, &locked.row).await?;
                (blocker, checks) = (detail.cannot_reject().map(str::to_owned), detail.checks);
            }
            let command = Command::Reject { seen, reason: rejection.reason, message, blocker };
            self.conclude(locked, command, with_decision(checks, note)).await
        })
        .await
    }
}

pub(super) fn with_decision(mut checks_seen: Vec<Check>, note: Option<String>) -> Option<Payload> {
    // What a backend reported is stored with its brief.
    checks_seen.retain(|check| check.reported_by.is_none());
    (note.is_some() || !checks_seen.is_empty()).then(|| Payload {
        note,
        checks_seen,
        ..Payload::default()
    })
}

impl Engine {
    /// The action before and after an edit, and the command that makes it.
    async fn revise(
        &self,
        snapshot: &mut Snapshot,
        row: &Row,
        seen: Digest,
        assignments: &[Assignment],
    ) -> Attempt<(Action, Action, Command)> {
        row.proposal.expect_decidable(&self.actor, Some(seen))?;
        let policy = self.shared.policy.current()?;
        let Detail { proposal, action: before, guidance, brief, .. } =
            self.detail_of(snapshot, row).await?;
        let action = edit::apply(
            &before,
            proposal.terms.kind,
            assignments,
            &guidance.editable,
            guidance.schema.as_ref(),
        )?;
        policy.check_edit(&action, self.shared.store.mask_key(), proposal.ticket.is_some())?;
        brief.map_or(Ok(()), |brief| brief.check(action.params()))?;

        let (proposer, action_type) = (&*proposal.proposer, &*proposal.action_type);
        let [approved] =
            snapshot.look_up([Some(Lookup::Approved { proposer, action_type })]).await?;
        let ruling = policy.rule(&Case {
            action: &action,
            violation: None,
            runs_argv: proposal.source.runs_argv(),
            edited: true,
            checks: &policy.assess(
                action_type,
                &[],
                Subjects { current: action.digest(), earlier: &[] },
            ),
            precedent: Precedent { approved_before: approved.is_some(), ..Precedent::default() },
            now: now(),
        });
        let changes = edit::differences(before.params(), action.params());
        if ruling.verdict == Verdict::Refuse {
            let only = if let [change] = changes.as_slice() { &change.pointer } else { "" };
            return Err(FieldError::new(
                only,
                format!("policy refuses this, because {}", ruling.because),
            )
            .into());
        }
        let untouched = |pointer: &String| {
            !changes.iter().any(|change| {
                is_within(&change.pointer, pointer) || is_within(pointer, &change.pointer)
            })
        };
        let defaulted = proposal.defaulted.into_iter().filter(untouched).collect();
        let headline = card::headline(&action, &proposal.terms, proposal.ticket.as_ref(), &policy);
        let command = Command::Edit { seen, digest: action.digest(), headline, ruling, defaulted };
        Ok((before, action, command))
    }
}
