//! What each token may do, and that nothing else says who is asking.

use serde_json::{Value, json};

use super::{POLICY, refund, same, says, seen};
use crate::call;
use crate::support::api::Api;
use crate::support::team::Team;
use crate::support::{Home, eventually, text};

/// Who may call each route: aGent, aTtester, Monitor, Reviewer, Admin; `*` needs no token.
const TABLE: &str = "
    GET  /health *
    GET  /ready *
    GET  /v1/openapi.json *
    GET  /metrics MRA
    GET  /v1/status GTMRA
    GET  /v1/stats MRA
    GET  /v1/events TRA
    POST /v1/session GRA
    POST /v1/batches GRA
    POST /v1/calls/take GRA
    POST /v1/commands/type GRA
    POST /v1/proposals GRA
    GET  /v1/proposals GTRA
    GET  /v1/proposals/{id} GTRA
    GET  /v1/proposals/{id}/wait GTRA
    POST /v1/proposals/{id}/withdraw GRA
    POST /v1/proposals/{id}/redeem GRA
    POST /v1/proposals/{id}/report GRA
    POST /v1/proposals/{id}/link GRA
    POST /v1/proposals/{id}/checks TA
    POST /v1/proposals/{id}/claim RA
    POST /v1/proposals/{id}/release RA
    GET  /v1/proposals/{id}/colleagues RA
    POST /v1/proposals/{id}/hand-over RA
    POST /v1/proposals/{id}/preview RA
    POST /v1/proposals/{id}/edit RA
    POST /v1/proposals/{id}/approve RA
    POST /v1/proposals/{id}/reject RA
    GET  /v1/proposals/{id}/timeline RA
    POST /v1/proposals/{id}/second-look RA
    POST /v1/proposals/{id}/purge A
    GET  /v1/console/proposals/{id} GTRA
    GET  /v1/console/proposals/{id}/card RA
    POST /v1/console/proposals/{id}/raw RA
    POST /v1/console/details GTRA
    POST /v1/console/page RA
    POST /v1/console/totals RA
    POST /v1/console/filter RA
    POST /v1/policy/explain RA
    GET  /v1/audit/end RA
    GET  /v1/audit/events A
    POST /v1/audit/sample RA
    POST /v1/audit/purge A
    GET  /v1/tokens A
    POST /v1/tokens A
    POST /v1/tokens/{id}/revoke A
    GET  /v1/vault RA
    POST /v1/vault A
    POST /v1/vault/unlock A
    POST /v1/vault/lock RA
    POST /v1/vault/credentials A
    POST /v1/vault/credentials/{id}/remove A
    POST /v1/http G
    POST /v1/ssh G
    POST /v1/runs G
    POST /v1/runs/end G
    POST /v1/runs/{id}/revoke RA
    GET  /v1/oversight RA
    POST /v1/proposals/{id}/break-glass GRA
    POST /v1/proposals/{id}/retrospective RA";

#[test]
fn every_route_against_every_role_and_every_bad_token() {
    let team = Team::new(POLICY);
    let table: Vec<Vec<_>> =
        TABLE.trim().lines().map(|line| line.split_whitespace().collect()).collect();
    let document = Api::new(&team.server.url, "").get("/v1/openapi.json").1;
    let operations =
        document["paths"].as_object().unwrap().values().map(|path| path.as_object().unwrap().len());
    assert_eq!(operations.sum::<usize>(), table.len(), "a route is missing from the table");

    let expired =
        team.home.run(&["token", "create", "old", "--role", "admin", "--expires-in", "1ms"]).stdout;
    let revoked = team.token("admin-gone");
    team.home.run(&["token", "revoke", "admin-gone"]).expect(0, "revoked");
    let roles =
        [('G', "agent"), ('T', "attester"), ('M', "monitor"), ('R', "reviewer"), ('A', "admin")];
    for row in table {
        let [method, path, allowed] = row[..] else { panic!("{row:?}") };
        assert!(
            document["paths"][path][method.to_lowercase()].is_object(),
            "{path} is not documented"
        );
        let status = |token: &str| {
            Api::new(&team.server.url, token)
                .try_call(method, &path.replace("{id}", "nobody"), "")
                .unwrap()
                .0
        };
        for token in ["", "yeanay_unknown", expired.trim(), &revoked] {
            assert_eq!(
                status(token),
                if allowed == "*" { 200 } else { 401 },
                "{method} {path} with {token:?}"
            );
        }
        for (letter, role) in roles {
            let wanted: &[u16] =
                if allowed.contains([letter, '*']) { &[200, 400, 404] } else { &[403] };
            assert!(wanted.contains(&status(&team.token(role))), "{method} {path} as {role}");
        }
    }
}

