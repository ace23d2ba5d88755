//! File locks in the state folder. The system frees a lock when its holder dies, so none is ever stale.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use fs2::FileExt;

use crate::base::error::{Error, IoContext, Result};

/// Repeats `step` while it fails because the deletion of a folder, still under way, takes what it has just made.
pub fn retry_if_deleted<T>(mut step: impl FnMut() -> Result<T>) -> Result<T> {
    use io::ErrorKind::{AlreadyExists, NotFound};
    for _ in 0..100 {
        match step() {
            // A folder that is made and deleted in one instant gives the second.
            Err(Error::Io { source, .. }) if matches!(source.kind(), NotFound | AlreadyExists) => {
                std::thread::sleep(Duration::from_millis(10));
            }
            done => return done,
        }
    }
    step()
}

/// Makes the state folder, private and ignored by git, if it is missing. A worker may delete it at any time.
pub fn prepare_state(state: &Path) -> Result<()> {
    let ignore = state.join(".gitignore");
    if fs::metadata(&ignore).is_ok_and(|file| file.len() > 0) {
        return Ok(());
    }
    private_folder(state)?;
    fs::set_permissions(state, std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .context("protect", state)?;
    fs::write(&ignore, "*\n").context("write", &ignore)
}

/// Makes a folder that only its owner can enter. Missing parents get the usual mode.
pub fn private_folder(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).context("create", parent)?;
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .context("create", path)
}

/// Opens or creates `relative` in the state folder, making whatever folders are missing.
pub fn open_in_state(state: &Path, relative: &Path) -> Result<File> {
    let path = state.join(relative);
    let open = || {
        OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
    };
    match open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => retry_if_deleted(|| {
            prepare_state(state)?;
            private_folder(path.parent().unwrap_or(state))?;
            open().context("open", &path)
        }),
        opened => opened.context("open", &path),
    }
}

/// Whether `path` still names the open `file`.
pub fn is_linked(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

/// Waits for an exclusive lock, through any signal.
pub fn lock(file: &File) -> io::Result<()> {
    loop {
        match file.lock_exclusive() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            done => return done,
        }
    }
}

/// Whether some process holds the lock at `path`; `None` if there is no such file.
pub fn is_held(path: &Path) -> Option<bool> {
    let file = File::open(path).ok()?;
    let held = FileExt::try_lock_shared(&file).is_err();
    let _ = FileExt::unlock(&file);
    Some(held)
}

/// An exclusive lock, held until it is dropped.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    pub fn wait(state: &Path, name: &str) -> Result<Self> {
        loop {
            let file = open_in_state(state, Path::new(name))?;
            lock(&file).context("lock", &state.join(name))?;
            if is_linked(&file, &state.join(name)) {
                return Ok(Self(file));
            }
        }
    }

    /// `None` if another holds it.
    pub fn try_take(state: &Path, name: &str) -> Result<Option<Self>> {
        let file = open_in_state(state, Path::new(name))?;
        match file.try_lock_exclusive() {
            Ok(()) => Ok(Some(Self(file))),
            Err(error) if error.kind() == fs2::lock_contended_error().kind() => Ok(None),
            Err(error) => Err(error).context("lock", &state.join(name)),
        }
    }

    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is between fork and exec shares the lock.
        let _ = FileExt::unlock(&self.0);
    }
}
