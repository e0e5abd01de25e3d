//! The Codex CLI.

use serde_json::Value;

use super::{Answer, Dialect, Event, denial, failed_if, rewriting};
use crate::analysis::codex_patch;
use crate::gates::tool::{Form, Tool};
use crate::model::proposal::Status;
use crate::model::receipt::Receipt;

pub static DIALECT: Dialect = Dialect {
    name: "codex",
    product: "Codex",
    before: "PreToolUse",
    after: &["PostToolUse"],
    read_only: &[
        "view_image",
        "update_plan",
        "request_user_input",
        "tool_search",
        "list_mcp_resources",
        "list_mcp_resource_templates",
        "read_mcp_resource",
    ],
    tool,
    blind_spots: &[
        "Codex can type into a running command, such as a shell, with no further review",
    ],
    notes_before: true,
    answer,
    receipt: |event| event.receipt_from_response(receipt),
};

fn tool(event: &Event) -> Tool {
    let is_patch = event.tool_input["command"].as_str().and_then(codex_patch::in_command).is_some();
    let form = match event.tool_name.as_str() {
        // Its files are not on this machine, so no diff can be made.
        _ if event.tool_target_is_remote => Form::Opaque,
        "Bash" if !is_patch => Form::Command,
        "Bash" | "apply_patch" => Form::Patch,
        _ => Form::Opaque,
    };
    event.tool(DIALECT.name, form)
}

/// Silence approves: `allow` with no new input counts as a failed hook.
fn answer(answer: Answer) -> Option<Value> {
    match answer {
        Answer::Deny(why) => denial(&why),
        Answer::Allow { change: Some((input, note)), .. } => rewriting("allow", &input, &note),
        Answer::Allow { .. } | Answer::NoOpinion | Answer::Note(_) => None,
    }
}

fn receipt(event: &Event, response: &Value) -> Receipt {
    match tool(event).form {
        Form::Command => {
            Receipt::saying(Status::Committed, "it ran; Codex does not give its exit code")
        }
        _ => Receipt::new(failed_if(response["isError"] == true)),
    }
}
