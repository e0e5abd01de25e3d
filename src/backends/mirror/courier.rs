//! From the queue to a backend: read again, send once, and find out what came of it.

use super::{Mirror, Setback};
use crate::backends::{Answer, Asked, Fate, Fault, Verdict, named};
use crate::model::delivery::{Progress, Step};
use crate::model::mirrored::Request;
use crate::model::proposal::{POLICY, State};
use crate::model::time::Period;
use crate::model::{clip, secrets};
use crate::queue::{Detail, Parcel, Track, now};

/// How long an answer that was accepted may take to show before it counts as unknown.
const SHOWS_WITHIN: Period = Period::seconds(30);
/// How long a lost request may still be on its way. If it lands later, its new card is closed.
const LANDS_WITHIN: Period = Period::seconds(5);

impl Mirror {
    /// One parcel that is refused does not hold up the others; a backend that is away stops them all.
    pub(super) async fn carry(
        &self,
        queue: &dyn Track,
        parcels: Vec<Parcel>,
    ) -> Result<(), Setback> {
        let mut outcome = Ok(());
        for parcel in parcels {
            let carried = match parcel.first.is_unsent() {
                true => self.send(queue, &parcel).await,
                false => self.follow(queue, &parcel).await,
            };
            match carried {
                Err(setback) if setback.is_outage() => return Err(setback),
                carried => outcome = outcome.and(carried),
            }
        }
        outcome
    }

    /// A gateway in front of a dead backend answers 404 for every item, and for the list too.
    async fn expect_up(&self) -> Result<(), Fault> {
        self.list().await.map(drop).map_err(|fault| match fault {
            Fault::Refused(..) | Fault::Garbled(_) => Fault::Unreachable(fault.to_string()),
            other => other,
        })
    }

    async fn send(&self, queue: &dyn Track, parcel: &Parcel) -> Result<(), Setback> {
        let place = &parcel.ticket.place;
        let reading = self.read(place).await?;
        let Some(fresh) = reading.requests.iter().find(|fresh| fresh.id == parcel.ticket.request)
        else {
            if reading.requests.is_empty() {
                self.expect_up().await?;
            }
            return self.close(queue, parcel).await;
        };
        if reading.busy {
            return Ok(());
        }
        let Some((parcel, calls)) = queue.dispatch(&self.upstream, parcel, fresh).await? else {
            return Ok(());
        };
        let fault = match self.backend.deliver(place, fresh, &answer(&calls, Some(fresh))).await {
            Ok(()) => return self.follow(queue, &parcel).await,
            Err(fault) => fault,
        };
        let why = fault.to_string();
        let step = match fault {
            Fault::Unreachable(_) | Fault::Limited(_) | Fault::Denied(_) => {
                queue.advance(&parcel, Step::Postpone(why)).await?;
                return Err(fault.into());
            }
            Fault::Lost(_) | Fault::Garbled(_) => {
                let Some(parcel) = queue.advance(&parcel, Step::Lose(why)).await? else {
                    return Ok(());
                };
                return self.follow(queue, &parcel).await;
            }
            Fault::Unsendable(_) => Step::Drop(State::Failed, why),
            // A refusal's words differ between versions and causes, so the item is asked instead.
            Fault::Refused(..) => match self.read(place).await {
                Ok(again) if again.busy => Step::Postpone(why),
                Ok(again) if again.requests.iter().all(|request| request != fresh) => {
                    match self.fate(&parcel, None).await {
                        Ok(Fate::Gone(_)) if self.expect_up().await.is_err() => Step::Postpone(why),
                        Ok(fate @ (Fate::Elsewhere { .. } | Fate::Gone(_))) => {
                            Step::CloseElsewhere(self.closing_words(fate))
                        }
                        _ => Step::Drop(State::Failed, why),
                    }
                }
                _ => Step::Drop(State::Failed, why),
            },
        };
        queue.advance(&parcel, step).await?;
        Ok(())
    }

