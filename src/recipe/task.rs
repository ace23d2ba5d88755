//! A task: the unit of a job that a supervisor attempts.

use std::sync::Arc;
use std::time::Duration;

use crate::model::stored::{Branch, BuiltinStep, DependencyConflict, Step, TaskId, Update};

/// One piece of a job's work.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// Unique within the job. The ledger records attempts under it.
    pub id: TaskId,
    pub kind: TaskKind,
}

/// What a task does.
#[derive(Clone, Debug, PartialEq)]
pub enum TaskKind {
    /// Calls the worker, or runs a built-in step.
    Step(Box<StepTask>),
    /// Merges these branches into the job's own.
    CombineBranches(Vec<Branch>),
    /// Merges this branch into the user's.
    Merge(Branch),
}

/// The part of a job that one step covers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepTask {
    /// `None` if the job has no recipe, so that the item is its own prompt.
    pub step: Option<Arc<Step>>,
    /// Counted from 1. It is 0 in a job without iterations.
    pub iteration: u32,
    /// Counted from 1. It is 0 outside a loop.
    pub round: u32,
    /// The task's directory, relative to the job's. It is empty if they are the same.
    pub dir: String,
    /// What the task's branch adds to the name of the job's. It is empty if they are the same.
    pub branch_suffix: String,
    /// With `each`: the task's files, as indexes into the plan's.
    pub files: Option<Vec<usize>>,
    /// The task whose file this one takes over, along with the user's answers to it.
    pub split_from: Option<TaskId>,
    /// What remains of the step's `within`.
    pub time_left: Option<Duration>,
    pub is_synthesis: bool,
    /// It is the job's newest revision.
    pub is_revision: bool,
    /// The name of its branch, if that does not follow from the job's.
    pub branch: Option<String>,
    /// The merge to finish, in place of work on the item.
    pub update: Option<UpdateTask>,
}

/// A merge that a worker is to finish.
#[derive(Clone, Debug, PartialEq)]
pub enum UpdateTask {
    /// Of one of the job's branches with other work.
    OwnBranch(Branch, Box<Update>),
    /// Of the work that the item comes after.
    Dependencies(DependencyConflict),
}

impl Task {
    pub(super) fn step(id: TaskId, step: StepTask) -> Self {
        let kind = TaskKind::Step(Box::new(step));
        Self { id, kind }
    }

    /// Whether the worker finishes a merge.
    pub fn is_update(&self) -> bool {
        matches!(&self.kind, TaskKind::Step(step) if step.update.is_some())
    }

    /// Whether fbatch does the task itself, without calling the worker.
    pub fn is_builtin(&self) -> bool {
        match &self.kind {
            TaskKind::Step(step) => step.builtin().is_some(),
            TaskKind::CombineBranches(_) | TaskKind::Merge(_) => true,
        }
    }
}

impl StepTask {
    /// Whether the worker's `check` runs afterwards. A review or a synthesis changes nothing, so
    /// there is nothing to check.
    pub fn is_checked(&self) -> bool {
        let step = self.step.as_ref();
        let is_review = step.is_some_and(|step| step.approval.is_some());
        !is_review && !self.is_synthesis
    }

    /// The built-in step to run in place of the worker, if any.
    pub fn builtin(&self) -> Option<BuiltinStep> {
        self.step.as_ref()?.builtin
    }
}
