//! The gate for a saved Terraform or OpenTofu plan. Card, digest and apply all come from one private copy.

use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::run::supervise;
use super::{Done, Errand, digest_of_file, exact_text};
use crate::model::proposal::{Source, Status};
use crate::model::receipt::{Handle, Receipt};
use crate::model::{Invalid, clip, json};
use crate::signals::Endings;

/// A plan can be read only by the program that made it, so each is tried.
pub const PROGRAMS: [&str; 2] = ["tofu", "terraform"];

/// `folder` is the initialised one in which the plan was made.
pub async fn apply(
    errand: Errand<'_>,
    plan_file: &Path,
    folder: &Path,
    programs: &[&str],
) -> Result<Done> {
    let private = tempfile::NamedTempFile::new()?;
    let mut original = std::fs::File::open(plan_file)
        .map_err(|error| Invalid(format!("{}: {error}", plan_file.display())))?;
    std::io::copy(&mut original, &mut private.as_file())?;
    let copy = exact_text(private.path())?;
    let (program, plan) = show(programs, folder, copy)
        .await
        .map_err(|problem| Invalid(format!("{}: {problem}", plan_file.display())))?;
    let measure = || async {
        let plan = digest_of_file(private.path())
            .map_err(|error| Invalid(format!("the plan's copy cannot be read: {error}")))?;
        Ok(Map::from_iter([
            ("plan_file".into(), plan.to_string().into()),
            ("state".into(), state(program, folder).await?.into()),
        ]))
    };
    let action = json!({
        "type": "terraform.apply",
        "target": {"system": clip(&folder.file_name().unwrap_or_default().to_string_lossy(), 60)},
        "params": {"plan": plan, "program": program, "folder": exact_text(folder)?},
        "recovery": {"mode": "forward_fix", "how": "a plan has no inverse; change the configuration and plan again"},
    });
    let queue = errand.queue;
    let grant = errand.obtain(Source::gate("terraform", None), action, measure).await?;

    let started = Endings::listen().and_then(|endings| {
        Ok((
            Command::new(program)
                .current_dir(folder)
                .args(["apply", "-input=false", copy])
                .spawn()?,
            endings,
        ))
    });
    let receipt = match started {
        Ok((child, mut endings)) => supervise(child, &mut endings).await,
        Err(error) => {
            Receipt::saying(Status::Failed, format!("{program} could not be started: {error}"))
        }
    };
    let before =
        grant.action.json()["preconditions"]["state"].as_str().unwrap_or_default().to_owned();
    let change = match state(program, folder).await {
        Ok(after) if after == before => "the state is unchanged".to_owned(),
        Ok(after) => format!("the state went from {before} to {after}"),
        Err(error) => error.0,
    };
    Ok(grant
        .report(
            queue,
            Receipt {
                detail: receipt.detail.or(Some(change)),
                handle: Some(Handle::State { before }),
                ..receipt
            },
        )
        .await)
}

async fn show<'a>(
    programs: &[&'a str],
    folder: &Path,
    plan: &str,
) -> Result<(&'a str, Value), String> {
    let mut problems = Vec::new();
    for program in programs {
        match output(program, folder, &["show", "-json", "-no-color", plan]).await {
            Ok(shown) => {
                let shown = json::parse(&shown).map_err(|error| error.problem)?;
                return if shown["errored"] == true {
                    Err("planning failed, so it cannot be applied".into())
                } else {
                    Ok((program, shown))
                };
            }
            Err(problem) => problems.push(problem),
        }
    }
    Err(format!(
        "it cannot be read as a saved plan; run this in the folder where it was made. {}",
        problems.join(". ")
    ))
}

/// The state's version, which any apply changes.
async fn state(program: &str, folder: &Path) -> Result<String, Invalid> {
    #[derive(serde::Deserialize)]
    struct Version {
        serial: u64,
        lineage: String,
    }
    let unreadable = |problem: String| Invalid(format!("the state cannot be read: {problem}"));
    let pulled = output(program, folder, &["state", "pull"]).await.map_err(unreadable)?;
    let version =
        (!pulled.trim_ascii().is_empty()).then(|| serde_json::from_slice::<Version>(&pulled));
    Ok(match version.transpose().map_err(|error| unreadable(error.to_string()))? {
        Some(Version { serial: serial @ 1.., lineage }) => format!("serial {serial} of {lineage}"),
        _ => "empty".into(),
    })
}

async fn output(program: &str, folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, String> {
    let output = Command::new(program)
        .current_dir(folder)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .await;
    let output = output.map_err(|error| format!("{program} could not be started: {error}"))?;
    let complaint =
        || String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    if output.status.success() {
        Ok(output.stdout.clone())
    } else {
        Err(format!("{program} says: {}", clip(&complaint(), 300)))
    }
}
