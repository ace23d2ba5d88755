//! Decides what a runner starts next.
//!
//! A [`DispatchPass`] offers the free slots to the items in the queue's order, first the local
//! slots and then the remote ones. It yields one [`Action`] at a time, because carrying one out
//! changes the history and the slots that the next depends on.
//!
//! An action promises nothing. When runners share a project, a supervisor's claim decides who runs
//! a task.

mod decide;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use self::decide::{SlotDecision, Terms, decide};
use super::probe::Turn;
use super::ready_queue::ReadyQueue;
use super::slots::{Location, Slots};
use super::{ScheduleContext, earliest};
use crate::base::time;
use crate::model::config::Workspace;
use crate::model::stored::{Item, Key, TaskId};
use crate::recipe::Task;

/// How often a runner without local slots checks for a machine that can take its work.
const MACHINE_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// A step that the runner must take to get work started.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Plan the item and open its job, so that its tasks can start at `location`.
    OpenJob {
        item: Arc<Item>,
        location: Location,
    },
    /// Open a run, so that work carried over from an earlier day is charged to today's budget.
    OpenRun,
    Start(TaskStart),
    /// Take back a task that waits for another machine, since a local slot is free.
    Recall {
        key: Key,
        task: TaskId,
    },
}

/// An attempt to start.
#[derive(Debug, PartialEq)]
pub struct TaskStart {
    pub key: Key,
    pub task: Task,
    pub location: Location,
    pub worker: String,
    /// The part of the budget that it may spend.
    pub cap_usd: Option<f64>,
    /// Overrides the worker's own `workspace`.
    pub workspace: Option<Workspace>,
}

/// One walk through the ready queue.
pub struct DispatchPass {
    /// The locations that have not been filled yet, starting with the current one.
    locations: &'static [Location],
    /// The index from which to look for the next item.
    cursor: usize,
    /// The items that let all others go first, with their indexes.
    deferred: BTreeSet<(Turn, usize)>,
    /// The last action was for the first of `deferred`.
    is_at_deferred: bool,
    awaits_probes: bool,
    wake_at: Option<Timestamp>,
    missing_workers: BTreeSet<String>,
}

impl DispatchPass {
    /// Starts a pass, and brings back the parked items that are due at `now`.
    pub fn new(ready: &mut ReadyQueue, now: Timestamp) -> Self {
        ready.unpark_due(now);
        Self {
            locations: &[Location::Local, Location::Remote],
            cursor: 0,
            deferred: BTreeSet::new(),
            is_at_deferred: false,
            awaits_probes: false,
            wake_at: ready.next_due(),
            missing_workers: BTreeSet::new(),
        }
    }

    /// Makes [`Self::wake_at`] cover the probes of pauses that are not expected to end by themselves.
    #[must_use]
    pub fn awaiting_probes(self, awaits_probes: bool) -> Self {
        Self {
            awaits_probes,
            ..self
        }
    }

    /// Returns the next action, or `None` once nothing more can start.
    ///
    /// The same item is considered again by the next call, since it may have more tasks. If the
    /// action cannot be carried out, call [`Self::skip_item`] or end the pass.
    pub fn next_action(
        &mut self,
        ready: &mut ReadyQueue,
        context: ScheduleContext,
        slots: &Slots,
    ) -> Option<Action> {
        while let Some((&location, later)) = self.locations.split_first() {
            if slots.has_room(location, &context.project.config)
                && let Some(action) = self.next_action_at(location, ready, context, slots)
            {
                return Some(action);
            }
            self.locations = later;
            self.cursor = 0;
            self.deferred.clear();
        }
        None
    }

    fn next_action_at(
        &mut self,
        location: Location,
        ready: &mut ReadyQueue,
        context: ScheduleContext,
        slots: &Slots,
    ) -> Option<Action> {
        while let Some(index) = self.next_index(ready) {
            let item = &context.queue.items[index];
            let terms = Terms {
                location,
                is_left_over: self.is_at_deferred,
                awaits_probes: self.awaits_probes,
            };

            match decide(context, slots, item, terms) {
                SlotDecision::Act(action) => return Some(action),
                SlotDecision::Skip { until } => self.wake_by(until),
                SlotDecision::AwaitMachine { missing_worker } => {
                    self.wake_by(Some(time::saturating_add(
                        context.now,
                        MACHINE_POLL_INTERVAL,
                    )));
                    self.missing_workers
                        .extend(missing_worker.map(str::to_owned));
                }
                SlotDecision::Park { until } => {
                    self.wake_by(until);
                    let earlier = context.queue.after(&item.key).iter().map(|(_, key)| key);
                    ready.park(index, until, earlier.chain([&item.key]));
                }
                SlotDecision::Defer(turn) => {
                    self.deferred.insert((turn, index));
                }
                SlotDecision::Remove => ready.remove(index),
            }
            self.skip_item();
        }
        None
    }

    /// The next item in the queue's order, and after the last the next that was deferred.
    fn next_index(&mut self, ready: &ReadyQueue) -> Option<usize> {
        let in_order = ready.first_from(self.cursor);
        self.is_at_deferred = in_order.is_none();
        self.cursor = in_order.unwrap_or(self.cursor);
        in_order.or(self.deferred.first().map(|(_, index)| *index))
    }

    /// Moves on from the item of the last action.
    pub fn skip_item(&mut self) {
        if self.is_at_deferred {
            self.deferred.pop_first();
        } else {
            self.cursor += 1;
        }
    }

    /// The first time at which an item that was passed over may become ready by itself.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    /// The workers that items wait for, and that no machine has.
    pub fn missing_workers(&self) -> &BTreeSet<String> {
        &self.missing_workers
    }

    fn wake_by(&mut self, moment: Option<Timestamp>) {
        if let Some(moment) = moment {
            self.wake_at = earliest(self.wake_at, moment);
        }
    }
}
