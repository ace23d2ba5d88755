//! Keeps a worktree from being closed while the user works in it.

use std::path::Path;

use super::{LockedWorktree, WorktreeRecord, Worktrees};
use crate::fs::lock;
use crate::git::error::{GitError, Result};

impl Worktrees<'_> {
    /// Keeps the open worktree of `branch` for as long as some process holds the lock on
    /// `lock_file`. `None` ends that.
    pub fn set_takeover_lock(&self, branch: &str, lock_file: Option<&Path>) -> Result<()> {
        let worktree = LockedWorktree::find(self.repo, branch)?;
        let mut record = worktree.read_open_record()?;
        record.takeover_lock = lock_file.map(Path::to_owned);
        record.was_taken_over = true;
        worktree.write_record(&record)
    }
}

/// Fails if the user is working in the worktree of `branch`.
pub(super) fn require_none(record: &WorktreeRecord, branch: &str) -> Result<()> {
    match record.takeover_lock.as_deref().and_then(lock::is_held) {
        Some(true) => Err(GitError::TakenOver(branch.to_owned())),
        _ => Ok(()),
    }
}
