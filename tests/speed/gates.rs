//! What a hook and the proxy cost the agent behind them.

use std::io::{BufRead as _, BufReader, Write as _};
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::measure::*;
use crate::support::{Background, Home};

const MANY: usize = 101;

fn hook(home: &Home, event: &str, tool: &str, command: &str) -> Command {
    let event = json!({"session_id": "s", "cwd": home.path(""), "hook_event_name": event, "tool_name": tool, "tool_use_id": "t", "tool_input": {"command": command}});
    home.write("event", event.to_string());
    let mut hook = home.command(&["hook", "claude"]);
    hook.stdin(std::fs::File::open(home.path("event")).unwrap());
    hook
}

/// The median time for a line to come back from a server that echoes it.
fn round_trip(server: Command, line: &str, runs: usize) -> f64 {
    let mut server = Background::start(server);
    let (mut input, mut output) = (
        server.child().stdin.take().unwrap(),
        BufReader::new(server.child().stdout.take().unwrap()),
    );
    median(runs, || {
        let started = Instant::now();
        input.write_all(line.as_bytes()).unwrap();
        output.read_line(&mut String::new()).unwrap();
        ms(started, Instant::now())
    })
}

pub fn hook_and_proxy() {
    let home = Home::new();
    home.run(&["hook", "install", "claude", "--starter"]).expect(0, "");
    // The system's own: a version manager's wrapper or added packages would flatter us.
    let python = Some((
        "`python3 -c 'import json'`",
        median(MANY, || timed(home.program("/usr/bin/python3", &["-c", "import json"])).1),
    ));
    let call = |event, tool| timed(hook(&home, event, tool, "git log --oneline -5 | head -n 3")).1;
    let (before, after) =
        (0..MANY).map(|_| (call("PreToolUse", "Bash"), call("PostToolUse", "Bash"))).unzip();
    assert!(home.list(&["--all"]).iter().all(|proposal| proposal["state"] == "committed"));
    report("A hook's answer for an `auto` command", "ms", percentile(before, 50), python);
    report("The hook after it, which records the result", "ms", percentile(after, 50), python);
    report(
        "A hook's answer for a read-only tool",
        "ms",
        median(MANY, || call("PreToolUse", "Read")),
        python,
    );

    let console = launch(&home, "\"$0\"");
    let resume = |n| {
        console.wait_for("Nothing is waiting");
        let waiting = hook(&home, "PreToolUse", "Bash", &format!("make number-{n}"))
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        console.wait_for(&format!("Run make number-{n}"));
        pause(50);
        console.press("\r", "a Approve").press("a", "1 Approve this action");
        let decided = Instant::now();
        console.send("1");
        assert!(waiting.wait_with_output().unwrap().status.success());
        ms(decided, Instant::now())
    };
    report(
        "The deciding key to the hook's exit, p95",
        "ms",
        percentile((0..60).map(resume).collect(), 95),
        Some(("a one-second poll, by arithmetic", 950.0)),
    );

    for (size, name) in [(100, "100 bytes"), (60_000, "60 kB")] {
        let line = format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": {"uri": "x".repeat(size)}})
        );
        let [direct, proxied] =
            [home.program("cat", &[]), home.command(&["mcp", "--name", "echo", "--", "cat"])]
                .map(|server| round_trip(server, &line, 2001));
        report(
            &format!("What the proxy adds to an ungated message of {name}, there and back"),
            "ms",
            proxied - direct,
            None,
        );
    }
}
