//! The gate for a git patch: it commits exactly the approved one, on the revision that was reviewed.

mod repository;

use anyhow::Result;
use serde_json::{Map, json};

pub use self::repository::Repository;
use super::{Done, Errand, Grant, Measured, exact_text};
use crate::analysis::listed;
use crate::model::kind::patch_text;
use crate::model::proposal::{Source, Status};
use crate::model::receipt::{Handle, Receipt};
use crate::model::{Invalid, clip};

pub struct Change {
    pub patch: String,
    pub message: String,
    /// The revision that it must be made on.
    pub base: Option<String>,
    pub recovers: Option<String>,
}

pub async fn commit(errand: Errand<'_>, repository: &Repository, change: Change) -> Result<Done> {
    let preconditions = head(repository).await?;
    let base = preconditions["base_revision"].as_str().unwrap_or_default();
    if let Some(wanted) = &change.base
        && !repository.commit_named(wanted).await.is_ok_and(|named| named == base)
    {
        return Err(Invalid(format!(
            "HEAD is {base}, not {wanted}; check that out, or make the patch again"
        ))
        .into());
    }
    let identity = repository.output(&["var", "GIT_COMMITTER_IDENT"]).await;
    identity.map_err(|_| {
        Invalid("git has no name to commit under; set user.name and user.email".into())
    })?;
    // A keyed retry of a patch that is already in must get as far as the queue's answer.
    if errand.asker.key.is_none() {
        repository.prepare(base, &change.patch).await?;
    }
    let action = json!({
        "type": "repo.patch",
        "target": {"system": clip(&repository.0.file_name().unwrap_or_default().to_string_lossy(), 60)},
        "params": {"patch": change.patch, "message": change.message, "repository": exact_text(&repository.0)?},
        "preconditions": preconditions,
        "recovery": {"mode": "compensate", "how": "`yeanay recover` proposes the reverse patch"},
    });
    let source = Source {
        editable: vec!["/patch".into(), "/message".into()],
        recovers: change.recovers,
        ..Source::gate("patch", None)
    };
    let queue = errand.queue;
    let grant = errand.obtain(source, action, || head(repository)).await?;
    let receipt = perform(repository, &grant).await.unwrap_or_else(|error| {
        Receipt::saying(Status::Failed, format!("nothing was committed: {error}"))
    });
    Ok(grant.report(queue, receipt).await)
}

async fn head(repository: &Repository) -> Measured {
    let unreadable = |error| Invalid(format!("the repository has no commit to build on ({error})"));
    let (revision, branch) = (
        repository.commit_named("HEAD").await.map_err(unreadable)?,
        repository.branch().await.map_err(unreadable)?,
    );
    Ok(Map::from_iter([
        ("base_revision".into(), revision.into()),
        ("branch".into(), branch.into()),
    ]))
}

async fn perform(repository: &Repository, Grant { action, .. }: &Grant) -> Result<Receipt> {
    let [parent, branch] = ["base_revision", "branch"]
        .map(|name| action.json()["preconditions"][name].as_str().unwrap_or_default());
    let prepared = repository.prepare(parent, patch_text(action.params())).await?;
    let commit = repository
        .commit(&prepared, branch, action.params()["message"].as_str().unwrap_or_default())
        .await?;
    let remark = match repository.follow(&prepared).await {
        Ok(own) if own.is_empty() => String::new(),
        Ok(own) => format!(
            "; the work tree's own version was kept of {}",
            listed(own.iter().map(|path| path.display().to_string()))
        ),
        Err(error) => format!(
            "; the index did not follow, so run `git reset` before your next commit ({error})"
        ),
    };
    let receipt = Receipt::saying(Status::Committed, format!("commit {commit}{remark}"));
    Ok(Receipt { handle: Some(Handle::Commit { commit, parent: parent.to_owned() }), ..receipt })
}
