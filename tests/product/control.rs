//! Decisions, edits and redeeming, as a user's own executor meets them.

use serde_json::{Value, json};
use yeanay::model::digest::Digest;

use crate::call;
use crate::support::{Home, text};

fn refund(amount: u32) -> Value {
    let action = json!({"type": "payment.refund", "params": {"order": "1842", "amount": amount}, "preconditions": {"order_version": "17"}});
    json!({"action": action, "origin": {"agent": "support", "run": "run-1"}})
}

#[test]
fn the_digest_is_rfc_8785_of_the_action_with_its_defaults() {
    let proposal = Home::with_example_policy().propose(&refund(80));
    let mut expected = refund(80)["action"].take();
    expected["params"]["currency"] = "EUR".into();
    assert_eq!(proposal["action"], expected);
    assert_eq!(
        proposal["digest"],
        Digest::of(&[&serde_json_canonicalizer::to_vec(&expected).unwrap()]).to_string()
    );
}

#[test]
fn an_approval_is_used_once_and_only_for_what_was_approved() {
    let home = Home::with_example_policy();
    let (proposal, action) = (home.propose(&refund(80)), &refund(80)["action"]);
    home.redeem(&proposal, action).expect(3, "has no approval to use: pending");
    home.approve(&proposal).expect(0, "approved");
    home.redeem(&proposal, &home.show(&proposal)).expect(2, "compared with itself");
    home.redeem(&proposal, action).expect(0, "executing");
    home.redeem(&proposal, action).expect(3, "has used its approval");
    home.run(&["report", text(&proposal["id"]), "--status", "Committed"]).expect(0, "committed");
    home.redeem(&proposal, action).expect(3, "has used its approval");

    let proposal = home.propose(&refund(80));
    home.approve(&proposal).expect(0, "approved");
    home.redeem(&proposal, &refund(800)["action"])
        .expect(3, "/params/amount was 80 and is now 800");
    home.redeem(&proposal, action).expect(3, "has no approval to use: stale");
}

#[test]
fn approving_needs_a_terminal_and_the_current_digest() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({"n": 1})));
    home.run(&["approve", text(&proposal["id"]), "--digest", text(&proposal["digest"])])
        .expect(3, "needs a terminal");
    let edited = home.edit(&proposal, "/n=2").json();
    home.approve(&proposal).expect(3, "not the digest you saw");
    assert_eq!(home.show(&proposal)["state"], "pending");
    home.approve(&edited).expect(0, "approved");
}

#[test]
fn a_rejection_gives_the_agent_its_reason_and_message_but_never_the_note() {
    let home = Home::new();
    home.write("proposal.json", call(json!({})).to_string());
    let agent = home.spawn(&["propose", "proposal.json", "--wait", "--json"]);
    let proposal = home.pending();
    let id = text(&proposal["id"]);
    home.run(&[
        "reject",
        id,
        "--reason",
        "wrong_target",
        "--message",
        "use staging",
        "--note",
        "ask ops",
    ])
    .expect(0, "rejected");
    let answer = agent.finish().expect(3, "");
    let decision = &answer.json()["decision"];
    assert_eq!(
        [&decision["by"], &decision["reason"], &decision["message"]],
        ["reviewer-1", "wrong_target", "use staging"]
    );

    let refused = home
        .redeem(&proposal, &proposal["action"])
        .expect(3, "rejected by reviewer-1: wrong_target: use staging");
    let repeat = home.propose(&call(json!({})));
    let everything = format!(
        "{answer:?} {refused:?} {:?} {} {}",
        home.list(&["--all"]),
        home.card(&proposal),
        home.card(&repeat)
    );
    assert!(!everything.contains("ask ops"));
    home.console(&["review", id]).wait_for("ask ops (private)");
}

