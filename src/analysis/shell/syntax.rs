//! Walks a script's syntax tree, finding its commands, redirections and substitutions.

use std::ops::ControlFlow;
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::words::Word;
use super::{Analyser, Input};
use crate::analysis::{LONGEST_ANALYSED, Weight, clip};

/// A node still to be read, with what its surroundings give it.
struct Visit<'t> {
    node: Node<'t>,
    input: Input,
    /// Arguments written after a redirection, which the grammar hangs on the redirection.
    more: Vec<Word>,
    substitutions: usize,
}

impl Analyser {
    pub(super) fn script(&mut self, text: &str, input: &Input) {
        let Some(tree) = self.parse(text) else {
            return self.give_up("a script too long or too tangled to read");
        };
        if tree.root_node().has_error() {
            self.not_analysed("some of the shell syntax, so the rest may be misread");
        }
        // The shell joins the halves; the grammar takes them for two words.
        let splits_word = |at: usize| {
            ![text[..at].chars().next_back(), text[at + 2..].chars().next()]
                .iter()
                .any(|c| c.is_none_or(char::is_whitespace))
        };
        if text.match_indices("\\\n").any(|(at, _)| splits_word(at)) {
            self.not_analysed("a word that is split across lines");
        }
        // A stack, not recursion: a long `a && b && …` is as deep as it is long.
        let mut stack = vec![Visit {
            node: tree.root_node(),
            input: input.clone(),
            more: Vec::new(),
            substitutions: 0,
        }];
        while let Some(visit) = stack.pop() {
            let first_child = stack.len();
            self.visit(visit, text, &mut stack);
            stack[first_child..].reverse();
        }
    }

    fn parse(&mut self, text: &str) -> Option<Tree> {
        self.bytes_left =
            self.bytes_left.checked_sub(text.len()).filter(|_| text.len() <= LONGEST_ANALYSED)?;
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let deadline = self.deadline;
        let mut in_time = |_: &_| {
            if Instant::now() < deadline {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let mut read = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
        parser.parse_with_options(
            &mut read,
            None,
            Some(ParseOptions::new().progress_callback(&mut in_time)),
        )
    }

    fn visit<'t>(
        &mut self,
        Visit { node, mut input, mut more, mut substitutions }: Visit<'t>,
        text: &str,
        stack: &mut Vec<Visit<'t>>,
    ) {
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        for redirect in children.iter().filter(|child| child.kind().ends_with("_redirect")) {
            read_redirect(*redirect, text, &mut input, &mut more);
        }
        match node.kind() {
            "command" => {
                let mut words: Vec<_> = ["name", "argument"]
                    .iter()
                    .flat_map(|field| fields(node, field))
                    .map(|part| word(part, text))
                    .collect();
                words.append(&mut more);
                self.command(&words, &input);
            }
            "file_redirect" => self.redirect(node, &children, text),
            "command_substitution" | "process_substitution" if substitutions == Self::DEEPEST => {
                return self.not_analysed("substitutions nested too deeply");
            }
            "command_substitution" | "process_substitution" => {
                (substitutions, input) = (substitutions + 1, Input::Inherited);
                self.say(
                    Weight::Warning,
                    format!(
                        "Substitutes {}, whose result is known only when it runs",
                        clip(source(node, text), 80)
                    ),
                );
                if source(node, text).starts_with(">(") {
                    input = Input::Pipe;
                }
            }
            "function_definition" => {
                let name = fields(node, "name").first().map_or("", |name| source(*name, text));
                self.say(
                    Weight::Warning,
                    format!("Defines {}, which changes what that name runs", clip(name, 80)),
                );
            }
            "variable_assignment" => {
                let name = fields(node, "name").first().map_or("", |name| source(*name, text));
                self.assignment(name);
            }
            // The grammar leaves these as plain text, and the shell runs them.
            "heredoc_redirect" if has_live_backquote(&children, text) => {
                self.not_analysed("backquotes in a here-document")
            }
            "word" | "regex" | "extglob_pattern"
                if ["`", "$("]
                    .iter()
                    .any(|opening| source(node, text).replace("\\`", "").contains(opening)) =>
            {
                self.not_analysed(format!("a substitution in {}", clip(source(node, text), 80)));
            }
            _ => {}
        }
        let receives_more = children
            .iter()
            .rposition(|child| child.is_named() && !child.kind().ends_with("_redirect"));
        let mut piped = false;
        for (index, child) in children.iter().enumerate() {
            if child.is_named() {
                let more = if Some(index) == receives_more {
                    std::mem::take(&mut more)
                } else {
                    Vec::new()
                };
                stack.push(Visit {
                    node: *child,
                    input: if piped { Input::Pipe } else { input.clone() },
                    more,
                    substitutions,
                });
            }
            piped |= node.kind() == "pipeline" && matches!(child.kind(), "|" | "|&");
        }
    }

    fn redirect(&mut self, node: Node, children: &[Node], text: &str) {
        let operator =
            children.iter().find(|child| !child.is_named()).map_or("", |operator| operator.kind());
        let Some(target) = fields(node, "destination")
            .into_iter()
            .next()
            .filter(|target| target.kind() != "process_substitution")
        else {
            return;
        };
        let target = word(target, text);
        let shown = clip(&target.shown, 120);
        let is_descriptor = operator.ends_with('&')
            && target.value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if operator != "<" && !is_descriptor && self.place.is_none() {
            self.analysis.written.push(target.value.clone());
        }
        match (operator, target.value.as_str()) {
            _ if is_descriptor => {}
            (_, "/dev/stdout" | "/dev/stderr" | "/dev/tty") => {}
            (_, path) if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") => {
                self.say(Weight::Danger, format!("Opens a network connection: {shown}"))
            }
            ("<", _) => self.say(Weight::Note, format!("Reads {shown}")),
            (_, "/dev/null") => self.say(Weight::Note, "Discards some of its output"),
            (">>" | "&>>", _) => self.say(Weight::Warning, format!("Appends to {shown}")),
            _ => self.say(Weight::Danger, format!("Overwrites {shown}")),
        }
    }
}

