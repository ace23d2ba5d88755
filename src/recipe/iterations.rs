//! The same item several times over. Each iteration is a lane that fails or completes by itself.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::steps::{self, StepSequence};
use super::{JobProgress, Plan, REPORT_FILE, StepTask, Task};
use crate::base::{text, time};
use crate::model::history::{Job, TaskState};
use crate::model::stored::{Outcome, State};
use crate::report::status::{self, RunStatus};

pub const SYNTHESIS_TASK: &str = "synthesis";

pub fn sequences<'a>(job: &'a Job, plan: &'a Plan) -> Vec<StepSequence<'a>> {
    (1..=plan.iterations.unwrap_or(0))
        .map(|iteration| steps::walk(job, plan, iteration))
        .collect()
}

pub fn progress(job: &Job, plan: &Plan) -> JobProgress {
    let count = plan.iterations.unwrap_or(0);
    let mut tasks = Vec::new();
    let mut ended = Vec::new();
    for lane in sequences(job, plan) {
        match lane.progress {
            JobProgress::Pending(more) => tasks.extend(more),
            JobProgress::Done(outcome) => ended.push(outcome),
        }
    }
    if !tasks.is_empty() {
        return JobProgress::Pending(tasks);
    }
    let completed: Vec<_> = ended
        .iter()
        .filter(|outcome| outcome.state == State::Completed)
        .collect();
    let trouble = |(place, outcome): (usize, &Outcome)| {
        let words = Some(&outcome.cause)
            .filter(|cause| !cause.is_empty())
            .or(outcome.attention.as_ref())?;
        Some(format!("iteration {}: {words}", place + 1))
    };
    let mut troubles: Vec<_> = ended.iter().enumerate().filter_map(trouble).collect();
    let mut outcome = Outcome {
        page: Some(REPORT_FILE.to_owned()),
        ..Outcome::new(State::Completed, "")
    };
    let Some(first) = completed.first() else {
        let cause = format!(
            "no iteration completed; {}",
            text::list_up_to(troubles.into_iter(), 3)
        );
        let words = ended.pop().map(|last| last.summary).unwrap_or_default();
        return JobProgress::Done(Outcome {
            state: State::Failed,
            cause,
            summary: words,
            ..outcome
        });
    };
    let tally = format!(
        "{} of {} completed",
        completed.len(),
        text::pluralize(count as usize, "iteration")
    );
    if completed.len() < ended.len() {
        troubles.insert(0, format!("only {tally}"));
        outcome.facts.push(format!("partial: {tally}"));
    } else {
        outcome.facts.push(tally);
    }
    if completed.len() == 1 {
        outcome.summary.clone_from(&first.summary);
    } else if plan.synthesis {
        match job.task_state(SYNTHESIS_TASK) {
            TaskState::Done(ending) => outcome.summary = steps::summary_text(ending).to_owned(),
            TaskState::Failed { cause, .. } => {
                troubles.push(format!("the synthesis failed: {cause}"))
            }
            _ => {
                let part = StepTask {
                    dir: SYNTHESIS_TASK.to_owned(),
                    is_synthesis: true,
                    ..StepTask::default()
                };
                return JobProgress::Pending(vec![Task::step(SYNTHESIS_TASK.to_owned(), part)]);
            }
        }
    }
    outcome.attention = (!troubles.is_empty()).then(|| text::list_up_to(troubles.into_iter(), 5));
    JobProgress::Done(outcome)
}

/// An item's own `STATUS.json`. Programs rely on these fields: add, and never change.
#[derive(Serialize, JsonSchema)]
pub struct Status<'a> {
    pub run_id: &'a str,
    pub topic: &'a str,
    pub iterations: usize,
    pub concurrency: usize,
    pub status: RunStatus,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub completed_at: Option<Timestamp>,
    pub progress: Counts,
    /// Null until an iteration has completed, and once all is over.
    pub eta_s: Option<u64>,
    pub iterations_status: Vec<Iteration>,
}

