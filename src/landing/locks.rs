//! The locks of a landing. Take them in this order: the turn, the commit lock, the decision lock.

use std::path::Path;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::fs::lock::{self, FileLock};

const TURN_FILE: &str = "land.lock";
const DECISION_FILE: &str = "decide.lock";
/// How often a wait for the turn looks for a request to stop.
const STOP_INTERVAL: Duration = Duration::from_millis(200);

/// Held while a landing checks, since each would make the result of another out of date. Nothing
/// waits for it but a landing that needs a check too.
pub(super) struct Turn {
    _file: FileLock,
}

impl Turn {
    pub fn wait(state_dir: &Path, should_stop: impl Fn() -> bool) -> Result<Self> {
        while !should_stop() {
            if let Some(file) = FileLock::wait_timeout(state_dir, TURN_FILE, STOP_INTERVAL)? {
                let _file = file.held_for_life();
                return Ok(Self { _file });
            }
        }
        Err(Error::refused("it was stopped before its check"))
    }
}

/// Whether any process is checking branches in order to merge them.
pub fn is_under_way(state_dir: &Path) -> bool {
    lock::is_held(&state_dir.join(TURN_FILE)) == Some(true)
}

/// Held from seeing that a branch is undecided until the decision is recorded, and never during a
/// check or together with the records lock.
pub struct DecisionLock {
    _file: FileLock,
}

impl DecisionLock {
    pub(super) fn acquire(state_dir: &Path) -> Result<Self> {
        let file = FileLock::wait(state_dir, DECISION_FILE)?;
        Ok(Self { _file: file })
    }

    /// Returns `None` if it is held.
    pub fn try_acquire(state_dir: &Path) -> Result<Option<Self>> {
        let file = FileLock::try_take(state_dir, DECISION_FILE)?;
        Ok(file.map(|file| Self { _file: file }))
    }
}
