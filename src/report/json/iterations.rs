//! A job's iterations, for `show --json`, the job's `STATUS.json` and each iteration's
//! `metadata.json`.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::status::{Progress, RunStatus};
use crate::base::time;
use crate::model::history::Job;
use crate::model::stored::{Artifact, State};
use crate::report::iterations::{self, IterationState};

#[derive(Debug, Serialize, JsonSchema)]
pub struct IterationDetail {
    /// Counted from 1.
    pub iteration: u32,
    /// One that a cancellation cut short has failed.
    pub state: State,
    /// Why it did not complete, or what it waits for.
    pub reason: Option<String>,
    /// The worker's own account of completed work.
    pub result: Option<String>,
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    pub elapsed_s: f64,
    pub cost_usd: Option<f64>,
    pub artifacts: Vec<Artifact>,
}

/// Describes each iteration of a job. `artifacts` are all of the job's, from the project root.
pub(super) fn details(job: &Job, artifacts: &[Artifact]) -> Vec<IterationDetail> {
    let Some(setup) = &job.setup else {
        return Vec::new();
    };
    iterations::of_job(job)
        .iter()
        .map(|iteration| IterationDetail::new(iteration, &setup.folder, artifacts))
        .collect()
}

impl IterationDetail {
    fn new(iteration: &IterationState, job_dir: &str, artifacts: &[Artifact]) -> Self {
        let IterationState {
            number,
            steps,
            state,
            message,
        } = iteration;
        let is_completed = *state == State::Completed;
        let ends = steps
            .attempts
            .iter()
            .filter_map(|attempt| attempt.end.as_ref());
        let dir = format!("{job_dir}/{}/", iteration.dir());

        Self {
            iteration: *number,
            state: *state,
            reason: (!is_completed && !message.is_empty()).then(|| message.clone()),
            result: steps
                .outcome()
                .filter(|_| is_completed)
                .map(|outcome| outcome.summary.clone()),
            started_at: steps.attempts.iter().map(|attempt| attempt.started).min(),
            ended_at: ends.map(|end| end.at).max().filter(|_| state.is_final()),
            elapsed_s: steps.elapsed().as_secs_f64(),
            cost_usd: iteration.spend().usd(),
            artifacts: artifacts
                .iter()
                .filter(|artifact| artifact.path.starts_with(&dir))
                .cloned()
                .collect(),
        }
    }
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
    pub states: Progress,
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
    /// The status of a job with iterations, or `None` for any other job.
    ///
    /// `slots` is the runner's concurrency.
    pub fn of(job: &'a Job, slots: usize, now: Timestamp) -> Option<Self> {
        let setup = job
            .setup
            .as_ref()
            .filter(|setup| setup.plan.iterations.is_some())?;
        let iterations = iterations::of_job(job);
        let states = Progress::of(iterations.iter().map(|iteration| iteration.state));

        let own_limit = setup
            .plan
            .concurrency
            .map_or(usize::MAX, |limit| limit as usize);
        let concurrency = slots.min(own_limit).max(1);
        let eta = eta(&iterations, concurrency, now).filter(|_| job.end.is_none());

        let status = match job.outcome() {
            None => RunStatus::Running,
            Some(outcome) if outcome.state != State::Completed && states.completed > 0 => {
                RunStatus::Partial
            }
            Some(_) => states.final_run_status(),
        };
        let first_start = job.attempts().map(|attempt| attempt.started).min();
        let percent = 100 * (states.completed + states.failed) / iterations.len().max(1);

        Some(Self {
            run_id: &setup.run,
            topic: &job.item.title,
            iterations: iterations.len(),
            concurrency,
            status,
            started_at: first_start.unwrap_or(job.created),
            completed_at: job.end.as_ref().map(|end| end.at),
            progress: Counts { states, percent },
            eta_s: eta.map(|eta| eta.as_secs_f64().ceil() as u64),
            iterations_status: iterations.iter().map(Iteration::new).collect(),
        })
    }
}

impl Iteration {
    fn new(iteration: &IterationState) -> Self {
        Self {
            iteration: iteration.number as usize,
            status: iteration.status(),
            message: iteration.message.clone(),
            timestamp: iteration.last_activity(),
        }
    }
}

/// The time until all iterations have ended, if each takes the mean time of those that completed.
fn eta(iterations: &[IterationState], slots: usize, now: Timestamp) -> Option<Duration> {
    let sequences = || iterations.iter().map(|iteration| &iteration.steps);
    let times: Vec<_> = sequences()
        .filter(|steps| steps.is_completed())
        .map(|steps| steps.elapsed())
        .collect();
    let mean = times
        .iter()
        .sum::<Duration>()
        .checked_div(times.len() as u32)?;

    // Each unfinished iteration goes to the slot that is free first.
    let mut slot_free_in = vec![Duration::ZERO; slots.min(iterations.len())];
    for steps in sequences().filter(|steps| steps.outcome().is_none()) {
        let running = steps
            .attempts
            .iter()
            .filter(|attempt| attempt.end.is_none());
        let spent = running
            .map(|attempt| time::between(attempt.started, now))
            .sum();
        *slot_free_in.iter_mut().min()? += mean.saturating_sub(spent);
    }
    slot_free_in.into_iter().max()
}

/// An iteration's `metadata.json`. `files` are from the iteration's directory.
pub fn metadata(job: &Job, iteration: &IterationState, files: &[String]) -> Value {
    let attempts = iteration.steps.attempts.iter();
    let worker_calls = attempts
        .filter(|attempt| !attempt.start.builtin_step)
        .count();

    json!({
        "iteration": iteration.number,
        "topic": job.item.title,
        "timestamp": iteration.last_activity(),
        "status": iteration.status(),
        "message": iteration.message,
        "artifacts": files.len(),
        "files": files,
        "elapsed_s": iteration.steps.elapsed().as_secs_f64(),
        "cost_usd": iteration.spend().usd(),
        "attempts": worker_calls,
    })
}
