//! Exports, checkpoints, seals, purges and looking back.

use age::secrecy::ExposeSecret as _;
use serde_json::{Value, json};

use crate::call;
use crate::support::{Home, Outcome, Terminal, text};

const SECRET: &str = "TESTVALUE";

/// Ten events: a proposal that is edited, run and reported, one that is rejected, and three pending.
pub fn with_history() -> (Home, Value) {
    let home = Home::with_policy("version: v7\nactions: {demo.call: {rollback: undo_it}}");
    let mut proposal = call(json!({"n": 5}));
    proposal["origin"] = json!({"agent": "billing", "requester": "user-17"});
    let edited = home.edit(&home.propose(&proposal), "/n=3").json();
    home.approve(&edited).expect(0, "");
    home.redeem(&edited, &edited["action"]).expect(0, "");
    home.run(&["report", text(&edited["id"]), "--status", "committed", "--detail", "receipt 77"])
        .expect(0, "");
    let others = home
        .run_with(
            &["propose", "-", "--json"],
            json!([1, 2, 3, 4].map(|n| call(json!({"n": n})))).to_string(),
        )
        .json_lines();
    home.run(&["reject", text(&others[0]["id"]), "--reason", "wrong_target"]).expect(0, "");
    (home, edited)
}

fn export(home: &Home, options: &[&str]) -> Vec<String> {
    home.run(&[&["audit", "export"], options].concat())
        .expect(0, "")
        .stdout
        .lines()
        .map(str::to_owned)
        .collect()
}

