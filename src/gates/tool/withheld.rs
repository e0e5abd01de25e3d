//! A file that holds secrets is shown without its old lines, since a queue keeps and shares what it is sent.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::analysis::secret_names;

/// The param that says so on a card.
pub const PARAM: &str = "withheld";
pub const WHY: &str = "this file may hold secrets, so the lines marked as withheld are not stored; it cannot be edited or recovered here";

const MARK: &str = " withheld)";
/// After a new line that would otherwise pass for a withheld one.
const LITERAL: &str = " (these very words)";

const NAMES: [&str; 9] = [
    ".env",
    ".git-credentials",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    "credentials",
    "kubeconfig",
    ".htpasswd",
];
const STARTS: [&str; 2] = [".env.", ".envrc"];
const ENDINGS: [&str; 7] =
    [".env", ".key", ".pem", ".tfstate", ".tfstate.backup", ".tfvars", ".tfvars.json"];
const STEMS: [&str; 3] = ["credentials", "secret", "secrets"];
const DATA: [&str; 8] = ["cfg", "conf", "ini", "json", "properties", "toml", "yaml", "yml"];
const FOLDERS: [&str; 5] = [".aws", ".docker", ".gnupg", ".kube", ".ssh"];

/// The lines of a file that are not to be stored, and their numbers.
#[derive(Debug, Default)]
pub struct Lines(HashMap<String, usize>);

/// Whether all of a file is secret.
pub fn applies(path: &str, text: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_key = |line: &str| {
        line.trim().starts_with("-----BEGIN") && line.trim().ends_with("PRIVATE KEY-----")
    };
    NAMES.contains(&name)
        || STARTS.iter().any(|start| name.starts_with(start))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name
            .rsplit_once('.')
            .is_some_and(|(stem, kind)| STEMS.contains(&stem) && DATA.contains(&kind))
        || Path::new(&path).iter().any(|folder| FOLDERS.iter().any(|secret| folder == *secret))
        || text.lines().any(is_key)
}

impl Lines {
    /// All those of a file of secrets, and in other configuration those that set one.
    pub fn of(names: [&str; 2], text: &str) -> Self {
        let is_data = |name: &&str| {
            name.rsplit_once('.')
                .is_some_and(|(_, kind)| DATA.iter().any(|data| data.eq_ignore_ascii_case(kind)))
        };
        let (all, some) = (names.iter().any(|name| applies(name, text)), names.iter().any(is_data));
        let (mut lines, mut block_indent) = (HashMap::new(), None);
        for (line, number) in
            text.lines().zip(1..).filter(|(line, _)| (all || some) && !line.trim().is_empty())
        {
            let indent = line.len() - line.trim_start().len();
            let in_block = block_indent.is_some_and(|outer| indent > outer);
            if !in_block {
                // YAML's `password: |` has its value on the lines below.
                block_indent = secret_values(line)
                    .any(|value| value.starts_with(['|', '>']))
                    .then_some(indent);
            }
            if all || in_block || holds_a_secret(line) {
                lines.insert(line.to_owned(), number);
            }
        }
        Self(lines)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `text`, with each of these lines replaced by its number, after the name of its setting.
    pub fn out_of(&self, text: &str) -> String {
        let mask = |whole: &str| {
            let line = whole.lines().next().unwrap_or_default();
            match self.0.get(line) {
                Some(number) => {
                    format!("{}(line {number}{MARK}{}", setting(line), &whole[line.len()..])
                }
                None if !self.is_empty() && (line.ends_with(MARK) || line.ends_with(LITERAL)) => {
                    format!("{line}{LITERAL}{}", &whole[line.len()..])
                }
                None => whole.to_owned(),
            }
        };
        text.split_inclusive('\n').map(mask).collect()
    }

    /// Whether replacements left part of one of these in a new line. `written` is the agent's new text.
    pub fn survive_in_part(&self, before: &str, after: &str, written: &[&str]) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut lost: HashMap<&str, isize> = HashMap::new();
        for (text, step) in [(before, 1), (after, -1)] {
            let own = text.lines().filter(|line| self.0.contains_key(*line));
            own.for_each(|line| *lost.entry(line).or_default() += step);
        }
        let one_changed = lost.values().any(|copies| *copies > 0);
        let whole: HashSet<_> =
            written.iter().chain([&before]).flat_map(|text| text.lines()).collect();
        let is_agents =
            |line: &str| written.iter().any(|text| text.contains(&line[setting(line).len()..]));
        let mut mixed = after.lines().filter(|line| !whole.contains(line));
        mixed.any(|line| (one_changed || holds_a_secret(line)) && !is_agents(line))
    }
}

fn holds_a_secret(line: &str) -> bool {
    let has_password = |after_scheme: &str| {
        let user = after_scheme.split(['/', ' ']).next().and_then(|host| host.rsplit_once('@'));
        user.and_then(|(user, _)| user.split_once(':'))
            .is_some_and(|(_, password)| is_literal(password))
    };
    secret_values(line).next().is_some() || line.split("://").skip(1).any(has_password)
}

/// Not looked up elsewhere, as `${TOKEN}` is.
fn is_literal(value: &str) -> bool {
    value.starts_with(|c| !"${[<^~".contains(c))
}

