//! A signed statement of where an audit chain stood, to be kept where the chain's keeper cannot reach it.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub events: i64,
    pub hash: Digest,
    pub at: Time,
    /// Ed25519, both in base64.
    pub key: String,
    signature: String,
}

impl Checkpoint {
    pub fn sign(events: i64, hash: Digest, at: Time, key: &SigningKey) -> Self {
        let unsigned = Self {
            events,
            hash,
            at,
            key: BASE64_STANDARD.encode(key.verifying_key()),
            signature: String::new(),
        };
        Self {
            signature: BASE64_STANDARD.encode(key.sign(unsigned.statement().as_bytes()).to_bytes()),
            ..unsigned
        }
    }

    /// The key that signed it, if the signature holds.
    pub fn signer(&self) -> Option<VerifyingKey> {
        let key = VerifyingKey::try_from(&*BASE64_STANDARD.decode(&self.key).ok()?).ok()?;
        let signature =
            Signature::from_slice(&BASE64_STANDARD.decode(&self.signature).ok()?).ok()?;
        key.verify_strict(self.statement().as_bytes(), &signature).ok().map(|()| key)
    }

    fn statement(&self) -> String {
        format!("yeanay checkpoint 1\n{}\n{}\n{}\n", self.events, self.hash, self.at)
    }
}
