//! The answers that every card gives, whatever its action does.

use super::clock::{Clock, brief};
use super::document::{Document, Role, Text, Tone};
use super::text::{count, name};
use super::values::{inline, path, transition};
use crate::model::action::{Action, RecoveryMode, id_text};
use crate::model::clip;
use crate::model::detail::Detail;
use crate::model::digest::Digest;
use crate::model::kind::Kind;
use crate::model::policy::Verdict;
use crate::model::proposal::{Proposal, Relation, Source, State, Status};

const CLAIM: &str = " (agent's claim)";
const IDS_ON_ONE_LINE: usize = 5;

/// What has become of a proposal that is no longer pending.
pub fn standing(body: &mut Document, detail: &Detail, clock: &Clock) {
    let proposal = &detail.proposal;
    if proposal.state == State::Pending {
        return;
    }
    body.label("Status").field(Text::new(Tone::Strong, proposal.story()));
    let times = [
        ("proposed", Some(proposal.created_at)),
        ("opened", proposal.opened_at),
        ("decided", proposal.decided_at),
        ("finished", proposal.executed_at),
        ("lapses", proposal.lapses_at),
    ];
    let times: Vec<_> = times
        .into_iter()
        .filter_map(|(step, time)| Some(format!("{step} {}", clock.time(time?))))
        .collect();
    body.field(Text::new(Tone::Quiet, times.join(" · ")));
    super::vault::emergency(body, proposal, clock);
    if let Some(note) = &detail.note {
        body.label("Note").field(Text::from(note).quiet(" (private)"));
    }
}

pub fn answers(body: &mut Document, detail: &Detail, clock: &Clock) {
    let Detail { proposal, action, .. } = detail;
    edits(body, detail);
    target(body, detail);
    batch(body, action);
    body.label("Only if");
    for (key, value) in action.preconditions() {
        // A file's hash that the gate took is nothing for a person to compare.
        let hash = value.as_str().and_then(|text| text.parse::<Digest>().ok());
        let hash = hash.filter(|_| key.starts_with("file:") && proposal.was_measured());
        let value = hash.map_or_else(|| inline(Some(value)), |hash| hash.short().into());
        body.field(Text::from(format!("{} is still ", name(key))).then(value));
    }
    if action.preconditions().next().is_none() {
        body.field(Text::new(Tone::Quiet, "(no preconditions)"));
    }
    recovery(body, detail);
    super::checks::summary(body, &detail.checks);
    asker(body, proposal);
    super::team::answers(body, detail, clock);
    if let Some(earlier) = &proposal.earlier {
        let text = match earlier.relation {
            Relation::Replaces => {
                format!("replaces {}, which was {} under the same key", earlier.id, earlier.story)
            }
            Relation::Repeats => format!("repeats {}: {}", earlier.id, earlier.story),
            Relation::Revises => {
                format!("follows {} in the same run: {}", earlier.id, earlier.story)
            }
            Relation::Recovers => format!("undoes {}", earlier.id),
            Relation::Follows => {
                format!("its key was last used by {}: {}", earlier.id, earlier.story)
            }
        };
        body.label("Earlier")
            .field(Text::new(if earlier.overruled { Tone::Warning } else { Tone::Plain }, text));
    }
    if let (Some(ticket), Some(brief)) = (&proposal.ticket, &detail.brief) {
        super::backend::answers(body, proposal, ticket, brief, clock);
    } else if let Some(expiry) = proposal.expires_at.filter(|_| proposal.state == State::Pending) {
        body.label("If ignored").field(format!("expires {}; nothing runs", clock.time(expiry)));
        let runner = match &proposal.source {
            _ if proposal.terms.kind == Kind::Run => "the server opens the run",
            Source { gate, .. } if gate == Source::VAULT => {
                "the server, if its vault is unlocked, sends exactly this"
            }
            _ if proposal.token.is_some() => "its proposer is trusted to run this",
            Source { call: Some(_), .. } => "the hook lets the agent run this",
            Source { executes: true, .. } => "the gate runs exactly this",
            _ => "the agent is trusted to run this",
        };
        body.label("If approved")
            .field(format!("{runner}, once, within {}", brief(proposal.terms.grant_lasts)));
        if let Some(brief) = &detail.brief {
            body.label("Limits");
            brief.limits.iter().for_each(|limit| body.field(limit));
        }
    }
}

