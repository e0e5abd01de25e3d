//! A proposal with its contents, and what today's policy makes of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::action::Action;
use super::checks::{Check, CheckStatus};
use super::edit::{self, Change};
use super::mirrored::Brief;
use super::policy::{Case, Guidance, Policy, Precedent, Ruling, Verdict};
use super::proposal::{POLICY, Proposal, State};
use super::receipt::TargetResult;
use super::team::{Bar, Team};
use super::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Detail {
    pub proposal: Proposal,
    pub action: Action,
    /// The action as it was proposed, if it has been edited.
    pub original: Option<Action>,
    /// The revision before this one, or the action of the proposal that this one replaced.
    pub previous: Option<Action>,
    pub rationale: Option<String>,
    pub checks: Vec<Check>,
    pub guidance: Guidance,
    /// Why the action may not be approved or run now.
    pub blocker: Option<String>,
    pub note: Option<String>,
    pub brief: Option<Brief>,
    /// The latest result of each target that has one.
    pub results: Vec<TargetResult>,
    /// On a server, while it is pending.
    pub team: Option<Team>,
}

impl Detail {
    /// Adds what its backend or gate says of it.
    pub fn briefed(mut self, brief: Brief) -> Self {
        let sends_params = brief.always_sends_params || self.original.is_some();
        let unfit = || {
            let error = sends_params.then(|| brief.check(self.action.params()))?.err()?;
            Some(format!("edit it first; its backend would not take {error}"))
        };
        if matches!(self.proposal.state, State::Pending | State::Approved) {
            self.blocker = brief.cannot_approve.clone().or(self.blocker.take()).or_else(unfit);
        }
        self.checks.extend(brief.checks.iter().map(Check::from));
        self.guidance.schema = self.guidance.schema.or_else(|| brief.schema.clone());
        Self { brief: Some(brief), ..self }
    }

    pub fn bar(&self) -> Option<&Bar> {
        self.team.as_ref()?.bar.as_ref()
    }

    /// This reader may not approve it, or its backend would take neither decision from here.
    pub fn is_read_only(&self) -> bool {
        let takes_neither =
            |brief: &Brief| brief.cannot_approve.is_some() && brief.cannot_reject.is_some();
        self.bar().is_some() || self.brief.as_ref().is_some_and(takes_neither)
    }

    pub fn cannot_approve(&self) -> Option<&str> {
        self.bar().map(|bar| &*bar.why).or(self.blocker.as_deref())
    }

    /// Why this reader may not reject it, or a rejection could not be delivered.
    pub fn cannot_reject(&self) -> Option<&str> {
        let barred = self.bar().filter(|bar| !bar.may_reject).map(|bar| &*bar.why);
        barred.or_else(|| self.brief.as_ref()?.cannot_reject.as_deref())
    }

    /// What an executor must change in its own copy of the params to get the current revision.
    pub fn changes(&self) -> Vec<Change> {
        let original = self.original.as_ref();
        original
            .map(|original| edit::differences(original.params(), self.action.params()))
            .unwrap_or_default()
    }
}

/// What today's policy makes of a proposal that is pending or approved.
#[derive(Debug, Default)]
pub struct Assessment {
    pub blocker: Option<String>,
    pub approvals_needed: usize,
}

/// Policy is read again at each decision and at redeem, so tightening it takes effect at once.
/// `takes_votes` is whether the queue can tell one reviewer from another.
pub fn assess(
    policy: &Policy,
    proposal: &Proposal,
    action: &Action,
    checks: &[Check],
    takes_votes: bool,
    now: Time,
) -> Assessment {
    let today = today(policy, proposal, action, checks, now);
    let second = [&proposal.ruling, &today]
        .into_iter()
        .find(|ruling| ruling.verdict == Verdict::SecondReviewer);
    let by_policy = proposal.decision.as_ref().is_some_and(|decision| decision.by == POLICY);
    let blocker = match second.filter(|_| proposal.votes.len() < 2) {
        _ if today.verdict == Verdict::Refuse => {
            let now = if proposal.ruling.verdict == Verdict::Refuse { "" } else { "now " };
            Some(format!("policy {now}refuses it, because {}", today.because))
        }
        _ if proposal.emergency.is_some() => None,
        Some(ruling) if proposal.state == State::Approved => {
            Some(format!("it now needs a second reviewer, because {}", ruling.because))
        }
        Some(ruling) if !takes_votes => Some(format!(
            "it needs a second reviewer, and so a team server, because {}",
            ruling.because
        )),
        _ if by_policy && today.verdict != Verdict::Auto => Some(format!(
            "policy approved it, and now wants a person to, because {}; propose it again",
            today.because
        )),
        _ => unmet(checks),
    };
    Assessment { blocker, approvals_needed: 1 + usize::from(second.is_some()) }
}

fn unmet(checks: &[Check]) -> Option<String> {
    let check = checks.iter().find(|check| check.blocks_approval())?;
    let status = match check.status {
        CheckStatus::Failed => "failed",
        CheckStatus::Stale => "has not run since the edit",
        CheckStatus::Unverified => "is unverified",
        CheckStatus::NotRun | CheckStatus::Passed => "has not run",
    };
    Some(format!("the required check {} {status}", check.name))
}

pub fn is_refused(policy: &Policy, proposal: &Proposal, action: &Action, now: Time) -> bool {
    today(policy, proposal, action, &[], now).verdict == Verdict::Refuse
}

fn today(
    policy: &Policy,
    proposal: &Proposal,
    action: &Action,
    checks: &[Check],
    now: Time,
) -> Ruling {
    // Precedent was weighed at entry, and its result is in the proposal's own ruling.
    let precedent = Precedent { approved_before: true, ..Precedent::default() };
    let runs_argv = proposal.source.runs_argv();
    policy.rule(&Case { action, violation: None, runs_argv, edited: false, checks, precedent, now })
}
