//! The arguments of the vault, of the calls that use it, and of emergency access.

use clap::{Args, Subcommand};

use super::Format;
use super::words::OneOf;
use crate::model::keywords;
use crate::model::time::Period;

#[derive(Debug, Subcommand)]
pub enum VaultCommand {
    /// Make the vault; its passphrase is read from the terminal, or standard input
    Init,
    /// Open the vault on one server, until that ends or anyone locks it
    Unlock,
    /// Refuse every call from now on, on every server
    Lock,
    /// Show the lock and the credentials, without their secrets
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Add a credential; its secret is read from the terminal, or standard input
    Add(NewCredential),
    /// Remove a credential
    Remove { name: String },
}

#[derive(Debug, Args)]
pub struct NewCredential {
    pub name: String,
    /// The only scheme, host and port that it is sent to
    #[arg(long, value_name = "URL", required_unless_present = "host", conflicts_with = "host")]
    pub origin: Option<String>,
    /// Send it as this header's whole value, and not as a bearer token
    #[arg(long, value_name = "NAME", requires = "origin")]
    pub header: Option<String>,
    /// For an SSH key: the only host that it is used on
    #[arg(long, requires_all = ["user", "host_key"])]
    pub host: Option<String>,
    #[arg(long, default_value_t = 22, requires = "host")]
    pub port: u16,
    #[arg(long, requires = "host")]
    pub user: Option<String>,
    /// That host's public key, or a file that has it
    #[arg(long, value_name = "KEY", requires = "host")]
    pub host_key: Option<String>,
    /// Each call needs its own approval
    #[arg(long)]
    pub per_use: bool,
    /// Take the place of the credential that has this name now
    #[arg(long)]
    pub replace: bool,
}

#[derive(Debug, Args)]
pub struct Using {
    #[arg(long, value_name = "NAME")]
    pub credential: String,
    /// The agent's name, shown as its claim
    #[arg(long, env = "YEANAY_AGENT")]
    pub agent: Option<String>,
    /// Why the agent wants this, shown as its claim
    #[arg(long, value_name = "TEXT")]
    pub rationale: Option<String>,
    /// How long the destination may take, up to 10m
    #[arg(long, value_name = "TIME", default_value = "60s")]
    pub max_time: Period,
}

#[derive(Debug, Args)]
#[command(after_help = "Exit codes: 0 answered, 1 not sent or unknown, 3 refused or not approved.")]
pub struct Http {
    #[command(flatten)]
    pub using: Using,
    pub method: String,
    pub url: String,
    /// 'Name: value' (repeatable)
    #[arg(long, short = 'H')]
    pub header: Vec<String>,
    /// The body, or @FILE without its line breaks; several are joined with &
    #[arg(long, short, allow_hyphen_values = true)]
    pub data: Vec<String>,
    /// The body, or @FILE exactly as it is; @- is standard input
    #[arg(long, value_name = "DATA", conflicts_with = "data", allow_hyphen_values = true)]
    pub data_binary: Option<String>,
    /// Print the status and headers too
    #[arg(long, short)]
    pub include: bool,
    /// Exit 1 if the status is 400 or more
    #[arg(long, short)]
    pub fail: bool,
}

#[derive(Debug, Args)]
#[command(
    after_help = "It passes on the command's exit code, and uses 125 when it did not run and 255 when that is unknown."
)]
pub struct Ssh {
    #[command(flatten)]
    pub using: Using,
    /// Joined with spaces for the remote shell, as ssh does
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub words: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Agent {
    /// Ask only for this credential (repeatable); by default, for all
    #[arg(long, value_name = "NAME")]
    pub credential: Vec<String>,
    /// How long an approval of the run should last, up to 24h
    #[arg(long = "for", value_name = "TIME", default_value = "1h")]
    pub lasts: Period,
    /// The agent's name, shown as its claim; by default its program's
    #[arg(long, env = "YEANAY_AGENT")]
    pub name: Option<String>,
    #[arg(last = true, required = true, value_name = "CMD")]
    pub argv: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum RunsCommand {
    /// End a run, so that its very next call is refused
    Revoke { id: String },
}

keywords! {
    Finding {
        Justified = "justified",
        Unjustified = "unjustified",
    }
}

#[derive(Debug, Subcommand)]
pub enum RetrospectiveCommand {
    /// Record whether someone else's use of emergency access was justified
    Close {
        id: String,
        #[arg(value_parser = OneOf(Finding::ALL, Finding::name))]
        finding: Finding,
        /// For reviewers only
        #[arg(long)]
        note: Option<String>,
    },
}
