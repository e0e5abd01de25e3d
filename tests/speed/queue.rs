//! A long queue, and how soon one process hears of another's change.

use std::io::{BufRead as _, BufReader};
use std::time::Instant;

use serde_json::json;

use crate::measure::*;
use crate::support::{Home, Terminal};

const PENDING: usize = 100_000;

pub fn proposal(n: usize) -> String {
    let service = ["billing", "search", "quota", "mail", "orders", "auth", "images"][n % 7];
    let (action_type, params) = match n % 3 {
        0 => ("shell.exec", json!({"command": format!("systemctl restart {service}-{n}")})),
        1 => ("payment.refund", json!({"order": n.to_string(), "amount": n % 900})),
        _ => ("dns.update", json!({"name": format!("{service}{n}.example.com"), "ttl": 300})),
    };
    let target = json!({"system": service, "environment": if n.is_multiple_of(4) { "production" } else { "staging" }});
    format!(
        "{}\n",
        json!({"action": {"type": action_type, "target": target, "params": params}, "origin": {"agent": format!("agent-{}", n % 40)}})
    )
}

/// Types `word`, and times its last key until the final count of matches is on screen. Each run
/// starts a new process, because fzf remembers the answers to earlier queries.
fn filter_key(start: impl Fn() -> Terminal, word: &str, count: fn(&str) -> Option<String>) -> f64 {
    let (typed, key) = word.split_at(word.len() - 1);
    let ready = || {
        let terminal = start();
        terminal.send(typed);
        pause(500);
        terminal
    };
    let rehearsal = ready();
    let before = count(&rehearsal.screen());
    rehearsal.send(key);
    pause(500);
    let after = count(&rehearsal.screen());
    assert_ne!(before, after);
    median(7, || {
        let (terminal, sent) = (ready(), Instant::now());
        ms(
            sent,
            terminal.send(key).wait_until("the count", |output| {
                count(&output.emulator.screen().contents()) == after
            }),
        )
    })
}

pub fn long_queue() {
    let home = Home::with_policy(
        "actions: {payment.refund: {effect: 'Refund {amount} on order {order}', schema: {required: [order]}}}",
    );
    home.write("in.jsonl", (0..PENDING).map(proposal).collect::<String>());
    let timed = |args: &[&str]| timed(home.command(args));
    report("`propose` 100,000 from a file", "ms", timed(&["propose", "in.jsonl"]).1, None);
    report("`list --json`, 100,000 pending", "ms", timed(&["list", "--json"]).1, None);
    let (rows, took) = timed(&["list"]);
    report("`list`, 100,000 pending", "ms", took, None);
    home.write("one.json", proposal(1));
    report(
        "`propose` one, 100,000 pending",
        "ms",
        median(RUNS, || timed(&["propose", "one.json"]).1),
        None,
    );
    // The same words that yeanay's filter searches.
    let line = |(n, row): (usize, &str)| {
        format!("{} staging billing agent-{} shell.exec {}\n", &row[43..], n % 40, &row[..12])
    };
    home.write("rows", rows.lines().skip(1).enumerate().map(line).collect::<String>());

    let first_rows = |script| {
        median(RUNS, || {
            let terminal = launch(&home, script);
            ms(terminal.started, terminal.wait_for("restart billing-0"))
        })
    };
    report(
        "Launch to first rows, 100,000 pending",
        "ms",
        first_rows("\"$0\""),
        Some(("fzf", first_rows("fzf < rows"))),
    );

    let loaded = |script, sign| {
        let terminal = launch(&home, script);
        terminal.wait_for(sign);
        terminal
    };
    report(
        "Key to redraw in the queue, 100,000 pending",
        "ms",
        key_to_redraw(&loaded("\"$0\"", "pending"), "j"),
        None,
    );
    let fzf = || loaded("fzf < rows", "100000/100000");
    let console = || {
        let console = loaded("\"$0\"", "pending");
        console.press("/", "Filter:");
        console
    };
    let our_count = |screen: &str| {
        Some(screen.lines().rev().nth(1)?.split(" of ").nth(1)?.split(' ').next()?.to_owned())
    };
    let their_count =
        |screen: &str| Some(screen.split_once("/100000")?.0.rsplit(' ').next()?.to_owned());
    for (work, word) in [
        ("First filter key", "q"),
        ("Fifth filter key", "mail1"),
        ("A filter key that falls back to fuzzy", "resb"),
    ] {
        let theirs = filter_key(fzf, word, their_count);
        report(
            &format!("{work}, 100,000 pending"),
            "ms",
            filter_key(console, word, our_count),
            Some(("fzf", theirs)),
        );
    }

    // In its first minute a row counts seconds, which is not idle.
    pause(30_000);
    home.write("repo/file", "");
    for args in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "One"]] {
        home.git(&[&["-C", "repo"], args].concat());
    }
    home.write(
        "lazygit.yml",
        "disableStartupPopups: true\nupdate: {method: never}\ngit: {autoFetch: false}\n",
    );
    let empty = Home::new();
    let terminals = [
        launch(&home, "\"$0\""),
        launch(&empty, "\"$0\""),
        launch(&home, "lazygit -ucf \"$PWD/lazygit.yml\" -p repo"),
    ];
    let [full, empty, lazygit] = std::thread::scope(|scope| {
        terminals
            .map(|terminal| scope.spawn(move || idle(&terminal)))
            .map(|thread| thread.join().unwrap())
    });
    report("CPU while idle for 10 s, 100,000 pending", "ms", full.0, Some(("lazygit", lazygit.0)));
    report("CPU while idle for 10 s, empty queue", "ms", empty.0, Some(("lazygit", lazygit.0)));
    println!(
        "| Written while idle for 10 s, empty queue | {} bytes | lazygit: {} bytes | |",
        empty.1, lazygit.1
    );
}

pub fn wake_ups() {
    let home = Home::new();
    wake_ups_between(&home, &home, "");
}

pub fn wake_ups_between(agent: &Home, person: &Home, how: &str) {
    let console = launch(person, "\"$0\"");
    let (mut to_screen, mut to_resume) = (Vec::new(), Vec::new());
    for n in 0..60 {
        console.wait_for("Nothing is waiting");
        pause(50);
        let started = Instant::now();
        let mut gate = agent.spawn(&["run", "--", "echo", &format!("number-{n}")]);
        to_screen.push(ms(started, console.wait_for(&format!("Run echo number-{n}"))));
        console.press("\r", "a Approve").press("a", "1 Approve this action");
        let decided = Instant::now();
        console.send("1");
        BufReader::new(gate.child().stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        to_resume.push(ms(decided, Instant::now()));
        gate.finish().expect(0, "");
    }
    let poll = Some(("a one-second poll, by arithmetic", 950.0));
    report(
        &format!("Starting `yeanay run` to its row on screen{how}, p95"),
        "ms",
        percentile(to_screen, 95),
        poll,
    );
    report(
        &format!("The deciding key to the command's first output{how}, p95"),
        "ms",
        percentile(to_resume, 95),
        poll,
    );
}
