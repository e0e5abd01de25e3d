//! Lays out one line of a document as rows of a given width. It knows tones, but no terminal.

use std::borrow::Cow;
use std::ops::Range;

use super::document::{Document, Line, Mark, Role, Text, Tone};
use super::text::{Glyph, glyphs};

const TAB: &str = "→   ";
const LABEL_WIDTH: usize = 13;
/// Below this, a label gets a row to itself.
const WIDE_ENOUGH_FOR_LABELS: usize = 52;
pub const WIDE_ENOUGH_FOR_TWO_SIDES: usize = 70;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub width: usize,
    /// Clip long lines of diffs and verbatim text instead of wrapping, after skipping this many columns.
    pub clip_from: Option<usize>,
    pub side_by_side: bool,
    pub show_spaces: bool,
    /// Draw bars and markers in ASCII.
    pub ascii: bool,
}

/// Text that is safe to draw, and its tones from the bottom up: the line's, the words', any emphasis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    pub text: String,
    pub tones: [Tone; 3],
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Row {
    pub pieces: Vec<Piece>,
    pub width: usize,
    /// The lines on this row, and which of their bytes it shows.
    pub shows: Vec<(usize, Range<usize>)>,
}

/// Gives the marks that lie over a line's own, such as highlighting, as ranges of the whole text.
pub type Overlay<'a> = &'a dyn Fn(usize) -> Vec<Mark>;

impl Row {
    fn push(&mut self, text: &str, width: usize, tones: [Tone; 3]) {
        self.width += width;
        match self.pieces.last_mut() {
            Some(last) if last.tones == tones => last.text.push_str(text),
            _ => self.pieces.push(Piece { text: text.to_owned(), tones }),
        }
    }

    /// For our own text, in which every character is one column wide.
    fn frame(mut self, text: &str, tone: Tone) -> Self {
        self.push(text, text.chars().count(), [Tone::Plain, tone, Tone::Plain]);
        self
    }

    pub fn padded(self, width: usize) -> Self {
        let gap = " ".repeat(width.saturating_sub(self.width));
        self.frame(&gap, Tone::Plain)
    }

    /// Lays a tone under the whole width, for themes that give it a background.
    pub fn band(&mut self, tone: Tone, width: usize) {
        self.pieces.iter_mut().for_each(|piece| piece.tones[0] = tone);
        let gap = width.saturating_sub(self.width);
        self.pieces.push(Piece { text: " ".repeat(gap), tones: [tone, Tone::Plain, Tone::Plain] });
        self.width += gap;
    }

    pub fn then(mut self, more: Self) -> Self {
        self.pieces.extend(more.pieces);
        self.shows.extend(more.shows);
        self.width += more.width;
        self
    }

    pub fn text(&self) -> String {
        self.pieces.iter().map(|piece| piece.text.as_str()).collect()
    }
}

impl Layout {
    pub fn wrapped(width: usize) -> Self {
        Self { width, clip_from: None, side_by_side: false, show_spaces: false, ascii: false }
    }

