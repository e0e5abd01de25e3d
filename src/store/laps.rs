//! Every proposal's lifecycle in packed blocks, which statistics read instead of the records.
//!
//! The blocks are brought up to date once in many events. A reader lays the rest over them.

use std::collections::BTreeMap;

use futures_util::TryStreamExt as _;

use super::{Error, Result, Snapshot};
use crate::model::latency::{Laps, Micros};

const BLOCK: i64 = 2048;
/// Bounds what a reader must decode from the records.
pub(super) const PACK_EVERY: i64 = 512;

impl Snapshot {
    /// Gives each block that may have a request begun since a time, or still pending.
    pub async fn laps(&mut self, since: Option<Micros>, mut visit: impl FnMut(Laps)) -> Result<()> {
        let behind = self.unpacked().await?;
        let query = sqlx::query_as("SELECT block, laps FROM laps WHERE latest >= $1");
        let mut blocks = query.bind(since.unwrap_or(Micros::MIN)).fetch(&mut *self.tx);
        while let Some((block, bytes)) = blocks.try_next().await? {
            if !behind.contains_key(&block) {
                visit(unpack(block, bytes)?);
            }
        }
        drop(blocks);
        for (block, seqs) in behind {
            visit(self.current(block, &seqs).await?);
        }
        Ok(())
    }

    /// Only in a write transaction, after its events and head have been written.
    pub(super) async fn pack_laps(&mut self) -> Result<()> {
        for (block, seqs) in self.unpacked().await? {
            let laps = self.current(block, &seqs).await?;
            let statement = sqlx::query(
                "INSERT INTO laps VALUES ($1, $2, $3) ON CONFLICT (block) DO UPDATE SET latest = excluded.latest, laps = excluded.laps",
            );
            statement
                .bind(block)
                .bind(laps.latest_start())
                .bind(laps.pack())
                .execute(&mut *self.tx)
                .await?;
        }
        sqlx::query("UPDATE head SET packed_events = event_seq, packed_proposals = proposals")
            .execute(&mut *self.tx)
            .await?;
        Ok(())
    }

    /// By block, the proposals that have been added or changed since the last packing.
    async fn unpacked(&mut self) -> Result<BTreeMap<i64, Vec<i64>>> {
        let query = sqlx::query_as("SELECT packed_events, packed_proposals, proposals FROM head");
        let (events, packed, proposals): (i64, i64, i64) = query.fetch_one(&mut *self.tx).await?;
        let changed = self.changed_after(events).await?.into_iter().filter(|seq| *seq <= packed);
        let mut blocks: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
        changed
            .chain(packed + 1..=proposals)
            .for_each(|seq| blocks.entry((seq - 1) / BLOCK).or_default().push(seq));
        Ok(blocks)
    }

    async fn current(&mut self, block: i64, changed: &[i64]) -> Result<Laps> {
        let query = sqlx::query_scalar("SELECT laps FROM laps WHERE block = $1").bind(block);
        let mut laps = match query.fetch_optional(&mut *self.tx).await? {
            Some(bytes) => unpack(block, bytes)?,
            None => Laps { first: block * BLOCK + 1, ..Laps::default() },
        };
        let mut rows = self.rows(changed).await?;
        rows.sort_by_key(|row| row.cursor.seq);
        rows.iter().for_each(|row| laps.set_from(row.cursor.seq, &row.proposal));
        Ok(laps)
    }
}

fn unpack(block: i64, bytes: Vec<u8>) -> Result<Laps> {
    Laps::unpack(block * BLOCK + 1, &bytes)
        .ok_or_else(|| Error::Damaged(format!("block {block} of the statistics cannot be read")))
}
