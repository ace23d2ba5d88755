//! The errors of calls to the cluster's server.

use crate::base::error::Error;

pub type ClusterResult<T> = Result<T, ClusterError>;

/// Why a call to the server failed.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// The server is down, or the call broke off. The same call may succeed later.
    #[error("{0}")]
    Unavailable(String),
    /// The `[cluster]` settings or the credentials are wrong, and the user must fix them.
    #[error("{0}")]
    Settings(String),
    /// Something failed on this machine.
    #[error(transparent)]
    Local(#[from] Error),
}

impl From<ClusterError> for Error {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Unavailable(message) => Self::Refused(message),
            ClusterError::Settings(message) => Self::Usage(message),
            ClusterError::Local(error) => error,
        }
    }
}
