//! `yeanay hook`: the hook process itself, and its place in each agent's settings.

mod diagnose;
mod install;
mod settings;

use std::io::{self, Write as _};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};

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
    block_whatever_happens(wait);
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
            true => hook.before(&event, agent_gone(Endings::listen()?)).await,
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

/// A panic's own exit code, or being late, would let the tool run.
fn block_whatever_happens(wait: Period) {
    fn block(why: &str) -> ! {
        tell(&format!("not run: {why}"));
        std::process::exit(BLOCK.0.into())
    }
    std::panic::set_hook(Box::new(|panic| block(&format!("the review gate failed: {panic}"))));
    std::thread::spawn(move || {
        std::thread::sleep(wait.duration() + settings::OVERRUN.duration());
        block("the review gate had no answer in time")
    });
}

/// A wrapper shell may be this process's parent and outlive the agent; the agent's end of the pipe does not.
async fn agent_gone(mut endings: Endings) -> String {
    let (closed, is_closed) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        while !poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], None)
            .is_ok_and(|ready| ready > 0)
        {}
        closed.send(())
    });
    tokio::select! {
        _ = is_closed => "the agent went away".into(),
        _ = endings.next() => "the agent stopped its hook".into(),
    }
}
