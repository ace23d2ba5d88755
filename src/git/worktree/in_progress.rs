//! Reads the work in a worktree while its worker may be running. So it takes no lock, and repairs
//! nothing.

use super::worker_changes::WorkerChanges;
use super::{Registry, WorktreeRecord, Worktrees};
use crate::git::error::Result;
use crate::git::objects::Signing;
use crate::git::refs::branch_ref;
use crate::model::stored::Branch;

impl Worktrees<'_> {
    /// The branch `name` as it would be if its worktree were saved now. Its tip may be a commit that
    /// is on no branch. `None` if it has not been made yet.
    pub fn work_so_far(&self, name: &str) -> Result<Option<Branch>> {
        let ref_name = branch_ref(name)?;
        let record = WorktreeRecord::read(self.repo, name)?;
        let (Some(record), Some(mut tip)) = (record, self.repo.refs().read(&ref_name)?) else {
            return Ok(None);
        };

        // What a check writes is no part of the work.
        if record.is_complete
            && record.is_set_up
            && record.before_check.is_none()
            && let Some(checkout) = Registry::new(self.repo).find_checkout_on(&ref_name)?
        {
            let tree = WorkerChanges::new(&checkout, &record).committable_tree()?;
            let objects = self.repo.objects();
            tip = objects.create_commit(&tree.id, &[&tip], "Work so far", Signing::Never)?;
        }

        let stat = self.repo.objects().diff_stat(&record.base, &tip)?;
        Ok(Some(Branch {
            name: name.to_owned(),
            target: record.target,
            base: record.base,
            tip,
            files: stat.files,
            insertions: stat.insertions,
            deletions: stat.deletions,
        }))
    }
}
