//! The edit form: one entry for each value that may change, typed by its schema or its present value.

use serde_json::Value;

use super::field::Field;
use crate::analysis::quote;
use crate::card::document::Text;
use crate::card::values::inline;
use crate::model::action::items;
use crate::model::clip;
use crate::model::digest::Digest;
use crate::model::edit::{Assignment, FieldError, differences};
use crate::model::json::{self, child_pointer, is_within, pointer_steps};
use crate::model::kind::{self, Kind};
use crate::model::policy::schema::{self, Hints};
use crate::model::secrets;
use crate::queue::{Detail, Preview};

pub const LONGEST_VALUE: usize = 300;

#[derive(Debug)]
pub struct Form {
    pub digest: Digest,
    params: Value,
    pub entries: Vec<Entry>,
    pub selected: usize,
    /// The focus is on Save, not on the selected entry.
    pub on_save: bool,
    pub typing: Option<Field>,
    /// What the queue makes of the changes so far.
    pub preview: Option<Preview>,
    pub error: Option<FieldError>,
    pub saving: bool,
    /// The changes that the reviewer has been told would be lost by leaving.
    pub warned_of: Vec<Assignment>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub pointer: String,
    pub input: Input,
    pub old: Option<Value>,
    pub new: Option<Value>,
    /// `Some` for an item of a list, which can be dropped.
    pub dropped: Option<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Text,
    Number,
    Choice(Vec<Value>),
    /// An argument list, typed as in a shell.
    Words,
    Json,
    /// An item with entries of its own below it, and a name to know it by.
    Group(String),
    /// Adds an item to the list at the entry's pointer.
    Append(Box<Input>),
}

impl Input {
    fn of(value: Option<&Value>, hints: Option<&Hints>) -> Self {
        if let Some(Value::Array(options)) = hints.and_then(|hints| hints.keyword("enum")) {
            return Self::Choice(options.clone());
        }
        match (value.unwrap_or(&Value::Null), hints.and_then(Hints::type_name)) {
            (Value::String(_), _) | (Value::Null, Some("string")) => Self::Text,
            (Value::Number(_), _) | (Value::Null, Some("number" | "integer")) => Self::Number,
            (Value::Bool(_), _) | (Value::Null, Some("boolean")) => {
                Self::Choice(vec![true.into(), false.into()])
            }
            _ => Self::Json,
        }
    }

    pub fn is_typed(&self) -> bool {
        !matches!(self, Self::Choice(_) | Self::Group(_))
    }

    pub fn text(&self, value: Option<&Value>) -> String {
        match (self, value) {
            (_, None) | (Self::Text | Self::Number, Some(Value::Null)) => String::new(),
            (Self::Text, Some(Value::String(text))) => text.clone(),
            (Self::Words, Some(words)) => quote::join(kind::strings(words)),
            (_, Some(value)) => value.to_string(),
        }
    }

    fn parse(&self, text: &str) -> Result<Value, String> {
        match self {
            Self::Text => Ok(text.into()),
            Self::Append(item) => item.parse(text),
            Self::Words => quote::split(text).map(Value::from),
            Self::Number => match json::parse(text.as_bytes()) {
                Ok(number @ Value::Number(_)) => Ok(number),
                Err(error) if error.problem.contains("digits") => Err(error.problem),
                _ => Err("must stay a number, like 3 or 2.5".into()),
            },
            Self::Choice(options) if options.iter().all(Value::is_string) => Ok(text.into()),
            _ => json::parse(text.as_bytes()).map_err(|error| format!("must be JSON: {error}")),
        }
    }
}

impl Entry {
    /// One of its values on a line. A long one is cut; the field, `$EDITOR` and the card have it whole.
    pub fn shown(&self, value: Option<&Value>) -> Text {
        let text =
            if self.input == Input::Words { self.input.text(value).into() } else { inline(value) };
        if text.string.len() > LONGEST_VALUE {
            clip(&text.string, LONGEST_VALUE).into()
        } else {
            text
        }
    }

