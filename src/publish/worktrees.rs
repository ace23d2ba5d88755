//! Closes the worktrees of finished jobs, which must be done before they are archived.
//!
//! Closing is slow in a large repository, so it is done without the records lock. Several processes
//! may close the same worktree: it has a lock of its own, and no later job takes its branch's name.

use std::collections::HashSet;

use super::Publisher;
use crate::base::error::Result;
use crate::git::Worktrees;
use crate::model::assignment::WorkDir;
use crate::model::history::{ArchiveState, History, Job};

/// The branches whose worktree this process has closed, or has failed to close.
#[derive(Default)]
pub(super) struct ClosedWorktrees(HashSet<String>);

impl ClosedWorktrees {
    /// Whether `job` has no worktree left to close, and so may be archived.
    pub fn covers(&self, job: &Job) -> bool {
        worktree_branches(job).all(|branch| self.0.contains(branch))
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

    for branch in open {
        if let Err(error) = close(publisher, &branch) {
            tracing::warn!("the worktree of {branch} is left in place: {error}");
        }
        publisher.closed_worktrees().0.insert(branch);
    }
    Ok(())
}

fn branches_awaiting_archive(history: &History) -> HashSet<String> {
    history
        .awaiting_archive()
        .flat_map(|job| worktree_branches(job))
        .cloned()
        .collect()
}

/// The branches of the job's worktrees. A job that has reappeared had them closed the first time.
fn worktree_branches(job: &Job) -> impl Iterator<Item = &String> {
    job.attempts()
        .filter(|_| job.archive_state != ArchiveState::Reappeared)
        .filter_map(|attempt| attempt.start.worktree.as_ref())
}

fn close(publisher: &Publisher, branch: &str) -> Result<()> {
    if let Some(repo) = publisher.repo()? {
        let path = WorkDir::worktree_path(&publisher.project().state_dir(), branch);
        Worktrees::new(&repo).close(&path, branch)?;
    }
    Ok(())
}
