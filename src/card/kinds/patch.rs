//! `repo.patch`: the files that a patch changes, then its diff.

use super::{Facts, Reading, place};
use crate::analysis::patch::{self, File, Role as Part, SUBMODULE, SYMLINK};
use crate::card::diff::{self, Hunks};
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, grouped, name};
use crate::card::values::inline;
use crate::model::action::Action;
use crate::model::detail::Detail;
use crate::model::kind::{Kind, patch_text};

const FILES_IN_SUMMARY: usize = 8;

pub struct Patch<'a> {
    action: &'a Action,
    text: &'a str,
    parsed: patch::Patch,
}

impl<'a> Patch<'a> {
    pub fn new(action: &'a Action) -> Self {
        let text = patch_text(action.params());
        Self { action, text, parsed: patch::parse(text) }
    }

    /// The content of a one-line file, such as a link's target, after the patch.
    fn new_content(&self, file: &File) -> &str {
        let added =
            self.parsed.lines[file.lines.clone()].iter().find(|line| line.role == Part::Added);
        added.map_or("", |line| &self.text[line.range()][1..])
    }

    /// The file's path, its counts, and each way in which this is more than an edit.
    fn describe(&self, file: &File, tone: Tone) -> Text {
        let mut notes = Vec::new();
        match (&file.old_path, &file.new_path) {
            (None, _) => notes.push("created".to_owned()),
            (_, None) => notes.push("DELETED".to_owned()),
            (Some(old), Some(new)) if old != new => {
                notes.push(format!(
                    "{} from {}",
                    if file.copied { "copied" } else { "renamed" },
                    name(old)
                ));
            }
            _ => {}
        }
        let kinds = [
            (file.is(SYMLINK), "symlink"),
            (file.is(SUBMODULE), "submodule"),
            (file.binary, "binary"),
        ];
        notes.extend(kinds.into_iter().filter(|(is, _)| *is).map(|(_, kind)| kind.to_owned()));
        match (file.old_mode, file.new_mode) {
            (Some(old), Some(new)) if old != new => notes.push(format!("mode {old:o} → {new:o}")),
            (None, Some(new)) if new & 0o111 != 0 => notes.push("executable".to_owned()),
            _ => {}
        }
        notes.extend(self.invisible_change(file).map(str::to_owned));
        let mut text = Text::new(tone, name(file.path()));
        if file.added + file.removed > 0 {
            text = text.plain("  ").then(diff::counts(file.added, file.removed));
        }
        let tone = if file.new_path.is_none() { Tone::Danger } else { Tone::Warning };
        if notes.is_empty() { text } else { text.plain("  ").with(tone, notes.join(", ")) }
    }

    fn invisible_change(&self, file: &File) -> Option<&'static str> {
        let side = |role| {
            let lines =
                self.parsed.lines[file.lines.clone()].iter().filter(move |line| line.role == role);
            lines.map(|line| &self.text[line.range()][1..])
        };
        let ink = |role| side(role).flat_map(str::bytes).filter(|byte| !byte.is_ascii_whitespace());
        let without_return = |role| side(role).map(|line| line.trim_end_matches('\r'));
        if file.added == 0 || file.removed == 0 || !ink(Part::Removed).eq(ink(Part::Added)) {
            None
        } else if side(Part::Removed).eq(side(Part::Added)) {
            // The same lines, so they moved or the final newline changed; the diff shows which.
            None
        } else if without_return(Part::Removed).eq(without_return(Part::Added)) {
            Some("line endings only")
        } else {
            Some("changed lines differ only in whitespace")
        }
    }

    pub fn list_files(&self, body: &mut Document) {
        let files = &self.parsed.files;
        body.label("Files");
        if (1..=FILES_IN_SUMMARY).contains(&files.len()) {
            return files.iter().for_each(|file| body.field(self.describe(file, Tone::Plain)));
        }
        let (added, removed) = files
            .iter()
            .fold((0, 0), |(added, removed), file| (added + file.added, removed + file.removed));
        let remark = if files.is_empty() { "" } else { "  each listed below" };
        body.field(
            Text::from(format!("{}  ", count(files.len(), "file")))
                .then(diff::counts(added, removed))
                .quiet(remark),
        );
    }

    fn write_file(&self, body: &mut Document, file: &File) {
        body.heading(self.describe(file, Tone::Heading));
        let (start, lines) = (body.lines().len(), &self.parsed.lines[file.lines.clone()]);
        let mut hunks = Hunks::new(body);
        for line in lines {
            let text = &self.text[line.range()];
            let content = text.get(1..).unwrap_or_default();
            match line.role {
                Part::Hunk { old_start, new_start } => hunks.start(text, [old_start, new_start]),
                Part::Context => hunks.line(Role::Context, content),
                Part::Removed => hunks.line(Role::Removed, content),
                Part::Added => hunks.line(Role::Added, content),
                Part::NoNewline => hunks.no_newline(),
                Part::Header | Part::BinaryData | Part::NotAnalysed => {}
            }
        }
        drop(hunks);
        body.set_language(start, file.path());
        if file.binary {
            let encoded = lines.iter().filter(|line| line.role == Part::BinaryData).count();
            let remark = match encoded {
                0 => "the patch does not carry the new content".to_owned(),
                _ => format!("{} of encoded content, in the raw view", count(encoded, "line")),
            };
            body.push(Role::Item, Text::new(Tone::Quiet, remark));
        }
    }

    fn write_raw(&self, body: &mut Document, lines: std::ops::Range<usize>) {
        if !lines.is_empty() {
            body.heading(
                Text::new(Tone::Warning, "Not analysed")
                    .quiet(format!("  from line {} of the patch", grouped(lines.start + 1))),
            );
            self.parsed.lines[lines]
                .iter()
                .for_each(|line| body.push_raw(Role::Verbatim, &self.text[line.range()], [0; 2]));
        }
    }
}