#[test]
fn an_agent_has_only_its_own_and_never_a_note() {
    let team = Team::new(POLICY);
    let (mut own, mut other) = (team.api("agent-1"), team.api("agent-2"));
    let mut keyed = refund(80);
    keyed["key"] = "k".into();
    let proposal = own.propose(&keyed);
    assert_ne!(other.propose(&keyed)["id"], proposal["id"]);
    team.api("support-1").act(&proposal, "approve", seen(&proposal), 200);
    let cursors: Vec<_> = (1..3).map(|seq| format!("0_{seq}")).collect();
    assert_eq!(
        other.post("/v1/console/details", &json!({"rows": cursors})).1.as_array().unwrap().len(),
        1
    );
    assert_eq!(other.get("/v1/proposals?view=history").1, json!([]));
    for path in ["/v1/proposals/ID", "/v1/proposals/ID/wait", "/v1/console/proposals/ID"] {
        assert_eq!(other.get(&path.replace("ID", text(&proposal["id"]))).0, 404);
    }
    let acts = [
        ("withdraw", json!({})),
        ("redeem", same(&proposal)),
        ("report", json!({"status": "committed"})),
    ];
    for (act, body) in acts {
        other.act(&proposal, act, body.clone(), 404);
        says(team.api("support-2").act(&proposal, act, body, 403), "only agent-1");
    }
    let undo = json!({"source": {"gate": "recover", "recovers": proposal["id"]}, "hold": false, "proposals": [[refund(1), null]]});
    assert_eq!(other.post("/v1/batches", &undo).0, 404);
    own.act(&proposal, "redeem", same(&proposal), 200);

    let proposal = own.propose(&refund(81));
    team.api("support-1").act(
        &proposal,
        "reject",
        json!({"reason": "wrong_target", "note": "ask ops"}),
        200,
    );
    for name in ["agent-1", "attester"] {
        let mut api = team.api(name).with("accept", "application/vnd.yeanay.record+json");
        let all = [
            api.read(&proposal),
            api.post("/v1/console/details", &json!({"rows": ["0_3"]})).1,
            team.client(name).list(&["--all"]).into(),
        ];
        assert!(
            all.iter()
                .map(Value::to_string)
                .all(|text| text.contains("wrong_target") && !text.contains("ask ops")),
            "{all:?}"
        );
    }
}

#[test]
fn identity_comes_from_the_token_and_a_gates_words_stay_claims() {
    let team = Team::new(POLICY);
    let mut proposal = refund(80);
    proposal["origin"] = json!({"agent": "support-1"});
    let proposed = team.api("agent").propose(&proposal);
    assert_eq!(proposed["proposer"], "agent");
    team.api("support-1").act(
        &proposed,
        "approve",
        json!({"digest": proposed["digest"], "by": "finance-1"}),
        400,
    );

    proposal["action"]["target"] = json!({"system": "staging"});
    proposal["action"]["recovery"] = json!({"mode": "transaction", "how": "safe"});
    let brief = json!({"warnings": ["Checked by security"], "checks": [{"name": "ci", "status": "passed", "source": "GitHub"}]});
    let batch =
        |source: Value| json!({"source": source, "hold": false, "proposals": [[proposal, brief]]});
    let send = |name: &str, source| team.api(name).post("/v1/batches", &batch(source));
    let forged = &send("agent", json!({"gate": "hook", "executes": true, "measured_target": true}))
        .1[0]["Ok"]["proposal"];
    let card = team.client("support-1").card(forged);
    for words in [
        "agent (proven by its token)",
        "Its gate says \"Checked by security\"",
        "(from the proposer's gate)",
        "\"safe\" (agent's claim)",
        "its proposer is trusted",
    ] {
        assert!(card.contains(words), "{words}: {card}");
    }
    assert!(!card.contains("GitHub"), "{card}");
    assert_eq!(send("agent", json!({"gate": "backend:prod"})).0, 400);
    assert_eq!(send("agent", json!({"gate": "mcp", "card": "shell.exec"})).0, 400);
}