    pub fn has_several_lines(&self) -> bool {
        self.input.text(self.value()).contains('\n')
    }

    pub fn value(&self) -> Option<&Value> {
        self.new.as_ref().or(self.old.as_ref())
    }
}

impl Form {
    /// `None` if nothing can be edited.
    pub fn new(detail: &Detail) -> Option<Self> {
        let mut builder = Builder { detail, entries: Vec::new() };
        builder.walk(String::new(), Some(detail.action.params()), false);
        let (digest, params, entries) =
            (detail.action.digest(), detail.action.params().clone(), builder.entries);
        (!entries.is_empty()).then_some(Self {
            digest,
            params,
            entries,
            selected: 0,
            on_save: false,
            typing: None,
            preview: None,
            error: None,
            saving: false,
            warned_of: Vec::new(),
        })
    }

    pub fn entry(&self) -> &Entry {
        &self.entries[self.selected]
    }

    /// Takes what was typed as the selected entry's value. If it cannot be read, typing goes on.
    pub fn commit(&mut self, text: &str) -> bool {
        let entry = &mut self.entries[self.selected];
        match (entry.input.parse(text), &entry.input) {
            (Err(problem), _) => {
                self.error = Some(FieldError::new(&entry.pointer, problem));
                return false;
            }
            (Ok(value), Input::Append(item)) => {
                let pointer = format!("{}/-", entry.pointer);
                let added = Entry {
                    pointer,
                    input: (**item).clone(),
                    old: None,
                    new: Some(value),
                    dropped: Some(false),
                };
                self.entries.insert(self.selected, added);
            }
            // An empty field that was never given stays not given.
            (Ok(_), _) if text.is_empty() && entry.old.as_ref().is_none_or(Value::is_null) => {
                entry.new = None
            }
            (Ok(value), _) => {
                entry.new = Some(value).filter(|value| entry.old.as_ref() != Some(value))
            }
        }
        self.typing = None;
        true
    }

    /// Moves a choice on by `step` options. Returns false for any other kind of entry.
    pub fn cycle(&mut self, step: isize) -> bool {
        let entry = self.entry();
        let Input::Choice(options) = &entry.input else { return false };
        let current = options.iter().position(|option| Some(option) == entry.value());
        let length = options.len().max(1) as isize;
        self.pick(
            current.map_or(0, |current| (current as isize + step).rem_euclid(length) as usize),
        );
        true
    }

    pub fn pick(&mut self, option: usize) {
        let entry = &mut self.entries[self.selected];
        if let Input::Choice(options) = &entry.input {
            entry.new =
                options.get(option).filter(|option| entry.old.as_ref() != Some(option)).cloned();
        }
    }

    /// Drops or keeps the list item that the selection is in.
    pub fn toggle_drop(&mut self) -> bool {
        let pointer = self.entry().pointer.clone();
        let mut above = self.entries[..=self.selected].iter_mut().rev();
        let item = above.find_map(|entry| {
            entry.dropped.as_mut().filter(|_| is_within(&pointer, &entry.pointer))
        });
        item.map(|dropped| *dropped = !*dropped).is_some()
    }

    pub fn assignments(&self) -> Vec<Assignment> {
        let mut draft = self.params.clone();
        for entry in self.entries.iter().filter(|entry| entry.dropped != Some(true)) {
            match (entry.new.clone(), parent_of(&mut draft, &entry.pointer)) {
                (Some(new), Some((Value::Object(fields), key))) => drop(fields.insert(key, new)),
                (Some(new), Some((Value::Array(list), key))) => {
                    match key.parse().ok().and_then(|index: usize| list.get_mut(index)) {
                        Some(item) => *item = new,
                        None => list.push(new),
                    }
                }
                _ => {}
            }
        }
        // Last to first, so that the indexes still to come stay right.
        for entry in self.entries.iter().rev().filter(|entry| entry.dropped == Some(true)) {
            if let Some((Value::Array(list), key)) = parent_of(&mut draft, &entry.pointer)
                && let Some(index) = key.parse().ok().filter(|index| *index < list.len())
            {
                list.remove(index);
            }
        }
        let mut assignments: Vec<Assignment> = Vec::new();
        for change in differences(&self.params, &draft) {
            // A field can only be removed by replacing the object that holds it.
            let pointer = match (&change.new, change.pointer.rsplit_once('/')) {
                (None, Some((parent, _))) => parent.to_owned(),
                _ => change.pointer,
            };
            assignments.extend(
                draft.pointer(&pointer).cloned().map(|value| Assignment { pointer, value }),
            );
        }
        assignments
    }
}

