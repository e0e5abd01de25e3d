//! Reads a row of the table, top to bottom. The first match wins.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Policy;
use super::condition::Condition;
use super::file::{AutoLimit, Mode, Rules, UnknownTypes};
use crate::analysis::shell;
use crate::model::action::Action;
use crate::model::checks::Check;
use crate::model::digest::Digest;
use crate::model::edit::FieldError;
use crate::model::keywords;
use crate::model::kind::{self, Kind};
use crate::model::time::Time;

keywords! {
    Verdict {
        Refuse = "refuse",
        SecondReviewer = "second_reviewer",
        Review = "review",
        Auto = "auto",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The key that matched, such as `review_if[0]`.
    pub rule: String,
    /// Completes "because …".
    pub because: String,
    pub policy_version: Option<String>,
    pub policy_digest: Option<Digest>,
}

/// What the queue remembers that bears on a ruling.
#[derive(Debug, Clone, Copy, Default)]
pub struct Precedent {
    /// A person has approved this type for this proposer.
    pub approved_before: bool,
    /// A reviewer rejected or edited this very action.
    pub overruled: bool,
    /// Automatic approvals of this type within the limit's window, by any proposer.
    pub auto_count: u64,
    pub auto_sum: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Case<'a> {
    pub action: &'a Action,
    /// From [`Canonical`](super::Canonical), at entry.
    pub violation: Option<&'a FieldError>,
    /// The gate will run `argv` as a command, whatever type the proposer picked.
    pub runs_argv: bool,
    pub edited: bool,
    pub checks: &'a [Check],
    pub precedent: Precedent,
    pub now: Time,
}

/// The key that matched, and why.
type Match = (String, String);

fn matched(rule: &str, because: impl Into<String>) -> Option<Match> {
    Some((rule.to_owned(), because.into()))
}

impl Policy {
    pub fn rule(&self, case: &Case) -> Ruling {
        let rules = self.rules(case.action.type_name());
        let with = |verdict| move |found| (verdict, found);
        let (verdict, (rule, because)) = (self.refusal(rules, case).map(with(Verdict::Refuse)))
            .or_else(|| {
                first_match("second_reviewer_if", &rules.second_reviewer_if, case)
                    .map(with(Verdict::SecondReviewer))
            })
            .or_else(|| self.review(rules, case).map(with(Verdict::Review)))
            .unwrap_or_else(|| {
                (Verdict::Auto, ("mode".into(), "policy lets this type run by itself".into()))
            });
        Ruling {
            verdict,
            rule,
            because,
            policy_version: self.file.version.clone(),
            policy_digest: self.digest,
        }
    }

    /// A row that refuses commands does so under any type, so that no edit or other gate gets round it.
    fn forbidding_row(&self, action: &Action) -> Option<&str> {
        let (name, params) = (action.type_name(), action.params());
        let is_command = self.kind(name) == Kind::Shell || name == crate::model::vault::Work::SSH;
        if !is_command || !self.refuses_some_commands() {
            return None;
        }
        let argv = || shlex::try_join(kind::strings(&params["argv"])).ok();
        let row =
            self.type_of_command(&params["command"].as_str().map(str::to_owned).or_else(argv)?);
        self.rules(row).refuses_commands().then_some(row)
    }

    fn refusal(&self, rules: &Rules, case: &Case) -> Option<Match> {
        let (action, name) = (case.action, case.action.type_name());
        let kind = self.kind(name);
        if !self.file.actions.contains_key(name) {
            let mut known = self
                .file
                .actions
                .keys()
                .map(String::as_str)
                .chain(Kind::ALL.iter().map(|kind| kind.name()));
            if let Some(twin) =
                known.find(|known| *known != name && known.eq_ignore_ascii_case(name))
            {
                return matched(
                    "type",
                    format!("{name} differs from {twin} only in letter case; use {twin}"),
                );
            }
            if self.file.unknown_types == UnknownTypes::Forbidden && self.row(name).is_none() {
                return matched(
                    "unknown_types",
                    format!("policy does not name {name}, and forbids such types"),
                );
            }
        }
        match rules.mode {
            Mode::Forbidden => return matched("mode", format!("{name} is forbidden")),
            Mode::HumanOnly => {
                return matched("mode", format!("{name} is for a person to do, not an agent"));
            }
            Mode::Auto | Mode::ApproveAtCommit => {}
        }
        if let Some(because) = command_refusal(rules, kind, case) {
            return matched("commands", because);
        }
        if let Some(row) = self.forbidding_row(action) {
            return matched("commands", format!("the command resembles one that {row} refuses"));
        }
        if let Err(problem) = kind.check(action.params()) {
            return matched("params", problem.0);
        }
        let violation = case
            .violation
            .cloned()
            .or_else(|| rules.schema.as_ref()?.check_again(action.params()).err());
        if let Some(FieldError { pointer, problem }) = violation {
            return matched(
                "schema",
                format!("params{} does not fit the schema: {problem}", pointer.replace('/', ".")),
            );
        }
        if let Some(missing) = rules.require.iter().find(|name| !is_given(action, name)) {
            return matched(
                "require",
                format!("{missing} is required, and is not in params, preconditions or target"),
            );
        }
        if let Some(limit) = rules.max_targets {
            let count = action.ids().len().max(kind.target_count(action.params()));
            if count > limit {
                return matched(
                    "max_targets",
                    format!("{count} targets are more than the {limit} allowed"),
                );
            }
        }
        first_match("refuse_if", &rules.refuse_if, case)
    }

    fn review(&self, rules: &Rules, case: &Case) -> Option<Match> {
        let name = case.action.type_name();
        let unmet_check = || {
            let check = case.checks.iter().find(|check| check.blocks_approval())?;
            matched(
                "checks",
                format!("it arrived before its required check {} had passed", check.name),
            )
        };
        let over_limit = || matched("auto_limit", limit_reached(rules.auto_limit.as_ref()?, case)?);
        let mode = || match rules.mode {
            Mode::Auto if case.edited => {
                matched("edited", "an edited action always needs a decision")
            }
            Mode::Auto if case.precedent.overruled => {
                matched("overruled", "a reviewer rejected or changed this same action before")
            }
            Mode::Auto => None,
            _ if self.row(name).is_some() => {
                matched("mode", format!("policy has a person review every {name}"))
            }
            _ if self.digest.is_none() => {
                matched("default", "with no policy file, every action is reviewed")
            }
            _ => matched("unknown_types", format!("policy does not name {name}")),
        };
        first_match("review_if", &rules.review_if, case)
            .or_else(unmet_check)
            .or_else(over_limit)
            .or_else(mode)
    }
}

fn first_match(list: &str, conditions: &[Condition], case: &Case) -> Option<Match> {
    conditions.iter().enumerate().find_map(|(index, condition)| {
        let because =
            condition.matches(case.action.params(), case.precedent.approved_before, case.now)?;
        matched(&format!("{list}[{index}]"), because)
    })
}

/// A proposer must not get a command past review by giving it a milder type.
fn command_refusal(rules: &Rules, kind: Kind, case: &Case) -> Option<String> {
    let name = case.action.type_name();
    let params = case.action.params();
    let commands = || match params["command"].as_str() {
        Some(script) => shell::literal(script),
        None => Some(vec![kind::strings(&params["argv"]).map(str::to_owned).collect()]),
    };
    match &rules.commands {
        Some(_)
            if commands().is_some_and(|commands| commands.iter().all(|argv| rules.lists(argv))) =>
        {
            None
        }
        Some(_) => Some(format!("the command is not in the `commands` list of {name}")),
        None if case.runs_argv && (kind != Kind::Shell || name != Kind::Shell.name()) => {
            Some(format!(
                "{name} cannot run a command unless policy gives it `card: shell.exec` and a `commands` list"
            ))
        }
        None => None,
    }
}

/// Null and the empty string or list do not satisfy `require`.
fn is_given(action: &Action, name: &str) -> bool {
    ["params", "preconditions", "target"].iter().any(|part| match &action.json()[part][name] {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(list) => !list.is_empty(),
        _ => true,
    })
}

fn limit_reached(limit: &AutoLimit, case: &Case) -> Option<String> {
    let AutoLimit { count, sum, per } = limit;
    if let Some(count) = count.filter(|count| case.precedent.auto_count >= *count) {
        return Some(format!("the limit of {count} automatic approvals in {per} is used up"));
    }
    let (sum, max) = sum.as_ref().map(|sum| (&sum.field.0, sum.max))?;
    // A negative amount would make room under the limit.
    match case.action.params().pointer(sum).and_then(Value::as_f64).filter(|amount| *amount >= 0.0)
    {
        None => Some(format!(
            "{} is not an amount that can count towards the automatic limit",
            &sum[1..]
        )),
        Some(amount) => (case.precedent.auto_sum + amount > max)
            .then(|| format!("{} would pass the automatic limit of {max} in {per}", &sum[1..])),
    }
}
