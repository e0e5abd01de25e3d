//! `patch`, `terraform`, `recover`, and reports on batches.

use serde_json::{Value, json};

use super::{approve, edit_and_approve, reject};
use crate::support::{Background, Home, text};

/// A repository, and in `change.diff` a patch with a rename, a mode, a deletion and a binary file.
fn repository() -> Home {
    let home = Home::new();
    home.write(".gitconfig", "[user]\nname = test\nemail = test@example.com");
    for (name, content) in
        [("a.txt", "one\r\ntwo \n"), ("sub/b.txt", "b\n"), ("gone", "x"), ("other", "o\n")]
    {
        home.write(&format!("repo/{name}"), content);
    }
    let steps = "git init -q && git add . && git commit -qm start && printf 'one\\r\\n2 \\n' > a.txt && git mv sub/b.txt c.txt && chmod +x c.txt && rm gone \
                 && printf '\\0\\377' > bin && git add -A && git diff --cached --binary > ../change.diff && git write-tree > ../tree && git reset -q --hard";
    Background::start(home.program("sh", &["-c", &format!("cd repo && {steps}")]))
        .finish()
        .expect(0, "");
    home
}

fn git(home: &Home, args: &[&str]) -> String {
    home.git(&[&["-C", "repo"], args].concat())
}

fn patch(home: &Home) -> Background {
    home.spawn(&["patch", "change.diff", "--repo", "repo/sub", "-m", "Change things"])
}

#[test]
fn a_patch_is_committed_and_recovered_and_the_tree_equals_the_start() {
    let home = repository();
    let start = git(&home, &["rev-parse", "HEAD^{tree}"]);
    home.write("repo/other", "staged, and not part of it\n");
    git(&home, &["add", "other"]);
    let gate = patch(&home);
    assert!(home.card(&home.pending()).contains("proposes the reverse patch (gate)"));
    let proposal = approve(&home);
    gate.finish().expect(0, "committed commit ");
    assert_eq!(git(&home, &["rev-parse", "HEAD^{tree}"]), home.read("tree"));
    assert_eq!(git(&home, &["status", "--short"]), "M  other\n");
    assert_eq!(
        text(&home.show(&proposal)["outcome"]["handle"]["commit"]),
        git(&home, &["rev-parse", "HEAD"]).trim()
    );

    home.write("policy.yaml", "actions: {repo.patch: {mode: auto}}");
    let gate = home.spawn(&["recover", text(&proposal["id"])]);
    let recovery = approve(&home);
    gate.finish().expect(0, "committed");
    assert_eq!(
        (&recovery["earlier"]["id"], text(&recovery["earlier"]["relation"])),
        (&proposal["id"], "recovers")
    );
    assert_eq!(git(&home, &["rev-parse", "HEAD^{tree}"]), start);
    assert_eq!(git(&home, &["status", "--short"]), "M  other\n");
    assert_eq!(home.show(&proposal)["state"], "recovered");
    home.run(&["recover", text(&proposal["id"])]).expect(3, "undone by");
    home.run(&["audit", "show", text(&proposal["id"])])
        .expect(0, &format!("undid it, by {}", text(&recovery["id"])));
    home.run(&["stats", "--review"]).expect(0, text(&proposal["id"]));
}

#[test]
fn nothing_is_committed_if_it_is_rejected_or_the_base_moves() {
    let home = repository();
    let gate = patch(&home);
    reject(&home, &home.pending(), "no");
    gate.finish().expect(3, "rejected");
    for step in
        [&["commit", "-qm", "moved", "--allow-empty"][..], &["checkout", "-qb", "elsewhere"]]
    {
        let gate = patch(&home);
        home.pending();
        git(&home, step);
        approve(&home);
        gate.finish().expect(3, "stale");
    }
    assert_eq!(git(&home, &["log", "--all", "--format=%s"]), "moved\nstart\n");
    home.run(&["patch", "change.diff", "--repo", "repo", "--base", "HEAD~1"])
        .expect(2, "check that out");
    home.run_with(&["patch", "--repo", "repo"], "not a patch").expect(2, "does not apply");
}

#[test]
fn an_edited_patch_is_what_is_committed_and_local_work_stays() {
    let home = repository();
    home.write("repo/other", "mine\n");
    home.write("change.diff", git(&home, &["diff"]));
    let gate = patch(&home);
    edit_and_approve(&home, "/patch", home.read("change.diff").replace("+mine", "+theirs"));
    gate.finish().expect(0, "own version was kept of other");
    assert_eq!(
        [git(&home, &["show", "HEAD:other"]), home.read("repo/other")],
        ["theirs\n", "mine\n"]
    );
    assert_eq!(git(&home, &["status", "--short"]), " M other\n");
}

#[test]
fn an_ignored_file_is_not_overwritten() {
    let home = repository();
    home.write("repo/.git/info/exclude", "bin");
    home.write("repo/bin", "my only copy");
    let gate = patch(&home);
    approve(&home);
    gate.finish().expect(0, "own version was kept of bin");
    assert_eq!(home.read("repo/bin"), "my only copy");
}

