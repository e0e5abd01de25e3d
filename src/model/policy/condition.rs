//! The entries of `refuse_if`, `second_reviewer_if` and `review_if`.

use std::cmp::Ordering;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Number, Value, json};

use crate::analysis::address::Address;
use crate::model::digest::Digest;
use crate::model::shape::is_list_of;
use crate::model::time::Time;
use crate::model::{Invalid, clip, kind, secrets};

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub enum Condition {
    FirstUse,
    Until(Time),
    Field { pointer: Pointer, test: Test },
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Above(Number),
    Below(Number),
    Equals(Value),
    OneOf(Vec<Value>),
    NotOneOf(Vec<Value>),
    OutsideDomains(Vec<String>),
}

/// A JSON Pointer that starts inside `params`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Pointer(pub String);

impl TryFrom<String> for Pointer {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        if !text.starts_with('/') {
            return Err(Invalid(format!("{text:?} is not a pointer into params; write /{text}")));
        }
        Ok(Self(text))
    }
}

impl TryFrom<Value> for Condition {
    type Error = Invalid;

    fn try_from(mut json: Value) -> Result<Self, Invalid> {
        let invalid = |error: serde_json::Error| Invalid(error.to_string());
        if json
            .as_str()
            .is_some_and(|word| crate::model::keyword(word, &[()], |()| "first_use").is_ok())
        {
            return Ok(Self::FirstUse);
        }
        let field = json.as_object_mut().and_then(|fields| fields.remove("field"));
        match (field, json.get("until"), json.as_object().map(serde_json::Map::len)) {
            (None, Some(date), Some(1)) => {
                Ok(Self::Until(Time::deserialize(date).map_err(invalid)?))
            }
            (Some(field), None, Some(1)) => Ok(Self::Field {
                pointer: Pointer::deserialize(field).map_err(invalid)?,
                test: Test::deserialize(json).map_err(invalid)?,
            }),
            _ => Err(Invalid(
                "a condition is first_use, {until: DATE}, or {field: /POINTER} with one of above, \
                 below, equals, one_of, not_one_of, outside_domains"
                    .into(),
            )),
        }
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut forms = Test::json_schema(generator).to_value()["oneOf"].take();
        let forms = forms.as_array_mut().into_iter().flatten().map(|form| {
            form["properties"]["field"] = generator.subschema_for::<Pointer>().to_value();
            form["minProperties"] = 2.into();
            form.take()
        });
        let until = json!({"type": "object", "required": ["until"], "maxProperties": 1});
        json_schema!({"anyOf": forms.chain([until, json!({"const": "first_use"})]).collect::<Vec<_>>()})
    }
}

impl Condition {
    pub fn pointer(&self) -> Option<&Pointer> {
        if let Self::Field { pointer, .. } = self { Some(pointer) } else { None }
    }

    /// Why the condition matches, if it does. A field that cannot be tested counts as matched.
    pub fn matches(&self, params: &Value, approved_before: bool, now: Time) -> Option<String> {
        match self {
            Self::FirstUse => {
                (!approved_before).then(|| "this proposer has never had this type approved".into())
            }
            Self::Until(end) => (now < *end)
                .then(|| format!("this type is on probation until {}", end.utc().date_naive())),
            Self::Field { pointer: Pointer(pointer), test } => {
                let finding = match params.pointer(pointer) {
                    None => Some("is missing".into()),
                    Some(value) if secrets::holds_mask(value) => {
                        Some("is masked and cannot be tested".into())
                    }
                    Some(value) => test.finding(value),
                };
                finding.map(|finding| format!("{} {finding}", &pointer[1..]))
            }
        }
    }
}

impl Test {
    fn finding(&self, value: &Value) -> Option<String> {
        let shown = || clip(&value.to_string(), 60);
        let ill_typed = |wanted: &str| Some(format!("is not {wanted}, so it cannot be tested"));
        let beyond = |limit: &Number, side: Ordering, word: &str| match value {
            Value::Number(number) => {
                (compare(number, limit) == side).then(|| format!("{number} is {word} {limit}"))
            }
            _ => ill_typed("a number"),
        };
        let among = |options: &[Value], wanted: bool, words: &str| {
            let comparable =
                |option: &Value| std::mem::discriminant(option) == std::mem::discriminant(value);
            if !options.is_empty() && !options.iter().any(comparable) {
                return ill_typed(crate::model::json::type_name(&options[0]));
            }
            let found =
                options.iter().any(|option| Digest::of_json(option) == Digest::of_json(value));
            (found == wanted).then(|| format!("is {}{words}", shown()))
        };
        match self {
            Self::Above(limit) => beyond(limit, Ordering::Greater, "above"),
            Self::Below(limit) => beyond(limit, Ordering::Less, "below"),
            Self::Equals(option) => among(std::slice::from_ref(option), true, ""),
            Self::OneOf(options) => among(options, true, ""),
            Self::NotOneOf(options) => among(options, false, ", which policy does not list"),
            Self::OutsideDomains(_)
                if !value.is_string() && !is_list_of(value, Value::is_string) =>
            {
                ill_typed("an address or a list of addresses")
            }
            Self::OutsideDomains(domains) => kind::strings(value)
                .find(|text| {
                    !Address::parse(text).is_some_and(|address| address.is_inside(domains))
                })
                .map(|text| format!("has {:?}, outside {}", clip(text, 60), domains.join(", "))),
        }
    }
}

/// Exact for two integers, which doubles would round.
fn compare(a: &Number, b: &Number) -> Ordering {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => a.cmp(&b),
        _ => a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal),
    }
}
