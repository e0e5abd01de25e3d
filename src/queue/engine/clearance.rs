//! Whether one call with a credential may go out now: the lock, then the run, then the call itself.
//!
//! All three are checked under the write lock, in the transaction that uses the approval up. So a
//! lock or a revocation holds from its own commit on, on every server.

use serde_json::{Value, json};

use super::intake::{Admitted, Cover};
use super::{Attempt, Engine, Fault, find};
use crate::model::action::{Action, items};
use crate::model::digest::Digest;
use crate::model::kind::Kind;
use crate::model::lifecycle::{Command, Refusal};
use crate::model::proposal::{Outcome, Proposal, Session, Source, State, Status};
use crate::model::submission::Submission;
use crate::model::team::token_name;
use crate::model::time::Time;
use crate::model::vault::{
    Activity, Credential, Destination, FirstCall, Grant, Lock, Peer, Run, Secret, Work,
};
use crate::model::{Invalid, clip, secrets};
use crate::queue::{Detail, Error, NewRun, Result, Use, now};
use crate::store::{Row, Writer};

const NOT_APPROVED: &str = "is the card of this run, and was not approved";

pub enum Clearance {
    Waiting {
        proposal: String,
        run: Secret,
    },
    /// Send it once, and report on the proposal.
    Go {
        proposal: String,
        work: Work,
        destination: Destination,
        secret: Secret,
    },
}

/// One call, under the write lock.
struct Call<'a> {
    engine: &'a Engine,
    tx: Writer,
    now: Time,
    asked: Use,
    peer: Option<Peer>,
}

pub(super) fn refuse<T>(why: impl Into<String>) -> Attempt<T> {
    Err(Refusal::Told(why.into()).into())
}

impl Engine {
    /// `executor` is the server's own session: if the server dies, the outcome becomes unknown.
    pub async fn clear(
        &self,
        asked: Use,
        work: Work,
        peer: Option<Peer>,
        executor: Option<Session>,
    ) -> Result<Clearance> {
        self.attempt(async {
            let mut call = Call {
                engine: self,
                tx: self.shared.store.write().await?,
                now: now(),
                asked,
                peer,
            };
            let cleared = call.clear(work, executor).await;
            match &cleared {
                Err(Fault::Queue(Error::Refused(why))) => {
                    call.note_refusal(&why.to_string()).await?
                }
                Err(_) => return cleared,
                Ok(_) => {}
            }
            self.commit(call.tx).await?;
            cleared
        })
        .await
    }
}

