//! Tokens: the names that a server takes as proven, and what each may do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::proposal::{CLOCK, POLICY};
use crate::model::time::Time;
use crate::model::{Invalid, clip, keywords};

/// The name under which a server's own acts are recorded.
pub const SERVER: &str = "server";

keywords! {
    Role {
        Agent = "agent",
        Attester = "attester",
        Monitor = "monitor",
        Reviewer = "reviewer",
        Admin = "admin",
    }
}

/// Everything about a token but its secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub created_at: Time,
    pub expires_at: Time,
    pub revoked_at: Option<Time>,
}

impl Role {
    pub fn decides(self) -> bool {
        matches!(self, Self::Reviewer | Self::Admin)
    }
}

impl Token {
    /// What the audit chain's events about the token with this name are filed under.
    pub fn subject(name: &str) -> String {
        format!("token:{name}")
    }

    /// Completes "the token …" for one that no longer works.
    pub fn ending(&self, now: Time) -> Option<String> {
        match self.revoked_at {
            Some(at) => Some(format!("was revoked at {at}")),
            None => (self.expires_at <= now).then(|| format!("expired at {}", self.expires_at)),
        }
    }

    /// For a gate that an agent starts: the agent can read that gate's token.
    pub fn expect_harmless(&self) -> Result<(), Invalid> {
        match self.role {
            Role::Agent => Ok(()),
            role => Err(Invalid(format!(
                "the token of {} has the role {role}, and a gate inside an agent takes only an agent's token, which cannot decide; make one with `yeanay token create NAME --role agent`",
                self.name
            ))),
        }
    }

    pub fn decides(&self, now: Time) -> bool {
        self.role.decides() && self.ending(now).is_none()
    }
}

/// In lower case, so that one person cannot pass for two.
pub fn token_name(text: &str) -> Result<String, Invalid> {
    let name = text.trim().to_ascii_lowercase();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._@-".contains(&byte);
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    if name.len() > 64 || !starts_well || !name.bytes().all(allowed) {
        return Err(Invalid(format!(
            "{:?} is not a name: use up to 64 ASCII letters, digits and . _ @ -, starting with a letter or digit",
            clip(text, 70)
        )));
    }
    if [POLICY, CLOCK, SERVER].contains(&name.as_str()) {
        return Err(Invalid(format!(
            "the queue itself acts under the name {name}; choose another"
        )));
    }
    Ok(name)
}
