//! Against a double that follows HCP Terraform's published API. The live service is not tested.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{TOKEN, entry, home_with};
use crate::support::http::{Request, Response, Server, reply};
use crate::support::{Home, data, text};

#[derive(Clone)]
pub struct Run {
    pub status: &'static str,
    pub confirmed_by: Option<&'static str>,
    pub policy: &'static str,
    /// The form of the plan that the token may read, if any.
    pub plan: &'static str,
}

pub struct Hcp {
    pub server: Server,
    /// Where plans are downloaded from.
    archive: Server,
    pub runs: Arc<Mutex<Vec<Run>>>,
}

pub fn is_decision(request: &Request) -> bool {
    request.method == "POST"
}

fn error(status: u16, title: &str) -> Response {
    reply(status, json!({"errors": [{"status": status.to_string(), "title": title}]}))
}

fn describe(index: usize, run: &Run) -> Value {
    let related = |id: String| json!({"data": {"id": id}});
    json!({
        "id": format!("run-{index}"), "type": "runs",
        "attributes": {
            "status": run.status, "message": "Resize the cluster", "source": "tfe-api", "created-at": "2026-12-31T08:00:00.000Z",
            "status-timestamps": {"planned-at": "2026-12-31T09:00:00+00:00"},
            "actions": {"is-confirmable": run.status == "planned", "is-discardable": (["planned", "policy_override", "pending"].contains(&run.status))},
            "permissions": {"can-apply": true, "can-discard": true},
        },
        "relationships": {
            "plan": related(format!("plan-{index}")), "workspace": related("ws-1".into()), "created-by": related("user-2".into()),
            "cost-estimate": related("ce-1".into()), "confirmed-by": run.confirmed_by.map(|user| related(user.into())),
        },
    })
}

fn route(request: &Request, runs: &mut [Run], archive: &str) -> Option<Response> {
    let steps = request.steps();
    let rest = steps.strip_prefix(&["api", "v2"])?;
    let index = rest.get(1).and_then(|id| id.split_once('-')?.1.parse::<usize>().ok());
    let ok = |body| reply(200, body);
    Some(match rest {
        ["organizations", "example", "runs"] => {
            assert!(request.target.contains("filter%5Bstatus_group%5D=non_final"));
            let [size, page] = ["page[size]", "page[number]"]
                .map(|name| request.query(name).unwrap().parse::<usize>().unwrap());
            let open = runs
                .iter()
                .enumerate()
                .filter(|(_, run)| !["applied", "discarded", "errored"].contains(&run.status));
            let all: Vec<_> = open.map(|(index, run)| describe(index, run)).collect();
            let next = (page * size < all.len()).then_some(page + 1);
            ok(
                json!({"data": all.iter().skip((page - 1) * size).take(size).collect::<Vec<_>>(), "meta": {"pagination": {"next-page": next}}}),
            )
        }
        ["account", "details"] => ok(json!({"data": {"id": "user-1"}})),
        ["users", id] => {
            ok(json!({"data": {"attributes": {"username": id.replace("user", "reviewer")}}}))
        }
        ["runs", _] => ok(json!({
            "data": describe(index?, runs.get(index?)?),
            "included": [
                {"id": format!("plan-{}", index?), "attributes": {"resource-additions": 1, "resource-changes": 0, "resource-destructions": 2}},
                {"id": "ws-1", "attributes": {"name": "network"}},
                {"id": "user-2", "attributes": {"username": "reviewer-2"}},
                {"id": "ce-1", "attributes": {"prior-monthly-cost": "10.0", "proposed-monthly-cost": "25.5"}},
            ],
        })),
        ["runs", _, "policy-checks"] => ok(
            json!({"data": [{"attributes": {"status": runs[index?].policy, "result": {"advisory-failed": 1}}}]}),
        ),
        ["runs", _, "task-stages"] => ok(json!({"data": [{"id": "ts-1"}]})),
        ["task-stages", "ts-1"] => ok(json!({"included": [
            {"attributes": {"task-name": "scanner", "status": "failed", "message": "open port", "workspace-task-enforcement-level": "advisory"}},
            {"attributes": {"policy-kind": "opa", "status": "passed"}},
        ]})),
        ["plans", _, form] if *form == runs[index?].plan => {
            reply(307, Value::Null).with("location", format!("{archive}/LINKSECRET/{form}"))
        }
        ["runs", _, "actions", action] => {
            let run = &mut runs[index?];
            (run.status, run.confirmed_by) = match (*action, run.status) {
                ("apply", "planned") => ("applying", Some("user-1")),
                ("discard", "planned" | "policy_override") => ("discarded", None),
                _ => return Some(error(409, "transition not allowed")),
            };
            reply(202, Value::Null)
        }
        _ => return None,
    })
}

