//! A Terraform or OpenTofu plan, as `show -json` prints it.

pub mod secrets;

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::items;

/// In the order that a card lists them: what destroys comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// A list of actions that this version does not know, and so must treat as dangerous.
    Unknown,
    Delete,
    DeleteThenCreate,
    CreateThenDelete,
    CreateAndForget,
    Forget,
    Update,
    Create,
    Read,
    Nothing,
}

#[derive(Debug)]
pub struct Resource<'a> {
    pub address: &'a str,
    pub step: Step,
    pub json: &'a Value,
}

/// An attribute that differs. `None` means that it is absent on that side.
#[derive(Debug)]
pub struct Attribute<'a> {
    pub path: Vec<String>,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
    /// Its new value is known only after apply, whatever `after` says.
    pub unknown: bool,
}

#[derive(Debug)]
pub struct Provisioner<'a> {
    pub resource: &'a str,
    pub kind: &'a str,
    pub expressions: &'a Value,
}

impl Step {
    /// Only `actions` is trusted: a forget, for one, gives a deletion as its reason.
    pub fn of(change: &Value) -> Self {
        let actions: Vec<_> = items(&change["actions"])
            .iter()
            .map(|action| action.as_str().unwrap_or_default())
            .collect();
        match actions[..] {
            ["delete"] => Self::Delete,
            ["delete", "create"] => Self::DeleteThenCreate,
            ["create", "delete"] => Self::CreateThenDelete,
            ["create", "forget"] | ["forget", "create"] => Self::CreateAndForget,
            ["forget"] => Self::Forget,
            ["update"] => Self::Update,
            ["create"] => Self::Create,
            ["read"] => Self::Read,
            ["no-op"] => Self::Nothing,
            _ => Self::Unknown,
        }
    }

    pub fn replaces(self) -> bool {
        matches!(self, Self::DeleteThenCreate | Self::CreateThenDelete | Self::CreateAndForget)
    }
}

/// The entries of `resource_changes` or `resource_drift`, most destructive first.
pub fn resources(entries: &Value) -> Vec<Resource<'_>> {
    fn resource(json: &Value) -> Resource<'_> {
        Resource {
            address: json["address"].as_str().unwrap_or("(no address)"),
            step: Step::of(&json["change"]),
            json,
        }
    }
    let mut resources: Vec<_> = items(entries).iter().map(resource).collect();
    resources.sort_by_key(|resource| resource.step);
    resources
}

impl<'a> Resource<'a> {
    pub fn import(&self) -> Option<&'a Value> {
        self.json["change"].get("importing").filter(|import| !import.is_null())
    }

    pub fn moved_from(&self) -> Option<&'a str> {
        self.json["previous_address"].as_str().filter(|previous| *previous != self.address)
    }

    /// A `no-op` can still be an import or a move.
    pub fn does_anything(&self) -> bool {
        self.step != Step::Nothing || self.import().is_some() || self.moved_from().is_some()
    }

    /// The attributes that force its replacement.
    pub fn forced_by(&self) -> Vec<Vec<String>> {
        let step = |step: &Value| step.as_str().map_or_else(|| step.to_string(), str::to_owned);
        items(&self.json["change"]["replace_paths"])
            .iter()
            .map(|path| items(path).iter().map(step).collect())
            .collect()
    }
}

/// What differs in a change. `is_opaque` marks values, such as masks, that are not looked into.
pub fn attributes(change: &Value, is_opaque: fn(&Value) -> bool) -> Vec<Attribute<'_>> {
    let mut found = Vec::new();
    compare(
        &mut Vec::new(),
        [change.get("before"), change.get("after")],
        &change["after_unknown"],
        is_opaque,
        &mut found,
    );
    found
}

