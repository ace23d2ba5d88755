//! The git worktrees in which items are worked on, each on a branch of its own.
//!
//! The work outlives the worktree: it is on the branch, and a [`WorktreeRecord`] in the repository
//! holds the rest. The record also says whether the checkout is complete, so that one that is half
//! made or half removed is never taken for work.
//!
//! The checkout outlives the worktree too: it goes back to the project's pool, and is cleaned for
//! the next item or check.

mod base;
mod catch_up;
mod check;
mod clean;
mod commit;
mod copies;
mod fill;
mod free_tip;
mod handle;
mod in_progress;
mod inputs;
mod label;
mod lend;
mod lock;
mod park;
mod place;
mod pool;
mod prepare;
mod record;
mod registry;
mod remove_idle;
mod rescue;
mod spec;
mod submodule;
mod takeover;
mod update;
mod worker_changes;

pub use self::handle::Worktree;
pub(super) use self::inputs::{copy_inputs, untracked_matching};
use self::label::Label;
pub use self::lend::BorrowedCheckout;
pub(super) use self::lock::LockedWorktree;
use self::pool::Pool;
pub(super) use self::record::WorktreeRecord;
pub(super) use self::registry::Registry;
pub use self::spec::{CheckoutSpec, WorktreeSpec};
use super::error::{GitError, Result};
use super::identity::Identity;
use super::lock_files;
use super::refs::{RefUpdate, branch_ref};
use super::repo::Repo;
use crate::base::error::IoContext;
use crate::fs::dir;
use crate::model::layout;
use crate::model::stored::Branch;

/// What was found of a worktree that could not be made ready for its worker.
pub struct Abandoned {
    /// Whether it held nothing but the user's own commit: no work of this item or an earlier one.
    pub was_untouched: bool,
    /// Whether it held a cache from an earlier item, so that a new start may go differently.
    pub had_old_cache: bool,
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
        let mut worktree = LockedWorktree::find(self.repo, &spec.branch)?;
        let mut old_record = worktree.read_record()?;
        if let Some(record) = &mut old_record {
            check::undo(&worktree, record)?;
        }

        let tip = self.repo.refs().read(&ref_name)?;
        let mut record = match old_record {
            Some(record) if tip.is_some() || worktree.has_checkout(&record) => record,
            _ => self.new_record(&worktree, &spec.after, tip.as_deref())?,
        };
        if !worktree.has_checkout(&record) {
            record = self.create_checkout(&mut worktree, record, tip.as_deref(), spec)?;
        }
        if record.done_at.take().is_some() {
            worktree.write_record(&record)?;
        }
        if spec.keep_dir.is_some() {
            record.keeping.dir.clone_from(&spec.keep_dir);
        }
        record.keeping.caches.clone_from(&spec.checkout.cache);
        copy_inputs(self.repo, &worktree, spec, &mut record)?;

