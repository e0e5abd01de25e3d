//! A document as lines of plain text, for a pipe or a terminal without styles.

use unicode_width::UnicodeWidthStr as _;

use super::document::{Document, Tone};
use super::layout::{Layout, flow};
use super::words::changed_words;

pub fn title(effect: &str, width: usize) -> impl Iterator<Item = String> {
    flow(&effect.into(), width, usize::MAX).into_iter().map(|row| row.text())
}

/// Changed words get a row of carets beneath them.
pub fn lines(document: &Document, width: usize) -> impl Iterator<Item = String> {
    let layout = Layout::wrapped(width);
    let rows = (0..document.lines().len())
        .flat_map(move |line| layout.rows(document, line, &|line| changed_words(document, line)));
    rows.flat_map(|row| {
        let is_changed = |tones: &[Tone; 3]| tones[2] == Tone::Changed;
        let carets = row.pieces.iter().any(|piece| is_changed(&piece.tones)).then(|| {
            row.pieces
                .iter()
                .map(|piece| {
                    if is_changed(&piece.tones) { "^" } else { " " }.repeat(piece.text.width())
                })
                .collect()
        });
        std::iter::once(row.text()).chain(carets).map(|line: String| line.trim_end().to_owned())
    })
}
