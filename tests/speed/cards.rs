//! Very large cards.

use std::fmt::Write as _;
use std::time::Instant;

use serde_json::{Value, json};

use crate::measure::*;
use crate::support::{Home, Output, Terminal, text};

const LAST_WORD: &str = "the_very_last";

/// Rust source in files of a thousand lines, two in every five of them changed.
fn patch(lines: usize) -> String {
    let mut patch = String::new();
    for file in 0..lines / 1000 {
        let path = format!("src/module_{file}.rs");
        writeln!(
            patch,
            "diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1,800 +1,800 @@"
        )
        .unwrap();
        for n in file * 200..(file + 1) * 200 {
            let last = if n + 1 == lines / 5 { LAST_WORD } else { "total" };
            writeln!(
                patch,
                " pub fn handler_{n}(input: &str, limit: usize) -> Result<usize, Error> {{"
            )
            .unwrap();
            writeln!(
                patch,
                "     let total = input.split(',').filter(|part| !part.is_empty()).count(); // {n}"
            )
            .unwrap();
            writeln!(patch, "-    ensure!(total < limit, \"too many parts in request {n}\");")
                .unwrap();
            writeln!(
                patch,
                "+    ensure!(total <= limit, \"too many parts in request {n}: {{total}}\");"
            )
            .unwrap();
            writeln!(patch, "     return Ok({last} + {n}); }}").unwrap();
        }
    }
    patch
}

fn review(home: &Home, action_type: &str, params: Value) -> String {
    let proposal = home.propose(&json!({"action": {"type": action_type, "params": params}}));
    format!("\"$0\" review {}", text(&proposal["id"]))
}

/// Whether the `return` on the patch's last line has a colour.
fn last_line_is_highlighted(output: &Output) -> bool {
    let screen = output.emulator.screen();
    let found = screen.rows(0, 120).enumerate().find_map(|(row, text)| {
        Some((row, text[..text.find(&format!("return Ok({LAST_WORD}"))?].chars().count()))
    });
    found.is_some_and(|(row, column)| {
        screen.cell(row as u16, column as u16).unwrap().fgcolor() != vt100::Color::Default
    })
}

/// Launches, waits for the first screen, and sends `key` until the end is there.
fn to_the_end(
    home: &Home,
    script: &str,
    first: &str,
    key: &str,
    arrived: fn(&Output) -> bool,
) -> (f64, Terminal) {
    let terminal = launch(home, script);
    terminal.wait_for(first);
    let took = ms(terminal.started, terminal.send(key).wait_until("the end", arrived));
    (took, terminal)
}

fn shows_last_word(output: &Output) -> bool {
    output.emulator.screen().contents().replace(['\n', '↳', '│', ' ', '+'], "").contains(LAST_WORD)
}

pub fn long_patch() {
    let (home, patch) = (Home::new(), patch(100_000));
    home.write("big.patch", &patch);
    let script = review(&home, "repo.patch", json!({"patch": patch}));
    let ours = || to_the_end(&home, &script, "a Approve", "G", last_line_is_highlighted);
    // tig goes only as far as it has read, so it is first left to read everything.
    let tig = || to_the_end(&home, "tig < big.patch", "of 100400", "\x1bOF", shows_last_word);
    let delta = || {
        to_the_end(
            &home,
            "delta --dark --paging=always < big.patch",
            "handler_0",
            "G",
            last_line_is_highlighted,
        )
    };

    let (took, delta_took) = (median(RUNS, || ours().0), delta().0);
    let work = "Launch to the highlighted last line of a 100,000-line patch";
    report(work, "ms", took, Some(("tig, not highlighted", median(RUNS, || tig().0))));
    report(work, "ms", took, Some(("delta with less, one run", delta_took)));
    let (console, tig) = (ours().1, tig().1);
    pause(500);
    // delta ends once less has read everything, so the most that the two ever hold is what counts.
    let in_delta = launch(&home, "delta --dark --paging=always < big.patch");
    in_delta.wait_for("handler_0");
    in_delta.send("G");
    let mut peak: f64 = 0.0;
    while !in_delta.look(last_line_is_highlighted) {
        peak = peak.max(resident_mib(&in_delta));
        pause(50);
    }
    report(
        "Memory with that patch open",
        "MiB",
        resident_mib(&console),
        Some(("delta with less, at their peak", peak)),
    );
    // Ctrl-Y scrolls tig by a line, which is what `k` does here.
    report(
        "Key to redraw, scrolling that patch",
        "ms",
        key_to_redraw(&console, "k"),
        Some(("tig", key_to_redraw(&tig, "\x19"))),
    );
}

