//! Against a real Airflow, with the DAGs in tests/peers/airflow. It runs on the newest and the oldest version.

use serde_json::{Value, json};

use super::{effects, entry, home_with, required};
use crate::support::http::{Request, Response, Server};
use crate::support::{Home, eventually, text};

const PASSWORD: &str = "test-only";

struct Pipelines {
    home: Home,
    proxy: Server,
}

fn is_response(request: &Request) -> bool {
    request.method == "PATCH"
}

fn as_admin(method: &str, path: &str, body: Value) -> Response {
    let url = required("YEANAY_TEST_AIRFLOW");
    let login =
        Request::new("POST", "/auth/token", json!({"username": "admin", "password": PASSWORD}))
            .send(&url)
            .json();
    let bearer = format!("Bearer {}", text(&login["access_token"]));
    Request::new(method, &format!("/api/v2/dags/{path}"), body)
        .with("authorization", &bearer)
        .send(&url)
}

fn task(card: &Value) -> String {
    format!(
        "{}/dagRuns/{}/taskInstances/ask",
        text(&card["origin"]["agent"]),
        text(&card["origin"]["run"])
    )
}

fn question(card: &Value) -> String {
    format!("{}/-1/hitlDetails", task(card))
}

fn answer_as_admin(card: &Value, option: &str) {
    let answer = json!({"chosen_options": [option], "params_input": {"replicas": 1, "reason": ""}});
    assert_eq!(as_admin("PATCH", &question(card), answer).status, 200);
}

/// Waits for the run to end.
fn outcome(card: &Value) -> Vec<Value> {
    let run = text(&card["origin"]["run"]);
    let path = format!("{}/dagRuns/{run}", text(&card["origin"]["agent"]));
    eventually("the run end", || {
        as_admin("GET", &path, Value::Null).json()["end_date"].as_str().map(drop)
    });
    effects(run)
}

impl Pipelines {
    fn of(user: &str) -> Self {
        let proxy = Server::proxy(&required("YEANAY_TEST_AIRFLOW"));
        let options = format!("username = {user:?}\nreason_param = \"reason\"");
        Self { home: home_with(&entry("etl", "airflow", &proxy.url, &options), PASSWORD), proxy }
    }

    #[track_caller]
    fn start<const N: usize>(&self, dags: [&str; N]) -> [Value; N] {
        let trigger = |dag| {
            // With the characters that a scheduled run's id has.
            let run = format!("run_{:08x}:00+00", fastrand::u32(..));
            let body = json!({"logical_date": null, "dag_run_id": run});
            eventually("the DAG parsed", || {
                (as_admin("POST", &format!("{dag}/dagRuns"), body.clone()).status == 200)
                    .then_some(())
            });
            run
        };
        dags.map(trigger).map(|run| {
            // Airflow 3.1 fails a task that is answered before its scheduler has seen the worker end.
            eventually("the scheduler catch up", || {
                let log = std::fs::read(required("YEANAY_TEST_LOG")).unwrap();
                let is_finished =
                    |line: &str| line.contains("TaskInstance Finished") && line.contains(&run);
                String::from_utf8_lossy(&log).lines().any(is_finished).then_some(())
            });
            self.home.waiting::<1>(&run)[0].clone()
        })
    }
}

#[test]
#[ignore = "needs Airflow"]
fn approving_editing_and_rejecting_reach_the_task_with_all_its_params() {
    let etl = Pipelines::of("reviewer");
    let ([as_is, edited, rejected], home) = (etl.start(["approval"; 3]), &etl.home);
    assert_eq!(
        as_is["created_at"].as_str().unwrap()[..19],
        text(&as_admin("GET", &question(&as_is), Value::Null).json()["created_at"])[..19]
    );
    home.expect_card(&as_is, &["Answer \"Scale api?\"", "replicas 6", "From the nightly check."]);
    home.approve(&as_is).expect(0, "Airflow recorded Approve");
    home.edit(&edited, "/replicas=11").expect(2, "maximum of 10");
    home.edit(&edited, "/extra=1").expect(2, "no such param");
    home.approve(&home.edit(&edited, "/replicas=3").json()).expect(0, "confirmed");
    home.reject(&rejected).expect(0, "Airflow recorded Reject");

    let approved = |replicas| {
        [json!({"options": ["Approve"], "params": {"replicas": replicas, "reason": ""}})]
    };
    assert_eq!(
        (outcome(&as_is), outcome(&edited), outcome(&rejected)),
        (approved(6).into(), approved(3).into(), vec![])
    );
    let stored = as_admin("GET", &question(&rejected), Value::Null).json();
    assert_eq!(
        stored["params_input"],
        json!({"replicas": 6, "reason": "Rejected by reviewer-1 (wrong_target): use staging"})
    );
    assert!(!home.stored().contains(PASSWORD));
}

