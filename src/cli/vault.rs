//! `yeanay vault`, `runs` and `retrospectives`.

use std::io::{self, IsTerminal as _, Write as _};

use anyhow::Result;

use super::args::{
    self, Database, Finding, Format, RetrospectiveCommand, RunsCommand, VaultCommand,
};
use super::connection::Connection;
use super::home::Home;
use super::output::{self, Exit, tell};
use super::serve::open_database;
use crate::card::clock::Clock;
use crate::card::text::visible;
use crate::card::vault;
use crate::model::Invalid;
use crate::model::vault::{Destination, Secret};
use crate::queue::{NewCredential, Queue, now};

/// The server in the environment, or the only one in `config.toml`, or else this host's own database.
async fn connect(home: &Home, database: &Database) -> Result<Connection> {
    if database.url.is_none() {
        if let Some(server) = home.named_server()? {
            return Ok(server);
        }
        match home.config()?.servers()?.as_slice() {
            [] => {}
            [only] => return Ok(Connection::Server(only.clone(), true)),
            _ => {
                return Err(Invalid(
                    "config.toml has several servers; set YEANAY_URL to the url of one".into(),
                )
                .into());
            }
        }
    }
    Ok(Connection::Local(open_database(home, database).await?))
}

pub async fn run(home: &Home, command: VaultCommand, database: &Database) -> Result<Exit> {
    let connection = connect(home, database).await?;
    let said = perform(&connection, command).await;
    connection.close().await;
    writeln!(io::stdout(), "{}", said?)?;
    Ok(Exit::DONE)
}

async fn perform(connection: &Connection, command: VaultCommand) -> Result<String> {
    let queue = connection.queue();
    Ok(match command {
        VaultCommand::Init => {
            let passphrase = read_line("A passphrase for the vault: ")?;
            if io::stdin().is_terminal() && read_line("The same again: ")?.0 != passphrase.0 {
                return Err(Invalid("the two differ, so no vault was made".into()).into());
            }
            queue.create_vault(passphrase).await?;
            "Made the vault, locked. Nothing can open it without that passphrase; `yeanay vault unlock` asks for it.".into()
        }
        VaultCommand::Unlock => {
            queue.unlock_vault(read_line("The vault's passphrase: ")?).await?;
            "The vault is unlocked on that server, until it ends or anyone locks it.".into()
        }
        VaultCommand::Lock => {
            queue.lock_vault().await?;
            "The vault is locked, on every server.".into()
        }
        VaultCommand::List { format } => {
            let (lock, credentials) = queue.credentials().await?;
            // Only a server knows whether it has the key.
            let lock = matches!(connection, Connection::Server(..)).then_some(lock);
            if format.json {
                return Ok(output::to_json(
                    &serde_json::json!({"vault": lock, "credentials": credentials}),
                )?);
            }
            let width =
                credentials.iter().map(|credential| credential.name.len()).max().unwrap_or(0);
            let rows = credentials.iter().map(|credential| {
                format!(
                    "\n{:<width$}  {}{}",
                    credential.name,
                    credential.destination,
                    if credential.per_use { "  per use" } else { "" }
                )
            });
            let state = lock
                .map_or("Ask a server whether the vault is unlocked there.".into(), |lock| {
                    format!("The vault is {lock}.")
                });
            state + &rows.collect::<String>()
        }
        VaultCommand::Add(new) => {
            let added = queue.add_credential(with_secret(new)?).await?;
            format!("Added {}, for {} alone.", added.name, added.destination)
        }
        VaultCommand::Remove { name } => {
            queue.remove_credential(&name).await?;
            format!("Removed {name}. Backups still hold it, sealed.")
        }
    })
}

fn with_secret(new: args::NewCredential) -> Result<NewCredential> {
    let args::NewCredential { name, origin, header, host, port, user, host_key, per_use, replace } =
        new;
    let (destination, secret) = match origin {
        Some(origin) => (
            Destination::Http { origin, header },
            Secret(read_line("The secret: ")?.0.trim().into()),
        ),
        None if io::stdin().is_terminal() => {
            return Err(
                Invalid("give the private key on standard input, with < FILE".into()).into()
            );
        }
        None => {
            let [host, user, key] = [host, user, host_key].map(Option::unwrap_or_default);
            let host_key = std::fs::read_to_string(&key).unwrap_or(key);
            (
                Destination::Ssh { host, port, user, host_key },
                Secret(io::read_to_string(io::stdin())?),
            )
        }
    };
    Ok(NewCredential { name, destination, per_use, secret, replace })
}

fn read_line(prompt: &str) -> Result<Secret> {
    let typed = if io::stdin().is_terminal() {
        rpassword::prompt_password(prompt)?
    } else {
        io::read_to_string(io::stdin())?
    };
    let line = crate::backends::secret::first_line(&typed);
    Ok(Secret(
        line.ok_or_else(|| Invalid("nothing was typed, and standard input has no line".into()))?,
    ))
}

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
    let connection = connect(home, &Database { url: None }).await?;
    let lines = lines(connection.queue()).await;
    connection.close().await;
    lines?.iter().try_for_each(|line| writeln!(io::stdout(), "{}", visible(line)))?;
    Ok(Exit::DONE)
}