    fn symbol(&self, fine: &'static str, ascii: &'static str) -> &'static str {
        if self.ascii { ascii } else { fine }
    }

    fn two_sides(&self) -> bool {
        self.side_by_side && self.width >= WIDE_ENOUGH_FOR_TWO_SIDES
    }

    /// No rows for an added line that is shown beside the line it replaces.
    pub fn rows(&self, document: &Document, index: usize, overlay: Overlay) -> Vec<Row> {
        let line = &document.lines()[index];
        let set = |index, width, sides: &[usize]| self.set(document, index, width, sides, overlay);
        if !self.two_sides() || !matches!(line.role, Role::Context | Role::Removed | Role::Added) {
            let own_side = [usize::from(line.role != Role::Removed)];
            return set(index, self.width, if self.width >= 60 { &[0, 1] } else { &own_side });
        }
        let (old, new) = match (line.role, line.partner()) {
            (Role::Added, Some(_)) => return Vec::new(),
            (Role::Added, None) => (None, Some(index)),
            (Role::Removed, partner) => (Some(index), partner),
            _ => (Some(index), Some(index)),
        };
        let half = (self.width - 1) / 2;
        let side = |index: Option<usize>, number| {
            index.map(|index| set(index, half, &[number])).unwrap_or_default()
        };
        let (left, right) = (side(old, 0), side(new, 1));
        let height = left.len().max(right.len());
        let filled =
            |rows: Vec<Row>| rows.into_iter().chain(std::iter::repeat(Row::default())).take(height);
        filled(left)
            .zip(filled(right))
            .map(|(left, right)| {
                left.padded(half).frame(self.symbol("│", "|"), Tone::Border).then(right)
            })
            .collect()
    }

    /// `sides` says which of the old and new line numbers to show.
    fn set(
        &self,
        document: &Document,
        index: usize,
        width: usize,
        sides: &[usize],
        overlay: Overlay,
    ) -> Vec<Row> {
        let (mut rows, role) =
            (self.set_text(document, index, width, sides, overlay), document.lines()[index].role);
        if matches!(role, Role::Removed | Role::Added) {
            rows.iter_mut().for_each(|row| row.band(base_tone(role), width));
        }
        rows
    }

    fn set_text(
        &self,
        document: &Document,
        index: usize,
        width: usize,
        sides: &[usize],
        overlay: Overlay,
    ) -> Vec<Row> {
        let line = &document.lines()[index];
        let (text, label) = (document.text(index), document.label_of(index));
        let mut rows = Vec::new();
        if width < WIDE_ENOUGH_FOR_LABELS && !label.is_empty() {
            rows.push(Row::default().frame(label, label_tone(label)));
        }
        let gutter =
            |first| gutter(self, line, label, first, width, sides, document.number_width());
        let first = gutter(!line.continues);
        let ends_line = document.lines().get(index + 1).is_none_or(|next| !next.continues);
        let mut glyphs = glyphs(text);
        self.reveal_whitespace(&mut glyphs, text, line.role, ends_line);

        let mut marks = overlay(index);
        marks.splice(0..0, document.marks(index).cloned());
        let tones = tones(text.len(), line.bytes().start, base_tone(line.role), &marks);
        let room = |gutter: &Row| width.saturating_sub(gutter.width);
        let fill = |mut row: Row, range: Range<usize>| {
            let byte = |glyph: usize| glyphs.get(glyph).map_or(text.len(), |glyph| glyph.at);
            row.shows.push((index, byte(range.start)..byte(range.end)));
            paint(&mut row, &glyphs[range], &tones);
            row
        };
        let is_code =
            matches!(line.role, Role::Context | Role::Removed | Role::Added | Role::Verbatim);
        if let Some(skip) = self.clip_from.filter(|_| is_code) {
            let start = fitting(&glyphs, skip);
            let first = if start > 0 { first.frame("‹", Tone::Warning) } else { first };
            let whole = start + fitting(&glyphs[start..], room(&first)) == glyphs.len();
            let end =
                start + fitting(&glyphs[start..], room(&first).saturating_sub(usize::from(!whole)));
            let row = fill(first, start..end);
            return vec![if whole {
                row
            } else {
                row.padded(width - 1).frame("›", Tone::Warning)
            }];
        }
        if fitting(&glyphs, room(&first)) == glyphs.len() {
            rows.push(fill(first, 0..glyphs.len()));
            return rows;
        }
        let later = gutter(false);
        let ranges = wrap(&glyphs, [room(&first), room(&later)], !is_code);
        let gutters = std::iter::once(first).chain(std::iter::repeat(later));
        rows.extend(gutters.zip(ranges).map(|(gutter, range)| fill(gutter, range)));
        rows
    }

    /// Tabs always show in code. Spaces show on request, and at the end of a changed line.
    fn reveal_whitespace(&self, glyphs: &mut [Glyph], text: &str, role: Role, ends_line: bool) {
        if matches!(role, Role::Field | Role::Item | Role::Heading | Role::Hunk) {
            return;
        }
        let changed = matches!(role, Role::Removed | Role::Added) && ends_line;
        let from = match (self.show_spaces && role != Role::Prose, changed) {
            (true, _) => 0,
            (false, true) => text.trim_end_matches([' ', '\t', '\r']).len(),
            (false, false) => text.len(),
        };
        for glyph in glyphs {
            match text.as_bytes()[glyph.at] {
                b'\t' => (glyph.shown, glyph.width, glyph.escaped) = (Cow::Borrowed(TAB), 4, false),
                b' ' if glyph.at >= from && glyph.shown == " " => glyph.shown = Cow::Borrowed("·"),
                _ => {}
            }
        }
    }
}

/// A free-standing text as rows no wider than `width`. If it needs more than `most`, the last says so.
/// Later rows are indented, so that an agent's part of the text cannot pass for a line of ours.
pub fn flow(text: &Text, width: usize, most: usize) -> Vec<Row> {
    // No more can be needed than fills the rows, however wide its characters are in bytes.
    let kept = &text.string
        [..text.string.floor_char_boundary(width.saturating_mul(most).saturating_mul(8))];
    let (glyphs, tones) = (glyphs(kept), tones(kept.len(), 0, Tone::Plain, &text.marks));
    let mut ranges = wrap(&glyphs, [width, width.saturating_sub(2)], most > 1);
    let clipped = ranges.len() > most || kept.len() < text.string.len();
    ranges.truncate(most);
    let last = ranges.len().saturating_sub(1);
    let row = |(index, range): (usize, Range<usize>)| {
        let mut row = Row::default().padded(if index == 0 { 0 } else { 2 });
        if clipped && index == last {
            let rest = &glyphs[range.start..];
            let room = width.saturating_sub(row.width + 1);
            paint(&mut row, &rest[..fitting(rest, room)], &tones);
            return row.frame("…", Tone::Plain);
        }
        paint(&mut row, &glyphs[range], &tones);
        row
    };
    ranges.into_iter().enumerate().map(row).collect()
}

