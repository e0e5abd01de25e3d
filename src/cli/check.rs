//! `yeanay check`.

use std::io::{self, Write as _};

use anyhow::Result;

use super::args::Check;
use super::home::file_error;
use super::keys;
use super::output::{Exit, tell};
use crate::card::text::visible;
use crate::gates::check::Checker;
use crate::model::checks::CheckStatus;
use crate::queue::Queue;

/// Succeeds if the check stands as passed after the last run.
pub async fn run(
    queue: &dyn Queue,
    Check { id, name, key, follow, repo, pass_env, argv }: Check,
) -> Result<Exit> {
    let key = keys::read(&key)?;
    let folder = repo.canonicalize().map_err(|error| file_error(&repo, &error))?;
    let mut passed = false;
    let checker = Checker { name, key, argv, folder, passed_on: pass_env, echo: true };
    let attested = checker.attest(queue, &id, follow, |detail, check| {
        passed = check.status == CheckStatus::Passed;
        let doubt = check.doubt.as_ref().map(|doubt| format!(": {doubt}")).unwrap_or_default();
        let line = format!(
            "{} {} {} {}{doubt}",
            detail.proposal.id, check.name, check.status, detail.proposal.digest
        );
        // The result is attached whether or not anyone reads this.
        let _ = writeln!(io::stdout(), "{}", visible(&line));
        if let Some(blocker) = detail.blocker.as_ref().filter(|_| passed) {
            tell(&format!("approval is still blocked: {blocker}"));
        }
    });
    attested.await?;
    Ok(if passed { Exit::DONE } else { Exit::FAILURE })
}
