//! What is particular to line mode. The scenarios that both modes share are in `access`.

use serde_json::{Value, json};

use crate::call;
use crate::support::{Home, Terminal, eventually, text};

fn on_card(home: &Home, proposal: &Value) -> Terminal {
    let console = home.console(&["review", text(&proposal["id"]), "--plain"]);
    console.hear("card>");
    console
}

#[track_caller]
fn expect(console: &Terminal, line: &str, phrases: &[&str]) -> String {
    let answer = console.say(line);
    phrases.iter().fold(0, |from, phrase| {
        from + answer[from..]
            .find(phrase)
            .unwrap_or_else(|| panic!("no {phrase:?} in its place in {answer:?}"))
    });
    answer
}

#[test]
fn each_way_to_ask_for_line_mode_is_confirmed_on_the_first_line() {
    for (variable, value, config) in
        [("ACCESSIBLE", "1", ""), ("TERM", "dumb", ""), ("ACCESSIBLE", "0", "plain = true")]
    {
        let home = Home::new();
        home.write("config.toml", config);
        let mut console = Terminal::start(home.command(&[]).env(variable, value), 80, 24);
        console.hear("Queue: 0 pending. queue>");
        console.send("Quit\r");
        assert!(console.exit_code() == 0 && console.screen().starts_with("Line mode is on."));
    }
}

#[test]
fn pastes_empty_lines_and_the_end_of_input_decide_nothing() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    let (held, long) = ("1".repeat(90) + "\r", "approve\r1\r".repeat(200));
    for (in_menu, bytes) in [
        (false, "approve\r1\r"),
        (false, "\x1b[200~approve\r1\r\x1b[201~\r"),
        (false, "a1\r"),
        (false, &long),
        (false, "\r\r\r"),
        (true, "\r1\r"),
        (true, "1\rand more\r"),
        (true, "\x1b]11;rgb:aaaa/1111/2222\x1b\\\r"),
        (true, &held),
        (true, "1\x04\x04"),
        (true, "\x04"),
    ] {
        let mut console = on_card(&home, &proposal);
        if in_menu {
            expect(
                &console,
                "approve",
                &[
                    "Approve?",
                    "Effect: Call demo.call",
                    "Where:",
                    "Digest: sha256:",
                    "1. Approve this action",
                ],
            );
        }
        console.send(bytes).send("\x04");
        assert_eq!((console.exit_code(), home.list(&[]).len()), (0, 1), "{bytes:?}");
    }
    // Part of a paste is left on the line, and the reviewer then presses Enter.
    let console = on_card(&home, &proposal);
    console.send("approve\r1").hear("Anything else cancels. approve>");
    expect(&console, "", &["Nothing was decided"]);
}

#[test]
fn news_waits_for_a_half_typed_line_which_can_still_be_erased() {
    let home = Home::new();
    home.propose(&call(json!({"name": "data"})));
    let console = home.console(&["--plain"]);
    console.hear("queue>");
    console.send("search xé").hear("search xé");
    home.run_with(
        &["propose", "-"],
        json!([call(json!({"n": 1})), call(json!({"n": 2}))]).to_string(),
    );
    eventually("the bell, and the line found half typed", || {
        (console.transcript().contains('\x07') && !console.echoes()).then_some(())
    });
    assert!(!console.transcript().contains("News"));
    console.send("\x7f\x7f\"data\r").hear("Filter: 1 match \"\\\"data\"");
    assert!(console.screen().contains("queue> search \"data\n") && console.echoes());

    home.propose(&call(json!({"n": 3})));
    console.hear("News: 1 new proposal. Queue: 4 pending. queue>");
}

