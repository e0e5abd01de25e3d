//! One run of an agent: what a person approves before it may use any credential.
//!
//! A run is known by a random key that only its processes are given. Its name is only a claim.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Credential, Work};
use crate::model::digest::Digest;
use crate::model::kind::Kind;
use crate::model::proposal::Session;
use crate::model::time::{Period, Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub id: String,
    pub token: String,
    /// A token that replaces this one does not inherit the run.
    pub token_issued_at: Time,
    /// What the agent calls itself.
    pub agent: Option<String>,
    /// The credentials that it asks for. With none, it asks for all.
    pub wants: Vec<String>,
    pub lasts: Period,
    /// It ends with this.
    pub session: Option<Session>,
    /// Over a local socket: the process that started it, and when that itself started.
    pub ancestor: Option<(u32, u64)>,
    /// For a call outside any run: a keyed digest of that call.
    pub only: Option<Digest>,
    pub started_at: Time,
    pub first_call: Option<FirstCall>,
    /// The latest proposal that asks for it.
    pub card: Option<String>,
    pub grant: Option<Grant>,
    /// Why it is over.
    pub ended: Option<String>,
    pub calls: usize,
    /// The last few calls, oldest first.
    pub activity: Vec<Activity>,
    /// The latest calls that have cards of their own. They are withdrawn when it ends.
    pub waiting: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FirstCall {
    pub outline: String,
    pub process: Option<Process>,
    pub parent: Option<Process>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub by: String,
    pub until: Time,
    /// As its card listed them.
    pub credentials: Vec<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    pub at: Time,
    pub credential: String,
    pub proposal: String,
}

/// What the kernel says of a process. Another user's executable may be unreadable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub pid: u32,
    pub uid: u32,
    pub executable: Option<String>,
    pub hash: Option<Digest>,
}

/// The other end of a local socket.
#[derive(Debug, Clone)]
pub struct Peer {
    pub process: Process,
    pub parent: Option<Process>,
    /// It and its ancestors, each with when it started.
    pub lineage: Vec<(u32, u64)>,
}

impl Run {
    pub const LASTS: Period = Period::minutes(60);
    pub const LONGEST: Period = Period::minutes(24 * 60);

    pub fn subject(&self) -> String {
        format!("run:{}", self.id)
    }

    pub fn asks_for(&self, credential: &Credential) -> bool {
        self.wants.is_empty() || self.wants.contains(&credential.name)
    }

    /// A credential that was added or replaced since the card was read is not covered.
    pub fn covers(&self, credential: &Credential, now: Time) -> bool {
        self.grant.as_ref().is_some_and(|grant| {
            now < grant.until && grant.credentials.contains(&listed(credential))
        })
    }

    /// Without a session, nothing else would ever end it.
    pub fn is_abandoned(&self, now: Time) -> bool {
        let last = self.grant.as_ref().map_or(self.started_at + Self::LONGEST, |grant| grant.until);
        self.session.is_none() && last <= now
    }

    /// The action that its card shows.
    pub fn action(&self, vault: &[Credential]) -> Value {
        let credentials: Vec<_> =
            vault.iter().filter(|credential| self.asks_for(credential)).map(listed).collect();
        let first = self.first_call.as_ref();
        json!({
            "type": "vault.run",
            "target": {"system": "vault", "ids": credentials.iter().map(|credential| &credential["name"]).collect::<Vec<_>>()},
            "params": {
                "run": self.id,
                "token": self.token,
                "lasts": self.only.is_none().then_some(self.lasts),
                "credentials": credentials,
                "first_call": first.map(|call| &call.outline),
                "process": first.map(|call| &call.process),
                "parent": first.map(|call| &call.parent),
            },
        })
    }

    /// The action of one of its calls.
    pub fn call(&self, work: &Work, params: Value, credential: &Credential) -> Value {
        json!({
            "type": if let Work::Http(_) = work { Kind::Http.name() } else { Work::SSH },
            "target": {"system": credential.destination.to_string()},
            "params": params,
            "preconditions": {"run": self.id, "credential_added_at": credential.added_at},
        })
    }

    pub fn await_call(&mut self, proposal: &str) {
        self.waiting.retain(|id| id != proposal);
        self.waiting.push(proposal.to_owned());
        self.waiting.drain(..self.waiting.len().saturating_sub(100));
    }

    pub fn record(&mut self, activity: Activity) {
        self.waiting.retain(|id| *id != activity.proposal);
        self.calls += 1;
        self.activity.push(activity);
        self.activity.drain(..self.activity.len().saturating_sub(10));
    }
}

fn listed(Credential { name, destination, per_use, added_at }: &Credential) -> Value {
    json!({"name": name, "destination": destination.to_string(), "per_use": per_use, "added_at": added_at})
}