fn gutter(
    layout: &Layout,
    line: &Line,
    label: &str,
    first: bool,
    width: usize,
    sides: &[usize],
    number_width: usize,
) -> Row {
    let row = Row::default();
    let labelled = || match (width >= WIDE_ENOUGH_FOR_LABELS, first) {
        (true, true) => Row::default().frame(label, label_tone(label)).padded(LABEL_WIDTH),
        (true, false) => Row::default().padded(LABEL_WIDTH),
        (false, _) => Row::default().padded(1),
    };
    let bar = if first { layout.symbol("│ ", "| ") } else { layout.symbol("↳ ", "\\ ") };
    match line.role {
        Role::Blank => row,
        Role::Field => labelled().frame(if first { "" } else { "  " }, Tone::Plain),
        Role::Code => labelled().frame(bar, Tone::Quiet),
        Role::Prose => labelled().frame(layout.symbol("│ ", "| "), Tone::Claim),
        Role::Heading => {
            row.frame(if first { layout.symbol("■ ", "# ") } else { "  " }, Tone::Heading)
        }
        Role::Item | Role::Hunk => row.padded(if first { 2 } else { 4 }),
        Role::Verbatim => row.frame(bar, Tone::Quiet),
        Role::Context | Role::Removed | Role::Added => {
            let number = |row: Row, side: &usize| match line.numbers[*side] {
                number @ 1.. if first => {
                    row.frame(&format!("{number:>number_width$} "), Tone::Quiet)
                }
                _ => row.frame(&" ".repeat(number_width + 1), Tone::Quiet),
            };
            let sign = match line.role {
                Role::Removed => "-",
                Role::Added => "+",
                _ => " ",
            };
            sides
                .iter()
                .fold(row, number)
                .frame(sign, base_tone(line.role))
                .frame(if first { " " } else { layout.symbol("↳", "\\") }, Tone::Quiet)
        }
    }
}

fn label_tone(label: &str) -> Tone {
    match label {
        super::DANGER | super::BLOCKED => Tone::Danger,
        super::WARNING => Tone::Warning,
        _ => Tone::Label,
    }
}

fn base_tone(role: Role) -> Tone {
    match role {
        Role::Prose => Tone::Claim,
        Role::Hunk => Tone::Hunk,
        Role::Removed => Tone::Removed,
        Role::Added => Tone::Added,
        _ => Tone::Plain,
    }
}

/// The tones of each byte of a line that starts at `start`. Later marks lie over earlier ones.
fn tones(length: usize, start: usize, base: Tone, marks: &[Mark]) -> Vec<[Tone; 3]> {
    let mut tones = vec![[base, Tone::Plain, Tone::Plain]; length];
    for Mark { bytes, tone } in marks {
        let layer = if matches!(tone, Tone::Changed | Tone::Match) { 2 } else { 1 };
        let within = |byte: usize| byte.saturating_sub(start).min(length);
        tones[within(bytes.start)..within(bytes.end)]
            .iter_mut()
            .for_each(|tones| tones[layer] = *tone);
    }
    tones
}

fn paint(row: &mut Row, glyphs: &[Glyph], tones: &[[Tone; 3]]) {
    let tones_of = |glyph: &Glyph| match tones[glyph.at] {
        [line, _, emphasis] if glyph.escaped => [line, Tone::Escape, emphasis],
        // A changed word keeps its line's tone, which says whether it goes or comes.
        [line, _, Tone::Changed] => [line, Tone::Plain, Tone::Changed],
        [line, _, emphasis] if glyph.shown == TAB => [line, Tone::Quiet, emphasis],
        tones => tones,
    };
    row.pieces.reserve(8);
    for run in glyphs.chunk_by(|a, b| tones_of(a) == tones_of(b)) {
        let mut text = String::with_capacity(run.len());
        text.extend(run.iter().map(|glyph| &*glyph.shown));
        row.width += run.iter().map(|glyph| glyph.width).sum::<usize>();
        row.pieces.push(Piece { text, tones: tones_of(&run[0]) });
    }
}

/// How many glyphs fit in `width` columns.
fn fitting(glyphs: &[Glyph], width: usize) -> usize {
    let mut used = 0;
    glyphs
        .iter()
        .take_while(|glyph| {
            used += glyph.width;
            used <= width
        })
        .count()
}

/// Splits glyphs into rows, given the room on the first and on later ones. Nothing is dropped.
fn wrap(glyphs: &[Glyph], room: [usize; 2], at_spaces: bool) -> Vec<Range<usize>> {
    let is_space = |glyph: &Glyph| glyph.shown == " ";
    let mut rows = Vec::new();
    let mut start = 0;
    loop {
        let rest = &glyphs[start..];
        let fits = fitting(rest, room[rows.len().min(1)]).max(1).min(rest.len());
        // A word moves to the next row only if it would be whole there.
        let whole_on_next_row = |word: &usize| {
            let next_row = fitting(&rest[*word..], room[1]);
            word + next_row == rest.len() || rest[*word..=word + next_row].iter().any(is_space)
        };
        let last_word = rest[..fits].iter().rposition(is_space).map(|space| space + 1);
        let length = last_word
            .filter(|word| at_spaces && fits < rest.len() && whole_on_next_row(word))
            .unwrap_or(fits);
        rows.push(start..start + length);
        start += length;
        if start == glyphs.len() {
            return rows;
        }
    }
}
