//! The ways in which a git operation fails or has to wait.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::path::{RepoPath, list_paths};
use crate::base::error::Error;
use crate::base::{text, time};
use crate::model::stored::DependencyConflict;

pub(super) type Result<T, E = GitError> = std::result::Result<T, E>;

/// A failed git operation. The message says what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// A file could not be read or written, by fbatch or, on a full disk, by git.
    #[error(transparent)]
    Io(#[from] Error),
    #[error(transparent)]
    Blocked(#[from] Blocker),
    #[error("git: {}", .0.message())]
    Libgit2(#[from] git2::Error),

    // Running `git`.
    #[error("cannot run `git {subcommand}`: {source}; check that git is installed and on PATH")]
    CannotRun {
        subcommand: String,
        source: io::Error,
    },
    #[error(
        "`git {subcommand}` timed out after {}; raise `git.timeout` if it needs longer{}",
        time::format_duration(*timeout),
        on_new_line(stderr)
    )]
    TimedOut {
        subcommand: String,
        timeout: Duration,
        stderr: String,
    },
    #[error("`git {subcommand}` failed: {stderr}")]
    CommandFailed { subcommand: String, stderr: String },
    #[error("the {hook} hook failed: {stderr}")]
    HookFailed { hook: &'static str, stderr: String },

    // Opening a repository.
    #[error("cannot open the repository around {}: {}", root.display(), source.message())]
    CannotOpen { root: PathBuf, source: git2::Error },
    #[error(
        "the repository at {} belongs to another user; if you trust it, run: {}",
        .0.display(),
        trust_command(.0)
    )]
    OwnedByAnotherUser(PathBuf),
    #[error("cannot make a repository in {}", .0.display())]
    CannotInit(PathBuf),
    #[error("git's index is damaged; to make it again, delete it and run `git reset`")]
    DamagedIndex,

    // Refs and branches.
    #[error("{0:?} cannot be the name of a git branch")]
    InvalidBranchName(String),
    #[error("{} is damaged; run `git fsck`", .0.display())]
    DamagedRef(PathBuf),
    #[error("{0} was changed meanwhile; try again")]
    RefChanged(String),
    #[error("the branch {0} is already gone")]
    BranchGone(String),
    #[error("the commits of {0} are gone")]
    CommitsGone(String),
    #[error("{branch} is checked out in {}; switch branch there", checkout.display())]
    BranchCheckedOut { branch: String, checkout: PathBuf },

    // Worktrees.
    #[error(
        "a worktree needs a commit to start from; make a first commit, or set \
         `workspace = \"in-place\"`"
    )]
    NoFirstCommit,
    #[error("the work that this item comes after ({0}) is gone; run that item again")]
    DependencyGone(String),
    #[error(
        "the work that this item comes after conflicts in {}; tick Update if the summary offers it, \
         or merge that work and retry",
        text::list_up_to(.0.files.iter().cloned(), 5)
    )]
    DependenciesConflict(Box<DependencyConflict>),
    #[error("{} holds the project, so it cannot be a worktree", .0.display())]
    WorktreeHoldsProject(PathBuf),
    #[error("{0}; set `git.worktrees` to a folder that you can write to")]
    UnusablePlace(Error),
    #[error("`git.worktrees` starts with `~`, but there is no home folder; set HOME")]
    NoHomeDir,
    #[error("git did not register the worktree {}; see `git worktree list`", .0.display())]
    WorktreeNotRegistered(PathBuf),
    #[error("the worktree of {0} has been closed")]
    WorktreeClosed(String),
    #[error("{0} is open in `fbatch takeover`; leave the agent there, then try again")]
    TakenOver(String),
    #[error("its worktree {} was deleted or emptied while it worked", .0.display())]
    WorktreeVanished(PathBuf),
    #[error(
        "the commit of the submodule `{0}` has not been fetched; run \
         `git submodule update --recursive`"
    )]
    SubmoduleNotFetched(RepoPath),
    #[error("some of the work in {} could not be kept: {cause}", top_dir.display())]
    WorkNotKept { top_dir: PathBuf, cause: String },
    #[error("{0}; fix the worker's `copy` or `cache` setting")]
    InvalidCopyGlob(#[from] globset::Error),
    #[error("it is mixed with your uncommitted work in {}; commit that first", list_paths(.0))]
    MixedWithUserEdits(Vec<RepoPath>),

    // Merging.
    #[error("merging needs git 2.38 or newer; upgrade git")]
    TooOldToMerge,
    #[error("uncommitted changes are in the way, in {}; commit or move them", list_paths(.0))]
    WouldOverwrite(Vec<RepoPath>),
    #[error("git cannot update the checkout: {stderr}")]
    CannotUpdateCheckout { stderr: String },

    // Work from another clone.
    #[cfg(feature = "cluster")]
    #[error("{0:?} is not the id of a commit")]
    InvalidCommitId(String),
    #[cfg(feature = "cluster")]
    #[error("{0} does not come from the commit that it was given")]
    UnrelatedCommit(String),
    #[cfg(feature = "cluster")]
    #[error("{branch} was changed here meanwhile; the work is commit {tip}")]
    BranchDiverged { branch: String, tip: String },
}

impl GitError {
    /// The error for a place that cannot hold worktrees. A full disk stays what it is.
    pub(super) fn unusable_place(error: Error) -> Self {
        if error.is_disk_unwritable() {
            Self::Io(error)
        } else {
            Self::UnusablePlace(error)
        }
    }

    /// Whether the disk is full or read-only, so that waiting may help.
    pub fn is_disk_unwritable(&self) -> bool {
        matches!(self, Self::Io(error) if error.is_disk_unwritable())
    }
}

impl From<GitError> for Error {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Io(error) => error,
            other => Self::refused(other),
        }
    }
}

/// A state of the repository in which a commit or a merge has to wait.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Blocker {
    #[error("a {0} is in progress; finish or abort it")]
    OperationInProgress(&'static str),
    #[error("HEAD is detached; check out a branch")]
    DetachedHead,
    #[error("the checkout is on branch {current}, and `git.branch` is {configured}")]
    WrongBranch { current: String, configured: String },
    #[error("another git command holds {}; if none is running, remove that file", .0.display())]
    LockHeld(PathBuf),
    #[error("another git command keeps changing the repository")]
    KeepsChanging,
}

fn on_new_line(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!("\n{text}")
    }
}

fn trust_command(top_dir: &Path) -> String {
    let top_dir = top_dir.to_string_lossy();
    let argv = [
        "git",
        "config",
        "--global",
        "--add",
        "safe.directory",
        &top_dir,
    ];
    text::display_command(&argv.map(str::to_owned))
}
