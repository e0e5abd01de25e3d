//! The reviewer's console. Messages change [`State`] and give back effects as values; `screen` only
//! reads the state, so nothing here but `screen` and `theme` knows how anything is drawn.

mod effects;
mod field;
mod form;
mod health;
mod intent;
pub mod keymap;
mod list;
mod message;
mod pager;
pub mod screen;
mod state;
pub mod theme;
mod update;

pub use self::state::{Settings, State};
use crate::model::Invalid;

/// The name of the user's own queue.
pub const LOCAL: &str = "local";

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
