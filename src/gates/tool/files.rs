//! The files that a call names: where they really are, and what they hold now.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, Value, json};

use super::withheld;
use crate::analysis::shell;
use crate::gates::file_state;
use crate::gates::scripts::scripts;
use crate::model::digest::Digest;
use crate::model::{Invalid, json};

/// Follows links as the system would, also where the end of the path does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let (mut done, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return done };
        let mut after = parts.as_path().to_owned();
        step(&mut done, part);
        if let Some(target) = fs::read_link(&done).ok().filter(|_| links < MOST_LINKS) {
            done.pop();
            (after, links) = (target.join(after), links + 1);
        }
        rest = after;
    }
}

fn step(path: &mut PathBuf, part: Component) {
    match part {
        Component::ParentDir => drop(path.pop()),
        Component::CurDir => {}
        _ => path.push(part),
    }
}

/// What the files held when they were read, and the paths by which the call named them.
#[derive(Debug, Default)]
pub struct Files {
    named: Vec<PathBuf>,
    pub preconditions: Map<String, Value>,
    /// One of them holds secrets.
    pub withholds: bool,
}

pub struct File {
    pub path: String,
    /// `None` if it is not text; `Some(None)` if there is no such file.
    pub text: Option<Option<String>>,
    pub withheld: withheld::Lines,
}

impl Files {
    pub fn read(&mut self, folder: &Path, name: &str) -> Result<File, Invalid> {
        let named = folder.join(name);
        let (real, mut tidied) = (resolve(&named), PathBuf::new());
        named.components().for_each(|part| step(&mut tidied, part));
        // Agents differ on `~`, and on whether `..` comes before or after a link.
        let is_plain = !name.starts_with('~') && named.is_absolute() && resolve(&tidied) == real;
        let path = real.to_str().filter(|_| is_plain).ok_or_else(|| {
            Invalid(format!("{name} could mean more than one file; give its absolute path"))
        })?;
        let fits = fs::metadata(path)
            .is_ok_and(|file| file.is_file() && file.len() <= json::MAX_BYTES as u64 / 4);
        // The hash is of the very bytes that the card shows.
        let (state, text) = match fits.then(|| fs::read_to_string(path)) {
            Some(Ok(text)) => (Digest::of(&[text.as_bytes()]).to_string().into(), Some(Some(text))),
            Some(Err(error)) if error.kind() != io::ErrorKind::InvalidData => {
                return Err(Invalid(format!("{path} cannot be read: {error}")));
            }
            _ => {
                let state = file_state(&real)?;
                let text = (state == "absent").then_some(None);
                (state, text)
            }
        };
        self.named.push(named);
        self.preconditions.insert(format!("file:{path}"), state);
        let old = text.iter().flatten().next().map_or("", String::as_str);
        let withheld = withheld::Lines::of([path, name], old);
        self.withholds |= !withheld.is_empty();
        Ok(File { path: path.to_owned(), text, withheld })
    }

    pub fn watch_scripts(&mut self, folder: &Path, command: &str) -> Result<(), Invalid> {
        let scripts = scripts(&shell::script(command, false), folder);
        self.named.extend(scripts.iter().map(|script| folder.join(script)));
        self.preconditions = self.measure()?;
        Ok(())
    }

    /// A link that now leads elsewhere changes the precondition's name.
    pub fn measure(&self) -> Result<Map<String, Value>, Invalid> {
        let real = self.named.iter().map(|path| resolve(path));
        real.map(|path| Ok((format!("file:{}", path.display()), file_state(&path)?))).collect()
    }
}

impl File {
    /// What a card may show of a text that is, or was made from, this file's.
    pub fn shown(&self, text: Option<&str>) -> Option<String> {
        text.map(|text| self.withheld.out_of(text))
    }

    /// The params of a `file.write` that leaves this in it.
    pub fn written(&self, after: Option<&str>) -> Value {
        let mut params = json!({"path": self.path, "after": self.shown(after)});
        if let Some(before) = &self.text {
            params["before"] = self.shown(before.as_deref()).into();
        }
        // A recovery must not bring a private file back as a public one.
        if let (None, Ok(file)) = (after, fs::metadata(&self.path)) {
            params["old_mode"] = format!("{:o}", file.permissions().mode() & 0o777).into();
        }
        params
    }

    pub fn as_text(&self) -> Result<Option<&str>, Invalid> {
        let text = self.text.as_ref().map(Option::as_deref);
        text.ok_or_else(|| {
            Invalid(format!(
                "{} is not UTF-8 text of at most 16 MiB, so no diff can be shown",
                self.path
            ))
        })
    }
}
