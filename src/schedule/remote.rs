//! The slots of other machines, and the rules for work that is sent there.
//!
//! One task waits for each slot that the machines have, and no more, so the queue's order roughly
//! holds. A task that no machine has taken is recalled when it may no longer start, or when it can
//! start on this machine.

#![cfg_attr(
    not(any(feature = "cluster", test)),
    expect(
        dead_code,
        reason = "only the cluster executor describes other machines"
    )
)]

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::slots::InFlight;
use super::{Phase, Readiness, ScheduleContext, Scope, WaitReason};
use crate::model::config::Worker;
use crate::model::history::{History, Pause};
use crate::model::stored::{Key, TaskId};

/// What one other machine offers.
#[derive(Clone, Debug)]
pub struct Machine {
    pub slots: usize,
    /// The configured workers that it has, each with its pause on that machine.
    pub workers: BTreeMap<String, Option<Pause>>,
}

/// A task that has been submitted, and that no machine has started.
#[derive(Clone, Debug)]
pub struct WaitingTask {
    pub in_flight: InFlight,
    pub worker: String,
    pub recall: RecallState,
}

/// Whether a waiting task can be taken back to run on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecallState {
    /// It can, and it has waited this long for a machine.
    Possible { waited: Duration },
    /// It is on its way back, and a local slot is kept for it.
    Requested,
    /// It cannot while the connection is down.
    Unreachable,
    /// It cannot, because another runner submitted it.
    NotOwned,
}

/// The slots of the other machines, and the tasks that any runner has submitted to them.
#[derive(Clone, Debug, Default)]
pub struct RemoteSlots {
    is_reachable: bool,
    total: usize,
    /// How many more tasks may wait, for each worker that some machine can use now.
    free: BTreeMap<String, usize>,
    /// The workers that are paused on every machine that has them, with the pause that ends first.
    pauses: BTreeMap<String, Pause>,
    waiting: Vec<WaitingTask>,
    started: Vec<(Key, TaskId)>,
}

impl RemoteSlots {
    /// Works out the free slots. `machines` is `None` while no work can be sent.
    pub fn new(
        context: ScheduleContext,
        machines: Option<&[Machine]>,
        waiting: Vec<WaitingTask>,
        started: Vec<(Key, TaskId)>,
    ) -> Self {
        let is_reachable = machines.is_some();
        let machines = machines.unwrap_or_default();

        let mut free = BTreeMap::new();
        let mut pauses = BTreeMap::new();
        for (name, worker) in &context.project.config.workers {
            if let Some(slots) = unpaused_slots(machines, name) {
                let waiting = waiting.iter().filter(|task| task.worker == *name).count();
                let taken = waiting + uncapped_attempts(context.history, name, worker);
                free.insert(name.clone(), slots.saturating_sub(taken));
            } else if let Some(pause) = first_pause_to_end(machines, name, context.now) {
                pauses.insert(name.clone(), pause.clone());
            }
        }

        Self {
            is_reachable,
            total: machines.iter().map(|machine| machine.slots).sum(),
            free,
            pauses,
            waiting,
            started,
        }
    }

    /// Adds a task that has just been submitted.
    pub fn add_waiting(&mut self, task: WaitingTask) {
        if let Some(free) = self.free.get_mut(&task.worker) {
            *free = free.saturating_sub(1);
        }
        self.waiting.push(task);
    }

    /// Keeps a local slot for a task that has just been recalled.
    pub fn mark_recalled(&mut self, key: &Key, task: &str) {
        for waiting in &mut self.waiting {
            if waiting.in_flight.is(key, task) {
                waiting.recall = RecallState::Requested;
            }
        }
    }

    /// The task, if it waits for a machine.
    pub(super) fn find_waiting(&self, key: &Key, task: &str) -> Option<&WaitingTask> {
        self.waiting
            .iter()
            .find(|waiting| waiting.in_flight.is(key, task))
    }

