//! Whether an agent's hook would really stop a call.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};

use super::settings::{BLOCK_ON_FAILURE, Entry, OVERRUN, Settings, layout};
use crate::cli::args::Place;
use crate::cli::home::Home;
use crate::gates::hook::Dialect;
use crate::model::action::items;
use crate::model::time::Period;

/// A word for `doctor`'s first column, and the finding. `None` if the agent has no settings folder.
pub async fn diagnose(home: &Home, dialect: &'static Dialect) -> Option<(&'static str, String)> {
    let settings = match Settings::read(dialect, None) {
        Ok(settings) => settings,
        Err(problem) => return Some(("FAIL", problem.0)),
    };
    let (json, path) = (settings.json(), settings.path.display());
    let mend = format!("run `yeanay hook install {}`", dialect.name);
    let entries = settings.entries();
    let ours = |event: &str| entries.iter().find(|entry| entry.event == event);
    let Some(Entry { matcher, hook, words, .. }) = ours(dialect.before) else {
        return settings.path.parent()?.exists().then(|| {
            ("note", format!("{path} has no hook, so its calls are not reviewed; {mend}"))
        });
    };
    let option = |name: &str| words.iter().skip_while(|word| *word != name).nth(1);
    let layout = layout(dialect);
    let wait =
        option("--wait").and_then(|wait| wait.parse().ok()).unwrap_or(layout.wait_by_default);
    let timeout = hook["timeout"]
        .as_f64()
        .map_or(layout.default_timeout, |timeout| Period((timeout * layout.unit as f64) as i64));
    let is_off = json["disableAllHooks"] == true
        || json["hooksConfig"]["enabled"] == false
        || items(&json["hooksConfig"]["disabled"]).contains(&hook["command"]);
    let blocks =
        hook["command"].as_str().is_some_and(|command| command.ends_with(BLOCK_ON_FAILURE))
            && (!layout.has_switch || hook["onFailure"] == "block");
    let faults = [
        (is_off, "hooks are switched off there, so every call runs; switch them on".to_owned()),
        (
            words[0].contains('/') && !Path::new(&words[0]).is_file(),
            format!("{} is gone, so every call is blocked; {mend}", words[0]),
        ),
        (
            timeout.0 <= wait.0 + OVERRUN.0 || timeout.0 > i64::from(i32::MAX),
            format!(
                "its timeout of {timeout} does not fit the hook's wait of {wait}, so a call could run unreviewed; {mend}"
            ),
        ),
        (!blocks, format!("a call would run if the hook failed; {mend}")),
        (
            !["", "*", ".*"].contains(&matcher.as_str()),
            format!("its matcher leaves some tools out; {mend}"),
        ),
        (
            dialect.after.iter().any(|event| ours(event).is_none()),
            format!("results are not recorded; {mend}"),
        ),
        (
            option("--data").is_some_and(|data| Path::new(data) != home.data)
                || home.server.as_ref().is_some_and(|server| option("--url") != Some(&server.url)),
            format!("it sends calls to another queue; {mend}"),
        ),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|(holds, _)| *holds) {
        return Some(("FAIL", format!("{path}: {fault}")));
    }
    if let Some(url) = option("--url") {
        let place = Place {
            config: None,
            data: None,
            url: Some(url.clone()),
            token_file: option("--token-file").map(Into::into),
        };
        let usable = async { Home::at(&place)?.open_queue().await?.expect_harmless().await };
        if let Err(problem) = usable.await {
            return Some(("FAIL", format!("{path}: every call is blocked: {problem}")));
        }
    }
    if dialect.name == "codex" {
        match tokio::time::timeout(Duration::from_secs(20), codex_trusts(&hook["command"])).await {
            Ok(Some(true)) => {}
            Ok(Some(false)) => return Some(("FAIL", "Codex does not trust the hook, so it skips it and every call runs; type /hooks in Codex".into())),
            _ => return Some(("FAIL", "`codex app-server` did not say whether it trusts the hook; put codex on the path, or check with /hooks in Codex".into())),
        }
    }
    Some(("ok", format!("{path}; a call waits up to {wait}")))
}

/// Only Codex knows the hash by which it trusts a hook.
async fn codex_trusts(command: &Value) -> Option<bool> {
    let mut codex = tokio::process::Command::new("codex");
    let mut codex = codex
        .arg("app-server")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .ok()?;
    let requests = [
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "yeanay", "version": env!("CARGO_PKG_VERSION")}}}),
        json!({"method": "initialized"}),
        json!({"id": 2, "method": "hooks/list", "params": {"cwds": [std::env::current_dir().ok()?.to_str()?]}}),
    ];
    codex
        .stdin
        .as_mut()?
        .write_all(requests.map(|request| format!("{request}\n")).concat().as_bytes())
        .await
        .ok()?;
    let mut lines = BufReader::new(codex.stdout.take()?).lines();
    loop {
        let reply: Value = serde_json::from_str(&lines.next_line().await.ok()??).ok()?;
        if reply["id"] == 2 {
            let mut hooks = reply["result"]["data"]
                .as_array()?
                .iter()
                .flat_map(|folder| items(&folder["hooks"]));
            return Some(hooks.any(|hook| {
                hook["command"] == *command
                    && hook["enabled"] != false
                    && ["trusted", "managed"].iter().any(|status| hook["trustStatus"] == *status)
            }));
        }
    }
}
