//! A card's body as plain data: lines of raw text, with roles and tones but no layout or colour.

use std::ops::Range;

use crate::model::keywords;

keywords! {
    /// What a piece of text means. A theme gives each one a style.
    #[derive(Default)]
    Tone {
        #[default]
        Plain = "text",
        Strong = "text.strong",
        Quiet = "text.quiet",
        Label = "text.label",
        Claim = "text.claim",
        Escape = "text.escape",
        Danger = "danger",
        Warning = "warning",
        Good = "good",
        Heading = "heading",
        Hunk = "diff.hunk",
        Added = "diff.added",
        Removed = "diff.removed",
        Changed = "diff.changed",
        Match = "match",
        Keyword = "syntax.keyword",
        Literal = "syntax.string",
        Constant = "syntax.constant",
        Comment = "syntax.comment",
        Function = "syntax.function",
        Type = "syntax.type",
        Variable = "syntax.variable",
        Border = "ui.border",
        ActiveBorder = "ui.border.active",
        Selected = "ui.selected",
        SelectedRow = "ui.band",
        Focus = "ui.focus",
        Key = "ui.key",
    }
}

/// A toned stretch of text, as a range of bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mark {
    pub bytes: Range<usize>,
    pub tone: Tone,
}

/// One line being put together.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Text {
    pub string: String,
    pub marks: Vec<Mark>,
}

impl Text {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self::default().with(tone, text)
    }

    pub fn with(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        let start = self.string.len();
        self.string.push_str(text.as_ref());
        if tone != Tone::Plain {
            self.marks.push(Mark { bytes: start..self.string.len(), tone });
        }
        self
    }

    pub fn plain(self, text: impl AsRef<str>) -> Self {
        self.with(Tone::Plain, text)
    }

    pub fn quiet(self, text: impl AsRef<str>) -> Self {
        self.with(Tone::Quiet, text)
    }

    pub fn then(mut self, more: Self) -> Self {
        self.marks.extend(more.marks_from(self.string.len()));
        self.plain(more.string)
    }

    fn marks_from(&self, start: usize) -> impl Iterator<Item = Mark> {
        self.marks.iter().map(move |mark| Mark {
            bytes: start + mark.bytes.start..start + mark.bytes.end,
            tone: mark.tone,
        })
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(string: T) -> Self {
        Self { string: string.into(), marks: Vec::new() }
    }
}

/// How a line is set. Agent text is never at the left edge, where labels and headings are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Blank,
    /// Beside the label column.
    Field,
    /// Beside the label column, behind a bar that shows where each line really starts.
    Code,
    /// The agent's own words, behind a bar.
    Prose,
    /// Starts a file, a record or another part of the details.
    Heading,
    /// Under a heading, at full width.
    Item,
    /// Text as it came, at full width, behind a bar.
    Verbatim,
    Hunk,
    Context,
    Removed,
    Added,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub role: Role,
    /// It carries on the line before it, which was too long to lay out in one go.
    pub continues: bool,
    /// In the old and the new file; 0 for none.
    pub numbers: [u32; 2],
    /// The added line that replaces this removed one, or the reverse.
    partner: Option<u32>,
    bytes: Range<u32>,
}

/// Lines in one language.
#[derive(Debug, Clone, PartialEq)]
pub struct Region {
    pub lines: Range<usize>,
    /// A file name, or the usual extension of a language.
    pub language: String,
}

/// The text is kept raw and in one piece: it is searched as it is, and escaped only when laid out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Document {
    text: String,
    lines: Vec<Line>,
    /// Ordered by their ends, and never nested.
    marks: Vec<Mark>,
    regions: Vec<Region>,
    /// By line, in order.
    labels: Vec<(usize, &'static str)>,
    widest_number: u32,
}

/// Bounds the work of laying out any one line.
const LONGEST_LINE: usize = 2048;

impl Line {
    pub fn bytes(&self) -> Range<usize> {
        self.bytes.start as usize..self.bytes.end as usize
    }

    pub fn starts(&self, role: Role) -> bool {
        self.role == role && !self.continues
    }

    pub fn partner(&self) -> Option<usize> {
        self.partner.map(|line| line as usize)
    }
}

impl Document {
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub fn text(&self, line: usize) -> &str {
        &self.text[self.lines[line].bytes()]
    }

    /// The marks that touch a line, as ranges of the whole text.
    pub fn marks(&self, line: usize) -> impl Iterator<Item = &Mark> {
        let bytes = self.lines[line].bytes();
        let first = self.marks.partition_point(|mark| mark.bytes.end <= bytes.start);
        self.marks[first..].iter().take_while(move |mark| mark.bytes.start < bytes.end)
    }

