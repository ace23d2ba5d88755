//! What every process that runs for a worker gets: the worker itself, its `setup` and its checks.

use std::path::Path;

use super::kinds;
use crate::model::config::Worker;
use crate::process::ProcessSpec;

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
    pub fn command(&self, argv: &[String]) -> ProcessSpec {
        self.complete(ProcessSpec::from_argv(
            argv,
            &[self.working_dir, self.project_root],
        ))
    }

    /// Gives `process` its directories, and takes away what the worker must not inherit. A check
    /// runs code that the worker wrote, so it gets no more than the worker does.
    pub fn complete(&self, mut process: ProcessSpec) -> ProcessSpec {
        for name in kinds::withheld_variables(self.worker) {
            process.env_remove(name);
        }

        process.current_dir(self.working_dir);
        process.env("PWD", self.working_dir);
        process.env("FBATCH_OUT", self.output_dir);
        process
    }
}
