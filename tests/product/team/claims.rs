//! Claims between people on different machines.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{POLICY, refund, says, seen};
use crate::support::team::Team;
use crate::support::{eventually, text};

#[track_caller]
fn held_by(team: &Team, proposal: &Value, holder: Value) {
    eventually("the claim change", || {
        (team.api("agent").read(proposal)["claimed_by"] == holder).then_some(())
    });
}

#[test]
fn a_claim_from_an_old_view_is_refused_by_name_and_a_killed_consoles_lease_lapses() {
    let team = Team::new(POLICY);
    let (proposal, mut two) = (team.api("agent").propose(&refund(80)), team.api("support-2"));
    let home = team.client("support-1");
    let console = home.console(&["review", text(&proposal["id"])]);
    console.wait_for("· you");
    let edit = json!({"digest": proposal["digest"], "set": [{"pointer": "/amount", "value": 1}]});
    let acts = [
        ("claim", json!({})),
        ("approve", seen(&proposal)),
        ("edit", edit),
        ("reject", json!({"reason": "wrong_target"})),
        ("hand-over", json!({"to": "support-3"})),
    ];
    for (act, body) in acts {
        says(two.act(&proposal, act, body, 409), "claimed by support-1");
    }
    two.act(&proposal, "release", json!({}), 200);
    held_by(&team, &proposal, json!("support-1"));
    console.signal(Signal::KILL);
    held_by(&team, &proposal, Value::Null);
    two.act(&proposal, "approve", seen(&proposal), 200);
}

#[test]
fn ones_own_request_names_the_rule_and_is_neither_claimed_nor_opened() {
    let team = Team::new(POLICY);
    let home = team.client("support-1");
    let proposal = home.propose(&refund(80));
    let console = home.console(&["review", text(&proposal["id"])]);
    console.wait_for("support-1 proposed it, and nobody");
    assert!(!console.screen().contains("a Approve"));
    console.press("e", "Read-only").press("a", "Cannot be approved: support-1 proposed it");
    let lines = home.console(&["--plain", "review", text(&proposal["id"])]);
    lines.hear("nobody approves their own request");
    assert!(lines.say("approve").contains("Cannot be approved"));
    let shown = home.show(&proposal);
    assert_eq!([&shown["claimed_by"], &shown["opened_at"]], [&Value::Null; 2]);
}

#[test]
fn a_takeover_and_a_handover_are_deliberate_and_logged() {
    let team = Team::new(POLICY);
    let proposal = team.api("agent").propose(&refund(80));
    let (id, homes) = (
        text(&proposal["id"]),
        ["support-1", "support-2", "support-3"].map(|name| team.client(name)),
    );
    let one = homes[0].console(&["review", id]);
    one.wait_for("· you");
    let two = homes[1].console(&["review", id]);
    two.wait_for("t Take over");
    two.press("t", "taken this card over from support-1");
    one.wait_for("support-2 now holds this card");
    homes[1].run(&["hand-over", id, "finance-1"]).expect(2, "It can go to support-1, support-3");
    two.press("o", "support-3").send("t-3");
    two.wait_until("one colleague", |output| {
        !output.emulator.screen().contents().contains(" support-1")
    });
    two.press("\r", "Handed to support-3");
    held_by(&team, &proposal, json!("support-3"));

    let three = homes[2].console(&["--plain"]);
    assert!(three.say("mine").contains("1. Refund 80"));
    three.say("open 1");
    assert!(three.say("hand over").contains("1. support-1 2. support-2"));
    assert!(three.say("1").contains("Handed to support-1"));
    let timeline = homes[0].run(&["audit", "show", id]);
    timeline
        .expect(0, "support-2 took it over from support-1")
        .expect(0, "support-2 handed it to support-3");
}

#[test]
fn an_idle_claim_is_released_and_a_busy_console_outlives_many_leases() {
    let team = Team::new(POLICY);
    let [idle, held] = [80, 81].map(|amount| team.api("agent").propose(&refund(amount)));
    let homes = ["support-1", "support-2"].map(|name| team.client(name));
    let holding = homes[1].console(&["review", text(&held["id"])]);
    holding.wait_for("· you");
    homes[0].write("config.toml", "claim_idle = \"8s\"");
    let console = homes[0].console(&["review", text(&idle["id"])]);
    console.wait_for("This card is idle");
    held_by(&team, &idle, Value::Null);
    assert_eq!(team.api("agent").read(&held)["claimed_by"], "support-2");
}

#[test]
fn a_servers_name_finds_its_rows_and_is_read_back() {
    let team = Team::new("actions: {}");
    let mut home = crate::support::Home::new();
    home.variables.push(("EU_TOKEN", team.token("person")));
    home.run(&[
        "backend",
        "add",
        "eu",
        "--kind",
        "yeanay",
        "--url",
        &team.server.url,
        "--secret-env",
        "EU_TOKEN",
    ])
    .expect(0, "it answers");
    home.propose(&crate::call(json!({})));
    team.api("agent").propose(&crate::call(json!({})));
    let console = home.console(&["--plain"]);
    console.hear("2 pending");
    assert!(console.say("search EU").contains("Filter: 1 match"));
    console.say("1");
    assert!(console.say("approve").contains("Where: eu: "));
}
