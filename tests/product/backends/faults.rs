//! What the mirror does for every backend, when replies are lost, processes die and policy has a view.

use std::sync::mpsc::channel;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::github::{GitHub, is_review, review};
use super::hcp_terraform::Hcp;
use super::{TOKEN, entry, home_with};
use crate::support::http::{Request, reply};
use crate::support::{Home, eventually, text};

fn standing(home: &Home, card: &Value) -> [String; 2] {
    let shown = home.show(card);
    ["state", "delivery"].map(|key| shown[key].as_str().unwrap_or_default().to_owned())
}

/// Kills `approve` with SIGKILL while the backend holds the first request that matches.
fn kill_during(
    github: &GitHub,
    home: &Home,
    card: &Value,
    matches: fn(&Request) -> bool,
    arrives: bool,
) {
    let ((reached, has_reached), (release, released)) = (channel(), channel::<()>());
    github.server.once(matches, move |usual| {
        let response = arrives.then(usual).flatten();
        reached.send(()).unwrap();
        let _ = released.recv();
        response
    });
    let mut approving = home.start_approving(card);
    has_reached.recv().unwrap();
    approving.signal(Signal::KILL);
    approving.exit_code();
    drop(release);
}

#[test]
fn a_decision_that_is_recorded_and_loses_its_reply_is_unknown_and_then_reconciled() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    let card = home.pending();
    let (server, (recovery, recover)) = (github.server.clone(), channel());
    github.server.once(is_review, move |usual| {
        usual();
        recovery.send(server.go_down()).unwrap();
        None
    });
    home.approve(&card).expect(1, "it is unknown whether deploys took the answer");
    assert_eq!(standing(&home, &card), ["unknown", "unknown"]);
    recover.recv().unwrap()();
    assert_eq!(standing(&home, &card), ["committed", "confirmed"]);
    assert_eq!(github.reviews(0).len(), 1);
}

#[test]
fn an_answer_that_never_arrived_is_not_sent_again_and_its_item_gets_a_new_card() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    let card = home.pending();
    github.server.once(is_review, |_| Some(reply(502, Value::Null)));
    home.approve(&card).expect(3, "no sign that the answer took effect");
    assert_eq!(
        (&home.pending()["earlier"]["id"], github.server.seen(is_review).len()),
        (&card["id"], 1)
    );
}

#[test]
fn a_kill_between_deciding_and_delivering_loses_nothing_and_repeats_nothing() {
    let github = GitHub::with_runs(3);
    let home = github.home();
    let [[unsent], [sent], [lost]] = ["/0", "/1", "/2"].map(|place| home.waiting(place));
    kill_during(&github, &home, &unsent, |_| true, false);
    assert!(github.reviews(0).is_empty());
    assert_eq!(standing(&home, &unsent), ["committed", "confirmed"]);

    kill_during(&github, &home, &sent, is_review, true);
    assert_eq!(standing(&home, &sent), ["committed", "confirmed"]);

    kill_during(&github, &home, &lost, is_review, false);
    eventually("it given up", || {
        (standing(&home, &lost) == ["failed", "not_delivered"]).then_some(())
    });
    assert_eq!([0, 1, 2].map(|run| github.reviews(run).len()), [1, 1, 0]);
}

#[test]
fn an_approval_that_lapses_in_an_outage_is_never_delivered_and_a_rejection_is() {
    let github = GitHub::with_runs(2);
    let home = github.home();
    home.write("policy.yaml", "actions:\n  github.deployment: {grant_lasts: 300ms}\n");
    let ([approved], [rejected]) = (home.waiting("/0"), home.waiting("/1"));
    let recover = github.server.go_down();
    home.reject(&rejected).expect(1, "not sent to deploys");
    home.approve(&approved);
    home.wait_for_state(&approved, "expired");
    recover();
    assert_eq!(home.pending()["earlier"]["id"], approved["id"]);
    assert_eq!((github.reviews(0).len(), &github.reviews(1)[0]["state"]), (0, &json!("rejected")));
}

#[test]
fn a_policy_that_tightens_before_delivery_stops_it() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    let (card, recover) = (home.pending(), github.server.go_down());
    home.approve(&card).expect(1, "not sent");
    home.write("policy.yaml", "actions:\n  github.deployment: {mode: forbidden}\n");
    recover();
    assert_eq!(
        (standing(&home, &card), github.reviews(0)),
        (["stale", "not_delivered"].map(String::from), vec![])
    );
}

