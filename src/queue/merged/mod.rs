//! The local queue and any number of servers, as one queue for a console.
//!
//! A server that is down or slow is left out of the lists, and its health says so.

mod pages;
mod routes;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::{Client, Cursor, Error, Moment, Queue, Result, Totals, Version, now};
use crate::model::Invalid;
use crate::model::latency::{Report, Scope};

/// How long a list waits for one server.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Merged {
    members: Vec<Member>,
    /// How long the first list waits for the servers to connect.
    first_try: Duration,
    memory: Mutex<Memory>,
    version: OnceLock<watch::Sender<Version>>,
}

#[derive(Clone)]
pub struct Member {
    pub queue: Arc<dyn Queue>,
    pub server: Option<Client>,
}

#[derive(Default)]
struct Memory {
    /// The member that each id was last seen in.
    homes: HashMap<String, usize>,
    /// Each member's own moment, for the last few totals that were given out.
    moments: VecDeque<(Moment, Vec<Option<Moment>>)>,
    /// Where the last page was centred.
    anchor: Option<(usize, Cursor)>,
}

impl From<Client> for Member {
    fn from(server: Client) -> Self {
        Self { queue: Arc::new(server.clone()), server: Some(server) }
    }
}

impl Merged {
    /// The first member is the local queue.
    pub fn new(members: Vec<Member>) -> Self {
        let first_try = Duration::from_millis(700);
        Self { members, first_try, memory: Mutex::default(), version: OnceLock::new() }
    }

    /// For line mode, which cannot redraw a list that a slow server was left out of.
    pub fn patient(self) -> Self {
        Self { first_try: PATIENCE, ..self }
    }

    /// The member that has a proposal, and its whole id. A prefix must be unique among them all.
    pub async fn locate(&self, id: &str) -> Result<(&Member, String)> {
        if let Some(home) = self.memory().homes.get(id) {
            return Ok((&self.members[*home], id.to_owned()));
        }
        let (mut found, mut failure) = (Vec::new(), None);
        let mut answers: futures_util::stream::FuturesUnordered<_> = self
            .members
            .iter()
            .map(|member| async move { (member, member.queue.proposal(id).await) })
            .collect();
        while let Some((member, answer)) = futures_util::StreamExt::next(&mut answers).await {
            match answer {
                Ok(proposal) if proposal.id == id => return Ok((member, proposal.id)),
                Ok(proposal) => found.push((member, proposal.id)),
                Err(Error::NotFound(_)) if failure.is_some() => {}
                Err(ambiguous @ Error::Invalid(_)) => return Err(ambiguous),
                Err(error) => failure = Some(error),
            }
        }
        match (found.pop(), found.pop()) {
            (Some(only), None) => Ok(only),
            (Some((_, a)), Some((_, b))) => {
                Err(Invalid(format!("{id} could be {a} or {b}; give more of the id")).into())
            }
            _ => {
                Err(failure
                    .unwrap_or_else(|| Error::NotFound(format!("there is no proposal {id}"))))
            }
        }
    }

    async fn home(&self, id: &str) -> Result<&dyn Queue> {
        Ok(&*self.locate(id).await?.0.queue)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }

    /// One answer for each member; `None` for a server that is away.
    async fn ask_all<'a, T>(
        &'a self,
        ask: impl Fn(usize, &'a dyn Queue) -> BoxFuture<'a, Result<T>>,
    ) -> Result<Vec<Option<T>>> {
        let asking = self.members.iter().enumerate().map(|(index, Member { queue, server })| {
            let answer = ask(index, &**queue);
            async move {
                let Some(server) = server else { return answer.await.map(Some) };
                if !server.is_up(self.first_try).await {
                    return Ok(None);
                }
                let slow = |_| {
                    Err(Error::Unavailable(format!(
                        "the server {} is not answering",
                        server.name()
                    )))
                };
                let answer = tokio::time::timeout(PATIENCE, answer).await.unwrap_or_else(slow);
                Ok(answer.inspect_err(|error| server.note_outage(error)).ok())
            }
        });
        join_all(asking.collect::<Vec<_>>()).await.into_iter().collect()
    }

    /// Grows when any member changes, goes away or comes back.
    async fn changed(&self, seen: Version) -> Version {
        let version = self.version.get_or_init(|| {
            let version = watch::Sender::default();
            self.members.iter().for_each(|member| {
                drop(tokio::spawn(relay(member.queue.clone(), version.clone())))
            });
            version
        });
        version.subscribe().wait_for(|now| *now != seen).await.map_or(seen, |now| *now)
    }

    async fn add_up(&self, since: Option<Moment>) -> Result<Totals> {
        let known = self.memory().moments.iter().find(|(whole, _)| Some(*whole) == since).cloned();
        let is_later = known.is_some();
        let mut moments = known.map_or(vec![None; self.members.len()], |(_, own)| own);
        let parts = self.ask_all(|index, queue| queue.totals(moments[index])).await?;
        let mut memory = self.memory();
        let number = memory.moments.back().map_or(0, |(last, _)| last.proposals + 1);
        let mut sum =
            Totals { since, as_of: Moment { proposals: number, time: now() }, ..Totals::default() };
        for (moment, part) in moments.iter_mut().zip(parts) {
            let Some(part) = part else { continue };
            let joins_late = moment.replace(part.as_of).is_none() && is_later;
            sum.pending += part.pending;
            sum.over_budget += part.over_budget;
            sum.arrived += if joins_late { part.pending } else { part.arrived };
            sum.went_over += part.went_over;
            sum.oldest = sum.oldest.into_iter().chain(part.oldest).min();
        }
        memory.moments.push_back((sum.as_of, moments));
        if memory.moments.len() > 64 {
            memory.moments.pop_front();
        }
        Ok(sum)
    }

    async fn reports(&self, scope: Scope) -> Result<Report> {
        let mut whole = Report { since: scope.since(), until: scope.now, ..Report::default() };
        for (member, report) in
            self.members.iter().zip(self.ask_all(|_, queue| queue.latency(scope)).await?)
        {
            match (&member.server, report) {
                (Some(server), Some(report)) => whole.absorb(server.name(), report),
                (None, Some(report)) => whole = report,
                (_, None) => {}
            }
        }
        Ok(whole)
    }
}

async fn relay(queue: Arc<dyn Queue>, version: watch::Sender<Version>) {
    let mut seen = None;
    loop {
        let latest = queue.watch(seen.unwrap_or(Version(-1))).await.ok();
        if std::mem::replace(&mut seen, latest) != latest {
            version.send_modify(|version| version.0 += 1);
        }
        if latest.is_none() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}
