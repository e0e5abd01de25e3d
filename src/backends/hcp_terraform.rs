//! HCP Terraform and Terraform Enterprise. A place is a run, which asks once whether to apply its plan.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{Http, Result, Scheme, found};
use super::{
    Answer, Asked, Backend, Fate, Fault, Listing, Product, Reading, Settings, named, text, time,
};
use crate::model::action::items;
use crate::model::checks::CheckStatus;
use crate::model::mirrored::{Call, Reported, Request};
use crate::model::time::Period;
use crate::model::{Invalid, clip};

pub const PRODUCT: Product = Product {
    kind: "hcp-terraform",
    name: "HCP Terraform",
    default_url: Some("https://app.terraform.io"),
    place: "run",
    secret: "user or team token",
    // Listing runs is limited to 30 requests a minute for each user.
    poll: Period::seconds(10),
    reads_at_once: 2,
    connect,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    organization: String,
    /// All of them, if empty.
    #[serde(default)]
    workspaces: Vec<String>,
}

struct Hcp {
    http: Http,
    /// What the configured url lacks of the API's path.
    root: &'static [&'static str],
    options: Options,
    environment: Option<String>,
}

/// A JSON:API answer about one object.
struct Document(Value);

fn connect(settings: &Settings) -> std::result::Result<Box<dyn Backend>, Invalid> {
    let scheme =
        Scheme { headers: &[("content-type", "application/vnd.api+json")], ..Scheme::BEARER };
    let has_root = settings.url()?.path().trim_end_matches('/').ends_with("/api/v2");
    Ok(Box::new(Hcp {
        options: settings.options()?,
        http: Http::new(settings, scheme)?,
        root: if has_root { &[] } else { &["api", "v2"] },
        environment: settings.environment.clone(),
    }))
}

#[async_trait]
impl Backend for Hcp {
    async fn list(&self, page: Option<&str>) -> Result<Listing> {
        let (Options { organization, workspaces }, number) = (&self.options, page.unwrap_or("1"));
        let workspaces = workspaces.join(",");
        // The narrower group `discardable` leaves out runs that wait on a run task's result.
        let mut query = vec![
            ("filter[status_group]", "non_final"),
            ("page[size]", "100"),
            ("page[number]", number),
        ];
        query.extend((!workspaces.is_empty()).then_some(("filter[workspace_names]", &*workspaces)));
        let page = self.get(&["organizations", organization, "runs"], &query).await?;
        let Document(page) = page.ok_or_else(|| {
            Fault::Refused(
                404,
                format!("{organization} does not exist, or the token may not read it"),
            )
        })?;
        let runs = page["data"]
            .as_array()
            .ok_or_else(|| Fault::Garbled("its answer lists no runs; check its url".into()))?;
        let place = |run: &Value| {
            let about = &run["attributes"];
            (
                text(&run["id"]).to_owned(),
                json!([about["status"], about["actions"], about["permissions"]]).to_string(),
            )
        };
        Ok(Listing {
            places: runs.iter().filter(|run| is_waiting(&run["attributes"])).map(place).collect(),
            troubles: Vec::new(),
            next: page["meta"]["pagination"]["next-page"].as_u64().map(|next| next.to_string()),
        })
    }

