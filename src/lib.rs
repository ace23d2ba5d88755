//! A queue processor with a markdown inbox.
//!
//! The stable interfaces are the command line, its JSON and the files. `docs/architecture.md` maps the inside.

mod attempt;
mod cli;
mod clock;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod crash;
mod doctor;
mod error;
mod feed;
mod git;
mod history;
mod item;
mod limits;
mod mcp;
mod notification;
mod platform;
mod problem;
mod project;
mod recipe;
mod records;
mod report;
mod runner;
mod schedule;
mod snapshot;
mod source;
mod steer;
mod store;
mod terminal;
mod text;
mod waiter;
mod watcher;
mod worker;

/// What the targets in `.fuzz/` call.
#[cfg(fuzzing)]
pub mod fuzz {
    pub use crate::source::laws::{design, inbox};
}

/// Runs the command line in [`std::env::args_os`] and returns the exit status.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// Settings for a property test that tries the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
