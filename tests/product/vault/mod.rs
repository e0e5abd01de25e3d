//! Credentials that the agent never holds, and emergency access.

mod emergency;
mod leaks;
mod table;

use std::cell::Cell;
use std::io::Write as _;

use serde_json::{Value, json};

use crate::support::http::{Server, reply};
use crate::support::team::{CONFIG, Served, Team};
use crate::support::{Background, Home, Outcome, binary, eventually, text};

const PASSPHRASE: &str = "correct horse battery";
const NO_RULES: &str = "actions: {}";
const MARKER: &str = "sk/Marker+7f3a91c0d5e84b26";

/// An unlocked vault with `plain` and `careful`, which is per use, both for one loopback server.
struct Vault {
    team: Team,
    admin: Home,
    api: Server,
}

impl Vault {
    fn new(policy: &str) -> Self {
        Self::on(Team::new(policy))
    }

    fn on(team: Team) -> Self {
        let api = Server::start(|_| Some(reply(200, json!("done"))));
        let vault = Self { admin: team.client("admin"), team, api };
        vault.admin.run_with(&["vault", "init"], PASSPHRASE).expect(0, "locked");
        vault.add(&["plain", "--origin", &vault.api.url], MARKER);
        vault.add(&["careful", "--origin", &vault.api.url, "--per-use"], MARKER);
        vault.unlock();
        vault
    }

    /// Its agents come in over a local socket.
    fn with_socket() -> (Self, String) {
        let mut team = Team::in_home(Home::plainly_named());
        let socket = team.home.path("socket").display().to_string();
        team.server = Served::start(&team.home, &["--socket", &socket], &[]);
        assert_eq!(team.home.read("config.toml"), CONFIG);
        (Self::on(team), format!("unix://{socket}"))
    }

    fn add(&self, args: &[&str], secret: &str) {
        self.admin.run_with(&[&["vault", "add"], args].concat(), secret).expect(0, "Added");
    }

    fn unlock(&self) {
        self.admin
            .run_with(&["vault", "unlock"], format!("{PASSPHRASE}\r\n"))
            .expect(0, "unlocked");
    }

    fn get(&self, credential: &str) -> String {
        format!("http --credential {credential} GET {}/thing", self.api.url)
    }

    fn calls(&self) -> usize {
        self.api.seen(|_| true).len()
    }

    /// Waits for the one pending card, which must be of this type.
    #[track_caller]
    fn card(&self, action_type: &str) -> Value {
        let card = self.admin.show(&self.admin.pending());
        assert_eq!(card["action"]["type"], action_type, "{card}");
        card
    }

    #[track_caller]
    fn approve(&self, action_type: &str) -> Value {
        let card = self.card(action_type);
        self.team.api("lead").act(&card, "approve", json!({"digest": card["digest"]}), 200);
        card
    }

    /// A run whose first call has been approved and made.
    fn approved_run(&self) -> Run {
        let mut run = Run::start(self.team.client("agent"), &[]);
        run.send(&self.get("plain"));
        self.approve("vault.run");
        run.result().expect(0, "done");
        run
    }

    fn events(&self, name: &str) -> Vec<Value> {
        let mut events = self.admin.run(&["audit", "export"]).expect(0, "").json_lines();
        events.retain(|event| event["event"] == name);
        events
    }
}

/// `yeanay agent -- sh`, which is fed one command at a time.
struct Run {
    shell: Background,
    home: Home,
    sent: Cell<u32>,
}

impl Run {
    fn start(home: Home, options: &[&str]) -> Self {
        let mut command = home.command(&[&["agent"], options, &["--", "sh"]].concat());
        command.env("YEANAY", binary());
        Self { shell: Background::start(command), home, sent: Cell::new(0) }
    }

    fn send(&mut self, args: &str) {
        self.shell_line(&format!("\"$YEANAY\" {args}"));
    }

    fn shell_line(&mut self, line: &str) {
        let number = self.sent.get() + 1;
        self.sent.set(number);
        let stdin = self.shell.child().stdin.as_mut().unwrap();
        writeln!(stdin, "{line} </dev/null >out 2>err; echo $? >code; mv code {number}").unwrap();
    }

    fn result(&self) -> Outcome {
        let path = self.home.path(&self.sent.get().to_string());
        let code = eventually("the call end", || std::fs::read_to_string(&path).ok());
        let [stdout, stderr] = ["out", "err"].map(|name| self.home.read(name));
        Outcome { code: code.trim().parse().unwrap(), stdout, stderr }
    }

    fn call(&mut self, args: &str) -> Outcome {
        self.send(args);
        self.result()
    }

    fn variable(&mut self, name: &str) -> String {
        self.shell_line(&format!("printenv {name}"));
        self.result().stdout.trim().into()
    }
}

/// The OpenSSH server of `.ci/peers`. Adds `shell` and `careful-shell` for it, and gives its folder.
fn add_ssh_keys(vault: &Vault) -> std::path::PathBuf {
    let folder = std::path::PathBuf::from(std::env::var("YEANAY_TEST_SSH").unwrap());
    add_ssh_key(vault, &["shell"], "ed25519", "host_ed25519");
    add_ssh_key(vault, &["careful-shell", "--per-use"], "rsa", "host_rsa");
    folder
}

fn add_ssh_key(vault: &Vault, args: &[&str], key: &str, host_key: &str) {
    let folder = std::env::var("YEANAY_TEST_SSH").unwrap();
    let read = |name: &str| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    let (port, pinned) = (read("port"), format!("{folder}/{host_key}.pub"));
    let host = ["--host", "127.0.0.1", "--port", port.trim(), "--user", "deploy"];
    vault.add(&[args, &host, &["--host-key", &pinned]].concat(), &read(key));
}

fn id(card: &Value) -> &str {
    text(&card["id"])
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}
