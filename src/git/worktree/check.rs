//! Undoes what a check did to a worktree, so that none of it is taken for the worker's.
//!
//! The record holds the state from before the check for as long as the check runs. After a kill,
//! whoever next opens or closes the worktree finds it there, and undoes the check first.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::rescue::FileScan;
use super::submodule::{Submodule, checked_out_at};
use super::worker_changes::WorkerChanges;
use super::{LockedWorktree, WorktreeRecord};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::identity::{CommitRole, Identity};
use crate::git::lock_files;
use crate::git::objects::FileChange;
use crate::git::path::{RepoPath, is_behind_symlink};
use crate::git::refs::{RefUpdate, branch_ref};
use crate::git::repo::Repo;
use crate::git::temp_index::TempIndex;

/// A worktree as it was between the save of the worker's changes and the check.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::git) struct BeforeCheck {
    /// The files that git does not ignore, including the inputs and those of `setup`.
    tree: String,
    /// By their paths from the top of the worktree.
    submodules: BTreeMap<String, SubmoduleState>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SubmoduleState {
    head: String,
    /// Its tracked files. The others are told from the worker's by their times.
    tree: String,
}

/// Records the state of a worktree that has just been saved.
pub(super) fn begin(worktree: &LockedWorktree, record: &mut WorktreeRecord) -> Result<()> {
    let checkout = worktree.checkout(record)?;
    let has_only_tip = record.copied_in.is_empty()
        && record.uncommitted_inputs.is_empty()
        && record.private.is_empty();
    let tree = if has_only_tip {
        record.tip.clone()
    } else {
        WorkerChanges::new(&checkout, record)
            .snapshot()?
            .write_tree()?
    };

    let mut submodules = BTreeMap::new();
    for (path, submodule) in submodules_of(&checkout)? {
        if let Some(head) = submodule.refs().read("HEAD")? {
            let tree = tracked_files(&submodule)?.write_tree()?;
            submodules.insert(path, SubmoduleState { head, tree });
        }
    }

    record.before_check = Some(BeforeCheck { tree, submodules });
    worktree.write_record(record)
}

/// Puts the branch, HEAD and the files back, if a check has begun. Ignored files stay. Returns the
/// tracked files that the check had changed, relative to the top of the worktree.
pub(super) fn undo(
    worktree: &LockedWorktree,
    record: &mut WorktreeRecord,
) -> Result<BTreeSet<RepoPath>> {
    let mut changed = BTreeSet::new();
    let Some(before) = record.before_check.clone() else {
        return Ok(changed);
    };

    if worktree.has_checkout(record) {
        let checkout = worktree.checkout(record)?;
        restore_branch(worktree, record)?;
        let ref_name = branch_ref(worktree.branch())?;
        if !checkout.refs().is_head_target(&ref_name) {
            checkout.git(["symbolic-ref", "HEAD", &ref_name]).run()?;
        }

        for (path, submodule) in submodules_of(&checkout)? {
            if let Some(state) = before.submodules.get(&path) {
                let files = restore_submodule(&submodule, state)?;
                let in_worktree = |file| RepoPath::from_bytes(format!("{path}/{file}"));
                changed.extend(files.into_iter().map(in_worktree));
            }
        }
        changed.extend(restore_files(&checkout, record, &before.tree)?);
        record.keeping.start_work(worktree.top_dir())?;
    } else if worktree.repo().branch_exists(worktree.branch()) {
        restore_branch(worktree, record)?;
    }

    record.before_check = None;
    worktree.write_record(record)?;
    Ok(changed)
}

fn restore_branch(worktree: &LockedWorktree, record: &WorktreeRecord) -> Result<()> {
    let repo = worktree.repo();
    let ref_name = branch_ref(worktree.branch())?;
    let tip = repo.refs().read(&ref_name)?;
    if tip.as_ref() == Some(&record.tip) {
        return Ok(());
    }

    repo.refs().update(&RefUpdate {
        name: &ref_name,
        old: tip.as_deref(),
        new: Some(&record.tip),
        committer: &Identity::from_git(repo, CommitRole::Committer),
        message: "reset: Undo the check",
    })
}

