//! The arguments of `serve`, `token` and `policy`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Format;
use super::words::OneOf;
use crate::model::team::Role;
use crate::model::time::Period;

const DATABASE: &str = "YEANAY_DATABASE";

#[derive(Debug, Args)]
#[command(after_help = "SIGHUP reloads the policy. Logs go to standard error.")]
pub struct Serve {
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400")]
    pub listen: SocketAddr,
    /// Also listen on a local socket, where the kernel says which process is calling
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// The certificate chain, for HTTPS
    #[arg(long, value_name = "PEM", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// A proxy provides TLS, and only it can reach this address
    #[arg(long, conflicts_with = "tls_cert")]
    pub behind_proxy: bool,
    #[command(flatten)]
    pub database: Database,
}

#[derive(Debug, Args)]
pub struct Database {
    /// A PostgreSQL database, in place of the SQLite file
    #[arg(
        long = "database",
        value_name = "URL",
        env = DATABASE,
        hide_env_values = true,
        global = true
    )]
    pub url: Option<String>,
}

impl Database {
    /// For the commands that have no `--database`.
    pub fn from_environment() -> Self {
        let url = crate::cli::home::variable(DATABASE);
        Self { url: url.map(|url| url.to_string_lossy().into_owned()) }
    }
}

#[derive(Debug, Subcommand)]
pub enum TokenCommand {
    /// Issue a token for one person or agent; it alone goes to standard output
    Create {
        name: String,
        #[arg(long, value_parser = OneOf(Role::ALL, Role::name))]
        role: Role,
        #[arg(long, value_name = "PERIOD", default_value = "90d")]
        expires_in: Period,
        /// End the token that has this name now
        #[arg(long)]
        replace: bool,
    },
    /// Show every token, without its secret
    List {
        #[command(flatten)]
        format: Format,
    },
    /// End a token, its open requests, and its approvals that are not yet used
    Revoke { name: String },
}

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Say whether a policy file loads
    Check {
        /// By default, policy.yaml
        file: Option<PathBuf>,
    },
    /// Say what policy would do with the proposals in a file, and why; nothing is queued
    Explain {
        /// One JSON object, an array or JSON Lines; - for standard input
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
}
