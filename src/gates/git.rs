//! Runs git with none of a repository's hooks.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context as _, Result};
use tokio::process::Command;

/// Git, acting on `folder` even when this process was started by a git hook.
pub fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    for name in
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"]
    {
        git.env_remove(name);
    }
    git.current_dir(folder).stdin(Stdio::null()).args(["-c", "core.hooksPath=/dev/null"]);
    git
}

/// Without the line's end.
pub async fn git_output(git: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&git_bytes(git).await?).trim_end_matches('\n').to_owned())
}

pub async fn git_bytes(git: &mut Command) -> Result<Vec<u8>> {
    let output = git.output().await.context("git could not be started")?;
    anyhow::ensure!(
        output.status.success(),
        "git: {}",
        String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ")
    );
    Ok(output.stdout)
}