    async fn read(&self, place: &str) -> Result<Reading> {
        let run = self
            .get(&["runs", place], &[("include", "plan,workspace,created_by,cost_estimate")])
            .await?;
        let Some(run) = run.filter(|run| is_waiting(run.about())) else {
            return Ok(Reading::default());
        };
        let (about, workspace) = (run.about(), text(&run.related("workspace")["name"]));
        let mut call =
            Call { rationale: about["message"].as_str().map(str::to_owned), ..Call::default() };
        let plan = match self.plan(run.related_id("plan")).await? {
            Some(plan) => plan,
            None => {
                let counts = ["resource-destructions", "resource-changes", "resource-additions"]
                    .map(|key| &run.related("plan")[key]);
                let [destroy, update, create] = counts;
                call.title = Some(format!(
                    "Apply an unseen plan to {}: destroy {destroy}, update {update}, create {create}",
                    named(workspace)
                ));
                call.brief.warnings.push("The diff is missing: this token could not read the plan, which can take workspace admin rights".into());
                json!({"destroy": destroy, "update": update, "create": create})
            }
        };
        call.action = json!({
            "type": "terraform.apply",
            "target": {"system": clip(workspace, 60), "environment": self.environment},
            "params": {"plan": plan},
            "preconditions": {"plan": run.related_id("plan")},
        });
        call.origin.requester = run.related("created-by")["username"].as_str().map(str::to_owned);
        (call.origin.agent, call.origin.run) =
            (about["source"].as_str().map(str::to_owned), Some(place.to_owned()));
        let brief = &mut call.brief;
        brief.checks = self.checks(place).await?;
        brief.checks.extend(cost(run.related("cost-estimate")));
        brief.location = format!("{} of {}", named(place), named(workspace));
        brief.if_ignored = (about["save-plan"] != true)
            .then(|| "it keeps waiting, and holds up the workspace's later runs".into());
        brief
            .warnings
            .extend((about["is-destroy"] == true).then(|| "This is a destroy run".into()));
        brief.limits.push("provisioners and input variables are not shown".into());
        let obstacle = |action: &str, permission: &str, verb: &str| match (
            &about["actions"][action],
            &about["permissions"][permission],
        ) {
            (Value::Bool(true), Value::Bool(true)) => None,
            (Value::Bool(true), _) => Some(format!("this token may not {verb} the run")),
            _ => Some(format!(
                "the run is {}, and needs a decision in HCP Terraform first",
                named(text(&about["status"]))
            )),
        };
        brief.cannot_approve = obstacle("is-confirmable", "can-apply", "apply");
        brief.cannot_reject = obstacle("is-discardable", "can-discard", "discard");
        let times = &about["status-timestamps"];
        let asked_at = time(times["planned-at"].as_str().or(about["created-at"].as_str()));
        Ok(Reading::of([Request {
            id: place.to_owned(),
            asked_at,
            calls: vec![call],
            memo: Value::Null,
        }]))
    }

    async fn deliver(&self, place: &str, _: &Request, answer: &Answer) -> Result<()> {
        let action = if answer.verdict()?.is_approval() { "apply" } else { "discard" };
        let url = self.http.url(&[self.root, &["runs", place, "actions", action]].concat(), &[]);
        self.http.post(url, &json!({"comment": answer.comment()?})).await.map(drop)
    }

    async fn confirm(&self, asked: &Asked<'_>) -> Result<Fate> {
        let Some(run) = self.get(&["runs", asked.place], &[]).await? else {
            return Ok(Fate::Gone("its run can no longer be read".into()));
        };
        let approved = asked
            .sent
            .map(|(answer, _)| answer.verdict())
            .transpose()?
            .map(|verdict| verdict.is_approval());
        let (status, confirmer) = (text(&run.about()["status"]), run.related_id("confirmed-by"));
        let confirmed = !confirmer.is_empty()
            || matches!(status, "confirmed" | "apply_queued" | "applying" | "applied");
        let ended = matches!(
            status,
            "errored" | "canceled" | "force_canceled" | "discarded" | "planned_and_finished"
        );
        if !confirmed {
            return Ok(match (status, approved) {
                ("discarded", Some(false)) => Fate::Succeeded("the run was discarded".into()),
                ("discarded", _) => Fate::Elsewhere { by: None, verdict: "discarded".into() },
                _ if ended => Fate::Gone(format!("its run ended as {status}")),
                _ => Fate::Unanswered,
            });
        }
        let is_ours = approved == Some(true)
            && (confirmer.is_empty()
                || self
                    .get(&["account", "details"], &[])
                    .await?
                    .is_none_or(|me| me.0["data"]["id"] == confirmer));
        if !is_ours {
            let user = if confirmer.is_empty() {
                None
            } else {
                self.get(&["users", confirmer], &[]).await?
            };
            let by = user.as_ref().map_or(confirmer, |user| text(&user.about()["username"]));
            return Ok(Fate::Elsewhere {
                by: Some(by.to_owned()).filter(|by| !by.is_empty()),
                verdict: "confirmed".into(),
            });
        }
        Ok(match status {
            "applied" => Fate::Succeeded("the run was applied".into()),
            _ if ended => Fate::Failed(format!("the run ended as {status}")),
            _ => Fate::Underway,
        })
    }
}

impl Hcp {
    /// A missing permission looks like a missing object.
    async fn get(&self, steps: &[&str], query: &[(&str, &str)]) -> Result<Option<Document>> {
        let reply = found(self.http.get(self.http.url(&[self.root, steps].concat(), query)).await)?;
        reply.map(|reply| reply.json().map(Document)).transpose()
    }

