//! A job that runs the same item several times. Each iteration fails or completes by itself.

use super::steps::{self, StepSequence};
use super::{JobProgress, REPORT_FILE, StepTask, Task};
use crate::base::text;
use crate::model::history::{Job, TaskState};
use crate::model::stored::{Outcome, Plan, State};

/// The id, and the directory, of the task that combines the iterations' results.
pub const SYNTHESIS_TASK: &str = "synthesis";

/// The step sequence of each iteration, in order. A job without iterations has none.
pub fn sequences<'a>(job: &'a Job, plan: &'a Plan) -> Vec<StepSequence<'a>> {
    (1..=plan.iterations.unwrap_or(0))
        .map(|iteration| steps::walk(job, plan, iteration))
        .collect()
}

/// The tasks of all iterations, then the synthesis if there is one, then the job's outcome.
pub(super) fn progress(job: &Job, plan: &Plan) -> JobProgress {
    let mut tasks = Vec::new();
    let mut outcomes = Vec::new();
    for sequence in sequences(job, plan) {
        match sequence.progress {
            JobProgress::Pending(pending) => tasks.extend(pending),
            JobProgress::Done(outcome) => outcomes.push(outcome),
        }
    }

    if tasks.is_empty() {
        combine(job, plan, &outcomes)
    } else {
        JobProgress::Pending(tasks)
    }
}

/// The job's progress once every iteration has its outcome. One success completes the job.
fn combine(job: &Job, plan: &Plan, outcomes: &[Outcome]) -> JobProgress {
    let completed: Vec<&Outcome> = outcomes
        .iter()
        .filter(|outcome| outcome.state == State::Completed)
        .collect();
    if completed.is_empty() {
        return JobProgress::Done(all_failed(outcomes));
    }

    let mut outcome = Outcome::new(State::Completed, "");
    outcome.page = Some(REPORT_FILE.to_owned());
    let mut warnings = iteration_warnings(outcomes);

    let total = text::pluralize(outcomes.len(), "iteration");
    let count = format!("{} of {total} completed", completed.len());
    if completed.len() < outcomes.len() {
        warnings.insert(0, format!("only {count}"));
        outcome.facts.push(format!("partial: {count}"));
    } else {
        outcome.facts.push(count);
    }

    if let [only] = completed[..] {
        outcome.summary.clone_from(&only.summary);
    } else if plan.synthesis {
        match job.task_state(SYNTHESIS_TASK) {
            TaskState::Done(result) => outcome.summary = steps::summary_text(result).to_owned(),
            TaskState::Failed { cause, .. } => {
                warnings.push(format!("the synthesis failed: {cause}"));
            }
            _ => return JobProgress::Pending(vec![synthesis_task()]),
        }
    }

    if !warnings.is_empty() {
        outcome.attention = Some(text::list_up_to(warnings.into_iter(), 5));
    }
    JobProgress::Done(outcome)
}

fn all_failed(outcomes: &[Outcome]) -> Outcome {
    let causes = text::list_up_to(iteration_warnings(outcomes).into_iter(), 3);
    let mut outcome = Outcome::new(State::Failed, format!("no iteration completed; {causes}"));

    outcome.page = Some(REPORT_FILE.to_owned());
    if let Some(last) = outcomes.last() {
        outcome.summary.clone_from(&last.summary);
    }
    outcome
}

/// A line for each iteration that failed or needs the user's attention.
fn iteration_warnings(outcomes: &[Outcome]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (number, outcome) in (1..).zip(outcomes) {
        if !outcome.cause.is_empty() {
            warnings.push(format!("iteration {number}: {}", outcome.cause));
        } else if let Some(attention) = &outcome.attention {
            warnings.push(format!("iteration {number}: {attention}"));
        }
    }
    warnings
}

fn synthesis_task() -> Task {
    let task = StepTask {
        dir: SYNTHESIS_TASK.to_owned(),
        is_synthesis: true,
        ..StepTask::default()
    };
    Task::step(SYNTHESIS_TASK.to_owned(), task)
}
