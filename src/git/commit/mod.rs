//! Commits chosen paths on top of HEAD. The commit holds nothing else, and no other entry of the
//! index changes.
//!
//! A commit is first prepared with no git lock held: by libgit2 if possible, which is much faster,
//! and otherwise by running `git`. It is then published by replacing the index and moving the
//! branch.

mod hooks;
mod selection;
mod with_git;
mod with_libgit2;

use self::hooks::Hook;
use super::commit_lock::CommitLock;
use super::error::{Blocker, GitError, Result};
use super::identity::Identity;
use super::lock_files::LockFiles;
use super::packs;
use super::refs::RefUpdate;
use super::repo::Repo;
use super::status;
use super::subprocess::GitCommand;
use super::temp_index::TempIndex;
use crate::base::error::LogErr;

/// How often to start a commit, when other processes keep moving HEAD or writing the index.
const MAX_TRIES: usize = 5;

/// What to commit.
#[derive(Clone, Debug)]
pub struct CommitRequest {
    /// Files and directories, relative to the project.
    pub paths: Vec<String>,
    /// A larger file is left out, unless `paths` names it.
    pub max_file_bytes: u64,
    pub message: String,
}

/// How a commit ended. `ignored` holds the requested paths that git's ignore rules kept out.
#[derive(Clone, Debug, PartialEq)]
pub enum CommitOutcome {
    Done {
        id: String,
        ignored: Vec<String>,
    },
    /// HEAD holds the requested paths as they are.
    Unchanged {
        ignored: Vec<String>,
    },
    /// The repository is busy or on another branch, as the message says. Nothing has changed.
    Deferred(String),
    /// The commit could not be made, for the reason in the message.
    Failed(String),
}

/// Commits to the user's branch, for as long as the commit lock is held.
pub struct Committer<'a> {
    repo: &'a Repo,
    _lock: &'a CommitLock,
}

impl<'a> Committer<'a> {
    pub fn new(repo: &'a Repo, lock: &'a CommitLock) -> Self {
        Self { repo, _lock: lock }
    }

    /// Commits the requested paths as they are on disk.
    pub fn commit(&self, request: &CommitRequest) -> CommitOutcome {
        let mut result = commit_paths(self.repo, request);
        let has_failed = matches!(
            result,
            Err(GitError::Libgit2(_) | GitError::CommandFailed { .. })
        );
        if has_failed && packs::restore_indexes(self.repo).log_debug() == Some(true) {
            result = commit_paths(self.repo, request);
        }

        match result {
            Ok(outcome) => outcome,
            Err(GitError::Blocked(blocker)) => CommitOutcome::Deferred(blocker.to_string()),
            Err(error) => CommitOutcome::Failed(error.to_string()),
        }
    }

    /// Starts the housekeeping that `git commit` would. Git decides whether any is due, and does it
    /// in the background.
    pub fn run_maintenance(&self) -> Result<()> {
        let enabled = self
            .maintenance_command()
            .args(["config", "--type=bool", "maintenance.auto"])
            .query()?;
        if enabled.as_deref() == Some("false") {
            return Ok(());
        }

        let mut command = self.maintenance_command().args(["gc", "--auto", "--quiet"]);
        if !self.repo.settings.hooks {
            command = command.without_hooks();
        }
        command.run()?;
        Ok(())
    }

    fn maintenance_command(&self) -> GitCommand {
        GitCommand::with_maintenance(&self.repo.top_dir, self.repo.settings.timeout.0)
            .env("GIT_DIR", &self.repo.git_dir)
    }
}

/// A commit that exists, but is on no branch yet.
struct PreparedCommit<'a> {
    /// `None` if HEAD holds the requested paths as they are.
    id: Option<String>,
    ignored: Vec<String>,
    committer: Identity,
    /// The user's index, with the committed paths brought up to date.
    index: TempIndex<'a>,
    runs_hooks: bool,
}

/// Makes a commit, starting again if the repository changes meanwhile.
pub(super) fn commit_paths(repo: &Repo, request: &CommitRequest) -> Result<CommitOutcome> {
    for _ in 0..MAX_TRIES {
        if let Some(outcome) = try_commit(repo, request)? {
            return Ok(outcome);
        }
    }
    Err(Blocker::KeepsChanging.into())
}

/// Returns `None` if the repository changed meanwhile.
fn try_commit(repo: &Repo, request: &CommitRequest) -> Result<Option<CommitOutcome>> {
    // Read before the check, so that a switch of branch in between is noticed on publishing.
    let head = repo.refs().head_target();
    if let Some(blocker) = repo.commit_blocker() {
        return Err(blocker.into());
    }
    let Some(head) = head else {
        return Ok(None);
    };

    let parent = repo.refs().read(&head)?;
    let prepared = match with_libgit2::prepare(repo, request, parent.as_deref())? {
        Some(prepared) => prepared,
        None => with_git::prepare(repo, request, parent.as_deref())?,
    };

    let update = RefUpdate {
        name: &head,
        old: parent.as_deref(),
        new: prepared.id.as_deref(),
        committer: &prepared.committer,
        message: &format!("commit: {}", request.message.trim()),
    };
    if !try_publish(repo, &prepared.index, &update)? {
        return Ok(None);
    }

    let ignored = prepared.ignored;
    let Some(id) = prepared.id else {
        return Ok(Some(CommitOutcome::Unchanged { ignored }));
    };
    if prepared.runs_hooks {
        // As in git, this hook cannot undo the commit.
        if let Err(error) = Hook::PostCommit.run(repo, &repo.index_path(), &[]) {
            tracing::debug!("{error}");
        }
    }
    Ok(Some(CommitOutcome::Done { id, ignored }))
}

/// Replaces the index and, if there is a new commit, moves the branch to it. Returns `false`, with
/// nothing changed, if either is not as it was when the commit was prepared.
fn try_publish(repo: &Repo, index: &TempIndex, update: &RefUpdate) -> Result<bool> {
    let refs = repo.refs();
    let moves_branch = update.new.is_some();

    let mut locks = LockFiles::acquire(repo)?;
    locks.lock(&repo.index_path())?;
    if moves_branch {
        refs.lock(&mut locks, update)?;
    }

    let is_unchanged = refs.is_head_target(update.name)
        && refs.is_at_old_value(update)?
        && index.is_current()
        && status::operation_in_progress(repo).is_none();
    if !is_unchanged {
        return Ok(false);
    }

    // The index goes first. A kill in between then leaves our files staged, where the other order
    // would stage their reversal.
    index.publish(&locks)?;
    if moves_branch {
        refs.write(&locks, update)?;
    }
    Ok(true)
}
