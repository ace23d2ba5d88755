//! Separates the worker's changes from everything else that is in a worktree.
//!
//! Three things must stay off the branch: private files, files that fbatch or `setup` wrote and the
//! worker left alone, and the user's uncommitted edits to the inputs.

use std::collections::BTreeSet;
use std::path::Path;

use super::WorktreeRecord;
use super::rescue::{FileScan, FileStatus};
use crate::base::error::LogErr;
use crate::git::error::{GitError, Result};
use crate::git::objects::{FileChange, Signing, TreeMerge};
use crate::git::path::{RepoPath, is_behind_symlink};
use crate::git::repo::Repo;
use crate::git::temp_index::{IndexEdits, TempIndex};

/// A tree that holds only the worker's changes.
pub(super) struct CommittableTree {
    pub id: String,
    /// The files in which the worker's change could not be separated from the user's edits. The
    /// tree has them as they are in the base.
    pub conflicting: Vec<RepoPath>,
}

/// Builds trees from a worktree's files and its record.
pub(super) struct WorkerChanges<'a> {
    checkout: &'a Repo,
    record: &'a WorktreeRecord,
}

impl<'a> WorkerChanges<'a> {
    pub fn new(checkout: &'a Repo, record: &'a WorktreeRecord) -> Self {
        Self { checkout, record }
    }

    /// The worker's changes to the files on disk.
    pub fn committable_tree(&self) -> Result<CommittableTree> {
        self.committable_tree_of(&self.snapshot()?)
    }

    /// The worker's changes to the files in `index`, which is modified.
    pub fn committable_tree_of(&self, index: &TempIndex) -> Result<CommittableTree> {
        self.without_user_edits(self.without_copied_files(index)?)
    }

    /// As [`Self::committable_tree`], but an input that the worker changed keeps the user's edits.
    pub fn tree_with_user_edits(&self) -> Result<String> {
        self.without_copied_files(&self.snapshot()?)
    }

