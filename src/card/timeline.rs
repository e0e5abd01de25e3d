//! One action's whole envelope: who asked for what under which policy, and every step since.

use super::clock::{Clock, exact};
use super::document::{Document, Role, Text, Tone};
use super::text::{name, quoted};
use crate::model::detail::Detail;
use crate::model::history::Happening;
use crate::model::lifecycle::Event;
use crate::model::proposal::{Outcome, Proposal};
use crate::model::time::Time;

pub fn envelope(detail: &Detail, timeline: &[Happening], clock: &Clock) -> Document {
    let (Detail { proposal, action, .. }, mut body) = (detail, Document::default());
    let Proposal { origin, ruling, superseded, .. } = proposal;
    let given =
        |text: Option<String>| text.map_or(Text::new(Tone::Quiet, "(not given)"), Text::from);
    body.label("Status").field(Text::new(Tone::Strong, proposal.story()));
    super::vault::emergency(&mut body, proposal, clock);
    body.label("Actor").field(Text::from(name(&proposal.proposer)).quiet(
        origin.model.as_ref().map(|model| format!(", model {}", name(model))).unwrap_or_default(),
    ));
    body.label("Requester")
        .field(given(origin.requester.as_deref().map(|who| name(who).into_owned())));
    body.label("Target").field(super::place(action));
    body.label("Digests");
    for (digest, revision) in
        superseded.iter().map(|earlier| earlier.digest).chain([proposal.digest]).zip(1..)
    {
        body.field(Text::from(digest.to_string()).quiet(format!(" (revision {revision})")));
    }
    let policy = ruling.policy_digest.map(|digest| {
        format!(
            "version {}, {}",
            ruling.policy_version.as_deref().unwrap_or("not given"),
            digest.short()
        )
    });
    body.label("Policy").field(format!(
        "{}; {}: {}",
        policy.unwrap_or("no file".into()),
        ruling.rule,
        ruling.because
    ));
    body.label("Decision").field(proposal.decision.as_ref().map_or(
        Text::new(Tone::Quiet, "(none)"),
        |decision| {
            format!(
                "{} by {}, for {}",
                match (&proposal.emergency, decision.approved) {
                    (Some(_), _) => "emergency access",
                    (_, true) => "approved",
                    _ => "rejected",
                },
                proposal.deciders().unwrap_or_default(),
                decision.digest.short()
            )
            .into()
        },
    ));
    let spans = [
        ("queue wait", proposal.presented_at, proposal.opened_at),
        ("decision", proposal.opened_at, proposal.decided_at),
        ("execution", proposal.decided_at, proposal.executed_at),
    ];
    let spans = spans
        .into_iter()
        .filter_map(|(what, from, to)| Some(format!("{what} {}", span(from?, to?))));
    body.label("Times").field(
        spans
            .chain([format!("budget {}", super::clock::brief(proposal.terms.budget))])
            .collect::<Vec<_>>()
            .join(" · "),
    );
    let result = timeline.iter().rev().find_map(|happening| match &happening.deed.event {
        Event::Reported { status, outcome } => Some(format!("{status}{}", receipt(outcome))),
        Event::Delivery { status, why } => {
            Some(format!("{}{}", status.words(), after_colon(why.as_deref())))
        }
        _ => None,
    });
    body.label("Receipt").field(given(result));
    super::context::recovery(&mut body, detail);

    body.heading(Text::new(Tone::Heading, "Timeline"));
    for Happening { seq, at, deed } in timeline {
        let when =
            format!("{} +{}", (clock.zone)(*at).format("%F %T"), span(proposal.created_at, *at));
        body.push(
            Role::Item,
            Text::new(Tone::Quiet, format!("{when:<28} "))
                .plain(format!("{} {}", name(&deed.actor), told(&deed.event)))
                .quiet(format!(" (event {seq})")),
        );
    }
    body
}

fn span(from: Time, to: Time) -> String {
    if to < from { "backwards".into() } else { exact((to - from).0 as f64 / 1000.0) }
}

fn after_colon(text: Option<&str>) -> String {
    text.map(|text| format!(": {text}")).unwrap_or_default()
}

fn receipt(Outcome { detail, exit_code, targets, .. }: &Outcome) -> String {
    exit_code.map(|code| format!(", exit code {code}")).unwrap_or_default()
        + &targets.map(|targets| format!(" ({targets})")).unwrap_or_default()
        + &after_colon(detail.as_deref().map(quoted).as_deref())
}

fn told(event: &Event) -> String {
    let words = |text: &Option<String>| after_colon(text.as_deref().map(quoted).as_deref());
    match event {
        Event::Proposed => "proposed it".into(),
        Event::Refused => "refused it".into(),
        Event::Claimed { taken_from: None } => "opened it".into(),
        Event::Claimed { taken_from: Some(holder) } => format!("took it over from {holder}"),
        Event::Released { lapsed: false, .. } => "left it".into(),
        Event::Released { holder, .. } => format!("ended {holder}'s lapsed claim"),
        Event::HandedOver { to } => format!("handed it to {to}"),
        Event::Reminded => "found it unopened at half its budget".into(),
        Event::OverBudget => "found it over budget".into(),
        Event::Voted => "approved it, as the first of two".into(),
        Event::BreakGlass { reason } => format!("used EMERGENCY access: {}", quoted(reason)),
        Event::BreakGlassRefused { why } => format!("was refused emergency access: {why}"),
        Event::RetrospectiveClosed { justified, note } => {
            format!(
                "closed the retrospective: it was {}{}",
                if *justified { "justified" } else { "UNJUSTIFIED" },
                words(note)
            )
        }
        Event::RawOpened => "opened the raw view".into(),
        Event::Edited { from } => format!("edited it, from {}", from.short()),
        Event::CheckAttached => "attached a check result".into(),
        Event::Refreshed => "had news of it from its backend".into(),
        Event::Approved => "approved it".into(),
        Event::Rejected { reason, message } => format!("rejected it ({reason}){}", words(message)),
        Event::Expired { grant } => {
            format!("let {} expire", if *grant { "the unused approval" } else { "it" })
        }
        Event::Withdrawn { why } => format!("withdrew it: {why}"),
        Event::Redeemed => "redeemed it, and began".into(),
        Event::Stale { presented, .. } => {
            format!("tried to run {}, which is not what was approved", presented.short())
        }
        Event::Reported { status, outcome } => format!("reported {status}{}", receipt(outcome)),
        Event::Attempted { status, outcome } => {
            format!("ended an attempt as {status}{}, and went on", receipt(outcome))
        }
        Event::Recovered { by } => format!("undid it, by {by}"),
        Event::Lost { why } => format!("lost track of it: {why}"),
        Event::Delivery { status, why } => {
            format!("recorded the delivery as {}{}", status.words(), after_colon(why.as_deref()))
        }
        Event::ClosedElsewhere { why } => format!("closed it: {why}"),
        Event::SecondLook { agrees, note } => format!(
            "took a second look, and {}{}",
            if *agrees { "agrees" } else { "DISAGREES" },
            words(note)
        ),
        Event::Purged { why, .. } => format!("erased its contents: {}", quoted(why)),
    }
}
