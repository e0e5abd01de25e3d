//! Against a double that follows GitHub's published API. The live service is not tested.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{TOKEN, entry, home_with};
use crate::support::http::{Request, Response, Server, reply};
use crate::support::{Home, eventually, text};

const HEAD: &str = "c0ffee1000000000000000000000000000000000";
const ENVIRONMENT: u64 = 9_007_199_254_740_993;

#[derive(Clone, Default)]
pub struct Run {
    pub attempt: u32,
    pub waiting: bool,
    pub may_approve: bool,
    pub reviews: Vec<Value>,
}

pub struct GitHub {
    pub server: Server,
    /// A run's id is its index.
    pub runs: Arc<Mutex<Vec<Run>>>,
}

pub fn is_review(request: &Request) -> bool {
    request.method == "POST"
}

pub fn review(by: &str, state: &str, comment: &str) -> Value {
    json!({"state": state, "user": {"login": by}, "comment": comment, "environments": [{"id": ENVIRONMENT, "name": "production"}]})
}

fn describe(id: usize, run: &Run) -> Value {
    json!({
        "id": id, "run_attempt": run.attempt, "name": "Deploy", "path": ".github/workflows/deploy.yml", "check_suite_id": 5,
        "display_title": "Release 42", "head_sha": HEAD, "head_branch": "main", "triggering_actor": {"login": "release-bot"},
        "status": if run.waiting { "waiting" } else { "in_progress" }, "updated_at": "2026-12-31T09:00:00Z",
        "html_url": format!("https://github.example/example/shop/actions/runs/{id}"),
    })
}

fn page(request: &Request, key: &str, all: Vec<Value>) -> Response {
    let number =
        |name, default| request.query(name).map_or(default, |text: String| text.parse().unwrap());
    let (size, page): (usize, usize) = (number("per_page", 30).min(100), number("page", 1));
    let response = reply(
        200,
        json!({"total_count": all.len(), key: all.iter().skip((page - 1) * size).take(size).collect::<Vec<_>>()}),
    );
    let link = |page| {
        format!(
            "<http://{}{}&page={page}>",
            request.header("host"),
            request.target.split("&page=").next().unwrap()
        )
    };
    match page * size < all.len() {
        true => response
            .with("link", format!("{}; rel=\"first\", {}; rel=\"next\"", link(1), link(page + 1))),
        false => response,
    }
}

fn route(request: &Request, runs: &mut [Run]) -> Option<Response> {
    let steps = request.steps();
    let rest = steps.strip_prefix(&["repos", "example", "shop"])?;
    Some(match rest {
        ["actions", "runs"] => {
            assert_eq!(request.query("status").unwrap(), "waiting");
            let waiting = runs.iter().enumerate().filter(|(_, run)| run.waiting);
            page(request, "workflow_runs", waiting.map(|(id, run)| describe(id, run)).collect())
        }
        ["actions", "runs", id, part @ ..] => {
            let id = id.parse().ok()?;
            let run: &mut Run = runs.get_mut(id)?;
            match part {
                [] => reply(200, describe(id, run)),
                ["approvals"] => reply(200, json!(run.reviews)),
                ["pending_deployments"] if !is_review(request) => {
                    let entry = json!({
                        "environment": {"id": ENVIRONMENT, "name": "production"}, "wait_timer": 0, "wait_timer_started_at": null,
                        "current_user_can_approve": run.may_approve, "reviewers": [{"type": "Team", "reviewer": {"slug": "ops"}}],
                    });
                    reply(200, run.waiting.then_some(entry).into_iter().collect())
                }
                ["pending_deployments"]
                    if run.waiting
                        && run.may_approve
                        && request.body["environment_ids"] == json!([ENVIRONMENT]) =>
                {
                    run.reviews.push(review(
                        "reviewer-1",
                        text(&request.body["state"]),
                        text(&request.body["comment"]),
                    ));
                    run.waiting = false;
                    reply(200, json!([{"id": 3, "sha": HEAD}]))
                }
                _ => reply(
                    422,
                    json!({"message": "Validation Failed", "errors": "No pending deployment requests to approve or reject"}),
                ),
            }
        }
        ["deployments"] => reply(
            200,
            json!([{"id": 3, "sha": HEAD}, {"id": 2, "sha": "broken"}, {"id": 1, "sha": "base"}]),
        ),
        ["deployments", id, "statuses"] => reply(
            200,
            json!([{"state": (["success", "failure", "waiting"][id.parse::<usize>().ok()? - 1])}]),
        ),
        ["compare", range] if *range == format!("base...{HEAD}") => reply(
            200,
            json!({
                "status": "diverged", "behind_by": 2, "total_commits": 1,
                "commits": [{"sha": HEAD, "commit": {"message": "Scale down\n\nIt is quiet."}}],
                "files": [
                    {"filename": "app.yaml", "status": "modified", "patch": "@@ -1 +1 @@\n-replicas: 10\n+replicas: 1"},
                    {"filename": "é\n+x", "status": "added", "patch": "@@ -0,0 +1 @@\n+new"},
                    {"filename": "new name", "previous_filename": "old", "status": "renamed"},
                    {"filename": "logo.png", "status": "modified"},
                ],
            }),
        ),
        ["commits", HEAD, "check-runs"] => {
            let check = |name: &str, status, conclusion| json!({"name": name, "status": status, "conclusion": conclusion, "app": {"slug": "github-actions"}, "check_suite": {"id": 5}});
            let passed = (0..if runs.len() == 1 { 100 } else { 1 })
                .map(|shard| check(&format!("unit-{shard}"), "completed", Some("success")));
            let others = [
                check("lint", "completed", Some("failure")),
                check("deploy", "waiting", None),
                check("e2e", "in_progress", None),
            ];
            page(request, "check_runs", passed.chain(others).collect())
        }
        _ => return None,
    })
}

