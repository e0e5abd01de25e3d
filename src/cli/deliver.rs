//! Sees a decision made on the command line through to its backend.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::connection::Connection;
use super::home::Home;
use super::output::{Exit, tell};
use crate::backends::Mirrors;
use crate::model::delivery::Progress;
use crate::model::mirrored::Health;
use crate::model::proposal::{Proposal, State};
use crate::queue::{Engine, Review as _, Track as _};

/// Longer than a lost answer takes to be found or given up.
const WAIT_FOR_CONFIRMATION: Duration = Duration::from_secs(35);
/// An agent's run or an apply may take far longer, and a later command records its result.
const WAIT_FOR_RESULT: Duration = Duration::from_secs(3);

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The local mirrors, and the name of the proposal's backend, if it came from one. A server mirrors its own.
pub async fn mirrors_of(
    home: &Home,
    connection: &Connection,
    id: &str,
) -> Result<Option<(Mirrors, String)>> {
    let Connection::Local(engine) = connection else { return Ok(None) };
    let Some(ticket) = engine.proposal(id).await?.ticket else { return Ok(None) };
    Ok(Some((home.config()?.mirrors(engine)?, ticket.backend)))
}

/// Gives the proposal as it stands afterwards, and the exit code that says whether the decision holds.
pub async fn deliver(
    mirrors: &Mirrors,
    queue: &Engine,
    decided: Proposal,
) -> Result<(Proposal, Exit)> {
    let Some(ticket) = &decided.ticket else { return Ok((decided, Exit::DONE)) };
    let (backend, mut pause) = (&ticket.backend, Duration::from_millis(20));
    let mut deadline = Instant::now() + WAIT_FOR_CONFIRMATION;
    let is_ready = queue
        .outbox(backend)
        .await?
        .iter()
        .any(|parcel| parcel.ticket.fingerprint == ticket.fingerprint);
    let (proposal, setback) = loop {
        let setback = mirrors.deliver(backend).await.err();
        let proposal = queue.proposal(&decided.id).await?;
        if !is_ready && proposal.progress() == Some(Progress::Waiting) {
            tell(&format!(
                "the answer goes to {backend} once all {} calls of its batch are decided",
                ticket.calls
            ));
            return Ok((proposal, Exit::DONE));
        }
        if proposal.is_confirmed() {
            deadline = deadline.min(Instant::now() + WAIT_FOR_RESULT);
        }
        let retry_in = setback
            .as_ref()
            .filter(|setback| setback.is_outage())
            .map_or(Some(pause), |outage| outage.retry_in());
        match retry_in.filter(|wait| proposal.is_tracked() && Instant::now() + *wait < deadline) {
            Some(wait) => tokio::time::sleep(wait).await,
            None => break (proposal, setback),
        }
        if pause < LONGEST_PAUSE && pause * 3 / 2 >= LONGEST_PAUSE && !proposal.is_confirmed() {
            tell(&format!("the decision is stored; waiting for {backend}"));
        }
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    };
    let cause = setback.map_or_else(|| "it is busy".to_owned(), |setback| setback.to_string());
    let exit = match proposal.progress() {
        Some(Progress::Confirmed) if proposal.state == State::Failed => Exit::FAILURE,
        Some(Progress::Confirmed) => Exit::DONE,
        Some(Progress::NotDelivered) => Exit::REFUSED,
        Some(Progress::Waiting) => {
            tell(&format!(
                "not sent to {backend}: {cause}. The console or `yeanay list` will send it, unless an approval has lapsed by then"
            ));
            Exit::FAILURE
        }
        _ => {
            tell(&format!(
                "it is unknown whether {backend} took the answer. It is never sent again; the console or `yeanay list` will look for it"
            ));
            Exit::FAILURE
        }
    };
    Ok((proposal, exit))
}

/// Remarks on each backend that needs attention. Says whether all of them could be read.
pub fn tell_of(health: &[Health]) -> bool {
    for health @ Health { name, unconfirmed, troubles, .. } in health {
        tell_of_outage(health);
        tell_of_unconfirmed(name, *unconfirmed);
        if !troubles.is_empty() {
            tell(&format!("{name} has {} stuck; `yeanay backend list` shows them", troubles.len()));
        }
    }
    health.iter().all(|health| health.outage.is_none())
}

pub fn tell_of_outage(Health { name, outage, .. }: &Health) {
    if let Some(outage) = outage {
        tell(&format!(
            "{name} is DOWN, so its items may be missing or out of date: {}",
            outage.why
        ));
    }
}

pub fn tell_of_unconfirmed(backend: &str, unconfirmed: usize) {
    if unconfirmed > 0 {
        let decisions = crate::card::text::count(unconfirmed, "decision");
        tell(&format!(
            "{backend} has not confirmed {decisions}; the console or `yeanay list` will carry on with that"
        ));
    }
}
