//! The former methods of `Repo` and `Worktree`, for callers that have yet to change.

use std::path::Path;

use jiff::Timestamp;

#[cfg(feature = "cluster")]
use super::{BranchBase, Bundles};
use super::{
    CommitOutcome, CommitRequest, GitError, MergeOutcome, RejectedBranches, Repo, Verification,
    Worktree, WorktreeSpec, Worktrees,
};
use crate::base::error::Result;
use crate::model::stored::Branch;

type Verify<'a> = &'a mut dyn FnMut(&Path) -> Result<(), String>;

impl Repo {
    #[deprecated(note = "use Committer::commit")]
    pub fn commit(&self, request: &CommitRequest) -> CommitOutcome {
        match super::commit::commit_paths(self, request) {
            Ok(outcome) => outcome,
            Err(GitError::Blocked(blocker)) => CommitOutcome::Deferred(blocker.to_string()),
            Err(error) => CommitOutcome::Failed(error.to_string()),
        }
    }
    #[deprecated(note = "use Committer::run_maintenance")]
    pub fn maintain(&self) -> Result<()> {
        let dir = super::temp_index::create_temp_dir(self)?;
        let lock = super::CommitLock::acquire(dir.path())?;
        Ok(super::Committer::new(self, &lock).run_maintenance()?)
    }
    #[deprecated(note = "use Merger, or Worktree::merge_from")]
    pub fn merge(
        &self,
        branch: &Branch,
        message: &str,
        verify: Option<Verify>,
    ) -> Result<MergeOutcome> {
        let Some(verify) = verify else {
            return Ok(super::merge::merge_branch(self, branch, message, None)?);
        };
        let mut verify =
            |dir: &Path| verify(dir).map_or_else(Verification::Failed, |()| Verification::Passed);
        Ok(super::merge::merge_branch(
            self,
            branch,
            message,
            Some(&mut verify),
        )?)
    }
    #[deprecated(note = "use RejectedBranches::reject")]
    pub fn reject(&self, branch: &Branch) -> Result<String> {
        Ok(RejectedBranches::new(self).reject(branch)?)
    }
    #[deprecated(note = "use RejectedBranches::prune")]
    pub fn prune_rejected(&self, cutoff: Timestamp) -> Result<()> {
        Ok(RejectedBranches::new(self).prune(cutoff)?)
    }
    #[deprecated(note = "use Worktrees::open")]
    pub fn open_worktree(&self, spec: &WorktreeSpec) -> Result<Worktree> {
        Ok(Worktrees::new(self).open(spec)?)
    }
    #[deprecated(note = "use Worktrees::close")]
    pub fn close_worktree(&self, path: &Path, branch: &str) -> Result<()> {
        Ok(Worktrees::new(self).close(path, branch)?)
    }
    #[deprecated(note = "use Worktrees::with_temp_checkout")]
    pub fn visit_head<T>(
        &self,
        path: &Path,
        copy: &[String],
        visit: impl FnOnce(&Path) -> T,
    ) -> Result<T> {
        Ok(Worktrees::new(self).with_temp_checkout(path, copy, visit)?)
    }
    #[deprecated(note = "use Repo::uncommitted")]
    pub fn all_modified(&self) -> Result<Vec<String>> {
        Ok(self.uncommitted()?)
    }
}

#[cfg(feature = "cluster")]
impl Repo {
    #[deprecated(note = "use Bundles::export_branch")]
    pub fn footing(&self, spec: &WorktreeSpec) -> Result<BranchBase> {
        Ok(Bundles::new(self).export_branch(spec)?)
    }
    #[deprecated(note = "use Bundles::same_base")]
    pub fn still_serves(&self, a: &BranchBase, b: &BranchBase) -> bool {
        Bundles::new(self).same_base(a, b)
    }
    #[deprecated(note = "use Bundles::with_base")]
    pub fn as_it_was(&self, a: &BranchBase, base: &str) -> BranchBase {
        Bundles::new(self).with_base(a, base)
    }
    #[deprecated(note = "use Bundles::known_commits")]
    pub fn landmarks(&self) -> Vec<String> {
        Bundles::new(self).known_commits()
    }
    #[deprecated(note = "use Bundles::common_ancestor")]
    pub fn common_ground<'a>(&self, clones: impl Iterator<Item = &'a [String]>) -> Option<String> {
        Bundles::new(self).common_ancestor(clones)
    }
    #[deprecated(note = "use Bundles::create")]
    pub fn bundle(&self, tip: &str, known: Option<&str>, file: &Path) -> Result<()> {
        Ok(Bundles::new(self).create(tip, known, file)?)
    }
    #[deprecated(note = "use Bundles::unpack")]
    pub fn unbundle(&self, tip: &str, file: &Path) -> Result<()> {
        Ok(Bundles::new(self).unpack(tip, file)?)
    }
    #[deprecated(note = "use Bundles::create_remote_worktree")]
    pub fn plant(&self, spec: &WorktreeSpec, base: &BranchBase, inputs: &Path) -> Result<()> {
        Ok(Bundles::new(self).create_remote_worktree(spec, base, inputs)?)
    }
    #[deprecated(note = "use Worktrees::discard")]
    pub fn uproot(&self, path: &Path, branch: &str) -> Result<()> {
        Ok(Worktrees::new(self).discard(path, branch)?)
    }
    #[deprecated(note = "use Bundles::import_branch")]
    pub fn graft(
        &self,
        path: &Path,
        branch: &str,
        base: &BranchBase,
        tip: &str,
    ) -> Result<Option<Branch>> {
        Ok(Bundles::new(self).import_branch(path, branch, base, tip)?)
    }
}

impl Worktree {
    #[deprecated(note = "use commit_changes")]
    pub fn save(&self, message: &str) -> Result<Option<Branch>> {
        Ok(self.commit_changes(message)?)
    }
    #[deprecated(note = "use record_setup")]
    pub fn mark_set_up(&self) -> Result<()> {
        Ok(self.record_setup()?)
    }
    #[deprecated(note = "use uncommittable_files")]
    pub fn unsaved_files(&self) -> Result<Vec<String>> {
        Ok(self.uncommittable_files()?)
    }
}
