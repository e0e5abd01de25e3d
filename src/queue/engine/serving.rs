//! What a server needs of the engine besides the traits that it offers.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{Engine, upkeep};
use crate::model::audit::Tick;
use crate::model::latency::{Group, Report, Scope};
use crate::model::policy::Policy;
use crate::model::proposal::Session;
use crate::model::team::{Role, SERVER, Token};
use crate::model::time::{Period, Time};
use crate::queue::{Result, now};
use crate::store;

impl Engine {
    /// The same queue, for a server's own work. What it holds lasts as long as `session`.
    pub fn as_server(&self, session: Session) -> Self {
        Self { role: Some(Role::Admin), session: Some(session), ..self.acting_as(SERVER) }
    }

    /// The same queue, for a request. `session` is the client's own name for its process.
    pub fn for_token(&self, token: &Token, session: Option<&str>) -> Self {
        let session = session.map(|name| Session::remote(&token.name, name));
        Self {
            role: Some(token.role),
            issued_at: Some(token.created_at),
            session,
            ..self.acting_as(&token.name)
        }
    }

    pub fn remote_session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    pub fn policy(&self) -> Result<Arc<Policy>> {
        Ok(self.shared.policy.current()?)
    }

    /// A broken file leaves the policy as it was.
    pub fn reload_policy(&self) -> Result<()> {
        Ok(self.shared.policy.reload()?)
    }

    /// Changes at every commit, by any process, from now on.
    pub async fn wakes(&self) -> Result<watch::Receiver<()>> {
        self.attempt(async { Ok(self.shared.presence.wakes(&self.shared.store).await?) }).await
    }

    pub async fn last_event(&self) -> Result<i64> {
        self.attempt(async { Ok(self.shared.store.last_event().await?) }).await
    }

    pub async fn ticks_after(&self, event: i64) -> Result<Vec<Tick>> {
        self.attempt(async { Ok(self.shared.store.ticks_after(event).await?) }).await
    }

    /// Records what is past its deadline, and returns when there may be more.
    pub async fn keep_time(&self, wakes: &mut watch::Receiver<()>) -> Result<()> {
        let deadline = self.attempt(async { Ok(self.sweep().await?.1) }).await?;
        upkeep::pause(wakes, deadline).await;
        Ok(())
    }

    /// Ends what the sessions that have gone were holding, and their runs. `has_gone` is asked about each remote one.
    pub async fn bury(&self, mut has_gone: impl FnMut(&Session) -> bool) -> Result<()> {
        self.attempt(async {
            let mut ended = self.shared.store.read().await?.holders().await?;
            ended.retain(|session| match session.is_remote() {
                true => has_gone(session),
                false => !self.shared.presence.is_alive(session),
            });
            for some in ended.chunks(64) {
                self.record_lapses(some).await?;
            }
            // A server that has been locked elsewhere forgets its key here.
            self.vault_lock(&mut self.shared.store.read().await?).await?;
            self.end_abandoned_runs(has_gone).await
        })
        .await
    }

    /// Publishes this server's report for a while, and gives those of all servers.
    pub async fn exchange_reports<T: Serialize + DeserializeOwned>(
        &self,
        server: &str,
        report: &T,
        holds: Period,
    ) -> Result<Vec<T>> {
        self.attempt(async {
            let (report, now) = (serde_json::to_vec(report).map_err(store::Error::from)?, now());
            let reports =
                self.shared.store.exchange_reports(server, report, now, now + holds).await?;
            Ok(reports.iter().flat_map(|report| serde_json::from_slice(report)).collect())
        })
        .await
    }

    /// Takes or keeps the lead, unless another server has it. A time that has passed gives it up.
    pub async fn lead(&self, server: &str, until: Time) -> Result<bool> {
        self.attempt(async { Ok(self.shared.store.lead(server, now(), until).await?) }).await
    }

    /// Notes that a webhook has been told of everything up to an event, and gives how far it has got.
    pub async fn advance_webhook(&self, name: &str, event: i64) -> Result<i64> {
        self.attempt(async { Ok(self.shared.store.advance_webhook(name, event).await?) }).await
    }

    /// The figures under policy's own names. Whatever it does not name is `other`.
    pub async fn latency_by_row(&self, scope: Scope) -> Result<Report> {
        let policy = self.policy()?;
        let relabel = move |group: &mut Group| {
            let (row, class) = policy.labels(&group.action_type).unwrap_or(("other", "other"));
            (group.action_type, group.class, group.program) =
                (row.into(), class.into(), String::new());
        };
        self.attempt(self.measure(scope, relabel)).await
    }

    pub async fn back_up(&self, path: &Path) -> Result<()> {
        self.attempt(async { Ok(self.shared.store.back_up(path).await?) }).await
    }
}
