//! The lock that lets one fbatch process at a time move the user's branch.

use std::path::Path;

use super::error::Result;
use crate::fs::lock::FileLock;

const FILE_NAME: &str = "commit.lock";

/// The project's commit lock, held until it is dropped.
///
/// A [`Committer`](super::Committer) or a [`Merger`](super::Merger) borrows one, so fbatch's own
/// commits cannot move a branch between the making of a merge and its move.
#[derive(Debug)]
pub struct CommitLock {
    _file: FileLock,
}

impl CommitLock {
    /// Takes the lock in the project's state directory, waiting for any other holder.
    pub fn acquire(state_dir: &Path) -> Result<Self> {
        let file = FileLock::wait(state_dir, FILE_NAME)?;
        Ok(Self { _file: file })
    }

    /// Takes the lock, or returns `None` if it is held.
    pub fn try_acquire(state_dir: &Path) -> Result<Option<Self>> {
        let file = FileLock::try_take(state_dir, FILE_NAME)?;
        Ok(file.map(|file| Self { _file: file }))
    }
}