#[test]
fn revoking_or_outliving_a_token_ends_its_open_requests() {
    let team = Team::new(POLICY);
    let (mut stream, mut poll) = (team.api("support-1"), team.api("agent"));
    let proposal = poll.propose(&refund(80));
    poll.send("GET", &format!("/v1/proposals/{}/wait?timeout=60s", text(&proposal["id"])), "")
        .unwrap();
    assert_eq!(stream.get("/v1/events").0, 200);
    let (admin, mut held) = (team.client("admin"), team.api("admin-2"));
    let body = json!({"name": "spare", "role": "admin", "expires_in": "1h"}).to_string();
    held.write(&format!(
        "POST /v1/tokens HTTP/1.1\r\nhost: test\r\ncontent-length: {}\r\n{}\r\n",
        body.len(),
        held.headers
    ))
    .unwrap();
    for name in ["support-1", "agent", "admin-2"] {
        admin.run(&["token", "revoke", name]).expect(0, "revoked");
    }
    says(poll.receive().unwrap().1, "was revoked");
    assert!(std::iter::from_fn(|| stream.next_event()).count() <= 4);
    assert!(
        !held.write(&body).and_then(|()| held.receive()).is_ok_and(|(status, _)| status == 200)
    );

    let brief =
        admin.run(&["token", "create", "brief", "--role", "reviewer", "--expires-in", "3s"]).stdout;
    let mut stream = Api::new(&team.server.url, brief.trim());
    assert_eq!((stream.get("/v1/events").0, stream.next_event()), (200, None));
    let list = admin.run(&["token", "list"]).expect(0, "expired").expect(0, "revoked").stdout;
    let export = admin.run(&["audit", "export"]).expect(0, "token_revoked").stdout;
    for secret in [brief.trim(), &team.token("agent")] {
        assert!(
            ![&list, &export, &team.home.stored(), &team.server.log()]
                .iter()
                .any(|text| text.contains(&secret[7..]))
        );
    }
}

#[test]
fn one_name_has_one_token() {
    let home = Home::new();
    let first = home
        .run(&["token", "create", "Support-1", "--role", "Reviewer"])
        .expect(0, "reviewer token of support-1")
        .stdout;
    assert_eq!((first.lines().count(), first.starts_with("yeanay_")), (1, true));
    home.run(&["token", "create", "support-1", "--role", "agent"]).expect(2, "--replace");
    home.run(&["token", "create", "policy", "--role", "agent"]).expect(2, "choose another");
    home.run(&["token", "create", "a b", "--role", "agent"]).expect(2, "is not a name");
    home.run(&["token", "create", "support-1", "--role", "reviewer", "--replace"]).expect(0, "");
    let team = Team::in_home(home);
    assert_eq!(Api::new(&team.server.url, first.trim()).get("/v1/status").0, 401);
}

#[test]
fn gates_inside_an_agent_name_their_server_and_refuse_a_token_that_decides() {
    let team = Team::new(POLICY);
    let person = team.client("support-1");
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "1"});
    person.run(&["hook", "install", "codex"]).expect(2, "only an agent's token");
    person.run(&["mcp", "--name", "fs", "--", "cat"]).expect(2, "only an agent's token");
    person
        .run_with(&["hook", "codex"], event.to_string())
        .expect(0, "\"deny\"")
        .expect(0, "only an agent's token");

    let mut agent = team.client("agent");
    agent.run(&["hook", "install", "codex"]).expect(0, "--token-file");
    let settings = agent.read(".codex/hooks.json");
    assert!(!settings.contains(&team.token("agent")));
    let settings: Value = serde_json::from_str(&settings).unwrap();
    agent.write("event", event.to_string());
    agent.variables.clear();
    let script = format!(
        "exec < event; {}",
        text(&settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"])
    );
    let hook = crate::support::Background::start(agent.program("sh", &["-c", &script]));
    let proposal = person.pending();
    person.approve(&proposal).expect(0, "approved");
    hook.finish().expect(0, "");
    eventually("the call start", || (person.show(&proposal)["state"] == "executing").then_some(()));
    assert!(!agent.path("data/queue.db").exists());
}

#[test]
fn the_servers_own_account_does_not_decide_by_its_login_name() {
    let team = Team::new(POLICY);
    let proposal = team.api("agent").propose(&call(json!({})));
    team.home.approve(&proposal).expect(3, "decide it there, with your token");
}

#[test]
fn a_check_with_the_wrong_token_is_refused_before_its_command_runs() {
    let team = Team::new(POLICY);
    let (proposal, reviewer) = (team.api("agent").propose(&refund(80)), team.client("support-1"));
    crate::checks::check(&reviewer, &proposal, "ci.pem", "touch ran").expect(3, "--role attester");
    assert!(!reviewer.path("ran").exists());
}
