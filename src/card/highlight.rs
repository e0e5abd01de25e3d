//! Syntax tones and changed words for the lines on screen. Too slow for the input loop.

use std::ops::Range;
use std::sync::LazyLock;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::document::{Document, Mark, Role, Tone};
use super::words::changed_words;

/// The parser has no deadline, and its time grows faster than a line's length.
const LONGEST_HIGHLIGHTED: usize = 600;
/// How far above the screen parsing starts, to learn whether it begins inside a string or comment.
const LEAD_IN: usize = 40;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

static SCOPES: LazyLock<Vec<(Scope, Tone)>> = LazyLock::new(|| {
    let scopes = [
        ("comment", Tone::Comment),
        ("string", Tone::Literal),
        ("constant", Tone::Constant),
        ("keyword.operator", Tone::Plain),
        ("keyword", Tone::Keyword),
        ("storage", Tone::Keyword),
        ("entity.name.function", Tone::Function),
        ("support.function", Tone::Function),
        ("variable.function", Tone::Function),
        ("entity.name", Tone::Type),
        ("support.type", Tone::Type),
        ("support.class", Tone::Type),
        ("variable.other.readwrite.shell", Tone::Variable),
        ("variable.language", Tone::Variable),
        ("markup.heading", Tone::Strong),
    ];
    scopes.into_iter().filter_map(|(name, tone)| Some((Scope::new(name).ok()?, tone))).collect()
});

/// Loads the syntaxes, so that this can overlap with loading a large card.
pub fn warm_up() {
    LazyLock::force(&SYNTAXES);
}

/// Compiles the patterns that a patch's first language needs, so that this can overlap with building its card.
pub fn rehearse(patch: &str) {
    let mut lines = patch.lines().take(80).skip_while(|line| !line.starts_with("+++ "));
    let (language, mut sample) = (lines.next().unwrap_or_default(), Document::default());
    lines.filter(|line| line.len() <= LONGEST_HIGHLIGHTED).for_each(|line| {
        sample.push_raw(Role::Verbatim, line.get(1..).unwrap_or_default(), [0; 2])
    });
    sample.set_language(0, language);
    decorate(&sample, 0..sample.lines().len());
}

/// The marks of each line in `lines`, as ranges of the whole text.
pub fn decorate(document: &Document, lines: Range<usize>) -> Vec<Vec<Mark>> {
    let lines = lines.start..lines.end.min(document.lines().len());
    let mut marks = vec![Vec::new(); lines.len()];
    let mut at = lines.start;
    while at < lines.end {
        let Some(region) = document.region(at) else {
            at += 1;
            continue;
        };
        let end = region.lines.end.min(lines.end);
        if let Some(syntax) = syntax_for(&region.language) {
            let earliest = at.saturating_sub(LEAD_IN).max(region.lines.start);
            let start = (earliest..at)
                .rfind(|line| document.lines()[*line].role == Role::Hunk)
                .unwrap_or(earliest);
            highlight(document, syntax, start..end, |line, found| {
                if line >= at {
                    marks[line - lines.start] = found;
                }
            });
        }
        at = end;
    }
    lines.zip(&mut marks).for_each(|(line, marks)| marks.extend(changed_words(document, line)));
    marks
}

fn syntax_for(language: &str) -> Option<&'static SyntaxReference> {
    let name = language.rsplit('/').next().unwrap_or(language);
    // The whole name finds `Dockerfile`; the first part, `Dockerfile.dev`.
    let candidates = [
        Some(name),
        name.rsplit('.').next(),
        name.split('.').next().filter(|stem| stem.ends_with("file")),
    ];
    candidates
        .into_iter()
        .flatten()
        .find_map(|candidate| SYNTAXES.find_syntax_by_extension(candidate))
}

/// Removed lines are left in their line's tone, so only the new side of a diff is parsed.
fn highlight(
    document: &Document,
    syntax: &SyntaxReference,
    lines: Range<usize>,
    mut found: impl FnMut(usize, Vec<Mark>),
) {
    let fresh = || (ParseState::new(syntax), ScopeStack::new());
    let (mut parser, mut stack) = fresh();
    for index in lines {
        let (line, text) = (&document.lines()[index], document.text(index));
        match line.role {
            Role::Hunk => (parser, stack) = fresh(),
            Role::Code | Role::Verbatim | Role::Context | Role::Added
                if !line.continues && text.len() <= LONGEST_HIGHLIGHTED =>
            {
                let changes =
                    parser.parse_line(&format!("{text}\n"), &SYNTAXES).unwrap_or_default();
                let (mut marks, mut from, start) = (Vec::new(), 0, line.bytes().start);
                for (to, change) in changes
                    .iter()
                    .map(|(to, change)| (*to, Some(change)))
                    .chain([(text.len(), None)])
                {
                    if let Some(tone) = tone_of(&stack).filter(|_| to > from) {
                        marks.push(Mark { bytes: start + from..start + to, tone });
                    }
                    from = to;
                    // A confused grammar costs only colour.
                    let _ = change.map(|change| stack.apply(change));
                }
                found(index, marks);
            }
            _ => {}
        }
    }
}

fn tone_of(stack: &ScopeStack) -> Option<Tone> {
    let known = |scope: &Scope| SCOPES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
    stack.as_slice().iter().rev().find_map(known).map(|(_, tone)| *tone)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_languages_are_highlighted() {
        for (file, line, word, tone) in [
            ("web/app.ts", "interface A { n: number }", "interface", Tone::Keyword),
            ("Cargo.toml", "name = \"x\"", "\"x\"", Tone::Literal),
            ("main.tf", "resource \"a\" \"b\" { count = 2 }", "2", Tone::Constant),
            ("job.hcl", "count = 2", "2", Tone::Constant),
            ("ops/Dockerfile", "FROM debian", "FROM", Tone::Keyword),
            ("Dockerfile.dev", "FROM debian", "FROM", Tone::Keyword),
            ("sh", "sudo rm # why", "# why", Tone::Comment),
            ("sql", "DELETE FROM t", "DELETE", Tone::Keyword),
        ] {
            let mut document = Document::default();
            document.block(Role::Code, line, file);
            let marks = decorate(&document, 0..1).remove(0);
            let toned: String = marks
                .iter()
                .filter(|mark| mark.tone == tone)
                .map(|mark| &line[mark.bytes.start..mark.bytes.end.min(line.len())])
                .collect();
            assert!(toned.contains(word), "{file}: {toned:?}");
        }
    }
}
