//! Finds out whether work can go on with a branch that has been waiting.

use super::{Registry, WorktreeRecord, Worktrees};
use crate::git::error::{GitError, Result};
use crate::git::refs::branch_ref;

impl Worktrees<'_> {
    /// The tip of `branch`, or `None` if it is gone. Fails if the user has it checked out.
    pub fn free_tip(&self, branch: &str) -> Result<Option<String>> {
        let ref_name = branch_ref(branch)?;
        let record = WorktreeRecord::read(self.repo, branch)?;
        let has_own_checkout = record.is_some_and(|record| record.is_complete);

        if !has_own_checkout
            && let Some(checkout) = Registry::new(self.repo).find_checkout_on(&ref_name)?
        {
            return Err(GitError::BranchCheckedOut {
                branch: branch.to_owned(),
                checkout: checkout.top_dir,
            });
        }
        self.repo.refs().read(&ref_name)
    }
}
