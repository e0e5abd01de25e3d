//! What was checked, by whom, and what they found.

use super::document::{Document, Role, Text, Tone};
use super::text::{count, grouped, name, quoted};
use super::values::transition;
use crate::model::attestation::{Case, Report};
use crate::model::checks::{Check, CheckStatus};
use crate::model::clip;

pub fn summary(body: &mut Document, checks: &[Check]) {
    body.label("Checks");
    if checks.is_empty() {
        body.field(Text::new(Tone::Quiet, "(none ran)"));
    }
    let folded = folded(checks);
    for check in checks.iter().filter(|check| folded.is_empty() || !is_reported_pass(check)) {
        let (word, tone) = match check.status {
            CheckStatus::Passed => ("PASSED", Tone::Good),
            CheckStatus::Failed => ("FAILED", Tone::Danger),
            CheckStatus::NotRun => ("NOT RUN", Tone::Warning),
            CheckStatus::Stale => ("STALE", Tone::Warning),
            CheckStatus::Unverified => ("UNVERIFIED", Tone::Warning),
        };
        let mut line = Text::new(tone, word)
            .plain(format!("  {}", title(check)))
            .quiet(if check.required { " (required)" } else { "" });
        line = match (&check.attester, &check.doubt) {
            (Some(attester), _) if check.status == CheckStatus::Stale => {
                line.plain(format!(": {attester} ran it before the edit"))
            }
            (Some(attester), _) => line.plain(format!(", attested by {attester}")),
            (None, Some(doubt)) => line.plain(format!(": {doubt}")),
            (None, None) => line,
        };
        body.field(line.then(reporter(check)));
        let Some(Report { findings, .. }) = &check.report else { continue };
        if let Some(parity) = &findings.parity {
            let (mismatches, intended) = (
                grouped(parity.mismatches.len()),
                count(parity.intended.len(), "intended difference"),
            );
            body.field(format!(
                "  parity: {} compared, {mismatches} mismatched, {intended}",
                count(parity.compared as usize, "case")
            ));
        }
        if let Some(opinion) = &findings.assessment {
            let by = opinion.by.as_ref().map(|by| format!(" of {}", name(by))).unwrap_or_default();
            let reason = opinion
                .reason
                .as_ref()
                .map(|reason| format!(", {}", quoted(reason)))
                .unwrap_or_default();
            body.field(
                Text::new(
                    Tone::Claim,
                    format!("  opinion{by}: {}{reason}", quoted(&opinion.label)),
                )
                .quiet(" (decides nothing)"),
            );
        }
    }
    if !folded.is_empty() {
        let passes = format!("  {}, listed below", count(folded.len(), "reported check"));
        body.field(Text::new(Tone::Good, "PASSED").plain(passes));
    }
}

fn is_reported_pass(check: &Check) -> bool {
    check.reported_by.is_some() && check.status == CheckStatus::Passed
}

/// A backend's passes, when they are so many that they would push the card's other answers away.
fn folded(checks: &[Check]) -> Vec<&Check> {
    const MOST: usize = 4;
    let passes: Vec<_> = checks.iter().filter(|check| is_reported_pass(check)).collect();
    if passes.len() > MOST { passes } else { Vec::new() }
}

/// What a backend adds, and its name. Nothing for any other check.
fn reporter(check: &Check) -> Text {
    let remark = check.remark.as_ref().map(|remark| format!(": {}", quoted(&clip(remark, 200))));
    let source = check.reported_by.as_ref().map(|source| format!(" (reported by {source})"));
    Text::from(remark.unwrap_or_default()).quiet(source.unwrap_or_default())
}

/// Each attested run: its command, the end of its output and its parity cases.
pub fn details(body: &mut Document, checks: &[Check]) {
    if let passes @ [_, ..] = folded(checks).as_slice() {
        body.heading(Text::new(Tone::Heading, "Reported checks that passed"));
        passes.iter().for_each(|check| {
            body.push(Role::Item, Text::from(title(check)).then(reporter(check)))
        });
    }
    for (check, report) in checks.iter().filter_map(|check| Some((check, check.report.as_ref()?))) {
        body.heading(
            Text::new(Tone::Heading, format!("Check {}", title(check)))
                .quiet(format!("  exit code {}, at {}", report.exit_code, report.finished_at)),
        );
        body.push(
            Role::Item,
            format!(
                "ran {}",
                crate::analysis::quote::join(report.command.iter().map(String::as_str))
            ),
        );
        body.push(
            Role::Item,
            Text::new(
                Tone::Quiet,
                format!(
                    "output {}{}",
                    report.output_digest.short(),
                    if report.excerpt.is_empty() { "" } else { ", which ends:" }
                ),
            ),
        );
        if !report.excerpt.is_empty() {
            body.block(Role::Verbatim, report.excerpt.trim_end_matches('\n'), "");
        }
        let Some(parity) = &report.findings.parity else { continue };
        for (word, tone, cases) in [
            ("mismatch", Tone::Danger, &parity.mismatches),
            ("intended", Tone::Plain, &parity.intended),
        ] {
            for Case { case, old, new, why } in cases {
                let line = Text::new(tone, word)
                    .plain(format!("  {}  ", name(case)))
                    .then(transition(Some(old), Some(new)));
                body.push(
                    Role::Item,
                    line.quiet(
                        why.as_ref().map(|why| format!("  {}", quoted(why))).unwrap_or_default(),
                    ),
                );
            }
        }
    }
}

fn title(check: &Check) -> String {
    name(&clip(&check.name, 40)).into_owned()
}
