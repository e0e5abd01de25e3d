//! The console in a real terminal. Timing-sensitive key handling is also tested on a fake clock,
//! beside the console's source.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::call;
use crate::support::{Home, Terminal, eventually, text};

fn three_pending(home: &Home) -> [Value; 3] {
    ["alpha", "data", "omega"].map(|name| home.propose(&call(json!({"name": name}))))
}

fn console_as(home: &Home, user: &str, proposal: &Value) -> Terminal {
    Terminal::start(home.command(&["review", text(&proposal["id"])]).env("USER", user), 120, 40)
}

#[test]
fn pastes_and_late_terminal_replies_decide_nothing() {
    let home = Home::new();
    let [first, ..] = three_pending(&home);
    let long = "a1".repeat(3000);
    for (in_menu, bytes, notice) in [
        (false, "a1", "Nothing was decided"),
        (false, "\x1b[200~a1\x1b[201~", "Pasted text was ignored"),
        (false, "a\x1b[B\r", "end of input"),
        (false, &long, "end of input"),
        (true, "\x1b]11;rgb:aaaa/1111/2222\x1b\\", "end of input"),
        (true, "11;rgb:aaaa/1111/2222", "end of input"),
        (true, "\x1b[200~1\x1b[201~", "Pasted text was ignored"),
    ] {
        let mut console = home.console(&["review", text(&first["id"])]);
        console.wait_for("a Approve");
        if in_menu {
            console.press("a", "1 Approve this action");
        }
        console.send(bytes);
        if notice != "end of input" {
            console.wait_for(notice);
        }
        // Help appears only after everything before it has been handled and drawn.
        console.press("\x1bOP", "Approve, after a read-back").send("\x03");
        assert_eq!(console.exit_code(), 0);
        assert_eq!(home.list(&[]).len(), 3, "{bytes:?}");
    }
}

#[test]
fn an_arrival_while_filtering_moves_nothing() {
    let home = Home::with_policy("actions: {urgent: {budget: 1s}}");
    three_pending(&home);
    let console = home.console(&[]);
    console.wait_for("3 pending");
    // The filter also searches the random ids, and the quotes keep it from matching one by chance.
    console.press("/\"da", "> Call demo.call with name \"data\"");
    home.propose(&json!({"action": {"type": "urgent", "params": {"name": "data"}}}));
    console.wait_for("4 pending");
    console.press("ta", "Filter: \"data").wait_for("2 matches");
    assert!(
        console.screen().contains("> Call demo.call with name \"data\""),
        "{}",
        console.screen()
    );
    console.wait_for("1 over budget");
    console
        .press("\x15omga\"", r#"no "omga\""; loose matches"#)
        .wait_for("> Call demo.call with name \"omega\"");
    assert_eq!(home.list(&[]).len(), 4);
}

#[test]
fn of_two_consoles_one_wins_and_the_other_is_told() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    let [one, two] = [(); 2].map(|()| console_as(&home, "reviewer-1", &proposal));
    one.wait_for("a Approve");
    two.wait_for("r Reject");
    one.press("a", "1 Approve this action");
    two.press("r", "1 Wrong target");
    one.send("1");
    two.send("1");
    let decided = eventually("a decision", || {
        Some(home.show(&proposal)).filter(|shown| shown["state"] != "pending")
    });
    let (winner, loser, said) = if decided["state"] == "approved" {
        (one, two, "Approved sha256")
    } else {
        (two, one, "Rejected (wrong_target)")
    };
    winner.wait_for(said);
    loser.wait_for(&format!("{} by reviewer-1", text(&decided["state"])));
}

#[test]
fn a_claim_shuts_others_out_until_it_is_taken_over_or_its_console_dies() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    let holder = console_as(&home, "reviewer-2", &proposal);
    holder.wait_for("· you");
    home.approve(&proposal).expect(3, "claimed by reviewer-2");

    let mut rival = console_as(&home, "reviewer-3", &proposal);
    rival.wait_for("read-only: reviewer-2 holds it");
    holder.press("a", "1 Approve this action");
    rival.press("a", "Press t to take it over").press("t", "· you");
    holder.wait_for("reviewer-3 now holds this card");
    assert!(!holder.screen().contains("Approve this action"));

    rival.signal(Signal::KILL);
    rival.exit_code();
    home.approve(&proposal).expect(0, "approved");
}

#[test]
fn an_idle_claim_lapses_after_a_warning() {
    let home = Home::new();
    home.write("config.toml", "claim_idle = \"8s\"");
    let proposal = home.propose(&call(json!({})));
    let console = console_as(&home, "reviewer-2", &proposal);
    console.wait_for("This card is idle");
    eventually("the claim lapse", || home.show(&proposal)["claimed_by"].is_null().then_some(()));
    console.send("j");
    eventually("a new claim", || {
        (home.show(&proposal)["claimed_by"] == "reviewer-2").then_some(())
    });
}

#[test]
fn an_untouched_card_expires_and_stays_in_the_history() {
    let home = Home::with_policy("actions: {demo.call: {expires_in: 2s}}");
    let console = home.console(&[]);
    console.wait_for("0 pending");
    let proposal = home.propose(&call(json!({})));
    console.press("h", "expired: nobody decided in time").wait_for("0 pending");
    assert_eq!(home.show(&proposal)["decision"], Value::Null);
}

