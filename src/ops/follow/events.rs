//! Follows the events of a project or of one item.

use super::event_feed::{EventFeed, FeedPosition};
use super::{FollowState, LedgerMonitor, Waiter};
use crate::base::error::Result;
use crate::model::project::Project;
use crate::project::snapshot::Snapshot;
use crate::report::json::events::Event;

/// Gives each event once. For one item, it finishes when [`Waiter`] would.
pub struct EventFollower {
    feed: EventFeed,
    monitor: LedgerMonitor,
    waiter: Option<Waiter>,
}

impl EventFollower {
    /// Follows the events after `after`. With `name`, only those of that item's newest job.
    pub fn new(project: &Project, name: Option<&str>, after: Option<FeedPosition>) -> Result<Self> {
        let mut feed = EventFeed::new(project.state_dir(), after);
        let mut waiter = None;
        if let Some(name) = name {
            let snapshot = Snapshot::take(project.clone())?;
            let key = snapshot.resolve(name)?;
            feed.limit_to_item(&snapshot.history, key.clone())?;
            waiter = Some(Waiter::new(snapshot.project, key));
        }

        Ok(Self {
            feed,
            monitor: LedgerMonitor::new(project),
            waiter,
        })
    }

    /// Calls `visit` with every event that has not been given yet.
    pub fn read(&mut self, visit: impl FnMut(Event)) -> Result<()> {
        self.feed.read(visit)
    }

    /// Like [`Self::read`], for a caller that goes on until the follower has finished.
    pub fn poll(&mut self, visit: impl FnMut(Event)) -> Result<FollowState> {
        // Checked before the read, so that the events that ended the wait are among those given.
        if let Some(waiter) = &mut self.waiter
            && waiter.poll()?.is_some()
        {
            self.feed.read(visit)?;
            return Ok(FollowState::Finished);
        }

        self.monitor.read_if_due(|| self.feed.read(visit))?;
        Ok(FollowState::Ongoing)
    }
}
