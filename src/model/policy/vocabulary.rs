//! JSON Schema ignores what it does not know. In a policy, a misspelt limit must be an error.

use serde_json::Value;

use super::schema::resolve;
use crate::model::Invalid;
use crate::model::json::{any_node, child_pointer};
use crate::model::kind::strings;

const HOLD_NAMED_SCHEMAS: &str =
    "$defs definitions dependencies dependentSchemas patternProperties properties";
const HOLD_SCHEMAS: &str = "additionalItems additionalProperties allOf anyOf contains contentSchema else if items not \
    oneOf prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
const HOLD_VALUES: &str = "$anchor $comment $id $ref $schema const contentEncoding contentMediaType default \
    dependentRequired deprecated description enum examples exclusiveMaximum exclusiveMinimum format maxContains \
    maximum maxItems maxLength maxProperties minContains minimum minItems minLength minProperties multipleOf pattern \
    readOnly required title type uniqueItems writeOnly";
/// The validator follows these, and masking does not.
const NOT_MASKED_UNDER: &str = "additionalItems contains dependencies dependentSchemas if not unevaluatedItems unevaluatedProperties";
const TYPES: &str = "array boolean integer null number object string";

fn is_in(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

pub fn check(root: &Value) -> Result<(), Invalid> {
    let mut schemas = vec![("schema".to_owned(), root)];
    while let Some((place, schema)) = schemas.pop() {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let place = child_pointer(&place, keyword);
            if let Some(problem) = problem(root, keyword, value) {
                return Err(Invalid(format!("{place} {problem}")));
            }
            match value {
                Value::Object(named) if is_in(HOLD_NAMED_SCHEMAS, keyword) => {
                    schemas.extend(
                        named.iter().map(|(name, inner)| (child_pointer(&place, name), inner)),
                    );
                }
                _ if !is_in(HOLD_SCHEMAS, keyword) => {}
                Value::Array(list) => schemas.extend(
                    list.iter()
                        .enumerate()
                        .map(|(index, inner)| (format!("{place}/{index}"), inner)),
                ),
                inner => schemas.push((place, inner)),
            }
        }
    }
    Ok(())
}

fn problem(root: &Value, keyword: &str, value: &Value) -> Option<String> {
    let known =
        [HOLD_NAMED_SCHEMAS, HOLD_SCHEMAS, HOLD_VALUES].iter().any(|words| is_in(words, keyword));
    Some(match keyword {
        "$ref" if value.as_str().and_then(|target| resolve(root, target)).is_none() => {
            "leads nowhere; write it like #/$defs/name".into()
        }
        "type" if strings(value).any(|name| !is_in(TYPES, name)) => {
            format!("must be one of {}", TYPES.replace(' ', ", "))
        }
        _ if is_in(NOT_MASKED_UNDER, keyword)
            && any_node(value, &mut |node| node["writeOnly"] == true) =>
        {
            "holds a writeOnly that would not be masked; put it under properties or items".into()
        }
        _ if !known && !keyword.starts_with("x-") => {
            "is not a schema keyword; mend its spelling, or start a note of your own with x-".into()
        }
        _ => return None,
    })
}
