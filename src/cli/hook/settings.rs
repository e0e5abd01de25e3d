//! An agent's settings file, changed without touching its other entries, order or comments.

use std::path::PathBuf;
use std::{fs, io};

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use jsonc_parser::{ParseOptions, json};
use serde_json::Value;

use crate::analysis::quote;
use crate::cli::home::{Home, file_error};
use crate::gates::hook::Dialect;
use crate::gates::tool::AgentFiles;
use crate::model::Invalid;
use crate::model::action::items;
use crate::model::time::Period;

/// How long after its wait the hook may take to deny.
pub const OVERRUN: Period = Period::seconds(5);
/// The agent's timeout is this much longer than the hook's wait.
const MARGIN: Period = Period::seconds(60);
/// Covers a missing or killed binary. It does not cover a timeout.
pub const BLOCK_ON_FAILURE: &str =
    " || { echo 'The review gate failed, so nothing ran.' >&2; exit 2; }";

pub struct Layout {
    files: AgentFiles,
    /// The unit of `timeout`, in milliseconds.
    pub unit: i64,
    pub default_timeout: Period,
    /// Within the agent's default timeout, for a hook that someone set up by hand.
    pub wait_by_default: Period,
    pub has_switch: bool,
    matcher: &'static str,
    /// Where the agent still prompts, and what is left for the user to do.
    pub afterwards: &'static str,
}

pub fn layout(dialect: &Dialect) -> Layout {
    let claude = Layout {
        files: AgentFiles::CLAUDE,
        unit: 1000,
        default_timeout: Period::minutes(10),
        wait_by_default: Period::minutes(9),
        has_switch: true,
        matcher: "*",
        afterwards: "An approval here lifts Claude Code's own prompt. Its own permissions still decide read-only tools and what policy passes as `auto`, \
                     and it still prompts for your `ask` rules and for protected paths. Restart it to load the hook.",
    };
    match dialect.name {
        "codex" => Layout {
            files: AgentFiles::CODEX,
            afterwards: "CODEX SKIPS A HOOK UNTIL YOU TRUST IT: type /hooks in Codex, then check with `yeanay doctor`.\n\
                         Codex still prompts whenever its own approval policy asks, such as to leave its sandbox.",
            ..claude
        },
        "gemini" => Layout {
            files: AgentFiles::GEMINI,
            unit: 1,
            default_timeout: Period::minutes(1),
            wait_by_default: Period::seconds(45),
            has_switch: false,
            matcher: ".*",
            afterwards: "Gemini still prompts for every call that its own policy asks about, also after an approval here. \
                         With --approval-mode yolo, this hook is the only gate. Restart it to load the hook.",
        },
        _ => claude,
    }
}

pub struct Entry {
    pub event: String,
    pub matcher: String,
    pub hook: Value,
    pub words: Vec<String>,
}

pub struct Settings {
    pub path: PathBuf,
    saved: String,
    dialect: &'static Dialect,
    root: CstRootNode,
}

