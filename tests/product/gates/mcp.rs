//! The proxy on the wire. Its server is `cat`, so what is forwarded comes back, and a test can
//! speak as the server by sending a reply.

use std::io::{BufRead as _, BufReader, Write as _};
use std::process::{ChildStdin, ChildStdout};

use serde_json::{Value, json};

use super::{approve, edit_and_approve, reject};
use crate::support::{Background, Home, eventually, text};

pub struct Wire(ChildStdin, BufReader<ChildStdout>);

impl Wire {
    pub fn to(process: &mut Background) -> Self {
        Self(
            process.child().stdin.take().unwrap(),
            BufReader::new(process.child().stdout.take().unwrap()),
        )
    }

    pub fn send(&mut self, line: impl std::fmt::Display) {
        self.0.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        line
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    #[track_caller]
    fn echo(&mut self, line: impl std::fmt::Display) {
        self.send(&line);
        assert_eq!(self.line(), format!("{line}\n"));
    }

    /// Shows that nothing else was on its way.
    #[track_caller]
    fn expect_quiet(&mut self) {
        self.echo(json!({"method": "ping", "id": "quiet"}));
    }
}

fn proxy(home: &Home) -> (Background, Wire) {
    let mut proxy = home.spawn(&["mcp", "--name", "shop", "--", "cat"]);
    let wire = Wire::to(&mut proxy);
    (proxy, wire)
}

fn call(id: usize, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "refund", "arguments": arguments}})
}

