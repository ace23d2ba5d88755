//! What every process that runs for a worker gets: the worker itself, its `setup` and its checks.

use std::path::Path;

use super::environment::{self, Checkouts};
use super::kinds;
use crate::base::error::{LogErr, Result};
use crate::git::queries::CALLER_VARIABLES;
use crate::model::config::Worker;
use crate::process::ProcessSpec;

/// Why a configured command runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It prepares a worktree. It may name the user's checkout to copy from it, and installs
    /// packages itself.
    Setup,
    /// It uses the code in its working directory, as a check or a tool does.
    Check,
}

/// The worker that a process runs for, and the directories that it runs with.
pub struct ChildSpec<'a> {
    pub worker: &'a Worker,
    pub project_root: &'a Path,
    pub working_dir: &'a Path,
    /// Becomes `FBATCH_OUT`.
    pub output_dir: &'a Path,
}

impl ChildSpec<'_> {
    /// Describes a configured command. A relative program is looked for in the working directory,
    /// and then in the project.
    pub fn command(&self, argv: &[String], purpose: Purpose) -> Result<ProcessSpec> {
        let dirs = [self.working_dir, self.project_root];
        let Some(checkouts) = self.checkouts() else {
            return Ok(self.complete(ProcessSpec::from_argv(argv, &dirs)));
        };

        let process = if purpose == Purpose::Setup {
            ProcessSpec::from_argv(argv, &dirs)
        } else {
            environment::link_packages(&checkouts).log_err();
            ProcessSpec::from_argv(&checkouts.redirect_check(argv)?, &[])
        };

        let mut process = self.complete(process);
        environment::redirect(&checkouts, &mut process)?;
        Ok(process)
    }

    /// Completes the worker's own process, as its kind has described it.
    pub fn worker_process(&self, process: ProcessSpec) -> Result<ProcessSpec> {
        let mut process = self.complete(process);
        if let Some(checkouts) = self.checkouts() {
            environment::link_packages(&checkouts).log_err();
            environment::redirect(&checkouts, &mut process)?;
        }
        Ok(process)
    }

    /// Repairs what a process that has ended may have done to the user's Python environment.
    ///
    /// An error here or in linking packages costs no work: the search for leaks names what is left.
    pub fn clean_up(&self) {
        if let Some(checkouts) = self.checkouts() {
            environment::restore_installs(&checkouts).log_err();
        }
    }

    /// Returns `None` unless the process runs in a worktree.
    pub fn checkouts(&self) -> Option<Checkouts> {
        Checkouts::find(self.project_root, self.working_dir)
    }

    /// Gives `process` its directories, and takes away what the worker must not inherit. A check
    /// runs code that the worker wrote, so it gets no more than the worker does.
    pub fn complete(&self, mut process: ProcessSpec) -> ProcessSpec {
        for name in kinds::withheld_variables(self.worker) {
            process.env_remove(name);
        }
        for name in CALLER_VARIABLES {
            if std::env::var_os(name).is_some() {
                process.env_remove(name);
            }
        }

        process.current_dir(self.working_dir);
        process.env("PWD", self.working_dir);
        process.env("FBATCH_OUT", self.output_dir);
        process
    }
}
