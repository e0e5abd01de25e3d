//! Writes. A proposal's state is saved only together with the events that explain it.

use std::ops::{Deref, DerefMut};

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::audit::{body, salted};
use super::laps::PACK_EVERY;
use super::read::{Head, Lookup, Snapshot};
use super::{Cursor, Payload, Result, Row, placeholders};
use crate::model::audit::{Content, Entry};
use crate::model::lifecycle::Event;
use crate::model::proposal::{POLICY, Proposal, State};
use crate::model::time::Time;

type Statement<'a> = Query<'a, Any, AnyArguments>;

const PART_BYTES: usize = 64 << 10;

/// A write transaction. Its reads see the proposals that it has saved.
pub struct Writer {
    snapshot: Snapshot,
    head: Head,
    // Held back until commit, and then written many rows to a statement.
    /// Each with its proposal's number, and its revision if it carries an action.
    entries: Vec<(Entry, [i64; 2])>,
    /// The numbers and ids of the proposals that are being purged.
    purges: Vec<(i64, String)>,
}

impl Writer {
    pub(super) async fn new(mut snapshot: Snapshot) -> Result<Self> {
        let head = snapshot.head().await?;
        Ok(Self { snapshot, head, entries: Vec::new(), purges: Vec::new() })
    }

    /// Adds a proposal. The first event is the proposer's and carries the payload; the rest are policy's.
    pub async fn insert(
        &mut self,
        proposal: Proposal,
        events: &[Event],
        payload: &Payload,
        now: Time,
    ) -> Result<Row> {
        self.head.proposals += 1;
        let seq = self.head.proposals;
        for (index, event) in events.iter().enumerate() {
            let (actor, payload) = if index == 0 {
                (proposal.proposer.as_str(), Some(payload))
            } else {
                (POLICY, None)
            };
            self.log(seq, &proposal, event, actor, now, payload)?;
        }
        let row = Row { cursor: self.cursor(seq, &proposal), proposal };
        self.head.pending += i64::from(row.proposal.state == State::Pending);
        let insert = "INSERT INTO proposals (pending, place, deadline, waiter, claimer, revision, summary, record, backend, backend_place, purged, seq, id, created_at) \
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        let statement =
            bind_row(insert, &row)?.bind(row.proposal.id.clone()).bind(row.proposal.created_at.0);
        statement.execute(&mut *self.snapshot.tx).await?;
        Ok(row)
    }

    /// Replaces the row's proposal by its next state. `event` is `None` only for a claim's renewal.
    pub async fn update(
        &mut self,
        row: &mut Row,
        next: Proposal,
        event: Option<(&Event, &str)>,
        payload: Option<&Payload>,
        now: Time,
    ) -> Result<()> {
        if let Some((event, actor)) = event {
            self.log(row.cursor.seq, &next, event, actor, now, payload)?;
            self.purges.extend(
                matches!(event, Event::Purged { .. }).then(|| (row.cursor.seq, next.id.clone())),
            );
        }
        if let Some(ticket) =
            next.ticket.as_ref().filter(|_| row.proposal.is_tracked() && !next.is_tracked())
        {
            // The backend may still be asking, and then the item needs a new card.
            self.mark_place(&ticket.backend, &ticket.place, Some(""), now).await?;
        }
        self.head.pending += i64::from(next.state == State::Pending)
            - i64::from(row.proposal.state == State::Pending);
        *row = Row {
            // Looking back at a proposal does not move it to the top of the history.
            cursor: match event {
                Some((Event::Purged { .. } | Event::SecondLook { .. }, _)) => row.cursor,
                _ => self.cursor(row.cursor.seq, &next),
            },
            proposal: Proposal { version: row.proposal.version + 1, ..next },
        };
        let update = "UPDATE proposals SET pending = $1, place = $2, deadline = $3, waiter = $4, claimer = $5, \
                      revision = $6, summary = $7, record = $8, backend = $9, backend_place = $10, purged = $11 WHERE seq = $12";
        bind_row(update, row)?.execute(&mut *self.snapshot.tx).await?;
        Ok(())
    }

    /// Makes the proposal the answer to these lookups.
    pub async fn file_under(
        &mut self,
        seq: i64,
        lookups: impl IntoIterator<Item = Lookup<'_>>,
    ) -> Result<()> {
        let hashes: Vec<_> = lookups.into_iter().map(|lookup| lookup.hash()).collect();
        let newest_wins = "ON CONFLICT (hash) DO UPDATE SET proposal = excluded.proposal";
        insert_all(&mut self.snapshot, ("lookups", 2, newest_wins), hashes, |row, hash| {
            row.bind(hash).bind(seq)
        })
        .await
    }

    pub async fn unfile(&mut self, lookup: Lookup<'_>) -> Result<()> {
        let statement = sqlx::query("DELETE FROM lookups WHERE hash = $1").bind(lookup.hash());
        statement.execute(&mut *self.snapshot.tx).await?;
        Ok(())
    }

    pub async fn count_auto_approval(
        &mut self,
        action_type: &str,
        amount: f64,
        now: Time,
    ) -> Result<()> {
        let statement = sqlx::query("INSERT INTO auto_approvals VALUES ($1, $2, $3)");
        statement
            .bind(action_type)
            .bind(now.0)
            .bind(amount)
            .execute(&mut *self.snapshot.tx)
            .await?;
        Ok(())
    }

