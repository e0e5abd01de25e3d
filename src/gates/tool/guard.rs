//! Spots calls that would change the gate itself, or decide a proposal. It reads only what a call says.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use super::files::resolve;
use super::{AgentFiles, Form, Tool};
use crate::analysis::{codex_patch, shell};
use crate::gates::trail::Trail;
use crate::model::json::any_node;

/// In any folder, since projects have their own.
static AGENT_SETTINGS: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| AgentFiles::ALL.iter().flat_map(AgentFiles::usual).collect());
const READERS: [&str; 19] = [
    "cat",
    "cd",
    "cmp",
    "diff",
    "echo",
    "grep",
    "head",
    "jq",
    "ls",
    "rg",
    "stat",
    "tail",
    "wc",
    "sed -n",
    "git add",
    "git diff",
    "git log",
    "git show",
    "git status",
];
/// Options with which one of those writes or runs something.
const WRITING_OPTIONS: [&str; 4] = ["--output", "--pre", "--in-place", "-i"];
/// A tool named so is left to policy and review.
const READING_VERBS: [&str; 4] = ["read_", "get_", "list_", "search_"];
const OWN_NAME: &str = "yeanay";
/// This program, and those that could give it the terminal which approving needs.
const LAUNCHERS: [&str; 7] = [OWN_NAME, "script", "tmux", "screen", "expect", "unbuffer", "socat"];
/// Every other use of this program could decide, or change what decides.
const HARMLESS: [&str; 21] = [
    "list",
    "show",
    "stats",
    "doctor",
    "help",
    "run",
    "propose",
    "redeem",
    "report",
    "withdraw",
    "check",
    "patch",
    "terraform",
    "recover",
    "http",
    "ssh",
    "audit show",
    "audit export",
    "audit verify",
    "audit checkpoint",
    "backend list",
];

#[derive(Debug, Clone, Default)]
pub struct Guard {
    /// Files, and folders with all that is in them.
    guarded: Vec<PathBuf>,
    /// What a shell would put for such words as `~` at the start of a path.
    starts: Vec<(String, PathBuf)>,
}

