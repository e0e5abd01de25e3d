//! The hook, given events in the shapes that each agent documents.

use std::io::Write as _;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{approve, edit_and_approve, reject};
use crate::support::{Background, Home, Outcome, binary, text};

const READS: &str = "actions: {look: {mode: auto, card: shell.exec, commands: ['ls [-l|-a] ...', git status]}, \
                     wipe: {mode: forbidden, card: shell.exec, commands: ['shred ...']}, claude.WebFetch: {mode: auto}}";

fn event(home: &Home, name: &str, tool: &str, input: Value) -> Value {
    json!({"session_id": "s1", "cwd": home.path(""), "hook_event_name": name, "tool_name": tool, "tool_input": input, "tool_use_id": "t1", "new_field": 1})
}

fn start(home: &Home, args: &[&str], event: &Value) -> Background {
    let mut hook = home.spawn(&[&["hook"], args].concat());
    hook.child().stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
    hook
}

fn claude(home: &Home, tool: &str, input: Value) -> Background {
    start(home, &["claude"], &event(home, "PreToolUse", tool, input))
}

#[track_caller]
fn answer(hook: Background) -> Value {
    hook.finish().expect(0, "").json()["hookSpecificOutput"].take()
}

#[track_caller]
fn expect_denial(hook: Background, words: &str) {
    let answer = answer(hook);
    assert!(
        answer["permissionDecision"] == "deny"
            && text(&answer["permissionDecisionReason"]).contains(words),
        "{answer}"
    );
}

#[track_caller]
fn expect_silence(hook: Background) {
    assert_eq!(hook.finish().expect(0, "").stdout, "");
}

#[track_caller]
fn expect_block(outcome: Outcome, words: &str) {
    assert_eq!(outcome.expect(2, words).stdout, "");
}

#[test]
fn a_command_is_allowed_edited_or_denied_with_its_whole_input() {
    let home = Home::new();
    let input =
        json!({"command": "make deploy", "timeout": 5000, "dangerouslyDisableSandbox": true});
    let hook = claude(&home, "Bash", input.clone());
    let card = home.card(&home.pending());
    for words in [
        "Run make deploy",
        "timeout",
        "5000",
        "outside the agent's sandbox",
        "the hook lets the agent run this",
    ] {
        assert!(card.contains(words), "{card}");
    }
    home.edit(&home.pending(), "/timeout=1").expect(2, "only /command can");
    let proposal = approve(&home);
    assert_eq!(answer(hook), json!({"hookEventName": "PreToolUse", "permissionDecision": "allow"}));
    assert_eq!(home.show(&proposal)["state"], "executing");
    expect_silence(start(
        &home,
        &["claude"],
        &event(&home, "PostToolUseFailure", "Bash", input.clone()),
    ));
    assert_eq!(home.show(&proposal)["state"], "failed");

    let hook = claude(&home, "Bash", input.clone());
    edit_and_approve(&home, "/command", "make plan");
    let allowed = answer(hook);
    assert_eq!(
        allowed["updatedInput"],
        json!({"command": "make plan", "timeout": 5000, "dangerouslyDisableSandbox": true})
    );
    assert!(text(&allowed["additionalContext"]).ends_with("make plan"));

    let hook = claude(&home, "Bash", input);
    home.run(&[
        "reject",
        text(&home.pending()["id"]),
        "--reason",
        "unsafe_timing",
        "--message",
        "after 5",
        "--note",
        "private",
    ])
    .expect(0, "");
    let denied = answer(hook).to_string();
    assert!(
        denied.contains("unsafe_timing: after 5")
            && denied.contains("Nothing ran")
            && !denied.contains("private"),
        "{denied}"
    );
}

