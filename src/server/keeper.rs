//! A server's clockwork: deadlines, the sessions that have gone silent, and which server leads.
//!
//! Each server reports the sessions that it hears. One that no server has reported for a whole
//! lease has gone. That lease starts afresh whenever this server starts or loses its database,
//! so an outage of ours is never held against a client.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use super::{Server, log};
use crate::model::digest::Digest;
use crate::model::mirrored::Health;
use crate::model::proposal::Session;
use crate::model::time::Period;
use crate::queue::{Result, now};

/// Those heard since the last report.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Session, Heard>>);

/// Each open request of a session holds a clone.
#[derive(Clone, Default)]
pub struct Heard(Arc<()>);

#[derive(Serialize, Deserialize)]
struct Report {
    sessions: Vec<Session>,
    policy: Option<Digest>,
    /// Only from the leader.
    backends: Option<Vec<Health>>,
}

impl Sessions {
    pub fn hear(&self, session: &Session) -> Heard {
        self.0.lock().entry(session.clone()).or_default().clone()
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    fn report(&self) -> Vec<Session> {
        let mut heard = self.0.lock();
        let sessions = heard.keys().cloned().collect();
        heard.retain(|_, open| Arc::strong_count(&open.0) > 1);
        sessions
    }
}

impl Server {
    pub(super) async fn keep_time(self: Arc<Self>, mut wakes: watch::Receiver<()>) {
        loop {
            let kept =
                tokio::time::timeout(Duration::from_secs(30), self.engine.keep_time(&mut wakes))
                    .await;
            tokio::time::sleep(Duration::from_millis(if matches!(kept, Ok(Ok(()))) {
                25
            } else {
                500
            }))
            .await;
        }
    }

    pub(super) async fn keep_beating(self: Arc<Self>) {
        let (lease, mut silent_since) = (self.settings.lease.duration(), HashMap::new());
        loop {
            // A server that cannot renew the lead must stop leading before another may start.
            let started = Instant::now();
            let leads = tokio::time::timeout(
                lease / 2,
                self.engine.lead(&self.name, now() + self.settings.lease),
            )
            .await;
            let leads = matches!(leads, Ok(Ok(true)));
            if self.leads.send_if_modified(|known| std::mem::replace(known, leads) != leads) {
                log::info(
                    if leads { "this server now leads" } else { "this server no longer leads" },
                    json!({}),
                );
            }
            let beaten = tokio::time::timeout(lease / 2, self.beat(leads, &mut silent_since)).await;
            self.feed.forget_unwatched();
            tokio::time::sleep(lease / 6).await;
            if !matches!(beaten, Ok(Ok(()))) || started.elapsed() > lease {
                silent_since.clear();
            }
        }
    }

    async fn beat(&self, leads: bool, silent_since: &mut HashMap<Session, Instant>) -> Result<()> {
        let mut sessions = self.sessions.report();
        sessions.extend(self.engine.remote_session().cloned());
        let own = Report {
            sessions,
            policy: self.engine.policy()?.digest(),
            backends: leads.then(|| self.own_backends.borrow().clone()),
        };
        let reports = self
            .engine
            .exchange_reports(&self.name, &own, Period(self.settings.lease.0 / 2))
            .await?;
        if let Some(backends) = reports.iter().find_map(|report| report.backends.clone()) {
            self.backends.send_replace(backends);
        }
        let differs = reports.iter().any(|report| report.policy != own.policy);
        self.trouble(
            "servers",
            differs.then(|| {
                "the servers on this database apply different policies; give each the same file"
                    .into()
            }),
        );
        let heard: HashSet<_> = reports.into_iter().flat_map(|report| report.sessions).collect();
        let before = std::mem::take(silent_since);
        let has_gone = |session: &Session| {
            !heard.contains(session) && {
                let since = before.get(session).copied().unwrap_or_else(Instant::now);
                silent_since.insert(session.clone(), since);
                since.elapsed() >= self.settings.lease.duration()
            }
        };
        self.engine.bury(has_gone).await
    }
}