#[test]
#[ignore = "needs Airflow"]
fn other_option_lists_take_only_a_choice_that_the_task_allows() {
    let etl = Pipelines::of("reviewer");
    let ([one, many], home) = (etl.start(["one_of", "many_of"]), &etl.home);
    home.expect_card(&one, &["the options are blue, green", "no reason field"]);
    home.approve(&one).expect(3, "edit it first");
    home.reject(&one).expect(3, "no Reject option");
    home.approve(&many).expect(3, "edit it first");
    for (card, choice) in [
        (&one, r#""red""#),
        (&one, r#""Blue""#),
        (&one, r#"["blue","green"]"#),
        (&many, r#"["eu","Reject"]"#),
    ] {
        home.edit(card, &format!("/chosen_options={choice}")).expect(2, "/chosen_options");
    }
    assert_eq!(etl.proxy.seen(is_response).len(), 0);
    home.approve(&home.edit(&one, r#"/chosen_options="green""#).json()).expect(0, "confirmed");
    home.approve(&home.edit(&many, r#"/chosen_options=["eu","us"]"#).json()).expect(0, "confirmed");
    assert_eq!(outcome(&one), [json!({"options": ["green"], "params": {}})]);
    assert_eq!(outcome(&many), [json!({"options": ["eu", "us"], "params": {}})]);
}

#[test]
#[ignore = "needs Airflow"]
fn a_question_that_has_ended_gets_no_answer() {
    let etl = Pipelines::of("reviewer");
    let ([answered, failed, cleared, deleted], home) = (etl.start(["approval"; 4]), &etl.home);
    answer_as_admin(&answered, "Reject");
    assert_eq!(as_admin("PATCH", &task(&failed), json!({"new_state": "failed"})).status, 200);
    let clear = json!({"dry_run": false, "only_failed": false, "dag_run_id": cleared["origin"]["run"], "task_ids": ["ask"]});
    assert_eq!(as_admin("POST", "approval/clearTaskInstances", clear).status, 200);
    let run = format!("approval/dagRuns/{}", text(&deleted["origin"]["run"]));
    assert_eq!(as_admin("PATCH", &run, json!({"state": "failed"})).status, 200);
    assert_eq!(as_admin("DELETE", &run, Value::Null).status, 204);

    home.approve(&answered).expect(3, "decided elsewhere by admin: Reject");
    home.approve(&failed).expect(3, "its task stopped waiting, and is failed");
    home.approve(&cleared).expect(3, "closed_elsewhere");
    home.approve(&deleted).expect(3, "closed_elsewhere");
    assert_eq!(etl.proxy.seen(is_response).len(), 0);
}

#[test]
#[ignore = "needs Airflow"]
fn what_airflow_stored_counts_and_not_the_status_that_it_gave() {
    let etl = Pipelines::of("reviewer");
    let ([second, overwritten, unheard], home) = (etl.start(["approval"; 3]), &etl.home);
    let card = second.clone();
    etl.proxy.once(is_response, move |usual| {
        answer_as_admin(&card, "Approve");
        usual()
    });
    home.reject(&second).expect(3, "decided elsewhere by admin: Approve");
    assert_eq!(etl.proxy.seen(is_response)[0].1, 409);

    // Of two answers at once on SQLite, both can get 200.
    let card = overwritten.clone();
    etl.proxy.once(is_response, move |_| {
        answer_as_admin(&card, "Approve");
        Some(crate::support::http::reply(200, json!({})))
    });
    home.approve(&overwritten).expect(3, "decided elsewhere by admin");

    etl.proxy.once(is_response, |usual| usual().and(None));
    home.approve(&unheard).expect(0, "confirmed");
    assert_eq!((outcome(&unheard).len(), etl.proxy.seen(is_response).len()), (1, 3));
}

#[test]
#[ignore = "needs Airflow"]
fn a_timeout_that_would_approve_is_a_warning_and_then_a_decision_made_elsewhere() {
    let etl = Pipelines::of("reviewer");
    let [soon, later] = etl.start(["soon_approves", "would_approve"]);
    etl.home.expect_card(&later, &["Warning A timeout would choose Approve with no review"]);
    let closed = etl.home.wait_for_state(&soon, "closed_elsewhere");
    assert_eq!(closed["outcome"]["why"], "decided elsewhere by timeout: Approve");
    etl.home.reject(&later).expect(0, "confirmed");
}

#[test]
#[ignore = "needs Airflow"]
fn an_account_that_may_not_answer_is_told_so() {
    let etl = Pipelines::of("viewer");
    let [card, assigned] = etl.start(["approval", "assigned"]);
    etl.home.approve(&assigned).expect(3, "takes an answer only from admin");
    etl.home.approve(&card).expect(3, "it answered 403");
    let [again] = etl.home.waiting(text(&card["origin"]["run"]));
    assert_eq!((&again["earlier"]["id"], &again["created_at"]), (&card["id"], &card["created_at"]));

    let config = |options| entry("etl", "airflow", &etl.proxy.url, options);
    home_with(&config("username = \"viewer\""), "wrong").run(&["doctor"]).expect(1, "answered 401");
    home_with(&config(""), "not-a-token").run(&["doctor"]).expect(1, "log in again");
}

#[test]
#[ignore = "needs Airflow"]
fn since_3_4_an_answer_that_is_overtaken_does_not_reach_the_tasks_next_question() {
    let etl = Pipelines::of("reviewer");
    let [first] = etl.start(["asks_twice"]);
    let (run, path) =
        (text(&first["origin"]["run"]), question(&first).replace("/ask/", "/converse/"));
    let (overtaken, told) = std::sync::mpsc::channel();
    etl.proxy.once(is_response, move |usual| {
        assert_eq!(as_admin("PATCH", &path, json!({"chosen_options": ["Approve"]})).status, 200);
        let is_second = |item: &Value| {
            item["subject"] == "Second?" && item["task_instance"]["state"] == "awaiting_input"
        };
        eventually("the next question", || {
            Some(as_admin("GET", &path, Value::Null).json()).filter(is_second)
        });
        let response = usual();
        overtaken.send(response.as_ref().unwrap().status).unwrap();
        response
    });
    assert_ne!(etl.home.approve(&first).code, 0);
    assert_eq!(told.recv().unwrap(), 409);
    assert_eq!(etl.home.waiting::<1>(run)[0]["effect"], "Answer Second?");
    assert_eq!(effects(run).len(), 0);
}
