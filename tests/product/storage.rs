//! Many processes at once, crashes, a failing disk, and the audit chain.

use std::collections::HashSet;
use std::io::{BufRead as _, BufReader, Read as _};
use std::os::unix::fs::PermissionsExt as _;

use rustix::process::Signal;
use serde_json::{Value, json};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{Connection as _, Executor as _};

use crate::call;
use crate::support::{Background, Home, binary, text};

pub async fn connect(home: &Home) -> SqliteConnection {
    SqliteConnection::connect_with(
        &SqliteConnectOptions::new().filename(home.path("data/queue.db")),
    )
    .await
    .unwrap()
}

async fn hold_write_lock(home: &Home) -> SqliteConnection {
    let mut connection = connect(home).await;
    connection.execute("BEGIN IMMEDIATE").await.unwrap();
    connection
}

/// The bodies of the whole chain, or why it does not verify.
fn audit(home: &Home) -> Result<Vec<Value>, String> {
    match home.run(&["audit", "verify"]) {
        verified if verified.code == 0 => Ok(home
            .run(&["audit", "export"])
            .json_lines()
            .iter()
            .map(|line| line["body"].clone())
            .collect()),
        broken => Err(broken.stderr),
    }
}

fn many(count: usize) -> String {
    (0..count).map(|n| format!("{}\n", call(json!({"n": n})))).collect()
}

#[tokio::test]
async fn of_sixteen_racing_decisions_one_wins_and_the_rest_learn_who() {
    let home = Home::new();
    let proposal = home.propose(&call(json!({})));
    let gate = hold_write_lock(&home).await;
    let mut approvers: Vec<_> = (0..8).map(|_| home.start_approving(&proposal)).collect();
    let rejecters: Vec<_> = (0..8)
        .map(|_| home.spawn(&["reject", text(&proposal["id"]), "--reason", "wrong_target"]))
        .collect();
    gate.close().await.unwrap();
    let mut results: Vec<_> = approvers
        .iter_mut()
        .map(|terminal| (terminal.exit_code() as i32, terminal.screen()))
        .collect();
    results.extend(
        rejecters.into_iter().map(Background::finish).map(|outcome| (outcome.code, outcome.stderr)),
    );

    let winner = format!("{} by reviewer-1", text(&home.show(&proposal)["state"]));
    assert_eq!(results.iter().filter(|(code, _)| *code == 0).count(), 1, "{results:?}");
    assert_eq!(
        results.iter().filter(|(code, said)| *code == 3 && said.contains(&winner)).count(),
        15,
        "{results:?}"
    );
    assert_eq!(audit(&home).unwrap().len(), 2);
}

#[tokio::test]
async fn of_sixteen_racing_redeems_one_wins() {
    let home = Home::with_policy("actions: {demo.call: {mode: auto}}");
    let proposal = home.propose(&call(json!({})));
    home.write("action.json", proposal["action"].to_string());
    let gate = hold_write_lock(&home).await;
    let racers: Vec<_> =
        (0..16).map(|_| home.spawn(&["redeem", text(&proposal["id"]), "action.json"])).collect();
    gate.close().await.unwrap();
    let mut codes: Vec<_> = racers.into_iter().map(|racer| racer.finish().code).collect();
    codes.sort_unstable();
    assert_eq!(codes, [&[0][..], &[3; 15]].concat());
}

#[test]
fn sixteen_first_users_share_one_new_database_and_one_keyed_proposal() {
    let home = Home::new();
    home.write("keyed.json", json!({"key": "k", "action": call(json!({}))["action"]}).to_string());
    let racers: Vec<_> =
        (0..16).map(|_| home.spawn(&["propose", "keyed.json", "--json"])).collect();
    let ids: HashSet<_> = racers
        .into_iter()
        .map(|racer| racer.finish().expect(0, "").json()["id"].to_string())
        .collect();
    assert_eq!(ids.len(), 1);
}

