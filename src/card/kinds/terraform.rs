//! `terraform.apply`: a saved plan. Its secrets were masked before it was stored.

use serde_json::Value;

use super::{Facts, Reading, place};
use crate::analysis::listed;
use crate::analysis::plan::{self, Attribute, Resource, Step};
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, grouped, name};
use crate::card::values::{self, Tree, inline};
use crate::model::action::{Action, items};
use crate::model::detail::Detail;
use crate::model::kind::Kind;
use crate::model::secrets::is_mask;

pub struct Terraform<'a> {
    action: &'a Action,
    plan: &'a Value,
    resources: Vec<Resource<'a>>,
}

impl<'a> Terraform<'a> {
    pub fn new(action: &'a Action) -> Self {
        let plan = &action.params()["plan"];
        Self { action, plan, resources: plan::resources(&plan["resource_changes"]) }
    }

    /// Whether finding no changes really means that there are none.
    fn is_understood(&self) -> bool {
        let changes = &self.plan["resource_changes"];
        self.plan["format_version"].as_str().is_some_and(|version| version.starts_with("1."))
            && (changes.is_array()
                || (changes.is_null() && self.plan.get("planned_values").is_some()))
    }

    /// Such as `destroy 2`, for each kind of change that occurs.
    fn tallies(&self) -> Vec<(String, Tone)> {
        let tally = |test: &dyn Fn(&Resource) -> bool| {
            self.resources.iter().filter(|resource| test(resource)).count()
        };
        let of = |step| tally(&|resource| resource.step == step);
        let tallies = [
            ("do something unknown to", of(Step::Unknown), Tone::Danger),
            ("destroy", of(Step::Delete), Tone::Danger),
            ("replace", tally(&|resource| resource.step.replaces()), Tone::Danger),
            ("forget", of(Step::Forget), Tone::Warning),
            ("update", of(Step::Update), Tone::Plain),
            ("create", of(Step::Create), Tone::Plain),
            ("import", tally(&|resource| resource.import().is_some()), Tone::Plain),
            ("move", tally(&|resource| resource.moved_from().is_some()), Tone::Plain),
            ("read", of(Step::Read), Tone::Plain),
        ];
        tallies
            .into_iter()
            .filter(|(_, number, _)| *number > 0)
            .map(|(verb, number, tone)| (format!("{verb} {}", grouped(number)), tone))
            .collect()
    }

    fn outputs(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.plan["output_changes"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, change)| Step::of(change) != Step::Nothing)
    }
}

