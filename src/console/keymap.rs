//! Which key gives which intent. Hints and help are read from the same table.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::intent::Intent;
use super::{Bundle, error_at, parse_toml};
use crate::model::Invalid;

pub const BUNDLED: Bundle = Bundle(&[
    ("default", include_str!("../../keymaps/default.toml")),
    ("vim", include_str!("../../keymaps/vim.toml")),
    ("emacs", include_str!("../../keymaps/emacs.toml")),
    ("one-handed", include_str!("../../keymaps/one-handed.toml")),
]);

const NAMED: [(&str, KeyCode); 16] = [
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("BackTab", KeyCode::BackTab),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Insert", KeyCode::Insert),
];

const ALIASES: [(&str, &str); 5] = [
    ("escape", "esc"),
    ("return", "enter"),
    ("del", "delete"),
    ("pgup", "pageup"),
    ("pgdn", "pagedown"),
];

/// Shift is not recorded: it is already in the character.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub code: KeyCode,
    pub ctrl: bool,
    pub alt: bool,
}

impl Key {
    /// How many other keys must be held, and then whether it is away from the main keys.
    fn effort(self) -> (usize, bool) {
        let shifted = match self.code {
            KeyCode::Char(c) => c.is_uppercase() || "~!@#$%^&*()_+{}|:\"<>?".contains(c),
            code => code == KeyCode::BackTab,
        };
        let is_near = matches!(
            self.code,
            KeyCode::Char(_) | KeyCode::Enter | KeyCode::Tab | KeyCode::Backspace
        );
        ([self.ctrl, self.alt, shifted].into_iter().filter(|held| *held).count(), !is_near)
    }

    /// The character that this key types.
    pub fn typed(self) -> Option<char> {
        self.code.as_char().filter(|_| !self.ctrl && !self.alt)
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let (ctrl, alt) = (
            event.modifiers.contains(KeyModifiers::CONTROL),
            event.modifiers.contains(KeyModifiers::ALT),
        );
        // Some terminals report AltGr as Ctrl and Alt together.
        let alt_gr = ctrl && alt && event.code.as_char().is_some_and(|c| !c.is_ascii_alphabetic());
        Self { code: event.code, ctrl: ctrl && !alt_gr, alt: alt && !alt_gr }
    }
}

