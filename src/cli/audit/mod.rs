//! `yeanay audit`.

mod export;
mod look;
mod read_export;
mod verify;

use std::io::{self, Write as _};

use anyhow::{Result, bail};

use super::args::AuditCommand;
use super::home::Home;
use super::keys;
use super::output::{self, Exit, tell};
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
    let connection = home.open_records().await?;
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
    // A job that looks at the wrong queue would otherwise pass for ever.
    if matches!(command, AuditCommand::Verify(_) | AuditCommand::Checkpoint { .. })
        && queue.chain_end().await?.0 == 0
    {
        bail!("the queue has no events; check YEANAY_HOME, or set YEANAY_URL for a server's");
    }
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
                let purged = queue.purge_older_than(retention.clone()).await?;
                if purged > 0 {
                    let purged = count(purged, "proposal");
                    tell(&format!(
                        "erased the contents of {purged}, older than the retention of {retention}"
                    ));
                }
            }
            export::write(queue, &recipients).await?;
        }
        AuditCommand::Checkpoint { key } => {
            let key = key.map_or_else(
                || keys::read_or_create(&home.checkpoint_key()),
                |path| Ok(keys::read(&path)?),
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
                Invalid(match home.server {
                    Some(_) => {
                        "give an ID or --older-than; a server keeps to its own retention by itself"
                            .into()
                    }
                    None => "give an ID or --older-than, or set retention in config.toml".into(),
                })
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
