//! What a proposer sends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Invalid;
use super::action::Action;
use super::checks::{Evidence, MAX_EVIDENCE};
use super::json::type_name;
use super::mirrored::Brief;
use super::shape::{self, Field, LIST, NAME, OBJECT, TEXT, optional, required};

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Submission {
    pub action: Action,
    pub key: Option<String>,
    #[serde(default)]
    pub origin: Origin,
    pub rationale: Option<String>,
    #[serde(default)]
    pub checks: Vec<Evidence>,
    /// Only a gate can add this.
    #[serde(skip)]
    pub brief: Option<Brief>,
}

/// Who the proposer says it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub run: Option<String>,
    pub requester: Option<String>,
}

const SUBMISSION: &[Field] = &[
    required("action", OBJECT),
    optional("key", NAME),
    optional("origin", OBJECT),
    optional("rationale", TEXT),
    optional("checks", LIST),
];
const ORIGIN: &[Field] = &[
    optional("agent", NAME),
    optional("model", NAME),
    optional("run", NAME),
    optional("requester", NAME),
];

impl TryFrom<Value> for Submission {
    type Error = Invalid;

    fn try_from(mut json: Value) -> Result<Self, Invalid> {
        if !json.is_object() {
            return Err(Invalid(format!("a proposal must be an object, not {}", type_name(&json))));
        }
        shape::check_exact(&json, "", SUBMISSION)?;
        shape::check_exact(&json["origin"], "origin.", ORIGIN)?;
        let checks = super::action::items(&json["checks"]);
        if checks.len() > MAX_EVIDENCE {
            return Err(Invalid(format!("checks may hold at most {MAX_EVIDENCE} entries")));
        }
        let checks = checks.iter().enumerate().map(|(index, check)| {
            Evidence::parse(check).map_err(|problem| Invalid(format!("checks[{index}]: {problem}")))
        });
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let origin = &json["origin"];
        Ok(Self {
            checks: checks.collect::<Result<_, _>>()?,
            // An empty key is an unset variable, not one key shared by every proposal.
            key: text(&json["key"]).filter(|key| !key.is_empty()),
            origin: Origin {
                agent: text(&origin["agent"]),
                model: text(&origin["model"]),
                run: text(&origin["run"]),
                requester: text(&origin["requester"]),
            },
            brief: None,
            rationale: text(&json["rationale"]),
            action: json["action"].take().try_into()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_name_the_field() {
        let action = |extra: Value| {
            let mut action = json!({"type": "t", "params": {}});
            action.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
            json!({"action": action})
        };
        for (input, expected) in [
            (json!([]), "must be an object, not a list"),
            (json!({}), "action is missing"),
            (json!({"action": {"params": {}}}), "action.type is missing"),
            (json!({"action": {"type": "t"}}), "action.params is missing"),
            (json!({"action": {}, "rational": ""}), "rational is not a known field"),
            (action(json!({"type": "a b"})), "action.type must be"),
            (action(json!({"params": "x"})), "action.params must be an object, not a string"),
            (action(json!({"target": {"env": "x"}})), "action.target.env is not a known field"),
            (action(json!({"recovery": {"mode": "undo"}})), "action.recovery.mode must be one of"),
            (action(json!({"batch": {"atomic": true, "max_errors": 2}})), "keep one"),
            (action(json!({"target": {"ids": vec![1; 100_001]}})), "the limit is 100000"),
        ] {
            let error = Submission::try_from(input).unwrap_err().0;
            assert!(error.contains(expected), "{error}");
        }
    }
}
