//! Git's `.lock` files, taken so that those of a killed fbatch can be told from anyone else's.
//!
//! Each lock file is a hard link to a file that holds [`MARK`], so it never exists unmarked. They
//! are only held under an advisory lock, which the system releases when its holder dies. So to
//! whoever has the advisory lock, any marked lock file is stale.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{Blocker, Result};
use super::repo::Repo;
use super::subprocess::split_nul;
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::base::poll;
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::dir;
use crate::fs::lock::FileLock;
use crate::sys::crash;
use crate::sys::files::{path_from_bytes, path_to_bytes};

const MARK: &[u8] = b"This lock is fbatch's. If fbatch was killed, its next run removes it.\n";
/// The file that carries the advisory lock, and lists each lock file before it is created.
const LIST_FILE: &str = "locks";
/// An editor's `git status` holds the index for less than this.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The right to create git's lock files, and those created so far. Dropping it removes them.
pub(super) struct LockFiles {
    list: FileLock,
    fbatch_dir: PathBuf,
    held: Vec<PathBuf>,
}

impl LockFiles {
    /// Waits until no other fbatch holds any of this repository's lock files.
    pub fn acquire(repo: &Repo) -> Result<Self> {
        let list = advisory_lock(repo, LIST_FILE)?;
        remove_listed(&list).log_debug();

        Ok(Self {
            list,
            fbatch_dir: repo.fbatch_dir(),
            held: Vec::new(),
        })
    }

    /// Locks `target`. It fails with [`Blocker::LockHeld`] if another git command keeps it locked.
    pub fn lock(&mut self, target: &Path) -> Result<()> {
        let lock_path = lock_path(target);
        let mark_path = self.fbatch_dir.join("mark");
        if !is_marked(&mark_path) {
            self.replace(&mark_path, MARK)?;
        }

        let record = [path_to_bytes(&lock_path), b"\0"].concat();
        self.list
            .file()
            .write_all(&record)
            .context("write in", &self.fbatch_dir)?;

        let created = poll::try_until_some(LOCK_TIMEOUT, POLL_INTERVAL, || {
            try_create(&lock_path, &mark_path)
        })?;
        if created.is_none() {
            return Err(Blocker::LockHeld(lock_path).into());
        }

        self.held.push(lock_path);
        crash::point("git lock taken");
        Ok(())
    }

    /// Replaces a locked file in one step.
    pub fn replace(&self, target: &Path, content: &[u8]) -> Result<()> {
        AtomicWrite::new(target)
            .temp_dir(&self.fbatch_dir)
            .temp_name("next")
            .durability(Durability::Content)
            .write(content)
            .context("write", target)?;
        Ok(())
    }
}

impl Drop for LockFiles {
    fn drop(&mut self) {
        for lock_path in self.held.iter().rev() {
            remove_if_marked(lock_path);
        }
        self.list.file().set_len(0).log_debug();
    }
}

/// Waits for the advisory lock on the file `name` in fbatch's directory in the repository.
pub(super) fn advisory_lock(repo: &Repo, name: &str) -> Result<FileLock> {
    let path = repo.fbatch_dir().join(name);
    Ok(FileLock::exclusive(open_lock_file(&path)?).context("lock", &path)?)
}

/// As [`advisory_lock`], but returns `None` at once if the lock is held.
pub(super) fn try_advisory_lock(repo: &Repo, name: &str) -> Result<Option<FileLock>> {
    let path = repo.fbatch_dir().join(name);
    Ok(FileLock::try_exclusive(open_lock_file(&path)?).context("lock", &path)?)
}

fn open_lock_file(path: &Path) -> Result<File> {
    let parent = dir::parent(path);
    dir::create_all(parent).context("create", parent)?;

    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
        .context("open", path)?;
    Ok(file)
}

/// Removes the lock files of a killed fbatch, without waiting for a live one.
///
/// A failure is only logged: the repository may be read-only, and [`LockFiles::lock`] tries again.
pub(super) fn remove_stale(repo: &Repo) {
    let path = repo.fbatch_dir().join(LIST_FILE);
    try_remove_stale(&path)
        .if_found()
        .context("clean up after", &path)
        .log_debug();
}

fn try_remove_stale(list_path: &Path) -> io::Result<()> {
    let file = File::options().read(true).append(true).open(list_path)?;
    match FileLock::try_exclusive(file)? {
        Some(list) => remove_listed(&list),
        None => Ok(()),
    }
}

/// The lock that another program holds on `target`, if any.
pub(super) fn foreign_lock(target: &Path) -> Option<Blocker> {
    let lock_path = lock_path(target);
    // The second `exists` is for a lock of ours that was removed while its mark was being read.
    let is_foreign = lock_path.exists() && !is_marked(&lock_path) && lock_path.exists();
    is_foreign.then_some(Blocker::LockHeld(lock_path))
}

/// The file by which git locks `target`.
pub(super) fn lock_path(target: &Path) -> PathBuf {
    target.with_added_extension("lock")
}

/// Creates a marked lock file, in place of any stale one. Returns `None` if it is another's.
fn try_create(lock_path: &Path, mark_path: &Path) -> Result<Option<()>> {
    loop {
        dir::create_all(dir::parent(lock_path)).context("create the folder of", lock_path)?;

        // Some filesystems have no hard links.
        match fs::hard_link(mark_path, lock_path).or_else(|_| create_marked(lock_path)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => return Ok(Some(result.context("create", lock_path)?)),
        }

        if !is_marked(lock_path) {
            return Ok(None);
        }
        dir::remove_file(lock_path)?;
    }
}

fn create_marked(lock_path: &Path) -> io::Result<()> {
    let result = File::create_new(lock_path)?.write_all(MARK);
    if result.is_err() {
        dir::remove_file(lock_path).log_debug();
    }
    result
}

fn remove_listed(list: &FileLock) -> io::Result<()> {
    let mut records = Vec::new();
    list.file().read_to_end(&mut records)?;
    if records.is_empty() {
        return Ok(());
    }

    for lock_path in split_nul(&records) {
        remove_if_marked(path_from_bytes(lock_path));
    }
    list.file().set_len(0)
}

/// The user may have removed a lock file of ours, and git may have created its own in that place.
fn remove_if_marked(lock_path: &Path) {
    if is_marked(lock_path) {
        dir::remove_file(lock_path).log_err();
    }
}

fn is_marked(path: &Path) -> bool {
    // The length comes first, since git's own `index.lock` can be large.
    fs::metadata(path).is_ok_and(|metadata| metadata.len() == MARK.len() as u64)
        && fs::read(path).is_ok_and(|content| content == MARK)
}