/// An unknown value is missing from `after`, or null there, so all three are walked together.
fn compare<'a>(
    path: &mut Vec<String>,
    sides: [Option<&'a Value>; 2],
    unknown: &Value,
    is_opaque: fn(&Value) -> bool,
    found: &mut Vec<Attribute<'a>>,
) {
    /// Deeper values are shown whole, so that long paths cannot multiply a plan's size.
    const DEEPEST: usize = 8;
    let [before, after] = sides.map(|side| side.filter(|value| !value.is_null()));
    let present = || [before, after].into_iter().flatten();
    let all_are = |test: fn(&Value) -> bool| {
        *unknown != true
            && path.len() < DEEPEST
            && present().all(|value| test(value) && !is_opaque(value))
    };
    let (objects, lists) = (all_are(Value::is_object), all_are(Value::is_array));
    let keys: BTreeSet<_> = present()
        .chain([unknown])
        .filter_map(Value::as_object)
        .flat_map(|fields| fields.keys())
        .collect();
    let length = present().chain([unknown]).map(|value| items(value).len()).max().unwrap_or(0);
    let mut descend = |step: String,
                       child: &dyn Fn(&'a Value) -> Option<&'a Value>,
                       unknown: &Value| {
        path.push(super::clip(&step, 200));
        compare(path, [before.and_then(child), after.and_then(child)], unknown, is_opaque, found);
        path.pop();
    };
    if objects && !keys.is_empty() {
        keys.into_iter()
            .for_each(|key| descend(key.clone(), &|value| value.get(key), &unknown[key]));
    } else if lists && length > 0 {
        (0..length).for_each(|index| {
            descend(index.to_string(), &|value| value.get(index), &unknown[index])
        });
    } else if before != after || *unknown == true {
        found.push(Attribute { path: path.clone(), before, after, unknown: *unknown == true });
    }
}

/// Provisioners are in the configuration alone, and run when their resource is created or destroyed.
pub fn provisioners<'a>(plan: &'a Value, resources: &[Resource<'a>]) -> Vec<Provisioner<'a>> {
    let mut declared = HashMap::new();
    let mut modules = vec![(String::new(), &plan["configuration"]["root_module"])];
    while let Some((prefix, module)) = modules.pop() {
        for resource in items(&module["resources"])
            .iter()
            .filter(|resource| !items(&resource["provisioners"]).is_empty())
        {
            declared.insert(
                format!("{prefix}{}", resource["address"].as_str().unwrap_or_default()),
                items(&resource["provisioners"]),
            );
        }
        let calls = module["module_calls"].as_object().into_iter().flatten();
        modules
            .extend(calls.map(|(name, call)| (format!("{prefix}module.{name}."), &call["module"])));
    }
    let mut found = Vec::new();
    for resource in resources
        .iter()
        .filter(|resource| resource.step <= Step::CreateAndForget || resource.step == Step::Create)
    {
        // Taken out, so that a resource with many instances is reported once.
        for json in declared.remove(&without_indexes(resource.address)).unwrap_or_default() {
            found.push(Provisioner {
                resource: resource.address,
                kind: json["type"].as_str().unwrap_or("unknown"),
                expressions: &json["expressions"],
            });
        }
    }
    found
}

/// `module.a["x]"].b[0]` is declared as `module.a.b`.
fn without_indexes(address: &str) -> String {
    let (mut in_index, mut in_string, mut escaped) = (false, false, false);
    let is_kept = |c: &char| {
        let was_in_index = in_index;
        match c {
            _ if std::mem::take(&mut escaped) => {}
            '\\' if in_string => escaped = true,
            '"' if in_index => in_string = !in_string,
            '[' | ']' if !in_string => in_index = *c == '[',
            _ => {}
        }
        !was_in_index && !in_index
    };
    address.chars().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_provisioner_is_found_in_an_indexed_module() {
        let module =
            json!({"resources": [{"address": "a.b", "provisioners": [{"type": "local-exec"}]}]});
        let change = |address: &str, action: &str| json!({"address": address, "change": {"actions": [action]}});
        let plan = json!({
            "configuration": {"root_module": {"module_calls": {"m": {"module": module}}}},
            "resource_changes": [change("module.m[1].a.b", "update"), change("module.m[\"x]\\\"\"].a.b[0]", "create")],
        });
        let found = provisioners(&plan, &resources(&plan["resource_changes"]));
        assert_eq!(
            found.iter().map(|found| found.resource).collect::<Vec<_>>(),
            ["module.m[\"x]\\\"\"].a.b[0]"]
        );
    }
}
