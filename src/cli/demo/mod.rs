//! `yeanay demo`: a throwaway queue, a scratch folder, and sample agents that use the real gates.

mod agents;
mod scratch;

use std::fs;
use std::io::{self, Write as _};
use std::sync::Arc;

use anyhow::Result;

use self::scratch::Scratch;
use super::args::Display;
use super::home::{Home, user};
use super::keys;
use super::output::Exit;
use crate::card::clock::Clock;
use crate::card::text::visible;
use crate::console::{self, State};
use crate::queue::{Engine, PolicyFile, now};

/// Only the user's keys and theme are read from `home`.
pub async fn run(home: &Home, display: Display) -> Result<Exit> {
    let (settings, theme) = home.console(&home.config()?, display, "DEMO")?;
    let folder = tempfile::Builder::new().prefix("yeanay-demo-").tempdir()?;
    let key = keys::generate()?;
    fs::write(folder.path().join("ci.pub"), keys::public_pem(&key)?)?;
    fs::write(folder.path().join("policy.yaml"), include_str!("policy.yaml"))?;
    let queue = Engine::open(
        &folder.path().join("data"),
        PolicyFile::open(folder.path().join("policy.yaml"))?,
        &user(),
    )
    .await?;

    let scratch = Scratch::create(folder.path().join("scratch")).await?;
    let before = scratch.files()?;
    let mut agents = agents::start(&queue, &scratch, &key).await?;
    let greeting = format!(
        "These are sample agents. What you approve really happens, in {}",
        scratch.path.display()
    );
    let state = State::new(settings, Clock::local(now()), None).greeting(&greeting);
    let (_, no_backends) = tokio::sync::watch::channel(Vec::new());
    let ended = console::run(Arc::new(queue.clone()), no_backends, state, &theme).await;
    agents.shutdown().await;
    queue.close().await;
    ended?;

    let mut out = io::stdout();
    writeln!(out, "What the demo's approvals did to its scratch folder, which is now removed:")?;
    for (path, change) in scratch.changes_since(&before)? {
        writeln!(out, "  {change:<8} {}", visible(&path.to_string_lossy()))?;
    }
    writeln!(
        out,
        "For the real thing, run `yeanay` here and `yeanay run -- touch hello.txt` in another terminal."
    )?;
    Ok(Exit::DONE)
}
