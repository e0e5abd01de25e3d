//! What is known of backends' places, and the proposals that mirror their requests.

use std::collections::HashMap;

use super::read::decode_all;
use super::{Result, Row, Snapshot, Writer};
use crate::model::time::Time;

impl Snapshot {
    /// The stamp of each place that the backend listed when it was last read.
    pub async fn stamps(&mut self, backend: &str) -> Result<HashMap<String, String>> {
        let query = sqlx::query_as(
            "SELECT place, stamp FROM places WHERE backend = $1 AND stamp IS NOT NULL",
        );
        Ok(query.bind(backend).fetch_all(&mut *self.tx).await?.into_iter().collect())
    }

    /// The time of the latest news of a place.
    pub async fn known_at(&mut self, backend: &str, place: &str) -> Result<Option<Time>> {
        let query =
            sqlx::query_scalar("SELECT known_at FROM places WHERE backend = $1 AND place = $2");
        Ok(query.bind(backend).bind(place).fetch_optional(&mut *self.tx).await?.map(Time))
    }

    /// Every backend that has an open request.
    pub async fn tracked_backends(&mut self) -> Result<Vec<String>> {
        let query =
            sqlx::query_scalar("SELECT DISTINCT backend FROM proposals WHERE backend IS NOT NULL");
        Ok(query.fetch_all(&mut *self.tx).await?)
    }

    /// The proposals of the open requests at a place.
    pub async fn tracked_at(&mut self, backend: &str, place: &str) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE backend = $1 AND backend_place = $2 ORDER BY seq",
        );
        decode_all(query.bind(backend).bind(place).fetch_all(&mut *self.tx).await?)
    }

    pub async fn tracked(&mut self, backend: &str) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE backend = $1 ORDER BY seq",
        );
        decode_all(query.bind(backend).fetch_all(&mut *self.tx).await?)
    }

    /// The decided proposals whose delivery is open.
    pub async fn outbox(&mut self, backend: &str) -> Result<Vec<Row>> {
        let query = sqlx::query_as(
            "SELECT seq, place, record FROM proposals WHERE backend = $1 AND pending = 0 ORDER BY seq",
        );
        decode_all(query.bind(backend).fetch_all(&mut *self.tx).await?)
    }
}

impl Writer {
    pub async fn mark_place(
        &mut self,
        backend: &str,
        place: &str,
        stamp: Option<&str>,
        known_at: Time,
    ) -> Result<()> {
        let statement = sqlx::query(
            "INSERT INTO places VALUES ($1, $2, $3, $4) ON CONFLICT (backend, place) \
             DO UPDATE SET stamp = excluded.stamp, known_at = excluded.known_at",
        );
        let statement = statement.bind(backend).bind(place).bind(stamp).bind(known_at.0);
        statement.execute(&mut *self.tx).await?;
        Ok(())
    }

    /// Forgets the places that left the backend's list before a time.
    pub async fn forget_places(&mut self, backend: &str, before: Time) -> Result<()> {
        let statement = sqlx::query(
            "DELETE FROM places WHERE backend = $1 AND stamp IS NULL AND known_at < $2",
        );
        statement.bind(backend).bind(before.0).execute(&mut *self.tx).await?;
        Ok(())
    }
}
