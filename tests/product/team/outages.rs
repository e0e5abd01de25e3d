//! What gates and consoles do while a server is away.

use rustix::process::Signal;
use serde_json::json;

use super::{POLICY, refund, seen};
use crate::call;
use crate::support::team::{LONG_LEASE, Team};
use crate::support::{Home, text};

#[test]
fn gates_fail_closed_and_never_use_the_local_queue() {
    let mut team = Team::new(POLICY);
    let mut agent = team.client("agent");
    agent.write("policy.yaml", "actions: {shell.exec: {mode: auto}}");
    team.server.kill();
    agent.run(&["run", "--", "touch", "ran"]).expect(125, "cannot be reached");
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Bash", "tool_input": {"command": "ls"}});
    agent.run_with(&["hook", "claude"], event.to_string()).expect(2, "not run");
    agent.run(&["list"]).expect(1, "cannot be reached");
    agent.variables.remove(0);
    agent.run(&["run", "--", "touch", "ran"]).expect(125, "YEANAY_URL is not");
    assert!(!agent.path("ran").exists() && !agent.path("data").exists());
}

#[test]
fn a_waiting_gate_and_a_console_outlive_a_killed_and_a_stopped_server() {
    let mut team = Team::new(POLICY);
    let (agent, person) = (team.client("agent"), team.client("support-1"));
    let gate = agent.spawn(&["run", "--", "touch", "ran"]);
    let (proposal, console) = (person.pending(), person.console(&[]));
    console.wait_for("Run touch ran");
    team.server.kill();
    console.wait_for("DOWN since");
    team.server.restart(&team.home);
    console.wait_for("1 pending");

    team.server.process.signal(Signal::TERM);
    assert!(
        team.server.process.child().wait().unwrap().success(),
        "open streams must not hold it up"
    );
    team.server.restart(&team.home);
    team.api("agent").propose(&refund(80));
    console.wait_for("2 pending");
    team.api("support-2").act(&proposal, "approve", seen(&proposal), 200);
    gate.finish().expect(0, "");
    assert_eq!(person.show(&proposal)["state"], "committed");
}

#[test]
fn a_server_that_freezes_is_marked_down_and_holds_up_no_other_card() {
    let (mut team, mut home) = (Team::new(POLICY), Home::with_policy(POLICY));
    home.variables.push(("TOKEN", team.token("support-1")));
    let place = ["--kind", "yeanay", "--url", &team.server.url, "--secret-env", "TOKEN"];
    home.run(&[&["backend", "add", "team"][..], &place].concat()).expect(0, "");
    team.api("agent").propose(&refund(100));
    let console = home.console(&[]);
    console.wait_for("Refund 100");
    console.press("\r", "· you");
    let local = home.propose(&refund(200));
    console.wait_for("2 pending");

    team.server.process.signal(Signal::STOP);
    let (lines, list) = (home.console(&["--plain"]), home.spawn(&["list"]));
    // The release of this card's claim gets no answer.
    console.press("\x1b", "Enter Open").wait_for("team DOWN since");
    console.wait_for("> Refund 200");
    console.press("\r", "a Approve").press("a", "1 Approve this action").press("1", "0 pending");
    assert_eq!(home.show(&local)["state"], "approved");
    lines.hear("team is down: the server team is not answering");
    list.finish().expect(1, "team is DOWN");

    team.server.process.signal(Signal::CONT);
    console.wait_for("> Refund 100");
}

#[test]
fn a_console_that_ends_before_its_decision_is_answered_says_so() {
    let home = Home::with_policy(POLICY);
    home.write("config.toml", LONG_LEASE);
    let mut team = Team::in_home(home);
    team.api("agent").propose(&refund(100));
    let person = team.client("support-1");
    let mut console = person.console(&[]);
    console.wait_for("Refund 100");
    console.press("\r", "· you").press("a", "1 Approve this action");
    team.server.process.signal(Signal::STOP);
    console.press("1", "sending").signal(Signal::TERM);
    assert_eq!(console.exit_code(), 1);
    console.hear("Perhaps not decided: the server");
}

