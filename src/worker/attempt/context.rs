//! What every stage of an attempt may read.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::fs::project_dir;
use crate::git::Repo;
use crate::model::assignment::Assignment;
use crate::model::layout::STATE_DIR;
use crate::model::stored::Artifact;
use crate::worker::output_dir::OutputDir;
use crate::worker::supervisor::SupervisorContext;

/// An assignment, and the supervisor that carries it out. Nothing in it changes.
#[derive(Clone)]
pub struct AttemptContext<'a> {
    pub supervisor: &'a SupervisorContext,
    pub assignment: &'a Assignment,
    /// The task's directory, which its processes know as `FBATCH_OUT`.
    pub output_dir: OutputDir<'a>,
    root: PathBuf,
    state_dir: PathBuf,
}

impl<'a> AttemptContext<'a> {
    pub fn new(supervisor: &'a SupervisorContext, assignment: &'a Assignment) -> Self {
        Self::at(supervisor.root.clone(), supervisor, assignment)
    }

    fn at(root: PathBuf, supervisor: &'a SupervisorContext, assignment: &'a Assignment) -> Self {
        Self {
            supervisor,
            assignment,
            output_dir: supervisor.output_dir(assignment, root.join(&assignment.output_dir)),
            state_dir: root.join(STATE_DIR),
            root,
        }
    }

    /// If the project has been moved, returns the context that replaces this one.
    pub fn follow_move(&self) -> Option<Self> {
        project_dir::follow().map(|root| Self::at(root, self.supervisor, self.assignment))
    }

    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    pub fn project_root(&self) -> &Path {
        &self.root
    }

    /// Opens another directory of this job, given relative to the project root.
    pub fn other_output_dir(&self, path: &str) -> OutputDir<'a> {
        self.supervisor
            .output_dir(self.assignment, self.root.join(path))
    }

    /// Renames an artifact of `dir` to its path from the job's directory, as the ledger has it.
    pub fn relative_to_job(&self, dir: &OutputDir, artifact: Artifact) -> Artifact {
        let job_dir = self.project_root().join(&self.assignment.job_dir);
        let prefix = dir.path().strip_prefix(job_dir).unwrap_or(Path::new(""));
        Artifact {
            path: prefix.join(&artifact.path).to_string_lossy().into_owned(),
            ..artifact
        }
    }

    /// Returns the limit on the attempt's log, and on a command's standard output.
    pub fn max_log_bytes(&self) -> u64 {
        self.assignment.disk.max_log_mb.saturating_mul(1 << 20)
    }

    pub fn open_repo(&self) -> Result<Repo> {
        Repo::discover(self.project_root(), &self.assignment.git)?
            .ok_or_else(|| Error::refused("the project is no longer in a git repository"))
    }
}
