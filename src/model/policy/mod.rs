//! Policy: a table with one row for each type of action, read in a fixed order.

mod canonical;
mod condition;
mod file;
mod routing;
mod row_check;
mod ruling;
pub mod schema;
mod vocabulary;

use std::collections::{BTreeMap, BTreeSet};

use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::DecodePublicKey as _;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::canonical::Canonical;
use self::condition::{Condition, Test};
pub use self::file::file_schema;
use self::file::{File, Mode, Rules};
pub use self::ruling::{Case, Precedent, Ruling, Verdict};
use super::Invalid;
use super::action::Action;
use super::checks::{self, Check, Evidence, Subjects};
use super::digest::Digest;
use super::edit::Editable;
use super::kind::Kind;
use super::proposal::Source;
use super::time::Period;
use crate::analysis::shell;

const DEFAULT_BUDGET: Period = Period::minutes(10);

/// The default has no rows, so every action is reviewed.
#[derive(Debug, Default)]
pub struct Policy {
    file: File,
    /// Of the file's text; `None` when there is no file.
    digest: Option<Digest>,
    attesters: BTreeMap<String, VerifyingKey>,
    unlisted: Rules,
}

/// What policy fixes for a proposal when it arrives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    pub class: String,
    pub kind: Kind,
    /// Whether policy names the type.
    pub registered: bool,
    /// A template for the one-line effect.
    pub effect: Option<String>,
    pub rollback: Option<String>,
    pub budget: Period,
    pub expires_in: Period,
    pub grant_lasts: Period,
    pub report_within: Period,
}

/// What today's policy adds to a card and its edit form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guidance {
    pub schema: Option<Value>,
    pub editable: Editable,
    pub max_targets: Option<usize>,
    pub inside_domains: Vec<String>,
}

