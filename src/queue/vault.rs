//! The vault's traits: what admins keep, and what reviewers oversee.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Result;
use crate::model::digest::Digest;
use crate::model::proposal::Proposal;
use crate::model::time::Period;
use crate::model::vault::{Credential, Destination, Lock, Oversight, Run, Secret};

#[async_trait]
pub trait Keep: Send + Sync {
    /// It starts locked.
    async fn create_vault(&self, passphrase: Secret) -> Result<()>;

    /// On this one server, until it ends or anyone locks the vault.
    async fn unlock_vault(&self, passphrase: Secret) -> Result<()>;

    async fn credentials(&self) -> Result<(Lock, Vec<Credential>)>;

    /// Sealing needs only the public key, so the vault may be locked.
    async fn add_credential(&self, credential: NewCredential) -> Result<Credential>;

    async fn remove_credential(&self, name: &str) -> Result<()>;
}

#[async_trait]
pub trait Oversee: Send + Sync {
    async fn oversight(&self) -> Result<Oversight>;

    /// On every server, from the next call on.
    async fn lock_vault(&self) -> Result<()>;

    async fn revoke_run(&self, id: &str) -> Result<Run>;

    /// A refusal is logged too.
    async fn break_glass(&self, id: &str, seen: Digest, reason: &str) -> Result<Proposal>;

    async fn close_retrospective(
        &self,
        id: &str,
        justified: bool,
        note: Option<String>,
    ) -> Result<Proposal>;
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCredential {
    pub name: String,
    pub destination: Destination,
    #[serde(default)]
    pub per_use: bool,
    pub secret: Secret,
    /// Take the place of the credential that has this name now.
    #[serde(default)]
    pub replace: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    /// What the agent calls itself.
    pub agent: Option<String>,
    /// With none, it asks for every credential.
    pub credentials: Vec<String>,
    /// From its approval: 1h by default, and at most 24h.
    pub lasts: Option<Period>,
}

/// Who is using which credential.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Use {
    pub credential: String,
    /// A run's key. With none, the call is a run of its own.
    pub run: Option<Secret>,
    /// The proposal that the last answer said to wait for.
    pub after: Option<String>,
    pub agent: Option<String>,
    pub rationale: Option<String>,
    /// For the destination's whole answer: 60s by default, and at most 10m.
    pub max_time: Option<Period>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Brokered<T> {
    /// Nothing was sent. Wait for this proposal, and then call again with it as `after`, and with `run`.
    Waiting {
        proposal: String,
        run: Secret,
    },
    Answered {
        proposal: String,
        answer: T,
    },
    /// It certainly did not reach the destination.
    NotSent {
        proposal: String,
        why: String,
    },
    /// It may have taken effect. It is never sent again.
    Unknown {
        proposal: String,
        why: String,
    },
}

/// The credential has been taken out of every part.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HttpAnswer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Output,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SshAnswer {
    pub exit_code: i32,
    pub stdout: Output,
    pub stderr: Output,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// One of these two is present.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    /// Why this is not all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<String>,
}
