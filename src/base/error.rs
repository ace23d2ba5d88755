//! The error that ends a command, and helpers for handling errors.
//!
//! Each message says what was attempted, on which path, and what to do next.
//!
//! A subsystem whose callers must tell failures apart has an enum of its own. That enum wraps
//! [`Error`] in one variant, and its `From` impl unwraps it again, so that the exit status and
//! [`Error::is_disk_unwritable`] survive the round trip. `fs::rewrite::RewriteError` is an example.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use super::diagnostic::Diagnostic;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error that ends a command. The variant decides the exit status and the `kind` in JSON.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file operation failed. Made by [`IoContext::context`].
    #[error("cannot {action} {}: {source}{}", path.display(), advice(source))]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    /// The configuration is invalid: exit status 2.
    #[error("{0}")]
    Config(Box<Diagnostic>),
    /// The command cannot work as it was given: exit status 2.
    #[error("{0}")]
    Usage(String),
    /// A valid request could not be carried out. The message includes the fix.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Makes an [`Error::Usage`] from a message or another error.
    pub fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    /// Makes an [`Error::Refused`] from a message or another error.
    pub fn refused(message: impl Display) -> Self {
        Self::Refused(message.to_string())
    }

    /// The kind of the underlying I/O error, if there is one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { source, .. } => Some(source.kind()),
            Self::Config(_) | Self::Usage(_) | Self::Refused(_) => None,
        }
    }

    /// Whether the disk is full or read-only, so that waiting may help.
    pub fn is_disk_unwritable(&self) -> bool {
        matches!(self, Self::Io { source, .. } if is_disk_unwritable(source))
    }
}

/// Whether `error` means that the disk is full or read-only.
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

/// Adds the action and the path to a failed file operation.
pub trait IoContext<T> {
    /// Gives the error the message "cannot `action` `path`: cause".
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

/// Treats a missing file as a normal result, and keeps every other error.
pub trait IfFound<T, E> {
    /// Turns "not found" into `Ok(None)`.
    fn if_found(self) -> Result<Option<T>, E>;
}

impl<T> IfFound<T, io::Error> for io::Result<T> {
    fn if_found(self) -> io::Result<Option<T>> {
        match self {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }
}

impl<T> IfFound<T, Error> for Result<T> {
    fn if_found(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => Ok(None),
            result => result.map(Some),
        }
    }
}

/// Logs an error that the caller can carry on without.
pub trait LogErr<T> {
    /// Logs the error as a warning, which the user sees.
    fn log_err(self) -> Option<T>;

    /// Logs the error at debug level, for a failure that costs the user nothing.
    fn log_debug(self) -> Option<T>;
}

impl<T, E: Display> LogErr<T> for Result<T, E> {
    fn log_err(self) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("{error}")).ok()
    }

    fn log_debug(self) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("{error}")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(kind: io::ErrorKind) -> io::Result<()> {
        Err(kind.into())
    }

    #[test]
    fn only_not_found_becomes_none() {
        let path = Path::new("a");
        let missing = || failure(io::ErrorKind::NotFound);
        let denied = || failure(io::ErrorKind::PermissionDenied);

        assert_eq!(missing().if_found().unwrap(), None);
        assert_eq!(missing().context("read", path).if_found().unwrap(), None);
        assert!(denied().if_found().is_err());
        assert!(denied().context("read", path).if_found().is_err());
    }

    #[test]
    fn a_full_disk_is_recognized_and_gets_advice() {
        let error = failure(io::ErrorKind::StorageFull)
            .context("write", Path::new("a"))
            .unwrap_err();

        assert!(error.is_disk_unwritable());
        assert!(error.to_string().starts_with("cannot write a: "));
        assert!(
            error
                .to_string()
                .ends_with("; free some space on that disk")
        );
    }
}
