//! Walks a whole statement, because a write can stand inside a query.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, AlterColumnOperation, AlterTableOperation, BinaryOperator, CopyTarget, Expr, FromTable,
    MergeAction, ObjectName, Query, SetExpr, Statement as Sql, TableFactor, Value, Visit as _,
    Visitor,
};

use super::{Engine, Statement, kind, locks};
use crate::analysis::{Finding, Weight, clip, listed};

/// Functions known to change nothing. Any other could, even in a `SELECT`.
const PURE: [&str; 22] = [
    "abs",
    "array_agg",
    "avg",
    "coalesce",
    "concat",
    "count",
    "current_date",
    "current_timestamp",
    "date",
    "date_trunc",
    "greatest",
    "least",
    "length",
    "lower",
    "max",
    "min",
    "now",
    "nullif",
    "round",
    "row_number",
    "sum",
    "upper",
];

#[derive(Default)]
struct Walk {
    statement: Statement,
    words: Vec<String>,
    /// The statements that are the body of a `WITH` item, by address.
    in_with: BTreeSet<*const Sql>,
    with_names: BTreeSet<String>,
    written: BTreeSet<String>,
    functions: BTreeSet<String>,
    outermost: bool,
}

pub(super) fn of(parsed: &Sql, words: &[String], engine: Engine) -> Statement {
    let kind = match parsed {
        Sql::Query(query) => match &*query.body {
            SetExpr::Insert(_) => "INSERT".into(),
            SetExpr::Update(_) => "UPDATE".into(),
            SetExpr::Delete(_) => "DELETE".into(),
            SetExpr::Merge(_) => "MERGE".into(),
            _ => "SELECT".into(),
        },
        _ => kind(words),
    };
    let statement = Statement { kind, analysed: true, ..Statement::default() };
    let mut walk = Walk { statement, words: words.to_vec(), outermost: true, ..Walk::default() };
    let _ = parsed.visit(&mut walk);
    let Walk { mut statement, with_names, written, functions, .. } = walk;
    statement.tables.retain(|table| !with_names.contains(table));
    statement.tables.extend(written.iter().cloned());
    let locked = if written.is_empty() { &statement.tables } else { &written };
    let locked = if locked.is_empty() { "what it names".to_owned() } else { listed(locked) };
    statement.findings.extend(locks::likely(words, engine, &locked));
    if !functions.is_empty() {
        statement.findings.push(Finding::new(
            Weight::Warning,
            format!("Not analysed: what the function {} does", listed(functions)),
        ));
    }
    statement
}

fn name(object: &ObjectName) -> String {
    clip(&object.to_string(), 120)
}

fn table(factor: &TableFactor) -> String {
    match factor {
        TableFactor::Table { name: object, .. } => name(object),
        _ => "a derived table".into(),
    }
}

/// Whether a `WHERE` plainly holds for every row, as `1 = 1` and `… OR true` do.
fn is_always_true(condition: &Expr) -> bool {
    let is_simple = |expr: &Expr| {
        matches!(expr, Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_))
    };
    let mut alternatives = vec![condition];
    while let Some(expr) = alternatives.pop() {
        match expr {
            Expr::Nested(inner) => alternatives.push(inner),
            Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
                alternatives.extend([&**left, &**right])
            }
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right }
                if is_simple(left) && left == right =>
            {
                return true;
            }
            Expr::Value(value)
                if matches!(&value.value, Value::Boolean(true)) || value.to_string() == "1" =>
            {
                return true;
            }
            _ => {}
        }
    }
    false
}

impl Walk {
    fn say(&mut self, weight: Weight, text: String) {
        self.statement.findings.push(Finding::new(weight, text));
    }

    /// Records a write to these objects, and gives their names for a sentence.
    fn write(&mut self, verb: &str, objects: impl IntoIterator<Item = String>) -> String {
        let objects: Vec<_> = objects.into_iter().collect();
        let names = listed(&objects);
        self.statement.writes.push(format!("{verb} {names}"));
        self.written.extend(objects);
        names
    }