    /// The redacted form comes first, so that secrets need not reach this machine at all.
    async fn plan(&self, id: &str) -> Result<Option<Value>> {
        for form in ["json-output-redacted", "json-output"] {
            let reply = self
                .http
                .get_extra(self.http.url(&[self.root, &["plans", id, form]].concat(), &[]))
                .await?;
            let Some(reply) = reply.filter(|reply| reply.status == 200) else { continue };
            let mut plan: serde_json::Map<String, Value> = reply.json()?;
            if let Some(version) = plan.remove("plan_format_version") {
                plan.entry("format_version").or_insert(version);
            }
            plan.remove("provider_schemas");
            let changes = plan.remove("resource_changes").filter(|changes| !changes.is_null());
            plan.insert("resource_changes".into(), changes.unwrap_or(json!([])));
            return Ok(Some(plan.into()));
        }
        Ok(None)
    }

    async fn checks(&self, run: &str) -> Result<Vec<Reported>> {
        let mut checks = Vec::new();
        let all = [("page[size]", "100")];
        for check in self
            .get(&["runs", run, "policy-checks"], &all)
            .await?
            .iter()
            .flat_map(|page| items(&page.0["data"]))
        {
            checks.push(reported("Sentinel policies", &check["attributes"], None));
        }
        for stage in self
            .get(&["runs", run, "task-stages"], &all)
            .await?
            .iter()
            .flat_map(|page| items(&page.0["data"]))
        {
            let stage = self
                .get(
                    &["task-stages", text(&stage["id"])],
                    &[("include", "task_results,policy_evaluations")],
                )
                .await?;
            for result in stage.iter().flat_map(|stage| items(&stage.0["included"])) {
                let about = &result["attributes"];
                checks.push(match about["task-name"].as_str() {
                    Some(task) => reported(task, about, about["message"].as_str()),
                    None => reported(
                        &format!(
                            "{} policies",
                            about["policy-kind"].as_str().unwrap_or("evaluated")
                        ),
                        about,
                        None,
                    ),
                });
            }
        }
        Ok(checks)
    }
}

/// The lists of statuses in the docs, the OpenAPI file and the client all differ, so none is relied on.
fn is_waiting(run: &Value) -> bool {
    let status = text(&run["status"]);
    run["actions"]["is-confirmable"] == true
        || status.ends_with("override")
        || status.ends_with("awaiting_decision")
}

fn reported(name: &str, about: &Value, message: Option<&str>) -> Reported {
    let word = text(&about["status"]);
    let status = match word {
        "passed" => CheckStatus::Passed,
        "overridden" | "errored" | "unreachable" => CheckStatus::Failed,
        _ if word.ends_with("failed") => CheckStatus::Failed,
        _ => CheckStatus::NotRun,
    };
    // A check passes even when its advisory policies fail.
    let advisories = ["result", "result-count"]
        .iter()
        .find_map(|key| about[key]["advisory-failed"].as_u64())
        .filter(|failed| *failed > 0);
    let advisories = advisories.map(|failed| format!("{failed} advisory failed"));
    let remarks = [
        Some(word).filter(|word| !matches!(*word, "passed" | "failed")),
        about["workspace-task-enforcement-level"].as_str(),
        advisories.as_deref(),
        message,
    ];
    let remark = remarks
        .into_iter()
        .flatten()
        .filter(|remark| !remark.is_empty())
        .collect::<Vec<_>>()
        .join(", ");
    Reported {
        name: name.to_owned(),
        status,
        source: PRODUCT.name.into(),
        remark: Some(remark).filter(|remark| !remark.is_empty()),
    }
}

fn cost(estimate: &Value) -> Option<Reported> {
    let [prior, proposed] =
        [estimate["prior-monthly-cost"].as_str()?, estimate["proposed-monthly-cost"].as_str()?];
    let remark = Some(format!("{prior} a month becomes {proposed}"));
    Some(Reported {
        name: "cost-estimate".into(),
        status: CheckStatus::Passed,
        source: PRODUCT.name.into(),
        remark,
    })
}

impl Document {
    fn about(&self) -> &Value {
        &self.0["data"]["attributes"]
    }

    fn related_id(&self, relationship: &str) -> &str {
        text(&self.0["data"]["relationships"][relationship]["data"]["id"])
    }

    /// The attributes of an included object; null if it is not there.
    fn related(&self, relationship: &str) -> &Value {
        let included = items(&self.0["included"])
            .iter()
            .find(|object| object["id"] == self.related_id(relationship));
        included.map_or(&Value::Null, |object| &object["attributes"])
    }
}
