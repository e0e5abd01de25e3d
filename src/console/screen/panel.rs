//! A box over the foot of a pane: a pinned head and tail, and a middle that scrolls between them.

use ratatui::layout::{Position, Rect};

use super::canvas::{Canvas, field_row, one_row, row_of};
use crate::card::document::{Text, Tone};
use crate::card::layout::{Row, flow};
use crate::card::text::grouped;
use crate::console::state::Picker;

#[derive(Default)]
pub struct Panel {
    pub title: Text,
    pub head: Vec<Row>,
    pub middle: Vec<Row>,
    pub tail: Vec<Row>,
    /// How many rows before and after `middle` were too far off to be worth laying out.
    pub beyond: [usize; 2],
    /// The rows of `middle` that must be in sight, or else how far it is scrolled.
    pub focus: Option<std::ops::Range<usize>>,
    pub scroll: usize,
    /// The key that scrolls, for when no focus does.
    pub scroll_key: String,
    pub cursor: Option<Cursor>,
    /// It takes its whole area, however little it holds.
    pub fills: bool,
    /// Rows of `middle` that are passed over before `scroll` counts.
    pub skipped: usize,
}

/// A row of one part, and a column.
#[derive(Clone, Copy)]
pub enum Cursor {
    Head(usize, usize),
    Middle(usize, usize),
    /// Counted from the last row.
    Tail(usize),
}

/// A row that can be chosen. The marker, not a colour, says that it has the focus.
pub fn choice(text: Text, focused: bool, width: usize) -> Row {
    match focused {
        true => one_row(&Text::new(Tone::Key, "> ").with(Tone::Focus, text.string), width),
        false => one_row(&Text::from("  ").then(text), width),
    }
}

/// The items that can be on screen together with the selected one.
pub fn nearby(selected: usize, length: usize, area: Rect) -> std::ops::Range<usize> {
    selected.saturating_sub(area.height.into())..length.min(selected + usize::from(area.height) + 1)
}

impl Panel {
    /// Returns how far the middle is scrolled.
    pub fn draw(mut self, canvas: &mut Canvas, area: Rect) -> usize {
        let room = usize::from(canvas.inner(area).height);
        if self.head.len() + self.middle.len() + self.tail.len() > room {
            [&mut self.head, &mut self.tail]
                .into_iter()
                .for_each(|rows| rows.retain(|row| row.width > 0));
        }
        let fits = room.saturating_sub(self.head.len() + self.tail.len());
        let overflows = self.middle.len() > fits;
        let shown = if overflows { fits.saturating_sub(1) } else { self.middle.len() };
        let scroll = match &self.focus {
            Some(focus) => (focus.end + shown / 2).saturating_sub(shown).min(focus.start),
            None => self.skipped + self.scroll,
        }
        .min(self.middle.len() - shown);

        let height = (self.head.len() + shown + usize::from(overflows) + self.tail.len()).min(room)
            as u16
            + (area.height - room as u16);
        // With no border to set it apart, the panel takes the whole pane.
        let area = if canvas.framed && !self.fills {
            Rect { y: area.bottom() - height, height, ..area }
        } else {
            area
        };
        canvas.clear(area);
        let inner = canvas.pane(area, &self.title, true);
        let hidden = [
            ("↑", self.beyond[0] + scroll),
            ("↓", self.beyond[1] + self.middle.len() - shown - scroll),
        ];
        let hidden: Vec<_> = hidden
            .iter()
            .filter(|(_, rows)| *rows > 0)
            .map(|(arrow, rows)| format!("{arrow} {} more", grouped(*rows)))
            .collect();
        let more = (overflows && fits > 0).then(|| {
            one_row(
                &Text::new(Tone::Strong, format!("  {}{}", hidden.join("  "), self.scroll_key)),
                inner.width,
            )
        });
        let cursor = match self.cursor {
            Some(Cursor::Head(row, column)) => Some((row, column)),
            Some(Cursor::Middle(row, column)) => row
                .checked_sub(scroll)
                .filter(|row| *row < shown)
                .map(|row| (self.head.len() + row, column)),
            Some(Cursor::Tail(row)) => Some((
                (self.head.len() + shown + usize::from(more.is_some()) + self.tail.len())
                    .saturating_sub(row + 1),
                0,
            )),
            None => None,
        };
        canvas.cursor = cursor
            .or(Some((0, 0)))
            .map(|(row, column)| Position::new(inner.x + column as u16, row_of(inner, row).y));
        let rows: Vec<_> = self
            .head
            .into_iter()
            .chain(self.middle.into_iter().skip(scroll).take(shown))
            .chain(more)
            .chain(self.tail)
            .collect();
        canvas.rows(inner, &rows);
        scroll.saturating_sub(self.skipped)
    }
}

/// Paragraphs to read.
pub fn page(title: &str, paragraphs: &[Text], scroll: usize, area: Rect) -> Panel {
    let rows = |text: &Text| match text.string.is_empty() {
        true => vec![Row::default()],
        false => flow(text, area.width.into(), 12),
    };
    let middle = paragraphs.iter().flat_map(rows).collect();
    Panel { title: Text::new(Tone::Strong, title), middle, scroll, ..Panel::default() }
}

pub fn picker(picker: &Picker, area: Rect) -> Panel {
    let width = area.width.into();
    let range = nearby(picker.selected.unwrap_or(0), picker.shown.len(), area);
    let row = |at: usize| {
        choice(picker.items[picker.shown[at]].0.clone(), picker.selected == Some(at), width)
    };
    let (filter, column) = field_row(Text::new(Tone::Key, "Search: "), &picker.filter, width);
    let counts = format!(" {} of {}", grouped(picker.shown.len()), grouped(picker.items.len()));
    Panel {
        title: Text::new(Tone::Strong, picker.title()).quiet(counts),
        cursor: match picker.selected.filter(|_| picker.moved) {
            Some(at) => Some(Cursor::Middle(at - range.start, 0)),
            None => Some(Cursor::Head(0, column)),
        },
        head: vec![filter],
        focus: picker.selected.map(|at| at - range.start..at - range.start + 1),
        beyond: [range.start, picker.shown.len() - range.end],
        middle: range.map(row).collect(),
        ..Panel::default()
    }
}
