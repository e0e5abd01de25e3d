//! What an approval backend asks, in terms that hold for every backend.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checks::CheckStatus;
use super::digest::Digest;
use super::edit::FieldError;
use super::policy::schema::Schema;
use super::submission::Origin;
use super::time::Time;

/// A configured backend, as the queue knows it.
#[derive(Debug, Clone, PartialEq)]
pub struct Upstream {
    pub name: String,
    /// Such as `LangGraph`.
    pub product: &'static str,
    pub url: String,
    /// Policy's automatic approvals, refusals and expiry are sent to the backend.
    pub policy_decides: bool,
}

/// One question, which takes one answer. Each of its calls gets a card and a decision.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    /// What an answer names, within the request's place.
    pub id: String,
    pub asked_at: Time,
    pub calls: Vec<Call>,
    /// What the backend will need to deliver and confirm. It is stored, so it holds no secret.
    pub memo: Value,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Call {
    pub action: Value,
    /// The effect in one line, where the action's kind would not say it.
    pub title: Option<String>,
    pub origin: Origin,
    pub rationale: Option<String>,
    /// The params that an answer can carry back. The empty pointer means all.
    pub editable: Vec<String>,
    pub brief: Brief,
}

/// What a backend or gate says about a call besides its action. A backend's may change while the call waits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Brief {
    /// Where a person would find it in the backend.
    pub location: String,
    /// What the backend does if nobody answers, where that is more than waiting.
    pub if_ignored: Option<String>,
    pub warnings: Vec<String>,
    /// What the backend cannot do or enforce.
    pub limits: Vec<String>,
    /// What a tool server says of its own tool.
    pub claims: Vec<String>,
    pub cannot_approve: Option<String>,
    pub cannot_reject: Option<String>,
    /// The backend's own schema for the params.
    pub schema: Option<Value>,
    /// An answer carries the params even if nobody edited them.
    pub always_sends_params: bool,
    pub checks: Vec<Reported>,
}

/// A result on the backend's word. It never meets a check that policy requires.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reported {
    pub name: String,
    pub status: CheckStatus,
    /// Who reported it, such as `GitHub (github-actions)`.
    pub source: String,
    pub remark: Option<String>,
}

/// Ties a proposal to one call of a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ticket {
    pub backend: String,
    pub product: String,
    /// What the backend reads in one go: a thread, a task, a run.
    pub place: String,
    pub request: String,
    /// Covers everything of the request that a reviewer reads as the question.
    pub fingerprint: Digest,
    /// Counted from zero.
    pub call: usize,
    pub calls: usize,
    pub title: Option<String>,
    /// Of the latest [`Brief`], which is stored apart.
    pub brief: Digest,
    pub policy_decides: bool,
}

impl Brief {
    pub fn digest(&self) -> Digest {
        Digest::of_json(&serde_json::json!(self))
    }

    /// Whether the backend's schema takes these params.
    pub fn check(&self, params: &Value) -> Result<(), FieldError> {
        let Some(schema) = self.schema.clone() else { return Ok(()) };
        let unusable = |_| FieldError::new("", "the backend's schema cannot be checked here");
        Schema::foreign(schema).map_err(unusable)?.check_again(params)
    }
}

/// How a backend is doing, as this process last saw it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub name: String,
    pub product: String,
    /// Its whole list has been read at least once.
    pub listed: bool,
    pub outage: Option<Outage>,
    /// Decisions that it has not confirmed, apart from those that wait for the rest of a batch.
    pub unconfirmed: usize,
    /// What is stuck there and takes no decision, such as a failed thread.
    pub troubles: Vec<String>,
    /// Only a team server has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oversight: Option<super::vault::Oversight>,
}

impl Health {
    pub fn needs_oversight(&self) -> bool {
        self.oversight.as_ref().is_some_and(|oversight| *oversight != Default::default())
    }
}

/// A source that cannot be read must never look empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    pub since: Time,
    pub why: String,
}

impl Outage {
    /// The outage after one more failure.
    pub fn continuing(earlier: Option<&Self>, why: String, now: Time) -> Self {
        Self { since: earlier.map_or(now, |outage| outage.since), why }
    }
}
