//! What a shell command does, as far as its text shows.

mod literal;
mod programs;
mod syntax;
mod words;
mod wrappers;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

pub use self::literal::literal;
use self::words::Word;
use super::{Finding, LONGEST_ANALYSED, Weight};

#[derive(Debug, Default)]
pub struct Analysis {
    pub findings: Vec<Finding>,
    /// The other machines that it runs commands on, or copies to or from.
    pub hosts: BTreeSet<String>,
    /// The programs that nothing is known about.
    pub unknown: BTreeSet<String>,
    /// The words of each command that runs here, also inside wrappers. Expansions are as written.
    pub commands: Vec<Vec<String>>,
    /// The files that output is redirected to.
    pub written: Vec<String>,
    /// The files that run here: scripts given to an interpreter, and programs named by a path outside the system's folders.
    pub scripts: BTreeSet<String>,
    /// Some text was too long or too tangled to read, so these lists may lack anything.
    pub gave_up: bool,
}

/// `piped` is whether something other than a terminal feeds its standard input.
pub fn script(text: &str, piped: bool) -> Analysis {
    let mut analyser = Analyser::new();
    analyser.script(text, if piped { &Input::Pipe } else { &Input::Inherited });
    analyser.analysis
}

/// A program run directly, with no shell to expand its arguments.
pub fn argv<'a>(argv: impl Iterator<Item = &'a str>, piped: bool) -> Analysis {
    let mut analyser = Analyser::new();
    analyser.command(
        &argv.map(Word::literal).collect::<Vec<_>>(),
        if piped { &Input::Pipe } else { &Input::Inherited },
    );
    analyser.analysis
}

/// Where a command's standard input comes from.
#[derive(Debug, Clone)]
enum Input {
    Inherited,
    Pipe,
    File(Word),
    /// A here-document or here-string.
    Text(std::rc::Rc<str>),
}

struct Analyser {
    analysis: Analysis,
    /// Where the command being read runs, if not here.
    place: Option<String>,
    /// Commands can hold scripts that hold commands. These bound the work that this can cause.
    depth: usize,
    bytes_left: usize,
    deadline: Instant,
}

impl Analyser {
    const DEEPEST: usize = 16;

    fn new() -> Self {
        let deadline = Instant::now() + Duration::from_secs(3);
        Self {
            analysis: Analysis::default(),
            place: None,
            depth: 0,
            bytes_left: 2 * LONGEST_ANALYSED,
            deadline,
        }
    }

    fn say(&mut self, weight: Weight, text: impl Into<String>) {
        let place = self.place.as_ref().map(|place| format!(" (on {place})")).unwrap_or_default();
        self.analysis.findings.push(Finding::new(weight, text.into() + &place));
    }

    fn not_analysed(&mut self, what: impl std::fmt::Display) {
        self.say(Weight::Warning, format!("Not analysed: {what}"));
    }

    fn give_up(&mut self, on: &str) {
        self.analysis.gave_up = true;
        self.not_analysed(on);
    }

    fn runs_file(&mut self, file: &Word) {
        if self.place.is_none() && !file.expands {
            self.analysis.scripts.insert(file.value.clone());
        }
    }

    fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        if self.depth == Self::DEEPEST {
            return self.give_up("commands nested too deeply");
        }
        self.depth += 1;
        work(self);
        self.depth -= 1;
    }

    fn elsewhere(&mut self, place: &str, work: impl FnOnce(&mut Self)) {
        let place = super::clip(place, 80);
        self.say(Weight::Warning, format!("Runs a command on {place}"));
        self.analysis.hosts.insert(place.clone());
        let before = self.place.replace(place);
        work(self);
        self.place = before;
    }
}

#[cfg(test)]
mod tests;
