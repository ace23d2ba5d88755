//! An open worktree, as an attempt uses it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::commit::FoundFiles;
use super::worker_changes::WorkerChanges;
use super::{LockedWorktree, WorktreeRecord, check, commit, copies, rescue, submodule, update};
use crate::evidence::kept::KeptWork;
use crate::git::error::{GitError, Result};
use crate::git::merge::{MergeOutcome, merge_branch};
use crate::git::repo::Repo;
use crate::model::assignment::MergeRequest;
use crate::model::stored::Branch;

/// The worktree of one item. It stays on disk until [`Worktrees::close`](super::Worktrees::close).
#[derive(Clone, Debug)]
pub struct Worktree {
    /// The user's checkout.
    repo: Repo,
    top_dir: PathBuf,
    branch: String,
    project_dir: PathBuf,
    needs_setup: bool,
}

impl Worktree {
    pub(super) fn new(repo: &Repo, locked: &LockedWorktree, record: &WorktreeRecord) -> Self {
        Self {
            repo: repo.clone(),
            top_dir: locked.top_dir().to_owned(),
            branch: locked.branch().to_owned(),
            project_dir: repo.project_in(locked.top_dir()),
            needs_setup: !record.is_set_up,
        }
    }

    /// The project's directory inside the worktree.
    pub fn project_dir(&self) -> &Path {
        &self.project_dir
    }

    /// Whether the worker's `setup` command had yet to run here when the worktree was opened.
    pub fn needs_setup(&self) -> bool {
        self.needs_setup
    }

    /// Records that `setup` has run, so that what it wrote does not count as the worker's change.
    pub fn record_setup(&self) -> Result<()> {
        let locked = self.lock()?;
        let mut record = locked.read_open_record()?;
        let checkout = locked.checkout(&record)?;

        let tree = WorkerChanges::new(&checkout, &record)
            .snapshot()?
            .write_tree()?;
        for change in checkout.objects().changes("HEAD", &tree)? {
            let path = change.path.to_string();
            if !record.uncommitted_inputs.contains_key(&path) {
                record.copied_in.insert(path, change.new);
            }
        }

        rescue::note_submodule_deletions(&checkout, &mut record)?;
        finish_setup(&locked, &mut record)
    }

    /// Records that the worker has no `setup`.
    pub fn skip_setup(&self) -> Result<()> {
        let locked = self.lock()?;
        finish_setup(&locked, &mut locked.read_open_record()?)
    }

    /// Begins the merge that the worker is to finish, unless an earlier attempt's work is there.
    pub fn begin_merge(&self, request: &MergeRequest) -> Result<()> {
        let locked = self.lock()?;
        let record = locked.read_open_record()?;
        if record.tip != record.base {
            return Ok(());
        }
        update::begin_merge(&locked.checkout(&record)?, request)
    }

    /// Commits all that the worker changed. Returns `None` if the branch then holds no change.
    pub fn commit_changes(&self, message: &str) -> Result<Option<Branch>> {
        let locked = self.lock()?;
        let mut record = locked.read_open_record()?;
        let vanished = || GitError::WorktreeVanished(self.top_dir.clone());
        let was_deleted = !locked.has_checkout(&record);
        if was_deleted && !commit::recreate_dir(&locked, &record)? {
            return Err(vanished());
        }

        let old_tip = record.tip.clone();
        copies::release_committed(&locked, &mut record)?;
        if commit::save(&locked, &mut record, message)? == FoundFiles::Emptied || was_deleted {
            return Err(vanished());
        }

        let new_tip = record.tip.clone();
        copies::release_changed(&locked, &mut record, &old_tip, &new_tip)?;
        record.describe_branch(&self.repo, &self.branch)
    }

    /// Records that a check starts. The worker's changes must have been committed, since all that
    /// happens from here until [`Self::undo_check`] is thrown away.
    pub fn begin_check(&self) -> Result<()> {
        let locked = self.lock()?;
        check::begin(&locked, &mut locked.read_open_record()?)
    }

