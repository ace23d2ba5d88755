//! Merges branches.
//!
//! A [`CommitStack`] makes the commits without a checkout, so they can be checked before a
//! [`Merger`] moves the user's branch to them. A move is safe to repeat, and one that is stopped has
//! changed nothing.

mod combine;
mod fast_forward;
mod rebase;
mod stack;

pub use self::combine::MergeOutcome;
pub(super) use self::combine::merge_branch;
use self::fast_forward::try_fast_forward;
pub use self::stack::{CommitStack, NewCommits, Pushed};
use super::commit_lock::CommitLock;
use super::error::{GitError, Result};
use super::identity::{CommitRole, Identity};
use super::refs::{RefUpdate, branch_ref};
use super::repo::Repo;
use super::worktree::{Registry, Worktrees};
use crate::model::stored::{Branch, MergeIntent};

/// Moves the user's branches, for as long as the commit lock is held.
pub struct Merger<'a> {
    repo: &'a Repo,
    _lock: &'a CommitLock,
}

impl<'a> Merger<'a> {
    pub fn new(repo: &'a Repo, lock: &'a CommitLock) -> Self {
        Self { repo, _lock: lock }
    }

    /// Moves the target of `intent`, with its checkout. Returns `false` if it has moved elsewhere.
    pub fn move_target(&self, intent: &MergeIntent) -> Result<bool> {
        let MergeIntent {
            target, from, to, ..
        } = intent;
        let message = match intent.branches.as_slice() {
            [branch] => format!("merge {}", branch.id.name),
            several => format!("merge {} branches", several.len()),
        };
        Ok(from == to || move_branch(self.repo, target, (from, to), &message)?)
    }

    /// Deletes a branch that was merged at `tip`. A failure is only a warning.
    pub fn delete_merged(&self, name: &str, tip: &str) {
        delete_merged(self.repo, name, tip);
    }
}

impl Repo {
    /// Whether the files at `tip` are other than those that were recorded for `branch`.
    pub fn has_changed(&self, branch: &Branch, tip: &str) -> Result<bool> {
        let recorded = &branch.tip;
        if tip == recorded {
            return Ok(false);
        }

        let objects = self.objects();
        Ok(!objects.has_commit(recorded)? || !objects.changes(recorded, tip)?.is_empty())
    }

    /// If `error` names files that are in the way, the same error for those that the changes
    /// between two commits would overwrite.
    pub fn overwritten_by(
        &self,
        error: &GitError,
        from: &str,
        to: &str,
    ) -> Result<Option<GitError>> {
        let GitError::WouldOverwrite(paths) = error else {
            return Ok(None);
        };

        let changes = self.objects().changes(from, to)?;
        let mut paths = paths.clone();
        paths.retain(|path| {
            let mut changed = changes.iter().map(|change| &change.path);
            changed.any(|changed| changed.is_within(path) || path.is_within(changed))
        });
        Ok((!paths.is_empty()).then_some(GitError::WouldOverwrite(paths)))
    }
}

/// Moves a branch and its checkout. Returns `false` if it is no longer at `from`.
fn move_branch(repo: &Repo, branch: &str, (from, to): (&str, &str), message: &str) -> Result<bool> {
    let update = RefUpdate {
        name: &branch_ref(branch)?,
        old: Some(from),
        new: Some(to),
        committer: &Identity::from_git(repo, CommitRole::Committer),
        message,
    };
    try_fast_forward(repo, &update, &repo.objects().changes(from, to)?)
}

/// The work is on its target by now, so a branch that stays must not fail the merge.
fn delete_merged(repo: &Repo, name: &str, tip: &str) {
    if let Err(error) = try_delete_merged(repo, name, tip) {
        tracing::warn!("{name} is merged, but could not be deleted: {error}");
    }
}

/// Deletes the branch, unless the user has it checked out.
fn try_delete_merged(repo: &Repo, name: &str, tip: &str) -> Result<()> {
    let checkout = Registry::new(repo).find_checkout_on(&branch_ref(name)?)?;
    if checkout.is_some() {
        return Ok(());
    }
    let exists = repo.branch_tip(name)?.is_some();
    Worktrees::new(repo).delete_branch(name, exists.then_some(tip))
}
