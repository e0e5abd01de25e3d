//! What each program's file tools make of a file. Only exact matches are followed.

use serde_json::{Value, json};

use crate::model::action::items;
use crate::model::{Invalid, clip};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Editor {
    Claude,
    Gemini,
    /// The MCP filesystem server.
    Filesystem,
}

fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

impl Editor {
    pub fn path_field(self) -> &'static str {
        if self == Self::Filesystem { "path" } else { "file_path" }
    }

    pub fn edit_fields(self) -> [&'static str; 2] {
        if self == Self::Filesystem { ["oldText", "newText"] } else { ["old_string", "new_string"] }
    }

    pub fn write(self, before: Option<&str>, content: &str) -> String {
        match self == Self::Gemini && before.is_some_and(|before| before.contains("\r\n")) {
            true => with_lf(content).replace('\n', "\r\n"),
            false => content.to_owned(),
        }
    }

    /// `input` is one replacement, or has a list of them in `edits`.
    pub fn replace(self, before: Option<&str>, input: &Value) -> Result<String, Invalid> {
        let edits = self.listed_edits(input).unwrap_or(std::slice::from_ref(input));
        let mut text = before.map(with_lf);
        for edit in edits {
            let [old, new] = self.edit_fields().map(|field| super::text(edit, field));
            text = Some(match (text, with_lf(old?), new?) {
                (None, old, new) if old.is_empty() && self != Self::Filesystem => new.to_owned(),
                (None, ..) => return Err(Invalid("there is no such file".into())),
                (Some(text), old, new) => self.replace_one(&text, &old, &with_lf(new), edit)?,
            });
        }
        let text = text.ok_or_else(|| Invalid("there is no such file".into()))?;
        let keeps_crlf =
            self != Self::Filesystem && before.is_some_and(|before| before.contains("\r\n"));
        Ok(if keeps_crlf { with_lf(&text).replace('\n', "\r\n") } else { text })
    }

    /// The texts that are replaced, and those that replace them.
    pub fn texts(self, input: &Value) -> [Vec<&str>; 2] {
        let edits = self.listed_edits(input).unwrap_or(std::slice::from_ref(input));
        self.edit_fields()
            .map(|field| edits.iter().filter_map(|edit| edit[field].as_str()).collect())
    }

    pub fn hide_old_text(self, input: &mut Value) {
        let hide = |edit: &mut Value| {
            if let Some(old) = edit.get_mut(self.edit_fields()[0]) {
                *old = "(withheld)".into();
            }
        };
        hide(input);
        input.get_mut("edits").and_then(Value::as_array_mut).into_iter().flatten().for_each(hide);
    }

    fn listed_edits(self, input: &Value) -> Option<&[Value]> {
        input.get("edits").filter(|_| self != Self::Gemini).map(items)
    }

    fn replace_one(
        self,
        text: &str,
        old: &str,
        new: &str,
        edit: &Value,
    ) -> Result<String, Invalid> {
        let all = match self {
            Self::Claude => edit["replace_all"] == true,
            Self::Gemini => edit["allow_multiple"] == true,
            Self::Filesystem => false,
        };
        let problem = |problem: &str| Err(Invalid(format!("{:?} {problem}", clip(old, 60))));
        let mut changed = match text.matches(old).count() {
            _ if old.is_empty() && !text.is_empty() => return problem("names no place in it"),
            0 => {
                return problem(
                    "is not in it exactly; read it again, and copy the text with its spaces",
                );
            }
            2.. if !all && self != Self::Filesystem => {
                return problem("is in it more than once; add context");
            }
            found if found.saturating_mul(new.len()) > crate::model::json::MAX_BYTES && all => {
                return problem("would make it too large to review");
            }
            _ if all => text.replace(old, new),
            _ => text.replacen(old, new, 1),
        };
        // Gemini keeps the end of the file as it was.
        match (self, text.ends_with('\n'), changed.ends_with('\n')) {
            (Self::Gemini, true, false) => changed.push('\n'),
            (Self::Gemini, false, true) => drop(changed.pop()),
            _ => {}
        }
        Ok(changed)
    }

    /// Makes `input` replace the whole of a file.
    pub fn replace_whole(self, input: &mut Value, before: &str, after: &str) {
        let [old, new] = self.edit_fields();
        match self.listed_edits(input) {
            Some(_) => input["edits"] = json!([{old: with_lf(before), new: with_lf(after)}]),
            None => (input[old], input[new]) = (with_lf(before).into(), with_lf(after).into()),
        }
    }
}
