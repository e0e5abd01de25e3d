//! Roughly what a reader of an HTML message sees. The source is always shown beside it.

use std::collections::BTreeSet;

use regex::Regex;

#[derive(Debug, PartialEq)]
pub struct Rendering {
    pub text: String,
    /// Where its links and images lead.
    pub links: BTreeSet<String>,
    /// It has comments, scripts, or styles that can hide text.
    pub may_hide_text: bool,
}

/// `None` for a body that is not HTML.
pub fn render(body: &str) -> Option<Rendering> {
    if !body.contains('<') {
        return None;
    }
    let pattern =
        |text: &str| Regex::new(&format!("(?is-u){text}").replace(".*?", "(?u:.)*?")).ok();
    pattern(r"</[a-z0-9]+\s*>|<(br|img|p|a|div)[\s/>]")?.find(body)?;
    // Unclosed, each runs to the end, as in a browser. That also keeps the search linear.
    let unseen =
        pattern(r"<!--.*?(-->|$)|<script\b.*?(</script\s*>|$)|<style\b.*?(</style\s*>|$)")?;
    let hiding = pattern(
        r"display\s*:\s*none|visibility\s*:\s*hidden|(font-size|opacity)\s*:\s*0[a-z%;\x22'\s]|\shidden[\s>=]",
    )?;
    let link = pattern(r#"\s(?:href|src)\s*=\s*(?:"(.*?)"|'(.*?)'|(.*?)[\s>])"#)?;
    let (line_break, tag) =
        (pattern(r"<br\s*/?>|</(p|div|li|tr|h[1-6])\s*>")?, pattern(r"</?[a-z!].*?>")?);

    let flowed = unseen.replace_all(body, "").replace(['\r', '\n', '\t'], " ");
    let text = decode(&tag.replace_all(&line_break.replace_all(&flowed, "\n"), ""));
    let lines: Vec<_> = text
        .lines()
        .map(|line| line.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
        .collect();
    Some(Rendering {
        text: lines.join("\n").trim().to_owned(),
        links: link
            .captures_iter(body)
            .filter_map(|found| Some(decode(found.iter().skip(1).flatten().next()?.as_str())))
            .collect(),
        may_hide_text: unseen.is_match(body) || hiding.is_match(body),
    })
}

fn decode(text: &str) -> String {
    let entities = [
        ("&nbsp;", " "),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    entities
        .iter()
        .fold(text.to_owned(), |text, (entity, character)| text.replace(entity, character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_told_from_its_markup() {
        let body = "<style>p{}</style><p>Olá &amp;\n  bye</p><A HREF='https://other.example/?a&amp;b'>bank.example</a><i style=\"display: none\">x</i>";
        let links = ["https://other.example/?a&b".to_owned()].into();
        assert_eq!(
            render(body),
            Some(Rendering {
                text: "Olá & bye\nbank.examplex".into(), links, may_hide_text: true
            })
        );
        assert_eq!(render("if a < b, write to <ops@example.com>"), None);
    }
}
