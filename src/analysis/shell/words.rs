//! A command's words, and the usual way of reading options from them.

use crate::analysis::{listed, quote};

#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    /// Without its quotes. Expansions are left as they were written.
    pub value: String,
    /// As it was written, so it is already quoted.
    pub shown: String,
    /// Part of it is known only when it runs.
    pub expands: bool,
}

impl Word {
    pub fn literal(value: &str) -> Self {
        Self { value: value.to_owned(), shown: quote::word(value), expands: false }
    }

    /// Stands for arguments that another program will supply.
    pub fn supplied(description: &str) -> Self {
        Self { value: description.to_owned(), shown: description.to_owned(), expands: true }
    }

    pub fn is_assignment(&self) -> bool {
        self.value.split_once('=').is_some_and(|(name, _)| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        })
    }
}

pub fn names<'a>(words: impl IntoIterator<Item = &'a Word>) -> String {
    listed(words.into_iter().map(|word| &word.shown))
}

#[derive(Debug, Default)]
pub struct Arguments<'a> {
    /// Each name, such as `-u` or `--user`, and its value if it has one.
    options: Vec<(String, Option<Word>)>,
    pub operands: Vec<&'a Word>,
    /// With [`Arguments::leading`], everything from the first operand on.
    pub rest: &'a [Word],
}

impl<'a> Arguments<'a> {
    /// Options anywhere among the operands. `valued` names those that take a value.
    pub fn mixed(words: &'a [Word], valued: &str) -> Self {
        Self::read(words, valued, false)
    }

    /// Options up to the first operand, as a program that runs another reads them.
    pub fn leading(words: &'a [Word], valued: &str) -> Self {
        Self::read(words, valued, true)
    }

    fn read(mut words: &'a [Word], valued: &str, stop: bool) -> Self {
        let mut arguments = Self::default();
        let takes_value = |name: &str| valued.split(' ').any(|known| known == name);
        while let Some((word, after)) = words.split_first() {
            let text = word.value.as_str();
            let is_option = text.starts_with('-') && text.len() > 1;
            if !is_option && stop {
                break;
            }
            words = after;
            let attached =
                |value: &str| Some(Word { expands: word.expands, ..Word::literal(value) });
            if text == "--" {
                break;
            } else if !is_option {
                arguments.operands.push(word);
            } else if let Some((name, value)) =
                text.split_once('=').filter(|_| text.starts_with("--"))
            {
                arguments.options.push((name.to_owned(), attached(value)));
            } else if text.starts_with("--") {
                arguments.options.push((
                    text.to_owned(),
                    takes_value(text).then(|| words.split_off_first().cloned()).flatten(),
                ));
            } else {
                for (at, letter) in text.char_indices().skip(1) {
                    let (name, tail) = (format!("-{letter}"), &text[at + letter.len_utf8()..]);
                    if takes_value(&name) {
                        arguments.options.push((
                            name,
                            if tail.is_empty() {
                                words.split_off_first().cloned()
                            } else {
                                attached(tail)
                            },
                        ));
                        break;
                    }
                    arguments.options.push((name, None));
                }
            }
        }
        arguments.operands.extend(words);
        arguments.rest = words;
        arguments
    }

    pub fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| names.split(' ').any(|wanted| wanted == name))
    }

    pub fn values(&self, names: &'static str) -> impl Iterator<Item = &Word> {
        let named = self
            .options
            .iter()
            .filter(move |(name, _)| names.split(' ').any(|wanted| wanted == name));
        named.filter_map(|(_, value)| value.as_ref())
    }

    /// The last, if the option is repeated.
    pub fn value(&self, names: &'static str) -> Option<&Word> {
        self.values(names).last()
    }
}
