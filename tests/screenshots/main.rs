//! `cargo test --test screenshots` makes screenshots/ again, from the real binary's screen.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod picture;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::time::Duration;

use picture::{DARK, LIGHT, Scheme};
use support::{Home, Terminal};

struct Session {
    terminal: Terminal,
    scheme: &'static Scheme,
    _home: Home,
}

impl Session {
    fn demo(config: &str, scheme: &'static Scheme, columns: u16, rows: u16) -> Self {
        let home = Home::new();
        home.write("config.toml", config);
        let terminal = Terminal::start(
            home.command(&["demo"]).env("USER", "on-call").env("TMPDIR", "/tmp"),
            columns,
            rows,
        );
        terminal.wait_for("9 pending");
        Self { terminal, scheme, _home: home }
    }

    /// Opens the one card that the words find, with the whole queue beside it.
    fn open(&self, words: &str, effect: &str) -> &Terminal {
        self.terminal.press(&format!("/{words}"), "1 match").wait_for(&format!("> {effect}"));
        self.terminal.press("\x1b", "Enter Open").wait_for("Queue ─");
        self.terminal.press("\r", "a Approve").wait_for("· you");
        &self.terminal
    }

    fn shoot(&self, name: &str) {
        // Highlighting follows the first frame, and gives no sign of its own.
        let last_write = || self.terminal.look(|output| *output.arrivals.last().unwrap());
        support::eventually("a quiet screen", || {
            (last_write().elapsed() > Duration::from_millis(700)).then_some(())
        });
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("screenshots/{name}.png"));
        picture::save(
            &self.terminal.look(|output| output.emulator.screen().clone()),
            self.scheme,
            &path,
        );
        println!("{}", path.display());
    }
}

fn main() {
    let dark = |columns, rows| Session::demo("theme = \"dark\"", &DARK, columns, rows);

    let session = dark(130, 42);
    session.open("billing patch", "Change 2 files").wait_for("PASSED");
    session.shoot("queue");

    let session = dark(124, 30);
    session.open("billing patch", "Change 2 files").wait_for("PASSED");
    session.terminal.press("]", "■").press("s", "Unified");
    session.shoot("diff");

    let session = dark(124, 34);
    session.open("terraform", "Apply a plan");
    session.shoot("plan");

    let session = dark(124, 30);
    session
        .open("refund 80", "Refund 80")
        .press("e", "Save as")
        .press("\r", "Done")
        .press("\x7f\x7f30\r", "→ sha256");
    session.shoot("edit");

    let session = dark(124, 30);
    session
        .open("delete carts", "Run DELETE")
        .press("r", "Wrong target")
        .press("\tAdd a WHERE for last year's carts.", "carts.");
    session.shoot("reject");

    let session = Session::demo("plain = true", &DARK, 90, 40);
    for line in ["search billing patch", "open 1", "diff", "approve"] {
        session.terminal.say(line);
    }
    session.shoot("line-mode");

    let session = dark(44, 26);
    session.open("refund 80", "Refund 80");
    session.shoot("narrow");

    let session = Session::demo("", &LIGHT, 124, 30);
    session.open("delete carts", "Run DELETE").press("a", "Approve this action");
    session.shoot("light");
}
