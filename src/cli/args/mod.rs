//! The command line's grammar and help.

mod examples;
mod gates;
mod records;
mod team;
mod vault;
mod words;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub use self::examples::{documented, for_man_pages};
pub use self::gates::{Executor, HookCommand, HookOptions, HookTarget, Place};
pub use self::records::{AuditCommand, Stats, Verdict, Verify};
pub use self::team::{Database, PolicyCommand, Serve, TokenCommand};
pub use self::vault::{
    Agent, Finding, Http, NewCredential, RetrospectiveCommand, RunsCommand, Ssh, Using,
    VaultCommand,
};
use self::words::OneOf;
use crate::gates::{mcp, run};
use crate::model::digest::Digest;
use crate::model::edit::Assignment;
use crate::model::proposal::{RejectReason, Status};
use crate::model::{Invalid, json, keywords};

/// Approve, edit or reject what an AI agent is about to do.
///
/// With no command, opens the console. An ID may be any unique prefix.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Examples:\n  yeanay demo\n  yeanay run -- rm -rf ./build\n  yeanay propose refund.json --wait --json\n\n\
        With YEANAY_URL and YEANAY_TOKEN, commands work on that team server.\n\
        Exit codes: 0 done, 1 failure, 2 bad input, 3 refused or not approved.\n\
        `run` passes on the command's code, and uses 125 when it did not run."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Entry>,
    #[command(flatten)]
    pub display: Display,
}

#[derive(Debug, Clone, Copy, Default, Args)]
#[command(next_help_heading = "Console")]
pub struct Display {
    /// Line mode, for screen readers: output only appends, and commands are typed words
    #[arg(long)]
    pub plain: bool,
    /// Show times of day instead of running ages, so that nothing moves while idle
    #[arg(long)]
    pub still: bool,
    /// Draw borders in ASCII
    #[arg(long)]
    pub ascii: bool,
}

