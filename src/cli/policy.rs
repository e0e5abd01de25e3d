//! `yeanay policy`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::args::{Format, PolicyCommand};
use super::connection::Connection;
use super::documents::{self, Splitter};
use super::home::Home;
use super::output::{self, Exit};
use crate::card::clock::{Clock, brief};
use crate::card::text::{count, visible};
use crate::model::Invalid;
use crate::model::policy::{Policy, Verdict};
use crate::model::submission::Submission;
use crate::model::team::Team;
use crate::queue::{Detail, PolicyFile, now};

pub async fn run(home: &Home, command: PolicyCommand) -> Result<Exit> {
    match command {
        PolicyCommand::Check { file: None } if home.server.is_some() => {
            return Err(Invalid(
                "a server's policy is a file on its own host; give a FILE, or use `policy explain`"
                    .into(),
            )
            .into());
        }
        PolicyCommand::Check { file } => check(&file.unwrap_or_else(|| home.policy_path()))?,
        PolicyCommand::Explain { file, format } => {
            let connection = home.open_queue().await?;
            let explained = explain(&connection, &file, format).await;
            connection.close().await;
            explained?;
        }
    }
    Ok(Exit::DONE)
}

fn check(path: &Path) -> Result<()> {
    let policy = PolicyFile::open(path.to_owned())?.current()?;
    let absent = || {
        Invalid(format!(
            "there is no {}; with no policy file, every action is reviewed",
            path.display()
        ))
    };
    let digest = policy.digest().ok_or_else(absent)?;
    policy.doubts().iter().for_each(|doubt| output::tell(doubt));
    let (rows, groups) =
        (count(policy.class_names().len(), "row"), count(policy.group_names().len(), "group"));
    Ok(writeln!(io::stdout(), "{} loads: {rows}, {groups}, {digest}", path.display())?)
}

async fn explain(connection: &Connection, path: &Path, format: Format) -> Result<()> {
    let ((name, bytes), mut splitter, mut out) =
        (documents::read_whole(path)?, Splitter::default(), io::stdout());
    let mut found = splitter.feed(&bytes);
    found.extend(splitter.finish());
    if found.is_empty() {
        return Err(Invalid(format!("{name} holds no proposal")).into());
    }
    for document in found {
        let at_line = |problem| format!("line {}: {problem}", document.line);
        let submission =
            document.parse().and_then(|json| Submission::try_from(json).map_err(at_line));
        let detail = connection
            .queue()
            .explain(submission.map_err(|problem| Invalid(format!("{name}, {problem}")))?)
            .await?;
        match (format.json, connection) {
            (true, _) => output::print_json(&mut out, &detail)?,
            (false, Connection::Local(engine)) => {
                print(&mut out, &detail, Some(&*engine.policy()?))?
            }
            (false, Connection::Server(..)) => print(&mut out, &detail, None)?,
        }
    }
    Ok(())
}

/// With `policy`, it also says whom a server with that policy would ask.
fn print(out: &mut impl Write, detail: &Detail, policy: Option<&Policy>) -> io::Result<()> {
    let (proposal, clock) = (&detail.proposal, Clock::local(now()));
    let (ruling, terms) = (&proposal.ruling, &proposal.terms);
    let verdict = match ruling.verdict {
        Verdict::Refuse => "refused",
        Verdict::SecondReviewer => "reviewed by two people",
        Verdict::Review => "reviewed",
        Verdict::Auto => "approved by policy",
    };
    let mut lines = vec![
        format!("{}: {}", proposal.action_type, proposal.headline.effect),
        format!("  Verdict    {verdict}, because {} ({})", ruling.because, ruling.rule),
    ];
    if proposal.presented_at.is_some() {
        let [budget, expiry, grant] =
            [terms.budget, terms.expires_in, terms.grant_lasts].map(brief);
        lines.push(format!("  Times      budget {budget} in class {}; expires after {expiry}; an approval lasts {grant}", terms.class));
        let on_a_server = policy
            .map(|policy| Team::of(proposal, policy, 1, clock.now))
            .filter(|team| !team.asked.is_empty());
        if let Some(team) = detail.team.clone().or(on_a_server) {
            let place = if detail.team.is_some() { "" } else { "on a server, " };
            lines.push(format!("  Reviewers  {place}{}", crate::card::team::asked(&team)));
            lines.extend(
                crate::card::team::off_duty(&team, proposal, &clock)
                    .map(|words| format!("             {words}")),
            );
        }
        lines.extend(detail.blocker.as_ref().map(|why| format!("  Blocked    {why}")));
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", visible(line)))
}