impl GitHub {
    pub fn with_runs(count: usize) -> Self {
        let runs = Arc::new(Mutex::new(vec![
            Run {
                attempt: 1,
                waiting: true,
                may_approve: true,
                reviews: Vec::new()
            };
            count
        ]));
        let shared = runs.clone();
        let server = Server::start(move |request| {
            if request.header("authorization") != format!("Bearer {TOKEN}") {
                return Some(reply(401, json!({"message": "Bad credentials"})));
            }
            assert_eq!(
                [request.header("accept"), request.header("x-github-api-version")],
                ["application/vnd.github+json", "2022-11-28"]
            );
            assert!(request.header("user-agent").starts_with("yeanay/"));
            let response = route(request, &mut shared.lock().unwrap())
                .unwrap_or(reply(404, json!({"message": "Not Found"})));
            let tag = format!(
                "W/\"{}\"",
                yeanay::model::digest::Digest::of(&[response.body.as_bytes()]).hex()
            );
            Some(match request.header("if-none-match") == tag {
                true => Response { status: 304, headers: Vec::new(), body: String::new() },
                false => response.with("etag", tag),
            })
        });
        Self { server, runs }
    }

    pub fn entry(&self, more: &str) -> String {
        entry(
            "deploys",
            "github",
            &self.server.url,
            &format!("repositories = [\"example/shop\"]\n{more}"),
        )
    }

    pub fn home(&self) -> Home {
        home_with(&self.entry(""), TOKEN)
    }

    pub fn change(&self, id: usize, change: impl FnOnce(&mut Run)) {
        change(&mut self.runs.lock().unwrap()[id]);
    }

    pub fn reviews(&self, id: usize) -> Vec<Value> {
        self.runs.lock().unwrap()[id].reviews.clone()
    }
}

#[test]
fn a_deployment_shows_its_diff_and_reported_checks_and_is_approved_once() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    let card = home.pending();
    assert_eq!(
        (text(&card["created_at"]), &card["expires_at"]),
        ("2026-12-31T09:00:00.000Z", &Value::Null)
    );
    assert_eq!(card["checks"].as_array().unwrap().len(), 102);
    home.expect_card(
        &card,
        &[
            "Deploy c0ffee1 of example/shop to production",
            "It takes back 2 commits now deployed",
            "no diff for 1 file, such as logo.png",
            "Replaces \"base\"",
            "FAILED lint (reported by GitHub app github-actions)",
            "PASSED 100 reported checks, listed below",
            "NOT RUN e2e: \"in_progress\"",
            "+ replicas: 1",
            "\"é<LF>+x\" +1 -0 created",
            "renamed from old",
            "Limits no edits",
        ],
    );
    assert!(!home.card(&card).contains("ot analysed"));
    home.edit(&card, r#"/sha="x""#).expect(2, "cannot be edited");
    home.approve(&card).expect(0, "committed").expect(0, "deploys: confirmed");
    home.approve(&card).expect(3, "no longer pending");
    assert_eq!(
        github.reviews(0),
        [review(
            "reviewer-1",
            "approved",
            &format!("Approved by reviewer-1 [yeanay {}]", text(&card["id"]))
        )]
    );
    assert!(home.list(&[]).is_empty());
}

#[test]
fn a_rejection_carries_its_reason_and_message_and_not_the_note() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    let card = home.pending();
    home.reject(&card).expect(0, "confirmed");
    let comment = format!(
        "Rejected by reviewer-1 (wrong_target): use staging [yeanay {}]",
        text(&card["id"])
    );
    assert_eq!(github.reviews(0), [review("reviewer-1", "rejected", &comment)]);
}

#[test]
fn a_reported_check_does_not_meet_one_that_policy_requires() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    home.write("policy.yaml", "actions:\n  github.deployment: {checks: [unit-0]}\n");
    home.approve(&home.pending()).expect(3, "the required check unit-0 has not run");
}

