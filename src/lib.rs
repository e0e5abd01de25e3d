//! The insides of the `yeanay` program. They are not a stable interface; see docs/architecture.md.

pub mod analysis;
pub mod backends;
pub mod card;
pub mod cli;
pub mod console;
mod durable;
#[cfg(test)]
mod fuzz;
pub mod gates;
pub mod model;
mod net;
mod platform;
pub mod queue;
pub mod server;
mod signals;
mod ssh;
mod store;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(8785),
        failure_persistence: None,
        ..Default::default()
    }
}