#[test]
fn a_command_that_outlasts_the_lease_is_still_executing() {
    let team = Team::new("actions: {shell.exec: {mode: auto}, demo.call: {expires_in: 7s}}");
    let agent = team.client("agent");
    let mut gate = agent.spawn(&["run", "--", "cat"]);
    let timer = agent.propose(&call(json!({})));
    agent.wait_for_state(&timer, "expired");
    assert!(agent.list(&["--all"]).iter().any(|proposal| proposal["state"] == "executing"));
    drop(gate.child().stdin.take());
    gate.finish().expect(0, "");
}

#[test]
fn one_console_merges_two_servers_with_the_local_queue_and_marks_the_one_that_is_down() {
    let (east, mut west, mut home) =
        (Team::new(POLICY), Team::new(POLICY), Home::with_policy(POLICY));
    for (name, variable, team, person) in
        [("east", "EAST", &east, "support-1"), ("west", "WEST", &west, "support-2")]
    {
        home.variables.push((variable, team.token(person)));
        home.run(&[
            "backend",
            "add",
            name,
            "--kind",
            "yeanay",
            "--url",
            &team.server.url,
            "--secret-env",
            variable,
        ])
        .expect(0, &format!("you as {person}"));
    }
    let (mut agents, console) = ([east.api("agent"), west.api("agent")], home.console(&[]));
    let propose = |n: u32| match n % 3 {
        2 => home.propose(&refund(n)),
        team => agents[team as usize].propose(&refund(n)),
    };
    let proposals: Vec<_> = (100..220).map(propose).collect();
    let amounts: Vec<_> = home
        .list(&[])
        .iter()
        .map(|it| it["action"]["params"]["amount"].as_u64().unwrap())
        .collect();
    assert!(
        amounts.iter().zip(100..).all(|(amount, place)| amount.abs_diff(place) <= 1)
            && amounts.len() == 120,
        "{amounts:?}"
    );
    console.wait_for("120 pending");
    console.press("G", "120 of 120").wait_for("Refund 219");
    console
        .press("\x1b[5~\x1b[5~\x1b[5~\x1b[5~", "48 of 120")
        .press("g", " 1 of 120")
        .wait_for("> Refund 100");
    console.press("\r", "· you").press("a", "1 Approve this action").press("1", "119 pending");
    assert_eq!(agents[1].read(&proposals[0])["decision"]["by"], "support-2");
    let id = text(&proposals[2]["id"]);
    home.run(&["approve", id, "--digest", text(&proposals[2]["digest"])])
        .expect(3, "needs a terminal");
    home.run(&["reject", &id[..8], "--reason", "wrong_target"]).expect(0, "by support-1");

    home.run(&["stats"]).expect(0, "west/refund");
    west.server.kill();
    console.wait_for("west DOWN since");
    console.wait_for("79 pending");
    home.run(&["list"]).expect(1, "west is DOWN").expect(1, "(east)");
    let lines = home.console(&["--plain"]);
    lines.hear("79 pending");
    west.server.restart(&west.home);
    lines.hear("39 new proposals");
    console.wait_for("118 pending");
    console.press("h", "rejected · east");
}

#[test]
fn a_stream_resumes_from_its_last_event_and_a_stalled_client_delays_nobody() {
    let team = Team::new(POLICY);
    let [mut agent, mut deaf, mut slow, mut first] =
        ["agent", "support-1", "agent", "support-2"].map(|name| team.api(name));
    assert_eq!([deaf.get("/v1/events").0, first.get("/v1/events").0], [200; 2]);
    let head = format!(
        "POST /v1/proposals HTTP/1.1\r\nhost: test\r\ncontent-length: 999\r\n{}\r\n{{",
        slow.headers
    );
    slow.write(&head).unwrap();
    let proposal = agent.propose(&refund(1));
    let event = first.next_event().unwrap();
    assert_eq!([&event["proposal"], &event["event"]], [&proposal["id"], &json!("proposed")]);
    drop(first);

    team.client("agent")
        .run_with(&["propose", "-"], format!("{}\n", refund(2)).repeat(1500))
        .expect(0, "");
    let (mut resumed, last) = (
        team.api("support-2").with("last-event-id", &event["seq"]),
        event["seq"].as_i64().unwrap(),
    );
    assert_eq!(resumed.get("/v1/events").0, 200);
    assert!((1..=1500).all(|step| resumed.next_event().unwrap()["seq"] == last + step));
}
