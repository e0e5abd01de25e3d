//! What `propose` makes of good, awkward and bad input.

use std::io::{BufRead as _, BufReader, Write as _};

use serde_json::{Value, json};

use crate::call;
use crate::support::{Background, Home, data};

#[test]
fn the_examples_load_as_they_are_and_however_they_are_saved() {
    let lines = std::fs::read_to_string(data("proposals.jsonl")).unwrap();
    let array: Value =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    let results = [
        lines.clone(),
        format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n")),
        format!("{array:#}"),
        array.to_string(),
    ]
    .map(|input| {
        let answers = Home::with_example_policy()
            .run_with(&["propose", "-", "--json"], input)
            .expect(3, "")
            .json_lines();
        answers
            .iter()
            .map(|answer| (answer["state"].clone(), answer["digest"].clone()))
            .collect::<Vec<_>>()
    });
    assert!(
        results[0].iter().map(|(state, _)| state).eq(["pending"; 6].iter().chain(&["refused"]))
    );
    assert!(results.iter().all(|result| *result == results[0]));
}

#[test]
fn a_bad_line_is_named_and_the_others_are_kept() {
    let home = Home::new();
    let good = call(json!({})).to_string();
    let bad = [
        r#"{"action":{"type":"t","params":{"a":1,"a":2}}}"#,
        r#"{"action":{"params":{}}}"#,
        r#"{"action":{"type":"t","params":{"n":18446744073709551616}}}"#,
    ];
    home.write("in.jsonl", [&[&*good], &bad[..], &[&*good]].concat().join("\n"));
    let outcome = (home
        .run(&["propose", "in.jsonl"])
        .expect(2, "in.jsonl, line 2, column 41: the key \"a\" appears twice"))
    .expect(2, "in.jsonl, line 3: action.type is missing")
    .expect(2, "in.jsonl, line 4, column 37: 18446744073709551616 would lose digits");
    assert_eq!(outcome.stdout.lines().count(), 5);
    assert_eq!(home.list(&[]).len(), 2);
}

#[test]
fn a_missing_required_field_is_refused_by_name() {
    let home = Home::with_example_policy();
    for (action, name) in [
        (
            json!({"type": "payment.refund", "params": {"order": "1", "amount": 5}}),
            "order_version is required",
        ),
        (
            json!({"type": "payment.refund", "params": {"order": "1"}}),
            "\"amount\" is a required property",
        ),
        (
            json!({"type": "shell.exec", "params": {"cwd": "/"}}),
            "params.argv or params.command is missing",
        ),
    ] {
        home.run_with(&["propose", "-"], json!({"action": action}).to_string()).expect(3, name);
        let refused = home.list(&["--all"]).remove(0);
        home.approve(&refused).expect(3, "refused by policy");
        home.redeem(&refused, &action).expect(3, name);
    }
}

#[test]
fn an_endless_proposal_is_refused_at_the_limit() {
    let home = Home::new();
    let mut process = home.spawn(&["propose", "-"]);
    let mut stdin = process.child().stdin.take().unwrap();
    stdin.write_all(br#"{"rationale":""#).unwrap();
    let written = std::iter::repeat_with(|| stdin.write_all(&[b'x'; 1 << 20]))
        .take(200)
        .take_while(Result::is_ok)
        .count();
    assert!(written <= 66, "{written} MiB were read");
    process.finish().expect(2, "at most 64 MiB");
}

#[test]
fn a_pipe_is_answered_line_by_line() {
    let home = Home::new();
    let mut process = home.spawn(&["propose", "-"]);
    let (mut stdin, stdout) =
        (process.child().stdin.take().unwrap(), process.child().stdout.take().unwrap());
    let mut answers = BufReader::new(stdout).lines();
    for n in 0..3 {
        writeln!(stdin, "{}", call(json!({"n": n}))).unwrap();
        assert!(answers.next().unwrap().unwrap().contains(" pending sha256:"));
    }
}

#[test]
fn agent_text_cannot_command_the_terminal_through_any_output() {
    let home = Home::new();
    let hostile = "a\x1b[2J\u{9b}b\u{202e}c";
    let proposal = home.propose(&json!({"action": {"type": "shell.exec", "params": {"command": hostile}}, "rationale": hostile}));
    assert_eq!(proposal["action"]["params"]["command"], hostile);
    let bad = home.run_with(&["propose", "-"], json!({hostile: 1}).to_string());
    for output in [
        home.card(&proposal),
        home.run(&["list"]).stdout,
        home.run(&["list", "--json"]).stdout,
        bad.stderr,
    ] {
        assert!(
            output.contains("[2J") && !output.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{output:?}"
        );
    }
}

#[test]
fn a_configured_server_never_falls_back_to_the_local_queue() {
    let home = Home::with_policy("actions: {shell.exec: {mode: auto}}");
    let mut command = home.command(&["run", "--", "touch", "ran"]);
    command.env("YEANAY_URL", "http://127.0.0.1:1");
    Background::start(command).finish().expect(125, "there is no token for it");
    assert!(!home.path("ran").exists());
}

#[test]
fn each_limit_is_refused_within_a_memory_cap_even_on_endless_input() {
    let home = Home::new();
    home.git(&["init", "-q"]);
    let ids: Vec<_> = (0..=100_000).collect();
    home.write(
        "targets",
        json!({"action": {"type": "t", "params": {}, "target": {"ids": ids}}}).to_string(),
    );
    let (text, nested) =
        ("(printf '{\"a\":\"'; tr '\\0' a </dev/zero)", "(yes '{\"a\":' | head -n 999999)");
    for (input, command, words) in [
        (text, "propose -", "64 MiB"),
        (text, "policy explain -", "64 MiB"),
        (text, "redeem abc -", "64 MiB"),
        (text, "patch -m a", "64 MiB"),
        (text, "hook codex", "64 MiB"),
        (nested, "propose -", "64"),
        ("cat targets", "propose -", "100"),
    ] {
        let script = format!("ulimit -d 400000; {input} | \"$0\" {command}");
        let capped =
            home.program("sh", &["-c", &script, crate::support::binary().to_str().unwrap()]);
        crate::support::Background::start(capped).finish().expect(2, words);
    }
}
