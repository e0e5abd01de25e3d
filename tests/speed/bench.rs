//! Times the release binary beside its peers, in a 120×40 pseudo-terminal, and prints a table.
//!
//! `.ci/speed [GROUP…]` provides the peers and runs it. It needs Linux.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark fails by panicking"
)]

mod cards;
mod commands;
mod gates;
mod history;
mod measure;
mod queue;
#[path = "../support/mod.rs"]
mod support;
mod team;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let groups: [(&str, fn()); 12] = [
        ("queue", queue::long_queue),
        ("wake", queue::wake_ups),
        ("patch", cards::long_patch),
        ("line", cards::long_line),
        ("scale", cards::scaling),
        ("gates", gates::hook_and_proxy),
        ("stats", history::statistics),
        ("audit", history::verification),
        ("intake", team::intake),
        ("delivery", team::delivery),
        ("crowd", team::crowd),
        ("commands", commands::at_three_sizes),
    ];
    println!("| Work | yeanay | Peer | Peer ÷ yeanay |\n|---|---|---|---|");
    for (_, run) in groups
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        run();
    }
}