#[test]
fn a_patch_of_the_work_trees_own_changes_leaves_it_clean() {
    let home = repository();
    home.write("repo/other", "staged\n");
    git(&home, &["add", "other"]);
    home.write("repo/other", "changed\n");
    home.write("repo/new *", "new\n");
    std::fs::remove_file(home.path("repo/gone")).unwrap();
    git(&home, &["add", "-N", "new *"]);
    home.write("change.diff", git(&home, &["diff", "HEAD"]));
    patch(&home).finish().expect(2, "other has a staged version");
    git(&home, &["reset", "-q", "other"]);
    let gate = patch(&home);
    let proposal = approve(&home);
    assert!(!gate.finish().expect(0, "").stdout.contains(';'));
    assert_eq!(git(&home, &["status", "--short"]), "");

    git(&home, &["checkout", "-qb", "elsewhere"]);
    home.run(&["recover", text(&proposal["id"])]).expect(2, "check that out first");
    git(&home, &["checkout", "-q", "-"]);
    let console = home.console(&["review", text(&proposal["id"]), "--plain"]);
    assert!(console.say("recover").contains("Its inverse is in the queue"));
    let recovery = approve(&home);
    home.wait_for_state(&proposal, "recovered");
    home.run(&["audit", "purge", text(&proposal["id"])])
        .expect(0, &format!("{} is linked", text(&recovery["id"])));
}

#[test]
fn the_console_proposes_a_recovery_from_its_history() {
    let home = repository();
    let gate = patch(&home);
    let proposal = approve(&home);
    gate.finish().expect(0, "");
    let console = home.console(&["review", text(&proposal["id"])]);
    console.wait_for("U Recover");
    console.send("U").wait_for("Its inverse is in the queue");
    approve(&home);
    console.wait_for("Status       recovered");
    assert_eq!(git(&home, &["diff", "HEAD~2"]), "");
}

#[test]
fn a_batch_reports_each_target_and_each_attempt_apart() {
    let home = Home::with_policy("actions: {demo.call: {mode: auto}}");
    let action = json!({"type": "demo.call", "params": {}, "target": {"ids": [1, "b", "c"]}, "recovery": {"mode": "compensate", "how": "refund"}});
    let proposal = home.propose(&json!({"action": action}));
    let id = text(&proposal["id"]);
    home.redeem(&proposal, &action).expect(0, "");
    let report = |options: &[&str], results: Value| {
        home.run_with(
            &[&["report", id, "--results", "-", "--status"], options].concat(),
            results.to_string(),
        )
    };
    report(&["failed"], json!([{"id": "z", "status": "failed"}]))
        .expect(2, "not one of its targets");
    report(&["failed", "--attempt"], json!([{"id": 1, "status": "committed"}, {"id": "b", "status": "failed", "detail": "row-locked"}])).expect(0, "executing");
    assert!(home.card(&proposal).contains("row-locked"));
    report(&["committed"], json!([{"id": "b", "status": "committed"}]))
        .expect(0, "2 committed, 0 failed, 1 unknown");
    assert_eq!(
        home.show(&proposal)["results"],
        json!([{"id": 1, "status": "committed"}, {"id": "b", "status": "committed"}])
    );
    home.run(&["audit", "show", id])
        .expect(0, "ended an attempt as failed (targets: 1 committed, 1 failed, 1 unknown)");
    home.run(&["recover", id])
        .expect(3, "has no inverse: none is known for demo.call. The agent said: \"refund\"");
    home.run(&["audit", "purge", id]).expect(0, "");
    assert!(!home.stored().contains("row-locked"));
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_plan_is_applied_once_from_a_private_copy_and_a_stale_one_is_refused() {
    let mut home = Home::new();
    home.variables.push(("CHECKPOINT_DISABLE", "1".into()));
    let tofu = |args: &[&str]| Background::start(home.program("tofu", args)).finish().expect(0, "");
    let plan = |version: &str, file: &str| {
        let provisioner =
            format!("provisioner \"local-exec\" {{\ncommand = \"echo {version} >> applied\"\n}}");
        home.write("main.tf", format!("resource \"terraform_data\" \"it\" {{\ntriggers_replace = \"{version}\"\n{provisioner}\n}}"));
        tofu(&["init"]);
        tofu(&["plan", "-out", file]);
    };
    plan("one", "saved");
    std::fs::copy(home.path("saved"), home.path("first")).unwrap();
    let gate = home.spawn(&["terraform", "saved"]);
    assert!(home.card(&home.pending()).contains("echo one"));
    plan("swapped", "saved");
    let proposal = approve(&home);
    gate.finish().expect(0, "the state went from empty to serial");
    home.run(&["recover", text(&proposal["id"])]).expect(3, "has no inverse");

    let gate = home.spawn(&["terraform", "first"]);
    approve(&home);
    gate.finish().expect(1, "Saved plan is stale");

    plan("two", "saved");
    let gate = home.spawn(&["terraform", "saved"]);
    home.pending();
    plan("other", "other");
    tofu(&["apply", "other"]);
    let proposal = approve(&home);
    gate.finish().expect(3, "/preconditions/state was");
    assert_eq!(
        (text(&home.show(&proposal)["state"]), &*home.read("applied")),
        ("stale", "one\nother\n")
    );
    home.run(&["terraform", "main.tf"]).expect(2, "cannot be read as a saved plan");
}
