//! Running a server: where it listens, its limits, policy, metrics, backups and backends.

use std::path::Path;

use serde_json::{Value, json};

use super::{POLICY, refund, says, seen};
use crate::backends::github::GitHub;
use crate::call;
use crate::support::api::Api;
use crate::support::team::{LONG_LEASE, Served, Team};
use crate::support::{Background, Home, eventually, text};

fn in_docs(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("docs/examples")
        .join(name)
        .to_str()
        .unwrap()
        .to_owned()
}

#[test]
fn tokens_never_cross_a_network_in_the_clear() {
    let mut home = Home::new();
    home.run(&["serve", "--listen", "0.0.0.0:0"]).expect(2, "--behind-proxy");
    home.write("empty.pem", "");
    home.run(&["serve", "--tls-cert", "empty.pem", "--tls-key", "empty.pem"])
        .expect(2, "empty.pem is not a private key");
    home.variables
        .extend([("YEANAY_URL", "http://example.invalid".into()), ("YEANAY_TOKEN", "t".into())]);
    home.run(&["list"]).expect(2, "unencrypted");
}

#[test]
fn bad_large_and_too_many_requests_are_refused_with_the_reason() {
    let home = Home::new();
    home.write("config.toml", "[server]\nrequests_per_second = 10");
    let team = Team::in_home(home);
    let mut agent = team.api("agent");
    for (body, words) in [
        (r#"{"action": {"type": "t", "params": {"a": 1, "a": 2}}}"#, "appears twice"),
        (
            r#"{"action": {"type": "t", "params": {"a": 99999999999999999999}}}"#,
            "would lose digits",
        ),
        (r#"{"action": {"type": "t"}}"#, "action.params is missing"),
        ("words", "the body"),
    ] {
        let (status, problem) = agent.try_call("POST", "/v1/proposals", body).unwrap();
        assert_eq!(status, 400);
        says(problem, words);
    }
    assert_eq!(
        agent
            .try_call("POST", "/v1/proposals", &format!("\u{feff}{:#}\r\n", call(json!({}))))
            .unwrap()
            .0,
        200
    );
    agent
        .write(&format!(
            "POST /v1/proposals HTTP/1.1\r\nhost: test\r\ncontent-length: 99999999\r\n{}\r\n",
            agent.headers
        ))
        .unwrap();
    says(agent.receive().unwrap().1, "at most 64 MiB");

    let mut greedy = team.api("agent-2");
    eventually("the limit", || (0..50).any(|_| greedy.get("/v1/status").0 == 429).then_some(()));
    assert_eq!(team.api("agent-3").get("/v1/status").0, 200);
}

#[test]
fn policy_changes_only_on_a_signal_and_a_broken_file_keeps_the_old_one() {
    let mut team = Team::new("actions: {refund: {mode: forbidden}}");
    let (mut agent, person) = (team.api("agent"), team.client("support-1"));
    team.home.write("policy.yaml", "actions: {refund: {mode: autp}}");
    team.home.run(&["policy", "check"]).expect(2, "line 1");
    team.server.reload();
    assert_eq!(agent.propose(&refund(1))["state"], "refused");
    person.run(&["doctor"]).expect(1, "the old one still applies");
    assert!(text(&team.api("support-1").get("/metrics").1).contains("yeanay_policy_broken 1"));
    std::fs::remove_file(team.home.path("policy.yaml")).unwrap();
    team.server.reload();
    assert_eq!(agent.propose(&refund(1))["state"], "refused");

    team.home
        .run(&["serve", "--listen", "127.0.0.1:0"])
        .expect(2, "though this queue has had a policy");
    team.home.write("policy.yaml", POLICY);
    team.home.run(&["policy", "check"]).expect(0, "1 row, 2 groups");
    assert_eq!(agent.propose(&refund(1))["state"], "refused");
    team.server.reload();
    assert_eq!(agent.propose(&refund(1))["state"], "pending");
    person.run(&["doctor"]).expect(0, "knows you as support-1");
    for home in [&person, &team.home] {
        let explained = home.run_with(&["policy", "explain", "-"], refund(900).to_string());
        explained
            .expect(0, "reviewed by two people, because amount 900 is above 500")
            .expect(0, "support; also finance");
    }
    assert_eq!(person.list(&[]).len(), 1);
}

/// A server that has seen each ending, and types that only an agent has named.
fn busy_team() -> Team {
    let team = Team::new(&format!("{POLICY}  tool.*: {{mode: auto, class: 'a \"b\\'}}\n"));
    let (mut agent, mut person) = (team.api("agent"), team.api("support-1"));
    let [approved, rejected, _] = [1, 2, 3].map(|amount| agent.propose(&refund(amount)));
    person.act(&approved, "approve", seen(&approved), 200);
    person.act(&rejected, "reject", json!({"reason": "wrong_target"}), 200);
    for name in ["made.up.1", "made.up.2", "tool.made.up"] {
        agent.propose(&json!({"action": {"type": name, "params": {}}}));
    }
    team
}

#[test]
fn metrics_agree_with_stats_and_take_no_label_from_an_agent() {
    let team = busy_team();
    let mut monitor = team.api("monitor");
    let (metrics, stats) = (monitor.get("/metrics").1, monitor.get("/v1/stats?in_depth=true").1);
    let p95 = &stats["classes"][3]["total_time"]["p95"].as_f64().unwrap();
    for line in [
        "yeanay_proposals_total{class=\"refund\"} 3",
        "yeanay_endings_total{class=\"refund\",ending=\"denied\"} 1",
        "yeanay_pending{class=\"other\"} 2",
        r#"yeanay_endings_total{class="a \"b\\",ending="auto"} 1"#,
        &format!(
            "yeanay_latency_seconds{{class=\"refund\",window=\"1h\",span=\"total_time\",percentile=\"95\"}} {p95}"
        ),
    ] {
        assert!(text(&metrics).lines().any(|found| found == line), "{line} in {}", text(&metrics));
    }
    assert!(!text(&metrics).contains("made.up") && !stats.to_string().contains("Refund 1"));
}

#[test]
fn a_backup_taken_under_load_is_a_whole_queue() {
    let (team, restored) = (Team::new(POLICY), Home::with_policy(POLICY));
    let (mut agent, done) = (team.api("agent"), std::sync::atomic::AtomicBool::new(false));
    let first = agent.propose(&refund(1));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(std::sync::atomic::Ordering::Relaxed) {
                agent.propose(&refund(2));
            }
        });
        let made = team.home.run(&["backup", "copy.db"]);
        done.store(true, std::sync::atomic::Ordering::Relaxed);
        made.expect(0, "Saved");
    });
    team.home.run(&["backup", "copy.db"]).expect(2, "exists");
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&team.home.path("copy.db").metadata().unwrap())
            & 0o777,
        0o600
    );
    restored.write("data/queue.db", std::fs::read(team.home.path("copy.db")).unwrap());
    restored.run(&["audit", "verify"]).expect(0, "The chain is whole");
    let server = Served::start(&restored, &[], &[]);
    assert_eq!(Api::new(&server.url, &team.token("agent")).read(&first)["digest"], first["digest"]);
}

