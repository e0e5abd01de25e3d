//! The secret goes to its own origin, and nowhere else.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;
use sqlx::Executor as _;

use super::{MARKER, NO_RULES, PASSPHRASE, Vault, id};
use crate::support::http::{Server, reply};

#[test]
fn the_secret_is_nowhere_even_when_the_destination_echoes_it() {
    let vault = Vault::new(NO_RULES);
    let echoing = Server::start(|request| {
        let header = request.header("authorization");
        let escaped: String = url::form_urlencoded::byte_serialize(header.as_bytes()).collect();
        let response = reply(
            request.steps()[0].parse().unwrap(),
            json!([header, escaped, BASE64_STANDARD.encode(header)]),
        );
        let response = response.with("x-echo", header).with("location", format!("/?{escaped}"));
        Some(match request.target.as_str() {
            "/201" => response.with("content-encoding", "gzip"),
            "/202" => response.with(header, "not a header"),
            _ => response,
        })
    });
    vault.add(&["echo", "--origin", &echoing.url], MARKER);
    let mut run = vault.approved_run();
    let mut seen = String::new();
    for (status, code, words) in [
        (200, 0, "(credential removed)"),
        (302, 0, "(credential removed)"),
        (500, 0, "(credential removed)"),
        (201, 1, "compressed"),
        (202, 1, "unknown"),
    ] {
        let call = run.call(&format!("http --credential echo GET {}/{status} -i", echoing.url));
        seen += &format!("{:?}", call.expect(code, words));
    }
    assert!(
        echoing
            .seen(|_| true)
            .iter()
            .all(|(request, _)| request.header("authorization") == format!("Bearer {MARKER}"))
    );

    run.shell_line("env");
    seen += &run.result().expect(0, "YEANAY_RUN").stdout;
    let refused =
        vault.admin.run_with(&["vault", "add", "bad", "--origin", "http://example.com"], MARKER);
    seen += &format!("{:?}", refused.expect(2, "https"));
    for proposal in vault.admin.list(&["--all"]) {
        seen += &format!("{} {}", vault.admin.card(&proposal), vault.admin.show(&proposal));
        seen += &vault.admin.run(&["audit", "show", id(&proposal), "--json"]).expect(0, "").stdout;
    }
    for args in [
        &["audit", "export"][..],
        &["vault", "list", "--json"],
        &["runs", "--json"],
        &["stats", "--json"],
    ] {
        seen += &vault.admin.run(args).expect(0, "").stdout;
    }
    seen += &vault.team.api("monitor").get("/metrics").1.to_string();
    seen += &(vault.team.server.log() + &vault.team.home.stored());
    let encoded = BASE64_STANDARD.encode(format!("Bearer {MARKER}"));
    for trace in [&MARKER[10..], &encoded[16..36], PASSPHRASE] {
        assert!(!seen.contains(trace), "{trace}");
    }
}

#[test]
fn no_address_header_or_redirect_carries_it_elsewhere() {
    let vault = Vault::new(NO_RULES);
    let (other, mut run) = (Server::start(|_| Some(reply(200, json!({})))), vault.approved_run());
    let [own, elsewhere] =
        [&vault.api.url, &other.url].map(|url| url.trim_start_matches("http://").to_owned());
    let port = own.split(':').nth(1).unwrap();
    for (rest, words) in [
        (format!("http://{elsewhere}/"), "goes only to"),
        (format!("https://{own}/"), "goes only to"),
        (format!("http://localhost:{port}/"), "goes only to"),
        (format!("http://127.0.0.1.localhost:{port}/"), "goes only to"),
        (format!("http://127.0.0.11:{port}/"), "goes only to"),
        (format!("http://{own}@{elsewhere}/"), "no user or password"),
        (format!("http://user:password@{own}/"), "no user or password"),
        (format!("'http://{own}\\@{elsewhere}/'"), "not a plain web address"),
        (format!("'http://{elsewhere}#@{own}/'"), "goes only to"),
        (format!("http://{own}/ -H 'Host: {elsewhere}'"), "could send the request elsewhere"),
        (
            format!("http://{own}/ -H 'X_Forwarded_Host: {elsewhere}'"),
            "could send the request elsewhere",
        ),
        (format!("http://{own}/ -H 'authorization: mine'"), "where the server puts the credential"),
    ] {
        run.call(&format!("http --credential plain GET {rest}")).expect(3, words);
    }
    assert_eq!((vault.calls(), vault.events("call_refused").len()), (1, 12));
    for status in [301, 302, 307, 308] {
        let to = other.url.clone();
        vault.api.once(|_| true, move |_| Some(reply(status, json!({})).with("location", to)));
        run.call(&vault.get("plain")).expect(0, "a redirect is never followed");
    }
    assert_eq!((vault.calls(), other.seen(|_| true).len()), (5, 0));
}

#[tokio::test]
async fn a_destination_changed_in_the_database_gets_nothing() {
    let vault = Vault::new(NO_RULES);
    let other = Server::start(|_| Some(reply(200, json!({}))));
    let change = format!(
        "UPDATE credentials SET record = CAST(replace(record, '{}', '{}') AS BLOB)",
        vault.api.url, other.url
    );
    crate::storage::connect(&vault.team.home)
        .await
        .execute(sqlx::AssertSqlSafe(change))
        .await
        .unwrap();
    let call =
        vault.team.client("agent").spawn(&["http", "--credential", "plain", "GET", &other.url]);
    vault.approve("vault.run");
    call.finish().expect(1, "");
    assert_eq!(other.seen(|_| true).len(), 0);
}
