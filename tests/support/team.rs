//! Real team servers, and the people and agents who use them.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use rustix::process::Signal;
use serde_json::Value;

use super::api::Api;
use super::{Background, Home, binary, eventually, postgres};

/// Short, so that what a killed process held is soon free.
pub const CONFIG: &str = "[server]\nlease = \"3s\"\n";
/// For a test that fails if a busy machine lets a lease lapse.
pub const LONG_LEASE: &str = "[server]\nlease = \"15s\"\n";

/// One `yeanay serve`.
pub struct Served {
    pub url: String,
    pub process: Background,
    log: PathBuf,
}

/// A server's home and its tokens. `YEANAY_DATABASE` among the home's variables chooses PostgreSQL.
pub struct Team {
    pub server: Served,
    pub home: Home,
    tokens: Mutex<HashMap<String, String>>,
}

impl Served {
    pub fn start(home: &Home, args: &[&str], variables: &[(&str, String)]) -> Self {
        let log = home.path(&format!("serve-{}.log", fastrand::u32(..)));
        let any_port =
            if args.contains(&"--listen") { &[][..] } else { &["--listen", "127.0.0.1:0"] };
        let mut command = home.program(binary(), &[&["serve"], any_port, args].concat());
        command.envs(variables.iter().cloned());
        let mut served =
            Self { url: String::new(), process: Background::logging_to(command, &log), log };
        served.url = eventually("the server listen", || {
            assert!(served.process.child().try_wait().unwrap().is_none(), "{}", served.log());
            let lines = served.logged("listening");
            let mut urls = lines.iter().map(|line| super::text(&line["url"]).to_owned());
            urls.find(|url| url.starts_with("http"))
        });
        served
    }

    /// Kills it, if it still runs, and starts another on the same port.
    pub fn restart(&mut self, home: &Home) {
        self.kill();
        *self = Self::start(home, &["--listen", self.url.trim_start_matches("http://")], &[]);
    }

    pub fn kill(&mut self) {
        let _ = self.process.child().kill();
        self.process.child().wait().unwrap();
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The lines whose message has these words.
    pub fn logged(&self, words: &str) -> Vec<Value> {
        let log = self.log();
        let lines = log.lines().flat_map(serde_json::from_str::<Value>);
        lines
            .filter(|line| line["message"].as_str().is_some_and(|message| message.contains(words)))
            .collect()
    }

    /// Returns once the server has said how it went.
    pub fn reload(&mut self) {
        let before = self.logged("policy").len();
        self.process.signal(Signal::HUP);
        eventually("the reload", || (self.logged("policy").len() > before).then_some(()));
    }
}

impl Team {
    pub fn new(policy: &str) -> Self {
        Self::in_home(Home::with_policy(policy))
    }

    pub fn in_home(home: Home) -> Self {
        if !home.path("config.toml").exists() {
            home.write("config.toml", CONFIG);
        }
        Self { server: Served::start(&home, &[], &[]), home, tokens: Mutex::default() }
    }

    /// Made on first use. A name that starts with a role has that role; any other is a reviewer's.
    pub fn token(&self, name: &str) -> String {
        let role = ["agent", "attester", "monitor", "admin"]
            .into_iter()
            .find(|role| name.starts_with(role));
        let create = || {
            self.home
                .run(&["token", "create", name, "--role", role.unwrap_or("reviewer")])
                .expect(0, "")
                .stdout
        };
        self.tokens.lock().unwrap().entry(name.to_owned()).or_insert_with(create).trim().to_owned()
    }

    pub fn api(&self, name: &str) -> Api {
        Api::new(&self.server.url, &self.token(name))
    }

    /// Someone else's machine.
    pub fn client(&self, name: &str) -> Home {
        let mut home = Home::new();
        home.variables
            .extend([("YEANAY_URL", self.server.url.clone()), ("YEANAY_TOKEN", self.token(name))]);
        home
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Local,
    Sqlite,
    Postgres,
}

thread_local!(static SETUP: Cell<Setup> = const { Cell::new(Setup::Local) });

impl Setup {
    /// Each [`Home::new`] in the test has its commands go through a server, unless this is `Local`.
    pub fn run(self, test: fn()) {
        SETUP.set(self);
        test();
        SETUP.set(Self::Local);
    }
}

/// A server in place of a home's local queue. It starts with the first command, after the policy is written.
pub struct StandIn {
    database: Vec<(&'static str, String)>,
    /// With the agent's token and the reviewer's.
    running: OnceLock<(Mutex<Served>, [String; 2])>,
}

impl StandIn {
    pub fn wanted() -> Option<Self> {
        let database =
            (SETUP.get() == Setup::Postgres).then(|| ("YEANAY_DATABASE", postgres::new_database()));
        (SETUP.get() != Setup::Local)
            .then(|| Self { database: database.into_iter().collect(), running: OnceLock::new() })
    }

    pub fn reload(&self) {
        self.running.get().inspect(|(server, _)| server.lock().unwrap().reload());
    }

    /// An agent's commands get an agent's token, and the rest a person's.
    pub fn variables(&self, home: &Home, args: &[&str]) -> [(&'static str, String); 2] {
        let (server, [agent, person]) = self.running.get_or_init(|| {
            home.write("config.toml", CONFIG);
            if let Ok(policy) = std::fs::read_to_string(home.path("policy.yaml")) {
                std::fs::write(home.path("policy.yaml"), policy.replace("support-1", "reviewer-1"))
                    .unwrap();
            }
            let token = |[name, role]: [&str; 2]| {
                let mut create = home.program(binary(), &["token", "create", name, "--role", role]);
                create.envs(self.database.iter().cloned());
                Background::start(create).finish().expect(0, "").stdout
            };
            (
                Mutex::new(Served::start(home, &[], &self.database)),
                [["bot", "agent"], ["reviewer-1", "admin"]].map(token),
            )
        });
        let is_agents = args.first().is_some_and(|command| {
            ["propose", "redeem", "report", "withdraw", "run"].contains(command)
        });
        [
            ("YEANAY_URL", server.lock().unwrap().url.clone()),
            ("YEANAY_TOKEN", if is_agents { agent } else { person }.clone()),
        ]
    }
}
