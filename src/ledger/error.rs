//! The reasons why this program cannot use a ledger.

use std::path::PathBuf;

use super::format;
use crate::base::error::Error;

/// A ledger that this program must not write to.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(
        "{} does not start as a ledger does; move it away while fbatch is stopped, which loses no entry",
        path.display()
    )]
    NotALedger { path: PathBuf },
    #[error(
        "{} has format {version}, and this fbatch reads format {}; install a newer fbatch",
        path.display(),
        format::VERSION
    )]
    NewerFormat { path: PathBuf, version: u32 },
    #[error(
        "{}:{line}: a newer fbatch wrote this record, and this one cannot read it; upgrade fbatch",
        path.display()
    )]
    NewerRecord { path: PathBuf, line: usize },
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::NotALedger { .. } => Self::refused(error),
            FormatError::NewerFormat { .. } | FormatError::NewerRecord { .. } => Self::usage(error),
        }
    }
}
