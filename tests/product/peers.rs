//! Against other people's programs. `.ci/peers` provides them and runs these.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::checks::{POLICY, check, last_envelope};
use crate::support::{Background, Home, text};

fn run(home: &Home, program: &str, args: &[&str]) -> String {
    let mut command = home.program(program, args);
    command.env("CHECKPOINT_DISABLE", "1");
    Background::start(command).finish().expect(0, "").stdout
}

#[test]
#[ignore = "needs openssl"]
fn openssl_makes_the_keys_and_verifies_the_signature() {
    let home = Home::with_policy(POLICY);
    run(&home, "openssl", &["genpkey", "-algorithm", "ed25519", "-out", "ci.pem"]);
    run(&home, "openssl", &["pkey", "-in", "ci.pem", "-pubout", "-out", "ci.pub"]);
    let proposal = home.propose(&crate::call(json!({})));
    check(&home, &proposal, "ci.pem", "printf ok").expect(0, "passed");

    home.write("checkpoint", home.run(&["audit", "checkpoint"]).expect(0, "").stdout);
    run(&home, "openssl", &["pkey", "-in", "data/checkpoint.pem", "-pubout", "-out", "queue.pub"]);
    home.run(&["audit", "verify", "--checkpoint", "checkpoint", "--signer", "queue.pub"])
        .expect(0, "");

    let envelope = last_envelope(&home);
    let payload = BASE64_STANDARD.decode(text(&envelope["payload"])).unwrap();
    home.write(
        "message",
        [format!("DSSEv1 28 application/vnd.in-toto+json {} ", payload.len()).as_bytes(), &payload]
            .concat(),
    );
    home.write(
        "signature",
        BASE64_STANDARD.decode(text(&envelope["signatures"][0]["sig"])).unwrap(),
    );
    let verdict = run(
        &home,
        "openssl",
        &[
            "pkeyutl",
            "-verify",
            "-pubin",
            "-inkey",
            "ci.pub",
            "-rawin",
            "-in",
            "message",
            "-sigfile",
            "signature",
        ],
    );
    assert!(verdict.contains("Signature Verified Successfully"));

    let statement: Value = serde_json::from_slice(&payload).unwrap();
    home.write("output", "ok");
    assert_eq!(statement["subject"][0]["digest"]["sha256"], text(&proposal["digest"])[7..]);
    assert_eq!(
        text(&statement["predicate"]["output_digest"])[7..],
        run(&home, "openssl", &["dgst", "-sha256", "-r", "output"])[..64]
    );
}

#[test]
#[ignore = "needs OpenTofu"]
fn a_fresh_opentofu_plan_is_read_and_loses_its_secrets() {
    let home = Home::new();
    home.write("child/main.tf", "variable \"key\" { sensitive = true }\nresource \"terraform_data\" \"inner\" { input = \"x-${var.key}\" }");
    let configure = |secret: &str, rest: &str| {
        let module = format!("module \"child\" {{\n source = \"./child\"\n key = \"{secret}\"\n}}");
        let provisioner = "provisioner \"local-exec\" { command = \"true\" }";
        home.write("main.tf", format!("{module}\nresource \"terraform_data\" \"db\" {{\n triggers_replace = {}\n {provisioner}\n}}\n{rest}", secret.len()));
    };
    configure("TESTVALUE-1", "resource \"terraform_data\" \"old\" {}");
    run(&home, "tofu", &["init"]);
    run(&home, "tofu", &["apply", "-auto-approve"]);
    configure("TESTVALUE-22", "");
    run(&home, "tofu", &["plan", "-out=plan"]);
    let plan = run(&home, "tofu", &["show", "-json", "plan"]);
    assert!(plan.contains("TESTVALUE-1") && plan.contains("TESTVALUE-22"));

    let card = home.card(&home.propose(&json!({"action": {"type": "terraform.apply", "params": {"plan": serde_json::from_str::<Value>(&plan).unwrap()}}})));
    for words in [
        "destroy 1, replace 1, update 1",
        "Destroys terraform_data.old",
        "triggers_replace cannot",
        "local-exec provisioner",
        "(masked) → (masked) changed",
    ] {
        assert!(card.contains(words), "{words}\n{card}");
    }
    assert!(!home.stored().contains("TESTVALUE"));
}

