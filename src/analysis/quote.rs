//! An argument list as the one shell line that means the same.

/// Quotes only where a shell would otherwise read a word differently.
pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quote = |(index, word): (usize, &str)| {
        let plain =
            |c: char| c.is_alphanumeric() || "/._-@:+,%".contains(c) || (c == '=' && index > 0);
        if !word.is_empty() && word.chars().all(plain) {
            word.to_owned()
        } else if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) {
            format!("\"{word}\"")
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.into_iter().enumerate().map(quote).collect::<Vec<_>>().join(" ")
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
