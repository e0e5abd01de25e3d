//! Proposals and their audit chain in SQL. Queries use only what SQLite and PostgreSQL share.

mod audit;
mod error;
mod laps;
mod migrate;
mod places;
mod postgres;
mod read;
mod sqlite;
mod team;
mod vault;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::AnyPool;
use tokio::sync::{Mutex, watch};

pub use self::error::{Error, Result};
pub use self::postgres::Address as PostgresUrl;
pub use self::read::{Listed, Lookup, Snapshot};
pub use self::vault::VaultKey;
pub use self::write::Writer;
use crate::model::action::Action;
use crate::model::checks::{Check, Evidence};
use crate::model::mirrored::Brief;
use crate::model::proposal::Proposal;
use crate::model::secrets::MaskKey;
use crate::model::{Invalid, keywords, serde_as_text};

const LONGEST_SCRUB: Duration = Duration::from_secs(600);

/// Safe to use from many tasks and many processes at once.
pub struct Store {
    database: Database,
    /// The file that was opened.
    inode: Option<u64>,
    pool: AnyPool,
    mask_key: MaskKey,
    /// This process's writers queue here, in order, and not on the database's lock.
    turn: Arc<Mutex<()>>,
}

#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(PostgresUrl),
}

/// All that differs between the two databases' SQL.
struct Dialect {
    begin_read: &'static str,
    /// Takes the write lock at once, so that a read can never be outdated by the time of its write.
    begin_write: &'static str,
    /// A statement's parameter, by its number.
    parameter: fn(usize) -> String,
    respellings: &'static [(&'static str, &'static str)],
    own_migrations: &'static [&'static str],
}

keywords! {
    #[derive(Default)]
    View {
        /// Undecided proposals, most urgent first.
        #[default]
        Pending = "pending",
        /// All the others, latest change first.
        History = "history",
    }
}

/// A place in a view's order. It stays meaningful after its proposal has left the view.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub place: i64,
    pub seq: i64,
}

serde_as_text!(Cursor, "a cursor from an earlier answer");

impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}", self.place, self.seq)
    }
}

impl std::str::FromStr for Cursor {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let parts = |(place, seq): (&str, &str)| {
            Some(Self { place: place.parse().ok()?, seq: seq.parse().ok()? })
        };
        text.split_once('_')
            .and_then(parts)
            .ok_or_else(|| Invalid("a cursor must be one from an earlier answer".into()))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub cursor: Cursor,
    pub proposal: Proposal,
}

/// The bulky or private part of an event, kept out of the rows that lists read.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Payload {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rationale: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brief: Option<Brief>,
    /// With a decision: how the checks stood under the policy of the time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks_seen: Vec<Check>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<crate::model::receipt::TargetResult>,
}

/// A payload as it was stored. Decoding a large one takes long enough to move off the runtime.
pub struct Packed {
    event: i64,
    pub proposal: i64,
    salt: Vec<u8>,
    bytes: Vec<u8>,
}

impl Packed {
    pub fn decode(&self) -> Result<Payload> {
        Ok(serde_json::from_slice(&self.bytes)?)
    }
}

impl Dialect {
    /// `($1, $2), ($3, $4)` for two rows of two columns.
    fn placeholders(&self, rows: usize, columns: usize) -> String {
        let row = |row: usize| {
            let numbers: Vec<_> =
                (1..=columns).map(|column| (self.parameter)(row * columns + column)).collect();
            format!("({})", numbers.join(", "))
        };
        (0..rows).map(row).collect::<Vec<_>>().join(", ")
    }
}

impl Database {
    fn dialect(&self) -> &'static Dialect {
        match self {
            Self::Sqlite(_) => &sqlite::DIALECT,
            Self::Postgres(_) => &postgres::DIALECT,
        }
    }

    fn inode(&self) -> Option<u64> {
        let Self::Sqlite(path) = self else { return None };
        sqlite::inode(path)
    }
}

