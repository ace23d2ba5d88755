//! The ways in which a rewrite can fail.

use crate::base::diagnostic::Diagnostic;
use crate::base::error::Error;

/// Why new text did not reach a file.
#[derive(Debug, thiserror::Error)]
pub enum RewriteError {
    /// The file is not text that fbatch can read, or it cannot hold the new text.
    #[error(transparent)]
    Unsuitable(Box<Diagnostic>),
    #[error("{path} keeps being replaced by another program; try again when it has stopped")]
    Contended { path: String },
    #[error("two saves changed the same lines")]
    MergeConflict,
    /// An I/O error, or an error from the caller's change.
    #[error(transparent)]
    Other(#[from] Error),
}

impl From<Diagnostic> for RewriteError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Unsuitable(Box::new(diagnostic))
    }
}

impl From<RewriteError> for Error {
    fn from(error: RewriteError) -> Self {
        match error {
            RewriteError::Other(error) => error,
            error => Self::refused(error),
        }
    }
}
