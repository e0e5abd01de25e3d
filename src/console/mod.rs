//! The reviewer's console. Messages change [`State`] and give back effects as values; `screen` and
//! `plain` only read the state, so nothing else here but `theme` knows how anything is shown.

mod editor;
mod effects;
mod field;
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

pub use self::state::{Channel, Settings, State};
use crate::model::Invalid;
use crate::model::mirrored::Health;
use crate::queue::Review;

/// The name of the user's own queue.
pub const LOCAL: &str = "local";

/// Files that are built into the program, by name. The first is the default.
pub struct Bundle(pub &'static [(&'static str, &'static str)]);

impl Bundle {
    pub fn get(&self, name: &str) -> Option<&'static str> {
        let name =
            name.trim().replace(['_', ' '], "-").to_ascii_lowercase().replace("color", "colour");
        self.0.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
    }

    pub fn names(&self) -> String {
        self.0.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }

    /// The text of what a file inherits from.
    fn parent(
        &self,
        file: &str,
        text: &str,
        name: &toml::Spanned<String>,
    ) -> Result<&'static str, Invalid> {
        let unknown = || {
            error_at(
                file,
                text,
                name.span().start,
                format!("it cannot inherit from {:?}, only from {}", name.get_ref(), self.names()),
            )
        };
        self.get(name.get_ref()).ok_or_else(unknown)
    }
}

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

/// Parses TOML, with errors that name the file and line.
pub fn parse_toml<T: serde::de::DeserializeOwned>(file: &str, text: &str) -> Result<T, Invalid> {
    toml::from_str(text).map_err(|error| {
        error_at(file, text, error.span().map_or(0, |span| span.start), error.message())
    })
}

pub fn error_at(file: &str, text: &str, byte: usize, problem: impl std::fmt::Display) -> Invalid {
    let line = 1 + text.bytes().take(byte).filter(|byte| *byte == b'\n').count();
    Invalid(format!("{file}, line {line}: {problem}"))
}

#[cfg(test)]
mod tests;
