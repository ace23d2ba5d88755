//! Prepares a commit by running `git`, which honours hooks, signing, filters and every repository
//! format.
//!
//! These are the steps of `git commit --only`. That command itself would hold the lock on the
//! user's index while hooks run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::hooks::Hook;
use super::selection::{Selection, TrackedFile};
use super::{CommitRequest, PreparedCommit};
use crate::base::error::IoContext;
use crate::git::error::Result;
use crate::git::identity::{CommitRole, Identity};
use crate::git::objects::{Signing, clean_message};
use crate::git::path::RepoPath;
use crate::git::repo::Repo;
use crate::git::subprocess::split_nul;
use crate::git::temp_index::{IndexEdits, StagedFile, TempIndex};

/// Creates the commit for `request` on top of `parent`, and the index to go with it.
pub(super) fn prepare<'a>(
    repo: &'a Repo,
    request: &CommitRequest,
    parent: Option<&str>,
) -> Result<PreparedCommit<'a>> {
    let index = TempIndex::copy_of(repo)?;
    let staged = index.list()?;
    let mut selection =
        Selection::new(repo, request, |prefix| tracked_with_prefix(&staged, prefix))?;
    let ignored_files = find_ignored(repo, selection.untracked())?;
    let ignored = selection.remove_ignored(&ignored_files);

    let tree = build_tree(repo, &index, &selection, parent)?;
    let edits = selected_entries(&index, &selection)?;
    let mut id = None;
    if let Some(tree) = tree {
        let message = run_message_hooks(repo, &index, &request.message)?;
        let objects = repo.objects();
        id = Some(objects.create_commit(
            &tree,
            parent.as_slice(),
            &message,
            Signing::AsConfigured,
        )?);
    }

    Ok(PreparedCommit {
        id,
        ignored,
        committer: Identity::from_git(repo, CommitRole::Committer),
        // From a fresh copy, since hooks are slow and editors rewrite the index often.
        index: copy_index_with(repo, edits)?,
        runs_hooks: true,
    })
}

fn tracked_with_prefix(
    staged: &BTreeMap<RepoPath, StagedFile>,
    prefix: &RepoPath,
) -> Vec<TrackedFile> {
    staged
        .range(prefix..)
        .take_while(|(path, _)| path.as_bytes().starts_with(prefix.as_bytes()))
        .map(|(path, file)| TrackedFile {
            path: path.clone(),
            is_excluded: file.is_skipped || file.version.is_submodule(),
        })
        .collect()
}

fn find_ignored<'a>(
    repo: &Repo,
    paths: impl Iterator<Item = &'a RepoPath>,
) -> Result<BTreeSet<RepoPath>> {
    // This command refuses literal pathspecs. The `./` keeps a leading colon from being special.
    let output = repo
        .git(["check-ignore", "--no-index", "-z", "--stdin"])
        .env("GIT_LITERAL_PATHSPECS", "0")
        .stdin_records(paths.map(|path| [b"./", path.as_bytes()].concat()))
        .output()?;
    // It exits with 1 if nothing is ignored.
    if !matches!(output.code, Some(0 | 1)) {
        return Err(output.into_error());
    }

    let ignored = split_nul(&output.stdout).map(|path| path.strip_prefix(b"./").unwrap_or(path));
    Ok(ignored.map(RepoPath::from_bytes).collect())
}

/// Fills `index` with `parent` and the selected files, and runs the pre-commit hook on it. Returns
/// its tree, unless that is the same as the parent's.
fn build_tree(
    repo: &Repo,
    index: &TempIndex,
    selection: &Selection,
    parent: Option<&str>,
) -> Result<Option<String>> {
    index.reset_to(parent)?;
    let parent_tree = index.write_tree()?;

    // Git gives up on a file that shrinks while it is being read, so try twice.
    index
        .stage(selection.paths())
        .or_else(|_| index.stage(selection.paths()))?;
    let mut tree = index.write_tree()?;
    if tree == parent_tree {
        return Ok(None);
    }

    Hook::PreCommit.run(repo, index.path(), &[])?;
    if index.write_tree()? != tree {
        // A hook may reformat our files, but whatever else it has staged is the user's.
        let ours = selected_entries(index, selection)?;
        index.reset_to(parent)?;
        index.apply(&ours)?;
        tree = index.write_tree()?;
    }
    Ok((tree != parent_tree).then_some(tree))
}

/// What `index` holds for each selected file.
fn selected_entries(index: &TempIndex, selection: &Selection) -> Result<IndexEdits> {
    let mut staged = index.list()?;
    let entries = selection
        .paths()
        .map(|path| (path.clone(), staged.remove(path).map(|file| file.version)));
    Ok(entries.collect())
}

/// Returns the message as the hooks have edited it.
fn run_message_hooks(repo: &Repo, index: &TempIndex, message: &str) -> Result<String> {
    let file = index.path().with_file_name("COMMIT_EDITMSG");
    fs::write(&file, clean_message(message)).context("write", &file)?;

    Hook::PrepareCommitMsg.run(repo, index.path(), &[file.as_os_str(), "message".as_ref()])?;
    Hook::CommitMsg.run(repo, index.path(), &[file.as_os_str()])?;

    let edited = fs::read(&file).context("read", &file)?;
    Ok(String::from_utf8_lossy(&edited).into_owned())
}

/// Copies the user's index, and makes those of `edits` that change it.
fn copy_index_with(repo: &Repo, mut edits: IndexEdits) -> Result<TempIndex<'_>> {
    let index = TempIndex::copy_of(repo)?;
    let staged = index.list()?;
    edits.retain(|path, version| staged.get(path).map(|file| &file.version) != version.as_ref());

    if !edits.is_empty() {
        index.apply(&edits)?;
        index.refresh()?;
    }
    Ok(index)
}