#[test]
fn a_file_that_changes_while_its_edit_waits_is_stale_and_shows_both_hashes() {
    let home = Home::new();
    home.write("a.txt", "one\ntwo\n");
    let hook = claude(
        &home,
        "Edit",
        json!({"file_path": home.path("a.txt"), "old_string": "two", "new_string": "2"}),
    );
    let proposal = home.pending();
    assert_eq!(
        proposal["action"]["params"],
        json!({"path": home.path("a.txt"), "before": "one\ntwo\n", "after": "one\n2\n"})
    );
    home.write("a.txt", "one\ntwo\nthree\n");
    approve(&home);
    expect_denial(hook, "stale");
    let stale = home.show(&proposal);
    let difference = &stale["outcome"]["differences"][0];
    assert_eq!(stale["state"], "stale");
    assert!(
        ["approved", "presented"].iter().all(|side| text(&difference[side]).contains("sha256:"))
            && difference["approved"] != difference["presented"]
    );
}

#[test]
fn a_link_shows_where_it_leads_and_may_not_be_turned() {
    let home = Home::new();
    std::os::unix::fs::symlink("first", home.path("link")).unwrap();
    let hook = claude(&home, "Write", json!({"file_path": home.path("link"), "content": "x"}));
    assert_eq!(home.pending()["action"]["params"]["path"], json!(home.path("first")));
    std::fs::remove_file(home.path("link")).unwrap();
    std::os::unix::fs::symlink("second", home.path("link")).unwrap();
    approve(&home);
    expect_denial(hook, "stale");
}

#[test]
fn an_edit_that_cannot_be_shown_exactly_is_denied_with_no_card() {
    let home = Home::new();
    home.write("a.txt", "x x\n");
    for (old, words) in
        [("y", "is not in it exactly"), ("x", "more than once"), ("", "names no place")]
    {
        expect_denial(
            claude(
                &home,
                "Edit",
                json!({"file_path": home.path("a.txt"), "old_string": old, "new_string": "z"}),
            ),
            words,
        );
    }
    expect_denial(
        claude(&home, "Write", json!({"file_path": "~/a.txt", "content": ""})),
        "absolute path",
    );
    expect_denial(claude(&home, "Bash", json!({"command": "ls", "cwd": "/"})), "would misread");
    assert_eq!(home.list(&["--all"]), [] as [Value; 0]);
}

#[test]
fn a_write_is_confirmed_against_the_disk_and_can_be_recovered() {
    let home = Home::new();
    for (written, state) in [("other\n", "unknown"), ("new\n", "committed")] {
        home.write("a.txt", "old\n");
        let input = json!({"file_path": home.path("a.txt"), "edits": [{"old_string": "old", "new_string": "mid"}, {"old_string": "mid", "new_string": "end"}]});
        let hook = claude(&home, "MultiEdit", input.clone());
        assert_eq!(home.pending()["action"]["params"]["after"], "end\n");
        let proposal = edit_and_approve(&home, "/after", "new\n");
        assert_eq!(
            answer(hook)["updatedInput"]["edits"],
            json!([{"old_string": "old\n", "new_string": "new\n"}])
        );
        home.write("a.txt", written);
        expect_silence(start(&home, &["claude"], &event(&home, "PostToolUse", "MultiEdit", input)));
        assert_eq!(home.show(&proposal)["state"], state);
    }
    let id = text(&home.list(&["--all"])[0]["id"]).to_owned();
    home.write("a.txt", "newer\n");
    home.run(&["recover", &id]).expect(3, "has changed since");
    home.write("a.txt", "new\n");
    let recovery = home.spawn(&["recover", &id]);
    approve(&home);
    recovery.finish().expect(0, "committed");
    assert_eq!(home.read("a.txt"), "old\n");
}

