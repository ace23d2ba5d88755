//! Prepares a commit in this process with libgit2, or declines if the result could differ from
//! what `git` would make.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use git2::{Index, IndexEntry, IndexEntryExtendedFlag, Oid, Signature};

use super::selection::{Selection, TrackedFile};
use super::{CommitRequest, PreparedCommit, hooks};
use crate::base::error::{IoContext, LogErr};
use crate::git::error::{GitError, Result};
use crate::git::identity::{CommitRole, Identity};
use crate::git::libgit2::{
    IgnoreRules, NativeRepo, ObjectWriter, PartialIndex, Stager, TreeEdit, file_mode,
};
use crate::git::objects::clean_message;
use crate::git::path::RepoPath;
use crate::git::repo::Repo;
use crate::git::temp_index::TempIndex;

/// Settings that libgit2 does not honour.
const UNSUPPORTED_SETTINGS: [&str; 3] = ["commit.gpgSign", "core.splitIndex", "index.sparse"];

/// Creates the commit for `request` on top of `parent`, and the index to go with it. Returns `None`
/// if only `git` can make this commit.
pub(super) fn prepare<'a>(
    repo: &'a Repo,
    request: &CommitRequest,
    parent: Option<&str>,
) -> Result<Option<PreparedCommit<'a>>> {
    let Some(native) = NativeRepo::open(repo) else {
        return Ok(None);
    };
    if UNSUPPORTED_SETTINGS
        .iter()
        .any(|key| native.is_enabled(key))
        || hooks::any_enabled(repo, &native)
    {
        return Ok(None);
    }

    let temp_index = TempIndex::copy_of(repo)?;
    let paths: Vec<RepoPath> = request
        .paths
        .iter()
        .flat_map(|path| repo.resolve(path))
        .collect();
    let partial = match PartialIndex::extract(&temp_index, &paths) {
        // `git` does not verify the checksum, and would write a valid one over the damage.
        Err(error) if error.kind() == ErrorKind::InvalidData => return Err(GitError::DamagedIndex),
        result => result.log_debug(),
    };
    let index_path = partial
        .as_ref()
        .map_or(temp_index.path(), PartialIndex::path);
    // It fails on an index with an extension that it does not know.
    let Ok(index) = Index::open(index_path) else {
        return Ok(None);
    };
    if partial.is_some() {
        // Otherwise libgit2 loads the user's whole index to look for attributes files.
        native
            .repository()
            .set_index(&mut Index::open(index_path)?)?;
    }

    let is_sparse = native.is_enabled("core.sparseCheckout");
    let mut selection = Selection::new(repo, request, |prefix| {
        entries_with_prefix(&index, prefix)
            .map(|entry| to_tracked_file(repo, entry, is_sparse))
            .collect()
    })?;
    let ignored_files = find_ignored(repo, &native, &selection);
    let ignored = selection.remove_ignored(&ignored_files);
    if native.any_needs_conversion(&index, selection.paths()) {
        return Ok(None);
    }

    let mut objects = ObjectWriter::new(&native)?;
    let mut stager = Stager::new(&native, index, temp_index.original_mtime());
    let edits = stage_selection(&selection, &mut stager, &mut objects)?;

    let repository = native.repository();
    let parent = parent
        .map(|id| repository.find_commit(id.parse()?))
        .transpose()?;
    let tree = objects.edit_root_tree(parent.as_ref().map(git2::Commit::tree_id), &edits)?;
    objects.flush()?;

    let committer = Identity::from_config(native.config(), CommitRole::Committer);
    let id = tree
        .map(|tree| create_commit(&native, tree, parent.as_ref(), &committer, &request.message))
        .transpose()?;
    if stager.write_index()?
        && let Some(partial) = partial
    {
        partial.merge().context("write", temp_index.path())?;
    }

    Ok(Some(PreparedCommit {
        id,
        ignored,
        committer,
        index: temp_index,
        runs_hooks: false,
    }))
}

fn entries_with_prefix(index: &Index, prefix: &RepoPath) -> impl Iterator<Item = IndexEntry> {
    let prefix = prefix.as_bytes();
    let first = if prefix.is_empty() {
        0
    } else {
        index.find_prefix(prefix).unwrap_or(index.len())
    };

    (first..index.len())
        .filter_map(|position| index.get(position))
        .take_while(move |entry| entry.path.starts_with(prefix))
}

fn to_tracked_file(repo: &Repo, entry: IndexEntry, is_sparse: bool) -> TrackedFile {
    const ASSUME_UNCHANGED: u16 = 1 << 15;

    let path = RepoPath::from_bytes(entry.path);
    let has_skip_flag =
        IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree();
    // In a sparse checkout, git drops the flag from a file that is there after all.
    let is_skipped = has_skip_flag && !(is_sparse && repo.top_dir.join(&path).exists());

    TrackedFile {
        path,
        is_excluded: is_skipped
            || entry.mode == file_mode::SUBMODULE
            || entry.flags & ASSUME_UNCHANGED != 0,
    }
}

fn find_ignored(repo: &Repo, native: &NativeRepo, selection: &Selection) -> BTreeSet<RepoPath> {
    let mut untracked = selection.untracked().peekable();
    if untracked.peek().is_none() {
        return BTreeSet::new();
    }

    let mut rules = IgnoreRules::load(repo, native);
    untracked
        .filter(|path| rules.ignores_file(path.as_path()))
        .cloned()
        .collect()
}

/// Stages each selected file, and returns the same changes as edits to a tree.
fn stage_selection<'a>(
    selection: &'a Selection,
    stager: &mut Stager,
    objects: &mut ObjectWriter,
) -> Result<Vec<TreeEdit<'a>>> {
    let mut edits = Vec::new();
    for (path, metadata) in selection.files() {
        let Some(metadata) = metadata else {
            stager.remove(path)?;
            edits.push(TreeEdit {
                path: path.as_bytes(),
                entry: None,
            });
            continue;
        };
        if let Some(entry) = stager.add(path, metadata, objects)? {
            edits.push(TreeEdit {
                path: path.as_bytes(),
                entry: Some(entry),
            });
        }
    }
    Ok(edits)
}

fn create_commit(
    native: &NativeRepo,
    tree: Oid,
    parent: Option<&git2::Commit>,
    committer: &Identity,
    message: &str,
) -> Result<String> {
    let repository = native.repository();
    let author = Identity::from_config(native.config(), CommitRole::Author);

    let id = repository.commit(
        None,
        &Signature::now(&author.name, &author.email)?,
        &Signature::now(&committer.name, &committer.email)?,
        &clean_message(message),
        &repository.find_tree(tree)?,
        parent.as_slice(),
    )?;
    Ok(id.to_string())
}

#[cfg(test)]
mod tests {
    use super::prepare;
    use crate::git::tests::{TestRepo, request};

    fn uses_libgit2(project: &TestRepo) -> bool {
        prepare(&project.repo(), &request(&["a"]), None)
            .unwrap()
            .is_some()
    }

    #[test]
    fn libgit2_is_used_unless_a_hook_must_run() {
        let mut project = TestRepo::new();
        project.write(".gitattributes", "*.png filter=lfs\n* text=auto\n");
        project.git("update-index --index-version 4");
        assert!(uses_libgit2(&project));

        project.hook("pre-commit", "false");
        assert!(!uses_libgit2(&project));

        project.settings.hooks = false;
        assert!(uses_libgit2(&project));
    }
}
