//! `yeanay check`, and what the queue makes of attestations.

use base64::prelude::*;
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{EncodePrivateKey as _, EncodePublicKey as _};
use serde_json::{Value, json};

use crate::call;
use crate::support::{Home, Outcome, eventually, text};

pub const POLICY: &str = "attesters: {ci: ci.pub}\nactions: {demo.call: {checks: [tests]}, repo.patch: {checks: [tests]}, quick: {mode: auto, checks: [tests]}}";

fn home() -> Home {
    let home = Home::with_policy(POLICY);
    for (name, seed) in [("ci", 1), ("stranger", 2)] {
        let key = SigningKey::from_bytes(&[seed; 32]);
        home.write(&format!("{name}.pem"), key.to_pkcs8_pem(LineEnding::LF).unwrap().as_bytes());
        home.write(
            &format!("{name}.pub"),
            key.verifying_key().to_public_key_pem(LineEnding::CRLF).unwrap(),
        );
    }
    home
}

pub fn check(home: &Home, proposal: &Value, key: &str, script: &str) -> Outcome {
    home.run(&[
        "check",
        text(&proposal["id"]),
        "--name",
        "tests",
        "--key",
        key,
        "--",
        "sh",
        "-c",
        script,
    ])
}

/// The envelope that was attached last.
pub fn last_envelope(home: &Home) -> Value {
    let envelope = |(at, _): (usize, &str), stored: &str| {
        serde_json::Deserializer::from_str(&stored[at..]).into_iter::<Value>().next()?.ok()
    };
    let stored = home.stored();
    stored.match_indices(r#"{"payloadType""#).find_map(|found| envelope(found, &stored)).unwrap()
}

fn status(home: &Home, proposal: &Value) -> Value {
    home.show(proposal)["checks"][0]["status"].take()
}

#[test]
fn a_required_check_blocks_approval_until_it_passes_for_this_digest() {
    let home = home();
    let proposal = home.propose(&call(json!({"n": 1})));
    assert_eq!(status(&home, &proposal), "not_run");
    home.approve(&proposal).expect(3, "the required check tests has not run");
    check(&home, &proposal, "stranger.pem", "true").expect(1, "unverified");
    home.approve(&proposal).expect(3, "is unverified");
    check(&home, &proposal, "ci.pem", "echo 3 tests broke; exit 4").expect(1, "failed");
    home.approve(&proposal).expect(3, "the required check tests failed");
    assert!(home.card(&proposal).contains("│ 3 tests broke"));
    check(&home, &proposal, "ci.pem", r#"grep '"n":1' && grep '"n":1' "$YEANAY_ACTION""#)
        .expect(0, "passed");
    assert!(home.card(&proposal).contains("PASSED  tests (required), attested by ci"));

    let edited = home.edit(&proposal, "/n=2").json();
    assert_eq!(edited["checks"][0]["status"], "stale");
    home.approve(&edited).expect(3, "has not run since the edit");
    check(&home, &proposal, "ci.pem", "true").expect(0, "passed");
    home.approve(&edited).expect(0, "approved");
    std::fs::copy(crate::support::data("keys/ci.pub"), home.path("ci.pub")).unwrap();
    home.redeem(&edited, &edited["action"]).expect(3, "is unverified");
}

#[test]
fn a_blocked_card_says_so_and_can_be_rejected() {
    let home = home();
    let proposal = home.propose(&json!({"action": call(json!({}))["action"], "checks": [{"name": "tests", "result": "passed"}]}));
    let console = home.console(&["review", text(&proposal["id"])]);
    console.wait_for("UNVERIFIED  tests (required): the agent claims");
    console
        .press("a", "Cannot be approved: the required check tests is unverified.")
        .press("r", "3 Insufficient evidence")
        .press("3", "Rejected");
}

#[test]
fn an_envelope_passes_only_unchanged_and_for_its_own_action() {
    let home = home();
    let quick = |n: u32, checks: &[&Value]| {
        home.propose(&json!({"action": {"type": "quick", "params": {"n": n}}, "checks": checks}))
    };
    let (first, other) = (quick(1, &[]), quick(2, &[]));
    check(&home, &first, "ci.pem", "true").expect(0, "");
    let genuine = last_envelope(&home);
    let statement =
        String::from_utf8(BASE64_STANDARD.decode(text(&genuine["payload"])).unwrap()).unwrap();
    let mut forged = genuine.clone();
    forged["payload"] = BASE64_STANDARD
        .encode(statement.replace(&text(&first["digest"])[7..], &text(&other["digest"])[7..]))
        .into();
    assert_ne!(forged, genuine);

    for (proposal, state, status) in [
        (quick(1, &[&genuine]), "approved", "passed"),
        (quick(2, &[&genuine]), "pending", "unverified"),
        (quick(2, &[&forged]), "pending", "unverified"),
    ] {
        assert_eq!([&proposal["state"], &proposal["checks"][0]["status"]], [state, status]);
    }
}

#[test]
fn the_digest_signed_is_the_one_that_the_check_started_with() {
    let home = home();
    let proposal = home.propose(&call(json!({"n": 1})));
    let edit_meanwhile = format!(
        "'{}' edit {} --digest $YEANAY_DIGEST --set /n=2",
        crate::support::binary().display(),
        text(&proposal["id"])
    );
    check(&home, &proposal, "ci.pem", &edit_meanwhile).expect(1, "tests stale");
}

#[test]
fn follow_runs_again_after_each_edit() {
    let home = home();
    let proposal = home.propose(&call(json!({"n": 1})));
    let follower = home.spawn(&[
        "check",
        text(&proposal["id"]),
        "--name",
        "tests",
        "--key",
        "ci.pem",
        "--follow",
        "--",
        "grep",
        "\"n\":2",
    ]);
    eventually("a failure", || (status(&home, &proposal) == "failed").then_some(()));
    let edited = home.edit(&proposal, "/n=2").json();
    eventually("a pass", || (status(&home, &proposal) == "passed").then_some(()));
    home.approve(&edited).expect(0, "");
    assert_eq!(follower.finish().expect(0, "passed").stdout.lines().count(), 2);
}

#[test]
fn a_patch_is_checked_in_a_scratch_tree_at_its_base() {
    let home = home();
    home.write("file", "old\n");
    for args in [&["init", "-q"][..], &["add", "file"], &["commit", "-qm", "Base"]] {
        home.git(args);
    }
    let base = home.git(&["rev-parse", "HEAD"]).trim().to_owned();
    home.write("file", "moved on\n");
    home.git(&["commit", "-qam", "Later"]);
    let patch = |old: &str, base: &str| {
        let params =
            json!({"patch": format!("--- a/file\n+++ b/file\n@@ -1 +1 @@\n-{old}\n+new\n")});
        home.propose(&json!({"action": {"type": "repo.patch", "params": params, "preconditions": {"base_revision": base}}}))
    };
    check(&home, &patch("old", &base), "ci.pem", "grep -x new file").expect(0, "passed");
    check(&home, &patch("other", &base), "ci.pem", "true").expect(1, "patch does not apply");
    let unknown = patch("old", "--output=leak");
    check(&home, &unknown, "ci.pem", "true").expect(2, "is not a commit");
    assert_eq!(
        (status(&home, &unknown), home.read("file")),
        (json!("not_run"), "moved on\n".into())
    );
    assert_eq!(home.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn findings_are_shown_and_only_a_mismatch_counts() {
    let home = home();
    let proposal = home.propose(&json!({"action": {"type": "sql.exec", "params": {"statement": "DELETE FROM t WHERE old"}}}));
    let with = |findings: Value| {
        home.write("findings.json", findings.to_string());
        check(&home, &proposal, "ci.pem", "cp findings.json \"$YEANAY_FINDINGS\"")
    };
    assert!(home.card(&proposal).contains("(no check gave an estimate)"));
    let case = json!([{"case": "order-7", "old": 10, "new": 11, "why": "rounding"}]);
    with(json!({"rows": 1200, "parity": {"compared": 50, "intended": case}, "assessment": {"label": "risky", "by": "model-1"}})).expect(0, "passed");
    let card = home.card(&proposal);
    for words in [
        "about 1,200 (from the check tests)",
        "50 cases compared, 0 mismatched, 1 intended difference",
        "intended  order-7  10 → 11",
        "opinion of model-1: \"risky\" (decides nothing)",
    ] {
        assert!(card.contains(words), "{words}\n{card}");
    }
    with(json!({"parity": {"compared": 50, "mismatches": case}})).expect(1, "failed");
    with(json!({"parity": {"compared": 50, "mismatch": case}})).expect(2, "nothing was attested");
}

#[test]
fn the_command_gets_no_secret_variable_unless_it_is_passed_on() {
    let mut home = home();
    home.variables.extend(
        ["CI_DEPLOY_TOKEN", "TEST_DB_PASSWORD", "CARGO_HOME"].map(|name| (name, "set".into())),
    );
    let proposal = home.propose(&call(json!({})));
    let script = "echo \"[$CI_DEPLOY_TOKEN|$TEST_DB_PASSWORD|$CARGO_HOME]\"";
    let options = ["--name", "tests", "--key", "ci.pem", "--pass-env", "TEST_DB_PASSWORD"];
    home.run(
        &[&["check", text(&proposal["id"])][..], &options, &["--", "sh", "-c", script]].concat(),
    )
    .expect(0, "[|set|set]");
}

#[test]
fn an_agent_cannot_replace_an_attesters_key() {
    let event = json!({"session_id": "s", "cwd": ".", "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "cp stranger.pub ~/ci.pub"}});
    home()
        .run_with(&["hook", "claude"], event.to_string())
        .expect(0, "which the review itself rests on");
}

#[test]
fn a_check_that_policy_requires_later_is_not_shown_on_an_old_decision() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    home.run(&["reject", text(&proposal["id"]), "--reason", "wrong_target"]).expect(0, "");
    home.write("policy.yaml", "actions: {demo.call: {checks: [tests]}}");
    assert_eq!(home.show(&proposal)["checks"], json!([]));
}
