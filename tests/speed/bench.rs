//! Times the release binary beside its peers, in a 120×40 pseudo-terminal, and prints a table.
//!
//! `cargo bench --bench speed [-- queue wake patch line scale]`. It needs Linux, and fzf, tig,
//! delta, less, bat and lazygit on the path.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark fails by panicking"
)]

mod cards;
mod measure;
mod queue;
#[path = "../support/mod.rs"]
mod support;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let groups: [(&str, fn()); 5] = [
        ("queue", queue::long_queue),
        ("wake", queue::wake_ups),
        ("patch", cards::long_patch),
        ("line", cards::long_line),
        ("scale", cards::scaling),
    ];
    println!("| Work | yeanay | Peer | Peer ÷ yeanay |\n|---|---|---|---|");
    for (_, run) in groups
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        run();
    }
}
