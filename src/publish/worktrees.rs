//! Closes the worktrees of finished jobs, which must be done before they are archived.
//!
//! Closing is slow in a large repository, so it is done without the records lock. Several processes
//! may close the same worktree: it has a lock of its own, and no later job takes its branch's name.

use std::collections::HashSet;
use std::time::Duration;

use super::Publisher;
use crate::base::error::{LogErr, Result};
use crate::git::Worktrees;
use crate::ledger::runner_lock;
use crate::model::history::{History, Job};

/// The branches whose worktree this process has closed, or has failed to close. Each comes with the
/// number of its job's follow-ups, since one of those opens the worktree again.
#[derive(Default)]
pub(super) struct ClosedWorktrees(HashSet<(String, usize)>);

impl ClosedWorktrees {
    /// Whether `job` has no worktree left to close, and so may be archived.
    pub fn covers(&self, job: &Job) -> bool {
        worktrees_of(job).all(|worktree| self.0.contains(&worktree))
    }
}

/// Closes the worktrees of the jobs that await archiving. Call it without the records lock.
///
/// A worktree that cannot be closed is left in place, and does not hold up its job.
pub fn close_finished_worktrees(publisher: &Publisher) -> Result<()> {
    let mut ledger = publisher.ledger();
    ledger.catch_up()?;
    let branches = branches_awaiting_archive(ledger.history());

    let mut closed = publisher.closed_worktrees();
    closed.0.retain(|branch| branches.contains(branch));
    let open: Vec<_> = branches.difference(&closed.0).cloned().collect();
    drop(closed);
    if open.is_empty() {
        return Ok(());
    }

    // Otherwise a power cut could bring back an unfinished job whose worktree is gone.
    ledger.sync()?;
    drop(ledger);

    for (branch, follow_ups) in open {
        if let Err(error) = close(publisher, &branch) {
            tracing::warn!("the worktree of {branch} is left in place: {error}");
        }
        publisher.closed_worktrees().0.insert((branch, follow_ups));
    }

    remove_unwanted_checkouts(publisher);
    Ok(())
}

/// Removes the idle checkouts, unless a runner keeps them for its next items.
pub fn remove_unwanted_checkouts(publisher: &Publisher) {
    if runner_lock::live_runners(&publisher.project().state_dir()).is_empty() {
        remove_idle_checkouts(publisher, Duration::ZERO);
    }
}

fn branches_awaiting_archive(history: &History) -> HashSet<(String, usize)> {
    history
        .awaiting_archive()
        .flat_map(|job| worktrees_of(job))
        .collect()
}

fn worktrees_of(job: &Job) -> impl Iterator<Item = (String, usize)> {
    job.branches_to_close()
        .map(|branch| (branch.clone(), job.follow_ups().len()))
}

/// Removes the checkouts that hold no cache, once they have been idle for `min_idle`. Returns how
/// long it is until the next one is due.
pub fn remove_idle_checkouts(publisher: &Publisher, min_idle: Duration) -> Option<Duration> {
    // The runner has reported a repository that cannot be opened.
    let repo = publisher.repo().log_debug()??;
    Worktrees::new(&repo).remove_idle(min_idle).log_err()?
}

fn close(publisher: &Publisher, branch: &str) -> Result<()> {
    if let Some(repo) = publisher.repo()? {
        Worktrees::new(&repo).close(branch)?;
    }
    Ok(())
}
