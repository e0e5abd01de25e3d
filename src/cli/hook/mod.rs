//! `yeanay hook`: the hook process itself, and its place in each agent's settings.

mod diagnose;
mod install;
mod settings;

use std::io::{self, Write as _};
use std::time::Instant;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::oneshot;

pub use self::diagnose::diagnose;
use super::args::{HookCommand, HookOptions};
use super::home::Home;
use super::output::{Exit, tell};
use crate::gates::hook::{Answer, DIALECTS, Dialect, Event, Hook};
use crate::model::time::Period;
use crate::queue::now;
use crate::signals::Endings;

/// The one exit code that makes every agent block the call, given words on standard error.
pub const BLOCK: Exit = Exit(2);

pub async fn run(home: &Home, command: HookCommand) -> Result<Exit> {
    let [claude, codex, gemini] = DIALECTS;
    match command {
        HookCommand::Claude(options) => answer(home, claude, options).await,
        HookCommand::Codex(options) => answer(home, codex, options).await,
        HookCommand::Gemini(options) => answer(home, gemini, options).await,
        HookCommand::Install { target, wait, starter } => {
            install::install(home, &target, wait, starter).await
        }
        HookCommand::Uninstall(target) => install::uninstall(&target),
    }
}

async fn answer(home: &Home, dialect: &'static Dialect, options: HookOptions) -> Result<Exit> {
    let wait = options.wait.unwrap_or(settings::layout(dialect).wait_by_default);
    let gives_up_at = now() + wait;
    let agent_left = keep_watch(wait);
    let (_, input) = super::documents::read_whole("-".as_ref())?;
    let event = Event::parse(&input, dialect)?;
    let answered = async {
        if event.is_read_only(dialect) {
            return Ok(Answer::NoOpinion);
        }
        let connection = home.open_queue().await?;
        let guard = home.guard(&connection);
        let hook =
            Hook { queue: connection.queue(), tell: &tell, dialect, guard: &guard, gives_up_at };
        let answer = match event.is_before(dialect) {
            true => hook.before(&event, agent_gone(agent_left, Endings::listen()?)).await,
            false => hook.after(&event).await,
        };
        connection.close().await;
        anyhow::Ok(answer?)
    };
    let answer = match answered.await {
        // The tool has run, and a failure here would only hide its result from the model.
        Err(error) if !event.is_before(dialect) => {
            tell(&format!("the result could not be recorded: {error:#}"));
            Answer::NoOpinion
        }
        answer => answer?,
    };
    if let Some(answer) = (dialect.answer)(answer) {
        writeln!(io::stdout(), "{answer}")?;
    }
    Ok(Exit::DONE)
}

/// Blocks the call after a panic or when late, either of which would let the tool run. Tells when
/// the agent's end of the pipe closes: a wrapper shell may be this process's parent, and outlive the agent.
fn keep_watch(wait: Period) -> oneshot::Receiver<()> {
    fn block(why: &str) -> ! {
        tell(&format!("not run: {why}"));
        std::process::exit(BLOCK.0.into())
    }
    std::panic::set_hook(Box::new(|panic| block(&format!("the review gate failed: {panic}"))));
    let (closed, agent_left) = oneshot::channel();
    let late_at = Instant::now() + wait.duration() + settings::OVERRUN.duration();
    std::thread::spawn(move || {
        let left = || late_at.saturating_duration_since(Instant::now());
        let is_closed = || {
            let timeout = left().try_into().unwrap_or_default();
            poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], Some(&timeout))
                .is_ok_and(|ready| ready > 0)
        };
        while !left().is_zero() && !is_closed() {}
        let _ = closed.send(());
        std::thread::sleep(left());
        block("the review gate had no answer in time")
    });
    agent_left
}

async fn agent_gone(agent_left: oneshot::Receiver<()>, mut endings: Endings) -> String {
    tokio::select! {
        _ = agent_left => "the agent went away".into(),
        _ = endings.next() => "the agent stopped its hook".into(),
    }
}
