//! One request as other systems record it: what `stats --from` reads and `stats --export` writes.

use chrono::DateTime;
use serde::{Deserialize, Serialize};

use super::{Ending, Group, Lap, Mark, Micros};
use crate::model::proposal::{Proposal, State};
use crate::model::time::Period;
use crate::model::{Invalid, clip};

/// Other fields are ignored.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub request_id: Option<serde_json::Value>,
    #[serde(skip_deserializing)]
    run_id: Option<String>,
    action_class: Option<String>,
    pub target: Option<serde_json::Value>,
    created_at: Option<String>,
    presented_at: Option<String>,
    opened_at: Option<String>,
    decided_at: Option<String>,
    decision: Option<String>,
    executed_at: Option<String>,
    #[serde(skip_deserializing)]
    outcome: Option<&'static str>,
    action_type: Option<String>,
    program_version: Option<String>,
    budget_seconds: Option<f64>,
    reason: Option<String>,
    /// With spaces between them.
    marks: Option<String>,
    #[serde(skip_serializing)]
    pub reviewer: Option<String>,
}

/// The columns of a CSV export, in order.
pub const COLUMNS: [&str; 16] = [
    "request_id",
    "run_id",
    "action_class",
    "target",
    "created_at",
    "presented_at",
    "opened_at",
    "decided_at",
    "decision",
    "executed_at",
    "outcome",
    "action_type",
    "program_version",
    "budget_seconds",
    "reason",
    "marks",
];

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty() && !text.eq_ignore_ascii_case("null"))
}

impl Record {
    pub fn of(proposal: &Proposal) -> Self {
        let lap = Lap::of(proposal);
        let [created_at, presented_at, opened_at, decided_at, executed_at] =
            proposal.times().map(|time| time.map(|time| time.to_string()));
        let marks: Vec<_> =
            Mark::ALL.iter().filter(|mark| lap.has(**mark)).map(|mark| mark.name()).collect();
        Self {
            request_id: Some(proposal.id.clone().into()),
            run_id: proposal.origin.run.clone(),
            action_class: Some(proposal.terms.class.clone()),
            target: proposal.headline.system.clone().map(Into::into),
            created_at,
            presented_at,
            opened_at,
            decided_at,
            decision: (lap.ending != Ending::Pending).then(|| lap.ending.to_string()),
            executed_at,
            outcome: match proposal.state {
                State::Committed | State::Recovered => Some("success"),
                State::Failed => Some("failure"),
                State::Unknown | State::Stale => Some(proposal.state.name()),
                _ => None,
            },
            action_type: Some(proposal.action_type.clone()),
            program_version: Some(proposal.program.clone()),
            budget_seconds: Some(proposal.terms.budget.0 as f64 / 1000.0),
            reason: lap.reason.map(|reason| reason.to_string()),
            marks: (!marks.is_empty()).then(|| marks.join(" ")),
            reviewer: None,
        }
    }

    /// `budget` gives a class's budget from the record's own, if it has one.
    pub fn read(
        &self,
        budget: impl Fn(&str, Option<Period>) -> Period,
    ) -> Result<(Lap, Group), Invalid> {
        let class =
            given(&self.action_class).ok_or_else(|| Invalid("action_class is missing".into()))?;
        let fields = [
            ("created_at", &self.created_at),
            ("presented_at", &self.presented_at),
            ("opened_at", &self.opened_at),
            ("decided_at", &self.decided_at),
            ("executed_at", &self.executed_at),
        ];
        let mut times = [None; 5];
        for (time, (name, text)) in times.iter_mut().zip(fields) {
            *time = given(text).map(|text| instant(name, text)).transpose()?;
        }
        let ending = match given(&self.decision).map(str::to_ascii_lowercase).as_deref() {
            None if times[3].is_some() => {
                return Err(Invalid(
                    "it has decided_at and no decision; give allow or deny".into(),
                ));
            }
            None => Ending::Pending,
            Some("approve" | "approved" | "allowed") => Ending::Allow,
            Some("reject" | "rejected" | "denied") => Ending::Deny,
            Some("timeout" | "timed_out") => Ending::Expired,
            Some("cancelled" | "canceled") => Ending::Withdrawn,
            Some(word) => {
                word.parse().map_err(|Invalid(problem)| Invalid(format!("decision: {problem}")))?
            }
        };
        let marks = given(&self.marks)
            .unwrap_or_default()
            .split_whitespace()
            .map(|mark| mark.parse().map(Mark::bit));
        let marks =
            marks.collect::<Result<Vec<_>, _>>()?.into_iter().fold(0, |all, mark| all | mark);
        let own_budget = self.budget_seconds.map(|seconds| Period((seconds * 1000.0) as i64));
        if own_budget.is_some_and(|budget| budget.0 <= 0) {
            return Err(Invalid("budget_seconds must be above zero, or left empty".into()));
        }
        let group = Group {
            class: class.to_owned(),
            action_type: given(&self.action_type).unwrap_or(class).to_owned(),
            program: given(&self.program_version).unwrap_or_default().to_owned(),
            budget: budget(class, own_budget),
        };
        // Another system's own reasons are none of ours.
        let reason = given(&self.reason).and_then(|reason| reason.parse().ok());
        Ok((Lap { group: 0, reviewer: None, ending, reason, marks, times }, group))
    }
}

/// RFC 3339, and the spellings of PostgreSQL and other exports.
fn instant(field: &str, text: &str) -> Result<Micros, Invalid> {
    let other_spelling = || {
        let text =
            text.to_ascii_uppercase().replace("UTC", "Z").replacen('T', " ", 1).replace('/', "-");
        ["%F %T%.f %#z", "%F %R %#z"]
            .into_iter()
            .find_map(|format| DateTime::parse_from_str(&text, format).ok())
    };
    let time = DateTime::parse_from_rfc3339(text)
        .ok()
        .or_else(other_spelling)
        .filter(|time| time.timestamp() >= 0);
    time.map(|time| time.timestamp_micros()).ok_or_else(|| {
        Invalid(format!("{field}: {:?} is not a time with its year first and its zone; write it like 2027-03-01T09:00:00Z", clip(text, 60)))
    })
}
