//! The events that follow from attempts having ended.

use std::collections::HashSet;

use crate::model::config::Config;
use crate::model::history::{History, Job, TaskState};
use crate::model::stored::{Event, Key, Kind, Outage, Outcome, PausedUntil, State, StopCause};
use crate::recipe::{self, JobProgress};

use super::budget;

/// Items in a row that must fail alike before their worker is blamed.
const STREAK: usize = 3;
/// The same, when the failure came with no words: a bare exit status is weaker evidence.
const SILENT_STREAK: usize = 5;

/// Pauses workers that fail item after item in the same way. Must be recorded before [`finishes`] is asked.
pub fn circuit_breaker_events(history: &History) -> Vec<Event> {
    let tripped = history.workers.iter().filter_map(|(name, worker)| {
        let streak = &worker.consecutive_failures;
        let (key, task) = streak.tasks.last()?;
        let last = history.job(key)?.tasks.get(task)?.attempts.last()?;
        // An agent's error is in the cause itself.
        let silent = last.start.kind == Kind::Command
            && last
                .result()
                .is_none_or(|ending| ending.excerpt.trim().is_empty());
        (streak.tasks.len() >= if silent { SILENT_STREAK } else { STREAK }).then(|| {
            Event::CircuitOpened {
                worker: name.clone(),
                outage: Outage {
                    cause: format!(
                        "{} items in a row failed in the same way: {}",
                        streak.tasks.len(),
                        streak.cause
                    ),
                    until: PausedUntil::UserResumes,
                },
            }
        })
    });
    tripped.collect()
}

/// Finishes the jobs that have nothing left to do, among `only` if that is given.
pub fn finished_events(
    history: &History,
    config: &Config,
    only: Option<&HashSet<Key>>,
) -> Vec<Event> {
    let finished = |job: &Job| {
        Some(Event::Finished {
            key: job.item.key.clone(),
            outcome: outcome(job, config)?,
        })
    };
    let Some(keys) = only else {
        return history.active().filter_map(finished).collect();
    };
    let mut jobs: Vec<_> = keys
        .iter()
        .filter_map(|key| history.unfinished(key))
        .collect();
    jobs.sort_by_key(|job| job.offset);
    jobs.into_iter()
        .filter(|job| job.setup.is_some())
        .filter_map(finished)
        .collect()
}

/// How an opened job ends, if it is over.
pub fn outcome(job: &Job, config: &Config) -> Option<Outcome> {
    if job.is_running() {
        return None;
    }
    let tasks = match recipe::progress(job) {
        // Work that got done counts, even if a stop was on its way.
        JobProgress::Done(outcome) => return Some(outcome),
        JobProgress::Pending(tasks) => tasks,
    };
    let last = job
        .attempts()
        .filter_map(|attempt| attempt.end.as_ref())
        .max_by_key(|end| end.at);
    let last = last.map(|end| &end.result);
    let words = last
        .map(|ending| ending.excerpt.clone())
        .unwrap_or_default();
    let unfinished = |state, cause: &str| Outcome {
        summary: words.clone(),
        ..Outcome::new(state, cause)
    };
    match (
        job.stopping,
        last.and_then(|ending| ending.verdict.failure()),
    ) {
        (Some(StopCause::Cancelled), _) => Some(unfinished(
            State::Cancelled,
            "cancelled with `fbatch cancel`",
        )),
        (Some(StopCause::Withdrawn), Some(cause)) => Some(unfinished(State::Failed, cause)),
        (Some(StopCause::Withdrawn), None) => Some(Outcome {
            unarchived: true,
            // No editor has ever held its words, so they may have gone unseen.
            attention: (job.explicitly_queued && job.number == 1).then(|| {
                format!(
                    "it was added, and then changed or vanished from {} before it finished",
                    job.item.source
                )
            }),
            ..unfinished(
                State::Cancelled,
                "its text was edited or deleted before it finished",
            )
        }),
        (None, failure) => {
            let wants_more = |task: &recipe::Task| {
                !task.is_builtin() && matches!(job.task_state(&task.id), TaskState::Due(_))
            };
            let spent = budget::exhausted_item_budget(job, config)
                .filter(|_| tasks.iter().any(wants_more))?;
            let failure = failure
                .map(|cause| format!(" after: {cause}"))
                .unwrap_or_default();
            Some(unfinished(
                State::Failed,
                &format!("its budget of {} is spent{failure}", budget::dollars(spent)),
            ))
        }
    }
}

/// The outcome of a design whose `status` says that it is settled.
pub fn closed_design_outcome(status: &str) -> Outcome {
    let cause = format!("its status is {status}, so `next_action` is reset without running");
    Outcome {
        unarchived: true,
        ..Outcome::new(State::Skipped, cause)
    }
}
