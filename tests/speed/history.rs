//! A million requests and a million events.

use serde_json::{Value, json};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{Connection as _, Executor as _};

use crate::measure::*;
use crate::support::Home;

const MILLION: usize = 1_000_000;

fn shell(home: &Home, script: &str) -> (String, f64) {
    timed(home.program("sh", &["-c", script, crate::support::binary().to_str().unwrap()]))
}

fn refund(n: usize, action_type: &str) -> String {
    let action = json!({"type": action_type, "target": {"system": "orders", "ids": [n]}, "params": {"order": n.to_string(), "amount": n % 900}});
    format!("{}\n", json!({"action": action, "origin": {"agent": format!("agent-{}", n % 40)}}))
}

/// Nobody can decide a million cards for a benchmark, so eight real ones are copied with other times.
pub fn copy_decided_requests(home: &Home) {
    for class in 0..8 {
        let proposal = home
            .run_with(&["propose", "-", "--json"], refund(class, &format!("class-{class}")))
            .json();
        home.approve(&proposal).expect(0, "");
    }
    let time = |after: &str| {
        format!("strftime('%Y-%m-%dT%H:%M:%fZ', (start + {after}) / 1000.0, 'unixepoch')")
    };
    let copy = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 9 UNION ALL SELECT n + 1 FROM numbers WHERE n < {MILLION}), \
         spans AS MATERIALIZED (SELECT n, 1 + abs(random()) % 8 AS model, 1767225600000 + n * 30000 AS start, abs(random()) % 700 * (abs(random()) % 900) AS wait, \
                   abs(random()) % 300 * (abs(random()) % 400) AS reading, abs(random()) % 9000 AS running FROM numbers) \
         INSERT INTO proposals (seq, id, pending, place, created_at, revision, purged, summary, record) \
         SELECT n, printf('%012d', n), 0, n, start, 1, 0, summary, CAST(json_set(CAST(record AS TEXT), '$.id', printf('%012d', n), \
                '$.state', 'committed', '$.lapses_at', NULL, '$.created_at', {0}, '$.presented_at', {0}, '$.opened_at', {1}, '$.decided_at', {2}, '$.executed_at', {3}) AS BLOB) \
         FROM spans CROSS JOIN proposals ON seq = model; UPDATE head SET proposals = {MILLION}",
        time("0"),
        time("wait"),
        time("wait + reading"),
        time("wait + reading + running"),
    );
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let options = SqliteConnectOptions::new().filename(home.path("data/queue.db"));
        let mut connection = SqliteConnection::connect_with(&options).await.unwrap();
        connection.execute(sqlx::AssertSqlSafe(copy)).await.unwrap();
        connection.close().await.unwrap();
    });
    // Enough events for the queue to pack the copies, and then almost as many that it has not packed.
    for _ in 0..2 {
        home.run_with(
            &["propose", "-"],
            (0..500).map(|n| refund(n, "class-0")).collect::<String>(),
        )
        .expect(0, "");
    }
}

