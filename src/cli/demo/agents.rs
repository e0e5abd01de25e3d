//! The sample agents. Each proposes one action through a gate and performs it only if approved.

use anyhow::Result;
use ed25519_dalek::SigningKey;
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::scratch::Scratch;
use crate::gates::check::Checker;
use crate::gates::run::{self, Request, Setting};
use crate::gates::{Asker, ask, file_state, measured};
use crate::model::proposal::{Source, Status};
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::queue::{Detail, Engine, Propose as _};

/// Returns once every sample is in the queue, so that the console opens on the most urgent.
/// An agent that is rejected, or whose proposal expires, just stops: the history says why.
pub async fn start(
    queue: &Engine,
    scratch: &Scratch,
    key: &SigningKey,
) -> Result<JoinSet<Result<()>>> {
    let (queue, mut agents) = (queue.acting_as("demo-agent"), JoinSet::new());
    let (waiting, mut heard) = mpsc::unbounded_channel();
    agents.spawn(clean_up(queue.clone(), scratch.clone(), waiting));
    heard.recv().await;
    for sample in serde_json::from_str::<Vec<Value>>(include_str!("samples.json"))? {
        let submission = Submission::try_from(sample)?;
        let is_patch = submission.action.type_name() == "repo.patch";
        let (proposed, id) = oneshot::channel();
        agents.spawn(act(queue.clone(), scratch.clone(), submission, proposed));
        // A sample that policy approves by itself never waits, and so sends no id.
        if let Some(id) = id.await.ok().filter(|_| is_patch) {
            agents.spawn(attest(queue.clone(), scratch.clone(), key.clone(), id));
        }
    }
    Ok(agents)
}

async fn clean_up(
    queue: Engine,
    scratch: Scratch,
    waiting: mpsc::UnboundedSender<()>,
) -> Result<()> {
    let tell = |_: &str| {
        let _ = waiting.send(());
    };
    let request = Request {
        asker: Asker {
            agent: Some("demo-ops".into()),
            rationale: Some("Checking disk usage.".into()),
            ..Asker::default()
        },
        argv: ["sh", "-c", "du -sh build > usage.log && rm -rf build"].map(String::from).into(),
        ..Request::default()
    };
    run::run(&queue, request, Setting { folder: &scratch.path, attached: false, tell: &tell })
        .await?;
    Ok(())
}

async fn act(
    queue: Engine,
    scratch: Scratch,
    submission: Submission,
    proposed: oneshot::Sender<String>,
) -> Result<()> {
    let source = Source { executes: true, ..Source::external("demo") };
    let action = submission.action.clone();
    let measure = || {
        let mut measured = Map::new();
        if let Some(path) = action.params()["path"].as_str() {
            measured.insert(format!("file:{path}"), file_state(&scratch.path.join(path))?);
        }
        if let Some(base) = scratch.base.as_deref().filter(|_| action.type_name() == "repo.patch") {
            measured.insert("base_revision".into(), base.into());
        }
        Ok(measured)
    };
    let submission =
        Submission { action: measured(action.json().clone(), measure()?)?, ..submission };
    let waiting = |detail: &Detail| drop(proposed.send(detail.proposal.id.clone()));
    let grant = ask(&queue, &source, submission, waiting, std::future::pending()).await?;
    grant.redeem(&queue, async { measure() }).await?;
    let receipt = match scratch.perform(grant.id(), &grant.action).await {
        Ok(done) => Receipt::saying(Status::Committed, done),
        Err(error) => Receipt::saying(Status::Failed, error.to_string()),
    };
    queue.report(grant.id(), receipt).await?;
    Ok(())
}

async fn attest(queue: Engine, scratch: Scratch, key: SigningKey, id: String) -> Result<()> {
    let argv = ["git", "diff", "--cached", "--check"].map(String::from).into();
    let checker = Checker {
        passed_on: Vec::new(),
        name: "no-conflict-markers".into(),
        key,
        argv,
        folder: scratch.path,
        echo: false,
    };
    checker.attest(&queue, &id, true, |_, _| {}).await
}
