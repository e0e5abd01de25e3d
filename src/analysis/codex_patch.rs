//! Codex's `apply_patch` format, which has no line numbers, and what it makes of a file.

use super::clip;

#[derive(Debug, Default, PartialEq)]
pub struct Section<'a> {
    pub path: &'a str,
    pub moves_to: Option<&'a str>,
    change: Change,
    chunks: Vec<Chunk<'a>>,
}

#[derive(Debug, Default, PartialEq)]
enum Change {
    Add,
    Delete,
    #[default]
    Update,
}

#[derive(Debug, Default, PartialEq)]
struct Chunk<'a> {
    /// A line to find first.
    anchor: Option<&'a str>,
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    at_end: bool,
}

/// The patch of a command that is nothing but `apply_patch` with a quoted here-document.
pub fn in_command(script: &str) -> Option<&str> {
    let (first, rest) = script.trim().split_once('\n')?;
    let quoted = first.strip_prefix("apply_patch")?.trim().strip_prefix("<<")?.trim();
    let end = ['\'', '"']
        .into_iter()
        .find_map(|quote| quoted.strip_prefix(quote)?.strip_suffix(quote))?;
    let (patch, last) = rest.rsplit_once('\n')?;
    let is_name = end.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_name && last == end && patch.lines().all(|line| line != end)).then_some(patch)
}

/// Stricter than Codex: what it might read in another way is an error.
pub fn parse(text: &str) -> Result<Vec<Section<'_>>, String> {
    let lines: Vec<_> = text.trim().lines().collect();
    let ["*** Begin Patch", lines @ .., "*** End Patch"] = lines.as_slice() else {
        return Err("it must start with *** Begin Patch and end with *** End Patch".into());
    };
    let mut sections = Vec::<Section>::new();
    for (line, number) in lines.iter().zip(2..) {
        let headers = [
            ("*** Add File: ", Change::Add),
            ("*** Delete File: ", Change::Delete),
            ("*** Update File: ", Change::Update),
        ];
        match headers
            .into_iter()
            .find_map(|(header, change)| Some((line.strip_prefix(header)?, change)))
        {
            Some((path, change)) => {
                sections.push(Section { path: path.trim_end(), change, ..Section::default() })
            }
            None => sections
                .last_mut()
                .and_then(|section| section.read(line))
                .ok_or_else(|| format!("line {number} is out of place: {:?}", clip(line, 80)))?,
        }
    }
    if sections.is_empty() { Err("it names no file".into()) } else { Ok(sections) }
}

impl<'a> Section<'a> {
    fn read(&mut self, line: &'a str) -> Option<()> {
        let is_update = self.change == Change::Update;
        if let Some(path) =
            line.strip_prefix("*** Move to: ").filter(|_| is_update && self.chunks.is_empty())
        {
            return self.moves_to.replace(path.trim_end()).is_none().then_some(());
        }
        if is_update && (line == "@@" || line.starts_with("@@ ")) {
            self.chunks.push(Chunk { anchor: line.strip_prefix("@@ "), ..Chunk::default() });
            return Some(());
        }
        if self.chunks.is_empty() {
            self.chunks.push(Chunk::default());
        }
        let chunk = self.chunks.last_mut().filter(|chunk| !chunk.at_end)?;
        match line.split_at_checked(1).unwrap_or((if line.is_empty() { " " } else { "" }, "")) {
            ("+", rest) if self.change != Change::Delete => chunk.new.push(rest),
            ("-", rest) if is_update => chunk.old.push(rest),
            (" ", rest) if is_update && !rest.trim_start().starts_with("*** ") => {
                chunk.old.push(rest);
                chunk.new.push(rest);
            }
            _ if is_update && line == "*** End of File" => chunk.at_end = true,
            _ => return None,
        }
        Some(())
    }

