//! Writes. A proposal's state is saved only together with the events that explain it.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};
use tokio::sync::OwnedMutexGuard;

use super::audit::{body, salted};
use super::laps::PACK_EVERY;
use super::read::{Head, Lookup, Snapshot};
use super::{Cursor, Payload, Result, Row};
use crate::model::audit::{Content, Entry};
use crate::model::lifecycle::Event;
use crate::model::proposal::{POLICY, Proposal, State};
use crate::model::time::Time;

type Statement<'a> = Query<'a, Any, AnyArguments>;

const PART_BYTES: usize = 64 << 10;

/// A write transaction. Additions are held back, and written many rows to a statement. Its own
/// `row` and `look_up` see them; the snapshot's other reads do only after [`Writer::flush`].
pub struct Writer {
    snapshot: Snapshot,
    head: Head,
    /// Each with its proposal's number, and its revision if it carries an action.
    entries: Vec<(Entry, [i64; 2])>,
    /// In the order of their numbers.
    added: Vec<Row>,
    filed: HashMap<Vec<u8>, i64>,
    /// What the database answered for each lookup, and what has been written since.
    looked_up: HashMap<Vec<u8>, Option<i64>>,
    /// The numbers and ids of the proposals that are being purged.
    purges: Vec<(i64, String)>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Writer {
    pub(super) async fn new(
        mut snapshot: Snapshot,
        turn: Option<OwnedMutexGuard<()>>,
    ) -> Result<Self> {
        let (head, (entries, added, filed, looked_up, purges)) =
            (snapshot.head().await?, Default::default());
        Ok(Self { snapshot, head, entries, added, filed, looked_up, purges, _turn: turn })
    }

    pub async fn row(&mut self, seq: i64) -> Result<Row> {
        match self.added.binary_search_by_key(&seq, |row| row.cursor.seq) {
            Ok(at) => Ok(self.added[at].clone()),
            Err(_) => self.snapshot.row(seq).await,
        }
    }

    /// Asks the database about many lookups at once, ahead of their use.
    pub async fn look_ahead(&mut self, hashes: impl IntoIterator<Item = Vec<u8>>) -> Result<()> {
        let unknown: Vec<_> =
            hashes.into_iter().filter(|hash| !self.looked_up.contains_key(hash)).collect();
        let found = self.snapshot.filed_under(&unknown).await?;
        self.looked_up.extend(unknown.into_iter().map(|hash| {
            let seq = found.get(&hash).copied();
            (hash, seq)
        }));
        Ok(())
    }

    pub async fn look_up<const N: usize>(
        &mut self,
        lookups: [Option<Lookup<'_>>; N],
    ) -> Result<[Option<i64>; N]> {
        let hashes = lookups.map(|lookup| lookup.map(|lookup| lookup.hash()));
        self.look_ahead(hashes.iter().flatten().cloned().collect::<Vec<_>>()).await?;
        Ok(hashes.map(|hash| *self.looked_up.get(&hash?)?))
    }

    pub async fn flush(&mut self) -> Result<()> {
        const PROPOSALS: &str = "proposals (pending, place, deadline, waiter, claimer, revision, summary, record, \
                                 backend, backend_place, purged, seq, id, created_at, token)";
        let encode = |row: Row| Ok((serde_json::to_vec(&row.proposal)?, row));
        let added = self.added.drain(..).map(encode).collect::<Result<_>>()?;
        insert_all(&mut self.snapshot, (PROPOSALS, 15, ""), added, |statement, (record, row)| {
            let statement = bind_row(statement, &row, record);
            statement.bind(row.proposal.id).bind(row.proposal.created_at.0).bind(row.proposal.token)
        })
        .await?;
        let newest_wins = "ON CONFLICT (hash) DO UPDATE SET proposal = excluded.proposal";
        let filed = self.filed.drain().collect();
        insert_all(&mut self.snapshot, ("lookups", 2, newest_wins), filed, |row, (hash, seq)| {
            row.bind(hash).bind(seq)
        })
        .await
    }

    /// Adds a proposal. The first event is the proposer's and carries the payload; the rest are policy's.
    pub fn insert(
        &mut self,
        mut proposal: Proposal,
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
            proposal.bytes += self.log(seq, &proposal, event, actor, now, payload)?;
        }
        let row = Row { cursor: self.cursor(seq, &proposal, now), proposal };
        self.head.pending += i64::from(row.proposal.state == State::Pending);
        self.added.push(row.clone());
        Ok(row)
    }

    /// Replaces the row's proposal by its next state. `event` is `None` only for a claim's renewal.
    pub async fn update(
        &mut self,
        row: &mut Row,
        mut next: Proposal,
        event: Option<(&Event, &str)>,
        payload: Option<&Payload>,
        now: Time,
    ) -> Result<()> {
        self.flush().await?;
        if let Some((event, actor)) = event {
            next.bytes += self.log(row.cursor.seq, &next, event, actor, now, payload)?;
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
        if next.awaits_retrospective() != row.proposal.awaits_retrospective() {
            self.set_retrospective(row.cursor.seq, next.awaits_retrospective()).await?;
        }
        self.head.pending += i64::from(next.state == State::Pending)
            - i64::from(row.proposal.state == State::Pending);
        *row = Row {
            // Looking back at a proposal does not move it to the top of the history.
            cursor: match event {
                Some((
                    Event::Purged { .. }
                    | Event::SecondLook { .. }
                    | Event::BreakGlassRefused { .. }
                    | Event::RetrospectiveClosed { .. },
                    _,
                )) => row.cursor,
                _ => self.cursor(row.cursor.seq, &next, now),
            },
            proposal: Proposal { version: row.proposal.version + 1, ..next },
        };
        let update = "UPDATE proposals SET pending = $1, place = $2, deadline = $3, waiter = $4, claimer = $5, \
                      revision = $6, summary = $7, record = $8, backend = $9, backend_place = $10, purged = $11 WHERE seq = $12";
        bind_row(sqlx::query(update), row, serde_json::to_vec(&row.proposal)?)
            .execute(&mut *self.snapshot.tx)
            .await?;
        Ok(())
    }

    /// Makes the proposal the answer to these lookups.
    pub fn file_under<'a>(&mut self, seq: i64, lookups: impl IntoIterator<Item = Lookup<'a>>) {
        for hash in lookups.into_iter().map(|lookup| lookup.hash()) {
            self.looked_up.insert(hash.clone(), Some(seq));
            self.filed.insert(hash, seq);
        }
    }

    pub async fn unfile(&mut self, lookup: Lookup<'_>) -> Result<()> {
        self.flush().await?;
        self.looked_up.remove(&lookup.hash());
        let statement = sqlx::query("DELETE FROM lookups WHERE hash = $1").bind(lookup.hash());
        statement.execute(&mut *self.snapshot.tx).await?;
        Ok(())
    }

    pub async fn count_auto_approval(
        &mut self,
        policy_row: &str,
        amount: f64,
        now: Time,
    ) -> Result<()> {
        let statement = sqlx::query("INSERT INTO auto_approvals VALUES ($1, $2, $3)");
        statement.bind(policy_row).bind(now.0).bind(amount).execute(&mut *self.snapshot.tx).await?;
        Ok(())
    }

    /// Durable once it returns. Says whether any event was written.
    pub async fn commit(mut self) -> Result<bool> {
        self.flush().await?;
        let Self { mut snapshot, head, entries, purges, _turn, .. } = self;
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

    /// Gives the size of the payload.
    fn log(
        &mut self,
        seq: i64,
        proposal: &Proposal,
        event: &Event,
        actor: &str,
        at: Time,
        payload: Option<&Payload>,
    ) -> Result<usize> {
        let revision = payload
            .and_then(|payload| payload.action.as_ref())
            .map_or(0, |_| proposal.revision() as i64);
        let json = payload.map(serde_json::to_vec).transpose()?;
        let (size, payload) =
            (json.as_ref().map_or(0, Vec::len), json.map_or(Ok(Content::Absent), salted)?);
        self.append(
            &proposal.id,
            event.name(),
            at,
            [body(proposal, event, actor)?, payload],
            [seq, revision],
        );
        Ok(size)
    }

    /// Logs a change to something other than a proposal. `facts` is an object.
    pub fn note(
        &mut self,
        subject: &str,
        event: &str,
        actor: &str,
        mut facts: serde_json::Value,
        at: Time,
    ) -> Result<()> {
        (facts["event"], facts["actor"], facts["program"]) =
            (event.into(), actor.into(), crate::model::PROGRAM.into());
        self.append(
            subject,
            event,
            at,
            [salted(serde_json::to_vec(&facts)?)?, Content::Absent],
            [0, 0],
        );
        Ok(())
    }

    fn append(
        &mut self,
        subject: &str,
        event: &str,
        at: Time,
        [body, payload]: [Content; 2],
        keys: [i64; 2],
    ) {
        let (seq, proposal, event) =
            (self.head.event_seq + 1, subject.to_owned(), event.to_owned());
        let mut entry = Entry { seq, at, proposal, event, hash: Default::default(), body, payload };
        entry.hash = entry.link().hash_after(self.head.event_hash);
        (self.head.event_seq, self.head.event_hash) = (entry.seq, entry.hash);
        self.entries.push((entry, keys));
    }

    /// Places are times, so that the lists of several queues can be merged.
    fn cursor(&self, seq: i64, proposal: &Proposal, now: Time) -> Cursor {
        const STEPS_IN_A_MILLISECOND: i64 = 1 << 16;
        let place = match proposal.state {
            State::Pending => proposal.due_at().0,
            _ => -(now.0 * STEPS_IN_A_MILLISECOND + self.head.event_seq % STEPS_IN_A_MILLISECOND),
        };
        Cursor { place, seq }
    }
}

fn bind_row<'a>(
    statement: Statement<'a>,
    Row { cursor, proposal }: &Row,
    record: Vec<u8>,
) -> Statement<'a> {
    let tracked = proposal.ticket.as_ref().filter(|_| proposal.is_tracked());
    statement
        .bind(i64::from(proposal.state == State::Pending))
        .bind(cursor.place)
        .bind(proposal.next_deadline().map(|time| time.0))
        .bind(proposal.waiter.as_ref().map(|session| session.0.clone()))
        .bind(proposal.claim.as_ref().and_then(|claim| Some(claim.session.clone()?.0)))
        .bind(proposal.revision() as i64)
        .bind(summary(proposal))
        .bind(record)
        .bind(tracked.map(|ticket| ticket.backend.clone()))
        .bind(tracked.map(|ticket| ticket.place.clone()))
        .bind(i64::from(proposal.purged_at.is_some()))
        .bind(cursor.seq)
}

/// The one line that the filter searches and, after a tab, what the views need.
fn summary(proposal: &Proposal) -> String {
    let Proposal { headline, origin, .. } = proposal;
    let known = [&headline.environment, &headline.system, &origin.agent, &proposal.token]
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
    format!("{}\t{}", words.join(" ").replace(char::is_control, " "), proposal.address().pack())
}

async fn insert_all<T>(
    snapshot: &mut Snapshot,
    (table, columns, on_conflict): (&str, usize, &str),
    items: Vec<T>,
    bind: impl Fn(Statement<'_>, T) -> Statement<'_>,
) -> Result<()> {
    // Each count of rows is another statement to prepare and keep.
    const PARAMETERS_AT_ONCE: usize = 256;
    let mut items = items.into_iter();
    while items.len() > 0 {
        let rows = items.len().min(PARAMETERS_AT_ONCE / columns);
        let values = snapshot.dialect.placeholders(rows, columns);
        let sql = format!("INSERT INTO {table} VALUES {values} {on_conflict}");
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
