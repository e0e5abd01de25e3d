//! `yeanay stats`, and the latency screen in both modes.

use serde_json::{Value, json};

use crate::audit::with_history;
use crate::call;
use crate::support::{Home, data, text};

fn example() -> String {
    std::fs::read_to_string(data("lifecycle.jsonl")).unwrap()
}

fn classes(home: &Home, records: &str) -> Value {
    home.run_with(&["stats", "--from", "-", "--json"], records).json()["classes"].clone()
}

#[test]
fn the_example_gives_the_same_figures_however_it_was_saved() {
    let home = Home::new();
    let clean = classes(&home, &example());
    let deploy = &clean[0];
    assert_eq!(
        [&deploy["class"], &deploy["total"], &deploy["denied"], &deploy["breaches"]],
        [&json!("deploy"), &json!(3), &json!(1), &json!(1)]
    );
    assert_eq!(deploy["queue_wait"], json!({"p50": 195.0, "p95": 343.5, "count": 2}));
    assert_eq!(deploy["decision_time"], json!({"p50": 60.0, "p95": 87.0, "count": 2}));
    assert_eq!(deploy["execution_time"], json!({"p50": 2.0, "p95": 2.0, "count": 1}));

    let records: Vec<Value> =
        example().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let columns: Vec<_> = records[0].as_object().unwrap().keys().cloned().collect();
    let rows = records.iter().map(|record| {
        columns
            .iter()
            .map(|column| record[column].as_str().unwrap_or_default())
            .collect::<Vec<_>>()
            .join(", ")
    });
    let csv = format!(
        "\u{feff}{}\r\n{}\r\n,,\r\n",
        columns.join(",").replace("action_class", "Action Class"),
        rows.collect::<Vec<_>>().join("\r\n\r\n")
    );
    for saved in [
        format!("\u{feff}{}\r\n", example().replace('\n', "\r\n\r\n")),
        format!("{:#}", json!(records)),
        example().replace("allow", "Approved").replace("deny", "DENY"),
        example().replace("01T10", "01 12").replace("01T11", "01 13").replace("Z\"", "+02\""),
        example().replace("2027-01-01T", "2027/01/01 ").replace("Z\"", " UTC\""),
        csv,
    ] {
        assert_eq!(classes(&home, &saved), clean, "{saved}");
    }
    assert_eq!(classes(&home, ""), json!([]));
    assert!(!home.path("data").exists());
}

#[test]
fn a_bad_record_is_named_by_its_line_and_gives_no_figures() {
    let home = Home::new();
    for (records, problem) in [
        (
            example().replace("2027-01-01T10:20:30Z", "01/02/2027 10:20"),
            "line 2: opened_at: \"01/02/2027 10:20\" is not a time",
        ),
        (example().replace("10:20:30Z", "10:20:30"), "its zone"),
        (example().replace("\"2027-01-01T10:20:30Z\"", "1798798830"), "line 2: invalid type"),
        (example().replace("expired", "maybe"), "line 3: decision: \"maybe\" is not one of"),
        (example().replace("\"action_class\": \"money\", ", ""), "line 4: action_class is missing"),
        (example().replace("\"req-3\",", "\"req-3\""), "line 3: expected"),
        ("action_class;decision\na;allow".into(), "line 1: there is no action_class column"),
        ("action_class,decision\na,allow\na,b,allow".into(), "line 3: it has 3 cells"),
        ("action_class,budget_seconds\na,-5".into(), "line 2: budget_seconds must be above"),
    ] {
        home.write("in", records);
        assert_eq!(
            home.run(&["stats", "--from", "in"]).expect(2, "in, line").expect(2, problem).stdout,
            ""
        );
    }
    home.write("in", example().replace("decided_at", "resolved_at"));
    home.run(&["stats", "--from", "in", "--check"]).expect(2, "in: no decision has decided_at");
}

