//! The figures for a window. Times are in seconds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ending, Finding};
use crate::model::proposal::RejectReason;
use crate::model::time::Time;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub since: Option<Time>,
    pub until: Time,
    pub classes: Vec<Class>,
    pub findings: Vec<Finding>,
    /// For the weekly review: how many requests each section has, and the most notable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sections: Vec<(Section, usize, Vec<Example>)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Class {
    pub class: String,
    pub total: usize,
    pub approved: usize,
    pub denied: usize,
    pub expired: usize,
    pub withdrawn: usize,
    pub elsewhere: usize,
    pub auto: usize,
    pub refused: usize,
    pub pending: usize,
    pub oldest_pending: Option<f64>,
    /// The share that policy did not settle by itself.
    pub needed_a_person: f64,
    /// The shortest, if its requests had several.
    pub budget: f64,
    pub breaches: usize,
    pub over_budget: bool,
    /// Requests with a time before the one that it follows. Such intervals are left out.
    pub backwards: usize,
    pub queue_wait: Percentiles,
    pub decision_time: Percentiles,
    pub execution_time: Percentiles,
    pub total_time: Percentiles,
    pub presentation_delay: Percentiles,
    /// The total time of decisions, by when their requests began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trend: Vec<(Time, Percentiles)>,
    /// How many decisions took up to each of [`Class::BANDS`], and how many longer.
    #[serde(default, skip_serializing_if = "is_all_zero")]
    pub distribution: [usize; 8],
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slowest: Vec<Example>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p95: Option<f64>,
    pub count: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    /// Its number among the requests. `id` and `effect` are filled in from that afterwards.
    pub number: i64,
    pub id: String,
    pub effect: String,
    pub class: String,
    pub ending: Ending,
    pub reason: Option<RejectReason>,
    /// How long it waited, or has waited.
    pub seconds: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Expired,
    Slowest,
    Rejected,
    /// Approved after its budget, and then run.
    RunLate,
    Emergency,
    Recovered,
}

fn is_all_zero(counts: &[usize; 8]) -> bool {
    *counts == [0; 8]
}

impl Class {
    /// In seconds.
    pub const BANDS: [i64; 7] = [5, 15, 60, 300, 900, 3600, 14_400];
}

impl Section {
    pub const ALL: [Self; 6] = [
        Self::Expired,
        Self::Slowest,
        Self::Rejected,
        Self::RunLate,
        Self::Emergency,
        Self::Recovered,
    ];
}

impl Report {
    /// Adds a server's figures. Percentiles cannot be added up, so its classes stand under its name.
    pub fn absorb(&mut self, server: &str, mut other: Self) {
        let rename = |name: &mut String| *name = format!("{server}/{name}");
        other.examples().for_each(|example| rename(&mut example.class));
        other.classes.iter_mut().for_each(|class| rename(&mut class.class));
        other.findings.iter_mut().for_each(|finding| {
            [&mut finding.class, &mut finding.action_type].into_iter().for_each(rename)
        });
        self.classes.extend(other.classes);
        self.findings.extend(other.findings);
        for (own, (_, count, examples)) in self.sections.iter_mut().zip(other.sections) {
            own.1 += count;
            own.2.extend(examples);
        }
    }

    pub fn examples(&mut self) -> impl Iterator<Item = &mut Example> {
        let slowest = self.classes.iter_mut().flat_map(|class| &mut class.slowest);
        slowest.chain(self.sections.iter_mut().flat_map(|(_, _, examples)| examples))
    }
}