    /// Puts the branch and the files back as they were before the check. Returns the tracked files
    /// that it had changed, relative to the project if they are in it.
    pub fn undo_check(&self) -> Result<Vec<String>> {
        let locked = self.lock()?;
        let changed = check::undo(&locked, &mut locked.read_open_record()?)?;
        Ok(changed
            .iter()
            .map(|path| {
                let in_project = self.repo.to_project_path(path);
                in_project.unwrap_or_else(|| path.to_string())
            })
            .collect())
    }

    /// Records that the attempt's work is done, and that no process of it is left. If all of it is
    /// saved, closing the worktree at once need not save it again.
    pub fn record_done(&self) -> Result<()> {
        let locked = self.lock()?;
        let mut record = locked.read_open_record()?;
        if record.keeping.found.failure.is_some() || record.before_check.is_some() {
            return Ok(());
        }

        record.done_at = Some(Timestamp::now());
        locked.write_record(&record)
    }

    /// The worktree's ignored files, and its directories that are ignored as a whole.
    pub fn ignored_paths(&self) -> Result<Vec<PathBuf>> {
        let locked = self.lock()?;
        let checkout = locked.checkout(&locked.read_open_record()?)?;

        let ignored = checkout
            .git(["ls-files", "-z", "--others", "--ignored"])
            .args(["--exclude-standard", "--directory"])
            .run_paths()?;
        Ok(ignored.iter().map(|path| self.top_dir.join(path)).collect())
    }

    /// The branch, if it holds a change. Commits that no save has seen could hold the user's files,
    /// so they count only if none was copied in.
    pub fn saved_branch(&self) -> Result<Option<Branch>> {
        let record = self.lock()?.read_open_record()?;
        let saved_tip = record.tip.clone();
        let has_user_files = !record.private.is_empty() || !record.uncommitted_inputs.is_empty();

        let branch = record.describe_branch(&self.repo, &self.branch)?;
        Ok(branch.filter(|branch| branch.tip == saved_tip || !has_user_files))
    }

    /// Fails if a submodule is empty, because the user has not fetched its commit.
    pub fn require_submodules(&self) -> Result<()> {
        if !self.top_dir.join(".gitmodules").is_file() {
            return Ok(());
        }
        let locked = self.lock()?;
        let checkout = locked.checkout(&locked.read_open_record()?)?;
        submodule::require_fetched(&self.repo, &checkout)
    }

    /// The work that the branch cannot hold, from every save so far.
    pub fn kept_work(&self) -> Result<KeptWork> {
        Ok(self.lock()?.read_open_record()?.keeping.found)
    }

    /// The files whose changes are left off the branch, because they cannot be separated from the
    /// user's uncommitted edits. The paths are relative to the project.
    pub fn uncommittable_files(&self) -> Result<Vec<String>> {
        let locked = self.lock()?;
        let record = locked.read_open_record()?;
        if record.uncommitted_inputs.is_empty() || !locked.has_checkout(&record) {
            return Ok(Vec::new());
        }

        let checkout = locked.checkout(&record)?;
        let conflicting = WorkerChanges::new(&checkout, &record)
            .committable_tree()?
            .conflicting;
        Ok(conflicting
            .iter()
            .filter_map(|path| self.repo.to_project_path(path))
            .collect())
    }

    /// Merges `other` into this worktree's branch, and deletes it, unless it has changed since it
    /// was recorded. No branch of the user's moves, so this needs no commit lock.
    pub fn merge_from(&self, other: &Branch, message: &str) -> Result<MergeOutcome> {
        merge_branch(&self.repo, other, &self.branch, message)
    }

    fn lock(&self) -> Result<LockedWorktree<'_>> {
        LockedWorktree::acquire(&self.repo, &self.top_dir, &self.branch)
    }
}

fn finish_setup(locked: &LockedWorktree, record: &mut WorktreeRecord) -> Result<()> {
    record.is_set_up = true;
    record.keeping.start_work(locked.top_dir())?;
    locked.write_record(record)
}
