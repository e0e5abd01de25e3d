//! Budgets, working hours and notices.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{Datelike as _, Days, Utc};
use hmac::{Hmac, KeyInit as _, Mac as _};
use serde_json::{Value, json};

use super::{POLICY, refund, says, seen};
use crate::support::http::{Request, Server, reply};
use crate::support::team::{CONFIG, Served, Team};
use crate::support::{Home, eventually, text};

/// A home whose notices go to a receiver, as JSON at `/json` and for finance alone at `/slack`.
pub fn with_webhooks(policy: &str) -> (Home, Server) {
    let (mut home, receiver) =
        (Home::with_policy(policy), Server::start(|_| Some(reply(200, json!({})))));
    let config = format!(
        "{CONFIG}[[webhooks]]\nname = 'all'\nurl = '{}/json'\nsecret_env = 'KEY'\n\
         [[webhooks]]\nname = 'chat'\nurl_env = 'CHAT'\nformat = 'Slack'\ngroups = ['finance']\n",
        receiver.url
    );
    home.write("config.toml", config);
    home.variables.extend([
        ("KEY", format!("whsec_{}", BASE64_STANDARD.encode("a key"))),
        ("CHAT", format!("{}/slack", receiver.url)),
    ]);
    (home, receiver)
}

pub fn delivered(receiver: &Server, path: &str) -> Vec<Request> {
    let taken = receiver
        .seen(|request| request.target == path)
        .into_iter()
        .filter(|(_, status)| *status == 200);
    taken.map(|(request, _)| request).collect()
}

#[test]
fn owners_are_reminded_then_it_escalates_then_it_expires_each_told_once_by_two_servers() {
    let (home, receiver) =
        with_webhooks(&format!("{POLICY}    budget: 12s\n    expires_in: 20s\n"));
    let team = Team::in_home(home);
    let _second = Served::start(&team.home, &[], &[]);
    let [mut agent, mut support, mut finance] =
        ["agent", "support-1", "finance-1"].map(|name| team.api(name));
    receiver.once(|_| true, |_| Some(reply(500, json!({}))));
    let mut ignored = refund(7654321);
    ignored["origin"] = json!({"requester": "<!channel>"});
    let [ignored, opened] = [ignored, refund(81)].map(|proposal| agent.propose(&proposal));
    support.act(&opened, "claim", json!({}), 200);
    support.act(&opened, "release", json!({}), 200);
    says(finance.act(&opened, "approve", seen(&opened), 409), "it is for support to decide");
    eventually("the escalation", || {
        (agent.read(&opened)["team"]["asked"] == json!(["support", "finance"])).then_some(())
    });
    assert_eq!(agent.read(&opened)["state"], "pending");
    finance.act(&opened, "approve", seen(&opened), 200);

    let chat = eventually("the expiry in chat", || {
        Some(delivered(&receiver, "/slack")).filter(|all| all.len() >= 3)
    });
    let notices = eventually("the expiry", || {
        Some(delivered(&receiver, "/json")).filter(|all| all.len() >= 4)
    });
    let about = |proposal: &Value| -> Vec<_> {
        let own = notices
            .iter()
            .map(|request| &request.body)
            .filter(|body| body["proposal"] == proposal["id"]);
        own.map(|body| format!("{} {}", text(&body["notice"]), body["people"])).collect()
    };
    assert_eq!(about(&opened), [r#"escalation ["finance-1"]"#]);
    let expiry = r#"expiry ["finance-1","support-1","support-2","support-3","<!channel>"]"#;
    assert_eq!(
        about(&ignored),
        [
            r#"reminder ["support-1","support-2","support-3"]"#,
            r#"escalation ["finance-1"]"#,
            expiry
        ]
    );
    for request in &notices {
        let signed = format!(
            "{}.{}.{}",
            request.header("webhook-id"),
            request.header("webhook-timestamp"),
            request.body
        );
        let mac =
            Hmac::<sha2::Sha256>::new_from_slice(b"a key").unwrap().chain_update(signed).finalize();
        assert_eq!(
            request.header("webhook-signature"),
            format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes()))
        );
    }
    let tries = receiver.seen(|request| request.body["notice"] == "reminder");
    assert_eq!(
        (tries.len(), tries[0].0.header("webhook-id")),
        (2, tries[1].0.header("webhook-id"))
    );
    assert!(
        text(&chat[0].body["text"]).starts_with("For finance: refund")
            && !format!("{chat:?}").contains("<!")
    );
    assert!(
        !format!("{notices:?} {chat:?}").contains("7654321")
            && !team.server.log().contains("/slack")
    );
}

#[test]
fn a_proposer_is_told_at_once_that_nobody_is_on_duty_and_only_their_hours_count() {
    let day = Utc::now().date_naive() + Days::new(3);
    let hours =
        format!("hours: {{zone: UTC, days: [{}], from: '09:00', to: '18:00'}}}}", day.weekday());
    let policy = POLICY.replacen("Support-3]}", &format!("Support-3], {hours}"), 1)
        + "    budget: 1h\n    expires_in: 4h\n    clock: working_hours\n";
    let team = Team::new(&policy);
    let mut agent = team.client("agent");
    agent.variables.push(("TZ", "UTC".into()));
    let told = format!("nobody is on duty until {day} 09:00; expect an answer by {day} 10:00");
    let proposal =
        agent.run_with(&["propose", "-", "--json"], refund(80).to_string()).expect(0, &told).json();
    let times =
        [&proposal["team"]["on_duty_at"], &proposal["budget_ends_at"], &proposal["expires_at"]];
    assert_eq!(times.map(text), ["09", "10", "13"].map(|hour| format!("{day}T{hour}:00:00.000Z")));
    team.api("support-1").act(&proposal, "approve", seen(&proposal), 200);
    assert_eq!(
        team.api("monitor").get("/v1/stats").1["classes"][0]["total_time"],
        json!({"p50": 0.0, "p95": 0.0, "count": 1})
    );
}

#[test]
fn mistakes_in_routing_and_webhooks_are_named() {
    for (from, to, words) in [
        ("[support]", "[suport]", "actions.refund: there is no group \"suport\""),
        ("owners: [support]", "", "add `owners`"),
        (
            "effect: Refund {amount}",
            "clock: working_hours",
            "needs `owners` whose group has `hours`",
        ),
        ("[finance-1]", "[]", "groups.finance: it has no members"),
        (
            "[finance-1]",
            "[finance-1], hours: {zone: Mars/Base, days: [mon], from: '9:00', to: '17:00'}",
            "is not a time zone",
        ),
        (
            "[finance-1]",
            "[finance-1], hours: {zone: UTC, days: [mon], from: 9am, to: '17:00'}",
            "24-hour clock",
        ),
    ] {
        Home::with_policy(&POLICY.replace(from, to)).run(&["policy", "check"]).expect(2, words);
    }
    let home = Home::with_policy(POLICY);
    for (keys, words) in [
        ("url = 'https://127.0.0.1/'", "notices are signed"),
        ("url = 'https://127.0.0.1/'\nsecret_env = 'UNSET'", "UNSET is not set"),
        ("url = 'http://example.invalid/'\nformat = 'slack'", "unencrypted"),
        ("url = 'https://127.0.0.1/'\ngroups = ['sales']", "policy has no group \"sales\""),
    ] {
        home.write("config.toml", format!("[[webhooks]]\nname = 'w'\n{keys}"));
        home.run(&["serve", "--listen", "127.0.0.1:0"])
            .expect(2, words)
            .expect(2, "config.toml, line 1");
    }
}
