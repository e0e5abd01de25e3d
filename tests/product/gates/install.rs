//! `hook install`, `hook uninstall`, and what `doctor` says of hooks.

use serde_json::{Value, json};

use crate::support::{Home, text};

const GEMINI: &str = ".gemini/settings.json";
const CLAUDE: &str = ".claude/settings.json";

#[test]
fn installing_keeps_what_was_there_and_uninstalling_restores_it() {
    let own = "{\n  // mine\n  \"theme\": \"dark\",\n  \"big\": 12345678901234567890123,\n  \"hooks\": {\n    \"BeforeTool\": [\n      {\"hooks\": [{\"command\": \"lint\"}]}\n    ]\n  }\n}\n";
    for saved in [own.to_owned(), format!("\u{feff}{}", own.replace('\n', "\r\n"))] {
        let home = Home::new();
        home.write(GEMINI, &saved);
        home.run(&["hook", "install", "gemini", "--dry-run"]).expect(0, "+BeforeTool, for tools");
        assert_eq!(home.read(GEMINI), saved);
        home.run(&["hook", "install", "Gemini"]).expect(0, "still prompts").expect(0, "--starter");
        let installed = home.read(GEMINI);
        assert!(
            ["// mine", "12345678901234567890123", "\"lint\"", "\"timeout\": 3660000"]
                .iter()
                .all(|kept| installed.contains(kept)),
            "{installed}"
        );
        home.run(&["hook", "install", "gemini"]).expect(0, "needs no change");
        home.run(&["hook", "install", "gemini", "--wait", "2m"]).expect(0, "180000");
        assert_eq!(home.read(GEMINI).matches("hook gemini").count(), 2);
        home.run(&["hook", "uninstall", "gemini"]).expect(0, "Changed");
        assert_eq!(home.read(GEMINI), saved);
    }
}

#[test]
fn settings_that_cannot_be_read_are_left_alone() {
    for (saved, words) in [
        ("{\"a\": ", "line 1"),
        ("[]", "not an object"),
        ("{\"hooks\": {\"PreToolUse\": 1}}", "not a list"),
    ] {
        let home = Home::new();
        home.write(CLAUDE, saved);
        home.run(&["hook", "install", "claude"]).expect(2, words).expect(2, CLAUDE);
        assert_eq!(home.read(CLAUDE), saved);
    }
}

#[test]
fn the_installed_command_needs_no_environment_and_the_starter_list_joins_any_policy() {
    for policy in [
        None,
        Some("version: a"),
        Some("actions: # rows\r\n    # first\r\n    x: {mode: forbidden}\r\n"),
    ] {
        let home = policy.map_or_else(Home::new, Home::with_policy);
        home.run(&["hook", "install", "claude", "--starter"]).expect(0, "+");
        home.run(&["hook", "install", "claude", "--starter"]).expect(0, "needs no change");
        let settings: Value = serde_json::from_str(&home.read(CLAUDE)).unwrap();
        let hook = &settings["hooks"]["PreToolUse"][0]["hooks"][0];
        assert_eq!((&hook["timeout"], &hook["onFailure"]), (&json!(3660), &json!("block")));
        let input = json!({"command": "git log --oneline -5 | head -n 3"});
        home.write("event", json!({"session_id": "s", "cwd": "/", "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": input}).to_string());
        let mut shell = home.program("/bin/sh", &["-c", text(&hook["command"])]);
        assert!(
            shell
                .env_clear()
                .stdin(std::fs::File::open(home.path("event")).unwrap())
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(home.list(&["--all"])[0]["action"]["type"], "shell.read");
    }
    let home = Home::with_policy("actions: {x: {mode: auto}}");
    home.run(&["hook", "install", "claude", "--starter"]).expect(0, "yourself");
    assert_eq!(home.read("policy.yaml"), "actions: {x: {mode: auto}}");
}

#[test]
fn doctor_spots_a_hook_that_would_let_a_call_through() {
    let home = Home::new();
    home.write(CLAUDE, r#"{"env":{"API_KEY":"marker"}}"#);
    home.run(&["doctor"]).expect(0, "has no hook");
    assert!(!home.run(&["hook", "install", "claude"]).expect(0, "").stdout.contains("marker"));
    home.run(&["doctor"]).expect(0, "waits up to 1h");
    let installed = home.read(CLAUDE);
    for (right, wrong, words) in [
        ("3660", "600", "does not fit"),
        ("\"block\"", "\"continue\"", "if the hook failed"),
        ("\"*\"", "\"Bash\"", "leaves some tools out"),
        ("PostToolUseFailure", "Stop", "not recorded"),
        ("/yeanay hook", "/yeanay-moved hook", "is gone"),
        ("/data'", "/other'", "another queue"),
        ("{", "{\"disableAllHooks\": true,", "switched off"),
    ] {
        home.write(CLAUDE, installed.replacen(right, wrong, 1));
        home.run(&["doctor"]).expect(1, words);
    }
}
