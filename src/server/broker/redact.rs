//! Takes a secret out of an answer: whole or in part, as it is or in a common encoding, in any letter case.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use base64::prelude::{
    BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine as _,
};

use crate::queue::Output;

const REMOVED: &[u8] = b"(credential removed)";
/// Any stretch of the secret this long counts as an echo of it.
const STRETCH: usize = 12;

/// `None` removes everything.
pub struct Redactor(Option<AhoCorasick>);

impl Redactor {
    pub fn new(secret: &str) -> Self {
        // A key's armour is the same in every key.
        let body: String = secret.lines().filter(|line| !line.starts_with("-----")).collect();
        let mut plain = vec![body.clone()];
        let pair = body
            .strip_prefix("Basic ")
            .and_then(|pair| String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok());
        plain.extend(
            pair.iter()
                .flat_map(|pair| {
                    [pair.as_str(), pair.split_once(':').map_or("", |(_, password)| password)]
                })
                .map(str::to_owned),
        );
        plain.extend(body.split_once(' ').map(|(_scheme, rest)| rest.to_owned()));
        let mut stretches = BTreeSet::new();
        for text in plain.iter().filter(|text| text.len() >= 4) {
            for (form, growth) in forms(text) {
                stretches
                    .extend(form.windows((STRETCH * growth).min(form.len())).map(<[u8]>::to_vec));
            }
        }
        Self(AhoCorasick::builder().ascii_case_insensitive(true).build(stretches).ok())
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let Some(finder) = &self.0 else { return REMOVED.into() };
        // They come in the order of their ends.
        let mut echoes: Vec<std::ops::Range<usize>> = Vec::new();
        for found in finder.find_overlapping_iter(bytes) {
            let mut echo = found.range();
            while let Some(touching) = echoes.pop_if(|last| last.end >= echo.start) {
                echo.start = echo.start.min(touching.start);
            }
            echoes.push(echo);
        }
        let (mut kept, mut from) = (Vec::with_capacity(bytes.len()), 0);
        for echo in echoes {
            kept.extend_from_slice(&bytes[from..echo.start]);
            kept.extend_from_slice(REMOVED);
            from = echo.end;
        }
        kept.extend_from_slice(&bytes[from..]);
        kept
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    pub fn output(&self, bytes: Vec<u8>, incomplete: Option<&str>) -> Output {
        let mut kept = if bytes.len() > 64 << 10 {
            tokio::task::block_in_place(|| self.bytes(&bytes))
        } else {
            self.bytes(&bytes)
        };
        // A cut may have left the start of an echo, too short to be found.
        kept.truncate(kept.len().saturating_sub(incomplete.map_or(0, |_| STRETCH * 6)));
        let incomplete = incomplete.map(str::to_owned);
        match String::from_utf8(kept) {
            Ok(text) => Output { text: Some(text), base64: None, incomplete },
            Err(binary) => Output {
                text: None,
                base64: Some(BASE64_STANDARD.encode(binary.as_bytes())),
                incomplete,
            },
        }
    }
}

/// Each with about how many bytes it spends on one of the secret's.
fn forms(secret: &str) -> Vec<(Vec<u8>, usize)> {
    type Escape = fn(u8) -> String;
    let escapes: [(Escape, usize); 5] = [
        (|byte| format!("%{byte:02x}"), 3),
        (|byte| format!("\\u{byte:04x}"), 6),
        (|byte| format!("&#{byte};"), 5),
        (|byte| format!("&#x{byte:x};"), 6),
        (|byte| format!("\\{}", char::from(byte)), 2),
    ];
    let mut forms = vec![
        (secret.into(), 1),
        (const_hex::encode(secret).into(), 2),
        (secret.encode_utf16().flat_map(u16::to_le_bytes).collect(), 2),
        (url::form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>().into(), 1),
        (
            secret
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('"', "&quot;")
                .into(),
            1,
        ),
    ];
    let spared: [fn(u8) -> bool; 4] = [
        |byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte),
        |byte| byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte),
        |byte| !b"\"\\/".contains(&byte),
        |byte| !b"\"\\".contains(&byte),
    ];
    for (escape, growth) in escapes {
        forms.push((secret.bytes().flat_map(|byte| escape(byte).into_bytes()).collect(), growth));
        // A long secret is found by its stretches between the escapes.
        for is_spared in spared.iter().filter(|_| secret.len() < 200) {
            let some = secret.bytes().flat_map(|byte| {
                if is_spared(byte) { vec![byte] } else { escape(byte).into_bytes() }
            });
            forms.push((some.collect(), 1));
        }
    }
    // Base64 of it starts differently at each of three places within a longer text.
    for (shift, engine) in
        (0..3).flat_map(|shift| [(shift, BASE64_STANDARD_NO_PAD), (shift, BASE64_URL_SAFE_NO_PAD)])
    {
        let text = engine.encode([&[0; 2][..shift], secret.as_bytes()].concat());
        forms.push((text.as_bytes()[[0, 2, 3][shift]..text.len() - 1].to_vec(), 1));
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_goes_in_each_spelling_and_the_rest_stays() {
        let secret = "sk/Li+ve=9f3a/41c0+77b2=d5e8";
        let (redactor, header) = (Redactor::new(secret), format!("Bearer {secret}"));
        assert_eq!(
            redactor.text(&format!("a {secret}{secret} b {}", &secret[3..20])),
            "a (credential removed) b (credential removed)"
        );
        for echo in [
            secret.to_uppercase(),
            secret.replace('/', "\\/"),
            secret.replace('/', "%2F").replace('+', "%2B").replace('=', "%3D"),
            secret.replace('+', "%2B").replace('=', "%3D"),
            const_hex::encode(secret),
        ] {
            assert_eq!(redactor.text(&format!("<{echo}>")), "<(credential removed)>", "{echo}");
        }
        for before in ["", "a", "ab"] {
            let left = redactor.text(&BASE64_STANDARD.encode(format!("{before}{header}!!!")));
            assert!(left.replace("(credential removed)", "").len() <= 20, "{left}");
        }
        assert_eq!(redactor.text("sk/Li is how keys start"), "sk/Li is how keys start");
    }

    #[test]
    fn the_password_inside_a_basic_credential_goes_too() {
        let redactor = Redactor::new(&format!("Basic {}", BASE64_STANDARD.encode("bot:hunter2")));
        assert_eq!(redactor.text("wrong password hunter2"), "wrong password (credential removed)");
    }
}
