//! GitHub Actions deployments that wait for a reviewer. A place is a workflow run, and a request
//! is one of its environments.
//!
//! A review names no attempt, job or commit. So a request's id includes the attempt and how many
//! reviews the environment has had, and a later job at the same address is another request.

use std::fmt::Write as _;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::http::{Http, Result, Scheme, found};
use super::{
    Answer, Asked, Backend, Fate, Fault, Listing, Product, Reading, Settings, named, text, time,
    undecidable,
};
use crate::card::text::{count, grouped};
use crate::model::action::items;
use crate::model::checks::CheckStatus;
use crate::model::mirrored::{Brief, Call, Reported, Request};
use crate::model::time::Period;
use crate::model::{Invalid, clip};
use crate::queue::now;

pub const PRODUCT: Product = Product {
    kind: "github",
    name: "GitHub",
    default_url: Some("https://api.github.com"),
    place: "run",
    secret: "token",
    poll: Period::seconds(15),
    reads_at_once: 1,
    connect,
};

const HEADERS: &[(&str, &str)] =
    &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")];
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
/// A run does not change when one of its commit's checks does, so it is read again this often.
const READ_AGAIN: Period = Period::minutes(1);
/// Where GitHub cuts a filtered list of runs, and a comparison's files.
const MOST_RUNS: u64 = 1000;
const MOST_FILES: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(default)]
    repositories: Vec<String>,
}

struct GitHub {
    http: Http,
    repositories: Vec<String>,
    next_write: Mutex<Instant>,
}

fn connect(settings: &Settings) -> std::result::Result<Box<dyn Backend>, Invalid> {
    let Options { repositories } = settings.options()?;
    let is_name = |name: &String| {
        name.split('/').filter(|part| !part.trim_matches('.').is_empty()).count() == 2
            && name.matches('/').count() == 1
    };
    if repositories.is_empty() || !repositories.iter().all(is_name) {
        return Err(Invalid(
            "it needs repositories, each as OWNER/NAME; with `backend add`, use --repository"
                .into(),
        ));
    }
    let http = Http::new(settings, Scheme { headers: HEADERS, ..Scheme::BEARER })?;
    Ok(Box::new(GitHub { http, repositories, next_write: Mutex::new(Instant::now()) }))
}

#[async_trait]
impl Backend for GitHub {
    /// A page is a repository's index, and GitHub's own link unless it is that repository's first.
    async fn list(&self, page: Option<&str>) -> Result<Listing> {
        let (index, link) = page.and_then(|page| page.split_once(' ')).unwrap_or(("0", ""));
        let index: usize = index.parse().unwrap_or(0);
        let repository = &self.repositories[index];
        let first = || {
            self.url(
                repository,
                &["actions", "runs"],
                &[("status", "waiting"), ("per_page", "100")],
            )
        };
        let reply = found(self.http.get(link.parse().unwrap_or_else(|_| first())).await)?;
        let reply = reply.ok_or_else(|| {
            Fault::Refused(
                404,
                format!("{repository} does not exist, or the token may not read its Actions"),
            )
        })?;
        let page: Value = reply.json()?;
        let runs = page["workflow_runs"]
            .as_array()
            .ok_or_else(|| Fault::Garbled("its answer lists no runs; check its url".into()))?;
        let place = |run: &Value| {
            (
                format!("{repository}/{}", run["id"]),
                format!("{} {} {}", run["run_attempt"], run["updated_at"], now().0 / READ_AGAIN.0),
            )
        };
        let cut = link.is_empty() && page["total_count"].as_u64() > Some(MOST_RUNS);
        Ok(Listing {
            places: runs.iter().map(place).collect(),
            troubles: cut
                .then(|| {
                    format!(
                        "{repository} has more waiting runs than the {MOST_RUNS} that GitHub lists"
                    )
                })
                .into_iter()
                .collect(),
            next: match reply.next_link() {
                Some(link) => Some(format!("{index} {link}")),
                None => (index + 1 < self.repositories.len()).then(|| format!("{} ", index + 1)),
            },
        })
    }

