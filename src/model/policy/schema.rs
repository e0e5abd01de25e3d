//! Reads a JSON Schema for what validation does not give: defaults, secrets and form hints.

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde::Deserialize;
use serde_json::Value;

use crate::model::action::items;
use crate::model::edit::FieldError;
use crate::model::json::{child_pointer, pointer_steps};
use crate::model::{Invalid, clip, secrets};

/// A schema for an action's params, compiled when policy is read.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Schema {
    pub json: Value,
    validator: Validator,
}

impl TryFrom<Value> for Schema {
    type Error = Invalid;

    fn try_from(json: Value) -> Result<Self, Invalid> {
        super::vocabulary::check(&json)?;
        Self::compile(json, jsonschema::options().with_pattern_options(PatternOptions::regex()))
    }
}

impl Schema {
    /// A backend's schema, which may have keywords of its own and patterns that look around.
    pub fn foreign(json: Value) -> Result<Self, Invalid> {
        Self::compile(json, jsonschema::options())
    }

    fn compile(json: Value, options: jsonschema::ValidationOptions) -> Result<Self, Invalid> {
        let validator = options
            .offline()
            .should_validate_formats(true)
            .build(&json)
            .map_err(|error| Invalid(format!("schema{}: {error}", error.instance_path())))?;
        Ok(Self { json, validator })
    }

    /// The first violation. Masked values pass: they were checked before they were masked.
    pub fn check(&self, params: &Value) -> Result<(), FieldError> {
        self.first_violation(params, |error| secrets::is_mask(error.instance()))
    }

    /// As [`Schema::check`], for params that have passed it before. A mask can upset a choice
    /// between alternatives that the real value satisfied, so those pass too.
    pub fn check_again(&self, params: &Value) -> Result<(), FieldError> {
        self.first_violation(params, |error| {
            let is_choice =
                matches!(error.kind().keyword(), "anyOf" | "oneOf" | "not" | "contains");
            secrets::is_mask(error.instance())
                || (is_choice && secrets::holds_mask(error.instance()))
        })
    }

    fn first_violation(
        &self,
        params: &Value,
        excused: impl Fn(&ValidationError) -> bool,
    ) -> Result<(), FieldError> {
        let Some(error) = self.validator.iter_errors(params).find(|error| !excused(error)) else {
            return Ok(());
        };
        // The value may be a secret, so the message never repeats it.
        let problem = clip(&error.masked_with("the value").to_string(), 200);
        Err(FieldError::new(error.instance_path().as_str(), problem))
    }

    /// Fills in absent fields that have a default and are not required. Returns their pointers, sorted.
    pub fn fill_defaults(&self, params: &mut Value, never: &[String]) -> Vec<String> {
        let mut filled = Vec::new();
        fill(params, "", &self.json, &[&self.json], never, &mut filled);
        filled.sort_unstable();
        filled
    }
}

pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(reference.strip_prefix('#')?)
}

fn fill(
    value: &mut Value,
    pointer: &str,
    root: &Value,
    schemas: &[&Value],
    never: &[String],
    filled: &mut Vec<String>,
) {
    // Only what always applies may supply a default, so `anyOf` and its kin are left out.
    let schemas = expand(root, schemas, &["allOf"]);
    let descend = |key: &str, child: &mut Value, filled: &mut Vec<String>| {
        let inner: Vec<_> =
            schemas.iter().flat_map(|schema| direct_children(schema, key)).collect();
        if !inner.is_empty() {
            fill(child, &child_pointer(pointer, key), root, &inner, &[], filled);
        }
    };
    match value {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| descend(key, field, filled));
            let is_required = |name: &String| {
                never.contains(name)
                    || schemas
                        .iter()
                        .any(|schema| items(&schema["required"]).iter().any(|n| n == name))
            };
            for (name, property) in
                schemas.iter().filter_map(|schema| schema["properties"].as_object()).flatten()
            {
                let default = expand(root, &[property], &["allOf"])
                    .into_iter()
                    .find_map(|schema| schema.get("default"));
                if let Some(default) =
                    default.filter(|_| !fields.contains_key(name) && !is_required(name))
                {
                    let mut default = default.clone();
                    // Filling twice must change nothing, because redeem fills again.
                    if pointer_steps(pointer).count() < MAX_NESTED_DEFAULTS {
                        descend(name, &mut default, &mut Vec::new());
                    }
                    fields.insert(name.clone(), default);
                    filled.push(child_pointer(pointer, name));
                }
            }
        }
        Value::Array(list) => {
            list.iter_mut()
                .enumerate()
                .for_each(|(index, item)| descend(&index.to_string(), item, filled));
        }
        _ => {}
    }
}