pub fn long_line() {
    let home = Home::new();
    let line = format!("{}{LAST_WORD}", "{\"key\":\"value\",\"n\":12345},".repeat(5_000_000 / 26));
    home.write("big.json", format!("{line}\n"));
    let script = review(
        &home,
        "repo.patch",
        json!({"patch": format!("--- /dev/null\n+++ b/big.json\n@@ -0,0 +1 @@\n+{line}\n")}),
    );
    let ours = median(RUNS, || to_the_end(&home, &script, "a Approve", "G", shows_last_word).0);
    // Through `tail`, so that the emulator's speed is not charged to bat.
    let bat = "bat --color=always --style=numbers --theme=ansi --paging=never --terminal-width=120 --wrap=character big.json | tail -n 30";
    let theirs = median(RUNS, || {
        to_the_end(&home, bat, "", "", |output| {
            output.emulator.screen().contents().contains("last")
        })
        .0
    });
    report("Launch to the tail of one 5 MB line", "ms", ours, Some(("bat", theirs)));
}

/// `propose` and then `show`, on an input and on ten times as much.
pub fn scaling() {
    fn list(count: usize, item: impl Fn(usize) -> Value) -> Value {
        (0..count).map(item).collect()
    }
    fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
        (0..count).map(|n| line(n) + "\n").collect()
    }
    type ParamsOfSize = fn(usize) -> Value;
    let kinds: [(&str, ParamsOfSize); 8] = [
        ("repo.patch", |n| json!({"patch": patch(n)})),
        (
            "file.write",
            |n| json!({"path": "f.txt", "before": lines(n, |n| format!("line {n}")), "after": lines(n, |n| format!("line {}", n + n % 50 / 49))}),
        ),
        (
            "shell.exec",
            |n| json!({"command": lines(n / 10, |n| format!("sudo rm -rf /srv/{n} > log-{n}"))}),
        ),
        ("sql.exec", |n| json!({"statement": lines(n / 10, |n| format!("DELETE FROM t{n};"))})),
        (
            "record.update",
            |n| json!({"records": list(n, |n| json!({"id": n, "before": {"a": n}, "after": {"a": 0}}))}),
        ),
        ("message.send", |n| json!({"to": list(n, |n| format!("user{n}@host{n}.example").into())})),
        ("terraform.apply", |n| {
            let change = |n| json!({"actions": ["update"], "before": {"key": format!("secret-{n}")}, "after": {"key": "x"}, "before_sensitive": {"key": true}});
            json!({"plan": {"format_version": "1.2", "resource_changes": list(n / 10, |n| json!({"address": format!("a.b[{n}]"), "change": change(n)}))}})
        }),
        ("other", |n| json!({"items": list(n, |n| json!({"n": n}))})),
    ];
    for (kind, params) in kinds {
        let [small, large] = [10_000, 100_000].map(|size| {
            let home = Home::new();
            home.write(
                "in.json",
                json!({"action": {"type": kind, "params": params(size)}}).to_string(),
            );
            median(3, || {
                let started = Instant::now();
                home.run(&["show", &home.run(&["propose", "in.json"]).expect(0, "").stdout[..12]])
                    .expect(0, "");
                ms(started, Instant::now())
            })
        });
        println!(
            "| `{kind}`, ten times the input | {small:.0} ms → {large:.0} ms, {:.1}× | | |",
            large / small
        );
    }
}
