//! A file that holds secrets is shown without its old lines, since a queue keeps and shares what it is sent.

use std::collections::HashMap;
use std::path::Path;

/// The param that says so on a card.
pub const PARAM: &str = "withheld";
pub const WHY: &str = "this file may hold secrets, so its old lines are not stored; it cannot be edited or recovered here";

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
const ENDINGS: [&str; 5] = [".env", ".key", ".pem", ".tfstate", ".tfvars"];
const STEMS: [&str; 3] = ["credentials", "secret", "secrets"];
const DATA: [&str; 6] = ["conf", "ini", "json", "toml", "yaml", "yml"];
const FOLDERS: [&str; 5] = [".aws", ".docker", ".gnupg", ".kube", ".ssh"];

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

/// `text`, with each line that `old` has replaced by its number there, after the name of its setting.
pub fn without(old: &str, text: &str) -> String {
    let numbers: HashMap<_, _> = old.lines().zip(1..).collect();
    let mask = |whole: &str| {
        let line = whole.lines().next().unwrap_or_default();
        match numbers.get(line).filter(|_| !line.trim().is_empty()) {
            Some(number) => {
                format!("{}(line {number} withheld){}", setting(line), &whole[line.len()..])
            }
            None if line.ends_with(MARK) || line.ends_with(LITERAL) => {
                format!("{line}{LITERAL}{}", &whole[line.len()..])
            }
            None => whole.to_owned(),
        }
    };
    text.split_inclusive('\n').map(mask).collect()
}

/// Whether `text` could be what `shown` stands for.
pub fn could_be(shown: &str, text: &str) -> bool {
    let fits = |(shown, line): (&str, &str)| {
        shown.strip_suffix(LITERAL).unwrap_or(shown) == line || shown.ends_with(MARK)
    };
    shown.lines().count() == text.lines().count() && shown.lines().zip(text.lines()).all(fits)
}

/// `NAME=` of `NAME=value`. Base64 may end in `=` too, and gives nothing.
fn setting(line: &str) -> &str {
    let is_name = |name: &str| {
        name.len() <= 40
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.- ".contains(&byte))
    };
    match line.split_once('=') {
        Some((name, value))
            if is_name(name)
                && !value.trim_matches(['=', ' ']).is_empty()
                && !name.trim().contains(' ') =>
        {
            &line[..=name.len()]
        }
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