/// Ends a schema whose default refers to itself.
const MAX_NESTED_DEFAULTS: usize = 8;
const ANY_BRANCH: &[&str] = &["allOf", "anyOf", "oneOf", "then", "else"];

/// The schemas, with those that they reach through local `$ref`s and the given keywords.
fn expand<'a>(root: &'a Value, schemas: &[&'a Value], through: &[&str]) -> Vec<&'a Value> {
    let mut found = schemas.to_vec();
    let mut next = 0;
    while let Some(&schema) = found.get(next) {
        let referred = schema["$ref"].as_str().and_then(|target| resolve(root, target));
        let branches = through.iter().filter_map(|keyword| schema.get(keyword)).flat_map(
            |branch| match branch {
                Value::Array(list) => list.as_slice(),
                single => std::slice::from_ref(single),
            },
        );
        for more in referred.into_iter().chain(branches) {
            if !found.iter().any(|known| std::ptr::eq(*known, more)) {
                found.push(more);
            }
        }
        next += 1;
    }
    found
}

fn direct_children<'a>(schema: &'a Value, key: &str) -> Vec<&'a Value> {
    let patterns = schema["patternProperties"].as_object().into_iter().flatten();
    let matching = patterns
        .filter(|(pattern, _)| regex::Regex::new(pattern).is_ok_and(|regex| regex.is_match(key)));
    let mut found: Vec<_> =
        schema["properties"].get(key).into_iter().chain(matching.map(|(_, child)| child)).collect();
    if found.is_empty() {
        found.extend(schema.get("additionalProperties"));
    }
    if let Ok(index) = key.parse::<usize>() {
        found.extend(
            schema["prefixItems"].get(index).or(schema["items"].get(index)).or(schema.get("items")),
        );
    }
    found.retain(|child| child.is_object());
    found
}

/// Every schema that may describe the field or item `key` of a value that `schemas` describe.
pub fn children<'a>(root: &'a Value, schemas: &[&'a Value], key: &str) -> Vec<&'a Value> {
    expand(root, schemas, ANY_BRANCH)
        .into_iter()
        .flat_map(|schema| direct_children(schema, key))
        .collect()
}

pub fn is_write_only(root: &Value, schemas: &[&Value]) -> bool {
    expand(root, schemas, ANY_BRANCH).iter().any(|schema| schema["writeOnly"] == true)
}

/// What the schema says about the param at `pointer`, if it describes one there.
pub fn at<'a>(root: &'a Value, pointer: &str) -> Option<Hints<'a>> {
    let schemas =
        pointer_steps(pointer).fold(vec![root], |schemas, key| children(root, &schemas, &key));
    (!schemas.is_empty()).then(|| Hints(expand(root, &schemas, ANY_BRANCH)))
}

pub struct Hints<'a>(Vec<&'a Value>);

impl<'a> Hints<'a> {
    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.0.iter().find_map(|schema| schema.get(name))
    }

    /// The first type named other than null.
    pub fn type_name(&self) -> Option<&'a str> {
        self.0
            .iter()
            .flat_map(|schema| crate::model::kind::strings(&schema["type"]))
            .find(|name| *name != "null")
    }

    pub fn property_names(&self) -> Vec<&'a str> {
        let properties = self.0.iter().filter_map(|schema| schema["properties"].as_object());
        let mut names: Vec<_> =
            properties.flat_map(|fields| fields.keys().map(String::as_str)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}
