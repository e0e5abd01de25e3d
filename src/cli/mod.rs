//! Arguments, configuration and wiring.

mod args;
mod audit;
mod backends;
mod check;
mod config;
mod deliver;
mod demo;
mod doctor;
mod documents;
mod execute;
mod home;
mod hook;
mod mirroring;
mod output;
mod propose;
mod show;
mod stats;

use std::io::{self, IsTerminal as _};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser as _;
use tokio::task::JoinHandle;

use self::args::{Cli, Command, Display, Entry, HookCommand};
use self::home::Home;
use self::mirroring::Mirroring;
use self::output::{Exit, tell};
use crate::card::clock::Clock;
use crate::console::{self, State};
use crate::gates;
use crate::model::Invalid;
use crate::model::receipt::Receipt;
use crate::model::time::Period;
use crate::queue::{self, Administer as _, Engine, Propose as _, Rejection, Review as _};

pub fn main() -> ExitCode {
    let Cli { command, display } = Cli::parse();
    // How a gate says that nothing ran.
    let not_run = match command {
        Some(Entry::OnQueue(Command::Run(_))) => Some(Exit::NOT_RUN),
        Some(Entry::Hook(HookCommand::Install { .. } | HookCommand::Uninstall(_))) => None,
        Some(Entry::Hook(_)) => Some(hook::BLOCK),
        _ => None,
    };
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let result = runtime.block_on(dispatch(command, display));
            // Highlighting or a read of standard input may still be under way, and no longer matters.
            runtime.shutdown_background();
            result
        });
    let exit = result.unwrap_or_else(|error| {
        let exit = Exit::of(&error);
        if exit != Exit::CLOSED_PIPE {
            tell(&format!("{}{error:#}", if not_run.is_some() { "not run: " } else { "" }));
        }
        not_run.unwrap_or(exit)
    });
    exit.into()
}

async fn dispatch(command: Option<Entry>, display: Display) -> Result<Exit> {
    if matches!(command, None | Some(Entry::Demo(_) | Entry::OnQueue(Command::Review { .. })))
        && !(io::stdin().is_terminal() && io::stdout().is_terminal())
    {
        tell("the console needs a terminal; `yeanay list` and `yeanay show` work without one");
        return Ok(Exit::BAD_INPUT);
    }
    let home = match &command {
        Some(Entry::Hook(
            HookCommand::Claude(options)
            | HookCommand::Codex(options)
            | HookCommand::Gemini(options),
        )) => Home::at(&options.place)?,
        Some(Entry::Mcp { place, .. }) => Home::at(place)?,
        _ => Home::find()?,
    };
    let command = match command {
        Some(Entry::Hook(command)) => return hook::run(&home, command).await,
        Some(Entry::Mcp { request, .. }) => {
            let queue = home.open_queue().await?;
            let code = gates::mcp::serve(&queue, request, &home.guard(), &tell).await;
            queue.close().await;
            return Ok(Exit(code? as u8));
        }
        Some(Entry::Demo(own)) => return demo::run(&home, display.or(own)).await,
        Some(Entry::Login { name }) => return backends::login(&home, &name).await,
        Some(Entry::Logout { name }) => return backends::logout(&home, &name),
        Some(Entry::Stats(options)) => return stats::run(&home, options).await,
        Some(Entry::Audit(command)) => return audit::run(&home, command).await,
        Some(Entry::Doctor) => return doctor::run(&home).await,
        Some(Entry::OnQueue(command)) => Some(command),
        None => None,
    };
    let queue = home.open_queue().await?;
    let result = match command {
        Some(command) => perform(command, &home, &queue, display).await,
        None => review(&home, &queue, None, display).await,
    };
    queue.close().await;
    result
}

async fn perform(command: Command, home: &Home, queue: &Engine, display: Display) -> Result<Exit> {
    // Read before deciding, so that a broken file cannot leave a decision with no way to its backend.
    let mirrors = match &command {
        Command::Show { id, .. } | Command::Approve { id, .. } | Command::Reject { id, .. } => {
            let ticket = queue.proposal(id).await?.ticket;
            ticket
                .map(|ticket| Ok::<_, Invalid>((home.config()?.mirrors(queue)?, ticket.backend)))
                .transpose()?
        }
        _ => None,
    };
    let (changed, format) = match command {
        Command::Backend(command) => return backends::run(command, home, queue).await,
        Command::Review { id, display: own } => {
            return review(home, queue, Some(queue.proposal(&id).await?.id), display.or(own)).await;
        }
        Command::Run(request) => {
            let setting = gates::run::Setting {
                folder: &std::env::current_dir()?,
                attached: true,
                tell: &tell,
            };
            return Ok(Exit(gates::run::run(queue, request, setting).await? as u8));
        }
        Command::Execute(executor) => return execute::run(queue, executor).await,
        Command::Propose { file, wait, format } => {
            return propose::run(queue, &file, wait, format).await;
        }
        Command::List { all, format } => {
            let is_whole = deliver::tell_of(&home.config()?.mirrors(queue)?.refresh(None).await?);
            return show::list(queue, all, format, is_whole).await;
        }
        Command::Show { id, targets, format } => {
            if let Some((mirrors, backend)) = &mirrors {
                mirrors.refresh(Some(backend)).await?.iter().for_each(deliver::tell_of_outage);
            }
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
        Command::Report { id, status, detail, results, attempt, format } => {
            let results =
                results.as_deref().map(documents::read_results).transpose()?.unwrap_or_default();
            (
                queue
                    .report(
                        &id,
                        Receipt { detail, results, goes_on: attempt, ..Receipt::new(status) },
                    )
                    .await?,
                format,
            )
        }
        Command::Withdraw { id, format } => {
            (queue.withdraw(&id, "the proposer took it back").await?, format)
        }
    };
    let (changed, exit) = match &mirrors {
        Some((mirrors, _)) => deliver::deliver(mirrors, queue, changed).await?,
        None => (changed, Exit::DONE),
    };
    if format.json {
        output::print_json(&mut io::stdout(), &queue.status(&changed.id).await?)?;
    } else {
        output::print_line(&mut io::stdout(), &changed)?;
    }
    Ok(exit)
}

async fn review(
    home: &Home,
    queue: &Engine,
    open: Option<String>,
    display: Display,
) -> Result<Exit> {
    let config = home.config()?;
    let (settings, theme) = home.console(&config, display, console::LOCAL)?;
    let purging = config.retention.map(|retention| tokio::spawn(keep_to(retention, queue.clone())));
    let mirroring = Mirroring::start(home.config_file(), config, queue.clone());
    let state = State::new(settings, Clock::local(queue::now()), open);
    let ended =
        console::run(Arc::new(queue.clone()), mirroring.health.clone(), state, &theme).await;
    purging.inspect(JoinHandle::abort);
    mirroring.finish().await;
    ended?;
    Ok(Exit::DONE)
}

/// Each round rewrites the database, so there is one a day. One that fails is made up by the next.
async fn keep_to(retention: Period, queue: Engine) {
    loop {
        let _ = queue.purge_older_than(retention).await;
        tokio::time::sleep(Period::minutes(24 * 60).duration()).await;
    }
}
