//! The workspace stage: makes the directory that the worker runs in.

use std::path::{Path, PathBuf};

use super::child::{self, ChildEnv};
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::result::Abort;
use crate::base::text;
use crate::git::{Worktree, WorktreeSpec, Worktrees};
use crate::model::assignment::WorkDir;
use crate::model::stored::Verdict;
use crate::worker::verdict;

/// Where a worker runs.
pub enum AttemptWorkspace {
    /// The project root, or the task's own directory.
    Dir(PathBuf),
    Worktree(Box<Worktree>),
}

impl AttemptWorkspace {
    /// Opens the assignment's workspace. A new worktree is set up first.
    pub fn open(context: &AttemptContext, progress: &mut AttemptProgress) -> Result<Self, Abort> {
        match &context.assignment.work_dir {
            WorkDir::ProjectRoot => Ok(Self::Dir(context.project_root().to_owned())),
            WorkDir::OutputDir => Ok(Self::Dir(context.output_dir.path().to_owned())),
            WorkDir::Worktree {
                branch,
                after,
                inputs,
            } => {
                let spec = WorktreeSpec {
                    after: after.clone(),
                    inputs: inputs.clone(),
                    copy: context.assignment.worker.copy.clone(),
                    ..WorktreeSpec::new(context.worktree_path(branch), branch)
                };
                Ok(Self::Worktree(Box::new(open_worktree(
                    context, progress, &spec,
                )?)))
            }
        }
    }

    pub fn dir(&self) -> &Path {
        match self {
            Self::Dir(dir) => dir,
            Self::Worktree(worktree) => worktree.project_dir(),
        }
    }

    pub fn worktree(&self) -> Option<&Worktree> {
        match self {
            Self::Dir(_) => None,
            Self::Worktree(worktree) => Some(worktree),
        }
    }
}

fn open_worktree(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    spec: &WorktreeSpec,
) -> Result<Worktree, Abort> {
    progress.set_activity("making its worktree");

    let repo = context.open_repo()?;
    let branch = &spec.branch;
    let worktree = match Worktrees::new(&repo).open(spec) {
        Ok(worktree) => worktree,
        Err(error) if error.is_disk_unwritable() => return Err(error.into()),
        // Nothing of the item's is involved yet, so the next item would meet the same error.
        Err(error) if spec.after.is_empty() && !repo.branch_exists(branch) => {
            let cause = format!("the branch {branch} cannot be made: {error}");
            return Err(verdict::worker_unavailable(cause).into());
        }
        Err(error) => return Err(error.into()),
    };

    if worktree.needs_setup() {
        run_setup(context, progress, worktree.project_dir())?;
        worktree.record_setup()?;
    }

    progress.set_activity("");
    Ok(worktree)
}

/// Lends a clean checkout of `commit`, prepared as the worker's own worktree is: with its `copy`,
/// its `cache` and its `setup`. `visit` gets the project's directory there, and whatever it leaves
/// there is thrown away. An error means that `visit` never ran.
pub fn with_checkout<T>(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    commit: &str,
    visit: impl FnOnce(&mut AttemptProgress, &Path) -> T,
) -> Result<T, Abort> {
    let repo = context.open_repo()?;
    Worktrees::new(&repo).with_checkout(commit, &context.assignment.worker, |dir| {
        run_setup(context, progress, dir)?;
        Ok(visit(progress, dir))
    })?
}

/// Runs the worker's `setup` in `dir`, if it has one.
pub fn run_setup(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    dir: &Path,
) -> Result<(), Abort> {
    let setup = &context.assignment.worker.setup;
    if setup.is_empty() {
        return Ok(());
    }

    let command = text::display_command(setup);
    let run =
        child::run_command(context, progress, setup, &ChildEnv::in_dir(dir)).map_err(|error| {
            verdict::worker_unavailable(format!("its setup `{command}` cannot start: {error}"))
        })?;

    if run.succeeded() {
        Ok(())
    } else if run.was_stopped() {
        Err(Verdict::Stopped.into())
    } else {
        let cause = format!("the setup `{command}` failed: {}", run.exit.describe());
        Err(Abort::command_failed(cause, &run.output))
    }
}