#[test]
fn an_unanswered_request_shows_beside_a_good_p95_and_fails_the_check() {
    let (home, now) = (Home::new(), yeanay::queue::now());
    let ago = |seconds| (now - yeanay::model::time::Period::seconds(seconds)).to_string();
    let decided = json!({"action_class": "deploy", "presented_at": ago(60), "opened_at": ago(58), "decided_at": ago(55), "decision": "allow"});
    let quick = format!("{decided}\n").repeat(19);
    let all = format!("{quick}{}", json!({"action_class": "deploy", "presented_at": ago(7200)}));
    home.run_with(&["stats", "--from", "-", "--check"], &quick).expect(0, "ok");
    home.run_with(&["stats", "--from", "-", "--check", "--budget", "4s"], &quick)
        .expect(1, "over budget");
    let outcome = home.run_with(&["stats", "--from", "-", "--check", "--window", "1h"], &all);
    outcome
        .expect(1, "p50 5s · p95 5s · of 19")
        .expect(1, "1, the oldest for 2h")
        .expect(1, "OVER: 1 of 20 requests breached 10m");
    home.write("policy.yaml", "actions: {a: {class: deploy, budget: 3h}}");
    home.run_with(&["stats", "--from", "-", "--check"], &all).expect(0, "");
}

#[test]
fn packed_and_recent_requests_give_the_figures_of_their_own_export() {
    let home = Home::with_policy(
        "actions: {a: {mode: auto, class: c}, b: {mode: forbidden, class: c}, d: {expires_in: 1ms}}",
    );
    let many = (0..2500)
        .map(|n| json!({"action": {"type": (["a", "b", "d", "e"][n % 4]), "params": {"n": n}}}));
    let proposals =
        home.run_with(&["propose", "-", "--json"], Value::from_iter(many).to_string()).json_lines();
    home.approve(&proposals[3]).expect(0, "");
    home.run(&["reject", text(&proposals[2499]["id"]), "--reason", "wrong_target"]).expect(0, "");
    home.run(&["withdraw", text(&proposals[7]["id"])]).expect(0, "");
    let timeless = |mut classes: Value| {
        classes
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|class| drop(class["oldest_pending"].take()));
        classes
    };
    let own = timeless(home.run(&["stats", "--json"]).json()["classes"].clone());
    let counts = |class: &Value| {
        ["total", "auto", "refused", "expired", "approved", "denied", "withdrawn", "pending"]
            .map(|key| class[key].as_u64().unwrap())
    };
    assert_eq!(
        [0, 1, 2].map(|at| counts(&own[at])),
        [
            [1250, 625, 625, 0, 0, 0, 0, 0],
            [625, 0, 0, 625, 0, 0, 0, 0],
            [625, 0, 0, 0, 1, 1, 1, 622]
        ]
    );
    for format in [&[][..], &["--csv"]] {
        let records = home.run(&[&["stats", "--export"], format].concat()).expect(0, "").stdout;
        assert_eq!(timeless(classes(&home, &records)), own);
    }
    home.run(&["stats", "--check"]).expect(1, "d: over budget");
}

#[test]
fn what_happens_in_the_queue_reaches_the_findings() {
    let home = Home::with_policy("actions: {demo.call: {}, late: {grant_lasts: 1ms}}");
    let in_run =
        |n| json!({"action": {"type": "demo.call", "params": {"n": n}}, "origin": {"run": "r"}});
    for n in [1, 1, 2, 3] {
        home.run(&["reject", text(&home.propose(&in_run(n))["id"]), "--reason", "unsafe_timing"])
            .expect(0, "");
    }
    for n in 10..16 {
        let (stale, late) = (
            home.propose(&call(json!({"n": n}))),
            home.propose(&json!({"action": {"type": "late", "params": {"n": n}}})),
        );
        let console = home.console(&["review", text(&stale["id"]), "--plain"]);
        for line in ["raw", "approve", "1"] {
            console.say(line);
        }
        home.redeem(&stale, &call(json!({}))["action"]).expect(3, "stale");
        home.approve(&late);
    }
    let findings = home.run(&["stats", "--json"]).json()["findings"].clone();
    let found: Vec<_> = findings
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| format!("{} {}", text(&finding["type"]), text(&finding["finding"])))
        .collect();
    assert_eq!(
        found,
        [
            "demo.call raw_view",
            "demo.call leading_reason",
            "demo.call persists_after_rejection",
            "demo.call stale_preconditions",
            "late late_approvals"
        ]
    );
    assert_eq!(
        findings[2]["evidence"],
        "after 4 rejections, 1 proposals came back the same and 2 changed"
    );
    assert!(
        text(&findings[0]["program_version"]).starts_with("yeanay ")
            && !findings.to_string().contains("reviewer-1")
    );
}