impl FromStr for Key {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (mut ctrl, mut alt, mut shift, mut rest) = (false, false, false, text);
        while let Some((modifier, key)) =
            rest.split_once(['-', '+']).filter(|(_, key)| !key.is_empty())
        {
            match modifier.to_ascii_lowercase().as_str() {
                "ctrl" | "control" => ctrl = true,
                "shift" => shift = true,
                "alt" => alt = true,
                _ => break,
            }
            rest = key;
        }
        let character = rest
            .parse::<char>()
            .ok()
            .map(|c| KeyCode::Char(if ctrl { c.to_ascii_lowercase() } else { c }));
        let name = rest.to_ascii_lowercase().replace(['_', '-', ' '], "");
        let name =
            ALIASES.iter().find(|(alias, _)| *alias == name).map_or(&*name, |(_, name)| name);
        let named =
            NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, code)| *code);
        let function = rest
            .strip_prefix(['f', 'F'])
            .and_then(|number| number.parse().ok())
            .filter(|number| (1..=24).contains(number));
        let code = match (character.or(named).or(function.map(KeyCode::F)), shift) {
            (Some(KeyCode::Char(c)), true) if c.is_ascii_alphabetic() && !ctrl => {
                Some(KeyCode::Char(c.to_ascii_uppercase()))
            }
            (Some(KeyCode::Tab), true) => Some(KeyCode::BackTab),
            (code, _) => code.filter(|_| !shift),
        };
        let code = code.ok_or_else(|| {
            let names = NAMED.map(|(name, _)| name.to_ascii_lowercase()).join(", ");
            Invalid(format!(
                "{text:?} is not a key; write one like a, G, f2, ctrl-x or alt-x, or one of {names}"
            ))
        })?;
        let has_own_code = |c: char| c == ' ' || c.is_ascii_lowercase() && !"im".contains(c);
        if ctrl && !code.as_char().is_none_or(has_own_code) {
            return Err(Invalid(format!(
                "terminals send {text} as another key, or not at all; use Ctrl with a letter other than i and m"
            )));
        }
        Ok(Self { code, ctrl, alt })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.ctrl { "Ctrl-" } else { "" },
            if self.alt { "Alt-" } else { "" }
        )?;
        match NAMED.iter().find(|(_, code)| *code == self.code) {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "{}", self.code),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Keymap(Vec<(Key, Intent)>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Keymap")]
struct File {
    #[schemars(with = "Option<String>")]
    inherits: Option<Spanned<String>>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<Intent, Keys>")]
    keys: BTreeMap<Spanned<String>, Keys>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a key in quotes, or a list of them")]
enum Keys {
    One(String),
    Many(Vec<String>),
}

pub fn file_schema() -> schemars::Schema {
    schemars::schema_for!(File)
}

impl Keymap {
    /// Each command that the file lists gets exactly the keys listed. The rest are inherited.
    pub fn parse(file: &str, text: &str) -> Result<Self, Invalid> {
        let File { inherits, keys } = parse_toml(file, text)?;
        let (default_name, default) = BUNDLED.0[0];
        let parent = match inherits {
            Some(name) => Self::parse(name.get_ref(), BUNDLED.parent(file, text, &name)?)?,
            None if text == default => Self(Vec::new()),
            None => Self::parse(default_name, default)?,
        };
        parent.extend(file, text, keys)
    }

    fn extend(
        mut self,
        file: &str,
        text: &str,
        keys: BTreeMap<Spanned<String>, Keys>,
    ) -> Result<Self, Invalid> {
        let (mut added, mut decision_at) = (Vec::new(), 0);
        for (name, keys) in keys {
            let at = name.span().start;
            if name.get_ref() == "inherits" {
                return Err(error_at(file, text, at, "move `inherits` above [keys]"));
            }
            let intent: Intent =
                name.get_ref().parse().map_err(|problem| error_at(file, text, at, problem))?;
            let keys = match keys {
                Keys::One(key) => vec![key],
                Keys::Many(keys) => keys,
            };
            if keys.is_empty()
                && matches!(
                    intent,
                    Intent::Approve
                        | Intent::Reject
                        | Intent::Select
                        | Intent::Back
                        | Intent::NextControl
                        | Intent::Quit
                )
            {
                return Err(error_at(file, text, at, format!("{intent} must have a key")));
            }
            if matches!(intent, Intent::Approve | Intent::Reject) {
                decision_at = at;
            }
            self.0.retain(|(_, bound)| *bound != intent);
            added.extend(keys.into_iter().map(|key| (at, key, intent)));
        }
        added.sort_by_key(|(at, ..)| *at);
        for (at, key, intent) in added {
            let key: Key = key.parse().map_err(|problem| error_at(file, text, at, problem))?;
            if key.typed().is_some_and(|c| ('1'..='9').contains(&c)) {
                return Err(error_at(
                    file,
                    text,
                    at,
                    format!("{key} chooses in menus; use another key"),
                ));
            }
            if let Some(other) = self.intent(key) {
                return Err(error_at(
                    file,
                    text,
                    at,
                    format!("{key} is already the key for {other}; give one of them another"),
                ));
            }
            self.0.push((key, intent));
        }
        let easiest = |intent| self.keys(intent).min_by_key(|key| key.effort());
        match easiest(Intent::Approve).zip(easiest(Intent::Reject)) {
            Some((approve, reject)) if reject.effort() > approve.effort() => {
                let problem = format!(
                    "reject ({reject}) would be harder to reach than approve ({approve}); give it a key as easy"
                );
                Err(error_at(file, text, decision_at, problem))
            }
            _ => Ok(self),
        }
    }

    pub(super) fn intent(&self, key: Key) -> Option<Intent> {
        self.0.iter().find(|(bound, _)| *bound == key).map(|(_, intent)| *intent)
    }

    pub(super) fn keys(&self, intent: Intent) -> impl Iterator<Item = Key> {
        self.0.iter().filter(move |(_, bound)| *bound == intent).map(|(key, _)| *key)
    }

    /// The key to name in a hint.
    pub(super) fn hint(&self, intent: Intent) -> String {
        self.keys(intent).next().map(|key| key.to_string()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_keymap_binds_every_intent_and_keeps_tab_arrows_and_enter() {
        for (name, text) in BUNDLED.0 {
            let keymap = Keymap::parse(name, text).unwrap();
            assert!(
                Intent::ALL.iter().all(|intent| keymap.keys(*intent).next().is_some()),
                "{name}"
            );
            let basics = ["tab", "up", "down", "left", "right", "enter"]
                .map(|key| keymap.intent(key.parse().unwrap()).unwrap());
            assert_eq!(
                basics,
                [
                    Intent::NextControl,
                    Intent::Up,
                    Intent::Down,
                    Intent::Left,
                    Intent::Right,
                    Intent::Select
                ]
            );
        }
    }

    #[test]
    fn the_one_handed_keymap_needs_no_chord_and_no_right_hand() {
        let keymap = Keymap::parse("mine.toml", "inherits = \"One_Handed\"").unwrap();
        let is_left = |key: Key| {
            key.effort().0 == 0 && key.typed().is_some_and(|c| "`qwertasdfgzxcvb ".contains(c))
        };
        let main = [
            Intent::Approve,
            Intent::Reject,
            Intent::Edit,
            Intent::Up,
            Intent::Down,
            Intent::Select,
            Intent::Back,
            Intent::Help,
        ];
        assert!(main.into_iter().all(|intent| keymap.keys(intent).next().is_some_and(is_left)));
    }

    #[test]
    fn keys_have_their_usual_spellings() {
        for (usual, ours) in [
            ("Escape", "esc"),
            ("page_down", "pagedown"),
            ("shift-t", "T"),
            ("Shift+Tab", "backtab"),
            ("Control-F", "ctrl-f"),
        ] {
            assert_eq!(usual.parse::<Key>().unwrap(), ours.parse().unwrap());
        }
    }

    #[test]
    fn mistakes_name_the_file_and_line() {
        for (line, expected) in [
            ("approve = \"r\"", "r is already the key for reject"),
            ("approve = \"1\"", "chooses in menus"),
            ("approve = \"ctrl-m\"", "terminals send"),
            ("reject = \"ctrl-/\"", "terminals send"),
            ("inherits = \"vim\"", "above [keys]"),
            ("reject = []", "must have a key"),
            ("reject = \"J\"", "reject (J) would be harder to reach than approve (a)"),
            ("reject = [\"ctrl-r\", \"f3\"]", "harder to reach"),
            ("aprove = \"y\"", "is not one of approve"),
            ("approve = \"super-y\"", "is not a key"),
        ] {
            let error =
                Keymap::parse("mine.toml", &format!("\u{feff}[keys]\r\n{line}\r\n")).unwrap_err().0;
            assert!(
                error.starts_with("mine.toml, line 2: ") && error.contains(expected),
                "{error}"
            );
        }
    }
}
