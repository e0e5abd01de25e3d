//! A reviewer's changes to an action's params, and the differences between two values.

use std::collections::HashSet;
use std::mem::discriminant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::{Action, id_text, items};
use super::json::{self, child_pointer, is_within, pointer_steps, type_name};
use super::kind::{Kind, patch_text};
use super::policy::schema;
use super::secrets;

/// Sets the param at a JSON Pointer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub pointer: String,
    pub value: Value,
}

/// One place where two values differ. `None` means that the field is absent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub pointer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

/// What is wrong with an edit, and at which param. The empty pointer means the edit as a whole.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{pointer}{}{problem}", if pointer.is_empty() { "" } else { ": " })]
pub struct FieldError {
    pub pointer: String,
    pub problem: String,
}

impl FieldError {
    pub fn new(pointer: &str, problem: impl Into<String>) -> Self {
        Self { pointer: pointer.to_owned(), problem: problem.into() }
    }
}

/// The params that may be edited: those the gate can carry back, narrowed by policy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Editable(Vec<String>);

impl Editable {
    pub fn new(kind: Kind, gate: &[String], policy: Option<&[String]>) -> Self {
        // What was measured, such as a saved plan or a file's old content, cannot be wished different.
        let kind: &[&str] = match kind {
            Kind::Terraform | Kind::Deployment => &[],
            Kind::FileWrite => &["/after"],
            _ => &[""],
        };
        let by_gate = narrow(kind.iter().copied(), gate);
        Self(match policy {
            Some(policy) => narrow(by_gate.iter().map(String::as_str), policy),
            None => by_gate,
        })
    }

    pub fn allows(&self, pointer: &str) -> bool {
        self.0.iter().any(|allowed| is_within(pointer, allowed))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn refusal(&self, pointer: &str) -> FieldError {
        FieldError::new(pointer, match self.0.as_slice() {
            [] => "cannot be edited, and nor can any other param here; reject with a message instead".into(),
            allowed => format!("cannot be edited; only {} can", allowed.join(", ")),
        })
    }
}

/// The pointers that lie within both sets.
fn narrow<'a>(these: impl Iterator<Item = &'a str>, those: &[String]) -> Vec<String> {
    let pairs = these.flat_map(|a| those.iter().map(move |b| (a, b.as_str())));
    let inner =
        pairs.filter_map(|(a, b)| is_within(a, b).then_some(a).or(is_within(b, a).then_some(b)));
    inner.map(str::to_owned).collect()
}

/// The action with the assignments made. Policy has not yet seen the result.
pub fn apply(
    action: &Action,
    kind: Kind,
    assignments: &[Assignment],
    editable: &Editable,
    schema: Option<&Value>,
) -> Result<Action, FieldError> {
    let mut json = action.json().clone();
    for Assignment { pointer, value } in assignments {
        assign(&mut json["params"], pointer, value, schema)?;
    }
    for change in differences(action.params(), &json["params"]) {
        if !editable.allows(&change.pointer) {
            return Err(editable.refusal(&change.pointer));
        }
        if [&change.old, &change.new].into_iter().flatten().any(secrets::holds_mask) {
            return Err(FieldError::new(
                &change.pointer,
                "holds a masked secret, so it cannot be edited",
            ));
        }
    }
    if kind == Kind::Records {
        follow_records(action, &mut json)?;
    }
    if kind == Kind::Patch && unread_lines(&json["params"]) > unread_lines(action.params()) {
        let problem = "would no longer read as a patch; the counts in each @@ line must match the lines below it";
        return Err(FieldError::new("/patch", problem));
    }
    // The stored form must pass the limits that the executor's copy will meet at redeem.
    json::parse(json.to_string().as_bytes()).map_err(|error| FieldError::new("", error.problem))?;
    let edited = Action::try_from(json).map_err(|error| FieldError::new("", error.0))?;
    if edited == *action {
        return Err(FieldError::new("", "the edit changes nothing"));
    }
    Ok(edited)
}

