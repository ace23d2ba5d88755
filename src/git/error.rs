//! The ways in which a git operation fails.

use crate::base::error::Error;

/// A failed git operation. The message says what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] Error),
}

impl GitError {
    /// Whether the disk is full or read-only, so that waiting may help.
    pub fn is_disk_unwritable(&self) -> bool {
        let Self::Io(error) = self;
        error.is_disk_unwritable()
    }
}

impl From<GitError> for Error {
    fn from(error: GitError) -> Self {
        let GitError::Io(error) = error;
        error
    }
}
