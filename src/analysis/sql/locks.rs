//! The locks that a statement is likely to take, going by its keywords.

use super::{Engine, kind};
use crate::analysis::{Finding, Weight};

pub(super) fn likely(words: &[String], engine: Engine, objects: &str) -> Option<Finding> {
    let kind = kind(words);
    let changes_schema = ["CREATE ", "ALTER ", "DROP ", "TRUNCATE", "RENAME"]
        .iter()
        .any(|verb| kind.starts_with(verb));
    let text = match engine {
        Engine::Postgres => {
            let (mode, blocks) = postgres(&kind, words)?;
            format!("Likely lock on {objects}: {mode}, which {blocks}")
        }
        _ if !changes_schema => return None,
        Engine::MySql => format!(
            "Likely lock on {objects}: a metadata lock. It also commits any open transaction"
        ),
        Engine::Sqlite => "Likely lock: the whole database, against other writers".into(),
        Engine::Other => "Changes the schema; its locks are not known for this dialect".into(),
    };
    Some(Finding::new(Weight::Warning, text))
}

fn postgres(kind: &str, words: &[String]) -> Option<(&'static str, &'static str)> {
    const ALL: (&str, &str) = ("ACCESS EXCLUSIVE", "blocks reads and writes");
    const WRITES: (&str, &str) = ("SHARE ROW EXCLUSIVE", "blocks writes");
    const LIGHT: (&str, &str) = ("SHARE UPDATE EXCLUSIVE", "lets reads and writes go on");
    let count = |word: &str| words.iter().filter(|known| *known == word).count();
    let has = |word: &str| count(word) > 0;
    // With several actions in one ALTER TABLE the strongest lock wins, so only a lone one is excused.
    let actions: usize =
        ["ADD", "DROP", "ALTER", "VALIDATE", "RENAME", "OWNER", "ENABLE", "DISABLE", "SET"]
            .into_iter()
            .map(count)
            .sum();
    Some(match kind {
        "CREATE INDEX" | "DROP INDEX" | "REINDEX" if has("CONCURRENTLY") => LIGHT,
        "CREATE INDEX" | "REINDEX" => ("SHARE", "blocks writes"),
        "ALTER TABLE" if actions == 2 && has("VALIDATE") => LIGHT,
        "ALTER TABLE" if actions == 2 && has("FOREIGN") => WRITES,
        "CREATE TRIGGER" => WRITES,
        "REFRESH" if has("CONCURRENTLY") => ("EXCLUSIVE", "blocks writes"),
        "VACUUM" if !has("FULL") => LIGHT,
        "LOCK" if has("MODE") => ("the mode that it names", "is held until the transaction ends"),
        "ALTER TABLE" | "DROP TABLE" | "DROP INDEX" | "DROP VIEW" | "DROP TRIGGER" | "TRUNCATE"
        | "VACUUM" | "CLUSTER" | "REFRESH" | "LOCK" => ALL,
        _ => return None,
    })
}
