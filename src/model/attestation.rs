//! A check's result as an in-toto statement, signed with Ed25519 in a DSSE envelope.

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::digest::Digest;
use super::time::Time;
use super::{Invalid, json};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:yeanay:check:v1";
const MAX_PAYLOAD_BYTES: usize = 1 << 20;
const MAX_SIGNATURES: usize = 8;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    pub payload_type: String,
    pub payload: String,
    pub signatures: Vec<Signed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signed {
    /// A hint only: every trusted key is tried.
    #[serde(default)]
    pub keyid: String,
    pub sig: String,
}

/// The statement's predicate: what was run and what came of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CheckReport")]
pub struct Report {
    pub name: String,
    pub command: Vec<String>,
    pub exit_code: i32,
    pub output_digest: Digest,
    pub excerpt: String,
    pub finished_at: Time,
    #[serde(default)]
    pub findings: Findings,
}

/// What a check can say beyond its exit code.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Findings {
    /// How many rows a statement would touch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parity: Option<Parity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assessment: Option<Assessment>,
}

/// Old and new behaviour, compared on the same cases.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parity {
    pub compared: u64,
    #[serde(default)]
    pub mismatches: Vec<Case>,
    #[serde(default)]
    pub intended: Vec<Case>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub case: String,
    pub old: serde_json::Value,
    pub new: serde_json::Value,
    pub why: Option<String>,
}

/// A classifier's opinion. It is shown, and has no bearing on whether the check passed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assessment {
    pub label: String,
    pub by: Option<String>,
    pub reason: Option<String>,
}

impl Report {
    pub fn passed(&self) -> bool {
        self.exit_code == 0
            && self.findings.parity.as_ref().is_none_or(|parity| parity.mismatches.is_empty())
    }
}

/// What an envelope says, and who among the trusted vouches for it.
#[derive(Debug, Clone, PartialEq)]
pub struct Opened {
    pub subject: Digest,
    pub report: Report,
    pub attester: Option<String>,
}

impl Envelope {
    pub fn sign(subject: Digest, report: &Report, key: &SigningKey) -> Self {
        let statement = json!({
            "_type": STATEMENT_TYPE,
            "subject": [{"name": "action", "digest": {"sha256": subject.hex()}}],
            "predicateType": PREDICATE_TYPE,
            "predicate": report,
        })
        .to_string();
        let signature = key.sign(&signed_bytes(PAYLOAD_TYPE, statement.as_bytes()));
        Self {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: BASE64_STANDARD.encode(statement),
            signatures: vec![Signed {
                keyid: Digest::of(&[key.verifying_key().as_bytes()]).to_string(),
                sig: BASE64_STANDARD.encode(signature.to_bytes()),
            }],
        }
    }

    pub fn check_size(&self) -> Result<(), Invalid> {
        if self.payload.len() / 4 * 3 > MAX_PAYLOAD_BYTES || self.signatures.len() > MAX_SIGNATURES
        {
            return Err(Invalid(format!(
                "an envelope may hold 1 MiB and {MAX_SIGNATURES} signatures; list fewer cases"
            )));
        }
        Ok(())
    }

    /// Verifies the payload's bytes, then reads those same bytes. `None` if they are not our statement.
    pub fn open<'a>(
        &self,
        trusted: impl IntoIterator<Item = (&'a String, &'a VerifyingKey)>,
    ) -> Option<Opened> {
        let payload = decode(&self.payload)?;
        let message = signed_bytes(&self.payload_type, &payload);
        let signatures: Vec<_> = self
            .signatures
            .iter()
            .filter_map(|signed| Signature::from_slice(&decode(&signed.sig)?).ok())
            .collect();
        let attester = trusted.into_iter().find(|(_, key)| {
            signatures.iter().any(|signature| key.verify_strict(&message, signature).is_ok())
        });

        let statement = json::parse(&payload).ok()?;
        let ours = self.payload_type == PAYLOAD_TYPE
            && statement["_type"] == STATEMENT_TYPE
            && statement["predicateType"] == PREDICATE_TYPE;
        let [subject] = statement["subject"].as_array().filter(|_| ours)?.as_slice() else {
            return None;
        };
        Some(Opened {
            subject: subject["digest"]["sha256"].as_str()?.parse().ok()?,
            report: Report::deserialize(&statement["predicate"]).ok()?,
            attester: attester.map(|(name, _)| name.clone()),
        })
    }
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [head.as_bytes(), payload].concat()
}

/// DSSE allows both base64 alphabets.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD
        .decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/"))
        .ok()
}
