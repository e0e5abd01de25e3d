//! The gate inside a coding agent: one flow, and a dialect for each agent.
//!
//! Each of these agents runs the tool if its hook is late or unclear. So whatever is not an
//! [`Answer`] must end as exit code 2, which is the caller's job.

mod claude;
mod codex;
mod gemini;

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::tool::{Form, Guard, Tool, Translation};
use super::{ask, host, not_run, off_duty_words};
use crate::model::digest::Digest;
use crate::model::kind::Kind;
use crate::model::mirrored::Brief;
use crate::model::proposal::{Source, State, Status};
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::model::time::Time;
use crate::model::{Invalid, json};
use crate::queue::{Detail, Error, Propose, Result, now};

pub const DIALECTS: [&Dialect; 3] = [&claude::DIALECT, &codex::DIALECT, &gemini::DIALECT];

#[derive(Debug)]
pub struct Dialect {
    pub name: &'static str,
    pub product: &'static str,
    /// The names of the event before a call, and of those after it.
    pub before: &'static str,
    pub after: &'static [&'static str],
    /// Left to the agent's own permissions.
    read_only: &'static [&'static str],
    tool: fn(&Event) -> Tool,
    /// What the hook cannot see of a command.
    blind_spots: &'static [&'static str],
    /// Whether a note on an allowed call reaches the model. If not, it is given after the call.
    notes_before: bool,
    pub answer: fn(Answer) -> Option<Value>,
    receipt: fn(&Event) -> Receipt,
}

/// Agents add fields often, so unknown ones are ignored.
#[derive(Debug, Deserialize)]
pub struct Event {
    hook_event_name: String,
    session_id: String,
    cwd: PathBuf,
    tool_name: String,
    tool_input: Value,
    tool_use_id: Option<String>,
    parent_tool_use_id: Option<String>,
    model: Option<String>,
    #[serde(default)]
    tool_target_is_remote: bool,
    #[serde(default)]
    mcp_context: Value,
    /// Whatever the tool printed, which need not be valid text.
    tool_response: Option<Box<RawValue>>,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// The agent's own permissions decide.
    NoOpinion,
    /// With the whole input and a note for the model, if it was changed.
    Allow {
        by_person: bool,
        change: Option<(Value, String)>,
    },
    Deny(String),
    /// For the model, after the call.
    Note(String),
}

impl Event {
    pub fn parse(bytes: &[u8], dialect: &Dialect) -> std::result::Result<Self, Invalid> {
        let unreadable = |problem: &dyn std::fmt::Display| {
            Invalid(format!("standard input is not a hook event of {}: {problem}", dialect.product))
        };
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let event: Self = serde_json::from_slice(bytes).map_err(|error| unreadable(&error))?;
        if event.is_before(dialect) {
            json::parse(bytes).map_err(|error| unreadable(&error))?;
        }
        match event.hook_event_name.as_str() {
            _ if !event.tool_input.is_object() => Err(unreadable(&"tool_input is not an object")),
            name if name == dialect.before || dialect.after.contains(&name) => Ok(event),
            name => Err(unreadable(&format!(
                "it is {name}; `yeanay hook install` sets the right events"
            ))),
        }
    }

    fn receipt_from_response(&self, read: fn(&Self, &Value) -> Receipt) -> Receipt {
        match serde_json::from_str(self.tool_response.as_deref().map_or("null", RawValue::get)) {
            Ok(response) => read(self, &response),
            Err(_) => Receipt::saying(Status::Unknown, "it ran, but its result could not be read"),
        }
    }

    pub fn is_before(&self, dialect: &Dialect) -> bool {
        self.hook_event_name == dialect.before
    }

    pub fn is_read_only(&self, dialect: &Dialect) -> bool {
        self.mcp_context.is_null() && dialect.read_only.contains(&self.tool_name.as_str())
    }

    /// A tool that the agent names `mcp__SERVER__TOOL` has the type that the proxy would give it.
    fn tool(&self, agent: &str, form: Form) -> Tool {
        let name = match self.tool_name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"))
        {
            Some((server, tool)) => format!("mcp.{server}.{tool}"),
            None => format!("{agent}.{}", self.tool_name),
        };
        Tool { name, form, input: self.tool_input.clone(), folder: self.cwd.clone() }
    }

    /// What the event after the call will have in common with this one.
    fn call(&self, input: &Value) -> Digest {
        let call = self
            .tool_use_id
            .as_ref()
            .map_or_else(|| json!([self.tool_name, input]), |id| json!(id));
        Digest::of_json(&json!([self.session_id, call]))
    }

    /// What a second event for one call has in common with the first.
    fn child_of(&self, parent: Option<&String>, translation: &Translation) -> Digest {
        Digest::of_json(&json!([
            self.session_id,
            parent,
            translation.params,
            translation.files.preconditions
        ]))
    }
}

pub struct Hook<'a> {
    pub queue: &'a dyn Propose,
    pub tell: &'a dyn Fn(&str),
    pub dialect: &'a Dialect,
    pub guard: &'a Guard,
    pub gives_up_at: Time,
}