    /// Looks for an answer that was, or may have been, sent.
    async fn follow(&self, queue: &dyn Track, parcel: &Parcel) -> Result<(), Setback> {
        let Some(delivery) = &parcel.first.delivery else { return Ok(()) };
        let answer = answer(&queue.contents(parcel).await?, None);
        let fate = self.fate(parcel, Some((&answer, &delivery.memo))).await;
        let waited = now() - delivery.since;
        let step = match (fate, delivery.status) {
            (Ok(Fate::Succeeded(account)), _) => Step::Finish { succeeded: true, account },
            (Ok(Fate::Failed(account)), _) => {
                Step::Finish { succeeded: false, account: clip(&account, 500) }
            }
            (Ok(Fate::Elsewhere { .. } | Fate::Unanswered), Progress::Confirmed) => Step::GiveUp(
                "the backend began to act on it, and then lost all record of that".into(),
            ),
            (Ok(fate @ Fate::Elsewhere { .. }), _) => {
                Step::CloseElsewhere(self.closing_words(fate))
            }
            (Ok(Fate::Gone(why)), _) => self.expect_up().await.map(|()| Step::GiveUp(why))?,
            (Ok(Fate::Underway), Progress::Sending | Progress::Unknown) => Step::Confirm,
            (Ok(Fate::Unanswered), Progress::Unknown) if waited > LANDS_WITHIN => Step::Drop(
                State::Failed,
                "there is no sign that the answer took effect, so the item gets a new card".into(),
            ),
            (unclear, Progress::Sending) if waited > SHOWS_WITHIN => {
                Step::Lose(unclear.map_or_else(
                    |fault| fault.to_string(),
                    |_| "it has not taken effect yet".into(),
                ))
            }
            (unclear, _) => return Ok(unclear.map(drop)?),
        };
        queue.advance(parcel, step).await?;
        Ok(())
    }

    /// Ends a request that has left its place without an answer of ours.
    pub(super) async fn close(&self, queue: &dyn Track, parcel: &Parcel) -> Result<(), Setback> {
        let fate = match self.fate(parcel, None).await {
            // That it has gone is certain; only the account is missing.
            Err(Fault::Refused(..) | Fault::Garbled(_)) => Fate::Unanswered,
            other => other?,
        };
        queue.advance(parcel, Step::CloseElsewhere(self.closing_words(fate))).await?;
        Ok(())
    }

    async fn fate(
        &self,
        parcel: &Parcel,
        sent: Option<(&Answer, &serde_json::Value)>,
    ) -> Result<Fate, Fault> {
        let Parcel { ticket, first, .. } = parcel;
        let asked =
            Asked { place: &ticket.place, request: &ticket.request, at: first.created_at, sent };
        self.backend.confirm(&asked).await
    }

    fn closing_words(&self, fate: Fate) -> String {
        let words = match fate {
            Fate::Elsewhere { by: Some(by), verdict } => {
                format!("decided elsewhere by {}: {verdict}", named(&by))
            }
            Fate::Elsewhere { by: None, verdict } => format!("decided elsewhere: {verdict}"),
            Fate::Gone(why) => why,
            _ => format!("it no longer waits in {}", self.name()),
        };
        clip(&words, 500)
    }
}

/// With `fresh`, the params get back their secrets from the request as it was just read.
fn answer(calls: &[Detail], fresh: Option<&Request>) -> Answer {
    let verdict = |(index, call): (usize, &Detail)| {
        let mut params = call.action.params().clone();
        if let Some(fresh) = fresh.and_then(|fresh| fresh.calls.get(index)) {
            secrets::unmask(&mut params, &fresh.action["params"]);
        }
        let proposal = &call.proposal;
        let why = match &proposal.decision {
            Some(decision) if decision.approved => {
                return Verdict::Approve {
                    params,
                    edited: proposal.digest != proposal.original_digest(),
                };
            }
            Some(decision) => {
                let reason =
                    decision.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
                let message = decision
                    .message
                    .as_ref()
                    .map(|message| format!(": {message}"))
                    .unwrap_or_default();
                format!("Rejected by {}{reason}{message}", decision.by)
            }
            None if proposal.state == State::Refused => {
                format!("Refused by policy, because {}", proposal.ruling.because)
            }
            None => "Rejected, because nobody decided in time".to_owned(),
        };
        Verdict::Reject { params, why }
    };
    let mut deciders: Vec<_> = calls
        .iter()
        .map(|call| call.proposal.decision.as_ref().map_or(POLICY, |d| &d.by))
        .collect();
    deciders.sort_unstable();
    deciders.dedup();
    Answer {
        id: calls.first().map(|call| call.proposal.id.clone()).unwrap_or_default(),
        by: deciders.join(", "),
        verdicts: calls.iter().enumerate().map(verdict).collect(),
    }
}
