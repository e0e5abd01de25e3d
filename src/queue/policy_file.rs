//! The policy file, read again whenever it or a key that it names has changed.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;

use crate::model::Invalid;
use crate::model::policy::Policy;

/// A console may run for days, and must not decide by the policy that it started with.
pub struct PolicyFile {
    path: PathBuf,
    loaded: Mutex<Loaded>,
    follows_changes: bool,
}

struct Loaded {
    policy: Arc<Policy>,
    /// Each file that went into it, and its text. These are small, and timestamps can lie.
    sources: Vec<(PathBuf, Option<String>)>,
}

impl PolicyFile {
    /// No file means the default policy. A broken one is an error, now or later; nothing falls back.
    pub fn open(path: PathBuf) -> Result<Self, Invalid> {
        Ok(Self { loaded: Mutex::new(load(&path)?), path, follows_changes: true })
    }

    /// For a server: it changes only by [`PolicyFile::reload`].
    pub fn pinned(self) -> Self {
        Self { follows_changes: false, ..self }
    }

    pub fn reload(&self) -> Result<(), Invalid> {
        let newer = load(&self.path)?;
        let mut loaded = self.loaded.lock();
        if newer.policy.digest().is_none() && loaded.policy.digest().is_some() {
            return Err(Invalid(format!("{}: the file has gone; restore it", self.path.display())));
        }
        *loaded = newer;
        Ok(())
    }

    pub fn sources(&self) -> Vec<PathBuf> {
        self.loaded.lock().sources.iter().map(|(path, _)| path.clone()).collect()
    }

    pub fn current(&self) -> Result<Arc<Policy>, Invalid> {
        let mut loaded = self.loaded.lock();
        let is_as_loaded = |(path, text): &(PathBuf, _)| read(path).is_ok_and(|now| now == *text);
        if self.follows_changes && !loaded.sources.iter().all(is_as_loaded) {
            *loaded = load(&self.path)?;
        }
        Ok(loaded.policy.clone())
    }
}

fn load(path: &Path) -> Result<Loaded, Invalid> {
    let in_file = |problem: String| Invalid(format!("{}: {problem}", path.display()));
    let text = read(path).map_err(|error| in_file(error.to_string()))?;
    let misnamed = path.with_extension("yml");
    if text.is_none() && misnamed.exists() {
        return Err(in_file(format!("not found, but {} is; rename it", misnamed.display())));
    }
    let sources = RefCell::new(vec![(path.to_owned(), text.clone())]);
    let read_key = |name: &str| {
        let key_path = path.with_file_name(name);
        let pem = fs::read_to_string(&key_path)
            .map_err(|error| format!("{}: {error}", key_path.display()))?;
        sources.borrow_mut().push((key_path, Some(pem.clone())));
        Ok(pem)
    };
    let policy = match &text {
        Some(text) => Policy::parse(text, read_key).map_err(|error| in_file(error.0))?,
        None => Policy::default(),
    };
    Ok(Loaded { policy: Arc::new(policy), sources: sources.into_inner() })
}

fn read(path: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(path) {
        // A link that leads nowhere is a broken policy, not an absent one.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        other => other.map(Some),
    }
}
