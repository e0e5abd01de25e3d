//! Gives each tone a style. Nothing else in the program names a colour.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Bundle, error_at, parse_toml};
use crate::card::document::Tone;
use crate::model::Invalid;

pub const BUNDLED: Bundle = Bundle(&[
    ("default", include_str!("../../themes/default.toml")),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("colour-blind", include_str!("../../themes/colour-blind.toml")),
    ("monochrome", include_str!("../../themes/monochrome.toml")),
]);

/// Indexed by tone.
#[derive(Debug, Clone)]
pub struct Theme(Vec<Style>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Theme")]
struct File {
    #[schemars(with = "Option<String>")]
    inherits: Option<Spanned<String>>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Words>")]
    palette: BTreeMap<Spanned<String>, Words>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Words>")]
    styles: BTreeMap<Spanned<String>, Words>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "words in quotes, or a colour's number up to 255")]
enum Words {
    Text(String),
    Number(u8),
    /// What TOML makes of a dotted name with no quotes.
    Nested(BTreeMap<String, Words>),
}

/// A file and all that it inherits. Styles stay words until the whole palette is known.
#[derive(Default)]
struct Merged {
    palette: BTreeMap<String, Color>,
    styles: BTreeMap<String, String>,
}

pub fn file_schema() -> schemars::Schema {
    schemars::schema_for!(File)
}

