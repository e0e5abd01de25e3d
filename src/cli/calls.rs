//! `yeanay http`, `ssh` and `agent`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::args::{Agent, Http, Ssh, Using};
use super::connection::{Connection, Proof};
use super::documents;
use super::home::{Home, variable};
use super::output::{Exit, tell};
use crate::card::text::visible;
use crate::gates::credential::{self, RUN_KEY};
use crate::model::Invalid;
use crate::model::vault::{HttpRequest, Secret};
use crate::queue::{Brokered, Client, Error, NewRun, Output, Use, api};

/// As `ssh` ends when its connection fails.
const UNKNOWN: Exit = Exit(255);

/// Never through a person's login: it is the agent's token that must be on the card.
fn server(home: &Home) -> Result<Client> {
    match home.named_server()? {
        Some(Connection::Server(server, Proof::GivenToken)) => Ok(server),
        _ => Err(Invalid("credentials are on a team server; set YEANAY_URL, and YEANAY_TOKEN to an agent's token".into()).into()),
    }
}

fn asked(Using { credential, agent, rationale, max_time }: Using) -> Use {
    let run = variable(RUN_KEY).map(|key| Secret(key.to_string_lossy().into_owned()));
    Use { credential, run, after: None, agent, rationale, max_time: Some(max_time) }
}

/// An error for a call that was not sent; `None` if its outcome is unknown.
fn answer<T>(brokered: Result<Brokered<T>, Error>) -> Result<Option<T>> {
    let why = match brokered {
        Ok(Brokered::Answered { answer, .. }) => return Ok(Some(answer)),
        Ok(Brokered::NotSent { why, .. }) => bail!("{why}"),
        Ok(Brokered::Waiting { proposal, .. }) => bail!("{proposal} is still waiting"),
        Ok(Brokered::Unknown { proposal, why }) => format!("{proposal}: {why}"),
        Err(Error::Unanswered(why)) => why,
        Err(error) => return Err(error.into()),
    };
    tell(&format!(
        "unknown: {why}. It may have taken effect, and is not sent again; look at the destination before you retry"
    ));
    Ok(None)
}

pub async fn http(home: &Home, options: Http) -> Result<Exit> {
    let request = request(&options)?;
    let call = |asked| api::CallHttp { with: asked, request: request.clone() };
    let Some(answer) =
        answer(credential::call(&server(home)?, asked(options.using), call, &tell).await)?
    else {
        return Ok(Exit::FAILURE);
    };
    if options.include {
        let headers = answer
            .headers
            .iter()
            .map(|(name, value)| format!("{}\n", visible(&format!("{name}: {value}"))));
        writeln!(io::stdout(), "HTTP {}\n{}", answer.status, headers.collect::<String>())?;
    } else if answer.status >= 300 {
        tell(&format!(
            "it answered {}{}",
            answer.status,
            if answer.status < 400 { ", and a redirect is never followed" } else { "" }
        ));
    }
    let is_whole = print(io::stdout(), answer.body)?;
    Ok(if is_whole && !(options.fail && answer.status >= 400) { Exit::DONE } else { Exit::FAILURE })
}

fn request(
    Http { method, url, header, data, data_binary, .. }: &Http,
) -> Result<HttpRequest, anyhow::Error> {
    let mut headers = BTreeMap::new();
    for line in header {
        let (name, value) = line
            .split_once(':')
            .ok_or_else(|| Invalid("write each header like -H 'Name: value'".into()))?;
        if headers.insert(name.trim().to_owned(), value.trim().to_owned()).is_some() {
            return Err(
                Invalid(format!("the header {name} is given twice; join its values")).into()
            );
        }
    }
    let read = |data: &String, drops: &[char]| -> Result<String> {
        let Some(path) = data.strip_prefix('@') else { return Ok(data.clone()) };
        let (name, bytes) = documents::read_whole(Path::new(path))?;
        let text = String::from_utf8(bytes).map_err(|_| {
            Invalid(format!("{name} is not UTF-8, so a card could not show it exactly"))
        })?;
        Ok(text.replace(drops, ""))
    };
    let parts = data
        .iter()
        .map(|data| read(data, &['\r', '\n']))
        .chain(data_binary.iter().map(|data| read(data, &[])));
    let body = Some(parts.collect::<Result<Vec<_>>>()?)
        .filter(|parts| !parts.is_empty())
        .map(|parts| parts.join("&"));
    if body.is_some() && !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
        headers.insert("Content-Type".into(), "application/x-www-form-urlencoded".into());
    }
    Ok(HttpRequest { method: method.clone(), url: url.clone(), headers, body })
}

pub async fn ssh(home: &Home, Ssh { using, words }: Ssh) -> Result<Exit> {
    let call = |asked| api::CallSsh { with: asked, command: words.join(" ") };
    let Some(answer) = answer(credential::call(&server(home)?, asked(using), call, &tell).await)?
    else {
        return Ok(UNKNOWN);
    };
    // It has run, so a closed pipe must not read as "not run".
    let _ = (print(io::stdout(), answer.stdout), print(io::stderr(), answer.stderr));
    Ok(Exit(answer.exit_code as u8))
}

pub async fn agent(home: &Home, Agent { credential, lasts, name, argv }: Agent) -> Result<Exit> {
    let program = || Some(argv.first()?.rsplit('/').next()?.to_owned());
    let new = NewRun { agent: name.or_else(program), credentials: credential, lasts: Some(lasts) };
    Ok(Exit(credential::agent(&server(home)?, new, &argv, &tell).await? as u8))
}

/// Exactly as it came, except on a terminal. Says whether it is all there.
fn print(
    mut out: impl Write + IsTerminal,
    Output { text, base64, incomplete }: Output,
) -> io::Result<bool> {
    let bytes = text
        .map(String::into_bytes)
        .or_else(|| BASE64_STANDARD.decode(base64?).ok())
        .unwrap_or_default();
    match out.is_terminal() {
        true => String::from_utf8_lossy(&bytes)
            .lines()
            .try_for_each(|line| writeln!(out, "{}", visible(line)))?,
        false => out.write_all(&bytes)?,
    }
    out.flush()?;
    Ok(incomplete
        .inspect(|why| {
            tell(&format!("the call was made, but this is not all of its output: {why}"))
        })
        .is_none())
}