#[test]
fn an_edit_keeps_types_and_touches_nothing_else() {
    let home = Home::new();
    let proposal =
        home.propose(&call(json!({"n": 5, "dry": false, "zip": "007", "id": 9007199254740993u64})));
    let edited = home
        .edit(&proposal, "/n=3")
        .expect(0, r#""params":{"dry":false,"id":9007199254740993,"n":3,"zip":"007"}"#)
        .json();
    assert_eq!((&edited["state"], &edited["revision"]), (&json!("pending"), &json!(2)));
    assert_ne!(edited["digest"], proposal["digest"]);
    home.edit(&edited, "/n=three").expect(2, "not JSON");
    home.edit(&edited, "/n=\"three\"").expect(2, "/n: must stay a number");
    assert_eq!(home.show(&proposal)["digest"], edited["digest"]);
}

#[test]
fn policy_bounds_an_edit_and_an_edit_never_approves() {
    let home = Home::with_example_policy();
    home.approve(&home.propose(&refund(60))).expect(0, "");
    assert_eq!(home.propose(&refund(10))["state"], "approved");
    let proposal = home.propose(&refund(80));
    home.edit(&proposal, "/order=\"1\"").expect(2, "only /amount, /note can");
    home.edit(&proposal, "/amount=0").expect(2, "/amount: the value is less than or equal to");
    home.edit(&proposal, "/amount=5000")
        .expect(2, "policy refuses this, because amount 5000 is above 2000");
    let large = home.edit(&proposal, "/amount=600").json();
    home.approve(&large).expect(3, "needs a second reviewer");
    assert_eq!(home.edit(&large, "/amount=10").json()["state"], "pending");
}

#[test]
fn the_result_names_an_edit_and_a_repeat_links_to_it() {
    let home = Home::with_policy("actions: {payment.refund: {mode: auto, review_if: [first_use]}}");
    home.write("refund.json", refund(90).to_string());
    let agent = home.spawn(&["propose", "refund.json", "--wait", "--json"]);
    let first = home.pending();
    home.approve(&home.edit(&first, "/amount=30").json()).expect(0, "");
    assert_eq!(
        agent.finish().expect(0, "").json()["changes"],
        json!([{"pointer": "/amount", "old": 90, "new": 30}])
    );
    home.redeem(&first, &refund(30)["action"]).expect(0, "");

    // Policy would now pass it by itself, were it not for the reviewer's earlier answer.
    let again = home.propose(&refund(90));
    assert_eq!((&again["state"], &again["earlier"]["id"]), (&json!("pending"), &first["id"]));
    assert!(home.card(&again).contains(&format!(
        "repeats {}: edited by reviewer-1, then executing",
        text(&first["id"])
    )));
}

#[test]
fn retries_by_key() {
    let home = Home::new();
    let keyed = |n: u32, agent: &str| {
        home.propose(&json!({"key": "k", "action": call(json!({"n": n}))["action"], "origin": {"agent": agent}}))
    };
    let first = keyed(1, "a");
    assert_eq!(keyed(1, "a")["id"], first["id"]);
    assert_ne!(keyed(1, "another")["id"], first["id"]);
    home.edit(&first, "/n=2").expect(0, "");
    assert_eq!(
        [&keyed(1, "a")["id"], &keyed(2, "a")["id"]],
        [&first["id"]; 2],
        "any revision is the same proposal"
    );

    let replacement = keyed(3, "a");
    assert_eq!(replacement["earlier"]["relation"], "replaces");
    assert_eq!(home.show(&first)["state"], "withdrawn");
    assert!(home.card(&replacement).contains("n  2 → 3"));

    home.run(&["reject", text(&replacement["id"]), "--reason", "unsafe_timing"]).expect(0, "");
    let after_rejection = keyed(3, "a");
    assert_ne!(after_rejection["id"], replacement["id"]);
    home.approve(&after_rejection).expect(0, "");
    home.redeem(&after_rejection, &after_rejection["action"]).expect(0, "");
    keyed(4, "a");
    assert_eq!(
        keyed(3, "a")["id"],
        after_rejection["id"],
        "what has run is not proposed again, even after the key was reused"
    );
}

#[test]
fn expiry_needs_no_process_and_grants_nothing() {
    let home = Home::with_policy(
        "actions: {demo.call: {expires_in: 2s}, brief: {mode: auto, grant_lasts: 100ms}}",
    );
    let unanswered = home.propose(&call(json!({})));
    let unused = home.propose(&json!({"action": {"type": "brief", "params": {}}}));
    let expired = home.wait_for_state(&unanswered, "expired");
    assert_eq!(
        [&expired["decision"], &expired["decided_at"], &expired["grant_ends_at"]],
        [&Value::Null; 3]
    );
    home.approve(&unanswered).expect(3, "expired");
    home.redeem(&unanswered, &unanswered["action"]).expect(3, "expired: nobody decided in time");
    home.redeem(&unused, &unused["action"]).expect(3, "the approval was not used in time");
    assert!(home.list(&[]).is_empty());
    assert!(home.list(&["--all"]).iter().map(|proposal| &proposal["state"]).eq(["expired"; 2]));
}

#[test]
fn the_automatic_limit_holds_whatever_an_agent_calls_itself() {
    let home = Home::with_policy(
        "actions: {payment.refund: {mode: auto, auto_limit: {sum: {field: /amount, max: 100}, per: 1h}}}",
    );
    let lines = ["a", "b", "c"].map(|agent| {
        json!({"action": refund(40)["action"], "origin": {"agent": agent}}).to_string()
    });
    let answers = home.run_with(&["propose", "-", "--json"], lines.join("\n")).json_lines();
    assert!(answers.iter().map(|answer| &answer["state"]).eq(["approved", "approved", "pending"]));
}

#[test]
fn a_tightened_policy_stops_what_is_pending_or_approved() {
    let home = Home::new();
    let [pending, approved] = [1, 2].map(|n| home.propose(&call(json!({"n": n}))));
    home.approve(&approved).expect(0, "");
    let console = home.console(&["review", text(&pending["id"])]);
    console.wait_for("a Approve");
    home.write("policy.yaml", "actions: {demo.call: {mode: forbidden}}");
    console.press("a", "1 Approve this action").press("1", "policy now refuses it");
    home.redeem(&approved, &approved["action"]).expect(3, "policy now refuses it");
}
