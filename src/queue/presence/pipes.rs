//! Which local processes are alive, and how to wake them, with no daemon.
//!
//! Each process that waits holds a named pipe open. A byte written to it is a wake-up. The
//! kernel refuses to open it for writing once its reader has ended, however that happened.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use tokio::io::AsyncReadExt as _;
use tokio::net::unix::pipe;
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;

use crate::model::proposal::Session;

pub struct Pipes {
    folder: PathBuf,
    own: OnceCell<Pipe>,
}

struct Pipe {
    session: Session,
    path: PathBuf,
    wakes: watch::Receiver<()>,
    listener: JoinHandle<()>,
}

impl Pipes {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, own: OnceCell::new() }
    }

    /// This process's session.
    pub async fn session(&self) -> io::Result<Session> {
        Ok(self.pipe().await?.session.clone())
    }

    /// Changes whenever any process wakes the others.
    pub async fn wakes(&self) -> io::Result<watch::Receiver<()>> {
        Ok(self.pipe().await?.wakes.clone())
    }

    pub fn is_alive(&self, session: &Session) -> bool {
        !matches!(knock(&self.folder.join(&session.0)), Err(Errno::NXIO | Errno::NOENT))
    }

    /// Best effort: waiters also look for themselves now and then.
    pub fn wake_all(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            // A full pipe already holds a wake-up.
            let _ = match knock(&entry.path()) {
                Ok(pipe) => rustix::io::write(pipe, b"!").map(drop),
                Err(Errno::NXIO) => rustix::fs::unlink(entry.path()),
                Err(other) => Err(other),
            };
        }
    }

    async fn pipe(&self) -> io::Result<&Pipe> {
        self.own.get_or_try_init(|| async { Pipe::create(&self.folder) }).await
    }
}

fn knock(path: &Path) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
}

impl Pipe {
    fn create(folder: &Path) -> io::Result<Self> {
        let name = format!(
            "{}-{:016x}",
            std::process::id(),
            getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?
        );
        // Hidden until it has a reader, or another process would clear it away as abandoned.
        let (hidden, path) = (folder.join(format!(".{name}")), folder.join(&name));
        crate::platform::make_pipe(&hidden)?;
        let mut reader = pipe::OpenOptions::new().open_receiver(&hidden)?;
        // With no writer, a pipe reads as ended instead of waiting.
        let writer = knock(&hidden)?;
        fs::rename(&hidden, &path)?;
        let (notify, wakes) = watch::channel(());
        let listener = tokio::spawn(async move {
            let (_writer, mut bytes) = (writer, [0; 512]);
            while let Ok(1..) = reader.read(&mut bytes).await {
                notify.send_replace(());
            }
        });
        Ok(Self { session: Session(name), path, wakes, listener })
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.listener.abort();
        let _ = fs::remove_file(&self.path);
    }
}
