//! Describes and runs child processes: workers, checks, git, notification commands and helpers.
//!
//! A [`ProcessSpec`] says what to run. [`run`] runs it to its end within its limits and passes its
//! output to a listener; [`output`] does the same and returns the output. [`spawn_helper`] starts
//! a process that runs beside this one. The [`ProcessScope`] says which processes belong to a run.

pub mod capture;
mod exit;
mod group;
mod id;
mod output;
pub mod program;
mod run;
mod spec;
#[cfg(test)]
mod tests;
mod tree;

pub use self::exit::{KillReason, ProcessExit};
pub use self::id::{is_alive, own_id, terminate};
pub use self::output::{OutputLimits, OutputListener, OutputStream, ProcessOutput};
pub use self::run::{ProcessScope, RunError, output, run, run_on_terminal, spawn_helper};
pub use self::spec::{ProcessLimits, ProcessSpec, Stdin};
