//! Checks a JSON object against a table of the fields that it may have.

use serde_json::{Map, Value, json};

use super::json::type_name;
use super::{Invalid, clip};

/// What a field's value must be, in words and as a test.
#[derive(Clone, Copy)]
pub struct Shape(pub &'static str, pub fn(&Value) -> bool);

pub const ANY: Shape = Shape("any value", |_| true);
pub const BOOLEAN: Shape = Shape("true or false", Value::is_boolean);
pub const LIST: Shape = Shape("a list", Value::is_array);
pub const OBJECT: Shape = Shape("an object", Value::is_object);
pub const TEXT: Shape = Shape("a string", Value::is_string);
pub const NAME: Shape = Shape("a string of at most 256 bytes", |value| {
    value.as_str().is_some_and(|text| text.len() <= 256)
});

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    shape: Shape,
    required: bool,
}

pub const fn required(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: true }
}

/// An optional field may also be null.
pub const fn optional(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: false }
}

pub fn is_list_of(value: &Value, test: impl Fn(&Value) -> bool) -> bool {
    value.as_array().is_some_and(|items| items.iter().all(test))
}

/// Checks the listed fields and lets others pass. `place` is the path up to a field's name.
pub fn check_known(object: &Value, place: &str, fields: &[Field]) -> Result<(), Invalid> {
    for Field { name, shape: Shape(wanted, fits), required } in fields {
        match object.get(name) {
            None if *required => {
                return Err(Invalid(format!("{place}{name} is missing; it must be {wanted}")));
            }
            Some(value) if !fits(value) && (*required || !value.is_null()) => {
                let found = type_name(value);
                let found =
                    if wanted.contains(found) { String::new() } else { format!(", not {found}") };
                return Err(Invalid(format!("{place}{name} must be {wanted}{found}")));
            }
            _ => {}
        }
    }
    Ok(())
}

/// As [`check_known`], and refuses any other field: a misspelt one must not vanish.
pub fn check_exact(object: &Value, place: &str, fields: &[Field]) -> Result<(), Invalid> {
    let mut keys = object.as_object().into_iter().flat_map(|object| object.keys());
    if let Some(unknown) = keys.find(|key| fields.iter().all(|field| field.name != *key)) {
        let names: Vec<_> = fields.iter().map(|field| field.name).collect();
        let (unknown, names) = (clip(unknown, 60), names.join(", "));
        return Err(Invalid(format!(
            "{place}{unknown} is not a known field; the fields here are {names}"
        )));
    }
    check_known(object, place, fields)
}

/// The table as a JSON Schema, with each field's shape in words.
pub fn schema(fields: &[Field]) -> Value {
    let described = |Field { name, shape: Shape(words, fits), required }: &Field| {
        // A shape takes a JSON type if it takes the plainest value of that type.
        let plainest = [
            ("string", json!("none")),
            ("array", json!([])),
            ("object", json!({})),
            ("boolean", json!(true)),
            ("number", json!(0)),
        ];
        let types = plainest.iter().filter(|(_, value)| fits(value)).map(|(name, _)| *name);
        let types: Vec<_> = types.chain((!required).then_some("null")).collect();
        (name.to_string(), json!({"type": types, "description": words}))
    };
    let required: Vec<_> =
        fields.iter().filter(|field| field.required).map(|field| field.name).collect();
    let properties: Map<_, _> = fields.iter().map(described).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
