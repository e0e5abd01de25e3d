//! What is particular to PostgreSQL: its connection, its write lock and its wake-ups.

use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::postgres::{PgConnectOptions, PgListener, PgSslMode};
use sqlx::{AnyPool, Connection as _, Executor as _};
use tokio::sync::watch;
use url::Url;

use super::{Dialect, Result, migrate};
use crate::model::Invalid;

pub const DIALECT: Dialect = Dialect {
    begin_read: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    begin_write: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT 1 FROM head FOR UPDATE",
    parameter: |number| format!("${number}"),
    respellings: &[
        (" BLOB", " BYTEA"),
        (" INTEGER", " BIGINT"),
        (" TEXT", " TEXT COLLATE \"C\""),
        (" WITHOUT ROWID", ""),
    ],
    own_migrations: &[include_str!("migrations/1_postgres.sql")],
};

/// A server that freezes in a transaction must not keep the lock from the others. Every query has
/// an index, and a plan that was made while a table was small must not scan it once it is large.
const SETTINGS: &str = "SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s'; \
    SET enable_seqscan = off; SET jit = off; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// A connection URL. It may hold a password, so it is never shown.
#[derive(Clone)]
pub struct Address(Url);

impl std::str::FromStr for Address {
    type Err = Invalid;

    /// Across a network, the server's certificate is checked unless `sslmode` says otherwise.
    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let unusable =
            || Invalid("the database is not a URL like postgres://USER@HOST/NAME".into());
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        let mut url = url.ok_or_else(unusable)?;
        let options: PgConnectOptions = url.as_str().parse().map_err(|_| unusable())?;
        let host = options.get_host().trim_matches(['[', ']']);
        let is_near = options.get_socket().is_some()
            || host.starts_with('/')
            || host == "localhost"
            || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        let is_chosen = !matches!(options.get_ssl_mode(), PgSslMode::Prefer)
            || url.query_pairs().any(|(key, _)| key == "sslmode");
        if !is_near && !is_chosen {
            url.query_pairs_mut().append_pair("sslmode", "verify-full");
        }
        Ok(Self(url))
    }
}

pub async fn open(address: &Address) -> Result<AnyPool> {
    // By itself first: a pool would hide the cause behind its own timeout.
    let mut first = sqlx::AnyConnection::connect(address.0.as_str()).await?;
    let mut tx = first.begin().await?;
    // Servers that start together take turns.
    tx.execute("SELECT 1 FROM pg_advisory_xact_lock(8785)").await?;
    let made = "SELECT count(*) FROM pg_tables WHERE tablename = 'format' AND schemaname = current_schema()";
    if sqlx::query_scalar::<_, i64>(made).fetch_one(&mut *tx).await? == 0 {
        migrate::create(&mut tx, &DIALECT).await?;
    }
    tx.commit().await?;
    first.close().await?;
    let options = AnyPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(Duration::from_secs(5))
        .test_before_acquire(false)
        // The database may have restarted while a connection lay idle.
        .before_acquire(|connection, age| {
            Box::pin(async move {
                Ok(age.idle_for < Duration::from_millis(500) || connection.ping().await.is_ok())
            })
        })
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SETTINGS).await.map(drop) })
        });
    Ok(options.connect_lazy(address.0.as_str())?)
}

/// Wakes at each commit of any server, and at each break in the connection, which may have hidden one.
pub fn listen(address: Address) -> watch::Receiver<()> {
    let (notify, wakes) = watch::channel(());
    tokio::spawn(async move {
        let relay = || async {
            let mut listener = PgListener::connect(address.0.as_str()).await?;
            listener.eager_reconnect(false);
            listener.listen("yeanay").await?;
            while notify.send(()).is_ok() && listener.try_recv().await?.is_some() {}
            Ok::<_, sqlx::Error>(())
        };
        while notify.send(()).is_ok() {
            let _ = relay().await;
            let _ = notify.send(());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    });
    wakes
}

/// Frees the rows that were erased. The write-ahead log and backups keep them until they are recycled.
pub async fn scrub(pool: &AnyPool) -> Result<()> {
    Ok(pool.execute("VACUUM proposals, bodies, payloads").await.map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distant_database_is_verified_unless_the_url_says_otherwise() {
        let query = |url: &str| url.parse::<Address>().unwrap().0.query().map(str::to_owned);
        assert_eq!(query("postgres://db.example.com/q").unwrap(), "sslmode=verify-full");
        assert_eq!(query("postgres://db.example.com/q?sslmode=prefer").unwrap(), "sslmode=prefer");
        assert_eq!([query("postgres://127.0.0.1/q"), query("postgres://[::1]/q")], [None, None]);
    }
}
