//! Gates stand between an agent and an action: they propose it, wait, and act only on a redeemed approval.

pub mod check;
pub mod credential;
mod flow;
pub mod git;
pub mod hook;
pub mod mcp;
pub mod patch;
pub mod recover;
pub mod run;
mod scripts;
pub mod terraform;
pub mod tool;
mod trail;

use std::path::Path;
use std::{fs, io};

use serde_json::Value;

pub use self::flow::{Asker, Done, Errand, Grant, Measured, ask, measured, off_duty_words};
use crate::model::Invalid;
use crate::model::digest::{Digest, Hasher};

/// This machine's name, as a target's system.
fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn exact_text(path: &Path) -> Result<&str, Invalid> {
    path.to_str().ok_or_else(|| {
        Invalid(format!("{} cannot be shown exactly, as it is not UTF-8", path.display()))
    })
}

/// What a model reads when its call is stopped. Some agents show no sign of an error but these words.
fn not_run(why: impl std::fmt::Display) -> String {
    format!("Nothing ran. The review gate stopped this call: {why}")
}

/// A precondition's value for a file: its digest, or `absent`.
pub fn file_state(path: &Path) -> Result<Value, Invalid> {
    match digest_of_file(path) {
        Ok(digest) => Ok(digest.to_string().into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok("absent".into()),
        Err(error) => Err(Invalid(format!("{} cannot be measured: {error}", path.display()))),
    }
}

fn digest_of_file(path: &Path) -> io::Result<Digest> {
    // A pipe or device might never end.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut hasher = Hasher::default();
    io::copy(&mut fs::File::open(path)?, &mut hasher)?;
    Ok(hasher.finish())
}

/// As a shell reports it: 128 plus the number of a fatal signal.
fn exit_code(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| {
        128 + std::os::unix::process::ExitStatusExt::signal(&status).unwrap_or(0)
    })
}
