//! The layout of `policy.yaml`. Unknown keys are errors: a misspelt rule must not be ignored.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::condition::{Condition, Pointer};
use super::schema::Schema;
use crate::model::kind::Kind;
use crate::model::team::Hours;
use crate::model::time::Period;
use crate::model::{Invalid, keywords};

keywords! {
    /// From the mildest to the strictest.
    #[derive(Default)]
    Mode {
        Auto = "auto",
        #[default]
        ApproveAtCommit = "approve_at_commit",
        HumanOnly = "human_only",
        Forbidden = "forbidden",
    }
}

keywords! {
    #[derive(Default)]
    UnknownTypes {
        #[default]
        Review = "review",
        Forbidden = "forbidden",
    }
}

keywords! {
    #[derive(Default)]
    Clock {
        #[default]
        Wall = "wall",
        WorkingHours = "working_hours",
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "policy.yaml")]
pub struct File {
    pub version: Option<String>,
    pub unknown_types: UnknownTypes,
    pub attesters: BTreeMap<String, String>,
    pub actions: BTreeMap<String, Rules>,
    pub groups: BTreeMap<String, Group>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub members: Vec<String>,
    pub hours: Option<Hours>,
}

/// One row of the table.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub mode: Mode,
    pub class: Option<String>,
    #[serde(deserialize_with = "not_blank")]
    pub card: Option<Kind>,
    pub effect: Option<String>,
    #[schemars(with = "Option<serde_json::Value>")]
    #[serde(deserialize_with = "not_blank")]
    pub schema: Option<Schema>,
    pub require: Vec<String>,
    #[serde(deserialize_with = "not_blank")]
    pub editable: Option<Vec<Pointer>>,
    #[serde(deserialize_with = "not_blank")]
    pub commands: Option<Vec<CommandPattern>>,
    #[serde(deserialize_with = "not_blank")]
    pub max_targets: Option<usize>,
    pub refuse_if: Vec<Condition>,
    pub second_reviewer_if: Vec<Condition>,
    pub review_if: Vec<Condition>,
    pub checks: Vec<String>,
    #[serde(deserialize_with = "not_blank")]
    pub auto_limit: Option<AutoLimit>,
    pub rollback: Option<String>,
    pub budget: Option<Period>,
    pub expires_in: Option<Period>,
    pub grant_lasts: Option<Period>,
    pub report_within: Option<Period>,
    // Routing and working hours mean something only on a team server.
    pub clock: Clock,
    pub owners: Vec<String>,
    pub owners_by_system: BTreeMap<String, Vec<String>>,
    pub escalate_to: Vec<String>,
    /// People, and never groups: emergency access is individual.
    pub break_glass: Vec<String>,
}

/// A limit whose value was left out, or commented out, must not pass for no limit.
fn not_blank<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let blank = || de::Error::custom("this key has no value; give it one, or remove the key");
    Option::deserialize(input)?.map(Some).ok_or_else(blank)
}

pub fn file_schema() -> schemars::Schema {
    schemars::schema_for!(File)
}

impl Rules {
    pub fn refuses_commands(&self) -> bool {
        self.commands.is_some() && matches!(self.mode, Mode::Forbidden | Mode::HumanOnly)
    }

    pub fn lists(&self, argv: &[String]) -> bool {
        self.commands.iter().flatten().any(|pattern| pattern.matches(argv))
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        [&self.refuse_if, &self.second_reviewer_if, &self.review_if].into_iter().flatten()
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AutoLimit {
    #[serde(default, deserialize_with = "not_blank")]
    pub count: Option<u64>,
    #[serde(default, deserialize_with = "not_blank")]
    pub sum: Option<SumLimit>,
    pub per: Period,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SumLimit {
    pub field: Pointer,
    pub max: f64,
}

/// The words of a command. `*` stands for one word that is not an option, `...` for any number of
/// those, and `[-a|-b]` for any number of the words listed.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Words")]
pub struct CommandPattern(Vec<String>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a command, as one string or a list of strings")]
enum Words {
    Line(String),
    List(Vec<String>),
}

impl TryFrom<Words> for CommandPattern {
    type Error = Invalid;

    fn try_from(words: Words) -> Result<Self, Invalid> {
        let words = match words {
            Words::Line(line) => shlex::split(&line).unwrap_or_default(),
            Words::List(words) => words,
        };
        match words.first().map(String::as_str) {
            Some(program) if !["*", "..."].contains(&program) && !program.starts_with('[') => {
                Ok(Self(words))
            }
            _ => {
                Err(Invalid("a command starts with a program's name and closes its quotes".into()))
            }
        }
    }
}

impl CommandPattern {
    /// The same program by any path, with the pattern's own words in order among any others.
    pub fn resembles(&self, argv: &[String]) -> bool {
        let program = |words: &[String]| Some(words.first()?.rsplit('/').next()?.to_owned());
        let mut fixed = self
            .0
            .iter()
            .skip(1)
            .filter(|word| !["*", "..."].contains(&word.as_str()) && !word.starts_with('['));
        let mut arguments = argv.iter().skip(1);
        program(&self.0) == program(argv)
            && fixed.all(|word| arguments.any(|argument| argument == word))
    }

    fn matches(&self, mut argv: &[String]) -> bool {
        let is_operand = |arg: &String| !arg.starts_with('-');
        for word in &self.0 {
            let choices = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            let taken = match (word.as_str(), choices, argv.first()) {
                (_, Some(choices), _) => argv
                    .iter()
                    .take_while(|arg| choices.split('|').any(|choice| choice == *arg))
                    .count(),
                ("...", ..) => argv.iter().take_while(|arg| is_operand(arg)).count(),
                ("*", _, Some(arg)) if is_operand(arg) => 1,
                (_, _, Some(arg)) if arg == word => 1,
                _ => return false,
            };
            argv = &argv[taken..];
        }
        argv.is_empty()
    }
}