fn recorded_plan() -> Value {
    serde_json::from_slice(&std::fs::read(data("terraform-plan/terraform-mixed.json")).unwrap())
        .unwrap()
}

impl Hcp {
    pub fn with_runs(count: usize) -> Self {
        let archive = Server::start(|request| {
            let mut plan = recorded_plan();
            plan["variables"]["set_in_the_workspace"] = json!({"value": "TESTVALUE"});
            plan["configuration"]["root_module"]["variables"]["set_in_the_workspace"] = json!({});
            let redacted = json!({"plan_format_version": "1.1", "resource_changes": [{"address": "aws_vpc.main", "change": {"actions": ["delete"]}}]});
            Some(reply(200, if request.target.ends_with("redacted") { redacted } else { plan }))
        });
        let run = Run {
            status: "planned",
            confirmed_by: None,
            policy: "passed",
            plan: "json-output-redacted",
        };
        let runs = Arc::new(Mutex::new(vec![run; count]));
        let (shared, archive_url) = (runs.clone(), archive.url.clone());
        let server = Server::start(move |request| {
            assert_eq!(request.header("content-type"), "application/vnd.api+json");
            Some(match request.header("authorization") == format!("Bearer {TOKEN}") {
                true => route(request, &mut shared.lock().unwrap(), &archive_url)
                    .unwrap_or(error(404, "not found")),
                false => error(401, "unauthorized"),
            })
        });
        Self { server, archive, runs }
    }

    pub fn entry(&self) -> String {
        entry(
            "infra",
            "hcp-terraform",
            &self.server.url,
            "organization = \"example\"\nenvironment = \"production\"",
        )
    }

    pub fn home(&self) -> Home {
        home_with(&self.entry(), TOKEN)
    }

    pub fn change(&self, index: usize, change: impl FnOnce(&mut Run)) {
        change(&mut self.runs.lock().unwrap()[index]);
    }
}

#[test]
fn a_run_shows_its_plan_and_checks_and_is_followed_until_it_has_applied() {
    let hcp = Hcp::with_runs(1);
    let home = hcp.home();
    let card = home.pending();
    assert_eq!(card["created_at"], "2026-12-31T09:00:00.000Z");
    home.expect_card(
        &card,
        &[
            "Apply a plan to network: destroy 1",
            "Danger Destroys aws_vpc.main",
            "production · network (from HCP Terraform)",
            "PASSED \"Sentinel policies\": \"1 advisory failed\" (reported by HCP Terraform)",
            "FAILED scanner: \"advisory, open port\"",
            "PASSED \"opa policies\"",
            "10.0 a month becomes 25.5",
            "holds up the workspace's later runs",
        ],
    );
    home.approve(&card).expect(0, "executing").expect(0, "infra: confirmed");
    hcp.change(0, |run| run.status = "applied");
    assert_eq!(home.show(&card)["state"], "committed");
    assert_eq!(hcp.server.seen(is_decision).len(), 1);
}

