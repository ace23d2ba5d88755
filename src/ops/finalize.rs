//! Draws the conclusions from attempts that have ended, for whichever process comes by.

use std::collections::HashSet;

use crate::base::error::Result;
use crate::ledger::{Ledger, claim};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Event, Key, Verdict};
use crate::schedule::conclude;
use crate::sys::process;
use crate::worker;

/// Records as lost the attempts whose supervisor is gone, once nothing of theirs is still running.
pub fn record_lost_attempts(project: &Project, ledger: &mut Ledger) -> Result<()> {
    let state = project.state_dir();
    ledger.transact(|history| {
        let lost = claim::abandoned(&state, history);
        for (_, task, attempt) in history
            .running()
            .filter(|(job, task, _)| lost.contains(&(job.item.key.clone(), (*task).clone())))
        {
            tracing::debug!(task, "its supervisor is gone");
            process::kill_by_env(
                worker::CLAIM_VARIABLE,
                &worker::claim_marker(&attempt.start.supervisor),
            );
        }
        lost.iter()
            .for_each(|(key, task)| claim::discard(&state, key, task));
        Ok(lost
            .into_iter()
            .map(|(key, task)| Event::Ended {
                key,
                task,
                result: Box::new(Verdict::Lost.into()),
            })
            .collect())
    })
}

/// Pauses workers that keep failing, and finishes the jobs that are over, among `only` if that is given.
pub fn finish_jobs(
    project: &Project,
    ledger: &mut Ledger,
    only: Option<&HashSet<Key>>,
) -> Result<()> {
    let due = |history: &History| {
        // A pause can excuse a failure, so it comes first.
        Some(conclude::circuit_breaker_events(history))
            .filter(|trips| !trips.is_empty())
            .unwrap_or_else(|| conclude::finished_events(history, &project.config, only))
    };
    while !due(ledger.history()).is_empty() {
        ledger.transact(|history| Ok(due(history)))?;
    }
    Ok(())
}
