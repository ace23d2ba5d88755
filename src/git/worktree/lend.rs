//! Lends a checkout of any commit, on no branch, for a check.

use std::path::{Path, PathBuf};

use super::pool::{LockedCheckout, Pool};
use super::{CheckoutSpec, Worktrees, inputs};
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::git::error::{GitError, Result};
use crate::model::config::Worker;

/// A checkout that is idle again once this is dropped. What is left in it is then thrown away,
/// except for the caches.
pub struct BorrowedCheckout {
    locked: LockedCheckout,
    project_dir: PathBuf,
}

impl BorrowedCheckout {
    pub fn project_dir(&self) -> &Path {
        &self.project_dir
    }

    /// Gives the checkout back, and has its cache thrown away too. Returns whether that cache came
    /// from an earlier user, so that a new start may go differently.
    pub fn abandon(mut self) -> Result<bool> {
        self.locked.label.cache_key = None;
        self.locked.label.write(&self.locked.top_dir)?;
        Ok(self.locked.label.has_old_cache)
    }
}

impl Worktrees<'_> {
    /// Lends a clean checkout of `revision`, with the files that `worker` copies and caches.
    pub fn borrow(&self, revision: &str, worker: &Worker) -> Result<BorrowedCheckout> {
        let commit = self.repo.refs().read(revision)?;
        let commit = commit.ok_or(GitError::NoFirstCommit)?;

        let pool = Pool::new(self.repo);
        pool.follow_project()?;
        let locked = pool.take(&commit, &CheckoutSpec::of(worker), None)?;
        locked.label.write(&locked.top_dir)?;
        inputs::copy_private(self.repo, &locked.top_dir, &worker.copy)?;

        let project_dir = self.repo.project_in(&locked.top_dir);
        dir::create_all(&project_dir).context("create", &project_dir)?;
        Ok(BorrowedCheckout {
            locked,
            project_dir,
        })
    }

    /// Calls `visit` on the project's directory in a checkout from [`Self::borrow`].
    pub fn with_checkout<T>(
        &self,
        revision: &str,
        worker: &Worker,
        visit: impl FnOnce(&Path) -> T,
    ) -> Result<T> {
        let checkout = self.borrow(revision, worker)?;
        Ok(visit(checkout.project_dir()))
    }
}
