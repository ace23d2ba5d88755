//! Runs a configured command outside any attempt, yet as an attempt would: timed, and leaving no process behind.

use std::path::Path;
use std::process::Stdio;

use super::kinds;
use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::base::time::Period;
use crate::model::config::Worker;
use crate::model::project::Project;
use crate::process::capture::{self, TailBuffer};
use crate::process::child::{self, OutputListener, OutputStream, ProcessLimits, StopSignals};
use crate::process::program;
use crate::sys::process;

/// While one exists, Ctrl-C ends the command that runs and not this process, which can then tidy up.
pub struct CommandProbe<'a> {
    project: &'a Project,
    signals: StopSignals,
    secrets: Secrets,
    /// Stands in for an item's folder.
    out: tempfile::TempDir,
}

struct Ear(TailBuffer);

impl OutputListener for Ear {
    fn on_output(&mut self, _: OutputStream, bytes: &[u8]) {
        self.0.push(bytes);
    }

    fn is_finished(&self) -> bool {
        false
    }

    fn tick(&mut self) {}
}

impl<'a> CommandProbe<'a> {
    pub fn new(project: &'a Project) -> Result<Self> {
        process::adopt_orphans();
        let signals = StopSignals::install().context("watch for signals in", &project.root)?;
        let out = tempfile::tempdir().context("write to", &std::env::temp_dir())?;
        Ok(Self {
            project,
            signals,
            secrets: Secrets::from_environment(),
            out,
        })
    }

    pub fn out_dir(&self) -> &Path {
        self.out.path()
    }

    /// Runs `argv` with the environment of `worker`. Returns its last lines, after how it ended if it failed.
    pub fn run(
        &self,
        argv: &[String],
        worker: &Worker,
        folder: &Path,
        timeout: Period,
    ) -> Result<String, String> {
        if self.signals.stop_requested() {
            return Err("interrupted".to_owned());
        }
        let mut command = program::command(argv, &[folder, &self.project.root]);
        for name in kinds::withheld_variables(worker) {
            command.env_remove(name);
        }
        command
            .stdin(Stdio::null())
            .current_dir(folder)
            .env("PWD", folder)
            .env("FBATCH_OUT", self.out_dir());
        let kill_grace = self.project.config.kill_grace;
        let limits = ProcessLimits {
            timeout,
            idle_timeout: None,
            exit_grace: kill_grace,
            kill_grace,
            interrupt_first: false,
        };
        let mut ear = Ear(TailBuffer::new(4096));
        let exit = child::run(command, limits, &self.signals, &mut ear)
            .map_err(|error| format!("it cannot start: {error}"))?;
        let said = capture::last_lines(&self.secrets.mask(&ear.0.text()), 8);
        if exit.code() == Some(0) {
            Ok(said)
        } else {
            Err(format!("{}\n{said}", exit.describe()).trim_end().to_owned())
        }
    }
}
