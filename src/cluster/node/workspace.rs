//! The directory and the branch in which a node runs one attempt.
//!
//! Both are removed when the attempt ends, or after a crash at the next start of `fbatch work`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::error::{IoContext, LogErr, Result};
use crate::base::text;
use crate::fs::dir;
use crate::fs::lock::{self, FileLock};
use crate::git::{Repo, Worktrees};
use crate::model::layout::BRANCH_PREFIX;

/// In the state directory. It has a directory and a lock file for each workspace.
const WORKSPACES_DIR: &str = "cluster/berths";
/// The job's request, in its workspace.
pub const REQUEST_ARCHIVE: &str = "in.tar";

/// The directory of the workspace `name`, relative to the state directory.
pub fn dir_name(name: &str) -> String {
    format!("{WORKSPACES_DIR}/{name}")
}

pub fn branch_name(name: &str) -> String {
    format!("{BRANCH_PREFIX}berth-{name}")
}

/// The file that the supervisor locks, since it may outlive `fbatch work` while it stops.
pub fn supervisor_lock_name(name: &str) -> String {
    format!("{}/busy", dir_name(name))
}

/// The file that the thread with the lease locks.
fn lease_lock_name(name: &str) -> String {
    format!("{}.lock", dir_name(name))
}

/// Whether the workspace `name` belongs to a lease of any process.
pub fn is_leased(state_dir: &Path, name: &str) -> bool {
    lock::is_held(&state_dir.join(lease_lock_name(name))) == Some(true)
}

/// Removes the workspaces that a dead process has left.
pub fn remove_abandoned(state_dir: &Path, repo: Option<&Repo>) {
    let Some(entries) = dir::list(&state_dir.join(WORKSPACES_DIR)).log_err() else {
        return;
    };

    for entry in entries {
        let file_name = entry.file_name();
        if let Some(name) = file_name
            .to_str()
            .and_then(|name| name.strip_suffix(".lock"))
        {
            let workspace = RemoteWorkspace::try_lock(state_dir, name.to_owned(), repo).log_err();
            drop(workspace);
        }
    }
}

/// A locked workspace, which is removed when it is dropped.
pub struct RemoteWorkspace<'a> {
    name: String,
    state_dir: PathBuf,
    repo: Option<&'a Repo>,
    _lock: FileLock,
}

impl<'a> RemoteWorkspace<'a> {
    /// Creates an empty workspace. The same `key` gives the same path, unless that is in use.
    pub fn create(state_dir: &Path, key: &str, repo: Option<&'a Repo>) -> Result<Self> {
        // The key comes from another machine, so it is not used as a name itself.
        let prefix = text::digest(&[key]);

        let mut number = 1;
        loop {
            if let Some(workspace) = Self::try_lock(state_dir, format!("{prefix}-{number}"), repo)?
            {
                workspace.clear()?;
                dir::create_private(&workspace.dir())?;
                return Ok(workspace);
            }
            number += 1;
        }
    }

    /// `None` if a lease or a supervisor is using the workspace.
    fn try_lock(state_dir: &Path, name: String, repo: Option<&'a Repo>) -> Result<Option<Self>> {
        let lock_name = lease_lock_name(&name);
        let Some(lock) = FileLock::try_take(state_dir, &lock_name)? else {
            return Ok(None);
        };

        let was_removed = !lock::is_linked(lock.file(), &state_dir.join(lock_name));
        let supervisor_lock = state_dir.join(supervisor_lock_name(&name));
        if was_removed || lock::is_held(&supervisor_lock) == Some(true) {
            return Ok(None);
        }

        Ok(Some(Self {
            name,
            state_dir: state_dir.to_owned(),
            repo,
            _lock: lock,
        }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the supervisor expects the job's request.
    pub fn request_archive(&self) -> PathBuf {
        self.dir().join(REQUEST_ARCHIVE)
    }

    fn dir(&self) -> PathBuf {
        self.state_dir.join(dir_name(&self.name))
    }

    /// Removes the worktree, the branch and the directory.
    fn clear(&self) -> Result<()> {
        let branch = branch_name(&self.name);
        let dir = self.dir();

        if let Some(repo) = self.repo
            && (dir.exists() || repo.branch_exists(&branch))
        {
            let worktrees = Worktrees::new(repo);
            worktrees.discard(&branch)?;
            // The attempt may have borrowed one for its checks.
            worktrees.remove_idle(Duration::ZERO)?;
        }
        if dir.exists() {
            fs::remove_dir_all(&dir).context("remove", &dir)?;
        }
        Ok(())
    }
}

impl Drop for RemoteWorkspace<'_> {
    fn drop(&mut self) {
        // If anything is left, so is the lock file, by which the next start finds it.
        let lock_file = self.state_dir.join(lease_lock_name(&self.name));
        self.clear()
            .and_then(|()| dir::remove_file(&lock_file))
            .log_err();
    }
}
