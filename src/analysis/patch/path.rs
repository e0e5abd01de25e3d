//! The file names in a patch's headers.

use std::fmt::Write as _;
use std::sync::LazyLock;

use regex::Regex;

/// The one path that both halves of `a/x b/x` name. Paths may hold spaces, and even ` b/`.
pub fn from_git_line(text: &str) -> Option<String> {
    if let Some((old, rest)) = unquote(text) {
        let new = whole(rest.trim_start());
        return strip_root(&old).filter(|path| Some(*path) == strip_root(&new)).map(str::to_owned);
    }
    let old = strip_root(text)?;
    // Equal halves put the split where the rest is as long as the first path.
    let mut next_slash = 0;
    for (space, _) in old.match_indices([' ', '\t']) {
        if next_slash <= space {
            next_slash = space + old[space..].find('/')?;
        }
        if old.len() - next_slash - 1 == space && old[next_slash + 1..] == old[..space] {
            return Some(old[..space].to_owned());
        }
    }
    None
}

/// The path on a `---` or `+++` line of a git header.
pub fn from_marker_line(text: &str) -> Option<String> {
    strip_root(&up_to_tab(text)).map(squash_slashes)
}

/// The old and new path of a plain header. It names one file, whatever the two lines say.
///
/// After a new path with no folder, git stops dropping the first part of paths for the rest of
/// the patch; `rootless` carries that on.
pub fn from_plain_lines(
    old: &str,
    new: &str,
    rootless: &mut bool,
) -> Option<(Option<String>, Option<String>)> {
    *rootless |= !is_dev_null(new) && !without_timestamp(new).contains('/');
    let name = |text: &str| {
        let path = without_timestamp(text);
        let path = if *rootless { &path } else { strip_root(&path)? };
        Some(squash_slashes(path)).filter(|path| !path.is_empty())
    };
    Some(match (is_dev_null(old), is_dev_null(new)) {
        (true, true) => return None,
        (true, false) => (None, Some(name(new)?)),
        (false, true) => (Some(name(old)?), None),
        (false, false) => {
            let new_name = name(new)?;
            // Of `file` and `file.new`, git patches the shorter.
            let path =
                name(old).filter(|old_name| new_name.starts_with(old_name)).unwrap_or(new_name);
            (
                Some(path.clone()).filter(|_| !is_epoch(old)),
                Some(path).filter(|_| is_epoch(old) || !is_epoch(new)),
            )
        }
    })
}

/// A date may follow the name after spaces, if a mailer has replaced the tab.
fn without_timestamp(text: &str) -> String {
    static TIMESTAMP: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r"(?-u)(\t| +)(\d\d)?\d\d-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?( [-+]\d\d:?\d\d)?$",
        )
        .ok()
    });
    let may_have_one = !text.starts_with('"') && text.ends_with(|c: char| c.is_ascii_digit());
    let timestamp = may_have_one.then(|| TIMESTAMP.as_ref()?.find(text)).flatten();
    timestamp.map_or_else(|| up_to_tab(text), |timestamp| text[..timestamp.start()].to_owned())
}

fn squash_slashes(path: &str) -> String {
    let mut characters: Vec<_> = path.chars().collect();
    characters.dedup_by(|a, b| *a == '/' && *b == '/');
    characters.into_iter().collect()
}

pub fn is_dev_null(text: &str) -> bool {
    text.strip_prefix("/dev/null")
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
}

/// `diff -N` dates an absent file to 1970, and git then creates or deletes it.
fn is_epoch(text: &str) -> bool {
    let stamp = text.rsplit_once('\t').map_or("", |(_, stamp)| stamp);
    chrono::DateTime::parse_from_str(stamp, "%Y-%m-%d %H:%M:%S%.f %z")
        .is_ok_and(|time| time.timestamp() == 0)
}

/// A path that takes up the rest of its line.
pub fn whole(text: &str) -> String {
    unquote(text).map_or_else(|| text.to_owned(), |(path, _)| path)
}

fn up_to_tab(text: &str) -> String {
    unquote(text).map_or_else(
        || text.split(['\t', '\r']).next().unwrap_or(text).to_owned(),
        |(path, _)| path,
    )
}

/// Drops the leading `a/`, or whatever stands in its place.
fn strip_root(path: &str) -> Option<&str> {
    path.split_once('/').map(|(_, rest)| rest).filter(|rest| !rest.is_empty())
}

/// Reads a C-style quoted string, and returns what follows it too. Bytes that are not UTF-8
/// stay in octal, so that two different names never look the same.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut rest = text.strip_prefix('"')?;
    let mut bytes = Vec::new();
    loop {
        let stop = rest.find(['"', '\\'])?;
        bytes.extend_from_slice(&rest.as_bytes()[..stop]);
        if rest[stop..].starts_with('"') {
            rest = &rest[stop + 1..];
            break;
        }
        let escape = &rest[stop + 1..];
        let (byte, length) = match "abtnvfr\"\\".find(escape.chars().next()?) {
            Some(index) => (b"\x07\x08\t\n\x0b\x0c\r\"\\"[index], 1),
            None => (u8::from_str_radix(escape.get(..3)?, 8).ok()?, 3),
        };
        bytes.push(byte);
        rest = &escape[length..];
    }
    let mut path = String::new();
    for chunk in bytes.utf8_chunks() {
        path.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(path, "\\{byte:03o}");
        }
    }
    Some((path, rest))
}
