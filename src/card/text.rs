//! Makes any text safe and honest on a terminal. Everything that is drawn passes through [`glyphs`].

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation as _;
use unicode_width::UnicodeWidthStr as _;

/// What is drawn for one character, or one character with its accents.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Glyph<'a> {
    /// Where it starts in the source text.
    pub at: usize,
    pub shown: Cow<'a, str>,
    pub width: usize,
    /// It stands for a character that could not be seen.
    pub escaped: bool,
}

/// Characters that draw nothing, pass for a space, reorder text or command the terminal.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fffc}' | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

pub fn escape(c: char) -> String {
    match c {
        '\t' => "<TAB>".into(),
        '\n' => "<LF>".into(),
        '\r' => "<CR>".into(),
        '\x1b' => "<ESC>".into(),
        _ => format!("<U+{:04X}>", u32::from(c)),
    }
}

pub fn glyphs(text: &str) -> Vec<Glyph<'_>> {
    /// More accents than any script needs would spill over the neighbouring lines.
    const LONGEST_CLUSTER: usize = 8;
    if is_printable_ascii(text) {
        let glyph =
            |at| Glyph { at, shown: Cow::Borrowed(&text[at..=at]), width: 1, escaped: false };
        return (0..text.len()).map(glyph).collect();
    }
    let mut glyphs = Vec::with_capacity(text.len());
    let mut push = |at: usize, cluster: &'_ str| {
        let plain = |shown: &str| shown.width() > 0 && !shown.contains(is_hidden);
        let mut keep = |at: usize, length: usize, is_plain: bool| {
            let source = &text[at..at + length];
            let shown =
                if is_plain { Cow::Borrowed(source) } else { source.chars().map(escape).collect() };
            glyphs.push(Glyph { at, width: shown.width(), shown, escaped: !is_plain });
        };
        if plain(cluster) && cluster.chars().nth(LONGEST_CLUSTER).is_none() {
            return keep(at, cluster.len(), true);
        }
        for (offset, c) in cluster.char_indices() {
            keep(at + offset, c.len_utf8(), plain(&cluster[offset..offset + c.len_utf8()]));
        }
    };
    text.grapheme_indices(true).for_each(|(at, cluster)| push(at, cluster));
    glyphs
}

fn is_printable_ascii(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

/// The text on one line, with hidden characters spelt out.
pub fn visible(text: &str) -> Cow<'_, str> {
    if is_printable_ascii(text) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(glyphs(text).into_iter().map(|glyph| glyph.shown).collect())
}

/// The hidden characters in `text`, other than tabs and line endings.
pub fn hidden_characters(text: &str) -> impl Iterator<Item = char> {
    // Written without early exits so that it is vectorised: this runs over whole patches.
    let suspect = |byte: u8| (byte >= 0x7f) | ((byte < b' ') & (byte != b'\n') & (byte != b'\t'));
    let text =
        if text.bytes().fold(false, |found, byte| found | suspect(byte)) { text } else { "" };
    let is_layout =
        move |at: usize, c: char| matches!(c, '\t' | '\n') || text[at..].starts_with("\r\n");
    text.char_indices().filter(move |&(at, c)| is_hidden(c) && !is_layout(at, c)).map(|(_, c)| c)
}

/// A string in quotes, so that it cannot pass for the words around it.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// A name from an agent, for use in one of our sentences: quoted unless it is one plain word.
pub fn name(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_alphanumeric() || "/._-@:+=*~$%#?&[]".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(quoted(text))
    }
}

/// `1 file`, `1,200 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// JSON that is also safe to print: hidden characters are written as `\u` escapes.
pub fn safe_json(json: String) -> String {
    if hidden_characters(&json).next().is_none() {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match is_hidden(c) {
            true => {
                safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")))
            }
            false => safe.push(c),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelt_out_and_ordinary_ones_kept() {
        assert_eq!(
            visible("logs\u{200b}/a\u{202e}b\x1b[2J\r\n\u{9b}"),
            "logs<U+200B>/a<U+202E>b<ESC>[2J<CR><LF><U+009B>"
        );
        assert_eq!(visible("\u{301}e\u{301} 日本 नमस्ते 👍"), "<U+0301>e\u{301} 日本 नमस्ते 👍");
        assert_eq!(visible("a\u{a0}b\u{e0041}"), "a<U+00A0>b<U+E0041>");
        assert_eq!(hidden_characters("a\tb\r\nc\rd\u{200b}").collect::<String>(), "\r\u{200b}");
    }
}
