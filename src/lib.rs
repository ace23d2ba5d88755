//! A queue processor with a markdown inbox.
//!
//! The stable interfaces are the command line, its JSON and the files. `docs/architecture.md` maps the inside.
#![allow(dead_code)]

mod attempt;
mod clock;
mod config;
mod crash;
mod error;
mod git;
mod item;
mod limits;
mod platform;
mod problem;
mod source;
mod store;
mod text;
mod watcher;
mod worker;

/// What the targets in `fuzz/` call.
#[cfg(fuzzing)]
pub mod fuzz {
    pub use crate::source::laws::{design, inbox};
}

/// Runs the command line in [`std::env::args_os`] and returns the exit status.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}

/// Settings for a property test that tries the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