#[tokio::test]
async fn every_acknowledged_proposal_survives_kill_9() {
    let home = Home::new();
    home.write("many.jsonl", many(50_000));
    let mut acknowledged = HashSet::new();
    for lines_before_kill in [1, 3000] {
        let mut intake = home.spawn(&["propose", "many.jsonl"]);
        let (mut answers, mut said) =
            (BufReader::new(intake.child().stdout.take().unwrap()), String::new());
        for _ in 0..lines_before_kill {
            answers.read_line(&mut said).unwrap();
        }
        intake.signal(Signal::KILL);
        answers.read_to_string(&mut said).unwrap();
        assert_eq!(intake.finish().code, -1, "it had already finished");
        acknowledged
            .extend(said.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())));
    }
    let listed = home.run(&["list"]).stdout;
    let stored: HashSet<_> = listed.lines().skip(1).map(|line| line[..12].to_owned()).collect();
    assert!(acknowledged.len() > 3000 && acknowledged.is_subset(&stored));
    assert_eq!(audit(&home).unwrap().len(), stored.len());
}

#[tokio::test]
async fn a_disk_that_takes_no_more_gives_an_error_and_no_false_success() {
    let home = Home::new();
    home.write("many.jsonl", many(20_000));
    // A limit on file size is the full disk that any user can arrange.
    let limited = home.program(
        "sh",
        &[
            "-c",
            "trap '' XFSZ; ulimit -f 16000; exec \"$0\" propose many.jsonl",
            binary().to_str().unwrap(),
        ],
    );
    let outcome = Background::start(limited).finish().expect(1, "queue.db: the disk");
    let (acknowledged, stored) = (outcome.stdout.lines().count(), audit(&home).unwrap().len());
    assert!(
        0 < acknowledged && acknowledged == stored && stored < 20_000,
        "{acknowledged} acknowledged, {stored} stored"
    );
}

#[tokio::test]
async fn a_locked_database_gives_an_error_and_can_still_be_read() {
    let home = Home::with_policy("actions: {shell.exec: {mode: auto}}");
    let proposal = home.propose(&call(json!({})));
    let lock = hold_write_lock(&home).await;
    let gate = home.spawn(&["run", "--", "touch", "ran"]);
    home.approve(&proposal).expect(1, "locked by another process, and nothing was saved");
    gate.finish().expect(125, "locked by another process");
    assert_eq!(home.show(&proposal)["state"], "pending");
    assert!(!home.path("ran").exists());
    lock.close().await.unwrap();
}

#[tokio::test]
async fn a_long_command_tells_a_terminal_that_it_is_getting_on() {
    let home = Home::new();
    home.propose(&call(json!({})));
    home.write("more.json", call(json!({"n": 1})).to_string());
    let lock = hold_write_lock(&home).await;
    let mut terminal = home.console(&["propose", "more.json"]);
    terminal.wait_for("still storing after");
    lock.close().await.unwrap();
    assert_eq!((terminal.exit_code(), home.list(&[]).len()), (0, 2));
}

#[tokio::test]
async fn a_gate_outwaits_a_purge_that_holds_the_lock() {
    let home = Home::with_policy("actions: {shell.exec: {mode: auto}}");
    let proposal = home.propose(&call(json!({})));
    let (lock, purging) =
        (hold_write_lock(&home).await, std::fs::File::open(home.path("data")).unwrap());
    purging.lock().unwrap();
    let gate = home.spawn(&["run", "--", "touch", "ran"]);
    // Another queue's lock is the clock: a writer that starts later gives up later.
    let other = Home::new();
    let (unrelated, _other_lock) = (other.propose(&call(json!({}))), hold_write_lock(&other).await);
    other.approve(&unrelated).expect(1, "locked by another process");
    lock.close().await.unwrap();
    gate.finish().expect(0, "");
    assert!(home.path("ran").exists() && home.show(&proposal)["state"] == "pending");
}

#[tokio::test]
async fn every_change_is_an_event_that_says_who_saw_what_under_which_rule() {
    let home = Home::with_policy(
        "version: v7\nactions: {demo.call: {mode: auto, review_if: [{field: /n, above: 1}]}}",
    );
    let proposal = home.propose(&json!({"action": call(json!({"n": 9}))["action"], "origin": {"agent": "a", "model": "m-1"}}));
    let edited = home.edit(&proposal, "/n=5").json();
    home.approve(&edited).expect(0, "");
    home.redeem(&edited, &edited["action"]).expect(0, "");
    home.run(&["report", text(&proposal["id"]), "--status", "failed"]).expect(0, "");

    let events = audit(&home).unwrap();
    assert!(
        events
            .iter()
            .map(|event| &event["event"])
            .eq(["proposed", "edited", "approved", "redeemed", "reported"])
    );
    let approval = &events[2];
    assert_eq!(
        [&events[0]["digest"], &approval["digest"]],
        [&proposal["digest"], &edited["digest"]]
    );
    assert_eq!(
        [
            &approval["actor"],
            &approval["ruling"]["rule"],
            &approval["ruling"]["policy_version"],
            &approval["origin"]["model"],
            &approval["program"]
        ],
        ["reviewer-1", "review_if[0]", "v7", "m-1", concat!("yeanay ", env!("CARGO_PKG_VERSION"))]
    );
}