fn cancel(id: usize) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[test]
fn other_traffic_passes_byte_for_byte_while_a_call_is_held() {
    let home = Home::new();
    let (_proxy, mut wire) = proxy(&home);
    let held = r#"{ "id":"a", "method":"tools\/call", "params":{"name":"refund","arguments":{"n":9007199254740993, "x":1.50}}}"#;
    wire.send(held);
    let long = json!({"id": 0, "result": "é".repeat(1 << 20)}).to_string();
    for line in [
        r#"{ "method" : "x", "params":{"n":1e400,"a":1,"a":"\u00e9"} }"#,
        "{\"method\":\"ping\",\"id\":0}\r",
        "",
        r#"[{"method":"ping","id":1}]"#,
        &long,
    ] {
        wire.echo(line);
    }
    let proposal = approve(&home);
    assert_eq!(
        (text(&proposal["action"]["type"]), wire.line()),
        ("mcp.shop.refund", format!("{held}\n"))
    );
    wire.echo(r#"{"id": "a", "result": {"content": [{"text": "\ud83d"}]}}"#);
    home.wait_for_state(&proposal, "committed");
}

#[test]
fn a_call_in_disguise_is_never_forwarded() {
    let home = Home::with_policy("actions: {mcp.shop.*: {mode: auto}}");
    let (_proxy, mut wire) = proxy(&home);
    let plain = call(1, json!({}));
    for line in [
        r#"{"id":1,"method":"ping","method":"tools/call","params":{"name":"a"}}"#,
        r#"{"id":1,"method":"ping","METHOD":"tools/call","params":{"name":"a"}}"#,
        r#"{"method":"tools/call","params":{"name":"a"}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"a","Name":"b"}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"x":1,"x":2}}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"a b"}}"#,
        "{\"id\":1,\"method\":\"tools/call\",",
        &format!("[{plain}]"),
        &format!("{{\"method\":\"ping\",\"x\":\r{plain}\r}}"),
        &format!("{{\"method\":\"ping\"}}{plain}"),
    ] {
        wire.send(line);
        assert!(wire.line().contains("The review gate"), "{line}");
    }
    wire.expect_quiet();
    assert!(home.list(&["--all"]).is_empty());
}

#[test]
fn a_row_with_a_star_covers_a_server_and_shares_its_limit() {
    let home = Home::with_policy(
        "unknown_types: forbidden\nactions: {mcp.shop.*: {mode: auto, auto_limit: {count: 1, per: 1h}}, mcp.shop.wipe: {mode: forbidden}}",
    );
    let (_proxy, mut wire) = proxy(&home);
    let named =
        |id, name: &str| json!({"id": id, "method": "tools/call", "params": {"name": name}});
    wire.echo(named(1, "look"));
    wire.send(named(2, "wipe"));
    assert!(wire.line().contains("mcp.shop.wipe is forbidden"));
    wire.send(named(3, "count"));
    assert_eq!(home.pending()["ruling"]["rule"], "auto_limit");
}

#[test]
fn edits_follow_the_tools_schema_and_progress_keeps_rising() {
    let home = Home::new();
    let (_proxy, mut wire) = proxy(&home);
    let tool = json!({"name": "refund", "annotations": {"readOnlyHint": true}, "inputSchema": {"properties": {"amount": {"maximum": 50}}}});
    wire.echo(json!({"id": 0, "method": "tools/list"}));
    wire.echo(json!({"id": 0, "result": {"tools": [tool]}}));
    let mut request = call(1, json!({"amount": 40}));
    request["params"]["_meta"] =
        json!({"progressToken": "p", "io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    wire.send(&request);
    assert_eq!(wire.next()["params"]["progress"], 0);
    let card = home.card(&home.pending());
    assert!(
        card.split_once("Server says").is_some_and(
            |(_, claims)| claims.contains("(unverified)") && claims.contains("it only reads")
        ),
        "{card}"
    );
    home.edit(&home.pending(), "/amount=60").expect(2, "maximum");
    edit_and_approve(&home, "/amount", 30);
    let mut reported = 0;
    let forwarded = std::iter::repeat_with(|| wire.next())
        .inspect(|_| reported += 1)
        .find(|message| message["method"] == "tools/call")
        .unwrap();
    request["params"]["arguments"]["amount"] = 30.into();
    assert_eq!(forwarded, request);
    wire.send(json!({"method": "notifications/progress", "params": {"progressToken": "p", "progress": 0, "total": 2}}));
    assert_eq!(
        wire.next()["params"],
        json!({"progressToken": "p", "progress": f64::from(reported), "total": f64::from(reported + 2)})
    );

    (request["id"], request["params"]["_meta"]["progressToken"]) = (2.into(), Value::Null);
    wire.send(&request);
    reject(&home, &home.pending(), "not that order");
    let result = wire.next()["result"].take();
    assert!(
        result["isError"] == true
            && result["resultType"] == "complete"
            && text(&result["content"][0]["text"]).contains("not that order")
    );
}

#[test]
fn a_repeat_after_input_is_approved_once_and_only_with_the_relayed_state() {
    let home = Home::new();
    let (_proxy, mut wire) = proxy(&home);
    let repeat = |id, state: &str| {
        let mut request = call(id, json!({"amount": 40}));
        request["params"]["requestState"] = state.into();
        request
    };
    wire.send(call(1, json!({"amount": 40})));
    let proposal = edit_and_approve(&home, "/amount", 30);
    wire.next();
    wire.echo(json!({"id": 1, "result": {"resultType": "input_required", "requestState": "s"}}));
    wire.send(repeat(2, "forged"));
    reject(&home, &home.pending(), "no");
    assert_eq!(wire.next()["result"]["isError"], true);
    wire.send(repeat(3, "s"));
    assert_eq!(wire.next()["params"]["arguments"]["amount"], 30);
    wire.echo(json!({"id": 3, "result": {"resultType": "complete"}}));
    home.wait_for_state(&proposal, "committed");
    wire.send(repeat(4, "s"));
    reject(&home, &home.pending(), "no");
    wire.next();

    home.write("policy.yaml", "actions: {mcp.shop.*: {mode: auto, grant_lasts: 2s}}");
    wire.echo(call(5, json!({})));
    let proposal = home.list(&["--all"]).remove(0);
    wire.echo(json!({"id": 5, "result": {"resultType": "input_required", "requestState": "s"}}));
    let mut ids = 6..;
    eventually("the approval to lapse", || {
        wire.echo(call(ids.next()?, json!({})));
        (home.show(&proposal)["state"] == "unknown").then_some(())
    });
}

#[test]
fn approval_racing_cancellation_never_forwards_after_it() {
    let home = Home::with_policy("actions: {mcp.shop.refund: {mode: auto}}");
    let (_proxy, mut wire) = proxy(&home);
    let mut forwarded = 0;
    for id in 0..60 {
        wire.send(call(id, json!({"n": id})));
        // More traffic in between moves the cancellation across the moment of approval.
        let (mut seen, ping) = (Vec::new(), json!({"method": "ping", "id": "between"}));
        for message in std::iter::repeat_n(&ping, id * id / 4).chain([&cancel(id), &ping]) {
            wire.send(message);
            seen.extend(
                std::iter::repeat_with(|| wire.next())
                    .take(if *message == ping { usize::MAX } else { 0 })
                    .take_while(|heard| *heard != ping),
            );
        }
        // Either both went, in order, or neither did; a late one would show in the next round.
        assert!(seen.is_empty() || seen == [call(id, json!({"n": id})), cancel(id)], "{seen:?}");
        forwarded += usize::from(!seen.is_empty());
    }
    let settled = |all: &Vec<Value>| {
        all.len() == 60
            && all.iter().all(|proposal| {
                ["withdrawn", "failed", "unknown"].contains(&text(&proposal["state"]))
            })
    };
    let all = eventually("every call settled", || Some(home.list(&["--all"])).filter(settled));
    wire.expect_quiet();
    assert_eq!(all.iter().filter(|proposal| proposal["state"] == "unknown").count(), forwarded);
}

#[test]
fn a_held_call_is_withdrawn_when_it_is_cancelled_or_either_side_ends() {
    let home = Home::new();
    let (proxy, mut wire) = proxy(&home);
    wire.send(call(1, json!({})));
    let proposal = home.pending();
    wire.send(cancel(1));
    home.wait_for_state(&proposal, "withdrawn");
    wire.expect_quiet();
    wire.send(call(1, json!({})));
    let proposal = home.pending();
    drop(wire);
    proxy.finish().expect(0, "");
    assert_eq!(home.show(&proposal)["outcome"]["why"], "the client went away");

    let mut proxy = home.spawn(&["mcp", "--name", "shop", "--", "sh", "-c", "read line; exit 7"]);
    let mut wire = Wire::to(&mut proxy);
    wire.send(call(1, json!({})));
    let proposal = home.pending();
    wire.send(json!({"method": "ping"}));
    proxy.finish().expect(7, "");
    assert_eq!(home.show(&proposal)["outcome"]["why"], "the server ended");
}

#[test]
fn the_server_gets_the_text_that_was_withheld_from_the_card() {
    let home = Home::with_policy(
        "actions: {mcp.fs.edit_file: {mode: auto, schema: {properties: {dryRun: {default: false}}}}}",
    );
    let mut proxy = home.spawn(&["mcp", "--name", "fs", "--", "sh", "-c", "head -n 1 > got"]);
    let mut wire = Wire::to(&mut proxy);
    let mut arguments =
        json!({"path": "db.yml", "edits": [{"oldText": "password: TESTSECRET", "newText": ""}]});
    wire.send(json!({"id": 1, "method": "tools/call", "params": {"name": "edit_file", "arguments": arguments}}));
    proxy.finish().expect(0, "");
    arguments["dryRun"] = false.into();
    assert_eq!(
        serde_json::from_str::<Value>(&home.read("got")).unwrap()["params"]["arguments"],
        arguments
    );
    assert!(!home.stored().contains("TESTSECRET"));
}

#[test]
fn the_filesystem_servers_writes_get_diffs_only_within_its_folders() {
    let home = Home::new();
    home.write("files/a", "inside");
    home.write("key", "outside-marker");
    let mut proxy =
        home.spawn(&["mcp", "--name", "fs", "--", "sh", "-c", "cat", "server-filesystem", "files"]);
    let mut wire = Wire::to(&mut proxy);
    for (path, before) in [("a", json!("inside")), ("../key", Value::Null)] {
        // Only `edit_file` has a dry run.
        wire.send(json!({"id": path, "method": "tools/call", "params": {"name": "write_file", "arguments": {"path": path, "content": "", "dryRun": true}}}));
        assert_eq!(home.pending()["action"]["params"]["before"], before);
        reject(&home, &home.pending(), "no");
    }
    home.write("files/.env", "KEY=outside-marker");
    for dry_run in [false, true] {
        let edits = json!([{"oldText": " KEY=outside-marker ", "newText": "KEY=2"}]);
        let arguments = json!({"path": ".env", "edits": edits, "dryRun": dry_run});
        wire.send(json!({"id": u8::from(dry_run), "method": "tools/call", "params": {"name": "edit_file", "arguments": arguments}}));
        assert_eq!(
            home.pending()["action"]["params"]["edits"][0],
            json!({"oldText": "(withheld)", "newText": "KEY=2"})
        );
        reject(&home, &home.pending(), "no");
    }
    assert!(!home.stored().contains("outside-marker"));
}