/// Makes the files those of `tree`, and the index that of the branch. Returns the branch's files
/// that were different.
fn restore_files(checkout: &Repo, record: &WorktreeRecord, tree: &str) -> Result<Vec<RepoPath>> {
    let tree = existing_tree(checkout, tree, &record.tip)?;
    let worker_changes = WorkerChanges::new(checkout, record);
    let changes = reset_files(checkout, &worker_changes.snapshot()?, &tree)?;

    // The check's own ignore rules may have hidden some of its files.
    if changes
        .iter()
        .any(|change| change.path.as_path().ends_with(".gitignore"))
    {
        reset_files(checkout, &worker_changes.snapshot()?, &tree)?;
    }
    checkout.git(["read-tree", "--reset", &record.tip]).run()?;

    let mut changed = existing_files(changes);
    if !changed.is_empty() {
        let beside_branch = checkout.objects().changes(&record.tip, &tree)?;
        let untracked: BTreeSet<RepoPath> = beside_branch
            .into_iter()
            .filter(|change| change.old.is_none())
            .map(|change| change.path)
            .collect();
        changed.retain(|path| !untracked.contains(path));
    }
    Ok(changed)
}

/// Returns the submodule's tracked files that were different.
fn restore_submodule(submodule: &Repo, state: &SubmoduleState) -> Result<Vec<RepoPath>> {
    // The check has ended, so it left any locks.
    for name in ["index", "HEAD"] {
        dir::remove_file(&lock_files::lock_path(&submodule.git_dir.join(name)))?;
    }

    let tree = existing_tree(submodule, &state.tree, &state.head)?;
    let changes = reset_files(submodule, &tracked_files(submodule)?, &tree)?;
    if submodule.refs().read("HEAD")?.as_ref() != Some(&state.head) {
        submodule
            .git(["update-ref", "--no-deref", "HEAD", &state.head])
            .run()?;
    }
    submodule.git(["read-tree", "--reset", &state.head]).run()?;
    Ok(existing_files(changes))
}

/// Changes the files from those in `on_disk` to those of `tree`. Returns how they had differed.
fn reset_files(checkout: &Repo, on_disk: &TempIndex, tree: &str) -> Result<Vec<FileChange>> {
    let changes = checkout.objects().changes(tree, &on_disk.write_tree()?)?;
    if !changes.is_empty() {
        // Git would otherwise write every file whose time has changed.
        on_disk.refresh()?;
        on_disk.git(["read-tree", "--reset", "-u", tree]).run()?;
    }
    Ok(changes)
}

/// The files that `changes` modify or delete.
fn existing_files(changes: Vec<FileChange>) -> Vec<RepoPath> {
    changes
        .into_iter()
        .filter(|change| change.old.is_some())
        .map(|change| change.path)
        .collect()
}

/// `tree`, or else that of `commit`. No ref holds `tree`, so git may prune it weeks after a kill.
fn existing_tree(checkout: &Repo, tree: &str, commit: &str) -> Result<String> {
    let found = checkout.refs().read(&format!("{tree}^{{tree}}"))?;
    Ok(found.unwrap_or_else(|| commit.to_owned()))
}

/// An index of the tracked files as they are on disk.
fn tracked_files(checkout: &Repo) -> Result<TempIndex<'_>> {
    let scan = FileScan::start(checkout)?;
    let changed = scan.status()?.changed;
    if !changed.is_empty() {
        scan.index.stage(&changed)?;
    }
    Ok(scan.index)
}

/// The submodules that are checked out at any depth, with their paths. Each comes after its own.
fn submodules_of(checkout: &Repo) -> Result<Vec<(String, Repo)>> {
    let mut found = Vec::new();
    for Submodule { path, .. } in Submodule::list(checkout)? {
        if !is_behind_symlink(&checkout.top_dir.join(&path).join(".git"))
            && let Some(submodule) = checked_out_at(checkout, &path)
        {
            for (inner_path, inner) in submodules_of(&submodule)? {
                found.push((format!("{path}/{inner_path}"), inner));
            }
            found.push((path.to_string(), submodule));
        }
    }
    Ok(found)
}