impl Reading for Terraform<'_> {
    fn kind(&self) -> Kind {
        Kind::Terraform
    }

    fn effect(&self) -> String {
        let place = place("to", self.action);
        let tallies: Vec<_> = self.tallies().into_iter().map(|(tally, _)| tally).collect();
        match tallies.is_empty() {
            _ if !self.is_understood() => format!("Apply a plan that was not analysed{place}"),
            true => format!("Apply a plan that changes no resource{place}"),
            false => format!("Apply a plan{place}: {}", tallies.join(", ")),
        }
    }

    fn facts(&self, _: &[String], facts: &mut Facts) {
        if !self.is_understood() {
            facts.danger("Not analysed: this is not a plan in format 1.x from `show -json`");
        }
        if self.plan["errored"] == true {
            facts.danger("Planning failed, so this plan is incomplete and cannot be applied");
        } else if self.plan["complete"] == false {
            facts.warn("The plan is partial: it leaves out changes, as -target does");
        }
        for resource in &self.resources {
            let (address, why) = (
                address(resource),
                reason(resource).map(|why| format!(", because {why}")).unwrap_or_default(),
            );
            match resource.step {
                Step::Unknown => facts.danger(format!(
                    "Does something not analysed to {address}: {}",
                    inline(resource.json["change"].get("actions")).string
                )),
                Step::Delete => facts.danger(format!("Destroys {address}{why}")),
                Step::DeleteThenCreate => {
                    facts.danger(format!("Replaces {address}, destroying it first{why}"))
                }
                Step::CreateThenDelete => {
                    facts.danger(format!("Replaces {address}, creating the new one first{why}"))
                }
                Step::CreateAndForget => {
                    facts.danger(format!("Replaces {address}, leaving the old one unmanaged{why}"))
                }
                Step::Forget => {
                    facts.warn(format!("Forgets {address}: it stays, and is no longer managed"))
                }
                Step::Update | Step::Create | Step::Read | Step::Nothing => {}
            }
        }
        for provisioner in plan::provisioners(self.plan, &self.resources) {
            let script = ["command", "inline", "script", "scripts"]
                .iter()
                .find_map(|key| provisioner.expressions.get(key));
            let command = match script.map(|script| script.get("constant_value")) {
                Some(Some(text)) => format!(": {}", inline(Some(text)).string),
                Some(None) => ", with a command that is known only when it runs".to_owned(),
                None => String::new(),
            };
            facts.danger(format!(
                "May run a {} provisioner of {}{command}",
                name(provisioner.kind),
                plain_address(provisioner.resource)
            ));
        }
        let failed_checks = items(&self.plan["checks"])
            .iter()
            .filter(|check| check["status"] == "fail" || check["status"] == "error")
            .count();
        let extras = [
            (
                items(&self.plan["resource_drift"]).len(),
                "resource",
                "changed outside this configuration (drift), listed below",
            ),
            (
                items(&self.plan["deferred_changes"]).len(),
                "deferred change",
                "not analysed; see the raw view",
            ),
            (
                items(&self.plan["action_invocations"]).len(),
                "action invocation",
                "not analysed; see the raw view",
            ),
            (failed_checks, "check", "of the plan's own failed; see the raw view"),
        ];
        for (number, noun, words) in extras.into_iter().filter(|(number, ..)| *number > 0) {
            facts.warn(format!("{} {words}", count(number, noun)));
        }
    }

    fn summary(&self, _: &Detail, body: &mut Document) {
        let tallies = self
            .tallies()
            .into_iter()
            .map(|(tally, tone)| Text::new(tone, tally))
            .reduce(|all, next| all.plain(", ").then(next));
        let unchanged = self.resources.iter().filter(|resource| !resource.does_anything()).count();
        body.label("Resources").field(
            tallies
                .unwrap_or_else(|| "no changes found".into())
                .quiet(format!(" ({} unchanged)", grouped(unchanged))),
        );
        if self.outputs().next().is_some() {
            body.label("Outputs").field(listed(self.outputs().map(|(output, _)| name(output))));
        }
        // OpenTofu has no `complete` flag, so its -target plans look whole.
        let scope = if self.plan.get("complete").is_none() {
            "; it does not say whether -target was used"
        } else {
            ""
        };
        body.label("Plan").field(
            Text::from("made by version ")
                .then(inline(self.plan.get("terraform_version")))
                .quiet(scope),
        );
    }

    fn details(&self, _: &Detail, body: &mut Document) {
        self.resources
            .iter()
            .filter(|resource| resource.does_anything())
            .for_each(|resource| write_resource(body, resource, ""));
        plan::resources(&self.plan["resource_drift"])
            .iter()
            .for_each(|resource| write_resource(body, resource, "drift, already happened: "));
        if self.outputs().next().is_some() {
            body.heading(Text::new(Tone::Heading, "Outputs"));
            self.outputs()
                .for_each(|(output, change)| write_attributes(body, change, Some(output), &[]));
        }
        if !self.is_understood() {
            body.heading(Text::new(Tone::Warning, "Not analysed"));
            Tree::plain(Role::Item).write(body, self.plan, |_| true);
        }
    }
}

/// Addresses hold quotes of their own, so they are quoted only if they could pass for a sentence.
fn plain_address(address: &str) -> String {
    if address.contains(' ') { name(address).into_owned() } else { address.to_owned() }
}

fn address(resource: &Resource) -> String {
    let deposed =
        resource.json["deposed"].as_str().map(|key| format!(" (its deposed object {})", name(key)));
    plain_address(resource.address) + &deposed.unwrap_or_default()
}

