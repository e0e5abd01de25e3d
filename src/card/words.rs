//! Which words of a changed line are the change.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::document::{Document, Mark, Role, Tone};

/// The words in which a line differs from its counterpart. None if the two have little in common.
pub fn changed_words(document: &Document, line: usize) -> Vec<Mark> {
    let Some(partner) = counterpart(document, line) else { return Vec::new() };
    let [old, new] = [line.min(partner), line.max(partner)].map(|line| words(document.text(line)));
    let deadline = Instant::now() + Duration::from_millis(5);
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let shared = operations
        .iter()
        .filter(|operation| operation.tag() == DiffTag::Equal)
        .flat_map(|operation| &old[operation.old_range()]);
    let weight =
        |words: &mut dyn Iterator<Item = &&str>| words.map(|word| word.trim().len()).sum::<usize>();
    if weight(&mut { shared }) * 4 < weight(&mut old.iter()).min(weight(&mut new.iter())) {
        return Vec::new();
    }
    let (mut at, mut marks) = (document.lines()[line].bytes().start, Vec::new());
    for operation in operations {
        let own =
            if line < partner { &old[operation.old_range()] } else { &new[operation.new_range()] };
        let bytes = at..at + own.iter().map(|word| word.len()).sum::<usize>();
        at = bytes.end;
        if operation.tag() != DiffTag::Equal && !bytes.is_empty() {
            marks.push(Mark { bytes, tone: Tone::Changed });
        }
    }
    marks
}

/// Runs of letters and digits, and every other character by itself.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let run = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let (word, rest) = text.split_at(run.max(first.len_utf8()));
        words.push(word);
        text = rest;
    }
    words
}

/// The line on the other side of a change that this one is a version of. Where a few lines replace
/// a different number, the two must each be most like the other; otherwise the one in the same position.
fn counterpart(document: &Document, line: usize) -> Option<usize> {
    const SMALL_CHANGE: usize = 12;
    let lines = document.lines();
    let (role, partner) = (lines[line].role, lines[line].partner());
    if !matches!(role, Role::Removed | Role::Added) {
        return None;
    }
    let in_change = |index: &usize| matches!(lines[*index].role, Role::Removed | Role::Added);
    let above = (0..line).rev().take(SMALL_CHANGE).take_while(in_change);
    let change: Vec<_> =
        above.chain((line..lines.len()).take(SMALL_CHANGE).take_while(in_change)).collect();
    let others = change.iter().filter(|other| lines[**other].role != role).count();
    if change.len() >= SMALL_CHANGE
        || others * 2 == change.len()
        || change.iter().any(|index| lines[*index].continues)
    {
        return partner;
    }
    let most_like = |line: usize| {
        let others = change.iter().copied().filter(|other| lines[*other].role != lines[line].role);
        others.max_by_key(|other| {
            shared_ends(document.text(line).trim(), document.text(*other).trim())
        })
    };
    most_like(line).filter(|other| most_like(*other) == Some(line))
}

fn shared_ends(a: &str, b: &str) -> usize {
    let is_same = |(a, b): &(u8, u8)| a == b;
    a.bytes().zip(b.bytes()).take_while(is_same).count()
        + a.bytes().rev().zip(b.bytes().rev()).take_while(is_same).count()
}
