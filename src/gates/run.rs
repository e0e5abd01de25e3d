//! The gate for a command: it runs exactly the approved argument list, with no shell in between.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::FileType;
use rustix::process::{Pid, Signal};
use serde_json::{Map, Value, json};

use super::scripts::scripts;
use super::{Asker, Errand, exact_text, exit_code, file_state, host};
use crate::analysis::{quote, shell};
use crate::model::Invalid;
use crate::model::kind::strings;
use crate::model::proposal::{Source, Status};
use crate::model::receipt::Receipt;
use crate::queue::{Detail, Error, Propose, Result};
use crate::signals::Endings;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Request {
    /// Propose it as this policy type, which must list the command
    #[arg(long = "type", value_name = "TYPE")]
    pub action_type: Option<String>,
    #[command(flatten)]
    pub asker: Asker,
    /// Do not run if this file has changed since the proposal (repeatable)
    #[arg(long, value_name = "FILE")]
    pub if_unchanged: Vec<PathBuf>,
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
    let source = Source::gate(Source::RUN, Some("/argv"));
    // A script could be rewritten while its card waits.
    let program = request.argv.first().filter(|program| program.contains('/')).map(PathBuf::from);
    let analysis = shell::argv(request.argv.iter().map(String::as_str), false);
    let scripts = scripts(&analysis, setting.folder);
    let measure = || {
        let state = |file: &PathBuf| {
            Ok((format!("file:{}", file.display()), file_state(&setting.folder.join(file))?))
        };
        program
            .iter()
            .chain(&scripts)
            .chain(&request.if_unchanged)
            .map(state)
            .collect::<std::result::Result<Map<_, _>, Invalid>>()
    };
    let waiting = |proposed: &Detail| (setting.tell)(&waiting_words(proposed));
    let errand = Errand {
        queue,
        asker: request.asker.clone(),
        waiting: &waiting,
        cancelled: Box::pin(interruption(&mut endings)),
    };
    let grant = errand.obtain(source, action(&request, &setting)?, || async { measure() }).await?;

    let argv: Vec<_> = strings(&grant.action.params()["argv"]).collect();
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
    let (receipt, result) = match command.spawn() {
        Err(error) => {
            let why = format!(
                "{} could not be started: {error}",
                quote::join(argv.iter().copied().take(1))
            );
            (Receipt::saying(Status::Failed, &why), Err(Error::Unavailable(why)))
        }
        Ok(child) => {
            let receipt = supervise(child, &mut endings).await;
            let code = receipt.exit_code.unwrap_or(1);
            (receipt, Ok(code))
        }
    };
    grant.report(queue, receipt).await.unrecorded.inspect(|problem| (setting.tell)(problem));
    result
}

pub fn waiting_words(proposed: &Detail) -> String {
    let id = &proposed.proposal.id;
    let more = super::off_duty_words(proposed)
        .unwrap_or_else(|| format!("review it with `yeanay review {id}`"));
    format!("waiting for a decision on {id}; {more}")
}

pub async fn interruption(endings: &mut Endings) -> String {
    endings.next().await;
    "the waiting process was interrupted".to_owned()
}

fn action(request: &Request, Setting { folder, attached, .. }: &Setting) -> Result<Value> {
    let mut action = json!({
        "type": request.action_type.as_deref().unwrap_or("shell.exec"),
        "target": {"system": host()},
        "params": {"argv": request.argv, "cwd": exact_text(folder)?},
    });
    // It is not captured: it may be endless, or a password. But the card must say that it is there.
    let input = rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if *attached && input.is_ok_and(|kind| kind != FileType::CharacterDevice) {
        action["params"]["piped_input"] = true.into();
    }
    Ok(action)
}

/// Waits for the command, passing on the signals that ask it to end.
pub(super) async fn supervise(mut child: tokio::process::Child, endings: &mut Endings) -> Receipt {
    loop {
        let signal = tokio::select! {
            status = child.wait() => return match status {
                Ok(status) => Receipt::of_exit(exit_code(status)),
                Err(error) => Receipt::saying(Status::Unknown, error.to_string()),
            },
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
