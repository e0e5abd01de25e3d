//! The one behaviour suite: it runs on the local queue, and through a server on each database.

use serde_json::{Value, json};
use yeanay::model::digest::Digest;

use crate::call;
use crate::support::{Home, text};

fn refund(amount: u32) -> Value {
    let action = json!({"type": "payment.refund", "params": {"order": "1842", "amount": amount}, "preconditions": {"order_version": "17"}});
    json!({"action": action, "origin": {"agent": "support", "run": "run-1"}})
}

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

fn approving_needs_the_current_digest_and_locally_a_terminal() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({"n": 1})));
    if !home.is_served() {
        home.run(&["approve", text(&proposal["id"]), "--digest", text(&proposal["digest"])])
            .expect(3, "needs a terminal");
    }
    let edited = home.edit(&proposal, "/n=2").json();
    home.approve(&proposal).expect(3, "not the digest you saw");
    assert_eq!(home.show(&proposal)["state"], "pending");
    home.approve(&edited).expect(0, "approved");
}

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
    if !home.is_served() {
        home.approve(&large).expect(3, "needs a second reviewer");
    }
    assert_eq!(home.edit(&large, "/amount=10").json()["state"], "pending");
}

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

fn retries_by_key() {
    let home = Home::new();
    let keyed = |n: u32, agent: &str| {
        home.propose(&json!({"key": "k", "action": call(json!({"n": n}))["action"], "origin": {"agent": agent}}))
    };
    let first = keyed(1, "a");
    assert_eq!(keyed(1, "a")["id"], first["id"]);
    // On a server, the proposer is the token, whatever the agent calls itself.
    assert_eq!(keyed(1, "another")["id"] == first["id"], home.is_served());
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

fn an_automatic_approval_does_not_outlive_the_policy_that_gave_it() {
    let home = Home::with_policy("actions: {demo.call: {mode: auto}}");
    let proposal = home.propose(&call(json!({})));
    home.write("policy.yaml", "actions: {}");
    home.redeem(&proposal, &proposal["action"]).expect(3, "now wants a person");
}

fn a_gate_runs_the_edited_command_once_and_records_its_result() {
    let home = Home::new();
    let args = ["run", "--key", "k", "--", "sh", "-c", "echo first >> ran"];
    let (gate, proposal) = (home.spawn(&args), home.pending());
    home.approve(&home.edit(&proposal, r#"/argv/2="echo second >> ran; exit 7""#).json())
        .expect(0, "");
    gate.finish().expect(7, "the reviewer edited the command");
    assert_eq!(home.show(&proposal)["outcome"]["exit_code"], 7);
    home.run(&args).expect(125, "has used its approval");
    assert_eq!(home.read("ran"), "second\n");
}

fn a_killed_gate_takes_its_proposal_with_it() {
    let home = Home::new();
    let (gate, proposal) = (home.spawn(&["run", "--", "touch", "ran"]), home.pending());
    drop(gate);
    home.wait_for_state(&proposal, "withdrawn");

    let (gate, proposal) = (home.spawn(&["run", "--", "sh", "-c", "read never"]), home.pending());
    home.approve(&proposal).expect(0, "");
    home.wait_for_state(&proposal, "executing");
    drop(gate);
    home.wait_for_state(&proposal, "unknown");
}

fn of_racing_decisions_and_redeems_one_wins() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    let id = text(&proposal["id"]);
    let (mut approving, rejecting) =
        (home.start_approving(&proposal), home.spawn(&["reject", id, "--reason", "unsafe_timing"]));
    let mut codes = [approving.exit_code() as i32, rejecting.finish().code];
    codes.sort();
    assert_eq!(codes, [0, 3]);

    let proposal = home.propose(&call(json!({"n": 1})));
    home.approve(&proposal).expect(0, "");
    home.write("action.json", proposal["action"].to_string());
    let racers = [(); 6].map(|()| home.spawn(&["redeem", text(&proposal["id"]), "action.json"]));
    assert_eq!(
        racers.into_iter().map(|racer| racer.finish().code).filter(|code| *code == 0).count(),
        1
    );
}

fn a_console_filters_claims_and_decides() {
    let home = Home::new();
    let console = home.console(&[]);
    console.wait_for("Nothing is waiting");
    let lines = (0..60).map(|n| format!("{}\n", call(json!({"host": format!("node{n}x")}))));
    home.run_with(&["propose", "-"], lines.collect::<String>()).expect(0, "");
    console.wait_for("60 pending");
    console.wait_for("1 of 60");
    console
        .press("G", "60 of 60")
        .press("/node42x", "1 match")
        .press("\r", "Open")
        .press("\r", "a Approve");
    console.wait_for("· you");
    console.press("a", "1 Approve this action").press("1", "59 pending");
    let decided = home.list(&["--all"]).pop().unwrap();
    assert_eq!(
        (&decided["action"]["params"]["host"], &decided["decision"]["by"]),
        (&json!("node42x"), &json!("reviewer-1"))
    );
}

fn large_and_odd_actions_come_back_whole() {
    let home = Home::new();
    let params =
        json!({"nul\0": "\0\u{202e}", "big": "é".repeat(400_000), "id": u64::MAX, "ratio": 0.1});
    let mut proposal = call(params.clone());
    proposal["action"]["target"] = json!({"system": "a\0\tb", "environment": "ü".repeat(128)});
    proposal["key"] = "\0".into();
    assert_eq!(home.show(&home.propose(&proposal))["action"]["params"], params);
    let nested = |depth: usize| {
        format!(
            r#"{{"action":{{"type":"t","params":{{"a":{}{}}}}}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    home.run_with(&["propose", "-"], nested(61)).expect(0, "pending");
    home.run_with(&["propose", "-"], nested(62)).expect(2, "nested more than 64 deep");
    home.run(&["show", "zzzzzzzzzzzz"]).expect(2, "no proposal has an id");
}

fn the_record_adds_up_verifies_and_can_be_purged() {
    let home = Home::with_policy("actions: {quick: {mode: auto}}");
    let quick = format!("{}\n", json!({"action": {"type": "quick", "params": {}}})).repeat(300);
    home.run_with(&["propose", "-"], quick).expect(0, "approved");
    let secret = json!({"headers": {"Authorization": "Bearer TESTVALUE"}, "what": "PERSONAL"});
    let proposal = home.propose(&call(secret));
    let id = text(&proposal["id"]);
    home.run(&["reject", id, "--reason", "wrong_target"]).expect(0, "");
    let classes = &home.run(&["stats", "--json"]).json()["classes"];
    assert_eq!(
        [&classes[0]["denied"], &classes[0]["total_time"]["count"], &classes[1]["auto"]],
        [1, 1, 300]
    );
    home.run(&["stats", "--class", "demo.call"]).expect(0, id);
    let export = home.run(&["audit", "export"]).expect(0, "PERSONAL").stdout;
    assert!(!export.contains("TESTVALUE"));

    home.run(&["audit", "purge", id]).expect(0, "Erased");
    home.run(&["audit", "show", id]).expect(0, "rejected it (wrong_target)");
    home.write("end", home.run(&["audit", "checkpoint"]).expect(0, "").stdout);
    home.run(&["audit", "verify", "--checkpoint", "end"]).expect(0, "The chain is whole");
    let export = home.run(&["audit", "export"]).stdout;
    assert!(!export.contains("PERSONAL"));
    home.run_with(&["audit", "verify", "-"], export).expect(0, "erased by logged purges");
}

crate::in_every_setup! {
    the_digest_is_rfc_8785_of_the_action_with_its_defaults,
    an_approval_is_used_once_and_only_for_what_was_approved,
    approving_needs_the_current_digest_and_locally_a_terminal,
    a_rejection_gives_the_agent_its_reason_and_message_but_never_the_note,
    an_edit_keeps_types_and_touches_nothing_else,
    policy_bounds_an_edit_and_an_edit_never_approves,
    the_result_names_an_edit_and_a_repeat_links_to_it,
    retries_by_key,
    expiry_needs_no_process_and_grants_nothing,
    the_automatic_limit_holds_whatever_an_agent_calls_itself,
    a_tightened_policy_stops_what_is_pending_or_approved,
    a_gate_runs_the_edited_command_once_and_records_its_result,
    a_killed_gate_takes_its_proposal_with_it,
    an_automatic_approval_does_not_outlive_the_policy_that_gave_it,
    of_racing_decisions_and_redeems_one_wins,
    a_console_filters_claims_and_decides,
    large_and_odd_actions_come_back_whole,
    the_record_adds_up_verifies_and_can_be_purged,
}
