//! The three controls, in their order: the lock, the run, and the call.

use serde_json::json;

use super::{NO_RULES, PASSPHRASE, Run, Vault, add_ssh_key, add_ssh_keys, id, words};
use crate::support::http::reply;
use crate::support::team::{Served, Team};
use crate::support::{Home, eventually, postgres, text};

/// `[plain, careful]` are calls with an ordinary credential and a per-use one; `made` counts those that arrived.
fn decision_table(
    vault: &Vault,
    [plain, careful]: [String; 2],
    (action_type, refused): (&str, i32),
    made: impl Fn() -> usize,
) {
    let mut run = Run::start(vault.team.client("agent"), &["--name", "deployer"]);
    run.send(&plain);
    let card = vault.admin.card(&vault.card("vault.run"));
    for words in ["Let agent use", "for 1h", "each use needs approval too", "deployer"] {
        assert!(card.contains(words), "{words}: {card}");
    }
    assert_eq!(made(), 0);
    vault.approve("vault.run");
    run.result().expect(0, "done");
    run.call(&plain).expect(0, "done");
    assert_eq!(made(), 2);

    for before in [2, 3] {
        run.send(&careful);
        let card = vault.card(action_type);
        assert_eq!(made(), before);
        vault.approve(action_type);
        run.result().expect(0, "done");
        assert_eq!(vault.admin.show(&card)["state"], "committed");
    }
    run.send(&careful);
    vault.team.api("lead").act(
        &vault.card(action_type),
        "reject",
        json!({"reason": "wrong_target"}),
        200,
    );
    run.result().expect(refused, "rejected");

    // Even a call that is approved by now.
    run.send(&careful);
    vault.card(action_type);
    vault.team.client("lead").run(&["vault", "lock"]).expect(0, "locked");
    vault.approve(action_type);
    run.result().expect(refused, "the vault is locked");
    run.call(&plain).expect(refused, "the vault is locked");
    assert_eq!(made(), 4);
    vault.unlock();
    run.call(&plain).expect(0, "done");

    let mut namesake = Run::start(vault.team.client("agent"), &["--name", "deployer"]);
    let run_id = run.variable("YEANAY_RUN");
    namesake.shell_line(&format!("YEANAY_RUN={run_id} \"$YEANAY\" {plain}"));
    vault.team.api("lead").act(
        &vault.card("vault.run"),
        "reject",
        json!({"reason": "wrong_target"}),
        200,
    );
    namesake.result().expect(refused, "rejected");
    namesake.call(&plain).expect(refused, "is over");

    vault.admin.run(&["runs"]).expect(0, "approved by lead until").expect(0, "5 calls");
    run.send(&careful);
    let card = vault.card(action_type);
    vault.admin.run(&["runs", "revoke", &run_id]).expect(0, "Revoked");
    run.result().expect(refused, "admin revoked it");
    assert_eq!(vault.admin.show(&card)["state"], "withdrawn");
    run.call(&plain).expect(refused, "admin revoked it");
    assert_eq!(made(), 5);
    vault.team.home.run(&["audit", "verify"]).expect(0, "");
}

#[test]
fn the_decision_table_over_http() {
    let vault = Vault::new(NO_RULES);
    let calls = ["plain", "careful"].map(|credential| vault.get(credential));
    decision_table(&vault, calls, ("http.request", 3), || vault.calls());
}

#[test]
#[ignore = "needs an OpenSSH server; run .ci/peers"]
fn the_decision_table_over_ssh() {
    let vault = Vault::new(NO_RULES);
    let log = add_ssh_keys(&vault).join("table");
    let calls = ["shell", "careful-shell"].map(|credential| {
        format!("ssh --credential {credential} -- 'echo >>{}; echo done'", log.display())
    });
    decision_table(&vault, calls, ("ssh.exec", 125), || {
        std::fs::read(&log).map_or(0, |lines| lines.len())
    });
}

