//! What `stats` reports, for Prometheus. Every label comes from policy or configuration, never from an agent.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse as _, Response};
use parking_lot::Mutex;

use super::access::Outcome;
use super::{Server, log};
use crate::model::latency::{Class, Report, Scope};
use crate::model::time::Period;
use crate::model::vault::Lock;
use crate::queue::{Oversee as _, now};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const WINDOWS: [(&str, Period); 2] =
    [("1h", Period::minutes(60)), ("24h", Period::minutes(24 * 60))];

#[derive(Default)]
pub struct Metrics {
    /// The queue's figures, with the event and time that they were worked out at.
    latest: tokio::sync::Mutex<Option<(i64, Instant, String)>>,
    /// By webhook and result.
    pub notices: Mutex<BTreeMap<(String, &'static str), u64>>,
}

/// Samples by name and help. A name that ends in `_total` is a counter.
#[derive(Default)]
struct Sheet(BTreeMap<(&'static str, &'static str), String>);

impl Sheet {
    fn set(&mut self, name: &'static str, help: &'static str, labels: &[(&str, &str)], value: f64) {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0.entry((name, help)).or_default(), "yeanay_{name}{labels} {value}");
    }

    fn text(self) -> String {
        let family = |((name, help), samples): ((&str, &str), String)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# HELP yeanay_{name} {help}\n# TYPE yeanay_{name} {kind}\n{samples}")
        };
        self.0.into_iter().map(family).collect()
    }

    fn all_time(&mut self, class: &Class) {
        let label = ("class", &*class.class);
        self.set("proposals_total", "Proposals taken in.", &[label], class.total as f64);
        for (ending, count) in endings(class) {
            self.set(
                "endings_total",
                "Proposals by how their wait ended.",
                &[label, ("ending", ending)],
                count as f64,
            );
        }
        self.set("pending", "Proposals waiting for a decision.", &[label], class.pending as f64);
        self.set(
            "oldest_pending_seconds",
            "How long the oldest has waited.",
            &[label],
            class.oldest_pending.unwrap_or(0.0),
        );
    }

    fn in_window(&mut self, report: &Report, window: &str) {
        for class in &report.classes {
            let labels = [("class", &*class.class), ("window", window)];
            let with = |more: &[(&'static str, &'static str)]| [&labels, more].concat();
            self.set("budget_seconds", "The shortest budget in the class.", &labels, class.budget);
            self.set(
                "breaches",
                "Requests that expired or took longer than their budget.",
                &labels,
                class.breaches as f64,
            );
            self.set(
                "over_budget",
                "Whether the 95th percentile is over budget.",
                &labels,
                f64::from(u8::from(class.over_budget)),
            );
            self.set(
                "needed_a_person_ratio",
                "The share that policy did not settle.",
                &labels,
                class.needed_a_person,
            );
            self.set(
                "backwards",
                "Requests whose times run backwards.",
                &labels,
                class.backwards as f64,
            );
            for (ending, count) in endings(class) {
                self.set(
                    "recent_endings",
                    "Recent proposals by how their wait ended.",
                    &with(&[("ending", ending)]),
                    count as f64,
                );
            }
            let spans = [
                ("presentation_delay", class.presentation_delay),
                ("queue_wait", class.queue_wait),
                ("decision_time", class.decision_time),
                ("execution_time", class.execution_time),
                ("total_time", class.total_time),
            ];
            for (span, times) in spans {
                self.set(
                    "latency_samples",
                    "How many requests the percentiles cover.",
                    &with(&[("span", span)]),
                    times.count as f64,
                );
                for (percentile, value) in [("50", times.p50), ("95", times.p95)] {
                    let labels = with(&[("span", span), ("percentile", percentile)]);
                    value.inspect(|value| {
                        self.set(
                            "latency_seconds",
                            "Percentiles of human decisions.",
                            &labels,
                            *value,
                        )
                    });
                }
            }
        }
        for finding in &report.findings {
            let labels = [
                ("finding", finding.finding.name()),
                ("type", &finding.action_type),
                ("window", window),
            ];
            self.set(
                "finding",
                "Present while `yeanay stats` has this finding for a row of policy.",
                &labels,
                1.0,
            );
        }
    }
}

