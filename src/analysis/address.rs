//! Mail addresses, and names that pass for other names.

use unicode_security::{MixedScript as _, skeleton};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address<'a> {
    pub local: &'a str,
    pub domain: &'a str,
}

impl<'a> Address<'a> {
    /// Reads `local@domain` or `Name <local@domain>`. Anything that a mailer could take for
    /// several addresses, or route onwards, is not understood.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim_matches(' ');
        let (name, bare) = match text.strip_suffix('>').and_then(|rest| rest.split_once('<')) {
            Some((name, bare)) => (name.trim_matches(' '), bare),
            None => ("", text),
        };
        let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        let special = if quoted.is_some() { "@<>\"\\" } else { "@<>\"\\,;:" };
        let odd_name =
            quoted.unwrap_or(name).contains(|c: char| c.is_control() || special.contains(c));
        let (local, domain) = bare.split_once('@')?;
        let plain = |part: &str| {
            !part.is_empty()
                && !part.contains(|c: char| {
                    c.is_control() || c.is_whitespace() || "@<>\"\\,;:()[]%!".contains(c)
                })
        };
        (!odd_name && plain(local) && plain(domain)).then_some(Self { local, domain })
    }

    /// Subdomains are outside unless they are listed.
    pub fn is_inside(&self, domains: &[String]) -> bool {
        domains.iter().any(|domain| domain.eq_ignore_ascii_case(self.domain))
    }
}

/// Why a host or mailbox name could be mistaken for another, such as one of `familiar`.
pub fn look_alike(name: &str, familiar: &[String]) -> Option<String> {
    if familiar.iter().any(|known| known.eq_ignore_ascii_case(name)) {
        return None;
    }
    let outline = |text: &str| skeleton(text).collect::<String>().to_lowercase();
    let outlines = [outline(name), outline(&name.to_lowercase())];
    let imitated = familiar.iter().find(|known| outlines.contains(&outline(&known.to_lowercase())));
    let foreign = name.chars().find(|c| !c.is_ascii()).map(|c| format!("U+{:04X}", u32::from(c)));
    let passes_for_ascii =
        |label: &str| !label.is_ascii() && (!label.is_single_script() || outline(label).is_ascii());
    match (imitated, foreign) {
        (Some(known), Some(letter)) => Some(format!("looks like {known} but has {letter}")),
        (Some(known), None) => Some(format!("looks like {known} but is not")),
        (None, Some(letter)) if name.split('.').any(passes_for_ascii) => {
            Some(format!("has the look-alike letter {letter}"))
        }
        _ if name.split('.').any(|label| label.to_ascii_lowercase().starts_with("xn--")) => {
            Some("is an encoded international name, which may imitate another".into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_plain_address_is_understood() {
        for text in ["a@b.test", " Ops <a@b.test>", "\"Ops, Night\" <a@b.test>"] {
            assert_eq!(
                Address::parse(text),
                Some(Address { local: "a", domain: "b.test" }),
                "{text}"
            );
        }
        for text in [
            "a",
            "a@b@c",
            "a@x, b@y",
            "a@x <b@y>",
            "a%x@y",
            "a@y\nBcc: b",
            "x, <a@y>",
            "<a@x> <b@y>",
        ] {
            assert_eq!(Address::parse(text), None, "{text}");
        }
    }

    #[test]
    fn look_alikes_are_named() {
        let familiar = ["example.com".to_owned()];
        assert_eq!(
            look_alike("ex\u{430}mple.com", &familiar).unwrap(),
            "looks like example.com but has U+0430"
        );
        for name in ["exarnple.com", "examp1e.com", "exampIe.com"] {
            assert_eq!(look_alike(name, &familiar).unwrap(), "looks like example.com but is not");
        }
        assert!(look_alike("p\u{430}y.test", &[]).is_some());
        for name in ["EXAMPLE.com", "example.org", "münchen.test", "例え.test"] {
            assert_eq!(look_alike(name, &familiar), None, "{name}");
        }
    }
}