#[test]
#[ignore = "needs PostgreSQL, named by YEANAY_TEST_POSTGRES"]
fn the_likely_locks_are_the_ones_that_postgresql_takes() {
    const MODES: [&str; 8] = [
        "AccessShare",
        "RowShare",
        "RowExclusive",
        "ShareUpdateExclusive",
        "Share",
        "ShareRowExclusive",
        "Exclusive",
        "AccessExclusive",
    ];
    let (home, server) = (Home::new(), std::env::var("YEANAY_TEST_POSTGRES").unwrap());
    let setup = "BEGIN; CREATE TABLE u (a int PRIMARY KEY); CREATE TABLE t (a int, b int); CREATE INDEX i ON t (a); \
                 ALTER TABLE t ADD CONSTRAINT k CHECK (a > 0) NOT VALID; COMMIT";
    run(&home, "psql", &[&server, "-c", "DROP TABLE IF EXISTS t, u", "-c", setup]);
    let oid = run(&home, "psql", &[&server, "-Atc", "SELECT 't'::regclass::oid"]);
    for statement in [
        "ALTER TABLE t ADD COLUMN c int",
        "ALTER TABLE t DROP COLUMN b",
        "ALTER TABLE t ALTER COLUMN b TYPE bigint",
        "ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u (a)",
        "ALTER TABLE t VALIDATE CONSTRAINT k",
        "ALTER TABLE t VALIDATE CONSTRAINT k, ADD COLUMN c int",
        "CREATE INDEX ON t (b)",
        "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        "DROP INDEX i",
        "DROP TABLE t",
        "LOCK TABLE t",
        "REINDEX TABLE t",
        "TRUNCATE t",
    ] {
        let held = run(
            &home,
            "psql",
            &[
                &server,
                "-qAtc",
                &format!(
                    "BEGIN; {statement}; SELECT mode FROM pg_locks WHERE relation = {oid} AND pid = pg_backend_pid(); ROLLBACK"
                ),
            ],
        );
        let strongest = MODES
            .iter()
            .rfind(|mode| held.lines().any(|line| line == format!("{mode}Lock")))
            .unwrap();
        let analysis = yeanay::analysis::sql::analyse(statement, Some("postgresql"));
        let said: String = analysis.statements[0]
            .findings
            .iter()
            .map(|finding| finding.text.replace(' ', ""))
            .collect();
        assert!(
            said.contains(&format!(":{},which", strongest.to_uppercase())),
            "{statement} takes {strongest}: {said}"
        );
    }
}

