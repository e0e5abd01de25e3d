//! What a mirror does to a queue: it reflects a backend's requests, and carries decisions back.

use std::collections::HashMap;

use async_trait::async_trait;

use super::{Detail, Result, Row, Version};
use crate::model::delivery::Step;
use crate::model::mirrored::{Request, Ticket, Upstream};
use crate::model::proposal::Proposal;
use crate::model::time::Time;

/// Safe for any number of mirrors of one backend, in any number of processes.
#[async_trait]
pub trait Track: Send + Sync {
    /// Each place that the backend is thought to list, with the stamp that it was last read under.
    async fn places(&self, backend: &str) -> Result<HashMap<String, String>>;

    /// Adds new requests and replaces changed ones. Gives back those that have left their place,
    /// for the caller to close once it knows why, and what could not be made into a card.
    async fn reflect(
        &self,
        upstream: &Upstream,
        observations: Vec<Observation>,
    ) -> Result<(Vec<Parcel>, Vec<String>)>;

    /// The requests whose calls are all decided and whose delivery is open. None has lapsed.
    async fn outbox(&self, backend: &str) -> Result<Vec<Parcel>>;

    /// Uses up the decisions if `fresh` is the request that was reviewed, and they still hold.
    /// Send only on `Some`, which has the parcel as it now is and each of its calls.
    async fn dispatch(
        &self,
        upstream: &Upstream,
        parcel: &Parcel,
        fresh: &Request,
    ) -> Result<Option<(Parcel, Vec<Detail>)>>;

    async fn contents(&self, parcel: &Parcel) -> Result<Vec<Detail>>;

    /// Returns the queue's version as soon as it differs from `seen`.
    async fn changed(&self, seen: Version) -> Result<Version>;

    /// Takes the step, unless the parcel has moved on since it was read.
    async fn advance(&self, parcel: &Parcel, step: Step) -> Result<Option<Parcel>>;

    /// Ends the open requests of every backend but these.
    async fn retire_all_but(&self, backends: &[&str]) -> Result<()>;
}

/// One place of a backend, as it was read.
#[derive(Debug)]
pub struct Observation {
    pub place: String,
    /// From the backend's list. `None` if the list did not have the place.
    pub stamp: Option<String>,
    /// When the read began.
    pub read_at: Time,
    pub requests: Vec<Request>,
    /// The backend is at work there, so these requests may already have their answers.
    pub busy: bool,
}

/// The proposals for the calls of one request, in order.
#[derive(Debug, Clone, PartialEq)]
pub struct Parcel {
    pub ticket: Ticket,
    pub first: Proposal,
    pub(super) rows: Vec<Row>,
}

impl Parcel {
    /// Groups rows that are in the order of their arrival.
    pub(super) fn gather(rows: Vec<Row>) -> Vec<Self> {
        let mut parcels: Vec<Self> = Vec::new();
        for row in rows {
            let Some(ticket) = row.proposal.ticket.clone() else { continue };
            match parcels.last_mut().filter(|last| last.ticket.fingerprint == ticket.fingerprint) {
                Some(parcel) => parcel.rows.push(row),
                None => parcels.push(Self { ticket, first: row.proposal.clone(), rows: vec![row] }),
            }
        }
        parcels
    }

    pub fn calls(&self) -> impl Iterator<Item = &Proposal> + Clone {
        self.rows.iter().map(|row| &row.proposal)
    }
}
