//! One table of scenarios, for every way of working the console. Then keymaps, themes and notices.

use serde_json::{Value, json};

use crate::backends::github::GitHub;
use crate::call;
use crate::support::{Home, Output, Terminal, eventually, text, words};

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const REASONS: [(&str, &str); 6] = [
    ("wrong_target", "Wrong target"),
    ("unexpected_scope", "Unexpected scope"),
    ("insufficient_evidence", "Insufficient evidence"),
    ("unsafe_timing", "Unsafe timing"),
    ("recovery_not_credible", "Recovery not credible"),
    ("policy_conflict", "Policy conflict"),
];

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Keys,
    /// Nothing but Tab, the arrows, Enter and the text of fields.
    TabArrowsEnter,
    Lines,
}

struct Reviewer {
    terminal: Terminal,
    way: Way,
}

type Start<'a> = &'a dyn Fn(&Home) -> Reviewer;

impl Reviewer {
    fn start(home: &Home, way: Way, width: u16) -> Self {
        let arguments: &[&str] = if way == Way::Lines { &["--plain"] } else { &[] };
        Self { terminal: Terminal::start(&home.command(arguments), width, 24), way }
    }

    #[track_caller]
    fn learns(&self, phrase: &str) {
        match self.way {
            Way::Lines => self.terminal.hear(phrase),
            _ => drop(self.terminal.wait_until(phrase, |output| {
                words(output.emulator.screen().contents().as_bytes()).contains(phrase)
            })),
        }
    }

    /// Presses a key until the real cursor is on the text, as a screen reader would follow it.
    #[track_caller]
    fn moves_to(&self, key: &str, wanted: &str) {
        let place = |output: &Output| {
            (output.emulator.screen().cursor_position(), Terminal::at_cursor(output))
        };
        for _ in 0..60 {
            let before = self.terminal.look(place);
            let focus = before.1.split(']').next().unwrap();
            if focus.contains(wanted) && focus.starts_with(['[', '>']) {
                return;
            }
            // A frame is one write, and ends by showing the cursor.
            let has_moved =
                |output: &Output| place(output) != before && output.bytes.ends_with(b"\x1b[?25h");
            self.terminal.send(key).wait_until("the focus move", has_moved);
        }
        panic!("the cursor never reached {wanted}");
    }

    /// Gives a command by its key, its control or its word.
    #[track_caller]
    fn asks(&self, key: &str, control: &str, word: &str) {
        match self.way {
            Way::Keys => drop(self.terminal.send(key)),
            Way::Lines => drop(self.terminal.say(word)),
            Way::TabArrowsEnter => {
                self.moves_to("\t", control);
                self.terminal.send("\r");
            }
        }
    }

    #[track_caller]
    fn opens(&self) {
        self.learns("1 pending");
        if self.way == Way::Lines {
            self.terminal.say("open 1");
            return;
        }
        self.terminal.wait_for("> ");
        self.terminal.press("\r", "a Approve");
        // The smallest windows do not show the claim.
        if self.terminal.look(|output| output.emulator.screen().size().0.get()) > 10 {
            self.terminal.wait_for("· you");
        }
    }

    #[track_caller]
    fn decides(&self, control: &str, number: usize, choice: &str) {
        self.asks(&control[..1].to_lowercase(), control, &control.to_lowercase());
        self.learns(choice);
        match self.way {
            Way::Keys => drop(self.terminal.send(&number.to_string())),
            Way::Lines => drop(self.terminal.say(&number.to_string())),
            Way::TabArrowsEnter => {
                self.moves_to(DOWN, choice);
                // The choice counts once its frame has been drawn, which the cursor has just shown.
                self.terminal.send("\r");
            }
        }
    }

    fn types(&self, erased: usize, typed: &str) {
        match self.way {
            Way::Lines => drop(self.terminal.say(typed)),
            _ => drop(self.terminal.send(&format!("{}{typed}\r", "\x7f".repeat(erased)))),
        }
    }
}

impl Drop for Reviewer {
    fn drop(&mut self) {
        if self.way == Way::Lines && !std::thread::panicking() {
            let transcript = self.terminal.transcript();
            assert!(transcript.starts_with("Line mode is on."));
            assert!(
                !transcript.contains(['\x1b', '\x08', '│', '─', '■', '·', '→']),
                "{transcript}"
            );
        }
    }
}

fn approves(start: Start) {
    let home = Home::new();
    let proposal = home.propose(&call(json!({"amount": 80})));
    let reviewer = start(&home);
    reviewer.opens();
    reviewer.decides("Approve", 1, "Approve this action");
    reviewer.learns(&format!("Approved {}", &text(&proposal["digest"])[..15]));
    assert_eq!(home.show(&proposal)["decision"]["digest"], proposal["digest"]);
}

fn rejects_for_each_reason(start: Start) {
    for (index, (code, choice)) in REASONS.into_iter().enumerate() {
        let home = Home::new();
        let proposal = home.propose(&call(json!({})));
        let reviewer = start(&home);
        reviewer.opens();
        reviewer.decides("Reject", index + 1, choice);
        reviewer.learns(&format!("Rejected ({code})"));
        assert_eq!(home.show(&proposal)["decision"]["reason"], code);
    }
}

