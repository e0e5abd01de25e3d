//! Gives a tool the policy type that configuration names for it, and that type's names for its arguments.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::backends::{named, type_name};
use crate::model::Invalid;
use crate::model::action::is_type_name;
use crate::model::mirrored::Call;

#[derive(Default, Deserialize)]
pub struct Tools(HashMap<String, Mapping>);

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a tool maps to a type in quotes, or to { type = \"…\", params = { ARGUMENT = \"PARAM\" } }"
)]
enum Mapping {
    Type(String),
    Renamed { r#type: String, params: Names },
}

/// From a tool's argument to the param that shows it.
pub type Names = BTreeMap<String, String>;

impl Mapping {
    fn parts(&self) -> (&str, Names) {
        match self {
            Self::Type(name) => (name, Names::new()),
            Self::Renamed { r#type, params } => (r#type, params.clone()),
        }
    }
}

impl Tools {
    pub fn check(&self) -> Result<(), Invalid> {
        for (tool, mapping) in &self.0 {
            let (action_type, names) = mapping.parts();
            if !is_type_name(action_type) {
                return Err(Invalid(format!(
                    "tools.{tool}: a type is 1 to 128 ASCII letters, digits and . _ - : /"
                )));
            }
            if names.values().collect::<HashSet<_>>().len() < names.len() {
                return Err(Invalid(format!(
                    "tools.{tool}: two arguments have the same param; give each its own"
                )));
            }
        }
        Ok(())
    }

    /// The call, and the names to undo when it is answered. `schema` describes `arguments`.
    pub fn call(&self, tool: &str, arguments: &Value, mut schema: Option<Value>) -> (Call, Names) {
        let own_type = type_name(&["langgraph", tool]);
        let (action_type, mut names) =
            self.0.get(tool).map_or((&*own_type, Names::new()), Mapping::parts);
        let mut call = Call::default();
        // The card would lead with one argument while the tool used another.
        let clash = names
            .values()
            .find(|param| arguments.get(param).is_some() && !names.contains_key(*param));
        if let Some(param) = clash {
            call.brief.cannot_approve = Some(format!(
                "it has an argument {}, which config.toml uses for another",
                named(param)
            ));
            names.clear();
        }
        if let Some(schema) = &mut schema {
            if let Some(properties) = schema.get_mut("properties") {
                *properties = rename(properties, &names);
            }
            for name in
                schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten()
            {
                *name = name
                    .as_str()
                    .and_then(|name| names.get(name))
                    .map_or(name.clone(), |param| json!(param));
            }
        }
        call.action = json!({"type": action_type, "params": rename(arguments, &names)});
        if action_type.strip_prefix("langgraph.") != Some(tool) {
            call.action["preconditions"]["tool"] = tool.into();
        }
        call.brief.schema = schema;
        (call, names)
    }
}

pub fn rename(object: &Value, names: &Names) -> Value {
    let fields = object.as_object().into_iter().flatten();
    Value::Object(
        fields.map(|(key, value)| (names.get(key).unwrap_or(key).clone(), value.clone())).collect(),
    )
}
