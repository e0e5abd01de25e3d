//! `yeanay doctor`: checks everything that the other commands rely on, and says how to mend it.

use std::io::{self, Write as _};

use anyhow::Result;
use futures_util::future::join_all;

use super::backends::{probe, tokenless, uses_keyring};
use super::connection::Connection;
use super::home::Home;
use super::output::Exit;
use crate::backends::secret;
use crate::card::text::{count, visible};
use crate::model::team::Token;
use crate::queue::Review as _;
use crate::queue::api::{GetStatus, Status};

#[derive(Default)]
struct Report {
    failed: bool,
}

pub async fn run(home: &Home) -> Result<Exit> {
    let mut report = Report::default();
    let (file, config) = (home.config_file(), home.config());
    let described = |path: &std::path::Path, absent: &str| match path.exists() {
        true => path.display().to_string(),
        false => format!("there is no {}, so {absent}", path.display()),
    };
    let console = config
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|config| home.console(config, Default::default(), crate::console::LOCAL));
    report.check("config", console.map(|_| described(file.path(), "the defaults apply")))?;
    let policy = home.policy().map(|_| described(&home.policy_path(), "every action is reviewed"));
    if report.check("policy", policy)? {
        let (finding, members) = match queue(home).await {
            Ok((finding, members)) => (Ok(finding), members),
            Err(problem) => (Err(problem), Vec::new()),
        };
        report.check("queue", finding)?;
        tokenless(&members).map_or(Ok(()), |doubt| report.line("note", "groups", &doubt))?;
    }
    let config = config.unwrap_or_default();
    // Whether a backend can do without it shows in that backend's own line.
    match secret::keyring_status() {
        Ok(()) => report.line("ok", "keyring", "it answers")?,
        Err(problem) if config.backends().any(uses_keyring) => {
            report.line("note", "keyring", &problem)?
        }
        Err(_) => report.line("note", "keyring", "there is none, and no backend uses it")?,
    }
    for (settings, probe) in config.backends().zip(join_all(config.backends().map(probe)).await) {
        let probe = probe?;
        let mut troubles = probe.as_ref().map_or(Vec::new(), |(_, troubles)| troubles.clone());
        for trouble in troubles.extract_if(.., |_| settings.is_server()) {
            report.check(&settings.name, Err::<String, _>(trouble))?;
        }
        let troubles = troubles.len();
        report.check(&settings.name, probe.map(|(waiting, _)| waiting))?;
        if troubles > 0 {
            report.line(
                "note",
                &settings.name,
                &format!("{} stuck; `yeanay backend list` shows them", count(troubles, "item")),
            )?;
        }
    }
    for dialect in crate::gates::hook::DIALECTS {
        if let Some((word, finding)) = super::hook::diagnose(home, dialect).await {
            report.failed |= word == "FAIL";
            report.line(word, dialect.name, &finding)?;
        }
    }
    Ok(if report.failed { Exit::FAILURE } else { Exit::DONE })
}

/// How it stands, and the members of groups who could not decide.
async fn queue(home: &Home) -> Result<(String, Vec<String>)> {
    match home.open_records().await? {
        Connection::Server(server, _) => {
            let Status { token, troubles, members_without_token, .. } =
                server.call("", &GetStatus {}).await?;
            let (name, Token { name: you, role, .. }) = (server.name(), token);
            anyhow::ensure!(troubles.is_empty(), "{name}: {}", troubles.join("; "));
            Ok((format!("{name} knows you as {you}, with the role {role}"), members_without_token))
        }
        Connection::Local(engine) => {
            let (totals, members) =
                (engine.totals(None).await, engine.members_without_token().await);
            engine.close().await;
            Ok((format!("{} pending", totals?.pending), members?))
        }
    }
}

impl Report {
    /// Says whether it passed.
    fn check(
        &mut self,
        what: &str,
        result: Result<String, impl std::fmt::Display>,
    ) -> io::Result<bool> {
        self.failed |= result.is_err();
        match &result {
            Ok(finding) => self.line("ok", what, finding)?,
            Err(problem) => self.line("FAIL", what, &problem.to_string())?,
        }
        Ok(result.is_ok())
    }

    fn line(&self, word: &str, what: &str, finding: &str) -> io::Result<()> {
        writeln!(io::stdout(), "{word:<4}  {what:<10}  {}", visible(finding))
    }
}