#[test]
#[ignore = "needs an OpenSSH server; run .ci/peers"]
fn ssh_passes_on_the_exit_code_and_goes_only_to_the_pinned_host() {
    let vault = Vault::new(NO_RULES);
    let folder = add_ssh_keys(&vault);
    add_ssh_key(&vault, &["elsewhere"], "ed25519", "ed25519");
    add_ssh_key(&vault, &["curve"], "ecdsa", "host_ed25519");
    let mut run = vault.approved_run();
    let ran = run.call("ssh --credential curve -- 'echo out; echo err >&2; exit 7'");
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (7, "out\n", "err\n"));
    run.call("ssh --credential elsewhere -- true")
        .expect(125, "does not have the key that is pinned");
    run.call("ssh --credential plain -- true").expect(125, "use `yeanay http`");
    run.call("ssh --credential shell -- 'kill -9 $PPID'").expect(255, "unknown");

    let key = std::fs::read_to_string(folder.join("ed25519")).unwrap();
    let echo = run.call(&format!("ssh --credential shell -- cat {}/ed25519", folder.display()));
    let everything = echo.expect(0, "(credential removed)").stdout + &vault.team.home.stored();
    assert!(key.lines().filter(|line| line.len() > 40).all(|line| !everything.contains(line)));
}

#[test]
fn a_call_outside_a_run_is_a_run_of_its_own_and_a_run_ends_with_its_process() {
    let (vault, live) =
        (Vault::new(NO_RULES), |vault: &Vault| vault.admin.run(&["runs", "--json"]).json());
    let agent = vault.team.client("agent");
    for before in [0, 1] {
        let call = agent.spawn(&words(&vault.get("plain")));
        assert!(vault.admin.card(&vault.card("vault.run")).contains("use plain for one call"));
        assert_eq!(vault.calls(), before);
        vault.approve("vault.run");
        call.finish().expect(0, "done");
    }
    let call = agent.spawn(&words(&format!("{}?amount=900", vault.get("plain"))));
    vault.admin.wait_for_state(&vault.approve("vault.run"), "committed");
    assert!(vault.admin.card(&vault.approve("http.request")).contains("amount"));
    call.finish().expect(0, "done");
    assert_eq!(live(&vault), json!([]));

    for is_killed in [false, true] {
        let mut run = vault.approved_run();
        let mut heir = vault.team.client("agent");
        heir.variables.push(("YEANAY_RUN_KEY", run.variable("YEANAY_RUN_KEY")));
        match is_killed {
            true => run.shell.child().kill().unwrap(),
            false => drop(run.shell.child().stdin.take()),
        }
        eventually("the run end", || (live(&vault) == json!([])).then_some(()));
        heir.run(&words(&vault.get("plain"))).expect(3, "is over");
    }
}

#[test]
fn a_run_covers_only_what_its_card_listed_and_only_for_as_long() {
    let vault = Vault::new(NO_RULES);
    let mut run = vault.approved_run();
    vault.add(&["later", "--origin", &vault.api.url], "another secret");
    run.send(&vault.get("later"));
    assert!(vault.admin.card(&vault.approve("vault.run")).contains("later"));
    run.result().expect(0, "done");

    let mut other = vault.team.client("agent-2");
    other.variables.push(("YEANAY_RUN_KEY", run.variable("YEANAY_RUN_KEY")));
    other.run(&words(&vault.get("plain"))).expect(3, "no run with that key");

    let mut brief =
        Run::start(vault.team.client("agent"), &["--credential", "plain", "--for", "6s"]);
    brief.call(&vault.get("later")).expect(3, "did not ask for later");
    brief.send(&vault.get("plain"));
    vault.approve("vault.run");
    brief.result().expect(0, "done");
    eventually("its approval lapse", || {
        vault.admin.run(&["runs"]).stdout.contains("lapsed").then_some(())
    });
    brief.send(&vault.get("plain"));
    let reject = || {
        vault.team.api("lead").act(
            &vault.card("vault.run"),
            "reject",
            json!({"reason": "wrong_target"}),
            200,
        )
    };
    reject();

    // A no also ends what an earlier card allowed, even if the agent never comes back for it.
    vault.add(&["last", "--origin", &vault.api.url], "a third secret");
    let with = json!({"credential": "last", "run": run.variable("YEANAY_RUN_KEY")});
    let call = json!({"with": with, "request": {"method": "GET", "url": vault.api.url}});
    assert_eq!(vault.team.api("agent").post("/v1/http", &call).1["state"], "waiting");
    reject();
    run.call(&vault.get("plain")).expect(3, "rejected");
    assert_eq!(vault.calls(), 3);
}

