//! `sql.exec`: statements for a database.

use super::{Facts, Passage, Reading, place, write_notes};
use crate::analysis::listed;
use crate::analysis::sql::{self, Analysis, Statement};
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, grouped, name};
use crate::card::values::inline;
use crate::model::action::Action;
use crate::model::detail::Detail;
use crate::model::kind::Kind;

const STATEMENTS_IN_SUMMARY: usize = 6;

pub struct Sql<'a> {
    action: &'a Action,
    passage: Passage<'a>,
    analysis: Analysis,
}

impl<'a> Sql<'a> {
    pub fn new(action: &'a Action) -> Self {
        let text = action.params()["statement"].as_str().unwrap_or_default();
        let analysis = sql::analyse(text, action.params()["dialect"].as_str());
        Self { action, passage: Passage { label: "SQL", text, language: "sql" }, analysis }
    }

    fn findings(&self) -> impl Iterator<Item = &crate::analysis::Finding> {
        self.analysis
            .findings
            .iter()
            .chain(self.analysis.statements.iter().flat_map(|statement| &statement.findings))
    }

    fn write_statements(&self, body: &mut Document, role: Role) {
        for (number, Statement { kind, analysed, tables, writes, .. }) in
            (1..).zip(&self.analysis.statements)
        {
            let mut line = Text::new(Tone::Quiet, format!("{number}. ")).with(Tone::Strong, kind);
            if !tables.is_empty() {
                line = line.plain(format!(
                    " on {}",
                    tables.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
                ));
            }
            let others: Vec<_> =
                writes.iter().filter(|write| !write.starts_with(kind.as_str())).collect();
            if !others.is_empty() {
                line = line.with(Tone::Warning, format!(", with {}", listed(others)));
            }
            body.push(
                role,
                line.with(Tone::Warning, if *analysed { "" } else { " (not analysed)" }),
            );
        }
    }
}

impl Reading for Sql<'_> {
    fn kind(&self) -> Kind {
        Kind::Sql
    }

    /// Led by what is written, not by the first keyword, which can be a harmless `SELECT`.
    fn effect(&self) -> String {
        let statements = &self.analysis.statements;
        let writes: Vec<_> = statements.iter().flat_map(|statement| &statement.writes).collect();
        let place = place("in", self.action);
        let understood =
            !statements.is_empty() && statements.iter().all(|statement| statement.analysed);
        match (&writes[..], &statements[..]) {
            _ if !understood => format!("Run SQL that was not fully analysed{place}"),
            ([], [only]) if !only.tables.is_empty() => {
                format!("Run {} on {}{place}", only.kind, listed(&only.tables))
            }
            ([], _) => {
                format!("Run {}{place}", listed(statements.iter().map(|statement| &statement.kind)))
            }
            ([_] | [_, _] | [_, _, _], _) => format!("Run {}{place}", listed(writes)),
            _ => format!(
                "Run {} with {}{place}",
                count(statements.len(), "SQL statement"),
                count(writes.len(), "write")
            ),
        }
    }

    fn facts(&self, _: &[String], facts: &mut Facts) {
        facts.add(self.findings());
        if self
            .analysis
            .statements
            .iter()
            .rev()
            .skip(1)
            .any(|statement| matches!(&*statement.kind, "COMMIT" | "END" | "ROLLBACK"))
        {
            facts.warn("Ends a transaction part-way, so it is not all or nothing");
        }
    }

    fn summary(&self, detail: &Detail, body: &mut Document) {
        let params = self.action.params();
        self.passage.summary(body);
        let statements = self.analysis.statements.len();
        body.label("Statements");
        match statements {
            1..=STATEMENTS_IN_SUMMARY => self.write_statements(body, Role::Field),
            0 => body.field(Text::new(Tone::Quiet, "(none found)")),
            _ => body.field(format!("{}, each listed below", grouped(statements))),
        }
        write_notes(body, self.findings());
        let database = self
            .action
            .system()
            .map_or(Text::new(Tone::Quiet, "(not given)"), |system| name(system).into());
        body.label("Database")
            .field(database.plain(", dialect ").then(inline(params.get("dialect"))));
        body.label("Transaction").field(inline(params.get("transaction")));
        // Never guessed, and never taken from the agent.
        body.label("Rows");
        let estimates: Vec<_> = detail
            .checks
            .iter()
            .filter_map(|check| Some((check, check.report.as_ref()?.findings.rows?)))
            .collect();
        for (check, rows) in &estimates {
            body.field(
                Text::from(format!("about {}", grouped(*rows as usize)))
                    .quiet(format!(" (from the check {})", name(&check.name))),
            );
        }
        if estimates.is_empty() {
            body.field(Text::new(Tone::Quiet, "(no check gave an estimate)"));
        }
    }

    fn details(&self, _: &Detail, body: &mut Document) {
        if self.analysis.statements.len() > STATEMENTS_IN_SUMMARY {
            body.heading(Text::new(Tone::Heading, "Statements"));
            self.write_statements(body, Role::Item);
        }
        self.passage.details(body);
    }
}
