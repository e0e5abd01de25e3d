//! What SQL statements do, as far as their syntax shows.

mod effects;
mod locks;

use std::collections::BTreeSet;

use sqlparser::dialect::{self, Dialect, GenericDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{Finding, LONGEST_ANALYSED, Weight, listed};

#[derive(Debug, Default)]
pub struct Analysis {
    pub statements: Vec<Statement>,
    /// About the text as a whole.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default)]
pub struct Statement {
    /// Such as `SELECT` or `ALTER TABLE`.
    pub kind: String,
    pub analysed: bool,
    pub tables: BTreeSet<String>,
    /// What it changes, in a few words each, wherever in the statement that stands.
    pub writes: Vec<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Engine {
    Postgres,
    MySql,
    Sqlite,
    Other,
}

pub fn analyse(text: &str, dialect: Option<&str>) -> Analysis {
    // `1 + 1 + …` is a tree as deep as it is long, and dropping it recurses.
    const STACK_FOR_EACH_BYTE: usize = 256;
    let thread =
        std::thread::Builder::new().stack_size((8 << 20) + text.len() * STACK_FOR_EACH_BYTE);
    let analysis = (text.len() <= LONGEST_ANALYSED).then(|| {
        std::thread::scope(|scope| {
            thread.spawn_scoped(scope, || read(text, dialect)).ok()?.join().ok()
        })
    });
    analysis.flatten().unwrap_or_else(|| unread("the text is too long"))
}

fn unread(why: impl std::fmt::Display) -> Analysis {
    Analysis {
        statements: Vec::new(),
        findings: vec![Finding::new(
            Weight::Danger,
            format!("Not analysed, so it may do anything: {why}"),
        )],
    }
}

fn read(text: &str, dialect: Option<&str>) -> Analysis {
    let name = dialect.unwrap_or_default().trim().to_ascii_lowercase();
    let (engine, name) = match name.as_str() {
        "postgresql" | "postgres" | "pg" => (Engine::Postgres, "postgresql"),
        "mysql" | "mariadb" => (Engine::MySql, "mysql"),
        "sqlite" | "sqlite3" => (Engine::Sqlite, "sqlite"),
        other => (Engine::Other, other),
    };
    let mut analysis = Analysis::default();
    let dialect = dialect::dialect_from_str(name).unwrap_or_else(|| {
        analysis.findings.push(Finding::new(
            Weight::Warning,
            "The dialect is not given or not known, so quotes and comments may be misread",
        ));
        Box::new(GenericDialect)
    });
    if engine != Engine::Postgres && (text.contains("/*!") || text.contains("/*M!")) {
        analysis.findings.push(Finding::new(
            Weight::Danger,
            "Has a /*! comment, which MySQL and MariaDB run as code",
        ));
    }
    let tokens = match Tokenizer::new(&*dialect, text).tokenize_with_location() {
        Ok(tokens) => tokens,
        Err(error) => return unread(super::clip(&error.to_string(), 120)),
    };
    // One at a time, so that a statement that cannot be read does not hide the others.
    let pieces = tokens.split(|token| token.token == Token::SemiColon);
    let pieces = pieces
        .filter(|piece| piece.iter().any(|token| !matches!(token.token, Token::Whitespace(_))));
    analysis.statements = pieces.flat_map(|piece| statements(piece, &*dialect, engine)).collect();
    analysis
}

fn statements(tokens: &[TokenWithSpan], dialect: &dyn Dialect, engine: Engine) -> Vec<Statement> {
    let words: Vec<_> = tokens
        .iter()
        .filter_map(|token| match &token.token {
            Token::Word(word) if word.quote_style.is_none() => {
                Some(word.value.to_ascii_uppercase())
            }
            _ => None,
        })
        .collect();
    let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens.to_vec());
    match parser.parse_statements() {
        // The parser stops quietly at an `END` that it did not expect.
        Ok(parsed) if parser.peek_token_ref().token == Token::EOF && !parsed.is_empty() => {
            parsed.iter().map(|parsed| effects::of(parsed, &words, engine)).collect()
        }
        _ => {
            let destructive: BTreeSet<_> = words
                .iter()
                .filter(|word| {
                    ["DELETE", "DROP", "TRUNCATE", "UPDATE", "ALTER", "GRANT"]
                        .contains(&word.as_str())
                })
                .collect();
            let mentions = if destructive.is_empty() {
                String::new()
            } else {
                format!(", and mentions {}", listed(destructive))
            };
            let kind = kind(&words);
            let finding = Finding::new(
                Weight::Danger,
                format!(
                    "Not analysed, so it may do anything: a statement that starts with {kind}{mentions}"
                ),
            );
            vec![Statement {
                findings: [finding]
                    .into_iter()
                    .chain(locks::likely(&words, engine, "what it names"))
                    .collect(),
                kind,
                ..Statement::default()
            }]
        }
    }
}

/// The leading keyword, and for a definition what it defines.
fn kind(words: &[String]) -> String {
    const QUALIFIERS: [&str; 8] =
        ["OR", "REPLACE", "UNIQUE", "TEMP", "TEMPORARY", "UNLOGGED", "GLOBAL", "MATERIALIZED"];
    let kind = match words {
        [verb, rest @ ..] if ["CREATE", "ALTER", "DROP"].contains(&verb.as_str()) => {
            format!(
                "{verb} {}",
                rest.iter()
                    .find(|word| !QUALIFIERS.contains(&word.as_str()))
                    .map_or("", String::as_str)
            )
        }
        [verb, ..] => verb.clone(),
        [] => "no keyword".into(),
    };
    super::clip(&kind, 30)
}

#[cfg(test)]
mod tests;
