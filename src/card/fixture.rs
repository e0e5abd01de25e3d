//! Proposals for tests, made without a queue so that ids, times and masks never vary.

use serde_json::Value;

use super::clock::Clock;
use crate::model::checks::Subjects;
use crate::model::detail::{Detail, assess};
use crate::model::entry::Entry;
use crate::model::policy::{Canonical, Case, Policy, Precedent};
use crate::model::proposal::Source;
use crate::model::secrets::MaskKey;
use crate::model::submission::Submission;
use crate::model::time::Time;

/// 2027-01-02 14:00 UTC.
pub const NOW: Time = Time(1_798_898_400_000);

pub fn clock() -> Clock {
    Clock::utc(NOW)
}

pub fn example_policy() -> Policy {
    let key = |_: &str| Ok(include_str!("../../tests/data/keys/ci.pub").into());
    Policy::parse(include_str!("../../tests/data/policy.yaml"), key).unwrap()
}

pub fn examples() -> Vec<Detail> {
    let (policy, lines) =
        (example_policy(), include_str!("../../tests/data/proposals.jsonl").lines());
    lines.map(|line| under(&policy, serde_json::from_str(line).unwrap())).collect()
}

/// A proposal of this type and params, with no policy file.
pub fn of(action_type: &str, params: Value) -> Detail {
    under(
        &Policy::default(),
        serde_json::json!({"action": {"type": action_type, "params": params}}),
    )
}

pub fn under(policy: &Policy, proposal: Value) -> Detail {
    let submission = Submission::try_from(proposal).unwrap();
    let Canonical { action, defaulted, violation } =
        policy.canonical(submission.action.clone(), &MaskKey([0; 32])).unwrap();
    let (terms, source) = (policy.terms(action.type_name()), Source::external("propose"));
    let checks = policy.assess(
        action.type_name(),
        &submission.checks,
        Subjects { current: action.digest(), earlier: &[] },
    );
    let (violation, precedent) = (violation.as_ref(), Precedent::default());
    let ruling = policy.rule(&Case {
        action: &action,
        violation,
        runs_argv: false,
        edited: false,
        checks: &checks,
        precedent,
        now: NOW,
    });
    let (rationale, guidance) =
        (submission.rationale.clone(), policy.guidance(action.type_name(), &source));
    let (headline, submission) = (
        super::headline(&action, &terms, None, policy),
        Submission { action: action.clone(), ..submission },
    );
    let entry = Entry {
        submission,
        defaulted,
        headline,
        terms,
        proposer: "propose/".into(),
        source,
        waiter: None,
        mirrors: None,
        token: None,
        counted: None,
    };
    let mut proposal = entry.proposal(action.digest().hex()[8..20].to_owned(), ruling, None, NOW);
    proposal.enter(true, NOW);
    let blocker = assess(policy, &proposal, &action, &checks, false, NOW).blocker;
    Detail {
        proposal,
        action,
        original: None,
        previous: None,
        rationale,
        checks,
        guidance,
        blocker,
        note: None,
        brief: None,
        results: Vec::new(),
        team: None,
    }
}
