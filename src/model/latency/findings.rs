//! What the figures of one type and program version point to. No finding names or ranks a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tally::{Gauge, Timing};
use super::{Ending, Lap, Mark, Micros};
use crate::model::keywords;
use crate::model::proposal::RejectReason;

/// Too short to have read a card in.
const A_GLANCE: Micros = 5_000_000;
/// Fewer decisions than this show no habit.
const ENOUGH_DECISIONS: usize = 20;
/// Fewer cases than this may be chance.
const ENOUGH_CASES: usize = 3;

keywords! {
    Symptom {
        SlowToOpen = "slow_to_open",
        SlowToDecide = "slow_to_decide",
        RubberStamp = "rubber_stamp",
        RawView = "raw_view",
        LeadingReason = "leading_reason",
        PersistsAfterRejection = "persists_after_rejection",
        ApprovedAgainUnread = "approved_again_unread",
        StalePreconditions = "stale_preconditions",
        LateApprovals = "late_approvals",
        OneReviewer = "one_reviewer",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub finding: Symptom,
    pub class: String,
    #[serde(rename = "type")]
    pub action_type: String,
    pub program_version: String,
    pub summary: String,
    pub evidence: String,
    pub remedy: String,
}

/// The counts that findings rest on.
#[derive(Debug, Default)]
pub(super) struct Signs {
    gauge: Gauge,
    /// Breaches that spent longer open than waiting to be opened.
    slow_to_decide: usize,
    approved: usize,
    approved_at_a_glance: usize,
    approved_again_at_a_glance: usize,
    rejected: usize,
    reasons: [usize; RejectReason::ALL.len()],
    marked: [usize; Mark::ALL.len()],
    by_reviewer: Vec<usize>,
}

impl Signs {
    pub fn add(&mut self, lap: &Lap, timing: &Timing, reviewer: Option<usize>) {
        if let Some(share) = timing.share {
            self.gauge.add(share);
            // One that was opened and never decided was left on a reviewer's screen.
            let is_deciding =
                || timing.total.map_or(lap.times[2].is_some(), |_| timing.decision > timing.wait);
            self.slow_to_decide += usize::from(share > 1.0 && is_deciding());
        }
        match lap.ending {
            Ending::Allow => {
                // A decision on the command line has no opening, so only its total time says anything.
                let reading = timing.decision.filter(|decision| *decision > 0).or(timing.total);
                let glanced = reading.is_some_and(|reading| reading < A_GLANCE);
                self.approved += 1;
                self.approved_at_a_glance += usize::from(glanced);
                self.approved_again_at_a_glance +=
                    usize::from(glanced && lap.has(Mark::RepeatsExpired));
            }
            Ending::Deny => {
                self.rejected += 1;
                lap.reason.inspect(|reason| self.reasons[*reason as usize] += 1);
            }
            _ => {}
        }
        if lap.marks != 0 {
            Mark::ALL
                .iter()
                .for_each(|mark| self.marked[*mark as usize] += usize::from(lap.has(*mark)));
        }
        if let Some(reviewer) = reviewer {
            self.by_reviewer.resize(self.by_reviewer.len().max(reviewer + 1), 0);
            self.by_reviewer[reviewer] += 1;
        }
    }

    /// `reviewers` is how many people decide anything at all.
    pub fn findings(
        &self,
        [action_type, program, class]: &[String; 3],
        reviewers: usize,
    ) -> Vec<Finding> {
        let finding = |symptom: Symptom| {
            let (summary, remedy) = symptom.words();
            Some(Finding {
                evidence: self.evidence(symptom, reviewers)?,
                finding: symptom,
                class: class.clone(),
                action_type: action_type.to_owned(),
                program_version: program.to_owned(),
                summary: summary.into(),
                remedy: remedy.into(),
            })
        };
        Symptom::ALL.iter().copied().filter_map(finding).collect()
    }

    /// `None` unless the symptom is there.
    fn evidence(&self, symptom: Symptom, reviewers: usize) -> Option<String> {
        let Self {
            approved, rejected, slow_to_decide, gauge: Gauge { within, breaches, .. }, ..
        } = *self;
        let (decided, marked) = (approved + rejected, |mark: Mark| self.marked[mark as usize]);
        let is_common = |cases: usize, percent: usize, among: usize| {
            cases >= ENOUGH_CASES && cases * 100 >= among * percent
        };
        let breached = |cause: usize, how: &str| {
            format!(
                "{breaches} of {} requests breached their budget; {cause} of those {how}",
                within + breaches
            )
        };
        let (holds, evidence) = match symptom {
            Symptom::SlowToOpen => (
                self.gauge.is_over() && slow_to_decide * 2 <= breaches,
                breached(breaches - slow_to_decide, "mostly waited to be opened"),
            ),
            Symptom::SlowToDecide => (
                self.gauge.is_over() && slow_to_decide * 2 > breaches,
                breached(slow_to_decide, "were mostly open and undecided"),
            ),
            Symptom::RubberStamp => (
                decided >= ENOUGH_DECISIONS
                    && is_common(approved, 95, decided)
                    && is_common(self.approved_at_a_glance, 80, approved),
                format!(
                    "{approved} of {decided} decisions were approvals, {} of them within 5 seconds",
                    self.approved_at_a_glance
                ),
            ),
            Symptom::RawView => (
                decided >= ENOUGH_DECISIONS / 2 && is_common(marked(Mark::RawOpened), 30, decided),
                format!(
                    "the raw view was opened for {} requests, against {decided} decisions",
                    marked(Mark::RawOpened)
                ),
            ),
            Symptom::LeadingReason => {
                let (cases, reason) =
                    self.reasons.iter().zip(RejectReason::ALL).max_by_key(|(cases, _)| **cases)?;
                (
                    is_common(*cases, 50, rejected) && is_common(*cases, 10, decided),
                    format!(
                        "{cases} of {rejected} rejections, in {decided} decisions, were for {reason}"
                    ),
                )
            }
            Symptom::PersistsAfterRejection => {
                let (same, changed) =
                    (marked(Mark::RepeatsRejected), marked(Mark::RevisesRejected));
                (
                    is_common(same + changed, 25, rejected),
                    format!(
                        "after {rejected} rejections, {same} proposals came back the same and {changed} changed"
                    ),
                )
            }
            Symptom::ApprovedAgainUnread => {
                let (cases, again) =
                    (self.approved_again_at_a_glance, marked(Mark::RepeatsExpired));
                (
                    is_common(cases, 25, again),
                    format!(
                        "{cases} of {again} requests that came back after expiring were approved within 5 seconds"
                    ),
                )
            }
            Symptom::StalePreconditions => (
                is_common(marked(Mark::Stale), 5, approved),
                format!(
                    "{} approvals went stale before they could run, against {approved} by people",
                    marked(Mark::Stale)
                ),
            ),
            Symptom::LateApprovals => (
                is_common(marked(Mark::Unused), 5, approved),
                format!("{} of {approved} approvals were never used", marked(Mark::Unused)),
            ),
            Symptom::OneReviewer => {
                let most = self.by_reviewer.iter().copied().max()?;
                (
                    reviewers > 1 && decided >= ENOUGH_DECISIONS && is_common(most, 80, decided),
                    format!("one of {reviewers} reviewers made {most} of {decided} decisions"),
                )
            }
        };
        holds.then_some(evidence)
    }
}

impl Finding {
    /// Says which groups are asked, where that is the place to look.
    pub fn name_owners(&mut self, groups: &[String], can_decide: bool) {
        if self.finding == Symptom::SlowToOpen && !groups.is_empty() {
            let lack = if can_decide { "" } else { ", where nobody has a reviewer's token" };
            self.remedy += &format!(" Its owners are {}{lack}.", groups.join(", "));
        }
    }
}

impl Symptom {
    /// What it is, and the likely remedy.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::SlowToOpen => (
                "Over budget from waiting",
                "This is routing: check who is on duty for the type, and that notices reach them.",
            ),
            Self::SlowToDecide => (
                "Over budget from deciding",
                "This is the card: give the type an effect, a richer card or checks, or have agents propose less at once.",
            ),
            Self::RubberStamp => (
                "Nearly everything is approved within seconds",
                "Let policy approve the routine cases, with review_if and auto_limit for the rest; sample with `audit sample`.",
            ),
            Self::RawView => (
                "Reviewers often need the raw view",
                "The card lacks something: give the type a schema, an effect or a built-in card.",
            ),
            Self::LeadingReason => (
                "One reason leads the rejections",
                "Mend that in the agent, or refuse such proposals in policy before a person sees them.",
            ),
            Self::PersistsAfterRejection => (
                "Agents propose again after a rejection",
                "Check that the agent reads the reason and message, and that it is not probing for a way through.",
            ),
            Self::ApprovedAgainUnread => (
                "Expired requests are approved again unread",
                "Their context may have changed: lengthen expires_in, or require a precondition.",
            ),
            Self::StalePreconditions => (
                "Approvals go stale",
                "The state changes during review: decide sooner, or narrow the preconditions to what matters.",
            ),
            Self::LateApprovals => (
                "Approvals come after the agent has given up",
                "Have the agent wait as long as expires_in, or shorten that and the budget to its patience.",
            ),
            Self::OneReviewer => (
                "The load falls on one reviewer",
                "Widen the rotation for the type, so that it does not wait when that person is away.",
            ),
        }
    }
}
