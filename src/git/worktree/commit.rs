//! Commits the worker's changes to the item's branch, whatever the worker has done to git's state.

use std::fs;

use super::worker_changes::WorkerChanges;
use super::{LockedWorktree, WorktreeRecord};
use crate::base::error::{IoContext, LogErr};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::identity::{CommitRole, Identity};
use crate::git::lock_files::LockFiles;
use crate::git::objects::{Signing, TreeMerge};
use crate::git::path::RepoPath;
use crate::git::refs::{RefUpdate, branch_ref};
use crate::git::repo::Repo;
use crate::git::status::{self, OPERATION_MARKERS};
use crate::git::temp_index::TempIndex;

/// Commits the worktree as it is, and leaves it on its branch with no operation in progress. No
/// hook runs.
pub(super) fn commit_changes(
    worktree: &LockedWorktree,
    record: &mut WorktreeRecord,
    message: &str,
) -> Result<()> {
    let checkout = worktree.checkout(record)?;
    let ref_name = branch_ref(worktree.branch())?;

    // The worker may have deleted the branch.
    let old_tip = checkout.refs().read(&ref_name)?;
    let new_tip = create_commits(
        &checkout,
        record,
        old_tip.as_ref().unwrap_or(&record.tip),
        message,
    )?;
    if old_tip.as_ref() != Some(&new_tip) {
        checkout.refs().update(&RefUpdate {
            name: &ref_name,
            old: old_tip.as_deref(),
            new: Some(&new_tip),
            committer: &Identity::from_git(&checkout, CommitRole::Committer),
            message: &format!("commit: {message}"),
        })?;
    }

    record.tip = new_tip;
    worktree.write_record(record)?;

    if !checkout.refs().is_head_target(&ref_name) {
        checkout.git(["symbolic-ref", "HEAD", &ref_name]).run()?;
    }
    if status::operation_in_progress(&checkout).is_some() {
        quit_operation(&checkout)?;
    }
    reset_index(&checkout, &record.tip)
}

/// Creates the commits that bring the worker's changes to a branch at `branch_tip`, and returns the
/// last of them.
fn create_commits(
    checkout: &Repo,
    record: &WorktreeRecord,
    branch_tip: &str,
    message: &str,
) -> Result<String> {
    let objects = checkout.objects();
    let changes = WorkerChanges::new(checkout, record);
    let head = checkout
        .refs()
        .read("HEAD")?
        .unwrap_or_else(|| branch_tip.to_owned());
    let on_disk = changes.committable_tree()?;

    let mut tree = on_disk.id.clone();
    let mut tip = head.clone();
    if tree != objects.tree_of(&head)? {
        tip = objects.create_commit(&tree, &[&head], message, Signing::BestEffort)?;
    }

    if !checkout.descends_from(&tip, branch_tip)? {
        // The worker left the branch. Keep both lines of work or, if they cannot be merged, the
        // files on disk.
        if let Some(TreeMerge::Clean { tree: merged }) = objects.merge(branch_tip, &tip).log_debug()
        {
            tree = changes
                .committable_tree_of(&TempIndex::of_tree(checkout, &merged)?)?
                .id;
        }
        tip = objects.create_commit(&tree, &[branch_tip, &tip], message, Signing::BestEffort)?;
    }

    if has_committed_user_files(checkout, record, [&head, branch_tip], &on_disk.conflicting)? {
        // The worker's own commits cannot be kept, so one commit replaces them.
        tip = objects.create_commit(&tree, &[&record.tip], message, Signing::BestEffort)?;
    }

    if tree != on_disk.id {
        update_files(checkout, &on_disk.id, &tree)?;
    }
    Ok(tip)
}

/// Whether a commit that the worker made on one of `tips` touches a private file or the user's
/// uncommitted work.
fn has_committed_user_files(
    checkout: &Repo,
    record: &WorktreeRecord,
    tips: [&str; 2],
    conflicting: &[RepoPath],
) -> Result<bool> {
    if record.private.is_empty() && record.uncommitted_inputs.is_empty() {
        return Ok(false);
    }

    let commit = checkout
        .git(["rev-list", "-1", "--full-history"])
        .args(tips)
        .args([&format!("^{}", record.tip), "--"])
        .args(&record.private)
        .args(record.uncommitted_inputs.keys())
        .args(conflicting.iter().map(RepoPath::as_path))
        .run_text()?;
    Ok(!commit.is_empty())
}

/// Changes the files on disk from one tree to another.
fn update_files(checkout: &Repo, from: &str, to: &str) -> Result<()> {
    let index = TempIndex::of_tree(checkout, from)?;
    index.refresh()?;
    index.git(["read-tree", "--reset", "-u", to]).run()?;
    Ok(())
}

/// Forgets an unfinished merge, rebase or the like, leaving the files as they are.
fn quit_operation(checkout: &Repo) -> Result<()> {
    // This also deletes the markers that are refs. It may fail if no cherry-pick is in progress.
    checkout.git(["cherry-pick", "--quit"]).output()?;

    // The work is on the branch already, so a marker that stays is no reason to fail.
    for (marker, _) in OPERATION_MARKERS {
        let path = checkout.git_dir.join(marker);
        if path.is_dir() {
            fs::remove_dir_all(&path).context("remove", &path).log_err();
        } else {
            dir::remove_file(&path).log_err();
        }
    }
    Ok(())
}

fn reset_index(checkout: &Repo, commit: &str) -> Result<()> {
    let index = TempIndex::of_tree(checkout, commit)?;
    index.refresh()?;

    let mut locks = LockFiles::acquire(checkout)?;
    locks.lock(&checkout.index_path())?;
    index.publish(&locks)
}
