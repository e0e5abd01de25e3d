//! The proposer's and the attester's side of the engine.

use async_trait::async_trait;
use serde_json::Value;

use super::intake::Admitted;
use super::{Attempt, Engine, Locked, find, off_thread};
use crate::model::action::Action;
use crate::model::attestation::Envelope;
use crate::model::checks::Evidence;
use crate::model::digest::Digest;
use crate::model::json::MAX_BYTES;
use crate::model::lifecycle::Command;
use crate::model::proposal::{Mismatch, Outcome, Proposal, Session, Source, State, Status};
use crate::model::receipt::{Receipt, Spread};
use crate::model::submission::Submission;
use crate::model::{Invalid, clip, edit, secrets};
use crate::queue::{Attest, Detail, Propose, Result, now};
use crate::store::{Lookup, Payload};

/// Free text in a proposal's record is read by every list, so it is kept short.
const MAX_DETAIL_CHARS: usize = 2000;

impl Engine {
    /// An executor's action, in the form that its approval was given to.
    pub(super) fn presented(&self, action: Action) -> Attempt<Action> {
        Ok(self.shared.policy.current()?.canonical(action, self.shared.store.mask_key())?.action)
    }

    async fn session_if(&self, hold: bool) -> Attempt<Option<Session>> {
        Ok(if hold { Some(self.holding_session().await?) } else { None })
    }
}

#[async_trait]
impl Propose for Engine {
    async fn propose(
        &self,
        source: &Source,
        submissions: Vec<Submission>,
        hold: bool,
    ) -> Result<Vec<Result<Detail>>> {
        let policy = self.shared.policy.current()?;
        let prepared = self.attempt(async {
            let (waiter, mut source) = (self.session_if(hold).await?, source.clone());
            if let Some(id) = &mut source.recovers {
                let undone = self.read(id).await?.1.proposal;
                self.expect_own(&undone, "recover")?;
                *id = undone.id;
            }
            let is_alone = self.role.is_none() && source.gate == Source::HOOK;
            let (engine, rules) = (self.clone(), policy.clone());
            let prepare =
                move |submission| engine.prepare(&rules, &source, waiter.clone(), submission, None);
            // A hook's process has nothing else to do, and starting a thread would be felt.
            let prepare_all = move || submissions.into_iter().map(prepare).collect();
            if is_alone { Ok(prepare_all()) } else { off_thread(prepare_all).await }
        });
        let (mut answers, mut retried_bytes) = (Vec::new(), 0);
        for admitted in self.arrive(policy.clone(), prepared.await?).await? {
            answers.push(match admitted {
                Ok(Admitted::New(row, payload)) => self.newly(row.proposal, *payload, &policy),
                Ok(Admitted::Retry(id, _)) if retried_bytes > MAX_BYTES => {
                    Err(Invalid(format!("it is a retry of {id}; send fewer large retries at once"))
                        .into())
                }
                Ok(Admitted::Retry(id, bytes)) => {
                    retried_bytes += bytes;
                    self.status(&id).await
                }
                Err(invalid) => Err(invalid),
            });
        }
        Ok(answers)
    }

    async fn status(&self, id: &str) -> Result<Detail> {
        Ok(Detail { note: None, ..self.attempt(self.whole(id)).await? })
    }

    async fn wait(&self, id: &str, unless_still: Option<Digest>) -> Result<Detail> {
        self.attempt(async {
            let mut wakes = self.shared.presence.wakes(&self.shared.store).await?;
            loop {
                let (_, row) = self.read(id).await?;
                if !row.proposal.keeps_waiting(unless_still) {
                    return Ok(());
                }
                super::upkeep::pause(&mut wakes, row.proposal.lapses_at).await;
            }
        })
        .await?;
        self.status(id).await
    }

    async fn withdraw(&self, id: &str, why: &str) -> Result<Proposal> {
        self.attempt(async {
            let locked = self.lock(id).await?;
            self.expect_own_or_admin(&locked.row.proposal, "withdraw")?;
            self.conclude(locked, Command::Withdraw { why: clip(why, MAX_DETAIL_CHARS) }, None)
                .await
        })
        .await
    }

    async fn redeem(&self, id: &str, action: Action, hold: bool) -> Result<Proposal> {
        let proposal = self.attempt(async {
            let presented = self.presented(action)?;
            let executor = self.session_if(hold).await?;
            let mut locked = self.lock(id).await?;
            self.expect_own(&locked.row.proposal, "redeem")?;
            self.expect_not_the_vaults(&locked.row.proposal)?;
            let approved = self.detail_of(&mut locked.tx, &locked.row).await?;
            self.conclude(locked, redemption(approved, &presented, executor), None).await
        });
        match proposal.await? {
            proposal if proposal.state == State::Executing => Ok(proposal),
            stale => Err(stale.wrong_state("must not run").into()),
        }
    }