fn edits(start: Start) {
    let home = Home::new();
    let proposal = home.propose(&call(json!({"n": 5, "zip": "007"})));
    let reviewer = start(&home);
    reviewer.opens();
    reviewer.asks("e", "Edit", "edit");
    reviewer.learns(if reviewer.way == Way::Lines { "1. n: 5" } else { "Save as revision 2" });
    reviewer.types(0, if reviewer.way == Way::Lines { "1" } else { "" });
    reviewer.types(1, "three");
    reviewer.learns("must stay a number");
    reviewer.types(5, "3");
    reviewer.learns(if reviewer.way == Way::Lines { "5 becomes 3" } else { "→ 3" });
    if reviewer.way != Way::Lines {
        // The new digest comes later and moves the form, which would pass for the answer to a Tab.
        reviewer.learns("→ sha256");
    }
    reviewer.asks("\t\r", "Save", "save");
    reviewer.learns("Saved as revision 2");
    reviewer.learns(if reviewer.way == Way::Lines { ", revision 2" } else { "rev 2" });
    reviewer.decides("Approve", 1, "Approve this action");
    assert_eq!(
        home.wait_for_state(&proposal, "approved")["action"]["params"],
        json!({"n": 3, "zip": "007"})
    );
}

fn searches_a_diff(start: Start) {
    let home = Home::new();
    let before: String = (1..=300).map(|line| format!("line {line}\n")).collect();
    let after = before.replace("line 7\n", "needle a\n").replace("line 250\n", "needle b\n");
    let patch = similar::TextDiff::from_lines(&before, &after)
        .unified_diff()
        .context_radius(300)
        .header("a/f", "b/f")
        .to_string();
    home.propose(&json!({"action": {"type": "repo.patch", "params": {"patch": patch}}}));
    let reviewer = start(&home);
    reviewer.opens();
    if reviewer.way == Way::Lines {
        reviewer.terminal.say("search needle");
    } else {
        reviewer.asks("/", "Search", "");
        reviewer.learns("Search:");
        reviewer.types(0, "needle");
    }
    reviewer.learns("atch 1 of 2");
    reviewer.learns("needle a");
    reviewer.asks("n", "Next match", "next");
    reviewer.learns("atch 2 of 2");
    reviewer.learns("needle b");
}

fn hears_of_expiry(start: Start) {
    let home = Home::with_policy("actions: {demo.call: {expires_in: 8s}}");
    let proposal = home.propose(&call(json!({})));
    let reviewer = start(&home);
    reviewer.opens();
    reviewer.learns("now expired: nobody decided in time");
    assert_eq!(home.show(&proposal)["decision"], Value::Null);
    if reviewer.way == Way::Lines {
        assert_eq!(reviewer.terminal.transcript().matches("Expires in").count(), 1);
    }
}

fn loses_and_retakes_a_claim(start: Start) {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    let reviewer = start(&home);
    reviewer.opens();
    let rival = Terminal::start(
        home.command(&["review", text(&proposal["id"])]).env("USER", "reviewer-2"),
        120,
        40,
    );
    rival.wait_for("t Take over");
    rival.send("t");
    reviewer.learns("reviewer-2 now holds this card");
    reviewer.asks("t", "Take over", "take over");
    rival.wait_for("reviewer-1 now holds this card");
}

fn learns_why_a_backend_is_down(start: Start) {
    let github = GitHub::with_runs(0);
    let (home, recover) = (github.home(), github.server.go_down());
    let reviewer = start(&home);
    reviewer.learns("deploys is down");
    if reviewer.way == Way::Lines {
        // The first list may have been told before the backend failed.
        reviewer.terminal.say("list");
    }
    reviewer.learns("cannot be read");
    reviewer.asks("b", "Backends", "status");
    reviewer.learns("(GitHub)");
    recover();
    reviewer.learns("deploys is back");
}

fn run_all(way: Way, width: u16) {
    let scenarios: [fn(Start); 7] = [
        approves,
        rejects_for_each_reason,
        edits,
        searches_a_diff,
        hears_of_expiry,
        loses_and_retakes_a_claim,
        learns_why_a_backend_is_down,
    ];
    scenarios.into_iter().for_each(|scenario| scenario(&|home| Reviewer::start(home, way, width)));
}

#[test]
fn scenarios_in_full_screen() {
    run_all(Way::Keys, 120);
}

#[test]
fn scenarios_in_full_screen_at_40_columns() {
    run_all(Way::Keys, 40);
}

#[test]
fn scenarios_with_only_tab_arrows_and_enter() {
    run_all(Way::TabArrowsEnter, 120);
}

#[test]
fn scenarios_with_only_tab_arrows_and_enter_at_40_columns() {
    run_all(Way::TabArrowsEnter, 40);
}

#[test]
fn scenarios_in_line_mode() {
    run_all(Way::Lines, 120);
}

#[test]
fn scenarios_in_line_mode_at_40_columns() {
    run_all(Way::Lines, 40);
}