#[test]
fn one_server_at_a_time_mirrors_a_backend_for_the_whole_team() {
    let github = GitHub::with_runs(2);
    let home = github.home();
    home.write("config.toml", format!("{LONG_LEASE}{}", github.entry("")));
    let mut team = Team::in_home(home);
    eventually("a leader", || team.server.logged("now leads").pop());
    let (second, mut person) = (Served::start(&team.home, &[], &[]), team.client("support-1"));
    person.variables.push(("YEANAY_URL", second.url.clone()));
    let cards = eventually("both runs", || <[Value; 2]>::try_from(person.list(&[])).ok());
    let console = person.console(&[]);
    console.wait_for("/deploys ok");
    person.approve(&cards[0]).expect(0, "");
    person.wait_for_state(&cards[0], "committed");
    assert!(second.logged("now leads").is_empty());

    team.server.kill();
    person.approve(&cards[1]).expect(0, "");
    person.wait_for_state(&cards[1], "committed");
    assert_eq!([0, 1].map(|run| github.reviews(run).len()), [1, 1]);
    assert!(text(&github.reviews(1)[0]["comment"]).starts_with("Approved by support-1"));
    let _down = github.server.go_down();
    console.wait_for("/deploys DOWN");
    person.run(&["list"]).expect(1, "deploys is DOWN");
}

