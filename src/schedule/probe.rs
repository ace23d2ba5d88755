//! Limits what a worker is given after an outage, so that the next attempt shows whose fault it was.
//!
//! After a pause one task is tried, the probe, and it is the one whose outage lies furthest back. A
//! task that meets outages while others succeed is run alone, and its [`Stage`] may put it first or
//! last.

use super::slots::{Location, Slots};
use crate::model::history::{History, Stage, WorkerState};
use crate::model::stored::Key;

/// When a task may have a free slot. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    Now,
    /// Only if no other task can have it. These are the ledger's positions at the newest outage of
    /// the item and of the task.
    AfterOthers {
        item: u64,
        task: u64,
    },
    NotNow,
}

/// A worker's slots at one location.
#[derive(Clone, Copy)]
pub struct WorkerSlots<'a> {
    pub history: &'a History,
    pub slots: &'a Slots,
    pub worker: &'a str,
    pub location: Location,
}

impl<'a> WorkerSlots<'a> {
    /// When `task` may start. It is `None` for an item whose job has yet to be opened.
    pub fn turn(self, key: &Key, task: Option<&str>) -> Turn {
        let Some(state) = self.history.workers.get(self.worker) else {
            return Turn::Now;
        };
        // Another machine probes after its own pauses.
        let needs_probe =
            state.needs_probe && (self.location == Location::Local || state.paused_everywhere);
        if needs_probe && self.has_probe(state) {
            return Turn::NotNow;
        }

        for alone in state.suspects().filter(|suspect| suspect.runs_alone()) {
            let is_this_task = alone.key == *key && Some(alone.task.as_str()) == task;
            let is_alone = |other: (&Key, &str)| other == (&alone.key, alone.task.as_str());
            if self.active().any(|other| is_this_task || is_alone(other)) {
                return Turn::NotNow;
            }
        }

        let has_stage = |stage| state.suspects().any(|suspect| suspect.stage == stage);
        let one_goes_first =
            needs_probe && has_stage(Stage::GoesFirst) && !has_stage(Stage::AwaitsControl);
        let of_item = || state.suspects().filter(|suspect| suspect.key == *key);
        if one_goes_first {
            let goes_first = of_item().any(|suspect| {
                suspect.stage == Stage::GoesFirst && Some(suspect.task.as_str()) == task
            });
            if goes_first {
                return Turn::Now;
            }
        }

        let tried = || {
            of_item().filter(|suspect| {
                needs_probe
                    || (suspect.stage == Stage::GoesLast && Some(suspect.task.as_str()) == task)
                    || (self.is_remote() && suspect.awaits_comparison())
            })
        };
        let item = tried().map(|suspect| suspect.last_tried).max();
        let Some(item) = item.or(one_goes_first.then_some(0)) else {
            return Turn::Now;
        };
        let of_task = tried().filter(|suspect| Some(suspect.task.as_str()) == task);
        Turn::AfterOthers {
            item,
            task: of_task.map(|suspect| suspect.last_tried).max().unwrap_or(0),
        }
    }

    fn is_remote(self) -> bool {
        self.location == Location::Remote
    }

    /// Whether a probe is running or on its way.
    fn has_probe(self, state: &WorkerState) -> bool {
        let is_submitted = |location| self.submitted(location).next().is_some();
        state.probe.is_some()
            || is_submitted(Location::Local)
            || (state.paused_everywhere && is_submitted(Location::Remote))
    }

    /// The worker's tasks that are running or about to run at this location.
    fn active(self) -> impl Iterator<Item = (&'a Key, &'a str)> {
        let running = self.history.running().filter(move |(_, _, attempt)| {
            attempt.start.worker == self.worker
                && attempt.start.remote.is_some() == self.is_remote()
        });
        running
            .map(|(job, task, _)| (&job.item.key, task.as_str()))
            .chain(self.submitted(self.location))
    }

    fn submitted(self, location: Location) -> impl Iterator<Item = (&'a Key, &'a str)> {
        self.slots
            .unrecorded(self.history, location, self.worker)
            .into_iter()
            .map(|task| (&task.key, task.task.as_str()))
    }
}
