//! The real binary, used as its users use it. One test program, to keep linking quick.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod access;
mod audit;
mod backends;
mod cards;
mod checks;
mod console;
mod control;
mod gates;
mod intake;
mod line_mode;
mod patches;
mod peers;
mod stats;
mod storage;
#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};

/// A proposal of an unregistered type.
fn call(params: Value) -> Value {
    json!({"action": {"type": "demo.call", "params": params}})
}