/// In a home with no queue, and a policy that would stop any other command.
fn verify(lines: &[String], files: &[(&str, &str)]) -> Outcome {
    let elsewhere = Home::with_policy("broken: [");
    elsewhere.write("export.jsonl", format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")));
    files.iter().for_each(|(option, content)| elsewhere.write(&option[2..], content));
    let options = files.iter().flat_map(|(option, _)| [*option, &option[2..]]);
    let outcome = elsewhere
        .run(&["audit", "verify", "export.jsonl"].into_iter().chain(options).collect::<Vec<_>>());
    assert!(!elsewhere.path("data").exists());
    outcome
}

fn new_key() -> (String, String) {
    let key = age::pq::Identity::generate();
    (key.to_string().expose_secret().to_owned(), key.to_public().to_string())
}

#[test]
fn any_change_to_an_export_names_the_first_bad_event_sealed_or_not() {
    let ((home, _), (_, recipient)) = (with_history(), new_key());
    for options in [&[][..], &["--seal", &recipient]] {
        let lines = export(&home, options);
        verify(&lines, &[]).expect(0, "The chain is whole: 10 events");
        home.run_with(&["audit", "verify", "-"], "").expect(1, "has no events");
        assert_eq!(lines.concat().contains("receipt 77"), options.is_empty());
        let changed = |change: &dyn Fn(&mut Vec<String>)| {
            let mut lines = lines.clone();
            change(&mut lines);
            verify(&lines, &[])
        };
        changed(&|lines| drop(lines.remove(3))).expect(1, "event 4 is missing");
        changed(&|lines| lines.swap(5, 6)).expect(1, "event 6 is missing or out of place");
        changed(&|lines| lines.insert(2, lines[1].clone()))
            .expect(1, "event 3 is missing or out of place");
        changed(&|lines| lines.insert(2, lines[1].replace("\"seq\":2", "\"seq\":3")))
            .expect(1, "event 3 was changed");
        changed(&|lines| lines[9].truncate(90)).expect(1, "event 10 is not a whole line");
        // Every field of the first event, which has a payload, and of the last, which carries any seal.
        for at in [0, 9] {
            let event: Value = serde_json::from_str(&lines[at]).unwrap();
            for (field, value) in event.as_object().unwrap() {
                let start = lines[at].find(&format!("\"{field}\":")).unwrap()
                    + field.len()
                    + 3
                    + if value.is_string() || value.is_object() { 3 } else { 0 };
                let other = if &lines[at][start..=start] == "5" { "6" } else { "5" };
                changed(&|lines| lines[at].replace_range(start..=start, other))
                    .expect(1, &format!("event {} ", at + 1));
            }
        }
    }
}

#[test]
fn contents_cannot_be_passed_off_as_purged_or_sealed() {
    let ((home, _), (_, recipient)) = (with_history(), new_key());
    let (mut lines, sealed) = (export(&home, &[]), export(&home, &["--seal", &recipient]));
    for (mark, why) in [
        ("erased", "no purge accounts for that"),
        ("sealed", "the message that holds its contents is missing"),
    ] {
        lines[2] = sealed[2].replace("sealed", mark);
        verify(&lines, &[]).expect(1, "event 3 ").expect(1, why);
    }
}

#[test]
fn a_checkpoint_shows_a_cut_tail_and_a_rebuilt_chain() {
    let ((home, _), (rebuilt, _), (_, recipient)) = (with_history(), with_history(), new_key());
    let checkpoint = home.run(&["audit", "checkpoint"]).expect(0, "").stdout;
    let against = [("--checkpoint", &*checkpoint)];
    verify(&export(&home, &[])[..9], &[]).expect(0, "a cut tail or a rebuilt chain would not show");
    verify(&export(&home, &[])[..9], &against).expect(1, "event 10 is missing: the checkpoint");
    verify(&[], &against).expect(1, "event 1 is missing");
    home.propose(&call(json!({})));
    for options in [&[][..], &["--seal", &recipient]] {
        verify(&export(&home, options), &against).expect(0, "It matches the checkpoint");
        verify(&export(&home, options)[..9], &against).expect(1, "missing");
        verify(&export(&rebuilt, options), &against)
            .expect(1, "rebuilt somewhere in events 1 to 10");
    }
    verify(
        &export(&home, &[])[..9],
        &[("--checkpoint", &checkpoint.replace("\"events\":10", "\"events\":9"))],
    )
    .expect(1, "signature does not hold");
    let stranger = std::fs::read_to_string(crate::support::data("keys/ci.pub")).unwrap();
    verify(&export(&home, &[]), &[against[0], ("--signer", &stranger)])
        .expect(1, "another key signed");
    rebuilt.write("checkpoint.json", &checkpoint);
    rebuilt.run(&["audit", "verify", "--checkpoint", "checkpoint.json"]).expect(1, "rebuilt");
}

#[test]
fn sealed_contents_open_with_their_key_only_and_a_long_export_is_followed_across_chunks() {
    let (home, (key, recipient)) = (Home::new(), new_key());
    let large = |n| call(json!({"n": n, "text": "x".repeat(if n == 300 { 600_000 } else { 900 })}));
    home.run_with(&["propose", "-"], Value::from_iter((0..700).map(large)).to_string())
        .expect(0, "");
    let (mut clear, sealed) = (export(&home, &[]), export(&home, &["--seal", &recipient]));
    verify(&sealed, &[("--identity", &key)]).expect(0, "700 are sealed, and match their hashes");
    verify(&sealed, &[("--identity", &new_key().0)])
        .expect(1, "event 256 carries sealed contents that this key does not open");
    assert!(
        !home
            .run(&["audit", "export", "--seal", &key])
            .expect(2, "public key")
            .stderr
            .contains(&key)
    );
    verify(&clear, &[]).expect(0, "700 events");
    [650, 400].into_iter().for_each(|at| clear[at] = clear[at].replacen("xx", "xy", 1));
    verify(&clear, &[]).expect(1, "event 401 was changed");
}

#[test]
fn a_purge_leaves_nothing_in_the_files_and_the_chain_whole() {
    let home = Home::new();
    let noise = |from: usize| {
        Value::from_iter((from..from + 300).map(|n| call(json!({"n": n})))).to_string()
    };
    home.run_with(&["propose", "-"], noise(0));
    let patch = format!(
        "--- a/{SECRET}\n+++ b/{SECRET}\n@@ -1 +1 @@\n-a\n+{}\n",
        format!("key = {SECRET} ").repeat(9000)
    );
    let leak = json!({"key": "k", "rationale": SECRET, "origin": {"run": "r"}, "action": {"type": "repo.patch", "params": {"patch": patch}}});
    let proposal = home.propose(&leak);
    let id = text(&proposal["id"]);
    // An open console keeps the write-ahead log from being folded in and removed.
    let console = home.console(&[]);
    console.wait_for("301 pending");
    home.run(&["audit", "purge", id]).expect(3, "reject or withdraw it first");
    home.run(&["reject", id, "--reason", "policy_conflict", "--message", SECRET, "--note", SECRET])
        .expect(0, "");
    let successor = home
        .propose(&json!({"key": "k", "action": {"type": "repo.patch", "params": {"patch": ""}}}));
    assert!(home.card(&successor).contains(SECRET));
    home.run_with(&["propose", "-"], noise(300));
    let checkpoint = home.run(&["audit", "checkpoint"]).stdout;
    assert!(home.stored().contains(SECRET));

    home.run(&["audit", "purge", id, "--why", "a key slipped in"]).expect(0, "Erased");
    assert!(!home.stored().contains(SECRET) && !home.card(&successor).contains(SECRET));
    let lines = export(&home, &[]);
    assert!(!lines.concat().contains(SECRET));
    verify(&lines, &[("--checkpoint", &checkpoint)])
        .expect(0, "The contents of 2 events were erased by logged purges");
    home.run(&["audit", "purge", id]).expect(0, "");
    home.run(&["audit", "verify"]).expect(0, "whole");
    let shown =
        home.run(&["audit", "show", id]).expect(0, "reviewer-1 rejected it (policy_conflict)");
    shown
        .expect(0, "erased its contents: \"a key slipped in\"")
        .expect(0, text(&proposal["digest"]));
    assert_eq!((&home.show(&proposal)["action"], home.list(&["--all"]).len()), (&Value::Null, 602));
    console.press("h", "> (erased)").wait_for("its contents were purged");
}

#[test]
fn retention_erases_what_has_ended_and_nothing_else() {
    let (home, _) = with_history();
    home.run(&["audit", "purge"]).expect(2, "set retention");
    home.run(&["audit", "purge", "--older-than", "1h"]).expect(0, "0 proposals");
    home.run(&["audit", "purge", "--older-than", "6m"]).expect(2, "like 90d, 6months");
    home.write("config.toml", "retention = \"6M\"");
    home.run(&["audit", "purge"]).expect(2, "like 90d, 6months");
    home.write("config.toml", "retention = \"1msec\"");
    let _console = home.console(&[]);
    crate::support::eventually("the contents gone", || {
        (!home.stored().contains("receipt 77")).then_some(())
    });
    let erased: Vec<_> =
        home.list(&["--all"]).iter().map(|proposal| proposal["action"].is_null()).collect();
    assert_eq!(erased, [false, false, false, true, true]);
    home.run(&["audit", "verify"]).expect(0, "erased by logged purges");
}

#[test]
fn show_gives_the_envelope_and_the_card_as_it_was_decided() {
    let (home, proposal) = with_history();
    home.write("policy.yaml", "actions: {demo.call: {mode: forbidden, effect: Other}}");
    let shown = home.run(&["audit", "show", text(&proposal["id"])]).expect(0, "").stdout;
    let words = crate::support::words(shown.as_bytes());
    let phrases = [
        "Call demo.call with n 3",
        "Actor propose/billing",
        "Requester user-17",
        &format!("{} (revision 2)", text(&proposal["digest"])),
        "Policy version v7",
        "Decision approved by reviewer-1",
        "Receipt committed: \"receipt 77\"",
        "Recovery undo_it",
        "edited it, from",
        "redeemed it",
        "The card as it was decided Policy has changed since",
        "n 5 → 3",
        "Because policy has a person review every demo.call",
        "If approved",
    ];
    phrases.iter().fold(0, |from, phrase| {
        from + words[from..].find(phrase).unwrap_or_else(|| panic!("no {phrase:?} in\n{shown}"))
    });
    assert!(!shown.contains("Blocked"));
    let events =
        home.run(&["audit", "show", text(&proposal["id"]), "--json"]).json()["events"].clone();
    let names: Vec<_> =
        events.as_array().unwrap().iter().map(|event| text(&event["event"])).collect();
    assert_eq!(names, ["proposed", "edited", "approved", "redeemed", "reported"]);
}

#[test]
fn a_second_look_is_another_persons_and_is_recorded_once_drawn() {
    let (mut home, proposal) = with_history();
    let id = text(&proposal["id"]);
    home.run(&["audit", "sample", "5"]).expect(0, "drew 0 of 0");
    home.run(&["audit", "verdict", id, "agree"]).expect(3, "another person's");
    home.variables.push(("USER", "reviewer-2".into()));
    home.run(&["audit", "sample", "5"])
        .expect(0, "Canonical action")
        .expect(0, "receipt 77")
        .expect(0, &format!("audit verdict {id}"));
    let mut sampling = Terminal::start(&home.command(&["audit", "sample", "5"]), 120, 100);
    sampling.hear("an empty line skips:");
    sampling.send("Disagree too many\r");
    assert_eq!(sampling.exit_code(), 0);
    home.run(&["audit", "show", id])
        .expect(0, "reviewer-2 took a second look, and DISAGREES: \"too many\"");
    home.run(&["audit", "sample", "5"]).expect(0, "drew 0 of 0");
}

#[test]
fn a_late_report_brings_no_contents_back() {
    let home = Home::with_policy("actions: {demo.call: {mode: auto}}");
    let proposal = home.propose(&call(json!({})));
    let id = text(&proposal["id"]);
    home.redeem(&proposal, &proposal["action"]).expect(0, "");
    home.run(&["report", id, "--status", "unknown"]).expect(0, "");
    home.run(&["audit", "purge", id]).expect(0, "Erased");
    home.run(&["report", id, "--status", "committed", "--detail", SECRET]).expect(0, "");
    assert!(home.show(&proposal)["state"] == "committed" && !home.stored().contains(SECRET));
}

#[test]
fn a_host_with_postgres_never_answers_from_an_unused_file() {
    let mut home = Home::new();
    home.variables.push(("YEANAY_DATABASE", "not a url".into()));
    for command in [&["audit", "verify"][..], &["stats"], &["runs"], &["retrospectives"]] {
        home.run(command).expect(2, "not a URL like postgres://");
    }
}

#[test]
fn an_empty_queue_is_neither_verified_nor_signed() {
    for command in ["verify", "checkpoint"] {
        assert_eq!(Home::new().run(&["audit", command]).expect(1, "has no events").stdout, "");
    }
}
