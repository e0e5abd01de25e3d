//! An agent's tool call as an action, and an edited action as that tool's input again.

mod agent_files;
mod editor;
mod files;
mod guard;
mod patch;
pub mod withheld;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub use self::agent_files::AgentFiles;
pub use self::editor::Editor;
pub use self::files::{Files, resolve};
pub use self::guard::Guard;
use crate::analysis::codex_patch;
use crate::model::Invalid;
use crate::model::digest::Digest;
use crate::model::kind::Kind;
use crate::model::proposal::Status;
use crate::model::receipt::Receipt;
use crate::queue::Detail;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// Shell text in `command`.
    Command,
    /// A path and its whole `content`.
    Write(Editor),
    /// A path and replacements.
    Replace(Editor),
    /// Codex's patch in `command`.
    Patch,
    /// Shown as it is.
    Opaque,
}

#[derive(Debug, Clone)]
pub struct Tool {
    /// Its policy type, such as `mcp.fs.move_file`.
    pub name: String,
    pub form: Form,
    pub input: Value,
    /// Where a command runs, and relative paths start.
    pub folder: PathBuf,
}

#[derive(Debug)]
pub struct Translation {
    pub kind: Kind,
    pub params: Value,
    pub files: Files,
}

fn text<'a>(input: &'a Value, field: &str) -> Result<&'a str, Invalid> {
    input[field]
        .as_str()
        .ok_or_else(|| Invalid(format!("the tool's input needs {field} as a string")))
}

impl Tool {
    /// The same for a hook and a proxy that see one call.
    pub fn fingerprint(&self) -> Digest {
        Digest::of_json(&json!([self.name, self.input]))
    }

    /// With no diff. The text to be replaced in a file of secrets is still left out.
    pub fn as_it_is(&self) -> Translation {
        let (mut params, mut files) = (self.input.clone(), Files::default());
        let editor = match self.form {
            Form::Replace(editor) => Some(editor),
            _ => self.name.ends_with(".edit_file").then_some(Editor::Filesystem),
        };
        let names_secrets = |editor: &Editor| {
            let path = text(&self.input, editor.path_field()).unwrap_or_default();
            editor.texts(&self.input)[0]
                .iter()
                .any(|old| !withheld::Lines::of([path; 2], old).is_empty())
        };
        if let Some(editor) = editor.filter(names_secrets) {
            editor.hide_old_text(&mut params);
            files.withholds = true;
        }
        Translation::new(Kind::General, params, files)
    }

