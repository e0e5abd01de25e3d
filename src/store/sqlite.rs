//! What is particular to SQLite: its file, its pragmas and its write lock.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, Executor as _};

use super::{Dialect, Error, Result, migrate};

pub const DIALECT: Dialect = Dialect {
    begin_read: "BEGIN",
    begin_write: "BEGIN IMMEDIATE",
    // Finding a parameter by its name takes a search through them all.
    parameter: |_| "?".into(),
    respellings: &[],
    own_migrations: &[include_str!("migrations/1_sqlite.sql")],
};

/// `FULL` syncs the log on every commit, so what is acknowledged survives a power cut.
const PRAGMAS: &str =
    "PRAGMA busy_timeout = 10000; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";

pub async fn open(path: &Path) -> Result<AnyPool> {
    if !path.try_exists()? {
        create(path).await?;
    }
    connect(path).await
}

/// Which file the path names now.
pub fn inode(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.ino())
}

/// It locks the folder meanwhile, which tells writers that the wait will end.
pub async fn scrub(pool: &AnyPool, path: &Path) -> Result<()> {
    let folder = File::open(path.with_file_name(""))?;
    let _ = folder.try_lock();
    pool.execute("VACUUM").await?;
    let (busy, _, _): (i64, i64, i64) =
        sqlx::query_as("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(pool).await?;
    if busy == 0 { Ok(()) } else { Err(Error::Unscrubbed) }
}

pub fn is_being_scrubbed(path: &Path) -> bool {
    let folder = File::open(path.with_file_name(""));
    folder.is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Writes one moment of the database to a new file, which appears only once it is whole. It blocks no writer.
pub async fn back_up(pool: &AnyPool, path: &Path) -> Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(Path::new("/"));
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let name = draft.path().to_str().ok_or(io::Error::from(io::ErrorKind::InvalidFilename))?;
    sqlx::query("VACUUM INTO $1").bind(name).execute(pool).await?;
    // Such a copy has no write-ahead log, and a restored queue needs one.
    let copy = connect(draft.path()).await?;
    let switched = copy.execute("PRAGMA journal_mode = WAL").await;
    copy.close().await;
    switched?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&path).map_err(|lost| lost.error)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// Builds the database under another name and moves it into place. Processes that start
/// together then never see a half-made file, nor race to switch it to a write-ahead log.
async fn create(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // Made owner-only, and SQLite gives its side files the same mode.
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    let pool = connect(&draft).await?;
    let built = async {
        let mut tx = pool.begin().await?;
        migrate::create(&mut tx, &DIALECT).await?;
        tx.commit().await?;
        Ok::<_, Error>(pool.execute("PRAGMA journal_mode = WAL").await?)
    }
    .await;
    pool.close().await;
    built?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ => Ok(File::open(folder)?.sync_all()?),
    }
}

async fn connect(path: &Path) -> Result<AnyPool> {
    let url = url::Url::from_file_path(std::path::absolute(path)?)
        .map_err(|()| io::Error::from(io::ErrorKind::InvalidFilename))?;
    let options = AnyPoolOptions::new()
        .max_connections(4)
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(|connection, _| {
            Box::pin(async {
                match connection.execute(PRAGMAS).await.map_err(Error::from) {
                    // The pool would retry for half a minute and hide the cause. The first query tells it.
                    Ok(_) | Err(Error::Damaged(_)) => Ok(()),
                    Err(other) => Err(io::Error::other(other).into()),
                }
            })
        });
    Ok(options.connect(&format!("sqlite://{}", url.path())).await?)
}
