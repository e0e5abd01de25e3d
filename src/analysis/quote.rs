//! An argument list as the one shell line that means the same.

pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut words = words.into_iter();
    // Bare, a first word such as `a=b` would be an assignment.
    let program =
        words.next().map(|first| if first.contains('=') { in_quotes(first) } else { word(first) });
    program.into_iter().chain(words.map(word)).collect::<Vec<_>>().join(" ")
}

/// Quoted only if a shell would otherwise read it differently.
pub fn word(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "/._-@:+,%=".contains(c);
    if !word.is_empty() && word.chars().all(plain) { word.to_owned() } else { in_quotes(word) }
}

fn in_quotes(word: &str) -> String {
    if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) {
        return format!("\"{word}\"");
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The words of a typed line. No shell will see them, so syntax that only a shell would act on
/// is refused rather than passed on as a surprising argument.
pub fn split(line: &str) -> Result<Vec<String>, String> {
    let (mut quote, mut characters) = (None, line.chars());
    while let Some(c) = characters.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(c),
            (None | Some('"'), '$' | '`')
            | (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '*' | '?' | '~' | '#') => {
                return Err(format!(
                    "no shell runs this, so {c} would be plain text; put it in single quotes if you mean that"
                ));
            }
            _ => {}
        }
    }
    shlex::split(line)
        .filter(|words| !words.is_empty())
        .ok_or_else(|| "needs a program, and every quote closed".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    #[test]
    fn unquoted_shell_syntax_is_refused() {
        for line in ["rm *.log", "ls | wc", "echo \"$HOME\"", "rm x # y", "echo 'open", " "] {
            assert!(super::split(line).is_err(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn splitting_gives_the_words_back(words in prop::collection::vec("[a-c =#'\"$\\\\\n*é]{0,5}", 1..5)) {
            prop_assert_eq!(super::split(&super::join(words.iter().map(String::as_str))), Ok(words));
        }
    }
}
