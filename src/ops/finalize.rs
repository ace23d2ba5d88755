//! Records what follows from attempts that have ended. Any process may do this.

use std::collections::HashSet;

use crate::base::error::Result;
use crate::ledger::{Ledger, claim};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Event, Key, Verdict};
use crate::schedule::conclude;
use crate::sys::process;
use crate::worker;

/// Kills what is left of the attempts whose supervisor is gone, and records them as lost.
pub fn record_lost_attempts(project: &Project, ledger: &mut Ledger) -> Result<()> {
    let mut ledger = ledger.lock()?;
    let lost = claim::abandoned(&project.state_dir(), ledger.history());

    for (job, task, attempt) in ledger.history().running() {
        if lost
            .iter()
            .any(|(key, id)| *key == job.item.key && id == task)
        {
            tracing::debug!(task, "its supervisor is gone");
            let marker = worker::claim_marker(&attempt.start.supervisor);
            process::kill_by_env(worker::CLAIM_VARIABLE, &marker);
        }
    }

    let mut events = Vec::new();
    for (key, task) in lost {
        claim::remove_abandoned(&ledger, &key, &task);
        events.push(Event::Ended {
            key,
            task,
            result: Box::new(Verdict::Lost.into()),
        });
    }
    ledger.append(&events)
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
