//! A scratch home, and the real binary run in it. Shared by the tests and the benchmark.

#![allow(dead_code, reason = "the tests and the benchmark each use only a part")]

pub mod api;
pub mod http;
pub mod postgres;
pub mod team;
mod terminal;

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
pub use terminal::*;

pub struct Home {
    /// Given to every program.
    pub variables: Vec<(&'static str, String)>,
    /// Under [`team::Setup::run`], the server that its commands go through.
    stand_in: Option<team::StandIn>,
    folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A process that is ended with its test, however that ends.
pub struct Background(Option<Child>);

/// `YEANAY_BIN` runs the suite against another build, such as the release one.
pub fn binary() -> PathBuf {
    std::path::absolute(
        std::env::var_os("YEANAY_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_yeanay").into()),
    )
    .unwrap()
}

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// Polls for something that gives no signal of its own.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "never saw {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

impl Home {
    pub fn new() -> Self {
        // The name is awkward on purpose: it ends up in a database URL.
        let folder = tempfile::Builder::new().prefix("yeanay ?#%41 é").tempdir().unwrap();
        Self { folder, variables: Vec::new(), stand_in: team::StandIn::wanted() }
    }

    /// For other people's programs, whose handling of names is not under test.
    pub fn plainly_named() -> Self {
        Self {
            folder: tempfile::Builder::new().prefix("home").tempdir().unwrap(),
            variables: Vec::new(),
            stand_in: None,
        }
    }

    pub fn with_policy(policy: &str) -> Self {
        let home = Self::new();
        home.write("policy.yaml", policy);
        home
    }

    pub fn with_example_policy() -> Self {
        let home = Self::with_policy(&std::fs::read_to_string(data("policy.yaml")).unwrap());
        home.write("keys/ci.pub", std::fs::read(data("keys/ci.pub")).unwrap());
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.stand_in.iter().filter(|_| name == "policy.yaml").for_each(team::StandIn::reload);
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Any program, with a clean environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.envs([("HOME", self.folder.path()), ("YEANAY_HOME", self.folder.path())]);
        command.envs([("USER", "reviewer-1"), ("LANG", "C.UTF-8"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        // Or the keyring of whoever runs the tests would be found.
        command.env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nonexistent");
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary(), args);
        command.envs(self.stand_in.iter().flat_map(|server| server.variables(self, args)));
        command
    }

    pub fn is_served(&self) -> bool {
        self.stand_in.is_some()
    }

    pub fn spawn(&self, args: &[&str]) -> Background {
        Background::start(self.command(args))
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.spawn(args).finish()
    }

    pub fn run_with(&self, args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        let mut process = self.spawn(args);
        let (mut stdin, input) = (process.child().stdin.take().unwrap(), input.as_ref().to_vec());
        std::thread::spawn(move || stdin.write_all(&input));
        process.finish()
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let mut git =
            self.program("git", &["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(args);
        Background::start(git).finish().expect(0, "").stdout
    }

    pub fn console(&self, args: &[&str]) -> Terminal {
        Terminal::start(&self.command(args), 120, 40)
    }

    #[track_caller]
    pub fn propose(&self, proposal: &Value) -> Value {
        self.run_with(&["propose", "-", "--json"], proposal.to_string()).json()
    }

    #[track_caller]
    pub fn show(&self, proposal: &Value) -> Value {
        self.run(&["show", text(&proposal["id"]), "--json"]).json()
    }

    /// The card as `show` prints it.
    #[track_caller]
    pub fn card(&self, proposal: &Value) -> String {
        self.run(&["show", text(&proposal["id"])]).expect(0, "").stdout
    }

    #[track_caller]
    pub fn list(&self, args: &[&str]) -> Vec<Value> {
        self.run(&[&["list", "--json"], args].concat()).json().as_array().unwrap().clone()
    }

    /// Waits until exactly one proposal is pending.
    #[track_caller]
    pub fn pending(&self) -> Value {
        eventually("one pending proposal", || <[Value; 1]>::try_from(self.list(&[])).ok())
            .into_iter()
            .next()
            .unwrap()
    }

    #[track_caller]
    pub fn wait_for_state(&self, proposal: &Value, state: &str) -> Value {
        eventually(state, || Some(self.show(proposal)).filter(|shown| shown["state"] == state))
    }

    pub fn start_approving(&self, proposal: &Value) -> Terminal {
        Terminal::start(
            &self.command(&[
                "approve",
                text(&proposal["id"]),
                "--digest",
                text(&proposal["digest"]),
            ]),
            400,
            10,
        )
    }

    pub fn approve(&self, proposal: &Value) -> Outcome {
        let mut terminal = self.start_approving(proposal);
        Outcome {
            code: terminal.exit_code() as i32,
            stdout: terminal.screen(),
            stderr: String::new(),
        }
    }

    pub fn edit(&self, proposal: &Value, set: &str) -> Outcome {
        self.run(&[
            "edit",
            text(&proposal["id"]),
            "--digest",
            text(&proposal["digest"]),
            "--json",
            "--set",
            set,
        ])
    }

    pub fn redeem(&self, proposal: &Value, action: &Value) -> Outcome {
        self.run_with(&["redeem", text(&proposal["id"]), "-"], action.to_string())
    }

    /// Every byte of the database's files.
    pub fn stored(&self) -> String {
        let files = std::fs::read_dir(self.path("data"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file());
        String::from_utf8_lossy(
            &files.flat_map(|path| std::fs::read(path).unwrap()).collect::<Vec<_>>(),
        )
        .into_owned()
    }
}

impl Outcome {
    /// Asserts the exit code, and that either stream says `words`.
    #[track_caller]
    pub fn expect(self, code: i32, words: &str) -> Self {
        assert!(
            self.code == code && (self.stdout.contains(words) || self.stderr.contains(words)),
            "expected {code} and {words:?}: {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {self:#?}"))
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Background {
    pub fn start(mut command: Command) -> Self {
        Self(Some(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        ))
    }

    /// With its output going to a file.
    pub fn logging_to(mut command: Command, log: &Path) -> Self {
        let log = std::fs::File::create(log).unwrap();
        Self(Some(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        ))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(self.child()), signal)
            .unwrap();
    }

    pub fn finish(mut self) -> Outcome {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Outcome { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
