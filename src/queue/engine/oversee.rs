//! Locking the vault, ending runs, and emergency access with its retrospective.

use async_trait::async_trait;
use serde_json::json;

use super::keep::{VAULT, existing_key};
use super::review::with_decision;
use super::{Attempt, Engine, Locked, written};
use crate::model::digest::Digest;
use crate::model::kind::Kind;
use crate::model::lifecycle::{Event, Refusal};
use crate::model::proposal::{Proposal, Source};
use crate::model::time::Time;
use crate::model::vault::{Lock, OpenRetrospective, Oversight, Run};
use crate::model::{Invalid, clip, detail};
use crate::queue::{Error, Oversee, Result, now};
use crate::store::{Row, Writer};

#[async_trait]
impl Oversee for Engine {
    async fn oversight(&self) -> Result<Oversight> {
        self.attempt(async {
            let mut snapshot = self.shared.store.read().await?;
            let open = |Row { proposal, .. }| {
                let emergency = proposal.emergency?;
                Some(OpenRetrospective {
                    proposal: proposal.id,
                    effect: proposal.headline.effect,
                    by: emergency.by,
                    reason: emergency.reason,
                    at: emergency.at,
                })
            };
            let retrospectives =
                snapshot.open_retrospectives().await?.into_iter().filter_map(open).collect();
            Ok(Oversight {
                vault: self.vault_lock(&mut snapshot).await?,
                runs: snapshot.live_runs(100).await?,
                retrospectives,
            })
        })
        .await
    }

    async fn lock_vault(&self) -> Result<()> {
        // First, so that this server is locked even if its database is away.
        self.shared.unlocked.lock().take();
        self.attempt(async {
            let mut tx = self.shared.store.write().await?;
            existing_key(&mut tx).await?;
            tx.count_lock().await?;
            tx.note(VAULT, "vault_locked", &self.actor, json!({}), now())?;
            self.commit(tx).await
        })
        .await
    }

    async fn revoke_run(&self, id: &str) -> Result<Run> {
        self.attempt(async {
            let (mut tx, prefix) =
                (self.shared.store.write().await?, id.trim().to_ascii_lowercase());
            let mut runs = tx.live_runs(i64::MAX).await?;
            runs.retain(|run| !prefix.is_empty() && run.id.starts_with(&prefix));
            let mut run = match (runs.pop(), runs.pop()) {
                (Some(run), None) => run,
                (Some(a), Some(b)) => {
                    return Err(Invalid(format!(
                        "{id} could be {} or {}; give more of the id",
                        a.id, b.id
                    ))
                    .into());
                }
                _ => {
                    return Err(Error::NotFound(format!(
                        "no live run has the id {:?}; `yeanay runs` lists them",
                        clip(id, 60)
                    ))
                    .into());
                }
            };
            self.end_run(
                &mut tx,
                &mut run,
                "run_revoked",
                format!("{} revoked it", self.actor),
                now(),
            )
            .await?;
            self.commit(tx).await?;
            Ok(run)
        })
        .await
    }

    async fn break_glass(&self, id: &str, seen: Digest, reason: &str) -> Result<Proposal> {
        self.attempt(async {
            let Locked { mut tx, mut row, now } = self.lock(id).await?;
            let (obstacle, checks_seen) = self.obstacle(&mut tx, &row, now).await?;
            let mut next = row.proposal.clone();
            let broken = next.break_glass(&self.actor, seen, reason, obstacle, now);
            let event = broken.clone().unwrap_or_else(|why| Event::BreakGlassRefused { why });
            let payload = with_decision(checks_seen, None).filter(|_| broken.is_ok());
            tx.update(&mut row, next, Some((&event, &self.actor)), payload.as_ref(), now).await?;
            self.commit(tx).await?;
            broken.map_err(|why| {
                Refusal::Told(format!(
                    "emergency access to {} is refused, and that is logged: {why}",
                    row.proposal.id
                ))
            })?;
            Ok(row.proposal)
        })
        .await
    }

    async fn close_retrospective(
        &self,
        id: &str,
        justified: bool,
        note: Option<String>,
    ) -> Result<Proposal> {
        self.attempt(async {
            let Locked { mut tx, mut row, now } = self.lock(id).await?;
            if !self.still_decides(&mut tx, now).await? {
                return Err(Error::Forbidden(
                    "a retrospective is closed on the team server, with a reviewer's token".into(),
                )
                .into());
            }
            let (mut next, note) = (row.proposal.clone(), written(note)?);
            let event = next.close_retrospective(&self.actor, justified, note, now)?;
            tx.update(&mut row, next, Some((&event, &self.actor)), None, now).await?;
            self.commit(tx).await?;
            Ok(row.proposal)
        })
        .await
    }
}

impl Engine {
    /// What emergency access cannot pass, and how the checks stand.
    async fn obstacle(
        &self,
        tx: &mut Writer,
        row: &Row,
        now: Time,
    ) -> Attempt<(Option<String>, Vec<crate::model::checks::Check>)> {
        let (policy, proposal) = (self.shared.policy.current()?, &row.proposal);
        let refuse = |why: String| Ok((Some(why), Vec::new()));
        if self.role.is_none() {
            return refuse("it needs a team server, where a name is proven".into());
        }
        if !self.still_decides(tx, now).await?
            || !policy.may_break_glass(&proposal.action_type, &self.actor)
        {
            return refuse(format!(
                "policy does not name {} under `break_glass` for {}",
                self.actor, proposal.action_type
            ));
        }
        let detail = self.detail_of(tx, row).await?;
        if proposal.source.gate == Source::VAULT && self.vault_lock(tx).await? != Lock::Unlocked {
            return refuse("the vault is locked".into());
        }
        if proposal.terms.kind == Kind::Run && !detail.action.params()["lasts"].is_null() {
            return refuse("it is for one action, and this card is for a whole run".into());
        }
        // Without its cause, which may quote the action and would outlive a purge.
        let by_policy = detail::is_refused(&policy, proposal, &detail.action, now)
            .then(|| "policy refuses this action".to_owned());
        let by_backend = detail
            .brief
            .and_then(|brief| brief.cannot_approve)
            .map(|_| "its backend would not take it".to_owned());
        Ok((by_policy.or(by_backend), detail.checks))
    }
}
