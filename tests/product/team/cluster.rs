//! Two servers on one PostgreSQL, while each of the three is killed in turn.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use serde_json::{Value, json};

use super::escalation::{delivered, with_webhooks};
use super::{POLICY, refund, same, seen};
use crate::support::api::Api;
use crate::support::postgres::Postgres;
use crate::support::team::{CONFIG, LONG_LEASE, Served, Team};
use crate::support::{eventually, text};

/// Every write that a server has acknowledged: a proposal's id, and the event that it made.
type Acknowledged = Mutex<Vec<(String, &'static str)>>;

struct Finish<'a>(&'a AtomicBool, &'a AtomicI64);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
        self.1.store(0, Ordering::SeqCst);
    }
}

/// Proposes, races an approval against a rejection, and then races two redeems, each pair across both servers.
fn race(
    urls: &[String; 2],
    [agent, one, two]: &[String; 3],
    number: u32,
    acknowledged: &Acknowledged,
) -> Option<()> {
    let post = |server: usize, token: &str, path: String, body: Value, event| {
        let (status, answer) =
            Api::new(&urls[server % 2], token).try_call("POST", &path, &body.to_string()).ok()?;
        assert!([200, 409, 503].contains(&status), "{status} {answer}");
        (status == 200)
            .then(|| acknowledged.lock().unwrap().push((text(&answer["id"]).into(), event)))?;
        Some(answer)
    };
    let first = number as usize;
    let proposal = post(first, agent, "/v1/proposals".into(), refund(number % 500), "proposed")?;
    let path = |act: &str| format!("/v1/proposals/{}/{act}", text(&proposal["id"]));
    std::thread::scope(|threads| {
        threads.spawn(|| post(first, one, path("approve"), seen(&proposal), "approved"));
        threads.spawn(|| {
            post(first + 1, two, path("reject"), json!({"reason": "wrong_target"}), "rejected")
        });
    });
    std::thread::scope(|threads| {
        threads.spawn(|| post(0, agent, path("redeem"), same(&proposal), "redeemed"));
        threads.spawn(|| post(1, agent, path("redeem"), same(&proposal), "redeemed"));
    });
    Some(())
}

/// Reads events as a console does, from whichever server answers, up to `last` once that is set.
fn follow(urls: &[String; 2], token: &str, last: &AtomicI64) -> Vec<Value> {
    let mut events: Vec<Value> = Vec::new();
    for url in urls.iter().cycle().take_while(|_| last.load(Ordering::SeqCst) > 0) {
        let mut stream = Api::new(url, token)
            .with("last-event-id", events.last().map_or(&json!(0), |event| &event["seq"]));
        let is_open =
            stream.try_call("GET", "/v1/events", "").is_ok_and(|(status, _)| status == 200);
        while let Some(event) = is_open.then(|| stream.next_event()).flatten() {
            events.push(event);
            if events.len() as i64 >= last.load(Ordering::SeqCst) {
                return events;
            }
        }
    }
    events
}

#[test]
#[ignore = "needs PostgreSQL; run .ci/peers team"]
fn nothing_acknowledged_is_lost_done_twice_or_missed() {
    let (postgres, (mut home, receiver)) = (
        Postgres::start(),
        with_webhooks(&format!("{POLICY}  late: {{budget: 1s, expires_in: 2s}}\n")),
    );
    home.variables.push(("YEANAY_DATABASE", postgres.url()));
    // The waiting gate knows only one server, and must outlast its restarts.
    home.write("config.toml", home.read("config.toml").replace(CONFIG, LONG_LEASE));
    let mut team = Team::in_home(home);
    let mut second = Served::start(&team.home, &[], &[]);
    let (urls, tokens) = (
        [team.server.url.clone(), second.url.clone()],
        ["agent", "support-1", "support-2"].map(|name| team.token(name)),
    );
    let (admin, agent) = (team.client("admin"), team.client("agent-waiting"));
    let (gate, waiting) =
        (agent.spawn(&["run", "--", "sh", "-c", "echo once >> ran"]), admin.pending());
    let console = admin.console(&[]);
    let (acknowledged, stop, last) =
        (Acknowledged::default(), AtomicBool::new(false), AtomicI64::new(i64::MAX));
    let events = std::thread::scope(|threads| {
        let _ends_threads_on_failure = Finish(&stop, &last);
        let follower = threads.spawn(|| follow(&urls, &tokens[1], &last));
        let racing = || {
            (0..)
                .take_while(|_| !stop.load(Ordering::SeqCst))
                .filter_map(|number| race(&urls, &tokens, number, &acknowledged))
                .count()
        };
        let racers = [(); 4].map(|()| threads.spawn(racing));
        let progress = || {
            let before = acknowledged.lock().unwrap().len();
            eventually("more writes", || {
                (acknowledged.lock().unwrap().len() > before + 60).then_some(())
            });
        };
        for _ in 0..3 {
            for server in [&mut team.server, &mut second] {
                progress();
                server.kill();
                progress();
                server.restart(&team.home);
            }
            postgres.crash();
            assert!(urls.iter().all(|url| Api::new(url, "").get("/ready").0 == 503
                && Api::new(url, "").get("/health").0 == 200));
            console.wait_for("DOWN since");
            postgres.resume();
        }
        progress();
        stop.store(true, Ordering::SeqCst);
        racers.into_iter().for_each(|racer| assert!(racer.join().unwrap() > 0));
        let mut api = Api::new(&urls[1], &team.token("admin"));
        eventually("both servers back", || {
            urls.iter().all(|url| Api::new(url, "").get("/ready").0 == 200).then_some(())
        });
        last.store(api.get("/v1/audit/end").1[0].as_i64().unwrap() + 1, Ordering::SeqCst);
        api.act(&waiting, "approve", seen(&waiting), 200);
        follower.join().unwrap()
    });

    assert!(
        events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq),
        "an event was missed or repeated"
    );
    let mut logged: HashMap<_, usize> = HashMap::new();
    for event in &events {
        let name = text(&event["event"]);
        let kinds =
            [name].into_iter().chain(["approved", "rejected"].contains(&name).then_some("decided"));
        kinds.for_each(|kind| *logged.entry((text(&event["proposal"]), kind)).or_default() += 1);
    }
    assert!(logged.values().all(|times| *times == 1), "something happened twice");
    let mut acknowledged = acknowledged.into_inner().unwrap();
    assert!(
        acknowledged.iter().all(|(id, event)| logged.contains_key(&(id.as_str(), *event))),
        "an acknowledged write was lost"
    );
    assert!(
        ["rejected", "redeemed"]
            .iter()
            .all(|kind| acknowledged.iter().any(|(_, event)| event == kind))
    );
    acknowledged.sort();
    assert!(acknowledged.windows(2).all(|pair| pair[0] != pair[1]), "two racers both won");
    println!("{} writes acknowledged, {} events", acknowledged.len(), events.len());
    gate.finish().expect(0, "");
    assert_eq!(agent.read("ran"), "once\n");
    admin.run(&["audit", "verify"]).expect(0, "The chain is whole");
    console.wait_for(&format!("{} pending", admin.list(&[]).len()));

    team.api("agent").propose(&json!({"action": {"type": "late", "params": {}}}));
    let notices = eventually("the expiry", || {
        Some(delivered(&receiver, "/json"))
            .filter(|all| all.iter().any(|it| it.body["notice"] == "expiry"))
    });
    assert!(
        notices
            .windows(2)
            .all(|pair| pair[0].body["event"].as_i64() < pair[1].body["event"].as_i64()),
        "{notices:?}"
    );
}
