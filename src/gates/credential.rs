//! The agent's side of the vault: calls that the server makes for it, and the run that they belong to.

use std::io;

use super::run::{interruption, supervise, waiting_words};
use crate::model::vault::Secret;
use crate::queue::api::{self, Call};
use crate::queue::{Brokered, Client, Error, NewRun, Propose as _, Result, Use};
use crate::signals::Endings;

/// Where the processes of a run find its key.
pub const RUN_KEY: &str = "YEANAY_RUN_KEY";

/// Waits for each card that the call raises. It is sent once at most, and the answer is never `Waiting`.
pub async fn call<C, T>(
    server: &Client,
    mut asked: Use,
    call: impl Fn(Use) -> C,
    tell: &dyn Fn(&str),
) -> Result<Brokered<T>>
where
    C: Call<Reply = Brokered<T>>,
{
    let mut endings = Endings::listen().map_err(unavailable)?;
    server.hold();
    loop {
        let answer = tokio::select! {
            answer = async { server.call("", &call(asked.clone())).await } => answer?,
            _ = endings.next() => return Err(Error::Unanswered("interrupted, so it is unknown whether the call was made".into())),
        };
        let Brokered::Waiting { proposal, run } = answer else { return Ok(answer) };
        tell(&waiting_words(&server.status(&proposal).await?));
        tokio::select! {
            decided = server.wait(&proposal, None) => drop(decided?),
            why = interruption(&mut endings) => return Err(server.withdraw(&proposal, &why).await?.wrong_state("was cancelled").into()),
        }
        (asked.run, asked.after) = (Some(run), Some(proposal));
    }
}

/// Runs a program as one run, which ends when it does. Gives its exit code; an error means that it did not start.
pub async fn agent(
    server: &Client,
    new: NewRun,
    argv: &[String],
    tell: &dyn Fn(&str),
) -> Result<i32> {
    let mut endings = Endings::listen().map_err(unavailable)?;
    server.hold();
    let api::Started { id, key } = server.call("", &api::StartRun(new)).await?;
    let (program, Secret(text)) = (argv.first().map_or("", String::as_str), &key);
    let child = tokio::process::Command::new(program)
        .args(argv.iter().skip(1))
        .env(RUN_KEY, text)
        .env("YEANAY_RUN", id)
        .spawn();
    let code = match child {
        Ok(child) => Ok(supervise(child, &mut endings).await.exit_code.unwrap_or(1)),
        Err(error) => Err(Error::Unavailable(format!("{program} could not be started: {error}"))),
    };
    if let Err(error) = server.call("", &api::EndRun { key }).await {
        tell(&format!("the run will end with its lease, since {error}"));
    }
    code
}

fn unavailable(error: io::Error) -> Error {
    Error::Unavailable(error.to_string())
}
