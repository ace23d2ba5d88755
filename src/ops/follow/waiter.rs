//! Waits until an item has ended, or cannot go on until the user acts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::{LedgerMonitor, POLL_INTERVAL};
use crate::base::error::Result;
use crate::base::poll;
use crate::model::history::ArchiveState;
use crate::model::project::Project;
use crate::model::stored::{Key, State};
use crate::project::snapshot::Snapshot;
use crate::report::json::detail::{Shown, Waited};
use crate::report::{Row, RowStatus, View};
use crate::schedule::WaitReason;

/// For a runner that is just starting, or an editor that is saving.
const START_GRACE: Duration = Duration::from_secs(2);
/// For a runner to write the report and the archive entry of an item that has ended.
const ARCHIVE_GRACE: Duration = Duration::from_secs(30);

/// Follows one item until there is nothing more to wait for.
pub struct Waiter {
    project: Project,
    key: Key,
    monitor: LedgerMonitor,
    state: WaitState,
    /// When `state` was first seen.
    since: Instant,
}

#[derive(Clone, Debug, PartialEq)]
enum WaitState {
    /// It is running, or a runner will start it.
    InProgress,
    /// It has ended, and a runner is about to archive it.
    Archiving,
    /// It would run if a runner were alive, or its text were back.
    Unattended,
    /// It comes after the item described here, which needs the user.
    Behind(String),
    /// It has ended, or needs the user.
    Stopped,
}

impl Waiter {
    pub fn new(project: Project, key: Key) -> Self {
        Self {
            monitor: LedgerMonitor::new(&project),
            project,
            key,
            state: WaitState::InProgress,
            since: Instant::now(),
        }
    }

    /// Follows the item `name`.
    pub fn for_name(project: Project, name: &str) -> Result<Self> {
        let snapshot = Snapshot::take(project)?;
        let key = snapshot.resolve(name)?;
        Ok(Self::new(snapshot.project, key))
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Polls on this thread until the wait is over or `timeout` has passed.
    pub fn wait(mut self, timeout: Duration) -> Result<Waited> {
        match poll::try_until_some(timeout, POLL_INTERVAL, || self.poll())? {
            Some(waited) => Ok(waited),
            None => self.current(),
        }
    }

    /// Returns the item if the wait is over.
    pub fn poll(&mut self) -> Result<Option<Waited>> {
        let Some(snapshot) = self
            .monitor
            .read_if_due(|| Snapshot::take(self.project.clone()))?
        else {
            return Ok(None);
        };

        let state = wait_state(&snapshot.view(), &self.key);
        if state != self.state {
            self.state = state;
            self.since = Instant::now();
        }
        let is_over = match self.state {
            WaitState::InProgress => false,
            WaitState::Archiving => self.since.elapsed() >= ARCHIVE_GRACE,
            WaitState::Unattended => self.since.elapsed() >= START_GRACE,
            WaitState::Behind(_) | WaitState::Stopped => true,
        };
        if !is_over {
            return Ok(None);
        }

        let mut detail = snapshot.detail(&self.key)?;
        if let WaitState::Behind(other) = &self.state {
            detail.reason = Some(format!("comes after {other}"));
        }
        Ok(Some(Waited {
            shown: Shown::new(detail, &self.project),
            timed_out: false,
        }))
    }

    /// Returns the item as it is now, for a caller whose time is up.
    pub fn current(&self) -> Result<Waited> {
        let detail = Snapshot::take(self.project.clone())?.detail(&self.key)?;
        Ok(Waited {
            timed_out: !detail.state.is_final(),
            shown: Shown::new(detail, &self.project),
        })
    }
}

fn wait_state(view: &View, key: &Key) -> WaitState {
    let Some(row) = newest_row(view, key) else {
        // It ended in an earlier run, or its text is gone.
        return match view.context.history.final_state(key) {
            Some(_) => WaitState::Stopped,
            None => WaitState::Unattended,
        };
    };

    if row.state.is_final() {
        let is_archived = row
            .job
            .is_some_and(|job| job.archive_state == ArchiveState::Done);
        if view.has_live_runner && !is_archived {
            WaitState::Archiving
        } else {
            WaitState::Stopped
        }
    } else if row.state == State::Running {
        WaitState::InProgress
    } else if needs_user(&row.status) {
        WaitState::Stopped
    } else if matches!(row.status, RowStatus::Missing) || !view.has_live_runner {
        WaitState::Unattended
    } else if let Some(blocker) = dependency_that_needs_user(view, row) {
        let reason = view.reason(blocker).unwrap_or_default();
        WaitState::Behind(format!("{}: {reason}", blocker.item.id()))
    } else {
        WaitState::InProgress
    }
}

fn newest_row<'v, 'a>(view: &'v View<'a>, key: &Key) -> Option<&'v Row<'a>> {
    view.rows.iter().rfind(|row| row.item.key == *key)
}

/// Searches all that `row` comes after, directly or not.
fn dependency_that_needs_user<'v, 'a>(view: &'v View<'a>, row: &'v Row<'a>) -> Option<&'v Row<'a>> {
    let mut to_visit = vec![row];
    let mut seen = HashSet::new();

    while let Some(row) = to_visit.pop() {
        // An entry that has reappeared is completed, and so holds up nothing.
        if needs_user(&row.status) && !matches!(row.status, RowStatus::Reappeared) {
            return Some(row);
        }
        if matches!(row.status, RowStatus::Waiting(WaitReason::After(_))) {
            for (_, key) in view.context.queue.after(&row.item.key) {
                if seen.insert(key) {
                    to_visit.extend(newest_row(view, key));
                }
            }
        }
    }
    None
}

fn needs_user(status: &RowStatus) -> bool {
    match status {
        RowStatus::Waiting(reason @ WaitReason::WorkerPaused(..)) => reason.until().is_none(),
        RowStatus::Waiting(
            WaitReason::Question
            | WaitReason::Blocked(..)
            | WaitReason::QueuePaused
            | WaitReason::BudgetSpent(_),
        )
        | RowStatus::Reappeared
        | RowStatus::Invalid => true,
        _ => false,
    }
}