fn unread_lines(params: &Value) -> usize {
    crate::analysis::patch::parse(patch_text(params)).not_analysed()
}

fn assign(
    params: &mut Value,
    pointer: &str,
    value: &Value,
    schema: Option<&Value>,
) -> Result<(), FieldError> {
    let Some((parent, _)) = pointer.rsplit_once('/').filter(|_| pointer.starts_with('/')) else {
        return Err(FieldError::new(
            pointer,
            "a pointer starts with / and names a param, like /amount",
        ));
    };
    let described = schema.is_some_and(|schema| schema::at(schema, pointer).is_some());
    if let Some(slot) = params.pointer_mut(pointer) {
        // A null has no type to keep, so only a schema can say what may replace it.
        if !(slot.is_null() && described) {
            keep_types(pointer, slot, value)?;
        }
        *slot = value.clone();
        return Ok(());
    }
    match (params.pointer_mut(parent), pointer_steps(pointer).last()) {
        (Some(Value::Object(fields)), Some(key)) if described => {
            fields.insert(key, value.clone());
            Ok(())
        }
        _ => Err(FieldError::new(
            pointer,
            "there is no such param; pointers start inside params, like /amount",
        )),
    }
}

fn keep_types(pointer: &str, old: &Value, new: &Value) -> Result<(), FieldError> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().try_for_each(|(key, old)| {
            new.get(key).map_or(Ok(()), |new| keep_types(&child_pointer(pointer, key), old, new))
        }),
        (Value::Array(old), Value::Array(new)) => {
            let types: HashSet<_> = old.iter().map(discriminant).collect();
            new.iter().enumerate().try_for_each(|(index, item)| {
                let like = match old.first() {
                    _ if old.len() == new.len() => &old[index],
                    Some(first) if !types.contains(&discriminant(item)) => first,
                    _ => return Ok(()),
                };
                keep_types(&format!("{pointer}/{index}"), like, item)
            })
        }
        _ if discriminant(old) == discriminant(new) => Ok(()),
        _ => Err(FieldError::new(
            pointer,
            format!("must stay {}, and this is {}", type_name(old), type_name(new)),
        )),
    }
}

/// A record dropped from a batch leaves `target.ids` too. Its id and old values are facts.
fn follow_records(action: &Action, edited: &mut Value) -> Result<(), FieldError> {
    let facts = |record: &Value| format!("{} {}", record["id"], record["before"]);

    let (old, new) = (items(&action.params()["records"]), items(&edited["params"]["records"]));
    let known: HashSet<_> = old.iter().map(facts).collect();
    if let Some(index) = new.iter().position(|record| !known.contains(&facts(record))) {
        let problem = "a record can be dropped or its `after` changed, but not its id or `before`";
        return Err(FieldError::new(&format!("/records/{index}"), problem));
    }
    if new.is_empty() {
        return Err(FieldError::new(
            "/records",
            "no record would be left; reject the proposal instead",
        ));
    }
    let kept: HashSet<_> = new.iter().map(|record| id_text(&record["id"])).collect();
    let dropped: HashSet<_> =
        old.iter().map(|record| id_text(&record["id"])).filter(|id| !kept.contains(id)).collect();
    if let Some(Value::Array(ids)) = edited.pointer_mut("/target/ids") {
        ids.retain(|id| !dropped.contains(&id_text(id)));
    }
    Ok(())
}

/// The smallest changes that turn `old` into `new`. A list that changed length is one change.
pub fn differences(old: &Value, new: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    collect(String::new(), Some(old), Some(new), &mut changes);
    changes
}

