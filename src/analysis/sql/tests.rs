use super::*;

fn said(text: &str, dialect: &str) -> Vec<String> {
    let analysis = analyse(text, Some(dialect));
    let findings = analysis
        .findings
        .iter()
        .chain(analysis.statements.iter().flat_map(|statement| &statement.findings));
    findings.map(|finding| format!("{:?} {}", finding.weight, finding.text)).collect()
}

#[test]
fn effects_are_found_wherever_they_stand() {
    let mut missed = Vec::new();
    for (text, expected) in [
        (
            "WITH gone AS (DELETE FROM carts RETURNING id) SELECT count(*) FROM gone",
            "Danger Deletes EVERY row of carts: there is no WHERE, inside a WITH",
        ),
        (
            "with a as (update t set n = 1 where id = 2 returning n) select * from a",
            "Warning Updates the rows of t that match its WHERE, inside a WITH",
        ),
        (
            "UPDATE t SET n = (SELECT 1 FROM u WHERE x)",
            "Danger Updates EVERY row of t: there is no WHERE",
        ),
        ("DELETE FROM t -- WHERE id = 1", "Danger Deletes EVERY row of t"),
        (
            "DELETE FROM t WHERE id = 1 OR (1 = 1)",
            "Danger Deletes EVERY row of t: its WHERE is always true",
        ),
        ("DELETE FROM s.t WHERE id = 1", "Danger Deletes the rows of s.t that match"),
        ("EXPLAIN ANALYZE DELETE FROM t", "Danger Deletes EVERY row of t"),
        (
            "SELECT ';'; nonsense here; TRUNCATE a, b CASCADE",
            "Danger Deletes EVERY row of a, b, and everything that depends",
        ),
        (
            "MERGE INTO t USING u ON t.a = u.a WHEN MATCHED THEN DELETE",
            "Danger Deletes rows of t in a MERGE",
        ),
        ("DROP TABLE t", "Danger Drops the table t"),
        ("DROP FUNCTION f", "Danger Removes an object: DROP FUNCTION"),
        ("ALTER TABLE t DROP COLUMN c", "Danger Drops the column c of t"),
        ("ALTER TABLE t ALTER COLUMN c TYPE int", "Danger Changes the type of t.c"),
        ("ALTER TABLE t ADD COLUMN c int", "Warning Likely lock on t: ACCESS EXCLUSIVE"),
        (
            "ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY (a) REFERENCES u (a)",
            "Warning Likely lock on t: SHARE ROW EXCLUSIVE",
        ),
        ("ALTER TABLE t VALIDATE CONSTRAINT k", "Warning Likely lock on t: SHARE UPDATE EXCLUSIVE"),
        (
            "ALTER TABLE t VALIDATE CONSTRAINT k, ADD COLUMN c int",
            "Warning Likely lock on t: ACCESS EXCLUSIVE",
        ),
        ("CREATE UNIQUE INDEX i ON t (a)", "Warning Likely lock on t: SHARE,"),
        (
            "CREATE INDEX CONCURRENTLY i ON t (a)",
            "Warning Likely lock on t: SHARE UPDATE EXCLUSIVE",
        ),
        ("GRANT ALL ON t TO someone", "Danger Changes who may do what"),
        ("COPY t TO PROGRAM 'sh'", "Danger Runs a program"),
        (
            "SELECT pg_terminate_backend(1)",
            "Warning Not analysed: what the function pg_terminate_backend does",
        ),
        ("SELECT * FROM purge_all()", "Warning Not analysed: what the function purge_all does"),
        ("SELECT * INTO copy FROM t", "Warning Stores its result"),
        ("DO $$ BEGIN DELETE FROM t; END $$", "Danger Not analysed"),
        ("SELECT 1 END DELETE FROM t", "Danger Not analysed"),
        ("SELECT 'open", "Danger Not analysed"),
    ] {
        let said = said(text, "PostgreSQL");
        if !said.iter().any(|finding| finding.starts_with(expected)) {
            missed.push(format!("{text}: {said:?}"));
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn each_statement_has_its_kind_and_tables() {
    let analysis = analyse(
        "WITH w AS (SELECT 1 FROM a) INSERT INTO b SELECT * FROM w JOIN c ON true; create or replace view v as select 1",
        Some("pg"),
    );
    let summary: Vec<_> = analysis
        .statements
        .iter()
        .map(|statement| (statement.kind.as_str(), listed(&statement.tables)))
        .collect();
    assert_eq!(summary[0], ("INSERT", "a, b, c".into()));
    assert_eq!(summary[1].0, "CREATE VIEW");
    assert_eq!(said("SELECT count(*) FROM t WHERE note = 'DROP TABLE t'", "postgres"), [""; 0]);
}

#[test]
fn dialects_differ() {
    assert!(
        said("SELECT 1 /*! ; DROP TABLE t */", "mysql")[0].starts_with("Danger Has a /*! comment")
    );
    assert!(
        said("ALTER TABLE t ADD c int", "mysql").concat().contains("commits any open transaction")
    );
    assert!(
        said("REPLACE INTO t VALUES (1)", "sqlite")[0]
            .starts_with("Danger Replaces existing rows of t")
    );
    assert!(said("UPDATE a JOIN b ON true SET b.n = 1", "mysql")[0].contains("EVERY row of a, b"));
    assert!(said("SELECT 1", "other")[0].contains("dialect is not given or not known"));
}

#[test]
fn deep_and_long_statements_end_in_an_answer() {
    assert_eq!(said(&format!("DELETE FROM t WHERE n = 1{}", "+1".repeat(100_000)), "pg").len(), 1);
    assert!(
        said(&format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)), "pg")[0]
            .contains("Not analysed")
    );
    assert!(said(&"SELECT 1;".repeat(LONGEST_ANALYSED), "pg")[0].contains("too long"));
}
