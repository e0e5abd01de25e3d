//! Cuts a stream into JSON objects as they arrive, whether it holds one, an array or JSON Lines.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

use super::home::file_error;
use crate::model::Invalid;
use crate::model::action::Action;
use crate::model::json::{self, MAX_BYTES};
use crate::model::receipt::TargetResult;

/// The input's name for messages, and its bytes. `-` is standard input.
pub fn open(path: &Path) -> Result<(String, Box<dyn Read + Send>), Invalid> {
    if path == Path::new("-") {
        return Ok(("standard input".into(), Box::new(io::stdin())));
    }
    Ok((
        path.display().to_string(),
        Box::new(File::open(path).map_err(|error| file_error(path, &error))?),
    ))
}

/// The input's name and bytes.
pub fn read_whole(path: &Path) -> Result<(String, Vec<u8>), Invalid> {
    let ((name, input), mut bytes) = (open(path)?, Vec::new());
    let read = input
        .take(MAX_BYTES as u64 + 4)
        .read_to_end(&mut bytes)
        .map_err(|error| file_error(path, &error))?;
    if read > MAX_BYTES + 3 {
        Err(Invalid(format!("{name}: {}", json::too_large())))
    } else {
        Ok((name, bytes))
    }
}

fn read_json(path: &Path) -> Result<(String, Value), Invalid> {
    let (name, bytes) = read_whole(path)?;
    let json = json::parse_file(&bytes).map_err(|error| Invalid(format!("{name}, {error}")))?;
    Ok((name, json))
}

