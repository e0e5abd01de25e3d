//! `hook install` and `hook uninstall`. Each shows what it changes.

use std::io::{self, IsTerminal as _, Write as _};
use std::path::Path;

use anyhow::Result;

use super::settings::{Settings, layout};
use crate::card::text::visible;
use crate::cli::args::HookTarget;
use crate::cli::home::{Home, file_error};
use crate::cli::output::Exit;
use crate::durable::replace;
use crate::model::Invalid;
use crate::model::digest::Digest;
use crate::model::policy::Policy;
use crate::model::time::Period;

const STARTER: &str = include_str!("starter.yaml");
/// Gemini's timer fires at once, and the tool runs, if it is set past 24 days.
const LONGEST_WAIT: Period = Period::minutes(7 * 24 * 60);

pub async fn install(
    home: &Home,
    target: &HookTarget,
    wait: Period,
    starter: bool,
) -> Result<Exit> {
    if wait > LONGEST_WAIT {
        return Err(Invalid(format!("--wait may be at most {LONGEST_WAIT}")).into());
    }
    let policy = home.policy()?.current()?;
    let settings = Settings::read(target.agent, target.settings.clone())?;
    let server = name_server(home, target).await?;
    let ours = settings.ours();
    settings.remove_ours();
    settings.add_ours(home, wait, &server)?;
    let (after, text) = (settings.ours(), settings.text());
    save(&settings.path, (ours != after).then_some(&text), [&ours, &after], target.dry_run)?;
    if server.is_empty() && policy.type_of_command("pwd") == "shell.exec" {
        offer_starter(&home.policy_path(), starter, target.dry_run)?;
    }
    writeln!(io::stdout(), "\n{}", layout(target.agent).afterwards)?;
    Ok(Exit::DONE)
}

/// The arguments that name a team server, if there is one. Its token goes into an owner-only file.
async fn name_server(home: &Home, target: &HookTarget) -> Result<Vec<String>> {
    home.expect_url_with_token()?;
    let (Some(named), Some(connection)) = (&home.server, home.named_server()?) else {
        return Ok(Vec::new());
    };
    connection.expect_harmless().await?;
    let token =
        named.token()?.ok_or_else(|| Invalid("set YEANAY_TOKEN to the agent's token".into()))?;
    // Named after its content, so that another install cannot change the token of this one.
    let path = home.data.join("tokens").join(format!(
        "{}-{}",
        target.agent.name,
        &Digest::of(&[token.as_bytes()]).hex()[..8]
    ));
    if !target.dry_run {
        replace(&path, &token).map_err(|error| file_error(&path, &error))?;
    }
    Ok(vec![
        "--url".into(),
        named.url.clone(),
        "--token-file".into(),
        path.to_string_lossy().into_owned(),
    ])
}

pub fn uninstall(target: &HookTarget) -> Result<Exit> {
    let settings = Settings::read(target.agent, target.settings.clone())?;
    let ours = settings.ours();
    settings.remove_ours();
    save(
        &settings.path,
        (!ours.is_empty()).then_some(&settings.text()),
        [&ours, ""],
        target.dry_run,
    )?;
    Ok(Exit::DONE)
}

/// Shows how `old` became `new`, and writes `text` if there is one.
fn save(path: &Path, text: Option<&String>, [old, new]: [&str; 2], dry_run: bool) -> Result<()> {
    let (mut out, name) = (io::stdout(), path.display().to_string());
    let Some(text) = text else { return Ok(writeln!(out, "{name} needs no change.")?) };
    let diff = similar::TextDiff::from_lines(old, new)
        .unified_diff()
        .context_radius(1)
        .missing_newline_hint(false)
        .to_string();
    diff.lines().try_for_each(|line| writeln!(out, "{}", visible(line)))?;
    if !dry_run {
        replace(path, text).map_err(|error| file_error(path, &error))?;
    }
    Ok(writeln!(
        out,
        "{} {name}.",
        if dry_run { "That would be the change to" } else { "Changed" }
    )?)
}

fn offer_starter(path: &Path, mut wanted: bool, dry_run: bool) -> Result<()> {
    let mut out = io::stdout();
    if !wanted {
        writeln!(
            out,
            "\nEvery command will be reviewed. This row of policy would pass those that only read:\n\n{STARTER}"
        )?;
        if dry_run || !io::stdin().is_terminal() {
            return Ok(writeln!(out, "To add it, run this again with --starter.")?);
        }
        write!(out, "Add it to {}? [y/N] ", path.display())?;
        out.flush()?;
        wanted = io::stdin()
            .lines()
            .next()
            .transpose()?
            .is_some_and(|line| ["y", "yes"].contains(&line.trim().to_lowercase().as_str()));
    }
    if !wanted {
        return Ok(());
    }
    let old = if path.exists() { std::fs::read_to_string(path)? } else { String::new() };
    let new = with_starter(&old);
    match Policy::parse(&new, |key| {
        std::fs::read_to_string(path.with_file_name(key)).map_err(|error| error.to_string())
    }) {
        Ok(_) => save(path, Some(&new), [&old, &new], dry_run),
        Err(_) => Ok(writeln!(
            out,
            "{} is laid out in a way that this cannot add to. Put this under `actions:` yourself:\n\n{STARTER}",
            path.display()
        )?),
    }
}

/// As the first row, indented like the file's own.
fn with_starter(policy: &str) -> String {
    let ending = if policy.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<_> = policy.lines().map(str::to_owned).collect();
    let is_start = |line: &String| {
        line.trim_start_matches('\u{feff}')
            .split('#')
            .next()
            .is_some_and(|key| key.trim_end() == "actions:")
    };
    let at = 1 + lines.iter().position(is_start).unwrap_or_else(|| {
        lines.push("actions:".into());
        lines.len() - 1
    });
    let first_row = lines[at..]
        .iter()
        .find(|line| line.trim_start().chars().next().is_some_and(|first| first != '#'));
    let indent = first_row
        .map(|row| row.len() - row.trim_start().len())
        .filter(|indent| *indent > 0)
        .unwrap_or(2);
    lines.splice(at..at, STARTER.lines().map(|line| format!("{:indent$}{}", "", &line[2..])));
    lines.join(ending) + ending
}
