//! Turns a proposal into a card: plain data that says what an action does, facts before claims.

pub mod backend;
mod checks;
pub mod clock;
mod context;
mod diff;
pub mod document;
mod effect;
#[cfg(test)]
pub mod fixture;
pub mod highlight;
mod kinds;
pub mod latency;
pub mod layout;
pub mod plain;
pub mod spoken;
pub mod team;
pub mod text;
pub mod timeline;
pub mod values;
pub mod vault;
pub mod views;
mod words;

use std::collections::BTreeSet;

use serde_json::Value;

use self::clock::Clock;
use self::document::{Document, Role, Text, Tone};
use self::kinds::Facts;
use self::text::{count, name};
use self::values::{Tree, is_brief};
use crate::model::action::{Action, id_text};
use crate::model::clip;
use crate::model::detail::Detail;
use crate::model::kind::Kind;
use crate::model::mirrored::Ticket;
use crate::model::policy::{Policy, Terms};
use crate::model::proposal::{Headline, State};

const DANGER: &str = "Danger";
const WARNING: &str = "Warning";
const BLOCKED: &str = "Blocked";
const LONGEST_EFFECT: usize = 200;

/// Strings hold raw agent text: draw them through [`layout`] or [`text::visible`].
#[derive(Debug, Clone, PartialEq)]
pub struct Card {
    pub effect: String,
    /// What the action destroys or cannot take back.
    pub dangers: Vec<String>,
    /// What could mislead, or was not understood.
    pub warnings: Vec<String>,
    pub body: Document,
}

/// What a list shows of an action.
pub fn headline(
    action: &Action,
    terms: &Terms,
    ticket: Option<&Ticket>,
    policy: &Policy,
) -> Headline {
    let (reading, mut facts) = (kinds::read(action, terms.kind), Facts::default());
    reading.facts(&policy.inside_domains(action.type_name()), &mut facts);
    Headline {
        effect: effect(action, terms, ticket, || reading.effect()),
        dangerous: !facts.dangers.is_empty(),
        system: action.system().map(str::to_owned),
        environment: action.environment().map(str::to_owned),
    }
}

/// Environment, system and targets, as a decision reads them back.
pub fn place(action: &Action) -> Text {
    let mut place = Text::default();
    if let Some(environment) = action.environment() {
        place = place.with(Tone::Warning, name(environment).to_ascii_uppercase()).plain("  ");
    }
    let ids = match action.ids() {
        [] => None,
        [id] => Some(name(&clip(&id_text(id), 200)).into_owned()),
        ids => Some(count(ids.len(), "target")),
    };
    let names: Vec<_> =
        action.system().map(|system| name(system).into_owned()).into_iter().chain(ids).collect();
    if names.is_empty() && place.string.is_empty() {
        place.quiet("no target given")
    } else {
        place.plain(names.join(" · "))
    }
}

fn effect(
    action: &Action,
    terms: &Terms,
    ticket: Option<&Ticket>,
    by_kind: impl FnOnce() -> String,
) -> String {
    let by_policy = terms.effect.as_ref().map(|template| effect::fill(template, action.params()));
    let effect = by_policy.or_else(|| ticket?.title.clone()).unwrap_or_else(by_kind);
    clip(&effect, LONGEST_EFFECT)
}

impl Card {
    pub fn new(detail: &Detail, clock: &Clock) -> Self {
        let Detail { proposal, action, .. } = detail;
        if let Some(at) = proposal.purged_at {
            let mut body = Document::default();
            context::standing(&mut body, detail, clock);
            body.label("Erased").field(format!(
                "its contents were purged at {}; its timeline remains",
                clock.time(at)
            ));
            return Self {
                effect: proposal.headline.effect.clone(),
                dangers: Vec::new(),
                warnings: Vec::new(),
                body,
            };
        }
        let reading = kinds::read(action, proposal.terms.kind);
        let mut facts = Facts::default();
        reading.facts(&detail.guidance.inside_domains, &mut facts);
        if !proposal.was_measured() {
            reading.doubts(&mut facts);
        }
        detail.brief.iter().for_each(|brief| backend::facts(brief, &mut facts));
        facts.warnings.extend(hidden_character_warning(action.json()));
        if !proposal.terms.registered && proposal.terms.kind == Kind::General {
            facts.warn(format!(
                "Unregistered type: policy does not describe {}, so its effect is not analysed",
                action.type_name()
            ));
        }
        let (dangers, warnings) = (unique(facts.dangers), unique(facts.warnings));

        let mut body = Document::default();
        context::standing(&mut body, detail, clock);
        if proposal.state == State::Pending {
            blockers(&mut body, detail);
        }
        for (label, tone, facts) in
            [(DANGER, Tone::Danger, &dangers), (WARNING, Tone::Warning, &warnings)]
        {
            body.label(label);
            facts.iter().for_each(|fact| body.field(Text::new(tone, fact)));
        }
        body.blank();

        reading.summary(detail, &mut body);
        let others = Others::new(detail, reading.kind());
        others.summary(&mut body);
        body.blank();
        context::answers(&mut body, detail, clock);
        context::results(&mut body, detail);
        others.details(&mut body);
        reading.details(detail, &mut body);
        context::all_targets(&mut body, action);
        checks::details(&mut body, &detail.checks);

        body.blank();
        context::server_claims(&mut body, detail);
        body.label("Agent says").field(Text::new(
            Tone::Quiet,
            if detail.rationale.is_some() { "(unverified)" } else { "(nothing)" },
        ));
        if let Some(rationale) = &detail.rationale {
            body.block(Role::Prose, rationale, "");
        }
        Self {
            effect: effect(action, &proposal.terms, proposal.ticket.as_ref(), || reading.effect()),
            dangers,
            warnings,
            body,
        }
    }
}

