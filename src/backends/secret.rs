//! Where a backend's secret is kept. Every call here may block or prompt.

use std::process::{Command, Stdio};

use keyring::{Entry, Error};
use url::Url;

const SERVICE: &str = "yeanay";

#[derive(Debug, Clone)]
pub enum Secret {
    /// The account includes the origin, so that a changed `url` never gets the old host's secret.
    Keyring {
        backend: String,
        account: String,
    },
    Variable(String),
    Command(String, Vec<String>),
}

/// Why there is no secret, and how to mend that.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Missing {
    /// There is no keyring, or it has none. A backend may not need one.
    #[error("{0}")]
    NotStored(String),
    #[error("{0}")]
    Unreadable(String),
}

impl Secret {
    pub(super) fn in_keyring(backend: &str, url: &Url) -> Self {
        let account = format!("{backend} {}", url.origin().ascii_serialization());
        Self::Keyring { backend: backend.to_owned(), account }
    }

    pub(super) fn read(&self) -> Result<String, Missing> {
        let secret = match self {
            Self::Keyring { backend, account } => {
                match entry(account).map_err(Missing::NotStored)?.get_password() {
                    Err(Error::NoEntry) => {
                        return Err(Missing::NotStored(format!(
                            "no secret is stored; run `yeanay login {backend}`"
                        )));
                    }
                    other => other.map_err(|error| unusable(&error)),
                }
            }
            Self::Variable(name) => {
                std::env::var(name).map_err(|_| format!("the variable {name} is not set"))
            }
            // Its messages are dropped: they would tear the screen, and may hold the secret.
            Self::Command(program, arguments) => {
                match Command::new(program).args(arguments).stdin(Stdio::null()).output() {
                    Ok(output) if output.status.success() => {
                        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
                    }
                    Ok(output) => Err(format!(
                        "secret_command failed ({}); run it yourself to see why",
                        output.status
                    )),
                    Err(error) => Err(format!("secret_command: {program}: {error}")),
                }
            }
        };
        let empty = || format!("the secret from {} is empty", self.describe());
        secret.and_then(|secret| first_line(&secret).ok_or_else(empty)).map_err(Missing::Unreadable)
    }

    pub fn store(&self, secret: &str) -> Result<(), String> {
        self.entry()?.set_password(secret).map_err(|error| unusable(&error))
    }

    /// Says whether there was one.
    pub fn forget(&self) -> Result<bool, String> {
        match self.entry()?.delete_credential() {
            Err(Error::NoEntry) => Ok(false),
            other => other.map(|()| true).map_err(|error| unusable(&error)),
        }
    }

    /// Fails unless a secret could be stored.
    pub fn entry(&self) -> Result<Entry, String> {
        match self {
            Self::Keyring { account, .. } => entry(account),
            other => Err(format!(
                "its secret comes from {}, not the keyring; config.toml says so",
                other.describe()
            )),
        }
    }

    /// What to do when the backend does not accept it.
    pub(super) fn remedy(&self) -> String {
        match self {
            Self::Keyring { backend, .. } => format!("run `yeanay login {backend}`"),
            other => format!("check the secret from {}", other.describe()),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Keyring { .. } => "the keyring".into(),
            Self::Variable(name) => format!("the variable {name}"),
            Self::Command(program, _) => format!("the command {program}"),
        }
    }
}

/// Password managers print the secret first, and notes below it.
pub fn first_line(text: &str) -> Option<String> {
    text.trim_start_matches('\u{feff}')
        .lines()
        .next()
        .filter(|line| !line.is_empty())
        .map(str::to_owned)
}

pub fn keyring_status() -> Result<(), String> {
    Entry::store_status().as_ref().map(drop).map_err(unusable)
}

fn entry(account: &str) -> Result<Entry, String> {
    keyring_status()?;
    Entry::new(SERVICE, account).map_err(|error| unusable(&error))
}

fn unusable(error: &Error) -> String {
    format!(
        "the keyring cannot be used; unlock it or, on a host with none, give the backend \
         secret_env = \"VARIABLE\" or secret_command = [\"PROGRAM\", …] in config.toml, as \
         `backend add` does for --secret-env and --secret-command. The system said: {error}"
    )
}
