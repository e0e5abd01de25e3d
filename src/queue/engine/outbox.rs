//! The mirror's side of the engine: decisions that are on their way to a backend.

use std::collections::HashMap;

use async_trait::async_trait;

use super::{Attempt, Engine, off_thread, reflect};
use crate::model::clip;
use crate::model::delivery::{self, Step};
use crate::model::mirrored::{Request, Upstream};
use crate::model::proposal::{Proposal, State};
use crate::model::time::Time;
use crate::queue::{Detail, Observation, Parcel, Result, Review as _, Track, Version, now};
use crate::store::Writer;

#[async_trait]
impl Track for Engine {
    async fn places(&self, backend: &str) -> Result<HashMap<String, String>> {
        self.attempt(async { Ok(self.shared.store.read().await?.stamps(backend).await?) }).await
    }

    async fn reflect(
        &self,
        upstream: &Upstream,
        observations: Vec<Observation>,
    ) -> Result<(Vec<Parcel>, Vec<String>)> {
        self.attempt(self.reflect_all(upstream, observations)).await
    }

    async fn outbox(&self, backend: &str) -> Result<Vec<Parcel>> {
        let rows = self.attempt(async { Ok(self.sweep().await?.0.outbox(backend).await?) }).await?;
        let mut ready = Vec::new();
        for parcel in Parcel::gather(rows) {
            match lapse(&parcel, now()) {
                _ if parcel.rows.len() < parcel.ticket.calls => {}
                Some(step) => drop(self.advance(&parcel, step).await?),
                None => ready.push(parcel),
            }
        }
        Ok(ready)
    }

    async fn dispatch(
        &self,
        upstream: &Upstream,
        parcel: &Parcel,
        fresh: &Request,
    ) -> Result<Option<(Parcel, Vec<Detail>)>> {
        self.attempt(async {
            let (engine, source, place, request) =
                (self.clone(), upstream.clone(), parcel.ticket.place.clone(), fresh.clone());
            let fingerprint =
                off_thread(move || engine.fingerprint(&source, &place, &request)).await?;
            let sender = self.holding_session().await?;
            let mut tx = self.shared.store.write().await?;
            let now = now();
            let details = self.details(&mut tx, parcel.rows.clone()).await?;
            let blocked = || {
                let why = details.iter().zip(&fresh.calls).find_map(|(detail, call)| match detail
                    .proposal
                    .state
                {
                    State::Approved => {
                        detail.blocker.as_ref().or(call.brief.cannot_approve.as_ref())
                    }
                    _ => call.brief.cannot_reject.as_ref(),
                });
                why.map(|why| Step::Drop(State::Stale, clip(why, 500)))
            };
            let step = (fingerprint != parcel.ticket.fingerprint)
                .then(|| reflect::changed(parcel))
                .or_else(|| lapse(parcel, now))
                .or_else(blocked)
                .unwrap_or(Step::Send { sender, memo: fresh.memo.clone() });
            let moved = self.step(&mut tx, parcel, &step, now).await?;
            self.commit(tx).await?;
            Ok(moved.filter(|_| matches!(step, Step::Send { .. })).map(|parcel| (parcel, details)))
        })
        .await
    }

    async fn contents(&self, parcel: &Parcel) -> Result<Vec<Detail>> {
        self.attempt(async {
            self.details(&mut self.shared.store.read().await?, parcel.rows.clone()).await
        })
        .await
    }

    async fn changed(&self, seen: Version) -> Result<Version> {
        self.watch(seen).await
    }

    async fn advance(&self, parcel: &Parcel, step: Step) -> Result<Option<Parcel>> {
        self.attempt(async {
            let mut tx = self.shared.store.write().await?;
            let moved = self.step(&mut tx, parcel, &step, now()).await?;
            self.commit(tx).await?;
            Ok(moved)
        })
        .await
    }

    async fn retire_all_but(&self, backends: &[&str]) -> Result<()> {
        self.attempt(async {
            let tracked = self.shared.store.read().await?.tracked_backends().await?;
            for backend in tracked.iter().filter(|name| !backends.contains(&name.as_str())) {
                let why = format!("the backend {backend} was removed from the configuration");
                let mut tx = self.shared.store.write().await?;
                for parcel in Parcel::gather(tx.tracked(backend).await?) {
                    let step = match parcel.first.is_unsent() {
                        true => Step::Drop(State::Withdrawn, why.clone()),
                        false => Step::GiveUp(why.clone()),
                    };
                    self.step(&mut tx, &parcel, &step, now()).await?;
                }
                self.commit(tx).await?;
            }
            Ok(())
        })
        .await
    }
}

impl Engine {
    /// Moves every call of the parcel, or none if any has moved since the parcel was read.
    pub(super) async fn step(
        &self,
        tx: &mut Writer,
        parcel: &Parcel,
        step: &Step,
        now: Time,
    ) -> Attempt<Option<Parcel>> {
        let mut rows = Vec::new();
        for seen in &parcel.rows {
            let row = tx.row(seen.cursor.seq).await?;
            let standing = |proposal: &Proposal| (proposal.state, proposal.delivery.clone());
            if standing(&row.proposal) != standing(&seen.proposal) {
                return Ok(None);
            }
            rows.push(row);
        }
        let actor = &parcel.first.source.gate;
        for row in &mut rows {
            let mut next = row.proposal.clone();
            let event = next.advance(step.clone(), now);
            tx.update(row, next, Some((&event, actor)), None, now).await?;
        }
        Ok(Parcel::gather(rows).pop())
    }
}

fn lapse(parcel: &Parcel, now: Time) -> Option<Step> {
    let ends_at = delivery::grant_ends_at(parcel.calls())?;
    let why = "an approval lapsed before it could be sent";
    (ends_at <= now).then(|| Step::Drop(State::Expired, why.into()))
}
