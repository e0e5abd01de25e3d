//! Where each coding agent keeps the settings that load a hook.

use std::path::{Path, PathBuf};

pub struct AgentFiles {
    /// Under the home folder, and under any project.
    folder: &'static str,
    /// A hook is installed in the first.
    names: &'static [&'static str],
    /// It moves the user's own settings.
    pub variable: &'static str,
    /// The settings' folder, below the one that the variable names.
    below_variable: &'static str,
}

impl AgentFiles {
    pub const CLAUDE: Self = Self {
        folder: ".claude",
        names: &["settings.json", "settings.local.json"],
        variable: "CLAUDE_CONFIG_DIR",
        below_variable: "",
    };
    pub const CODEX: Self = Self {
        folder: ".codex",
        names: &["hooks.json", "config.toml"],
        variable: "CODEX_HOME",
        below_variable: "",
    };
    pub const GEMINI: Self = Self {
        folder: ".gemini",
        names: &["settings.json"],
        variable: "GEMINI_CLI_HOME",
        below_variable: ".gemini",
    };
    pub const ALL: [Self; 3] = [Self::CLAUDE, Self::CODEX, Self::GEMINI];

    /// Relative to a home or project.
    pub fn usual(&self) -> impl Iterator<Item = PathBuf> {
        self.names.iter().map(|name| Path::new(self.folder).join(name))
    }

    /// Empty unless its variable is set.
    pub fn moved(&self) -> impl Iterator<Item = PathBuf> {
        let root = std::env::var_os(self.variable).filter(|root| !root.is_empty());
        let folder = root.map(|root| Path::new(&root).join(self.below_variable));
        self.names.iter().filter_map(move |name| Some(folder.as_ref()?.join(name)))
    }
}
