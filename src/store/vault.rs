//! The vault's key, its sealed credentials, agents' runs, and the retrospectives that are open.

use super::read::decode_all;
use super::team::decode;
use super::{Result, Row, Snapshot, Writer};
use crate::model::digest::Digest;
use crate::model::time::Time;
use crate::model::vault::{Credential, Run};

pub struct VaultKey {
    /// The public half, to which credentials are sealed.
    pub recipient: String,
    /// The secret half, sealed with the passphrase.
    pub sealed: Vec<u8>,
    /// Each lock adds one. A server's unlock holds only while this stays the same.
    pub locks: i64,
}

impl Snapshot {
    pub async fn vault_key(&mut self) -> Result<Option<VaultKey>> {
        let query = sqlx::query_as("SELECT recipient, sealed, locks FROM vault");
        let key = |(recipient, sealed, locks)| VaultKey { recipient, sealed, locks };
        Ok(query.fetch_optional(&mut *self.tx).await?.map(key))
    }

    pub async fn credentials(&mut self) -> Result<Vec<Credential>> {
        decode(
            sqlx::query_scalar("SELECT record FROM credentials ORDER BY name")
                .fetch_all(&mut *self.tx)
                .await?,
        )
    }

    pub async fn sealed_credential(&mut self, name: &str) -> Result<Vec<u8>> {
        let query = sqlx::query_scalar("SELECT sealed FROM credentials WHERE name = $1");
        Ok(query.bind(name).fetch_one(&mut *self.tx).await?)
    }

    pub async fn run_with(&mut self, key_hash: Digest) -> Result<Option<Run>> {
        let query =
            sqlx::query_scalar("SELECT record FROM runs WHERE hash = $1").bind(key_hash.0.to_vec());
        Ok(decode(query.fetch_all(&mut *self.tx).await?)?.pop())
    }

    /// Newest first.
    pub async fn live_runs(&mut self, limit: i64) -> Result<Vec<Run>> {
        let query = sqlx::query_scalar(
            "SELECT record FROM runs WHERE ended_at IS NULL ORDER BY started_at DESC LIMIT $1",
        );
        decode(query.bind(limit).fetch_all(&mut *self.tx).await?)
    }

    pub async fn count_live_runs(&mut self, token: &str) -> Result<i64> {
        let query =
            sqlx::query_scalar("SELECT count(*) FROM runs WHERE ended_at IS NULL AND token = $1");
        Ok(query.bind(token).fetch_one(&mut *self.tx).await?)
    }

    /// Oldest first.
    pub async fn open_retrospectives(&mut self) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE seq IN (SELECT proposal FROM retrospectives) ORDER BY seq",
        );
        decode_all(query.fetch_all(&mut *self.tx).await?)
    }
}

impl Writer {
    pub async fn create_vault(&mut self, recipient: &str, sealed: Vec<u8>) -> Result<()> {
        sqlx::query("INSERT INTO vault VALUES ($1, $2, 0)")
            .bind(recipient)
            .bind(sealed)
            .execute(&mut *self.tx)
            .await?;
        Ok(())
    }

    pub async fn count_lock(&mut self) -> Result<()> {
        sqlx::query("UPDATE vault SET locks = locks + 1").execute(&mut *self.tx).await?;
        Ok(())
    }

    pub async fn insert_credential(
        &mut self,
        credential: &Credential,
        sealed: Vec<u8>,
    ) -> Result<()> {
        let statement =
            sqlx::query("INSERT INTO credentials VALUES ($1, $2, $3)").bind(&credential.name);
        statement.bind(serde_json::to_vec(credential)?).bind(sealed).execute(&mut *self.tx).await?;
        Ok(())
    }

    /// Says whether there was one.
    pub async fn delete_credential(&mut self, name: &str) -> Result<bool> {
        let statement = sqlx::query("DELETE FROM credentials WHERE name = $1").bind(name);
        Ok(statement.execute(&mut *self.tx).await?.rows_affected() > 0)
    }

    /// Runs that ended before `forget_before` go meanwhile; the audit chain has their story.
    pub async fn insert_run(
        &mut self,
        run: &Run,
        key_hash: Digest,
        forget_before: Time,
    ) -> Result<()> {
        sqlx::query("DELETE FROM runs WHERE ended_at < $1")
            .bind(forget_before.0)
            .execute(&mut *self.tx)
            .await?;
        let statement = sqlx::query("INSERT INTO runs VALUES ($1, $2, $3, $4, NULL, $5)")
            .bind(&run.id)
            .bind(key_hash.0.to_vec());
        statement
            .bind(&run.token)
            .bind(run.started_at.0)
            .bind(serde_json::to_vec(run)?)
            .execute(&mut *self.tx)
            .await?;
        Ok(())
    }

    pub async fn update_run(&mut self, run: &Run, now: Time) -> Result<()> {
        let statement =
            sqlx::query("UPDATE runs SET record = $2, ended_at = $3 WHERE id = $1").bind(&run.id);
        statement
            .bind(serde_json::to_vec(run)?)
            .bind(run.ended.as_ref().map(|_| now.0))
            .execute(&mut *self.tx)
            .await?;
        Ok(())
    }

    pub(super) async fn set_retrospective(&mut self, seq: i64, is_open: bool) -> Result<()> {
        let sql = if is_open {
            "INSERT INTO retrospectives VALUES ($1)"
        } else {
            "DELETE FROM retrospectives WHERE proposal = $1"
        };
        sqlx::query(sql).bind(seq).execute(&mut *self.tx).await?;
        Ok(())
    }
}
