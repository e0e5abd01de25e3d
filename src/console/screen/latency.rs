//! The latency screen.

use ratatui::layout::Rect;

use super::canvas::one_row;
use super::panel::{Cursor, Panel};
use crate::card::document::{Text, Tone};
use crate::card::latency::{self, fate, title};
use crate::card::layout::{Row, flow};
use crate::console::intent::Intent;
use crate::console::state::State;
use crate::console::update::latency::Latency;
use crate::model::latency::Class;

/// From here, the charts stand beside the figures.
const WIDE_ENOUGH_FOR_BOTH: usize = 110;

pub fn panel(state: &State, view: &Latency, area: Rect) -> Panel {
    let width = usize::from(area.width);
    let mut panel = Panel {
        title: Text::new(Tone::Strong, "Latency")
            .quiet(format!(" {}", latency::window(view.window))),
        fills: true,
        ..Panel::default()
    };
    let Some((report, class)) = view.report.as_ref().zip(view.selected()) else {
        let words = if view.report.is_some() {
            "No requests in this window. Left and Right choose another."
        } else {
            "Working out the figures…"
        };
        panel.middle = flow(&words.into(), width, 3);
        return panel;
    };
    let (heading, rows, selected) = match view.request {
        Some(at) => {
            let fates = class
                .slowest
                .iter()
                .map(fate)
                .map(|fate| fate.len())
                .max()
                .unwrap_or(0)
                .min(width / 2);
            let row =
                |example| Text::from(format!("{:<fates$}  ", fate(example))).plain(&example.effect);
            (
                Text::new(Tone::Label, format!("The slowest requests of {}", title(class))),
                class.slowest.iter().map(row).collect(),
                at,
            )
        }
        None => {
            let (heading, rows) = latency::table(report, width - 2);
            (heading, rows, view.class)
        }
    };
    panel.head.push(one_row(&Text::from("  ").then(heading), width));
    panel.middle.extend(rows.into_iter().enumerate().map(|(at, text)| {
        let mut row = one_row(
            &Text::new(Tone::Key, if at == selected { "> " } else { "  " }).then(text),
            width,
        );
        if at == selected {
            row.band(Tone::SelectedRow, width);
        }
        row
    }));
    (panel.cursor, panel.scroll) = (Some(Cursor::Middle(selected, 0)), view.scroll);
    // Scrolling starts with the selected row still in sight.
    let below_the_fold = (selected + 3).saturating_sub(area.height.into());
    panel.skipped = below_the_fold;
    if view.request.is_some() {
        panel.focus = Some(selected..selected + 1);
        return panel;
    }
    panel.scroll_key = format!(": {}", state.settings.keymap.hint(Intent::PageDown));
    panel.middle.push(Row::default());
    panel.middle.extend(details(state, class, width));
    for [what, evidence, remedy] in latency::findings(report) {
        panel.middle.push(Row::default());
        panel.middle.extend(
            [what, Text::from("  ").then(evidence), Text::from("  ").then(remedy)]
                .iter()
                .flat_map(|text| flow(text, width, 6)),
        );
    }
    panel
}

fn details(state: &State, class: &Class, width: usize) -> Vec<Row> {
    let (beside, ascii) = (width >= WIDE_ENOUGH_FOR_BOTH, state.settings.ascii);
    let (left, right) = if beside { (width - 52, 50) } else { (width, width) };
    let heading = |words: &str| one_row(&Text::new(Tone::Heading, words), right);
    let mut figures = vec![heading(&title(class))];
    figures.extend(latency::figures(class).into_iter().flat_map(|(label, text)| {
        flow(&Text::new(Tone::Label, format!("{label:<12}")).then(text), left, 4)
    }));
    let chart = |words, rows: Vec<Text>| {
        let heading = [Row::default(), heading(words)].into_iter().filter(|_| !rows.is_empty());
        heading.chain(rows.iter().map(|text| one_row(text, right))).collect::<Vec<_>>()
    };
    let mut charts =
        chart("Trend of the total's p95", latency::trend(class, &state.clock, right, ascii));
    let distribution =
        chart("Distribution of the total", latency::distribution(class, right, ascii));
    if !beside {
        return [figures, charts, distribution].concat();
    }
    charts.extend(distribution);
    let mut charts = charts.into_iter().skip(1);
    figures.resize(figures.len().max(charts.len()), Row::default());
    figures
        .into_iter()
        .map(|row| row.padded(left + 2).then(charts.next().unwrap_or_default()))
        .collect()
}
