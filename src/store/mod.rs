//! Proposals and their audit chain in SQL. Queries use only what SQLite and PostgreSQL share.

mod audit;
mod error;
mod laps;
mod migrate;
mod places;
mod read;
mod sqlite;
mod write;

use std::path::Path;

use serde::{Deserialize, Serialize};
use sqlx::AnyPool;

pub use self::error::{Error, Result};
pub use self::read::{Listed, Lookup, Snapshot};
pub use self::write::Writer;
use crate::model::action::Action;
use crate::model::checks::{Check, Evidence};
use crate::model::mirrored::Brief;
use crate::model::proposal::Proposal;
use crate::model::secrets::MaskKey;

/// Safe to use from many tasks and many processes at once.
#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    mask_key: MaskKey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// Undecided proposals, most urgent first.
    Pending,
    /// All the others, latest change first.
    History,
}

/// A place in a view's order. It stays meaningful after its proposal has left the view.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub place: i64,
    pub seq: i64,
}

#[derive(Debug, Clone, PartialEq)]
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

impl Store {
    /// Opens the SQLite file, creating it owner-only if it is missing.
    pub async fn open(path: &Path) -> Result<Self> {
        let pool = sqlite::open(path).await?;
        migrate::run(&pool).await?;
        let key: Vec<u8> = sqlx::query_scalar("SELECT mask_key FROM head").fetch_one(&pool).await?;
        Ok(Self { pool, mask_key: MaskKey(fixed(key)?) })
    }

    pub fn mask_key(&self) -> &MaskKey {
        &self.mask_key
    }

    /// One consistent view. It blocks no writer.
    pub async fn read(&self) -> Result<Snapshot> {
        Ok(Snapshot { tx: self.pool.begin().await? })
    }

    /// Waits for the one write lock. Nothing is kept unless [`Writer::commit`] succeeds.
    pub async fn write(&self) -> Result<Writer> {
        Writer::new(Snapshot { tx: self.pool.begin_with(sqlite::BEGIN_WRITE).await? }).await
    }

    /// Rewrites the files, so that nothing that was erased is left in their free space or the log.
    pub async fn scrub(&self) -> Result<()> {
        let purges: i64 =
            sqlx::query_scalar("SELECT unscrubbed FROM head").fetch_one(&self.pool).await?;
        sqlite::scrub(&self.pool).await?;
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

/// `($1, $2), ($3, $4)` for two rows of two columns.
fn placeholders(rows: usize, columns: usize) -> String {
    let row = |row: usize| {
        let numbers: Vec<_> =
            (1..=columns).map(|column| format!("${}", row * columns + column)).collect();
        format!("({})", numbers.join(", "))
    };
    (0..rows).map(row).collect::<Vec<_>>().join(", ")
}
