//! The gate for a command: it runs exactly the approved argument list, with no shell in between.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::FileType;
use rustix::process::{Pid, Signal};
use serde_json::{Map, json};

use super::{exit_code, file_state, obtain};
use crate::analysis::quote;
use crate::model::Invalid;
use crate::model::kind::strings;
use crate::model::proposal::{Outcome, Source, Status};
use crate::model::submission::Submission;
use crate::model::time::Period;
use crate::queue::{Detail, Error, Propose, Result, now};
use crate::signals::Endings;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Request {
    /// Propose it as this policy type, which must list the command
    #[arg(long = "type", value_name = "TYPE")]
    pub action_type: Option<String>,
    /// Run at most once for this key, however often it is retried
    #[arg(long)]
    pub key: Option<String>,
    /// The agent's name, shown as its claim
    #[arg(long, env = "YEANAY_AGENT")]
    pub agent: Option<String>,
    /// The agent's run, which links repeats of one action
    #[arg(long, env = "YEANAY_RUN")]
    pub run: Option<String>,
    /// Why the agent wants this, shown as its claim
    #[arg(long, value_name = "TEXT")]
    pub rationale: Option<String>,
    /// Do not run if this file has changed since the proposal (repeatable)
    #[arg(long, value_name = "FILE")]
    pub if_unchanged: Vec<PathBuf>,
    /// Give up sooner than policy's expiry, such as 90s or 5m
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Period>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    pub argv: Vec<String>,
}

/// Where the command runs and who hears of it.
pub struct Setting<'a> {
    pub folder: &'a Path,
    /// Whether it gets this process's input and output.
    pub attached: bool,
    pub tell: &'a (dyn Fn(&str) + Sync),
}

/// The command's exit code. An error means that it did not run.
pub async fn run(queue: &dyn Propose, request: Request, setting: Setting<'_>) -> Result<i32> {
    let unavailable = |error: io::Error| Error::Unavailable(error.to_string());
    let mut endings = Endings::listen().map_err(unavailable)?;
    let source = Source {
        gate: Source::RUN.into(),
        executes: true,
        measured_target: true,
        editable: vec!["/argv".into()],
        gives_up_at: request.timeout.map(|timeout| now() + timeout),
    };
    // A script named by its path could be rewritten while its card waits.
    let script = request.argv.first().filter(|program| program.contains('/')).map(PathBuf::from);
    let measure = || {
        let state = |file: &PathBuf| {
            Ok((format!("file:{}", file.display()), file_state(&setting.folder.join(file))?))
        };
        script
            .iter()
            .chain(&request.if_unchanged)
            .map(state)
            .collect::<std::result::Result<Map<_, _>, Invalid>>()
    };
    let waiting = |detail: &Detail| {
        (setting.tell)(&format!(
            "waiting for a decision on {0}; review it with `yeanay review {0}`",
            detail.proposal.id
        ))
    };
    let cancelled = async {
        endings.next().await;
        "the waiting process was interrupted".to_owned()
    };
    let grant =
        obtain(queue, &source, submission(&request, &setting)?, &measure, waiting, cancelled)
            .await?;

    let (id, argv) =
        (&grant.approved.proposal.id, strings(&grant.action.params()["argv"]).collect::<Vec<_>>());
    if argv != request.argv {
        (setting.tell)(&format!(
            "the reviewer edited the command; running: {}",
            quote::join(argv.iter().copied())
        ));
    }
    let mut command = tokio::process::Command::new(argv.first().copied().unwrap_or_default());
    command.args(argv.iter().skip(1)).current_dir(setting.folder);
    if !setting.attached {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    }
    let (status, outcome, result) = match command.spawn() {
        Err(error) => {
            let why = format!(
                "{} could not be started: {error}",
                quote::join(argv.iter().copied().take(1))
            );
            (
                Status::Failed,
                Outcome { detail: Some(why.clone()), ..Outcome::default() },
                Err(Error::Unavailable(why)),
            )
        }
        Ok(child) => match supervise(child, &mut endings).await {
            Ok(code) => (
                if code == 0 { Status::Committed } else { Status::Failed },
                Outcome { exit_code: Some(code), ..Outcome::default() },
                Ok(code),
            ),
            Err(error) => (
                Status::Unknown,
                Outcome { detail: Some(error.to_string()), ..Outcome::default() },
                Ok(1),
            ),
        },
    };
    // Failing to record it must not read as "did not run", or the caller would run it again.
    if let Err(error) = queue.report(id, status, outcome).await {
        (setting.tell)(&format!(
            "the result ({status}) could not be recorded, so {id} will show as unknown: {error}"
        ));
    }
    result
}

fn submission(request: &Request, Setting { folder, attached, .. }: &Setting) -> Result<Submission> {
    let cwd = folder.to_str().ok_or_else(|| {
        Invalid(format!("{} cannot be shown exactly, as it is not UTF-8", folder.display()))
    })?;
    let mut action = json!({
        "type": request.action_type.as_deref().unwrap_or("shell.exec"),
        "target": {"system": rustix::system::uname().nodename().to_string_lossy()},
        "params": {"argv": request.argv, "cwd": cwd},
    });
    // It is not captured: it may be endless, or a password. But the card must say that it is there.
    let input = rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if *attached && input.is_ok_and(|kind| kind != FileType::CharacterDevice) {
        action["params"]["piped_input"] = true.into();
    }
    let origin = json!({"agent": request.agent, "run": request.run});
    Ok(json!({"action": action, "key": request.key, "origin": origin, "rationale": request.rationale}).try_into()?)
}

/// Waits for the command, passing on the signals that ask it to end.
async fn supervise(mut child: tokio::process::Child, endings: &mut Endings) -> io::Result<i32> {
    loop {
        let signal = tokio::select! {
            status = child.wait() => return status.map(exit_code),
            signal = endings.next() => signal,
        };
        // The terminal has already sent its keys' signals to the whole foreground group.
        let in_foreground = rustix::termios::tcgetpgrp(io::stdin())
            .is_ok_and(|group| group == rustix::process::getpgrp());
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(pid) =
            pid.filter(|_| !in_foreground || ![Signal::INT, Signal::QUIT].contains(&signal))
        {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}