pub fn statistics() {
    let home = Home::new();
    copy_decided_requests(&home);
    report(
        "`stats --export --csv`, 1,000,000 requests",
        "ms",
        shell(&home, "\"$0\" stats --export --csv > requests.csv").1,
        None,
    );
    let psql =
        |sql: &str| {
            timed(home.program(
                "psql",
                &["-qAt", "-c", sql, &std::env::var("YEANAY_TEST_POSTGRES").unwrap()],
            ))
        };
    let columns = "id text, run text, class text, target text, created timestamptz, presented timestamptz, opened timestamptz, decided timestamptz, \
                   decision text, executed timestamptz, outcome text, type text, program text, budget text, reason text, marks text";
    psql(&format!("CREATE TABLE raw ({columns})"));
    psql(
        "\\copy raw FROM requests.csv (FORMAT csv, HEADER, FORCE_NULL (opened, decided, executed))",
    );
    // With the intervals already worked out, which is the best case for PostgreSQL.
    let spans = [
        ("queue_wait", "opened - presented"),
        ("decision_time", "decided - opened"),
        ("execution_time", "executed - decided"),
    ];
    let seconds = spans
        .map(|(name, span)| format!("extract(epoch FROM {span})::float8 AS {name}"))
        .join(", ");
    psql(&format!(
        "CREATE TABLE requests AS SELECT class, {seconds} FROM raw WHERE decision = 'allow'"
    ));
    psql("VACUUM ANALYZE requests");
    psql("CHECKPOINT");
    let percentiles = spans
        .map(|(name, _)| {
            format!("percentile_cont(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY {name}) AS {name}")
        })
        .join(", ");
    let query = format!(
        "SELECT json_agg(c ORDER BY class) FROM (SELECT class, {percentiles} FROM requests GROUP BY class) c"
    );

    let stats = |options: &[&str]| timed(home.command(&[&["stats"], options].concat()));
    let [ours, theirs]: [Value; 2] =
        [stats(&["--json"]).0, psql(&query).0].map(|text| serde_json::from_str(&text).unwrap());
    for (class, (span, _)) in (0..8).flat_map(|class| spans.map(|span| (class, span))) {
        for (at, percentile) in ["p50", "p95"].into_iter().enumerate() {
            assert!(
                (ours["classes"][class][span][percentile].as_f64().unwrap()
                    - theirs[class][span][at].as_f64().unwrap())
                .abs()
                    < 1e-6
            );
        }
    }
    let peer = ("PostgreSQL's `percentile_cont`", median(5, || psql(&query).1));
    report(
        "`stats --json`, 1,000,000 stored requests",
        "ms",
        median(RUNS, || stats(&["--json"]).1),
        Some(peer),
    );
    report(
        "`stats --review` of all of them",
        "ms",
        median(RUNS, || stats(&["--review", "--window", "3000d"]).1),
        None,
    );
    report(
        "`stats --from`, 1,000,000 records in CSV",
        "ms",
        median(3, || stats(&["--from", "requests.csv", "--json"]).1),
        None,
    );
    let screen = median(RUNS, || {
        let console = launch(&home, "\"$0\"");
        console.wait_for("pending");
        ms(std::time::Instant::now(), console.send("l").wait_for("> class-0"))
    });
    report("The key for the latency screen to its last week, 1,000,000 stored", "ms", screen, None);
}

pub fn verification() {
    let home = Home::with_policy("actions: {payment.refund: {mode: auto, grant_lasts: 1d}}");
    home.write(
        "in.jsonl",
        (0..MILLION / 2).map(|n| refund(n, "payment.refund")).collect::<String>(),
    );
    let id = shell(&home, "\"$0\" propose in.jsonl | tail -n 1").0[..12].to_owned();
    report(
        "`audit export`, 1,000,000 events",
        "ms",
        shell(&home, "\"$0\" audit export > export.jsonl").1,
        None,
    );
    shell(&home, "sync");
    let verify = || timed(home.command(&["audit", "verify", "export.jsonl"]));
    assert!(verify().0.contains("1,000,000 events"));
    let floor =
        median(7, || timed(home.program("openssl", &["dgst", "-sha256", "export.jsonl"])).1);
    let size = home.path("export.jsonl").metadata().unwrap().len() / 1_000_000;
    report(
        &format!("`audit verify` of that export, {size} MB"),
        "ms",
        median(7, || verify().1),
        Some(("`openssl dgst -sha256`", floor)),
    );
    report(
        "`audit verify` of the store itself",
        "ms",
        timed(home.command(&["audit", "verify"])).1,
        None,
    );
    report(
        "`audit show`, 1,000,000 events",
        "ms",
        median(RUNS, || timed(home.command(&["audit", "show", &id])).1),
        None,
    );
    home.run(&["withdraw", &id]).expect(0, "");
    report(
        "`audit purge` of one proposal, 1,000,000 events",
        "ms",
        timed(home.command(&["audit", "purge", &id])).1,
        None,
    );
}
