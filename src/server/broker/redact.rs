//! Takes a secret out of an answer, as it is or in a common encoding, in any letter case.
//!
//! An agent sees what was removed, and can have its own guesses echoed. So only the whole secret and
//! blocks of it that do not overlap are looked for: knowing one block is no help in guessing the next.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{
    BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine as _,
};

use crate::queue::Output;

const REMOVED: &[u8] = b"(credential removed)";
/// The first block also takes what is left over, since that is where a well-known prefix is.
const BLOCK: usize = 16;

/// `None` removes everything.
pub struct Redactor(Option<AhoCorasick>);

impl Redactor {
    pub fn new(secret: &str) -> Self {
        // A key's armour is the same in every key.
        let is_armour = |line: &&str| line.starts_with("-----") && secret.trim().contains('\n');
        let body: String = secret.lines().filter(|line| !is_armour(line)).collect();
        let letters: Vec<_> = body.chars().collect();
        let (first, rest) = letters.split_at(letters.len().min(BLOCK + letters.len() % BLOCK));
        let mut plain: Vec<String> =
            rest.chunks(BLOCK).chain([first]).map(String::from_iter).collect();
        plain.push(body.clone());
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
        let echoes: BTreeSet<_> =
            plain.iter().filter(|text| text.len() >= 4).flat_map(|text| forms(text)).collect();
        let mut builder = AhoCorasick::builder();
        Self(
            builder
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .ascii_case_insensitive(true)
                .build(echoes)
                .ok(),
        )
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
        kept.truncate(kept.len().saturating_sub(incomplete.map_or(0, |_| 2 * BLOCK * 6)));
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

fn forms(secret: &str) -> Vec<Vec<u8>> {
    let escapes: [fn(u8) -> String; 5] = [
        |byte| format!("%{byte:02x}"),
        |byte| format!("\\u{byte:04x}"),
        |byte| format!("&#{byte};"),
        |byte| format!("&#x{byte:x};"),
        |byte| format!("\\{}", char::from(byte)),
    ];
    let html = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;")];
    let mut forms = vec![
        secret.into(),
        const_hex::encode(secret).into(),
        secret.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>().into(),
        html.iter().fold(secret.to_owned(), |text, (from, to)| text.replace(from, to)).into(),
    ];
    let spared: [fn(u8) -> bool; 5] = [
        |_| false,
        |byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte),
        |byte| byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte),
        |byte| !b"\"\\/".contains(&byte),
        |byte| !b"\"\\".contains(&byte),
    ];
    // A long secret is found by its blocks.
    for escape in escapes.iter().filter(|_| secret.len() < 200) {
        forms.extend(spared.iter().map(|is_spared| {
            let spell = |byte| if is_spared(byte) { vec![byte] } else { escape(byte).into_bytes() };
            secret.bytes().flat_map(spell).collect()
        }));
    }
    // Base64 of it starts differently at each of three places within a longer text.
    for (shift, engine) in
        (0..3).flat_map(|shift| [(shift, BASE64_STANDARD_NO_PAD), (shift, BASE64_URL_SAFE_NO_PAD)])
    {
        let text = engine.encode([&[0; 2][..shift], secret.as_bytes()].concat());
        forms.push(text.as_bytes()[[0, 2, 3][shift]..text.len() - 1].to_vec());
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
        assert_eq!(redactor.text(&format!("a {secret}{secret} b")), "a (credential removed) b");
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
    fn a_block_goes_by_itself_and_a_guess_at_one_more_letter_learns_nothing() {
        let secret = "github_pat_11AbCdEfGhIjKlMnOpQrStUvWxYz0123456789aBcDeFgH";
        let redactor = Redactor::new(secret);
        assert_eq!(
            redactor.text(&secret[..30]),
            format!("(credential removed){}", &secret[25..30])
        );
        for known in (11..secret.len()).filter(|known| known % BLOCK != 8) {
            let [right, wrong] = [&secret[known..=known], "!"]
                .map(|guess| redactor.text(&format!("{}{guess}", &secret[..known])).len());
            assert_eq!(right, wrong, "{known}");
        }
        assert_eq!(Redactor::new("-----one line").text("-----one line"), "(credential removed)");
    }

    #[test]
    fn the_password_inside_a_basic_credential_goes_too() {
        let redactor = Redactor::new(&format!("Basic {}", BASE64_STANDARD.encode("bot:hunter2")));
        assert_eq!(redactor.text("wrong password hunter2"), "wrong password (credential removed)");
    }
}
