//! Queries. Each row costs microseconds to cross sqlx, so lists are paged or packed.

use std::collections::HashMap;

use futures_util::TryStreamExt as _;
use sqlx::{Any, AssertSqlSafe, Transaction};

use super::{Cursor, Dialect, Error, Packed, Result, Row, View, fixed};
use crate::model::digest::Digest;
use crate::model::proposal::Session;
use crate::model::time::Time;

pub struct Snapshot {
    pub(super) tx: Transaction<'static, Any>,
    pub(super) dialect: &'static Dialect,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Head {
    /// The number of the last audit event. It grows with every change.
    pub event_seq: i64,
    pub event_hash: Digest,
    pub proposals: i64,
    pub pending: i64,
}

/// What the filter knows of one proposal.
pub struct Listed<'a> {
    pub cursor: Cursor,
    pub summary: &'a str,
    /// For [`Address::unpack`](crate::model::team::Address::unpack).
    pub address: &'a str,
}

/// A question whose answer is the newest proposal that was filed under it.
#[derive(Debug, Clone, Copy)]
pub enum Lookup<'a> {
    /// By a name that a gate gave it, for one later use.
    Call {
        token: Option<&'a str>,
        call: Digest,
    },
    Key {
        proposer: &'a str,
        key: &'a str,
    },
    KeyAndAction {
        proposer: &'a str,
        key: &'a str,
        digest: Digest,
    },
    /// By the action without its preconditions.
    KeyAndEffect {
        proposer: &'a str,
        key: &'a str,
        digest: Digest,
    },
    RunAndAction {
        proposer: &'a str,
        run: Option<&'a str>,
        digest: Digest,
    },
    Approved {
        proposer: &'a str,
        action_type: &'a str,
    },
    Rejected {
        proposer: &'a str,
        run: &'a str,
        action_type: &'a str,
    },
}

pub(super) type Stored = (i64, i64, Vec<u8>);

impl Head {
    pub fn total(&self, view: View) -> usize {
        let total =
            if view == View::Pending { self.pending } else { self.proposals - self.pending };
        total.try_into().unwrap_or(0)
    }
}

impl Lookup<'_> {
    pub fn hash(&self) -> Vec<u8> {
        let parts = match *self {
            Self::Call { token, call } => serde_json::json!(["call", token, call]),
            Self::Key { proposer, key } => serde_json::json!(["key", proposer, key]),
            Self::KeyAndAction { proposer, key, digest } => {
                serde_json::json!(["retry", proposer, key, digest])
            }
            Self::KeyAndEffect { proposer, key, digest } => {
                serde_json::json!(["effect", proposer, key, digest])
            }
            Self::RunAndAction { proposer, run, digest } => {
                serde_json::json!(["repeat", proposer, run, digest])
            }
            Self::Rejected { proposer, run, action_type } => {
                serde_json::json!(["rejected", proposer, run, action_type])
            }
            Self::Approved { proposer, action_type } => {
                serde_json::json!(["approved", proposer, action_type])
            }
        };
        Digest::of_json(&parts).0.to_vec()
    }
}

impl<'a> Listed<'a> {
    /// Reads the text that [`Snapshot::listing`] gives.
    pub fn unpack(packed: &'a str) -> impl Iterator<Item = Self> {
        packed.split('\n').filter_map(|line| {
            let (place, rest) = line.split_once(' ')?;
            let (seq, rest) = rest.split_once(' ')?;
            let (summary, address) = rest.split_once('\t').unwrap_or((rest, ""));
            Some(Self {
                cursor: Cursor { place: place.parse().ok()?, seq: seq.parse().ok()? },
                summary,
                address,
            })
        })
    }
}

fn decode((seq, place, record): Stored) -> Result<Row> {
    Ok(Row { cursor: Cursor { place, seq }, proposal: serde_json::from_slice(&record)? })
}

pub(super) fn decode_all(rows: Vec<Stored>) -> Result<Vec<Row>> {
    rows.into_iter().map(decode).collect()
}

fn number_list(seqs: &[i64]) -> String {
    seqs.iter().map(i64::to_string).collect::<Vec<_>>().join(",")
}

impl Snapshot {
    pub async fn head(&mut self) -> Result<Head> {
        let query = sqlx::query_as("SELECT event_seq, event_hash, proposals, pending FROM head");
        let (event_seq, hash, proposals, pending) = query.fetch_one(&mut *self.tx).await?;
        Ok(Head { event_seq, event_hash: Digest(fixed(hash)?), proposals, pending })
    }