    /// Durable once it returns. Says whether any event was written.
    pub async fn commit(self) -> Result<bool> {
        let Self { mut snapshot, head, entries, purges } = self;
        let (first, logged) = (head.event_seq - entries.len() as i64, !entries.is_empty());
        insert_all(
            &mut snapshot,
            ("events", 7, ""),
            entries.iter().collect(),
            |row, (entry, _)| {
                let [body, payload] =
                    [&entry.body, &entry.payload].map(|content| content.hash().0.to_vec());
                let row = row
                    .bind(entry.seq)
                    .bind(entry.at.0)
                    .bind(entry.proposal.clone())
                    .bind(entry.event.clone());
                row.bind(body).bind(payload).bind(entry.hash.0.to_vec())
            },
        )
        .await?;
        let (mut bodies, mut parts) = (Vec::new(), Vec::new());
        for (Entry { seq, body, payload, .. }, keys) in &entries {
            if let Content::Present { salt, json } = body {
                bodies.push((*seq, salt, json));
            }
            if let Content::Present { salt, json } = payload {
                parts.extend(
                    (0i64..).zip(json.chunks(PART_BYTES)).map(|part| (*seq, *keys, salt, part)),
                );
            }
        }
        insert_all(&mut snapshot, ("bodies", 3, ""), bodies, |row, (event, salt, json)| {
            row.bind(event).bind(salt.clone()).bind(json.clone())
        })
        .await?;
        insert_all(
            &mut snapshot,
            ("payloads", 6, ""),
            parts,
            |row, (event, [proposal, revision], salt, (part, bytes))| {
                row.bind(event)
                    .bind(part)
                    .bind(proposal)
                    .bind(revision)
                    .bind(salt.clone())
                    .bind(bytes.to_vec())
            },
        )
        .await?;
        for (seq, id) in purges {
            snapshot.erase(seq, &id).await?;
        }
        if logged {
            let statement = sqlx::query(
                "UPDATE head SET event_seq = $1, event_hash = $2, proposals = $3, pending = $4",
            );
            let statement = statement.bind(head.event_seq).bind(head.event_hash.0.to_vec());
            statement.bind(head.proposals).bind(head.pending).execute(&mut *snapshot.tx).await?;
        }
        if first / PACK_EVERY != head.event_seq / PACK_EVERY {
            snapshot.pack_laps().await?;
        }
        snapshot.tx.commit().await?;
        Ok(logged)
    }

    fn log(
        &mut self,
        seq: i64,
        proposal: &Proposal,
        event: &Event,
        actor: &str,
        at: Time,
        payload: Option<&Payload>,
    ) -> Result<()> {
        let revision = payload
            .and_then(|payload| payload.action.as_ref())
            .map_or(0, |_| proposal.revision() as i64);
        let mut entry = Entry {
            seq: self.head.event_seq + 1,
            at,
            proposal: proposal.id.clone(),
            event: event.name().to_owned(),
            hash: Default::default(),
            body: body(proposal, event, actor)?,
            payload: payload
                .map_or(Ok(Content::Absent), |payload| salted(serde_json::to_vec(payload)?))?,
        };
        entry.hash = entry.link().hash_after(self.head.event_hash);
        (self.head.event_seq, self.head.event_hash) = (entry.seq, entry.hash);
        self.entries.push((entry, [seq, revision]));
        Ok(())
    }

    fn cursor(&self, seq: i64, proposal: &Proposal) -> Cursor {
        let place = if proposal.state == State::Pending {
            proposal.due_at().0
        } else {
            -self.head.event_seq
        };
        Cursor { place, seq }
    }
}

fn bind_row(sql: &'static str, Row { cursor, proposal }: &Row) -> Result<Statement<'static>> {
    let tracked = proposal.ticket.as_ref().filter(|_| proposal.is_tracked());
    Ok(sqlx::query(sql)
        .bind(i64::from(proposal.state == State::Pending))
        .bind(cursor.place)
        .bind(proposal.next_deadline().map(|time| time.0))
        .bind(proposal.waiter.as_ref().map(|session| session.0.clone()))
        .bind(proposal.claim.as_ref().map(|claim| claim.session.0.clone()))
        .bind(proposal.revision() as i64)
        .bind(summary(proposal))
        .bind(serde_json::to_vec(proposal)?)
        .bind(tracked.map(|ticket| ticket.backend.clone()))
        .bind(tracked.map(|ticket| ticket.place.clone()))
        .bind(i64::from(proposal.purged_at.is_some()))
        .bind(cursor.seq))
}

/// The one line that the filter searches.
fn summary(proposal: &Proposal) -> String {
    let Proposal { headline, origin, .. } = proposal;
    let known = [&headline.environment, &headline.system, &origin.agent]
        .into_iter()
        .flatten()
        .map(String::as_str);
    let state = (proposal.state != State::Pending).then(|| proposal.state.name());
    let words: Vec<_> = [&*headline.effect]
        .into_iter()
        .chain(known)
        .chain(proposal.ticket.as_ref().map(|ticket| &*ticket.backend))
        .chain(state)
        .chain([&*proposal.action_type, &*proposal.id])
        .collect();
    words.join(" ").replace(char::is_control, " ")
}

async fn insert_all<T>(
    snapshot: &mut Snapshot,
    (table, columns, on_conflict): (&str, usize, &str),
    items: Vec<T>,
    bind: impl Fn(Statement<'_>, T) -> Statement<'_>,
) -> Result<()> {
    const ROWS_AT_ONCE: usize = 64;
    let mut items = items.into_iter();
    while items.len() > 0 {
        let rows = items.len().min(ROWS_AT_ONCE);
        let sql =
            format!("INSERT INTO {table} VALUES {} {on_conflict}", placeholders(rows, columns));
        let statement = items.by_ref().take(rows).fold(sqlx::query(AssertSqlSafe(sql)), &bind);
        statement.execute(&mut *snapshot.tx).await?;
    }
    Ok(())
}

impl Deref for Writer {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl DerefMut for Writer {
    fn deref_mut(&mut self) -> &mut Snapshot {
        &mut self.snapshot
    }
}