    async fn read(&self, place: &str) -> Result<Reading> {
        // Here and not in `deliver`, so that no pause comes between the last look and the answer.
        let next_write = *self.next_write.lock().await;
        tokio::time::sleep_until(next_write).await;
        let Some(run) = self.of_run(place, &[]).await? else { return Ok(Reading::default()) };
        let pending = self.of_run(place, &["pending_deployments"]).await?.unwrap_or_default();
        let repository = place.rsplit_once('/').map_or(place, |(repository, _)| repository);
        let mut calls = Vec::new();
        // The others wait only for a timer or an app.
        for entry in items(&pending).iter().filter(|entry| {
            !items(&entry["reviewers"]).is_empty() || entry["current_user_can_approve"] == true
        }) {
            calls.push((entry, self.call(repository, &run, entry).await?));
        }
        // Last, since gathering the diff takes a while and these say which question it is.
        let reviews = self.of_run(place, &["approvals"]).await?.unwrap_or_default();
        Ok(Reading::of(calls.into_iter().map(|(entry, call)| {
            let environment = &entry["environment"]["id"];
            Request {
                id: format!(
                    "{} {environment} {}",
                    run["run_attempt"],
                    reviews_of(&reviews, &environment.to_string()).len()
                ),
                asked_at: time(
                    entry["wait_timer_started_at"].as_str().or(run["updated_at"].as_str()),
                ),
                calls: vec![call],
                memo: environment.clone(),
            }
        })))
    }

    async fn deliver(&self, place: &str, request: &Request, answer: &Answer) -> Result<()> {
        let state = if answer.verdict()?.is_approval() { "approved" } else { "rejected" };
        let review = json!({"environment_ids": [request.memo], "state": state, "comment": answer.comment()?});
        let sent = self.http.post(self.run_url(place, &["pending_deployments"]), &review).await;
        *self.next_write.lock().await = Instant::now() + BETWEEN_WRITES;
        sent.map(drop)
    }

    async fn confirm(&self, asked: &Asked<'_>) -> Result<Fate> {
        let mut parts = asked.request.split(' ');
        let [attempt, environment, earlier] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let Some(run) = self.of_run(asked.place, &[]).await? else {
            return Ok(Fate::Gone("its run no longer exists".into()));
        };
        let reviews = self.of_run(asked.place, &["approvals"]).await?.unwrap_or_default();
        let reviews = reviews_of(&reviews, environment);
        let mark = asked.sent.map(|(answer, _)| answer.mark());
        if let Some(ours) = reviews.iter().find(|review| {
            mark.as_ref().is_some_and(|mark| text(&review["comment"]).ends_with(mark))
        }) {
            return Ok(Fate::Succeeded(format!(
                "GitHub recorded it as {}",
                named(text(&ours["state"]))
            )));
        }
        if reviews.len() > earlier.parse().unwrap_or(0) {
            // Reviews have no times or order, so a reviewer is named only when there is no doubt.
            let agreed = |field: &str| {
                let mut values =
                    reviews.iter().map(|review| review.pointer(field).map_or("", text));
                values.next().filter(|first| values.all(|other| other == *first))
            };
            return Ok(Fate::Elsewhere {
                by: agreed("/user/login").map(str::to_owned),
                verdict: named(agreed("/state").unwrap_or("reviewed")),
            });
        }
        Ok(match text(&run["status"]) {
            _ if run["run_attempt"].as_u64() != attempt.parse().ok() => {
                Fate::Gone("its run was started again".into())
            }
            "completed" => {
                Fate::Gone(format!("its run ended as {}", named(text(&run["conclusion"]))))
            }
            _ => Fate::Unanswered,
        })
    }
}

impl GitHub {
    fn url(&self, repository: &str, steps: &[&str], query: &[(&str, &str)]) -> Url {
        let path: Vec<_> = ["repos"]
            .into_iter()
            .chain(repository.split('/'))
            .chain(steps.iter().copied())
            .collect();
        self.http.url(&path, query)
    }

    fn run_url(&self, place: &str, steps: &[&str]) -> Url {
        let (repository, run) = place.rsplit_once('/').unwrap_or_default();
        self.url(repository, &[&["actions", "runs", run], steps].concat(), &[])
    }

    async fn of_run(&self, place: &str, steps: &[&str]) -> Result<Option<Value>> {
        found(self.http.get(self.run_url(place, steps)).await)?
            .map(|reply| reply.json())
            .transpose()
    }

    /// `None` if the token may not read it.
    async fn material(&self, url: Url) -> Result<Option<Value>> {
        self.http.get_extra(url).await?.map(|reply| reply.json()).transpose()
    }