    pub fn label_of(&self, line: usize) -> &'static str {
        self.labels
            .binary_search_by_key(&line, |(labelled, _)| *labelled)
            .map_or("", |index| self.labels[index].1)
    }

    /// The label of the group that a line is in.
    pub fn label_in_force(&self, line: usize) -> &'static str {
        let next = self.labels.partition_point(|(labelled, _)| *labelled <= line);
        next.checked_sub(1).map_or("", |index| self.labels[index].1)
    }

    pub fn region(&self, line: usize) -> Option<&Region> {
        let region =
            self.regions.get(self.regions.partition_point(|region| region.lines.end <= line));
        region.filter(|region| region.lines.contains(&line))
    }

    /// How many digits the largest line number has.
    pub fn number_width(&self) -> usize {
        self.widest_number.max(10).ilog10() as usize + 1
    }

    pub fn has_diff(&self) -> bool {
        self.widest_number > 0
    }

    /// The line that holds a byte of the whole text.
    pub fn line_at(&self, byte: usize) -> usize {
        self.lines.partition_point(|line| line.bytes().start <= byte).saturating_sub(1)
    }

    /// Every occurrence of `wanted`. Case matters only if it has a capital.
    pub fn find(&self, wanted: &str) -> Vec<Range<u32>> {
        let pattern = regex::RegexBuilder::new(&regex::escape(wanted))
            .case_insensitive(!wanted.contains(char::is_uppercase))
            .build();
        let Some(pattern) = pattern.ok().filter(|_| !wanted.is_empty()) else { return Vec::new() };
        pattern
            .find_iter(&self.text)
            .map(|found| found.start() as u32..found.end() as u32)
            .collect()
    }

    /// Labels the next line.
    pub fn label(&mut self, label: &'static str) -> &mut Self {
        self.labels.pop_if(|(line, _)| *line == self.lines.len());
        self.labels.extend((!label.is_empty()).then_some((self.lines.len(), label)));
        self
    }

    pub fn field(&mut self, text: impl Into<Text>) {
        self.push(Role::Field, text);
    }

    /// Ends a group of lines, and drops a label that no line took.
    pub fn blank(&mut self) {
        self.label("");
        if self.lines.last().is_some_and(|line| line.role != Role::Blank) {
            self.push_raw(Role::Blank, "", [0; 2]);
        }
    }

    pub fn heading(&mut self, text: impl Into<Text>) {
        self.blank();
        self.push(Role::Heading, text);
    }

    pub fn push(&mut self, role: Role, text: impl Into<Text>) {
        let text = text.into();
        self.marks.extend(text.marks_from(self.text.len()));
        self.push_raw(role, &text.string, [0; 2]);
    }

    /// Text of any number of lines. A final newline shows as an empty line.
    pub fn block(&mut self, role: Role, text: &str, language: &str) {
        let start = self.lines.len();
        text.split('\n').for_each(|line| self.push_raw(role, line, [0; 2]));
        self.set_language(start, language);
    }

    pub fn push_raw(&mut self, role: Role, mut rest: &str, numbers: [u32; 2]) {
        self.widest_number = self.widest_number.max(numbers[0]).max(numbers[1]);
        let mut continues = false;
        loop {
            let (part, after) = rest.split_at(rest.floor_char_boundary(LONGEST_LINE));
            let start = self.text.len() as u32;
            self.text.push_str(part);
            let bytes = start..self.text.len() as u32;
            self.lines.push(Line { role, continues, numbers, partner: None, bytes });
            if after.is_empty() {
                return self.text.push('\n');
            }
            (rest, continues) = (after, true);
        }
    }

    pub fn reserve(&mut self, bytes: usize, lines: usize) {
        self.text.reserve(bytes);
        self.lines.reserve(lines);
    }

    /// Gives a language to the lines from `start` on.
    pub fn set_language(&mut self, start: usize, language: &str) {
        if !language.is_empty() && start < self.lines.len() {
            self.regions
                .push(Region { lines: start..self.lines.len(), language: language.to_owned() });
        }
    }

    /// Pairs removed lines with the added lines that follow them, each given by its first part.
    /// Overlong lines are not paired; the stretch where they differ is marked here instead.
    pub fn pair(&mut self, removed: &[usize], added: &[usize]) {
        let mut marks = Vec::new();
        for (&old, &new) in removed.iter().zip(added) {
            let sides = [self.whole(old), self.whole(new)];
            if sides == [self.lines[old].bytes(), self.lines[new].bytes()] {
                (self.lines[old].partner, self.lines[new].partner) =
                    (Some(new as u32), Some(old as u32));
                continue;
            }
            let [a, b] = sides.clone().map(|side| &self.text.as_bytes()[side]);
            let head = a.iter().zip(b).take_while(|(a, b)| a == b).count();
            let tail = a[head..]
                .iter()
                .rev()
                .zip(b[head..].iter().rev())
                .take_while(|(a, b)| a == b)
                .count();
            marks.extend(sides.map(|side| Mark {
                bytes: side.start + head..side.end - tail,
                tone: Tone::Changed,
            }));
        }
        if let Some(first) = marks.first() {
            let from = self.marks.partition_point(|mark| mark.bytes.end <= first.bytes.start);
            self.marks.extend(marks);
            self.marks[from..].sort_by_key(|mark| mark.bytes.end);
        }
    }

    fn whole(&self, first: usize) -> Range<usize> {
        let parts = self.lines[first + 1..].iter().take_while(|line| line.continues).count();
        self.lines[first].bytes().start..self.lines[first + parts].bytes().end
    }
}
