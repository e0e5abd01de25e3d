//! Credentials that agents use and never hold. Three controls apply, in this order: the vault must
//! be unlocked, the agent's run approved, and a per-use credential's call approved too.

mod run;
mod work;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::run::{Activity, FirstCall, Grant, Peer, Process, Run};
pub use self::work::{HttpRequest, Work, is_header_name};
use super::keywords;
use super::time::Time;

keywords! {
    #[derive(Default)]
    Lock {
        #[default]
        Absent = "absent",
        Locked = "locked",
        Unlocked = "unlocked",
    }
}

/// Everything about a credential but its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    pub name: String,
    pub destination: Destination,
    pub per_use: bool,
    pub added_at: Time,
}

/// The only place that a secret is ever sent to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Destination {
    Http {
        origin: String,
        /// With none, it is sent as a bearer token.
        header: Option<String>,
    },
    Ssh {
        host: String,
        port: u16,
        user: String,
        /// As in `known_hosts`, without the host.
        host_key: String,
    },
}

/// What reviewers keep an eye on, besides the queue.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Oversight {
    /// On the server that answers.
    pub vault: Lock,
    /// The newest hundred that have not ended.
    pub runs: Vec<Run>,
    pub retrospectives: Vec<OpenRetrospective>,
}

/// A use of emergency access that nobody else has looked at yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenRetrospective {
    pub proposal: String,
    pub effect: String,
    pub by: String,
    pub reason: String,
    pub at: Time,
}

/// Text that must reach no log or error.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http { origin, .. } => f.write_str(origin),
            Self::Ssh { host, port: 22, user, .. } => write!(f, "ssh://{user}@{host}"),
            Self::Ssh { host, port, user, .. } => write!(f, "ssh://{user}@{host}:{port}"),
        }
    }
}
