//! Keeps a queue and a backend in step. All that backends have in common is here.

mod courier;
mod listing;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;

use super::{Backend, Fault, Product, Settings};
use crate::model::Invalid;
use crate::model::mirrored::{Health, Outage, Upstream};
use crate::model::time::Period;
use crate::queue::{self, Parcel, Track, Version, now};

const LONGEST_BACK_OFF: Period = Period::minutes(1);

type IsCurrent<'a> = &'a (dyn Fn() -> bool + Sync);

pub struct Mirror {
    upstream: Upstream,
    product: &'static Product,
    poll: Period,
    settings_stamp: String,
    backend: Box<dyn Backend>,
}

/// The configured backends, mirrored into one queue.
pub struct Mirrors {
    queue: Arc<dyn Track>,
    mirrors: Vec<Mirror>,
    /// In the order of `mirrors`.
    health: watch::Sender<Vec<Health>>,
}

/// Why a mirror could not do its work.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    #[error(transparent)]
    Backend(#[from] Fault),
    #[error(transparent)]
    Queue(#[from] queue::Error),
}

impl Setback {
    /// False if it may concern only one item.
    pub fn is_outage(&self) -> bool {
        !matches!(self, Self::Backend(Fault::Refused(..) | Fault::Garbled(_)))
    }

    /// How long to wait, if the backend has said.
    pub fn retry_in(&self) -> Option<Duration> {
        let Self::Backend(Fault::Limited(until)) = self else { return None };
        Some((*until - now()).duration() + Duration::from_millis(1))
    }

    /// Twice as long after each failure, unless the backend has said how long.
    fn back_off(&self, from: Period, failures: u32) -> Duration {
        let doubled = Period(from.0.saturating_mul(1 << failures.min(16)));
        self.retry_in().unwrap_or(doubled.min(LONGEST_BACK_OFF.max(from)).duration())
    }
}

impl Mirror {
    /// Checks the settings. Nothing is contacted until the mirror is used.
    pub fn new(settings: &Settings) -> Result<Self, Invalid> {
        settings.check_name()?;
        let product = settings.product()?;
        let upstream = Upstream {
            name: settings.name.clone(),
            product: product.name,
            url: settings.url()?.into(),
            policy_decides: settings.policy_decides,
        };
        let poll = settings.poll.unwrap_or(product.poll);
        Ok(Self {
            upstream,
            product,
            poll,
            settings_stamp: settings.stamp(),
            backend: (product.connect)(settings)?,
        })
    }

    pub fn name(&self) -> &str {
        &self.upstream.name
    }

    /// Such as `3 threads waiting`, and what is stuck there. It changes nothing anywhere.
    pub async fn probe(&self) -> Result<(String, Vec<String>), Fault> {
        let (places, troubles) = self.list().await?;
        Ok((
            format!("{} waiting", crate::card::text::count(places.len(), self.product.place)),
            troubles,
        ))
    }
}

impl Mirrors {
    pub fn new(queue: Arc<dyn Track>, mirrors: Vec<Mirror>) -> Self {
        let unheard = |mirror: &Mirror| Health {
            name: mirror.upstream.name.clone(),
            product: mirror.product.name.into(),
            listed: false,
            outage: None,
            unconfirmed: 0,
            troubles: Vec::new(),
            oversight: None,
        };
        Self { queue, health: watch::Sender::new(mirrors.iter().map(unheard).collect()), mirrors }
    }

    pub fn health(&self) -> watch::Receiver<Vec<Health>> {
        self.health.subscribe()
    }

    /// Sends what is waiting and reads what is new, once: for one backend, or for all.
    pub async fn refresh(&self, only: Option<&str>) -> queue::Result<Vec<Health>> {
        self.retire_others().await?;
        let wanted = |name: &str| only.is_none_or(|only| only == name);
        let mirrors = self.mirrors.iter().enumerate().filter(|(_, mirror)| wanted(mirror.name()));
        join_all(mirrors.map(|(index, _)| async move {
            // A backend that did not answer the courier is not waited for a second time.
            match self.carry(index, &|| true).await {
                Err(setback @ Setback::Backend(Fault::Lost(_))) => {
                    self.report(index, Err(&setback))
                }
                _ => drop(self.read(index).await),
            }
        }))
        .await;
        Ok(self.health.borrow().iter().filter(|health| wanted(&health.name)).cloned().collect())
    }

    /// Moves each of a backend's decisions on as far as it can go now.
    pub async fn deliver(&self, backend: &str) -> Result<(), Setback> {
        match self.mirrors.iter().position(|mirror| mirror.name() == backend) {
            Some(index) => self.carry(index, &|| true).await.map(drop),
            None => Ok(self.retire_others().await?),
        }
    }

    /// Mirrors until `stop` is closed. A decision made before then is still sent.
    /// It does nothing while its settings are not current, or it would undo the work of a mirror whose are.
    pub async fn run(&self, stop: watch::Receiver<()>, is_current: IsCurrent<'_>) {
        let _ = self.retire_others().await;
        let indexes = 0..self.mirrors.len();
        let couriers = join_all(
            indexes.clone().map(|index| self.keep_carrying(index, stop.clone(), is_current)),
        );
        tokio::select! {
            _ = couriers => {}
            _ = join_all(indexes.map(|index| self.keep_reading(index, is_current))) => {}
        }
    }

    async fn keep_reading(&self, index: usize, is_current: IsCurrent<'_>) {
        let (mirror, mut failures) = (&self.mirrors[index], 0);
        loop {
            let read = if is_current() { self.read(index).await } else { Ok(()) };
            let pause = read.as_ref().map_or_else(
                |setback| setback.back_off(mirror.poll, failures),
                |()| mirror.poll.duration(),
            );
            failures = if read.is_ok() { 0 } else { failures + 1 };
            tokio::time::sleep(pause).await;
        }
    }

    async fn keep_carrying(
        &self,
        index: usize,
        mut stop: watch::Receiver<()>,
        is_current: IsCurrent<'_>,
    ) {
        const SOON: Period = Period(100);
        let (mirror, mut version, mut rounds) = (&self.mirrors[index], Version(-1), 0);
        loop {
            let stopping = stop.has_changed().is_err();
            let carried = self.carry(index, is_current).await;
            if stopping {
                return;
            }
            let pause = match &carried {
                Ok(0) => None,
                Ok(_) => Some(Period(SOON.0 << rounds.min(16)).min(mirror.poll).duration()),
                Err(setback) => Some(setback.back_off(Period::seconds(1), rounds)),
            };
            rounds = if pause.is_some() { rounds + 1 } else { 0 };
            let next_round =
                tokio::time::Instant::now() + pause.unwrap_or(LONGEST_BACK_OFF.duration());
            loop {
                tokio::select! {
                    Ok(latest) = self.queue.changed(version) => version = latest,
                    () = tokio::time::sleep_until(next_round) => break,
                    _ = stop.changed() => break,
                }
                // While it is away, a change to the queue is no reason to try sooner.
                if !carried.as_ref().is_err_and(Setback::is_outage) {
                    rounds = 0;
                    break;
                }
                let _ = self.count_open(index).await;
            }
        }
    }

    async fn read(&self, index: usize) -> Result<(), Setback> {
        let read = self.mirrors[index].reflect(&*self.queue).await;
        self.report(index, read.as_ref());
        read.map(drop)
    }

    /// Gives the number of deliveries that are still open.
    async fn carry(&self, index: usize, is_current: IsCurrent<'_>) -> Result<usize, Setback> {
        let open = self.count_open(index).await?;
        if open.is_empty() || !is_current() {
            return Ok(open.len());
        }
        let carried = self.mirrors[index].carry(&*self.queue, open).await;
        carried.and(Ok(self.count_open(index).await?.len()))
    }

    /// Gives the outbox, and notes in the backend's health how much of it is unconfirmed.
    async fn count_open(&self, index: usize) -> queue::Result<Vec<Parcel>> {
        let open = self.queue.outbox(self.mirrors[index].name()).await?;
        let unconfirmed = open.iter().filter(|parcel| !parcel.first.is_confirmed()).count();
        self.health.send_if_modified(|all| {
            std::mem::replace(&mut all[index].unconfirmed, unconfirmed) != unconfirmed
        });
        Ok(open)
    }

    fn report(&self, index: usize, read: Result<&Vec<String>, &Setback>) {
        self.health.send_if_modified(|all| {
            let (health, now) = (&mut all[index], now());
            let before = health.clone();
            match read {
                Ok(troubles) => {
                    (health.listed, health.outage, health.troubles) = (true, None, troubles.clone())
                }
                Err(setback) => {
                    health.outage =
                        Some(Outage::continuing(health.outage.as_ref(), setback.to_string(), now))
                }
            }
            *health != before
        });
    }

    async fn retire_others(&self) -> queue::Result<()> {
        self.queue.retire_all_but(&self.mirrors.iter().map(Mirror::name).collect::<Vec<_>>()).await
    }
}
