//! Latency figures for people: as a table and charts, or in words. Class names may be another system's text.

mod charts;
pub mod review;

use unicode_width::UnicodeWidthStr as _;

pub use self::charts::{distribution, trend, trend_in_words};
use super::clock::exact;
use super::document::{Text, Tone};
use super::text::{count, grouped, name, visible};
use crate::model::clip;
use crate::model::latency::{Class, Ending, Example, Percentiles, Report};
use crate::model::time::Period;

/// `last 7d`, or `all time`.
pub fn window(window: Option<Period>) -> String {
    window.map_or("all time".into(), |window| format!("last {}", super::clock::brief(window)))
}

pub fn title(class: &Class) -> String {
    visible(&name(&clip(&class.class, 60))).into_owned()
}

fn figure(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), exact)
}

/// A heading, and a row for each class. The columns that matter least go first when room is short.
pub fn table(report: &Report, width: usize) -> (Text, Vec<Text>) {
    type Cell = fn(&Class) -> String;
    fn both(figures: &Percentiles) -> String {
        if figures.count == 0 {
            "-".into()
        } else {
            format!("{} / {}", figure(figures.p50), figure(figures.p95))
        }
    }
    // Each with the order in which it is dropped.
    let columns: [(usize, &str, Cell); 11] = [
        (99, "CLASS", |class| clip(&title(class), 24)),
        (6, "DECIDED", |class| grouped(class.approved + class.denied)),
        (4, "WAIT p50 / p95", |class| both(&class.queue_wait)),
        (3, "DECIDE", |class| both(&class.decision_time)),
        (0, "EXECUTE", |class| both(&class.execution_time)),
        (99, "TOTAL p95", |class| figure(class.total_time.p95)),
        (5, "BUDGET", |class| exact(class.budget)),
        (7, "BREACHES", |class| grouped(class.breaches)),
        (2, "PENDING", |class| grouped(class.pending)),
        (1, "OLDEST", |class| figure(class.oldest_pending)),
        (99, "", |class| if class.over_budget { "OVER" } else { "ok" }.into()),
    ];
    let mut columns: Vec<_> = columns
        .into_iter()
        .map(|(keep, heading, cell)| {
            let cells: Vec<_> = report.classes.iter().map(cell).collect();
            (
                keep,
                heading,
                cells.iter().map(|cell| cell.width()).fold(heading.len(), usize::max),
                cells,
            )
        })
        .collect();
    for dropped in 0..8 {
        if columns.iter().map(|(_, _, width, _)| width + 2).sum::<usize>() - 2 > width {
            columns.retain(|(keep, ..)| *keep != dropped);
        }
    }
    let last = columns.len() - 1;
    let row = |cell: &dyn Fn(usize) -> (Tone, String)| {
        columns.iter().enumerate().fold(Text::default(), |row, (at, (_, _, width, _))| {
            let (tone, cell) = cell(at);
            let gap = " ".repeat(width - cell.width());
            match at {
                0 => row.with(tone, cell).plain(gap),
                _ if at == last => row.plain("  ").with(tone, cell),
                _ => row.plain(gap + "  ").with(tone, cell),
            }
        })
    };
    let rows = report.classes.iter().enumerate().map(|(index, class)| {
        let verdict = if class.over_budget { Tone::Danger } else { Tone::Good };
        row(&|at| (if at == last { verdict } else { Tone::Plain }, columns[at].3[index].clone()))
    });
    (row(&|at| (Tone::Label, columns[at].1.to_owned())), rows.collect())
}

/// A class's row, as a sentence.
pub fn in_words(class: &Class) -> String {
    let verdict = if class.over_budget { "over budget" } else { "within budget" };
    let p95 = class.total_time.p95.map_or("no decisions".into(), |p95| {
        format!("p95 {} in {}", exact(p95), count(class.total_time.count, "decision"))
    });
    format!(
        "{}: {verdict}, {p95}, against {}; breaches {}; pending {}",
        title(class),
        exact(class.budget),
        grouped(class.breaches),
        grouped(class.pending)
    )
}

/// Every figure of a class, each under its label.
pub fn figures(class: &Class) -> Vec<(&'static str, Text)> {
    let percentiles = |figures: &Percentiles| match figures.count {
        0 => Text::new(Tone::Quiet, "none yet"),
        number => Text::from(format!("p50 {} · p95 {}", figure(figures.p50), figure(figures.p95)))
            .quiet(format!(" · of {}", grouped(number))),
    };
    let endings = [
        (class.approved, "approved"),
        (class.denied, "rejected"),
        (class.expired, "expired"),
        (class.withdrawn, "withdrawn"),
        (class.elsewhere, "decided elsewhere"),
    ];
    let endings =
        endings.into_iter().filter(|(number, word)| *number > 0 || *word != "decided elsewhere");
    let oldest = class.oldest_pending.map(|age| format!(", the oldest for {}", exact(age)));
    let verdict = if class.over_budget {
        Text::new(Tone::Danger, "OVER")
    } else {
        Text::new(Tone::Good, "kept")
    };
    let mut lines = vec![
        (
            "Budget",
            verdict.plain(format!(
                ": {} of {} breached {}",
                grouped(class.breaches),
                count(class.total - class.auto - class.refused, "request"),
                exact(class.budget)
            )),
        ),
        ("Total", percentiles(&class.total_time)),
        ("Queue wait", percentiles(&class.queue_wait)),
        ("Deciding", percentiles(&class.decision_time)),
        ("Executing", percentiles(&class.execution_time)),
        ("To present", percentiles(&class.presentation_delay)),
        (
            "Outcomes",
            endings
                .map(|(number, word)| format!("{} {word}", grouped(number)))
                .collect::<Vec<_>>()
                .join(" · ")
                .into(),
        ),
        ("Pending", format!("{}{}", grouped(class.pending), oldest.unwrap_or_default()).into()),
        (
            "People",
            format!(
                "needed for {:.0}% of {}; policy approved {} and refused {}",
                class.needed_a_person * 100.0,
                count(class.total, "action"),
                grouped(class.auto),
                grouped(class.refused)
            )
            .into(),
        ),
    ];
    let backwards = format!(
        "{} had times that ran backwards, which are left out",
        count(class.backwards, "request")
    );
    lines.extend((class.backwards > 0).then(|| ("Clocks", Text::new(Tone::Warning, backwards))));
    lines
}

/// For each finding: what it is, its evidence, and the remedy.
pub fn findings(report: &Report) -> Vec<[Text; 3]> {
    let lines = |finding: &crate::model::latency::Finding| {
        let version = if finding.program_version.is_empty() {
            String::new()
        } else {
            format!(" ({})", name(&finding.program_version).trim_matches('"'))
        };
        [
            Text::new(Tone::Warning, &finding.summary)
                .plain(format!(": {}", name(&clip(&finding.action_type, 128))))
                .quiet(clip(&version, 60)),
            Text::from(format!("Evidence: {}.", finding.evidence)),
            Text::from(format!("Remedy: {}", &finding.remedy)),
        ]
    };
    report.findings.iter().map(lines).collect()
}

/// How long a request took, and how it ended.
pub fn fate(example: &Example) -> String {
    let ending = match (example.ending, example.reason) {
        (Ending::Allow, _) => "approved".into(),
        (Ending::Deny, Some(reason)) => format!("rejected ({reason})"),
        (Ending::Deny, None) => "rejected".into(),
        (other, _) => other.to_string(),
    };
    example.seconds.map_or(ending.clone(), |seconds| format!("{ending} after {}", exact(seconds)))
}