#[test]
fn the_full_plan_is_fetched_without_the_token_and_stored_without_its_secrets() {
    let hcp = Hcp::with_runs(1);
    hcp.change(0, |run| run.plan = "json-output");
    hcp.server
        .once(|request| request.target.ends_with("redacted"), |_| Some(error(422, "too old")));
    let home = hcp.home();
    let card = home.pending();
    let as_proposed = home.propose(
        &json!({"action": {"type": "terraform.apply", "params": {"plan": recorded_plan()}}}),
    );
    let [mirrored, proposed] =
        [&card, &as_proposed].map(|card| &card["action"]["params"]["plan"]["resource_changes"]);
    assert!(mirrored == proposed && mirrored.to_string().contains("$masked"));
    assert!(
        ["TESTVALUE", "LINKSECRET", TOKEN].iter().all(|secret| !home.stored().contains(secret))
    );
    let downloads = hcp.archive.seen(|_| true);
    assert!(
        !downloads.is_empty()
            && downloads.iter().all(|(request, _)| request.header("authorization").is_empty())
    );
}

#[test]
fn without_the_plan_the_card_has_counts_and_says_so() {
    let hcp = Hcp::with_runs(1);
    hcp.change(0, |run| run.plan = "");
    let home = hcp.home();
    home.expect_card(
        &home.pending(),
        &["Apply an unseen plan to network: destroy 2, update 0, create 1", "The diff is missing"],
    );
}

#[test]
fn a_failed_policy_blocks_approval_until_it_is_overridden_there() {
    let hcp = Hcp::with_runs(2);
    (0..2).for_each(|index| {
        hcp.change(index, |run| (run.status, run.policy) = ("policy_override", "soft_failed"))
    });
    let home = hcp.home();
    let ([overridden], [discarded]) = (home.waiting("run-0"), home.waiting("run-1"));
    home.approve(&overridden).expect(3, "needs a decision in HCP Terraform first");
    home.reject(&discarded).expect(0, "the run was discarded");
    assert!(
        text(&hcp.server.seen(is_decision)[0].0.body["comment"])
            .contains("(wrong_target): use staging")
    );

    hcp.change(0, |run| (run.status, run.policy) = ("planned", "overridden"));
    home.expect_card(&overridden, &["FAILED \"Sentinel policies\": \"overridden"]);
    home.approve(&overridden).expect(0, "confirmed");
    hcp.change(0, |run| run.status = "errored");
    assert_eq!(home.show(&overridden)["state"], "failed");
}

#[test]
fn every_page_is_read_and_runs_that_only_queue_are_left_out() {
    let hcp = Hcp::with_runs(205);
    (2..204).for_each(|index| hcp.change(index, |run| run.status = "pending"));
    assert_eq!(hcp.home().list(&[]).len(), 3);
}

#[test]
fn a_409_names_who_was_first_and_a_429_is_waited_out() {
    let hcp = Hcp::with_runs(3);
    let home = hcp.home();
    let ([overtaken], [limited], [forbidden]) =
        (home.waiting("run-0"), home.waiting("run-1"), home.waiting("run-2"));
    let runs = hcp.runs.clone();
    hcp.server.once(is_decision, move |usual| {
        runs.lock().unwrap()[0] =
            Run { status: "applying", confirmed_by: Some("user-2"), policy: "passed", plan: "" };
        usual()
    });
    home.approve(&overtaken).expect(3, "decided elsewhere by reviewer-2: confirmed");
    hcp.server.once(is_decision, |_| {
        Some(
            reply(429, json!({"errors": [{"status": 429, "title": "Too many requests"}]}))
                .with("x-ratelimit-reset", 0.25),
        )
    });
    home.reject(&limited).expect(0, "confirmed");
    hcp.server.once(is_decision, |_| Some(error(403, "forbidden")));
    home.approve(&forbidden).expect(3, "it answered 403: forbidden");
    assert_eq!(
        hcp.server.seen(is_decision).iter().map(|(_, status)| *status).collect::<Vec<_>>(),
        [409, 429, 202, 403]
    );
    assert_eq!(home.pending()["earlier"]["id"], forbidden["id"]);
}
