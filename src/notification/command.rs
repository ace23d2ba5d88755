//! Delivers a notification by running a command, with the JSON on its standard input.

use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use crate::base::secrets::Secrets;
use crate::base::text;
use crate::base::time::Period;
use crate::model::config::Notify;
use crate::process::{
    self, OutputLimits, ProcessLimits, ProcessScope, ProcessSpec, RunError, Stdin,
};

/// Only the last line of standard error is used.
const OUTPUT_LIMITS: OutputLimits = OutputLimits {
    stdout_bytes: 0,
    stderr_bytes: 16 << 10,
};
const MAX_ERROR_CHARS: usize = 200;

/// Why a notification's command failed.
#[derive(Debug, thiserror::Error)]
#[error("`{program}` {cause}")]
pub struct CommandError {
    program: String,
    cause: CommandFailure,
}

#[derive(Debug, thiserror::Error)]
enum CommandFailure {
    #[error("cannot be started: {0}")]
    Start(#[from] RunError),
    #[error("was stopped at its `timeout` of {0}")]
    Timeout(Period),
    #[error("ended with {0}")]
    Exit(ExitStatus),
    #[error("ended with {0}: {1}")]
    ExitWithMessage(ExitStatus, String),
}

/// Runs the table's command in the project's root, for at most the table's `timeout`.
pub fn run(root: &Path, table: &Notify, json: &str) -> Result<(), CommandError> {
    let mut spec = ProcessSpec::from_argv(&table.command, &[root]);
    spec.current_dir(root)
        .stdin(Stdin::Bytes(format!("{json}\n").into_bytes()))
        .discard_stdout()
        .limits(ProcessLimits::new(table.timeout, Period(Duration::ZERO)));

    run_to_success(&spec, table.timeout).map_err(|cause| CommandError {
        program: table.command.first().cloned().unwrap_or_default(),
        cause,
    })
}

fn run_to_success(spec: &ProcessSpec, timeout: Period) -> Result<(), CommandFailure> {
    let output = process::output(spec, ProcessScope::Group, OUTPUT_LIMITS)?;
    if output.exit.is_success() {
        return Ok(());
    }

    match output.exit.status {
        Some(status) if !output.exit.timed_out() => Err(match last_line(&output.stderr) {
            Some(line) => CommandFailure::ExitWithMessage(status, line),
            None => CommandFailure::Exit(status),
        }),
        _ => Err(CommandFailure::Timeout(timeout)),
    }
}

fn last_line(stderr: &[u8]) -> Option<String> {
    let stderr = String::from_utf8_lossy(stderr);
    let masked = Secrets::from_environment().mask(&stderr);

    let line = masked.trim_end().lines().next_back()?;
    Some(text::truncate(&text::one_line(line), MAX_ERROR_CHARS))
}
