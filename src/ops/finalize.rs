//! Records what follows from attempts that have ended. Any process may do this.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::poll;
use crate::ledger::{Ledger, claim};
use crate::model::history::{Attempt, History};
use crate::model::project::Project;
use crate::model::stored::{Event, Key, Outcome, State, Verdict};
use crate::schedule::conclude;
use crate::{process, sys, worker};

/// A process that is being killed releases its locks this long before it is gone, at the most.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Kills what is left of the attempts whose supervisor is gone, and records them as lost.
///
/// In a copy of the project, an attempt of the original's is left alone, and its job is skipped.
pub fn record_lost_attempts(project: &Project, ledger: &mut Ledger) -> Result<()> {
    let state_dir = project.state_dir();
    let mut ledger = ledger.lock()?;

    let mut events = Vec::new();
    let mut copied_jobs = HashSet::new();
    for (job, task, attempt) in ledger.history().running() {
        let key = &job.item.key;
        if claim::is_alive(&state_dir, key, task, attempt) {
            continue;
        }

        if !runs_in_original(&state_dir, attempt) {
            tracing::debug!(task, "its supervisor is gone");
            let marker = worker::claim_marker(&attempt.start.supervisor);
            sys::process::kill_by_env(worker::CLAIM_VARIABLE, &marker);
        } else if job.stopping.is_none() {
            copied_jobs.insert(key.clone());
        }

        claim::remove_abandoned(&ledger, key, task);
        events.push(Event::Ended {
            key: key.clone(),
            task: task.clone(),
            result: Box::new(Verdict::Lost.into()),
        });
    }

    events.extend(copied_jobs.into_iter().map(|key| Event::Finished {
        key,
        outcome: copied_job_outcome(),
    }));
    ledger.append(&events)
}

/// Whether an attempt whose claim is free belongs to the folder that this one was copied from.
fn runs_in_original(state_dir: &Path, attempt: &Attempt) -> bool {
    // A file system's snapshot keeps the folder's id, and an earlier release recorded none.
    let has_exited = || !process::is_alive(&attempt.start.supervisor);
    claim::is_from_original(state_dir, attempt)
        || !poll::until(EXIT_TIMEOUT, POLL_INTERVAL, has_exited)
}

fn copied_job_outcome() -> Outcome {
    let cause = "it was running when this project was copied; \
                 that attempt was left to the original folder, which gets its result";
    Outcome {
        attention: Some(format!("{cause}. Retry it to run it here too")),
        ..Outcome::new(State::Skipped, cause)
    }
}

/// Pauses workers that keep failing, and finishes the jobs that are over.
///
/// With `only`, no other item's job is considered.
pub fn finish_jobs(
    project: &Project,
    ledger: &mut Ledger,
    only: Option<&HashSet<Key>>,
) -> Result<()> {
    while !next_events(project, ledger.history(), only).is_empty() {
        ledger.transact(|history| Ok(next_events(project, history, only)))?;
    }
    Ok(())
}

fn next_events(project: &Project, history: &History, only: Option<&HashSet<Key>>) -> Vec<Event> {
    // A pause can excuse a failure, so it comes first.
    let pauses = conclude::circuit_breaker_events(history);
    if !pauses.is_empty() {
        return pauses;
    }
    conclude::finished_events(history, &project.config, only)
}
