//! Claude Code, from its hooks reference.

use serde_json::{Value, json};

use super::{Answer, Dialect, Event, denial, failed_if, pre_tool_use, rewriting};
use crate::gates::tool::{Editor, Form, Tool};
use crate::model::receipt::Receipt;

pub static DIALECT: Dialect = Dialect {
    name: "claude",
    product: "Claude Code",
    before: "PreToolUse",
    after: &["PostToolUse", FAILURE],
    // A subagent's own calls pass the hook.
    read_only: &[
        "Read",
        "Glob",
        "Grep",
        "LS",
        "LSP",
        "NotebookRead",
        "WebSearch",
        "ToolSearch",
        "Agent",
        "Task",
        "TaskCreate",
        "TaskGet",
        "TaskList",
        "TaskUpdate",
        "TaskOutput",
        "BashOutput",
        "TodoWrite",
        "AskUserQuestion",
        "EnterPlanMode",
        "ExitPlanMode",
        "ListMcpResourcesTool",
        "ReadMcpResourceTool",
    ],
    tool,
    blind_spots: &[],
    notes_before: true,
    answer,
    receipt: |event| Receipt::new(failed_if(event.hook_event_name == FAILURE)),
};

const FAILURE: &str = "PostToolUseFailure";

fn tool(event: &Event) -> Tool {
    let form = match event.tool_name.as_str() {
        "Bash" => Form::Command,
        "Monitor" if event.tool_input.get("command").is_some() => Form::Command,
        "Write" => Form::Write(Editor::Claude),
        "Edit" | "MultiEdit" => Form::Replace(Editor::Claude),
        _ => Form::Opaque,
    };
    event.tool(DIALECT.name, form)
}

/// `allow` also lifts its own prompt, which only a person's approval may do.
fn answer(answer: Answer) -> Option<Value> {
    match answer {
        Answer::Deny(why) => denial(&why),
        Answer::Allow { by_person: true, change: None } => {
            pre_tool_use(json!({"permissionDecision": "allow"}))
        }
        Answer::Allow { by_person, change: Some((input, note)) } => {
            rewriting(if by_person { "allow" } else { "ask" }, &input, &note)
        }
        Answer::Allow { .. } | Answer::NoOpinion | Answer::Note(_) => None,
    }
}
