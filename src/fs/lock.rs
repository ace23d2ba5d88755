//! Advisory file locks. The system releases a lock when its holder dies, so none is ever stale.

use std::borrow::Borrow;
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::lock_holders::Holder;
use super::state_dir;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::poll;
use crate::sys::metadata::FileId;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const LONG_WAIT: Duration = Duration::from_secs(2);

static REPORTS_LONG_WAITS: AtomicBool = AtomicBool::new(false);

/// A lock on an open file, held until the guard is dropped.
///
/// The guard owns the file, or borrows or shares it if the file must outlive the lock.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct FileLock<F: Borrow<File> = File> {
    file: F,
    /// Set for a lock that processes wait for.
    holder: Option<Holder>,
}

impl FileLock {
    /// Waits for the exclusive lock on the file `name` in the state directory.
    pub fn wait(state_dir: &Path, name: &str) -> Result<Self> {
        Self::wait_at(&state_dir.join(name), || {
            state_dir::open_file(state_dir, name)
        })
    }

    /// Like [`Self::wait`], but returns `None` if the lock is still held after `timeout`.
    pub fn wait_timeout(state_dir: &Path, name: &str, timeout: Duration) -> Result<Option<Self>> {
        poll::try_until_some(timeout, POLL_INTERVAL, || Self::try_take(state_dir, name))
    }

    /// Like [`Self::wait`], but returns `None` at once if the lock is held.
    pub fn try_take(state_dir: &Path, name: &str) -> Result<Option<Self>> {
        let file = state_dir::open_file(state_dir, name)?;
        Self::try_exclusive(file).context("lock", &state_dir.join(name))
    }

    /// Waits for the exclusive lock on `path`, and opens it again if it was deleted meanwhile.
    pub fn wait_at(path: &Path, open: impl Fn() -> Result<File>) -> Result<Self> {
        loop {
            let lock = Self::exclusive(open()?).context("lock", path)?;
            if is_linked(lock.file(), path) {
                return Ok(lock);
            }
        }
    }
}

impl<F: Borrow<File>> FileLock<F> {
    /// Waits for the exclusive lock on `file`. A signal does not end the wait.
    pub fn exclusive(file: F) -> io::Result<Self> {
        let holder = Some(Holder::new());
        let must_report =
            REPORTS_LONG_WAITS.load(Ordering::Relaxed) && file.borrow().try_lock().is_err();
        let _report = must_report.then(report_unless_dropped);

        loop {
            match file.borrow().lock() {
                Ok(()) => return Ok(Self { file, holder }),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Takes the exclusive lock on `file`, or returns `None` if any lock on it is held.
    pub fn try_exclusive(file: F) -> io::Result<Option<Self>> {
        Self::try_with(file, File::try_lock)
    }

    /// Takes a shared lock on `file`, or returns `None` if the exclusive lock is held.
    pub fn try_shared(file: F) -> io::Result<Option<Self>> {
        Self::try_with(file, File::try_lock_shared)
    }

    fn try_with(
        file: F,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Self>> {
        match try_lock(file.borrow()) {
            Ok(()) => Ok(Some(Self { file, holder: None })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Marks a lock that is held for the life of the process, and so does not put off Ctrl-Z.
    pub fn held_for_life(mut self) -> Self {
        self.holder = None;
        self
    }

    /// The locked file.
    pub fn file(&self) -> &File {
        self.file.borrow()
    }
}

impl<F: Borrow<File>> Drop for FileLock<F> {
    fn drop(&mut self) {
        // Closing is not enough: a child that is between fork and exec shares the lock.
        self.file().unlock().log_debug();
    }
}

/// Makes this process say so whenever it waits long for a lock, as a command at a prompt should.
pub fn report_long_waits() {
    REPORTS_LONG_WAITS.store(true, Ordering::Relaxed);
}

/// Warns of a long wait, unless the result is dropped first.
fn report_unless_dropped() -> mpsc::Sender<()> {
    let (waiting, wait_ended) = mpsc::channel();
    let report = move || {
        if wait_ended.recv_timeout(LONG_WAIT) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!(
                "waiting for another fbatch process to release a lock; \
                 if a runner is suspended, `fg` or `kill -CONT` lets it go on"
            );
        }
    };
    thread::Builder::new().spawn(report).log_debug();
    waiting
}

/// Whether `path` still names the open `file`.
pub fn is_linked(file: &File, path: &Path) -> bool {
    match (FileId::of_file(file), FileId::of_path(path)) {
        (Ok(open), Ok(named)) => open == named,
        _ => false,
    }
}

/// Whether some process holds the exclusive lock on `path`, or `None` if it cannot be opened.
pub fn is_held(path: &Path) -> Option<bool> {
    let file = File::open(path)
        .context("open", path)
        .if_found()
        .log_debug()??;
    // If the check itself fails, "held" is the safe answer: it takes nothing from a live process.
    Some(!matches!(FileLock::try_shared(file), Ok(Some(_))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_excludes_others_until_its_guard_is_dropped() {
        let root = tempfile::tempdir().unwrap();
        let state_dir = root.path().join("state");
        let path = state_dir.join("a.lock");
        assert_eq!(is_held(&path), None);

        let lock = FileLock::wait(&state_dir, "a.lock").unwrap();
        assert_eq!(is_held(&path), Some(true));
        assert!(FileLock::try_take(&state_dir, "a.lock").unwrap().is_none());

        drop(lock);
        assert_eq!(is_held(&path), Some(false));
        assert!(FileLock::try_take(&state_dir, "a.lock").unwrap().is_some());
    }

    #[test]
    fn shared_locks_exclude_only_the_exclusive_lock() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let open = || File::open(file.path()).unwrap();

        let _first = FileLock::try_shared(open()).unwrap().unwrap();

        assert!(FileLock::try_shared(open()).unwrap().is_some());
        assert!(FileLock::try_exclusive(open()).unwrap().is_none());
    }
}