/// The start of each literal that the line gives to a secret's name. A package's version is none.
fn secret_values(line: &str) -> impl Iterator<Item = &str> {
    line.match_indices([':', '=']).filter_map(|(at, _)| {
        let name = line[..at].trim_end_matches([' ', '"', '\'']);
        let rest = secret_names::of_setting(name).then(|| line[at + 1..].trim_start())?;
        let rest = &rest[..rest.floor_char_boundary(64)];
        let value = match rest.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(&rest[..1]).next()?,
            None => rest.split([',', '}', '#']).next()?.trim_end(),
        };
        let is_version = !secret_names::of_param(name)
            && value.split('.').all(|part| part.len() <= 3 && part.parse::<u16>().is_ok());
        let is_a_choice = ["true", "false", "null", "read", "write", "none"].contains(&value);
        (is_literal(value) && !is_a_choice && !is_version).then_some(value)
    })
}

/// Whether `text` could be what `shown` stands for.
pub fn could_be(shown: &str, text: &str) -> bool {
    let fits = |(shown, line): (&str, &str)| {
        shown.strip_suffix(LITERAL).unwrap_or(shown) == line || shown.ends_with(MARK)
    };
    shown.lines().count() == text.lines().count() && shown.lines().zip(text.lines()).all(fits)
}

/// `NAME=` of `NAME=value`, or `NAME: `. Base64 may end in `=` too, and gives nothing.
fn setting(line: &str) -> &str {
    let is_name = |name: &str| {
        let name = name.trim_start_matches([' ', '\t', '-']).trim_matches([' ', '"']);
        name.len() <= 40
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let split = |separator| line.split_once(separator).filter(|(name, _)| is_name(name));
    match split("=").or_else(|| split(": ")) {
        Some((_, value)) if !value.trim_matches(['=', ' ']).is_empty() => {
            &line[..line.len() - value.len()]
        }
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without(old: &str, text: &str) -> String {
        Lines::of([".env"; 2], old).out_of(text)
    }

    #[test]
    fn other_configuration_loses_only_the_lines_that_set_a_secret() {
        let text = "db:\n  - DB_PASSWORD=hunter2\n  \"apiKey\": \"k1\",\n  token: ${{ secrets.T }}\n  id-token: write\n";
        let shown = "db:\n  - DB_PASSWORD=(line 2 withheld)\n  \"apiKey\": (line 3 withheld)\n  token: ${{ secrets.T }}\n  id-token: write\n";
        assert_eq!(Lines::of(["compose.YML"; 2], text).out_of(text), shown);
        assert!(Lines::of(["main.py"; 2], text).is_empty());
        for line in [
            "password: \"}a\"",
            "passphrase: 'none at all'",
            "secret: 84736251940",
            "token: 7 horses",
        ] {
            assert!(!Lines::of(["a.yaml"; 2], line).is_empty(), "{line}");
        }
        assert!(Lines::of(["Cargo.toml"; 2], "jsonwebtoken = \"9.3\"").is_empty());
        let dense = "\"password\":\"hunter2\"\nm: {a: 1, password: hunter2}\nsecret: >-\n  hunter2\nurl: pg://u:hunter2@db/x\nport: 1";
        let shown = Lines::of(["a.yaml"; 2], dense).out_of(dense);
        assert!(!shown.contains("hunter2") && shown.ends_with("port: 1"), "{shown}");
    }

    #[test]
    fn a_replacement_inside_a_line_would_store_the_rest_of_it() {
        let old = "KEY=hunter2\nPORT=80\n";
        let survives =
            |new, written| Lines::of([".env"; 2], old).survive_in_part(old, new, &[written]);
        assert!(survives("KEY2=hunter2\nPORT=80\n", "KEY2=h"));
        assert!(survives("PORT=80\nKEY2=hunter2\nPORT=80\n", "PORT=80\nKEY2="));
        let twice = "url: db://hunter2\nurl: db://hunter2\n";
        let after = "url: db://hunter2\nurl: dbs://hunter2\n";
        assert!(Lines::of([".env"; 2], twice).survive_in_part(twice, after, &["dbs"]));
        assert!(!survives("KEY=hunter2\nPORT=81\n", "81"));
        assert!(!survives("KEY=hunter2\nPORT=80\nA=1\n", "PORT=80\nA=1"));
    }

    #[test]
    fn only_new_lines_and_the_names_of_settings_are_left() {
        let old = "KEY=hunter2\r\n\r\nc2VjcmV0==\r\nPORT=1";
        let new = without(old, "KEY=hunter2\r\n\r\nPORT=2\r\nc2VjcmV0==");
        assert_eq!(new, "KEY=(line 1 withheld)\r\n\r\nPORT=2\r\n(line 3 withheld)");
        assert_ne!(without(old, "KEY=(line 1 withheld)"), without(old, "KEY=hunter2"));
        assert!(could_be(&new, "KEY=hunter2\r\n\r\nPORT=2\r\nc2VjcmV0==") && !could_be(&new, old));
    }

    #[test]
    fn source_code_about_secrets_is_still_shown() {
        assert!(
            ["/a/.env.local", "/a/Secrets.yaml", "/a/.ssh/config"]
                .iter()
                .all(|path| applies(path, ""))
        );
        assert!(
            ["/a/secrets.rs", "/a/environment.md", "/a/key.go"]
                .iter()
                .all(|path| !applies(path, ""))
        );
    }
}
