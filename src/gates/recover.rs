//! Proposes the inverse of an action that has run, as a new action that a person must approve.

use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::{fs, io};

use anyhow::Result;
use serde_json::Value;

use super::patch::{self, Change, Repository};
use super::tool::{Files, Translation};
use super::{Done, Errand};
use crate::model::Invalid;
use crate::model::kind::Kind;
use crate::model::lifecycle::Refusal;
use crate::model::proposal::{Source, State, Status};
use crate::model::receipt::{Handle, Receipt};
use crate::queue::{self, Detail};

pub async fn recover(errand: Errand<'_>, id: &str) -> Result<Done> {
    let detail = errand.queue.status(id).await?;
    let Detail { proposal, action, .. } = &detail;
    let params = action.params();
    match proposal.outcome.as_ref().and_then(|outcome| outcome.handle.as_ref()) {
        _ if proposal.state != State::Committed => {
            Err(queue::Error::from(proposal.wrong_state("cannot be undone now")).into())
        }
        _ if proposal.purged_at.is_some() => Err(no_inverse(&detail, "its contents were erased")),
        // Its files are on the proposer's host, and paths that look the same here are not them.
        _ if proposal
            .vantage
            .as_ref()
            .is_some_and(|vantage| proposal.token.as_ref() != Some(&vantage.you)) =>
        {
            Err(no_inverse(
                &detail,
                &format!("only {} can recover it, on the host where it ran", proposal.proposer),
            ))
        }
        _ if params.get(super::tool::withheld::PARAM).is_some() => {
            Err(no_inverse(&detail, "the file may hold secrets, so its old content was not stored"))
        }
        Some(Handle::Commit { commit, parent }) => {
            let repository =
                Repository::around(Path::new(params["repository"].as_str().unwrap_or_default()))
                    .await?;
            let branch = action.json()["preconditions"]["branch"].as_str().unwrap_or_default();
            if branch != "HEAD"
                && repository.branch().await? != branch
                && repository.commit_named(branch).await.is_ok()
            {
                return Err(Invalid(format!(
                    "{} was committed on {branch}; check that out first",
                    proposal.id
                ))
                .into());
            }
            let subject =
                params["message"].as_str().unwrap_or_default().lines().next().unwrap_or_default();
            let message = format!("Revert \"{subject}\"\n\nThis reverts commit {commit}.");
            let patch = repository.inverse(commit, parent).await?;
            patch::commit(
                errand,
                &repository,
                Change { patch, message, base: None, recovers: Some(proposal.id.clone()) },
            )
            .await
        }
        Some(Handle::State { before }) => Err(no_inverse(
            &detail,
            &format!(
                "an apply cannot be taken back. Change the configuration, and plan again; the state before it was {before}"
            ),
        )),
        None if proposal.may_have_inverse() && params.get("before").is_some() => {
            restore(errand, &detail).await
        }
        None => {
            let claimed = action
                .recovery()
                .and_then(|(_, how)| how)
                .map(|how| format!(". The agent said: {how:?}"));
            let by_policy = proposal
                .terms
                .rollback
                .as_ref()
                .map(|rollback| format!(". Policy says: {rollback}"));
            Err(no_inverse(
                &detail,
                &format!(
                    "none is known for {}{}",
                    proposal.action_type,
                    by_policy.or(claimed).unwrap_or_default()
                ),
            ))
        }
    }
}

fn no_inverse(detail: &Detail, why: &str) -> anyhow::Error {
    queue::Error::from(Refusal::NoInverse { id: detail.proposal.id.clone(), why: why.into() })
        .into()
}

/// Puts a written file back, if it still holds what was written.
async fn restore(errand: Errand<'_>, detail: &Detail) -> Result<Done> {
    let (params, mut files) = (detail.action.params(), Files::default());
    let file = files.read(Path::new("/"), params["path"].as_str().unwrap_or_default())?;
    if file.as_text().ok() != Some(params["after"].as_str()) {
        return Err(no_inverse(
            detail,
            &format!(
                "{} has changed since, and that would be lost; recover the later changes first",
                file.path
            ),
        ));
    }
    let inverse = Translation::new(Kind::FileWrite, file.written(params["before"].as_str()), files);
    let action = inverse.action(Kind::FileWrite.name(), &super::host());
    let (queue, source) = (
        errand.queue,
        Source { recovers: Some(detail.proposal.id.clone()), ..Source::gate("recover", None) },
    );
    let grant = errand.obtain(source, action, || async { inverse.files.measure() }).await?;
    let receipt = match put_back(Path::new(&file.path), params) {
        Ok(()) => Receipt::saying(Status::Committed, format!("{} is as it was", file.path)),
        Err(error) => Receipt::saying(Status::Failed, format!("{}: {error}", file.path)),
    };
    Ok(grant.report(queue, receipt).await)
}

fn put_back(path: &Path, written: &Value) -> io::Result<()> {
    let Some(content) = written["before"].as_str() else {
        return fs::remove_file(path).and_then(|()| crate::durable::sync_folder_of(path));
    };
    crate::durable::replace(path, content)?;
    let mode = written["old_mode"].as_str().and_then(|mode| u32::from_str_radix(mode, 8).ok());
    mode.filter(|_| written["after"].is_null())
        .map_or(Ok(()), |mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)))
}
