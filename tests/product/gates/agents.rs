//! The real Codex and Gemini CLIs, each with a mock model on loopback that asks for one call.

use serde_json::{Value, json};

use super::{approve, edit_and_approve, reject};
use crate::support::http::{Response, Server};
use crate::support::{Background, Home, binary, text};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Agent {
    Codex,
    Gemini,
}

struct Session {
    home: Home,
    agent: Agent,
}

struct Run(Background, Server);

fn stream(events: &[Value]) -> Response {
    let event = |event: &Value| {
        format!(
            "{}data: {event}\n\n",
            event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default()
        )
    };
    Response { status: 200, headers: Vec::new(), body: events.iter().map(event).collect() }
        .with("content-type", "text/event-stream")
}

impl Agent {
    fn name(self) -> &'static str {
        if self == Self::Codex { "codex" } else { "gemini" }
    }

    fn settings(self) -> &'static str {
        if self == Self::Codex { ".codex/hooks.json" } else { ".gemini/settings.json" }
    }

    fn shell(self, command: &str) -> Value {
        match self {
            Self::Codex => {
                json!({"type": "function_call", "call_id": "c1", "name": "exec_command", "arguments": json!({"cmd": command, "workdir": "work"}).to_string()})
            }
            Self::Gemini => {
                json!({"functionCall": {"name": "run_shell_command", "args": {"command": command, "dir_path": "work"}}})
            }
        }
    }

    /// The call at first, and once the request holds its result, a last word.
    fn model(self, call: Value) -> Server {
        Server::start(move |request| {
            let has_result = ["call_output", "functionResponse"].iter().any(|mark| {
                request
                    .body
                    .get("input")
                    .unwrap_or(&request.body["contents"])
                    .to_string()
                    .contains(mark)
            });
            Some(match self {
                Self::Codex => {
                    let last = json!({"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": "done"}]});
                    let step = |name: &str| json!({"type": name, "response": {"id": "r"}});
                    stream(&[
                        step("response.created"),
                        json!({"type": "response.output_item.done", "item": if has_result { &last } else { &call }}),
                        step("response.completed"),
                    ])
                }
                Self::Gemini => {
                    let part = if has_result { json!({"text": "done"}) } else { call.clone() };
                    stream(&[
                        json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}),
                    ])
                }
            })
        })
    }
}

impl Session {
    fn new(agent: Agent) -> Self {
        let home = Home::plainly_named();
        let quiet = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false},
                           "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}, "tools": {"useRipgrep": false}});
        home.write(".gemini/settings.json", quiet.to_string());
        home.write("project/work/keep", "");
        home.run(&["hook", "install", agent.name()]).expect(0, "");
        Self { home, agent }
    }

    fn configure_codex(&self, url: &str, more: &str) {
        let config = format!(
            "model = 'gpt-5.5'\nmodel_provider = 'mock'\ncheck_for_update_on_startup = false\nweb_search = 'disabled'\nanalytics.enabled = false\n\
             features = {{plugins = false, apps = false, daemon_auto_start = false}}\n\
             model_providers.mock = {{name = 'mock', base_url = '{url}/v1', wire_api = 'responses'}}\n{more}"
        );
        self.home.write(".codex/config.toml", config);
    }

    fn start(&self, call: Value) -> Run {
        self.start_with(call, "")
    }

    fn start_with(&self, call: Value, codex_config: &str) -> Run {
        let model = self.agent.model(call);
        self.configure_codex(&model.url, codex_config);
        let args: &[&str] = match self.agent {
            Agent::Codex => &[
                "exec",
                "--skip-git-repo-check",
                "-s",
                "danger-full-access",
                "--dangerously-bypass-hook-trust",
                "go",
            ],
            Agent::Gemini => &["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", "go"],
        };
        let mut agent = self.home.program(self.agent.name(), args);
        agent
            .current_dir(self.home.path("project"))
            .env_remove("YEANAY_HOME")
            .env("GOOGLE_GEMINI_BASE_URL", &model.url);
        agent.envs([
            ("GEMINI_API_KEY", "unused"),
            ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
            ("GEMINI_CLI_NO_RELAUNCH", "true"),
        ]);
        let mut agent = Background::start(agent);
        drop(agent.child().stdin.take());
        Run(agent, model)
    }

    fn has(&self, file: &str) -> bool {
        self.home.path("project/work").join(file).exists()
    }

    /// Approves a write, and checks that the file became what the card showed.
    #[track_caller]
    fn expect_write(&self, before: Option<&str>, call: Value, edit: Option<&str>) {
        println!("{before:?} {call} {edit:?}");
        let _ = std::fs::remove_file(self.home.path("project/a.txt"));
        before.inspect(|before| self.home.write("project/a.txt", before));
        let run = self.start(call);
        let proposal = edit.map_or_else(
            || approve(&self.home),
            |after| edit_and_approve(&self.home, "/after", after),
        );
        run.heard();
        let params = &proposal["action"]["params"];
        assert_eq!(
            (params["before"].as_str(), text(&params["after"])),
            (before, &*self.home.read("project/a.txt"))
        );
        assert_eq!(self.home.show(&proposal)["state"], "committed");
    }
}