#[test]
fn agent_text_stays_text_in_csv_and_markdown() {
    let home = Home::with_policy("actions: {demo.call: {class: '=HYPERLINK(1)|x', effect: '{n}'}}");
    let hostile = "![i](http://h) `x` <b>\n# @all\x1b[2J";
    let proposal = json!({"action": {"type": "demo.call", "target": {"system": " -2;=cmd"}, "params": {"n": hostile}}, "origin": {"run": "@SUM(A1)\n=1"}});
    home.run(&["reject", text(&home.propose(&proposal)["id"]), "--reason", "wrong_target"])
        .expect(0, "");
    for (options, guarded) in [(&["stats", "--csv"][..], 1), (&["stats", "--export", "--csv"], 3)] {
        let table = home.run(options).expect(0, "").stdout;
        let row =
            csv::Reader::from_reader(table.as_bytes()).into_records().next().unwrap().unwrap();
        assert!(
            table.lines().count() == 2
                && row.iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])),
            "{table}"
        );
        assert_eq!(row.iter().filter(|cell| cell.starts_with('\'')).count(), guarded);
    }
    let review = home.run(&["stats", "--review"]).expect(0, "").stdout;
    let mut headings = Vec::new();
    let mut events =
        pulldown_cmark::Parser::new_ext(&review, pulldown_cmark::Options::ENABLE_TABLES);
    while let Some(event) = events.next() {
        use pulldown_cmark::{Event, Tag};
        match event {
            Event::Start(Tag::Heading { .. }) => {
                headings.extend(events.next().map(|title| format!("{title:?}")))
            }
            Event::Start(Tag::Image { .. } | Tag::Link { .. })
            | Event::Html(_)
            | Event::InlineHtml(_) => panic!("{review}"),
            Event::Text(words) => {
                assert!(!words.contains("@all") && !words.contains("HYPERLINK"), "{review}")
            }
            _ => {}
        }
    }
    let sections = [
        "Approval review",
        "Classes",
        "Findings",
        "Expired",
        "Slowest",
        "Rejected",
        "Run after a long wait",
        "Emergency use",
        "Recoveries",
    ];
    assert!(
        headings.len() == sections.len()
            && headings.iter().zip(sections).all(|(heading, title)| heading.contains(title)),
        "{review}"
    );
    assert!(review.contains("rejected (wrong_target)") && review.contains("@all<ESC>"));
}

#[test]
fn the_latency_screen_leads_from_a_class_to_a_requests_timeline_in_both_modes() {
    let (home, _) = with_history();
    let console = home.console(&[]);
    console.wait_for("3 pending");
    console.press("l", "> demo.call").wait_for("1 approved · 1 rejected · 0 expired · 0 withdrawn");
    console.wait_for("Distribution of the total");
    console.press("\x1b[C", "Latency last 30d").wait_for("> demo.call");
    console.resize(40, 10);
    console.wait_for("TOTAL p95");
    console.press("\r", "The slowest requests").press("\r", "timeline").press("G", "(event ");
    console
        .press("\x1b", "The slowest requests")
        .press("\x1b", "TOTAL p95")
        .press("\x1b", "> Call");

    let lines = home.console(&["--plain"]);
    assert!(lines.say("latency").contains("1. demo.call: within budget, p95"));
    assert!(lines.say("window all").contains("Latency, all time"));
    let class = lines.say("1");
    assert!(
        ["Queue wait: p50", "Trend: p95", "Distribution: ", "5. "]
            .iter()
            .all(|phrase| class.contains(phrase)),
        "{class}"
    );
    assert!(lines.say("1").contains("Part: Timeline"));
    assert!(
        lines.say("back").contains("Class: demo.call")
            && lines.say("back").contains("by class")
            && lines.say("back").ends_with("queue>")
    );
}

#[test]
fn missing_times_do_not_make_a_class_look_well() {
    let home = Home::new();
    let row = "deploy,2026-01-01T10:00:00Z,2026-01-01T19:00:00Z,allow";
    let check = |names: &str| {
        home.run_with(
            &["stats", "--from", "-", "--check"],
            format!("action_class,{names},decision\n{row}\n"),
        )
    };
    check("created_at,decided_at").expect(1, "OVER");
    check("createdAt,decidedAt").expect(2, "check the names of its fields");
}
