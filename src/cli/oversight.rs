//! `yeanay runs` and `yeanay retrospectives`.

use std::io::{self, Write as _};

use anyhow::Result;

use super::args::{Database, Finding, Format, RetrospectiveCommand, RunsCommand};
use super::home::Home;
use super::output::{self, Exit, tell};
use crate::card::clock::Clock;
use crate::card::text::visible;
use crate::card::vault;
use crate::queue::{Queue, now};

pub async fn runs(home: &Home, command: Option<RunsCommand>, format: Format) -> Result<Exit> {
    oversee(home, async |queue| {
        let clock = Clock::local(now());
        if let Some(RunsCommand::Revoke { id }) = command {
            let run = queue.revoke_run(&id).await?;
            return Ok(vec![format!(
                "Revoked the run {} of {}. Its next call is refused.",
                run.id, run.token
            )]);
        }
        let (runs, mut lines) = (queue.oversight().await?.runs, Vec::new());
        if format.json {
            return Ok(vec![output::to_json(&runs)?]);
        }
        for run in &runs {
            lines.push(format!("{}  {}", run.id, vault::run(run, &clock)));
            for call in &run.activity {
                let proposal = queue.proposal(&call.proposal).await?;
                lines.push(format!(
                    "  {}  {}  {}  {}",
                    clock.time(call.at),
                    proposal.id,
                    proposal.state,
                    proposal.headline.effect
                ));
            }
        }
        if runs.is_empty() {
            tell("no run is live");
        }
        Ok(lines)
    })
    .await
}

pub async fn retrospectives(
    home: &Home,
    command: Option<RetrospectiveCommand>,
    format: Format,
) -> Result<Exit> {
    oversee(home, async |queue| {
        if let Some(RetrospectiveCommand::Close { id, finding, note }) = command {
            let id = queue.close_retrospective(&id, finding == Finding::Justified, note).await?.id;
            return Ok(vec![format!(
                "Closed the retrospective of {id}: emergency access was {finding}."
            )]);
        }
        let (open, clock) = (queue.oversight().await?.retrospectives, Clock::local(now()));
        if format.json {
            return Ok(vec![output::to_json(&open)?]);
        }
        if open.is_empty() {
            tell("no retrospective is open");
        }
        Ok(open
            .iter()
            .map(|open| format!("{}  {}", open.proposal, vault::retrospective(open, &clock)))
            .collect())
    })
    .await
}

async fn oversee(
    home: &Home,
    lines: impl AsyncFnOnce(&dyn Queue) -> Result<Vec<String>>,
) -> Result<Exit> {
    let connection = home.open_vault(&Database::from_environment()).await?;
    let lines = lines(connection.queue()).await;
    connection.close().await;
    lines?.iter().try_for_each(|line| writeln!(io::stdout(), "{}", visible(line)))?;
    Ok(Exit::DONE)
}
