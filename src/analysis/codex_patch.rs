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
    /// Each with its mark: `+`, `-` or a space.
    lines: Vec<(char, &'a str)>,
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
        let (mark, rest) =
            line.split_at_checked(1).unwrap_or((if line.is_empty() { " " } else { "" }, ""));
        match mark {
            "+" if self.change != Change::Delete => chunk.lines.push(('+', rest)),
            "-" if is_update => chunk.lines.push(('-', rest)),
            " " if is_update && !rest.trim_start().starts_with("*** ") => {
                chunk.lines.push((' ', rest))
            }
            _ if is_update && line == "*** End of File" => chunk.at_end = true,
            _ => return None,
        }
        Some(())
    }

    /// `None` stands for no file. Lines that stay keep their endings, and new ones get the first line's.
    pub fn apply(&self, before: Option<&str>) -> Result<Option<String>, String> {
        let (lines, endings) = match (&self.change, before) {
            (Change::Add, _) => split(""),
            (_, None) => return Err("there is no such file".into()),
            (Change::Delete, _) => return Ok(None),
            (Change::Update, Some(text)) => split(text),
        };
        let usual = endings.first().copied().filter(|ending| !ending.is_empty()).unwrap_or("\n");
        let kept =
            |at: usize| [lines[at], if endings[at].is_empty() { usual } else { endings[at] }];
        let (mut after, mut appended, mut done, mut from) = (String::new(), String::new(), 0, 0);
        for chunk in &self.chunks {
            let missing = |line: &str| format!("the lines from {:?} are not in it", clip(line, 80));
            if let Some(anchor) = chunk.anchor {
                from = find(&lines, &[anchor], from).ok_or_else(|| missing(anchor))? + 1;
            }
            let Some((_, first)) = chunk.lines.iter().find(|(mark, _)| *mark != '+') else {
                appended.extend(chunk.lines.iter().flat_map(|(_, line)| [*line, usual]));
                continue;
            };
            let (at, marked) = chunk.place(&lines, from).ok_or_else(|| missing(first))?;
            after.extend((done..at).flat_map(kept));
            done = at;
            for (mark, line) in marked {
                match mark {
                    '+' => after.extend([line, usual]),
                    ' ' => after.extend(kept(done)),
                    _ => {}
                }
                done += usize::from(mark != '+');
            }
            from = done;
        }
        after.extend((done..lines.len()).flat_map(kept));
        Ok(Some(after + &appended))
    }
}

impl<'a> Chunk<'a> {
    /// Where it starts, and its lines. A last blank one that is not in the file stands for the file's end.
    fn place(&self, lines: &[&str], from: usize) -> Option<(usize, Vec<(char, &'a str)>)> {
        let seek = |marked: Vec<(char, &'a str)>| {
            let old: Vec<_> =
                marked.iter().filter(|(mark, _)| *mark != '+').map(|(_, line)| *line).collect();
            let from =
                if self.at_end { lines.len().saturating_sub(old.len()).max(from) } else { from };
            Some((find(lines, &old, from)?, marked))
        };
        seek(self.lines.clone()).or_else(|| {
            let mut marked = self.lines.clone();
            let last = marked
                .iter()
                .rposition(|(mark, _)| *mark != '+')
                .filter(|last| marked[*last].1.is_empty())?;
            match marked[last].0 {
                ' ' => marked[last].0 = '+',
                _ => drop(marked.remove(last)),
            }
            if let Some(last) = marked
                .iter()
                .rposition(|(mark, _)| *mark != '-')
                .filter(|last| marked[*last] == ('+', ""))
            {
                marked.remove(last);
            }
            seek(marked)
        })
    }
}

/// Lines, and their endings. To Codex a bare carriage return is one too.
fn split(mut text: &str) -> (Vec<&str>, Vec<&str>) {
    let next = || {
        let (line, rest) =
            text.split_at(text.find(['\r', '\n']).or((!text.is_empty()).then_some(text.len()))?);
        let ending;
        (ending, text) =
            rest.split_at(if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) });
        Some((line, ending))
    };
    std::iter::from_fn(next).unzip()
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
