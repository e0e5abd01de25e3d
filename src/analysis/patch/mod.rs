//! Reads a patch as `git apply` does, and accounts for every line of it.

mod path;

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Patch {
    pub files: Vec<File>,
    /// One entry for each line of the input, in order.
    pub lines: Vec<Line>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Line {
    pub role: Role,
    start: u32,
    end: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Says which file follows and how it changes; [`File`] holds the meaning.
    Header,
    Hunk {
        old_start: u32,
        new_start: u32,
    },
    Context,
    Removed,
    Added,
    /// `\ No newline at end of file`, about the line above.
    NoNewline,
    BinaryData,
    NotAnalysed,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct File {
    /// `None` for a created file.
    pub old_path: Option<String>,
    /// `None` for a deleted file.
    pub new_path: Option<String>,
    pub copied: bool,
    pub old_mode: Option<u32>,
    pub new_mode: Option<u32>,
    pub binary: bool,
    pub added: usize,
    pub removed: usize,
    /// Its part of [`Patch::lines`].
    pub lines: Range<usize>,
}

pub const SYMLINK: u32 = 0o120000;
pub const SUBMODULE: u32 = 0o160000;

impl Patch {
    /// How many lines belong to no file.
    pub fn not_analysed(&self) -> usize {
        self.lines.iter().filter(|line| line.role == Role::NotAnalysed).count()
    }
}

impl File {
    pub fn path(&self) -> &str {
        self.new_path.as_deref().or(self.old_path.as_deref()).unwrap_or_default()
    }

    /// Whether either side is of a file type such as [`SYMLINK`].
    pub fn is(&self, file_type: u32) -> bool {
        [self.old_mode, self.new_mode]
            .into_iter()
            .flatten()
            .any(|mode| mode & 0o170000 == file_type)
    }
}

impl Line {
    /// The line's bytes in the patch, without its newline. A carriage return is content.
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// `text` must be under 4 GiB, which the limit on a proposal's size ensures.
pub fn parse(text: &str) -> Patch {
    let mut lines = Vec::new();
    let mut start = 0;
    let last = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain(last) {
        lines.push(Line { role: Role::NotAnalysed, start: start as u32, end: end as u32 });
        start = end + 1;
    }
    let mut reader = Reader { text, lines, at: 0, rootless: false };
    let mut files = Vec::new();
    while reader.at < reader.lines.len() {
        let first = reader.at;
        match reader.git_header().or_else(|| reader.plain_header(first)) {
            Some(mut file) => {
                reader.mark(first..reader.at, Role::Header);
                while reader.hunk(&mut file) {}
                reader.binary(&mut file);
                file.lines = first..reader.at;
                files.push(file);
            }
            None => reader.at = first + 1,
        }
    }
    Patch { files, lines: reader.lines }
}

struct Reader<'a> {
    text: &'a str,
    lines: Vec<Line>,
    at: usize,
    /// See [`path::from_plain_lines`].
    rootless: bool,
}

impl<'a> Reader<'a> {
    fn line(&self, index: usize) -> Option<&'a str> {
        self.lines.get(index).map(|line| &self.text[line.range()])
    }

    /// A header line without the carriage return that a CRLF patch gives it.
    fn header(&self, index: usize) -> Option<&'a str> {
        self.line(index).map(|line| line.strip_suffix('\r').unwrap_or(line))
    }

    fn mark(&mut self, lines: Range<usize>, role: Role) {
        self.lines[lines].iter_mut().for_each(|line| line.role = role);
    }

    fn git_header(&mut self) -> Option<File> {
        let default = path::from_git_line(
            self.header(self.at)?.strip_prefix("diff --git ").filter(|_| !self.rootless)?,
        );
        let first = self.at;
        let mut file = File::default();
        let (mut created, mut deleted) = (false, false);
        let mode = |text: &str| u32::from_str_radix(text.trim_end(), 8).ok();
        self.at += 1;
        while let Some(line) = self.header(self.at) {
            let after =
                |prefixes: &[&str]| prefixes.iter().find_map(|prefix| line.strip_prefix(prefix));
            if let Some(text) = after(&["--- "]) {
                agree(&mut file.old_path, text, created)?;
            } else if let Some(text) = after(&["+++ "]) {
                agree(&mut file.new_path, text, deleted)?;
            } else if let Some(text) = after(&["old mode "]) {
                file.old_mode = Some(mode(text)?);
            } else if let Some(text) = after(&["new mode "]) {
                file.new_mode = Some(mode(text)?);
            } else if let Some(text) = after(&["deleted file mode "]) {
                (deleted, file.old_mode, file.old_path) =
                    (true, Some(mode(text)?), default.clone());
            } else if let Some(text) = after(&["new file mode "]) {
                (created, file.new_mode, file.new_path) =
                    (true, Some(mode(text)?), default.clone());
            } else if let Some(text) = after(&["rename from ", "rename old ", "copy from "]) {
                (file.old_path, file.copied) = (Some(path::whole(text)), line.starts_with("copy"));
            } else if let Some(text) = after(&["rename to ", "rename new ", "copy to "]) {
                (file.new_path, file.copied) = (Some(path::whole(text)), line.starts_with("copy"));
            } else if let Some(text) = after(&["index "]) {
                file.old_mode =
                    text.split_once(' ').and_then(|(_, text)| mode(text)).or(file.old_mode);
            } else if after(&["similarity index ", "dissimilarity index "]).is_none() {
                break;
            }
            self.at += 1;
        }
        if file.old_path.is_none() && file.new_path.is_none() {
            (file.old_path, file.new_path) = (default.clone(), default);
        }
        let consistent = file.old_path.is_none() == created && file.new_path.is_none() == deleted;
        (consistent && !(created && deleted) && self.at > first + 1).then_some(file)
    }

    /// A `---`/`+++` pair with no `diff --git` line, which git applies just the same.
    fn plain_header(&mut self, first: usize) -> Option<File> {
        let old = self.header(first)?.strip_prefix("--- ")?;
        let new = self.header(first + 1)?.strip_prefix("+++ ")?;
        self.line(first + 2)?.strip_prefix("@@ -")?;
        let (old_path, new_path) = path::from_plain_lines(old, new, &mut self.rootless)?;
        self.at = first + 2;
        Some(File { old_path, new_path, ..File::default() })
    }

    /// Takes one hunk. One whose lines do not add up to its counts is left as not analysed.
    fn hunk(&mut self, file: &mut File) -> bool {
        let Some([old_start, mut old, new_start, mut new]) =
            self.line(self.at).and_then(hunk_counts)
        else {
            return false;
        };
        let (mut at, mut added, mut removed) = (self.at + 1, 0, 0);
        while let Some(line) = self.line(at) {
            let role = match line.as_bytes().first() {
                Some(b'\\') if line.starts_with("\\ ") && at > self.at + 1 => Role::NoNewline,
                // Editors and mailers strip the space from an empty context line.
                Some(b' ') | None if old > 0 && new > 0 => Role::Context,
                Some(b'-') if old > 0 => Role::Removed,
                Some(b'+') if new > 0 => Role::Added,
                _ => break,
            };
            old -= u32::from(matches!(role, Role::Context | Role::Removed));
            new -= u32::from(matches!(role, Role::Context | Role::Added));
            added += usize::from(role == Role::Added);
            removed += usize::from(role == Role::Removed);
            self.lines[at].role = role;
            at += 1;
        }
        if old > 0 || new > 0 {
            self.mark(self.at..at, Role::NotAnalysed);
            return false;
        }
        self.lines[self.at].role = Role::Hunk { old_start, new_start };
        file.added += added;
        file.removed += removed;
        self.at = at;
        true
    }

    fn binary(&mut self, file: &mut File) {
        let Some(line) = self.line(self.at).filter(|_| file.added + file.removed == 0) else {
            return;
        };
        let encoded = line == "GIT binary patch";
        if !encoded
            && !(line.ends_with(" differ")
                && (line.starts_with("Binary files ") || line.starts_with("Files ")))
        {
            return;
        }
        file.binary = true;
        self.lines[self.at].role = Role::Header;
        self.at += 1;
        let opens_block =
            |line: &str| encoded && (line.starts_with("literal ") || line.starts_with("delta "));
        // The forward block and the reverse one. Encoded lines hold no spaces; headers all do.
        for _ in 0..2 {
            if self.line(self.at).is_some_and(opens_block) {
                let data = (self.at + 1..).take_while(|&at| {
                    self.line(at).is_some_and(|line| !line.is_empty() && !line.contains(' '))
                });
                let end = self.at + 1 + data.count();
                if self.line(end) != Some("") {
                    return;
                }
                self.mark(self.at..end + 1, Role::BinaryData);
                self.at = end + 1;
            }
        }
    }
}

/// Takes the path of a `---` or `+++` line, which must not contradict the lines before it.
fn agree(known: &mut Option<String>, text: &str, absent: bool) -> Option<()> {
    if absent {
        return path::is_dev_null(text).then_some(());
    }
    let path = path::from_marker_line(text)?;
    (*known.get_or_insert_with(|| path.clone()) == path).then_some(())
}

/// The start and length of each side in `@@ -1,4 +1,5 @@`.
fn hunk_counts(line: &str) -> Option<[u32; 4]> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let (new, _) = rest.split_once(" @@")?;
    let side = |text: &str| {
        let (start, length) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse().ok()?, length.parse().ok()?))
    };
    let (old, new) = (side(old)?, side(new)?);
    Some([old.0, old.1, new.0, new.1])
}
