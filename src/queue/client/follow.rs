//! Follows a server's events for a console, resuming from the last one, and knows when it is away.

use std::time::Duration;

use futures_util::StreamExt as _;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::{BETWEEN_TRIES, Client};
use crate::model::audit::Tick;
use crate::model::mirrored::{Health, Outage};
use crate::queue::api::Call as _;
use crate::queue::{Error, Result, Version, api, now};

const ASK_FOR_STATUS: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Following {
    link: watch::Sender<Link>,
    started: Instant,
    /// Its status may have changed.
    stirred: Notify,
    /// When the events so far would have been passed on at a calm pace.
    paced_until: Mutex<Instant>,
}

#[derive(Default)]
struct Link {
    version: Option<Version>,
    outage: Option<Outage>,
    /// It takes calls and does not answer them.
    is_silent: bool,
}

impl Following {
    /// At once, unless events come so fast that reading the list again for each would load the server.
    pub async fn changed(&self, seen: Version) -> std::result::Result<Version, String> {
        const FOR_EACH_EVENT: Duration = Duration::from_millis(20);
        const ALLOWANCE: Duration = Duration::from_millis(500);
        let mut link = self.link.subscribe();
        drop(
            link.wait_for(|link| {
                link.outage.is_some() || link.version.is_some_and(|now| now != seen)
            })
            .await,
        );
        let paced_until = || self.paced_until.lock();
        let debt = paced_until().saturating_duration_since(Instant::now());
        if debt > ALLOWANCE {
            tokio::time::sleep(debt - ALLOWANCE).await;
        }
        let Link { version, outage, .. } = &*link.borrow();
        if let Some(outage) = outage {
            return Err(outage.why.clone());
        }
        let version = version.unwrap_or(seen);
        let events = if seen.0 < 0 { 0 } else { (version.0 - seen.0).clamp(0, 100) as u32 };
        let (mut until, now) = (paced_until(), Instant::now());
        *until = (now.max(*until) + FOR_EACH_EVENT * events).min(now + ALLOWANCE * 2);
        Ok(version)
    }
}

impl Client {
    pub(super) fn following(&self) -> &Following {
        self.0.following.get_or_init(|| {
            tokio::spawn(self.clone().keep_following());
            Following {
                link: watch::Sender::default(),
                started: Instant::now(),
                stirred: Notify::new(),
                paced_until: Mutex::new(Instant::now()),
            }
        })
    }

    /// Whether its events are coming through. Its first connection is given `first_try`.
    pub async fn is_up(&self, first_try: Duration) -> bool {
        let following = self.following();
        let is_known = async {
            following
                .link
                .subscribe()
                .wait_for(|link| link.version.is_some() || link.outage.is_some())
                .await
                .is_ok()
        };
        let _ = tokio::time::timeout_at(following.started + first_try, is_known).await;
        let link = self.following().link.borrow();
        link.version.is_some() && link.outage.is_none()
    }

    /// It counts as down until its events have been taken up afresh.
    pub fn note_outage(&self, error: &Error) {
        let (why, link) = (error.to_string(), &self.following().link);
        link.send_modify(|link| {
            link.outage = Some(Outage::continuing(link.outage.as_ref(), why, now()))
        });
    }

    /// For a question that a working server answers at once.
    async fn promptly<T>(&self, question: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(LONGEST_SILENCE, question).await.unwrap_or_else(|_| {
            let error = self.away(format_args!("is not answering"));
            self.note_outage(&error);
            self.following().link.send_modify(|link| link.is_silent = true);
            Err(error)
        })
    }

    /// Ends a call once the server is found silent, so that it cannot hold up a console's other work.
    pub(super) async fn unless_silent<T>(
        &self,
        route: api::Route,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // A server that is only slow must still hear that its vault is to be locked.
        let is_vital = route.path == api::LockVault::ROUTE.path;
        let Some(following) = self.0.following.get().filter(|_| !is_vital) else {
            return call.await;
        };
        let mut link = following.link.subscribe();
        let is_sent = !link.borrow().is_silent;
        if is_sent {
            tokio::select! {
                answer = call => return answer,
                _ = async { link.wait_for(|link| link.is_silent).await.map(drop) } => {}
            }
        }
        Err(self.silent(route, is_sent, "is not answering"))
    }