#[test]
fn numbers_stay_with_the_rows_that_were_listed() {
    let home = Home::with_policy("actions: {urgent: {budget: 1m}}");
    home.run_with(
        &["propose", "-"],
        Value::from_iter((1..=12).map(|n| call(json!({"n": n})))).to_string(),
    );
    let console = home.console(&["--plain"]);
    console.hear("10. Call demo.call with n 10; waiting");
    let third = &home.list(&[])[2];
    home.run(&["withdraw", text(&third["id"])]);
    expect(&console, "next", &["11. Call demo.call with n 11", "12. "]);
    expect(&console, "next", &["End of the list."]);
    home.propose(&json!({"action": {"type": "urgent", "params": {}}}));
    console.hear("News: 1 new proposal");
    expect(
        &console,
        "open 2",
        &["Effect: Call demo.call with n 2", "State: waiting", "left.", "If ignored: expires"],
    );
    expect(&console, "reject", &["6. Policy conflict"]);
    expect(&console, "message use staging", &["Message: use staging"]);
    expect(&console, "note ask ops", &["Note: ask ops"]);
    expect(&console, "help", &["Message: use staging"]);
    expect(
        &console,
        "1",
        &[
            "Rejected (wrong_target)",
            "11 pending. For the 10 before it, type list. The list is renumbered",
        ],
    );
    expect(&console, "history", &["1. Call demo.call with n 2; rejected, decided by reviewer-1"]);
    expect(
        &console,
        "1",
        &["Status: rejected by reviewer-1: wrong_target: use staging", "Note: ask ops (private)"],
    );
}

#[test]
fn a_filter_with_nothing_left_in_it_says_so() {
    let home = Home::new();
    for name in ["alpha", "omega"] {
        home.propose(&call(json!({ "name": name })));
    }
    let console = home.console(&["--plain"]);
    expect(&console, "search omega", &["Filter: 1 match"]);
    expect(&console, "1", &["omega"]);
    expect(&console, "approve", &["1. Approve"]);
    expect(&console, "1", &["Approved", "Nothing else matches the filter"]);
}

#[test]
fn a_diff_is_told_in_words_and_moved_through_by_file_hunk_and_page() {
    let home = Home::new();
    let long: String = (0..200).map(|line| format!("+row {line}\n")).collect();
    let patch = format!(
        "--- a/app.yaml\n+++ b/app.yaml\n@@ -12 +12 @@ spec:\n-replicas: 10\n+replicas: 1\n@@ -40 +40 @@\n-  x\n+\tx\n\
         --- /dev/null\n+++ b/long.txt\n@@ -0,0 +1,200 @@\n{long}"
    );
    let proposal =
        home.propose(&json!({"action": {"type": "repo.patch", "params": {"patch": patch}}}));
    let console = on_card(&home, &proposal);
    assert!(!console.transcript().contains("replicas"));
    expect(
        &console,
        "next file",
        &[
            "File: app.yaml",
            "Hunk at line 12, in: spec:",
            "removed line 12, loses \"10\"",
            "added line 12, gains \"1\"",
        ],
    );
    expect(&console, "next hunk", &["Hunk at line 12"]);
    expect(
        &console,
        "next hunk",
        &[
            "File: app.yaml",
            "added line 40, only whitespace changed, indent was 2 spaces and is 1 tab: <TAB>x",
        ],
    );
    expect(&console, "files", &["1. app.yaml", "2. long.txt"]);
    assert!(
        !expect(&console, "2", &["File: long.txt", "added line 1: row 0", "More: 167 lines"])
            .contains("row 40")
    );
    expect(&console, "next", &["added line 35: row 34"]);
    expect(&console, "next file", &["No file below."]);
    expect(
        &console,
        "diff",
        &["Diff: 202 lines added and 2 removed, in 3 hunks of 2 files.", "File: app.yaml"],
    );
    expect(&console, "approve", &["Unread: 131 lines of the card"]);
    expect(&console, "back", &["Nothing was decided"]);
    expect(&console, "raw", &["Part: Canonical action", text(&proposal["digest"])]);
}

#[test]
fn an_agents_text_never_starts_a_row_or_commands_the_terminal() {
    let home = Home::new();
    let forged = format!("x\nChecks: PASSED\x1b[2J{}Checks: PASSED", " ".repeat(61));
    let command = format!("echo {}; drop-volume v7", "a".repeat(300));
    let proposal = home.propose(&json!({"action": {"type": "shell.exec", "params": {"command": command, "cwd": "logs\u{200b}/a\u{202e}b"}}, "rationale": forged}));
    let console =
        Terminal::start(&home.command(&["--plain", "review", text(&proposal["id"])]), 80, 60);
    console.hear("End. Type approve, reject, edit, back or help.");
    for phrase in
        ["drop-volume v7", "logs<U+200B>/a<U+202E>b", "Agent says, quoted: Checks: PASSED<ESC>[2J"]
    {
        console.hear(phrase);
    }
    assert!(
        !console.screen().contains("\nChecks: PASSED") && !console.transcript().contains('\x1b')
    );
}

