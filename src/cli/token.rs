//! `yeanay token`: on the server's database, or through a server with an admin's token.

use std::io::{self, Write as _};

use anyhow::Result;

use super::args::{Database, TokenCommand};
use super::connection::Connection;
use super::home::Home;
use super::output::{self, Exit, tell};
use crate::card::clock::Clock;
use crate::model::team::Token;
use crate::queue::{Issue, Issued, NewToken, now};

pub async fn run(home: &Home, command: TokenCommand, database: &Database) -> Result<Exit> {
    let connection = home.open_team(database).await?;
    let place = match &connection {
        Connection::Server(server, _) => format!("the server {}", server.name()),
        Connection::Local(_) if database.url.is_some() => "servers on that PostgreSQL".into(),
        Connection::Local(_) => format!("a server on {}", home.data.join("queue.db").display()),
    };
    let result = perform(connection.queue(), command, &place).await;
    connection.close().await;
    result.map(|()| Exit::DONE)
}

async fn perform(queue: &dyn Issue, command: TokenCommand, place: &str) -> Result<()> {
    let (mut out, clock) = (io::stdout(), Clock::local(now()));
    match command {
        TokenCommand::Create { name, role, expires_in, replace } => {
            let Issued { token, secret } =
                queue.create_token(NewToken { name, role, expires_in, replace }).await?;
            writeln!(out, "{secret}")?;
            let until = clock.time(token.expires_at);
            tell(&format!(
                "that is the {role} token of {} for {place}, until {until}; it is not shown again",
                token.name
            ));
        }
        TokenCommand::List { format } if format.json => {
            writeln!(out, "{}", output::to_json(&queue.tokens().await?)?)?
        }
        TokenCommand::List { .. } => {
            let tokens = queue.tokens().await?;
            let Some(width) = tokens.iter().map(|token| token.name.len().max(4)).max() else {
                tell(&format!(
                    "there are no tokens for {place}; make one with `yeanay token create NAME --role ROLE`"
                ));
                return Ok(());
            };
            writeln!(out, "{:<width$}  {:<8}  STATE", "NAME", "ROLE")?;
            for Token { name, role, expires_at, revoked_at, .. } in tokens {
                let word = if expires_at <= clock.now { "expired" } else { "valid until" };
                let (word, time) = revoked_at.map_or((word, expires_at), |at| ("revoked", at));
                writeln!(out, "{name:<width$}  {role:<8}  {word} {}", clock.time(time))?;
            }
        }
        TokenCommand::Revoke { name } => {
            writeln!(out, "The token of {} is revoked.", queue.revoke_token(&name).await?.name)?
        }
    }
    Ok(())
}
