//! Each everyday command and screen, on a short queue, a long one, and a long history.

use std::time::Instant;

use serde_json::Value;

use crate::measure::*;
use crate::queue::proposal;
use crate::support::{Home, text};

const RUNS: usize = 5;

/// In order, on a proposal that is new for each round.
const COMMANDS: [&str; 11] = [
    "propose one.json",
    "policy explain one.json",
    "show ID",
    "edit ID --digest DIGEST --set /amount=2",
    "reject ID --reason wrong_target",
    "audit show ID",
    "audit checkpoint",
    "stats",
    "stats --class payment.refund",
    "token list",
    "doctor",
];

/// From the queue: what it is, its key, and words that only it shows.
const SCREENS: [(&str, &str, &str); 6] = [
    ("Opening a card", "\r", "a Approve"),
    ("Its timeline", "\rT", "proposed it"),
    ("The palette", "?", "Commands"),
    ("The history", "h", "rejected"),
    ("The latency screen", "l", "p95"),
    ("Backends' health", "b", "╭ Backends"),
];

fn with_pending(count: usize) -> Home {
    let home = Home::new();
    home.run_with(&["propose", "-"], (0..count).map(proposal).collect::<String>()).expect(0, "");
    home
}

fn time_commands(home: &Home) -> Vec<f64> {
    home.write("one.json", proposal(1));
    let round = |_| {
        let new: Value = home.run(&["propose", "one.json", "--json"]).json();
        COMMANDS.map(|line| {
            let line = line.replace("DIGEST", text(&new["digest"])).replace("ID", text(&new["id"]));
            timed(home.command(&line.split(' ').collect::<Vec<_>>())).1
        })
    };
    let rounds: Vec<_> = (0..RUNS).map(round).collect();
    (0..COMMANDS.len())
        .map(|at| percentile(rounds.iter().map(|round| round[at]).collect(), 50))
        .collect()
}

fn time_screens(home: &Home) -> Vec<f64> {
    let launched = |(script, words): (&str, &str)| {
        median(RUNS, || {
            let terminal = launch(home, script);
            ms(terminal.started, terminal.wait_for(words))
        })
    };
    let reached = |(_, keys, words): (&str, &str, &str)| {
        median(RUNS, || {
            let (terminal, (before, key)) = (launch(home, "\"$0\""), keys.split_at(keys.len() - 1));
            terminal.wait_for("Recovery");
            terminal.send(before);
            pause(100);
            let sent = Instant::now();
            ms(sent, terminal.send(key).wait_for(words))
        })
    };
    let launches = [("\"$0\"", "agent-"), ("\"$0\" --plain", "queue>")];
    launches.map(launched).into_iter().chain(SCREENS.map(reached)).collect()
}

pub fn at_three_sizes() {
    let long_history = Home::new();
    crate::history::copy_decided_requests(&long_history);
    let columns = [with_pending(10), with_pending(100_000), long_history]
        .map(|home| [time_commands(&home), time_screens(&home)].concat());
    let commands = COMMANDS.map(|line| {
        let is_name = |word: &&str| !word.contains(['.', 'D']);
        format!("`{}`", line.split(' ').take_while(is_name).collect::<Vec<_>>().join(" "))
    });
    let screens =
        ["Launch", "Launch in line mode"].into_iter().chain(SCREENS.map(|(name, ..)| name));
    println!(
        "\n| Milliseconds | 10 pending | 100,000 pending | 1,000,000 in history |\n|---|---|---|---|"
    );
    for (at, name) in commands.into_iter().chain(screens.map(String::from)).enumerate() {
        let [few, many, old] = columns.each_ref().map(|column| column[at]);
        println!("| {name} | {few:.1} | {many:.1} | {old:.1} |");
    }
}