impl Policy {
    /// `read_key` gives the text of a key file that the policy names.
    pub fn parse(
        text: &str,
        read_key: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Self, Invalid> {
        // A failed save leaves this, and would silently lift every `forbidden`.
        if text.is_empty() {
            return Err(Invalid(
                "the file is empty; restore it, or delete it to have every action reviewed".into(),
            ));
        }
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let file: Option<File> =
            serde_saphyr::from_str_with_options(text, options).map_err(|error| {
                let problem = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                Invalid(
                    problem
                        .replace("sequence start", "a list such as [a, b]")
                        .replace("mapping start", "names with values"),
                )
            })?;
        let file = file.unwrap_or_default();
        let mut attesters = BTreeMap::new();
        for (name, path) in &file.attesters {
            let key = read_key(path).and_then(|pem| {
                VerifyingKey::from_public_key_pem(pem.trim_start_matches('\u{feff}').trim()).map_err(|_| {
                    format!("{path} is not an Ed25519 public key in PEM form; make one with `openssl pkey -in PRIVATE.pem -pubout`")
                })
            });
            attesters.insert(
                name.clone(),
                key.map_err(|problem| Invalid(format!("attesters.{name}: {problem}")))?,
            );
        }
        routing::check_groups(&file).map_err(Invalid)?;
        for (name, rules) in &file.actions {
            row_check::check_row(name, rules)
                .and_then(|()| routing::check_row(&file, rules))
                .map_err(|problem| Invalid(format!("actions.{name}: {problem}")))?;
        }
        Ok(Self {
            file,
            digest: Some(Digest::of(&[text.as_bytes()])),
            attesters,
            unlisted: Rules::default(),
        })
    }

    /// A type's own row, or else the longest that ends in `.*` and covers it. A type in the wrong
    /// letter case is refused, but it is stored too, so its row's secrets apply.
    fn row(&self, action_type: &str) -> Option<(&String, &Rules)> {
        let rows = || self.file.actions.iter();
        let covers = |name: &str| {
            let start = name.strip_suffix('*');
            start.is_some_and(|start| {
                action_type.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
            })
        };
        (self.file.actions.get_key_value(action_type))
            .or_else(|| rows().find(|(name, _)| name.eq_ignore_ascii_case(action_type)))
            .or_else(|| rows().filter(|(name, _)| covers(name)).max_by_key(|(name, _)| name.len()))
    }

    fn rules(&self, action_type: &str) -> &Rules {
        self.row(action_type).map_or(&self.unlisted, |(_, rules)| rules)
    }

    /// The strictest row whose `commands` list the text. To be refused, it is enough to resemble one.
    pub fn type_of_command(&self, script: &str) -> &str {
        let plain = shell::literal(script);
        let analysis = std::cell::LazyCell::new(|| shell::script(script, false));
        let is_in = |rules: &Rules| {
            let mut commands = plain.iter().flatten().chain(&analysis.commands);
            commands
                .any(|argv| rules.commands.iter().flatten().any(|pattern| pattern.resembles(argv)))
        };
        // A refused command could be hiding in what was not read.
        let is_doubtful = self.refuses_some_commands() && analysis.gave_up;
        let listing = self.file.actions.iter().filter(|(_, rules)| match rules.mode {
            Mode::Auto | Mode::ApproveAtCommit => {
                !is_doubtful
                    && plain
                        .as_ref()
                        .is_some_and(|commands| commands.iter().all(|argv| rules.lists(argv)))
            }
            Mode::HumanOnly | Mode::Forbidden => rules.refuses_commands() && is_in(rules),
        });
        listing
            .max_by_key(|(_, rules)| rules.mode as u8)
            .map_or(Kind::Shell.name(), |(name, _)| name)
    }

    fn refuses_some_commands(&self) -> bool {
        self.file.actions.values().any(Rules::refuses_commands)
    }

    pub fn terms(&self, action_type: &str) -> Terms {
        let rules = self.rules(action_type);
        Terms {
            class: rules.class.clone().unwrap_or_else(|| action_type.to_owned()),
            kind: self.kind(action_type),
            registered: self.row(action_type).is_some(),
            effect: rules.effect.clone(),
            rollback: rules.rollback.clone(),
            budget: rules.budget.unwrap_or(DEFAULT_BUDGET),
            expires_in: rules.expires_in.unwrap_or(Period::minutes(30)),
            grant_lasts: rules.grant_lasts.unwrap_or(Period::minutes(5)),
            report_within: rules.report_within.unwrap_or(Period::minutes(60)),
        }
    }

    pub fn digest(&self) -> Option<Digest> {
        self.digest
    }

    /// The shortest budget among the class's types.
    pub fn budget_of_class(&self, class: &str) -> Period {
        let of_class = self
            .file
            .actions
            .iter()
            .filter(|(name, rules)| rules.class.as_ref().unwrap_or(name) == class);
        of_class
            .map(|(_, rules)| rules.budget.unwrap_or(DEFAULT_BUDGET))
            .min()
            .unwrap_or(DEFAULT_BUDGET)
    }

    fn kind(&self, action_type: &str) -> Kind {
        self.rules(action_type).card.unwrap_or_else(|| Kind::of_type(action_type))
    }

    pub fn guidance(&self, action_type: &str, source: &Source) -> Guidance {
        let rules = self.rules(action_type);
        let editable = rules
            .editable
            .as_ref()
            .map(|list| list.iter().map(|p| p.0.clone()).collect::<Vec<_>>());
        Guidance {
            schema: rules.schema.as_ref().map(|schema| schema.json.clone()),
            editable: Editable::new(
                source.card.unwrap_or(self.kind(action_type)),
                &source.editable,
                editable.as_deref(),
            ),
            max_targets: rules.max_targets,
            inside_domains: self.inside_domains(action_type),
        }
    }

    pub fn inside_domains(&self, action_type: &str) -> Vec<String> {
        let mut inside = BTreeSet::new();
        for condition in self.rules(action_type).conditions() {
            if let Condition::Field { test: Test::OutsideDomains(domains), .. } = condition {
                inside.extend(domains.iter().cloned());
            }
        }
        inside.into_iter().collect()
    }

    pub fn assess(
        &self,
        action_type: &str,
        evidence: &[Evidence],
        subjects: Subjects,
    ) -> Vec<Check> {
        checks::assess(evidence, &self.rules(action_type).checks, &self.attesters, subjects)
    }

    /// The row whose `auto_limit` applies, how far back it looks, and what this action would add to its sum.
    pub fn auto_use(&self, action: &Action) -> Option<(&str, Period, f64)> {
        let (row, rules) = self.row(action.type_name())?;
        let limit = rules.auto_limit.as_ref()?;
        let amount =
            limit.sum.as_ref().and_then(|sum| action.params().pointer(&sum.field.0)?.as_f64());
        Some((row, limit.per, amount.unwrap_or(0.0)))
    }
}

#[cfg(test)]
mod tests;
