//! The header, the notice and the row of controls.

use ratatui::layout::Rect;

use super::canvas::{Canvas, inset, one_row};
use crate::card::document::{Text, Tone};
use crate::card::layout::{Row, flow};
use crate::card::text::{count, grouped};
use crate::console::form::Input;
use crate::console::health::{self, Brevity};
use crate::console::intent::Intent;
use crate::console::state::{Layer, MenuFocus, Phase, State};

pub fn header(canvas: &mut Canvas, area: Rect, state: &State) {
    let mut left = Text::new(Tone::Strong, if area.width >= 60 { "yeanay   " } else { "" });
    if let Some(totals) = state.totals.filter(|_| state.outage.is_none()) {
        left = left.plain(format!("{} pending", grouped(totals.pending)));
        if totals.over_budget > 0 {
            left = left
                .quiet(" · ")
                .with(Tone::Danger, format!("{} over budget", grouped(totals.over_budget)));
        }
        if let Some(oldest) = totals.oldest.filter(|_| area.width >= 60) {
            left = left.quiet(" · ").plain(format!(
                "oldest {}",
                if state.settings.still {
                    state.clock.time(oldest)
                } else {
                    state.clock.age(oldest)
                }
            ));
        }
    }
    let room = usize::from(inset(area).width).saturating_sub(one_row(&left, area.width).width + 2);
    let forms = [Brevity::Whole, Brevity::Problems, Brevity::Count]
        .map(|form| health::summary(state, form));
    let [.., shortest] = &forms;
    let health =
        forms.iter().find(|text| one_row(text, 1000usize).width <= room).unwrap_or(shortest);
    canvas.split(inset(area), &left, health);
}

pub fn notice(state: &State, width: u16, most: usize) -> Vec<Row> {
    let outage = state.outage.as_ref().map(|outage| Text::new(Tone::Danger, &outage.why));
    state
        .notice
        .as_ref()
        .or(outage.as_ref())
        .map(|text| flow(text, width.into(), most))
        .unwrap_or_default()
}

pub fn footer(canvas: &mut Canvas, area: Rect, state: &State) {
    let area = inset(area);
    let (field, prompt, found) = match &state.layer {
        Some(Layer::Filter) => (&state.list.filter, "Filter: ", matches(state.list.total())),
        Some(Layer::Search(field)) => {
            (field, "Search: ", search_position(state).unwrap_or_default())
        }
        Some(Layer::Menu(menu)) if matches!(menu.phase, Phase::Opening(_)) => {
            return controls(canvas, area, state, state.controls());
        }
        Some(layer) => return controls(canvas, area, state, layer_controls(layer)),
        None => return controls(canvas, area, state, state.controls()),
    };
    let found = Text::new(Tone::Quiet, if field.text().is_empty() { "" } else { &found });
    canvas.split(area, &Text::default(), &found);
    canvas.field(
        Rect { width: area.width.saturating_sub(found.string.len() as u16 + 1), ..area },
        Text::new(Tone::Key, prompt),
        field,
    );
}

/// `match 2 of 9`, while a card is being searched.
pub fn search_position(state: &State) -> Option<String> {
    let search = state.open_card()?.pager().search.as_ref()?;
    Some(match search.matches.len() {
        0 => matches(0),
        total => format!("match {} of {}", grouped(search.current + 1), grouped(total)),
    })
}

fn matches(total: usize) -> String {
    match total {
        0 => "no match".to_owned(),
        1 => count(1, "match"),
        _ => format!("{} matches", grouped(total)),
    }
}

fn layer_controls(layer: &Layer) -> Vec<(Intent, &'static str)> {
    let cancel = (Intent::Back, "Cancel");
    match layer {
        Layer::Menu(menu) if menu.phase == Phase::Sending => Vec::new(),
        Layer::Menu(menu) if matches!(menu.focus, MenuFocus::Message | MenuFocus::Note) => {
            vec![
                (
                    Intent::Select,
                    if menu.intent == Intent::Reject { "Back to reasons" } else { "Done" },
                ),
                (Intent::NextControl, "Next field"),
            ]
        }
        Layer::Menu(menu) => {
            let choose = if menu.focus == MenuFocus::Nothing {
                (Intent::Down, "Move")
            } else {
                (Intent::Select, "Choose")
            };
            let fields = menu.fields().first().map(|(_, label, _)| (Intent::NextControl, *label));
            [cancel, choose].into_iter().chain(fields).collect()
        }
        Layer::Form(form) if form.typing.is_some() => vec![
            (Intent::Select, "Done"),
            cancel,
            (Intent::Newline, "New line"),
            (Intent::Editor, "$EDITOR"),
        ],
        Layer::Form(form) if form.on_save => {
            vec![(Intent::Select, "Save"), cancel, (Intent::Up, "Fields")]
        }
        Layer::Form(form) => {
            let (entry, save) = (form.entry(), (Intent::NextControl, "To Save"));
            let change = match entry.input {
                Input::Group(_) => "Drop or keep",
                Input::Choice(_) => "Next option",
                _ => "Change",
            };
            [(Intent::Select, change), cancel, save]
                .into_iter()
                .chain(entry.dropped.map(|_| (Intent::Drop, "Drop")))
                .chain(entry.input.is_typed().then_some((Intent::Editor, "$EDITOR")))
                .collect()
        }
        Layer::Backends(_) => vec![(Intent::Back, "Close"), (Intent::Down, "Scroll")],
        Layer::Picker(_) | Layer::Filter | Layer::Search(_) => {
            vec![(Intent::Down, "Move"), (Intent::Select, "Choose"), (Intent::Back, "Close")]
        }
    }
}

/// When they do not all fit, the least needed go first. Help and the focused one always stay.
fn controls(canvas: &mut Canvas, area: Rect, state: &State, mut controls: Vec<(Intent, &str)>) {
    let gap = if area.width < 70 { "  " } else { "   " };
    let line = |controls: &[(Intent, &str)]| {
        controls.iter().enumerate().fold(Text::default(), |text, (index, (intent, label))| {
            let (text, key) = (
                text.plain(if index == 0 { "" } else { gap }),
                state.settings.keymap.hint(*intent),
            );
            match state.control == Some(*intent) {
                true => text.with(Tone::Focus, format!("[{key} {label}]")),
                false => text.with(Tone::Key, key).plain(format!(" {label}")),
            }
        })
    };
    while one_row(&line(&controls), 1000usize).width > area.width.into() {
        let can_go = |(intent, _): &(Intent, &str)| {
            *intent != Intent::Help && Some(*intent) != state.control
        };
        let Some(index) = controls.iter().rposition(can_go) else { break };
        controls.remove(index);
    }
    let line = line(&controls);
    if let Some(focus) = line.marks.iter().find(|mark| mark.tone == Tone::Focus) {
        let before = one_row(&line.string[..focus.bytes.start].into(), area.width).width as u16;
        canvas.focus(Rect { x: area.x + before, ..area });
    }
    canvas.text(area, &line);
}
