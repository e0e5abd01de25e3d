//! All that differs between one Unix and another. Elsewhere than on Linux, less is known of a process.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::{fs, io};

use parking_lot::Mutex;

use crate::model::digest::{Digest, Hasher};
use crate::model::vault::{Peer, Process};

/// An owner-only named pipe.
pub fn make_pipe(path: &Path) -> io::Result<()> {
    #[cfg(not(target_vendor = "apple"))]
    return Ok(rustix::fs::mkfifoat(
        rustix::fs::CWD,
        path,
        rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR,
    )?);
    #[cfg(target_vendor = "apple")]
    match std::process::Command::new("mkfifo").args(["-m", "600"]).arg(path).status()?.success() {
        true => Ok(()),
        false => Err(io::Error::other("mkfifo failed")),
    }
}

/// Keeps this process's memory out of core dumps and, on Linux, from its user's other processes.
pub fn guard_memory() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}

/// Huge pages make a short command quicker, and a crowded server a sixth larger.
pub fn use_small_pages() {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

/// It may read and hash whole executables.
pub fn peer(pid: u32, uid: u32) -> Peer {
    let ancestors = std::iter::successors(status(pid), |(_, parent, _)| status(*parent));
    let lineage: Vec<_> = ancestors.take(256).map(|(pid, _, started)| (pid, started)).collect();
    let parent = lineage
        .get(1)
        .and_then(|(pid, _)| Some(process(*pid, fs::metadata(format!("/proc/{pid}")).ok()?.uid())));
    Peer { process: process(pid, uid), parent, lineage }
}

/// The process, its parent, and when it started, which tells it from a later one with its number.
fn status(pid: u32) -> Option<(u32, u32, u64)> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The process chooses its own name, which comes before this and may hold anything.
    let text = String::from_utf8_lossy(&bytes);
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    Some((pid, fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?))
}

fn process(pid: u32, uid: u32) -> Process {
    let link = format!("/proc/{pid}/exe");
    let executable = fs::read_link(&link).ok().map(|path| path.to_string_lossy().into_owned());
    Process { pid, uid, executable, hash: hash(&link).ok() }
}

/// Of the file that is running, even if its path has since been given to another.
fn hash(link: &str) -> io::Result<Digest> {
    type Version = (u64, u64, u64, i64, i64);
    static KNOWN: Mutex<BTreeMap<Version, Digest>> = Mutex::new(BTreeMap::new());
    let mut file = fs::File::open(link)?;
    let about = file.metadata()?;
    let version = (about.dev(), about.ino(), about.len(), about.ctime(), about.ctime_nsec());
    if let Some(hash) = KNOWN.lock().get(&version).copied() {
        return Ok(hash);
    }
    if about.len() > 1 << 30 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut hasher = Hasher::default();
    io::copy(&mut file, &mut hasher)?;
    let hash = hasher.finish();
    let mut known = KNOWN.lock();
    if known.len() > 1000 {
        known.clear();
    }
    known.insert(version, hash);
    Ok(hash)
}