fn dotted(path: &[String]) -> String {
    path.iter().map(|step| name(step)).collect::<Vec<_>>().join(".")
}

fn reason(resource: &Resource) -> Option<String> {
    let forced = resource.forced_by();
    if !forced.is_empty() {
        return Some(format!(
            "{} cannot change in place",
            listed(forced.iter().map(|path| dotted(path)))
        ));
    }
    Some(match resource.json["action_reason"].as_str()? {
        "replace_by_request" => "-replace asked for it".into(),
        "replace_because_tainted" => "it is tainted".into(),
        "replace_by_triggers" => "replace_triggered_by fired".into(),
        "replace_because_cannot_update" => "it cannot change in place".into(),
        "delete_because_no_resource_config" => "it is no longer in the configuration".into(),
        "delete_because_no_module" => "its module is no longer in the configuration".into(),
        "delete_because_count_index" => "count no longer includes it".into(),
        "delete_because_each_key" => "for_each no longer includes it".into(),
        other => format!("of {}", name(other)),
    })
}

fn write_resource(body: &mut Document, resource: &Resource, prefix: &str) {
    let (verb, tone) = match resource.step {
        Step::Unknown => ("NOT ANALYSED", Tone::Danger),
        Step::Delete if !prefix.is_empty() => ("deleted", Tone::Warning),
        Step::Update if !prefix.is_empty() => ("changed", Tone::Warning),
        Step::Delete => ("DESTROY", Tone::Danger),
        Step::DeleteThenCreate | Step::CreateThenDelete | Step::CreateAndForget => {
            ("REPLACE", Tone::Danger)
        }
        Step::Forget => ("forget", Tone::Warning),
        Step::Update => ("update", Tone::Heading),
        Step::Create => ("create", Tone::Good),
        Step::Read => ("read", Tone::Heading),
        Step::Nothing if resource.import().is_some() => ("import", Tone::Heading),
        Step::Nothing => ("move", Tone::Heading),
    };
    body.heading(
        Text::new(tone, format!("{prefix}{verb}"))
            .with(Tone::Heading, format!("  {}", address(resource))),
    );
    if let Some(import) = resource.import() {
        body.push(
            Role::Item,
            Text::new(Tone::Warning, "imported from ")
                .then(inline(import.get("id").or(Some(import)))),
        );
    }
    if let Some(previous) = resource.moved_from() {
        body.push(
            Role::Item,
            Text::new(Tone::Warning, "moved from ").plain(plain_address(previous)),
        );
    }
    // A forgotten object keeps its attributes, though the plan gives it no `after`.
    if resource.step != Step::Forget {
        write_attributes(body, &resource.json["change"], None, &resource.forced_by());
    }
}

fn write_attributes(
    body: &mut Document,
    change: &Value,
    root: Option<&String>,
    forced: &[Vec<String>],
) {
    let forced: std::collections::HashSet<_> = forced.iter().map(Vec::as_slice).collect();
    for Attribute { path, before, after, unknown } in plan::attributes(change, is_mask) {
        let forces = (1..=path.len()).any(|length| forced.contains(&path[..length]));
        let place = Text::from(dotted(&root.into_iter().cloned().chain(path).collect::<Vec<_>>()))
            .with(Tone::Danger, if forces { " (forces replacement)" } else { "" });
        let later = || Text::new(Tone::Quiet, "(known after apply)");
        match (before, after) {
            (None, _) if unknown => body.push(Role::Item, place.plain("  ").then(later())),
            (Some(_), _) if unknown => body.push(
                Role::Item,
                place
                    .plain("  ")
                    .with(Tone::Removed, inline(before).string)
                    .plain(" → ")
                    .then(later()),
            ),
            (None, _) if change["before"].is_null() => {
                body.push(Role::Item, place.plain("  ").with(Tone::Added, inline(after).string))
            }
            (_, None) if change["after"].is_null() => {
                body.push(Role::Item, place.plain("  ").with(Tone::Removed, inline(before).string))
            }
            _ => values::change(body, place, before, after),
        }
    }
}
