//! JSON values as a reviewer reads them: types apparent, and empty or missing said in words.

use serde_json::Value;
use unicode_width::UnicodeWidthStr as _;

use super::diff::Comparison;
use super::document::{Document, Role, Text, Tone};
use super::text::{count, name, quoted};
use crate::model::json::{LONG_POINTER, child_pointer, pointer_steps};
use crate::model::policy::schema;
use crate::model::secrets;

/// Deeper values go on one line, so that indentation cannot multiply a proposal's size.
const DEEPEST: usize = 4;
const WIDEST_KEY: usize = 20;

/// A value on one line.
pub fn inline(value: Option<&Value>) -> Text {
    let remark = |words| Text::new(Tone::Quiet, words);
    match value {
        None => remark("(not given)"),
        Some(value) if secrets::is_mask(value) => secrets::readable(value)
            .map_or(remark("(masked)"), |rest| Text::from(quoted(rest)).quiet(" (partly masked)")),
        Some(Value::String(text)) if text.is_empty() => remark("(empty)"),
        Some(Value::Array(items)) if items.is_empty() => remark("(empty list)"),
        Some(Value::Object(fields)) if fields.is_empty() => remark("(no fields)"),
        Some(value) => {
            let mut text = String::new();
            write_inline(value, &mut text);
            text.into()
        }
    }
}

fn write_inline(value: &Value, out: &mut String) {
    let separator = |index: usize| if index == 0 { "" } else { ", " };
    match value {
        _ if secrets::is_mask(value) => out.push_str("(masked)"),
        Value::String(text) => out.push_str(&quoted(text)),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(separator(index));
                write_inline(item, out);
            }
            out.push(']');
        }
        Value::Object(fields) => {
            out.push('{');
            for (index, (key, field)) in fields.iter().enumerate() {
                out.push_str(&format!("{}{}: ", separator(index), quoted(key)));
                write_inline(field, out);
            }
            out.push('}');
        }
        _ => out.push_str(&value.to_string()),
    }
}

/// `old → new`.
pub fn transition(old: Option<&Value>, new: Option<&Value>) -> Text {
    let side = |value: Option<&Value>, tone| match value {
        None => Text::new(Tone::Quiet, "(absent)"),
        value => Text::new(tone, inline(value).string),
    };
    let both_masked = [old, new].iter().all(|side| side.is_some_and(secrets::is_mask));
    side(old, Tone::Removed).plain(" → ").then(side(new, Tone::Added)).quiet(if both_masked {
        " changed"
    } else {
        ""
    })
}

/// A pointer as people write a path: `/a/0/b` is `a.0.b`.
pub fn path(pointer: &str) -> String {
    pointer_steps(pointer).map(|step| name(&step).into_owned()).collect::<Vec<_>>().join(".")
}

/// One changed value. Text of several lines is shown as a diff.
pub fn change(document: &mut Document, place: Text, old: Option<&Value>, new: Option<&Value>) {
    match (old, new) {
        (Some(Value::String(old)), Some(Value::String(new)))
            if old.contains('\n') || new.contains('\n') =>
        {
            document.push(Role::Item, place);
            Comparison::new(old, new).write(document, "");
        }
        _ => document.push(Role::Item, place.plain("  ").then(transition(old, new))),
    }
}

/// Writes fields as an indented tree.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    /// [`Role::Field`] or [`Role::Item`].
    pub role: Role,
    /// Sorted.
    pub defaulted: &'a [String],
    /// Its optional properties are listed when absent.
    pub schema: Option<&'a Value>,
}

impl Tree<'_> {
    pub fn plain(role: Role) -> Self {
        Self { role, defaulted: &[], schema: None }
    }

    /// An object's fields, or any other value on one line.
    pub fn value(&self, document: &mut Document, value: Option<&Value>) {
        match value {
            Some(nested) if is_nested(nested) => self.write(document, nested, |_| true),
            other => document.push(self.role, inline(other)),
        }
    }

    /// The fields of `object` for which `wanted` holds.
    pub fn write(&self, document: &mut Document, object: &Value, wanted: impl Fn(&str) -> bool) {
        let mut children = self.children(object, "");
        children.retain(|(key, _)| wanted(key));
        self.level(document, &children, "", 0);
    }

    fn children<'v>(&self, value: &'v Value, pointer: &str) -> Vec<(String, Option<&'v Value>)> {
        match value {
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.to_string(), Some(item)))
                .collect(),
            Value::Object(fields) => {
                let described = self
                    .schema
                    .and_then(|schema| schema::at(schema, pointer))
                    .map(|hints| hints.property_names());
                let absent = described
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|key| !fields.contains_key(*key));
                let given = fields.iter().map(|(key, field)| (key.clone(), Some(field)));
                given.chain(absent.map(|key| (key.to_owned(), None))).collect()
            }
            _ => Vec::new(),
        }
    }

    fn level(
        &self,
        document: &mut Document,
        children: &[(String, Option<&Value>)],
        parent: &str,
        depth: usize,
    ) {
        let key_width = children
            .iter()
            .map(|(key, _)| name(key).width())
            .filter(|width| *width <= WIDEST_KEY)
            .max()
            .unwrap_or(0);
        for (key, value) in children {
            let needs_pointer = self.schema.is_some() || !self.defaulted.is_empty();
            let pointer = if needs_pointer { child_pointer(parent, key) } else { String::new() };
            let key = name(key);
            let gap = " ".repeat(key_width.saturating_sub(key.width()) + 2);
            let head = Text::from(format!("{}{key}{gap}", "  ".repeat(depth)));
            let default =
                if self.defaulted.binary_search(&pointer).is_ok() { " (default)" } else { "" };
            match value {
                Some(Value::String(text)) if text.contains('\n') => {
                    document.push(
                        self.role,
                        head.quiet(format!(
                            "({}){default}",
                            count(text.split('\n').count(), "line")
                        )),
                    );
                    document.block(
                        if self.role == Role::Field { Role::Code } else { Role::Verbatim },
                        text,
                        "",
                    );
                }
                Some(value)
                    if depth < DEEPEST && pointer.len() <= LONG_POINTER && is_nested(value) =>
                {
                    let size =
                        value.as_array().map(|items| format!("({})", count(items.len(), "item")));
                    document.push(self.role, head.quiet(size.unwrap_or_default() + default));
                    self.level(document, &self.children(value, &pointer), &pointer, depth + 1);
                }
                _ => document.push(self.role, head.then(inline(*value)).quiet(default)),
            }
        }
    }
}

fn is_nested(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty() && !secrets::is_mask(value),
        Value::Array(items) => items.iter().any(|item| item.is_object() || item.is_array()),
        _ => false,
    }
}

/// Whether a value is short enough to stand among the card's first answers without pushing the
/// others off the screen. Longer ones follow in full below them.
pub fn is_brief(value: &Value) -> bool {
    let mut room = 14isize;
    !crate::model::json::any_node(value, &mut |node| {
        room -= node.as_str().map_or(1, lines_of) as isize;
        room < 0
    })
}

pub fn is_brief_text(text: &str) -> bool {
    lines_of(text) <= 10
}

fn lines_of(text: &str) -> usize {
    text.split('\n').take(100).map(|line| 1 + line.len() / 80).sum()
}
