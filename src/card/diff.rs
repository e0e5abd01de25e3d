//! Writes diff lines into a document, from a patch or from two texts.

use std::time::Duration;

use similar::{Algorithm, ChangeTag, TextDiff};

use super::document::{Document, Role, Text, Tone};

/// Numbers the lines of hunks, and pairs removed lines with their replacements.
pub struct Hunks<'a> {
    document: &'a mut Document,
    next: [u32; 2],
    removed: Vec<usize>,
    added: Vec<usize>,
}

impl<'a> Hunks<'a> {
    pub fn new(document: &'a mut Document) -> Self {
        Self { document, next: [0; 2], removed: Vec::new(), added: Vec::new() }
    }

    pub fn start(&mut self, header: &str, first_lines: [u32; 2]) {
        self.pair();
        self.next = first_lines;
        self.document.push_raw(Role::Hunk, header, [0; 2]);
    }

    pub fn line(&mut self, role: Role, text: &str) {
        if role == Role::Context || (role == Role::Removed && !self.added.is_empty()) {
            self.pair();
        }
        let index = self.document.lines().len();
        match role {
            Role::Removed => self.removed.push(index),
            Role::Added => self.added.push(index),
            _ => {}
        }
        let mut numbers = [0; 2];
        for (side, absent) in [Role::Added, Role::Removed].into_iter().enumerate() {
            if role != absent {
                numbers[side] = self.next[side];
                self.next[side] = self.next[side].saturating_add(1);
            }
        }
        self.document.push_raw(role, text, numbers);
    }

    /// Says which file lacks its final newline, because side by side the note may not be under it.
    pub fn no_newline(&mut self) {
        let which = match self.document.lines().last().map(|line| line.role) {
            Some(Role::Removed) => "the old file",
            Some(Role::Added) => "the new file",
            _ => "the file",
        };
        self.document.push(
            Role::Item,
            Text::new(Tone::Warning, format!("no newline at the end of {which}")),
        );
    }

    fn pair(&mut self) {
        self.document.pair(&self.removed, &self.added);
        self.removed.clear();
        self.added.clear();
    }
}

impl Drop for Hunks<'_> {
    fn drop(&mut self) {
        self.pair();
    }
}

/// The differences between two texts. Only a newline ends a line; a carriage return is content.
pub struct Comparison<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    operations: Vec<similar::DiffOp>,
}

impl<'a> Comparison<'a> {
    pub fn new(old: &'a str, new: &'a str) -> Self {
        let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        // Histogram is quadratic on many scattered changes. Past the deadline the diff is coarser, and still right.
        let diff = TextDiff::configure()
            .algorithm(Algorithm::Myers)
            .timeout(Duration::from_secs(2))
            .diff_slices(&old, &new);
        let operations = diff.ops().to_vec();
        Self { old, new, operations }
    }

    /// How many lines are added, and how many removed.
    pub fn counts(&self) -> (usize, usize) {
        let changed =
            self.operations.iter().filter(|operation| operation.tag() != similar::DiffTag::Equal);
        changed.fold((0, 0), |(added, removed), operation| {
            (added + operation.new_range().len(), removed + operation.old_range().len())
        })
    }

    /// Whether [`Comparison::write`] leaves out any line of the new text.
    pub fn is_partial(&self) -> bool {
        self.groups().iter().flatten().map(|operation| operation.new_range().len()).sum::<usize>()
            < self.new.len()
    }

    fn groups(&self) -> Vec<Vec<similar::DiffOp>> {
        similar::group_diff_ops(self.operations.clone(), 3)
    }

    pub fn write(&self, document: &mut Document, language: &str) {
        let start = document.lines().len();
        let mut hunks = Hunks::new(document);
        for group in self.groups() {
            let Some(first) = group.first() else { continue };
            let first_lines =
                [first.old_range().start, first.new_range().start].map(|index| index as u32 + 1);
            hunks.start(&similar::udiff::UnifiedHunkHeader::new(&group).to_string(), first_lines);
            for change in
                group.iter().flat_map(|operation| operation.iter_changes(&self.old, &self.new))
            {
                let role = match change.tag() {
                    ChangeTag::Equal => Role::Context,
                    ChangeTag::Delete => Role::Removed,
                    ChangeTag::Insert => Role::Added,
                };
                let line: &str = change.value();
                hunks.line(role, line.strip_suffix('\n').unwrap_or(line));
                if !line.ends_with('\n') {
                    hunks.no_newline();
                }
            }
        }
        drop(hunks);
        document.set_language(start, language);
    }
}

/// `+3 -1`.
pub fn counts(added: usize, removed: usize) -> Text {
    use super::text::grouped;
    Text::new(Tone::Added, format!("+{}", grouped(added)))
        .plain(" ")
        .with(Tone::Removed, format!("-{}", grouped(removed)))
}