/// What a tool server says of its own tool.
pub fn server_claims(body: &mut Document, detail: &Detail) {
    if let Some(brief) = detail.brief.as_ref().filter(|brief| !brief.claims.is_empty()) {
        body.label("Server says").field(Text::new(Tone::Quiet, "(unverified)"));
        body.block(Role::Prose, &brief.claims.join("\n"), "");
    }
}

/// What came of each target of a batch, the worst first.
pub fn results(body: &mut Document, detail: &Detail) {
    if detail.results.is_empty() {
        return;
    }
    body.heading(Text::new(Tone::Heading, "Results"));
    for (status, tone) in [
        (Status::Failed, Tone::Danger),
        (Status::Unknown, Tone::Warning),
        (Status::Committed, Tone::Plain),
    ] {
        for result in detail.results.iter().filter(|result| result.status == status) {
            let words =
                result.detail.as_deref().map(|words| format!("  {}", super::text::quoted(words)));
            body.push(
                Role::Item,
                Text::new(tone, format!("{status:<10} "))
                    .then(inline(Some(&result.id)))
                    .quiet(words.unwrap_or_default()),
            );
        }
    }
}

/// What differs from the previous revision, or from the proposal that this one replaced.
fn edits(body: &mut Document, detail: &Detail) {
    const MOST: usize = 4;
    let Some(previous) = &detail.previous else { return };
    match detail.proposal.superseded.last() {
        Some(edit) => body.label("Edited").field(format!(
            "by {}, from {}",
            edit.edited_by,
            edit.digest.short()
        )),
        None => body
            .label("Differs")
            .field(format!("from the proposal it replaced, {}", previous.digest().short())),
    }
    let changes = crate::model::edit::differences(previous.json(), detail.action.json());
    for change in changes.iter().take(MOST) {
        let place = path(change.pointer.strip_prefix("/params").unwrap_or(&change.pointer));
        let values = transition(change.old.as_ref(), change.new.as_ref());
        let values = if values.string.len() > 160 {
            Text::new(Tone::Quiet, "changed; see the changes view")
        } else {
            values
        };
        body.field(Text::from(format!("{place}  ")).then(values));
    }
    if changes.len() > MOST {
        body.field(Text::new(
            Tone::Quiet,
            format!("and {} more in the changes view", changes.len() - MOST),
        ));
    }
}

fn target(body: &mut Document, Detail { proposal, action, .. }: &Detail) {
    let mut parts: Vec<_> = [action.environment(), action.system()]
        .into_iter()
        .flatten()
        .map(|part| name(part).into_owned())
        .collect();
    match action.ids() {
        ids if ids.len() > IDS_ON_ONE_LINE => {
            parts.push(format!("{}, all listed below", count(ids.len(), "target")))
        }
        ids => parts.extend(ids.iter().map(|id| name(&id_text(id)).into_owned())),
    }
    body.label("Target").field(match parts.is_empty() {
        true => Text::new(Tone::Quiet, "(not given)"),
        false if proposal.source.measured_target && !proposal.was_measured() => {
            Text::from(parts.join(" · ")).quiet(" (from the proposer's gate)")
        }
        false if proposal.source.measured_target && proposal.ticket.is_none() => {
            Text::from(parts.join(" · ")).quiet(" (measured by the gate)")
        }
        false => Text::from(parts.join(" · ")).quiet(on_whose_word(proposal)),
    });
}

fn on_whose_word(proposal: &Proposal) -> String {
    proposal
        .ticket
        .as_ref()
        .map_or(CLAIM.to_owned(), |ticket| format!(" (from {})", ticket.product))
}

