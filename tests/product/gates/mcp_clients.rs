//! The official MCP clients through the proxy, to real servers of both eras.

use serde_json::{Value, json};

use super::mcp::Wire;
use super::{approve, edit_and_approve, reject};
use crate::support::{Background, Home, binary};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/mcp");
const CLIENTS: [(&str, &str, &[&str]); 3] =
    [("python", "client.py", &[]), ("node", "client.cjs", &["1"]), ("node", "client.cjs", &["2"])];

fn call(
    home: &Home,
    (program, script, version): (&str, &str, &[&str]),
    server: &[&str],
    call: Value,
) -> Background {
    let mut client = home.program(program, &[]);
    client
        .arg(format!("{FIXTURES}/{script}"))
        .args(version)
        .arg(call.to_string())
        .env("NODE_PATH", std::env::var_os("NODE_PATH").unwrap());
    client
        .arg(binary())
        .args(["mcp", "--name", "fs", "--config", ".", "--data", "data", "--"])
        .args(server);
    Background::start(client)
}

#[test]
#[ignore = "needs the MCP clients and the filesystem server"]
fn each_client_writes_and_edits_files_as_their_cards_show() {
    for client in CLIENTS {
        let home = Home::plainly_named();
        home.write("files/a.txt", "one\r\ntwo\r\ntwo\r\n");
        let start = |name: &str, arguments| {
            call(
                &home,
                client,
                &["mcp-server-filesystem", "files"],
                json!({"name": name, "arguments": arguments}),
            )
        };
        let edit = || {
            start(
                "edit_file",
                json!({"path": "a.txt", "edits": [{"oldText": "two", "newText": "$& 2"}]}),
            )
        };

        let running = edit();
        assert!(home.card(&home.pending()).contains("it may destroy data"));
        let proposal = approve(&home);
        running.finish().expect(0, "diff");
        assert_eq!(
            [&proposal["action"]["params"]["after"], &home.read("files/a.txt").into()],
            [&json!("one\n$& 2\ntwo\n"); 2]
        );
        assert_eq!(home.show(&proposal)["state"], "committed");

        for (running, after) in [
            (&edit as &dyn Fn() -> Background, "two\n"),
            (&|| start("write_file", json!({"path": "a.txt", "content": "x"})), "y"),
        ] {
            let running = running();
            edit_and_approve(&home, "/after", after);
            running.finish().expect(0, "");
            assert_eq!(home.read("files/a.txt"), after);
        }

        let running = start("write_file", json!({"path": "b.txt", "content": "x"}));
        reject(&home, &home.pending(), "not there");
        assert_eq!(running.finish().expect(0, "not there").json()["isError"], true);
        assert!(!home.path("files/b.txt").exists());
    }
}

#[test]
#[ignore = "needs the MCP clients"]
fn each_client_is_approved_and_rejected_on_a_server_of_the_newest_era() {
    for client in CLIENTS {
        let home = Home::plainly_named();
        let start = || {
            call(
                &home,
                client,
                &["python", &format!("{FIXTURES}/server.py")],
                json!({"name": "refund", "arguments": {"amount": 40}}),
            )
        };
        let running = start();
        home.edit(&home.pending(), "/amount=1.5").expect(2, "integer");
        edit_and_approve(&home, "/amount", 30);
        running.finish().expect(0, "refunded 30");
        let running = start();
        reject(&home, &home.pending(), "too much");
        assert_eq!(running.finish().expect(0, "too much").json()["isError"], true);
    }
}

#[test]
#[ignore = "needs the filesystem server"]
fn the_filesystem_server_sounds_the_same_with_and_without_the_proxy() {
    let home = Home::with_policy("actions: {mcp.fs.*: {mode: auto}}");
    let [direct, proxied] = [home.program("mcp-server-filesystem", &["."]), home.command(&["mcp", "--name", "fs", "--", "mcp-server-filesystem", "."])].map(|server| {
        let mut server = Background::start(server);
        let mut wire = Wire::to(&mut server);
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let requests = [("server/discover", json!({})), ("initialize", hello), ("tools/list", json!({})), ("ping", json!({})), ("tools/call", json!({"name": "list_allowed_directories", "arguments": {}}))];
        requests.map(|(method, params)| {
            wire.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}));
            wire.line()
        })
    });
    assert!(direct[2].contains("edit_file") && direct[4].contains("Allowed"));
    assert_eq!(direct, proxied);
}
