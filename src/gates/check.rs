//! Runs a check against one revision of an action, and signs what came of it.

use std::fs::{self, File};
use std::io::{self, Read as _, Seek as _};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use ed25519_dalek::SigningKey;
use tokio::process::Command;

use super::git::{git, git_output};
use super::patch::Repository;
use super::{digest_of_file, exit_code};
use crate::analysis::secret_names;
use crate::model::attestation::{Envelope, Findings, Report};
use crate::model::checks::Check;
use crate::model::kind::{Kind, patch_text};
use crate::model::proposal::State;
use crate::model::{Invalid, json};
use crate::queue::{self, Attest, Detail, Propose, now};

const EXCERPT_BYTES: u64 = 1000;
const EXCERPT_LINES: usize = 10;

pub struct Checker {
    pub name: String,
    pub key: SigningKey,
    pub argv: Vec<String>,
    /// Where the command runs; for a patch, the repository that it is applied to a copy of.
    pub folder: PathBuf,
    /// Variables that the command gets although they sound secret.
    pub passed_on: Vec<String>,
    /// Copy the command's output to standard error.
    pub echo: bool,
}

impl Checker {
    /// Checks the current revision, and with `follow` each later one until the proposal is decided.
    /// `attached` hears how the queue rates each result.
    pub async fn attest<Q: Propose + Attest + ?Sized>(
        &self,
        queue: &Q,
        id: &str,
        follow: bool,
        mut attached: impl FnMut(&Detail, &Check),
    ) -> Result<()> {
        let mut detail = queue.status(id).await?;
        if detail.proposal.state != State::Pending {
            return Err(
                queue::Error::from(detail.proposal.wrong_state("is no longer pending")).into()
            );
        }
        while detail.proposal.state == State::Pending {
            // The digest that the command was given, whatever the action has become since.
            let subject = detail.action.digest();
            let envelope = Envelope::sign(subject, &self.run(&detail).await?, &self.key);
            let after = queue.attach(id, envelope).await?;
            after
                .checks
                .iter()
                .filter(|check| check.name == self.name)
                .for_each(|check| attached(&after, check));
            if !follow {
                break;
            }
            detail = queue.wait(id, Some(subject)).await?;
        }
        Ok(())
    }

    async fn run(&self, detail: &Detail) -> Result<Report> {
        let scratch = tempfile::Builder::new().prefix("yeanay-check-").tempdir()?;
        let [action, findings, output] =
            ["action.json", "findings.json", "output"].map(|name| scratch.path().join(name));
        fs::write(&action, detail.action.json().to_string())?;
        let log = File::create(&output)?;

        let (folder, mut code) = match detail.proposal.terms.kind {
            Kind::Patch => self.patched_copy(detail, scratch.path(), &log).await?,
            _ => (self.folder.clone(), 0),
        };
        if code == 0 {
            let program = self.argv.first().context("there is no command to run")?;
            // A relative program is the attester's own, not whatever the patch made of it.
            let mut command = Command::new(if program.contains('/') {
                self.folder.join(program)
            } else {
                program.into()
            });
            command
                .args(&self.argv[1..])
                .current_dir(folder)
                .stdin(File::open(&action)?)
                .kill_on_drop(true);
            // The command may run code from the action under review.
            for (name, _) in
                std::env::vars_os().filter(|(name, _)| self.withholds(&name.to_string_lossy()))
            {
                command.env_remove(name);
            }
            command
                .env("YEANAY_ACTION", &action)
                .env("YEANAY_FINDINGS", &findings)
                .env("YEANAY_DIGEST", detail.action.digest().to_string());
            let status = command.stdout(log.try_clone()?).stderr(log).status().await;
            code =
                exit_code(status.map_err(|error| {
                    Invalid(format!("{program} could not be started: {error}"))
                })?);
        }
        if self.echo {
            io::copy(&mut File::open(&output)?, &mut io::stderr())?;
        }
        Ok(Report {
            name: self.name.clone(),
            command: self.argv.clone(),
            exit_code: code,
            output_digest: digest_of_file(&output)?,
            excerpt: excerpt(&output)?,
            finished_at: now(),
            findings: read_findings(&findings)?,
        })
    }

    fn withholds(&self, variable: &str) -> bool {
        (variable == "YEANAY_DATABASE" || secret_names::of_setting(variable))
            && !self.passed_on.iter().any(|name| name == variable)
    }

    /// A scratch work tree at the patch's base, and the exit code of applying the patch there.
    /// It is a clone, so the repository's own files, hooks and list of work trees are untouched.
    async fn patched_copy(
        &self,
        detail: &Detail,
        scratch: &Path,
        log: &File,
    ) -> Result<(PathBuf, i32)> {
        let (tree, patch) = (scratch.join("tree"), scratch.join("patch"));
        let base = detail
            .action
            .base_revision()
            .map(crate::model::action::id_text)
            .unwrap_or_else(|| "HEAD".into());
        let commit = Repository(self.folder.clone()).commit_named(&base).await;
        let commit = commit.map_err(|problem| {
            Invalid(format!("the patch's base {base:?} is not a commit in {}; fetch it, or name the repository with --repo ({problem})", self.folder.display()))
        })?;
        let repository = git_output(git(&self.folder).args([
            "rev-parse",
            "--path-format=absolute",
            "--git-common-dir",
        ]))
        .await?;
        git_output(git(scratch).args([
            "clone",
            "--quiet",
            "--shared",
            "--no-checkout",
            "--",
            &repository,
            "tree",
        ]))
        .await?;
        git_output(git(&tree).args(["checkout", "--quiet", "--detach", &commit])).await?;
        fs::write(&patch, patch_text(detail.action.params()))?;
        let mut apply = git(&tree);
        apply
            .args(["apply", "--index", "--whitespace=nowarn"])
            .arg(&patch)
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?);
        Ok((tree, exit_code(apply.status().await?)))
    }
}

fn excerpt(output: &Path) -> io::Result<String> {
    let (mut file, mut tail) = (File::open(output)?, Vec::new());
    file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(EXCERPT_BYTES)))?;
    file.take(EXCERPT_BYTES).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = tail.lines().collect();
    Ok(lines[lines.len().saturating_sub(EXCERPT_LINES)..].join("\n"))
}

/// Findings that cannot be read stop the check: they may have held a mismatch.
fn read_findings(path: &Path) -> Result<Findings> {
    if !path.try_exists()? {
        return Ok(Findings::default());
    }
    let invalid = |problem: &dyn std::fmt::Display| {
        Invalid(format!("$YEANAY_FINDINGS: {problem}; nothing was attested"))
    };
    let json = json::parse_file(&fs::read(path)?).map_err(|error| invalid(&error))?;
    Ok(serde_json::from_value(json).map_err(|error| invalid(&error))?)
}