        let project_dir = self.repo.project_in(worktree.top_dir());
        dir::create_all(&project_dir).context("create", &project_dir)?;
        Ok(Worktree::new(self.repo, &worktree, &record))
    }

    /// Commits any uncommitted work, gives up the checkout, and deletes the branch if it holds no
    /// change. It does nothing if fbatch has no record of the branch. The temporary branch of an
    /// update is deleted, whatever it holds.
    pub fn close(&self, branch: &str) -> Result<()> {
        branch_ref(branch)?;
        if layout::is_update_branch(branch) {
            return self.delete_temporary(branch);
        }

        let worktree = LockedWorktree::find(self.repo, branch)?;
        let Some(mut record) = worktree.read_record()? else {
            return Ok(());
        };
        takeover::require_none(&record, branch)?;

        check::undo(&worktree, &mut record)?;
        // Saving looks at every file, which is much of an item's time in a large repository.
        if worktree.has_checkout(&record) && !record.was_just_saved() {
            copies::release_committed(&worktree, &mut record)?;
            commit::commit_changes(&worktree, &mut record, "Save unfinished work")?;
        }
        self.give_up_checkout(&worktree, &mut record)?;
        self.delete_if_unchanged(branch, &record)
    }

    /// Closes the worktrees of those `branches` that hold a reusable checkout.
    pub fn close_to_reuse(&self, branches: &[String]) -> Result<()> {
        for (_, label) in Pool::new(self.repo).list()? {
            if let Some(branch) = label.branch.filter(|branch| branches.contains(branch)) {
                self.close(&branch)?;
            }
        }
        Ok(())
    }

    /// Closes a worktree that could not be made ready, and throws away what is in it, with its
    /// cache. The next attempt so starts afresh, and from the new HEAD if the branch held nothing.
    /// A worktree in which a worker may have run stays as it is.
    pub fn abandon(&self, branch: &str) -> Result<Abandoned> {
        let worktree = LockedWorktree::find(self.repo, branch)?;
        let tip = self.repo.refs().read(&branch_ref(branch)?)?;
        let mut abandoned = Abandoned {
            was_untouched: tip.is_none(),
            had_old_cache: false,
        };
        let Some(mut record) = worktree.read_record()? else {
            return Ok(abandoned);
        };
        if record.is_set_up && worktree.has_checkout(&record) {
            return Ok(abandoned);
        }

        if worktree.is_own()
            && let Some(mut label) = Label::read(worktree.top_dir())?
        {
            abandoned.had_old_cache = label.has_old_cache;
            label.cache_key = None;
            label.write(worktree.top_dir())?;
        }
        abandoned.was_untouched = tip.is_none_or(|tip| tip == record.start);

        self.give_up_checkout(&worktree, &mut record)?;
        self.delete_if_unchanged(branch, &record)?;
        Ok(abandoned)
    }

    /// Removes a worktree and its branch, with all the work in them.
    #[cfg(feature = "cluster")]
    pub fn discard(&self, branch: &str) -> Result<()> {
        let worktree = LockedWorktree::find(self.repo, branch)?;
        if worktree.is_own() {
            fill::remove(self.repo, worktree.top_dir())?;
        }
        self.repo.refs().force(&branch_ref(branch)?, None)?;
        WorktreeRecord::delete(self.repo, branch);
        Ok(())
    }

    /// Where the checkout of `branch` goes if it is to be at the same path each time.
    #[cfg(feature = "cluster")]
    pub(super) fn fixed_path(&self, branch: &str) -> Result<std::path::PathBuf> {
        Ok(place::create(self.repo)?.join(place::name_for(branch)))
    }

    /// The tip of an item's branch. `None` if it is gone, even if a later item has taken its name.
    pub fn read_tip(&self, branch: &Branch) -> Result<Option<String>> {
        match WorktreeRecord::read(self.repo, &branch.name)? {
            Some(record) if !record.is_of(branch) => Ok(None),
            _ => self.repo.branch_tip(&branch.name),
        }
    }

    /// Closes any worktree that an item's branch still has, and returns the branch's tip. Returns
    /// `None` if the branch is gone, even if a later item has taken its name.
    pub fn close_and_read_tip(&self, branch: &Branch) -> Result<Option<String>> {
        lock_files::remove_stale(self.repo);
        let ref_name = branch_ref(&branch.name)?;

        if let Some(record) = WorktreeRecord::read(self.repo, &branch.name)? {
            if !record.is_of(branch) {
                return Ok(None);
            }
            let top_dir = place::locate(self.repo, &record.path);
            let has_leftovers = Registry::new(self.repo).contains(&top_dir)?
                && Pool::new(self.repo).belongs_to(&top_dir, &branch.name);
            if record.is_complete || has_leftovers {
                self.close(&branch.name)?;
            }
        }
        self.repo.refs().read(&ref_name)
    }

    /// Deletes a branch's record, the result of its update and, if it has a `tip`, the branch, which
    /// must still be there.
    pub(super) fn delete_branch(&self, branch: &str, tip: Option<&str>) -> Result<()> {
        if tip.is_some() {
            self.repo.refs().update(&RefUpdate {
                name: &branch_ref(branch)?,
                old: tip,
                new: None,
                committer: &Identity::fallback(),
                message: "branch: Deleted",
            })?;
        }
        WorktreeRecord::delete(self.repo, branch);
        self.delete_update_result(branch)
    }

    /// The record for a new branch, or for one at `tip` that has lost its record.
    pub(super) fn new_record(
        &self,
        worktree: &LockedWorktree,
        after: &[String],
        tip: Option<&str>,
    ) -> Result<WorktreeRecord> {
        let head = self
            .repo
            .refs()
            .read("HEAD")?
            .ok_or(GitError::NoFirstCommit)?;
        let mut record = WorktreeRecord {
            target: self.repo.current_branch(),
            path: worktree.top_dir().to_owned(),
            ..WorktreeRecord::default()
        };

        if let Some(tip) = tip {
            record.start = base::fork_point(self.repo, &head, tip)?;
            record.base = record.start.clone();
            record.tip = tip.to_owned();
            // A checkout that is being made or removed always has a record, so this may hold work.
            record.is_complete = Registry::new(self.repo).contains(&record.path)?;
            record.is_set_up = record.is_complete;
        } else {
            record.base = base::with_dependencies(self.repo, &head, after)?;
            record.tip = record.base.clone();
            record.start = head;
        }
        Ok(record)
    }

    /// Checks out the branch afresh, creating it if it has no `tip`. Returns the new record.
    fn create_checkout(
        &self,
        worktree: &mut LockedWorktree,
        mut old_record: WorktreeRecord,
        tip: Option<&str>,
        spec: &WorktreeSpec,
    ) -> Result<WorktreeRecord> {
        let ref_name = branch_ref(&spec.branch)?;
        self.give_up_checkout(worktree, &mut old_record)?;
        if let Some(checkout) = Registry::new(self.repo).find_checkout_on(&ref_name)? {
            return Err(GitError::BranchCheckedOut {
                branch: spec.branch.clone(),
                checkout: checkout.top_dir,
            });
        }

        let mut record = WorktreeRecord {
            tip: tip.unwrap_or(&old_record.base).to_owned(),
            start: old_record.start,
            base: old_record.base,
            target: old_record.target,
            is_path_fixed: old_record.is_path_fixed,
            was_taken_over: old_record.was_taken_over,
            ..WorktreeRecord::default()
        };
        self.take_checkout(worktree, &mut record, &spec.checkout)?;

        worktree.remove_stale_branch_lock()?;
        if tip.is_none() {
            self.repo.refs().update(&RefUpdate {
                name: &ref_name,
                old: None,
                new: Some(&record.base),
                committer: &Identity::fallback(),
                message: "branch: Created",
            })?;
        }
        worktree
            .checkout(&record)?
            .git(["symbolic-ref", "HEAD", &ref_name])
            .run()?;

        record.is_complete = true;
        worktree.write_record(&record)?;
        Ok(record)
    }

    /// Gets the branch a clean checkout of its tip, on a detached HEAD, and records where that is.
    fn take_checkout(
        &self,
        worktree: &mut LockedWorktree,
        record: &mut WorktreeRecord,
        spec: &CheckoutSpec,
    ) -> Result<()> {
        if record.is_path_fixed {
            record.path = worktree.top_dir().to_owned();
            worktree.write_record(record)?;
            fill::run(self.repo, &record.path, &record.tip, fill::Reuse::default())?;
            return Ok(());
        }

        let pool = Pool::new(self.repo);
        let mut checkout = pool.take(&record.tip, spec, Some(worktree.top_dir()))?;
        worktree.switch_to(&checkout.top_dir);

        // The record comes first, so that a checkout that is held can always be given back.
        record.path.clone_from(&checkout.top_dir);
        worktree.write_record(record)?;
        checkout.label.branch = Some(worktree.branch().to_owned());
        checkout.label.write(&checkout.top_dir)
    }

    /// Returns the branch's checkout to the pool, if it has one. Nothing in it is saved.
    fn give_up_checkout(
        &self,
        worktree: &LockedWorktree,
        record: &mut WorktreeRecord,
    ) -> Result<()> {
        let top_dir = worktree.top_dir();
        if worktree.is_replaced(record) {
            pool::set_aside(top_dir, worktree.branch())?;
        }

        if record.is_complete {
            record.is_complete = false;
            worktree.write_record(record)?;
        }
        if worktree.is_own() {
            Pool::new(self.repo).give_back(top_dir, &record.tip)?;
        }
        Ok(())
    }

    fn delete_if_unchanged(&self, branch: &str, record: &WorktreeRecord) -> Result<()> {
        let objects = self.repo.objects();
        match self.repo.refs().read(&branch_ref(branch)?)? {
            Some(tip) if !objects.changes(&record.base, &tip)?.is_empty() => Ok(()),
            tip => self.delete_branch(branch, tip.as_deref()),
        }
    }
}
