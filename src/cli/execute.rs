//! The commands that propose an action and then perform it: `patch`, `terraform` and `recover`.

use std::io::{self, Write as _};

use anyhow::Result;

use super::args::Executor;
use super::documents;
use super::output::{Exit, tell};
use crate::card::text::visible;
use crate::gates::patch::{Change, Repository};
use crate::gates::run::{interruption, waiting_words};
use crate::gates::{Done, Errand, patch, recover, terraform};
use crate::model::Invalid;
use crate::model::proposal::Status;
use crate::queue::{Detail, Propose};
use crate::signals::Endings;

pub async fn run(queue: &dyn Propose, executor: Executor) -> Result<Exit> {
    let waiting = |proposed: &Detail| tell(&waiting_words(proposed));
    // Signals are taken over only once it waits, so that reading a patch can be interrupted.
    let cancelled = Box::pin(async {
        match Endings::listen() {
            Ok(mut endings) => interruption(&mut endings).await,
            Err(error) => error.to_string(),
        }
    });
    let errand = |asker| Errand { queue, asker, waiting: &waiting, cancelled };
    let Done { id, receipt, unrecorded } = match executor {
        Executor::Patch { file, message, base, repo, asker } => {
            let (name, bytes) = documents::read_whole(&file)?;
            let patch = String::from_utf8(bytes).map_err(|_| Invalid(format!("{name} is not UTF-8, so it cannot be shown exactly; have git treat such files as binary, and use `git diff --binary`")))?;
            patch::commit(
                errand(asker),
                &Repository::around(&repo).await?,
                Change { patch, message, base, recovers: None },
            )
            .await?
        }
        Executor::Terraform { plan, program, asker } => {
            let programs =
                program.as_deref().map_or(terraform::PROGRAMS.to_vec(), |program| vec![program]);
            terraform::apply(errand(asker), &plan, &std::env::current_dir()?, &programs).await?
        }
        Executor::Recover { id, asker } => recover::recover(errand(asker), &id).await?,
    };
    unrecorded.inspect(|problem| tell(problem));
    writeln!(
        io::stdout(),
        "{id} {} {}",
        receipt.status,
        visible(receipt.detail.as_deref().unwrap_or_default())
    )?;
    Ok(if receipt.status == Status::Committed { Exit::DONE } else { Exit::FAILURE })
}
