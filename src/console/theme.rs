//! Gives each tone a style. Nothing else in the program names a colour.

use std::collections::{BTreeMap, HashMap};

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use super::{error_at, parse_toml};
use crate::card::document::Tone;
use crate::model::Invalid;

pub const BUNDLED: [(&str, &str); 2] = [
    ("default", include_str!("../../themes/default.toml")),
    ("monochrome", include_str!("../../themes/monochrome.toml")),
];

/// Indexed by tone.
#[derive(Debug, Clone)]
pub struct Theme(Vec<Style>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    inherits: Option<Spanned<String>>,
    #[serde(default)]
    styles: BTreeMap<Spanned<String>, String>,
}

pub fn bundled(name: &str) -> Option<&'static str> {
    BUNDLED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| *text)
}

impl Theme {
    pub fn parse(file: &str, text: &str) -> Result<Self, Invalid> {
        let styles = read(file, text)?;
        let style = |tone: &Tone| {
            scopes(*tone).find_map(|scope| styles.get(scope)).copied().unwrap_or_default()
        };
        Ok(Self(Tone::ALL.iter().map(style).collect()))
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.0[tone as usize]
    }

    /// Each tone above the first changes only what it sets.
    pub fn layered(&self, tones: [Tone; 3]) -> Style {
        let above = tones.into_iter().filter(|tone| *tone != Tone::Plain);
        above.fold(self.style(Tone::Plain), |style, tone| style.patch(self.style(tone)))
    }
}

/// A tone's name, then its parent's, and so on.
fn scopes(tone: Tone) -> impl Iterator<Item = &'static str> {
    std::iter::successors(Some(tone.name()), |name| Some(name.rsplit_once('.')?.0))
}

fn read(file: &str, text: &str) -> Result<HashMap<String, Style>, Invalid> {
    let parsed: File = parse_toml(file, text)?;
    let mut styles = match parsed.inherits {
        None => HashMap::new(),
        Some(parent) => {
            let problem = || {
                format!("a theme can inherit from {}", BUNDLED.map(|(name, _)| name).join(" or "))
            };
            read(
                parent.get_ref(),
                bundled(parent.get_ref())
                    .ok_or_else(|| error_at(file, text, parent.span().start, problem()))?,
            )?
        }
    };
    for (name, words) in parsed.styles {
        let error = |problem: String| error_at(file, text, name.span().start, problem);
        if !Tone::ALL.iter().any(|tone| scopes(*tone).any(|scope| scope == name.get_ref())) {
            return Err(error(format!(
                "{:?} is not a style's name; the default theme lists them",
                name.get_ref()
            )));
        }
        styles.insert(name.get_ref().clone(), parse_style(&words).map_err(error)?);
    }
    Ok(styles)
}

fn parse_style(text: &str) -> Result<Style, String> {
    let colour = |word: &str| {
        let problem = format!(
            "{word:?} is not a colour such as red, 208 or #ff8800, nor bold, dim, italic, underline or reverse"
        );
        word.parse::<Color>().map_err(|_| problem)
    };
    let text = text.to_ascii_lowercase();
    let (mut words, mut style) = (text.split_whitespace(), Style::new());
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(colour(words.next().unwrap_or_default())?),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_theme_marks_changed_words_without_colour() {
        for (name, text) in BUNDLED {
            assert!(
                !Theme::parse(name, text).unwrap().style(Tone::Changed).add_modifier.is_empty(),
                "{name}"
            );
        }
    }

    #[test]
    fn styles_come_from_the_parent_theme_and_the_parent_scope() {
        let theme = Theme::parse(
            "mine.toml",
            "inherits = \"monochrome\"\n[styles]\nsyntax = \"Red on #102030\"",
        )
        .unwrap();
        assert_eq!(
            theme.style(Tone::Keyword),
            Style::new().fg(Color::Red).bg(Color::Rgb(16, 32, 48))
        );
        assert_eq!(theme.style(Tone::Danger), Style::new().add_modifier(Modifier::BOLD));
        let error = Theme::parse("mine.toml", "[styles]\ndanger = \"reddish\"").unwrap_err().0;
        assert!(error.starts_with("mine.toml, line 2: \"reddish\""), "{error}");
    }
}
