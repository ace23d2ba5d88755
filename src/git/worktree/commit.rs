//! Commits the worker's changes to the item's branch, whatever the worker has done to git's state.

use std::fs;

use super::rescue::{FileScan, Rescue};
use super::worker_changes::{CommittableTree, WorkerChanges};
use super::{LockedWorktree, WorktreeRecord, pool, submodule};
use crate::base::error::{IoContext, LogErr};
use crate::evidence::kept::KeptPlace;
use crate::fs::dir;
use crate::git::error::{GitError, Result};
use crate::git::identity::Identity;
use crate::git::lock_files::LockFiles;
use crate::git::objects::{Signing, TreeMerge};
use crate::git::path::RepoPath;
use crate::git::refs::{RefUpdate, branch_ref};
use crate::git::repo::Repo;
use crate::git::status::{self, OPERATION_MARKERS};
use crate::git::temp_index::TempIndex;
use crate::sys::metadata::FileId;

/// Saves the worktree, and fails unless it can then be removed with no loss.
pub(super) fn commit_changes(
    worktree: &LockedWorktree,
    record: &mut WorktreeRecord,
    message: &str,
) -> Result<()> {
    let named_before = record.keeping.found.clone();
    save(worktree, record, message)?;

    let keeping = &record.keeping;
    if let Some(cause) = &keeping.found.failure {
        return Err(GitError::WorkNotKept {
            top_dir: worktree.top_dir().to_owned(),
            cause: cause.clone(),
        });
    }

    // No attempt is left to report this.
    if keeping.found != named_before
        && let Some(dir) = &keeping.dir
    {
        for evidence in keeping
            .found
            .evidence(&KeptPlace::Here(dir.display().to_string()))
        {
            tracing::warn!("{}: {}", worktree.branch(), evidence.message);
        }
    }
    Ok(())
}

/// What a worktree held when it was saved.
#[derive(PartialEq)]
pub(super) enum FoundFiles {
    Present,
    /// The files were gone. That is no change to commit, so they were checked out again.
    Emptied,
}

/// Commits the worktree as it is, and leaves it on its branch with no operation in progress. No
/// hook runs. What the branch cannot hold is kept elsewhere, and listed in the record.
pub(super) fn save(
    worktree: &LockedWorktree,
    record: &mut WorktreeRecord,
    message: &str,
) -> Result<FoundFiles> {
    let checkout = worktree.checkout(record)?;
    submodule::relink_all(worktree.repo(), &checkout)?;

    let ref_name = branch_ref(worktree.branch())?;
    let found_files = restore_if_emptied(&checkout, record)?;
    if found_files == FoundFiles::Emptied {
        record.is_set_up = false;
        worktree.write_record(record)?;
    }

    let scan = FileScan::start(&checkout)?;
    let mut rescue = Rescue::new(worktree.repo(), &checkout, worktree.branch(), record)?;
    rescue.save_submodules(&scan, &record.base, message)?;

    let status = scan.status()?;
    WorkerChanges::new(&checkout, record).stage(&scan, &status)?;
    let mut on_disk = WorkerChanges::new(&checkout, record).committable_tree_of(&scan.index)?;

    let unencrypted = rescue.inspect_changes(&record.base, &on_disk.id)?;
    if !unencrypted.is_empty() {
        record.private.extend(unencrypted);
        on_disk = WorkerChanges::new(&checkout, record).committable_tree()?;
    }
    rescue.keep_files(&status, &record.private)?;
    rescue.keep_conflicting(&on_disk.conflicting)?;

    // The worker may have deleted the branch.
    let old_tip = checkout.refs().read(&ref_name)?;
    let branch_tip = old_tip.as_ref().unwrap_or(&record.tip);
    let (new_tip, tree) = create_commits(&checkout, record, &on_disk, branch_tip, message)?;
    if old_tip.as_ref() != Some(&new_tip) {
        checkout.refs().update(&RefUpdate {
            name: &ref_name,
            old: old_tip.as_deref(),
            new: Some(&new_tip),
            committer: &Identity::fallback(),
            message: &format!("commit: {message}"),
        })?;
    }

    rescue.keep_detached_commits()?;
    let keeping = rescue.finish()?;
    if record.tip != new_tip || record.keeping != keeping {
        record.tip = new_tip;
        record.keeping = keeping;
        worktree.write_record(record)?;
    }

    if found_files == FoundFiles::Emptied {
        // The inputs that went with the rest must be copied in again.
        record
            .uncommitted_inputs
            .retain(|path, _| checkout.top_dir.join(path).exists());
        worktree.write_record(record)?;
    }

    if !checkout.refs().is_head_target(&ref_name) {
        checkout.git(["symbolic-ref", "HEAD", &ref_name]).run()?;
    }
    if status::operation_in_progress(&checkout).is_some() {
        quit_operation(&checkout)?;
    }
    publish_index(&checkout, &scan.index, &tree)?;
    Ok(found_files)
}

