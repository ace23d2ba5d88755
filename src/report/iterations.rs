//! The state of each iteration of a job, from which its JSON and its `REPORT.md` are made.

use jiff::Timestamp;

use super::Spend;
use crate::model::history::{Job, TaskState};
use crate::model::stored::{FailureKind, Plan, State};
use crate::recipe::JobProgress;
use crate::recipe::steps::{self, StepSequence};

/// One iteration of a job, and how far it has come.
pub struct IterationState<'a> {
    /// Counted from 1.
    pub number: u32,
    pub steps: StepSequence<'a>,
    pub state: State,
    /// Why it did not complete, a warning about it, or what it waits for. May be empty.
    pub message: String,
}

/// Lists a job's iterations. There are none without the option, or before work on the job begins.
pub fn of_job(job: &Job) -> Vec<IterationState<'_>> {
    let Some(setup) = &job.setup else {
        return Vec::new();
    };
    (1..=setup.plan.iterations.unwrap_or(0))
        .map(|number| IterationState::new(job, &setup.plan, number))
        .collect()
}

/// The iteration that a task belongs to, if it belongs to one.
pub fn of_task<'a>(job: &'a Job, task: &str) -> Option<IterationState<'a>> {
    let plan = &job.setup.as_ref()?.plan;
    let number = (1..=plan.iterations?).find(|number| {
        // A task's id is its iteration's directory, perhaps with a step after a dash.
        task.strip_prefix(&steps::iteration_dir(*number))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    })?;
    Some(IterationState::new(job, plan, number))
}

impl<'a> IterationState<'a> {
    fn new(job: &'a Job, plan: &'a Plan, number: u32) -> Self {
        let steps = steps::walk(job, plan, number);
        let (state, message) = state_and_message(job, &steps.progress);
        Self {
            number,
            steps,
            state,
            message,
        }
    }

    /// Its directory, from the job's directory.
    pub fn dir(&self) -> String {
        steps::iteration_dir(self.number)
    }

    /// Its state as the reports name it, which is `timeout` for that kind of failure.
    pub fn status(&self) -> String {
        if self.timed_out() {
            "timeout".to_owned()
        } else {
            self.state.to_string()
        }
    }

    /// Whether the failure that its message reports was a timeout.
    fn timed_out(&self) -> bool {
        let results = self
            .steps
            .attempts
            .iter()
            .filter_map(|attempt| attempt.result());
        results
            .filter(|result| result.verdict.failure() == Some(&self.message))
            .any(|result| result.verdict.failure_kind() == Some(FailureKind::TimedOut))
    }

    /// When an attempt of it last started or ended.
    pub fn last_activity(&self) -> Option<Timestamp> {
        let attempts = self.steps.attempts.iter();
        attempts
            .map(|attempt| attempt.end.as_ref().map_or(attempt.started, |end| end.at))
            .max()
    }

    pub fn spend(&self) -> Spend {
        Spend::of(self.steps.attempts.iter().copied())
    }
}

fn state_and_message(job: &Job, progress: &JobProgress) -> (State, String) {
    let tasks = match progress {
        JobProgress::Pending(tasks) => tasks,
        JobProgress::Done(outcome) => {
            let message = outcome.attention.as_ref().unwrap_or(&outcome.cause);
            return (outcome.state, message.clone());
        }
    };

    let has_task = |state| tasks.iter().any(|task| job.task_state(&task.id) == state);
    if let Some(outcome) = job.outcome() {
        // The job ended before this iteration did.
        (State::Failed, outcome.cause.clone())
    } else if has_task(TaskState::Running) {
        (State::Running, String::new())
    } else if has_task(TaskState::AwaitingAnswer) {
        (State::Waiting, "waits for your answer".to_owned())
    } else {
        (State::Queued, String::new())
    }
}
