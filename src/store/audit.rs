//! The audit chain in SQL: writing a body, reading events back, and erasing contents.

use serde::Serialize;
use sqlx::AssertSqlSafe;

use super::read::{Snapshot, decode_all};
use super::{Packed, Result, Row, fixed, random};
use crate::model::PROGRAM;
use crate::model::audit::{Content, Entry, PURGED};
use crate::model::digest::Digest;
use crate::model::lifecycle::Event;
use crate::model::policy::Ruling;
use crate::model::proposal::Proposal;
use crate::model::submission::Origin;
use crate::model::time::Time;

pub(super) fn salted(json: Vec<u8>) -> Result<Content> {
    Ok(Content::Present { salt: random::<16>()?.to_vec(), json })
}

/// Who asked and what policy said are recorded where they arise, and with each decision.
pub(super) fn body(proposal: &Proposal, event: &Event, actor: &str) -> Result<Content> {
    #[derive(Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        event: &'a Event,
        actor: &'a str,
        digest: Digest,
        revision: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        ruling: Option<&'a Ruling>,
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<&'a Origin>,
        program: &'a str,
    }
    let Proposal { digest, ruling, origin, .. } = proposal;
    let in_full = matches!(
        event,
        Event::Proposed
            | Event::Refused
            | Event::Edited { .. }
            | Event::Approved
            | Event::Voted
            | Event::BreakGlass { .. }
            | Event::Rejected { .. }
    );
    let (ruling, origin, revision) =
        (in_full.then_some(ruling), in_full.then_some(origin), proposal.revision());
    salted(serde_json::to_vec(&Body {
        event,
        actor,
        digest: *digest,
        revision,
        ruling,
        origin,
        program: PROGRAM,
    })?)
}

impl Snapshot {
    /// The next events of the chain, with all their contents. None are left when the answer is empty.
    pub async fn events_after(&mut self, event: i64) -> Result<Vec<Entry>> {
        const PAGE: i64 = 256;
        let mut entries =
            self.entries(&format!("e.seq > {event} ORDER BY e.seq LIMIT {PAGE}")).await?;
        let Some(last) = entries.last().map(|entry| entry.seq) else { return Ok(entries) };
        for Packed { event, salt, bytes, .. } in self
            .joined_parts(&format!("event > {event} AND event <= {last} ORDER BY event, part"))
            .await?
        {
            if let Ok(at) = entries.binary_search_by_key(&event, |entry| entry.seq) {
                entries[at].payload = Content::Present { salt, json: bytes };
            }
        }
        Ok(entries)
    }

    /// One proposal's events, with their bodies and only the hashes of their payloads.
    pub async fn events_of(&mut self, row: &Row) -> Result<Vec<Entry>> {
        self.entries(&format!(
            "e.proposal = (SELECT id FROM proposals WHERE seq = {}) ORDER BY e.seq",
            row.cursor.seq
        ))
        .await
    }

    async fn entries(&mut self, selection: &str) -> Result<Vec<Entry>> {
        type Bytes = Vec<u8>;
        type Stored = (i64, i64, String, String, Bytes, Bytes, Bytes, Option<Bytes>, Option<Bytes>);
        let sql = format!(
            "SELECT e.seq, e.at, e.proposal, e.name, e.body_hash, e.payload_hash, e.hash, b.salt, b.body \
             FROM events e LEFT JOIN bodies b ON b.event = e.seq WHERE {selection}"
        );
        let stored: Vec<Stored> =
            sqlx::query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&mut *self.tx).await?;
        let entry =
            |(seq, at, proposal, event, body_hash, payload_hash, hash, salt, json): Stored| {
                let missing = |hash| {
                    fixed(hash).map(|hash| {
                        if hash == [0; 32] {
                            Content::Absent
                        } else {
                            Content::Erased(Digest(hash))
                        }
                    })
                };
                let body = salt
                    .zip(json)
                    .map_or(missing(body_hash)?, |(salt, json)| Content::Present { salt, json });
                Ok(Entry {
                    seq,
                    at: Time(at),
                    proposal,
                    event,
                    hash: Digest(fixed(hash)?),
                    body,
                    payload: missing(payload_hash)?,
                })
            };
        stored.into_iter().map(entry).collect()
    }

    /// Proposals that began before a time and still have their contents, from a number on.
    pub async fn unpurged(&mut self, before: Time, after_seq: i64) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE purged = 0 AND created_at < $1 AND seq > $2 ORDER BY seq LIMIT 256",
        );
        decode_all(query.bind(before.0).bind(after_seq).fetch_all(&mut *self.tx).await?)
    }

    /// Whether erased contents may still lie in the files' free space.
    pub async fn needs_scrub(&mut self) -> Result<bool> {
        Ok(sqlx::query_scalar::<_, i64>("SELECT unscrubbed FROM head")
            .fetch_one(&mut *self.tx)
            .await?
            > 0)
    }

    /// Erases the contents of a proposal's events. The store allows that only once its purge is logged.
    pub(super) async fn erase(&mut self, seq: i64, id: &str) -> Result<()> {
        let bodies = sqlx::query(
            "DELETE FROM bodies WHERE event IN (SELECT seq FROM events WHERE proposal = $1 AND name <> $2)",
        );
        bodies.bind(id).bind(PURGED).execute(&mut *self.tx).await?;
        sqlx::query("DELETE FROM payloads WHERE proposal = $1")
            .bind(seq)
            .execute(&mut *self.tx)
            .await?;
        sqlx::query("UPDATE head SET unscrubbed = unscrubbed + 1").execute(&mut *self.tx).await?;
        Ok(())
    }
}
