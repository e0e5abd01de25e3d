//! Brings a database up to this program's format. A released migration is never changed.

use sqlx::{AnyPool, Executor as _};

use super::{Error, Result, random, sqlite};

const MIGRATIONS: &[&str] = &[include_str!("migrations/1_queue.sql")];
const VERSION: &str = "SELECT version FROM format";

pub async fn create(pool: &AnyPool) -> Result<()> {
    pool.execute("CREATE TABLE format (version BIGINT NOT NULL); INSERT INTO format VALUES (0)")
        .await?;
    run(pool).await?;
    let head = sqlx::query(
        "INSERT INTO head (event_seq, event_hash, proposals, pending, mask_key) VALUES (0, $1, 0, 0, $2)",
    );
    head.bind(vec![0u8; 32]).bind(random::<32>()?.to_vec()).execute(pool).await?;
    Ok(())
}

pub async fn run(pool: &AnyPool) -> Result<()> {
    if missing(sqlx::query_scalar(VERSION).fetch_one(pool).await?)?.is_empty() {
        return Ok(());
    }
    let mut tx = pool.begin_with(sqlite::BEGIN_WRITE).await?;
    // Read again under the lock: another process may have just done the work.
    for migration in missing(sqlx::query_scalar(VERSION).fetch_one(&mut *tx).await?)? {
        tx.execute(*migration).await?;
        tx.execute("UPDATE format SET version = version + 1").await?;
    }
    Ok(tx.commit().await?)
}

fn missing(found: i64) -> Result<&'static [&'static str]> {
    let rest = usize::try_from(found).ok().and_then(|applied| MIGRATIONS.get(applied..));
    rest.ok_or(Error::TooNew { found, known: MIGRATIONS.len() })
}