fn parent_of<'a>(root: &'a mut Value, pointer: &str) -> Option<(&'a mut Value, String)> {
    Some((root.pointer_mut(pointer.rsplit_once('/')?.0)?, pointer_steps(pointer).last()?))
}

struct Builder<'a> {
    detail: &'a Detail,
    entries: Vec<Entry>,
}

impl<'a> Builder<'a> {
    fn hints(&self, pointer: &str) -> Option<Hints<'a>> {
        schema::at(self.detail.guidance.schema.as_ref()?, pointer)
    }

    fn add(&mut self, pointer: String, input: Input, old: Option<&Value>, droppable: bool) {
        self.entries.push(Entry {
            pointer,
            input,
            old: old.cloned(),
            new: None,
            dropped: droppable.then_some(false),
        });
    }

    fn walk(&mut self, pointer: String, value: Option<&Value>, droppable: bool) {
        let (kind, hints) = (self.detail.proposal.terms.kind, self.hints(&pointer));
        let editable = self.detail.guidance.editable.allows(&pointer);
        if value.is_some_and(secrets::is_mask)
            || hints
                .as_ref()
                .is_some_and(|hints| hints.keyword("writeOnly") == Some(&Value::Bool(true)))
        {
            return;
        }
        if let Some(group) =
            value.filter(|value| droppable && (value.is_object() || value.is_array()))
        {
            let name = ["id", "name"]
                .iter()
                .find_map(|key| group.get(key))
                .map(crate::model::action::id_text);
            self.add(pointer.clone(), Input::Group(name.unwrap_or_default()), None, true);
        }
        match value {
            // Too much for a form; `yeanay edit` can still reach it.
            _ if pointer.len() > json::LONG_POINTER => {}
            Some(Value::Array(list)) if list.len() > crate::model::action::MAX_TARGETS => {}
            Some(Value::Array(_)) if editable && kind == Kind::Shell && pointer == "/argv" => {
                self.add(pointer, Input::Words, value, false)
            }
            Some(Value::Object(fields)) => {
                let is_record = kind == Kind::Records
                    && pointer.starts_with("/records/")
                    && pointer_steps(&pointer).count() == 2;
                let absent = hints
                    .iter()
                    .flat_map(Hints::property_names)
                    .filter(|key| !fields.contains_key(*key));
                let keys: Vec<_> = fields
                    .keys()
                    .map(String::as_str)
                    .chain(absent)
                    .filter(|key| !is_record || *key == "after")
                    .collect();
                keys.into_iter().for_each(|key| {
                    self.walk(child_pointer(&pointer, key), fields.get(key), false)
                });
            }
            Some(list @ Value::Array(_)) => {
                let list = items(list);
                list.iter().enumerate().for_each(|(index, item)| {
                    self.walk(format!("{pointer}/{index}"), Some(item), editable)
                });
                let item = match (list.first(), self.hints(&format!("{pointer}/{}", list.len()))) {
                    (None, None) => Input::Text,
                    (like, hints) => Input::of(like, hints.as_ref()),
                };
                if editable && !(kind == Kind::Records && pointer == "/records") {
                    self.add(pointer, Input::Append(Box::new(item)), None, false);
                }
            }
            // With no schema, a null has no type that a new value could keep.
            Some(Value::Null) if hints.is_none() => {}
            _ if editable => self.add(pointer, Input::of(value, hints.as_ref()), value, droppable),
            _ => {}
        }
    }
}
