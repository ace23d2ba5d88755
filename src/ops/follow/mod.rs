//! Follows a project as it changes: an item's state, the events, or an item's logs.
//!
//! No follower writes anything or takes a lock. Its caller polls it every [`POLL_INTERVAL`], from a
//! thread or an async task. While nothing happens, a poll costs little.

mod event_feed;
mod events;
mod logs;
mod waiter;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use self::event_feed::FeedPosition;
pub use self::events::EventFollower;
pub use self::logs::{LogContent, LogFollower, LogUpdate};
pub use self::waiter::Waiter;
use crate::fs::stamp::FileStamp;
use crate::ledger;
use crate::model::project::Project;

/// How often to poll a follower.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How often to read an unchanged ledger anyway: a process that dies leaves no record in it.
const RECHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Whether a follower has more to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowState {
    Ongoing,
    Finished,
}

/// Tells a follower when the ledger is worth reading again.
struct LedgerMonitor {
    path: PathBuf,
    /// The file as it was before the last read.
    stamp: Option<FileStamp>,
    last_read: Option<Instant>,
}

impl LedgerMonitor {
    fn new(project: &Project) -> Self {
        Self {
            path: project.state_dir().join(ledger::file::FILE_NAME),
            stamp: None,
            last_read: None,
        }
    }

    /// Calls `read` if the ledger has changed, or has not been read for a while.
    fn read_if_due<T, E>(&mut self, read: impl FnOnce() -> Result<T, E>) -> Result<Option<T>, E> {
        let stamp = FileStamp::of(&self.path);
        let is_fresh = self
            .last_read
            .is_some_and(|time| time.elapsed() < RECHECK_INTERVAL);
        if stamp == self.stamp && is_fresh {
            return Ok(None);
        }

        let value = read()?;
        self.stamp = stamp;
        self.last_read = Some(Instant::now());
        Ok(Some(value))
    }
}
