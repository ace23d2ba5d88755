//! Paths as git stores them, and how they relate to paths on disk.

use std::fmt;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::error::Result;
use crate::base::error::IoContext;
use crate::base::text;
use crate::sys::files::{path_from_bytes, path_to_bytes};

/// A path relative to the top of a checkout. It need not be UTF-8, and sorts as in git's index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RepoPath(Vec<u8>);

impl RepoPath {
    pub(super) fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    pub(super) fn from_path(path: &Path) -> Self {
        Self::from_bytes(path_to_bytes(path))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn as_path(&self) -> &Path {
        path_from_bytes(&self.0)
    }

    /// Whether this is `other`, or lies inside it.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.as_path().starts_with(other.as_path())
    }
}

impl AsRef<[u8]> for RepoPath {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<Path> for RepoPath {
    fn as_ref(&self) -> &Path {
        self.as_path()
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(formatter)
    }
}

/// Lists the first few paths on one line, for a message.
pub(super) fn list_paths(paths: &[RepoPath]) -> String {
    const MAX_LISTED: usize = 20;

    let mut parts: Vec<String> = paths
        .iter()
        .take(MAX_LISTED)
        .map(|path| text::one_line(&path.to_string()))
        .collect();
    if paths.len() > MAX_LISTED {
        parts.push(format!("and {} more", paths.len() - MAX_LISTED));
    }
    parts.join(", ")
}

/// Resolves the symlinks in as much of `path` as exists.
pub(super) fn canonicalize_existing(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => canonicalize_existing(parent).join(name),
        _ => path.to_owned(),
    })
}

/// Whether one of the directories above `path` is a symlink.
pub(super) fn is_behind_symlink(path: &Path) -> bool {
    path.parent()
        .is_some_and(|dir| canonicalize_existing(dir) != dir)
}

/// The metadata of `path` itself, even if it is a symlink. `None` if nothing is there.
pub(super) fn metadata_if_exists(path: &Path) -> Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => Ok(Some(result.context("read", path)?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_within_whole_components_only() {
        let dir = RepoPath::from_bytes("run");

        assert!(dir.is_within(&dir));
        assert!(RepoPath::from_bytes("run/out").is_within(&dir));
        assert!(!RepoPath::from_bytes("run.md").is_within(&dir));
    }

    #[test]
    fn a_long_list_is_cut_short() {
        let paths: Vec<_> = (1..=22)
            .map(|n| RepoPath::from_bytes(n.to_string()))
            .collect();

        assert_eq!(list_paths(&paths[..2]), "1, 2");
        assert!(list_paths(&paths[..20]).ends_with("19, 20"));
        assert!(list_paths(&paths).ends_with("19, 20, and 2 more"));
    }
}