    async fn call(&self, repository: &str, run: &Value, entry: &Value) -> Result<Call> {
        let (sha, environment) = (text(&run["head_sha"]), text(&entry["environment"]["name"]));
        let mut call =
            Call { rationale: run["display_title"].as_str().map(str::to_owned), ..Call::default() };
        let mut params = json!({"sha": sha, "ref": run["head_branch"], "workflow": run["path"]});
        match self.deployed(repository, environment).await? {
            Some(base) => self.compare(repository, &base, &mut params, &mut call.brief).await?,
            None => call
                .brief
                .warnings
                .push("There is no diff: no earlier successful deployment could be read".into()),
        }
        call.action = json!({
            "type": "github.deployment",
            "target": {"system": clip(repository, 60), "environment": clip(environment, 60)},
            "params": params,
            "preconditions": {"run": run["id"], "attempt": run["run_attempt"]},
        });
        let login = |who: &str| run[who]["login"].as_str().map(str::to_owned);
        (call.origin.agent, call.origin.requester) =
            (run["name"].as_str().map(str::to_owned), login("triggering_actor").or(login("actor")));
        call.origin.run = Some(run["id"].to_string());
        self.checks(repository, sha, run, &mut call.brief).await?;
        let brief = &mut call.brief;
        brief.location = named(text(&run["html_url"]));
        brief.if_ignored = Some("it keeps waiting, and the job fails after 30 days".into());
        brief.limits = vec![
            "the diff is of the source; the workflow decides what it deploys".into(),
            "no atomic digest check: the run is compared just before sending".into(),
        ];
        if entry["current_user_can_approve"] != true {
            undecidable(&mut call, "GitHub does not take a review of it from this token's user");
        }
        Ok(call)
    }

    /// The commit of the newest deployment that succeeded.
    async fn deployed(&self, repository: &str, environment: &str) -> Result<Option<String>> {
        let deployments = self.url(
            repository,
            &["deployments"],
            &[("environment", environment), ("per_page", "30")],
        );
        for deployment in items(&self.material(deployments).await?.unwrap_or_default()) {
            let statuses = self.url(
                repository,
                &["deployments", &deployment["id"].to_string(), "statuses"],
                &[],
            );
            if items(&self.material(statuses).await?.unwrap_or_default())
                .iter()
                .any(|status| status["state"] == "success")
            {
                return Ok(deployment["sha"].as_str().map(str::to_owned));
            }
        }
        Ok(None)
    }

    async fn compare(
        &self,
        repository: &str,
        base: &str,
        params: &mut Value,
        brief: &mut Brief,
    ) -> Result<()> {
        params["base"] = base.into();
        let range = format!("{base}...{}", text(&params["sha"]));
        let Some(comparison) =
            self.material(self.url(repository, &["compare", &range], &[])).await?
        else {
            brief.warnings.push(
                "There is no diff: GitHub did not give it, or the token may not read contents"
                    .into(),
            );
            return Ok(());
        };
        let (commits, files) = (items(&comparison["commits"]), items(&comparison["files"]));
        let line = |commit: &Value| {
            let (sha, message) = (text(&commit["sha"]), text(&commit["commit"]["message"]));
            format!(
                "{} {}",
                sha.get(..7).unwrap_or(sha),
                message.lines().next().unwrap_or_default()
            )
        };
        params["commits"] = commits.iter().map(line).collect();
        // With neither hunks nor a change of name, such a file has no form in a patch.
        let (unpatched, patched): (Vec<_>, Vec<_>) = files.iter().partition(|file| {
            file["patch"].is_null()
                && !matches!(text(&file["status"]), "added" | "removed" | "renamed" | "copied")
        });
        params["patch"] = patched.into_iter().map(patch).collect::<String>().into();
        if !unpatched.is_empty() {
            params["changed_without_diff"] =
                unpatched.iter().map(|file| file["filename"].clone()).collect();
        }
        let number = |key: &str| comparison[key].as_u64().unwrap_or(0) as usize;
        let unshown: Vec<_> = files
            .iter()
            .filter(|file| file["patch"].is_null() && file["status"] != "renamed")
            .collect();
        let warnings = [
            (number("behind_by") > 0).then(|| {
                format!(
                    "It takes back {} now deployed, which the diff does not show",
                    count(number("behind_by"), "commit")
                )
            }),
            (files.len() >= MOST_FILES).then(|| {
                format!(
                    "GitHub lists only the first {MOST_FILES} files, so the diff may be incomplete"
                )
            }),
            (number("total_commits") > commits.len()).then(|| {
                format!(
                    "Only {} of {} commits are listed",
                    commits.len(),
                    grouped(number("total_commits"))
                )
            }),
            unshown.first().map(|file| {
                format!(
                    "GitHub gives no diff for {}, such as {}",
                    count(unshown.len(), "file"),
                    named(text(&file["filename"]))
                )
            }),
        ];
        brief.warnings.extend(warnings.into_iter().flatten());
        Ok(())
    }

