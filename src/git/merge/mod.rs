//! Merges an item's branch into its target.
//!
//! The merge commit is made without a checkout, and can be verified before the target moves. A
//! merge is safe to repeat, and one that is stopped has changed nothing.

mod fast_forward;
mod rebase;
mod stack;

use self::fast_forward::try_fast_forward;
pub use self::stack::{CommitStack, NewCommits, Pushed};
use super::commit_lock::CommitLock;
use super::error::{GitError, Result};
use super::identity::{CommitRole, Identity};
use super::objects::{Signing, TreeMerge};
use super::path::list_paths;
use super::refs::{RefUpdate, branch_ref};
use super::repo::Repo;
use super::worktree::{Registry, Worktrees};
use crate::model::stored::Branch;

/// How often to start a merge, when other processes keep moving its target.
const MAX_TRIES: usize = 3;

/// How a merge ended.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeOutcome {
    Done {
        commit: String,
    },
    AlreadyMerged,
    /// The branch is kept. The message says why, and what the user can do about it.
    Stopped(String),
}

/// The result of checking the merged project.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeCheck {
    Passed,
    /// Stops the merge with this message.
    Failed(String),
}

/// Which state of a branch may be merged.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tip {
    /// Whatever it holds now, since the user asks for it.
    Current,
    /// Only the files of [`Branch::tip`], which the evidence is about.
    Recorded,
}

/// Checks the merge commit with the given id.
type Verifier<'a> = &'a mut dyn FnMut(&str) -> MergeCheck;

/// Merges into the user's branches, for as long as the commit lock is held.
pub struct Merger<'a> {
    repo: &'a Repo,
    _lock: &'a CommitLock,
}

impl<'a> Merger<'a> {
    pub fn new(repo: &'a Repo, lock: &'a CommitLock) -> Self {
        Self { repo, _lock: lock }
    }

    /// Merges `branch` into its target, and deletes it. A failure to delete it is only a warning.
    pub fn merge(&self, branch: &Branch, message: &str) -> Result<MergeOutcome> {
        merge_branch(self.repo, branch, message, Tip::Current, None)
    }

    /// As [`Self::merge`], but only if the branch has not changed since it was recorded, and
    /// `verify` passes on the merge commit. It is called again if the target moves meanwhile.
    pub fn merge_verified(
        &self,
        branch: &Branch,
        message: &str,
        mut verify: impl FnMut(&str) -> MergeCheck,
    ) -> Result<MergeOutcome> {
        merge_branch(self.repo, branch, message, Tip::Recorded, Some(&mut verify))
    }
}

/// Merges `branch` into its target, starting again if the target moves meanwhile.
pub(super) fn merge_branch<'a>(
    repo: &'a Repo,
    branch: &'a Branch,
    message: &'a str,
    allowed_tip: Tip,
    verify: Option<Verifier<'a>>,
) -> Result<MergeOutcome> {
    let Some(target) = &branch.target else {
        let name = &branch.name;
        let reason = format!("{name} was started on a detached HEAD; merge it by hand");
        return Ok(MergeOutcome::Stopped(reason));
    };

    let mut merge = MergeOperation {
        repo,
        branch,
        target,
        target_ref: branch_ref(target)?,
        message,
        allowed_tip,
        verify,
    };
    for _ in 0..MAX_TRIES {
        if let Some(outcome) = merge.try_once()? {
            return Ok(outcome);
        }
    }
    Ok(MergeOutcome::Stopped(format!(
        "{target} kept moving during the merge; try again"
    )))
}

/// One merge. Its steps return `None` if the target has moved, so that it must start again.
struct MergeOperation<'a> {
    repo: &'a Repo,
    branch: &'a Branch,
    target: &'a str,
    target_ref: String,
    message: &'a str,
    allowed_tip: Tip,
    verify: Option<Verifier<'a>>,
}

