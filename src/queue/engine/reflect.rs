//! Brings the queue into line with what was read of a backend's places.

use serde_json::json;

use super::intake::{Prepared, new_id, record};
use super::{Attempt, Engine, off_thread};
use crate::model::delivery::{Progress, Step};
use crate::model::digest::Digest;
use crate::model::entry::Kin;
use crate::model::kind::Kind;
use crate::model::lifecycle::Event;
use crate::model::mirrored::{Brief, Request, Ticket, Upstream};
use crate::model::policy::{Policy, Verdict};
use crate::model::proposal::{Proposal, Source, State};
use crate::model::secrets;
use crate::model::submission::Submission;
use crate::model::time::{Period, Time};
use crate::queue::{Observation, Parcel, Result, now};
use crate::store::{Payload, Writer};

/// Longer than any read that could still be on its way.
const REMEMBER_PLACES: Period = Period::minutes(60);

/// A request as it would enter the queue.
struct Candidate {
    id: String,
    fingerprint: Digest,
    calls: Result<Vec<(Prepared, Brief)>>,
}

impl Engine {
    /// Keyed, because it covers secrets before they are masked.
    pub(super) fn fingerprint(
        &self,
        upstream: &Upstream,
        place: &str,
        request: &Request,
    ) -> Digest {
        let calls = request.calls.iter().map(|call| {
            json!([Digest::of_json(&call.action), call.title, call.rationale, call.editable])
        });
        let mut question = json!([
            upstream.url,
            upstream.policy_decides,
            place,
            request.id,
            calls.collect::<Vec<_>>()
        ]);
        self.shared.store.mask_key().mask(&mut question);
        Digest::of_json(&question)
    }

    pub(super) async fn reflect_all(
        &self,
        upstream: &Upstream,
        observations: Vec<Observation>,
    ) -> Attempt<(Vec<Parcel>, Vec<String>)> {
        let policy = self.shared.policy.current()?;
        let (engine, rules, source) = (self.clone(), policy.clone(), upstream.clone());
        let prepare = move |mut seen: Observation| {
            let requests = std::mem::take(&mut seen.requests).into_iter();
            let candidates: Vec<_> = requests
                .map(|request| engine.candidate(&rules, &source, &seen.place, request))
                .collect();
            (seen, candidates)
        };
        let places: Vec<_> =
            off_thread(move || observations.into_iter().map(prepare).collect()).await?;

        let mut tx = self.shared.store.write().await?;
        let (mut left, mut unusable, now) = (Vec::new(), Vec::new(), now());
        for (seen, candidates) in places {
            let known_at = tx.known_at(&upstream.name, &seen.place).await?;
            // Another mirror has newer news, or a delivery ended while this was being read.
            if known_at.is_some_and(|known_at| seen.read_at < known_at && known_at <= now) {
                continue;
            }
            let mut open = Parcel::gather(tx.tracked_at(&upstream.name, &seen.place).await?);
            // A place that is listed and reads as empty may have met a passing fault.
            let (had_open, mut complete) = (!open.is_empty(), !seen.busy && !candidates.is_empty());
            for Candidate { id, fingerprint, calls } in candidates {
                let mut take = |test: &dyn Fn(&Ticket) -> bool| {
                    open.iter().position(|parcel| test(&parcel.ticket)).map(|at| open.remove(at))
                };
                match (take(&|ticket| ticket.fingerprint == fingerprint), calls) {
                    (Some(parcel), Ok(calls)) => {
                        let briefs = calls.into_iter().map(|(_, brief)| brief);
                        self.refresh(&mut tx, parcel, briefs, now).await?;
                    }
                    _ if seen.busy => {}
                    (_, Err(error)) => {
                        unusable.push(format!("{} cannot be shown: {error}", seen.place));
                        complete = false;
                    }
                    (None, Ok(calls)) => {
                        let replaced = take(&|ticket| ticket.request == id)
                            .filter(|parcel| parcel.first.is_unsent());
                        for (prepared, brief) in calls {
                            self.admit_call(&mut tx, &policy, prepared, brief, now).await?;
                        }
                        if let Some(parcel) = replaced {
                            self.step(&mut tx, &parcel, &changed(&parcel), now).await?;
                        }
                    }
                }
            }
            open.retain(|parcel| parcel.first.is_unsent());
            let stamp = match seen.stamp {
                Some(stamp) if complete && open.is_empty() => Some(stamp),
                // Kept for one more read, so that no open request is ever without its place.
                None if !had_open
                    && tx.tracked_at(&upstream.name, &seen.place).await?.is_empty() =>
                {
                    None
                }
                _ => Some(String::new()),
            };
            tx.mark_place(&upstream.name, &seen.place, stamp.as_deref(), seen.read_at).await?;
            left.extend(open);
        }
        tx.forget_places(&upstream.name, now - REMEMBER_PLACES).await?;
        self.commit(tx).await?;
        Ok((left, unusable))
    }

