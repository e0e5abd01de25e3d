//! A team server on loopback: intake, delivery, and a crowd.

use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit};
use serde_json::{Value, json};

use crate::measure::*;
use crate::queue::{proposal, wake_ups_between};
use crate::support::api::Api;
use crate::support::team::Team;
use crate::support::{Home, postgres, text};

const CLIENTS: usize = 8;
const SECONDS: u64 = 10;

fn team(database: &str) -> Team {
    let mut home = Home::plainly_named();
    home.write("config.toml", "[server]\nrequests_per_second = 100000");
    home.variables
        .extend((database == "PostgreSQL").then(|| ("YEANAY_DATABASE", postgres::new_database())));
    Team::in_home(home)
}

fn pgbench() -> f64 {
    let (home, url) = (Home::plainly_named(), postgres::new_database());
    timed(home.program("pgbench", &["-i", "-q", "-s", "10", &url]));
    let (output, _) = timed(home.program(
        "pgbench",
        &["-N", "-c", &CLIENTS.to_string(), "-j", "2", "-T", &SECONDS.to_string(), &url],
    ));
    output.split("tps = ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
}

fn intake_rate(team: &Team) -> f64 {
    let (clients, started) =
        ((0..CLIENTS).map(|n| team.api(&format!("agent-{n}"))).collect::<Vec<_>>(), Instant::now());
    let send = |(client, mut api): (usize, Api)| {
        let numbers = (client..)
            .step_by(CLIENTS)
            .take_while(|_| started.elapsed() < Duration::from_secs(SECONDS));
        numbers
            .inspect(|n| {
                assert_eq!(api.try_call("POST", "/v1/proposals", &proposal(*n)).unwrap().0, 200)
            })
            .count()
    };
    let sent: usize = std::thread::scope(|threads| {
        let running: Vec<_> = clients
            .into_iter()
            .enumerate()
            .map(|client| threads.spawn(move || send(client)))
            .collect();
        running.into_iter().map(|client| client.join().unwrap()).sum()
    });
    let rate = sent as f64 / started.elapsed().as_secs_f64();
    assert_eq!(team.api("person").post("/v1/console/totals", &json!({})).1["pending"], sent);
    rate
}

pub fn intake() {
    let (theirs, ours) = (median(3, pgbench), median(3, || intake_rate(&team("PostgreSQL"))));
    println!(
        "| Intake over HTTP, 8 clients, PostgreSQL | {ours:.0} a second | `pgbench -N`: {theirs:.0} a second | {:.2} of it |",
        ours / theirs
    );
    println!(
        "| Intake over HTTP, 8 clients, SQLite | {:.0} a second | | |",
        intake_rate(&team("SQLite"))
    );
}

pub fn delivery() {
    for database in ["SQLite", "PostgreSQL"] {
        let team = team(database);
        wake_ups_between(
            &team.client("agent"),
            &team.client("person"),
            &format!(", through a server on {database}"),
        );
    }
}

pub fn crowd() {
    let files = rustix::process::getrlimit(Resource::Nofile);
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })
        .unwrap();
    for database in ["SQLite", "PostgreSQL"] {
        let mut team = team(database);
        let (person, mut api) = (team.client("person"), team.api("person"));
        let wait = |(agent, proposal): &mut (Api, Value)| {
            agent
                .send(
                    "GET",
                    &format!("/v1/proposals/{}/wait?timeout=40s", text(&proposal["id"])),
                    "",
                )
                .unwrap();
        };
        let arrive = |n: usize| {
            let mut agent = team.api("agent").with("yeanay-session", n);
            let proposed = agent.try_call("POST", "/v1/proposals", &proposal(n)).unwrap().1;
            let mut waiting = (agent, proposed);
            wait(&mut waiting);
            waiting
        };
        let mut agents: Vec<_> = (0..5000).map(arrive).collect();
        let consoles: Vec<_> = (0..100)
            .map(|_| launch(&person, "\"$0\""))
            .inspect(|console| _ = console.wait_for("5,000 pending"))
            .collect();
        // Every poll runs out once and is made again.
        for waiting in &mut agents {
            assert_eq!(waiting.0.receive().unwrap().1["state"], "pending");
            wait(waiting);
        }
        let mut resume_time = |pauses: u64| {
            let decide = |(mut agent, proposal): (Api, Value)| {
                pause(pauses);
                let started = Instant::now();
                api.send(
                    "POST",
                    &format!("/v1/proposals/{}/approve", text(&proposal["id"])),
                    &json!({"digest": proposal["digest"]}).to_string(),
                )
                .unwrap();
                assert_eq!(agent.receive().unwrap().1["state"], "approved");
                let took = ms(started, Instant::now());
                api.receive().unwrap();
                took
            };
            percentile(agents.split_off(agents.len() - 20).into_iter().map(decide).collect(), 95)
        };
        let work = format!("5,000 waiting agents and 100 consoles, {database}");
        report(
            &format!("{work}: approval to the agent's answer, p95"),
            "ms",
            resume_time(700),
            None,
        );
        let _stalled = stall(&team);
        report(&format!("{work}: the same beside stalled clients"), "ms", resume_time(700), None);
        consoles.iter().for_each(|console| _ = console.wait_for("4,961 pending"));
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", team.server.process.child().id()))
                .unwrap();
        let peak: f64 = status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        report(&format!("{work}: the server's peak memory"), "MiB", peak / 1024.0, None);
    }
}

/// One that never reads its events, one that never reads a large answer, and one that never ends its body.
fn stall(team: &Team) -> [Api; 3] {
    let [mut deaf, mut full, mut mute] =
        ["person", "agent", "agent"].map(|name| team.api(name).with("last-event-id", 0));
    deaf.send("GET", "/v1/events", "").unwrap();
    let large = json!({"action": {"type": "large", "params": {"text": "x".repeat(8 << 20)}}});
    full.send("POST", "/v1/proposals", &large.to_string()).unwrap();
    mute.write(&format!(
        "POST /v1/proposals HTTP/1.1\r\nhost: test\r\ncontent-length: 999\r\n{}\r\n{{",
        mute.headers
    ))
    .unwrap();
    pause(1000);
    [deaf, full, mute]
}