    pub fn translate(&self) -> Result<Translation, Invalid> {
        let (input, mut files) = (&self.input, Files::default());
        let (kind, mut params, used): (_, _, &[&str]) = match self.form {
            Form::Opaque => return Ok(self.as_it_is()),
            Form::Command => {
                let command = text(input, "command")?;
                files.watch_scripts(&self.folder, command)?;
                (
                    Kind::Shell,
                    json!({"command": command, "cwd": self.folder.to_string_lossy()}),
                    &["command"],
                )
            }
            Form::Patch => {
                let (kind, params) = patch::read(self.patch()?, &self.folder, &mut files)?;
                (kind, params, &["command"])
            }
            Form::Write(editor) => {
                let file = files.read(&self.folder, text(input, editor.path_field())?)?;
                let after = editor.write(file.as_text().ok().flatten(), text(input, "content")?);
                (Kind::FileWrite, file.written(Some(&after)), &[editor.path_field(), "content"])
            }
            Form::Replace(editor) => {
                let file = files.read(&self.folder, text(input, editor.path_field())?)?;
                let before = file.as_text()?;
                let after = editor
                    .replace(before, input)
                    .map_err(|error| Invalid(format!("{}: {error}", file.path)))?;
                if file.withheld.survive_in_part(
                    before.unwrap_or_default(),
                    &after,
                    &editor.texts(input)[1],
                ) {
                    return Err(Invalid(format!(
                        "{} may hold secrets, and part of a line cannot be shown without the rest; replace whole lines",
                        file.path
                    )));
                }
                let [old, new] = editor.edit_fields();
                (
                    Kind::FileWrite,
                    file.written(Some(&after)),
                    &[editor.path_field(), old, new, "edits"],
                )
            }
        };
        for (field, value) in input
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(field, _)| !used.contains(&field.as_str()))
        {
            if kind.knows(field) || params.get(field).is_some() {
                return Err(Invalid(format!(
                    "the tool's input has {field}, which its card would misread"
                )));
            }
            params[field] = value.clone();
        }
        Ok(Translation::new(kind, params, files))
    }

    fn patch(&self) -> Result<&str, Invalid> {
        let command = text(&self.input, "command")?;
        Ok(codex_patch::in_command(command).unwrap_or(command))
    }

    /// The whole input that has the effect of `approved`; `None` if this tool has none.
    pub fn input_for(&self, proposed: &Translation, approved: &Value) -> Option<Value> {
        let part = |params: &Value| params.pointer(editable(proposed.kind)).cloned();
        if part(approved) == part(&proposed.params) {
            return Some(self.input.clone());
        }

        let (mut input, after) = (self.input.clone(), approved["after"].as_str());
        match self.form {
            // It cannot have been edited, so policy has filled in defaults.
            Form::Opaque if proposed.files.withholds => {
                let added = approved
                    .as_object()?
                    .iter()
                    .filter(|(key, _)| proposed.params.get(key).is_none());
                added.for_each(|(key, default)| input[key] = default.clone());
            }
            Form::Opaque => return Some(approved.clone()),
            Form::Command => input["command"] = approved["command"].clone(),
            Form::Write(_) => input["content"] = after?.into(),
            Form::Replace(editor) => editor.replace_whole(
                &mut input,
                approved["before"].as_str().unwrap_or_default(),
                after?,
            ),
            Form::Patch => {
                let patch = codex_patch::overwriting(approved["path"].as_str()?, after);
                input["command"] =
                    text(&input, "command").ok()?.replacen(self.patch().ok()?, &patch, 1).into();
            }
        }
        let rewritten = Self { input, ..self.clone() };
        (part(&rewritten.translate().ok()?.params) == part(approved)).then_some(rewritten.input)
    }
}

impl Translation {
    pub fn new(kind: Kind, mut params: Value, files: Files) -> Self {
        if files.withholds {
            params[withheld::PARAM] = withheld::WHY.into();
        }
        Self { kind, params, files }
    }

    pub fn editable(&self) -> Option<&'static str> {
        (!self.files.withholds).then(|| editable(self.kind))
    }

    pub fn action(&self, action_type: &str, system: &str) -> Value {
        let mut action =
            json!({"type": action_type, "target": {"system": system}, "params": self.params});
        if !self.files.preconditions.is_empty() {
            action["preconditions"] = self.files.preconditions.clone().into();
        }
        if self.kind == Kind::FileWrite
            && self.params.get("before").is_some()
            && !self.files.withholds
        {
            action["recovery"] = restorable();
        }
        action
    }
}

fn restorable() -> Value {
    json!({"mode": "restore_version", "how": "`yeanay recover` puts the file back as it was"})
}

/// The one part of the params that a reviewer may change.
fn editable(kind: Kind) -> &'static str {
    match kind {
        Kind::Shell => "/command",
        Kind::FileWrite => "/after",
        Kind::Patch => "/patch",
        _ => "",
    }
}

/// That part, for a model to read.
pub fn edited_text(kind: Kind, approved: &Value) -> String {
    match approved.pointer(editable(kind)) {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Null) | None => "(no file)".into(),
        Some(other) => other.to_string(),
    }
}

/// A diff is a prediction, so a write counts as committed only if the file bears it out.
pub fn confirm(receipt: Receipt, approved: &Detail) -> Receipt {
    let params = approved.action.params();
    let is_as_approved = || {
        let file = Files::default().read(Path::new("/"), params["path"].as_str()?).ok()?;
        Some(file.text.is_none_or(|text| match (params["after"].as_str(), text.as_deref()) {
            (Some(shown), Some(text)) if params.get(withheld::PARAM).is_some() => {
                withheld::could_be(shown, text)
            }
            (approved, text) => approved == text,
        }))
    };
    match (receipt.status, approved.proposal.terms.kind) {
        (Status::Committed, Kind::FileWrite) if is_as_approved() != Some(true) => Receipt::saying(
            Status::Unknown,
            "the tool reported success, but the file does not hold what was approved",
        ),
        _ => receipt,
    }
}
