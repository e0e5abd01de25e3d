//! Puts laid-out rows on the screen. Rows are already escaped, and nothing else is ever drawn.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Modifier;
use ratatui::symbols::border;
use ratatui::widgets::{Block, Widget as _};

use crate::card::document::{Text, Tone};
use crate::card::layout::{Row, flow};
use crate::card::text::glyphs;
use crate::console::field::Field;
use crate::console::theme::Theme;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    /// Whether panes have borders.
    pub framed: bool,
    pub ascii: bool,
    /// The real cursor, which a screen reader follows.
    pub cursor: Option<Position>,
}

const ASCII_BORDER: border::Set = border::Set {
    top_left: "+",
    top_right: "+",
    bottom_left: "+",
    bottom_right: "+",
    vertical_left: "|",
    vertical_right: "|",
    horizontal_top: "-",
    horizontal_bottom: "-",
};

/// One column in from each side.
pub fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// The area's row at `index`, which has no height if there is none.
pub fn row_of(area: Rect, index: usize) -> Rect {
    let index = index.min(area.height.into()) as u16;
    Rect { y: area.y + index, height: u16::from(index < area.height), ..area }
}

pub fn one_row(text: &Text, width: impl Into<usize>) -> Row {
    flow(text, width.into(), 1).pop().unwrap_or_default()
}

/// The part of a field that surrounds its cursor, after a prefix, and the cursor's column.
pub fn field_row(prefix: Text, field: &Field, width: usize) -> (Row, usize) {
    let (before, after) = field.halves();
    let (before, after) =
        (before.rsplit('\n').next().unwrap_or(before), after.split('\n').next().unwrap_or(after));
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(width * 8))..];
    let prefix_width = one_row(&prefix, width).width;
    let (room, mut used, mut from) = (width.saturating_sub(prefix_width + 3), 0, near.len());
    for glyph in glyphs(near).iter().rev() {
        if used + glyph.width > room {
            break;
        }
        (used, from) = (used + glyph.width, glyph.at);
    }
    let clipped = near.len() - from < before.len();
    let after = &after[..after.floor_char_boundary(width * 8)];
    let text = prefix.quiet(if clipped { "…" } else { "" }).plain(&near[from..]).plain(after);
    (one_row(&text, width), prefix_width + usize::from(clipped) + used)
}

impl Canvas<'_> {
    pub fn inner(&self, area: Rect) -> Rect {
        if self.framed { area.inner(Margin::new(2, 1)) } else { inset(area) }
    }

    /// Draws a pane's border and title, if panes have them, and gives the area inside.
    pub fn pane(&mut self, area: Rect, title: &Text, active: bool) -> Rect {
        if self.framed {
            let tone = if active { Tone::ActiveBorder } else { Tone::Border };
            Block::bordered()
                .border_set(self.border())
                .border_style(self.theme.style(tone))
                .render(area, self.buffer);
            if !title.string.is_empty() {
                self.label(row_of(inset(area), 0), title, false);
            }
        }
        self.inner(area)
    }

    /// Text set into a border or rule, with a space on each side.
    pub fn label(&mut self, area: Rect, text: &Text, at_right: bool) {
        let row = one_row(&Text::from(" ").then(text.clone()).plain(" "), area.width);
        let width = row.width as u16;
        let area = Rect {
            x: if at_right { area.right().saturating_sub(width) } else { area.x },
            width,
            ..area
        };
        self.clear(area);
        self.row(area, &row);
    }

    fn border(&self) -> border::Set<'static> {
        if self.ascii { ASCII_BORDER } else { border::ROUNDED }
    }

    /// Puts the cursor at the start of a row.
    pub fn focus(&mut self, row: Rect) {
        self.cursor = (!row.is_empty()).then(|| row.as_position());
    }

    pub fn rule(&mut self, area: Rect) {
        let line = self.border().horizontal_top;
        for position in area.positions() {
            self.buffer[position].set_symbol(line).set_style(self.theme.style(Tone::Border));
        }
    }

    pub fn clear(&mut self, area: Rect) {
        ratatui::widgets::Clear.render(area, self.buffer);
        self.fill(area);
    }

    /// Gives an area the theme's own background, if it has one.
    pub fn fill(&mut self, area: Rect) {
        let plain = self.theme.style(Tone::Plain);
        if plain != Default::default() {
            self.buffer.set_style(area, plain);
        }
    }

    pub fn text(&mut self, area: Rect, text: &Text) {
        self.row(area, &one_row(text, area.width));
    }

    /// `right` keeps all its room, and `left` gets the rest.
    pub fn split(&mut self, area: Rect, left: &Text, right: &Text) {
        let right = one_row(right, area.width);
        let left_width = area.width.saturating_sub(right.width as u16);
        self.text(Rect { width: left_width.saturating_sub(1), ..area }, left);
        self.row(Rect { x: area.x + left_width, width: area.width - left_width, ..area }, &right);
    }

    pub fn rows(&mut self, area: Rect, rows: &[Row]) {
        rows.iter().enumerate().for_each(|(index, row)| self.row(row_of(area, index), row));
    }

    pub fn row(&mut self, area: Rect, row: &Row) {
        if area.is_empty() {
            return;
        }
        let mut x = area.x;
        for piece in &row.pieces {
            let (style, room) = (self.theme.layered(piece.tones), area.right().saturating_sub(x));
            let is_unseen = style.bg.is_none()
                && !style.add_modifier.intersects(Modifier::REVERSED | Modifier::UNDERLINED);
            if is_unseen && piece.text.bytes().all(|byte| byte == b' ') {
                // The cells are blank already, and restyling them would only lengthen the frame.
                x += (piece.text.len() as u16).min(room);
            } else if piece.text.is_ascii() {
                // Most text; splitting it into graphemes would be a third of a frame's work.
                let (text, start) = (
                    &piece.text[..piece.text.len().min(room.into())],
                    self.buffer.index_of(area.x, area.y) + usize::from(x - area.x),
                );
                for (at, cell) in
                    self.buffer.content[start..start + text.len()].iter_mut().enumerate()
                {
                    cell.set_symbol(&text[at..=at]).set_style(style);
                }
                x += text.len() as u16;
            } else {
                (x, _) = self.buffer.set_stringn(x, area.y, &piece.text, room.into(), style);
            }
        }
    }

    pub fn field(&mut self, area: Rect, prefix: Text, field: &Field) {
        let (row, column) = field_row(prefix, field, area.width.into());
        self.row(area, &row);
        self.cursor = Some(Position::new(area.x + column as u16, area.y));
    }
}
