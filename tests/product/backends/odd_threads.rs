//! LangGraph states that the current server does not produce on request, from a double.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{TOKEN, entry, home_with};
use crate::support::http::{Request, Response, Server, reply};
use crate::support::{Home, text};

const ID: &str = "53f1f5676349dece40068d613920a549";

/// One interrupted thread, whose tasks are given as JSON text.
struct Thread {
    server: Server,
    tasks: Arc<Mutex<String>>,
    home: Home,
}

fn task(id: &str, value: &str, result: &str) -> String {
    format!(
        r#"{{"name": "ask", "interrupts": [{{"id": "{id}", "value": {value}}}], "result": {result}, "error": null}}"#
    )
}

fn is_resume(request: &Request) -> bool {
    request.method == "POST" && request.target.ends_with("/runs")
}

impl Thread {
    fn with(tasks: &[String]) -> Self {
        let tasks = Arc::new(Mutex::new(tasks.join(",")));
        let shared = tasks.clone();
        let server = Server::start(move |request| {
            let tasks = shared.lock().unwrap();
            let row = json!({"thread_id": "t1", "status": "interrupted", "updated_at": *tasks, "interrupts": {"task": []}});
            let state = format!(
                r#"{{"values": {{"n": 1e999}}, "tasks": [{tasks}], "metadata": {{"graph_id": "g", "run_id": "r1"}}}}"#
            );
            Some(match request.steps()[1..] {
                ["search"] => reply(
                    200,
                    (request.body["status"] == "interrupted").then_some(row).into_iter().collect(),
                ),
                ["t1"] => reply(200, row),
                ["t1", "state"] => Response { body: state, ..reply(200, Value::Null) },
                _ => reply(200, json!([])),
            })
        });
        let answers = "answers.g = { approve = true, reject = false }\ntools.sql = { type = \"sql.exec\", params = { query = \"statement\" } }";
        Self {
            home: home_with(&entry("agents", "langgraph", &server.url, answers), TOKEN),
            server,
            tasks,
        }
    }
}

#[test]
fn two_items_with_one_id_are_both_shown_and_no_answer_reaches_them() {
    let thread = Thread::with(&[task(ID, "\"drop a\"", "null"), task(ID, "\"drop b\"", "null")]);
    for card in thread.home.waiting::<2>("t1") {
        thread.home.approve(&card).expect(3, "one answer would reach both");
        thread.home.reject(&card).expect(3, "one answer would reach both");
    }
    assert!(thread.server.seen(is_resume).is_empty());
}

#[test]
fn a_twin_that_appears_after_the_review_stops_the_answer() {
    let thread = Thread::with(&[task(ID, "\"drop a\"", "null")]);
    let card = thread.home.pending();
    *thread.tasks.lock().unwrap() += &format!(",{}", task(ID, "\"drop b\"", "null"));
    thread.home.approve(&card).expect(3, "not delivered");
    assert!(thread.server.seen(is_resume).is_empty());
}

#[test]
fn another_question_under_the_same_id_needs_its_own_decision() {
    let thread = Thread::with(&[
        task(ID, r#"{"table": "a"}"#, "null"),
        task(&ID.replace('5', "6"), "\"answered\"", "{}"),
    ]);
    let first = thread.home.pending();
    *thread.tasks.lock().unwrap() = task(ID, r#"{"table": "b"}"#, "null");
    let second = thread.home.pending();
    assert_eq!(
        (&thread.home.show(&first)["state"], &second["earlier"]["relation"]),
        (&json!("withdrawn"), &json!("replaces"))
    );
    thread.home.expect_card(&second, &["table \"a\" → \"b\""]);

    *thread.tasks.lock().unwrap() = task(ID, r#"{"table": "c"}"#, "null");
    thread.home.approve(&second).expect(3, "stale").expect(3, "the item changed in agents");
    assert_eq!(
        (&thread.home.pending()["action"]["params"], thread.server.seen(is_resume).len()),
        (&json!({"table": "c"}), 0)
    );
}

#[test]
fn what_cannot_be_shown_or_named_exactly_cannot_be_approved() {
    let clash = r#"[{"action_request": {"action": "sql", "args": {"query": "DROP TABLE a", "statement": "SELECT 1"}}, "config": {"allow_accept": true}}]"#;
    for (id, value, why) in [
        (ID, r#"{"id": 123456789012345678901234567890}"#, "would lose digits"),
        (ID, r#"{"a": 1, "a": 2}"#, "appears twice"),
        ("placeholder-id", "1", "no id that an answer could name"),
        (ID, r#"{"actionRequests": []}"#, "a form that is not known here"),
        (ID, clash, "which config.toml uses for another"),
    ] {
        let thread = Thread::with(&[task(id, value, "null")]);
        assert!(text(&thread.home.pending()["blocker"]).contains(why), "{value}");
    }
    let thread = Thread::with(&[task(ID, r#"{"$masked": "x"}"#, "null")]);
    thread.home.run(&["backend", "list"]).expect(0, "t1 cannot be shown");
}