    /// At most two of the proposals whose id starts with `prefix`: enough to see an ambiguity.
    /// With `token`, only among those that it proposed.
    pub async fn find(&mut self, prefix: &str, token: Option<&str>) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE id >= $1 AND id <= $2 AND ($3 = '' OR token = $3) ORDER BY id LIMIT 2",
        );
        let query =
            query.bind(prefix).bind(format!("{prefix:z<32}")).bind(token.unwrap_or_default());
        decode_all(query.fetch_all(&mut *self.tx).await?)
    }

    pub async fn rows_at(&mut self, view: View, offset: usize, limit: usize) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE pending = $1 ORDER BY place, seq LIMIT $2 OFFSET $3",
        );
        decode_all(
            query
                .bind(view.flag())
                .bind(limit as i64)
                .bind(offset as i64)
                .fetch_all(&mut *self.tx)
                .await?,
        )
    }

    pub async fn rows_after(
        &mut self,
        view: View,
        after: Option<Cursor>,
        token: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Row>> {
        let after = after.unwrap_or(Cursor { place: i64::MIN, seq: 0 });
        let sql = format!(
            "SELECT seq, place, record FROM proposals WHERE pending = $1 AND (place, seq) > ($2, $3) {} ORDER BY place, seq LIMIT $4",
            token.map_or("", |_| "AND token = $5")
        );
        let query = sqlx::query_as(AssertSqlSafe(sql))
            .bind(view.flag())
            .bind(after.place)
            .bind(after.seq)
            .bind(limit as i64);
        let query = token.into_iter().fold(query, |query, token| query.bind(token));
        decode_all(query.fetch_all(&mut *self.tx).await?)
    }

    /// The rows with these numbers, in their view's order.
    pub async fn rows(&mut self, seqs: &[i64]) -> Result<Vec<Row>> {
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT seq, place, record FROM proposals WHERE seq IN ({})",
            number_list(seqs)
        );
        let mut rows = decode_all(
            sqlx::query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&mut *self.tx).await?,
        )?;
        rows.sort_by_key(|row| row.cursor);
        Ok(rows)
    }

    /// How many rows of the view come before `cursor`.
    pub async fn rank(&mut self, view: View, cursor: Cursor) -> Result<usize> {
        let query = sqlx::query_scalar(
            "SELECT count(*) FROM proposals WHERE pending = $1 AND (place, seq) < ($2, $3)",
        );
        let count: i64 = query
            .bind(view.flag())
            .bind(cursor.place)
            .bind(cursor.seq)
            .fetch_one(&mut *self.tx)
            .await?;
        Ok(count as usize)
    }

    /// How many pending proposals are due by `now`, and when the oldest arrived.
    pub async fn overdue_and_oldest(&mut self, now: Time) -> Result<(usize, Option<Time>)> {
        let query = sqlx::query_as(
            "SELECT (SELECT count(*) FROM proposals WHERE pending = 1 AND place <= $1), \
                    (SELECT min(created_at) FROM proposals WHERE pending = 1)",
        );
        let (overdue, oldest): (i64, Option<i64>) =
            query.bind(now.0).fetch_one(&mut *self.tx).await?;
        Ok((overdue as usize, oldest.map(Time)))
    }

    /// How many pending proposals came after the first `known`, and how many of those before fell due in a period.
    pub async fn news(&mut self, known: i64, after: Time, until: Time) -> Result<(usize, usize)> {
        let query = sqlx::query_as(
            "SELECT (SELECT count(*) FROM proposals WHERE seq > $1 AND pending + 0 = 1), \
                    (SELECT count(*) FROM proposals WHERE pending = 1 AND place > $2 AND place <= $3 AND seq + 0 <= $1 \
                     AND (deadline IS NULL OR deadline > $3))",
        );
        let (arrived, due): (i64, i64) =
            query.bind(known).bind(after.0).bind(until.0).fetch_one(&mut *self.tx).await?;
        Ok((arrived as usize, due as usize))
    }

    /// The view's rows as one text for [`Listed::unpack`]: all of them, or those changed after an event.
    pub async fn listing(&mut self, view: View, changed_after: Option<i64>) -> Result<String> {
        const ALL: &str = "SELECT string_agg(place || ' ' || seq || ' ' || summary, $1) FROM proposals WHERE pending = $2";
        const CHANGED: &str = "SELECT string_agg(place || ' ' || seq || ' ' || summary, $1) FROM proposals \
             WHERE pending + 0 = $2 AND id IN (SELECT proposal FROM events WHERE seq > $3)";
        let query = |sql| sqlx::query_scalar::<_, Option<String>>(sql).bind("\n").bind(view.flag());
        let query = changed_after.map_or_else(|| query(ALL), |event| query(CHANGED).bind(event));
        Ok(query.fetch_one(&mut *self.tx).await?.unwrap_or_default())
    }

    /// The proposals changed after an event, whichever view they are in now.
    pub async fn changed_after(&mut self, event: i64) -> Result<Vec<i64>> {
        let query = sqlx::query_scalar(
            "SELECT seq FROM proposals WHERE id IN (SELECT proposal FROM events WHERE seq > $1)",
        );
        Ok(query.bind(event).fetch_all(&mut *self.tx).await?)
    }

    /// The proposals' payloads, each proposal's oldest first. Of the actions, only the first and the last two.
    pub async fn payloads(&mut self, seqs: &[i64]) -> Result<Vec<Packed>> {
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = "(revision <= 1 OR revision + 1 >= (SELECT p.revision FROM proposals p WHERE p.seq = payloads.proposal))";
        self.joined_parts(&format!(
            "proposal IN ({}) AND {wanted} ORDER BY proposal, event, part",
            number_list(seqs)
        ))
        .await
    }

    /// `selection` must keep each payload's parts together and in order.
    pub(super) async fn joined_parts(&mut self, selection: &str) -> Result<Vec<Packed>> {
        let sql = format!("SELECT event, proposal, salt, payload FROM payloads WHERE {selection}");
        let mut parts = sqlx::query_as(AssertSqlSafe(sql)).persistent(false).fetch(&mut *self.tx);
        let mut payloads: Vec<Packed> = Vec::new();
        while let Some((event, proposal, salt, mut bytes)) = parts.try_next().await? {
            match payloads.last_mut().filter(|last| last.event == event) {
                Some(last) => last.bytes.append(&mut bytes),
                None => payloads.push(Packed { event, proposal, salt, bytes }),
            }
        }
        Ok(payloads)
    }

    /// The number of the proposal that answers each lookup.
    pub async fn look_up<const N: usize>(
        &mut self,
        lookups: [Option<Lookup<'_>>; N],
    ) -> Result<[Option<i64>; N]> {
        let hashes = lookups.map(|lookup| lookup.map(|lookup| lookup.hash()).unwrap_or_default());
        let found = self.filed_under(&hashes).await?;
        Ok(hashes.map(|hash| found.get(&hash).copied()))
    }

    pub(super) async fn filed_under(
        &mut self,
        hashes: &[Vec<u8>],
    ) -> Result<HashMap<Vec<u8>, i64>> {
        let mut found = HashMap::new();
        for hashes in hashes.chunks(256) {
            // Few sizes, so that few statements have to be prepared.
            let size = hashes.len().next_power_of_two();
            let sql = format!(
                "SELECT hash, proposal FROM lookups WHERE hash IN {}",
                self.dialect.placeholders(1, size)
            );
            let padded = hashes.iter().cycle().take(size).cloned();
            let query =
                padded.fold(sqlx::query_as(AssertSqlSafe(sql)), |query, hash| query.bind(hash));
            let rows: Vec<(Vec<u8>, i64)> = query.fetch_all(&mut *self.tx).await?;
            found.extend(rows);
        }
        Ok(found)
    }

    /// The count and sum of a row's automatic approvals since a time.
    pub async fn auto_approvals(&mut self, policy_row: &str, since: Time) -> Result<(u64, f64)> {
        let query = sqlx::query_as(
            "SELECT count(*), sum(amount) FROM auto_approvals WHERE action_type = $1 AND at > $2",
        );
        let (count, sum): (i64, Option<f64>) =
            query.bind(policy_row).bind(since.0).fetch_one(&mut *self.tx).await?;
        Ok((count as u64, sum.unwrap_or(0.0)))
    }

    pub async fn next_deadline(&mut self) -> Result<Option<Time>> {
        let query =
            sqlx::query_scalar("SELECT min(deadline) FROM proposals WHERE deadline IS NOT NULL");
        Ok(Option::map(query.fetch_one(&mut *self.tx).await?, Time))
    }

    /// Every session that holds a proposal.
    pub async fn holders(&mut self) -> Result<Vec<Session>> {
        let query = sqlx::query_scalar(
            "SELECT string_agg(session, ' ') FROM \
             (SELECT waiter AS session FROM proposals WHERE waiter IS NOT NULL \
              UNION SELECT claimer FROM proposals WHERE claimer IS NOT NULL) AS held",
        );
        let sessions: Option<String> = query.fetch_one(&mut *self.tx).await?;
        Ok(sessions
            .unwrap_or_default()
            .split_whitespace()
            .map(|name| Session(name.to_owned()))
            .collect())
    }

    pub async fn past_deadline(&mut self, now: Time, limit: usize) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE deadline <= $1 ORDER BY deadline LIMIT $2",
        );
        decode_all(query.bind(now.0).bind(limit as i64).fetch_all(&mut *self.tx).await?)
    }

    pub async fn held_by(&mut self, session: &Session, limit: usize) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE waiter = $1 OR claimer = $1 LIMIT $2",
        );
        decode_all(query.bind(&session.0).bind(limit as i64).fetch_all(&mut *self.tx).await?)
    }

    pub async fn row(&mut self, seq: i64) -> Result<Row> {
        let query =
            sqlx::query_as("SELECT seq, place, record FROM proposals WHERE seq = $1").bind(seq);
        decode(
            query
                .fetch_optional(&mut *self.tx)
                .await?
                .ok_or_else(|| Error::Damaged(format!("proposal {seq} is missing")))?,
        )
    }
}
