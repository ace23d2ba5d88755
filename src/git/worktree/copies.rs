//! Decides when a file that fbatch or `setup` wrote has become the worker's.
//!
//! Until then the record lists it in `copied_in`, which keeps that version off the branch.

use super::{LockedWorktree, WorktreeRecord};
use crate::git::error::Result;
use crate::git::refs::branch_ref;

/// Gives the worker the files that it has itself committed since the last save.
pub(super) fn release_committed(
    worktree: &LockedWorktree,
    record: &mut WorktreeRecord,
) -> Result<()> {
    if record.copied_in.is_empty() {
        return Ok(());
    }

    let checkout = worktree.checkout(record)?;
    let saved_tip = record.tip.clone();
    for name in ["HEAD", &branch_ref(worktree.branch())?] {
        if let Some(commit) = checkout.refs().read(name)? {
            release_changed(worktree, record, &saved_tip, &commit)?;
        }
    }
    Ok(())
}

/// Gives the worker the files that differ between two commits, even if it later puts back the
/// version that it found. The user's uncommitted edits never become the worker's.
pub(super) fn release_changed(
    worktree: &LockedWorktree,
    record: &mut WorktreeRecord,
    from: &str,
    to: &str,
) -> Result<()> {
    if record.copied_in.is_empty() || from == to {
        return Ok(());
    }

    let count_before = record.copied_in.len();
    for change in worktree.repo().objects().changes(from, to)? {
        let path = change.path.to_string();
        if !record.uncommitted_inputs.contains_key(&path) {
            record.copied_in.remove(&path);
        }
    }

    if record.copied_in.len() != count_before {
        worktree.write_record(record)?;
    }
    Ok(())
}
