//! Commits a patch by itself, and brings index and work tree along without losing anything in them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tokio::process::Command;

use crate::gates::git::{git, git_bytes, git_output};
use crate::model::Invalid;

type Paths = BTreeSet<PathBuf>;

const NAMES: [&str; 3] = ["-z", "--name-only", "--no-renames"];

pub struct Repository(pub PathBuf);

/// A patch that applies, as the tree that it makes of its parent.
pub struct Prepared {
    parent: String,
    tree: String,
    touched: Paths,
}

/// A commit's files in an index of their own, which has none of the user's staged work or flags.
struct Scratch<'a> {
    top: &'a Path,
    folder: tempfile::TempDir,
}

async fn names(git: &mut Command) -> Result<Paths> {
    let listed = git_bytes(git).await?;
    Ok(listed
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect())
}

/// Runs git on the paths, as many at a time as a command line holds, and gives the names that it prints.
async fn on_each(git: impl Fn() -> Command, arguments: &[&str], paths: &Paths) -> Result<Paths> {
    let mut printed = Paths::new();
    for some in Vec::from_iter(paths).chunks(200) {
        printed.extend(
            names(git().arg("--literal-pathspecs").args(arguments).arg("--").args(some)).await?,
        );
    }
    Ok(printed)
}

impl Scratch<'_> {
    fn git(&self) -> Command {
        let mut git = git(self.top);
        git.env("GIT_INDEX_FILE", self.folder.path().join("index"));
        git
    }

    /// Those of the paths at which the work tree has something else, be it an ignored file.
    async fn differing(&self, paths: &Paths) -> Result<Paths> {
        let changed = on_each(
            || self.git(),
            &[&["-c", "diff.autoRefreshIndex=true", "diff"], &NAMES[..]].concat(),
            paths,
        )
        .await?;
        let known = on_each(|| self.git(), &["ls-files", "-z"], paths).await?;
        let is_in_the_way = |path: &&PathBuf| {
            let found = |path: &Path| self.top.join(path).symlink_metadata();
            let mut above = path.ancestors().skip(1).filter(|above| !known.contains(*above));
            found(path).is_ok()
                || above.any(|above| found(above).is_ok_and(|found| !found.is_dir()))
        };
        Ok(changed
            .intersection(paths)
            .chain(paths.difference(&known).filter(is_in_the_way))
            .cloned()
            .collect())
    }
}

impl Repository {
    /// The top of the work tree, since from a folder within it git skips what lies outside that.
    pub async fn around(folder: &Path) -> Result<Self, Invalid> {
        let top = git_output(git(folder).args(["rev-parse", "--show-toplevel"])).await;
        top.map(|top| Self(top.into())).map_err(|error| {
            Invalid(format!("{} is not in a git work tree ({error})", folder.display()))
        })
    }

    pub async fn output(&self, arguments: &[&str]) -> Result<String> {
        git_output(git(&self.0).args(arguments)).await
    }

    pub async fn commit_named(&self, name: &str) -> Result<String> {
        self.output(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
            .await
    }

    /// `HEAD` if it is detached.
    pub async fn branch(&self) -> Result<String> {
        self.output(&["rev-parse", "--symbolic-full-name", "HEAD"]).await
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

    async fn scratch(&self, commit: &str) -> Result<Scratch<'_>> {
        let scratch = Scratch { top: &self.0, folder: tempfile::tempdir()? };
        git_output(scratch.git().args(["read-tree", commit])).await?;
        Ok(scratch)
    }

    pub async fn prepare(&self, parent: &str, patch: &str) -> Result<Prepared> {
        let scratch = self.scratch(parent).await?;
        let file = scratch.folder.path().join("patch");
        std::fs::write(&file, patch)?;
        let applied = git_output(
            scratch
                .git()
                .args(["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"])
                .arg(&file),
        )
        .await;
        applied.map_err(|error| Invalid(format!("the patch does not apply to HEAD ({error})")))?;
        let tree = git_output(scratch.git().arg("write-tree")).await?;
        let diff = async |arguments: &[&str]| {
            names(git(&self.0).args(&arguments[..1]).args(NAMES).args(&arguments[1..])).await
        };
        let touched = diff(&["diff-tree", "-r", parent, &tree]).await?;
        // The index must follow the commit, or the user's next one would take it back.
        let mut only_staged = &touched & &diff(&["diff"]).await?;
        for other in [parent, &tree] {
            only_staged = &only_staged & &diff(&["diff", "--cached", other]).await?;
        }
        if let Some(path) = only_staged.first() {
            bail!(Invalid(format!(
                "{} has a staged version that would be lost; commit or unstage it first",
                path.display()
            )));
        }
        Ok(Prepared { parent: parent.to_owned(), tree, touched })
    }

    /// Moves the branch only if it is still at the parent.
    pub async fn commit(
        &self,
        Prepared { parent, tree, .. }: &Prepared,
        branch: &str,
        message: &str,
    ) -> Result<String> {
        let commit = self.output(&["commit-tree", "-p", parent, "-m", message, tree]).await?;
        self.output(&["update-ref", "-m", "yeanay patch", branch, &commit, parent]).await?;
        Ok(commit)
    }

    /// Updates the index, and the files that had no local change. Gives those that now differ from the commit.
    pub async fn follow(&self, Prepared { parent, tree, touched }: &Prepared) -> Result<Paths> {
        let own = self.scratch(parent).await?.differing(touched).await?;
        on_each(|| git(&self.0), &["reset", "-q", tree], &own).await?;
        // Deletions first, since one may make room for a folder.
        let deleted = names(git(&self.0).arg("diff-tree").args(NAMES).args([
            "-r",
            "--diff-filter=D",
            parent,
            tree,
        ]))
        .await?;
        let clean = touched - &own;
        for paths in [&clean & &deleted, &clean - &deleted] {
            on_each(
                || git(&self.0),
                &["restore", "--staged", "--worktree", "--source", tree],
                &paths,
            )
            .await?;
        }
        self.scratch(tree).await?.differing(&own).await
    }
}
