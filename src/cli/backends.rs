//! `yeanay backend`, `login` and `logout`.

use std::io::{self, IsTerminal as _, Write as _};

use anyhow::{Result, anyhow};
use toml_edit::{Array, Table, value};

use super::args::{BackendCommand, Format, NewBackend};
use super::connection::Connection;
use super::home::Home;
use super::output::{self, Exit, tell};
use crate::analysis::listed;
use crate::backends::secret::{self, Secret};
use crate::backends::{Fault, Mirror, Settings};
use crate::card::text::visible;
use crate::model::Invalid;
use crate::model::mirrored::Health;
use crate::queue::api::GetStatus;
use crate::queue::{Engine, Error, Track as _};

pub async fn run(command: BackendCommand, home: &Home) -> Result<Exit> {
    let queue = home.open_local().await?;
    let result = match command {
        BackendCommand::Add(new) => add(home, *new).await,
        BackendCommand::List { format } => list(home, &queue, format).await,
        BackendCommand::Remove { name } => remove(home, &queue, &name).await,
    };
    queue.close().await;
    result
}

/// What it answers with, and what is stuck there. It changes nothing.
pub async fn probe(
    settings: &Settings,
) -> Result<std::result::Result<(String, Vec<String>), Fault>, Invalid> {
    if !settings.is_server() {
        return Ok(Mirror::new(settings)?.probe().await);
    }
    Ok(match settings.client()?.call("", &GetStatus {}).await {
        Ok(status) if status.token.role.decides() => {
            let doubt = tokenless(&status.members_without_token).map(|doubt| format!("; {doubt}"));
            Ok((
                format!("you as {}{}", status.token.name, doubt.unwrap_or_default()),
                status.troubles,
            ))
        }
        Ok(status) => Err(Fault::Denied(format!(
            "a console needs a reviewer's token, and this one has the role {}",
            status.token.role
        ))),
        Err(Error::Forbidden(why)) => Err(Fault::Denied(why)),
        Err(error) => Err(Fault::Unreachable(error.to_string())),
    })
}

/// A misspelt name looks the same.
pub fn tokenless(members: &[String]) -> Option<String> {
    (!members.is_empty())
        .then(|| format!("policy's groups name {}, with no reviewer's token", listed(members)))
}

async fn add(home: &Home, new: NewBackend) -> Result<Exit> {
    let mut entry = Table::new();
    let texts = [
        ("name", Some(new.name.clone())),
        ("kind", Some(new.kind)),
        ("url", new.url),
        ("environment", new.environment),
        ("username", new.username),
        ("organization", new.organization),
        ("header", new.header),
        ("secret_env", new.secret_env),
    ];
    entry.extend(texts.into_iter().filter_map(|(key, text)| Some((key, value(text?)))));
    let command = new
        .secret_command
        .as_deref()
        .map(crate::analysis::quote::split)
        .transpose()
        .map_err(Invalid)?;
    let lists = [
        ("repositories", new.repository),
        ("workspaces", new.workspace),
        ("secret_command", command.unwrap_or_default()),
    ];
    entry.extend(
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(key, list)| (key, value(Array::from_iter(list)))),
    );
    let settings = home.config_file().add_backend(entry)?;
    let status = match probe(&settings).await? {
        Ok((waiting, _)) => format!("it answers, with {waiting}"),
        Err(fault) => format!(
            "it is not usable yet: {fault}. To add it another way, first run `yeanay backend remove {}`",
            new.name
        ),
    };
    writeln!(
        io::stdout(),
        "Added {} to {}; {}",
        new.name,
        home.config_file().path().display(),
        visible(&status)
    )?;
    Ok(Exit::DONE)
}