impl Hook<'_> {
    pub async fn before(
        &self,
        event: &Event,
        cancelled: impl Future<Output = String>,
    ) -> Result<Answer> {
        match self.decide(event, cancelled).await {
            Err(error @ (Error::Refused(_) | Error::Invalid(_) | Error::Forbidden(_))) => {
                Ok(Answer::Deny(not_run(error)))
            }
            answer => answer,
        }
    }

    async fn decide(
        &self,
        event: &Event,
        cancelled: impl Future<Output = String>,
    ) -> Result<Answer> {
        let (queue, tool) = (self.queue, (self.dialect.tool)(event));
        let objection = self.guard.objection(&tool);
        let proposed = if objection.is_some() && tool.form != Form::Command {
            tool.as_it_is()
        } else {
            tool.translate()?
        };
        if let Some(parent) = &event.parent_tool_use_id
            && let Some(approved) = queue.take(event.child_of(Some(parent), &proposed)).await?
        {
            // The result comes under this event's id.
            queue.link(&approved.proposal.id, event.call(&tool.input)).await?;
            return Ok(Answer::NoOpinion);
        }
        let source = Source {
            gives_up_at: Some(self.gives_up_at),
            call: Some(event.call(&tool.input)),
            ..Source::gate(Source::HOOK, proposed.editable())
        };
        let submission = self.submission(event, &tool, &proposed, objection).await?;
        let waiting = |proposed: &Detail| {
            off_duty_words(proposed).iter().for_each(|words| (self.tell)(words))
        };
        let grant = ask(queue, &source, submission, waiting, cancelled).await?;

        let (id, approved) = (grant.id(), grant.action.params());
        let Some(input) = tool.input_for(&proposed, approved) else {
            return Err(grant.hand_back(queue).await);
        };
        grant.redeem(queue, async { proposed.files.measure() }).await?;

        let (by_person, changed) =
            (grant.approved.proposal.presented_at.is_some(), input != tool.input);
        let last = Tool { input, ..tool };
        let names = [
            (changed && event.tool_use_id.is_none()).then(|| event.call(&last.input)),
            // These calls will pass a gate again, and one call must raise one card.
            (by_person && last.name.starts_with("mcp.")).then(|| last.fingerprint()),
            (last.form == Form::Patch && event.tool_name == "Bash")
                .then(|| last.translate())
                .transpose()?
                .map(|patch| event.child_of(event.tool_use_id.as_ref(), &patch)),
        ];
        for name in names.into_iter().flatten() {
            queue.link(id, name).await?;
        }
        Ok(Answer::Allow {
            by_person,
            change: changed.then(|| (last.input, edit_note(&grant.approved))),
        })
    }

    async fn submission(
        &self,
        event: &Event,
        tool: &Tool,
        proposed: &Translation,
        objection: Option<String>,
    ) -> Result<Submission> {
        let action_type = match proposed.kind {
            Kind::Shell => {
                self.queue
                    .type_of_command(proposed.params["command"].as_str().unwrap_or_default())
                    .await?
            }
            Kind::General => tool.name.clone(),
            kind => kind.name().into(),
        };
        let server = tool
            .name
            .strip_prefix("mcp.")
            .and_then(|rest| Some(rest.split_once('.')?.0.to_owned()));
        let origin =
            json!({"agent": self.dialect.name, "model": event.model, "run": event.session_id});
        let submission = json!({"action": proposed.action(&action_type, &server.unwrap_or_else(host)), "origin": origin});
        let leaves_sandbox = tool.input["dangerouslyDisableSandbox"] == true;
        let brief = Brief {
            warnings: leaves_sandbox
                .then(|| "Runs outside the agent's sandbox".into())
                .into_iter()
                .collect(),
            limits: self
                .dialect
                .blind_spots
                .iter()
                .filter(|_| proposed.kind == Kind::Shell)
                .map(|&limit| limit.into())
                .collect(),
            cannot_approve: objection,
            ..Brief::default()
        };
        Ok(Submission {
            brief: Some(brief).filter(|brief| *brief != Brief::default()),
            ..submission.try_into()?
        })
    }

    pub async fn after(&self, event: &Event) -> Result<Answer> {
        let Some(detail) = self.queue.take(event.call(&event.tool_input)).await? else {
            return Ok(Answer::NoOpinion);
        };
        let receipt = super::tool::confirm((self.dialect.receipt)(event), &detail);
        self.queue.report(&detail.proposal.id, receipt).await?;
        let owes_note = !self.dialect.notes_before && detail.original.is_some();
        Ok(if owes_note { Answer::Note(edit_note(&detail)) } else { Answer::NoOpinion })
    }
}

fn edit_note(detail: &Detail) -> String {
    const LONGEST: usize = 9000;
    let text = super::tool::edited_text(detail.proposal.terms.kind, detail.action.params());
    format!(
        "The reviewer edited this call before it ran. What ran was:\n{}",
        crate::model::clip(&text, LONGEST)
    )
}

/// Claude Code's shape for an answer, which Codex shares.
fn pre_tool_use(mut fields: Value) -> Option<Value> {
    fields["hookEventName"] = "PreToolUse".into();
    Some(json!({"hookSpecificOutput": fields}))
}

fn denial(why: &str) -> Option<Value> {
    pre_tool_use(json!({"permissionDecision": "deny", "permissionDecisionReason": why}))
}

fn rewriting(decision: &str, input: &Value, note: &str) -> Option<Value> {
    pre_tool_use(
        json!({"permissionDecision": decision, "updatedInput": input, "additionalContext": note}),
    )
}

/// A call that a hook let through a moment ago, so that a proxy behind it need not ask again.
pub(super) async fn just_approved(queue: &dyn Propose, tool: &Tool) -> Result<bool> {
    let is_fresh = |Detail { proposal, .. }: Detail| {
        proposal.state == State::Executing
            && proposal.decided_at > Some(now() - proposal.terms.grant_lasts)
    };
    Ok(queue.take(tool.fingerprint()).await?.is_some_and(is_fresh))
}

fn failed_if(failed: bool) -> Status {
    if failed { Status::Failed } else { Status::Committed }
}