#[test]
fn over_a_socket_the_card_has_the_process_and_even_the_key_does_not_admit_a_stranger() {
    let (vault, url) = Vault::with_socket();
    let local = || {
        let mut home = vault.team.client("agent");
        home.variables.push(("YEANAY_URL", url.clone()));
        home
    };
    let mut run = Run::start(local(), &[]);
    run.send(&vault.get("plain"));
    let params = &vault.approve("vault.run")["action"]["params"];
    let program = crate::support::binary().canonicalize().unwrap();
    let hash = <sha2::Sha256 as sha2::Digest>::digest(std::fs::read(&program).unwrap());
    assert_eq!(params["process"]["executable"], json!(program));
    assert_eq!(params["process"]["hash"], format!("sha256:{}", const_hex::encode(hash)));
    assert!(text(&params["parent"]["executable"]).ends_with("sh"), "{params}");
    run.result().expect(0, "done");

    for mut stranger in [local(), vault.team.client("agent")] {
        stranger.variables.push(("YEANAY_RUN_KEY", run.variable("YEANAY_RUN_KEY")));
        stranger.run(&words(&vault.get("plain"))).expect(3, "not part of the run");
    }
    assert_eq!(vault.calls(), 1);
}

#[test]
fn policy_still_has_its_say_and_an_edit_is_what_is_sent() {
    let mut vault = Vault::new(NO_RULES);
    let mut run = vault.approved_run();
    vault.team.home.write("policy.yaml", "actions:\n  http.request: {mode: forbidden}\n");
    vault.team.server.reload();
    run.call(&vault.get("plain")).expect(3, "");
    vault.team.home.write("policy.yaml", "actions:\n  http.request: {mode: approve_at_commit}\n");
    vault.team.server.reload();

    let lead = vault.team.client("lead");
    for (url, code) in [(format!("{}/other", vault.api.url), 0), ("http://127.0.0.1:1/".into(), 3)]
    {
        run.send(&vault.get("plain"));
        lead.edit(&vault.card("http.request"), &format!("/url={}", json!(url))).expect(0, "");
        vault.approve("http.request");
        run.result().expect(code, "");
    }
    let targets: Vec<_> =
        vault.api.seen(|_| true).into_iter().map(|(request, _)| request.target).collect();
    assert_eq!(targets, ["/thing", "/other"]);
}

#[test]
fn a_forbidden_command_stays_so_at_every_gate_and_after_an_edit() {
    let home = Home::with_policy(
        "actions:\n  shell.never: {mode: forbidden, card: shell.exec, commands: [mkfs]}",
    );
    home.run(&["run", "--", "sudo", "/sbin/mkfs", "-q"]).expect(125, "shell.never refuses");
    for action_type in ["shell.exec", "ssh.exec"] {
        let proposal =
            home.propose(&json!({"action": {"type": action_type, "params": {"command": "ls"}}}));
        home.edit(&proposal, "/command=\"ls; mkfs a\"").expect(2, "shell.never refuses");
    }
}