#[tokio::test]
async fn the_store_refuses_tampering_and_forcing_it_breaks_the_chain() {
    for (tampering, event) in [
        (
            "UPDATE bodies SET body = CAST(replace(CAST(body AS TEXT), 'proposed', 'approved') AS BLOB) WHERE event = 2",
            2,
        ),
        (
            "UPDATE payloads SET payload = CAST(replace(CAST(payload AS TEXT), '\"n\":1', '\"n\":7') AS BLOB)",
            2,
        ),
        ("UPDATE events SET at = at + 1 WHERE seq = 1", 1),
        ("DELETE FROM events WHERE seq = 2", 2),
        ("DELETE FROM events WHERE seq = 3", 3),
        ("DELETE FROM bodies WHERE event = 2", 2),
        ("DELETE FROM payloads WHERE event = 3", 3),
        (
            "REPLACE INTO events SELECT seq, at, proposal, 'approved', body_hash, payload_hash, hash FROM events WHERE seq = 2",
            2,
        ),
    ] {
        let home = Home::new();
        let proposals = home.run_with(&["propose", "-", "--json"], many(3)).json_lines();
        let mut connection = connect(&home).await;
        let refusal = connection.execute(tampering).await.unwrap_err().to_string();
        assert!(refusal.contains("only grows") || refusal.contains("logged purge"), "{refusal}");
        let guards = "SELECT group_concat('DROP TRIGGER ' || name, ';') FROM sqlite_schema WHERE type = 'trigger'";
        let drop_guards: String =
            sqlx::query_scalar(guards).fetch_one(&mut connection).await.unwrap();
        connection.execute(sqlx::AssertSqlSafe(drop_guards)).await.unwrap();
        connection.execute(tampering).await.unwrap();
        connection.close().await.unwrap();
        assert!(audit(&home).unwrap_err().contains(&format!("event {event} ")), "{tampering}");
        if tampering.contains("UPDATE payloads") {
            home.approve(&proposals[1]).expect(1, "does not match its digest");
        }
    }
}

#[tokio::test]
async fn a_newer_format_is_left_alone() {
    let home = Home::new();
    home.list(&[]);
    connect(&home).await.execute("UPDATE format SET version = 99").await.unwrap();
    home.run(&["list"]).expect(1, "upgrade yeanay");
}

#[test]
fn a_database_that_is_cut_short_is_called_damaged() {
    let home = Home::new();
    home.run_with(&["propose", "-"], many(300)).expect(0, "");
    home.run(&["backup", "nowhere/copy.db"]).expect(2, "does not exist");
    home.run(&["backup", "copy.db"]).expect(0, "");
    let whole = std::fs::read(home.path("copy.db")).unwrap();
    std::fs::remove_dir_all(home.path("data")).unwrap();
    std::fs::create_dir(home.path("data")).unwrap();
    std::fs::write(home.path("data/queue.db"), &whole[..whole.len() / 2]).unwrap();
    home.run(&["list"]).expect(1, "the database is damaged");
}

#[test]
fn a_server_whose_database_is_replaced_acknowledges_nothing_more() {
    let team = crate::support::team::Team::new("actions: {}");
    let (agent, mut probe) = (team.client("agent"), team.api("agent"));
    team.home.run(&["backup", "copy.db"]).expect(0, "");
    std::fs::rename(team.home.path("copy.db"), team.home.path("data/queue.db")).unwrap();
    agent.run_with(&["propose", "-"], many(1)).expect(1, "removed or replaced");
    assert_eq!(probe.get("/ready").0, 503);
}

#[test]
fn the_data_is_owner_only() {
    let home = Home::new();
    let _gate = home.spawn(&["run", "--", "true"]);
    home.pending();
    for name in ["data", "data/sessions", "data/queue.db", "data/queue.db-wal", "data/queue.db-shm"]
    {
        assert_eq!(home.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}