    async fn checks(
        &self,
        repository: &str,
        sha: &str,
        run: &Value,
        brief: &mut Brief,
    ) -> Result<()> {
        const MOST: usize = 1000;
        let mut next =
            Some(self.url(repository, &["commits", sha, "check-runs"], &[("per_page", "100")]));
        while let Some(url) = next.take() {
            let Some(reply) = self.http.get_extra(url).await?.filter(|_| brief.checks.len() < MOST)
            else {
                brief.warnings.push("Not all of the commit's check runs could be read".into());
                break;
            };
            let page: Value = reply.json()?;
            // The job that waits for this review is a check run too.
            let is_this_job = |check: &&Value| {
                check["status"] == "waiting" && check["check_suite"]["id"] == run["check_suite_id"]
            };
            brief.checks.extend(
                items(&page["check_runs"]).iter().filter(|check| !is_this_job(check)).map(reported),
            );
            next = reply
                .next_link()
                .and_then(|link| link.parse().ok())
                .filter(|_| !items(&page["check_runs"]).is_empty());
        }
        brief.checks.sort_by_key(|check| {
            (
                check.status != CheckStatus::Failed,
                check.status == CheckStatus::Passed,
                check.name.clone(),
            )
        });
        Ok(())
    }
}

fn reviews_of<'a>(reviews: &'a Value, environment: &str) -> Vec<&'a Value> {
    let environment: Value = environment.parse().unwrap_or_default();
    let covers = |review: &&Value| {
        items(&review["environments"]).iter().any(|covered| covered["id"] == environment)
    };
    items(reviews).iter().filter(|review| review["state"] != "pending").filter(covers).collect()
}

fn reported(check: &Value) -> Reported {
    let word = check["conclusion"].as_str().unwrap_or(text(&check["status"]));
    let status = match word {
        "success" => CheckStatus::Passed,
        "failure" | "timed_out" | "action_required" | "startup_failure" => CheckStatus::Failed,
        _ => CheckStatus::NotRun,
    };
    Reported {
        name: text(&check["name"]).to_owned(),
        status,
        source: format!("GitHub app {}", named(text(&check["app"]["slug"]))),
        remark: (!matches!(word, "success" | "failure")).then(|| word.to_owned()),
    }
}

/// One file of a comparison, with the headers that git would give it.
fn patch(file: &Value) -> String {
    let (new, status) = (text(&file["filename"]), text(&file["status"]));
    let old = file["previous_filename"].as_str().unwrap_or(new);
    // Always in git's quoting, so that no name can start a line of its own.
    let quoted = |side: &str, name: &str| {
        let escaped = name.bytes().map(|byte| match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        });
        format!("\"{side}{}\"", escaped.collect::<String>())
    };
    let (mut from, mut to) = (quoted("a/", old), quoted("b/", new));
    let mut patch = format!("diff --git {from} {to}\n");
    let _ = match status {
        "added" => writeln!(patch, "new file mode 100644").map(|()| from = "/dev/null".into()),
        "removed" => writeln!(patch, "deleted file mode 100644").map(|()| to = "/dev/null".into()),
        "copied" => writeln!(patch, "copy from {}\ncopy to {}", quoted("", old), quoted("", new)),
        _ if old != new => {
            writeln!(patch, "rename from {}\nrename to {}", quoted("", old), quoted("", new))
        }
        _ => Ok(()),
    };
    match file["patch"].as_str() {
        Some(hunks) => format!("{patch}--- {from}\n+++ {to}\n{hunks}\n"),
        None => patch,
    }
}
