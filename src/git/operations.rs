//! The operations on a repository, by responsibility.

use std::path::Path;

use jiff::Timestamp;

#[cfg(feature = "cluster")]
use super::BranchBase;
use super::{
    CommitLock, CommitOutcome, CommitRequest, GitError, MergeOutcome, Repo, Worktree, WorktreeSpec,
};
use crate::model::stored::Branch;

type Result<T, E = GitError> = std::result::Result<T, E>;

pub struct Committer<'a>(&'a Repo);

impl<'a> Committer<'a> {
    pub fn new(repo: &'a Repo, _lock: &'a CommitLock) -> Self {
        Self(repo)
    }
    pub fn commit(&self, request: &CommitRequest) -> CommitOutcome {
        self.0.commit(request)
    }
    pub fn run_maintenance(&self) -> Result<()> {
        Ok(self.0.maintain()?)
    }
}

pub enum Verification {
    Passed,
    Failed(String),
}

pub struct Merger<'a>(&'a Repo);

impl<'a> Merger<'a> {
    pub fn new(repo: &'a Repo, _lock: &'a CommitLock) -> Self {
        Self(repo)
    }
    pub fn merge(&self, branch: &Branch, message: &str) -> Result<MergeOutcome> {
        Ok(self.0.merge(branch, message, None)?)
    }
    pub fn merge_verified(
        &self,
        branch: &Branch,
        message: &str,
        mut verify: impl FnMut(&Path) -> Verification,
    ) -> Result<MergeOutcome> {
        let mut verify = |dir: &Path| match verify(dir) {
            Verification::Passed => Ok(()),
            Verification::Failed(reason) => Err(reason),
        };
        Ok(self.0.merge(branch, message, Some(&mut verify))?)
    }
}

pub struct RejectedBranches<'a>(&'a Repo);

impl<'a> RejectedBranches<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self(repo)
    }
    pub fn reject(&self, branch: &Branch) -> Result<String> {
        Ok(self.0.reject(branch)?)
    }
    pub fn prune(&self, older_than: Timestamp) -> Result<()> {
        Ok(self.0.prune_rejected(older_than)?)
    }
}

pub struct Worktrees<'a>(&'a Repo);

impl<'a> Worktrees<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self(repo)
    }
    pub fn open(&self, spec: &WorktreeSpec) -> Result<Worktree> {
        Ok(self.0.open_worktree(spec)?)
    }
    pub fn close(&self, path: &Path, branch: &str) -> Result<()> {
        Ok(self.0.close_worktree(path, branch)?)
    }
    pub fn with_temp_checkout<T>(
        &self,
        path: &Path,
        copy: &[String],
        visit: impl FnOnce(&Path) -> T,
    ) -> Result<T> {
        Ok(self.0.visit_head(path, copy, visit)?)
    }
    #[cfg(feature = "cluster")]
    pub fn discard(&self, path: &Path, branch: &str) -> Result<()> {
        Ok(self.0.uproot(path, branch)?)
    }
}

impl WorktreeSpec {
    pub fn new(path: std::path::PathBuf, branch: &str) -> Self {
        Self {
            path,
            branch: branch.to_owned(),
            after: Vec::new(),
            inputs: Vec::new(),
            copy: Vec::new(),
        }
    }
}

impl Worktree {
    pub fn project_dir(&self) -> &Path {
        &self.dir
    }
    pub fn needs_setup(&self) -> bool {
        self.needs_setup
    }
    pub fn record_setup(&self) -> Result<()> {
        Ok(self.mark_set_up()?)
    }
    pub fn commit_changes(&self, message: &str) -> Result<Option<Branch>> {
        Ok(self.save(message)?)
    }
    pub fn uncommittable_files(&self) -> Result<Vec<String>> {
        Ok(self.unsaved_files()?)
    }
    pub fn merge_from(&self, part: &Branch, message: &str) -> Result<MergeOutcome> {
        let part = Branch {
            target: Some(self.branch.clone()),
            ..part.clone()
        };
        Ok(self.main.merge(&part, message, None)?)
    }
}

#[cfg(feature = "cluster")]
pub struct Bundles<'a>(&'a Repo);

#[cfg(feature = "cluster")]
impl<'a> Bundles<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self(repo)
    }
    pub fn known_commits(&self) -> Vec<String> {
        self.0.landmarks()
    }
    pub fn common_ancestor<'c>(
        &self,
        clones: impl Iterator<Item = &'c [String]>,
    ) -> Option<String> {
        self.0.common_ground(clones)
    }
    pub fn create(&self, tip: &str, known: Option<&str>, file: &Path) -> Result<()> {
        Ok(self.0.bundle(tip, known, file)?)
    }
    pub fn unpack(&self, tip: &str, file: &Path) -> Result<()> {
        Ok(self.0.unbundle(tip, file)?)
    }
    pub fn export_branch(&self, spec: &WorktreeSpec) -> Result<BranchBase> {
        Ok(self.0.footing(spec)?)
    }
    pub fn same_base(&self, earlier: &BranchBase, current: &BranchBase) -> bool {
        self.0.still_serves(earlier, current)
    }
    pub fn with_base(&self, current: &BranchBase, base: &str) -> BranchBase {
        self.0.as_it_was(current, base)
    }
    pub fn create_remote_worktree(
        &self,
        spec: &WorktreeSpec,
        base: &BranchBase,
        inputs: &Path,
    ) -> Result<()> {
        Ok(self.0.plant(spec, base, inputs)?)
    }
    pub fn import_branch(
        &self,
        path: &Path,
        branch: &str,
        base: &BranchBase,
        tip: &str,
    ) -> Result<Option<Branch>> {
        Ok(self.0.graft(path, branch, base, tip)?)
    }
}
