//! The project's folder, held open so that a long-lived process notices when it is moved.
//!
//! Paths are absolute, so after a move they lead to nothing, or to another project. Whatever takes
//! a lock, creates a directory or writes a whole file calls [`check`] first, and so leaves the old
//! place alone. A process that has [pinned](pin) no folder is not restricted.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::lock;
use crate::base::error::{IoContext, Result};
use crate::base::poll;
use crate::sys::files;
use crate::sys::metadata::FileId;

/// How long a deletion that has begun gets to reach the folder itself.
const DELETION_TIMEOUT: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

static PINNED: Mutex<Option<PinnedDir>> = Mutex::new(None);

struct PinnedDir {
    handle: File,
    /// Where it was when it was pinned.
    first_path: PathBuf,
    /// Where this process expects it to be.
    path: PathBuf,
    /// The places that it has left. A thread that outlives a move may still name one.
    former_paths: Vec<PathBuf>,
}

impl PinnedDir {
    fn is_in_place(&self) -> bool {
        lock::is_linked(&self.handle, &self.path)
    }

    fn is_in_former_place(&self, path: &Path) -> bool {
        let has_left =
            |former: &PathBuf| path.starts_with(former) && !lock::is_linked(&self.handle, former);
        !path.starts_with(&self.path) && self.former_paths.iter().any(has_left)
    }

    fn locate(&self) -> Option<PathBuf> {
        // A symbolic link may have been left at the old place.
        let path = if self.is_in_place() {
            self.path.canonicalize().ok()?
        } else {
            files::path_of(&self.handle)?
        };
        lock::is_linked(&self.handle, &path).then_some(path)
    }
}

fn pinned() -> MutexGuard<'static, Option<PinnedDir>> {
    PINNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ties this process to the folder that is at the canonical path `root` now.
pub fn pin(root: &Path) -> Result<()> {
    let handle = File::open(root).context("open", root)?;
    let mut pinned = pinned();
    let former_paths = pinned.take().map(|dir| dir.former_paths);

    *pinned = Some(PinnedDir {
        handle,
        first_path: root.to_owned(),
        path: root.to_owned(),
        former_paths: former_paths.unwrap_or_default(),
    });
    Ok(())
}

/// Whether the folder has been moved or deleted, since it was pinned or last [followed](follow).
pub fn has_left() -> bool {
    pinned().as_ref().is_some_and(|dir| !dir.is_in_place())
}

/// Waits a moment for the folder to go, after something in it has. Putting that back at once would
/// make `rm -r` fail.
pub fn wait_for_deletion() {
    if pinned().is_some() {
        poll::until(DELETION_TIMEOUT, POLL_INTERVAL, has_left);
    }
}

/// Fails if the folder has left its place, unless `path` is in its new one.
pub fn check(path: &Path) -> io::Result<()> {
    let is_refused = pinned().as_ref().is_some_and(|dir| {
        if dir.is_in_place() {
            dir.is_in_former_place(path)
        } else {
            dir.locate().is_none_or(|to| !path.starts_with(to))
        }
    });

    if is_refused {
        return Err(io::Error::other(
            "the project's folder has been moved or deleted",
        ));
    }
    Ok(())
}

/// If the folder has been moved, accepts its new place and returns it. The caller must then use no
/// path that it made earlier, except through [`relocate`].
pub fn follow() -> Option<PathBuf> {
    let mut pinned = pinned();
    let dir = pinned.as_mut()?;
    let new_path = dir.locate().filter(|path| *path != dir.path)?;
    dir.former_paths
        .push(std::mem::replace(&mut dir.path, new_path));
    Some(dir.path.clone())
}

/// Where something is now that was at `path` when the folder was pinned.
pub fn relocate(path: &Path) -> PathBuf {
    let relocated = pinned().as_ref().and_then(|dir| {
        let inside = path.strip_prefix(&dir.first_path).ok()?;
        if lock::is_linked(&dir.handle, &dir.first_path) {
            return None;
        }
        Some(dir.locate()?.join(inside).components().collect())
    });
    relocated.unwrap_or_else(|| path.to_owned())
}

/// A number that tells the folder at `root` from its copies. A move within its file system, a
/// reboot and a new host name leave it as it is.
pub fn id(root: &Path) -> Option<u64> {
    // The device's number may differ after a reboot.
    FileId::of_path(root).ok().map(|id| id.inode)
}

/// Whether `root` is a copy of the folder that had the [`id`] `original`, if that is known.
pub fn is_copy(root: &Path, original: Option<u64>) -> bool {
    original
        .zip(id(root))
        .is_some_and(|(original, own)| original != own)
}