#[test]
fn a_policy_that_breaks_is_shown_until_it_is_mended() {
    let home = Home::new();
    let console = home.console(&[]);
    console.wait_for("local ok");
    home.write("policy.yaml", "actions: [");
    console.wait_for("local DOWN since");
    console.wait_for("policy.yaml");
    home.write("policy.yaml", "actions: {}");
    console.wait_for("local ok");
}

#[test]
fn a_restart_keeps_ids_and_deadlines() {
    let home = Home::new();
    let before = [1, 2].map(|n| home.propose(&call(json!({"n": n}))));
    for _ in 0..2 {
        let mut console = home.console(&[]);
        console.wait_for("2 pending");
        console.wait_for(text(&before[0]["id"]));
        console.signal(Signal::KILL);
        console.exit_code();
    }
    assert_eq!(home.list(&[]), before);
}

#[test]
fn a_remapped_key_changes_every_hint() {
    let home = Home::new();
    home.write("config.toml", "keymap = \"mine.toml\"");
    home.write("mine.toml", "[keys]\napprove = \"F2\"");
    let proposal = home.propose(&call(json!({})));
    let console = console_as(&home, "reviewer-1", &proposal);
    console.wait_for("F2 Approve");
    console
        .press("?", "F2       Approve")
        .press("\t\r\x1bOQ", "1 Approve this action")
        .press("1", "Approved");
}

#[test]
fn the_terminal_is_restored_after_quit_a_signal_and_suspend() {
    let home = Home::new();
    for signal in
        [None, Some(Signal::TERM), Some(Signal::INT), Some(Signal::HUP), Some(Signal::QUIT)]
    {
        let mut console = home.console(&[]);
        console.wait_for("Nothing is waiting");
        assert!(!console.is_restored());
        match signal {
            Some(signal) => console.signal(signal),
            None => drop(console.send("q")),
        }
        assert_eq!(console.exit_code(), 0);
        assert!(console.is_restored(), "{signal:?}");
    }
    let console = home.console(&[]);
    for by_key in [true, false] {
        console.wait_for("Nothing is waiting");
        if by_key {
            console.send("\x1a");
        } else {
            console.signal(Signal::TSTP);
        }
        rustix::process::waitpid(Some(console.pid()), rustix::process::WaitOptions::UNTRACED)
            .unwrap();
        eventually("the terminal restored", || console.is_restored().then_some(()));
        console.signal(Signal::CONT);
    }
    console.press("h", "Nothing has been decided yet");
}

/// The product has no way to be made to panic, so this test runs itself as the program that does.
#[test]
fn the_terminal_is_restored_after_a_panic() {
    const INSIDE: &str = "PANIC_IN_FULL_SCREEN";
    if std::env::var_os(INSIDE).is_some() {
        let _terminal = yeanay::console::screen::Terminal::take().unwrap();
        let _ = std::thread::spawn(|| panic!("in a background task")).join();
        return;
    }
    let home = Home::new();
    let mut this_test =
        home.program(std::env::current_exe().unwrap(), &["--nocapture", "restored_after_a_panic"]);
    let mut terminal = Terminal::start(this_test.env(INSIDE, "1"), 120, 40);
    assert_eq!(terminal.exit_code(), 101);
    assert!(terminal.look(|output| output.bytes.windows(8).any(|bytes| bytes == b"\x1b[?1049h")));
    assert!(terminal.is_restored() && terminal.screen().contains("in a background task"));
}

#[test]
fn a_narrow_terminal_can_still_decide() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    let console = console_as(&home, "reviewer-1", &proposal);
    console.wait_for("a Approve");
    console.resize(40, 10);
    console.wait_for("a Approve  r Reject");
    console
        .press("r", "6 Policy conflict")
        .press("\t", "> Message")
        .press("not today\r", "Esc Cancel")
        .press("4", "Rejected (unsafe_timing)");
    assert_eq!(home.show(&proposal)["decision"]["message"], "not today");
}

#[test]
fn the_demo_changes_its_scratch_folder_and_never_the_users_queue() {
    let home = Home::with_policy("this would stop any other command");
    let mut console = home.console(&["demo"]);
    console.wait_for("9 pending");
    console.wait_for("> Run sh -c");
    console
        .press("\r", "a Approve")
        .press("a", "1 Approve this action")
        .press("1", "Approved sha256");
    console
        .press("/billing\r", "> Change 2 files in billing")
        .press("\r", "a Approve")
        .wait_for("PASSED");
    console
        .press("a", "1 Approve this action")
        .press("1", "Approved sha256")
        .press("h", "committed · reviewer-1");
    console.wait_until("both committed", |output| {
        output.emulator.screen().contents().matches("! committed · reviewer-1").count() == 2
    });
    console.send("q");
    assert_eq!(console.exit_code(), 0);
    for change in ["deleted  build/app.bin", "created  usage.log", "changed  billing/retry.py"] {
        assert!(console.screen().contains(change), "{}", console.screen());
    }
    assert!(!home.path("data").exists());
}
