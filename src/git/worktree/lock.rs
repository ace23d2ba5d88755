//! The lock under which a branch's worktree and its record are changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::pool::Pool;
use super::{Registry, WorktreeRecord, place};
use crate::base::error::{IoContext, LogErr};
use crate::base::{poll, text};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::dir;
use crate::fs::lock::FileLock;
use crate::git::error::{GitError, Result};
use crate::git::lock_files;
use crate::git::refs::branch_ref;
use crate::git::repo::Repo;
use crate::sys::crash;

/// No worker runs while fbatch works on its worktree, so a git lock file of this age there was left
/// by a worker that was killed.
const STALE_LOCK_AGE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Exclusive access, among fbatch's processes, to the worktree of one branch.
pub(in crate::git) struct LockedWorktree<'a> {
    repo: &'a Repo,
    branch: &'a str,
    top_dir: PathBuf,
    _lock: FileLock,
}

impl<'a> LockedWorktree<'a> {
    /// Waits for any other process that is working on this branch's worktree.
    ///
    /// Branches share 16 lock files, since one for each could never be deleted safely. So a thread
    /// must never hold two of these locks.
    pub fn acquire(repo: &'a Repo, top_dir: &Path, branch: &'a str) -> Result<Self> {
        let lock_name = format!("turns/{:.1}", text::digest(&[branch]));
        let lock = lock_files::advisory_lock(repo, &lock_name)?;

        Ok(Self {
            repo,
            branch,
            top_dir: top_dir.to_owned(),
            _lock: lock,
        })
    }

    /// As [`Self::acquire`], for wherever the branch's worktree is, or last was.
    pub fn find(repo: &'a Repo, branch: &'a str) -> Result<Self> {
        let named_after_branch = place::default_dir(repo).join(place::name_for(branch));
        let mut worktree = Self::acquire(repo, &named_after_branch, branch)?;

        let pool = Pool::new(repo);
        pool.follow_project()?;
        let top_dir = match worktree.read_record()? {
            Some(record) => Some(place::locate(repo, &record.path)),
            None => pool.find_held_by(branch)?,
        };
        if let Some(top_dir) = top_dir {
            worktree.top_dir = top_dir;
        }
        Ok(worktree)
    }

    /// Goes on with the checkout at `top_dir`.
    pub fn switch_to(&mut self, top_dir: &Path) {
        top_dir.clone_into(&mut self.top_dir);
    }

    /// The user's checkout.
    pub fn repo(&self) -> &Repo {
        self.repo
    }

    pub fn branch(&self) -> &str {
        self.branch
    }

    pub fn top_dir(&self) -> &Path {
        &self.top_dir
    }

    pub fn read_record(&self) -> Result<Option<WorktreeRecord>> {
        WorktreeRecord::read(self.repo, self.branch)
    }

    /// Reads the record of a worktree that has been opened. It fails if the record is gone.
    pub fn read_open_record(&self) -> Result<WorktreeRecord> {
        self.read_record()?
            .ok_or_else(|| GitError::WorktreeClosed(self.branch.to_owned()))
    }

    pub fn write_record(&self, record: &WorktreeRecord) -> Result<()> {
        let path = WorktreeRecord::file_path(self.repo, self.branch);
        let parent = dir::parent(&path);
        dir::create_all(parent).context("create", parent)?;

        let json = serde_json::to_vec(record).context("write", &path)?;
        AtomicWrite::new(&path)
            .temp_name(&format!("{}.next", text::digest(&[self.branch])))
            .durability(Durability::Content)
            .write(&json)
            .context("write", &path)?;

        crash::point("git worktree recorded");
        Ok(())
    }

    /// Whether there is a complete checkout, which may hold work.
    pub fn has_checkout(&self, record: &WorktreeRecord) -> bool {
        record.is_complete && self.is_own() && self.is_intact(record)
    }

    /// Whether something else is where the complete checkout was, such as an empty folder.
    pub fn is_replaced(&self, record: &WorktreeRecord) -> bool {
        record.is_complete
            && self.top_dir.symlink_metadata().is_ok()
            && self.is_own()
            && !self.is_intact(record)
    }

    /// Whether the directory is this branch's. It may have gone to another item, or be that of the
    /// project that this one was copied from.
    pub fn is_own(&self) -> bool {
        Pool::new(self.repo).belongs_to(&self.top_dir, self.branch)
    }

    /// Whether the directory still has its link to the repository, or any of the branch's files.
    fn is_intact(&self, record: &WorktreeRecord) -> bool {
        if self.top_dir.is_symlink() || !self.top_dir.is_dir() {
            return false;
        }
        if self.top_dir.join(".git").is_file() {
            return true;
        }

        let names = self
            .repo
            .git(["ls-tree", "-z", "--name-only", &record.tip])
            .run_paths();
        names.log_debug().is_none_or(|names| {
            names
                .iter()
                .any(|name| self.top_dir.join(name).symlink_metadata().is_ok())
        })
    }

    /// The worktree as a repository of its own, after repairing what a worker may have broken.
    pub fn checkout(&self, record: &WorktreeRecord) -> Result<Repo> {
        let checkout = Registry::new(self.repo).repair(&self.top_dir, &record.tip)?;

        self.remove_stale_branch_lock()?;
        for locked_file in ["index", "HEAD", "reftable/tables.list"] {
            remove_lock_when_stale(&checkout.git_dir.join(locked_file))?;
        }
        Ok(checkout)
    }

    /// Removes any lock file that a killed fbatch or worker left on the branch.
    pub fn remove_stale_branch_lock(&self) -> Result<()> {
        lock_files::remove_stale(self.repo);
        remove_lock_when_stale(&self.repo.common_dir.join(branch_ref(self.branch)?))
    }
}

/// Waits for git's lock on `target` to be released, and removes it if it becomes stale first.
fn remove_lock_when_stale(target: &Path) -> Result<()> {
    let lock_path = lock_files::lock_path(target);
    poll::try_until_some(Duration::MAX, POLL_INTERVAL, || match age_of(&lock_path) {
        None => Ok(Some(())),
        Some(age) if age < STALE_LOCK_AGE => Ok(None),
        Some(_) => dir::remove_file(&lock_path).map(Some),
    })?;
    Ok(())
}

/// `None` if there is no such file. One that is dated in the future counts as old.
fn age_of(path: &Path) -> Option<Duration> {
    let mtime = fs::metadata(path).ok()?.modified().ok()?;
    Some(mtime.elapsed().unwrap_or(Duration::MAX))
}