impl Reading for Patch<'_> {
    fn kind(&self) -> Kind {
        Kind::Patch
    }

    fn effect(&self) -> String {
        let files = &self.parsed.files;
        let deleted = files.iter().filter(|file| file.new_path.is_none()).count();
        let place = place("in", self.action);
        let effect = match files.as_slice() {
            [] => return format!("Apply a patch that was not analysed{place}"),
            [file] if file.old_path.is_none() => format!("Create {}{place}", name(file.path())),
            [file] if deleted == 1 => format!("Delete {}{place}", name(file.path())),
            [file @ File { old_path: Some(old), .. }] if old != file.path() => {
                format!(
                    "{} {} to {}{place}",
                    if file.copied { "Copy" } else { "Rename" },
                    name(old),
                    name(file.path())
                )
            }
            [file] => format!("Change {}{place}", name(file.path())),
            _ if deleted > 0 => format!(
                "Change {}{place}, deleting {}",
                count(files.len(), "file"),
                grouped(deleted)
            ),
            _ => format!("Change {}{place}", count(files.len(), "file")),
        };
        if self.parsed.not_analysed() > 0 { effect + ", plus text not analysed" } else { effect }
    }

    fn facts(&self, _: &[String], facts: &mut Facts) {
        for file in &self.parsed.files {
            let path = name(file.path());
            if file.new_path.is_none() {
                facts.danger(format!("Deletes {path}"));
            } else if file.is(SYMLINK) {
                let target = if file.added > 0 {
                    format!(" to {}", name(self.new_content(file)))
                } else {
                    String::new()
                };
                facts.warn(format!("{path} is a symlink{target}"));
            } else if file.is(SUBMODULE) {
                facts.warn(format!("Moves the submodule {path} to code that is not shown here"));
            } else if file.binary {
                facts.warn(format!("{path} is binary, so its content is not analysed"));
            }
            if file.new_mode.is_some_and(|new| new & 0o111 > file.old_mode.unwrap_or(0) & 0o111) {
                facts.warn(format!("Makes {path} executable"));
            }
            let leaves_tree = |path: &&String| {
                path.starts_with('/')
                    || path
                        .split(['/', '\\'])
                        .any(|part| part == ".." || part.eq_ignore_ascii_case(".git"))
            };
            if let Some(path) =
                [&file.old_path, &file.new_path].into_iter().flatten().find(leaves_tree)
            {
                facts.danger(format!("Reaches outside the work tree: {}", name(path)));
            }
        }
        if self.text.contains(char::REPLACEMENT_CHARACTER) {
            facts.warn("Has U+FFFD, so bytes that were not UTF-8 may have been lost before it was proposed");
        }
        if self.parsed.not_analysed() > 0 {
            facts.warn(format!(
                "{} of the patch not analysed, shown raw below",
                count(self.parsed.not_analysed(), "line")
            ));
        }
    }

    fn summary(&self, _: &Detail, body: &mut Document) {
        let repository = self
            .action
            .system()
            .map_or(Text::new(Tone::Quiet, "(not given)"), |system| Text::from(name(system)));
        body.label("Repository")
            .field(repository.plain(", base revision ").then(inline(self.action.base_revision())));
        self.list_files(body);
    }

    fn details(&self, _: &Detail, body: &mut Document) {
        body.reserve(self.text.len() + self.text.len() / 16, self.parsed.lines.len() + 64);
        let mut written = 0;
        for file in &self.parsed.files {
            self.write_raw(body, written..file.lines.start);
            self.write_file(body, file);
            written = file.lines.end;
        }
        self.write_raw(body, written..self.parsed.lines.len());
    }
}
