//! Shell text that means the same to every shell, and holds nothing but plain commands.

/// The argument lists of commands joined by `&&`, `||`, `|`, `;` or a new line. `None` if the text
/// has anything else, such as a redirection, assignment, expansion, comment or escape.
pub fn literal(script: &str) -> Option<Vec<Vec<String>>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::<String>::new(), None::<String>);
    let mut characters = script.trim_matches([' ', '\t', '\n']).chars().chain(['\n']).peekable();
    while let Some(c) = characters.next() {
        match c {
            ' ' | '\t' => words.extend(word.take()),
            '&' | '|' | ';' | '\n' => {
                let is_doubled = "&|".contains(c) && characters.next_if_eq(&c).is_some();
                words.extend(word.take());
                if (c == '&' && !is_doubled) || words.first()?.contains('=') {
                    return None;
                }
                commands.push(std::mem::take(&mut words));
            }
            '\'' | '"' => loop {
                let word = word.get_or_insert_default();
                match characters.next()? {
                    inner if inner == c => break,
                    '$' | '`' | '\\' | '!' if c == '"' => return None,
                    inner if inner.is_control() => return None,
                    inner => word.push(inner),
                }
            },
            // These expand at the start of a word or of an assigned value.
            '~' | '='
                if word
                    .as_ref()
                    .is_none_or(|word| word.is_empty() || word.ends_with(['=', ':'])) =>
            {
                return None;
            }
            _ if c.is_alphanumeric() || "/._-@:+,%=~".contains(c) => {
                word.get_or_insert_default().push(c)
            }
            _ => return None,
        }
    }
    Some(commands)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::literal;

    #[test]
    fn only_plain_commands_are_read() {
        assert_eq!(
            literal("git log HEAD~1 | grep 'a b' && echo \"\"\n").unwrap(),
            [vec!["git", "log", "HEAD~1"], vec!["grep", "a b"], vec!["echo", ""]]
        );
        for script in [
            "",
            "ls > x",
            "ls < x",
            "ls 2>&1",
            "A=1 ls",
            "ls $X",
            "ls \"$X\"",
            "ls `x`",
            "ls *",
            "ls ~",
            "ls {a,b}",
            "ls & rm x",
            "ls |& x",
            "ls # x",
            "(ls)",
            "ls \\-R",
            "ls 'open",
            "ls &&",
            "ls;; ls",
            "ls =x",
            "ls a=~",
            "ls\rrm",
        ] {
            assert_eq!(literal(script), None, "{script:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn what_it_reads_the_full_grammar_reads_alike(script in "[ab '\"|&;$=~>\\\\-]{1,10}") {
            if let Some(commands) = literal(&script) {
                let analysis = super::super::script(&script, false);
                prop_assert!(analysis.written.is_empty());
                if let [only] = commands.as_slice() {
                    prop_assert_eq!(shlex::split(&script), Some(only.clone()));
                }
            }
        }
    }
}
