//! The engine's record keeping: statistics, timelines, the chain, second looks and purges.

use async_trait::async_trait;

use super::intake::Admitted;
use super::{Attempt, Engine, Locked};
use crate::model::audit::{Content, Entry};
use crate::model::digest::Digest;
use crate::model::history::Happening;
use crate::model::latency::{Ending, Group, Laps, Mark, Report, Scope, Tally, micros};
use crate::model::lifecycle::Event;
use crate::model::proposal::{Proposal, Source};
use crate::model::submission::Submission;
use crate::model::time::{Period, Retention, Time};
use crate::queue::{Administer, Detail, Propose as _, Result, now};
use crate::store::{self, Row, Snapshot, Writer};

impl Engine {
    pub(super) async fn measure(
        &self,
        scope: Scope,
        relabel: impl Fn(&mut Group) + Send + 'static,
    ) -> Attempt<Report> {
        // One core unpacks blocks while another adds them up.
        let (mut snapshot, (blocks, unpacked)) =
            (self.swept().await?, std::sync::mpsc::sync_channel(8));
        let adding = tokio::task::spawn_blocking(move || {
            let mut tally = Tally::new(scope);
            for mut laps in unpacked {
                let Laps { groups, .. } = &mut laps;
                groups.iter_mut().for_each(&relabel);
                tally.add(&laps);
            }
            tally.finish()
        });
        snapshot.laps(scope.since().map(micros), move |laps| drop(blocks.send(laps))).await?;
        let mut report = adding.await.map_err(std::io::Error::other)?;
        let numbers: Vec<_> = report.examples().map(|example| example.number).collect();
        let rows: std::collections::HashMap<_, _> = snapshot
            .rows(&numbers)
            .await?
            .into_iter()
            .map(|row| (row.cursor.seq, row.proposal))
            .collect();
        for example in report.examples() {
            if let Some(proposal) = rows.get(&example.number) {
                (example.id, example.effect) =
                    (proposal.id.clone(), proposal.headline.effect.clone());
            }
        }
        Ok(report)
    }

    /// A snapshot in which everything that has lapsed is recorded, however much that is.
    pub(super) async fn swept(&self) -> Attempt<Snapshot> {
        loop {
            let (snapshot, next) = self.sweep().await?;
            if next.is_none_or(|next| next > now()) {
                return Ok(snapshot);
            }
        }
    }

    async fn purge_row(&self, tx: &mut Writer, row: &mut Row, why: &str, now: Time) -> Attempt<()> {
        let (mut next, history) = (row.proposal.clone(), timeline(tx, row).await?);
        let event = next.purge(why.to_owned(), history, now)?;
        Ok(tx.update(row, next, Some((&event, &self.actor)), None, now).await?)
    }
}

/// Erased events are told as the last purge recorded them.
pub(super) async fn timeline(snapshot: &mut Snapshot, row: &Row) -> Attempt<Vec<Happening>> {
    let mut happenings = Vec::new();
    for Entry { seq, at, body, .. } in snapshot.events_of(row).await? {
        let Content::Present { json, .. } = body else { continue };
        let mut happening =
            Happening { seq, at, deed: serde_json::from_slice(&json).map_err(store::Error::from)? };
        if let Event::Purged { history, .. } = &mut happening.deed.event {
            happenings = std::mem::take(history);
        }
        happenings.push(happening);
    }
    Ok(happenings)
}

#[async_trait]
impl Administer for Engine {
    async fn chain_end(&self) -> Result<(i64, Digest)> {
        let head = self.attempt(async { Ok(self.swept().await?.head().await?) }).await?;
        Ok((head.event_seq, head.event_hash))
    }

    async fn events(&self, after: i64) -> Result<Vec<Entry>> {
        self.attempt(async { Ok(self.shared.store.read().await?.events_after(after).await?) }).await
    }