fn endings(class: &Class) -> [(&'static str, usize); 7] {
    let Class { approved, denied, expired, withdrawn, elsewhere, auto, refused, .. } = *class;
    [
        ("approved", approved),
        ("denied", denied),
        ("expired", expired),
        ("withdrawn", withdrawn),
        ("elsewhere", elsewhere),
        ("auto", auto),
        ("refused", refused),
    ]
}

impl Server {
    pub(super) async fn metrics(&self) -> Outcome<Response> {
        let (mut sheet, flag) = (Sheet::default(), |holds: bool| f64::from(u8::from(holds)));
        sheet.set(
            "leader",
            "Whether this server mirrors backends and sends notices.",
            &[],
            flag(*self.leads.borrow()),
        );
        sheet.set(
            "sessions",
            "Gates and consoles that this server hears from.",
            &[],
            self.sessions.count() as f64,
        );
        let is_broken = self.troubles.lock().contains_key("policy");
        sheet.set(
            "policy_broken",
            "Whether the last reload failed, so the old policy applies.",
            &[],
            flag(is_broken),
        );
        let oversight = self.engine.oversight().await?;
        sheet.set(
            "vault_locked",
            "Whether there is a vault that this server cannot open.",
            &[],
            flag(oversight.vault == Lock::Locked),
        );
        sheet.set(
            "open_retrospectives",
            "Uses of emergency access that nobody has looked back at.",
            &[],
            oversight.retrospectives.len() as f64,
        );
        let dropped = log::DROPPED.load(Ordering::Relaxed) as f64;
        sheet.set(
            "log_lines_dropped_total",
            "Lines lost because the log was not read in time.",
            &[],
            dropped,
        );
        for backend in self.backends.borrow().clone() {
            let label = [("backend", &*backend.name)];
            sheet.set(
                "backend_up",
                "Whether a backend can be read.",
                &label,
                flag(backend.outage.is_none()),
            );
            sheet.set(
                "backend_unconfirmed",
                "Decisions that a backend has not confirmed.",
                &label,
                backend.unconfirmed as f64,
            );
        }
        for ((webhook, result), count) in self.metrics.notices.lock().clone() {
            sheet.set(
                "notices_total",
                "Tries to send a notice.",
                &[("webhook", &webhook), ("result", result)],
                count as f64,
            );
        }
        Ok(([(CONTENT_TYPE, MEDIA_TYPE)], sheet.text() + &self.queue_metrics().await?)
            .into_response())
    }

    async fn queue_metrics(&self) -> Outcome<String> {
        let mut latest = self.metrics.latest.lock().await;
        let event = self.engine.last_event().await?;
        if let Some((_, _, text)) = latest
            .as_ref()
            .filter(|(known, at, _)| *known == event && at.elapsed() < Duration::from_secs(5))
        {
            return Ok(text.clone());
        }
        let (mut sheet, scope) =
            (Sheet::default(), Scope { window: None, now: now(), in_depth: false });
        let mut classes = self.engine.latency_by_row(scope).await?.classes;
        // A counter that first appears at 1 shows no increase.
        for name in self.engine.policy()?.class_names().into_iter().chain(["other".into()]) {
            if classes.iter().all(|known| known.class != name) {
                classes.push(Class { class: name, ..Class::default() });
            }
        }
        classes.iter().for_each(|class| sheet.all_time(class));
        for (name, window) in WINDOWS {
            sheet.in_window(
                &self.engine.latency_by_row(Scope { window: Some(window), ..scope }).await?,
                name,
            );
        }
        Ok(latest.insert((event, Instant::now(), sheet.text())).2.clone())
    }
}
