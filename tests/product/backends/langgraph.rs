//! Against a real `langgraph dev`, with the graphs in tests/peers/langgraph.

use serde_json::{Value, json};

use super::{effects, entry, home_with, required};
use crate::support::http::{Request, Server};
use crate::support::{Home, eventually, text};

const OPTIONS: &str = r#"
answers."*" = { approve = true, reject = { no = "{reason}" } }
tools.run_sql = { type = "sql.exec", params = { query = "statement" } }
"#;

/// One API key's share of the server, reached through a proxy that can misbehave.
struct Agents {
    home: Home,
    proxy: Server,
    server: Direct,
}

#[derive(Clone)]
struct Direct {
    key: String,
}

fn is_resume(request: &Request) -> bool {
    request.method == "POST" && request.target.ends_with("/runs")
}

fn calls(calls: Value) -> Value {
    json!({"input": {"messages": [{"role": "user", "content": calls.to_string()}]}})
}

fn scale(replicas: u32) -> Value {
    json!(["scale", {"service": "api", "replicas": replicas}])
}

impl Direct {
    fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let response = Request::new(method, path, body)
            .with("x-api-key", &self.key)
            .send(&required("YEANAY_TEST_LANGGRAPH"));
        assert_eq!(response.status, 200, "{response:?}");
        response.json()
    }

    fn run(&self, thread: &str, graph: &str, mut run: Value) {
        run["assistant_id"] = graph.into();
        self.call("POST", &format!("/threads/{thread}/runs/wait"), run);
    }

    fn new_thread(&self) -> String {
        text(&self.call("POST", "/threads", json!({}))["thread_id"]).to_owned()
    }

    fn start(&self, graph: &str, run: Value) -> String {
        let thread = self.new_thread();
        self.run(&thread, graph, if run.is_null() { json!({"input": {"log": []}}) } else { run });
        thread
    }

    /// As another client would.
    fn answer(&self, proposal: &Value, answer: Value) {
        let resume = json!({text(&proposal["action"]["preconditions"]["interrupt"]): answer});
        let run = json!({"command": {"resume": resume}, "metadata": {"reviewer": "reviewer-2"}});
        self.run(text(&proposal["backend"]["place"]), text(&proposal["origin"]["agent"]), run);
    }

    fn messages(&self, thread: &str) -> String {
        self.call("GET", &format!("/threads/{thread}/state"), Value::Null)["values"]["messages"]
            .to_string()
    }
}

impl Agents {
    fn new() -> Self {
        let (proxy, key) = (
            Server::proxy(&required("YEANAY_TEST_LANGGRAPH")),
            format!("key-{:016x}", fastrand::u64(..)),
        );
        Self {
            home: home_with(&entry("agents", "langgraph", &proxy.url, OPTIONS), &key),
            proxy,
            server: Direct { key },
        }
    }

    #[track_caller]
    fn start<const N: usize>(&self, graph: &str, run: Value) -> (String, [Value; N]) {
        let thread = self.server.start(graph, run);
        let cards = self.home.waiting(&thread);
        (thread, cards)
    }

    #[track_caller]
    fn approve(&self, proposal: &Value) {
        self.home.approve(proposal).expect(0, "confirmed");
        self.home.wait_for_state(proposal, "committed");
    }

    #[track_caller]
    fn reject(&self, proposal: &Value) {
        self.home.reject(proposal).expect(0, "confirmed");
        eventually("the run end", || self.home.show(proposal)["outcome"]["why"].as_str().map(drop));
    }

    /// How many resumes were sent. Each must have the one form that avoids the server's traps.
    fn resumes(&self) -> usize {
        let sent = self.proxy.seen(is_resume);
        for (Request { body, .. }, _) in &sent {
            let keys: Vec<_> = body["command"]["resume"].as_object().unwrap().keys().collect();
            assert!(keys.len() == 1 && keys[0].len() == 32, "{body}");
            assert_eq!(body["multitask_strategy"], "reject");
            assert!(
                !body.to_string().contains("checkpoint") && !body.to_string().contains("ask ops"),
                "{body}"
            );
        }
        sent.len()
    }
}