impl Guard {
    pub fn new(
        guarded: impl IntoIterator<Item = PathBuf>,
        variables: impl IntoIterator<Item = (&'static str, PathBuf)>,
    ) -> Self {
        let spellings = |(name, value): (&str, PathBuf)| {
            let words = [format!("${name}"), format!("${{{name}}}")]
                .into_iter()
                .chain((name == "HOME").then(|| "~".into()));
            words.map(move |word| (word, value.clone()))
        };
        Self {
            guarded: guarded.into_iter().map(|path| resolve(&path)).collect(),
            starts: variables.into_iter().flat_map(spellings).collect(),
        }
    }

    /// Completes "because …".
    pub fn objection(&self, tool: &Tool) -> Option<String> {
        let (input, folder) = (&tool.input, tool.folder.as_path());
        let file = match tool.form {
            Form::Command => return self.in_script(input["command"].as_str()?, folder),
            Form::Write(editor) | Form::Replace(editor) => {
                self.guards(folder, input[editor.path_field()].as_str()?)
            }
            Form::Patch => {
                let sections = codex_patch::parse(tool.patch().ok()?).ok()?;
                sections
                    .iter()
                    .flat_map(|section| [section.path].into_iter().chain(section.moves_to))
                    .find_map(|path| self.guards(folder, path))
            }
            Form::Opaque
                if READING_VERBS.iter().any(|verb| {
                    tool.name.rsplit('.').next().is_some_and(|name| name.starts_with(verb))
                }) =>
            {
                None
            }
            Form::Opaque => {
                let mut found = None;
                any_node(input, &mut |value: &Value| {
                    found = value.as_str().and_then(|text| self.guards(folder, text));
                    found.is_some()
                });
                found
            }
        };
        file.map(changes)
    }

    fn in_script(&self, script: &str, folder: &Path) -> Option<String> {
        let (analysis, mut trail) = (shell::script(script, false), Trail::new(folder.to_owned()));
        for words in &analysis.commands {
            let [program, arguments @ ..] = words.as_slice() else { continue };
            if decides(words) {
                return Some(
                    "an agent may not decide proposals, or change how they are decided".into(),
                );
            }
            trail.follow(words, |word| self.expanded(word), Path::is_dir);
            if let Some(file) = trail
                .folders
                .iter()
                .find_map(|folder| self.changed_by(last_part(program), arguments, folder))
            {
                return Some(changes(file));
            }
        }
        trail
            .folders
            .iter()
            .find_map(|folder| analysis.written.iter().find_map(|word| self.guards(folder, word)))
            .map(changes)
    }

    fn changed_by(&self, program: &str, arguments: &[String], folder: &Path) -> Option<PathBuf> {
        let with_first = format!("{program} {}", arguments.first().map_or("", String::as_str));
        let writes = ["git", "rg", "sed"].contains(&program)
            && arguments.iter().any(|word| {
                WRITING_OPTIONS
                    .iter()
                    .any(|option| word.starts_with(option) && (*option != "-i" || program == "sed"))
            });
        if !writes && READERS.iter().any(|reader| [program, &with_first].contains(reader)) {
            return None;
        }
        let (removed, copied): (&[String], _) = match (program, arguments) {
            ("rm", all) => (all, None),
            ("mv", [from @ .., to]) => (from, Some((from, to))),
            ("cp" | "ln" | "install" | "rsync", [from @ .., to]) => (&[], Some((from, to))),
            _ => (&[], None),
        };
        let arrivals = copied.into_iter().flat_map(|(from, to)| {
            from.iter().map(move |from| format!("{to}/{}", last_part(from)))
        });
        // Paths also stand inside options and inline programs. To a wrapper, this program's path is one to run.
        let named = arguments.iter().flat_map(|word| {
            [word.as_str()].into_iter().chain(word.split(|c: char| "='\"(),".contains(c)))
        });
        let named =
            named.filter(|word| last_part(word) != OWN_NAME || copied.is_some()).map(str::to_owned);
        let holds = |word: &String| self.holds_guarded(&folder.join(self.expanded(word)));
        named
            .chain(arrivals)
            .find_map(|word| self.guards(folder, &word))
            .or_else(|| removed.iter().filter(|word| !word.is_empty()).find_map(holds))
    }

    fn expanded(&self, word: &str) -> PathBuf {
        let expanded = self
            .starts
            .iter()
            .find_map(|(start, value)| Some(value.join(Path::new(word).strip_prefix(start).ok()?)));
        expanded.unwrap_or_else(|| word.into())
    }

    fn guards(&self, folder: &Path, word: &str) -> Option<PathBuf> {
        const LONGEST_PATH: usize = 4096;
        let named = (!word.is_empty() && word.len() <= LONGEST_PATH)
            .then(|| folder.join(self.expanded(word)))?;
        let real = resolve(&named);
        let is_settings = AGENT_SETTINGS
            .iter()
            .any(|settings| named.ends_with(settings) || real.ends_with(settings));
        (is_settings || self.guarded.iter().any(|guarded| real.starts_with(guarded)))
            .then_some(real)
    }

    fn holds_guarded(&self, folder: &Path) -> Option<PathBuf> {
        let folder = resolve(folder);
        let settings =
            AGENT_SETTINGS.iter().filter_map(|settings| Some(folder.parent()?.join(settings)));
        self.guarded
            .iter()
            .cloned()
            .chain(settings)
            .find(|file| file.starts_with(&folder) && file.exists())
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn decides(command: &[String]) -> bool {
    if !command.first().is_some_and(|program| LAUNCHERS.contains(&last_part(program))) {
        return false;
    }
    let pieces = command
        .iter()
        .flat_map(|word| word.split(|c: char| c.is_whitespace() || "'\"(),[];".contains(c)));
    let words: Vec<_> = pieces.filter(|piece| !piece.is_empty()).collect();
    let is_harmless = |arguments: &[&str]| {
        let starts_with = |use_: &str| {
            use_.split(' ').eq(arguments.iter().copied().take(use_.split(' ').count()))
        };
        HARMLESS.into_iter().any(starts_with)
            || arguments.last().is_some_and(|last| ["--help", "--version"].contains(last))
    };
    let names_a_session =
        |at: usize| at > 0 && ["-s", "-t", "-n", "-L", "-S"].contains(&words[at - 1]);
    (0..words.len()).any(|at| {
        last_part(words[at]) == OWN_NAME && !names_a_session(at) && !is_harmless(&words[at + 1..])
    })
}

fn changes(file: PathBuf) -> String {
    format!(
        "it could change {}, which the review itself rests on; a person must do that",
        file.display()
    )
}
