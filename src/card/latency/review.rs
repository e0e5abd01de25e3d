//! The weekly review, as Markdown.

use std::fmt::Write as _;

use super::{fate, figure};
use crate::card::clock::{Clock, exact};
use crate::card::text::{grouped, visible};
use crate::model::latency::{Class, Report, Section};

/// Others' text goes in a code span, where no link, image, tag, mention or table cell can start.
fn code(text: &str) -> String {
    let text = visible(text).replace('|', "<U+007C>");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) =
        ("`".repeat(longest_run + 1), if longest_run > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

pub fn markdown(report: &Report, clock: &Clock) -> String {
    let date = |time| (clock.zone)(time).format("%F %R").to_string();
    let mut page = format!(
        "# Approval review\n\nFrom {} to {}.\n\n## Classes\n\n",
        report.since.map_or("the start".into(), date),
        date(report.until)
    );
    page += "| Class | p95 | Budget | Breaches | Approved | Rejected | Expired | Withdrawn | Pending | Oldest | Automatic |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n";
    for class @ Class { breaches, approved, denied, expired, withdrawn, pending, auto, .. } in
        &report.classes
    {
        let counts = [breaches, approved, denied, expired, withdrawn, pending]
            .map(|number| grouped(*number))
            .join(" | ");
        let (p95, over) =
            (figure(class.total_time.p95), if class.over_budget { " **over**" } else { "" });
        let _ = writeln!(
            page,
            "| {} | {p95} of {} | {}{over} | {counts} | {} | {} |",
            code(&class.class),
            grouped(class.total_time.count),
            exact(class.budget),
            figure(class.oldest_pending),
            grouped(*auto)
        );
    }
    let backwards: usize = report.classes.iter().map(|class| class.backwards).sum();
    if backwards > 0 {
        let _ = writeln!(
            page,
            "\nRequests with times that ran backwards, which are left out: {}.",
            grouped(backwards)
        );
    }
    page +=
        if report.findings.is_empty() { "\n## Findings\n\nNone.\n" } else { "\n## Findings\n\n" };
    for finding in &report.findings {
        let version = Some(&finding.program_version)
            .filter(|version| !version.is_empty())
            .map(|version| format!(" under {}", code(version)));
        let _ = writeln!(
            page,
            "- **{}** for {}{}: {}. {}",
            finding.summary,
            code(&finding.action_type),
            version.unwrap_or_default(),
            finding.evidence,
            finding.remedy
        );
    }
    for (section, count, examples) in &report.sections {
        let (title, which) = match section {
            Section::Expired => ("Expired", "latest"),
            Section::Slowest => ("Slowest", "slowest"),
            Section::Rejected => ("Rejected", "latest"),
            Section::RunLate => ("Run after a long wait", "slowest"),
            Section::Emergency => ("Emergency use", "latest"),
            Section::Recovered => ("Recoveries", "latest"),
        };
        let _ = write!(page, "\n## {title}\n\n");
        page += &match *count {
            0 => "None.\n".to_owned(),
            count if count > examples.len() => {
                format!("The {} {which} of {}.\n\n", examples.len(), grouped(count))
            }
            _ => String::new(),
        };
        for example in examples {
            let _ = writeln!(
                page,
                "- {} in {}, {}: {}",
                code(&example.id),
                code(&example.class),
                fate(example),
                code(&example.effect)
            );
        }
    }
    page
}