impl Settings {
    pub fn read(dialect: &'static Dialect, path: Option<PathBuf>) -> Result<Self, Invalid> {
        let files = layout(dialect).files;
        let own = || {
            files.moved().next().or_else(|| Some(std::env::home_dir()?.join(files.usual().next()?)))
        };
        let path = path.or_else(own).ok_or_else(|| {
            Invalid("there is no home folder; name the file with --settings".into())
        })?;
        let saved = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| file_error(&path, &error))?,
        };
        let root =
            CstRootNode::parse(saved.trim_start_matches('\u{feff}'), &ParseOptions::default());
        let root =
            root.map_err(|error| Invalid(format!("{}: {error}; mend it first", path.display())))?;
        Ok(Self { path, saved, dialect, root })
    }

    pub fn text(&self) -> String {
        let mark = if self.saved.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        format!("{mark}{}", self.root)
    }

    pub fn json(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    /// The words of a hook's command, if it is ours.
    fn words(&self, hook: &Value) -> Option<Vec<String>> {
        let words = shlex::split(hook["command"].as_str()?)?;
        let [program, command, agent, ..] = words.as_slice() else { return None };
        (program.rsplit('/').next()?.starts_with("yeanay")
            && command == "hook"
            && agent == self.dialect.name)
            .then_some(words)
    }

    /// Each of our hooks with its event and matcher, and none of the file's other text, which may hold keys.
    pub fn entries(&self) -> Vec<Entry> {
        let json = self.json();
        let groups = json["hooks"]
            .as_object()
            .into_iter()
            .flatten()
            .flat_map(|(event, groups)| items(groups).iter().map(move |group| (event, group)));
        let hooks = groups.flat_map(|(event, group)| {
            items(&group["hooks"]).iter().map(move |hook| (event, group, hook))
        });
        let entry = |(event, group, hook): (&String, &Value, &Value)| {
            let matcher = group["matcher"].as_str().unwrap_or_default().to_owned();
            Some(Entry {
                event: event.clone(),
                matcher,
                words: self.words(hook)?,
                hook: hook.clone(),
            })
        };
        hooks.filter_map(entry).collect()
    }

    /// [`Settings::entries`] as lines to show.
    pub fn ours(&self) -> String {
        self.entries()
            .iter()
            .map(|Entry { event, matcher, hook, .. }| {
                format!("{event}, for tools {matcher:?}: {hook:#}\n")
            })
            .collect()
    }

    pub fn remove_ours(&self) {
        let Some(events) = self.root.object_value().and_then(|root| root.object_value("hooks"))
        else {
            return;
        };
        let mut removed = false;
        for event in events.properties() {
            let Some(groups) = event.array_value() else { continue };
            let count = groups.elements().len();
            groups.elements().into_iter().for_each(|group| self.remove_from(group));
            if count > 0 && groups.elements().is_empty() {
                event.remove();
                removed = true;
            }
        }
        if removed && events.properties().is_empty() {
            self.root
                .object_value()
                .and_then(|root| root.get("hooks"))
                .into_iter()
                .for_each(|hooks| hooks.remove());
        }
    }

    fn remove_from(&self, group: CstNode) {
        let hooks = group
            .as_object()
            .and_then(|group| group.array_value("hooks"))
            .map(|hooks| hooks.elements())
            .unwrap_or_default();
        let (ours, others): (Vec<_>, Vec<_>) = hooks.into_iter().partition(|hook| {
            hook.to_serde_value().is_some_and(|hook| self.words(&hook).is_some())
        });
        if others.is_empty() && !ours.is_empty() {
            group.remove()
        } else {
            ours.into_iter().for_each(CstNode::remove)
        }
    }

    /// Agents filter the environment, so the command names its queue.
    pub fn add_ours(&self, home: &Home, wait: Period, server: &[String]) -> anyhow::Result<()> {
        let Layout { unit, has_switch, matcher, .. } = layout(self.dialect);
        let (program, wait_text) = (std::env::current_exe()?, wait.to_string());
        let [program, config, data] =
            [&program, &home.config, &home.data].map(|path| path.to_string_lossy());
        let command = quote::join(
            [
                &*program,
                "hook",
                self.dialect.name,
                "--wait",
                &wait_text,
                "--config",
                &config,
                "--data",
                &data,
            ]
            .into_iter()
            .chain(server.iter().map(String::as_str)),
        );
        let misshapen =
            |what: &str| Invalid(format!("{}: {what}; mend it first", self.path.display()));
        let root =
            self.root.object_value_or_create().ok_or_else(|| misshapen("it is not an object"))?;
        let events: CstObject = root
            .object_value_or_create("hooks")
            .ok_or_else(|| misshapen("hooks is not an object"))?;
        for event in [self.dialect.before].iter().chain(self.dialect.after) {
            let is_before = *event == self.dialect.before;
            let (ending, timeout) =
                if is_before { (BLOCK_ON_FAILURE, wait.0 + MARGIN.0) } else { ("", MARGIN.0) };
            let mut hook = vec![
                ("type".to_owned(), json!("command")),
                ("command".into(), json!(format!("{command}{ending}"))),
                ("timeout".into(), json!(timeout / unit)),
            ];
            hook.extend((is_before && has_switch).then(|| ("onFailure".into(), json!("block"))));
            let group = json!({"matcher": matcher, "hooks": CstInputValue::Array(vec![CstInputValue::Object(hook)])});
            events
                .array_value_or_create(event)
                .ok_or_else(|| misshapen(&format!("hooks.{event} is not a list")))?
                .append(group);
        }
        Ok(())
    }
}
