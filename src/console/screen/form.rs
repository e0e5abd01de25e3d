//! The edit form: old and new values, errors beside their field, and old and new digest.

use ratatui::layout::Rect;

use super::canvas::{field_row, one_row};
use super::card::read_back;
use super::panel::{Cursor, Panel, choice, nearby};
use crate::card::document::{Text, Tone};
use crate::card::layout::{Row, flow};
use crate::card::text::{count, name};
use crate::card::values::{inline, path};
use crate::console::field::Field;
use crate::console::form::{Entry, Form, Input, LONGEST_VALUE};
use crate::console::state::CardView;
use crate::model::clip;

pub fn panel(card: &CardView, form: &Form, has_focus: bool, area: Rect) -> Panel {
    let width = usize::from(area.width);
    let range = nearby(form.selected, form.entries.len(), area);
    let labels: Vec<_> = form.entries[range.clone()]
        .iter()
        .map(|entry| clip(&path(&entry.pointer), width / 2))
        .collect();
    let label_width = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
    let mut panel = Panel {
        title: Text::new(Tone::Strong, "Edit"),
        head: read_back(card, width, 1, false).into_iter().chain([Row::default()]).collect(),
        beyond: [range.start, form.entries.len() - range.end],
        ..Panel::default()
    };
    let error_rows =
        |problem: &str| flow(&Text::new(Tone::Danger, format!("    ✗ {problem}")), width, 3);
    let mut error = form.error.as_ref();
    for (index, label) in range.zip(labels) {
        let (entry, start) = (&form.entries[index], panel.middle.len());
        let is_selected = index == form.selected;
        let label = Text::new(Tone::Label, format!("{label:<label_width$}  "));
        panel.middle.push(choice(
            label.then(old_value(entry)),
            is_selected && !form.on_save && has_focus,
            width,
        ));
        match (&form.typing, &entry.new) {
            (Some(field), _) if is_selected => typing(&mut panel, field, width),
            (_, Some(new)) => {
                let new = Text::new(Tone::Quiet, "    → ")
                    .with(Tone::Added, entry.shown(Some(new)).string);
                panel.middle.extend(flow(&new, width, 3));
            }
            _ => {}
        }
        if let Some(error) = error.take_if(|error| error.pointer == entry.pointer) {
            panel.middle.extend(error_rows(&error.problem));
        }
        if is_selected {
            let cursor_row = panel
                .cursor
                .map(|(Cursor::Middle(row, _) | Cursor::Head(row, _) | Cursor::Tail(row))| row);
            let cramped = area.height < 14;
            panel.cursor = panel.cursor.or(Some(Cursor::Middle(start, 0)));
            panel.focus = Some(cursor_row.filter(|_| cramped).unwrap_or(start)..panel.middle.len());
        }
    }
    panel.tail.push(Row::default());
    panel.tail.extend(error.map(|error| error_rows(&error.to_string())).unwrap_or_default());
    if let Some(preview) = &form.preview {
        panel.tail.push(one_row(
            &Text::from(format!("  {} → ", form.digest.short()))
                .with(Tone::Strong, preview.digest.short()),
            width,
        ));
    }
    let save = format!(
        "Save as revision {}{}",
        card.detail.proposal.revision() + 1,
        if form.saving { " (saving)" } else { "" }
    );
    panel.cursor = form.on_save.then_some(Cursor::Tail(0)).or(panel.cursor);
    panel.tail.push(choice(Text::from(save).quiet("  does not approve"), form.on_save, width));
    panel
}

fn old_value(entry: &Entry) -> Text {
    let dropped =
        Text::new(Tone::Danger, if entry.dropped == Some(true) { "DROPPED " } else { "" });
    dropped.then(match &entry.input {
        Input::Append(_) => Text::new(Tone::Quiet, "(add an item)"),
        Input::Group(id) if id.is_empty() => Text::new(Tone::Quiet, "(item)"),
        Input::Group(id) => name(id).into(),
        Input::Choice(options) => {
            let options: Vec<_> =
                options.iter().take(20).map(|option| inline(Some(option)).string).collect();
            entry.shown(entry.old.as_ref()).quiet(format!("  one of {}", options.join(", ")))
        }
        _ => entry.shown(entry.old.as_ref()),
    })
}

/// The cursor's line, between a few of its neighbours.
fn typing(panel: &mut Panel, field: &Field, width: usize) {
    const AROUND: usize = 2;
    let (before, after) = field.halves();
    let line = |text: &str| {
        one_row(&Text::new(Tone::Quiet, "    │ ").plain(clip(text, LONGEST_VALUE)), width)
    };
    let more = |lines: usize| {
        (lines > AROUND).then(|| {
            one_row(
                &Text::new(
                    Tone::Quiet,
                    format!("      ({} not shown)", count(lines - AROUND, "line")),
                ),
                width,
            )
        })
    };
    let above: Vec<_> = before.rsplit('\n').skip(1).take(AROUND).collect();
    panel.middle.extend(more(before.matches('\n').count()));
    panel.middle.extend(above.into_iter().rev().map(line));
    let (row, column) = field_row(Text::new(Tone::Key, "    → "), field, width);
    panel.cursor = Some(Cursor::Middle(panel.middle.len(), column));
    panel.middle.push(row);
    panel.middle.extend(after.split('\n').skip(1).take(AROUND).map(line));
    panel.middle.extend(more(after.matches('\n').count()));
}
