//! What a patch, command, statement, plan or address does. Nothing here does I/O.
//!
//! Every analysis says what it did not understand, and none of them calls anything safe.

pub mod address;
pub mod codex_patch;
pub mod html;
pub mod patch;
pub mod plan;
pub mod quote;
pub mod secret_names;
pub mod shell;
pub mod sql;

/// Longer commands and statements are shown whole, and marked as not analysed.
pub const LONGEST_ANALYSED: usize = 1 << 20;

/// One thing that an action does, as a sentence that starts with our own words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub weight: Weight,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// It destroys something, gains privilege or runs code that cannot be seen.
    Danger,
    /// It changes something, could mislead, or was not understood.
    Warning,
    Note,
}

impl Finding {
    pub fn new(weight: Weight, text: impl Into<String>) -> Self {
        Self { weight, text: text.into() }
    }
}

/// The items of a JSON list; nothing for any other value.
pub fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// At most `limit` characters of `text`, ending in an ellipsis if any were cut.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// `a, b, c`. A list too long for a sentence says how many it leaves out.
pub fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(12).map(|item| clip(item.as_ref(), 120)).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
