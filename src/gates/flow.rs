//! Propose, wait, redeem and report: the steps that every gate takes.

use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::tool;
use crate::card;
use crate::model::action::Action;
use crate::model::proposal::{Source, State};
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::model::time::{Period, Time};
use crate::model::{Invalid, secrets};
use crate::queue::{Detail, Error, Propose, Result, now};

/// An approval that has yet to be used. Once it is redeemed, its holder must report what came of it.
#[derive(Debug)]
pub struct Grant {
    pub approved: Detail,
    /// What to perform: the approved revision, with the gate's own secrets in place of masks.
    pub action: Action,
}

/// An action's preconditions as they are now.
pub type Measured = std::result::Result<Map<String, Value>, Invalid>;

// Who is asking, for the gates that are commands. As a doc comment, this would replace their help.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Asker {
    /// Act at most once for this key, however often it is retried
    #[arg(long)]
    pub key: Option<String>,
    /// The agent's name, shown as its claim
    #[arg(long, env = "YEANAY_AGENT")]
    pub agent: Option<String>,
    /// The agent's run, which links repeats of one action
    #[arg(long, env = "YEANAY_RUN")]
    pub run: Option<String>,
    /// Why the agent wants this, shown as its claim
    #[arg(long, value_name = "TEXT")]
    pub rationale: Option<String>,
    /// Give up sooner than policy's expiry, such as 90s or 5m
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Period>,
}

/// What a gate that performs its own action needs from its caller.
pub struct Errand<'a> {
    pub queue: &'a dyn Propose,
    pub asker: Asker,
    /// Told of a proposal that needs a person.
    pub waiting: &'a (dyn Fn(&Detail) + Sync),
    /// Gives the reason to stop waiting.
    pub cancelled: BoxFuture<'a, String>,
}

impl Errand<'_> {
    /// Proposes, waits and redeems. Any error means that nothing may run.
    pub(super) async fn obtain<F: Future<Output = Measured>>(
        self,
        source: Source,
        mut action: Value,
        measure: impl Fn() -> F,
    ) -> Result<Grant> {
        let Asker { key, agent, run, rationale, timeout } = self.asker;
        let source = Source { gives_up_at: timeout.map(|timeout| now() + timeout), ..source };
        if action.get("preconditions").is_none() {
            action = measured(action, measure().await?)?.into_json();
        }
        let submission = json!({"action": action, "key": key, "origin": {"agent": agent, "run": run}, "rationale": rationale});
        let grant =
            ask(self.queue, &source, submission.try_into()?, self.waiting, self.cancelled).await?;
        grant.redeem(self.queue, measure()).await?;
        Ok(grant)
    }
}

/// The flow that every gate shares, up to the approval. If `cancelled` ends first, with its
/// reason, the proposal is withdrawn.
pub async fn ask(
    queue: &dyn Propose,
    source: &Source,
    submission: Submission,
    waiting: impl FnOnce(&Detail),
    cancelled: impl Future<Output = String>,
) -> Result<Grant> {
    let own = submission.action.clone();
    let mut answers = queue.propose(source, vec![submission], true).await?;
    let proposed =
        answers.pop().ok_or_else(|| Error::Unavailable("the queue gave no answer".into()))??;
    let id = &proposed.proposal.id;
    let is_pending = proposed.proposal.state == State::Pending;
    if is_pending {
        waiting(&proposed);
    }
    let decided =
        async { if is_pending { queue.wait(id, None).await } else { Ok(proposed.clone()) } };
    let approved = tokio::select! {
        biased;
        why = cancelled => return Err(queue.withdraw(id, &why).await?.wrong_state("was cancelled").into()),
        decided = decided => decided?,
        // A retry may be waiting on a proposal whose deadline is another process's.
        () = until(source.gives_up_at) => return Err(queue.status(id).await?.proposal.wrong_state("reached the timeout").into()),
    };
    let proposal = &approved.proposal;
    match proposal.state {
        State::Approved => {}
        State::Executing if proposal.starts_at_once() => {}
        _ if proposal.has_started() => {
            return Err(proposal.wrong_state("has used its approval").into());
        }
        _ => return Err(proposal.wrong_state("was not approved").into()),
    }
    let mut json = approved.action.json().clone();
    secrets::unmask(&mut json, own.json());
    Ok(Grant { approved, action: json.try_into()? })
}

impl Grant {
    pub fn id(&self) -> &str {
        &self.approved.proposal.id
    }

    /// Measures the preconditions again, and uses the approval up. Act only on `Ok`.
    pub async fn redeem(
        &self,
        queue: &dyn Propose,
        measure: impl Future<Output = Measured>,
    ) -> Result<()> {
        let proposal = &self.approved.proposal;
        if !proposal.starts_at_once() {
            let action = measured(self.action.json().clone(), measure.await?)?;
            queue.redeem(self.id(), action, proposal.source.call.is_none()).await?;
        }
        Ok(())
    }

    /// For an edit that the agent's tool cannot take: nothing runs, and its model gets the text.
    pub(super) async fn hand_back(&self, queue: &dyn Propose) -> Error {
        let text = tool::edited_text(self.approved.proposal.terms.kind, self.action.params());
        let handed_back = Invalid(format!(
            "the reviewer edited it in a way that this tool cannot take. Make this change instead:\n{text}"
        ));
        let withdrawn = queue
            .withdraw(self.id(), "the agent cannot take this edit, so its model was given the text")
            .await;
        withdrawn.err().unwrap_or(handed_back.into())
    }

    /// Failing to record it must not read as "did not run", or the caller would run it again.
    pub async fn report(&self, queue: &dyn Propose, receipt: Receipt) -> Done {
        let unrecorded = queue.report(self.id(), receipt.clone()).await.err().map(|error| {
            format!(
                "the result ({}) could not be recorded, so {} will show as unknown: {error}",
                receipt.status,
                self.id()
            )
        });
        Done { id: self.id().to_owned(), receipt, unrecorded }
    }
}

/// What came of an action that a gate began.
#[derive(Debug)]
pub struct Done {
    pub id: String,
    pub receipt: Receipt,
    pub unrecorded: Option<String>,
}

/// For its proposer, if nobody who is asked is at work.
pub fn off_duty_words(proposed: &Detail) -> Option<String> {
    card::team::off_duty(
        proposed.team.as_ref()?,
        &proposed.proposal,
        &card::clock::Clock::local(now()),
    )
}

async fn until(deadline: Option<Time>) {
    match deadline {
        Some(deadline) => tokio::time::sleep((deadline - now()).duration()).await,
        None => std::future::pending().await,
    }
}

pub fn measured(mut action: Value, preconditions: Map<String, Value>) -> Result<Action> {
    if !preconditions.is_empty() {
        action["preconditions"] = preconditions.into();
    }
    Ok(action.try_into()?)
}