fn blockers(body: &mut Document, detail: &Detail) {
    let strong = |text: String| Text::new(Tone::Strong, text);
    body.label(BLOCKED);
    match (detail.cannot_approve(), detail.cannot_reject()) {
        (Some(why), None) => {
            body.field(strong(format!("Cannot be approved: {why}")).quiet(". It can be rejected."))
        }
        (Some(why), Some(same)) if why == same => {
            body.field(strong(format!("Cannot be decided here: {why}")))
        }
        (approve, reject) => {
            for (act, why) in [("approved", approve), ("rejected", reject)] {
                why.inspect(|why| body.field(strong(format!("Cannot be {act}: {why}"))));
            }
        }
    }
}

/// The params that the kind's own card does not show. For the general card, that is all of them.
struct Others<'a> {
    detail: &'a Detail,
    kind: Kind,
    count: usize,
    brief: bool,
}

impl<'a> Others<'a> {
    fn new(detail: &'a Detail, kind: Kind) -> Self {
        let params = detail.action.params().as_object().into_iter().flatten();
        let others: Vec<_> =
            params.filter(|(key, _)| !kind.knows(key)).map(|(_, value)| value).collect();
        let brief = if kind == Kind::General {
            is_brief(detail.action.params())
        } else {
            others.len() <= 6 && others.iter().all(|value| is_brief(value))
        };
        Self { detail, kind, count: others.len(), brief }
    }

    fn summary(&self, body: &mut Document) {
        let lines =
            body.label(if self.kind == Kind::General { "Changes" } else { "Also" }).lines().len();
        if self.brief {
            self.write(body, Role::Field);
        } else {
            body.field(format!("{}, in full below", count(self.count, "param")));
        }
        if self.kind == Kind::General && body.lines().len() == lines {
            body.field(Text::new(Tone::Quiet, "(no params)"));
        }
        let defaults = self.detail.proposal.defaulted.iter().filter(|pointer| {
            crate::model::json::pointer_steps(pointer)
                .next()
                .is_some_and(|param| self.kind.knows(&param))
        });
        body.label("Defaulted");
        defaults.for_each(|pointer| {
            body.field(Text::from(values::path(pointer)).quiet(" (filled in by policy)"))
        });
    }

    fn details(&self, body: &mut Document) {
        if !self.brief {
            body.heading(Text::new(Tone::Heading, "Params"));
            self.write(body, Role::Item);
        }
    }

    fn write(&self, body: &mut Document, role: Role) {
        let tree = Tree {
            role,
            defaulted: &self.detail.proposal.defaulted,
            schema: self.detail.guidance.schema.as_ref(),
        };
        tree.write(body, self.detail.action.params(), |key| !self.kind.knows(key));
    }
}

fn hidden_character_warning(action: &Value) -> Option<String> {
    let (mut total, mut kinds) = (0, BTreeSet::new());
    crate::model::json::any_node(action, &mut |node| {
        let keys =
            node.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
        for c in node.as_str().into_iter().chain(keys).flat_map(text::hidden_characters) {
            total += 1;
            kinds.insert(c);
        }
        false
    });
    let names: Vec<_> = kinds.iter().take(4).map(|c| text::escape(*c)).collect();
    (total > 0).then(|| {
        format!(
            "Holds {}, shown here as escapes such as {}",
            count(total, "invisible character"),
            names.join(" ")
        )
    })
}

fn unique(mut facts: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    facts.retain(|fact| seen.insert(fact.clone()));
    facts
}

#[cfg(test)]
pub mod tests;