    /// Its own health, and then that of the backends that it mirrors.
    pub fn health(&self) -> watch::Receiver<Vec<Health>> {
        let (client, mut link) = (self.clone(), self.following().link.subscribe());
        let (publish, health) = watch::channel(self.health_with(None));
        let status = watch::Sender::new(None);
        tokio::spawn(async move {
            let mut heard = status.subscribe();
            let asking = async {
                loop {
                    if let Ok(latest) = client.own_status().await {
                        status.send_replace(Some(latest));
                    }
                    tokio::time::sleep(ASK_FOR_STATUS / 10).await;
                    let _ =
                        tokio::time::timeout(ASK_FOR_STATUS, client.following().stirred.notified())
                            .await;
                }
            };
            let telling = async {
                loop {
                    let latest = client.health_with(heard.borrow_and_update().as_ref());
                    publish.send_if_modified(|known| std::mem::replace(known, latest) != *known);
                    tokio::select! { _ = link.changed() => {}, _ = heard.changed() => {} }
                }
            };
            tokio::select! { _ = asking => {}, _ = telling => {}, () = publish.closed() => {} }
        });
        health
    }

    fn health_with(&self, status: Option<&api::Status>) -> Vec<Health> {
        let link = self.following().link.borrow();
        let mut all = self.health_from(status.filter(|_| link.outage.is_none()));
        (all[0].listed, all[0].outage) = (link.version.is_some(), link.outage.clone());
        all
    }

    /// As [`Client::health`], once.
    pub async fn probe(&self) -> Vec<Health> {
        let status = self.own_status().await;
        let mut all = self.health_from(status.as_ref().ok());
        all[0].outage =
            status.err().map(|error| Outage::continuing(None, error.to_string(), now()));
        all
    }

    async fn own_status(&self) -> Result<api::Status> {
        // A keyring may be asking for its password, which is not the server's silence.
        self.token().await?;
        self.promptly(self.call("", &api::GetStatus {})).await
    }

    fn health_from(&self, status: Option<&api::Status>) -> Vec<Health> {
        let own = Health {
            name: self.name().to_owned(),
            product: status.map_or("team server".into(), |status| {
                format!("team server, as {}", status.token.name)
            }),
            listed: true,
            outage: None,
            unconfirmed: 0,
            oversight: status.and_then(|status| status.oversight.clone()),
            troubles: status.map(|status| status.troubles.clone()).unwrap_or_default(),
        };
        let mirrored = status.into_iter().flat_map(|status| &status.backends).map(|backend| {
            Health { name: format!("{}/{}", self.name(), backend.name), ..backend.clone() }
        });
        [own].into_iter().chain(mirrored).collect()
    }

    async fn keep_following(self) {
        let mut broke_at = None;
        loop {
            let error = self.follow().await.err();
            // A stream that ends once is taken up again at once, perhaps by another server.
            let is_first =
                broke_at.replace(Instant::now()).is_none_or(|at| at.elapsed() > BETWEEN_TRIES * 4);
            if let Some(error) = error.as_ref().filter(|_| !is_first) {
                self.note_outage(error);
            }
            if !is_first || error.is_none() {
                tokio::time::sleep(BETWEEN_TRIES).await;
            }
        }
    }

    /// Ends with `Ok` if someone else has noted an outage.
    async fn follow(&self) -> Result<()> {
        let link = &self.following().link;
        let mut request = self.request(api::EVENTS, "", "").await?;
        if let Some(Version(last)) = link.borrow().version {
            request = request.header("last-event-id", last);
        }
        let response = self.promptly(self.send(api::EVENTS, request)).await?;
        // The server sends something every fifteen seconds, so a longer silence ends the stream.
        let bytes = futures_util::stream::unfold(response, |mut response| async {
            let bytes =
                tokio::time::timeout(Duration::from_secs(40), response.chunk()).await.ok()?;
            Some((bytes.transpose()?, response))
        });
        let mut events = std::pin::pin!(sse_stream::SseByteStream::new(bytes));
        let (mut noted, mut is_up) = (link.subscribe(), false);
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                _ = async { noted.wait_for(|link| link.outage.is_some()).await.map(drop) }, if is_up => return Ok(()),
            };
            let Some(Ok(event)) = event else {
                return Err(self.away(format_args!("stopped sending events")));
            };
            let tick = event.data.and_then(|data| serde_json::from_str::<Tick>(&data).ok());
            if tick.is_none_or(|tick| tick.concerns_oversight()) {
                self.following().stirred.notify_one();
            }
            if let Some(id) = event.id.and_then(|id| id.parse().ok()) {
                link.send_replace(Link { version: Some(Version(id)), ..Link::default() });
                is_up = true;
            }
        }
    }
}
