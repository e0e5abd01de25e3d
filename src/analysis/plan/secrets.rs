//! Removes a plan's secrets. The plan holds them in clear text, and marks only some of the copies.

use std::collections::HashSet;

use crate::analysis::secret_names;
use aho_corasick::AhoCorasick;
use serde_json::{Map, Value};

/// A shorter secret inside other text is more likely chance than a copy.
const SHORTEST_SOUGHT_INSIDE: usize = 6;

/// Keys whose contents are the user's values, rather than the plan's own structure.
const VALUES: [&str; 6] = ["before", "after", "values", "value", "default", "constant_value"];
/// What says which objects change and how. No secret may hide these.
const STRUCTURE: [&str; 10] = [
    "actions",
    "action_reason",
    "address",
    "deposed",
    "format_version",
    "mode",
    "previous_address",
    "replace_paths",
    "terraform_version",
    "type",
];

pub struct Masker<'a> {
    /// Replaces a value by its mask.
    pub mask: &'a dyn Fn(&mut Value),
    pub is_mask: fn(&Value) -> bool,
}

struct Marked<'a> {
    masker: &'a Masker<'a>,
    secrets: HashSet<String>,
}

impl Masker<'_> {
    pub fn apply(&self, plan: &mut Value) {
        let mut marked = Marked { masker: self, secrets: HashSet::new() };
        marked.variables(plan);
        marked.walk(plan);
        let secrets = marked.secrets;
        let finder = AhoCorasick::new(
            secrets.iter().filter(|secret| secret.len() >= SHORTEST_SOUGHT_INSIDE),
        )
        .ok();
        // With too many secrets to search for, every value is taken to hold one.
        let is_copy = |text: &str| {
            secrets.contains(text) || finder.as_ref().is_none_or(|finder| finder.is_match(text))
        };
        if !secrets.is_empty() {
            self.copies(plan, false, &is_copy);
        }
    }

    fn copies(&self, value: &mut Value, in_value: bool, is_copy: &dyn Fn(&str) -> bool) {
        match value {
            _ if (self.is_mask)(value) => {}
            Value::String(text) if is_copy(text) => (self.mask)(value),
            Value::Number(number)
                if in_value && is_long(number) && is_copy(&number.to_string()) =>
            {
                (self.mask)(value)
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.copies(item, in_value, is_copy))
            }
            Value::Object(fields) => {
                let is_structure =
                    |key: &str, field: &Value| STRUCTURE.contains(&key) && !field.is_object();
                for (key, field) in
                    fields.iter_mut().filter(|(key, field)| in_value || !is_structure(key, field))
                {
                    if key == "provisioners" && !in_value {
                        self.provisioner_settings(field, is_copy);
                    } else {
                        self.copies(field, in_value || VALUES.contains(&key.as_str()), is_copy);
                    }
                }
            }
            _ => {}
        }
    }

    /// A provisioner's command is executed, so it stays readable whatever the plan calls secret.
    fn provisioner_settings(&self, provisioners: &mut Value, is_copy: &dyn Fn(&str) -> bool) {
        let expressions = provisioners
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|provisioner| provisioner.get_mut("expressions")?.as_object_mut());
        for (_, setting) in expressions.flatten().filter(|(name, _)| {
            !["command", "inline", "interpreter", "script", "scripts"].contains(&name.as_str())
        }) {
            self.copies(setting, true, is_copy);
        }
    }
}

fn is_long(number: &serde_json::Number) -> bool {
    number.to_string().len() >= 4
}

/// The configuration has no marks of its own, not even for a provider's credentials.
fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = name.strip_suffix("_wo").unwrap_or(&name);
    secret_names::of_setting(name)
}

impl Marked<'_> {
    fn take(&mut self, secret: Option<&mut Value>) {
        let Some(secret) = secret.filter(|secret| !(self.masker.is_mask)(secret)) else { return };
        let mut parts = vec![&*secret];
        while let Some(part) = parts.pop() {
            match part {
                Value::String(text) if !text.is_empty() => self.secrets.extend([text.clone()]),
                Value::Number(number) if is_long(number) => {
                    self.secrets.extend([number.to_string()])
                }
                Value::Array(items) => parts.extend(items),
                Value::Object(fields) if !(self.masker.is_mask)(part) => {
                    parts.extend(fields.values())
                }
                _ => {}
            }
        }
        (self.masker.mask)(secret);
    }

    /// `marks` mirrors the value, and `true` covers everything beneath it.
    fn take_marked(&mut self, value: Option<&mut Value>, marks: &Value) {
        match (value, marks) {
            (value, Value::Bool(true)) => self.take(value),
            (Some(value), Value::Object(marks)) => {
                marks.iter().for_each(|(key, marks)| self.take_marked(value.get_mut(key), marks))
            }
            (Some(value), Value::Array(marks)) => marks
                .iter()
                .enumerate()
                .for_each(|(index, marks)| self.take_marked(value.get_mut(index), marks)),
            _ => {}
        }
    }

    /// The values are at the top of the plan, and their flags in its configuration.
    fn variables(&mut self, plan: &mut Value) {
        let declared = plan["configuration"]["root_module"]["variables"].clone();
        for (name, variable) in
            plan.get_mut("variables").and_then(Value::as_object_mut).into_iter().flatten()
        {
            match (declared.get(name), variable.get_mut("value")) {
                (declared, value)
                    if declared.is_some_and(|declared| declared["sensitive"] == true)
                        || sounds_secret(name) =>
                {
                    self.take(value)
                }
                // It may be a secret, but that is no ground for hiding other values that equal it.
                (None, Some(value)) => (self.masker.mask)(value),
                _ => {}
            }
        }
    }

    fn walk(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                self.object(fields);
                for (key, field) in fields {
                    if sounds_secret(key) {
                        self.take(field.get_mut("constant_value"));
                        self.take(field.get_mut("default"));
                    }
                    self.walk(field);
                }
            }
            _ => {}
        }
    }

    fn object(&mut self, fields: &mut Map<String, Value>) {
        // Both marks apply to both sides: a value that has just become secret was so before.
        for (marks, sides) in [
            ("before_sensitive", &["before", "after"][..]),
            ("after_sensitive", &["before", "after"]),
            ("sensitive_values", &["values"]),
            ("config_sensitive", &["config_values"]),
        ] {
            if let Some(marks) = fields.get(marks).cloned() {
                sides.iter().for_each(|side| self.take_marked(fields.get_mut(*side), &marks));
            }
        }
        if fields.get("sensitive") == Some(&Value::Bool(true)) {
            ["value", "default"].into_iter().for_each(|key| self.take(fields.get_mut(key)));
            self.take(
                fields
                    .get_mut("expression")
                    .and_then(|expression| expression.get_mut("constant_value")),
            );
        }
        // A module call passes constants to variables that the module declares secret.
        let declared = fields
            .get("module")
            .and_then(|module| module["variables"].as_object())
            .into_iter()
            .flatten();
        let secret: Vec<_> = declared
            .filter(|(_, variable)| variable["sensitive"] == true)
            .map(|(name, _)| name.clone())
            .collect();
        for name in secret {
            self.take(
                fields
                    .get_mut("expressions")
                    .and_then(|passed| passed.get_mut(&name)?.get_mut("constant_value")),
            );
        }
    }
}
