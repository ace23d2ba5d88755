//! A plain description of where attempts can run, and of the work that is on its way there.

use super::ScheduleContext;
use super::remote::RemoteSlots;
use crate::model::config::Config;
use crate::model::history::{History, Job};
use crate::model::stored::{Key, TaskId};

/// Where an attempt runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// On this machine.
    Local,
    /// On whichever other machine takes it.
    Remote,
}

/// A task that has been handed to an executor. The ledger may not show it yet.
#[derive(Clone, Debug, PartialEq)]
pub struct InFlight {
    pub key: Key,
    pub task: TaskId,
    /// The part of the budget that it may spend.
    pub cap_usd: Option<f64>,
}

impl InFlight {
    pub fn is(&self, key: &Key, task: &str) -> bool {
        self.key == *key && self.task == task
    }

    fn is_running_in(&self, history: &History) -> bool {
        history
            .job(&self.key)
            .is_some_and(|job| job.running().any(|(task, _)| *task == self.task))
    }
}

/// The state of a runner's executors at one moment.
#[derive(Clone, Debug, Default)]
pub struct Slots {
    /// The tasks that this runner's supervisors have been given.
    pub local: Vec<InFlight>,
    /// How many attempts of dead runners are still running on this machine.
    pub inherited: usize,
    /// `None` if this runner uses no other machines.
    pub remote: Option<RemoteSlots>,
    /// Whether the project is in a git repository, through which work moves between machines.
    pub in_git: bool,
}

impl Slots {
    /// Whether it is worth offering items to `location`.
    pub(super) fn has_room(&self, location: Location, config: &Config) -> bool {
        match (location, &self.remote) {
            (Location::Local, remote) => {
                let kept = remote.as_ref().map_or(0, RemoteSlots::recalled_count);
                // With `-j 0` there is still one slot, for built-in steps.
                self.local.len() + self.inherited + kept < config.concurrency.max(1)
            }
            // Without local slots, the items must be seen to find out what the runner waits for.
            (Location::Remote, Some(remote)) => {
                remote.has_any_free() || (config.concurrency == 0 && remote.waiting().is_empty())
            }
            (Location::Remote, None) => false,
        }
    }

    /// The number of slots on all machines.
    pub(super) fn total(&self, config: &Config) -> usize {
        config.concurrency + self.remote.as_ref().map_or(0, RemoteSlots::total)
    }

    /// Returns `context` with the pauses that hold at `location`.
    pub fn context_at<'a>(
        &'a self,
        location: Location,
        context: ScheduleContext<'a>,
    ) -> ScheduleContext<'a> {
        match (location, &self.remote) {
            (Location::Remote, Some(remote)) => context.with_pauses(remote.pauses()),
            _ => context,
        }
    }

    /// The budget that is set aside for tasks that `history` does not show as running.
    pub(super) fn unrecorded_usd(&self, history: &History) -> f64 {
        let local = self
            .local
            .iter()
            .filter(|task| task.cap_usd.is_some() && !task.is_running_in(history));
        local
            .chain(self.remote_waiting())
            .filter_map(|task| task.cap_usd)
            .sum()
    }

    /// The tasks on their way to `location` that may be for `worker`, and that `history` does not
    /// show as running. Whose a local task is shows only once it has started, a moment later.
    pub(super) fn unrecorded(
        &self,
        history: &History,
        location: Location,
        worker: &str,
    ) -> Vec<&InFlight> {
        match location {
            Location::Local => {
                let local = self.local.iter();
                local.filter(|task| !task.is_running_in(history)).collect()
            }
            Location::Remote => {
                let waiting = self.remote.iter().flat_map(RemoteSlots::waiting);
                waiting
                    .filter(|waiting| waiting.worker == worker)
                    .map(|waiting| &waiting.in_flight)
                    .collect()
            }
        }
    }

    /// Whether any executor has this task.
    pub(super) fn has_task(&self, key: &Key, task: &str) -> bool {
        self.has_local_task(key, task)
            || self
                .remote
                .as_ref()
                .is_some_and(|remote| remote.has_task(key, task))
    }

    fn has_local_task(&self, key: &Key, task: &str) -> bool {
        self.local.iter().any(|local| local.is(key, task))
    }

    /// How many of the item's tasks this runner's supervisors have.
    pub(super) fn local_count(&self, key: &Key) -> usize {
        self.local.iter().filter(|task| task.key == *key).count()
    }

    /// How many of the item's tasks wait for another machine to take them.
    pub(super) fn remote_waiting_count(&self, key: &Key) -> usize {
        self.remote_waiting()
            .filter(|task| task.key == *key)
            .count()
    }

    /// How many of the job's tasks are running or about to run, anywhere.
    pub(super) fn active_count(&self, job: &Job) -> usize {
        let key = &job.item.key;
        let elsewhere = job
            .running()
            .filter(|(task, _)| !self.has_local_task(key, task))
            .count();
        self.local_count(key) + elsewhere + self.remote_waiting_count(key)
    }

    fn remote_waiting(&self) -> impl Iterator<Item = &InFlight> {
        self.remote
            .iter()
            .flat_map(RemoteSlots::waiting)
            .map(|waiting| &waiting.in_flight)
    }
}