#[test]
#[ignore = "needs LangGraph"]
fn a_batch_is_answered_once_all_its_calls_are_decided_with_the_reviewed_values() {
    let agents = Agents::new();
    let mut run = calls(json!([scale(6), ["drop_table", {"table": "orders"}], scale(9)]));
    run["context"] = json!({"region": "eu"});
    let (thread, [drop, six, nine]) = agents.start("batched", run);
    let home = &agents.home;
    home.expect_card(
        &drop,
        &[
            "call 2 of 3: the answer goes once all 3 are decided",
            "no edits",
            "no atomic digest check",
            "claims hold only within this queue",
        ],
    );
    home.edit(&drop, r#"/table="x""#).expect(2, "cannot be edited");
    home.edit(&six, r#"/replicas="three""#).expect(2, "must stay a number");
    home.edit(&six, r#"/name="drop_table""#).expect(2, "no such param");
    let three = home.edit(&six, "/replicas=3").json();
    home.approve(&three).expect(0, "once all 3 calls");
    home.reject(&drop).expect(0, "once all 3 calls");
    assert_eq!(agents.resumes(), 0);

    agents.approve(&nine);
    let mut done = effects(&thread);
    done.sort_by_key(Value::to_string);
    assert_eq!(
        done,
        [3, 9].map(|replicas| json!({"scale": "api", "replicas": replicas, "region": "eu"}))
    );
    assert!(
        agents
            .server
            .messages(&thread)
            .contains("Rejected by reviewer-1 (wrong_target): use staging")
    );
    assert_eq!((agents.resumes(), &home.show(&drop)["delivery"]), (1, &json!("confirmed")));
}

#[test]
#[ignore = "needs LangGraph"]
fn calls_that_ask_one_by_one_are_checked_against_the_tools_schema() {
    let agents = Agents::new();
    let (thread, [drop, six]) =
        agents.start("per_call", calls(json!([scale(6), ["drop_table", {"table": "orders"}]])));
    agents.home.edit(&six, "/replicas=2.5").expect(2, "integer");
    agents.approve(&agents.home.edit(&six, "/replicas=2").json());
    assert_eq!(agents.home.waiting::<1>(&thread)[0]["id"], drop["id"]);
    agents.reject(&drop);
    assert_eq!(effects(&thread), [json!({"scale": "api", "replicas": 2})]);
    assert!(agents.server.messages(&thread).contains("use staging"));
    assert_eq!(agents.resumes(), 2);
}

#[test]
#[ignore = "needs LangGraph"]
fn a_mapped_tool_gets_its_types_card_and_policy_and_keeps_its_secret() {
    let agents = Agents::new();
    let home = &agents.home;
    home.write("policy.yaml", "actions:\n  sql.exec:\n    schema: {properties: {password: {writeOnly: true}, dialect: {default: mysql}}}\n");
    let call = json!(["run_sql", {"query": "DELETE FROM carts", "password": "TESTVALUE"}]);
    let (thread, [card]) = agents.start("per_call", calls(json!([call])));
    home.expect_card(
        &card,
        &["Deletes EVERY row of carts", "tool is still \"run_sql\"", "password (masked)"],
    );
    agents.approve(&home.edit(&card, r#"/statement="DELETE FROM carts WHERE id = 7""#).json());
    assert_eq!(
        effects(&thread),
        [json!({"sql": "DELETE FROM carts WHERE id = 7", "password": "TESTVALUE"})]
    );
    assert!(!home.stored().contains("TESTVALUE") && !home.stored().contains(&agents.server.key));
}

#[test]
#[ignore = "needs LangGraph"]
fn inbox_and_plain_interrupts_get_the_answers_that_they_take() {
    let agents = Agents::new();
    let answer = |graph, decide: &dyn Fn(&Value)| {
        let (thread, [card]) = agents.start(graph, Value::Null);
        decide(&card);
        <[Value; 1]>::try_from(effects(&thread)).unwrap()[0]["answer"].clone()
    };
    let why = "Rejected by reviewer-1 (wrong_target): use staging";
    assert_eq!(
        answer("inbox", &|card| agents.approve(card)),
        json!([{"type": "accept", "args": null}])
    );
    assert_eq!(
        answer("inbox", &|card| agents.approve(&agents.home.edit(card, "/copies=2").json())),
        json!([{"type": "edit", "args": {"action": "send_email", "args": {"to": "ops@example.com", "copies": 2}}}])
    );
    assert_eq!(
        answer("inbox", &|card| agents.reject(card)),
        json!([{"type": "response", "args": format!("{why}. The tool was not run.")}])
    );
    assert_eq!(answer("nested", &|card| agents.approve(card)), true);
    assert_eq!(answer("plain", &|card| agents.reject(card)), json!({"no": why}));

    let (_, [card]) = agents.start("plain", Value::Null);
    agents.home.expect_card(
        &card,
        &["Answer \"Restart api?\"", "runs again from its start, and may work out other values"],
    );
    agents.home.write("config.toml", entry("agents", "langgraph", &agents.proxy.url, ""));
    let unmapped = agents.home.pending();
    agents.home.approve(&unmapped).expect(3, "like answers.plain");
    agents.home.reject(&unmapped).expect(3, "like answers.plain");
    assert_eq!(agents.resumes(), 5);
}

#[test]
#[ignore = "needs LangGraph"]
fn parallel_interrupts_are_answered_one_by_one_and_an_answered_one_does_not_come_back() {
    let agents = Agents::new();
    let (thread, [a, b, c]) = agents.start("parallel", Value::Null);
    agents.approve(&a);
    // A repeat by another client puts the answered interrupt back on the thread's row.
    agents.server.answer(&a, false.into());
    assert_eq!(
        agents.home.waiting::<2>(&thread).map(|card| card["id"].clone()),
        [b["id"].clone(), c["id"].clone()]
    );
    let mut racing = [&b, &c].map(|card| agents.home.start_approving(card));
    assert_eq!(racing.each_mut().map(|terminal| terminal.exit_code()), [0, 0]);
    agents.home.wait_for_state(&b, "committed");
    agents.home.wait_for_state(&c, "committed");
    let mut done = effects(&thread);
    done.sort_by_key(Value::to_string);
    assert_eq!(
        done,
        ["a?", "b?", "c?"].map(|question| json!({"question": question, "answer": true}))
    );
}

#[test]
#[ignore = "needs LangGraph"]
fn an_old_card_never_answers_the_next_question() {
    let agents = Agents::new();
    for (graph, acts) in [("two_nodes", 1), ("asks_twice", 0)] {
        let (thread, [first]) = agents.start(graph, Value::Null);
        agents.server.answer(&first, false.into());
        agents.home.approve(&first).expect(3, "decided elsewhere by reviewer-2");
        let [second] = agents.home.waiting(&thread);
        assert_eq!((text(&second["effect"]), effects(&thread).len()), ("Answer second?", acts));
        agents.approve(&second);
        assert_eq!(effects(&thread)[acts..], [json!({"question": "second?", "answer": true})]);
    }
    let (thread, [dropped]) = agents.start("batched", calls(json!([scale(6)])));
    agents.server.run(&thread, "batched", calls(json!([scale(7)])));
    agents.home.approve(&dropped).expect(3, "the thread was given new input");
    assert_eq!((agents.resumes(), effects(&thread).len()), (2, 0));
}

#[test]
#[ignore = "needs LangGraph"]
fn an_answer_that_loses_the_last_moment_race_is_reported_as_lost() {
    let agents = Agents::new();
    let (thread, [card]) = agents.start("batched", calls(json!([scale(6)])));
    let (server, seen) = (agents.server.clone(), card.clone());
    agents.proxy.once(is_resume, move |usual| {
        server.answer(&seen, json!({"decisions": [{"type": "reject"}]}));
        usual()
    });
    agents.home.approve(&card).expect(3, "decided elsewhere by reviewer-2: reject");
    assert_eq!((agents.proxy.seen(is_resume)[0].1, effects(&thread).len()), (200, 0));
}

#[test]
#[ignore = "needs LangGraph"]
fn a_lost_reply_is_found_among_the_runs_and_not_sent_again() {
    let agents = Agents::new();
    let (thread, [card]) = agents.start("asks_twice", Value::Null);
    agents.proxy.once(is_resume, |usual| usual().and(None));
    agents.approve(&card);
    assert_eq!(agents.home.waiting::<1>(&thread)[0]["effect"], "Answer second?");
    assert_eq!((agents.resumes(), effects(&thread).len()), (1, 0));
}

#[test]
#[ignore = "needs LangGraph"]
fn failed_and_paused_threads_are_shown_apart_and_never_resumed() {
    let agents = Agents::new();
    let paused = agents.server.start("breakpoint", Value::Null);
    let (thread, [card]) = agents.start("fails", Value::Null);
    agents.home.approve(&card);
    let failed = agents.home.wait_for_state(&card, "failed");
    assert!(
        text(&failed["outcome"]["why"]).contains("may have acted first: RuntimeError"),
        "{failed}"
    );

    // Another client breaks a thread with an answer of the wrong length.
    let (_, [spoilt]) = agents.start("batched", calls(json!([scale(6)])));
    agents.server.answer(&spoilt, json!({"decisions": []}));
    agents.home.approve(&spoilt).expect(3, "closed_elsewhere");
    agents.home.run(&["list"]).expect(0, "agents has 3 stuck");
    agents
        .home
        .run(&["backend", "list"])
        .expect(0, &format!("thread {thread} of fails failed"))
        .expect(0, &format!("{paused} of breakpoint is paused"));
    let console = agents.home.console(&[]);
    console.wait_for("agents ok, 3 stuck");
    console.press("b", "of fails failed");
    assert_eq!((agents.home.list(&[]).len(), agents.resumes(), effects(&thread).len()), (0, 1, 1));
}

#[test]
#[ignore = "needs LangGraph"]
fn the_console_edits_approves_and_says_when_the_server_has_confirmed() {
    let agents = Agents::new();
    let console = agents.home.console(&[]);
    console.wait_for("agents ok");
    let thread = agents.server.start("per_call", calls(json!([scale(6)])));
    console.wait_for("Call langgraph.scale");
    console
        .press("\r", "a Approve")
        .press("e", "To Save")
        .press("\r", "Done")
        .press("\x7f4\r", "→ 4");
    console.press("\t\r", "rev 2").press("a", "Approve this action").press("1", "agents has your");
    assert_eq!(
        eventually("the effect", || effects(&thread).pop()),
        json!({"scale": "api", "replicas": 4})
    );
}

#[test]
#[ignore = "needs LangGraph"]
fn twelve_hundred_waiting_threads_are_all_listed() {
    let agents = Agents::new();
    for _ in 0..1200 {
        let run = json!({"assistant_id": "plain", "input": {"log": []}});
        agents.server.call("POST", &format!("/threads/{}/runs", agents.server.new_thread()), run);
    }
    let waiting = || {
        agents
            .server
            .call("POST", "/threads/count", json!({"status": "interrupted"}))
            .as_u64()
            .unwrap()
    };
    let mut done = 0;
    while done < 1200 {
        done = eventually("more threads waiting", || Some(waiting()).filter(|now| *now > done));
    }
    let places: std::collections::HashSet<_> =
        agents.home.list(&[]).iter().map(|card| card["backend"]["place"].to_string()).collect();
    assert_eq!(places.len(), 1200);
    let requests = agents.proxy.seen(|_| true).len();
    assert_eq!(agents.home.list(&[]).len(), 1200);
    assert_eq!(
        agents.proxy.seen(|_| true).len() - requests,
        3,
        "two pages, and the failed threads"
    );
}

#[test]
#[ignore = "needs LangGraph"]
fn settings_outside_the_context_schema_are_kept_and_a_starting_checkpoint_is_not() {
    let agents = Agents::new();
    let (thread, [first]) = agents.start(
        "two_nodes",
        json!({"input": {"log": []}, "config": {"configurable": {"region": "eu"}}}),
    );
    let checkpoint = agents.server.call("GET", &format!("/threads/{thread}/state"), Value::Null)["checkpoint_id"].clone();
    let resume = json!({text(&first["action"]["preconditions"]["interrupt"]): true});
    let settings = json!({"configurable": {"region": "eu", "checkpoint_id": checkpoint}});
    agents.server.run(
        &thread,
        "two_nodes",
        json!({"command": {"resume": resume}, "config": settings}),
    );
    let [second] = agents.home.waiting(&thread);
    agents.approve(&second);
    assert_eq!(
        effects(&thread),
        ["first?", "second?"]
            .map(|question| json!({"question": question, "answer": true, "region": "eu"}))
    );
    assert_eq!(agents.resumes(), 1);
}