    /// `None` stands for no file.
    pub fn apply(&self, before: Option<&str>) -> Result<Option<String>, String> {
        let mut lines: Vec<_> = match (&self.change, before) {
            (Change::Add, _) => {
                return Ok(Some(joined(self.chunks.first().map_or(&[], |chunk| &chunk.new))));
            }
            (_, None) => return Err("there is no such file".into()),
            (Change::Delete, _) => return Ok(None),
            (Change::Update, Some(text)) => text.split_terminator('\n').collect(),
        };
        let (mut from, mut replacements) = (0, Vec::new());
        for Chunk { anchor, old, new, at_end } in &self.chunks {
            let missing = |line: &str| format!("the lines from {:?} are not in it", clip(line, 80));
            if let Some(anchor) = anchor {
                from = find(&lines, &[anchor], from).ok_or_else(|| missing(anchor))? + 1;
            }
            let Some(first) = old.first() else {
                replacements.push((
                    lines.len() - usize::from(lines.last() == Some(&"")),
                    0,
                    new.as_slice(),
                ));
                continue;
            };
            let seek = |old: &[&str]| {
                find(
                    &lines,
                    old,
                    if *at_end { lines.len().saturating_sub(old.len()).max(from) } else { from },
                )
            };
            let without_last_blank = || {
                let old = old.strip_suffix(&[""])?;
                Some((seek(old)?, old.len(), new.strip_suffix(&[""]).unwrap_or(new)))
            };
            let found = seek(old)
                .map(|at| (at, old.len(), new.as_slice()))
                .or_else(without_last_blank)
                .ok_or_else(|| missing(first))?;
            from = found.0 + found.1;
            replacements.push(found);
        }
        replacements.sort_by_key(|(at, ..)| *at);
        let (original, mut kept) = (std::mem::take(&mut lines), 0);
        for (at, length, new) in replacements {
            lines.extend(
                original.get(kept..at).ok_or("two of its chunks overlap")?.iter().chain(new),
            );
            kept = at + length;
        }
        lines.extend(&original[kept..]);
        Ok(Some(joined(lines.strip_suffix(&[""]).unwrap_or(&lines))))
    }
}

fn joined(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [*line, "\n"]).collect()
}

/// An exact match anywhere comes before one that ignores trailing, and then leading, spaces.
fn find(lines: &[&str], wanted: &[&str], from: usize) -> Option<usize> {
    let views: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
    views.into_iter().find_map(|view| {
        let fits = |at: &usize| wanted.iter().zip(&lines[*at..]).all(|(a, b)| view(a) == view(b));
        (from..=lines.len().checked_sub(wanted.len())?).find(fits)
    })
}

/// The patch that gives one file this content, or deletes it.
pub fn overwriting(path: &str, content: Option<&str>) -> String {
    let section = match content {
        Some(content) => format!(
            "*** Add File: {path}\n{}",
            content.lines().map(|line| format!("+{line}\n")).collect::<String>()
        ),
        None => format!("*** Delete File: {path}\n"),
    };
    format!("*** Begin Patch\n{section}*** End Patch")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_here_document_counts_only_when_it_is_the_whole_command() {
        assert_eq!(in_command("apply_patch <<'EOF'\nA\nB\nEOF\n"), Some("A\nB"));
        for script in [
            "apply_patch <<EOF\n$(x)\nEOF",
            "apply_patch <<'EOF'\nA\nEOF\nrm x\nEOF",
            "apply_patch <<'E'; rm 'x'\nA\nE'; rm 'x",
            "x; apply_patch <<'E'\nA\nE",
        ] {
            assert_eq!(in_command(script), None, "{script}");
        }
    }

    #[test]
    fn doubtful_patches_are_errors() {
        for body in [
            "",
            "+x\n",
            "*** Add File: a\nx\n",
            "*** Delete File: a\n+x\n",
            "*** Update File: a\n x\n *** Delete File: b\n",
        ] {
            assert!(parse(&format!("*** Begin Patch\n{body}*** End Patch")).is_err(), "{body}");
        }
    }
}
