//! The team server, as its people, agents and operators meet it.

mod access;
mod claims;
mod cluster;
pub mod escalation;
mod operation;
mod outages;
mod votes;

use serde_json::{Value, json};

const POLICY: &str = "
groups:
  support: {members: [support-1, support-2, Support-3]}
  finance: {members: [finance-1]}
actions:
  refund:
    effect: Refund {amount}
    owners: [support]
    owners_by_system: {wholesale: [finance]}
    escalate_to: [finance]
    second_reviewer_if: [{field: /amount, above: 500}]
";

fn refund(amount: u32) -> Value {
    json!({"action": {"type": "refund", "params": {"amount": amount}}})
}

/// The body that approves the revision in hand.
fn seen(proposal: &Value) -> Value {
    json!({"digest": proposal["digest"]})
}

/// The body that redeems it.
fn same(proposal: &Value) -> Value {
    json!({"action": proposal["action"]})
}

#[track_caller]
fn says(problem: Value, words: &str) {
    assert!(crate::support::text(&problem["message"]).contains(words), "{problem}");
}