    async fn report(&self, id: &str, receipt: Receipt) -> Result<Proposal> {
        self.attempt(async {
            let Receipt { status, detail, exit_code, handle, mut results, goes_on } = receipt;
            let mut locked = self.lock(id).await?;
            self.expect_own_or_admin(&locked.row.proposal, "report on")?;
            self.expect_not_the_vaults(&locked.row.proposal)?;
            if serde_json::json!(handle).to_string().len() > 1000 {
                return Err(Invalid(
                    "the handle is too long to be a commit or a state's version".into(),
                )
                .into());
            }
            if goes_on
                && (locked.row.proposal.bytes > 2 * MAX_BYTES || locked.row.proposal.version > 1000)
            {
                return Err(
                    Invalid("it has had too many attempts; report its result".into()).into()
                );
            }
            let mut outcome = Outcome {
                detail: detail.map(|detail| clip(&detail, MAX_DETAIL_CHARS)),
                exit_code,
                handle,
                ..Outcome::default()
            };
            if locked.row.proposal.purged_at.is_some() {
                // A late report must not bring contents back.
                (outcome, results) = (Outcome { exit_code, ..Outcome::default() }, Vec::new());
            } else if !results.is_empty() || !locked.row.proposal.source.executes {
                results.iter_mut().for_each(|result| {
                    result.detail =
                        result.detail.as_ref().map(|detail| clip(detail, MAX_DETAIL_CHARS))
                });
                outcome.targets =
                    Spread::of(&self.detail_of(&mut locked.tx, &locked.row).await?, &results)?;
            }
            let proposal = &locked.row.proposal;
            let undoes = status == Status::Committed
                && !goes_on
                && matches!(proposal.state, State::Executing | State::Unknown);
            if let Some(undone) = proposal.source.recovers.clone().filter(|_| undoes) {
                let mut row = find(&mut locked.tx, &undone, None).await?;
                let recover = Command::Recover { by: proposal.id.clone() };
                // If another recovery got there first, this one's own result must still be recorded.
                let _ =
                    super::apply(&mut locked.tx, &mut row, recover, &self.actor, None, locked.now)
                        .await?;
            }
            let command = if goes_on {
                Command::Attempt { status, outcome }
            } else {
                Command::Report { status, outcome }
            };
            self.conclude(
                locked,
                command,
                (!results.is_empty()).then(|| Payload { results, ..Payload::default() }),
            )
            .await
        })
        .await
    }

    async fn type_of_command(&self, script: &str) -> Result<String> {
        Ok(self.shared.policy.current()?.type_of_command(script).to_owned())
    }

    async fn link(&self, id: &str, call: Digest) -> Result<()> {
        self.attempt(async {
            let Locked { mut tx, row, .. } = self.lock(id).await?;
            self.expect_own(&row.proposal, "name")?;
            tx.file_under(row.cursor.seq, [Lookup::Call { token: self.token(), call }]);
            self.commit(tx).await
        })
        .await
    }

    async fn take(&self, call: Digest) -> Result<Option<Detail>> {
        let taken = self.attempt(async {
            let mut tx = self.shared.store.write().await?;
            let name = Lookup::Call { token: self.token(), call };
            let [seq] = tx.look_up([Some(name)]).await?;
            let Some(proposal) = self.settled(&mut tx, seq, now()).await? else { return Ok(None) };
            tx.unfile(name).await?;
            self.commit(tx).await?;
            Ok(Some(proposal))
        });
        match taken.await?.filter(|taken| matches!(taken.state, State::Executing | State::Unknown))
        {
            Some(proposal) => self.status(&proposal.id).await.map(Some),
            None => Ok(None),
        }
    }
}

#[async_trait]
impl Attest for Engine {
    async fn attach(&self, id: &str, envelope: Envelope) -> Result<Detail> {
        envelope.check_size()?;
        let payload = Payload { checks: vec![Evidence::Signed(envelope)], ..Payload::default() };
        self.change(id, Command::Attach, Some(payload)).await?;
        self.status(id).await
    }
}

pub(super) fn redemption(
    approved: Detail,
    presented: &Action,
    executor: Option<Session>,
) -> Command {
    let differences = mismatches(&approved.action, presented);
    Command::Redeem {
        presented: presented.digest(),
        differences,
        executor,
        blocker: approved.blocker,
    }
}

fn mismatches(approved: &Action, presented: &Action) -> Vec<Mismatch> {
    const MOST: usize = 20;
    let shown = |value: Option<Value>| match value {
        None => "absent".to_owned(),
        Some(value) if secrets::is_mask(&value) => "a masked secret".to_owned(),
        Some(value) => clip(&value.to_string(), 120),
    };
    let changes = edit::differences(approved.json(), presented.json()).into_iter().take(MOST);
    changes
        .map(|change| Mismatch {
            pointer: clip(&change.pointer, 200),
            approved: shown(change.old),
            presented: shown(change.new),
        })
        .collect()
}