pub fn read_results(path: &Path) -> Result<Vec<TargetResult>, Invalid> {
    let (name, json) = read_json(path)?;
    serde_json::from_value(json).map_err(|error| Invalid(format!(r#"{name}: {error}; write it like [{{"id": "7", "status": "failed", "detail": "locked"}}]"#)))
}

/// An action, alone or in its proposal.
pub fn read_action(path: &Path) -> Result<Action, Invalid> {
    let (name, mut json) = read_json(path)?;
    if json.get("digest").is_some() {
        let fix =
            "redeem needs your own copy of the action, with its preconditions measured afresh";
        return Err(Invalid(format!(
            "{name} is the queue's answer, which would only be compared with itself; {fix}"
        )));
    }
    let action = json.get_mut("action").map(Value::take).unwrap_or(json);
    Action::try_from(action).map_err(|problem| Invalid(format!("{name}: {problem}")))
}

/// What may be one proposal, and where it starts.
#[derive(Debug, Default)]
pub struct Document {
    pub line: usize,
    column: usize,
    bytes: Vec<u8>,
}

impl Document {
    /// The error starts with its place in the stream.
    pub fn parse(&self) -> Result<Value, String> {
        if !self.bytes.starts_with(b"{") {
            return Err(format!(
                "line {}: expected a proposal, which is a JSON object in UTF-8",
                self.line
            ));
        }
        json::parse(self.bytes.trim_ascii_end()).map_err(|error| {
            let column = error.column + if error.line == 1 { self.column } else { 0 };
            format!("line {}, column {column}: {}", self.line + error.line - 1, error.problem)
        })
    }
}

/// Finds only where objects end; whether they are valid is for the parser to say.
#[derive(Debug, Default)]
pub struct Splitter {
    current: Document,
    /// The brackets that are open in it.
    open: Vec<u8>,
    in_string: bool,
    escaped: bool,
    last: u8,
    /// After a broken object, a `{` inside a line could be part of it, and must not become a proposal.
    wary: bool,
    line: usize,
    column: usize,
}

impl Splitter {
    /// Whether the object being read is already past the limit, so that reading on is pointless.
    pub fn is_overfull(&self) -> bool {
        self.current.bytes.len() > MAX_BYTES
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Document> {
        let mut complete = Vec::new();
        for &byte in bytes {
            complete.extend(self.step(byte));
            match byte {
                b'\n' => (self.line, self.column) = (self.line + 1, 0),
                // A byte order mark takes up no column.
                0xef | 0xbb | 0xbf if self.current.bytes.is_empty() => {}
                _ => self.column += 1,
            }
        }
        complete
    }

    pub fn finish(&mut self) -> Option<Document> {
        (self.in_string, self.escaped) = (false, false);
        self.open.clear();
        Some(std::mem::take(&mut self.current)).filter(|document| !document.bytes.is_empty())
    }

    fn step(&mut self, byte: u8) -> Option<Document> {
        if self.current.bytes.is_empty() {
            if !byte.is_ascii_whitespace() && !b"[],\xef\xbb\xbf".contains(&byte) {
                self.start(byte);
            }
            return None;
        }
        let value_may_follow =
            self.last == b':' || (self.open.last() == Some(&b'[') && b"[,".contains(&self.last));
        if byte == b'{' && self.column == 0 && !value_may_follow {
            let cut_short = self.give_up();
            self.start(byte);
            return cut_short;
        }
        if byte == b'\n' && (self.in_string || self.open.is_empty()) {
            return self.give_up();
        }
        self.current.bytes.push(byte);
        match byte {
            _ if self.open.is_empty() || std::mem::take(&mut self.escaped) => {}
            b'"' => self.in_string = !self.in_string,
            b'\\' if self.in_string => self.escaped = true,
            _ if self.in_string => {}
            b'{' | b'[' => self.open.push(byte),
            b'}' | b']' if self.open.len() == 1 => return self.finish(),
            b'}' | b']' => drop(self.open.pop()),
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            self.last = byte;
        }
        None
    }

    /// Anything but an object is kept to the end of its line, to be reported.
    fn start(&mut self, byte: u8) {
        let is_object = byte == b'{' && (self.column == 0 || !self.wary);
        self.current = Document {
            line: self.line + 1,
            column: self.column,
            bytes: vec![if is_object { byte } else { b'?' }],
        };
        self.open.extend(is_object.then_some(byte));
        self.last = byte;
    }

    fn give_up(&mut self) -> Option<Document> {
        self.wary = true;
        self.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each object, or its error, whatever the size of the reads.
    fn split(text: &str) -> Vec<String> {
        let by_size = [1, 4096].map(|size| {
            let mut splitter = Splitter::default();
            let mut documents: Vec<_> =
                text.as_bytes().chunks(size).flat_map(|chunk| splitter.feed(chunk)).collect();
            documents.extend(splitter.finish());
            documents
                .iter()
                .map(|document| {
                    document.parse().map_or_else(|error| error, |json| json.to_string())
                })
                .collect::<Vec<_>>()
        });
        assert_eq!(by_size[0], by_size[1]);
        by_size[0].clone()
    }

    #[test]
    fn every_layout_gives_the_same_objects() {
        for text in [
            "{\"a\":\"}\\\"\"}\n{\"b\":[{}]}",
            "\u{feff}{\"a\":\"}\\\"\"}\r\n\r\n{\"b\":[{}]}\r\n",
            "[{\"a\":\"}\\\"\"},{\"b\":[{}]}]",
            "[\n  {\n    \"a\": \"}\\\"\"\n  },\n{\n\"b\": [\n{}\n]\n}\n]\n",
        ] {
            assert_eq!(split(text), [r#"{"a":"}\""}"#, r#"{"b":[{}]}"#], "{text}");
        }
    }

    #[test]
    fn a_broken_line_costs_only_itself() {
        let found = split(
            "{\"a\":\"cut\n{\"b\":1}\n{\"c\":1,\n{\"d\":1}\nwords {\"e\":1}\n{\"f\":1,\"f\":2}\n{\"g\":1}",
        );
        let places = [
            "line 1, column 9",
            r#"{"b":1}"#,
            "line 3, column 7",
            r#"{"d":1}"#,
            "line 5:",
            "line 6, column 10",
            r#"{"g":1}"#,
        ];
        assert_eq!(found.len(), places.len(), "{found:?}");
        assert!(
            found.iter().zip(places).all(|(found, place)| found.starts_with(place)),
            "{found:?}"
        );
    }
}
