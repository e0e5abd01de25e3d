//! Policy: a table with one row for each type of action, read in a fixed order.

mod condition;
mod file;
mod routing;
mod ruling;
pub mod schema;
mod vocabulary;

use std::collections::BTreeMap;

use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::DecodePublicKey as _;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::condition::{Condition, Test};
pub use self::file::file_schema;
use self::file::{File, Mode, Rules};
pub use self::ruling::{Case, Precedent, Ruling, Verdict};
use super::Invalid;
use super::action::{self, Action};
use super::checks::{self, Check, Evidence, Subjects};
use super::digest::Digest;
use super::edit::{Editable, FieldError};
use super::kind::Kind;
use super::proposal::Source;
use super::secrets::{self, MaskKey};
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

/// An action as it is stored and digested.
#[derive(Debug)]
pub struct Canonical {
    pub action: Action,
    pub defaulted: Vec<String>,
    /// What the schema said before masking; afterwards a secret can no longer be validated.
    pub violation: Option<FieldError>,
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
                Invalid(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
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
            check_row(name, rules)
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
        let any = std::cell::LazyCell::new(|| shell::script(script, false).commands);
        let listing = self.file.actions.iter().filter(|(_, rules)| match rules.mode {
            Mode::Auto | Mode::ApproveAtCommit => {
                plain.as_ref().is_some_and(|commands| commands.iter().all(|argv| rules.lists(argv)))
            }
            Mode::HumanOnly | Mode::Forbidden => rules
                .commands
                .iter()
                .flatten()
                .any(|pattern| any.iter().any(|argv| pattern.resembles(argv))),
        });
        listing
            .max_by_key(|(_, rules)| rules.mode as u8)
            .map_or(Kind::Shell.name(), |(name, _)| name)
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

        let mut inside_domains = Vec::new();
        for condition in rules.conditions() {
            if let Condition::Field { test: Test::OutsideDomains(domains), .. } = condition {
                inside_domains.extend(domains.iter().cloned());
            }
        }
        inside_domains.sort();
        inside_domains.dedup();
        Guidance {
            schema: rules.schema.as_ref().map(|schema| schema.json.clone()),
            editable: Editable::new(
                source.card.unwrap_or(self.kind(action_type)),
                &source.editable,
                editable.as_deref(),
            ),
            max_targets: rules.max_targets,
            inside_domains,
        }
    }

    /// Fills in defaults and masks secrets. Entry and redeem both come through here.
    pub fn canonical(&self, action: Action, key: &MaskKey) -> Result<Canonical, Invalid> {
        self.store_as(action, key, false)
    }

    /// As [`Policy::canonical`] with no defaults filled in, since the backend would not use them.
    pub fn canonical_mirrored(&self, action: Action, key: &MaskKey) -> Result<Canonical, Invalid> {
        self.store_as(action, key, true)
    }

    fn store_as(
        &self,
        action: Action,
        key: &MaskKey,
        mirrored: bool,
    ) -> Result<Canonical, Invalid> {
        if secrets::holds_mask(action.json()) {
            return Err(Invalid(format!(
                "the key {} is reserved for masked secrets; send the real value",
                secrets::MASK
            )));
        }
        let (rules, kind) = (self.rules(action.type_name()), self.kind(action.type_name()));
        if kind == Kind::Records {
            action::check_target_count(
                "action.params.records",
                kind.target_count(action.params()),
            )?;
        }
        let mut json = action.into_json();
        let params = &mut json["params"];
        let schema = rules.schema.as_ref();
        let defaulted = schema
            .filter(|_| !mirrored)
            .map(|schema| schema.fill_defaults(params, &rules.require))
            .unwrap_or_default();
        let violation = schema.and_then(|schema| schema.check(params).err());
        secrets::mask_params(params, kind, schema.map(|schema| &schema.json), key);
        if let Some(Value::Object(plan)) =
            params.get_mut("plan").filter(|_| mirrored && kind == Kind::Terraform)
        {
            // A service can hold secrets here that the plan does not mark. Masking has read them first.
            for part in ["variables", "prior_state", "planned_values", "configuration"] {
                plan.remove(part);
            }
        }
        Ok(Canonical { action: json.try_into()?, defaulted, violation })
    }

    /// The first param of an edited action that the schema refuses, or that is now a bare secret.
    pub fn check_edit(
        &self,
        action: &Action,
        key: &MaskKey,
        mirrored: bool,
    ) -> Result<(), FieldError> {
        let schema = self.rules(action.type_name()).schema.as_ref();
        let mut masked = action.params().clone();
        secrets::mask_params(
            &mut masked,
            self.kind(action.type_name()),
            schema.map(|schema| &schema.json),
            key,
        );
        if let Some(change) = super::edit::differences(action.params(), &masked).first() {
            return Err(FieldError::new(
                &change.pointer,
                "is a secret, so it cannot be set by an edit",
            ));
        }
        let Some(schema) = schema else { return Ok(()) };
        if let Some(pointer) = schema.fill_defaults(&mut masked, &[]).first().filter(|_| !mirrored)
        {
            return Err(FieldError::new(pointer, "has a default, so it must be given a value"));
        }
        schema.check(action.params())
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

fn check_row(name: &str, rules: &Rules) -> Result<(), String> {
    let built_in = Kind::of_type(name);
    let kind = rules.card.unwrap_or(built_in);
    if !action::is_type_name(name.strip_suffix(".*").unwrap_or(name)) {
        return Err(
            "a type is 1 to 128 ASCII letters, digits and . _ - : /, and may end in .*".into()
        );
    }
    if name.ends_with('*') && rules.card.is_some() {
        return Err(
            "a row that ends in .* covers types with different params; remove `card`".into()
        );
    }
    if built_in != Kind::General && kind != built_in {
        return Err("a built-in type keeps its own card; remove `card`".into());
    }
    if rules.commands.is_some() && kind != Kind::Shell {
        return Err("`commands` needs `card: shell.exec`".into());
    }
    if rules.auto_limit.as_ref().is_some_and(|limit| limit.count.is_none() && limit.sum.is_none()) {
        return Err("`auto_limit` needs `count` or `sum`".into());
    }
    if rules
        .auto_limit
        .as_ref()
        .and_then(|limit| limit.sum.as_ref())
        .is_some_and(|sum| !sum.max.is_finite())
    {
        return Err("`auto_limit.sum.max` must be a finite number".into());
    }
    if let Some(schema) =
        rules.schema.as_ref().filter(|schema| schema.json["additionalProperties"] == false)
    {
        let tested = rules.conditions().filter_map(Condition::pointer);
        let mut pointers =
            rules.editable.iter().flatten().chain(tested).map(|pointer| pointer.0.as_str());
        let is_allowed = |pointer: &str| {
            pointer
                .split('/')
                .nth(1)
                .is_some_and(|param| schema::at(&schema.json, &format!("/{param}")).is_some())
        };
        if let Some(pointer) = pointers.find(|pointer| !is_allowed(pointer)) {
            return Err(format!(
                "{pointer} is not a param that the schema allows; mend its spelling"
            ));
        }
    }
    let is_secret = |param: &&&str| {
        let property = rules
            .schema
            .as_ref()
            .and_then(|schema| Some((&schema.json, schema.json["properties"].get(**param)?)));
        property.is_some_and(|(root, property)| schema::is_write_only(root, &[property]))
    };
    match kind.executed_params().iter().find(is_secret) {
        Some(param) => {
            Err(format!("{param} is what runs, so a reviewer must see it; remove `writeOnly`"))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
