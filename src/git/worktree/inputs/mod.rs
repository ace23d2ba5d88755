//! Copies files from the user's checkout into a worktree: the item's inputs, and the private files
//! that the worker's `copy` setting names or that set up an agent.

mod copy_times;
mod globs;
mod private;
mod relocate;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

pub(super) use self::copy_times::CopyTimes;
pub(super) use self::globs::ProjectGlobs;
pub(in crate::git) use self::private::untracked_matching;
use super::worker_changes::{WorkerChanges, is_deleted};
use super::{LockedWorktree, WorktreeRecord, WorktreeSpec, rescue, submodule};
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::{RepoPath, is_behind_symlink};
use crate::git::repo::Repo;
use crate::git::temp_index::TempIndex;

/// Copies in the private files and the inputs of `spec` from `source`, and records them. A file
/// that this item or an earlier one has changed is left as it is.
pub(in crate::git) fn copy_inputs(
    source: &Repo,
    worktree: &LockedWorktree,
    spec: &WorktreeSpec,
    record: &mut WorktreeRecord,
) -> Result<()> {
    let checkout = worktree.checkout(record)?;
    submodule::relink_all(worktree.repo(), &checkout)?;

    if record.is_set_up {
        // The last attempt may have been killed before its changes to the copies were kept.
        rescue::keep_private_files(source, &checkout, worktree.branch(), record)?;
    } else {
        record.keeping.await_setup();
    }

    let is_copy = |path: &RepoPath| record.is_private(path);
    let private = private_paths(source, &checkout.top_dir, &spec.copy, is_copy)?;

    // They are recorded first, so that no kill can leave one there to be committed.
    record
        .private
        .extend(private.iter().map(RepoPath::to_string));
    worktree.write_record(record)?;
    if !private.is_empty() {
        copy_unless_changed(source, &checkout.top_dir, &private, record)?;
        worktree.write_record(record)?;
    }

    if spec.inputs.is_empty() {
        return Ok(());
    }
    let changed = changed_since_start(&checkout, record)?;
    let mut copied = Vec::new();
    for path in spec.inputs.iter().flat_map(|input| source.resolve(input)) {
        if !changed.contains(&path) && copy_file(source, &checkout.top_dir, &path)? {
            copied.push(path);
        }
    }

    record_copies(&checkout, &copied, record)?;
    worktree.write_record(record)
}

/// Copies the private files from `source` into a checkout from which nothing is committed.
pub(super) fn copy_private(source: &Repo, top_dir: &Path, copy: &[String]) -> Result<()> {
    let private = private_paths(source, top_dir, copy, |_| false)?;
    relocate::copy_all(source, top_dir, &private, None)?;
    Ok(())
}

/// Copies in the `private` files, except over those that have been changed in the worktree.
fn copy_unless_changed(
    source: &Repo,
    top_dir: &Path,
    private: &[RepoPath],
    record: &mut WorktreeRecord,
) -> Result<()> {
    if !record.is_set_up && record.keeping.copy_times.is_none() {
        relocate::copy_all(source, top_dir, private, None)?;
        record.keeping.copy_times = Some(CopyTimes::now(top_dir)?);
        return Ok(());
    }

    let times = record.keeping.copy_times.get_or_insert_default();
    let copied = relocate::copy_all(source, top_dir, private, Some(times))?;
    times.add(top_dir, &copied)
}

/// What `copy` names, and the settings of agents. `is_copy` says whether a file in the worktree at
/// `top_dir` was copied in earlier.
fn private_paths(
    source: &Repo,
    top_dir: &Path,
    copy: &[String],
    is_copy: impl Fn(&RepoPath) -> bool,
) -> Result<Vec<RepoPath>> {
    // The branch may have its own version of a setting.
    let mut paths = private::agent_settings(source)?;
    paths.retain(|path| is_copy(path) || top_dir.join(path).symlink_metadata().is_err());

    paths.extend(untracked_matching(source, copy)?);
    Ok(paths)
}

/// The files that this item, or one that it comes after, has changed.
fn changed_since_start(checkout: &Repo, record: &WorktreeRecord) -> Result<BTreeSet<RepoPath>> {
    let tree = WorkerChanges::new(checkout, record).tree_with_user_edits()?;
    let changes = checkout.objects().changes(&record.start, &tree)?;
    let mut changed: BTreeSet<RepoPath> = changes.into_iter().map(|change| change.path).collect();

    // The deletion of an untracked input shows in no tree.
    let inputs = record
        .uncommitted_inputs
        .keys()
        .map(|path| RepoPath::from_bytes(path.as_str()));
    changed.extend(inputs.filter(|path| is_deleted(checkout, path)));
    Ok(changed)
}

/// Records the versions that were copied in, and which of them hold uncommitted edits.
fn record_copies(checkout: &Repo, copied: &[RepoPath], record: &mut WorktreeRecord) -> Result<()> {
    let index = TempIndex::copy_of(checkout)?;
    index.stage(copied.iter().filter(|path| !record.is_private(path)))?;

    let staged = index.list()?;
    for path in copied {
        let version = staged.get(path).map(|file| file.version.clone());
        record.copied_in.insert(path.to_string(), version);
        record.uncommitted_inputs.remove(&path.to_string());
    }

    for change in checkout
        .objects()
        .changes(&record.base, &index.write_tree()?)?
    {
        if let Some(version) = change.new
            && copied.contains(&change.path)
        {
            record
                .uncommitted_inputs
                .insert(change.path.to_string(), version);
        }
    }
    Ok(())
}

/// Copies a file's content from `source` into the worktree at `top_dir`, but never through a
/// symlink there, which could lead out of it. Returns whether it copied anything.
fn copy_file(source: &Repo, top_dir: &Path, path: &RepoPath) -> Result<bool> {
    let from = source.top_dir.join(path);
    let to = top_dir.join(path);
    if is_behind_symlink(&to) || !from.is_file() || is_same_valid_symlink(&from, &to) {
        return Ok(false);
    }

    let parent = dir::parent(&to);
    dir::create_all(parent).context("create", parent)?;
    dir::remove_file(&to)?;
    fs::copy(&from, &to).context("copy", &from)?;
    Ok(true)
}

fn is_same_valid_symlink(from: &Path, to: &Path) -> bool {
    match (fs::read_link(from), fs::read_link(to)) {
        (Ok(from_target), Ok(to_target)) => from_target == to_target && to.exists(),
        _ => false,
    }
}
