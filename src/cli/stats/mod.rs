//! `yeanay stats`.

mod import;

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde_json::Value;

use super::args::Stats;
use super::home::Home;
use super::output::{self, Exit, tell};
use crate::card::clock::Clock;
use crate::card::document::Text;
use crate::card::latency::{self, review};
use crate::card::layout::flow;
use crate::card::text::{count, visible};
use crate::cli::progress::Progress;
use crate::model::Invalid;
use crate::model::latency::record::{COLUMNS, Record};
use crate::model::latency::{Report, Scope};
use crate::model::proposal::State;
use crate::model::time::Period;
use crate::queue::{Queue, Review as _, View, now};

pub async fn run(home: &Home, options: Stats) -> Result<Exit> {
    let window = options.window.or(options.review.then_some(Period::minutes(7 * 24 * 60)));
    let scope = Scope { window, now: now(), in_depth: options.review || options.class.is_some() };
    let mut out = BufWriter::new(io::stdout());
    let mut report = match &options.from {
        Some(path) => {
            let policy = home.policy()?.current()?;
            import::read(path, scope, |class, own| {
                options.budget.or(own).unwrap_or_else(|| policy.budget_of_class(class))
            })?
        }
        None => {
            let connection = home.open_records().await?;
            let queue = connection.queue();
            let report = match options.export {
                true => export(queue, scope, &options, &mut out).await.map(|()| None),
                false => queue.latency(scope).await.map(Some).map_err(Into::into),
            };
            connection.close().await;
            let Some(mut report) = report? else { return Ok(Exit::DONE) };
            for server in home.other_servers(&connection)? {
                report.absorb(server.name(), server.latency(scope).await?);
            }
            report
        }
    };
    if let Some(wanted) = &options.class {
        let known = crate::analysis::listed(report.classes.iter().map(latency::title));
        report.classes.retain(|class| class.class == *wanted);
        report.findings.retain(|finding| finding.class == *wanted);
        if report.classes.is_empty() {
            return Err(Invalid(format!(
                "no request in {} has the class {wanted:?}; there are: {known}",
                latency::window(window)
            ))
            .into());
        }
    }
    if options.format.json {
        writeln!(out, "{}", output::to_json(&report)?)?;
    } else if options.csv {
        classes_as_csv(&report, &mut out)?;
    } else if options.review {
        out.write_all(review::markdown(&report, &Clock::local(scope.now)).as_bytes())?;
    } else {
        print(&report, scope, &mut out)?;
    }
    out.flush()?;
    let over: Vec<_> =
        report.classes.iter().filter(|class| class.over_budget && options.check).collect();
    over.iter().for_each(|class| tell(&latency::in_words(class)));
    Ok(if over.is_empty() { Exit::DONE } else { Exit::FAILURE })
}

fn print(report: &Report, scope: Scope, out: &mut impl Write) -> io::Result<()> {
    if report.classes.is_empty() {
        return writeln!(out, "No requests in {}.", latency::window(scope.window));
    }
    let width = output::terminal_width().unwrap_or(160);
    let mut line = |text: &Text| {
        flow(text, width, usize::MAX)
            .iter()
            .try_for_each(|row| writeln!(out, "{}", row.text().trim_end()))
    };
    let indented = |text: Text| Text::from("  ").then(text);
    let (heading, rows) = latency::table(report, width);
    [heading].iter().chain(&rows).try_for_each(&mut line)?;
    for class in &report.classes {
        let mut lines = vec![
            Text::default(),
            format!("{}, {}", latency::title(class), latency::window(scope.window)).into(),
        ];
        lines.extend(
            latency::figures(class)
                .into_iter()
                .map(|(label, text)| Text::from(format!("  {label:<12}")).then(text)),
        );
        let slowest = class.slowest.iter().map(|example| {
            format!("{}  {}: {}", example.id, latency::fate(example), example.effect).into()
        });
        for (title, rows) in [
            (
                "Trend of the total's p95",
                latency::trend(class, &Clock::local(scope.now), width - 2, false),
            ),
            ("Distribution of the total", latency::distribution(class, width - 2, false)),
            ("Slowest", slowest.collect()),
        ] {
            lines.extend([Text::default(), title.into()].into_iter().filter(|_| !rows.is_empty()));
            lines.extend(rows.into_iter().map(indented));
        }
        lines.iter().try_for_each(&mut line)?;
    }
    if !report.findings.is_empty() {
        [Text::default(), count(report.findings.len(), "finding").into()]
            .iter()
            .try_for_each(&mut line)?;
    }
    let findings = latency::findings(report).into_iter();
    findings
        .flat_map(|[what, evidence, remedy]| [what, indented(evidence), indented(remedy)])
        .try_for_each(|text| line(&text))
}