impl MergeOperation<'_> {
    fn try_once(&mut self) -> Result<Option<MergeOutcome>> {
        let name = &self.branch.name;
        let target = self.target;

        let Some(target_tip) = self.repo.refs().read(&self.target_ref)? else {
            return stopped(format!("the branch {target} is gone; merge {name} by hand"));
        };
        let Some(tip) = Worktrees::new(self.repo).close_and_read_tip(self.branch)? else {
            if self.repo.objects().has_commit(&self.branch.tip)?
                && self.repo.descends_from(&target_tip, &self.branch.tip)?
            {
                return Ok(Some(MergeOutcome::AlreadyMerged));
            }
            return stopped(format!("the branch {name} is gone"));
        };

        let outcome = if self.repo.descends_from(&target_tip, &tip)? {
            Some(MergeOutcome::AlreadyMerged)
        } else if self.allowed_tip == Tip::Recorded && self.has_changed(&tip)? {
            return stopped(format!(
                "{name} has changed since its work was examined; look at it, then accept it"
            ));
        } else {
            self.merge_commits(&target_tip, &tip)?
        };
        let is_merged = matches!(
            outcome,
            Some(MergeOutcome::Done { .. } | MergeOutcome::AlreadyMerged)
        );
        // The work is on the target by now, so a branch that stays must not fail the merge.
        if is_merged && let Err(error) = self.delete_merged_branch(&tip) {
            tracing::warn!("{name} is merged into {target}, but could not be deleted: {error}");
        }
        Ok(outcome)
    }

    /// Whether the files at `tip` are other than those that were recorded.
    fn has_changed(&self, tip: &str) -> Result<bool> {
        let recorded = &self.branch.tip;
        if tip == recorded {
            return Ok(false);
        }

        let objects = self.repo.objects();
        Ok(!objects.has_commit(recorded)? || !objects.changes(recorded, tip)?.is_empty())
    }

    fn merge_commits(&mut self, target_tip: &str, tip: &str) -> Result<Option<MergeOutcome>> {
        let objects = self.repo.objects();
        let tree = match objects.merge(target_tip, tip)? {
            TreeMerge::Clean { tree } => tree,
            TreeMerge::Conflicts(paths) => {
                return stopped(format!(
                    "{} conflicts with {} in {}; merge it by hand",
                    self.branch.name,
                    self.target,
                    list_paths(&paths)
                ));
            }
        };

        let parents = [target_tip, tip];
        let created = objects.create_commit(&tree, &parents, self.message, Signing::AsConfigured);
        let commit = match created {
            Ok(commit) => commit,
            Err(error) => return stopped(error.to_string()),
        };

        match self.verify_commit(&commit) {
            MergeCheck::Passed => self.move_target(target_tip, commit),
            MergeCheck::Failed(reason) => stopped(reason),
        }
    }

    fn verify_commit(&mut self, commit: &str) -> MergeCheck {
        match &mut self.verify {
            Some(verify) => verify(commit),
            None => MergeCheck::Passed,
        }
    }

    fn move_target(&self, target_tip: &str, commit: String) -> Result<Option<MergeOutcome>> {
        let update = RefUpdate {
            name: &self.target_ref,
            old: Some(target_tip),
            new: Some(&commit),
            committer: &Identity::from_git(self.repo, CommitRole::Committer),
            message: &format!("merge {}", self.branch.name),
        };
        let changes = self.repo.objects().changes(target_tip, &commit)?;

        match try_fast_forward(self.repo, &update, &changes) {
            Ok(true) => Ok(Some(MergeOutcome::Done { commit })),
            Ok(false) => Ok(None),
            Err(
                error @ (GitError::Blocked(_)
                | GitError::WouldOverwrite(_)
                | GitError::CannotUpdateCheckout { .. }),
            ) => stopped(error.to_string()),
            Err(error) => Err(error),
        }
    }

    /// Deletes the branch, unless the user has it checked out.
    fn delete_merged_branch(&self, tip: &str) -> Result<()> {
        let name = &self.branch.name;
        if Registry::new(self.repo)
            .find_checkout_on(&branch_ref(name)?)?
            .is_some()
        {
            return Ok(());
        }
        Worktrees::new(self.repo).delete_branch(name, Some(tip))
    }
}

fn stopped(reason: String) -> Result<Option<MergeOutcome>> {
    Ok(Some(MergeOutcome::Stopped(reason)))
}
