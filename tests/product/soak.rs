//! Agents, reviewers and a backend at work while processes are killed at random.
//!
//! It lasts a few seconds. `YEANAY_SOAK=15m cargo test --release --test product soak -- --nocapture` also judges memory.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::backends::TOKEN;
use crate::backends::github::{GitHub, Run, is_review};
use crate::support::api::Api;
use crate::support::team::{CONFIG, Served, Team};
use crate::support::{Home, eventually, text};

/// The pace of the load; nothing here waits for a result this way.
fn pause(most_ms: u64) {
    std::thread::sleep(Duration::from_millis(fastrand::u64(..most_ms)));
}

/// Without the pages of the program and the database, which the kernel can drop.
fn own_mib(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .split("RssAnon:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

/// Runs commands that each leave a mark, and kills one in five. Gives those that it was told had run.
fn agent(home: &Home, name: usize, goes_on: impl Fn() -> bool) -> Vec<String> {
    let mut ran = Vec::new();
    for mark in (0..).map(|number| format!("{name}-{number}")).take_while(|_| goes_on()) {
        // The same key twice, as an agent that is unsure would try again.
        for is_killed in [fastrand::u8(..5) == 0, false] {
            let mut gate = home.spawn(&[
                "run",
                "--key",
                &mark,
                "--",
                "sh",
                "-c",
                &format!("echo {mark} >> marks"),
            ]);
            if is_killed {
                pause(150);
                gate.child().kill().unwrap();
            }
            ran.extend((gate.finish().code == 0).then(|| mark.clone()));
        }
        pause(400);
    }
    ran
}

/// Gives each decision that a server acknowledged.
fn reviewer(
    urls: &[String; 2],
    token: &str,
    goes_on: impl Fn() -> bool,
) -> Vec<(String, &'static str)> {
    let mut decided = Vec::new();
    while goes_on() {
        let mut api = Api::new(&urls[fastrand::usize(..2)], token);
        let pending = api.try_call("GET", "/v1/proposals", "").unwrap_or_default().1;
        for proposal in pending.as_array().into_iter().flatten() {
            let (act, event, body) = match fastrand::u8(..5) {
                0 => ("reject", "rejected", json!({"reason": "unsafe_timing"})),
                _ => ("approve", "approved", json!({"digest": proposal["digest"]})),
            };
            let id = text(&proposal["id"]);
            if let Ok((200, _)) =
                api.try_call("POST", &format!("/v1/proposals/{id}/{act}"), &body.to_string())
            {
                decided.push((id.to_owned(), event));
            }
        }
        pause(100);
    }
    decided
}

#[test]
fn nothing_is_lost_or_run_twice_and_the_audit_is_whole() {
    let long =
        std::env::var("YEANAY_SOAK").ok().map(|time| humantime::parse_duration(&time).unwrap());
    let (github, mut home) = (GitHub::with_runs(2), Home::new());
    home.write("config.toml", github.entry("") + CONFIG);
    home.variables.push(("SECRET", TOKEN.into()));
    let mut team = Team::in_home(home);
    let (mut victim, steady_pid) =
        (Served::start(&team.home, &[], &[]), team.server.process.child().id());
    let urls = [team.server.url.clone(), victim.url.clone()];
    let agents = [0, 1, 1, 0].map(|server| {
        let mut home = team.client("agent");
        home.variables.push(("YEANAY_URL", urls[server].clone()));
        home
    });
    let (tokens, watcher) = (["one", "two"].map(|name| team.token(name)), team.client("watcher"));
    let console = watcher.console(&[]);
    let (lasts, started) = (long.unwrap_or(Duration::from_secs(6)), Instant::now());
    let (goes_on, working) = (|| started.elapsed() < lasts, Mutex::new(()));
    let (mut kills, mut memory) = (0, Vec::new());

    let (ran, decided) = std::thread::scope(|threads| {
        let agents_at_work = working.lock().unwrap();
        let gates: Vec<_> = agents
            .iter()
            .enumerate()
            .map(|(name, home)| threads.spawn(move || agent(home, name, goes_on)))
            .collect();
        let people = tokens.each_ref().map(|token| {
            threads.spawn(|| {
                reviewer(&urls, token, || {
                    matches!(working.try_lock(), Err(std::sync::TryLockError::WouldBlock))
                })
            })
        });
        while goes_on() {
            github.runs.lock().unwrap().push(Run {
                attempt: 1,
                waiting: true,
                may_approve: true,
                reviews: Vec::new(),
            });
            // It claims a card, and dies holding it.
            let doomed = watcher.console(&[]);
            pause(1500);
            doomed.send("\r");
            pause(1500);
            drop(doomed);
            victim.restart(&team.home);
            kills += 2;
            memory.push(
                [steady_pid, console.pid().as_raw_pid() as u32]
                    .map(|pid| long.map_or(0.0, |_| own_mib(pid))),
            );
        }
        let ran: Vec<_> = gates.into_iter().flat_map(|gate| gate.join().unwrap()).collect();
        eventually("every deployment answered", || {
            github.runs.lock().unwrap().iter().all(|run| !run.waiting).then_some(())
        });
        drop(agents_at_work);
        (ran, people.map(|person| person.join().unwrap()).concat())
    });

    let marks: String =
        agents.iter().flat_map(|home| std::fs::read_to_string(home.path("marks"))).collect();
    let made: HashSet<_> = marks.lines().collect();
    assert_eq!(made.len(), marks.lines().count(), "something ran twice");
    assert!(!ran.is_empty() && ran.iter().all(|mark| made.contains(&**mark)));
    let admin = team.client("admin");
    let history = admin.list(&["--all"]);
    let may_have_run = |proposal: &&Value| {
        ["committed", "executing", "unknown"].contains(&text(&proposal["state"]))
    };
    let redeemed: HashSet<_> =
        history.iter().filter(may_have_run).flat_map(|proposal| proposal["key"].as_str()).collect();
    assert!(made.is_subset(&redeemed), "something ran with no approval");
    let mut events = HashMap::new();
    for event in admin.run(&["audit", "export"]).json_lines() {
        *events
            .entry((text(&event["proposal"]).to_owned(), text(&event["event"]).to_owned()))
            .or_insert(0) += 1;
    }
    assert!(
        decided.iter().all(|(id, event)| events.get(&(id.clone(), event.to_string())) == Some(&1)),
        "a decision was lost"
    );
    let answers = github.server.seen(is_review);
    assert_eq!(answers.len(), github.runs.lock().unwrap().len(), "a deployment was answered twice");
    let verified = admin.run(&["audit", "verify"]).expect(0, "").stdout;

    println!(
        "{} commands, {} decisions, {} deployments, {kills} servers and consoles killed. {verified}",
        made.len(),
        decided.len(),
        answers.len()
    );
    let (early, last) = (memory[memory.len() / 3], memory[memory.len() - 1]);
    println!(
        "MiB of the steady server and console: {early:.1?} after a third, {last:.1?} at the end"
    );
    assert!(early.into_iter().zip(last).all(|(early, last)| last <= early * 1.25 + 4.0));
}
