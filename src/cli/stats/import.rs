//! Reads lifecycle records from JSON Lines, a JSON array or CSV.

use std::path::Path;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::cli::documents;
use crate::cli::home::file_error;
use crate::model::Invalid;
use crate::model::action::id_text;
use crate::model::latency::record::Record;
use crate::model::latency::{Ending, Laps, Report, Scope, Tally};
use crate::model::time::Period;

/// Small enough that looking through a batch's groups stays quick.
const BATCH: usize = 256;

/// A bad record stops the reading: figures from part of a file would mislead.
pub fn read(
    path: &Path,
    scope: Scope,
    budget: impl Fn(&str, Option<Period>) -> Period,
) -> Result<Report, Invalid> {
    let text = std::io::read_to_string(documents::open(path)?.1)
        .map_err(|error| file_error(path, &error))?;
    let text = text.trim_start_matches('\u{feff}');
    let (mut tally, mut batch, mut names) = (Tally::new(scope), Laps::default(), Vec::new());
    // Whether any record has that time, once one should have.
    let (mut has_starts, mut has_ends) = (None, None);
    let mut add = |record: Record| {
        let (lap, group) = record.read(&budget).map_err(|Invalid(problem)| problem)?;
        has_starts = has_starts.max(Some(lap.start().is_some()));
        let is_decided = matches!(lap.ending, Ending::Allow | Ending::Deny);
        has_ends = has_ends.max(is_decided.then(|| lap.times[3].is_some()));
        let reviewer = record.reviewer.as_deref().filter(|name| !name.is_empty());
        batch.set(batch.first + batch.laps.len() as i64, lap, group, reviewer);
        names.extend(scope.in_depth.then(|| {
            [record.request_id, record.target]
                .map(|name| name.as_ref().map(id_text).unwrap_or_default())
        }));
        if batch.laps.len() == BATCH {
            tally.add(&batch);
            batch = Laps { first: batch.first + BATCH as i64, ..Laps::default() };
        }
        Ok(())
    };
    let read = if text.trim_start().starts_with(['{', '[']) {
        json(text, &mut add)
    } else {
        csv(text, &mut add)
    };
    read.map_err(|(line, problem)| Invalid(format!("{}, line {line}: {problem}", path.display())))?;
    for (has_some, lack) in [
        (has_starts, "record has created_at or presented_at"),
        (has_ends, "decision has decided_at"),
    ] {
        if has_some == Some(false) {
            return Err(Invalid(format!(
                "{}: no {lack}; check the names of its fields",
                path.display()
            )));
        }
    }
    tally.add(&batch);
    let mut report = tally.finish();
    report
        .examples()
        .for_each(|example| [example.id, example.effect] = names[example.number as usize].clone());
    Ok(report)
}

type Add<'a> = &'a mut dyn FnMut(Record) -> Result<(), String>;
/// A line, and what is wrong there.
type Problem = (usize, String);

fn json(text: &str, add: Add) -> Result<(), Problem> {
    let words = |error: serde_json::Error| {
        error
            .to_string()
            .rsplit_once(" at line ")
            .map_or(error.to_string(), |(words, _)| words.to_owned())
    };
    let line_of =
        |part: &str| 1 + text[..part.as_ptr().addr() - text.as_ptr().addr()].matches('\n').count();
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.map_err(|error| (error.line(), words(error)))?;
        let records = if document.get().starts_with('[') {
            serde_json::from_str(document.get()).unwrap_or_default()
        } else {
            vec![document]
        };
        for record in records.into_iter().map(RawValue::get) {
            let hint = "; a record is an object, and a time is text like 2027-03-01T09:00:00Z";
            let read = serde_json::from_str(record).map_err(|error| words(error) + hint);
            read.and_then(&mut *add).map_err(|problem| (line_of(record), problem))?;
        }
    }
    Ok(())
}

fn csv(text: &str, add: Add) -> Result<(), Problem> {
    let problem = |error: csv::Error| {
        (error.position().map_or(1, |at| at.line() as usize), error.to_string())
    };
    let mut reader =
        csv::ReaderBuilder::new().trim(csv::Trim::All).flexible(true).from_reader(text.as_bytes());
    let names: Vec<_> = reader
        .headers()
        .map_err(problem)?
        .iter()
        .map(|name| name.to_lowercase().replace([' ', '-'], "_"))
        .collect();
    if !names.is_empty() && !names.iter().any(|name| name == "action_class") {
        return Err((1, "there is no action_class column; the first row names the columns, with commas between them".into()));
    }
    for row in reader.records() {
        let row = row.map_err(problem)?;
        let line = row.position().map_or(1, |at| at.line() as usize);
        if row.iter().all(str::is_empty) {
            continue;
        }
        if row.len() != names.len() {
            return Err((
                line,
                format!(
                    "it has {} cells and the first row has {}; put text with commas in quotes",
                    row.len(),
                    names.len()
                ),
            ));
        }
        let cells =
            names.iter().zip(&row).filter(|(_, cell)| !cell.is_empty()).map(|(name, cell)| {
                let number = cell.parse::<f64>().ok().filter(|_| name == "budget_seconds");
                (name.clone(), number.map_or(Value::from(cell), Value::from))
            });
        let record = serde_json::from_value(cells.collect())
            .map_err(|error| format!("budget_seconds: {error}"));
        record.and_then(&mut *add).map_err(|problem| (line, problem))?;
    }
    Ok(())
}