fn collect(pointer: String, old: Option<&Value>, new: Option<&Value>, changes: &mut Vec<Change>) {
    match (old, new) {
        _ if old == new => {}
        _ if pointer.len() > json::LONG_POINTER => {
            changes.push(Change { pointer, old: old.cloned(), new: new.cloned() })
        }
        (Some(Value::Object(old)), Some(Value::Object(new)))
            if !old.contains_key(secrets::MASK) && !new.contains_key(secrets::MASK) =>
        {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                collect(child_pointer(&pointer, key), old.get(key), new.get(key), changes);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                collect(format!("{pointer}/{index}"), Some(old), Some(new), changes);
            }
        }
        _ => changes.push(Change { pointer, old: old.cloned(), new: new.cloned() }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edit(action: &Value, kind: Kind, pointer: &str, value: Value) -> Result<Value, String> {
        let action = Action::try_from(action.clone()).unwrap();
        let editable = Editable::new(kind, &[String::new()], None);
        apply(&action, kind, &[Assignment { pointer: pointer.into(), value }], &editable, None)
            .map(Action::into_json)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn values_keep_their_types_at_any_depth() {
        let action = json!({"type": "t", "params": {"n": 5, "deep": {"on": true}, "list": [1, 2], "none": null}});
        for (pointer, value, expected) in [
            ("/n", json!("3"), "/n: must stay a number, and this is a string"),
            ("/deep", json!({"on": "yes"}), "/deep/on: must stay true or false"),
            ("/list", json!([1, 2, "3"]), "/list/2: must stay a number"),
            ("/none", json!(1), "/none: must stay null"),
            ("/new", json!(1), "/new: there is no such param"),
            ("n", json!(1), "n: a pointer starts with /"),
            ("/n", json!(5.0), "the edit changes nothing"),
        ] {
            let error = edit(&action, Kind::General, pointer, value).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn policy_only_narrows_what_the_gate_can_carry() {
        let list = |pointers: &[&str]| pointers.iter().map(|p| p.to_string()).collect::<Vec<_>>();
        let editable =
            Editable::new(Kind::Shell, &list(&["/argv"]), Some(&list(&["/cwd", "/argv/2"])));
        assert_eq!(editable, Editable(list(&["/argv/2"])));
        assert!(!editable.allows("/argv/21"));
    }

    #[test]
    fn an_edit_may_not_break_a_patch() {
        let patch = |count: u8, added: &str| {
            json!(format!("--- a/f\n+++ b/f\n@@ -1 +1,{count} @@\n-a\n{added}"))
        };
        let action = json!({"type": "t", "params": {"patch": patch(1, "+b\n")}});
        assert!(
            edit(&action, Kind::Patch, "/patch", patch(1, "+b\n+c\n"))
                .unwrap_err()
                .contains("counts in each @@ line")
        );
        assert!(edit(&action, Kind::Patch, "/patch", patch(2, "+b\n+c\n")).is_ok());
    }

    #[test]
    fn a_dropped_record_leaves_the_targets() {
        let record = |id| json!({"id": id, "before": 1, "after": 2});
        let action = json!({"type": "t", "target": {"ids": ["a", "b"]}, "params": {"records": [record("a"), record("b")]}});
        let edited = edit(&action, Kind::Records, "/records", json!([record("b")])).unwrap();
        assert_eq!(edited["target"]["ids"], json!(["b"]));
        assert!(
            edit(&action, Kind::Records, "/records/0/id", json!("c"))
                .unwrap_err()
                .contains("not its id")
        );
    }

    #[test]
    fn masked_values_cannot_be_changed_moved_or_forged() {
        let action = json!({"type": "t", "params": {"list": [{"$masked": "x"}, {}], "open": {}}});
        for (pointer, value) in [
            ("/list/0/$masked", json!("y")),
            ("/list", json!([{"$masked": "x"}])),
            ("/open", json!({"$masked": "x"})),
        ] {
            assert!(
                edit(&action, Kind::General, pointer, value).unwrap_err().contains("masked"),
                "{pointer}"
            );
        }
    }
}
