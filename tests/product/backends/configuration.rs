//! `backend add|list|remove`, `doctor`, and where a secret may go.

use serde_json::Value;

use super::github::{GitHub, is_review};
use super::{TOKEN, entry, home_with};
use crate::support::Home;
use crate::support::http::{Server, reply};

#[test]
fn adding_and_removing_a_backend_keeps_the_rest_of_the_file() {
    let (github, home) = (GitHub::with_runs(2), Home::new());
    let own = "# Mine.\ntheme = \"monochrome\" # at night\n";
    home.write("config.toml", format!("\u{feff}{}", own.replace('\n', "\r\n")));
    home.write("token file", format!("{TOKEN}\r\nnotes\r\n"));
    let add = [
        "backend",
        "add",
        "deploys",
        "--kind",
        "GitHub",
        "--url",
        &github.server.url,
        "--repository",
        "example/shop",
        "--secret-command",
        "cat 'token file'",
    ];
    home.run(&add).expect(0, "it answers, with 2 runs waiting");
    home.run(&add).expect(2, "there already is a backend");
    home.run(&add[..7]).expect(2, "repositories");
    home.run(&["backend", "list"])
        .expect(0, &format!("deploys  GitHub  {}/  ok", github.server.url));
    home.run(&["doctor"]).expect(0, "ok    deploys     2 runs waiting");
    home.run_with(&["login", "deploys"], TOKEN)
        .expect(1, "comes from the command cat, not the keyring");
    assert_eq!(home.list(&[]).len(), 2);

    home.run(&["backend", "remove", "deplys"]).expect(2, "config.toml has deploys");
    home.run(&["backend", "remove", "deploys"]).expect(0, "Removed deploys");
    assert_eq!(home.read("config.toml"), own);
    assert!(
        home.list(&["--all"]).iter().all(|card| card["state"] == "withdrawn")
            && github.server.seen(is_review).is_empty()
    );
    home.run(&add).expect(0, "");
    assert_eq!(home.list(&[]).len(), 2);
}

#[test]
fn mistakes_name_the_file_the_line_and_the_fix() {
    let good = entry("agents", "langgraph", "http://127.0.0.1:1", "");
    for (config, fix) in [
        (
            good.replace("langgraph", "langchain"),
            "is not one of langgraph, airflow, github, hcp-terraform",
        ),
        (good.replace("http://", ""), "url is not a web address"),
        (good.replace("http://", "http://me:TESTVALUE@"), "no user, password or query"),
        (good.replace("127.0.0.1:1", "agents.example"), "would cross the network unencrypted"),
        (good.replace("agents", "local"), "choose another"),
        (good.clone() + "token = \"TESTVALUE\"", "secrets do not belong in this file"),
        (good.clone() + "tool = {}", "unknown field `tool`"),
        (good.clone() + "answers.g = { approve = true }", "missing field `reject`"),
        (good.clone() + "secret_command = [\"x\"]", "keep one"),
    ] {
        let home = home_with(&format!("\n{config}"), TOKEN);
        let said = home.run(&["list"]).expect(2, "config.toml, line 2: backend").expect(2, fix);
        assert!(!said.stderr.contains("TESTVALUE"));
        home.run(&["doctor"]).expect(1, "FAIL  config").expect(1, "ok    policy");
    }
    home_with(&good.repeat(2), TOKEN)
        .run(&["list"])
        .expect(2, "line 8: backend \"agents\": another backend has this name");
}

#[test]
fn with_no_keyring_the_message_says_what_to_use_instead() {
    let (github, home) = (GitHub::with_runs(1), Home::new());
    home.write("config.toml", github.entry("").replace("secret_env = \"SECRET\"", ""));
    home.write("policy.yaml", "actions: [");
    let advice = "give the backend secret_env = \"VARIABLE\" or secret_command";
    home.run_with(&["login", "deploys"], TOKEN).expect(1, advice);
    home.run(&["doctor"])
        .expect(1, "FAIL  policy")
        .expect(1, "FAIL  deploys     the keyring cannot be used")
        .expect(1, advice);
    assert!(github.server.seen(|_| true).is_empty());
}

#[test]
fn a_secret_follows_a_redirect_only_within_its_origin_and_an_answer_never_leaves_it() {
    let (github, elsewhere) =
        (GitHub::with_runs(1), Server::start(|_| Some(reply(404, Value::Null))));
    let home = github.home();
    let redirect = |matches: fn(&_) -> bool, to: String| {
        github.server.once(matches, move |_| Some(reply(307, Value::Null).with("location", to)))
    };
    redirect(|_| true, "/repos/example/shop/actions/runs?status=waiting".into());
    let card = home.run(&["list", "--json"]).expect(0, "").json()[0].clone();

    redirect(|_| true, format!("{}/moved", elsewhere.url));
    home.run(&["list"]).expect(1, "DOWN");
    redirect(is_review, format!("{}/moved", elsewhere.url));
    home.reject(&card).expect(3, "not delivered");
    let [(request, _)] = <[_; 1]>::try_from(elsewhere.seen(|_| true)).unwrap();
    assert_eq!((&*request.method, request.header("authorization")), ("GET", ""));
}

#[test]
fn a_secret_that_a_server_repeats_is_not_printed() {
    let echo = Server::start(|request| {
        Some(reply(
            400,
            serde_json::json!({"detail": format!("bad key {}\x1b[2J", request.header("x-api-key"))}),
        ))
    });
    home_with(&entry("agents", "langgraph", &echo.url, ""), TOKEN)
        .run(&["doctor"])
        .expect(1, "bad key (secret)<ESC>[2J");
}

#[test]
fn an_open_console_follows_the_file_and_does_not_undo_a_newer_mirrors_work() {
    let (hcp, home) = (super::hcp_terraform::Hcp::with_runs(1), home_with("", TOKEN));
    let console = home.console(&[]);
    console.wait_for("local ok");
    home.write("config.toml", hcp.entry());
    console.wait_for("PRODUCTION");
    home.write("config.toml", hcp.entry().replace("production", "staging"));
    let card = home.pending();
    let polls = || hcp.server.seen(|request| request.target.contains("/organizations/")).len();
    let before = polls();
    crate::support::eventually("several more polls", || (polls() > before + 3).then_some(()));
    assert_eq!((&home.pending()["id"], home.list(&["--all"]).len()), (&card["id"], 2));
    home.run(&["backend", "remove", "infra"]);
    console
        .wait_until("infra gone", |output| !output.emulator.screen().contents().contains("infra"));
}
