//! `yeanay vault`.

use std::io::{self, IsTerminal as _, Write as _};

use anyhow::Result;

use super::args::{self, Database, VaultCommand};
use super::connection::Connection;
use super::home::Home;
use super::output::{self, Exit};
use crate::model::Invalid;
use crate::model::vault::{Destination, Secret};
use crate::queue::NewCredential;

pub async fn run(home: &Home, command: VaultCommand, database: &Database) -> Result<Exit> {
    let connection = home.open_vault(database).await?;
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
