//! The manual's examples, run as they are written; and what is generated for other tools.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::http::{Server, reply};
use crate::support::team::Team;
use crate::support::{Background, Home, binary, data, text};

/// Lines with these words need a terminal, a peer or a fixed port. Other suites run those commands.
const NOT_HERE: [&str; 14] = [
    "yeanay doctor",
    "cargo ",
    "yeanay mcp",
    "yeanay serve",
    "yeanay ssh",
    "--host-key",
    "tofu ",
    "openssl ",
    "yeanay check",
    "jq ",
    "age -d",
    ".ci/",
    "break-glass",
    "retrospectives close",
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let pages = root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    pages.chain([root().join("README.md")]).filter(|path| path.is_file())
}

/// Each fenced block in a language, with the name of its page.
fn blocks(language: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for page in pages() {
        let (name, content) =
            (page.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&page).unwrap());
        let starts = content
            .split(&format!("```{language}\n"))
            .skip(1)
            .map(str::to_owned)
            .collect::<Vec<_>>();
        found.extend(
            starts
                .iter()
                .map(|rest| (name.to_owned(), rest.split("```").next().unwrap().to_owned())),
        );
    }
    assert!(!found.is_empty());
    found
}

fn block(language: &str, page: &str) -> String {
    blocks(language).into_iter().find(|(name, _)| name == page).unwrap().1
}

#[track_caller]
fn fits(home: &Home, kind: &str, value: &Value) -> bool {
    jsonschema::validator_for(&home.run(&["schema", kind]).json()).unwrap().is_valid(value)
}

/// Gives it the files and programs that the examples name.
fn furnish(home: &Home) {
    let refund = block("json", "proposals");
    home.write(
        "action.json",
        serde_json::from_str::<Value>(&refund).unwrap()["action"].to_string(),
    );
    home.write("refund.json", refund);
    home.write("token", "a-secret-token");
    home.write("app.yaml", "pool: 5\n");
    home.write(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    for args in [&["init", "-q"][..], &["add", "app.yaml"], &["commit", "-qm", "Start"]] {
        home.git(args);
    }
    home.write("app.yaml", "pool: 9\n");
    std::os::unix::fs::symlink(binary(), home.path("yeanay")).unwrap();
    for program in ["kubectl", "my-agent"] {
        std::os::unix::fs::symlink("/usr/bin/true", home.path(program)).unwrap();
    }
}

/// Someone approves whatever `reviewer` sees meanwhile.
fn with_reviewer(reviewer: &Home, work: impl FnOnce()) {
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                reviewer.list(&[]).iter().for_each(|proposal| drop(reviewer.approve(proposal)));
            }
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::SeqCst);
        result.unwrap();
    });
}

fn run_line(home: &Home, line: &str) {
    let answer = std::fs::read(home.path("answer.json"))
        .ok()
        .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let line = line
        .replace("/elsewhere/", "")
        .replace(" ID ", &format!(" {} ", answer.as_ref().map_or("ID", |it| text(&it["id"]))));
    let mut shell =
        home.program("sh", &["-c", &format!("exec < passphrase; PATH=$PWD:$PATH; {line}")]);
    home.write("passphrase", "correct horse battery\n");
    shell.env("TZ", "UTC");
    let outcome = Background::start(shell).finish();
    assert_eq!(outcome.code, 0, "{line}: {outcome:?}");
}

fn runnable(script: &str) -> impl Iterator<Item = &str> {
    script.lines().filter(|line| !NOT_HERE.iter().any(|words| line.contains(words)))
}

#[test]
fn the_commands_on_the_local_queue_run() {
    let scripts = blocks("sh");
    // The first two have suites of their own, and the third needs a backend's server.
    for (page, script) in
        scripts.iter().filter(|(page, _)| !["api", "vault", "backends"].contains(&&**page))
    {
        let home = Home::plainly_named();
        furnish(&home);
        if ["audit", "latency"].contains(&&**page) {
            home.write("policy.yaml", "actions: {deploy: {}}");
            home.propose(&json!({"action": {"type": "deploy", "params": {}}}));
        }
        with_reviewer(&home, || runnable(script).for_each(|line| run_line(&home, line)));
    }
}

#[test]
fn the_vaults_commands_run() {
    let (team, api) =
        (Team::new(&block("yaml", "team")), Server::start(|_| Some(reply(200, json!({})))));
    let [admin, agent] = ["admin", "agent"].map(|name| team.client(name));
    [&admin, &agent].into_iter().for_each(furnish);
    with_reviewer(&team.client("lead"), || {
        for (_, script) in blocks("sh").iter().filter(|(page, _)| page == "vault") {
            for line in runnable(&script.replace("https://api.example.com", &api.url)) {
                let is_agents =
                    ["yeanay agent", "yeanay http"].iter().any(|start| line.starts_with(start));
                run_line(if is_agents { &agent } else { &admin }, line);
            }
        }
    });
    assert_eq!(api.seen(|request| request.target == "/refunds").len(), 1);
}

