//! Gates stand between an agent and an action: they propose it, wait, and act only on a redeemed approval.

pub mod check;
pub mod run;

use std::path::Path;
use std::{fs, io};

use serde_json::{Map, Value};

use crate::model::Invalid;
use crate::model::action::Action;
use crate::model::digest::{Digest, Hasher};
use crate::model::proposal::{Source, State};
use crate::model::secrets;
use crate::model::submission::Submission;
use crate::model::time::Time;
use crate::queue::{Detail, Error, Propose, Result, now};

/// The right to perform one action, once. Its holder must report what came of it.
#[derive(Debug)]
pub struct Grant {
    pub approved: Detail,
    /// What to perform: the approved revision, with the gate's own secrets in place of masks.
    pub action: Action,
}

/// Measures an action's preconditions as they are now.
pub type Measure<'a> = &'a (dyn Fn() -> std::result::Result<Map<String, Value>, Invalid> + Sync);

/// The flow that every gate shares. Any error means that nothing may run.
///
/// `waiting` is told of a proposal that needs a person. If `cancelled` ends first, with its
/// reason, the proposal is withdrawn.
pub async fn obtain(
    queue: &dyn Propose,
    source: &Source,
    submission: Submission,
    measure: Measure<'_>,
    waiting: impl FnOnce(&Detail),
    cancelled: impl Future<Output = String>,
) -> Result<Grant> {
    let own = measured(submission.action.into_json(), measure)?;
    let mut answers =
        queue.propose(source, vec![Submission { action: own.clone(), ..submission }], true).await?;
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
    let mut json = approved.action.json().clone();
    secrets::unmask(&mut json, own.json());
    let action = measured(json, measure)?;
    queue.redeem(id, action.clone(), true).await?;
    Ok(Grant { approved, action })
}

async fn until(deadline: Option<Time>) {
    match deadline {
        Some(deadline) => tokio::time::sleep((deadline - now()).duration()).await,
        None => std::future::pending().await,
    }
}

fn measured(mut action: Value, measure: Measure) -> Result<Action> {
    let preconditions = measure()?;
    if !preconditions.is_empty() {
        action["preconditions"] = preconditions.into();
    }
    Ok(action.try_into()?)
}

/// A precondition's value for a file: its digest, or `absent`.
pub fn file_state(path: &Path) -> std::result::Result<Value, Invalid> {
    match digest_of_file(path) {
        Ok(digest) => Ok(digest.to_string().into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok("absent".into()),
        Err(error) => Err(Invalid(format!("{} cannot be measured: {error}", path.display()))),
    }
}

fn digest_of_file(path: &Path) -> io::Result<Digest> {
    // A pipe or device might never end.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut hasher = Hasher::default();
    io::copy(&mut fs::File::open(path)?, &mut hasher)?;
    Ok(hasher.finish())
}

/// As a shell reports it: 128 plus the number of a fatal signal.
fn exit_code(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| {
        128 + std::os::unix::process::ExitStatusExt::signal(&status).unwrap_or(0)
    })
}