#[test]
fn every_reference_in_the_openapi_document_leads_somewhere() {
    let team = Team::new(POLICY);
    let document = Api::new(&team.server.url, "").get("/v1/openapi.json").1;
    let dangles = &mut |node: &Value| {
        node["$ref"].as_str().is_some_and(|target| document.pointer(&target[1..]).is_none())
    };
    assert!(!yeanay::model::json::any_node(&document, dangles));
    let schema =
        json!({"$ref": "#/components/schemas/ProposalView", "components": document["components"]});
    jsonschema::validate(&schema, &team.api("agent").propose(&refund(900))).unwrap();
}

#[test]
#[ignore = "needs promtool; run .ci/peers team"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let team = busy_team();
    let metrics = team.api("monitor").get("/metrics").1;
    team.home.write("metrics", text(&metrics));
    let rules = in_docs("alerts.yml");
    let script = "promtool check metrics < metrics && promtool check rules \"$0\"";
    Background::start(team.home.program("sh", &["-c", script, &rules]))
        .finish()
        .expect(0, "SUCCESS");
    let source = include_str!("../../../src/server/metrics.rs");
    for name in regex::Regex::new(r"yeanay_(\w+)")
        .unwrap()
        .captures_iter(&std::fs::read_to_string(rules).unwrap())
    {
        assert!(source.contains(&format!("\"{}\"", &name[1])), "no metric is named {}", &name[0]);
    }
}

#[test]
#[ignore = "needs Python; run .ci/peers team"]
fn the_python_example_proposes_waits_redeems_and_reports() {
    let team = Team::in_home(Home::new());
    let (agent, person) = (team.client("agent"), team.client("support-1"));
    let start =
        || Background::start(agent.program("python3", &[&in_docs("agent.py"), "1842", "80"]));
    let (running, proposal) = (start(), person.pending());
    person.approve(&person.edit(&proposal, "/amount=30").json()).expect(0, "");
    running.finish().expect(0, "refunded 30 on order 1842");
    assert_eq!(person.show(&proposal)["state"], "committed");
    assert!(!start().finish().expect(3, "committed").stdout.contains("refunded"));
}

#[test]
#[ignore = "needs curl and jq; run .ci/peers team"]
fn the_curl_session_in_the_docs_works() {
    let team = Team::in_home(Home::new());
    let mut home = team.client("agent");
    home.variables.extend([("AGENT", team.token("agent")), ("REVIEWER", team.token("support-1"))]);
    let page = std::fs::read_to_string(in_docs("../api.md")).unwrap();
    let script = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    Background::start(home.program("bash", &["-eo", "pipefail", "-c", script]))
        .finish()
        .expect(0, "committed");
}

#[test]
#[ignore = "needs openssl; run .ci/peers team"]
fn over_tls_a_client_checks_the_certificate() {
    let (home, mut client) = (Home::plainly_named(), Home::new());
    let make = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Background::start(home.program("openssl", &make.split(' ').collect::<Vec<_>>()))
        .finish()
        .expect(0, "");
    let server = Served::start(&home, &["--tls-cert", "cert.pem", "--tls-key", "key.pem"], &[]);
    let token = home.run(&["token", "create", "bot", "--role", "agent"]).stdout;
    client.variables.extend([("YEANAY_URL", server.url.clone()), ("YEANAY_TOKEN", token)]);
    client.run(&["list"]).expect(1, "certificate");
    client.variables.push(("SSL_CERT_FILE", home.path("cert.pem").to_str().unwrap().into()));
    assert_eq!(client.propose(&refund(1))["state"], "pending");
}
