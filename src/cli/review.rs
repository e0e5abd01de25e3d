//! Opens the console on a queue, with the servers and backends that join it.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::select_all;
use tokio::sync::watch;

use super::args::Display;
use super::connection::Connection;
use super::home::Home;
use super::mirroring::Mirroring;
use super::output::Exit;
use crate::card::clock::Clock;
use crate::console::{self, Settings, State};
use crate::model::mirrored::Health;
use crate::queue::{Review, now};

/// `open` is the whole id of a card to start with.
pub async fn run(
    home: &Home,
    connection: &Connection,
    open: Option<String>,
    display: Display,
) -> Result<Exit> {
    let (config, servers) = (home.config()?, home.other_servers(connection)?);
    let (settings, theme) = home.console(&config, display, console::LOCAL)?;
    let mut healths: Vec<_> = servers.iter().map(|server| server.health()).collect();
    let (mut settings, mut mirroring) =
        (Settings { has_team: !servers.is_empty(), ..settings }, None);
    match connection {
        Connection::Local(engine) => {
            healths.push(
                mirroring
                    .insert(Mirroring::start(home.config_file(), config, engine.clone()))
                    .health
                    .clone(),
            );
        }
        Connection::Server(server, _) => {
            (settings.queue, settings.has_team) = (server.name().to_owned(), true);
            healths.push(server.health());
        }
    }
    let queue: Arc<dyn Review> = match servers.is_empty() {
        true => connection.member().queue,
        false => {
            let merged = connection.merged_with(servers);
            Arc::new(if settings.line_mode { merged.patient() } else { merged })
        }
    };
    let ended = console::run(
        queue,
        joined(healths),
        State::new(settings, Clock::local(now()), open),
        &theme,
    )
    .await;
    if let Some(mirroring) = mirroring {
        mirroring.finish().await;
    }
    ended?;
    Ok(Exit::DONE)
}

fn joined(mut parts: Vec<watch::Receiver<Vec<Health>>>) -> watch::Receiver<Vec<Health>> {
    let all = |parts: &mut [watch::Receiver<Vec<Health>>]| {
        parts.iter_mut().flat_map(|part| part.borrow_and_update().clone()).collect()
    };
    let (publish, health) = watch::channel(all(&mut parts));
    tokio::spawn(async move {
        while select_all(parts.iter_mut().map(|part| Box::pin(part.changed()))).await.0.is_ok() {
            publish.send_replace(all(&mut parts));
        }
    });
    health
}