    fn candidate(
        &self,
        policy: &Policy,
        upstream: &Upstream,
        place: &str,
        request: Request,
    ) -> Candidate {
        let (fingerprint, count) =
            (self.fingerprint(upstream, place, &request), request.calls.len());
        let Request { id, asked_at, calls, .. } = request;
        let calls = calls.into_iter().enumerate().map(|(index, call)| {
            let ticket = Ticket {
                backend: upstream.name.clone(),
                product: upstream.product.to_owned(),
                place: place.to_owned(),
                request: id.clone(),
                fingerprint,
                call: index,
                calls: count,
                title: call.title,
                brief: call.brief.digest(),
                policy_decides: upstream.policy_decides,
            };
            let source = Source {
                gate: format!("backend:{}", upstream.name),
                measured_target: true,
                editable: call.editable,
                ..Source::default()
            };
            // The stored form must pass the limits that any proposal does.
            let action = crate::model::json::parse(call.action.to_string().as_bytes())
                .map_err(|error| crate::model::Invalid(error.problem))?;
            let submission = Submission {
                action: action.try_into()?,
                key: Some(format!("{place} {id} {index}")),
                origin: call.origin,
                rationale: call.rationale,
                checks: Vec::new(),
                brief: None,
            };
            let mut prepared =
                self.prepare(policy, &source, None, submission, Some((ticket, asked_at)))?;
            let Submission { action, rationale, .. } = &mut prepared.entry.submission;
            // Backends make this text from the params, secrets included. A plan's message is a person's.
            if secrets::holds_mask(action.params()) && prepared.entry.terms.kind != Kind::Terraform
            {
                *rationale =
                    rationale.as_ref().map(|_| "(left out: it may repeat a masked secret)".into());
            }
            Ok((prepared, call.brief))
        });
        let calls = calls.collect();
        Candidate { id, fingerprint, calls }
    }

    async fn admit_call(
        &self,
        tx: &mut Writer,
        policy: &Policy,
        prepared: Prepared,
        brief: Brief,
        now: Time,
    ) -> Attempt<()> {
        let entry = &prepared.entry;
        let action = &entry.submission.action;
        let [_, _, keyed, repeated, approved, rejected] = tx.look_up(prepared.lookups()).await?;
        let kin = Kin {
            same_key_and_action: None,
            just_rejected: self.just_rejected(tx, rejected, now).await?,
            same_key: self.settled(tx, keyed, now).await?,
            // Two equal calls that wait side by side are not repeats.
            same_run_and_action: self.settled(tx, repeated, now).await?.filter(|p| !p.is_tracked()),
        };
        let ruling = prepared.rule(tx, policy, &kin, approved.is_some(), now).await?;
        let deliverable = match ruling.verdict {
            Verdict::Refuse => brief.cannot_reject.is_none(),
            _ => {
                brief.cannot_approve.is_none()
                    && (!brief.always_sends_params || brief.check(action.params()).is_ok())
            }
        };
        // Or policy would send, again and again, an answer that does not take.
        let asked_again = kin.same_key.as_ref().is_some_and(|earlier| {
            earlier.progress().is_some_and(|status| status != Progress::Waiting)
        });
        let mut proposal = entry.proposal(new_id()?, ruling, kin.link(true), now);
        proposal.expires_at.take_if(|_| brief.cannot_reject.is_some());
        let decides = proposal.ticket.as_ref().is_some_and(|ticket| ticket.policy_decides);
        let payload = Payload { brief: Some(brief), ..prepared.payload() };
        record(tx, policy, proposal, &payload, decides && deliverable && !asked_again, now).await?;
        Ok(tx.flush().await?)
    }

    /// Stores the briefs that have changed, such as when a check finishes.
    async fn refresh(
        &self,
        tx: &mut Writer,
        parcel: Parcel,
        briefs: impl Iterator<Item = Brief>,
        now: Time,
    ) -> Attempt<()> {
        for (mut row, brief) in parcel.rows.into_iter().zip(briefs) {
            let (mut next, digest) = (row.proposal.clone(), brief.digest());
            let Some(ticket) = next.ticket.as_mut().filter(|ticket| ticket.brief != digest) else {
                continue;
            };
            if row.proposal.state == State::Pending {
                ticket.brief = digest;
                let payload = Payload { brief: Some(brief), ..Payload::default() };
                let event = (&Event::Refreshed, &*parcel.first.proposer);
                tx.update(&mut row, next, Some(event), Some(&payload), now).await?;
            }
        }
        Ok(())
    }
}

/// What ends a request whose question is no longer the one that was shown.
pub(super) fn changed(parcel: &Parcel) -> Step {
    let decided = parcel.calls().any(|call: &Proposal| call.state != State::Pending);
    let state = if decided { State::Stale } else { State::Withdrawn };
    Step::Drop(state, format!("the item changed in {}, and has a new card", parcel.ticket.backend))
}
