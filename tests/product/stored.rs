//! What a release stored opens whole.

use serde_json::{Value, json};

use crate::support::http::{Server, reply};
use crate::support::team::Team;
use crate::support::{Home, data, text};

const PASSPHRASE: &str = "stored by the first release";
const SECRET: &str = "a-stored-secret";
/// Sealed with the secret, so it cannot be chosen anew.
const DESTINATION: &str = "127.0.0.1:17843";

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(data("stored").join(name)).unwrap()
}

/// Later versions may add fields.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, then)| holds(&now[key], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        (Value::Number(now), Value::Number(then)) => now.as_f64() == then.as_f64(),
        _ => now == then,
    }
}

#[test]
fn the_first_releases_database_vault_and_export() {
    let home = Home::new();
    home.write("policy.yaml", stored("policy.yaml"));
    home.write("data/queue.db", stored("queue.db"));
    let team = Team::in_home(home);
    let mut admin = Home::new();
    let token = String::from_utf8(stored("token")).unwrap();
    admin.variables.extend([("YEANAY_URL", team.server.url.clone()), ("YEANAY_TOKEN", token)]);
    for name in ["export.jsonl", "checkpoint.jsonl"] {
        admin.write(name, stored(name));
    }
    let [proposals, stats] = ["proposals.json", "stats.json"]
        .map(|name| serde_json::from_slice::<Value>(&stored(name)).unwrap());
    let listed = admin.list(&["--all"]);
    assert!(holds(&json!(listed), &proposals), "{listed:#?}");
    assert!(holds(&admin.run(&["stats", "--json"]).json()["classes"], &stats["classes"]));
    for proposal in &listed {
        admin.run(&["audit", "show", text(&proposal["id"])]).expect(0, "Timeline");
    }
    assert_eq!(admin.run(&["audit", "export"]).stdout, admin.read("export.jsonl"));
    admin
        .run(&["audit", "verify", "export.jsonl", "--checkpoint", "checkpoint.jsonl"])
        .expect(0, "");
    admin.run(&["retrospectives"]).expect(0, "checkout is down");

    let api = Server::at(DESTINATION, |_| Some(reply(200, json!({}))));
    admin.run_with(&["vault", "unlock"], PASSPHRASE).expect(0, "unlocked");
    let call =
        team.client("agent-new").spawn(&["http", "--credential", "billing", "GET", &api.url]);
    admin.approve(&admin.pending()).expect(0, "approved");
    call.finish().expect(0, "{}");
    assert_eq!(api.seen(|_| true)[0].0.header("authorization"), format!("Bearer {SECRET}"));
    admin.run(&["audit", "verify", "--checkpoint", "checkpoint.jsonl"]).expect(0, "");
}
