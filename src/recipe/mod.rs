//! Turns a job into tasks, and the results of those tasks into the job's outcome.
//!
//! A job is one sequence of [`steps`], several sequences that are compared ([`iterations`]), or one
//! step that is applied to many files ([`each`]). Its [`progress`] follows from its plan and the
//! ledger alone, and the runner knows nothing else about kinds of work.
//!
//! [`format`] parses a recipe file, [`plan`] makes an item's plan, and [`prompt_builder`] makes a
//! task's prompt. Nothing here reads a file: `project` passes in the text.

pub mod builtin;
pub mod compare;
pub mod each;
pub mod follow_up;
pub mod format;
pub mod iterations;
pub mod plan;
pub mod prompt;
pub mod prompt_builder;
pub mod revision_prompt;
pub mod schema;
pub mod steps;
mod task;
pub mod task_context;
pub mod template;
#[cfg(test)]
mod tests;
pub mod update;
pub mod update_prompt;

use std::collections::BTreeSet;

pub use self::each::done_files;
pub use self::plan::OptionError;
pub use self::task::{StepTask, Task, TaskKind, UpdateTask};
use crate::base::text;
use crate::evidence;
use crate::model::history::{Attempt, Job, Reopening, TaskState};
use crate::model::layout::LEFT_OUT;
use crate::model::stored::Plan;
use crate::model::stored::{Outcome, State};

/// The page that fbatch writes for a job with iterations or `each`.
pub const REPORT_FILE: &str = "REPORT.md";

/// The id of a plain job's only task, and the name of the step of a recipe that lists none.
const MAIN_TASK: &str = "main";

/// The id of the task that merges a job's first branch.
const MERGE_TASK: &str = "merge";

/// How far a job, or one iteration of it, has come.
#[derive(Debug)]
pub enum JobProgress {
    /// The tasks that must end before it can go further, whether they are due, running or waiting.
    Pending(Vec<Task>),
    Done(Outcome),
}

/// The next tasks of `job`, or its outcome. A job that has not been opened has no tasks.
pub fn progress(job: &Job) -> JobProgress {
    let Some(plan) = plan_of(job) else {
        return JobProgress::Pending(Vec::new());
    };

    let last_follow_up = job.follow_ups().last();
    if last_follow_up.is_none()
        && let Some(progress) = update::dependency_progress(job)
    {
        return progress;
    }

    let progress = match (last_follow_up, &plan.each, plan.iterations) {
        (Some(reopening), ..) => follow_up::progress(job, reopening),
        (None, Some(matched), _) => each::progress(job, plan, matched),
        (None, None, Some(_)) => iterations::progress(job, plan),
        (None, None, None) => steps::walk(job, plan, 0).progress,
    };
    let JobProgress::Done(mut outcome) = progress else {
        return progress;
    };

    // An update hands on the earlier outcome, which has this warning already.
    if last_follow_up.is_none_or(|last| last.update().is_none()) {
        warn_of_files_left_off_branch(job, &mut outcome);
    }

    let is_clean_success = outcome.state == State::Completed && outcome.attention.is_none();
    if plan.merge
        && is_clean_success
        && job.stopping.is_none()
        && !evidence::job::holds_merge(job)
        && let Some(merge) = next_merge(job)
    {
        return JobProgress::Pending(vec![merge]);
    }
    JobProgress::Done(outcome)
}

/// Joins those of `parts` that are not empty.
pub fn join_non_empty(parts: &[&str], separator: &str) -> String {
    let mut parts = parts.to_vec();
    parts.retain(|part| !part.is_empty());
    parts.join(separator)
}

/// The task that merges the first branch of `job` whose merge has not ended.
fn next_merge(job: &Job) -> Option<Task> {
    if let Some(reopening) = job.follow_ups().last() {
        return merge_after(job, reopening);
    }

    for (index, branch) in job.branches().into_iter().enumerate() {
        let id = match index {
            0 => MERGE_TASK.to_owned(),
            _ => format!("{MERGE_TASK}-{}", index + 1),
        };
        if !has_ended(job, &id) {
            let kind = TaskKind::Merge(branch.clone());
            return Some(Task { id, kind });
        }
    }
    None
}

/// The task that merges the branch of a follow-up, unless that has ended.
fn merge_after(job: &Job, reopening: &Reopening) -> Option<Task> {
    let id = format!("{MERGE_TASK}-{}", reopening.task);
    let name = reopening.branch_name()?;
    let mut branches = job.branches().into_iter();
    let branch = branches.find(|branch| branch.name == name)?;

    let kind = TaskKind::Merge(branch.clone());
    (!has_ended(job, &id)).then_some(Task { id, kind })
}

fn warn_of_files_left_off_branch(job: &Job, outcome: &mut Outcome) {
    let files = files_left_off_branch(job);
    if files.is_empty() {
        return;
    }

    let list = text::list_up_to(files.into_iter().map(|file| format!("`{file}`")), 5);
    let warning = format!(
        "its changes to {list} build on uncommitted work of yours, so they are on no branch; \
         take them from `{LEFT_OUT}/` in its folder, or commit yours and retry"
    );
    let earlier = outcome.attention.as_deref().unwrap_or_default();
    outcome.attention = Some(join_non_empty(&[earlier, &warning], "; "));
}

/// The files whose changes are neither on a branch nor in the user's checkout.
fn files_left_off_branch(job: &Job) -> BTreeSet<&String> {
    job.attempts()
        .filter(|attempt| attempt.start.worktree.is_some())
        .filter_map(Attempt::result)
        .flat_map(|result| &result.left_out)
        .collect()
}

fn plan_of(job: &Job) -> Option<&Plan> {
    job.setup.as_ref().map(|setup| &setup.plan)
}

fn has_ended(job: &Job, task: &str) -> bool {
    matches!(
        job.task_state(task),
        TaskState::Done(_) | TaskState::Failed { .. }
    )
}

/// The attempts at `task` so far, oldest first.
pub fn attempts_of<'a>(job: &'a Job, task: &str) -> &'a [Attempt] {
    job.tasks.get(task).map_or(&[], |task| &task.attempts)
}
