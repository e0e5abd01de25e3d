//! From a backend to the queue: new items, changed ones, and those that were decided elsewhere.

use std::collections::{HashMap, HashSet};

use futures_util::{StreamExt as _, stream};

use super::{Mirror, Setback};
use crate::backends::{Fault, Reading, named, undecidable};
use crate::model::action::MAX_TARGETS;
use crate::queue::{Observation, Track, now};

/// How many places one transaction takes in.
const PLACES_AT_ONCE: usize = 64;

/// After this many failed reads, one that times out means that the backend has gone.
const MOST_TIME_OUTS: usize = 2;

impl Mirror {
    /// Every page: each place with its stamp, and the troubles.
    pub(super) async fn list(&self) -> Result<(Vec<(String, String)>, Vec<String>), Fault> {
        let (mut places, mut troubles, mut page) = (Vec::new(), Vec::new(), None);
        let (mut listed, mut pages) = (HashSet::new(), HashSet::new());
        loop {
            let listing = self.backend.list(page.as_deref()).await?;
            // Pages shift as items come and go, so a place can be on two of them.
            places.extend(
                listing.places.into_iter().filter(|(place, _)| listed.insert(place.clone())),
            );
            troubles.extend(listing.troubles);
            page = match listing.next {
                None => return Ok((places, troubles)),
                Some(next)
                    if !pages.insert(next.clone())
                        || places.len().max(pages.len()) > MAX_TARGETS =>
                {
                    return Err(Fault::Garbled(format!(
                        "its list does not end within {MAX_TARGETS} items"
                    )));
                }
                next => next,
            };
        }
    }

    /// Gives the backend's troubles, and the places that could not be read.
    pub(super) async fn reflect(&self, queue: &dyn Track) -> Result<Vec<String>, Setback> {
        let (listed, mut troubles) = self.list().await?;
        let mut known = queue.places(self.name()).await?;
        let changed = listed
            .into_iter()
            .map(|(place, stamp)| (place, format!("{} {stamp}", self.settings_stamp)))
            .filter(|(place, stamp)| known.remove(place).as_ref() != Some(stamp));
        let mut due: Vec<_> = changed.map(|(place, stamp)| (place, Some(stamp))).collect();
        // Missing from the list is only a hint. The place itself says whether its requests have gone.
        due.extend(known.into_keys().map(|place| (place, None)));

        let (mut unread, mut first_fault) = (0, None);
        for places in due.chunks(PLACES_AT_ONCE) {
            let reads = places.iter().cloned().map(|(place, stamp)| self.observe(place, stamp));
            let mut reads =
                stream::iter(reads.collect::<Vec<_>>()).buffered(self.product.reads_at_once);
            let (mut observations, mut outage) = (Vec::new(), None);
            while let Some(read) = reads.next().await {
                match read {
                    Ok((observation, trouble)) => {
                        troubles.extend(trouble.filter(|_| observation.stamp.is_some()));
                        observations.push(observation);
                    }
                    Err((_, fault @ Fault::Lost(_))) if unread >= MOST_TIME_OUTS => {
                        outage = Some(fault);
                        break;
                    }
                    Err((
                        place,
                        fault @ (Fault::Refused(..) | Fault::Garbled(_) | Fault::Lost(_)),
                    )) => {
                        unread += 1;
                        first_fault.get_or_insert(format!("{}: {fault}", named(&place)));
                    }
                    Err((_, fault)) => {
                        outage = Some(fault);
                        break;
                    }
                }
            }
            let (left, unusable) = queue.reflect(&self.upstream, observations).await?;
            troubles.extend(unusable);
            outage.map_or(Ok(()), Err)?;
            for parcel in left {
                self.close(queue, &parcel).await?;
            }
        }
        match first_fault {
            // What could not be read must not pass for nothing waiting.
            Some(fault) => Err(Fault::Garbled(format!(
                "{unread} of its items cannot be read, such as {fault}"
            ))
            .into()),
            None => Ok(troubles),
        }
    }

    async fn observe(
        &self,
        place: String,
        stamp: Option<String>,
    ) -> Result<(Observation, Option<String>), (String, Fault)> {
        let read_at = now();
        match self.read(&place).await {
            Ok(Reading { requests, busy, trouble }) => {
                Ok((Observation { place, stamp, read_at, requests, busy }, trouble))
            }
            Err(fault) => Err((place, fault)),
        }
    }

    /// Reads a place. Requests that share an id are told apart, and take no answer.
    pub(super) async fn read(&self, place: &str) -> Result<Reading, Fault> {
        let mut reading = self.backend.read(place).await?;
        let mut uses: HashMap<String, usize> = HashMap::new();
        reading
            .requests
            .iter()
            .for_each(|request| *uses.entry(request.id.clone()).or_default() += 1);
        let why = format!(
            "{} gives two items this id, so one answer would reach both",
            self.product.name
        );
        for (index, request) in reading.requests.iter_mut().enumerate() {
            if uses.get(&request.id).is_some_and(|uses| *uses > 1) {
                request.id = format!("{} ({})", request.id, index + 1);
                request.calls.iter_mut().for_each(|call| undecidable(call, &why));
            }
        }
        Ok(reading)
    }
}
