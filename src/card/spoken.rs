//! A document in words, for line mode. Every line starts with a label of ours, then what matters most.

use super::document::{Document, Role};
use super::text::{count, escape, grouped, is_hidden, quoted};
use super::words::changed_words;
use crate::model::clip;

/// How many changed stretches of one line are named.
const MOST_CHANGES: usize = 4;

/// The text is still raw. `None` for a line that is only spacing.
pub fn line(document: &Document, index: usize, name_indents: bool) -> Option<String> {
    let (line, text) = (&document.lines()[index], document.text(index));
    let content = if text.is_empty() { "(blank)" } else { text };
    let label = || document.label_in_force(index);
    // An indent is all that shows how values nest.
    let level = match (text.len() - text.trim_start_matches(' ').len()) / 2 {
        0 => String::new(),
        depth => format!(", level {}", depth + 1),
    };
    Some(match line.role {
        Role::Blank => return None,
        _ if line.continues => format!("Continued: {text}"),
        Role::Field => format!("{}{level}: {}", label(), without_symbols(text.trim_start())),
        Role::Code | Role::Prose => format!("{}, quoted: {content}", label()),
        Role::Heading if starts_diff(document, index) => format!("File: {}", without_symbols(text)),
        Role::Heading => format!("Part: {}", without_symbols(text)),
        Role::Item => format!("Detail{level}: {}", without_symbols(text.trim_start())),
        Role::Verbatim => format!("Quoted: {content}"),
        Role::Hunk => {
            let numbers = document.lines().get(index + 1).map_or([0; 2], |first| first.numbers);
            let within =
                text.splitn(3, "@@").nth(2).map(str::trim).filter(|within| !within.is_empty());
            let at = if numbers[1] > 0 { numbers[1] } else { numbers[0] };
            format!(
                "Hunk at line {at}{}",
                within.map(|within| format!(", in: {within}")).unwrap_or_default()
            )
        }
        Role::Context | Role::Removed | Role::Added => {
            let (verb, number) = match line.role {
                Role::Removed => ("removed", line.numbers[0]),
                Role::Added => ("added", line.numbers[1]),
                _ => ("same", line.numbers[1]),
            };
            let remarks: String = remarks(document, index, name_indents)
                .iter()
                .map(|remark| format!(", {remark}"))
                .collect();
            format!("{verb} line {number}{remarks}: {content}")
        }
    })
}

/// What the diffs of a document add up to.
pub fn totals(document: &Document) -> String {
    let starts =
        |role| (0..document.lines().len()).filter(move |at| document.lines()[*at].starts(role));
    let files = starts(Role::Heading).filter(|at| starts_diff(document, *at)).count();
    let others = starts(Role::Heading).count() - files;
    let others = if others > 0 {
        format!(", besides {}", count(others, "other part"))
    } else {
        String::new()
    };
    format!(
        "{} added and {} removed, in {}{}",
        count(starts(Role::Added).count(), "line"),
        grouped(starts(Role::Removed).count()),
        count(starts(Role::Hunk).count(), "hunk"),
        if files > 0 { format!(" of {}{others}", count(files, "file")) } else { String::new() }
    )
}

fn starts_diff(document: &Document, heading: usize) -> bool {
    document.lines()[heading + 1..]
        .iter()
        .find(|line| !line.continues)
        .is_some_and(|line| line.role == Role::Hunk)
}

/// Our own separators as words. What is in quotes is the agent's, and stays as it is.
pub fn without_symbols(text: &str) -> String {
    let (mut spoken, mut in_quotes, mut rest) = (String::new(), false, text);
    while let Some(c) = rest.chars().next() {
        let symbol = [(" · ", ", "), (" → ", " becomes ")]
            .into_iter()
            .find(|(symbol, _)| !in_quotes && rest.starts_with(symbol));
        let escaped =
            rest.strip_prefix('\\').and_then(|after| after.chars().next()).filter(|_| in_quotes);
        let length = symbol
            .map_or(c.len_utf8() + escaped.map_or(0, char::len_utf8), |(symbol, _)| symbol.len());
        spoken.push_str(symbol.map_or(&rest[..length], |(_, words)| words));
        (in_quotes, rest) = (in_quotes != (c == '"'), &rest[length..]);
    }
    spoken
}