impl Run {
    /// What the model was sent after its call.
    #[track_caller]
    fn heard(self) -> String {
        self.0.finish().expect(0, "");
        let last = self.1.seen(|request| request.method == "POST").pop().unwrap().0.body;
        last.get("input").unwrap_or(&last["contents"]).to_string()
    }
}

fn decisions(agent: Agent) {
    let session = Session::new(agent);
    let home = &session.home;
    let run = session.start(agent.shell("touch approved"));
    assert!(
        text(&home.pending()["action"]["params"]["cwd"]).ends_with("/project/work")
            && !session.has("approved")
    );
    let proposal = approve(home);
    run.heard();
    assert!(session.has("approved"));
    assert_eq!(home.show(&proposal)["state"], "committed");

    let run = session.start(agent.shell("touch rejected"));
    reject(home, &home.pending(), "use staging");
    assert!(run.heard().contains("wrong_target: use staging") && !session.has("rejected"));

    let run = session.start(agent.shell("touch asked"));
    let proposal = edit_and_approve(home, "/command", "touch edited; exit 3");
    assert!(
        run.heard().contains(r"What ran was:\ntouch edited; exit 3")
            && session.has("edited")
            && !session.has("asked")
    );
    let ended = home.show(&proposal);
    assert_eq!(
        (text(&ended["state"]), ended["outcome"]["exit_code"].as_i64()),
        if agent == Agent::Codex { ("committed", None) } else { ("failed", Some(3)) }
    );

    home.write(
        "policy.yaml",
        "actions: {mark: {mode: auto, card: shell.exec, commands: [touch *]}}",
    );
    session.start(agent.shell("touch auto")).heard();
    assert!(session.has("auto") && home.list(&["--all"])[0]["state"] == "committed");
}

fn failures(agent: Agent) {
    let session = Session::new(agent);
    let installed = session.home.read(agent.settings());
    let program = binary().display().to_string();
    for (right, wrong, words) in [
        ("--wait 1h", "--wait 1s", "Nothing ran"),
        ("--data ", "--data /dev/null", "not run"),
        (" || ", " </dev/null || ", "not a hook event"),
        (&program, "/nowhere/yeanay", "review gate failed"),
    ] {
        assert!(installed.contains(right));
        session.home.write(agent.settings(), installed.replace(right, wrong));
        let heard = session.start(agent.shell("touch ran")).heard();
        assert!(heard.contains(words) && !session.has("ran"), "{wrong}: {heard}");
    }
}

#[test]
#[ignore = "needs the Codex CLI"]
fn codex_runs_what_is_approved_and_nothing_else() {
    decisions(Agent::Codex);
    failures(Agent::Codex);
}

#[test]
#[ignore = "needs the Gemini CLI"]
fn gemini_runs_what_is_approved_and_nothing_else() {
    decisions(Agent::Gemini);
    failures(Agent::Gemini);
}