/// Makes the directory of a deleted worktree again, so that [`save`] can reach the commits that git
/// still holds for it. Returns `false` if the place is no longer this branch's.
pub(super) fn recreate_dir(worktree: &LockedWorktree, record: &WorktreeRecord) -> Result<bool> {
    let top_dir = worktree.top_dir();
    if !record.is_complete || !worktree.is_own() || top_dir.is_symlink() {
        return Ok(false);
    }

    if worktree.is_replaced(record) {
        pool::set_aside(top_dir, worktree.branch())?;
    }
    dir::create_all(top_dir).context("create", top_dir)?;
    Ok(true)
}

/// Checks the files out again if all are gone, or all that `rm -rf *` takes. That is an accident
/// and never a change.
fn restore_if_emptied(checkout: &Repo, record: &WorktreeRecord) -> Result<FoundFiles> {
    let is_hidden = |name: &[u8]| name.starts_with(b".");
    let mut left = dir::list(&checkout.top_dir)?;
    left.retain(|entry| entry.file_name() != ".git");
    if !left
        .iter()
        .all(|entry| is_hidden(entry.file_name().as_encoded_bytes()))
    {
        return Ok(FoundFiles::Present);
    }

    // HEAD has what the worker committed before the accident.
    let files_of = |commit: &str| {
        checkout
            .git(["ls-tree", "-rz", "--name-only", commit])
            .run_paths()
    };
    let mut commit = checkout
        .refs()
        .read("HEAD")?
        .unwrap_or_else(|| record.tip.clone());
    let mut files = files_of(&commit)?;
    if files.is_empty() {
        commit.clone_from(&record.tip);
        files = files_of(&commit)?;
    }

    // To delete the only visible file may well be the task.
    let visible = files.iter().filter(|path| !is_hidden(path.as_bytes()));
    if files.is_empty() || (!left.is_empty() && visible.count() < 2) {
        return Ok(FoundFiles::Present);
    }

    // The files that are left may hold work, so only the missing ones are written.
    checkout.git(["read-tree", "--reset", &commit]).run()?;
    let missing = checkout.git(["ls-files", "-z", "--deleted"]).run_paths()?;
    checkout
        .git(["checkout-index", "--index", "--force", "-z", "--stdin"])
        .stdin_records(&missing)
        .run()?;
    Ok(FoundFiles::Emptied)
}

/// Creates the commits that bring the worker's changes to a branch at `branch_tip`, and returns the
/// last of them with its tree.
fn create_commits(
    checkout: &Repo,
    record: &WorktreeRecord,
    on_disk: &CommittableTree,
    branch_tip: &str,
    message: &str,
) -> Result<(String, String)> {
    let objects = checkout.objects();
    let changes = WorkerChanges::new(checkout, record);
    let head = checkout
        .refs()
        .read("HEAD")?
        .unwrap_or_else(|| branch_tip.to_owned());

    let mut tree = on_disk.id.clone();
    let mut tip = head.clone();
    if tree != objects.tree_of(&head)? {
        tip = objects.create_commit(&tree, &[&head], message, Signing::BestEffort)?;
    }

    if head != branch_tip && !checkout.descends_from(&tip, branch_tip)? {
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
    Ok((tip, tree))
}

/// Whether a commit that the worker made on one of `tips` touches a private file or the user's
/// uncommitted work.
fn has_committed_user_files(
    checkout: &Repo,
    record: &WorktreeRecord,
    tips: [&str; 2],
    conflicting: &[RepoPath],
) -> Result<bool> {
    let has_user_files = !record.private.is_empty() || !record.uncommitted_inputs.is_empty();
    if !has_user_files || tips == [record.tip.as_str(); 2] {
        return Ok(false);
    }

    // The paths may be too many for a command line.
    let mut input = b"--\n".to_vec();
    let recorded = record
        .private
        .iter()
        .chain(record.uncommitted_inputs.keys());
    let paths = recorded
        .map(String::as_bytes)
        .chain(conflicting.iter().map(RepoPath::as_bytes));
    for path in paths {
        input.extend_from_slice(path);
        input.push(b'\n');
    }

    let commit = checkout
        .git(["rev-list", "-1", "--full-history"])
        .args(tips)
        .args([&format!("^{}", record.tip), "--stdin"])
        .stdin(input)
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

/// Makes `index` the checkout's index, with the entries of `tree`. It keeps the times of the files,
/// so that no later save need read them.
fn publish_index(checkout: &Repo, index: &TempIndex, tree: &str) -> Result<()> {
    if index.write_tree()? != tree {
        index.reset_to(Some(tree))?;
        index.refresh()?;
    }
    if FileId::of_path(index.path()).ok() == FileId::of_path(&checkout.index_path()).ok() {
        return Ok(());
    }

    let mut locks = LockFiles::acquire(checkout)?;
    locks.lock(&checkout.index_path())?;
    index.publish(&locks)
}
