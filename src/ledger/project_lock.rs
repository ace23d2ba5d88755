//! The shared lock on the project's root, which shows that some process has the ledger open.
//!
//! A worker may delete the ledger, but not the root. A process that finds no ledger checks this
//! lock to learn whether it should wait for the old ledger to be restored or start a new one.
//! Where directories cannot be locked it starts a new one, and the old records are appended to it.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use crate::base::error::{IoContext, LogErr};
use crate::base::poll;
use crate::fs::dir;
use crate::fs::lock::FileLock;

/// How long to wait for another process's [`is_held`], which takes the lock for an instant.
const TIMEOUT: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Takes the shared lock, if that is possible.
pub fn acquire(state_dir: &Path) -> Option<FileLock> {
    let root = dir::parent(state_dir);
    poll::try_until_some(TIMEOUT, POLL_INTERVAL, || {
        FileLock::try_shared(File::open(root)?)
    })
    .context("lock", root)
    .log_debug()?
}

/// Whether some process holds the shared lock.
pub fn is_held(state_dir: &Path) -> bool {
    let lock = File::open(dir::parent(state_dir)).and_then(FileLock::try_exclusive);
    matches!(lock, Ok(None))
}
