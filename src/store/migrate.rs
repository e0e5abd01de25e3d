//! Brings a database up to this program's format. A released migration is never changed.

use sqlx::{AnyConnection, AssertSqlSafe, Connection as _, Executor as _};

use super::{Dialect, Error, Result, random};

/// In SQLite's spelling. Each is followed by the dialect's own indexes and triggers.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1_queue.sql")];
const VERSION: &str = "SELECT version FROM format";

pub async fn create(tx: &mut AnyConnection, dialect: &Dialect) -> Result<()> {
    tx.execute("CREATE TABLE format (version BIGINT NOT NULL); INSERT INTO format VALUES (0)")
        .await?;
    apply_missing(tx, dialect).await?;
    let head = sqlx::query(
        "INSERT INTO head (event_seq, event_hash, proposals, pending, mask_key) VALUES (0, $1, 0, 0, $2)",
    );
    head.bind(vec![0u8; 32]).bind(random::<32>()?.to_vec()).execute(tx).await?;
    Ok(())
}

pub async fn run(connection: &mut AnyConnection, dialect: &Dialect) -> Result<()> {
    if applied(sqlx::query_scalar(VERSION).fetch_one(&mut *connection).await?)? == MIGRATIONS.len()
    {
        return Ok(());
    }
    let mut tx = connection.begin_with(dialect.begin_write).await?;
    apply_missing(&mut tx, dialect).await?;
    Ok(tx.commit().await?)
}

/// It reads the version under the lock: another process may have just done the work.
async fn apply_missing(tx: &mut AnyConnection, dialect: &Dialect) -> Result<()> {
    let applied = applied(sqlx::query_scalar(VERSION).fetch_one(&mut *tx).await?)?;
    for (shared, own) in MIGRATIONS.iter().zip(dialect.own_migrations).skip(applied) {
        let respell = |sql: String, (from, to): &(&str, &str)| sql.replace(from, to);
        tx.execute(AssertSqlSafe(dialect.respellings.iter().fold((*shared).to_owned(), respell)))
            .await?;
        tx.execute(*own).await?;
        tx.execute("UPDATE format SET version = version + 1").await?;
    }
    Ok(())
}

fn applied(found: i64) -> Result<usize> {
    let known = usize::try_from(found).ok().filter(|applied| *applied <= MIGRATIONS.len());
    known.ok_or(Error::TooNew { found, known: MIGRATIONS.len() })
}
