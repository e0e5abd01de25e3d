//! `yeanay serve`: the engine behind HTTP. Any number of these may share one PostgreSQL.

mod access;
mod broker;
mod feed;
mod gatekeeping;
mod handlers;
mod keeper;
mod listen;
pub mod log;
mod metrics;
mod notices;
mod openapi;
mod routing;
mod waiting;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

pub use self::listen::{Listener, Tls};
pub use self::webhook::{Webhook, WebhookSettings};
use crate::model::mirrored::Health;
use crate::model::proposal::Session;
use crate::model::team::SERVER;
use crate::model::time::Period;
use crate::queue::{Engine, Result};

/// `[server]` in `config.toml`.
#[derive(Debug, Clone, Copy, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Server")]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How long a silent process keeps what it holds, and a silent server the lead.
    pub lease: Period,
    /// For each token, on each server. Twice as many may come at once.
    pub requests_per_second: std::num::NonZeroU32,
}

pub struct Server {
    /// Acts as the server itself.
    pub engine: Engine,
    /// Tells it from the other servers.
    name: String,
    settings: Settings,
    feed: feed::Feed,
    allowances: access::Allowances,
    sessions: keeper::Sessions,
    metrics: metrics::Metrics,
    clients: broker::Clients,
    has_webhooks: AtomicBool,
    /// By subject, what needs an operator.
    troubles: Mutex<BTreeMap<String, String>>,
    /// Whether this is the one server that mirrors backends and sends notices.
    pub leads: watch::Sender<bool>,
    /// Of the backends that this server mirrors while it leads.
    pub own_backends: watch::Sender<Vec<Health>>,
    /// As the leader last reported them.
    backends: watch::Sender<Vec<Health>>,
    stopping: watch::Sender<bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lease: Period::seconds(15),
            requests_per_second: std::num::NonZeroU32::MIN.saturating_add(4999),
        }
    }
}

impl Server {
    pub async fn new(engine: &Engine, settings: Settings) -> Result<Arc<Self>> {
        let name = format!("{:016x}", getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)));
        let engine = engine.as_server(Session::remote(SERVER, &name));
        Ok(Arc::new(Self {
            feed: feed::Feed::new(engine.last_event().await?),
            engine,
            name,
            settings,
            allowances: Default::default(),
            sessions: Default::default(),
            metrics: Default::default(),
            clients: Default::default(),
            has_webhooks: AtomicBool::default(),
            troubles: Mutex::default(),
            leads: watch::Sender::default(),
            own_backends: watch::Sender::default(),
            backends: watch::Sender::default(),
            stopping: watch::Sender::default(),
        }))
    }

    /// Returns after [`Server::stop`], once the requests under way have been answered.
    pub async fn run(
        self: &Arc<Self>,
        listeners: Vec<Listener>,
        webhooks: Vec<Webhook>,
    ) -> Result<()> {
        let mut chores = tokio::task::JoinSet::new();
        chores.spawn(self.clone().follow_chain(self.engine.wakes().await?));
        chores.spawn(self.clone().keep_time(self.engine.wakes().await?));
        self.has_webhooks.store(!webhooks.is_empty(), Ordering::Relaxed);
        self.doubt_emergency_access();
        let mut senders = tokio::task::JoinSet::new();
        for webhook in webhooks {
            self.engine.advance_webhook(&webhook.name, 0).await?;
            senders.spawn(self.clone().send_notices(webhook));
        }
        for listener in &listeners {
            let policy = self.engine.policy()?.digest();
            log::info(
                "listening",
                json!({"url": listener.url(), "policy": policy, "program": crate::model::PROGRAM}),
            );
        }
        chores.spawn(self.clone().keep_beating());
        let router = handlers::routes().into_router(self.clone());
        let serving = listeners
            .into_iter()
            .map(|listener| listener.serve(router.clone(), self.stopping.subscribe()));
        futures_util::future::join_all(serving).await;
        senders.join_all().await;
        chores.shutdown().await;
        Ok(())
    }

    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    /// Lets another server lead without waiting for the lease to run out.
    pub async fn resign(&self) {
        let _ = self.engine.lead(&self.name, Default::default()).await;
    }

    pub fn reload_policy(&self) {
        let problem = self.engine.reload_policy().err();
        if problem.is_none() {
            let digest = self.engine.policy().ok().and_then(|policy| policy.digest());
            log::info("policy reloaded", json!({"digest": digest}));
        }
        self.doubt_emergency_access();
        self.trouble("policy", None);
        self.trouble(
            "policy",
            problem.map(|problem| {
                format!("the policy did not load, so the old one still applies: {problem}")
            }),
        );
    }

    fn doubt_emergency_access(&self) {
        let is_unheard = !self.has_webhooks.load(Ordering::Relaxed)
            && self.engine.policy().is_ok_and(|policy| policy.has_emergency_access());
        self.trouble(
            "emergency",
            is_unheard
                .then(|| "only open consoles would hear of emergency access; add a webhook".into()),
        );
    }

    /// Notes or clears a trouble, and logs it if it is news.
    pub fn trouble(&self, subject: &str, problem: Option<String>) {
        let mut troubles = self.troubles.lock();
        match problem {
            Some(problem) if troubles.get(subject) == Some(&problem) => {}
            Some(problem) => {
                log::error(&problem, json!({"subject": subject}));
                troubles.insert(subject.to_owned(), problem);
            }
            None => drop(troubles.remove(subject)),
        }
    }
}

/// For a quick query. A connection that has gone silent would otherwise be waited on for ever.
async fn in_time<T>(query: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Err(crate::queue::Error::Unavailable("the database is not answering".into()));
    tokio::time::timeout(std::time::Duration::from_secs(10), query).await.unwrap_or_else(silent)
}