/// Text that a spreadsheet would take for a formula gets an apostrophe before it.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text)
            if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) =>
        {
            format!("'{}", visible(text))
        }
        Value::String(text) => visible(text).into_owned(),
        other => other.to_string(),
    }
}

/// Every text is quoted, since some spreadsheets also split at semicolons.
fn csv_writer<W: Write>(out: W) -> csv::Writer<W> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out)
}

/// Gives the writer's own error, so that a closed pipe is known for one.
fn write_row(
    csv: &mut csv::Writer<impl Write>,
    cells: impl IntoIterator<Item: AsRef<[u8]>>,
) -> io::Result<()> {
    csv.write_record(cells).map_err(|error| match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    })
}

fn classes_as_csv(report: &Report, out: &mut impl Write) -> Result<()> {
    const FIGURES: &str = "class total approved denied expired withdrawn elsewhere auto refused pending oldest_pending needed_a_person budget breaches over_budget backwards";
    const SPANS: [&str; 5] =
        ["queue_wait", "decision_time", "execution_time", "total_time", "presentation_delay"];
    let spans = SPANS
        .into_iter()
        .flat_map(|span| ["p50", "p95", "count"].map(|part| format!("/{span}/{part}")));
    let pointers: Vec<_> = FIGURES.split(' ').map(|name| format!("/{name}")).chain(spans).collect();
    let mut csv = csv_writer(out);
    write_row(&mut csv, pointers.iter().map(|pointer| pointer[1..].replace('/', "_")))?;
    for class in &report.classes {
        let class = serde_json::to_value(class)?;
        write_row(
            &mut csv,
            pointers.iter().map(|pointer| class.pointer(pointer).map(cell).unwrap_or_default()),
        )?;
    }
    Ok(csv.flush()?)
}

async fn export(
    queue: &dyn Queue,
    scope: Scope,
    options: &Stats,
    out: &mut impl Write,
) -> Result<()> {
    if !options.csv {
        let write = |record| Ok(writeln!(out, "{}", output::to_json(&record)?)?);
        each_record(queue, scope, options, write).await?;
        return Ok(out.flush()?);
    }
    let mut csv = csv_writer(out);
    write_row(&mut csv, COLUMNS)?;
    let write = |record| {
        let record = serde_json::to_value(record)?;
        Ok(write_row(&mut csv, COLUMNS.map(|column| cell(&record[column])))?)
    };
    each_record(queue, scope, options, write).await?;
    Ok(csv.flush()?)
}

async fn each_record(
    queue: &dyn Queue,
    scope: Scope,
    options: &Stats,
    mut write: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let progress = Progress::start("exporting", "request");
    for view in [View::Pending, View::History] {
        let mut after = None;
        while let rows @ [.., last] = queue.list(view, Default::default(), after).await?.as_slice()
        {
            after = Some(last.cursor);
            progress.add(rows.len());
            let wanted = rows.iter().map(|row| &row.proposal).filter(|proposal| {
                (proposal.state == State::Pending || Some(proposal.created_at) >= scope.since())
                    && options.class.as_ref().is_none_or(|class| *class == proposal.terms.class)
            });
            wanted.map(Record::of).try_for_each(&mut write)?;
        }
    }
    Ok(())
}
