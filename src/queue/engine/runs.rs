//! How a run starts and ends.

use serde_json::json;

use super::clearance::refuse;
use super::intake::new_id;
use super::{Attempt, Engine, find};
use crate::model::digest::Digest;
use crate::model::lifecycle::Command;
use crate::model::proposal::Session;
use crate::model::team::token_name;
use crate::model::time::Time;
use crate::model::vault::{Peer, Run, Secret};
use crate::model::{Invalid, clip};
use crate::queue::{NewRun, Result, now};
use crate::store::{self, Writer};

const MOST_LIVE_RUNS: i64 = 1000;

impl Engine {
    /// Gives its key. Nothing is asked of anyone until its first call.
    pub async fn start_run(&self, new: NewRun, peer: Option<Peer>) -> Result<(Run, Secret)> {
        self.attempt(async {
            let mut tx = self.shared.store.write().await?;
            let started = self.new_run(&mut tx, new, None, peer.as_ref(), now()).await?;
            self.commit(tx).await?;
            Ok(started)
        })
        .await
    }

    pub async fn finish_run(&self, key: &Secret) -> Result<()> {
        self.attempt(async {
            let mut tx = self.shared.store.write().await?;
            let mut run = self.own_run(&mut tx, key).await?;
            if run.ended.is_none() {
                self.end_run(&mut tx, &mut run, "run_ended", "its process ended".into(), now())
                    .await?;
            }
            self.commit(tx).await
        })
        .await
    }

    pub(super) async fn new_run(
        &self,
        tx: &mut Writer,
        new: NewRun,
        only: Option<Digest>,
        peer: Option<&Peer>,
        now: Time,
    ) -> Attempt<(Run, Secret)> {
        let (lasts, known) = (new.lasts.unwrap_or(Run::LASTS), tx.credentials().await?);
        let wants = new
            .credentials
            .iter()
            .take(known.len() + 1)
            .map(|name| token_name(name))
            .collect::<std::result::Result<Vec<_>, _>>()?;
        if let Some(name) =
            wants.iter().find(|name| known.iter().all(|credential| credential.name != **name))
        {
            return Err(Invalid(format!("the vault has no {name}")).into());
        }
        if lasts > Run::LONGEST {
            return Err(Invalid("a run may be approved for at most 24h at a time".into()).into());
        }
        if tx.count_live_runs(&self.actor).await? >= MOST_LIVE_RUNS {
            return refuse(format!("a token may have {MOST_LIVE_RUNS} live runs; end some"));
        }
        if peer.is_some_and(|peer| peer.lineage.is_empty()) {
            return refuse(
                "the server cannot see this process, so it could not keep a run to it; connect over TCP",
            );
        }
        let key = format!("yeanay_run_{}", const_hex::encode(store::random::<32>()?));
        let run = Run {
            id: new_id()?,
            token: self.actor.clone(),
            token_issued_at: self.issued_at.unwrap_or_default(),
            agent: new.agent.map(|name| clip(&name, 60)),
            wants,
            lasts,
            session: self.session.clone(),
            ancestor: peer
                .and_then(|peer| peer.lineage.first().copied())
                .filter(|_| only.is_none()),
            only,
            started_at: now,
            first_call: None,
            card: None,
            grant: None,
            ended: None,
            calls: 0,
            activity: Vec::new(),
            waiting: Vec::new(),
        };
        tx.insert_run(&run, Digest::of(&[key.as_bytes()]), now - Run::LONGEST).await?;
        tx.note(&run.subject(), "run_started", &self.actor, json!({}), now)?;
        Ok((run, Secret(key)))
    }

    pub(super) async fn own_run(&self, tx: &mut Writer, Secret(key): &Secret) -> Attempt<Run> {
        let run = tx.run_with(Digest::of(&[key.as_bytes()])).await?;
        let run = run
            .filter(|run| run.token == self.actor && Some(run.token_issued_at) == self.issued_at);
        run.map_or_else(
            || refuse("this token has no run with that key; start one with `yeanay agent`"),
            Ok,
        )
    }

    /// Its cards go with it.
    pub(super) async fn end_run(
        &self,
        tx: &mut Writer,
        run: &mut Run,
        event: &str,
        why: String,
        now: Time,
    ) -> Attempt<()> {
        for card in run.card.iter().chain(&std::mem::take(&mut run.waiting)) {
            self.withdraw_if_live(tx, card, &format!("its run is over: {why}"), now).await?;
        }
        tx.note(&run.subject(), event, &self.actor, json!({"why": why, "calls": run.calls}), now)?;
        // Its card has this, and can be purged.
        (run.ended, run.first_call) = (Some(why), None);
        Ok(tx.update_run(run, now).await?)
    }

    pub(super) async fn end_abandoned_runs(
        &self,
        mut has_gone: impl FnMut(&Session) -> bool,
    ) -> Attempt<()> {
        let mut over = self.shared.store.read().await?.live_runs(i64::MAX).await?;
        over.retain(|run| {
            run.is_abandoned(now()) || run.session.as_ref().is_some_and(&mut has_gone)
        });
        if over.is_empty() {
            return Ok(());
        }
        let mut tx = self.shared.store.write().await?;
        for mut run in tx.live_runs(i64::MAX).await? {
            if over.iter().any(|gone| gone.id == run.id) {
                let why = "the server stopped hearing from it".into();
                self.end_run(&mut tx, &mut run, "run_ended", why, now()).await?;
            }
        }
        self.commit(tx).await
    }

    pub(super) async fn withdraw_if_live(
        &self,
        tx: &mut Writer,
        id: &str,
        why: &str,
        now: Time,
    ) -> Attempt<()> {
        tx.flush().await?;
        let mut row = find(tx, id, None).await?;
        self.settle(tx, &mut row, now).await?;
        let withdraw = Command::Withdraw { why: why.to_owned() };
        let _ = super::apply(tx, &mut row, withdraw, &self.actor, None, now).await?;
        Ok(())
    }
}
