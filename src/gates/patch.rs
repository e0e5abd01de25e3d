//! The gate for a git patch: it commits exactly the approved one, on the revision that was reviewed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::git::{git, git_bytes, git_output};
use super::{Done, Errand, Grant};
use crate::model::Invalid;
use crate::model::kind::patch_text;
use crate::model::proposal::{Source, Status};
use crate::model::receipt::{Handle, Receipt};

pub struct Repository(PathBuf);

pub struct Change {
    pub patch: String,
    pub message: String,
    /// The revision that it must be made on.
    pub base: Option<String>,
    pub recovers: Option<String>,
}

impl Repository {
    /// The top of the work tree, since from a folder within it git skips what lies outside that.
    pub async fn around(folder: &Path) -> Result<Self, Invalid> {
        let top = git_output(git(folder).args(["rev-parse", "--show-toplevel"])).await;
        top.map(|top| Self(top.into())).map_err(|error| {
            Invalid(format!("{} is not in a git work tree ({error})", folder.display()))
        })
    }

    async fn output(&self, arguments: &[&str]) -> Result<String> {
        git_output(git(&self.0).args(arguments)).await
    }

    async fn head(&self) -> Result<Map<String, Value>> {
        let revision = self.output(&["rev-parse", "--verify", "HEAD^{commit}"]).await?;
        let branch = self.output(&["rev-parse", "--symbolic-full-name", "HEAD"]).await?;
        Ok(Map::from_iter([
            ("base_revision".into(), revision.into()),
            ("branch".into(), branch.into()),
        ]))
    }

    /// The patch that takes a commit back.
    pub async fn inverse(&self, commit: &str, parent: &str) -> Result<String> {
        let options = [
            "diff-tree",
            "--patch",
            "--binary",
            "--no-renames",
            "--src-prefix=a/",
            "--dst-prefix=b/",
            "--end-of-options",
        ];
        Ok(String::from_utf8(git_bytes(git(&self.0).args(options).args([commit, parent])).await?)?)
    }

    /// The tree of `base` with the patch, made in an index of its own. With `dry_run`, only whether it applies.
    async fn patched(&self, base: &str, patch: &str, dry_run: bool) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let (index, file) = (scratch.path().join("index"), scratch.path().join("patch"));
        std::fs::write(&file, patch)?;
        let git = || {
            let mut git = git(&self.0);
            git.env("GIT_INDEX_FILE", &index);
            git
        };
        git_output(git().args(["read-tree", base])).await?;
        let apply = ["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"];
        git_output(git().args(apply).args(dry_run.then_some("--check")).arg(&file)).await?;
        if dry_run { Ok(String::new()) } else { git_output(git().arg("write-tree")).await }
    }

    pub async fn commit(&self, errand: Errand<'_>, change: Change) -> Result<Done> {
        let invalid = |what: &str, error: anyhow::Error| Invalid(format!("{what} ({error})"));
        let head = self
            .head()
            .await
            .map_err(|error| invalid("the repository has no commit to build on", error))?;
        let base = head["base_revision"].as_str().unwrap_or_default();
        if let Some(wanted) = &change.base {
            let named = self
                .output(&[
                    "rev-parse",
                    "--verify",
                    "--end-of-options",
                    &format!("{wanted}^{{commit}}"),
                ])
                .await;
            if !named.is_ok_and(|named| named == base) {
                return Err(Invalid(format!(
                    "HEAD is {base}, not {wanted}; check that out, or make the patch again"
                ))
                .into());
            }
        }
        self.output(&["var", "GIT_COMMITTER_IDENT"]).await.map_err(|_| {
            Invalid("git has no name to commit under; set user.name and user.email".into())
        })?;
        // A keyed retry of a patch that is already in must get as far as the queue's answer.
        if errand.asker.key.is_none() {
            self.patched(base, &change.patch, true)
                .await
                .map_err(|error| invalid("the patch does not apply to HEAD", error))?;
        }
        let action = json!({
            "type": "repo.patch",
            "target": {"system": crate::model::clip(&self.0.file_name().unwrap_or_default().to_string_lossy(), 60)},
            "params": {"patch": change.patch, "message": change.message, "repository": super::exact_text(&self.0)?},
            "preconditions": head,
            "recovery": {"mode": "compensate", "how": "`yeanay recover` proposes the reverse patch"},
        });
        let source = Source {
            editable: vec!["/patch".into(), "/message".into()],
            recovers: change.recovers,
            ..Source::gate("patch", None)
        };
        let queue = errand.queue;
        let grant = errand
            .obtain(source, action, || async {
                self.head().await.map_err(|error| invalid("HEAD cannot be read", error))
            })
            .await?;
        let receipt = self.perform(&grant).await.unwrap_or_else(|error| {
            Receipt::saying(Status::Failed, format!("nothing was committed: {error}"))
        });
        Ok(grant.report(queue, receipt).await)
    }

    async fn perform(&self, Grant { action, .. }: &Grant) -> Result<Receipt> {
        let [parent, branch] = ["base_revision", "branch"]
            .map(|name| action.json()["preconditions"][name].as_str().unwrap_or_default());
        let message = action.params()["message"].as_str().unwrap_or_default();
        let tree = self.patched(parent, patch_text(action.params()), false).await?;
        let commit = self.output(&["commit-tree", "-p", parent, "-m", message, &tree]).await?;
        // This moves the branch only if it is still at the parent.
        self.output(&["update-ref", "-m", "yeanay patch", branch, &commit, parent]).await?;
        let _ = self.output(&["update-index", "-q", "--refresh"]).await;
        // Git refuses either step rather than lose a local change.
        let checkout = if self.output(&["read-tree", "-m", "-u", parent, &commit]).await.is_ok() {
            ""
        } else if self.output(&["read-tree", "-m", "-i", parent, &commit]).await.is_ok() {
            "; the work tree had changes to its files, and was left as it was"
        } else {
            "; the index had other changes to its files, so it and the work tree were left as they were"
        };
        let receipt = Receipt::saying(Status::Committed, format!("commit {commit}{checkout}"));
        Ok(Receipt {
            handle: Some(Handle::Commit { commit, parent: parent.to_owned() }),
            ..receipt
        })
    }
}
