//! A position in a document, what has been on screen, and what has been searched for.
//! Only the lines near the position are ever laid out.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::message::ShownBody;
use crate::card::document::{Document, Mark, Role, Tone};
use crate::card::layout::{Layout, Row};

/// A line, and one of the rows that it wraps to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub row: usize,
}

#[derive(Debug)]
pub struct Pager {
    pub document: Arc<Document>,
    top: Position,
    /// For each line, how many of its bytes have been on screen, from its start and with no gap.
    seen: Vec<Option<u16>>,
    unseen: usize,
    decorations: HashMap<usize, Vec<Mark>>,
    pub search: Option<Search>,
}

#[derive(Debug)]
pub struct Search {
    pub matches: Vec<Range<u32>>,
    pub current: usize,
}

/// The rows that fill a pane.
pub struct Window {
    pub top: Position,
    pub rows: Vec<Row>,
    pub more_below: bool,
}

impl Pager {
    pub fn new(document: Document) -> Self {
        let unseen = document.lines().iter().filter(|line| line.role != Role::Blank).count();
        let seen = vec![None; document.lines().len()];
        Self {
            document: Arc::new(document),
            top: Position::default(),
            seen,
            unseen,
            decorations: HashMap::new(),
            search: None,
        }
    }

    /// For the same card with a few lines changed. The lines before and after those stay seen.
    pub fn succeeding(old: &Self, document: Document) -> Self {
        let mut pager = Self::new(document);
        let (new, lengths) = (pager.document.clone(), (old.seen.len(), pager.seen.len()));
        let same = |(from, to): &(usize, usize)| old.document.text(*from) == new.text(*to);
        let start = (0..lengths.0).zip(0..lengths.1).take_while(same).count();
        let end = (start..lengths.0).rev().zip((start..lengths.1).rev()).take_while(same);
        for (from, to) in (0..start).zip(0..start).chain(end) {
            pager.seen[to] = old.seen[from];
            let is_whole = old.seen[from].map(usize::from) == Some(new.text(to).len());
            pager.unseen -= usize::from(is_whole && new.lines()[to].role != Role::Blank);
        }
        pager.go_to(old.top_line());
        pager
    }

    /// How many lines have never been wholly on screen.
    pub fn unseen(&self) -> usize {
        self.unseen
    }

    pub fn top_line(&self) -> usize {
        self.top.line
    }

    /// Past the end shows the last page.
    pub fn go_to(&mut self, line: usize) {
        self.top = Position { line: line.min(self.document.lines().len()), row: 0 };
    }

    pub fn window(&self, layout: &Layout, height: usize) -> Window {
        let overlay = |line| self.overlay(line);
        let rows_of = |line| layout.rows(&self.document, line, &overlay);
        let (length, mut top) = (self.document.lines().len(), self.top);
        let (mut rows, mut next) = (Vec::new(), top.line);
        while next < length && rows.len() <= height + top.row {
            rows.extend(rows_of(next));
            if next == top.line {
                top.row = top.row.min(rows.len().saturating_sub(1));
            }
            next += 1;
        }
        // Near the end, the pane is filled from above instead.
        while rows.len() < height && top.line > 0 {
            top.line -= 1;
            let above = rows_of(top.line);
            top.row += above.len();
            rows.splice(0..0, above);
        }
        top.row = top.row.min(rows.len().saturating_sub(height));
        let more_below = rows.len() > top.row + height;
        Window { rows: rows.into_iter().skip(top.row).take(height).collect(), top, more_below }
    }

    pub fn scroll(&mut self, rows: isize, layout: &Layout, height: usize) {
        let document = self.document.clone();
        let height_of = |line| layout.rows(&document, line, &|_| Vec::new()).len() as isize;
        let length = document.lines().len();
        // Keys can come faster than frames, so the position may still be past the last page.
        let from = if self.top.line + 2 * height >= length {
            self.window(layout, height).top
        } else {
            self.top
        };
        let (mut line, mut row) = (from.line, from.row as isize + rows);
        while row < 0 && line > 0 {
            line -= 1;
            row += height_of(line);
        }
        while let Some(height) =
            (line < length).then(|| height_of(line)).filter(|height| row >= *height)
        {
            row -= height;
            line += 1;
        }
        self.top = Position { line, row: row.max(0) as usize };
    }

    /// Moves to the next or previous line of a role. Returns whether there was one.
    pub fn jump(&mut self, role: Role, forward: bool) -> bool {
        let lines = self.document.lines();
        let is_start = |index: &usize| lines[*index].starts(role);
        let found = if forward {
            (self.top.line + 1..lines.len()).find(is_start)
        } else {
            (0..self.top.line).rfind(is_start)
        };
        found.inspect(|line| self.go_to(*line)).is_some()
    }

