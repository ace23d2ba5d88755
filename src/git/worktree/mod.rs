//! The git worktrees in which items are worked on, each on a branch of its own.
//!
//! The work outlives the worktree: it is on the branch, and a [`WorktreeRecord`] in the repository
//! holds the rest. The record also says whether the checkout is complete, so that one that is half
//! made or half removed is never taken for work.

mod base;
mod commit;
mod handle;
mod inputs;
mod lock;
mod prepare;
mod record;
mod registry;
mod rescue;
mod submodule;
mod worker_changes;

use std::fs;
use std::path::{Path, PathBuf};

pub use self::handle::Worktree;
pub(super) use self::inputs::copy_inputs;
pub(super) use self::lock::LockedWorktree;
pub(super) use self::record::WorktreeRecord;
pub(super) use self::registry::Registry;
use super::error::{GitError, Result};
use super::identity::{CommitRole, Identity};
use super::lock_files;
use super::path::canonicalize_existing;
use super::refs::{RefUpdate, branch_ref};
use super::repo::Repo;
use crate::base::error::IoContext;
use crate::model::config::Worker;
use crate::model::layout::STATE_DIR;
use crate::model::stored::Branch;

/// Where a worktree goes, and what it starts with.
#[derive(Clone, Debug)]
pub struct WorktreeSpec {
    pub path: PathBuf,
    pub branch: String,
    /// Commits to start from, beside HEAD: the work of the items that this one comes after.
    pub after: Vec<String>,
    /// Files of the project that are copied in, whether they are committed or not.
    pub inputs: Vec<String>,
    /// Globs of untracked files that are copied in and never committed.
    pub copy: Vec<String>,
}

impl WorktreeSpec {
    /// A worktree that starts from HEAD, with nothing copied in.
    pub fn new(path: PathBuf, branch: &str) -> Self {
        Self {
            path,
            branch: branch.to_owned(),
            after: Vec::new(),
            inputs: Vec::new(),
            copy: Vec::new(),
        }
    }
}

/// Opens and closes fbatch's worktrees in a repository.
pub struct Worktrees<'a> {
    repo: &'a Repo,
}

