//! The arguments of `stats` and `audit`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Format;
use super::words::OneOf;
use crate::model::keywords;
use crate::model::time::{Period, Retention};

#[derive(Debug, Args)]
pub struct Stats {
    /// Only requests that began this recently, such as 24h or 7d; pending ones always count
    #[arg(long, value_name = "PERIOD")]
    pub window: Option<Period>,
    /// Only this class, with its charts and slowest requests
    #[arg(long)]
    pub class: Option<String>,
    /// Read another system's lifecycle records, as JSON Lines, an array or CSV; - for standard input
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// The budget for those records, in place of their own or policy's
    #[arg(long, value_name = "PERIOD", requires = "from")]
    pub budget: Option<Period>,
    /// Exit 1 if any class is over budget
    #[arg(long)]
    pub check: bool,
    /// Write the review of the window, by default a week, as Markdown
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    pub review: bool,
    /// Write this queue's lifecycle records, as JSON Lines or with --csv
    #[arg(long, conflicts_with_all = ["from", "check", "review"])]
    pub export: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Subcommand)]
pub enum AuditCommand {
    /// Print one action's envelope and timeline, and its card as it was decided
    Show {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Write the whole chain as JSON Lines
    Export {
        /// Encrypt the contents to this age public key (repeatable); the export still verifies
        #[arg(long, value_name = "RECIPIENT")]
        seal: Vec<String>,
    },
    /// Print a signed statement of the chain's end, to keep somewhere else
    Checkpoint {
        /// An Ed25519 private key; by default the queue's own
        #[arg(long, value_name = "PEM")]
        key: Option<PathBuf>,
    },
    /// Check an export, or the stored chain, and name the first bad event
    Verify(Verify),
    /// Draw approved actions at random for a second look, and record your verdicts
    Sample {
        count: usize,
        /// Only actions that began this recently
        #[arg(long, value_name = "PERIOD")]
        window: Option<Period>,
    },
    /// Record whether you agree with someone else's approval
    Verdict {
        id: String,
        #[arg(value_parser = OneOf(Verdict::ALL, Verdict::name))]
        verdict: Verdict,
        #[arg(long)]
        note: Option<String>,
    },
    /// Erase the contents of one ended proposal, or of all that are past the retention
    Purge {
        id: Option<String>,
        /// Kept in the chain for good
        #[arg(long, value_name = "TEXT", requires = "id")]
        why: Option<String>,
        /// In place of `retention` in config.toml
        #[arg(long, value_name = "PERIOD", conflicts_with = "id")]
        older_than: Option<Retention>,
    },
}

keywords! {
    Verdict {
        Agree = "agree",
        Disagree = "disagree",
    }
}

#[derive(Debug, Args)]
pub struct Verify {
    /// An export; - for standard input. It needs no queue
    pub file: Option<PathBuf>,
    /// A file of checkpoints that the chain must match (repeatable)
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Vec<PathBuf>,
    /// The Ed25519 public key that must have signed them
    #[arg(long, value_name = "PEM", requires = "checkpoint")]
    pub signer: Option<PathBuf>,
    /// An age identity file, to check sealed contents too
    #[arg(long, value_name = "FILE", requires = "file")]
    pub identity: Option<PathBuf>,
}
