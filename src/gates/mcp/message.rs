//! Reads just enough of a JSON-RPC line to route it. What two parsers could read differently is refused.

use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub const CALL: &str = "tools/call";
const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

#[derive(Debug, Default)]
pub struct Message<'a> {
    pub method: Option<String>,
    pub id: Option<&'a RawValue>,
    pub params: Option<&'a RawValue>,
    pub result: Option<&'a RawValue>,
}

/// How a call ended. The tool's own output is never read: it may hold anything.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    pub is_error: Value,
    pub result_type: Value,
    pub request_state: Value,
    pub task: Option<de::IgnoredAny>,
    pub content: Option<de::IgnoredAny>,
}

impl Message<'_> {
    /// `None` if its result cannot be read.
    pub fn reply(&self) -> Option<Reply> {
        let error = || Some(Reply { is_error: true.into(), ..Reply::default() });
        self.result.map_or_else(error, |result| serde_json::from_str(result.get()).ok())
    }
}

/// The same for every spelling of one id.
pub fn key(id: &Value) -> String {
    id.to_string()
}

pub fn value(raw: Option<&RawValue>) -> Value {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// One message, or those of a batch.
pub fn parse(line: &[u8]) -> Result<Vec<Message<'_>>, String> {
    // Some servers end a line there, and would find a second message inside this one.
    if line.trim_ascii_end().contains(&b'\r') {
        return Err("it has a carriage return inside it".into());
    }
    let messages = match line.trim_ascii_start().first() {
        None => Ok(Vec::new()),
        Some(b'[') => serde_json::from_slice(line),
        Some(_) => serde_json::from_slice(line).map(|message| vec![message]),
    };
    messages.map_err(|error| error.to_string())
}

/// Servers in some languages match keys in any letter case, and the last one wins.
pub fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

impl<'de> Deserialize<'de> for Message<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Message<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
            let name = folded(&name);
            match name.as_str() {
                "method" => {
                    self.method =
                        Some(serde_json::from_str(value.get()).map_err(de::Error::custom)?)
                }
                "id" => self.id = Some(value),
                "params" => self.params = Some(value),
                "result" => self.result = Some(value),
                _ => {}
            }
            if !seen.insert(name) {
                return Err(de::Error::custom("a key appears twice"));
            }
        }
        Ok(self)
    }
}

/// A result, not an error, so that the model reads it.
pub fn refusal(request: &Message, text: &str) -> String {
    let mut result = json!({"isError": true, "content": [{"type": "text", "text": text}]});
    if value(request.params)["_meta"].get(VERSION).is_some() {
        result["resultType"] = "complete".into();
    }
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#,
        request.id.map_or("null", RawValue::get)
    )
}

pub fn invalid_request(id: Option<&RawValue>, text: &str) -> String {
    let error = json!({"code": -32600, "message": text});
    format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, id.map_or("null", RawValue::get))
}