#[test]
fn every_page_is_read_and_unchanged_pages_cost_a_304() {
    let github = GitHub::with_runs(130);
    let home = github.home();
    let console = home.console(&[]);
    console.wait_for("130 pending");
    let listed_again = |page| {
        github
            .server
            .seen(|request| request.query("status").is_some() && request.query("page") == page)
            .iter()
            .any(|(_, status)| *status == 304)
    };
    eventually("a 304 for each page", || {
        (listed_again(None) && listed_again(Some("2".into()))).then_some(())
    });
    assert!(console.screen().contains("130 pending") && github.server.seen(is_review).is_empty());
}

#[test]
fn a_later_job_or_attempt_at_the_same_address_is_another_question() {
    let github = GitHub::with_runs(2);
    let home = github.home();
    let ([job], [attempt]) = (home.waiting("/0"), home.waiting("/1"));
    github.change(0, |run| run.reviews.push(review("reviewer-2", "approved", "")));
    github.change(1, |run| run.attempt = 2);
    home.approve(&job).expect(3, "decided elsewhere by reviewer-2: approved");
    home.approve(&attempt).expect(3, "its run was started again");
    assert_eq!((github.server.seen(is_review).len(), home.list(&[]).len()), (0, 2));
}

#[test]
fn a_422_is_explained_by_reading_the_run_again() {
    let github = GitHub::with_runs(2);
    let home = github.home();
    let ([overtaken], [forbidden]) = (home.waiting("/0"), home.waiting("/1"));
    let runs = github.runs.clone();
    github.server.once(is_review, move |usual| {
        runs.lock().unwrap()[0] = Run {
            attempt: 1,
            reviews: vec![review("reviewer-2", "approved", "")],
            ..Run::default()
        };
        usual()
    });
    home.reject(&overtaken)
        .expect(3, "closed_elsewhere")
        .expect(3, "decided elsewhere by reviewer-2: approved");

    let runs = github.runs.clone();
    github.server.once(is_review, move |usual| {
        runs.lock().unwrap()[1].may_approve = false;
        usual()
    });
    home.approve(&forbidden)
        .expect(3, "it answered 422: Validation Failed: No pending deployment requests");
    let read_only = home.pending();
    let console = home.console(&["review", text(&read_only["id"])]);
    console.wait_for("Cannot be decided here");
    console.press("r", "Cannot be rejected");
    assert_eq!(
        (&home.show(&read_only)["opened_at"], console.screen().contains("a Approve")),
        (&Value::Null, false)
    );
}

#[test]
fn rate_limits_are_waited_out_and_other_refusals_are_explained() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    let card = home.pending();
    for status in [403, 429] {
        github.server.once(is_review, move |_| {
            Some(reply(status, json!({"message": "slow down"})).with("retry-after", 1))
        });
    }
    home.approve(&card).expect(0, "confirmed");
    assert_eq!(
        github.server.seen(is_review).iter().map(|(_, status)| *status).collect::<Vec<_>>(),
        [429, 403, 200]
    );

    let reset = yeanay::queue::now().0 / 1000 + 600;
    github.server.once(
        |_| true,
        move |_| {
            Some(
                reply(403, json!({}))
                    .with("x-ratelimit-remaining", 0)
                    .with("x-ratelimit-reset", reset),
            )
        },
    );
    home.run(&["list"]).expect(1, "limits the rate of requests");
    github.server.once(
        |_| true,
        |_| {
            Some(reply(403, json!({"message": "Resource not accessible by personal access token"})))
        },
    );
    home.run(&["doctor"]).expect(1, "403: Resource not accessible");
    home_with(&github.entry(""), "wrong")
        .run(&["doctor"])
        .expect(1, "Bad credentials; check the secret from the variable SECRET");
    home_with(&github.entry("").replace("shop", "gone"), TOKEN)
        .run(&["list"])
        .expect(1, "example/gone does not exist");
}

#[test]
fn material_that_cannot_be_read_is_said_to_be_missing() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    for (part, status) in
        [("/compare/", 500), ("/compare/", 502), ("/compare/", 504), ("/check-runs", 403)]
    {
        github.server.once(
            move |request| request.target.contains(part),
            move |_| Some(reply(status, json!({"message": "no"}))),
        );
    }
    let console = home.console(&[]);
    console.wait_for("There is no diff");
    console.wait_for("check runs could be read");
}

#[test]
fn a_gateways_hiccup_does_not_cost_a_card_its_diff() {
    let github = GitHub::with_runs(1);
    let home = github.home();
    github
        .server
        .once(|request| request.target.contains("/compare/"), |_| Some(reply(502, json!({}))));
    assert!(home.pending()["action"]["params"]["patch"].is_string());
}
