//! SHA-256 digests, and the canonical JSON that an action's digest covers.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::str::FromStr;

use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{Invalid, serde_as_text};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

serde_as_text!(Digest, "sha256: and 64 hexadecimal digits");

impl Digest {
    /// The digest of the parts laid end to end.
    pub fn of(parts: &[&[u8]]) -> Self {
        let hasher = parts.iter().fold(Sha256::new(), Sha256::chain_update);
        Self(hasher.finalize().into())
    }

    pub fn of_json(value: &Value) -> Self {
        let mut hasher = Hasher::default();
        let mut buffered = BufWriter::new(&mut hasher);
        // Writing to a hasher cannot fail.
        let _ = write_canonical(value, &mut buffered);
        drop(buffered);
        hasher.finish()
    }

    pub fn hex(&self) -> String {
        const_hex::encode(self.0)
    }

    /// Enough to tell revisions apart by eye. Decisions always name the whole digest.
    pub fn short(&self) -> String {
        format!("sha256:{}", const_hex::encode(&self.0[..4]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim().to_ascii_lowercase();
        let mut bytes = [0; 32];
        const_hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(&text), &mut bytes)
            .map_err(|_| {
                Invalid(
                    "a digest is sha256: and all 64 hexadecimal digits, as `yeanay show` prints it"
                        .into(),
                )
            })?;
        Ok(Self(bytes))
    }
}

/// Digests whatever is written to it.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// RFC 8785, except that 64-bit integers keep every digit instead of passing through a double.
fn write_canonical(value: &Value, out: &mut impl Write) -> io::Result<()> {
    match value {
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(double) => out.write_all(ryu_js::Buffer::new().format_finite(double).as_bytes()),
            None => write!(out, "{number}"),
        },
        Value::Array(items) => {
            out.write_all(b"[")?;
            for (index, item) in items.iter().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                write_canonical(item, out)?;
            }
            out.write_all(b"]")
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
            out.write_all(b"{")?;
            for (index, (key, field)) in fields.into_iter().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                serde_json::to_writer(&mut *out, key)?;
                out.write_all(b":")?;
                write_canonical(field, out)?;
            }
            out.write_all(b"}")
        }
        Value::String(text) if text.len() > 4096 && !has_rare_escapes(text) => {
            write_long_string(text.as_bytes(), out)
        }
        // serde_json escapes strings exactly as the RFC asks.
        _ => Ok(serde_json::to_writer(out, value)?),
    }
}

fn has_rare_escapes(text: &str) -> bool {
    // No early exit, so that it is vectorised.
    let is_rare = |byte| (byte < b' ') & (byte != b'\n') & (byte != b'\r') & (byte != b'\t');
    text.bytes().fold(false, |found, byte| found | is_rare(byte))
}

/// Takes no branch for an escape. In text full of quotes, those are a fifth of the work of opening its card.
fn write_long_string(text: &[u8], out: &mut impl Write) -> io::Result<()> {
    const CHUNK: usize = 4096;
    // Each byte's spelling; the second is zero where one is enough.
    let mut spellings: [[u8; 2]; 256] = std::array::from_fn(|byte| [byte as u8, 0]);
    for (byte, letter) in b"\"\\\n\r\t".iter().zip(b"\"\\nrt") {
        spellings[usize::from(*byte)] = [b'\\', *letter];
    }
    let mut spelt = [0; 2 * CHUNK];
    out.write_all(b"\"")?;
    for chunk in text.chunks(CHUNK) {
        let mut length = 0;
        for byte in chunk {
            let spelling = spellings[usize::from(*byte)];
            spelt[length..length + 2].copy_from_slice(&spelling);
            length += 1 + usize::from(spelling[1] != 0);
        }
        out.write_all(&spelt[..length])?;
    }
    out.write_all(b"\"")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = || prop::collection::vec(any::<char>(), 0..6).prop_map(String::from_iter);
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (-(1i64 << 53)..=1 << 53).prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            text().prop_map(Value::from),
            "[a\"\\\\\n\r\t\x01é]{1,4}".prop_map(|text| Value::from(text.repeat(4100))),
        ];
        leaf.prop_recursive(4, 40, 6, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn equals_an_independent_rfc_8785_implementation(value in any_json()) {
            let reference = serde_json_canonicalizer::to_vec(&value).unwrap();
            prop_assert_eq!(Digest::of_json(&value), Digest::of(&[&reference]));
        }

        #[test]
        fn survives_being_written_and_strictly_read(value in any_json()) {
            let read = crate::model::json::parse(value.to_string().as_bytes()).unwrap();
            prop_assert_eq!(Digest::of_json(&read), Digest::of_json(&value));
        }
    }

    #[test]
    fn keys_sort_by_utf16_and_large_integers_keep_their_digits() {
        let value = json!({"\u{fb33}": 9007199254740993u64, "\u{1f600}": 1.0, "a": -0.0});
        let canonical = "{\"a\":0,\"\u{1f600}\":1,\"\u{fb33}\":9007199254740993}";
        assert_eq!(Digest::of_json(&value), Digest::of(&[canonical.as_bytes()]));
    }
}
