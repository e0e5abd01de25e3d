//! The canonical action: the one value that the card, the digest and the executor all read.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Digest;
use super::shape::{self, BOOLEAN, Field, NAME, OBJECT, Shape, TEXT, optional, required};
use super::{Invalid, keywords};

pub use crate::analysis::items;

pub const MAX_TARGETS: usize = 100_000;

keywords! {
    RecoveryMode {
        Transaction = "transaction",
        RestoreVersion = "restore_version",
        Compensate = "compensate",
        ForwardFix = "forward_fix",
        None = "none",
    }
}

/// A well-formed action and its digest. It cannot be changed, so the two cannot drift apart.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Action {
    json: Arc<Value>,
    digest: Digest,
}

const TYPE: Shape = Shape("a string of 1 to 128 ASCII letters, digits and . _ - : /", |value| {
    value.as_str().is_some_and(is_type_name)
});
const IDS: Shape = Shape("a list of strings or integers", |value| shape::is_list_of(value, is_id));
const MODE: Shape =
    Shape("one of transaction, restore_version, compensate, forward_fix, none", |value| {
        RecoveryMode::deserialize(value).is_ok()
    });

const ACTION: &[Field] = &[
    required("type", TYPE),
    required("params", OBJECT),
    optional("target", OBJECT),
    optional("preconditions", OBJECT),
    optional("recovery", OBJECT),
    optional("batch", OBJECT),
];
const PARTS: [(&str, &[Field]); 3] = [
    ("target", &[optional("system", NAME), optional("environment", NAME), optional("ids", IDS)]),
    ("recovery", &[required("mode", MODE), optional("how", TEXT)]),
    (
        "batch",
        &[optional("atomic", BOOLEAN), optional("max_errors", Shape("a count", Value::is_u64))],
    ),
];

pub fn is_type_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:/".contains(&byte);
    (1..=128).contains(&name.len()) && name.bytes().all(allowed)
}

pub fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_i64() || value.is_u64()
}

/// An id as text: a string as it is, a number in digits.
pub fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

pub fn check_target_count(place: &str, count: usize) -> Result<(), Invalid> {
    if count > MAX_TARGETS {
        return Err(Invalid(format!(
            "{place} has {count} targets and the limit is {MAX_TARGETS}; split the action"
        )));
    }
    Ok(())
}

impl TryFrom<Value> for Action {
    type Error = Invalid;

    fn try_from(json: Value) -> Result<Self, Invalid> {
        shape::check_exact(&json, "action.", ACTION)?;
        for (name, fields) in PARTS {
            if json[name].is_object() {
                shape::check_exact(&json[name], &format!("action.{name}."), fields)?;
            }
        }
        if json["batch"]["atomic"] == true && json["batch"]["max_errors"].as_u64() > Some(0) {
            return Err(Invalid("action.batch is atomic and also allows errors; keep one".into()));
        }
        check_target_count("action.target.ids", items(&json["target"]["ids"]).len())?;
        Ok(Self { digest: Digest::of_json(&json), json: Arc::new(json) })
    }
}

impl Action {
    /// What is left of an action whose contents were purged.
    pub fn erased(action_type: &str, digest: Digest) -> Self {
        Self { json: Arc::new(serde_json::json!({"type": action_type, "params": {}})), digest }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn json(&self) -> &Value {
        &self.json
    }

    /// The JSON to build a changed action from.
    pub fn into_json(self) -> Value {
        Arc::unwrap_or_clone(self.json)
    }

    pub fn type_name(&self) -> &str {
        self.json["type"].as_str().unwrap_or_default()
    }

    pub fn params(&self) -> &Value {
        &self.json["params"]
    }

    pub fn system(&self) -> Option<&str> {
        self.json["target"]["system"].as_str()
    }

    pub fn environment(&self) -> Option<&str> {
        self.json["target"]["environment"].as_str()
    }

    pub fn ids(&self) -> &[Value] {
        items(&self.json["target"]["ids"])
    }

    pub fn preconditions(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.json["preconditions"].as_object().into_iter().flatten()
    }

    /// The same for two actions that differ only in their preconditions.
    pub fn effect_digest(&self) -> Digest {
        let parts = self
            .json
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != "preconditions");
        Digest::of_json(
            &parts.map(|(name, part)| (name.clone(), Digest::of_json(part).hex())).collect(),
        )
    }

    /// What a patch applies to.
    pub fn base_revision(&self) -> Option<&Value> {
        ["preconditions", "params"].iter().find_map(|part| self.json[part].get("base_revision"))
    }

    pub fn recovery(&self) -> Option<(RecoveryMode, Option<&str>)> {
        let recovery = &self.json["recovery"];
        Some((RecoveryMode::deserialize(&recovery["mode"]).ok()?, recovery["how"].as_str()))
    }
}

impl PartialEq for Action {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Serialize for Action {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl schemars::JsonSchema for Action {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Action".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mut schema = shape::schema(ACTION);
        PARTS
            .into_iter()
            .for_each(|(name, fields)| schema["properties"][name] = shape::schema(fields));
        schema.try_into().unwrap_or_default()
    }
}