#[test]
fn the_files_load_and_fit_their_schemas() {
    let home = Home::new();
    home.write("ci.pub", std::fs::read(data("keys/ci.pub")).unwrap());
    for (page, policy) in blocks("yaml") {
        home.write("example.yaml", &policy);
        home.run(&["policy", "check", "example.yaml"]).expect(0, "");
        assert!(fits(&home, "policy", &serde_saphyr::from_str(&policy).unwrap()), "{page}");
    }
    for (page, mut file) in blocks("toml") {
        let kind = [("[keys]", "keymap"), ("[palette]", "theme")]
            .into_iter()
            .find(|(table, _)| file.contains(table));
        let kind = kind.map_or("config", |(_, kind)| kind);
        if file.starts_with("secret_env") {
            file = format!(
                "[[backends]]\nname = 'a'\nkind = 'langgraph'\nurl = 'https://a.example'\n{}",
                file.split_once('\n').unwrap().1
            );
        }
        assert!(fits(&home, kind, &toml::from_str(&file).unwrap()), "{page}: {file}");
        home.write("own.toml", &file);
        home.write(
            "config.toml",
            if kind == "config" { file } else { format!("{kind} = 'own.toml'") },
        );
        match kind {
            // It reads the file and reaches no backend.
            "config" => drop(home.run(&["logout", "nobody"]).expect(2, "there is no backend")),
            _ => drop(home.console(&[]).wait_for("Nothing is waiting")),
        }
    }
    home.run_with(&["stats", "--from", "-"], block("json", "latency")).expect(0, "deploy");
    let proposals = std::fs::read_to_string(data("proposals.jsonl")).unwrap();
    for proposal in proposals.lines().chain([&*block("json", "proposals")]) {
        assert!(fits(&home, "proposal", &serde_json::from_str(proposal).unwrap()), "{proposal}");
    }
    for (kind, wrong) in [
        ("proposal", json!({"action": {"type": "a", "params": []}})),
        ("proposal", json!({"action": {"type": "a", "params": {}}, "reason": "b"})),
        ("policy", json!({"actions": {"a": {"mode": "always"}}})),
        ("policy", json!({"actions": {"a": {"review_if": [{"field": "/a", "over": 1}]}}})),
        ("config", json!({"colour": "dark"})),
        ("keymap", json!({"keys": {"aprove": "y"}})),
        ("theme", json!({"styles": {"warning": true}})),
    ] {
        assert!(!fits(&home, kind, &wrong), "{wrong}");
    }
}

#[test]
fn every_link_between_pages_has_its_target() {
    for page in pages() {
        let content = std::fs::read_to_string(&page).unwrap();
        for link in content.split("](").skip(1).flat_map(|rest| rest.split(')').next()) {
            if link.starts_with("https://") {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let headings = std::fs::read_to_string(&target)
                .unwrap_or_default()
                .to_lowercase()
                .replace(' ', "-");
            let has_anchor = anchor.is_empty() || headings.contains(&format!("#-{anchor}\n"));
            assert!(target.exists() && has_anchor, "{}: {link}", page.display());
        }
    }
}

#[test]
fn completions_man_pages_and_help_cover_the_commands() {
    let home = Home::new();
    home.write("completions", home.run(&["completions", "bash"]).stdout);
    let script = "source completions; COMP_WORDS=(yeanay vault unl); COMP_CWORD=2; _yeanay yeanay unl vault; echo $COMPREPLY";
    Background::start(home.program("bash", &["-c", script])).finish().expect(0, "unlock");
    let script = "source completions; COMP_WORDS=(yeanay reject x --reason un); COMP_CWORD=4; _yeanay yeanay un --reason; echo ${COMPREPLY[*]}";
    let offered = Background::start(home.program("bash", &["-c", script])).finish();
    offered.expect(0, "unexpected_scope unsafe_timing");
    home.run(&["man", "pages"]).expect(0, "yeanay.1");
    assert!(home.read("pages/yeanay-vault-add.1").contains("yeanay vault add billing"));
    home.run(&["reject", "--help"]).expect(0, "Examples:\n  yeanay reject ");
}

#[test]
fn a_closed_pipe_ends_any_command_quietly() {
    let home = Home::new();
    let proposal = home.propose(&crate::call(json!({})));
    let id = text(&proposal["id"]);
    // More than any buffer holds, so that the pipe is met halfway and not at the end.
    let many = (0..300).map(|n| json!({"action": {"type": format!("demo.call{n}"), "params": {}}}));
    home.run_with(&["propose", "-"], many.map(|one| format!("{one}\n")).collect::<String>())
        .expect(0, "");
    home.run(&["audit", "checkpoint"]).expect(0, "made a new signing key");
    for args in [
        &["list"][..],
        &["list", "--json"],
        &["show", id],
        &["stats"],
        &["stats", "--json"],
        &["stats", "--csv"],
        &["stats", "--export"],
        &["stats", "--export", "--csv"],
        &["stats", "--review"],
        &["audit", "export"],
        &["audit", "show", id],
        &["audit", "verify"],
        &["audit", "checkpoint"],
        &["doctor"],
        &["token", "list", "--json"],
        &["vault", "--help"],
        &["completions", "zsh"],
        &["schema", "policy"],
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = home.command(args).stdout(closed).output().unwrap();
        assert!(
            ended.stderr.is_empty() && [Some(0), Some(141)].contains(&ended.status.code()),
            "{args:?}: {ended:?}"
        );
    }
}
