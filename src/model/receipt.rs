//! What an executor reports: how a run ended, for each target too, and where a recovery would start.

use std::collections::{HashMap, HashSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::id_text;
use super::detail::Detail;
use super::proposal::Status;
use super::{Invalid, clip};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub status: Status,
    pub detail: Option<String>,
    pub exit_code: Option<i32>,
    pub handle: Option<Handle>,
    #[serde(default)]
    pub results: Vec<TargetResult>,
    /// This ends one attempt, and the executor will make another.
    #[serde(default, rename = "attempt")]
    pub goes_on: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Handle {
    Commit {
        commit: String,
        parent: String,
    },
    /// The version of a Terraform state before the apply.
    State {
        before: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetResult {
    pub id: Value,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// How many of a batch's targets stand each way. One with no result is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spread {
    pub committed: usize,
    pub failed: usize,
    pub unknown: usize,
}

impl Receipt {
    pub fn new(status: Status) -> Self {
        Self {
            status,
            detail: None,
            exit_code: None,
            handle: None,
            results: Vec::new(),
            goes_on: false,
        }
    }

    pub fn saying(status: Status, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..Self::new(status) }
    }

    pub fn of_exit(code: i32) -> Self {
        Self {
            exit_code: Some(code),
            ..Self::new(if code == 0 { Status::Committed } else { Status::Failed })
        }
    }
}

impl Spread {
    /// With `newer` added to the results so far. `None` while no target has one.
    pub fn of(detail: &Detail, newer: &[TargetResult]) -> Result<Option<Self>, Invalid> {
        if detail.results.is_empty() && newer.is_empty() {
            return Ok(None);
        }
        let own = detail.proposal.terms.kind.targets(detail.action.params());
        let targets: HashSet<_> =
            (if own.is_empty() { detail.action.ids() } else { &own }).iter().map(id_text).collect();
        let mut seen = HashSet::new();
        for id in newer.iter().map(|result| id_text(&result.id)) {
            let shown = clip(&id, 80);
            if !targets.contains(&id) {
                return Err(Invalid(format!(
                    "{shown:?} is not one of its targets; `yeanay show {} --targets` lists them",
                    detail.proposal.id
                )));
            } else if !seen.insert(id) {
                return Err(Invalid(format!(
                    "{shown:?} has two results; report each attempt apart"
                )));
            }
        }
        let results = latest([&detail.results, newer].concat());
        let [committed, failed] = [Status::Committed, Status::Failed]
            .map(|status| results.iter().filter(|result| result.status == status).count());
        Ok(Some(Self { committed, failed, unknown: targets.len() - committed - failed }))
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "targets: {} committed, {} failed, {} unknown",
            self.committed, self.failed, self.unknown
        )
    }
}

/// Keeps each target's last result, in the place of its first.
pub fn latest(results: Vec<TargetResult>) -> Vec<TargetResult> {
    let (mut places, mut kept) = (HashMap::new(), Vec::new());
    for result in results {
        let place = *places.entry(id_text(&result.id)).or_insert(kept.len());
        match kept.get_mut(place) {
            Some(earlier) => *earlier = result,
            None => kept.push(result),
        }
    }
    kept
}
