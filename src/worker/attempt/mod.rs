//! Runs one attempt. Whatever happens, the outcome is an [`AttemptResult`].
//!
//! An attempt that calls a worker goes through these stages, which [`work`] puts in order:
//!
//! 1. [`workspace`] makes the directory to work in, and runs the worker's `setup`.
//! 2. [`call`] runs the worker, and judges what it says about its work.
//! 3. [`save`] commits the work to its branch, and copies the files that a recipe asks for.
//! 4. [`verify`] finds out what fbatch can establish for itself, such as whether the check passes.
//! 5. [`observe`] gathers the evidence that needs no check, such as a secret in the branch.
//! 6. [`collect`] writes `output.md` and lists the artifacts.
//!
//! An [`update`] goes through the same stages, with a merge in progress.
//!
//! The built-in steps are [`merge`], [`combine`] and [`notebook`]. Each stage returns what it
//! found, and [`result`] alone turns that into the record.

mod artifact_globs;
mod base_check;
mod call;
mod check_failures;
mod check_target;
mod child;
mod collect;
mod combine;
pub mod commit_check;
pub mod contents;
mod context;
mod edits;
mod extra_runs;
mod merge;
mod notebook;
mod observe;
mod outside;
mod progress;
mod result;
mod save;
mod site;
mod stale_output;
mod takeover;
mod test_runs;
mod update;
mod verify;
mod work;
mod workspace;

use std::time::Instant;

use self::context::AttemptContext;
pub use self::outside::RecentState;
pub use self::progress::AttemptObserver;
use self::progress::AttemptProgress;
use self::result::{Abort, ActionOutput};
use super::supervisor::SupervisorContext;
use super::verdict;
use crate::fs::project_dir;
use crate::model::assignment::{Assignment, TaskAction};
use crate::model::stored::{AttemptResult, Verdict};

/// Carries out `assignment`, and returns its result with any secrets masked.
pub fn run_attempt(
    supervisor: &SupervisorContext,
    assignment: &Assignment,
    observer: &mut dyn AttemptObserver,
) -> AttemptResult {
    let started = Instant::now();
    let context = AttemptContext::new(supervisor, assignment);
    let mut progress = AttemptProgress::new(&context, observer);

    let output = match run_action(&context, &mut progress) {
        // No worker has been paid, and the move may be all that went wrong.
        Err(_) if project_dir::has_left() => Err(Verdict::Stopped.into()),
        output => output,
    };

    let result = result::assemble(output, progress.usage(), started.elapsed());
    result::mask(result, &supervisor.secrets)
}

fn run_action(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
) -> Result<ActionOutput, Abort> {
    takeover::wait_for_end(context, progress)?;

    Ok(match &context.assignment.action {
        TaskAction::CallWorker(request) => match update::conflicting_dependencies(context, request)
        {
            Some(result) => ActionOutput::NotBegun(Box::new(result)),
            None => ActionOutput::Work(Box::new(work::run(context, progress, request)?)),
        },
        TaskAction::Merge(task) => ActionOutput::Merge(merge::run(context, progress, task)),
        TaskAction::CombineBranches(parts) => {
            ActionOutput::Combine(combine::run(context, progress, parts)?)
        }
        TaskAction::InstallPackages(packages) => {
            notebook::install_packages(context, progress, packages)?;
            ActionOutput::Nothing
        }
        TaskAction::RunNotebook(request) => match notebook::run(context, progress, request)? {
            Some(output) => ActionOutput::Notebook(Box::new(output)),
            None => ActionOutput::Nothing,
        },
        TaskAction::Fail(cause) => return Err(verdict::fatal(cause).into()),
    })
}
