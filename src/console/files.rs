//! What keymaps, themes and `config.toml` share: bundled files, and errors that name the line.

use crate::model::Invalid;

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
    pub(super) fn parent(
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
