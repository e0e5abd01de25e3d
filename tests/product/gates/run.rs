//! `yeanay run`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Home, eventually, text};

#[test]
fn the_console_approves_rejects_and_edits_a_waiting_command() {
    let home = Home::new();
    let console = home.console(&[]);
    console.wait_for("yeanay run -- touch hello.txt");

    let gate = home.spawn(&["run", "--", "touch", "approved"]);
    console.wait_for("> Run touch approved");
    console.press("\r", "a Approve").press("a", "1 Approve this action");
    assert!(!home.path("approved").exists());
    console.press("1", "Approved sha256:");
    gate.finish().expect(0, "");
    assert!(home.path("approved").exists());

    let gate = home.spawn(&["run", "--", "touch", "rejected"]);
    console.wait_for("> Run touch rejected");
    console
        .press("\r", "r Reject")
        .press("r", "2 Unexpected scope")
        .press("2", "Rejected (unexpected_scope)");
    gate.finish().expect(125, "rejected by reviewer-1: unexpected_scope");
    assert!(!home.path("rejected").exists());

    let gate = home.spawn(&["run", "--", "touch", "proposed"]);
    console.wait_for("> Run touch proposed");
    console.press("\r", "e Edit").press("e", "Save as revision 2").press("\r", "→ touch proposed");
    console.press("\x17'as edited'\r", " → sha256:").press("\r", "Saved as revision 2");
    console.wait_for("rev 2");
    console.press("a", "1 Approve this action").press("1", "Approved sha256:");
    gate.finish().expect(0, "running: touch 'as edited'");
    assert!(home.path("as edited").exists() && !home.path("proposed").exists());

    console.press("h", "committed · reviewer-1").wait_for("rejected · reviewer-1");
}

#[test]
fn the_commands_own_input_output_and_exit_code_pass_through() {
    let home = Home::with_policy("actions: {shell.exec: {mode: auto}}");
    let outcome = home.run_with(
        &["run", "--", "sh", "-c", "cat; echo \"$1\"; exit 7", "sh", "$(not run) *"],
        "in\n",
    );
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (7, "in\n$(not run) *\n", ""));
    home.run(&["run", "--", "./no-such-program"]).expect(125, "could not be started");
    let history = home.list(&["--all"]);
    assert_eq!(
        [&history[0]["state"], &history[1]["state"], &history[1]["outcome"]["exit_code"]],
        [&json!("failed"), &json!("failed"), &json!(7)]
    );
}

#[test]
fn a_file_that_changes_while_the_card_is_open_stops_the_run() {
    let home = Home::new();
    home.write("input", "reviewed");
    let gate = home.spawn(&["run", "--if-unchanged", "input", "--", "cp", "input", "output"]);
    let proposal = home.pending();
    let console = home.console(&["review", &text(&proposal["id"])[..6]]);
    console.wait_for("file:input is still");
    home.write("input", "swapped");
    console
        .press("a", "1 Approve this action")
        .press("1", "Not run: Run cp input output. It is stale");
    let reviewed = text(&proposal["action"]["preconditions"]["file:input"]);
    gate.finish()
        .expect(125, &format!("/preconditions/file:input was \"{reviewed}\" and is now \"sha256:"));
    assert!(!home.path("output").exists());
    assert_eq!(home.show(&proposal)["state"], "stale");
}

#[test]
fn a_script_rewritten_while_it_waits_does_not_run() {
    let home = Home::new();
    home.write("deploy.sh", "#!/bin/sh\ntrue\n");
    for argv in [
        &["./deploy.sh"][..],
        &["sh", "deploy.sh"],
        &["sh", "-c", "cd data && sh < ../deploy.sh"],
        &["env", "A=1", "sh", "-c", "true && ./deploy.sh"],
    ] {
        let gate = home.spawn(&[&["run", "--"], argv].concat());
        let proposal = home.pending();
        home.write("deploy.sh", home.read("deploy.sh") + "touch ran\n");
        home.approve(&proposal).expect(0, "approved");
        gate.finish().expect(125, "stale");
    }
}

#[test]
fn a_keyed_retry_after_it_ran_runs_nothing() {
    let home = Home::new();
    let args =
        ["run", "--key", "once", "--if-unchanged", "log", "--", "sh", "-c", "echo ran >> log"];
    let gate = home.spawn(&args);
    home.approve(&home.pending()).expect(0, "");
    gate.finish().expect(0, "");
    home.run(&args).expect(125, "has used its approval: committed");
    assert_eq!(home.read("log"), "ran\n");
}

#[test]
fn a_retry_keeps_its_own_timeout_and_leaves_the_first_waiting() {
    let home = Home::new();
    let _first = home.spawn(&["run", "--key", "k", "--", "true"]);
    let proposal = home.pending();
    home.run(&["run", "--key", "k", "--timeout", "200ms", "--", "true"])
        .expect(125, "reached the timeout: pending");
    assert_eq!(home.show(&proposal)["state"], "pending");
}

#[test]
fn the_card_says_when_a_shell_would_run_piped_input() {
    let home = Home::new();
    let _gate = home.spawn(&["run", "--", "sudo", "sh"]);
    let card = home.card(&home.pending());
    assert!(
        card.contains("Pipes into sh, which runs whatever arrives")
            && card.contains("piped in by the proposer"),
        "{card}"
    );
}

#[test]
fn nothing_runs_after_expiry_a_refusal_or_a_broken_policy() {
    let home = Home::with_policy("actions: {mild: {mode: auto}}");
    home.run(&["run", "--timeout", "200ms", "--", "touch", "ran"])
        .expect(125, "expired: nobody decided in time");
    home.run(&["run", "--type", "mild", "--", "touch", "ran"]).expect(125, "cannot run a command");
    home.write("policy.yaml", "actions:\n  shell.exec:\n    mode: auot\n");
    home.run(&["run", "--", "touch", "ran"]).expect(125, "policy.yaml: ").expect(125, "line 3");
    assert!(!home.path("ran").exists());
}

#[test]
fn a_gate_that_ends_while_waiting_withdraws_its_proposal() {
    let home = Home::new();
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut gate = home.spawn(&["run", "--", "touch", "ran"]);
        let proposal = home.pending();
        gate.signal(signal);
        assert_eq!(gate.finish().code, if signal == Signal::KILL { -1 } else { 125 });
        assert_eq!(home.show(&proposal)["state"], "withdrawn");
        home.approve(&proposal).expect(3, "withdrawn");
    }
}

#[test]
fn a_gate_that_is_killed_while_running_leaves_the_outcome_unknown() {
    let home = Home::with_policy("actions: {shell.exec: {mode: auto}}");
    let mut gate = home.spawn(&["run", "--", "sh", "-c", "touch started; cat"]);
    eventually("the command start", || home.path("started").exists().then_some(()));
    let proposal = home.list(&["--all"]).remove(0);
    assert_eq!(proposal["state"], "executing");
    gate.signal(Signal::KILL);
    // The command outlives the gate until its input closes, and must not keep the lease alive.
    home.wait_for_state(&proposal, "unknown");
    home.run(&["report", text(&proposal["id"]), "--status", "committed"]).expect(0, "committed");
}

#[test]
fn a_signal_reaches_the_running_command() {
    let home = Home::with_policy("actions: {shell.exec: {mode: auto}}");
    let mut gate = home.spawn(&["run", "--", "sh", "-c", "touch started; exec sleep 600"]);
    eventually("the command start", || home.path("started").exists().then_some(()));
    gate.signal(Signal::TERM);
    gate.finish().expect(143, "");
    assert_eq!(home.list(&["--all"])[0]["state"], "failed");
}
