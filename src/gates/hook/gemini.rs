//! The Gemini CLI.

use serde_json::{Value, json};

use super::{Answer, Dialect, Event, failed_if};
use crate::gates::tool::{Editor, Form, Tool};
use crate::model::receipt::Receipt;

pub static DIALECT: Dialect = Dialect {
    name: "gemini",
    product: "Gemini CLI",
    before: "BeforeTool",
    after: &["AfterTool"],
    read_only: &[
        "read_file",
        "read_many_files",
        "list_directory",
        "glob",
        "grep_search",
        "google_web_search",
        "get_internal_docs",
        "ask_user",
        "write_todos",
        "update_topic",
        "complete_task",
        "enter_plan_mode",
        "exit_plan_mode",
        "list_mcp_resources",
        "read_mcp_resource",
        "tracker_get_task",
        "tracker_list_tasks",
        "tracker_visualize",
    ],
    tool,
    blind_spots: &[],
    notes_before: false,
    answer,
    receipt: |event| event.receipt_from_response(receipt),
};

fn tool(event: &Event) -> Tool {
    let plain = |form| event.tool(DIALECT.name, form);
    let mcp = ["server_name", "tool_name"].map(|field| event.mcp_context[field].as_str());
    match (mcp, event.tool_name.as_str()) {
        ([Some(server), Some(tool)], _) => {
            Tool { name: format!("mcp.{server}.{tool}"), ..plain(Form::Opaque) }
        }
        (_, "run_shell_command") => {
            let folder = event.tool_input["dir_path"]
                .as_str()
                .map_or(event.cwd.clone(), |folder| event.cwd.join(folder));
            Tool { folder, ..plain(Form::Command) }
        }
        (_, "write_file") => plain(Form::Write(Editor::Gemini)),
        (_, "replace") => plain(Form::Replace(Editor::Gemini)),
        _ => plain(Form::Opaque),
    }
}

/// With nothing on standard output it would read standard error as the answer.
fn answer(answer: Answer) -> Option<Value> {
    Some(match answer {
        Answer::Deny(why) => json!({"decision": "deny", "reason": why}),
        Answer::Allow { change: Some((input, _)), .. } => {
            json!({"decision": "allow", "hookSpecificOutput": {"tool_input": input}})
        }
        Answer::Note(note) => {
            json!({"hookSpecificOutput": {"hookEventName": "AfterTool", "additionalContext": note}})
        }
        Answer::Allow { .. } | Answer::NoOpinion => json!({}),
    })
}

fn receipt(event: &Event, response: &Value) -> Receipt {
    // It adds these lines after a command's own output, and the code only if that is not zero.
    let said = response["llmContent"]
        .as_str()
        .filter(|_| event.tool_name == "run_shell_command")
        .unwrap_or_default();
    let mut ending = said.lines().rev().skip_while(|line| {
        ["</untrusted_context>", "Process Group PGID: ", "Background PIDs: "]
            .iter()
            .any(|start| line.starts_with(start))
    });
    let last = ending.next().unwrap_or_default();
    match last.strip_prefix("Exit Code: ").and_then(|code| code.parse().ok()) {
        Some(code) => Receipt::of_exit(code),
        None => {
            Receipt::new(failed_if(!response["error"].is_null() || last.starts_with("Signal: ")))
        }
    }
}