impl Call<'_> {
    async fn clear(&mut self, work: Work, executor: Option<Session>) -> Attempt<Clearance> {
        // It may have waited long for its turn.
        if self.engine.own_token(&mut self.tx, self.now).await?.is_none() {
            return refuse("its token has ended");
        }
        match self.engine.vault_lock(&mut self.tx).await? {
            Lock::Absent => return refuse("this server has no vault"),
            Lock::Locked => {
                return refuse("the vault is locked; an admin opens it with `yeanay vault unlock`");
            }
            Lock::Unlocked => {}
        }
        let (vault, name) = (self.tx.credentials().await?, token_name(&self.asked.credential)?);
        let Some(credential) = vault.iter().find(|credential| credential.name == name) else {
            return refuse(format!("the vault has no {name}"));
        };
        let params = work.params(credential).or_else(refuse)?;
        let (mut run, key) = self.run(credential, &params).await?;
        self.heed_rejection(&mut run).await?;
        let work = Work::of(&params, credential).or_else(refuse)?;
        if !run.covers(credential, self.now)
            && let Some(proposal) =
                self.ask_for_run(&mut run, &vault, credential, work.outline()).await?
        {
            return Ok(Clearance::Waiting { proposal, run: key });
        }

        let own = run.call(&work, params, credential);
        let (mut row, detail) = self.card_for(&own, &work, credential, &run).await?;
        let proposal = row.proposal.id.clone();
        match row.proposal.state {
            State::Pending => {
                run.await_call(&proposal);
                self.tx.update_run(&run, self.now).await?;
                return Ok(Clearance::Waiting { proposal, run: key });
            }
            State::Approved => {}
            _ => {
                return Err(row
                    .proposal
                    .wrong_state("was not approved, or has used its approval")
                    .into());
            }
        }
        let (work, secret) =
            self.use_approval(&mut row, detail, &own, credential, executor).await?;
        run.record(Activity { at: self.now, credential: name, proposal: proposal.clone() });
        match run.only {
            Some(_) => {
                self.engine
                    .end_run(
                        &mut self.tx,
                        &mut run,
                        "run_ended",
                        "its one call was made".into(),
                        self.now,
                    )
                    .await?
            }
            None => self.tx.update_run(&run, self.now).await?,
        }
        Ok(Clearance::Go { proposal, work, destination: credential.destination.clone(), secret })
    }

    /// The proposal that the caller has waited for, or else a new one.
    async fn card_for(
        &mut self,
        action: &Value,
        work: &Work,
        credential: &Credential,
        run: &Run,
    ) -> Attempt<(Row, Detail)> {
        match self.awaited().await?.filter(|(row, _)| row.proposal.terms.kind != Kind::Run) {
            Some((row, _)) if row.proposal.origin.run.as_ref() != Some(&run.id) => {
                return refuse(format!("{} belongs to another run", row.proposal.id));
            }
            Some(awaited) => return Ok(awaited),
            None => {}
        }
        let by = run.grant.as_ref().map(|grant| grant.by.clone()).unwrap_or_default();
        let cover = Cover {
            own_card: match credential.per_use {
                true => Some(format!("each use of {} needs approval", credential.name)),
                false => (run.only.is_some() && !work.is_all_in_outline())
                    .then(|| "the card of its run did not show all of it".into()),
            },
            run: format!("{by} approved its run, {}", run.id),
        };
        let (editable, card) = match work {
            Work::Http(_) => (vec!["/url".into(), "/body".into()], None),
            Work::Ssh(_) => (vec!["/command".into()], Some(Kind::Shell)),
        };
        let source = Source { editable, card, ..Source::gate(Source::VAULT, None) };
        self.propose(action.clone(), &source, self.engine.session.clone(), Some(cover), run).await
    }

    /// Gives the approved revision, with the caller's `own` secrets in place of masks.
    async fn use_approval(
        &mut self,
        row: &mut Row,
        detail: Detail,
        own: &Value,
        credential: &Credential,
        executor: Option<Session>,
    ) -> Attempt<(Work, Secret)> {
        let mut approved = detail.action.json().clone();
        secrets::unmask(&mut approved, own);
        approved["preconditions"] = own["preconditions"].clone();
        let work = Work::of(&approved["params"], credential).or_else(refuse)?;
        let secret = self.engine.unseal(&mut self.tx, credential).await?;
        self.redeem(row, approved.try_into()?, detail, executor).await?;
        Ok((work, secret))
    }

    async fn run(&mut self, credential: &Credential, params: &Value) -> Attempt<(Run, Secret)> {
        let mut masked = params.clone();
        self.engine.shared.store.mask_key().mask(&mut masked);
        let this_call = Digest::of_json(&masked);
        let Some(key) = self.asked.run.clone() else {
            let new = NewRun {
                agent: self.asked.agent.clone(),
                credentials: vec![credential.name.clone()],
                lasts: None,
            };
            let (run, key) =
                self.engine.new_run(&mut self.tx, new, Some(this_call), None, self.now).await?;
            self.asked.run = Some(key.clone());
            return Ok((run, key));
        };
        let run = self.engine.own_run(&mut self.tx, &key).await?;
        let is_inside =
            |ancestor| self.peer.as_ref().is_some_and(|peer| peer.lineage.contains(&ancestor));
        match &run.ended {
            Some(why) => refuse(format!("the run {} is over: {why}", run.id)),
            None if run.only.is_some_and(|only| only != this_call) => {
                refuse("that run is for one other call alone")
            }
            None if !run.ancestor.is_none_or(is_inside) => {
                refuse(format!("this process is not part of the run {}", run.id))
            }
            None if !run.asks_for(credential) => {
                refuse(format!("the run {} did not ask for {}", run.id, credential.name))
            }
            None => Ok((run, key)),
        }
    }

    /// Gives the card to wait for, or else leaves the run covering the credential.
    async fn ask_for_run(
        &mut self,
        run: &mut Run,
        vault: &[Credential],
        credential: &Credential,
        outline: String,
    ) -> Attempt<Option<String>> {
        let mut card = match &run.card {
            Some(id) => Some(self.load(id).await?),
            None => None,
        };
        for is_new in [false, true] {
            if is_new {
                let (process, parent) =
                    self.peer.clone().map(|peer| (peer.process, peer.parent)).unzip();
                run.first_call =
                    Some(FirstCall { outline: outline.clone(), process, parent: parent.flatten() });
                let (row, detail) = self
                    .propose(
                        run.action(vault),
                        &Source::gate(Source::VAULT, None),
                        run.session.clone(),
                        None,
                        run,
                    )
                    .await?;
                run.card = Some(row.proposal.id.clone());
                self.tx.update_run(run, self.now).await?;
                card = Some((row, detail));
            }
            let Some((mut row, detail)) = card.take() else { continue };
            let (id, was_awaited) =
                (row.proposal.id.clone(), self.asked.after.as_ref() == Some(&row.proposal.id));
            match row.proposal.state {
                State::Pending => return Ok(Some(id)),
                State::Approved => self.open_run(run, &mut row, detail).await?,
                State::Rejected | State::Refused => self.heed_rejection(run).await?,
                State::Expired | State::Withdrawn if was_awaited => {
                    return Err(row.proposal.wrong_state(NOT_APPROVED).into());
                }
                _ => {}
            }
            if run.covers(credential, self.now) {
                return Ok(None);
            }
        }
        refuse("the run's approval lapsed before it could be used")
    }

    async fn open_run(&mut self, run: &mut Run, row: &mut Row, detail: Detail) -> Attempt<()> {
        let lasts = if run.only.is_some() { Run::LONGEST } else { run.lasts };
        let (action, from) = (detail.action.clone(), row.proposal.decided_at.unwrap_or(self.now));
        self.redeem(row, action.clone(), detail, None).await?;
        let (until, credentials) = (from + lasts, items(&action.params()["credentials"]).to_vec());
        run.grant =
            Some(Grant { by: row.proposal.deciders().unwrap_or_default(), until, credentials });
        let outcome =
            Outcome { why: Some(format!("the run {} is approved", run.id)), ..Outcome::default() };
        self.apply(row, Command::Report { status: Status::Committed, outcome }).await?;
        Ok(self.tx.update_run(run, self.now).await?)
    }

    /// A no stands for the whole run, or an agent could ask until someone gave in.
    async fn heed_rejection(&mut self, run: &mut Run) -> Attempt<()> {
        let Some(id) = run.card.clone() else { return Ok(()) };
        self.tx.flush().await?;
        let card = find(&mut self.tx, &id, None).await?.proposal;
        if !matches!(card.state, State::Rejected | State::Refused) {
            return Ok(());
        }
        let why = format!("its card {id} was {}", card.state);
        self.engine.end_run(&mut self.tx, run, "run_ended", why, self.now).await?;
        Err(card.wrong_state(NOT_APPROVED).into())
    }

    async fn propose(
        &mut self,
        action: Value,
        source: &Source,
        waiter: Option<Session>,
        cover: Option<Cover>,
        run: &Run,
    ) -> Attempt<(Row, Detail)> {
        let (engine, policy) = (self.engine, self.engine.shared.policy.current()?);
        let rationale = self.asked.rationale.as_ref().map(|text| clip(text, 4000));
        let submission = json!({"action": action, "origin": {"agent": run.agent, "run": run.id}, "rationale": rationale});
        let mut prepared =
            engine.prepare(&policy, source, waiter, Submission::try_from(submission)?, None)?;
        prepared.cover = cover;
        let Admitted::New(row, payload) = engine.admit(&mut self.tx, &policy, prepared).await?
        else {
            return Err(
                Error::Unavailable("a call with no key was taken for a retry".into()).into()
            );
        };
        // Policy has only just ruled on it.
        let detail =
            Detail { blocker: None, ..engine.newly(row.proposal.clone(), *payload, &policy)? };
        Ok((*row, detail))
    }

    /// The proposal that the caller says it has waited for.
    async fn awaited(&mut self) -> Attempt<Option<(Row, Detail)>> {
        let Some(id) = self.asked.after.clone() else { return Ok(None) };
        self.load(&id).await.map(Some)
    }

    async fn load(&mut self, id: &str) -> Attempt<(Row, Detail)> {
        let mut row = find(&mut self.tx, id, self.engine.token()).await?;
        if row.proposal.source.gate != Source::VAULT {
            return Err(Invalid(format!("{id} is not a proposal that the vault made")).into());
        }
        self.engine.settle(&mut self.tx, &mut row, self.now).await?;
        let detail = self.engine.detail_of(&mut self.tx, &row).await?;
        Ok((row, detail))
    }

    async fn redeem(
        &mut self,
        row: &mut Row,
        action: Action,
        approved: Detail,
        executor: Option<Session>,
    ) -> Attempt<()> {
        let presented = self.engine.presented(action)?;
        self.apply(row, super::propose::redemption(approved, &presented, executor)).await?;
        match row.proposal.state {
            State::Executing => Ok(()),
            _ => Err(row.proposal.wrong_state("must not run").into()),
        }
    }

    async fn apply(&mut self, row: &mut Row, command: Command) -> Attempt<()> {
        Ok(super::apply(&mut self.tx, row, command, &self.engine.actor, None, self.now).await??)
    }

    /// The call is over, so what it was waiting for goes, and so does a run that was only for it.
    async fn note_refusal(&mut self, why: &str) -> Attempt<()> {
        let (engine, now) = (self.engine, self.now);
        // Only its first words: a story may quote an action, and the event is never purged.
        let why = clip(why.split(": ").next().unwrap_or_default(), 200);
        let run = match &self.asked.run {
            Some(key) => engine.own_run(&mut self.tx, key).await.ok(),
            None => None,
        };
        let awaited = self.awaited().await.ok().flatten().map(|(row, _)| row.proposal);
        let is_own = |card: &Proposal| {
            card.terms.kind != Kind::Run
                && run.as_ref().is_some_and(|run| card.origin.run.as_ref() == Some(&run.id))
        };
        if let Some(card) = awaited.filter(is_own) {
            engine
                .withdraw_if_live(
                    &mut self.tx,
                    &card.id,
                    &format!("its call was refused: {why}"),
                    now,
                )
                .await?;
        }
        let facts = json!({"credential": clip(&self.asked.credential, 64), "why": why});
        self.tx.note(
            &run.as_ref().map_or(super::keep::VAULT.into(), Run::subject),
            "call_refused",
            &engine.actor,
            facts,
            now,
        )?;
        if let Some(mut run) = run.filter(|run| run.only.is_some() && run.ended.is_none()) {
            engine
                .end_run(
                    &mut self.tx,
                    &mut run,
                    "run_ended",
                    "its one call was refused".into(),
                    now,
                )
                .await?;
        }
        Ok(())
    }
}