/// Takes what a redirection gives its command: standard input, and any arguments written after it.
fn read_redirect(node: Node, text: &str, input: &mut Input, more: &mut Vec<Word>) {
    let children: Vec<_> = node.children(&mut node.walk()).collect();
    let destinations = fields(node, "destination");
    more.extend(
        destinations
            .iter()
            .skip(1)
            .chain(&fields(node, "argument"))
            .map(|extra| word(*extra, text)),
    );
    match node.kind() {
        "heredoc_redirect" => {
            let body = children.iter().find(|child| child.kind() == "heredoc_body");
            *input = Input::Text(body.map_or("", |body| source(*body, text)).into());
        }
        "herestring_redirect" => {
            *input = Input::Text(
                children.last().map(|last| word(*last, text).value).unwrap_or_default().into(),
            )
        }
        _ if children.iter().any(|child| child.kind() == "<") => {
            *input = match destinations.first() {
                Some(file) if file.kind() != "process_substitution" => {
                    Input::File(word(*file, text))
                }
                _ => Input::Pipe,
            };
        }
        _ => {}
    }
}

fn has_live_backquote(children: &[Node], text: &str) -> bool {
    let part = |kind: &str| {
        children.iter().find(|child| child.kind() == kind).map_or("", |child| source(*child, text))
    };
    part("heredoc_body").contains('`') && !part("heredoc_start").contains(['\'', '"', '\\'])
}

fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn source<'a>(node: Node, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

fn word(node: Node, text: &str) -> Word {
    let shown = source(node, text);
    let mut word = Word { value: String::new(), shown: shown.to_owned(), expands: false };
    let (mut quote, mut characters) = (None, shown.chars().peekable());
    while let Some(c) = characters.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '\\') => word.value.extend(characters.next()),
            (Some('"'), '\\') => {
                word.value.push(characters.next_if(|next| "$`\"\\".contains(*next)).unwrap_or('\\'))
            }
            _ => {
                word.expands |= (quote != Some('\'') && "$`".contains(c))
                    || (quote.is_none() && "*?{(".contains(c));
                word.value.push(c);
            }
        }
    }
    word
}