pub fn all_targets(body: &mut Document, action: &Action) {
    if action.ids().len() > IDS_ON_ONE_LINE {
        body.heading(Text::new(Tone::Heading, count(action.ids().len(), "target")));
        action.ids().iter().for_each(|id| body.push(Role::Item, inline(Some(id))));
    }
}

fn batch(body: &mut Document, action: &Action) {
    let batch = &action.json()["batch"];
    if !batch.is_object() {
        return;
    }
    body.label("Batch").field(match (batch["atomic"].as_bool(), batch["max_errors"].as_u64()) {
        (Some(true), _) => Text::from("atomic: all of it or none"),
        (_, Some(errors)) => Text::new(Tone::Warning, "not atomic").plain(format!(
            ": tolerates {}; what was done stays done",
            count(errors as usize, "error")
        )),
        (_, None) => Text::new(Tone::Warning, "not atomic").plain(", with no error threshold"),
    });
}

pub fn recovery(body: &mut Document, Detail { proposal, action, .. }: &Detail) {
    body.label("Recovery");
    if let Some(rollback) = &proposal.terms.rollback {
        body.field(Text::from(rollback).quiet(" (policy)"));
    }
    let how = |how: Option<&str>| {
        how.map(|how| format!(": {}", super::text::quoted(how))).unwrap_or_default()
    };
    match action.recovery() {
        Some((mode, words)) if proposal.source.executes && proposal.was_measured() => body.field(
            Text::from(mode.name())
                .plain(words.map(|words| format!(": {words}")).unwrap_or_default())
                .quiet(" (gate)"),
        ),
        Some((RecoveryMode::None, words)) => {
            body.field(Text::new(Tone::Warning, "none").plain(how(words)).quiet(CLAIM))
        }
        Some((mode, words)) => body.field(Text::from(format!("{mode}{}", how(words))).quiet(CLAIM)),
        None if proposal.terms.rollback.is_none() => {
            body.field(Text::new(Tone::Warning, "none").quiet(" (not given)"))
        }
        None => {}
    }
}

fn asker(body: &mut Document, proposal: &Proposal) {
    let origin = &proposal.origin;
    let parts = [
        ("", &origin.agent),
        ("for ", &origin.requester),
        ("model ", &origin.model),
        ("run ", &origin.run),
    ];
    let parts: Vec<_> = parts
        .iter()
        .filter_map(|(role, who)| Some(format!("{role}{}", name(&clip(who.as_ref()?, 256)))))
        .collect();
    let gate = format!("through `{}`", proposal.source.gate);
    body.label("Asked by");
    if let Some(token) = &proposal.token {
        body.field(
            Text::new(Tone::Strong, token)
                .quiet(" (proven by its token)")
                .plain(format!(" {gate}")),
        );
    }
    let claimed = match parts.is_empty() {
        true if proposal.token.is_some() => Text::default(),
        false if proposal.token.is_some() => Text::from(parts.join(", ")).quiet(CLAIM),
        true => Text::from(format!("an unnamed agent, {gate}")),
        false if proposal.ticket.is_some() => {
            Text::from(parts.join(", ")).quiet(on_whose_word(proposal))
        }
        false => Text::from(parts.join(", ")).quiet(CLAIM).plain(format!(" {gate}")),
    };
    if !claimed.string.is_empty() {
        body.field(claimed);
    }
    let ruling = &proposal.ruling;
    let version = ruling
        .policy_version
        .as_ref()
        .map(|version| format!(" (policy {version}, {})", ruling.rule));
    let because = match (&proposal.ticket, ruling.verdict) {
        (Some(ticket), Verdict::Auto | Verdict::Refuse) if proposal.presented_at.is_some() => {
            format!("{} asks for a person's decision; {}", ticket.backend, ruling.because)
        }
        _ => ruling.because.clone(),
    };
    body.label("Because").field(Text::from(because).quiet(version.unwrap_or_default()));
}
