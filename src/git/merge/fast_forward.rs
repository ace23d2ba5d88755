//! Moves a branch forward together with the checkout that is on it, without overwriting any of the
//! user's uncommitted work.

use std::collections::BTreeSet;

use crate::fs::dir;
use crate::git::error::{GitError, Result};
use crate::git::lock_files::LockFiles;
use crate::git::objects::FileChange;
use crate::git::path::{RepoPath, metadata_if_exists};
use crate::git::refs::RefUpdate;
use crate::git::repo::Repo;
use crate::git::status;
use crate::git::subprocess::GitCommand;
use crate::git::temp_index::{StagedFile, TempIndex, create_temp_dir};
use crate::git::worktree::Registry;
use crate::sys::crash;

/// Makes `update`, whose two commits differ by `changes`. Returns `false`, with nothing changed, if
/// the branch has moved or its checkout has switched to another.
pub(super) fn try_fast_forward(
    repo: &Repo,
    update: &RefUpdate,
    changes: &[FileChange],
) -> Result<bool> {
    match Registry::new(repo).find_checkout_on(update.name)? {
        Some(checkout) => try_move_with_checkout(&checkout, update, changes),
        None => repo.refs().try_update(update),
    }
}

fn try_move_with_checkout(
    checkout: &Repo,
    update: &RefUpdate,
    changes: &[FileChange],
) -> Result<bool> {
    let refs = checkout.refs();
    let mut locks = LockFiles::acquire(checkout)?;
    locks.lock(&checkout.index_path())?;
    if let Some(operation) = status::operation_in_progress(checkout) {
        return Err(operation.into());
    }
    refs.lock(&mut locks, update)?;
    if !refs.is_head_target(update.name) || !refs.is_at_old_value(update)? {
        return Ok(false);
    }

    let index = TempIndex::copy_of(checkout)?;
    let overwritten = find_overwritten(checkout, &index, changes)?;
    if !overwritten.is_empty() {
        return Err(GitError::WouldOverwrite(Vec::from_iter(overwritten)));
    }

    try_writing_elsewhere(checkout, update, changes)?;
    let read_tree = index.git(["read-tree", "-m", "-u"]);
    write_files(read_tree.args(update.old).args(update.new))?;
    crash::point("git merge checked out");

    index.publish(&locks)?;
    refs.write(&locks, update)?;
    Ok(true)
}

/// Writes the new files to a temporary directory. A filter that fails then does so here, and not
/// when half of the user's files have been replaced.
fn try_writing_elsewhere(
    checkout: &Repo,
    update: &RefUpdate,
    changes: &[FileChange],
) -> Result<()> {
    let index = TempIndex::copy_of(checkout)?;
    index.reset_to(update.new)?;

    let temp_dir = create_temp_dir(checkout)?;
    let written = changes.iter().filter(|change| change.new.is_some());
    write_files(
        index
            .git(["checkout-index", "--ignore-skip-worktree-bits", "--prefix"])
            .arg(temp_dir.path().join(""))
            .args(["-z", "--stdin"])
            .stdin_records(written.map(|change| &change.path)),
    )
}

fn write_files(command: GitCommand) -> Result<()> {
    // An LFS file whose content cannot be had stays a pointer, as it is on the branch.
    let output = command.config("lfs.skipdownloaderrors=true").output()?;
    if !output.succeeded() {
        return Err(GitError::CannotUpdateCheckout {
            stderr: output.stderr,
        });
    }
    Ok(())
}

/// The user's files that `changes` would overwrite, ignored ones included. A file that already has
/// its new content is not among them, so that an interrupted merge can go on.
///
/// It leaves the changed paths staged in `index` as they are on disk.
fn find_overwritten(
    checkout: &Repo,
    index: &TempIndex,
    changes: &[FileChange],
) -> Result<BTreeSet<RepoPath>> {
    let staged = index.list()?;
    let mut overwritten = BTreeSet::new();

    let mut file_paths = Vec::new();
    for change in changes {
        if let Some(file) = file_in_place_of_parent(checkout, &change.path) {
            if change.new.is_some() && !is_deleted_by(changes, &file) {
                overwritten.insert(file);
            }
        } else if !is_dir(checkout, &change.path)? {
            file_paths.push(&change.path);
        } else if change.new.as_ref().is_some_and(|new| !new.is_submodule()) {
            // Git lists nothing inside a submodule, and would delete all of it.
            let is_submodule = change.old.as_ref().is_some_and(|old| old.is_submodule());
            if is_submodule && !dir::list(&checkout.top_dir.join(&change.path))?.is_empty() {
                overwritten.insert(change.path.clone());
            }

            // A file replaces this directory, and with it any untracked files inside.
            let untracked = index.git(["ls-files", "-z", "--others", "--"]);
            overwritten.extend(untracked.arg(change.path.as_path()).run_paths()?);
        }
    }

    index.stage(file_paths)?;
    let on_disk = index.list()?;
    for change in changes {
        if is_user_edit(staged.get(&change.path), change)
            || is_user_edit(on_disk.get(&change.path), change)
        {
            overwritten.insert(change.path.clone());
        }
    }
    Ok(overwritten)
}

/// The file or symlink that is where `path` needs a directory.
fn file_in_place_of_parent(checkout: &Repo, path: &RepoPath) -> Option<RepoPath> {
    let file = path.as_path().ancestors().skip(1).find(|parent| {
        // Any error comes up again when `path` itself is read.
        let metadata = checkout.top_dir.join(parent).symlink_metadata();
        metadata.is_ok_and(|metadata| !metadata.is_dir())
    })?;
    Some(RepoPath::from_path(file))
}

fn is_dir(checkout: &Repo, path: &RepoPath) -> Result<bool> {
    let metadata = metadata_if_exists(&checkout.top_dir.join(path))?;
    Ok(metadata.is_some_and(|metadata| metadata.is_dir()))
}

fn is_deleted_by(changes: &[FileChange], path: &RepoPath) -> bool {
    changes
        .iter()
        .any(|change| change.path == *path && change.new.is_none())
}

/// Whether `file` is in conflict, or is neither the old nor the new side of `change`.
fn is_user_edit(file: Option<&StagedFile>, change: &FileChange) -> bool {
    let version = file.map(|file| &file.version);
    file.is_some_and(|file| file.is_conflicted)
        || (version != change.old.as_ref() && version != change.new.as_ref())
}
