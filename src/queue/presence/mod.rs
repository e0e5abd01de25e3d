//! Who is still there to hold a proposal, and how a commit wakes those who wait.

mod pipes;

use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use tokio::sync::watch;

use self::pipes::Pipes;
use crate::model::proposal::Session;
use crate::store::Store;

pub enum Presence {
    /// Among the processes that share a file.
    Pipes(Pipes),
    /// The database tells of commits, once someone listens.
    Database(OnceLock<Option<watch::Receiver<()>>>),
}

impl Presence {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self::Pipes(Pipes::new(folder))
    }

    /// This process's session.
    pub async fn session(&self) -> io::Result<Session> {
        match self {
            Self::Pipes(pipes) => pipes.session().await,
            Self::Database(_) => Err(io::Error::other("only a server can wait on this database")),
        }
    }

    /// Changes at every commit from now on.
    pub async fn wakes(&self, store: &Store) -> io::Result<watch::Receiver<()>> {
        let mut wakes = match self {
            Self::Pipes(pipes) => pipes.wakes().await?,
            Self::Database(wakes) => {
                wakes.get_or_init(|| store.listen()).clone().ok_or(io::ErrorKind::Unsupported)?
            }
        };
        wakes.mark_unchanged();
        Ok(wakes)
    }

    /// A remote session lives until a server says otherwise.
    pub fn is_alive(&self, session: &Session) -> bool {
        match self {
            Self::Pipes(pipes) if !session.is_remote() => pipes.is_alive(session),
            _ => true,
        }
    }

    pub fn wake_all(&self) {
        if let Self::Pipes(pipes) = self {
            pipes.wake_all();
        }
    }
}