impl Theme {
    pub fn parse(file: &str, text: &str) -> Result<Self, Invalid> {
        let Merged { palette, styles } = read(file, text)?;
        let style = |tone: &Tone| {
            scopes(*tone)
                .find_map(|scope| parse_style(styles.get(scope)?, &palette).ok())
                .unwrap_or_default()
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

fn read(file: &str, text: &str) -> Result<Merged, Invalid> {
    let parsed: File = parse_toml(file, text)?;
    let (default_name, default) = BUNDLED.0[0];
    let mut merged = match parsed.inherits {
        Some(parent) => read(parent.get_ref(), BUNDLED.parent(file, text, &parent)?)?,
        None if BUNDLED.0.iter().any(|(_, bundled)| *bundled == text) => Merged::default(),
        None => read(default_name, default)?,
    };
    let (inherited, palette) =
        (merged.palette.keys().cloned().collect::<Vec<_>>(), flattened(parsed.palette));
    for (at, name, colour) in &palette {
        let problem = || {
            error_at(
                file,
                text,
                *at,
                format!("{colour:?} is not a colour such as red, 208 or #ff8800"),
            )
        };
        merged.palette.insert(name.clone(), colour.parse().map_err(|_| problem())?);
    }
    // In order of name, so a parent comes before its children.
    for (at, name, words) in flattened(parsed.styles) {
        let error = |problem: String| error_at(file, text, at, problem);
        if !Tone::ALL.iter().any(|tone| scopes(*tone).any(|scope| scope == name)) {
            let names = Tone::ALL.iter().map(|tone| tone.name()).collect::<Vec<_>>().join(", ");
            return Err(error(format!("{name:?} is not one of {names}")));
        }
        parse_style(&words, &merged.palette).map_err(error)?;
        // `ui` is no tone itself, so it can only mean all of those that it holds.
        if !Tone::ALL.iter().any(|tone| tone.name() == name) {
            merged.styles.retain(|scope, _| !scope.starts_with(&name));
        }
        merged.styles.insert(name, words);
    }
    let is_used = |name: &String| {
        inherited.contains(name)
            || merged.styles.values().any(|words| words.split_whitespace().any(|word| word == name))
    };
    match palette.iter().find(|(_, name, _)| !is_used(name)) {
        Some((at, name, _)) => {
            let known = if inherited.is_empty() {
                "inherit from dark".into()
            } else {
                format!("choose from {}", inherited.join(", "))
            };
            Err(error_at(
                file,
                text,
                *at,
                format!("no style uses the colour {name:?}; name it in a style, or {known}"),
            ))
        }
        None => Ok(merged),
    }
}

/// Each entry's place in the file, its whole name and its words, in one spelling.
fn flattened(table: BTreeMap<Spanned<String>, Words>) -> Vec<(usize, String, String)> {
    let spelt = |text: &str| text.to_ascii_lowercase().replace('_', "-");
    let mut rest: Vec<_> = table
        .into_iter()
        .map(|(name, words)| (name.span().start, name.into_inner(), words))
        .collect();
    let mut entries = Vec::new();
    while let Some((at, name, words)) = rest.pop() {
        match words {
            Words::Text(words) => entries.push((at, spelt(&name), spelt(&words))),
            Words::Number(number) => entries.push((at, spelt(&name), number.to_string())),
            Words::Nested(inner) => rest.extend(
                inner.into_iter().map(|(part, words)| (at, format!("{name}.{part}"), words)),
            ),
        }
    }
    entries.sort_by(|a, b| a.1.cmp(&b.1));
    entries
}

fn parse_style(text: &str, palette: &BTreeMap<String, Color>) -> Result<Style, String> {
    let colour = |word: &str| {
        let problem = format!(
            "{word:?} is not a colour such as red, 208 or #ff8800, nor bold, dim, italic, underline or reverse"
        );
        palette.get(word).copied().or_else(|| word.parse().ok()).ok_or(problem)
    };
    let (mut words, mut style) = (text.split_whitespace(), Style::new());
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => {
                style.bg(colour(words.next().ok_or("`on` needs a background colour after it")?)?)
            }
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_theme_marks_changes_matches_and_the_focus_without_colour() {
        for (name, text) in BUNDLED.0 {
            let theme = Theme::parse(name, text).unwrap();
            for tone in [Tone::Changed, Tone::Match, Tone::Focus, Tone::Escape] {
                assert!(!theme.style(tone).add_modifier.is_empty(), "{name}: {tone}");
            }
        }
    }

    /// As WCAG 2 defines it, for a colour's channels from 0 to 1 with their gamma undone.
    fn luminance([red, green, blue]: [f64; 3]) -> f64 {
        0.2126 * red + 0.7152 * green + 0.0722 * blue
    }

    fn linear(colour: Option<Color>) -> [f64; 3] {
        let Some(Color::Rgb(red, green, blue)) = colour else {
            panic!("{colour:?} is not a fixed colour")
        };
        [red, green, blue].map(|channel| match f64::from(channel) / 255.0 {
            value if value <= 0.04045 => value / 12.92,
            value => ((value + 0.055) / 1.055).powf(2.4),
        })
    }

    fn contrast(style: Style) -> f64 {
        let [a, b] = [style.fg, style.bg].map(|colour| luminance(linear(colour)) + 0.05);
        a.max(b) / a.min(b)
    }

    #[test]
    fn all_text_in_themes_with_fixed_colours_has_enough_contrast_on_every_background() {
        assert_eq!(
            contrast(Style::new().fg(Color::Rgb(118, 118, 118)).bg(Color::Rgb(255, 255, 255)))
                .mul_add(100.0, 0.5) as u32,
            454
        );
        for (name, text) in
            BUNDLED.0.iter().filter(|(name, _)| !["default", "monochrome"].contains(name))
        {
            let (theme, least) = (
                Theme::parse(name, text).unwrap(),
                if *name == "high-contrast" { 7.0 } else { 4.5 },
            );
            for line in [
                Tone::Plain,
                Tone::Claim,
                Tone::Hunk,
                Tone::Added,
                Tone::Removed,
                Tone::SelectedRow,
            ] {
                for words in Tone::ALL
                    .iter()
                    .copied()
                    .filter(|tone| !matches!(tone, Tone::Border | Tone::ActiveBorder))
                {
                    for emphasis in [Tone::Plain, Tone::Changed, Tone::Match] {
                        let style = theme.layered([line, words, emphasis]);
                        assert!(
                            contrast(style) >= least,
                            "{name}: {line}, {words}, {emphasis}: {:.2}",
                            contrast(style)
                        );
                        assert!(
                            !style.add_modifier.contains(Modifier::DIM),
                            "terminals differ on how far dim goes"
                        );
                    }
                }
            }
            assert!(
                contrast(theme.layered([Tone::Plain, Tone::Border, Tone::Plain])) >= 3.0,
                "{name}"
            );
        }
    }

    #[test]
    fn a_theme_as_people_write_it_takes_effect_or_says_why_not() {
        let style = |text, tone| Theme::parse("mine.toml", text).map(|theme| theme.style(tone).fg);
        assert_eq!(style("[styles]\nwarning = \"yellow\"", Tone::Danger), Ok(Some(Color::Red)));
        assert_eq!(style("[styles]\nDiff.Added = 208", Tone::Added), Ok(Some(Color::Indexed(208))));
        assert_eq!(
            style("inherits = \"dark\"\nstyles.ui = \"red\"", Tone::Key),
            Ok(Some(Color::Red))
        );
        assert!(style("inherits = \"dark\"\npalette.selected_paper = \"red\"", Tone::Key).is_ok());
        let misspelt =
            style("inherits = \"dark\"\npalette.acent = \"red\"", Tone::Key).unwrap_err().0;
        assert!(
            misspelt.starts_with("mine.toml, line 2: no style uses") && misspelt.contains("accent"),
            "{misspelt}"
        );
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
        let recoloured =
            Theme::parse("mine.toml", "inherits = \"Dark\"\npalette.bad = \"#ff0000\"").unwrap();
        assert_eq!(recoloured.style(Tone::Danger).fg, Some(Color::Rgb(255, 0, 0)));
        let error = Theme::parse("mine.toml", "[styles]\ndanger = \"reddish\"").unwrap_err().0;
        assert!(error.starts_with("mine.toml, line 2: \"reddish\""), "{error}");
    }
}