#[derive(Serialize, JsonSchema)]
pub struct Counts {
    #[serde(flatten)]
    pub states: status::Progress,
    /// The share of iterations that have ended, well or badly.
    pub percent: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Iteration {
    pub iteration: usize,
    /// A state, or `timeout`.
    pub status: String,
    pub message: String,
    /// When it last started or ended.
    #[schemars(with = "Option<String>")]
    pub timestamp: Option<Timestamp>,
}

impl<'a> Status<'a> {
    /// `slots` is the runner's concurrency.
    pub fn new(
        job: &'a Job,
        plan: &Plan,
        lanes: &[StepSequence],
        slots: usize,
        now: Timestamp,
    ) -> Self {
        let concurrency = plan
            .concurrency
            .map_or(slots, |most| slots.min(most as usize))
            .max(1);
        let stands: Vec<_> = lanes
            .iter()
            .map(|lane| iteration_state(job, lane))
            .collect();
        let states = status::Progress::of(stands.iter().map(|(state, _)| *state));
        let iteration =
            |(place, (lane, (state, message))): (usize, (&StepSequence, (State, String)))| {
                Iteration {
                    iteration: place + 1,
                    status: if message.starts_with("timed out") {
                        "timeout".to_owned()
                    } else {
                        state.to_string()
                    },
                    message,
                    timestamp: lane
                        .attempts
                        .iter()
                        .map(|one| one.end.as_ref().map_or(one.started, |end| end.at))
                        .max(),
                }
            };
        Self {
            run_id: job.setup.as_ref().map_or("", |place| &place.run),
            topic: &job.item.title,
            iterations: lanes.len(),
            concurrency,
            status: match job.outcome() {
                None => RunStatus::Running,
                Some(outcome) if outcome.state != State::Completed && states.completed > 0 => {
                    RunStatus::Partial
                }
                Some(_) => states.final_run_status(),
            },
            started_at: job
                .attempts()
                .map(|attempt| attempt.started)
                .min()
                .unwrap_or(job.created),
            completed_at: job.end.as_ref().map(|finish| finish.at),
            progress: Counts {
                states,
                percent: 100 * (states.completed + states.failed) / lanes.len().max(1),
            },
            eta_s: eta(lanes, concurrency, now)
                .filter(|_| job.end.is_none())
                .map(|eta| eta.as_secs_f64().ceil() as u64),
            iterations_status: lanes
                .iter()
                .zip(stands)
                .enumerate()
                .map(iteration)
                .collect(),
        }
    }
}

/// Where an iteration stands, and why.
pub fn iteration_state(job: &Job, lane: &StepSequence) -> (State, String) {
    let tasks = match (&lane.progress, job.outcome()) {
        (JobProgress::Done(end), _) => {
            return (
                end.state,
                end.attention.clone().unwrap_or_else(|| end.cause.clone()),
            );
        }
        (JobProgress::Pending(_), Some(end)) => return (State::Failed, end.cause.clone()),
        (JobProgress::Pending(tasks), None) => tasks,
    };
    let any = |state: TaskState| tasks.iter().any(|task| job.task_state(&task.id) == state);
    match (any(TaskState::Running), any(TaskState::AwaitingAnswer)) {
        (true, _) => (State::Running, String::new()),
        (false, true) => (State::Waiting, "waits for your answer".to_owned()),
        (false, false) => (State::Queued, String::new()),
    }
}

/// Each iteration that is left is taken to need the mean time of those that completed.
fn eta(lanes: &[StepSequence], slots: usize, now: Timestamp) -> Option<Duration> {
    let times: Vec<_> = lanes
        .iter()
        .filter(|lane| lane.is_completed())
        .map(StepSequence::elapsed)
        .collect();
    let mean = times
        .iter()
        .sum::<Duration>()
        .checked_div(times.len() as u32)?;
    let mut ends = vec![Duration::ZERO; slots.min(lanes.len())];
    for lane in lanes.iter().filter(|lane| lane.outcome().is_none()) {
        let running = lane.attempts.iter().filter(|attempt| attempt.end.is_none());
        let spent: Duration = running
            .map(|attempt| time::between(attempt.started, now))
            .sum();
        *ends.iter_mut().min()? += mean.saturating_sub(spent);
    }
    ends.into_iter().max()
}
