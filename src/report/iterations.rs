//! An item's iterations, as `show --json` and `events --json` tell of them. Programs rely on these fields.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::describe::Spend;
use crate::model::history::Job;
use crate::model::stored::{Artifact, State};
use crate::recipe::{iterations, steps};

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

/// Empty until work on the job begins. `artifacts` are all of the job's, from the project root.
pub fn of(job: &Job, artifacts: &[Artifact]) -> Vec<IterationDetail> {
    let Some(place) = &job.setup else {
        return Vec::new();
    };
    let detail = |(iteration, lane): (u32, steps::StepSequence)| {
        let (state, reason) = iterations::iteration_state(job, &lane);
        let folder = format!("{}/{}/", place.folder, steps::iteration_dir(iteration));
        let ends = lane
            .attempts
            .iter()
            .filter_map(|attempt| Some(attempt.end.as_ref()?.at));
        IterationDetail {
            iteration,
            state,
            reason: Some(reason).filter(|reason| state != State::Completed && !reason.is_empty()),
            result: lane
                .outcome()
                .filter(|_| state == State::Completed)
                .map(|outcome| outcome.summary.clone()),
            started_at: lane.attempts.iter().map(|attempt| attempt.started).min(),
            ended_at: ends.max().filter(|_| state.is_final()),
            elapsed_s: lane.elapsed().as_secs_f64(),
            cost_usd: Spend::of(lane.attempts.iter().copied()).usd(),
            artifacts: artifacts
                .iter()
                .filter(|artifact| artifact.path.starts_with(&folder))
                .cloned()
                .collect(),
        }
    };
    (1..)
        .zip(iterations::sequences(job, &place.plan))
        .map(detail)
        .collect()
}

/// The iteration that a task belongs to, and where that iteration stands.
pub fn of_task(job: &Job, task: &str) -> Option<(u32, State)> {
    let plan = &job.setup.as_ref()?.plan;
    let is_its = |rest: &str| rest.is_empty() || rest.starts_with('-');
    let iteration = (1..=plan.iterations?).find(|n| {
        task.strip_prefix(&steps::iteration_dir(*n))
            .is_some_and(is_its)
    })?;
    Some((
        iteration,
        iterations::iteration_state(job, &steps::walk(job, plan, iteration)).0,
    ))
}
