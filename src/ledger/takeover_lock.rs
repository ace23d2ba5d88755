//! The lock that `fbatch takeover` holds on an item while the user works on it by hand.
//!
//! A takeover takes the lock and then looks for a running attempt. An attempt records its start and
//! then looks at the lock. So one of the two always sees the other.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::error::Result;
use crate::fs::lock::{self, FileLock};
use crate::model::stored::Key;

/// Longer than another process holds the lock in order to look at it.
const TIMEOUT: Duration = Duration::from_millis(200);

/// Takes the lock, or returns `None` if the item is taken over already.
pub fn try_take(state_dir: &Path, key: &Key) -> Result<Option<FileLock>> {
    FileLock::wait_timeout(state_dir, &file_name(key), TIMEOUT)
}

pub fn is_held(state_dir: &Path, key: &Key) -> bool {
    lock::is_held(&path(state_dir, key)) == Some(true)
}

pub fn path(state_dir: &Path, key: &Key) -> PathBuf {
    state_dir.join(file_name(key))
}

fn file_name(key: &Key) -> String {
    format!("takeovers/{key}")
}