/// What a listener would not hear in the line itself.
fn remarks(document: &Document, index: usize, name_indents: bool) -> Vec<String> {
    let (line, text) = (&document.lines()[index], document.text(index));
    let indent = |text: &str| text[..text.len() - text.trim_start().len()].to_owned();
    let mut remarks = Vec::new();
    let old =
        line.partner().filter(|_| line.role == Role::Added).map(|partner| document.text(partner));
    let without = |text: &str, dropped: fn(char) -> bool| text.replace(dropped, "");
    match old {
        Some(old) if old == text => {}
        Some(old) if old.trim_end_matches('\r') == text.trim_end_matches('\r') => {
            remarks.push("only the line ending changed".into())
        }
        Some(old)
            if without(old, |c| " \t\r".contains(c)) == without(text, |c| " \t\r".contains(c)) =>
        {
            remarks.push("only whitespace changed".into());
        }
        Some(old) if without(old, is_hidden) == without(text, is_hidden) => {
            remarks.push("only invisible characters changed".into())
        }
        _ => {}
    }
    match old.map(indent).filter(|old| *old != indent(text)) {
        Some(old) => {
            remarks.push(format!("indent was {} and is {}", token(&old), token(&indent(text))))
        }
        None if name_indents && !indent(text).is_empty() => {
            remarks.push(format!("indent {}", token(&indent(text))))
        }
        None => {}
    }
    if line.role == Role::Context {
        return remarks;
    }
    let (start, ink) = (line.bytes().start, indent(text).len()..text.trim_end().len());
    let changed = changed_words(document, index)
        .into_iter()
        .map(|mark| mark.bytes.start - start..mark.bytes.end - start);
    let changed = changed
        .map(|bytes| bytes.start.max(ink.start)..bytes.end.min(ink.end))
        .filter(|bytes| !bytes.is_empty());
    let changed: Vec<_> = changed.map(|bytes| token(&text[bytes])).collect();
    if !changed.is_empty() {
        let more = if changed.len() > MOST_CHANGES { " and more" } else { "" };
        let named = changed[..changed.len().min(MOST_CHANGES)].join(" and ");
        remarks.push(format!(
            "{} {named}{more}",
            if line.role == Role::Added { "gains" } else { "loses" }
        ));
    }
    let ends_line = document.lines().get(index + 1).is_none_or(|next| !next.continues);
    if ends_line && ink.end < text.len() && ink.end > 0 {
        remarks.push(format!("ends with {}", token(&text[ink.end..])));
    }
    remarks
}

/// A stretch of a line: in quotes, or by name if it cannot be heard.
fn token(text: &str) -> String {
    if text.chars().any(|c| c != ' ' && !is_hidden(c)) {
        return quoted(&clip(text, 40));
    }
    let characters: Vec<_> = text.chars().collect();
    let runs: Vec<_> = characters
        .chunk_by(|a, b| a == b)
        .take(MOST_CHANGES)
        .map(|run| count(run.len(), &character_name(run[0])))
        .collect();
    if runs.is_empty() { "none".into() } else { runs.join(" then ") }
}

fn character_name(c: char) -> String {
    match c {
        ' ' => "space".into(),
        '\t' => "tab".into(),
        '\r' => "carriage return".into(),
        '\u{a0}' => "no-break space".into(),
        '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => "zero-width character".into(),
        '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            "text direction control".into()
        }
        _ => format!("invisible {}", escape(c)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::card::diff::Comparison;

    fn spoken(old: &str, new: &str) -> Vec<String> {
        let mut document = Document::default();
        Comparison::new(&format!("{old}\n"), &format!("{new}\n")).write(&mut document, "");
        (1..document.lines().len()).filter_map(|index| line(&document, index, false)).collect()
    }

    #[test]
    fn a_change_is_named_before_its_line() {
        assert_eq!(
            spoken("replicas: 10", "replicas: 1"),
            [
                "removed line 1, loses \"10\": replicas: 10",
                "added line 1, gains \"1\": replicas: 1"
            ]
        );
    }

    #[test]
    fn changes_that_cannot_be_heard_are_named() {
        for (old, new, words) in [
            ("    run()", "\trun()", "only whitespace changed, indent was 4 spaces and is 1 tab"),
            ("run()", "run()  ", "only whitespace changed, ends with 2 spaces"),
            ("a = b", "a =  b", "only whitespace changed, gains 1 space"),
            ("run()", "run()\r", "only the line ending changed, ends with 1 carriage return"),
            (
                "if admin {",
                "if admin\u{200b} {",
                "only invisible characters changed, gains 1 zero-width character",
            ),
            ("one two", "one\u{a0}two", "gains 1 no-break space"),
        ] {
            assert_eq!(spoken(old, new)[1], format!("added line 1, {words}: {new}"));
        }
    }

    #[test]
    fn symbols_become_words_only_outside_quotes() {
        assert_eq!(
            without_symbols(r#""a \" → b" → "c · d" · e"#),
            r#""a \" → b" becomes "c · d", e"#
        );
    }
}
