//! From a job to its tasks, and from their ends to its outcome. The runner knows nothing else about kinds of work.
//!
//! A job is one [`lane`] of steps, several lanes that are compared ([`iterations`]), or one step whose files are
//! shared out ([`each`]). Where it stands follows from its [`Plan`] and the ledger alone.

pub mod compare;
pub mod each;
pub mod format;
pub mod iterations;
pub mod plan;
pub mod prompt;
pub mod prompt_builder;
pub mod registry;
pub mod schema;
pub mod steps;
pub mod template;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use self::each::done_files;
pub use self::format::{BuiltinStep, Step, is_inside};
pub use self::plan::{OptionError, Plan, plan, preview_plan};
use crate::base::text;
use crate::model::history::{Attempt, Job, TaskState};
use crate::model::layout::LEFT_OUT;
use crate::model::stored::{Branch, Outcome, State, TaskId};

/// The page that fbatch writes for iterations and for `each`.
pub const REPORT_FILE: &str = "REPORT.md";

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub id: TaskId,
    pub kind: TaskKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaskKind {
    /// A call of the worker, or the chore that its step names.
    Step(Box<StepTask>),
    /// Join these branches into the job's own.
    CombineBranches(Vec<Branch>),
    Merge(Branch),
}

/// One task's share of a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepTask {
    /// `None` if the item is its own prompt.
    pub step: Option<Arc<Step>>,
    /// Counted from 1; 0 without `iterations`.
    pub iteration: u32,
    /// Counted from 1; 0 outside a loop.
    pub round: u32,
    /// From the job's folder; empty for that folder itself.
    pub dir: String,
    /// What sets its branch apart from the job's; may be empty.
    pub branch_suffix: String,
    /// With `each`: its files, by their place in the plan.
    pub files: Option<Vec<usize>>,
    /// The task whose files it takes over, with the answers that were given.
    pub split_from: Option<TaskId>,
    pub time_left: Option<Duration>,
    pub is_synthesis: bool,
}

#[derive(Debug)]
pub enum JobProgress {
    /// The tasks that stand between the job and its next step, whatever their state.
    Pending(Vec<Task>),
    Done(Outcome),
}

/// Where an opened job stands.
pub fn progress(job: &Job) -> JobProgress {
    let Some(plan) = plan_of(job) else {
        return JobProgress::Pending(Vec::new());
    };
    let mut progress = match (&plan.each, plan.iterations) {
        (Some(matched), _) => each::progress(job, plan, matched),
        (None, Some(count)) => iterations::progress(job, plan, count),
        (None, None) => steps::walk(job, plan, 0).progress,
    };
    if let JobProgress::Done(outcome) = &mut progress
        && let names = files_left_off_branch(job)
        && !names.is_empty()
    {
        let words = format!(
            "its changes to {} build on uncommitted work of yours, so they are on no branch; take them from \
             `{LEFT_OUT}/` in its folder, or commit yours and retry",
            text::list_up_to(names.into_iter().map(|name| format!("`{name}`")), 5)
        );
        outcome.attention = Some(join_non_empty(
            &[outcome.attention.as_deref().unwrap_or_default(), &words],
            "; ",
        ));
    }
    let whole =
        |outcome: &Outcome| outcome.state == State::Completed && outcome.attention.is_none();
    if plan.merge
        && job.stopping.is_none()
        && matches!(&progress, JobProgress::Done(outcome) if whole(outcome))
    {
        for (place, branch) in job.branches().into_iter().enumerate() {
            let id = if place == 0 {
                "merge".to_owned()
            } else {
                format!("merge-{}", place + 1)
            };
            if !has_ended(job, &id) {
                return JobProgress::Pending(vec![Task {
                    id,
                    kind: TaskKind::Merge(branch.clone()),
                }]);
            }
        }
    }
    progress
}

/// The files whose changes are neither on a branch nor in the person's checkout.
fn files_left_off_branch(job: &Job) -> BTreeSet<&String> {
    let endings = job
        .attempts()
        .filter(|attempt| attempt.start.worktree.is_some())
        .filter_map(Attempt::result);
    endings.flat_map(|ending| &ending.left_out).collect()
}

fn plan_of(job: &Job) -> Option<&Plan> {
    job.setup.as_ref().map(|place| &place.plan)
}

fn has_ended(job: &Job, task: &str) -> bool {
    matches!(
        job.task_state(task),
        TaskState::Done(_) | TaskState::Failed { .. }
    )
}

/// Those of `parts` that are not empty, with `between` between them.
pub fn join_non_empty(parts: &[&str], between: &str) -> String {
    parts
        .iter()
        .copied()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(between)
}

impl Task {
    fn step(id: TaskId, part: StepTask) -> Self {
        Self {
            id,
            kind: TaskKind::Step(Box::new(part)),
        }
    }

    /// Whether it is fbatch's own work rather than a call of the worker.
    pub fn is_builtin(&self) -> bool {
        !matches!(&self.kind, TaskKind::Step(part) if part.builtin().is_none())
    }
}

impl StepTask {
    pub fn is_checked(&self) -> bool {
        !self.is_synthesis
            && self
                .step
                .as_ref()
                .is_none_or(|step| step.approval.is_none())
    }

    pub fn builtin(&self) -> Option<BuiltinStep> {
        self.step.as_ref()?.builtin
    }
}
