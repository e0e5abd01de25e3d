//! The queue's traits on a store, acting for one named person or agent.

mod arrivals;
mod audit;
mod clearance;
mod contents;
mod intake;
mod keep;
mod outbox;
mod oversee;
mod pages;
mod propose;
mod reflect;
mod review;
mod rights;
mod runs;
mod serving;
mod tokens;
mod upkeep;

use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::TryFutureExt as _;
use tokio::sync::Mutex;

pub use self::clearance::Clearance;
use super::presence::Presence;
use super::search::Index;
use super::{Error, PolicyFile, Result, now};
use crate::model::Invalid;
use crate::model::lifecycle::{Command, Refusal};
use crate::model::proposal::{CLOCK, Proposal, Session};
use crate::model::team::Role;
use crate::model::time::Time;
use crate::store::{self, Database, Payload, PostgresUrl, Row, Snapshot, Store, Writer};

#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    actor: String,
    /// Present on a server, where the actor's name is proven.
    role: Option<Role>,
    /// When the token that it acts for was issued.
    issued_at: Option<Time>,
    /// On a server, in place of this process's own.
    session: Option<Session>,
}

struct Shared {
    store: Store,
    /// What errors call the database.
    place: String,
    arrivals: parking_lot::Mutex<Vec<arrivals::Arrival>>,
    unlocked: parking_lot::Mutex<Option<keep::Unlocked>>,
    policy: PolicyFile,
    presence: Presence,
    pending_index: Arc<Mutex<Index>>,
    history_index: Arc<Mutex<Index>>,
}

/// One proposal under the write lock, settled at `now`.
struct Locked {
    tx: Writer,
    row: Row,
    now: Time,
}

/// A queue error, or a storage error that has yet to be given its file's name.
#[derive(Debug)]
enum Fault {
    Queue(Error),
    Store(store::Error),
}

type Attempt<T> = std::result::Result<T, Fault>;

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Queue(error.into())
    }
}

impl From<store::Error> for Fault {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl Fault {
    fn at(self, place: impl std::fmt::Display) -> Error {
        match self {
            Self::Queue(error) => error,
            Self::Store(error) => Error::Unavailable(format!("{place}: {error}")),
        }
    }
}

impl Engine {
    /// Opens the queue in `folder`, which is made owner-only if it is new.
    pub async fn open(folder: &Path, policy: PolicyFile, actor: &str) -> Result<Self> {
        let (path, sessions) = (folder.join("queue.db"), folder.join("sessions"));
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&sessions);
        made.map_err(|error| Fault::from(error).at(folder.display()))?;
        let place = path.display().to_string();
        Self::on(Database::Sqlite(path), place, Presence::in_folder(sessions), policy, actor).await
    }

    pub async fn connect(url: PostgresUrl, policy: PolicyFile, actor: &str) -> Result<Self> {
        let presence = Presence::Database(Default::default());
        Self::on(Database::Postgres(url), "PostgreSQL".into(), presence, policy, actor).await
    }

    async fn on(
        database: Database,
        place: String,
        presence: Presence,
        policy: PolicyFile,
        actor: &str,
    ) -> Result<Self> {
        let store = Store::open(database).await.map_err(|error| Fault::from(error).at(&place))?;
        let (arrivals, unlocked, pending_index, history_index) = Default::default();
        let shared = Shared {
            store,
            place,
            arrivals,
            unlocked,
            policy,
            presence,
            pending_index,
            history_index,
        };
        Ok(Self {
            shared: Arc::new(shared),
            actor: actor.to_owned(),
            role: None,
            issued_at: None,
            session: None,
        })
    }

    /// The same queue, acting for someone else.
    pub fn acting_as(&self, actor: &str) -> Self {
        Self {
            shared: self.shared.clone(),
            actor: actor.to_owned(),
            role: None,
            issued_at: None,
            session: None,
        }
    }

    /// The policy's file, and the keys that it names.
    pub fn policy_sources(&self) -> Vec<PathBuf> {
        self.shared.policy.sources()
    }

    pub async fn close(&self) {
        self.shared.store.close().await;
    }

    /// An `async fn` would hold `work` twice, and a crowded server holds thousands of these.
    fn attempt<T>(
        &self,
        work: impl Future<Output = Attempt<T>>,
    ) -> impl Future<Output = Result<T>> {
        let place =
            if self.token().is_some() { "the server's database" } else { &self.shared.place };
        work.map_err(move |fault| fault.at(place))
    }

    /// `None` for a request that names no session.
    async fn session(&self) -> Attempt<Option<Session>> {
        Ok(if self.role.is_some() {
            self.session.clone()
        } else {
            Some(self.shared.presence.session().await?)
        })
    }

