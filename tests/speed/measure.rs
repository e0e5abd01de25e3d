//! Timing, and what the kernel knows of a terminal's processes.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::{Home, Terminal, binary};

pub const RUNS: usize = 11;

/// Every program is started the same way, so each pays the same for it.
pub fn launch(home: &Home, script: &str) -> Terminal {
    Terminal::start(
        &home.program("sh", &["-c", &format!("exec {script}"), binary().to_str().unwrap()]),
        120,
        40,
    )
}

pub fn ms(from: Instant, to: Instant) -> f64 {
    to.duration_since(from).as_secs_f64() * 1e3
}

/// A command's output, and how long it took.
pub fn timed(mut command: std::process::Command) -> (String, f64) {
    let started = Instant::now();
    let output = command.output().unwrap();
    let took = ms(started, Instant::now());
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), took)
}

pub fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

pub fn median(runs: usize, sample: impl FnMut() -> f64) -> f64 {
    percentile(std::iter::repeat_with(sample).take(runs).collect(), 50)
}

pub fn report(work: &str, unit: &str, ours: f64, peer: Option<(&str, f64)>) {
    let shown = |value: f64| {
        format!("{value:.*} {unit}", if value < 1.0 { 2 } else { usize::from(value < 100.0) })
    };
    match peer {
        Some((name, theirs)) => println!(
            "| {work} | {} | {name}: {} | {:.1} |",
            shown(ours),
            shown(theirs),
            theirs / ours
        ),
        None => println!("| {work} | {} | | |", shown(ours)),
    }
}

/// A person's pause between keys, in which background work finishes.
pub fn pause(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// The median time from a key to the first bytes of its frame.
pub fn key_to_redraw(terminal: &Terminal, key: &str) -> f64 {
    median(201, || {
        pause(15);
        let (before, sent) = (terminal.look(|output| output.bytes.len()), Instant::now());
        terminal.send(key).wait_until("a redraw", |output| output.bytes.len() > before);
        ms(
            sent,
            terminal
                .look(|output| output.arrivals[output.arrivals.partition_point(|at| *at < sent)]),
        )
    })
}

/// The /proc folder of each process in the terminal's session, and the fields of its `stat` after the name.
fn session(terminal: &Terminal) -> Vec<(std::path::PathBuf, Vec<u64>)> {
    let stat = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path().join("stat")).ok()?;
        Some((
            entry.path(),
            text.rsplit_once(") ")?
                .1
                .split(' ')
                .map(|field| field.parse().unwrap_or(0))
                .collect::<Vec<_>>(),
        ))
    };
    let leader = terminal.pid().as_raw_pid() as u64;
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(stat)
        .filter(|(_, fields)| fields[3] == leader)
        .collect()
}

pub fn resident_mib(terminal: &Terminal) -> f64 {
    session(terminal)
        .iter()
        .map(|(_, fields)| fields[21] as f64 * 4096.0 / f64::from(1 << 20))
        .sum()
}

/// CPU milliseconds and bytes written over ten untouched seconds. Ended children are included.
pub fn idle(terminal: &Terminal) -> (f64, usize) {
    let cpu = || -> f64 {
        let thread = |task: fs::DirEntry| {
            fs::read_to_string(task.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        let own = |folder: &std::path::Path| {
            fs::read_dir(folder.join("task"))
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(thread)
                .sum::<f64>()
                / 1e6
        };
        session(terminal)
            .iter()
            .map(|(folder, fields)| own(folder) + (fields[13] + fields[14]) as f64 * 10.0)
            .sum()
    };
    // Long enough for the threads of start-up to have ended, which would take their time with them.
    pause(12_000);
    let before = (cpu(), terminal.look(|output| output.bytes.len()));
    pause(10_000);
    (cpu() - before.0, terminal.look(|output| output.bytes.len()) - before.1)
}