#[test]
#[ignore = "needs the Codex CLI"]
fn codex_patches_do_what_their_cards_show() {
    let session = Session::new(Agent::Codex);
    let patch = |body: &str| format!("*** Begin Patch\n*** {body}\n*** End Patch");
    let call = |body: &str| json!({"type": "custom_tool_call", "call_id": "c1", "name": "apply_patch", "input": patch(body)});
    for (before, body) in [
        (None, "Add File: a.txt\n+new\n+"),
        (Some("old\n"), "Add File: a.txt\n+over"),
        (Some("[a]\nx\n[b]\nx"), "Update File: a.txt\n@@ [b]\n-x\n+y"),
        (Some("x\n  keep \nx\n"), "Update File: a.txt\n@@\n keep\n-x\n+y\n*** End of File"),
        (Some("a\nb\n\n"), "Update File: a.txt\n@@\n-a\n+A\n@@\n+end"),
        (Some("a\rb"), "Update File: a.txt\n@@ a\n-b\n+c\n\n+d"),
        (Some("a\r\nb\r\nc\r\n"), "Update File: a.txt\n@@\n a\n-b\n+B"),
        (Some("a\r\nb\nc\r\n"), "Update File: a.txt\n@@\n-b\n+B\n+é\n c\n"),
    ] {
        session.expect_write(before, call(body), None);
    }
    session.expect_write(Some("a\n"), call("Update File: a.txt\n-a\n+b"), Some("c\n\nd\n"));

    // Through the shell it fires two hooks, and still raises one card.
    let command = format!("apply_patch <<'EOF'\n{}\nEOF\n", patch("Add File: a.txt\n+x"));
    let call = json!({"type": "function_call", "call_id": "c1", "name": "exec_command", "arguments": json!({"cmd": command}).to_string()});
    session.expect_write(None, call.clone(), None);
    session.expect_write(None, call, Some("y\n"));
    assert_eq!(session.home.list(&["--all"]).len(), 11);
}

#[test]
#[ignore = "needs the Gemini CLI"]
fn gemini_writes_do_what_their_cards_show() {
    let session = Session::new(Agent::Gemini);
    let write = json!({"functionCall": {"name": "write_file", "args": {"file_path": "a.txt", "content": "a\nb\n"}}});
    let args = json!({"file_path": "a.txt", "instruction": "i", "old_string": "b\n", "new_string": "$& c"});
    let replace = json!({"functionCall": {"name": "replace", "args": args}});
    session.expect_write(Some("x\r\n"), write.clone(), None);
    session.expect_write(None, write, Some("edited"));
    session.expect_write(Some("a\r\nb\r\n"), replace.clone(), None);
    session.expect_write(Some("a\nb\n"), replace, Some("edited\n"));
}

#[test]
#[ignore = "needs the Codex CLI and the filesystem server"]
fn a_call_through_both_the_hook_and_the_proxy_raises_one_card() {
    let session = Session::new(Agent::Codex);
    let home = &session.home;
    let args = json!([
        "mcp",
        "--name",
        "fs",
        "--config",
        home.path(""),
        "--data",
        home.path("data"),
        "--",
        "mcp-server-filesystem",
        home.path("project")
    ]);
    let server = format!(
        "[mcp_servers.fs]\ncommand = {}\nargs = {args}\nrequired = true\ndefault_tools_approval_mode = 'approve'",
        json!(binary())
    );
    let arguments = json!({"path": home.path("project/work/made")}).to_string();
    let run = session.start_with(json!({"type": "function_call", "call_id": "c1", "namespace": "mcp__fs", "name": "create_directory", "arguments": arguments}), &server);
    assert_eq!(approve(home)["action"]["type"], "mcp.fs.create_directory");
    run.heard();
    assert!(session.has("made"));
    assert_eq!(
        home.list(&["--all"]).iter().map(|proposal| text(&proposal["state"])).collect::<Vec<_>>(),
        ["committed"]
    );
}

#[test]
#[ignore = "needs the Codex CLI"]
fn doctor_asks_codex_whether_it_trusts_the_hook() {
    let (session, model) = (Session::new(Agent::Codex), Agent::Codex.model(Value::Null));
    let home = &session.home;
    session.configure_codex(&model.url, "");
    home.run(&["doctor"]).expect(1, "does not trust the hook");

    let mut codex = Background::start(home.program("codex", &["app-server"]));
    let mut wire = super::mcp::Wire::to(&mut codex);
    wire.send(json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}));
    wire.send(json!({"method": "initialized"}));
    wire.send(json!({"id": 2, "method": "hooks/list", "params": {"cwds": [home.path("")]}}));
    let listed = std::iter::repeat_with(|| wire.next()).find(|reply| reply["id"] == 2).unwrap();
    let trust = listed["result"]["data"][0]["hooks"].as_array().unwrap().iter().map(|hook| {
        format!("hooks.state.{}.trusted_hash = {}\n", hook["key"], hook["currentHash"])
    });
    session.configure_codex(&model.url, &trust.collect::<String>());
    home.run(&["doctor"]).expect(0, "waits up to 1h");
}