    async fn holding_session(&self) -> Attempt<Session> {
        let unnamed =
            || Invalid("to hold a proposal, name a session in the header Yeanay-Session".into());
        Ok(self.session().await?.ok_or_else(unnamed)?)
    }

    async fn lock(&self, id: &str) -> Attempt<Locked> {
        let mut tx = self.shared.store.write().await?;
        // Read after the lock is won: waiting for it must not stretch a deadline.
        let now = now();
        let mut row = find(&mut tx, id, self.sees_only()).await?;
        self.settle(&mut tx, &mut row, now).await?;
        Ok(Locked { tx, row, now })
    }

    /// Applies the command and commits. What had lapsed is recorded even if the command is refused.
    async fn conclude(
        &self,
        mut locked: Locked,
        command: Command,
        payload: Option<Payload>,
    ) -> Attempt<Proposal> {
        let applied = apply(
            &mut locked.tx,
            &mut locked.row,
            command,
            &self.actor,
            payload.as_ref(),
            locked.now,
        )
        .await?;
        self.commit(locked.tx).await?;
        applied?;
        Ok(locked.row.proposal)
    }

    async fn change(
        &self,
        id: &str,
        command: Command,
        payload: Option<Payload>,
    ) -> Result<Proposal> {
        self.attempt(async { self.conclude(self.lock(id).await?, command, payload).await }).await
    }

    async fn settle(&self, tx: &mut Writer, row: &mut Row, now: Time) -> Attempt<()> {
        settle_by(tx, row, now, &|session| self.shared.presence.is_alive(session)).await
    }

    async fn commit(&self, tx: Writer) -> Attempt<()> {
        if tx.commit().await? {
            self.shared.presence.wake_all();
        }
        Ok(())
    }

    /// A snapshot in which the proposal is settled. It writes only if something has lapsed.
    async fn read(&self, id: &str) -> Attempt<(Snapshot, Row)> {
        loop {
            let mut snapshot = self.shared.store.read().await?;
            let row = find(&mut snapshot, id, self.sees_only()).await?;
            if row
                .proposal
                .clone()
                .settle(now(), |session| self.shared.presence.is_alive(session))
                .is_none()
            {
                return Ok((snapshot, row));
            }
            drop(snapshot);
            // Boxed, since few reads come this far and it would be most of each one's size.
            Box::pin(async { self.commit(self.lock(id).await?.tx).await }).await?;
        }
    }
}

/// Applies the command, and saves what it changed with its event. A refusal changes nothing.
async fn apply(
    tx: &mut Writer,
    row: &mut Row,
    command: Command,
    actor: &str,
    payload: Option<&Payload>,
    now: Time,
) -> Attempt<std::result::Result<(), Refusal>> {
    let mut next = row.proposal.clone();
    let applied = next.apply(command, actor, now);
    if let Ok(event) = &applied
        && (event.is_some() || next != row.proposal)
    {
        tx.update(row, next, event.as_ref().map(|event| (event, actor)), payload, now).await?;
        intake::file(tx, row, event.as_ref());
    }
    Ok(applied.map(drop))
}

/// A reviewer's message or note, unless it is blank.
fn written(text: Option<String>) -> Result<Option<String>> {
    const MOST_BYTES: usize = 4000;
    match text.filter(|text| !text.trim().is_empty()) {
        Some(text) if text.len() > MOST_BYTES => {
            Err(Invalid(format!("a message or note may be at most {MOST_BYTES} bytes; shorten it"))
                .into())
        }
        text => Ok(text),
    }
}

async fn settle_by(
    tx: &mut Writer,
    row: &mut Row,
    now: Time,
    is_alive: &(dyn Fn(&Session) -> bool + Sync),
) -> Attempt<()> {
    let mut next = row.proposal.clone();
    while let Some(event) = next.settle(now, is_alive) {
        tx.update(row, next.clone(), Some((&event, CLOCK)), None, now).await?;
    }
    Ok(())
}

/// With `token`, only among those that it proposed.
async fn find(snapshot: &mut Snapshot, id: &str, token: Option<&str>) -> Attempt<Row> {
    let prefix = id.trim().to_ascii_lowercase();
    let plausible = !prefix.is_empty() && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let mut rows = if plausible { snapshot.find(&prefix, token).await? } else { Vec::new() };
    match (rows.pop(), rows.pop()) {
        (Some(row), None) => Ok(row),
        (Some(a), Some(b)) => Err(Invalid(format!(
            "{id} could be {} or {}; give more of the id",
            b.proposal.id, a.proposal.id
        ))
        .into()),
        _ => Err(Error::NotFound(format!(
            "no proposal has an id that starts with {:?}; `yeanay list --all` shows them",
            crate::model::clip(id, 60)
        ))
        .into()),
    }
}

/// Runs work that grows with its input where it cannot hold up keys or other requests.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Attempt<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?)
}