    pub fn record(&mut self, shown: &ShownBody) {
        self.top = shown.top;
        for (line, bytes) in &shown.shows {
            let length = self.document.text(*line).len();
            let before = self.seen[*line].map(usize::from);
            if bytes.start <= before.unwrap_or(0) && Some(bytes.end) > before {
                self.seen[*line] = u16::try_from(bytes.end).ok();
                self.unseen -= usize::from(
                    bytes.end == length && self.document.lines()[*line].role != Role::Blank,
                );
            }
        }
    }

    /// The stretch to decorate next, if any line on screen still lacks its decoration.
    pub fn undecorated(&self, shown: &ShownBody) -> Option<Range<usize>> {
        let missing = || {
            shown
                .shows
                .iter()
                .map(|(line, _)| *line)
                .filter(|line| !self.decorations.contains_key(line))
        };
        // Side by side, a line and its partner can be far apart. The far part comes in a later round.
        let first = missing().min()?;
        let last = missing().filter(|line| *line < first + 4 * shown.height).max()?;
        // A screenful more in the direction of scrolling, so that most keys need no second frame.
        let [from_above, from_below] =
            [first.wrapping_sub(1), last + 1].map(|line| self.decorations.contains_key(&line));
        Some(
            first.saturating_sub(if from_below { shown.height } else { 0 })
                ..last + 1 + if from_above { shown.height } else { 0 },
        )
    }

    pub fn decorate(&mut self, first_line: usize, marks: Vec<Vec<Mark>>) {
        const MOST_KEPT: usize = 5000;
        if self.decorations.len() > MOST_KEPT {
            self.decorations.retain(|line, _| line.abs_diff(first_line) < MOST_KEPT / 4);
        }
        self.decorations.extend((first_line..).zip(marks));
    }

    /// Finds every match, and chooses the first from the top of the screen on.
    pub fn find(&mut self, text: &str) {
        let matches = self.document.find(text);
        let from = self.document.lines().get(self.top.line).map_or(0, |line| line.bytes().start);
        let current =
            matches.partition_point(|found| (found.start as usize) < from) % matches.len().max(1);
        self.search = Some(Search { matches, current }).filter(|_| !text.is_empty());
    }

    /// Where the chosen match starts, as a byte of the whole text.
    pub fn current_match(&self) -> Option<usize> {
        let search = self.search.as_ref()?;
        Some(search.matches.get(search.current)?.start as usize)
    }

    /// Steps through the matches, wrapping round, and brings the chosen one into view.
    pub fn show_match(&mut self, step: isize, layout: &Layout, height: usize) {
        let Some(search) = self.search.as_mut().filter(|search| !search.matches.is_empty()) else {
            return;
        };
        search.current =
            (search.current as isize + step).rem_euclid(search.matches.len() as isize) as usize;
        let byte = search.matches[search.current].start as usize;
        let line = self.document.line_at(byte);
        let within = byte - self.document.lines()[line].bytes().start;
        let beside = self.document.lines()[line]
            .partner()
            .filter(|_| layout.rows(&self.document, line, &|_| Vec::new()).is_empty());
        let rows = layout.rows(&self.document, beside.unwrap_or(line), &|_| Vec::new());
        let row = rows.iter().position(|row| {
            row.shows.iter().any(|(shown, bytes)| *shown == line && bytes.contains(&within))
        });
        self.top = Position { line: beside.unwrap_or(line), row: row.unwrap_or(0) };
        self.scroll(-(height as isize / 4), layout, 0);
    }

    fn overlay(&self, line: usize) -> Vec<Mark> {
        let mut marks = self.decorations.get(&line).cloned().unwrap_or_default();
        if let Some(Search { matches, current, .. }) = &self.search {
            let bytes = self.document.lines()[line].bytes();
            let first = matches.partition_point(|found| found.end as usize <= bytes.start);
            let here = matches
                .iter()
                .enumerate()
                .skip(first)
                .take_while(|(_, found)| (found.start as usize) < bytes.end);
            for (index, found) in here {
                let tones = [Some(Tone::Match), (index == *current).then_some(Tone::Focus)];
                marks.extend(
                    tones
                        .into_iter()
                        .flatten()
                        .map(|tone| Mark { bytes: found.start as usize..found.end as usize, tone }),
                );
            }
        }
        marks
    }
}
