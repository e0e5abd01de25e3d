//! A class's trend and distribution, drawn in text. Every bar has its number beside it.

use crate::card::clock::{Clock, exact};
use crate::card::document::{Text, Tone};
use crate::card::text::{count, grouped};
use crate::model::latency::Class;

const HEIGHT: usize = 5;
const AXIS: usize = 8;

/// The p95 of the total time, step by step. A step over budget is marked beneath.
pub fn trend(class: &Class, clock: &Clock, width: usize, ascii: bool) -> Vec<Text> {
    let (Some((first, _)), Some((last, _))) = (class.trend.first(), class.trend.last()) else {
        return Vec::new();
    };
    let values: Vec<_> = class.trend.iter().map(|(_, figures)| figures.p95).collect();
    let top = values.iter().flatten().fold(f64::MIN_POSITIVE, |top, value| top.max(*value));
    let step = (width.saturating_sub(AXIS) / values.len()).clamp(1, 4);
    let levels: Vec<_> = if ascii { " ...####" } else { " ▁▂▃▄▅▆▇" }
        .chars()
        .chain([if ascii { '#' } else { '█' }])
        .collect();
    let cell = |c: char| format!("{:<step$}", c.to_string().repeat(step.saturating_sub(1).max(1)));
    let is_over = |value: &Option<f64>| *value > Some(class.budget);
    let row = |row: usize| {
        let axis = Text::new(
            Tone::Quiet,
            format!(
                "{:>7} ",
                if row + 1 == HEIGHT {
                    exact(top)
                } else if row == 0 {
                    "0".into()
                } else {
                    String::new()
                }
            ),
        );
        values.iter().fold(axis, |text, value| {
            let eighths = value
                .map_or(0, |value| ((value / top * (HEIGHT * 8) as f64).round() as usize).max(1));
            text.with(
                if is_over(value) { Tone::Danger } else { Tone::Hunk },
                cell(levels[eighths.saturating_sub(row * 8).min(8)]),
            )
        })
    };
    let mut rows: Vec<_> = (0..HEIGHT).rev().map(row).collect();
    if values.iter().any(is_over) {
        let marks: String =
            values.iter().map(|value| cell(if is_over(value) { '^' } else { ' ' })).collect();
        rows.push(Text::new(Tone::Quiet, format!("{:>7} ", "over")).with(Tone::Danger, marks));
    }
    let (first, last) = (clock.time(*first), clock.time(*last));
    let gap = (values.len() * step).saturating_sub(first.len() + last.len() + 1).max(1);
    rows.push(Text::new(Tone::Quiet, format!("{:AXIS$}{first}{:gap$}{last}", "", "")));
    rows
}

pub fn trend_in_words(class: &Class, clock: &Clock) -> Vec<String> {
    let steps = class.trend.iter().filter_map(|(from, figures)| {
        let over = if figures.p95? > class.budget { ", over budget" } else { "" };
        Some(format!(
            "Trend: p95 {}{over}, from {}, in {}",
            exact(figures.p95?),
            clock.time(*from),
            count(figures.count, "decision")
        ))
    });
    let bands = bands(class)
        .filter(|(_, number)| *number > 0)
        .map(|(band, number)| format!("{} {band}", grouped(number)));
    let spread = Some(bands.collect::<Vec<_>>().join(", ")).filter(|bands| !bands.is_empty());
    steps.chain(spread.map(|bands| format!("Distribution: {bands}"))).collect()
}

fn bands(class: &Class) -> impl Iterator<Item = (String, usize)> {
    let [.., longest] = Class::BANDS;
    let names = Class::BANDS.into_iter().map(|band| format!("up to {}", exact(band as f64)));
    names.chain([format!("over {}", exact(longest as f64))]).zip(class.distribution)
}

pub fn distribution(class: &Class, width: usize, ascii: bool) -> Vec<Text> {
    let most = class.distribution.into_iter().max().unwrap_or(0);
    let room = width.saturating_sub(13 + grouped(most).len()).min(40);
    let bar = |(band, number): (String, usize)| {
        let bar = if ascii { "#" } else { "■" }.repeat((number * room).div_ceil(most));
        Text::new(Tone::Quiet, format!("{band:>10} "))
            .with(Tone::Hunk, bar)
            .plain(format!(" {}", grouped(number)))
    };
    bands(class).filter(|_| most > 0).map(bar).collect()
}
