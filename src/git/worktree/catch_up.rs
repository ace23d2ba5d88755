//! Moves an item's branch on to the user's newest commit, as when the one it started from was broken.

use super::{LockedWorktree, WorktreeRecord, Worktrees, base};
use crate::git::error::{GitError, Result};
use crate::git::identity::Identity;
use crate::git::refs::{RefUpdate, branch_ref};
use crate::model::stored::Branch;

const MESSAGE: &str = "Merge the newer base";

impl Worktrees<'_> {
    /// The user's commit that `branch` started from. For no branch, or a new one, that is HEAD.
    pub fn start_commit(&self, branch: Option<&str>) -> Result<String> {
        if let Some(branch) = branch
            && let Some(record) = WorktreeRecord::read(self.repo, branch)?
        {
            return Ok(record.start);
        }
        let head = self.repo.refs().read("HEAD")?;
        head.ok_or(GitError::NoFirstCommit)
    }

    /// As [`Self::catch_up`], for a `branch` that has waited, and returns it as it then is. It is
    /// left alone if HEAD has changed only in `own_files`, which fbatch commits after every item.
    pub fn catch_up_waiting(&self, branch: &Branch, own_files: &[String]) -> Result<Branch> {
        let head = self.start_commit(None)?;
        let start = self.start_commit(Some(&branch.name))?;
        let digest = |commit| self.repo.work_digest(commit, own_files);
        let is_behind = self.repo.descends_from(&head, &start)?
            && !self.repo.descends_from(&branch.tip, &head)?
            && digest(&head)? != digest(&start)?;
        if !is_behind {
            return Ok(branch.clone());
        }

        self.keep_former_base(branch)?;
        self.catch_up(&branch.name)?;
        let record = WorktreeRecord::read(self.repo, &branch.name)?;
        let tip = self.repo.refs().read(&branch_ref(&branch.name)?)?;
        Ok(match record.zip(tip) {
            Some((record, tip)) => Branch {
                base: record.base,
                tip,
                ..branch.clone()
            },
            None => branch.clone(),
        })
    }

    /// The ledger knows `branch` by this base until another attempt at it has ended.
    fn keep_former_base(&self, branch: &Branch) -> Result<()> {
        let worktree = LockedWorktree::find(self.repo, &branch.name)?;
        if let Some(mut record) = worktree.read_record()?
            && record.is_of(branch)
        {
            record.former_base = Some(branch.base.clone());
            worktree.write_record(&record)?;
        }
        Ok(())
    }

    /// Closes the worktree of `branch`, and merges HEAD into it. After a conflict, which is an
    /// error, the branch is as it was.
    pub fn catch_up(&self, branch: &str) -> Result<()> {
        let head = self.start_commit(None)?;
        let is_behind = WorktreeRecord::read(self.repo, branch)?.is_some_and(|record| {
            record.start != head && record.target == self.repo.current_branch()
        });
        if !is_behind {
            return Ok(());
        }
        self.close(branch)?;

        let ref_name = branch_ref(branch)?;
        let worktree = LockedWorktree::find(self.repo, branch)?;
        let tip = self.repo.refs().read(&ref_name)?;
        // A branch with no work is gone by now, and will start afresh.
        let (Some(mut record), Some(tip)) = (worktree.read_record()?, tip) else {
            return Ok(());
        };

        record.base = base::with_dependencies(self.repo, &head, &[record.base])?;
        record.tip = base::merge(self.repo, &tip, &record.base, MESSAGE)?;
        record.start = head;

        // In this order, a crash leaves a branch that is caught up with again.
        self.repo.refs().update(&RefUpdate {
            name: &ref_name,
            old: Some(&tip),
            new: Some(&record.tip),
            committer: &Identity::fallback(),
            message: MESSAGE,
        })?;
        worktree.write_record(&record)
    }
}