#[test]
fn the_cursor_is_on_the_choice_in_the_smallest_window() {
    approves(&|home| Reviewer {
        terminal: Terminal::start(&home.command(&[]), 40, 10),
        way: Way::TabArrowsEnter,
    });
}

#[test]
fn every_menu_form_and_list_can_be_left_with_tab_and_enter() {
    let home = Home::new();
    home.propose(&call(json!({"n": 5})));
    let mut reviewer = Reviewer::start(&home, Way::TabArrowsEnter, 40);
    reviewer.opens();
    for (control, exit) in
        [("Approve", "Cancel"), ("Reject", "Cancel"), ("Edit", "Cancel"), ("Help", "Close")]
    {
        reviewer.asks("", control, "");
        reviewer.learns(exit);
        reviewer.asks("", exit, "");
        // The palette has "a Approve" too.
        reviewer.learns("a Approve r Reject");
    }
    reviewer.asks("", "Help", "");
    reviewer.learns("Commands");
    reviewer.moves_to(UP, "Quit");
    reviewer.terminal.send("\r");
    assert_eq!((reviewer.terminal.exit_code(), &home.pending()["revision"]), (0, &json!(1)));
}

#[test]
fn the_palette_finds_a_command_by_its_words_and_shows_the_keymaps_key() {
    let home = Home::new();
    home.write("config.toml", "keymap = \"mine.toml\"");
    home.write("mine.toml", "inherits = \"vim\"\n[keys]\nraw = \"f9\"");
    home.propose(&call(json!({})));
    let console = home.console(&[]);
    console.wait_for("H History");
    console.wait_for("> Call");
    console
        .press("\r", "a Approve")
        .press(":", "Commands")
        .press("json", "> F9")
        .press("\r", "Canonical action");

    home.write("mine.toml", "[keys]\napprove = \"y\"\nreject = \"ctrl-n\"");
    let mut refused = home.console(&[]);
    assert_eq!(refused.exit_code(), 2);
    assert!(
        refused
            .transcript()
            .contains("mine.toml, line 3: reject (Ctrl-n) would be harder to reach")
    );
}

#[test]
fn a_still_screen_writes_nothing_until_something_happens_and_borders_can_be_ascii() {
    let home = Home::new();
    home.propose(&json!({"action": {"type": "shell.exec", "params": {"command": "true"}}, "rationale": "why"}));
    let [still, moving] = [&["--still", "--ascii"][..], &[]].map(|flags| home.console(flags));
    still.wait_for("| why");
    still.wait_for("1 pending");
    moving.wait_for("2s of 10m");
    let written = still.look(|output| output.bytes.len());
    moving.wait_for("5s of 10m");
    assert_eq!(still.look(|output| output.bytes.len()), written);
    assert!(
        !still.screen().contains(|c| ('\u{2500}'..='\u{25ff}').contains(&c)),
        "{}",
        still.screen()
    );
    home.propose(&call(json!({})));
    still.wait_for("2 pending");
}

#[test]
fn a_theme_paints_its_background_and_no_color_overrules_it() {
    let home = Home::new();
    home.write("config.toml", "theme = \"Light\"");
    home.propose(&call(json!({})));
    let colours = |no_color: &str| {
        let console = Terminal::start(home.command(&[]).env("NO_COLOR", no_color), 120, 40);
        console.wait_for("> Call");
        console.press("?", "Commands").look(|output| {
            let cells = (0..40).flat_map(|row| (0..120).map(move |column| (row, column)));
            let cells =
                cells.map(|(row, column)| output.emulator.screen().cell(row, column).unwrap());
            cells
                .flat_map(|cell| [cell.fgcolor(), cell.bgcolor()])
                .map(|colour| colour == vt100::Color::Default)
                .collect::<Vec<_>>()
        })
    };
    assert!(!colours("").contains(&true));
    assert!(!colours("1").contains(&false));
}

#[test]
fn arrivals_under_tmux_ring_once_and_notices_hold_only_counts() {
    let home = Home::with_policy("actions: {demo.call: {budget: 6s}}");
    home.write("config.toml", "notices = [\"bell\", \"title\", \"Desktop\"]");
    let console = Terminal::start(home.command(&[]).env("TMUX", "socket,1,0"), 120, 40);
    let written = || console.look(|output| String::from_utf8_lossy(&output.bytes).into_owned());
    let sent = |sequence: &str| eventually(sequence, || written().contains(sequence).then_some(()));
    sent("\x1b]2;yeanay: 0 pending\x1b\\");
    home.run_with(
        &["propose", "-"],
        json!([call(json!({"n": 1})), call(json!({"n": 2}))]).to_string(),
    );
    sent("\x1bPtmux;\x1b\x1b]9;yeanay: 2 new proposals\x1b\x1b\\\x1b\\");
    assert_eq!(written().matches('\x07').count(), 1);
    sent("\x1b\x1b]9;yeanay: 2 went over budget\x1b");
    sent("\x1b]2;yeanay: 2 pending, 2 over budget\x1b\\");
    assert_eq!(written().matches('\x07').count(), 2);
}
