//! Fills in policy's `effect` template.

use serde_json::Value;

use super::text::name;
use super::values::inline;
use crate::model::clip;

/// `{amount}` is a param and `{a/b}` a nested one. A value with spaces is quoted, so that it
/// cannot reword the sentence.
pub fn fill(template: &str, params: &Value) -> String {
    let (mut effect, mut rest) = (String::new(), template);
    while let Some((before, (field, after))) =
        rest.split_once('{').and_then(|(before, after)| Some((before, after.split_once('}')?)))
    {
        let value = match params.pointer(&format!("/{}", field.trim_start_matches('/'))) {
            Some(Value::String(text)) => name(&clip(text, 60)).into_owned(),
            other => clip(&inline(other).string, 60),
        };
        effect.push_str(before);
        effect.push_str(&value);
        rest = after;
    }
    effect + rest
}