#[test]
#[ignore = "needs age"]
fn age_opens_a_sealed_export_into_the_clear_one() {
    let (home, _) = crate::audit::with_history();
    run(&home, "age-keygen", &["-o", "key.txt"]);
    let recipient = run(&home, "age-keygen", &["-y", "key.txt"]);
    let sealed = home.run(&["audit", "export", "--seal", &recipient]).json_lines();
    home.write("message", BASE64_STANDARD.decode(text(&sealed.last().unwrap()["age"])).unwrap());
    assert_eq!(
        run(&home, "age", &["-d", "-i", "key.txt", "message"]),
        home.run(&["audit", "export"]).stdout
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn percentiles_are_those_of_percentile_cont() {
    let (home, mut random) = (Home::new(), fastrand::Rng::with_seed(95));
    let mut records = String::from(
        "action_class,decision,created_at,presented_at,opened_at,decided_at,executed_at\n",
    );
    for (class, size) in [
        ("none decided", 9),
        ("single", 1),
        ("pair", 2),
        ("twenty", 20),
        ("twenty-one", 21),
        ("large", 5000),
    ] {
        for _ in 0..size {
            let is_rough = size > 21;
            let decision = if class == "none decided" {
                "expired"
            } else {
                ["allow", "deny", "expired", "auto"][random.usize(..if is_rough { 4 } else { 2 })]
            };
            let mut time = 1_798_000_000_000_000 + random.i64(..1 << 40).rem_euclid(1 << 40);
            let times = [(); 5].map(|()| {
                time += [
                    0,
                    random.i64(0..900_000_000),
                    random.i64(0..9_000_000),
                    -random.i64(1..5_000_000),
                ][random.usize(..if is_rough { 4 } else { 3 })];
                let zone = chrono::FixedOffset::east_opt(random.i32(-24..24) * 1800).unwrap();
                let written = chrono::DateTime::from_timestamp_micros(time)
                    .unwrap()
                    .with_timezone(&zone)
                    .to_rfc3339();
                if is_rough && random.u8(..10) == 0 { String::new() } else { written }
            });
            records += &format!("{class},{decision},{}\n", times.join(","));
        }
    }
    home.write("records.csv", records);
    let by_person = "decision IN ('allow', 'deny')";
    let spans = [
        ("presentation_delay", "presented_at - created_at", "decision <> 'auto'"),
        ("queue_wait", "opened_at - presented_at", by_person),
        ("decision_time", "decided_at - opened_at", by_person),
        ("execution_time", "executed_at - decided_at", by_person),
        ("total_time", "decided_at - presented_at", by_person),
    ];
    let figures = spans.map(|(name, span, which)| {
        let filter = format!("FILTER (WHERE {which} AND {span} >= '0')");
        let percentile = |share| format!("percentile_cont({share}) WITHIN GROUP (ORDER BY extract(epoch FROM {span})::float8) {filter}");
        format!("json_build_object('p50', {}, 'p95', {}, 'count', count(*) {filter}) AS {name}", percentile(0.5), percentile(0.95))
    });
    let backwards = spans.map(|(_, span, _)| format!("{span} < '0'")).join(" OR ");
    let script = format!(
        "CREATE TEMP TABLE r (class text, decision text, created_at timestamptz, presented_at timestamptz, opened_at timestamptz, decided_at timestamptz, executed_at timestamptz);\n\
         \\copy r FROM records.csv CSV HEADER\n\
         SELECT json_agg(c ORDER BY class COLLATE \"C\") FROM (SELECT class, count(*) FILTER (WHERE {backwards}) AS backwards, {} FROM r GROUP BY class) c;",
        figures.join(", ")
    );
    home.write("script.sql", script);
    let database = std::env::var("YEANAY_TEST_POSTGRES").unwrap();
    let theirs: Vec<Value> = serde_json::from_str(&run(
        &home,
        "psql",
        &["-qAt", "-v", "ON_ERROR_STOP=1", "-f", "script.sql", &database],
    ))
    .unwrap();
    let ours = home.run(&["stats", "--from", "records.csv", "--json"]).json()["classes"].clone();
    assert!(
        theirs.len() == 6
            && ours.as_array().unwrap().len() == 6
            && ours[0]["backwards"].as_u64() > Some(1000)
    );
    for (ours, theirs) in ours.as_array().unwrap().iter().zip(&theirs) {
        assert_eq!([&ours["class"], &ours["backwards"]], [&theirs["class"], &theirs["backwards"]]);
        for (span, figure) in
            spans.iter().flat_map(|(span, ..)| ["p50", "p95", "count"].map(|figure| (span, figure)))
        {
            let [a, b] = [ours, theirs].map(|class| class[span][figure].as_f64());
            assert!(
                a.zip(b).map_or(a == b, |(a, b)| (a - b).abs() < 1e-9),
                "{} {span} {figure}: {a:?} and {b:?}",
                ours["class"]
            );
        }
    }
}