impl Store {
    /// Creates the tables if they are missing; a SQLite file is made owner-only.
    pub async fn open(database: Database) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let pool = match &database {
            Database::Sqlite(path) => sqlite::open(path).await?,
            Database::Postgres(address) => postgres::open(address).await?,
        };
        let mut connection = pool.acquire().await?;
        migrate::run(&mut connection, database.dialect()).await?;
        let key: Vec<u8> =
            sqlx::query_scalar("SELECT mask_key FROM head").fetch_one(&mut *connection).await?;
        // Dropped, it would come back only after the next query had opened a second one.
        connection.return_to_pool().await;
        Ok(Self {
            inode: database.inode(),
            database,
            pool,
            mask_key: MaskKey(fixed(key)?),
            turn: Arc::default(),
        })
    }

    /// `None` if the database cannot tell of commits itself.
    pub fn listen(&self) -> Option<watch::Receiver<()>> {
        let Database::Postgres(address) = &self.database else { return None };
        Some(postgres::listen(address.clone()))
    }

    pub async fn back_up(&self, path: &Path) -> Result<()> {
        match self.database {
            Database::Sqlite(_) => sqlite::back_up(&self.pool, path).await,
            Database::Postgres(_) => Err(Error::NotAFile),
        }
    }

    pub fn mask_key(&self) -> &MaskKey {
        &self.mask_key
    }

    /// SQLite would go on with a file that has been removed, and all that it wrote would be lost.
    fn expect_same_file(&self) -> Result<()> {
        if self.database.inode() == self.inode { Ok(()) } else { Err(Error::Replaced) }
    }

    /// One consistent view. It blocks no writer.
    pub async fn read(&self) -> Result<Snapshot> {
        self.expect_same_file()?;
        let dialect = self.database.dialect();
        Ok(Snapshot { tx: self.pool.begin_with(dialect.begin_read).await?, dialect })
    }

    /// Waits for the one write lock, and longer while a purge holds it. Nothing is kept unless [`Writer::commit`] succeeds.
    pub async fn write(&self) -> Result<Writer> {
        // A writer whose connection has gone silent keeps its turn, so the rest go on without one.
        let turn =
            tokio::time::timeout(Duration::from_secs(3), self.turn.clone().lock_owned()).await.ok();
        let (dialect, patient_until) = (self.database.dialect(), Instant::now() + LONGEST_SCRUB);
        let is_held_up = || Instant::now() < patient_until && self.is_being_scrubbed();
        // Waiting on the lock takes a connection, and readers need the few that there are.
        while turn.is_none() && is_held_up() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        loop {
            self.expect_same_file()?;
            let begun = self.pool.begin_with(dialect.begin_write).await;
            match begun.map_err(Error::from) {
                Err(Error::Locked) if is_held_up() => {}
                tx => return Writer::new(Snapshot { tx: tx?, dialect }, turn).await,
            }
        }
    }

    /// PostgreSQL's scrub holds up no writer.
    fn is_being_scrubbed(&self) -> bool {
        matches!(&self.database, Database::Sqlite(path) if sqlite::is_being_scrubbed(path))
    }

    /// Rewrites the files, so that nothing that was erased is left in their free space or the log.
    pub async fn scrub(&self) -> Result<()> {
        let purges: i64 =
            sqlx::query_scalar("SELECT unscrubbed FROM head").fetch_one(&self.pool).await?;
        match &self.database {
            Database::Sqlite(path) => sqlite::scrub(&self.pool, path).await?,
            Database::Postgres(_) => postgres::scrub(&self.pool).await?,
        }
        sqlx::query("UPDATE head SET unscrubbed = 0 WHERE unscrubbed = $1")
            .bind(purges)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Lets the last process fold the write-ahead log into the database file.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

impl View {
    fn flag(self) -> i64 {
        i64::from(self == Self::Pending)
    }
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(bytes)
}

fn fixed(bytes: Vec<u8>) -> Result<[u8; 32]> {
    bytes.try_into().map_err(|_| Error::Damaged("a stored hash has the wrong length".into()))
}
