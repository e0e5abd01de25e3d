//! The reviewer's console. Messages change [`State`] and give back effects as values; `screen` and
//! `plain` only read the state, and show it.

mod controls;
mod editor;
mod effects;
mod field;
mod files;
mod form;
mod health;
mod intent;
pub mod keymap;
mod list;
mod message;
mod pager;
mod plain;
pub mod screen;
mod state;
pub mod theme;
mod update;

use std::sync::Arc;

use tokio::sync::watch;

pub use self::files::{Bundle, error_at, parse_toml};
pub use self::state::{Channel, Settings, State};
use crate::model::mirrored::Health;
use crate::queue::Review;

/// The name of the user's own queue.
pub const LOCAL: &str = "local";

/// Runs until the reviewer quits, the terminal closes or a signal asks it to end.
pub async fn run(
    queue: Arc<dyn Review>,
    backends: watch::Receiver<Vec<Health>>,
    state: State,
    theme: &theme::Theme,
) -> std::io::Result<()> {
    match state.settings.line_mode {
        true => plain::run(queue, backends, state).await,
        false => screen::run(queue, backends, state, theme).await,
    }
}

#[cfg(test)]
mod tests;