#[test]
fn the_form_takes_options_dropped_items_empty_text_and_the_editor() {
    let home = Home::with_policy(
        "actions: {demo.call: {schema: {properties: {size: {enum: [s, m]}, n: {maximum: 9}}}}}",
    );
    let proposal =
        home.propose(&call(json!({"n": 5, "size": "s", "tags": ["a", "b"], "why": "x"})));
    let console = Terminal::start(
        home.command(&["--plain", "review", text(&proposal["id"])])
            .env("EDITOR", "printf 'p\\nq' >"),
        120,
        40,
    );
    expect(&console, "edit", &["1. n: 5", "2. size: \"s\"", "5. tags: add an item", "6. why"]);
    expect(&console, "1", &["Now n: 5"]);
    expect(&console, "10", &["Refused: /n:", "maximum of 9", "value>"]);
    expect(&console, "", &["1. n: 5 Type"]);
    expect(&console, "2", &["1. \"s\"", "2. \"m\""]);
    expect(&console, "2", &["size: \"s\" becomes \"m\"", "Digest:"]);
    expect(&console, "drop 3", &["Dropped tags.0"]);
    expect(&console, "editor 4", &["becomes \"p<LF>q\""]);
    console.say("6");
    console.send("Steps:\r1\r9\rsave\r").hear("several lines came at once");
    expect(&console, "\"\"", &["becomes (empty)"]);
    expect(&console, "save", &["Saved as revision 2", "Digest:", "Edited: by reviewer-1"]);
    assert_eq!(
        home.show(&proposal)["action"]["params"],
        json!({"n": 5, "size": "m", "tags": ["p\nq"], "why": ""})
    );
}

#[test]
fn a_menu_closes_when_its_proposal_is_edited_and_the_number_then_does_nothing() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({"n": 5})));
    let console = on_card(&home, &proposal);
    console.say("approve");
    console.send("1").hear("approve> 1");
    home.edit(&proposal, "/n=500").expect(0, "");
    eventually("the line found half typed", || (!console.echoes()).then_some(()));
    console.send("\r").hear("it is now revision 2. Read it again.");
    assert_eq!(home.show(&proposal)["state"], "pending");
}

#[test]
fn first_letters_are_enough_and_the_list_says_what_is_dangerous() {
    let home = Home::new();
    let proposal =
        home.propose(&json!({"action": {"type": "shell.exec", "params": {"command": "rm x"}}}));
    let console = home.console(&["--plain"]);
    console.hear("queue>");
    expect(&console, "l", &["1. Run rm x; danger; waiting"]);
    expect(&console, "1", &["Danger: Deletes x"]);
    expect(&console, "A", &["Approve?", "approve>"]);
    expect(&console, "1", &["Approved"]);
    assert_eq!(home.show(&proposal)["state"], "approved");
}

#[test]
fn a_search_neither_hides_rows_when_it_ends_nor_falls_back_after_a_decision() {
    let home = Home::new();
    for command in ["read over the tale", "rotate"] {
        home.propose(&json!({"action": {"type": "shell.exec", "params": {"command": command}}}));
    }
    let console = home.console(&["--plain"]);
    console.hear("queue>");
    expect(&console, "search rotate", &["1. Run rotate"]);
    expect(&console, "back", &["1. Run read", "2. Run rotate"]);
    for line in ["search rotate", "1", "r", "1"] {
        console.say(line);
    }
    assert!(!expect(&console, "list", &["Filter: 0 match"]).contains("Run read"));
}

#[test]
fn a_value_of_several_lines_is_left_to_the_editor() {
    let home = Home::new();
    let console = on_card(&home, &home.propose(&call(json!({"text": "a\nb"}))));
    console.say("edit");
    expect(&console, "1", &["Type editor 1", "edit>"]);
}
