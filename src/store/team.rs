//! What only servers need: tokens, heartbeats, the lead, and each webhook's place in the chain.

use super::{Result, Snapshot, Store, Writer};
use crate::model::audit::Tick;
use crate::model::digest::Digest;
use crate::model::team::Token;
use crate::model::time::Time;

pub(super) fn decode<T: serde::de::DeserializeOwned>(records: Vec<Vec<u8>>) -> Result<Vec<T>> {
    records.iter().map(|record| Ok(serde_json::from_slice(record)?)).collect()
}

impl Snapshot {
    pub async fn tokens(&mut self) -> Result<Vec<Token>> {
        let query = sqlx::query_scalar("SELECT record FROM tokens ORDER BY name");
        decode(query.fetch_all(&mut *self.tx).await?)
    }

    pub async fn token(&mut self, name: &str) -> Result<Option<Token>> {
        let query = sqlx::query_scalar("SELECT record FROM tokens WHERE name = $1").bind(name);
        Ok(decode(query.fetch_all(&mut *self.tx).await?)?.pop())
    }
}

impl Writer {
    /// With the hash of a secret, it takes the place of any token of that name.
    pub async fn save_token(&mut self, token: &Token, hash: Option<Digest>) -> Result<()> {
        let sql = match hash {
            None => "UPDATE tokens SET record = $2 WHERE name = $1",
            Some(_) => {
                "INSERT INTO tokens (name, record, hash) VALUES ($1, $2, $3) \
                 ON CONFLICT (name) DO UPDATE SET record = excluded.record, hash = excluded.hash"
            }
        };
        let statement = sqlx::query(sql).bind(&token.name).bind(serde_json::to_vec(token)?);
        let statement =
            hash.iter().fold(statement, |statement, hash| statement.bind(hash.0.to_vec()));
        statement.execute(&mut *self.tx).await?;
        Ok(())
    }
}

/// Each statement here stands by itself, so none needs a transaction.
impl Store {
    pub async fn token_with(&self, hash: Digest) -> Result<Option<Token>> {
        let query = sqlx::query_scalar("SELECT record FROM tokens WHERE hash = $1");
        Ok(decode(query.bind(hash.0.to_vec()).fetch_all(&self.pool).await?)?.pop())
    }

    pub async fn last_event(&self) -> Result<i64> {
        self.expect_same_file()?;
        Ok(sqlx::query_scalar("SELECT event_seq FROM head").fetch_one(&self.pool).await?)
    }

    /// None are left when the answer is empty.
    pub async fn ticks_after(&self, event: i64) -> Result<Vec<Tick>> {
        let query = sqlx::query_as(
            "SELECT seq, at, proposal, name FROM events WHERE seq > $1 ORDER BY seq LIMIT 512",
        );
        let tick = |(seq, at, proposal, event)| Tick { seq, at: Time(at), proposal, event };
        Ok(query.bind(event).fetch_all(&self.pool).await?.into_iter().map(tick).collect())
    }

    /// Stores one server's report until a time, and gives every report that still holds.
    pub async fn exchange_reports(
        &self,
        server: &str,
        report: Vec<u8>,
        now: Time,
        until: Time,
    ) -> Result<Vec<Vec<u8>>> {
        let statement = sqlx::query(
            "INSERT INTO servers VALUES ($1, $2, $3) \
             ON CONFLICT (name) DO UPDATE SET holds_until = excluded.holds_until, report = excluded.report",
        );
        statement.bind(server).bind(until.0).bind(report).execute(&self.pool).await?;
        sqlx::query("DELETE FROM servers WHERE holds_until <= $1")
            .bind(now.0)
            .execute(&self.pool)
            .await?;
        Ok(sqlx::query_scalar("SELECT report FROM servers").fetch_all(&self.pool).await?)
    }

    /// Takes or keeps the lead until a time, unless another server still has it.
    pub async fn lead(&self, server: &str, now: Time, until: Time) -> Result<bool> {
        let statement = sqlx::query(
            "UPDATE leader SET server = $1, holds_until = $2 WHERE server = $1 OR holds_until <= $3",
        );
        Ok(statement
            .bind(server)
            .bind(until.0)
            .bind(now.0)
            .execute(&self.pool)
            .await?
            .rows_affected()
            == 1)
    }

    /// Moves a webhook's place forward, and gives it. A new webhook starts at the chain's end.
    pub async fn advance_webhook(&self, name: &str, event: i64) -> Result<i64> {
        let query = sqlx::query_scalar(
            "INSERT INTO webhooks VALUES ($1, (SELECT event_seq FROM head)) ON CONFLICT (name) \
             DO UPDATE SET event = CASE WHEN webhooks.event < $2 THEN $2 ELSE webhooks.event END RETURNING event",
        );
        let places: Vec<i64> = query.bind(name).bind(event).fetch_all(&self.pool).await?;
        Ok(places.into_iter().max().unwrap_or(event))
    }
}
