//! Reopens a finished job, for a revision or an update.

use super::{OpsError, OpsResult};
use crate::ledger::Ledger;
use crate::model::history::{History, Job};
use crate::model::stored::FollowUp;

/// Durably gives `job` one more task, unless it is no longer as the caller saw it.
///
/// The job must have been archived: see [`History::can_reopen`].
pub fn reopen(ledger: &mut Ledger, job: &Job, follow_up: FollowUp) -> OpsResult<()> {
    let mut locked = ledger.lock()?;
    let event = job
        .reopened_event(follow_up)
        .filter(|_| is_current(locked.history(), job))
        .ok_or_else(|| OpsError::ChangedMeanwhile {
            title: job.item.title.clone(),
        })?;

    locked.append(&[event])?;
    drop(locked);
    Ok(ledger.sync()?)
}

fn is_current(history: &History, seen: &Job) -> bool {
    let current = history.job(&seen.item.key).unwrap_or(seen);
    history.can_reopen(current)
        && !history.is_being_merged(&seen.item.key)
        && current.number == seen.number
        && current.end == seen.end
        && current.decisions == seen.decisions
}
