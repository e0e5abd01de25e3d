//! `yeanay audit`.

mod export;
mod look;
mod verify;

use std::io::{self, Write as _};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::Path;

use anyhow::Result;
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{EncodePrivateKey as _, KeypairBytes};

use super::args::AuditCommand;
use super::home::{Home, read_private_key};
use super::output::{self, Exit};
use super::progress::Progress;
use crate::card::text::count;
use crate::model::Invalid;
use crate::model::checkpoint::Checkpoint;
use crate::model::lifecycle::Event;
use crate::queue::{Queue, now};

pub async fn run(home: &Home, command: AuditCommand) -> Result<Exit> {
    // An export is checked with no queue, policy or configuration.
    if let AuditCommand::Verify(options @ super::args::Verify { file: Some(file), .. }) = &command {
        return verify::file(file, options);
    }
    let connection = home.open_queue().await?;
    let holder = match &command {
        AuditCommand::Show { id, .. } | AuditCommand::Verdict { id, .. } => {
            home.locate(&connection, id).await?
        }
        _ => connection.clone(),
    };
    let result = perform(home, holder.queue(), command).await;
    connection.close().await;
    result
}

async fn perform(home: &Home, queue: &dyn Queue, command: AuditCommand) -> Result<Exit> {
    let mut out = io::stdout();
    match command {
        AuditCommand::Verify(options) => return verify::stored(queue, &options).await,
        AuditCommand::Show { id, format } => look::show(home, queue, &id, format).await?,
        AuditCommand::Sample { count, window } => look::sample(home, queue, count, window).await?,
        AuditCommand::Verdict { id, verdict, note } => {
            look::record(queue, &id, verdict, note).await?
        }
        AuditCommand::Export { seal } => {
            let recipients = export::recipients(&seal)?;
            if let Some(retention) = home.config()?.retention.filter(|_| home.server.is_none()) {
                queue.purge_older_than(retention).await?;
            }
            export::write(queue, &recipients).await?;
        }
        AuditCommand::Checkpoint { key } => {
            let key = key.map_or_else(
                || own_key(&home.checkpoint_key()),
                |path| Ok(read_private_key(&path)?),
            )?;
            let (events, hash) = queue.chain_end().await?;
            writeln!(out, "{}", output::to_json(&Checkpoint::sign(events, hash, now(), &key))?)?;
        }
        AuditCommand::Purge { id: Some(id), why, .. } => {
            let purged = Progress::during(
                "erasing",
                queue.purge(&id, why.as_deref().unwrap_or("on request")),
            )
            .await?;
            writeln!(
                out,
                "Erased the contents of {}. Exports and backups made before now still have them.",
                purged.id
            )?;
            let recoveries = queue.timeline(&purged.id).await?.into_iter().filter_map(
                |happening| match happening.deed.event {
                    Event::Recovered { by } => Some(by),
                    _ => None,
                },
            );
            for linked in recoveries.chain(purged.earlier.map(|earlier| earlier.id)) {
                if queue.proposal(&linked).await?.purged_at.is_none() {
                    writeln!(
                        out,
                        "{linked} is linked to it and may hold the same text; purge that too."
                    )?;
                }
            }
        }
        AuditCommand::Purge { id: None, older_than, .. } => {
            let retention =
                older_than.or(home.config()?.retention.filter(|_| home.server.is_none()));
            let retention = retention.ok_or_else(|| {
                Invalid("give an ID or --older-than, or set retention in config.toml".into())
            })?;
            writeln!(
                out,
                "Erased the contents of {}.",
                count(
                    Progress::during("erasing", queue.purge_older_than(retention)).await?,
                    "proposal"
                )
            )?;
        }
    }
    Ok(Exit::DONE)
}

/// Made on first use, owner-only, and without its public half, which older OpenSSL cannot read.
fn own_key(path: &Path) -> Result<SigningKey> {
    if !path.try_exists()? {
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path.parent().unwrap_or(Path::new(".")))?;
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| anyhow::anyhow!("{error}"))?;
        let pem = KeypairBytes { secret_key: seed, public_key: None }
            .to_pkcs8_pem(LineEnding::LF)
            .map_err(|error| anyhow::anyhow!("{error}"))?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        draft.write_all(pem.as_bytes())?;
        draft.as_file().sync_all()?;
        // Of two processes that get here together, one key is kept and both use it.
        let _ = draft.persist_noclobber(path);
    }
    Ok(read_private_key(path)?)
}