#[test]
fn a_request_goes_as_curl_would_send_it_and_a_lost_reply_is_unknown() {
    let vault = Vault::new(NO_RULES);
    vault.add(&["keyed", "--origin", &vault.api.url, "--header", "X-Api-Key"], "key-123456\n");
    let mut run = vault.approved_run();
    run.home.write("body.json", "{\"a\":\n1}");
    let post =
        format!("http --credential keyed post {}/x -H 'X-Trace: 7' -d @body.json", vault.api.url);
    run.call(&format!("{post} -i")).expect(0, "HTTP 200\n");
    let sent = vault.api.seen(|request| request.method == "POST").remove(0).0;
    assert_eq!(
        ["x-api-key", "x-trace", "authorization"].map(|name| sent.header(name)),
        ["key-123456", "7", ""]
    );
    assert_eq!(sent.body, json!({"a": 1}));

    vault.api.once(|_| true, |_| Some(reply(404, json!("no"))));
    run.call(&format!("{post} --fail")).expect(1, "answered 404");
    vault.api.once(|_| true, |_| None);
    run.call(&post).expect(1, "unknown");
    vault.api.once(|_| true, |_| Some(reply(504, json!("late"))));
    run.call(&post).expect(1, "may have taken effect");
    assert_eq!(vault.calls(), 5);
    let states: Vec<_> =
        vault.admin.list(&["--all"]).iter().map(|call| call["state"].clone()).collect();
    assert!(["unknown", "failed"].iter().all(|state| states.contains(&json!(state))), "{states:?}");
}

fn a_lock_holds_for_every_server(team: Team) {
    let mut vault = Vault::on(team);
    let second = Served::start(&vault.team.home, &[], &[]);
    let [there, admin_there] = ["agent", "admin"].map(|name| {
        let mut home = vault.team.client(name);
        home.variables.push(("YEANAY_URL", second.url.clone()));
        home
    });
    there.run(&words(&vault.get("plain"))).expect(3, "locked");
    admin_there
        .run_with(&["vault", "unlock"], "wrong wrong")
        .expect(3, "not the vault's passphrase");
    admin_there.run_with(&["vault", "unlock"], PASSPHRASE).expect(0, "unlocked");
    let mut run = Run::start(there, &[]);
    run.send(&vault.get("plain"));
    let card = vault.approve("vault.run");
    run.result().expect(0, "done");

    vault.admin.run(&["vault", "lock"]).expect(0, "");
    run.call(&vault.get("plain")).expect(3, "locked");
    vault.unlock();
    run.call(&vault.get("plain")).expect(3, "locked");
    vault.team.server.restart(&vault.team.home);
    vault.admin.run(&["vault", "list"]).expect(0, "The vault is locked");
    vault.admin.run(&["audit", "show", id(&card)]).expect(0, "lead");
    assert_eq!((vault.calls(), vault.events("unlock_refused").len()), (1, 1));
}

#[test]
fn a_lock_holds_for_every_server_on_sqlite() {
    a_lock_holds_for_every_server(Team::new(NO_RULES));
}

#[test]
#[ignore = "needs PostgreSQL; run .ci/peers"]
fn a_lock_holds_for_every_server_on_postgresql() {
    let mut home = Home::new();
    home.variables.push(("YEANAY_DATABASE", postgres::new_database()));
    a_lock_holds_for_every_server(Team::in_home(home));
}

#[test]
fn the_console_shows_the_lock_revokes_a_run_and_locks() {
    let vault = Vault::new(NO_RULES);
    let mut run = vault.approved_run();
    let lead = vault.team.client("lead");
    let console = lead.console(&[]);
    console.wait_for("vault unlocked");
    console
        .press("V", "approved by lead")
        .press("\r", "Move to a row first")
        .press("\x1b[B\r", "Revoked");
    run.call(&vault.get("plain")).expect(3, "lead revoked it");
    console.press("\x1b[24~", "vault LOCKED");
    vault.admin.run(&["vault", "list"]).expect(0, "The vault is locked");
}
