//! The task of a job that has been reopened, and the outcome that it leads to.

use super::steps::summary_text;
use super::{JobProgress, StepTask, Task, update};
use crate::model::history::{Job, Reopening, TaskState};
use crate::model::layout::OUTPUT;
use crate::model::stored::{FollowUpRequest, Outcome, State, Verdict};

/// The directory of a revision, relative to the job's.
pub fn revision_dir(number: usize) -> String {
    format!("revision-{number}")
}

/// The progress of `job`, whose newest follow-up is `reopening`.
pub(super) fn progress(job: &Job, reopening: &Reopening) -> JobProgress {
    match &reopening.follow_up.request {
        FollowUpRequest::Revise { branch_name, .. } => {
            revision_progress(job, reopening, branch_name.as_deref())
        }
        FollowUpRequest::Update(request) => update::progress(job, reopening, request),
    }
}

/// The outcome of a job whose follow-up leaves it as it was.
pub fn unchanged_outcome(reopening: &Reopening) -> Outcome {
    let earlier = reopening.earlier_outcome().cloned();
    earlier.unwrap_or_else(|| Outcome::new(State::Completed, ""))
}

/// A revision is one call, so it cannot vouch for the steps or the files that the first work never
/// got through.
fn unfinished_plan_warning(job: &Job, revision: &Reopening) -> Option<String> {
    let plan = &job.setup.as_ref()?.plan;
    if revision.earlier.rounds.first()?.outcome.state == State::Completed {
        return None;
    }

    let left = match (&plan.each, &plan.recipe) {
        (Some(_), _) => "which of its files are done was not checked",
        (None, Some(recipe)) if !recipe.is_single_call() => "the rest of its recipe did not run",
        _ => return None,
    };
    Some(format!("a revision finished it in one call, so {left}"))
}

fn revision_progress(job: &Job, revision: &Reopening, branch: Option<&str>) -> JobProgress {
    let number = revision.earlier.rounds.len();
    let dir = revision_dir(number);
    let page = Some(format!("{dir}/{OUTPUT}"));

    match job.task_state(&revision.task) {
        TaskState::Done(result) => JobProgress::Done(Outcome {
            summary: summary_text(result).to_owned(),
            page,
            attention: unfinished_plan_warning(job, revision),
            ..Outcome::new(State::Completed, "")
        }),
        TaskState::Failed { cause, last } => {
            let cause = format!("revision {number} failed: {cause}");
            let was_lost = last.verdict == Verdict::Lost;
            JobProgress::Done(Outcome {
                summary: last.excerpt.clone(),
                page: page.filter(|_| !was_lost),
                attention: was_lost.then(|| cause.clone()),
                ..Outcome::new(State::Failed, cause)
            })
        }
        TaskState::Due(_) | TaskState::Running | TaskState::AwaitingAnswer => {
            let task = StepTask {
                dir,
                is_revision: true,
                branch: branch.map(str::to_owned),
                ..StepTask::default()
            };
            JobProgress::Pending(vec![Task::step(revision.task.clone(), task)])
        }
    }
}
