//! A queue processor with a markdown inbox.
//!
//! The stable interfaces are the command line, its JSON and the files. `docs/architecture.md` maps
//! the inside.

mod analysis;
mod base;
mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod doctor;
mod evidence;
mod executor;
mod fs;
mod git;
mod http;
mod landing;
mod ledger;
mod mcp;
mod model;
mod notification;
mod ops;
mod process;
mod project;
mod publish;
mod recipe;
mod report;
mod runner;
mod schedule;
mod source;
mod sys;
mod terminal;
mod watch;
mod worker;

/// What the targets in `.fuzz/` call.
#[cfg(fuzzing)]
pub mod fuzz {
    pub use crate::source::invariants::{design, inbox};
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
