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
mod behaviour;
mod cards;
mod checks;
mod console;
mod gates;
mod intake;
mod line_mode;
mod manual;
mod patches;
mod peers;
mod soak;
mod stats;
mod storage;
mod stored;
#[path = "../support/mod.rs"]
mod support;
mod team;
mod vault;

use serde_json::{Value, json};

/// A proposal of an unregistered type.
fn call(params: Value) -> Value {
    json!({"action": {"type": "demo.call", "params": params}})
}

/// Makes three tests of each function.
#[macro_export]
macro_rules! in_every_setup {
    ($($name:ident,)+) => {
        $crate::in_every_setup!(@ local Local, $($name)+);
        $crate::in_every_setup!(@ http_sqlite Sqlite, $($name)+);
        mod http_postgres {
            $(
                #[test]
                #[ignore = "needs PostgreSQL; run .ci/peers team"]
                fn $name() {
                    $crate::support::team::Setup::Postgres.run(super::$name);
                }
            )+
        }
    };
    (@ $module:ident $setup:ident, $($name:ident)+) => {
        mod $module {
            $(
                #[test]
                fn $name() {
                    $crate::support::team::Setup::$setup.run(super::$name);
                }
            )+
        }
    };
}
