//! Errors that stop a command. Each says what was attempted, on which path, and what to do next.

use std::io;
use std::path::{Path, PathBuf};

use super::diagnostic::Diagnostic;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}{}", path.display(), advice(source))]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    /// The configuration is wrong: exit status 2.
    #[error("{0}")]
    Config(Box<Diagnostic>),
    /// The command line asks for something impossible: exit status 2.
    #[error("{0}")]
    Usage(String),
    /// A sound request that could not be carried out. The text includes the fix.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether the disk is full or read-only, so that waiting may help.
    pub fn is_disk_unwritable(&self) -> bool {
        matches!(self, Self::Io { source, .. } if is_disk_unwritable(source))
    }
}

pub fn is_disk_unwritable(error: &io::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(
        error.kind(),
        StorageFull | QuotaExceeded | ReadOnlyFilesystem
    )
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; free some space on that disk"
        }
        io::ErrorKind::ReadOnlyFilesystem => "; mount that disk for writing",
        io::ErrorKind::PermissionDenied => "; check its owner and permissions",
        _ => "",
    }
}

/// Names the action and the path of a failed file operation.
pub trait IoContext<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io {
            action,
            path: path.to_owned(),
            source: source.into(),
        })
    }
}