    fn rows(
        &mut self,
        (verb, weight): (&str, Weight),
        tables: &str,
        condition: Option<&Expr>,
        within: &str,
    ) {
        match condition {
            None => self.say(
                Weight::Danger,
                format!("{verb} EVERY row of {tables}: there is no WHERE{within}"),
            ),
            Some(condition) if is_always_true(condition) => self.say(
                Weight::Danger,
                format!("{verb} EVERY row of {tables}: its WHERE is always true{within}"),
            ),
            Some(_) => self
                .say(weight, format!("{verb} the rows of {tables} that match its WHERE{within}")),
        }
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|known| known == word)
    }

    fn change_of_data(&mut self, sql: &Sql) -> bool {
        let (within, plain) = if self.in_with.contains(&std::ptr::from_ref(sql)) {
            (", inside a WITH", Weight::Warning)
        } else {
            ("", Weight::Note)
        };
        match sql {
            Sql::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) =
                    &delete.from;
                // MySQL's `DELETE a FROM x a JOIN y` names its victims first, perhaps by alias.
                let targets = delete.tables.iter().map(name).chain(
                    from.iter()
                        .flat_map(|from| {
                            [&from.relation]
                                .into_iter()
                                .chain(from.joins.iter().map(|join| &join.relation))
                        })
                        .map(table),
                );
                let tables = self.write("DELETE from", targets.collect::<BTreeSet<_>>());
                self.rows(("Deletes", Weight::Danger), &tables, delete.selection.as_ref(), within);
            }
            Sql::Update(update) => {
                // MySQL can set the columns of any joined table.
                let joined = update.table.joins.iter().map(|join| &join.relation);
                let tables = self
                    .write("UPDATE", [&update.table.relation].into_iter().chain(joined).map(table));
                self.rows(("Updates", plain), &tables, update.selection.as_ref(), within);
            }
            Sql::Insert(insert) => {
                let target = match &insert.table {
                    ast::TableObject::TableName(object, ..) => name(object),
                    _ => "a derived table".into(),
                };
                let tables = self.write("INSERT into", [target]);
                if insert.overwrite
                    || insert.replace_into
                    || insert.or == Some(ast::SqliteOnConflict::Replace)
                {
                    self.say(Weight::Danger, format!("Replaces existing rows of {tables}{within}"));
                } else {
                    let upsert = if insert.on.is_some() && self.has("UPDATE") {
                        ", or updates them"
                    } else {
                        ""
                    };
                    self.say(plain, format!("Inserts rows into {tables}{upsert}{within}"));
                }
            }
            Sql::Merge(merge) => {
                let tables = self.write("MERGE into", [table(&merge.table)]);
                match merge
                    .clauses
                    .iter()
                    .any(|clause| matches!(clause.action, MergeAction::Delete { .. }))
                {
                    true => self.say(
                        Weight::Danger,
                        format!("Deletes rows of {tables} in a MERGE{within}"),
                    ),
                    false => {
                        self.say(plain, format!("Inserts or updates rows of {tables}{within}"))
                    }
                }
            }
            _ => return false,
        }
        true
    }

    fn change_of_schema(&mut self, sql: &Sql) {
        let cascade =
            if self.has("CASCADE") { ", and everything that depends on it (CASCADE)" } else { "" };
        let kind = self.statement.kind.clone();
        match sql {
            Sql::Truncate(truncate) => {
                let tables = self.write(
                    "TRUNCATE",
                    truncate.table_names.iter().map(|target| name(&target.name)),
                );
                self.say(Weight::Danger, format!("Deletes EVERY row of {tables}{cascade}"));
            }
            Sql::Drop { object_type, names, .. } => {
                let objects = self.write(&format!("DROP {object_type}"), names.iter().map(name));
                self.say(
                    Weight::Danger,
                    format!(
                        "Drops the {} {objects}{cascade}",
                        object_type.to_string().to_lowercase()
                    ),
                );
            }
            Sql::AlterTable(alter) => {
                let table = self.write("ALTER TABLE", [name(&alter.name)]);
                alter.operations.iter().for_each(|operation| self.alteration(&table, operation));
            }
            Sql::CreateIndex(index) => {
                drop(self.write("CREATE INDEX on", [name(&index.table_name)]))
            }
            Sql::CreateTable(create) => {
                let table = self.write("CREATE TABLE", [name(&create.name)]);
                if create.or_replace {
                    self.say(
                        Weight::Danger,
                        format!("Replaces the table {table} and all its rows"),
                    );
                }
            }
            Sql::Copy { target: CopyTarget::Program { .. }, .. } => {
                self.say(Weight::Danger, "Runs a program on the database server".into())
            }
            Sql::Copy { to: true, .. } => {
                self.say(Weight::Warning, "Copies data out of the database".into())
            }
            Sql::StartTransaction { .. }
            | Sql::Commit { .. }
            | Sql::Rollback { .. }
            | Sql::Savepoint { .. }
            | Sql::ReleaseSavepoint { .. } => {}
            Sql::Query(_) | Sql::Explain { .. } | Sql::ExplainTable { .. } => {}
            _ if !self.outermost || kind == "SHOW" => {}
            _ => {
                self.statement.writes.push(kind.clone());
                let about_rights = ["GRANT", "REVOKE", "DENY"].contains(&kind.as_str())
                    || [" ROLE", " USER", " POLICY"].iter().any(|object| kind.ends_with(object));
                match () {
                    () if about_rights => {
                        self.say(Weight::Danger, format!("Changes who may do what: {kind}"))
                    }
                    () if kind.starts_with("DROP") => {
                        self.say(Weight::Danger, format!("Removes an object: {kind}{cascade}"))
                    }
                    () => self.say(Weight::Warning, format!("Not analysed: what {kind} does")),
                }
            }
        }
    }

    fn alteration(&mut self, table: &str, operation: &AlterTableOperation) {
        let spelled = || clip(&operation.to_string(), 120);
        match operation {
            AlterTableOperation::DropColumn { column_names, .. } => {
                self.say(
                    Weight::Danger,
                    format!(
                        "Drops the column {} of {table}, and its data",
                        listed(column_names.iter().map(ToString::to_string))
                    ),
                );
            }
            AlterTableOperation::AlterColumn {
                column_name,
                op: AlterColumnOperation::SetDataType { .. },
            }
            | AlterTableOperation::ModifyColumn { col_name: column_name, .. }
            | AlterTableOperation::ChangeColumn { old_name: column_name, .. } => {
                self.say(
                    Weight::Danger,
                    format!(
                        "Changes the type of {table}.{}, which may rewrite the table and lose data",
                        clip(&column_name.to_string(), 80)
                    ),
                );
            }
            _ if ["DROP", "DISABLE", "DETACH"].iter().any(|verb| spelled().starts_with(verb)) => {
                self.say(Weight::Danger, format!("Alters {table}: {}", spelled()))
            }
            _ => self.say(Weight::Note, format!("Alters {table}: {}", spelled())),
        }
    }

    fn call(&mut self, function: &ObjectName) {
        let function = name(function);
        if !PURE.contains(&function.to_ascii_lowercase().as_str()) {
            self.functions.insert(function);
        }
    }
}

impl Visitor for Walk {
    type Break = ();

    fn pre_visit_statement(&mut self, sql: &Sql) -> ControlFlow<()> {
        if !self.change_of_data(sql) {
            self.change_of_schema(sql);
        }
        self.outermost = false;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        for item in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.with_names.insert(item.alias.name.to_string());
            if let SetExpr::Insert(write)
            | SetExpr::Update(write)
            | SetExpr::Delete(write)
            | SetExpr::Merge(write) = &*item.query.body
            {
                self.in_with.insert(write);
            }
        }
        if !query.locks.is_empty() {
            self.say(Weight::Warning, "Locks the rows that it reads".into());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        if let Some(into) = &select.into {
            self.statement.writes.push(clip(&format!("SELECT {into}"), 120));
            self.say(
                Weight::Warning,
                format!("Stores its result: {}", clip(&into.to_string(), 120)),
            );
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> ControlFlow<()> {
        self.statement.tables.insert(name(relation));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } =
            factor
        {
            self.call(name);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if let Expr::Function(function) = expr {
            self.call(&function.name);
        }
        ControlFlow::Continue(())
    }
}