    /// An index of the files as they are on disk. Private files are not even read.
    pub fn snapshot(&self) -> Result<TempIndex<'a>> {
        let scan = FileScan::start(self.checkout)?;
        self.stage(&scan, &scan.status()?)?;
        Ok(scan.index)
    }

    /// Brings the changes in `status` into the index of `scan`.
    pub fn stage(&self, scan: &FileScan, status: &FileStatus) -> Result<()> {
        let mut removals = IndexEdits::new();
        let mut to_stage = BTreeSet::new();
        for path in status.changed.iter().chain(&status.untracked) {
            if self.record.is_private(path) || is_behind_symlink(&self.checkout.top_dir.join(path))
            {
                removals.insert(path.clone(), None);
            } else {
                to_stage.insert(path.clone());
            }
        }

        // A branch cannot hold a repository that the worker made or cloned, so it takes the files.
        for path in &status.repositories {
            if !self.record.is_private(path) {
                let files = self.files_in_nested_repo(&self.checkout.top_dir.join(path));
                to_stage.extend(
                    files
                        .into_iter()
                        .filter(|file| !self.record.is_private(file)),
                );
            }
        }

        scan.index.apply(&removals)?;
        if !to_stage.is_empty() {
            scan.index.stage(&to_stage)?;
        }
        Ok(())
    }

    fn files_in_nested_repo(&self, dir: &Path) -> Vec<RepoPath> {
        let walk = ignore::WalkBuilder::new(dir)
            .hidden(false)
            .git_global(false)
            .ignore(false)
            .filter_entry(|entry| entry.file_name() != ".git")
            .build();

        // One unreadable directory must not keep the rest of the work from being committed.
        let mut files = Vec::new();
        for entry in walk.filter_map(LogErr::log_err) {
            if entry
                .file_type()
                .is_some_and(|kind| kind.is_file() || kind.is_symlink())
                && let Ok(path) = entry.path().strip_prefix(&self.checkout.top_dir)
            {
                files.push(RepoPath::from_path(path));
            }
        }
        files
    }

    /// The tree of `index`, with private files and untouched copies as they were last committed.
    fn without_copied_files(&self, index: &TempIndex) -> Result<String> {
        let tree = index.write_tree()?;
        if self.record.copied_in.is_empty() && self.record.private.is_empty() {
            return Ok(tree);
        }

        let mut reverts = IndexEdits::new();
        for change in self.checkout.objects().changes(&self.record.tip, &tree)? {
            let is_untouched =
                self.record.copied_in.get(&change.path.to_string()) == Some(&change.new);
            if is_untouched || self.record.is_private(&change.path) {
                reverts.insert(change.path, change.old);
            }
        }

        if reverts.is_empty() {
            return Ok(tree);
        }
        index.apply(&reverts)?;
        index.write_tree()
    }

    /// Takes the user's uncommitted edits out of the inputs that the worker changed.
    fn without_user_edits(&self, tree: String) -> Result<CommittableTree> {
        if !self.record.uncommitted_inputs.is_empty() {
            let changes = self.checkout.objects().changes(&self.record.base, &tree)?;
            let inputs = self.touched_inputs(&changes);
            if !inputs.is_empty() {
                return self.revert_user_edits(&tree, &inputs, &changes);
            }
        }
        Ok(CommittableTree {
            id: tree,
            conflicting: Vec::new(),
        })
    }

    /// The uncommitted inputs that the worker has changed or deleted, as they were copied in.
    fn touched_inputs(&self, changes: &[FileChange]) -> IndexEdits {
        let mut touched = IndexEdits::new();
        for (path, version) in &self.record.uncommitted_inputs {
            let path = RepoPath::from_bytes(path.as_str());
            if is_deleted(self.checkout, &path) || changes.iter().any(|change| change.path == path)
            {
                touched.insert(path, Some(version.clone()));
            }
        }
        touched
    }

    /// Merges two commits, both made on what the worker started from: one reverts the user's edits
    /// to `inputs`, and the other is `tree`, which differs from the base by `changes`. Wherever
    /// they conflict, the worker's change is undone.
    fn revert_user_edits(
        &self,
        tree: &str,
        inputs: &IndexEdits,
        changes: &[FileChange],
    ) -> Result<CommittableTree> {
        let objects = self.checkout.objects();
        let base = &self.record.base;
        let start = self.temp_commit(&self.edited_tree(base, inputs)?, &[])?;
        let revert = self.temp_commit(&objects.tree_of(base)?, &[&start])?;

        // Undoing the new place of a moved file makes a conflict in its old place, so repeat until
        // the whole move is undone.
        let mut undone = IndexEdits::new();
        loop {
            let work = self.temp_commit(&self.edited_tree(tree, &undone)?, &[&start])?;
            let conflicts = match objects.merge(&revert, &work)? {
                TreeMerge::Clean { tree } => {
                    return Ok(CommittableTree {
                        id: tree,
                        conflicting: undone.into_keys().collect(),
                    });
                }
                TreeMerge::Conflicts(paths) => paths,
            };

            let undone_before = undone.len();
            for path in &conflicts {
                let change = changes.iter().find(|change| change.path == *path);
                if let Some(at_start) = inputs.get(path).or(change.map(|change| &change.old)) {
                    undone.insert(path.clone(), at_start.clone());
                }
            }
            if undone.len() == undone_before {
                return Err(GitError::MixedWithUserEdits(conflicts));
            }
        }
    }

    fn edited_tree(&self, tree: &str, edits: &IndexEdits) -> Result<String> {
        let index = TempIndex::of_tree(self.checkout, tree)?;
        index.apply(edits)?;
        index.write_tree()
    }

    /// A commit that is made only to be merged, and is never on a branch.
    fn temp_commit(&self, tree: &str, parents: &[&str]) -> Result<String> {
        self.checkout
            .objects()
            .create_commit(tree, parents, "", Signing::Never)
    }
}

pub(super) fn is_deleted(checkout: &Repo, path: &RepoPath) -> bool {
    checkout.top_dir.join(path).symlink_metadata().is_err()
}
