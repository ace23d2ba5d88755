//! Runs a configured command outside any attempt, but as an attempt would: with a timeout, and
//! leaving no process behind.

use std::path::Path;

use tempfile::TempDir;

use super::child_spec::ChildSpec;
pub use super::child_spec::Purpose;
use super::environment::Checkouts;
use super::environment::leaks::{self, Tested};
use super::supervisor::Slot;
use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::base::time::Period;
use crate::evidence::failure::FailureScanner;
use crate::model::config::Worker;
use crate::model::project::Project;
use crate::model::stored::Evidence;
use crate::process::capture::{self, TailBuffer};
use crate::process::{
    self, OutputListener, OutputStream, ProcessExit, ProcessLimits, ProcessScope, RunError,
};
use crate::sys;
use crate::sys::signal::StopSignals;

const TAIL_BYTES: usize = 4096;
const TAIL_LINES: usize = 8;

/// Tries commands for `fbatch doctor`.
///
/// While one exists, Ctrl-C ends the running command and not this process, which can then clean up.
pub struct CommandProbe<'a> {
    project: &'a Project,
    signals: StopSignals,
    secrets: Secrets,
    slot: Slot,
    /// Stands in for a task's directory.
    output_dir: TempDir,
}

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("interrupted")]
    Interrupted,
    #[error("it cannot start: {0}")]
    CannotStart(#[from] RunError),
    #[error("{}", format!("{}\n{excerpt}", exit.describe()).trim_end())]
    Failed { exit: ProcessExit, excerpt: String },
}

impl<'a> CommandProbe<'a> {
    pub fn new(project: &'a Project) -> Result<Self> {
        sys::process::adopt_orphans();

        Ok(Self {
            project,
            signals: StopSignals::install().context("watch for signals in", &project.root)?,
            secrets: Secrets::from_environment(),
            slot: Slot::new(&project.state_dir()),
            output_dir: tempfile::tempdir().context("write to", &std::env::temp_dir())?,
        })
    }

    /// Returns the temporary directory that commands know as `FBATCH_OUT`.
    pub fn out_dir(&self) -> &Path {
        self.output_dir.path()
    }

    /// Warns of what would keep the check `argv`, which has run in `dir`, from testing a branch.
    pub fn check_target(&self, argv: &[String], dir: &Path) -> Vec<Evidence> {
        match Checkouts::find(&self.project.root, dir) {
            Some(checkouts) => leaks::find(&checkouts, &[argv], Tested::AnyChange),
            None => Vec::new(),
        }
    }

    /// Runs `argv` in `dir` with the environment of `worker`, and returns its last lines.
    pub fn run(
        &self,
        argv: &[String],
        purpose: Purpose,
        worker: &Worker,
        dir: &Path,
        timeout: Period,
    ) -> Result<String, ProbeError> {
        if self.signals.stop_requested() {
            return Err(ProbeError::Interrupted);
        }

        let spec = ChildSpec {
            worker,
            project_root: &self.project.root,
            working_dir: dir,
            output_dir: self.out_dir(),
        };
        let mut process = spec.command(argv, purpose).map_err(RunError::File)?;
        // A project that has never run has no attempt to stay clear of, and gets no state for this.
        let slot = if self.project.state_dir().exists() {
            self.slot.number().map_err(RunError::File)?
        } else {
            1
        };
        process.env(Slot::VARIABLE, slot.to_string());
        process.limits(ProcessLimits::new(timeout, self.project.config.kill_grace));

        let mut output = ProbeOutput {
            tail: TailBuffer::new(TAIL_BYTES),
            scanner: FailureScanner::new(&self.secrets),
        };
        let exit = process::run(
            &process,
            ProcessScope::Descendants(&self.signals),
            &mut output,
        )?;
        spec.clean_up();

        if !exit.is_success() {
            let excerpt = output.scanner.finish().excerpt;
            return Err(ProbeError::Failed { exit, excerpt });
        }
        Ok(capture::last_lines(
            &self.secrets.mask(&output.tail.text()),
            TAIL_LINES,
        ))
    }
}

struct ProbeOutput<'a> {
    tail: TailBuffer,
    scanner: FailureScanner<'a>,
}

impl OutputListener for ProbeOutput<'_> {
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]) {
        self.tail.push(bytes);
        match stream {
            OutputStream::Stdout => self.scanner.push_stdout(bytes),
            OutputStream::Stderr => self.scanner.push_stderr(bytes),
        }
    }
}
