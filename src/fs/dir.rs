//! Listing and creating directories, and removing their entries.

use std::fs::{self, DirEntry};
use std::io;
use std::path::Path;

use super::project_dir;
use crate::base::error::{IfFound, IoContext, Result};
use crate::sys::permissions;

/// Lists the entries of `dir`, in no particular order. A missing directory has none.
pub fn list(dir: &Path) -> Result<Vec<DirEntry>> {
    let entries = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<_>>);
    Ok(entries.if_found().context("list", dir)?.unwrap_or_default())
}

/// The names in `dir` that are UTF-8, in order.
pub fn names(dir: &Path) -> Result<Vec<String>> {
    let mut names: Vec<_> = list(dir)?
        .iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort_unstable();
    Ok(names)
}

/// Creates a directory and its missing parents, but never where the project used to be.
pub fn create_all(dir: impl AsRef<Path>) -> io::Result<()> {
    create_each(dir.as_ref(), |dir| fs::create_dir(dir))
}

/// Creates `dir` with `create`, after its parents. Each level is checked by itself, since the
/// project may be moved at any moment.
fn create_each(dir: &Path, create: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    if let Some(parent) = dir.parent()
        && !parent.as_os_str().is_empty()
        && !parent.is_dir()
    {
        create_all(parent)?;
    }

    project_dir::check(dir)?;
    match create(dir) {
        Err(_) if dir.is_dir() => Ok(()),
        result => result,
    }
}

/// Creates a directory that only its owner can enter. Missing parents get the usual permissions.
pub fn create_private(dir: &Path) -> Result<()> {
    create_each(dir, permissions::create_private_dir).context("create", dir)
}

/// Removes a file. It is no error if the file is already gone.
pub fn remove_file(path: &Path) -> Result<()> {
    fs::remove_file(path).if_found().context("remove", path)?;
    Ok(())
}

/// The directory that holds `path`. The root is its own parent.
pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Whether `path`, which need not exist, is in the canonical `root` once links are followed.
///
/// A path that cannot be resolved counts as outside.
pub fn resolves_inside(root: &Path, path: &Path) -> bool {
    let Some(existing) = path
        .ancestors()
        .find(|path| path.symlink_metadata().is_ok())
    else {
        return false;
    };
    existing
        .canonicalize()
        .is_ok_and(|real| real.starts_with(root))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_directory_lists_as_empty() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("file"), "").unwrap();

        assert_eq!(list(root.path()).unwrap().len(), 1);
        assert!(list(&root.path().join("missing")).unwrap().is_empty());
        assert!(list(&root.path().join("file")).is_err());
    }

    #[test]
    fn a_link_can_lead_outside() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        std::os::unix::fs::symlink("..", root.join("link")).unwrap();

        assert!(resolves_inside(&root, &root.join("not/yet")));
        assert!(!resolves_inside(&root, &root.join("link/not/yet")));
    }
}