#[test]
fn auto_passes_only_plain_listed_commands_and_never_lifts_the_prompt() {
    let home = Home::with_policy(READS);
    expect_silence(claude(&home, "Read", json!({"file_path": "/etc/hostname"})));
    assert!(!home.path("data").exists());
    expect_silence(claude(&home, "WebFetch", json!({"url": "https://example.com"})));
    for command in ["ls", "ls -l -a src 'a b'", "ls && git status"] {
        expect_silence(claude(&home, "Bash", json!({"command": command})));
    }
    assert_eq!(
        home.list(&["--all"])
            .iter()
            .filter(|proposal| proposal["state"] == "executing"
                && proposal["decision"]["by"] == "policy")
            .count(),
        4
    );
    for command in [
        "ls -R",
        "ls src -R",
        "ls > x",
        "X=1 ls",
        "ls $HOME",
        "ls *",
        "ls; rm x",
        "git status --x",
        "ls `rm x`",
    ] {
        let hook = claude(&home, "Bash", json!({"command": command}));
        assert_eq!(home.pending()["action"]["type"], "shell.exec", "{command}");
        reject(&home, &home.pending(), "no");
        expect_denial(hook, "rejected");
    }
    for command in ["ls && shred x", "/bin/shred -u $X 2>&1", "sudo sh -c 'shred x'"] {
        expect_denial(claude(&home, "Bash", json!({ "command": command })), "wipe is forbidden");
    }
    home.run(&["audit", "verify"]).expect(0, "");
}

#[test]
fn calls_that_would_change_the_gate_or_decide_are_refused() {
    let home = Home::with_policy(
        "actions: {shell.exec: {mode: auto}, file.write: {mode: auto}, 'mcp.*': {mode: auto}}",
    );
    home.write("project/.claude/settings.json", "{}");
    std::os::unix::fs::symlink("policy.yaml", home.path("link")).unwrap();
    let own = binary().display().to_string();
    // The home, as named from the folder above it.
    let above = format!("'{}'", home.path("").file_name().unwrap().display());
    for command in [
        "yeanay approve x --digest y",
        "script -qc 'sudo /bin/yeanay reject x' /dev/null",
        "yeanay",
        "yeanay hook uninstall claude",
        "yeanay audit purge x",
        "echo > policy.yaml",
        "cd data && rm queue.db",
        "(cd /tmp) && cd project && cd -P .claude && rm settings.json",
        "cd /tmp; cd; rm policy.yaml",
        "cd project; (cd /tmp); cd .claude; rm settings.json",
        "cd project; (cd /tmp); cd ../data; rm queue.db",
        &format!("(cd /usr/bin); cd ..; rm {above}/policy.yaml"),
        &format!("cd missing/deeper; cd ..; rm {above}/policy.yaml"),
        "sed -i s/a/b/ ~/policy.yaml",
        "tee $YEANAY_HOME/config.toml",
        "rm -rf project/.claude",
        "cp x link",
        "sed -n -i 1p policy.yaml",
        "git diff --output=policy.yaml",
        "tmux new -d yeanay",
        "cp elsewhere/policy.yaml .",
        "yeanay run -- yeanay approve x",
        "python3 -c \"open('.codex/hooks.json', 'w')\"",
        &format!("rm '{own}'"),
    ] {
        println!("{command}");
        expect_denial(claude(&home, "Bash", json!({"command": command})), "refused");
    }
    for path in [
        "policy.yaml",
        "link",
        "data/x",
        "project/../config.toml",
        "project/.claude/settings.local.json",
    ] {
        expect_denial(
            claude(&home, "Write", json!({"file_path": home.path(path), "content": ""})),
            "a person must do that",
        );
    }
    expect_denial(
        claude(
            &home,
            "mcp__fs__move_file",
            json!({"source": "x", "destination": home.path("policy.yaml")}),
        ),
        "a person must do that",
    );
    for command in [
        "cat policy.yaml",
        "rg -i x policy.yaml",
        "git diff .claude/settings.json",
        "sed -n 1p policy.yaml",
        "tmux new -s yeanay",
        "yeanay list --json",
        "yeanay approve --help",
        "rm -rf project/build",
        "mv x project",
        &format!("cd project && make && cd .. && rm -rf {above}"),
        &format!("timeout 5 '{own}' list"),
    ] {
        expect_silence(claude(&home, "Bash", json!({"command": command})));
    }
}

