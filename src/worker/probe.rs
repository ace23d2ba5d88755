//! Runs a configured command outside any attempt, yet as an attempt would: timed, and leaving no process behind.

use std::path::Path;
use std::process::Stdio;

use super::kinds;
use crate::base::error::{Doing, Result};
use crate::base::secrets::Secrets;
use crate::base::time::Period;
use crate::model::config::Worker;
use crate::model::project::Project;
use crate::process::capture::{self, Tail};
use crate::process::child::{self, Limits, Listener, Signals, Stream};
use crate::process::program;
use crate::sys::process;

/// While one exists, Ctrl-C ends the command that runs and not this process, which can then tidy up.
pub struct Trials<'a> {
    project: &'a Project,
    signals: Signals,
    secrets: Secrets,
    /// Stands in for an item's folder.
    out: tempfile::TempDir,
}

struct Ear(Tail);

impl Listener for Ear {
    fn hear(&mut self, _: Stream, bytes: &[u8]) {
        self.0.push(bytes);
    }

    fn is_finished(&self) -> bool {
        false
    }

    fn tick(&mut self) {}
}

impl<'a> Trials<'a> {
    pub fn new(project: &'a Project) -> Result<Self> {
        process::adopt_orphans();
        let signals = Signals::install().doing("watch for signals in", &project.root)?;
        let out = tempfile::tempdir().doing("write to", &std::env::temp_dir())?;
        Ok(Self {
            project,
            signals,
            secrets: Secrets::from_environment(),
            out,
        })
    }

    pub fn out(&self) -> &Path {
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
        if self.signals.must_stop() {
            return Err("interrupted".to_owned());
        }
        let mut command = program::command(argv, &[folder, &self.project.root]);
        kinds::withhold(worker, &mut command);
        command
            .stdin(Stdio::null())
            .current_dir(folder)
            .env("PWD", folder)
            .env("FBATCH_OUT", self.out());
        let kill_grace = self.project.config.kill_grace;
        let limits = Limits {
            timeout,
            idle: None,
            exit_grace: kill_grace,
            kill_grace,
            interrupt: false,
        };
        let mut ear = Ear(Tail::new(4096));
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
