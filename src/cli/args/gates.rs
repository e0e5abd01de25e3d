//! The arguments of the gates and executors.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::words::OneOf;
use crate::gates::Asker;
use crate::gates::hook::{DIALECTS, Dialect};
use crate::model::time::Period;

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Executor {
    /// Propose a git patch and, once it is approved, commit exactly that
    Patch {
        /// As `git diff` writes it; - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
        /// The commit's message
        #[arg(long, short, default_value = "Apply a reviewed patch")]
        message: String,
        /// Refuse unless HEAD is this revision
        #[arg(long, value_name = "REVISION")]
        base: Option<String>,
        #[arg(long, value_name = "DIR", default_value = ".")]
        repo: PathBuf,
        #[command(flatten)]
        asker: Asker,
    },
    /// Propose a saved Terraform or OpenTofu plan and, once it is approved, apply it
    Terraform {
        /// From `plan -out`, in this folder
        #[arg(value_name = "PLANFILE")]
        plan: PathBuf,
        /// By default, whichever of tofu and terraform can read the plan
        #[arg(long)]
        program: Option<String>,
        #[command(flatten)]
        asker: Asker,
    },
    /// Propose the inverse of a committed patch or file write, and perform it once it is approved
    Recover {
        id: String,
        #[command(flatten)]
        asker: Asker,
    },
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum HookCommand {
    /// Add the hook to an agent's settings, showing the change
    Install {
        #[command(flatten)]
        target: HookTarget,
        /// The longest that a call may wait; policy's expiry can be sooner
        #[arg(long, value_name = "TIME", default_value = "1h")]
        wait: Period,
        /// Add a row to policy that passes commands which only read
        #[arg(long)]
        starter: bool,
    },
    /// Take the hook out of an agent's settings
    Uninstall(HookTarget),
    /// Answer one event of Claude Code, from standard input
    Claude(HookOptions),
    /// Answer one event of the Codex CLI
    Codex(HookOptions),
    /// Answer one event of the Gemini CLI
    Gemini(HookOptions),
}

#[derive(Debug, Args)]
pub struct HookTarget {
    #[arg(value_parser = AGENT)]
    pub agent: &'static Dialect,
    /// A settings file other than the user's own, such as a project's
    #[arg(long, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// Show the change, and make none
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct HookOptions {
    /// Deny after this long; it must be shorter than the agent's timeout
    #[arg(long, value_name = "TIME")]
    pub wait: Option<Period>,
    #[command(flatten)]
    pub place: Place,
}

// Agents filter the environment, so a gate that they start may have to be told its queue.
#[derive(Debug, Args)]
pub struct Place {
    /// The folder of policy.yaml
    #[arg(long, value_name = "DIR", requires = "data")]
    pub config: Option<PathBuf>,
    /// The folder of the queue
    #[arg(long, value_name = "DIR", requires = "config")]
    pub data: Option<PathBuf>,
    /// A team server, in place of the local queue
    #[arg(long)]
    pub url: Option<String>,
    /// A file that holds an agent's token for it; by default YEANAY_TOKEN
    #[arg(long, value_name = "FILE", requires = "url")]
    pub token_file: Option<PathBuf>,
}

const AGENT: OneOf<&Dialect> = OneOf(&DIALECTS, |dialect| dialect.name);