impl<'a> Worktrees<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// Opens the worktree that an earlier attempt left, or else creates it and, if need be, its
    /// branch.
    pub fn open(&self, spec: &WorktreeSpec) -> Result<Worktree> {
        let ref_name = branch_ref(&spec.branch)?;
        let worktree = LockedWorktree::acquire(self.repo, &spec.path, &spec.branch)?;
        let tip = self.repo.refs().read(&ref_name)?;

        let mut record = match worktree.read_record()? {
            Some(record) if tip.is_some() || worktree.has_checkout(&record) => record,
            _ => self.new_record(spec, tip.as_deref())?,
        };
        if !worktree.has_checkout(&record) {
            record = self.create_checkout(&worktree, record, tip.as_deref())?;
        }
        copy_inputs(self.repo, &worktree, spec, &mut record)?;

        let project_dir = self.repo.project_in(worktree.top_dir());
        fs::create_dir_all(&project_dir).context("create", &project_dir)?;
        Ok(Worktree::new(self.repo, &worktree, &record))
    }

    /// Commits any uncommitted work, removes the worktree, and deletes the branch if it holds no
    /// change. It does nothing if fbatch has no record of the branch.
    pub fn close(&self, path: &Path, branch: &str) -> Result<()> {
        let ref_name = branch_ref(branch)?;
        let worktree = LockedWorktree::acquire(self.repo, path, branch)?;
        let Some(mut record) = worktree.read_record()? else {
            return Ok(());
        };
        if worktree.has_checkout(&record) {
            commit::commit_changes(&worktree, &mut record, "Save unfinished work")?;
        }

        record.is_complete = false;
        worktree.write_record(&record)?;
        Registry::new(self.repo).remove(worktree.top_dir())?;

        let objects = self.repo.objects();
        match self.repo.refs().read(&ref_name)? {
            Some(tip) if objects.tree_of(&tip)? != objects.tree_of(&record.base)? => Ok(()),
            tip => self.delete_branch(branch, tip.as_deref()),
        }
    }

    /// Removes a worktree and its branch, with all the work in them.
    #[cfg(feature = "cluster")]
    pub fn discard(&self, path: &Path, branch: &str) -> Result<()> {
        Registry::new(self.repo).remove(&resolve_top_dir(self.repo, path))?;
        self.repo.refs().force(&branch_ref(branch)?, None)?;
        WorktreeRecord::delete(self.repo, branch);
        Ok(())
    }

    /// Checks out HEAD at `path` with the files that match `copy`, as a new worktree would have it
    /// but with no branch. It calls `visit` on the project's directory there, then removes it.
    pub fn with_temp_checkout<T>(
        &self,
        path: &Path,
        copy: &[String],
        visit: impl FnOnce(&Path) -> T,
    ) -> Result<T> {
        let head = self
            .repo
            .refs()
            .read("HEAD")?
            .ok_or(GitError::NoFirstCommit)?;
        self.with_temp_checkout_of(&head, path, copy, visit)
    }

    /// Lends a clean checkout of `commit`, on no branch, with the files that `worker` has copied
    /// in. `visit` gets the project's directory there. Whatever it leaves there is thrown away.
    pub fn with_checkout<T>(
        &self,
        commit: &str,
        worker: &Worker,
        visit: impl FnOnce(&Path) -> T,
    ) -> Result<T> {
        let path = Path::new(STATE_DIR)
            .join("worktrees")
            .join(format!("checking-{}", std::process::id()));
        self.with_temp_checkout_of(commit, &path, &worker.copy, visit)
    }

    /// As [`Self::with_temp_checkout`], for any commit.
    pub(super) fn with_temp_checkout_of<T>(
        &self,
        commit: &str,
        path: &Path,
        copy: &[String],
        visit: impl FnOnce(&Path) -> T,
    ) -> Result<T> {
        let registry = Registry::new(self.repo);
        let top_dir = resolve_top_dir(self.repo, path);

        // A kill may have left one.
        registry.remove(&top_dir)?;
        let result = self
            .create_temp_checkout(commit, &top_dir, copy)
            .map(|dir| visit(&dir));
        registry.remove(&top_dir)?;
        result
    }

    /// Closes any worktree that an item's branch still has, and returns the branch's tip. Returns
    /// `None` if the branch is gone, even if a later item has taken its name.
    pub(super) fn close_and_read_tip(&self, branch: &Branch) -> Result<Option<String>> {
        lock_files::remove_stale(self.repo);
        let ref_name = branch_ref(&branch.name)?;

        if let Some(record) = WorktreeRecord::read(self.repo, &branch.name)? {
            if record.base != branch.base {
                return Ok(None);
            }
            if record.is_complete || Registry::new(self.repo).contains(&record.path)? {
                self.close(&record.path, &branch.name)?;
            }
        }
        self.repo.refs().read(&ref_name)
    }

    /// Deletes a branch's record and, if it has a `tip`, the branch, which must still be there.
    pub(super) fn delete_branch(&self, branch: &str, tip: Option<&str>) -> Result<()> {
        if tip.is_some() {
            self.repo.refs().update(&RefUpdate {
                name: &branch_ref(branch)?,
                old: tip,
                new: None,
                committer: &Identity::from_git(self.repo, CommitRole::Committer),
                message: "branch: Deleted",
            })?;
        }
        WorktreeRecord::delete(self.repo, branch);
        Ok(())
    }

    /// The record for a new branch, or for one at `tip` that has lost its record.
    pub(super) fn new_record(
        &self,
        spec: &WorktreeSpec,
        tip: Option<&str>,
    ) -> Result<WorktreeRecord> {
        let head = self
            .repo
            .refs()
            .read("HEAD")?
            .ok_or(GitError::NoFirstCommit)?;
        let mut record = WorktreeRecord {
            target: self.repo.current_branch(),
            path: resolve_top_dir(self.repo, &spec.path),
            ..WorktreeRecord::default()
        };

        if let Some(tip) = tip {
            record.start = base::fork_point(self.repo, &head, tip)?;
            record.base = record.start.clone();
            record.tip = tip.to_owned();
            // A checkout that is being made or removed always has a record, so this may hold work.
            record.is_complete = Registry::new(self.repo).contains(&record.path)?;
        } else {
            record.base = base::with_dependencies(self.repo, &head, &spec.after)?;
            record.tip = record.base.clone();
            record.start = head;
        }
        Ok(record)
    }

    /// Checks out the branch afresh, creating it if it has no `tip`. Returns the new record.
    fn create_checkout(
        &self,
        worktree: &LockedWorktree,
        old_record: WorktreeRecord,
        tip: Option<&str>,
    ) -> Result<WorktreeRecord> {
        let mut record = WorktreeRecord {
            tip: tip.unwrap_or(&old_record.base).to_owned(),
            start: old_record.start,
            base: old_record.base,
            target: old_record.target,
            path: worktree.top_dir().to_owned(),
            ..WorktreeRecord::default()
        };
        worktree.write_record(&record)?;

        let registry = Registry::new(self.repo);
        registry.remove(worktree.top_dir())?;
        worktree.remove_stale_branch_lock()?;
        if tip.is_none() {
            self.repo.refs().update(&RefUpdate {
                name: &branch_ref(worktree.branch())?,
                old: None,
                new: Some(&record.base),
                committer: &Identity::from_git(self.repo, CommitRole::Committer),
                message: "branch: Created",
            })?;
        }
        registry.add(worktree.top_dir(), worktree.branch())?;

        record.is_complete = true;
        worktree.write_record(&record)?;
        Ok(record)
    }

    /// Returns the project's directory in the new checkout.
    fn create_temp_checkout(
        &self,
        commit: &str,
        top_dir: &Path,
        copy: &[String],
    ) -> Result<PathBuf> {
        Registry::new(self.repo).add(top_dir, commit)?;
        inputs::copy_private(self.repo, top_dir, copy)?;

        let project_dir = self.repo.project_in(top_dir);
        fs::create_dir_all(&project_dir).context("create", &project_dir)?;
        Ok(project_dir)
    }
}

/// The top of the worktree at `path`, which may be relative to the project, as git would record it.
fn resolve_top_dir(repo: &Repo, path: &Path) -> PathBuf {
    canonicalize_existing(&repo.top_dir.join(&repo.prefix).join(path))
}