async fn list(home: &Home, queue: &Engine, format: Format) -> Result<Exit> {
    let (config, mut out) = (home.config()?, io::stdout());
    let (mut health, mut servers) = (Vec::new(), config.servers()?);
    match home.named_server()? {
        Some(Connection::Server(server, _)) => servers = vec![server],
        _ => health = config.mirrors(queue)?.refresh(None).await?,
    }
    for server in servers {
        health.extend(server.probe().await);
    }
    if format.json {
        writeln!(out, "{}", output::to_json(&health)?)?;
    } else if health.is_empty() {
        tell("there are no backends; add one with `yeanay backend add NAME --kind KIND --url URL`");
    }
    let is_whole = health.iter().all(|health| health.outage.is_none());
    for health in health.iter().filter(|_| !format.json) {
        let Health { name, product, outage, troubles, .. } = health;
        let status =
            outage.as_ref().map_or("ok".to_owned(), |outage| format!("DOWN: {}", outage.why));
        let url = config.backend(name).and_then(Settings::url).map(|url| format!("{url}  "));
        writeln!(
            out,
            "{}",
            visible(&format!("{name}  {product}  {}{status}", url.unwrap_or_default()))
        )?;
        troubles.iter().try_for_each(|trouble| writeln!(out, "  {}", visible(trouble)))?;
    }
    Ok(if is_whole { Exit::DONE } else { Exit::FAILURE })
}

async fn remove(home: &Home, queue: &Engine, name: &str) -> Result<Exit> {
    let config = home.config()?;
    let secret = config.backend(name)?.secret()?;
    home.config_file().remove_backend(name)?;
    let kept: Vec<_> =
        config.backends().map(|other| &*other.name).filter(|other| *other != name).collect();
    queue.retire_all_but(&kept).await?;
    let forgotten =
        if secret.forget() == Ok(true) { ", and its secret from the keyring" } else { "" };
    writeln!(
        io::stdout(),
        "Removed {name}{forgotten}. Its cards are withdrawn, with any decision not yet sent; what waits there still waits."
    )?;
    Ok(Exit::DONE)
}

pub async fn login(home: &Home, name: &str) -> Result<Exit> {
    let settings = home.config()?.backend(name)?.clone();
    let keeper = settings.secret()?;
    keeper.entry().map_err(|problem| anyhow!("{name}: {problem}"))?;
    let (product, kind) = match settings.is_server() {
        true => ("yeanay", "token"),
        false => settings.product().map(|product| (product.name, product.secret))?,
    };
    let typed = match io::stdin().is_terminal() {
        true => rpassword::prompt_password(format!("{product} {kind} for {}: ", settings.url()?))?,
        false => io::read_to_string(io::stdin())?,
    };
    let secret = secret::first_line(&typed)
        .ok_or_else(|| Invalid("the secret is empty, so nothing was stored".into()))?;
    let mut trial = settings.clone();
    trial.trial_secret = Some(secret.clone());
    let doubt = match probe(&trial).await? {
        Err(Fault::Denied(why) | Fault::Refused(403, why)) => {
            return Err(Invalid(format!(
                "nothing was stored, because {name} did not take it: {why}"
            ))
            .into());
        }
        other => other.err().map(|fault| format!(", but could not be tried: {fault}")),
    };
    keeper.store(&secret).map_err(|problem| anyhow!(problem))?;
    writeln!(
        io::stdout(),
        "The secret for {name} is in the keyring{}",
        visible(&doubt.unwrap_or_default())
    )?;
    Ok(Exit::DONE)
}

pub fn logout(home: &Home, name: &str) -> Result<Exit> {
    let had_one = home
        .config()?
        .backend(name)?
        .secret()?
        .forget()
        .map_err(|problem| anyhow!("{name}: {problem}"))?;
    writeln!(
        io::stdout(),
        "The keyring {} secret for {name}",
        if had_one { "no longer has a" } else { "had no" }
    )?;
    Ok(Exit::DONE)
}

pub fn uses_keyring(settings: &Settings) -> bool {
    matches!(settings.secret(), Ok(Secret::Keyring { .. }))
}
