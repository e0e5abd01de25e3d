//! Arguments, configuration and wiring.

mod args;
mod check;
mod demo;
mod documents;
mod home;
mod output;
mod propose;
mod show;

use std::io::{self, IsTerminal as _};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser as _;

use self::args::{Cli, Command, Entry};
use self::home::Home;
use self::output::{Exit, tell};
use crate::card::clock::Clock;
use crate::console::{self, State};
use crate::gates;
use crate::model::proposal::Outcome;
use crate::queue::{self, Engine, Propose as _, Rejection, Review as _};

pub fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let is_gate = matches!(command, Some(Entry::OnQueue(Command::Run(_))));
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let result = runtime.block_on(dispatch(command));
            // Highlighting or a read of standard input may still be under way, and no longer matters.
            runtime.shutdown_background();
            result
        });
    let exit = result.unwrap_or_else(|error| {
        let exit = Exit::of(&error);
        if exit != Exit::CLOSED_PIPE {
            tell(&format!("{}{error:#}", if is_gate { "not run: " } else { "" }));
        }
        if is_gate { Exit::NOT_RUN } else { exit }
    });
    exit.into()
}

async fn dispatch(command: Option<Entry>) -> Result<Exit> {
    if matches!(command, None | Some(Entry::Demo | Entry::OnQueue(Command::Review { .. })))
        && !(io::stdin().is_terminal() && io::stdout().is_terminal())
    {
        tell("the console needs a terminal; `yeanay list` and `yeanay show` work without one");
        return Ok(Exit::BAD_INPUT);
    }
    let home = Home::find()?;
    let command = match command {
        Some(Entry::Demo) => return demo::run(&home).await,
        Some(Entry::OnQueue(command)) => Some(command),
        None => None,
    };
    let queue = home.open_queue().await?;
    let result = match command {
        Some(command) => perform(command, &home, &queue).await,
        None => review(&home, &queue, None).await,
    };
    queue.close().await;
    result
}

async fn perform(command: Command, home: &Home, queue: &Engine) -> Result<Exit> {
    let (changed, format) = match command {
        Command::Review { id } => {
            return review(home, queue, Some(queue.proposal(&id).await?.id)).await;
        }
        Command::Run(request) => {
            let setting = gates::run::Setting {
                folder: &std::env::current_dir()?,
                attached: true,
                tell: &tell,
            };
            return Ok(Exit(gates::run::run(queue, request, setting).await? as u8));
        }
        Command::Propose { file, wait, format } => {
            return propose::run(queue, &file, wait, format).await;
        }
        Command::List { all, format } => return show::list(queue, all, format).await,
        Command::Show { id, targets, format } => {
            return show::show(queue, &id, targets, format).await;
        }
        Command::Check(check) => return check::run(queue, check).await,
        Command::Approve { .. } if !io::stdin().is_terminal() => {
            tell(
                "not approved: approving needs a terminal, so that an agent's shell call cannot approve its own proposal",
            );
            return Ok(Exit::REFUSED);
        }
        Command::Approve { id, digest, format } => (queue.approve(&id, digest).await?, format),
        Command::Reject { id, reason, message, note, digest, format } => {
            (queue.reject(&id, digest, Rejection { reason, message, note }).await?, format)
        }
        Command::Edit { id, digest, set, format } => (queue.edit(&id, digest, &set).await?, format),
        Command::Redeem { id, action_file, format } => {
            (queue.redeem(&id, documents::read_action(&action_file)?, false).await?, format)
        }
        Command::Report { id, status, detail, format } => {
            (queue.report(&id, status, Outcome { detail, ..Outcome::default() }).await?, format)
        }
        Command::Withdraw { id, format } => {
            (queue.withdraw(&id, "the proposer took it back").await?, format)
        }
    };
    if format.json {
        output::print_json(&mut io::stdout(), &queue.status(&changed.id).await?)?;
    } else {
        output::print_line(&mut io::stdout(), &changed)?;
    }
    Ok(Exit::DONE)
}

async fn review(home: &Home, queue: &Engine, open: Option<String>) -> Result<Exit> {
    let (settings, theme) = home.console(console::LOCAL)?;
    console::screen::run(
        Arc::new(queue.clone()),
        State::new(settings, Clock::local(queue::now()), open),
        &theme,
    )
    .await?;
    Ok(Exit::DONE)
}