#[test]
fn every_failure_blocks() {
    let home = Home::new();
    for (agent, before, other) in [
        ("claude", "PreToolUse", "BeforeTool"),
        ("codex", "PreToolUse", "BeforeTool"),
        ("gemini", "BeforeTool", "PreToolUse"),
    ] {
        let call = |name| event(&home, name, "Some", json!({})).to_string();
        for input in ["", "{", "[]", "{}", &call(other)] {
            expect_block(home.run_with(&["hook", agent], input), "not a hook event");
        }
        expect_block(
            home.run_with(&["hook", agent, "--config", ".", "--data", "/dev/null/x"], call(before)),
            "not run",
        );
        expect_block(home.run_with(&["hook", agent, "--wait", "soon"], call(before)), "--wait");
        let expired = home
            .run_with(&["hook", agent, "--wait", "100ms"], call(before))
            .expect(0, "Nothing ran")
            .json();
        assert_eq!(
            expired.get("decision").unwrap_or(&expired["hookSpecificOutput"]["permissionDecision"]),
            "deny"
        );
    }
    // Its input never ends.
    let mut stuck = home.spawn(&["hook", "claude", "--wait", "1ms"]);
    let _input = stuck.child().stdin.take();
    expect_block(stuck.finish(), "no answer in time");
}

#[test]
fn the_proposal_is_withdrawn_when_the_agent_goes_away() {
    let home = Home::new();
    for why in ["the agent went away", "the agent stopped its hook", "the waiting process ended"] {
        let mut hook = claude(&home, "Bash", json!({"command": "make"}));
        let proposal = home.pending();
        match why {
            "the agent went away" => drop(hook.child().stdout.take()),
            "the agent stopped its hook" => hook.signal(Signal::TERM),
            _ => hook.signal(Signal::KILL),
        }
        assert_eq!(home.wait_for_state(&proposal, "withdrawn")["outcome"]["why"], why);
    }
}

#[test]
fn a_codex_patch_of_several_files_is_one_diff_and_its_edit_goes_back_as_text() {
    let home = Home::new();
    home.write("a.txt", "one\ntwo");
    home.write("b.txt", "gone\n");
    let patch = "*** Begin Patch\n*** Update File: a.txt\n*** Move to: c.txt\n-one\n+1\n*** Delete File: b.txt\n*** Add File: d.txt\n+new\n*** End Patch";
    let hook = start(
        &home,
        &["codex"],
        &event(&home, "PreToolUse", "apply_patch", json!({"command": patch})),
    );
    let proposal = home.pending();
    let diff = text(&proposal["action"]["params"]["patch"]);
    assert_eq!(proposal["action"]["preconditions"].as_object().unwrap().len(), 4);
    assert!(!home.card(&proposal).contains("ot analysed"));
    edit_and_approve(&home, "/patch", diff.replace("+new", "+newer"));
    expect_denial(hook, "+newer");
    assert_eq!(home.show(&proposal)["state"], "withdrawn");

    home.write("shown.diff", diff);
    home.git(&["apply", "shown.diff"]);
    assert_eq!([home.read("c.txt"), home.read("d.txt")], ["1\ntwo\n", "new\n"]);
    assert!(!home.path("a.txt").exists() && !home.path("b.txt").exists());
}

#[test]
fn a_deleted_file_comes_back_with_its_mode() {
    use std::os::unix::fs::PermissionsExt as _;
    let home = Home::with_policy("actions: {file.write: {mode: auto}}");
    home.write("key", "secret");
    std::fs::set_permissions(home.path("key"), std::fs::Permissions::from_mode(0o750)).unwrap();
    let input = json!({"command": "*** Begin Patch\n*** Delete File: key\n*** End Patch"});
    expect_silence(start(
        &home,
        &["codex"],
        &event(&home, "PreToolUse", "apply_patch", input.clone()),
    ));
    std::fs::remove_file(home.path("key")).unwrap();
    expect_silence(start(&home, &["codex"], &event(&home, "PostToolUse", "apply_patch", input)));
    let recovery = home.spawn(&["recover", text(&home.list(&["--all"])[0]["id"])]);
    approve(&home);
    recovery.finish().expect(0, "");
    assert_eq!(
        (&*home.read("key"), home.path("key").metadata().unwrap().permissions().mode() & 0o777),
        ("secret", 0o750)
    );
}

