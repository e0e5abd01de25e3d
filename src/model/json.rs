//! Strict JSON: text that two parsers could read differently is refused.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_DEPTH: usize = 64;
/// Code that makes a pointer for each leaf stops descending here, or one long key above many
/// leaves would cost their product.
pub const LONG_POINTER: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub problem: String,
}

/// Parses one value. Duplicate keys, numbers that would lose digits and deep nesting are errors.
pub fn parse(text: &[u8]) -> Result<Value, SyntaxError> {
    if text.len() > MAX_BYTES {
        return Err(error_at(text, 0, too_large()));
    }
    let mut input = serde_json::Deserializer::from_slice(text);
    let value = Strict { depth: 0 }
        .deserialize(&mut input)
        .and_then(|value| input.end().map(|()| value))
        .map_err(|error| {
            let full = error.to_string();
            let problem = full.rsplit_once(" at line ").map_or(&*full, |(head, _)| head);
            SyntaxError { line: error.line(), column: error.column(), problem: problem.to_owned() }
        })?;
    check_numbers(text)?;
    Ok(value)
}

/// As [`parse`], for a file that may start with a byte order mark.
pub fn parse_file(bytes: &[u8]) -> Result<Value, SyntaxError> {
    parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

pub fn too_large() -> String {
    format!("a proposal may be at most {} MiB; split the action", MAX_BYTES >> 20)
}

/// The index just past the closing quote of the string whose content starts at `at`.
/// `None` if the line or the text ends first.
fn string_end(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr3(b'"', b'\\', b'\n', text.get(at..)?)?;
        match text[at] {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => return None,
        }
    }
}

/// The word for a value's JSON type, with its article.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// Extends a JSON Pointer by one key or index.
pub fn child_pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The keys and indexes of a JSON Pointer.
pub fn pointer_steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// Whether `pointer` is `ancestor` or lies below it.
pub fn is_within(pointer: &str, ancestor: &str) -> bool {
    pointer.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether `value` or anything inside it passes `test`.
pub fn any_node(value: &Value, test: &mut impl FnMut(&Value) -> bool) -> bool {
    test(value)
        || match value {
            Value::Array(items) => items.iter().any(|item| any_node(item, test)),
            Value::Object(fields) => fields.values().any(|field| any_node(field, test)),
            _ => false,
        }
}

/// serde_json rounds without saying so, so the numbers of valid JSON are checked as text.
fn check_numbers(text: &[u8]) -> Result<(), SyntaxError> {
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => at = string_end(text, at + 1).unwrap_or(text.len()),
            b'-' | b'0'..=b'9' => {
                let in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                let length = text[at..].iter().take_while(in_number).count();
                let number = String::from_utf8_lossy(&text[at..at + length]);
                if !keeps_its_digits(&number) {
                    let number = super::clip(&number, 40);
                    let problem = format!("{number} would lose digits; send it as a string");
                    return Err(error_at(text, at, problem));
                }
                at += length;
            }
            _ => at += 1,
        }
    }
    Ok(())
}

fn keeps_its_digits(number: &str) -> bool {
    const EXACT_BELOW: f64 = (1u64 << 53) as f64;
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    }
    let Ok(double) = number.parse::<f64>() else { return false };
    let written = significant_digits(number);
    if written.is_empty() {
        return true;
    }
    // Seventeen digits are how many languages print a double, so they name that double.
    let printed_double = written.len() <= 17 && double.is_normal() && double.abs() < EXACT_BELOW;
    let precision = written.len() - 1;
    printed_double
        || written == significant_digits(&format!("{double:e}"))
        || (precision < 800 && written == significant_digits(&format!("{double:.precision$e}")))
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

fn error_at(text: &[u8], at: usize, problem: String) -> SyntaxError {
    let line_start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
    let line = 1 + memchr::memchr_iter(b'\n', &text[..at]).count();
    SyntaxError { line, column: at - line_start + 1, problem }
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl Strict {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format!("nested more than {MAX_DEPTH} deep; flatten the value")));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut fields = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            match fields.entry(key) {
                // serde_json gives such a key a meaning of its own when the value is read back.
                Entry::Vacant(slot) if slot.key().starts_with("$serde_json::private::") => {
                    return Err(de::Error::custom(
                        "keys that start with $serde_json::private:: are reserved",
                    ));
                }
                Entry::Vacant(slot) => slot.insert(input.next_value_seed(inner)?),
                Entry::Occupied(slot) => {
                    let key = super::clip(slot.key(), 60);
                    return Err(de::Error::custom(format!(
                        "the key {key:?} appears twice; keep one"
                    )));
                }
            };
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(text: &str) -> String {
        parse(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn duplicate_keys_are_refused_however_they_are_spelled() {
        assert!(
            problem("{\"a\":1,\n\"\\u0061\":2}").starts_with("line 2, column 8: the key \"a\"")
        );
    }

    #[test]
    fn numbers_keep_every_digit_or_are_refused() {
        for exact in [
            "9007199254740993",
            "18446744073709551615",
            "-9223372036854775808",
            "0.10000000000000001",
            "333333333.33333329",
            "1E30",
            "4.500000000000000000000",
            "5e-324",
            "-0.0",
            r#""1000000000000000000000000 \" 1e999""#,
        ] {
            assert!(parse(exact.as_bytes()).is_ok(), "{exact}");
        }
        for lossy in [
            "18446744073709551616",
            "-9223372036854775809",
            "9007199254740993.0",
            "0.1000000000000000000001",
            "1e-400",
        ] {
            assert!(problem(&format!("[{lossy}]")).contains("would lose digits"), "{lossy}");
        }
    }

    #[test]
    fn a_key_that_would_read_back_as_something_else_is_refused() {
        assert!(problem(r#"{"$serde_json::private::RawValue":"1"}"#).contains("reserved"));
    }

    #[test]
    fn depth_is_limited() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(problem(&nested(MAX_DEPTH + 1)).contains("nested more than 64"));
    }
}
