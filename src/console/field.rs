//! Text being typed.

use crossterm::event::KeyCode;
use unicode_segmentation::UnicodeSegmentation as _;

use super::keymap::Key;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Field {
    text: String,
    cursor: usize,
}

impl Field {
    pub fn new(text: String) -> Self {
        Self { cursor: text.len(), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text before and after the cursor.
    pub fn halves(&self) -> (&str, &str) {
        self.text.split_at(self.cursor)
    }

    pub fn insert(&mut self, text: &str) {
        self.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    /// Types or edits. Returns false for a key that means nothing in a field.
    pub fn press(&mut self, key: Key) -> bool {
        let (before, after) = self.halves();
        let previous = self.cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let next = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let line_start = || before.rfind('\n').map_or(0, |newline| newline + 1);
        match (key.code, key.ctrl) {
            (KeyCode::Char(c), _) if key.typed().is_some() => {
                self.insert(c.encode_utf8(&mut [0; 4]))
            }
            (KeyCode::Left, _) => self.cursor = previous,
            (KeyCode::Right, _) => self.cursor = next,
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.cursor = line_start(),
            (KeyCode::End, _) => self.cursor += after.find('\n').unwrap_or(after.len()),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => self.erase_from(previous),
            (KeyCode::Delete, _) => self.text.replace_range(self.cursor..next, ""),
            (KeyCode::Char('u'), true) => self.erase_from(line_start()),
            (KeyCode::Char('w'), true) => self
                .erase_from(before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()),
            (KeyCode::Up, _) if before.contains('\n') => self.cursor = line_start() - 1,
            (KeyCode::Down, _) if after.contains('\n') => {
                self.cursor += after.split_inclusive('\n').next().map_or(0, str::len)
            }
            _ => return false,
        }
        true
    }

    fn erase_from(&mut self, start: usize) {
        self.text.replace_range(start..self.cursor, "");
        self.cursor = start;
    }
}