#[test]
fn odd_output_of_a_tool_never_reads_as_a_blocked_call() {
    let home = Home::with_policy(READS);
    for (agent, state) in [("claude", "committed"), ("codex", "unknown")] {
        let event = |name| event(&home, name, "Bash", json!({"command": "ls"}));
        expect_silence(start(&home, &[agent], &event("PreToolUse")));
        let after = event("PostToolUse").to_string().replacen(
            '{',
            r#"{"tool_response": ["\ud83d", 1e999],"#,
            1,
        );
        home.run_with(&["hook", agent], after).expect(0, "");
        assert_eq!(home.list(&["--all"])[0]["state"], state);
    }
}

#[test]
fn the_old_lines_of_a_file_of_secrets_are_never_stored() {
    let home = Home::new();
    home.write(".env", "KEY=TESTSECRET\nPORT=1\n");
    let input =
        json!({"file_path": home.path(".env"), "old_string": "PORT=1", "new_string": "PORT=2"});
    let (hook, proposal) = (claude(&home, "Edit", input.clone()), home.pending());
    let card = home.card(&proposal);
    assert!(
        card.contains("KEY=(line 1 withheld)")
            && card.contains("PORT=2")
            && card.contains("may hold secrets"),
        "{card}"
    );
    home.edit(&proposal, r#"/after="x""#).expect(2, "cannot be edited");
    approve(&home);
    assert_eq!(answer(hook)["permissionDecision"], "allow");
    home.write(".env", "KEY=TESTSECRET\nPORT=2\n");
    expect_silence(start(&home, &["claude"], &event(&home, "PostToolUse", "Edit", input)));
    assert_eq!(home.show(&proposal)["state"], "committed");
    home.run(&["recover", text(&proposal["id"])]).expect(3, "its old content was not stored");
    assert!(!home.stored().contains("TESTSECRET"));
}

#[test]
fn no_other_way_to_change_a_file_of_secrets_stores_them() {
    let home = Home::new();
    home.write(".env", "KEY=TESTSECRET\n");
    home.write("notes", "old\n");
    let in_part =
        json!({"file_path": home.path(".env"), "old_string": "KEY=", "new_string": "KEY2="});
    expect_denial(claude(&home, "Edit", in_part), "replace whole lines");
    let patch =
        "*** Begin Patch\n*** Update File: .env\n*** Move to: notes\n@@\n+A=1\n*** End Patch";
    let moving = event(&home, "PreToolUse", "apply_patch", json!({"command": patch}));
    expect_denial(start(&home, &["codex"], &moving), "may hold secrets");
    assert!(!home.stored().contains("TESTSECRET"));
}

#[test]
fn undoing_the_removal_of_a_file_of_secrets_does_not_write_placeholders() {
    let home = Home::new();
    let input = json!({"file_path": home.path(".env"), "content": "KEY=1\n"});
    let hook = claude(&home, "Write", input.clone());
    let written = approve(&home);
    answer(hook);
    home.write(".env", "KEY=1\n");
    expect_silence(start(&home, &["claude"], &event(&home, "PostToolUse", "Write", input)));
    let recovery = home.spawn(&["recover", text(&written["id"])]);
    let removed = approve(&home);
    recovery.finish().expect(0, "");
    home.run(&["recover", text(&removed["id"])]).expect(3, "its old content was not stored");
    assert!(!home.path(".env").exists());
}

#[test]
fn a_script_that_changes_while_its_card_waits_is_denied() {
    let home = Home::new();
    // At first there is no such file.
    for command in [
        "python3 jobs/a.py --all",
        "cd jobs && python3 a.py",
        "python3 ~/jobs/a.py",
        "(cd data && ls) && (cd jobs && ./a.py)",
        "cd jobs; cd missing; cd .; ./a.py",
    ] {
        let hook = claude(&home, "Bash", json!({"command": command}));
        home.pending();
        home.write("jobs/a.py", command);
        approve(&home);
        expect_denial(hook, "stale");
    }
}
