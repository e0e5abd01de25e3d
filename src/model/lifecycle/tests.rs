use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::model::entry::Entry;
use crate::model::policy::Policy;
use crate::model::proposal::Source;
use crate::model::time::Period;

#[derive(Debug, Clone)]
enum Step {
    Do(&'static str, Box<Command>),
    Wait(Period),
    GateDies,
}

fn ruling(verdict: Verdict) -> Ruling {
    Ruling {
        verdict,
        rule: "mode".into(),
        because: String::new(),
        policy_version: None,
        policy_digest: None,
    }
}

fn proposal(verdict: Verdict) -> Proposal {
    let entry = Entry {
        mirrors: None,
        token: None,
        counted: Some(Default::default()),
        submission: json!({"action": {"type": "t", "params": {}}}).try_into().unwrap(),
        defaulted: vec![],
        headline: Headline::default(),
        terms: Policy::default().terms("t"),
        proposer: "agent".into(),
        source: Source { executes: true, ..Source::external("gate") },
        waiter: Some(Session("gate".into())),
    };
    Proposal {
        digest: Digest([0; 32]),
        ..entry.proposal("id".into(), ruling(verdict), None, Time(0))
    }
}

fn step() -> impl Strategy<Value = Step> {
    let digest = || {
        prop_oneof![3 => Just(0), 2 => Just(1), 1 => Just(2)].prop_map(|byte| Digest([byte; 32]))
    };
    let blocker = || prop::option::weighted(0.2, Just("blocked".to_owned()));
    let session = || Some(Session("console".into()));
    let command = prop_oneof![
        2 => any::<bool>().prop_map(move |take_over| Command::Claim { session: session(), until: Time(900_000), take_over }),
        1 => Just(Command::Release { session: session() }),
        4 => (digest(), digest(), prop::sample::select(Verdict::ALL)).prop_map(|(seen, digest, verdict)| Command::Edit {
            seen,
            digest,
            headline: Headline::default(),
            ruling: ruling(verdict),
            defaulted: vec![],
        }),
        1 => Just(Command::Attach),
        8 => (digest(), blocker(), prop::option::of(1..3usize)).prop_map(|(seen, blocker, votes_needed)| Command::Approve { seen, blocker, votes_needed }),
        1 => Just(Command::HandOver { to: "two".into(), until: Time(900_000) }),
        1 => Just(Command::Reject { seen: None, reason: RejectReason::WrongTarget, message: None, blocker: None }),
        1 => Just(Command::Withdraw { why: String::new() }),
        8 => (digest(), blocker()).prop_map(|(presented, blocker)| Command::Redeem { presented, differences: vec![], executor: None, blocker }),
        3 => prop::sample::select(Status::ALL).prop_map(|status| Command::Report { status, outcome: Outcome::default() }),
    ];
    prop_oneof![
        20 => (prop::sample::select(&["one", "two"][..]), command).prop_map(|(actor, command)| Step::Do(actor, Box::new(command))),
        3 => (0..12i64).prop_map(|minutes| Step::Wait(Period::minutes(minutes))),
        1 => Just(Step::GateDies),
    ]
}

/// Runs the steps, checking each against a record kept apart from the proposal. Returns whether
/// anything was executed.
fn run(verdict: Verdict, steps: Vec<Step>) -> bool {
    let mut proposal = proposal(verdict);
    proposal.enter(true, Time(0));
    let mut approval = (verdict == Verdict::Auto).then_some((proposal.digest, Time(0)));
    let (mut now, mut gate_lives, mut executions) = (Time(0), true, 0);
    let mut voters = std::collections::HashSet::new();
    for step in steps {
        match &step {
            Step::Wait(period) => now = now + *period,
            Step::GateDies => gate_lives = false,
            Step::Do(..) => {}
        }
        let was_executing = proposal.state == State::Executing;
        while proposal.settle(now, |session| session.0 != "gate" || gate_lives).is_some() {}
        assert!(was_executing || proposal.state != State::Executing);
        let Step::Do(actor, command) = step else { continue };
        let before = proposal.clone();
        let result = proposal.apply((*command).clone(), actor, now);
        if result.is_err() {
            assert_eq!(proposal, before, "a refusal changed the proposal");
        }
        assert!(
            proposal.state == before.state || matches!(result, Ok(Some(_))),
            "a change had no event"
        );
        match (&*command, &result) {
            (Command::Approve { .. }, Ok(_)) => drop(voters.insert(actor)),
            (Command::Edit { .. }, Ok(_)) => voters.clear(),
            _ => {}
        }
        if let (Command::Approve { seen, blocker, votes_needed }, Ok(Some(Event::Approved))) =
            (&*command, &result)
        {
            assert!(
                voters.len() >= votes_needed.unwrap_or(1),
                "too few people approved this revision"
            );
            assert!(
                blocker.is_none()
                    && now < Time(0) + Period::minutes(30)
                    && verdict != Verdict::Refuse
            );
            assert!(before.claim.is_none_or(|claim| claim.by == actor));
            assert!(approval.replace((*seen, now)).is_none(), "approved twice");
        }
        if proposal.state == State::Executing && before.state != State::Executing {
            let Command::Redeem { presented, blocker: None, .. } = *command else {
                panic!("{command:?} executed")
            };
            let (approved, at) = approval.expect("executing without an approval");
            assert!(presented == approved && approved == proposal.digest);
            assert!(now < at + Period::minutes(5) && gate_lives);
            executions += 1;
        }
    }
    assert!(executions <= 1, "one approval released {executions} executions");
    executions == 1
}

#[test]
fn nothing_executes_without_a_live_approval_of_that_digest() {
    let executed = std::cell::Cell::new(0);
    let verdicts = prop_oneof![4 => Just(Verdict::Review), 1 => prop::sample::select(Verdict::ALL)];
    proptest!(crate::seeded(5000), |(verdict in verdicts, steps in prop::collection::vec(step(), 0..30))| {
        executed.set(executed.get() + usize::from(run(verdict, steps)));
    });
    assert!(executed.get() > 300, "only {} sequences reached execution", executed.get());
}

#[test]
fn a_lost_executor_gives_unknown_until_it_is_reconciled() {
    let mut proposal = proposal(Verdict::Auto);
    proposal.enter(true, Time(0));
    let redeem = Command::Redeem {
        presented: proposal.digest,
        differences: vec![],
        executor: None,
        blocker: None,
    };
    proposal.apply(redeem, "agent", Time(1)).unwrap();
    proposal.settle(Time(1) + Period::minutes(60), |_| true);
    assert_eq!((proposal.state, proposal.executed_at), (State::Unknown, None));
    let report = |status| Command::Report { status, outcome: Outcome::default() };
    proposal.apply(report(Status::Committed), "agent", Time(9)).unwrap();
    assert_eq!((proposal.state, proposal.executed_at), (State::Committed, Some(Time(9))));
    assert!(proposal.apply(report(Status::Failed), "agent", Time(10)).is_err());
}
