//! Cards, secrets and editing, through the real binary.

use serde_json::{Value, json};

use crate::call;
use crate::support::{Home, Terminal, data, text};

/// Everything that a proposal can be read through.
fn everywhere(home: &Home, proposal: &Value) -> String {
    let mut console = home.console(&["review", text(&proposal["id"])]);
    console.wait_for("a Approve");
    console.press("v", "Canonical action").send("q");
    console.exit_code();
    let drawn = console.look(|output| String::from_utf8_lossy(&output.bytes).into_owned());
    format!("{proposal}{}{:?}{drawn}{}", home.card(proposal), home.list(&["--all"]), home.stored())
}

#[test]
fn a_credential_is_shown_as_masked_and_kept_nowhere() {
    let home = Home::new();
    let request = |token: &str| json!({"type": "http.request", "params": {"method": "GET", "url": "https://example.com/a", "headers": {"Authorization": format!("Bearer {token}")}}});
    let [proposal, other] =
        [(); 2].map(|()| home.propose(&json!({"action": request("TESTVALUE")})));
    assert!(home.card(&proposal).contains("Authorization  (masked)"));
    home.edit(&proposal, "/headers/Authorization={}").expect(2, "masked secret");
    let edited = home.edit(&proposal, "/method=\"HEAD\"").json();
    assert!(!everywhere(&home, &edited).contains("TESTVALUE"));

    home.approve(&edited).expect(0, "");
    home.redeem(&edited, &edited["action"]).expect(2, "send the real value");
    let mut own = request("TESTVALUE");
    own["params"]["method"] = edited["changes"][0]["new"].clone();
    home.redeem(&edited, &own).expect(0, "executing");
    home.approve(&other).expect(0, "");
    home.redeem(&other, &request("OTHERVALUE")).expect(3, "Authorization was a masked secret");
    assert!(!["TESTVALUE", "OTHERVALUE"].iter().any(|secret| home.stored().contains(secret)));
}

#[test]
fn no_recorded_password_reaches_the_store_or_the_screen() {
    let home = Home::new();
    for entry in std::fs::read_dir(data("terraform-plan")).unwrap() {
        let source = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        let action = json!({"type": "terraform.apply", "params": {"plan": serde_json::from_str::<Value>(&source).unwrap()}});
        let proposal = home.propose(&json!({"action": action}));
        let as_a_string = home
            .propose(&json!({"action": {"type": "terraform.apply", "params": {"plan": source}}}));
        assert_eq!(as_a_string["state"], "refused");
        assert!(!everywhere(&home, &proposal).contains("example-secret"));
        home.approve(&proposal).expect(0, "");
        home.redeem(&proposal, &action).expect(0, "executing");
    }
}

#[test]
fn a_long_value_is_edited_in_the_reviewers_editor() {
    let home = Home::new();
    home.write("editor.sh", "sed -i 's/two/2/' \"$1\"; echo >> \"$1\"");
    let proposal = home.propose(&call(json!({"text": "one\ntwo\nthree"})));
    let console = Terminal::start(
        home.command(&["review", text(&proposal["id"])]).env("EDITOR", "sh editor.sh"),
        120,
        40,
    );
    console.wait_for("e Edit");
    console
        .press("e", "Save as revision 2")
        .press("\x05", " → sha256:")
        .press("\r", "Saved as revision 2")
        .wait_for("Edited  ");
    console.press("c", "Since revision 1").wait_for("+ 2");
    assert_eq!(home.show(&proposal)["action"]["params"]["text"], "one\n2\nthree");
}

#[test]
fn suspending_the_editor_suspends_the_console() {
    let home = Home::new();
    home.write("editor.sh", "kill -TSTP $(cat console.pid); read line; echo new > \"$1\"");
    let proposal = home.propose(&call(json!({"text": "old"})));
    let console = Terminal::start(
        home.command(&["review", text(&proposal["id"])]).env("EDITOR", "sh editor.sh"),
        120,
        40,
    );
    home.write("console.pid", console.pid().as_raw_pid().to_string());
    console.wait_for("e Edit");
    console.press("e", "Save as revision 2").send("\x05");
    rustix::process::waitpid(Some(console.pid()), rustix::process::WaitOptions::UNTRACED).unwrap();
    console.signal(rustix::process::Signal::CONT);
    console.press("\r", "→ \"new\"");
}

#[test]
fn an_edit_that_policy_refuses_is_explained_beside_its_field() {
    let home =
        Home::with_policy("actions: {demo.call: {schema: {properties: {n: {maximum: 10}}}}}");
    let proposal = home.propose(&call(json!({"n": 5})));
    let console = home.console(&["review", text(&proposal["id"])]);
    console.wait_for("e Edit");
    console
        .press("e", "Save as revision 2")
        .press("\r0\r", "✗ the value is greater than the maximum of 10")
        .press("\x7f\x7f7\r", " → sha256:");
    assert_eq!(home.show(&proposal)["revision"], 1);
}

#[test]
fn a_dropped_target_leaves_the_action_and_the_list_can_be_exported() {
    let home = Home::with_example_policy();
    let line = std::fs::read_to_string(data("proposals.jsonl"))
        .unwrap()
        .lines()
        .nth(5)
        .unwrap()
        .to_owned();
    let proposal = home.propose(&serde_json::from_str(&line).unwrap());
    let id = text(&proposal["id"]);
    assert_eq!(home.run(&["show", id, "--targets"]).json_lines(), ["account 31", "account 58"]);

    let console = home.console(&["review", id]);
    console.wait_for("Deletes 1 record");
    console
        .press("e", "Save as revision 2")
        .press("Gd", " → sha256:")
        .press("\t\r", "1 target of at most 25")
        .press("X", "Saved 1 target to");
    assert!(!console.screen().contains("Deletes 1 record"));
    assert_eq!(home.read(&format!("yeanay-{id}-rev2-targets.json")), "[\n  \"account 31\"\n]\n");
}