    async fn purge(&self, id: &str, why: &str) -> Result<Proposal> {
        self.attempt(async {
            let Locked { mut tx, mut row, now } = self.lock(id).await?;
            self.purge_row(&mut tx, &mut row, why, now).await?;
            self.commit(tx).await?;
            self.shared.store.scrub().await?;
            Ok(row.proposal)
        })
        .await
    }

    async fn purge_older_than(&self, retention: Retention) -> Result<usize> {
        self.attempt(async {
            let (before, why) =
                (now() - retention.period, format!("older than the retention of {retention}"));
            let (mut purged, mut after) = (0, 0);
            while let [.., last] = self.swept().await?.unpurged(before, after).await?.as_slice() {
                let (mut tx, now) = (self.shared.store.write().await?, now());
                for mut row in tx.unpurged(before, after).await? {
                    if !row.proposal.is_live()
                        && !row.proposal.awaits_retrospective()
                        && row.proposal.last_changed_at() < before
                    {
                        self.purge_row(&mut tx, &mut row, &why, now).await?;
                        purged += 1;
                    }
                }
                self.commit(tx).await?;
                after = last.cursor.seq;
            }
            if self.shared.store.read().await?.needs_scrub().await? {
                self.shared.store.scrub().await?;
            }
            Ok(purged)
        })
        .await
    }

    async fn sample(&self, count: usize, window: Option<Period>) -> Result<(Vec<String>, usize)> {
        self.attempt(async {
            let (mut snapshot, since) =
                (self.swept().await?, window.map(|window| micros(now() - window)));
            let mut eligible = Vec::new();
            let gather = |laps: Laps| {
                let own = laps
                    .reviewers
                    .iter()
                    .position(|name| *name == self.actor)
                    .map(|own| own as u32);
                let approved = laps
                    .laps
                    .iter()
                    .zip(laps.first..)
                    .filter(|(lap, _)| matches!(lap.ending, Ending::Allow | Ending::Auto));
                let open_to_us = approved.filter(|(lap, _)| {
                    lap.start() >= since
                        && (own.is_none() || lap.reviewer != own)
                        && !lap.has(Mark::SecondLook)
                        && !lap.has(Mark::Purged)
                });
                eligible.extend(open_to_us.map(|(_, number)| number));
            };
            snapshot.laps(since, gather).await?;
            let mut random = fastrand::Rng::with_seed(u64::from_le_bytes(store::random()?));
            random.shuffle(&mut eligible);
            let mut drawn = Vec::new();
            // A lap names only the last of two approvers.
            let is_others = |row: &Row| row.proposal.votes.iter().all(|vote| vote.by != self.actor);
            for some in eligible.chunks(count.max(1)) {
                let rows = snapshot.rows(some).await?.into_iter().filter(is_others);
                drawn.extend(rows.map(|row| row.proposal.id).take(count - drawn.len()));
                if drawn.len() == count {
                    break;
                }
            }
            Ok((drawn, eligible.len()))
        })
        .await
    }

    async fn second_look(&self, id: &str, agrees: bool, note: Option<String>) -> Result<Proposal> {
        self.attempt(async {
            let Locked { mut tx, mut row, now } = self.lock(id).await?;
            let mut next = row.proposal.clone();
            let event = next.second_look(&self.actor, agrees, super::written(note)?)?;
            tx.update(&mut row, next, Some((&event, &self.actor)), None, now).await?;
            self.commit(tx).await?;
            Ok(row.proposal)
        })
        .await
    }

    async fn explain(&self, submission: Submission) -> Result<Detail> {
        let policy = self.shared.policy.current()?;
        let prepared =
            self.prepare(&policy, &Source::external("propose"), None, submission, None)?;
        // The transaction is dropped, so nothing is kept.
        let rehearsed =
            async { self.admit(&mut self.shared.store.write().await?, &policy, prepared).await };
        match self.attempt(rehearsed).await? {
            Admitted::New(row, payload) => self.newly(row.proposal, *payload, &policy),
            Admitted::Retry(id, _) => self.status(&id).await,
        }
    }
}
