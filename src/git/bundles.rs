//! Carries an item's branch to another clone and back, as git bundles. Neither clone's checkout,
//! index or HEAD is touched.
//!
//! The coordinator calls [`Bundles::export_branch`] before an attempt and
//! [`Bundles::import_branch`] after it. In between, the machine that does the work calls
//! [`Bundles::create_remote_worktree`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{GitError, Result};
use super::objects::is_object_id;
use super::path::canonicalize_existing;
use super::refs::branch_ref;
use super::repo::Repo;
use super::worktree::{LockedWorktree, WorktreeRecord, WorktreeSpec, Worktrees, copy_inputs};
use crate::base::error::LogErr;
use crate::base::text;
use crate::model::stored::Branch;

/// Keeps the newest commit that came from the coordinator, so that later bundles can build on it.
const RECEIVED_REF: &str = "refs/fbatch/cluster/received";

/// Where an item's branch is before an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BranchBase {
    /// HEAD when the branch was made.
    start: String,
    /// `start` with the work of the items that this one comes after.
    base: String,
    pub tip: String,
    /// The branch that it is to be merged into.
    target: Option<String>,
}

/// Sends and receives branches on behalf of one clone.
pub struct Bundles<'a> {
    repo: &'a Repo,
}

impl<'a> Bundles<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// Commits that this clone has and the coordinator probably has too, the most useful first.
    pub fn known_commits(&self) -> Vec<String> {
        [RECEIVED_REF, "HEAD", "refs/remotes/origin/HEAD"]
            .iter()
            .filter_map(|name| self.repo.refs().read(name).log_debug()?)
            .collect()
    }

    /// A commit that every clone has, given the known commits of each. Without one, a bundle only
    /// becomes larger, so a failure counts as `None`.
    pub fn common_ancestor<'c>(
        &self,
        clones: impl Iterator<Item = &'c [String]>,
    ) -> Option<String> {
        let objects = self.repo.objects();
        let mut shared = Vec::new();
        for known in clones.collect::<BTreeSet<_>>() {
            shared.push(
                known
                    .iter()
                    .find(|id| objects.has_commit(id).log_debug() == Some(true))?,
            );
        }

        match shared[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => self
                .repo
                .git(["merge-base", "--octopus"])
                .args(shared)
                .query()
                .log_debug()?,
        }
    }

    /// Writes to `file` what a clone that has `known` lacks of `tip`. If that is nothing, it writes
    /// no file.
    pub fn create(&self, tip: &str, known: Option<&str>, file: &Path) -> Result<()> {
        if let Some(known) = known
            && self.repo.descends_from(known, tip)?
        {
            return Ok(());
        }

        // A bundle holds refs, not bare commits.
        let refs = self.repo.refs();
        let temp_ref = format!(
            "refs/fbatch/cluster/{}",
            text::digest(&[&file.to_string_lossy()])
        );
        refs.force(&temp_ref, Some(tip))?;

        let result = self
            .repo
            .git(["bundle", "create", "--quiet"])
            .arg(file)
            .arg(&temp_ref)
            .args(known.map(|known| format!("^{known}")))
            .run();
        refs.force(&temp_ref, None)?;
        result?;
        Ok(())
    }

    /// Makes sure that this clone has `tip` and all that it needs, using the bundle at `file` if
    /// there is one. No ref moves.
    pub fn unpack(&self, tip: &str, file: &Path) -> Result<()> {
        check_commit_id(tip)?;

        let connectivity = self.check_connectivity(tip);
        if connectivity.is_ok() || !file.exists() {
            return connectivity;
        }
        self.repo.git(["bundle", "unbundle"]).arg(file).run()?;
        self.check_connectivity(tip)
    }

    /// Where the branch of `spec` is, or would start. Any worktree that an earlier attempt left is
    /// closed first.
    pub fn export_branch(&self, spec: &WorktreeSpec) -> Result<BranchBase> {
        let worktrees = Worktrees::new(self.repo);
        worktrees.close(&spec.branch)?;

        let worktree = LockedWorktree::find(self.repo, &spec.branch)?;
        let tip = self.repo.refs().read(&branch_ref(&spec.branch)?)?;
        let record = match worktree.read_record()? {
            Some(record) if tip.is_some() => record,
            _ => worktrees.new_record(&worktree, &spec.after, tip.as_deref())?,
        };
        Ok(BranchBase {
            start: record.start,
            base: record.base,
            tip: tip.unwrap_or(record.tip),
            target: record.target,
        })
    }

    /// Whether work that was done on `earlier` is as good as work done on `current`.
    pub fn same_base(&self, earlier: &BranchBase, current: &BranchBase) -> bool {
        self.with_base(current, &earlier.base).tip == earlier.tip
    }

    /// Moves `current` back to the earlier commit `base`, if it has no work on it yet. It could as
    /// well have been started there, before HEAD moved on.
    pub fn with_base(&self, current: &BranchBase, base: &str) -> BranchBase {
        let can_move_back = current.tip == current.base
            && current.base != base
            && is_object_id(base)
            && self.repo.descends_from(&current.base, base).log_debug() == Some(true);
        if !can_move_back {
            return current.clone();
        }

        BranchBase {
            start: base.to_owned(),
            base: base.to_owned(),
            tip: base.to_owned(),
            target: current.target.clone(),
        }
    }

    /// Sets up the branch of `spec` as the coordinator has it. If there are inputs, it also opens
    /// the worktree and copies them in from `inputs_dir`, which is laid out like the checkout.
    ///
    /// Returns the project's directory in the worktree. The same branch always gets the same one.
    pub fn create_remote_worktree(
        &self,
        spec: &WorktreeSpec,
        base: &BranchBase,
        inputs_dir: &Path,
    ) -> Result<PathBuf> {
        check_commit_id(&base.start)?;
        check_commit_id(&base.base)?;
        let top_dir = Worktrees::new(self.repo).fixed_path(&spec.branch)?;
        let project_dir = self.repo.project_in(&top_dir);
        self.set_branch(Some(&top_dir), &spec.branch, base, &base.tip)?;
        // Another job may be moving this ref, and either commit will do.
        self.repo
            .refs()
            .force(RECEIVED_REF, Some(&base.start))
            .log_debug();
        if spec.inputs.is_empty() {
            return Ok(project_dir);
        }

        Worktrees::new(self.repo).open(&WorktreeSpec {
            inputs: Vec::new(),
            ..spec.clone()
        })?;

        let source = self
            .repo
            .other_checkout(canonicalize_existing(inputs_dir), self.repo.git_dir.clone());
        let worktree = LockedWorktree::acquire(self.repo, &top_dir, &spec.branch)?;
        let mut record = worktree.read_open_record()?;
        copy_inputs(&source, &worktree, spec, &mut record)?;
        Ok(project_dir)
    }

    /// Moves `branch` to `tip`, which another clone has built on `base`. Returns `None`, and
    /// deletes the branch, if it holds no change. It is safe to repeat.
    pub fn import_branch(
        &self,
        branch: &str,
        base: &BranchBase,
        tip: &str,
    ) -> Result<Option<Branch>> {
        let current = self.repo.refs().read(&branch_ref(branch)?)?;
        if !self.repo.descends_from(tip, &base.tip)? {
            return Err(GitError::UnrelatedCommit(tip.to_owned()));
        }
        if current.is_some_and(|current| current != base.tip && current != tip) {
            return Err(GitError::BranchDiverged {
                branch: branch.to_owned(),
                tip: tip.to_owned(),
            });
        }

        let record = self.set_branch(None, branch, base, tip)?;
        let imported = record.describe_branch(self.repo, branch)?;
        if imported.is_none() {
            Worktrees::new(self.repo).delete_branch(branch, Some(tip))?;
        }
        Ok(imported)
    }

    /// Puts `branch` at `tip`, with a new record that has no checkout.
    fn set_branch(
        &self,
        fixed_path: Option<&Path>,
        branch: &str,
        base: &BranchBase,
        tip: &str,
    ) -> Result<WorktreeRecord> {
        let worktree = LockedWorktree::find(self.repo, branch)?;
        let record = WorktreeRecord {
            start: base.start.clone(),
            base: base.base.clone(),
            target: base.target.clone(),
            tip: tip.to_owned(),
            path: fixed_path.unwrap_or(worktree.top_dir()).to_owned(),
            is_path_fixed: fixed_path.is_some(),
            ..WorktreeRecord::default()
        };

        worktree.write_record(&record)?;
        self.repo.refs().force(&branch_ref(branch)?, Some(tip))?;
        Ok(record)
    }

    /// Fails unless every object that `tip` needs is here.
    fn check_connectivity(&self, tip: &str) -> Result<()> {
        self.repo
            .git([
                "rev-list",
                "--objects",
                "--quiet",
                tip,
                "--not",
                "--all",
                "--",
            ])
            .run()?;
        Ok(())
    }
}

/// Rejects text from another machine that `git` could take for an option or a revision.
fn check_commit_id(id: &str) -> Result<()> {
    if !is_object_id(id) {
        return Err(GitError::InvalidCommitId(id.to_owned()));
    }
    Ok(())
}
