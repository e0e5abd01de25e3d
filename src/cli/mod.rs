//! Arguments, configuration and wiring.

mod args;
mod audit;
mod backends;
mod backup;
mod calls;
mod check;
mod config;
mod connection;
mod decide;
mod deliver;
mod demo;
mod describe;
mod doctor;
mod documents;
mod execute;
mod home;
mod hook;
mod keys;
mod mirroring;
mod output;
mod oversight;
mod policy;
mod progress;
mod propose;
mod review;
mod serve;
mod show;
mod stats;
mod token;
mod vault;

use std::io::{self, IsTerminal as _};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser as _;

use self::args::{Cli, Command, Display, Entry, HookCommand};
use self::connection::Connection;
use self::home::Home;
use self::output::{Exit, tell};
use self::progress::Progress;
use crate::gates;

pub fn main() -> ExitCode {
    let Cli { command, display } = Cli::try_parse()
        .unwrap_or_else(|plain| args::documented().try_get_matches().err().unwrap_or(plain).exit());
    // How a gate says that nothing ran.
    let not_run = match command {
        Some(Entry::OnQueue(Command::Run(_)) | Entry::Ssh(_) | Entry::Agent(_)) => {
            Some(Exit::NOT_RUN)
        }
        Some(Entry::Hook(HookCommand::Install { .. } | HookCommand::Uninstall(_))) => None,
        Some(Entry::Hook(_)) => Some(hook::BLOCK),
        _ => None,
    };
    let mut runtime = match command {
        Some(Entry::Serve(_)) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let result = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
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
            let connection = home.open_queue().await?;
            connection.expect_harmless().await?;
            let code =
                gates::mcp::serve(connection.queue(), request, &home.guard(&connection), &tell)
                    .await;
            connection.close().await;
            return Ok(Exit(code? as u8));
        }
        Some(Entry::Demo(own)) => return demo::run(&home, display.or(own)).await,
        Some(Entry::Backend(command)) => return backends::run(command, &home).await,
        Some(Entry::Login { name }) => return backends::login(&home, &name).await,
        Some(Entry::Logout { name }) => return backends::logout(&home, &name),
        Some(Entry::Stats(options)) => return stats::run(&home, options).await,
        Some(Entry::Audit(command)) => return audit::run(&home, command).await,
        Some(Entry::Policy(command)) => return policy::run(&home, command).await,
        Some(Entry::Serve(options)) => return serve::run(&home, options).await,
        Some(Entry::Token { command, database }) => {
            return token::run(&home, command, &database).await;
        }
        Some(Entry::Vault { command, database }) => {
            return vault::run(&home, command, &database).await;
        }
        Some(Entry::Runs { command, format }) => {
            return oversight::runs(&home, command, format).await;
        }
        Some(Entry::Retrospectives { command, format }) => {
            return oversight::retrospectives(&home, command, format).await;
        }
        Some(Entry::Agent(options)) => return calls::agent(&home, options).await,
        Some(Entry::Http(options)) => return calls::http(&home, options).await,
        Some(Entry::Ssh(options)) => return calls::ssh(&home, options).await,
        Some(Entry::Backup { file }) => {
            return Progress::during("copying", backup::run(&home, &file)).await;
        }
        Some(Entry::Describe(command)) => return describe::run(command),
        Some(Entry::Doctor) => return doctor::run(&home).await,
        Some(Entry::OnQueue(command)) => Some(command),
        None => None,
    };
    if matches!(command, Some(Command::Run(_) | Command::Execute(_) | Command::Propose { .. })) {
        home.expect_url_with_token()?;
    }
    let connection = home.open_queue().await?;
    let result = match command {
        Some(command) => perform(command, &home, &connection, display).await,
        None => review::run(&home, &connection, None, display).await,
    };
    connection.close().await;
    result
}

async fn perform(
    command: Command,
    home: &Home,
    connection: &Connection,
    display: Display,
) -> Result<Exit> {
    let queue = connection.queue();
    match command {
        Command::Review { id, display: own } => {
            let id = home.locate(connection, &id).await?.queue().proposal(&id).await?.id;
            review::run(home, connection, Some(id), display.or(own)).await
        }
        Command::Run(request) => {
            let setting = gates::run::Setting {
                folder: &std::env::current_dir()?,
                attached: true,
                tell: &tell,
            };
            Ok(Exit(gates::run::run(queue, request, setting).await? as u8))
        }
        Command::Execute(executor) => execute::run(queue, executor).await,
        Command::Propose { file, wait, format } => propose::run(queue, &file, wait, format).await,
        Command::List(options) => show::list(home, connection, options).await,
        Command::Show { id, targets, format } => {
            let connection = home.locate(connection, &id).await?;
            if let Some((mirrors, backend)) = deliver::mirrors_of(home, &connection, &id).await? {
                mirrors.refresh(Some(&backend)).await?.iter().for_each(deliver::tell_of_outage);
            }
            show::show(connection.queue(), &id, targets, format).await
        }
        Command::Check(check) => {
            connection.expect_attester().await?;
            check::run(queue, check).await
        }
        Command::Change(change) => decide::run(home, connection, change).await,
    }
}
