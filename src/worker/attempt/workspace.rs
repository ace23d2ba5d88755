//! The workspace stage: makes the directory that the worker runs in.

use std::path::{Path, PathBuf};

use super::child::{self, ChildEnv};
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::result::Abort;
use crate::base::error::LogErr;
use crate::base::text;
use crate::git::{BorrowedCheckout, CheckoutSpec, GitError, Worktree, WorktreeSpec, Worktrees};
use crate::model::assignment::WorkDir;
use crate::model::layout::LEFT_OUT;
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
                finished,
            } => {
                let worker = &context.assignment.worker;
                let spec = WorktreeSpec {
                    after: after.clone(),
                    inputs: inputs.clone(),
                    copy: worker.copy.clone(),
                    checkout: CheckoutSpec::of(worker),
                    keep_dir: Some(context.output_dir.path().join(LEFT_OUT)),
                    ..WorktreeSpec::new(branch)
                };
                let worktree = open_worktree(context, progress, &spec, finished)?;
                Ok(Self::Worktree(Box::new(worktree)))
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

/// Merges HEAD into the item's branch, if it has one. Where that fails, the work goes on without.
pub fn catch_up(context: &AttemptContext, progress: &mut AttemptProgress) -> Result<(), Abort> {
    if let WorkDir::Worktree { branch, .. } = &context.assignment.work_dir
        && let Err(error) = Worktrees::new(&context.open_repo()?).catch_up(branch)
    {
        progress
            .log
            .note(&format!("the branch stays on its old base: {error}"));
    }
    Ok(())
}

/// Opens the worktree and sets it up. A fault that any other item would meet too pauses the worker.
fn open_worktree(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    spec: &WorktreeSpec,
    finished: &[String],
) -> Result<Worktree, Abort> {
    progress.set_activity("making its worktree");
    let repo = context.open_repo()?;
    let worktrees = Worktrees::new(&repo);

    // The publisher is about to close them too, and reports one that cannot be closed.
    worktrees.close_to_reuse(finished).log_debug();

    let mut is_like_any_item = false;
    let opened = retry_without_cache(progress, |progress| {
        try_open(context, progress, &worktrees, spec).map_err(|abort| {
            if abort.verdict == Verdict::Stopped {
                return abort.into();
            }

            let abandoned = worktrees.abandon(&spec.branch).log_debug();
            is_like_any_item = abandoned.as_ref().is_some_and(|found| found.was_untouched)
                && spec.after.is_empty()
                && spec.inputs.is_empty()
                && context.assignment.merge_request().is_none();
            NotPrepared {
                abort,
                had_old_cache: abandoned.is_some_and(|found| found.had_old_cache),
            }
        })
    });

    match opened {
        Ok(worktree) => {
            progress.set_activity("");
            Ok(worktree)
        }
        Err(abort) if is_like_any_item => Err(pause_worker(abort)),
        Err(abort) => Err(blame(context, progress, abort)),
    }
}

/// Why a checkout could not be made ready.
struct NotPrepared {
    abort: Abort,
    /// Whether it held an earlier item's cache, which has now been thrown away.
    had_old_cache: bool,
}

impl From<Abort> for NotPrepared {
    fn from(abort: Abort) -> Self {
        Self {
            abort,
            had_old_cache: false,
        }
    }
}

/// Calls `prepare`, and once more if it failed with an earlier item's cache, since that may be one
/// that `setup` cannot work with.
fn retry_without_cache<T>(
    progress: &mut AttemptProgress,
    mut prepare: impl FnMut(&mut AttemptProgress) -> Result<T, NotPrepared>,
) -> Result<T, Abort> {
    let prepared = match prepare(progress) {
        Err(failure) if failure.had_old_cache && failure.abort.verdict != Verdict::Stopped => {
            progress.log.note("starting again without the cache");
            prepare(progress)
        }
        first => first,
    };
    prepared.map_err(|failure| failure.abort)
}

fn try_open(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    worktrees: &Worktrees,
    spec: &WorktreeSpec,
) -> Result<Worktree, Abort> {
    let merge = context.assignment.merge_request();
    if let Some(merge) = merge {
        worktrees.create_temporary(&spec.branch, &merge.onto)?;
    }

    let worktree = worktrees
        .open(spec)
        .map_err(|error| cannot_open(&spec.branch, error))?;
    if !worktree.needs_setup() {
        return Ok(worktree);
    }

    // The setup may fetch a submodule. If it does not, every item would lack it.
    run_setup(context, progress, worktree.project_dir())?;
    worktree
        .require_submodules()
        .map_err(|error| verdict::worker_unavailable(error.to_string()))?;

    if context.assignment.worker.setup.is_empty() {
        worktree.skip_setup()?;
    } else {
        worktree.record_setup()?;
    }

    // This comes last, since the setup could not work with the markers of a conflict.
    if let Some(merge) = merge {
        worktree.begin_merge(merge)?;
    }
    Ok(worktree)
}

fn cannot_open(branch: &str, error: GitError) -> Abort {
    let is_about_dependencies = matches!(
        error,
        GitError::DependenciesConflict(_) | GitError::DependencyGone(_)
    );
    if is_about_dependencies || error.is_disk_unwritable() {
        return error.into();
    }
    Verdict::failed(format!("the branch {branch} cannot be made: {error}")).into()
}

/// Decides whose fault `abort` is, by preparing a checkout of HEAD, which has nothing of the item's.
fn blame(context: &AttemptContext, progress: &mut AttemptProgress, abort: Abort) -> Abort {
    if !matches!(abort.verdict, Verdict::Failed { .. }) {
        return abort;
    }

    progress
        .log
        .note("trying the same without this item's work");
    match with_checkout(context, progress, "HEAD", |_, _| ()) {
        Ok(()) => abort,
        Err(on_head) => pause_worker(on_head),
    }
}

/// Turns a failure into a pause of the worker, which costs the item no attempt.
fn pause_worker(abort: Abort) -> Abort {
    match abort.verdict {
        Verdict::Failed { cause, .. } => Abort {
            verdict: verdict::worker_unavailable(cause),
            ..abort
        },
        _ => abort,
    }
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
    let worktrees = Worktrees::new(&repo);
    let checkout = retry_without_cache(progress, |progress| {
        borrow_and_set_up(context, progress, &worktrees, commit)
    })?;
    Ok(visit(progress, checkout.project_dir()))
}

fn borrow_and_set_up(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    worktrees: &Worktrees,
    commit: &str,
) -> Result<BorrowedCheckout, NotPrepared> {
    let checkout = worktrees
        .borrow(commit, &context.assignment.worker)
        .map_err(Abort::from)?;

    match run_setup(context, progress, checkout.project_dir()) {
        Ok(()) => Ok(checkout),
        Err(abort) => Err(NotPrepared {
            abort,
            had_old_cache: checkout.abandon().map_err(Abort::from)?,
        }),
    }
}

/// Runs the worker's `setup` in `dir`, if it has one.
fn run_setup(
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
        child::run_setup(context, progress, setup, &ChildEnv::in_dir(dir)).map_err(|error| {
            verdict::worker_unavailable(format!("its setup `{command}` cannot start: {error}"))
        })?;

    if run.succeeded() {
        Ok(())
    } else if run.was_stopped() {
        Err(Verdict::Stopped.into())
    } else {
        let cause = format!("the setup `{command}` failed: {}", run.exit.describe());
        Err(Abort {
            verdict: Verdict::failed(run.failure.cause(cause)),
            excerpt: Some(run.failure.excerpt),
        })
    }
}