impl Display {
    /// The flags may come before or after the command.
    pub fn or(self, other: Self) -> Self {
        Self {
            plain: self.plain || other.plain,
            still: self.still || other.still,
            ascii: self.ascii || other.ascii,
        }
    }
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Entry {
    /// Open the console on a throwaway queue with sample agents
    Demo(Display),
    /// Add, list or remove the systems whose pending approvals join the queue
    #[command(subcommand)]
    Backend(BackendCommand),
    /// Store a backend's secret in the keyring; it is read from the terminal, or standard input
    Login { name: String },
    /// Take a backend's secret out of the keyring
    Logout { name: String },
    /// Latency against budgets by class, with findings
    Stats(Stats),
    /// Look back at actions, and export, verify or purge the audit trail
    #[command(subcommand)]
    Audit(AuditCommand),
    /// Review a coding agent's tool calls: Claude Code, Codex or Gemini
    #[command(subcommand)]
    Hook(HookCommand),
    /// Stand in front of an MCP server, and hold its tool calls for review
    Mcp {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        request: mcp::Request,
    },
    /// Check a policy file, or see what it would do with a proposal
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Run the queue for a team, behind HTTP
    Serve(Serve),
    /// Issue, list or revoke the tokens of a team's people and agents
    Token {
        #[command(subcommand)]
        command: TokenCommand,
        #[command(flatten)]
        database: Database,
    },
    /// Keep the credentials that agents use and never hold
    Vault {
        #[command(subcommand)]
        command: VaultCommand,
        #[command(flatten)]
        database: Database,
    },
    /// Start an agent as one run, which a person approves once for its credentials
    Agent(Agent),
    /// Have the server make an HTTP request with a credential
    Http(Http),
    /// Have the server run a command over SSH with a credential
    Ssh(Ssh),
    /// List live runs with their latest calls, or revoke one
    Runs {
        #[command(subcommand)]
        command: Option<RunsCommand>,
        #[command(flatten)]
        format: Format,
    },
    /// List the uses of emergency access that nobody has looked back at, or close one
    Retrospectives {
        #[command(subcommand)]
        command: Option<RetrospectiveCommand>,
        #[command(flatten)]
        format: Format,
    },
    /// Copy the SQLite queue to a new file, while it is in use
    Backup { file: PathBuf },
    /// Check the configuration, policy, queue, keyring, backends and hooks
    Doctor,
    #[command(flatten)]
    Describe(Describe),
    #[command(flatten)]
    OnQueue(Command),
}

#[derive(Debug, Subcommand)]
pub enum Describe {
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
    /// Print the JSON Schema of a kind of file, for an editor
    Schema {
        #[arg(value_parser = OneOf(FileKind::ALL, FileKind::name))]
        file: FileKind,
    },
}

keywords! {
    FileKind {
        Proposal = "proposal",
        Policy = "policy",
        Config = "config",
        Theme = "theme",
        Keymap = "keymap",
    }
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Open the console with one card open
    Review {
        id: String,
        #[command(flatten)]
        display: Display,
    },
    /// Propose a command, wait for a decision, and run what was approved
    Run(run::Request),
    #[command(flatten)]
    Execute(Executor),
    /// Add proposals to the queue, printing one result line for each
    Propose {
        /// One JSON object, an array or JSON Lines; - for standard input
        file: PathBuf,
        /// Wait for each decision; the proposals are withdrawn if this process ends first
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List pending proposals, most urgent first; exits 1 if a backend could not be read
    List(List),
    /// Print a proposal's card
    Show {
        id: String,
        /// Print only its targets, one JSON value on each line
        #[arg(long, conflicts_with = "json")]
        targets: bool,
        #[command(flatten)]
        format: Format,
    },
    #[command(flatten)]
    Change(Change),
    /// Run a check on a pending proposal and attach its signed result
    Check(Check),
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Change {
    /// Approve the revision that you have read; needs a terminal, or YEANAY_TOKEN
    Approve {
        id: String,
        /// The whole digest, as `show` prints it
        #[arg(long)]
        digest: Digest,
        #[command(flatten)]
        format: Format,
    },
    /// Reject a proposal
    Reject {
        id: String,
        #[arg(long, value_name = "CODE", value_parser = OneOf(RejectReason::ALL, RejectReason::name))]
        reason: RejectReason,
        /// For the agent
        #[arg(long)]
        message: Option<String>,
        /// For reviewers only; the agent never gets it
        #[arg(long)]
        note: Option<String>,
        /// Reject only if this is still its digest
        #[arg(long)]
        digest: Option<Digest>,
        #[command(flatten)]
        format: Format,
    },
    /// Change params, making a new revision that still needs a decision
    Edit {
        id: String,
        /// The whole digest of the revision that you are changing
        #[arg(long)]
        digest: Digest,
        /// A pointer into params and its new value, such as /amount=30 or '/note="late"' (repeatable)
        #[arg(long, value_name = "/POINTER=JSON", required = true, num_args = 1.., value_parser = assignment)]
        set: Vec<Assignment>,
        #[command(flatten)]
        format: Format,
    },
    /// Let one action through in an emergency, if policy names you; others are told at once
    BreakGlass {
        id: String,
        /// The whole digest, as `show` prints it
        #[arg(long)]
        digest: Digest,
        /// Why it cannot wait; without one, it is refused
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Claim a proposal on a team server for a colleague
    HandOver {
        id: String,
        #[arg(value_name = "NAME")]
        to: String,
        #[command(flatten)]
        format: Format,
    },
    /// Use an approval, just before acting; act only if this exits 0
    Redeem {
        id: String,
        /// The action about to run, with its preconditions measured afresh; - for standard input
        action_file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Record what came of a redeemed action
    Report {
        id: String,
        /// committed, failed or unknown
        #[arg(long)]
        status: Status,
        /// A receipt or an error, for the history
        #[arg(long, value_name = "TEXT")]
        detail: Option<String>,
        /// A JSON list with the id, status and any detail of each target; - for standard input
        #[arg(long, value_name = "FILE")]
        results: Option<PathBuf>,
        /// This ends one attempt, and another will follow under the same approval
        #[arg(long)]
        attempt: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Take back a proposal that has not started to run
    Withdraw {
        id: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Debug, Subcommand)]
pub enum BackendCommand {
    /// Add a backend to config.toml
    Add(Box<NewBackend>),
    /// Show each backend's health, and what is stuck there
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Remove a backend, its secret and its cards; nothing is decided
    Remove { name: String },
}

#[derive(Debug, Args)]
pub struct NewBackend {
    /// Its name in the header and on cards
    pub name: String,
    /// langgraph, airflow, github, hcp-terraform, or yeanay for a team server
    #[arg(long)]
    pub kind: String,
    /// Optional for GitHub and HCP Terraform
    #[arg(long)]
    pub url: Option<String>,
    /// Shown on its cards, such as production
    #[arg(long)]
    pub environment: Option<String>,
    /// Read its secret from this variable instead of the keyring
    #[arg(long, value_name = "VARIABLE")]
    pub secret_env: Option<String>,
    /// Read its secret from this command's output instead of the keyring
    #[arg(long, value_name = "COMMAND")]
    pub secret_command: Option<String>,
    /// LangGraph: the header for the secret, if not x-api-key
    #[arg(long)]
    pub header: Option<String>,
    /// Airflow: who logs in; without it, the secret is a token
    #[arg(long)]
    pub username: Option<String>,
    /// GitHub: a repository to watch (repeatable)
    #[arg(long, value_name = "OWNER/NAME")]
    pub repository: Vec<String>,
    /// HCP Terraform: the organization to watch
    #[arg(long)]
    pub organization: Option<String>,
    /// HCP Terraform: only this workspace (repeatable)
    #[arg(long)]
    pub workspace: Vec<String>,
}

#[derive(Debug, Args)]
pub struct List {
    /// Follow them with the history
    #[arg(long)]
    pub all: bool,
    /// Only what you hold or were handed, and what you decided
    #[arg(long, conflicts_with = "groups")]
    pub mine: bool,
    /// Only what your groups are asked, and what has no owners
    #[arg(long)]
    pub groups: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub struct Check {
    pub id: String,
    /// The check's name, as policy's `checks` lists it
    #[arg(long)]
    pub name: String,
    /// An Ed25519 private key, from `openssl genpkey -algorithm ed25519`
    #[arg(long, value_name = "PEM")]
    pub key: PathBuf,
    /// Run it again after each edit, until the proposal is decided
    #[arg(long)]
    pub follow: bool,
    /// The folder to run in; a patch is applied to a scratch copy of this repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub repo: PathBuf,
    /// Give the command this variable, although its name sounds secret (repeatable)
    #[arg(long, value_name = "NAME")]
    pub pass_env: Vec<String>,
    /// Gets the action as JSON on standard input and in the file $YEANAY_ACTION
    #[arg(last = true, required = true, value_name = "CMD")]
    pub argv: Vec<String>,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn assignment(text: &str) -> Result<Assignment, Invalid> {
    let (pointer, value) =
        text.split_once('=').ok_or_else(|| Invalid("write it like /amount=30".into()))?;
    let value = json::parse(value.as_bytes()).map_err(|error| {
        Invalid(format!(
            "the value is not JSON ({}); a string needs its quotes, like '/{}=\"text\"'",
            error.problem,
            pointer.trim_start_matches('/')
        ))
    })?;
    Ok(Assignment { pointer: pointer.to_owned(), value })
}
