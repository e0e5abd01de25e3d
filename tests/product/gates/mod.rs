//! The gates and executors.

mod agents;
mod executors;
mod hook;
mod install;
mod mcp;
mod mcp_clients;
mod run;

use serde_json::Value;

use crate::support::{Home, text};

#[track_caller]
fn reject(home: &Home, proposal: &Value, message: &str) {
    home.run(&["reject", text(&proposal["id"]), "--reason", "wrong_target", "--message", message])
        .expect(0, "");
}

/// Sets one param of the pending proposal, and approves the result.
#[track_caller]
fn edit_and_approve(home: &Home, pointer: &str, value: impl Into<Value>) -> Value {
    let edited =
        home.edit(&home.pending(), &format!("{pointer}={}", value.into())).expect(0, "").json();
    home.approve(&edited).expect(0, "");
    edited
}

#[track_caller]
fn approve(home: &Home) -> Value {
    let proposal = home.pending();
    home.approve(&proposal).expect(0, "");
    proposal
}
