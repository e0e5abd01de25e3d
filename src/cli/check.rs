//! `yeanay check`.

use std::io::{self, Write as _};

use anyhow::Result;
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::DecodePrivateKey as _;

use super::args::Check;
use super::home::unreadable;
use super::output::{Exit, tell};
use crate::card::text::visible;
use crate::gates::check::Checker;
use crate::model::Invalid;
use crate::model::checks::CheckStatus;
use crate::queue::Engine;

/// Succeeds if the check stands as passed after the last run.
pub async fn run(
    queue: &Engine,
    Check { id, name, key, follow, repo, argv }: Check,
) -> Result<Exit> {
    let pem = std::fs::read_to_string(&key).map_err(|error| unreadable(&key, &error))?;
    let key = SigningKey::from_pkcs8_pem(pem.trim_start_matches('\u{feff}').trim()).map_err(|_| {
        Invalid(format!("{} is not an unencrypted Ed25519 private key; make one with `openssl genpkey -algorithm ed25519`", key.display()))
    })?;
    let folder = repo.canonicalize().map_err(|error| unreadable(&repo, &error))?;
    let mut passed = false;
    let checker = Checker { name, key, argv, folder, echo: true };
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