    /// Whether a task in `scope` waits in the care of another runner.
    pub fn waits_with_peer(&self, scope: &Scope) -> bool {
        self.waiting.iter().any(|waiting| {
            waiting.recall == RecallState::NotOwned && scope.contains(&waiting.in_flight.key)
        })
    }

    /// Whether another task may be submitted for `worker`.
    pub fn has_free(&self, worker: &str) -> bool {
        self.free.get(worker).is_some_and(|free| *free > 0)
    }

    /// Whether it is known that no machine can use `worker` now.
    pub(super) fn lacks_worker(&self, worker: &str) -> bool {
        self.is_reachable && !self.free.contains_key(worker)
    }

    pub(super) fn has_any_free(&self) -> bool {
        self.free.values().any(|free| *free > 0)
    }

    pub(super) fn total(&self) -> usize {
        self.total
    }

    pub(super) fn pauses(&self) -> &BTreeMap<String, Pause> {
        &self.pauses
    }

    pub(super) fn waiting(&self) -> &[WaitingTask] {
        &self.waiting
    }

    pub(super) fn recalled_count(&self) -> usize {
        self.waiting
            .iter()
            .filter(|waiting| waiting.recall == RecallState::Requested)
            .count()
    }

    pub(super) fn has_task(&self, key: &Key, task: &str) -> bool {
        self.find_waiting(key, task).is_some()
            || self
                .started
                .iter()
                .any(|(its_key, its_task)| its_key == key && its_task == task)
    }

    /// Decides what becomes of a task of the item `key` that this runner has submitted. `waiting`
    /// is `None` if a machine has started it.
    pub fn review(
        &self,
        context: ScheduleContext,
        phase: Phase,
        key: &Key,
        waiting: Option<&WaitingTask>,
    ) -> SubmittedAction {
        let Some(job) = context.history.unfinished(key) else {
            return SubmittedAction::Stop;
        };
        if job.stopping.is_some() || phase == Phase::Stopping {
            return SubmittedAction::Stop;
        }
        let Some(waiting) = waiting else {
            return SubmittedAction::Keep;
        };

        let may_start = match context.with_pauses(&self.pauses).readiness(&job.item) {
            Readiness::Ready { worker, .. } => worker == waiting.worker,
            Readiness::Waiting(WaitReason::BudgetReserved) => true,
            _ => false,
        };
        if may_start && phase == Phase::Working && context.queue.present.contains_key(key) {
            SubmittedAction::Keep
        } else {
            SubmittedAction::Recall
        }
    }
}

/// What becomes of a submitted task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubmittedAction {
    Keep,
    /// Take it back, unless a machine has started it.
    Recall,
    /// Stop it, even if a machine has started it.
    Stop,
}

/// The slots of the machines on which `worker` is not paused, or `None` if there is none.
fn unpaused_slots(machines: &[Machine], worker: &str) -> Option<usize> {
    machines
        .iter()
        .filter(|machine| matches!(machine.workers.get(worker), Some(None)))
        .map(|machine| machine.slots)
        .reduce(usize::saturating_add)
}

fn first_pause_to_end<'a>(
    machines: &'a [Machine],
    worker: &str,
    now: Timestamp,
) -> Option<&'a Pause> {
    machines
        .iter()
        .filter_map(|machine| machine.workers.get(worker)?.as_ref())
        .min_by_key(|pause| pause.until.unwrap_or(Timestamp::MAX))
        .filter(|pause| pause.until.is_none_or(|until| now < until))
}

/// Counts the worker's remote attempts that use up a budget and have no cap.
///
/// A machine takes its next task before the bill for the last one is known. Only a cap makes that
/// safe, so no task may wait behind one of these.
fn uncapped_attempts(history: &History, name: &str, worker: &Worker) -> usize {
    let has_charged = history
        .workers
        .get(name)
        .is_some_and(|state| state.has_charged);
    if worker.budget_tokens.is_none() && !has_charged {
        return 0;
    }

    history
        .running()
        .map(|(_, _, attempt)| &attempt.start)
        .filter(|start| {
            start.worker == name && start.remote.is_some() && start.reserved_usd.is_none()
        })
        .count()
}