#[test]
fn three_backends_with_one_down_give_one_list_that_marks_it_and_keeps_its_ids() {
    let (github, hcp) = (GitHub::with_runs(1), Hcp::with_runs(1));
    // It accepts connections and never answers, so nothing may wait for it.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let agents =
        entry("agents", "langgraph", &format!("http://{}", silent.local_addr().unwrap()), "");
    let home = home_with(&[github.entry(""), hcp.entry(), agents].concat(), TOKEN);
    let mut console = home.console(&[]);
    console.wait_for("local ok · deploys ok · infra ok · agents loading");
    console.wait_for("2 pending");
    drop(silent);
    console.wait_for("agents DOWN since");
    console.resize(40, 10);
    console.wait_for("1 DOWN");
    console.send("q");
    assert_eq!(console.exit_code(), 0);

    let listed = home.run(&["list", "--json"]).expect(1, "agents is DOWN").json();
    let kept = |card: &Value| ["id", "created_at", "budget_ends_at"].map(|key| card[key].clone());
    let ids = |cards: &[Value]| cards.iter().map(kept).collect::<Vec<_>>();
    let _ = github.server.go_down();
    assert_eq!(
        (ids(listed.as_array().unwrap()).len(), ids(listed.as_array().unwrap())),
        (2, ids(&home.list(&["--all"])))
    );
}

#[test]
fn an_empty_queue_with_a_dead_backend_does_not_say_that_nothing_waits() {
    let github = GitHub::with_runs(1);
    let (home, recover) = (github.home(), github.server.go_down());
    assert!(!home.run(&["list"]).expect(1, "DOWN").stderr.contains("nothing is waiting"));
    let console = home.console(&[]);
    console.wait_for("something may be waiting there");
    recover();
    console.wait_for("Deploy c0ffee1");
    console.wait_for("deploys ok");
}

#[test]
fn the_console_follows_each_decision_and_closes_a_menu_on_what_was_decided_elsewhere() {
    let github = GitHub::with_runs(3);
    let home = github.home();
    let mut console = home.console(&[]);
    console.wait_for("3 pending");
    console.wait_for("> Deploy");
    console.press("\r", "a Approve").press("a", "Approve this action");
    github.change(0, |run| {
        (run.waiting, run.reviews) = (false, vec![review("reviewer-2", "rejected", "")])
    });
    console.wait_for("decided elsewhere by reviewer-2");

    let (release, released) = channel::<()>();
    github.server.once(is_review, move |usual| released.recv().ok().and_then(|()| usual()));
    console
        .press("\x1b", "Enter Open")
        .press("\r", "a Approve")
        .press("a", "Approve this action")
        .press("1", "sending to deploys");
    release.send(()).unwrap();
    console.wait_for("deploys has your");

    // Quitting straight after a decision still sends it.
    console.press("\r", "a Approve").press("r", "Wrong target").send("1");
    console.wait_until("the rejection", |output| {
        let screen = output.emulator.screen().contents();
        screen.contains("Rejected (") || screen.contains("has your rejection")
    });
    console.send("q");
    assert_eq!((console.exit_code(), github.reviews(2).len()), (0, 1));
}

#[test]
fn policy_decides_nothing_upstream_unless_the_backend_asks_for_that() {
    for (rules, state, sent) in [
        ("mode: auto", "committed", "approved"),
        ("mode: human_only", "refused", "rejected"),
        ("expires_in: 1ms", "expired", "rejected"),
    ] {
        let (github, policy) =
            (GitHub::with_runs(1), format!("actions:\n  github.deployment: {{{rules}}}\n"));
        let home = github.home();
        home.write("policy.yaml", &policy);
        let card = home.pending();
        if state == "refused" {
            home.approve(&card).expect(3, "for a person to do");
        }
        home.run(&["withdraw", text(&card["id"])]).expect(3, "deploys acts on it");
        assert_eq!((&home.show(&card)["state"], github.reviews(0).len()), (&json!("pending"), 0));

        let home = home_with(&github.entry("policy_decides = true"), TOKEN);
        home.write("policy.yaml", &policy);
        let card = eventually("it confirmed", || {
            home.list(&["--all"]).pop().filter(|card| card["delivery"] == "confirmed")
        });
        assert_eq!((text(&card["state"]), text(&github.reviews(0)[0]["state"])), (state, sent));
    }
}

#[test]
fn several_processes_mirror_one_backend_and_one_of_them_delivers() {
    let github = GitHub::with_runs(20);
    let home = github.home();
    let consoles = [(); 3].map(|()| home.console(&[]));
    for console in &consoles {
        console.wait_for("20 pending");
    }
    let [card] = home.waiting("/7");
    home.approve(&card).expect(0, "confirmed");
    for console in &consoles {
        console.wait_for("19 pending");
    }
    assert_eq!((home.list(&["--all"]).len(), github.server.seen(is_review).len()), (20, 1));
}

#[test]
fn a_passing_404_neither_hides_an_item_nor_ends_its_decision() {
    let hcp = Hcp::with_runs(1);
    let home = hcp.home();
    let not_found =
        |matches: fn(&Request) -> bool| hcp.server.once(matches, |_| Some(reply(404, Value::Null)));
    not_found(|request| request.target.contains("/runs/"));
    assert_eq!(home.list(&[]).len(), 0);
    let card = home.pending();
    not_found(|request| request.target.contains("/runs/"));
    not_found(|request| request.target.contains("/organizations/"));
    home.reject(&card).expect(1, "not sent to infra");
    assert_eq!(standing(&home, &card), ["rejected", "confirmed"]);
}
