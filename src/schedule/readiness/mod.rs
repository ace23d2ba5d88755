//! Whether an item can start now, and if not, why.
//!
//! The runner and every report ask [`ScheduleContext::readiness`], so they cannot disagree.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::budget::{self, BudgetDecision};
use super::{NameIndex, Queue, WaitReason, earliest};
use crate::model::history::{History, Job, Pause, TaskState, is_from_future};
use crate::model::project::Project;
use crate::model::stored::{Item, Key, Origin, State};
use crate::recipe::{self, JobProgress, Task};

/// The facts from which scheduling decisions are made.
#[derive(Clone, Copy)]
pub struct ScheduleContext<'a> {
    pub project: &'a Project,
    pub history: &'a History,
    pub queue: &'a Queue,
    pub now: Timestamp,
    /// Budget set aside for attempts that the ledger does not show yet.
    reserved_usd: f64,
    /// Pauses, by worker, that count in place of this machine's.
    other_pauses: Option<&'a BTreeMap<String, Pause>>,
}

/// What an item needs next.
#[derive(Debug, PartialEq)]
pub enum Readiness<'a> {
    Ready {
        /// The item's own worker, or the fallback that stands in for it.
        worker: &'a str,
        /// The most that an attempt may spend, if its worker takes such a limit.
        cap_usd: Option<f64>,
        /// The tasks that are due. Empty if the item's job has not been opened.
        tasks: Vec<Task>,
    },
    /// It is a design with this final `status`, and is reset without running.
    Closed(&'a str),
    /// Every task that can run is running.
    Running,
    /// Its work is over, and it is about to be taken out of its source.
    Done,
    /// It completed before and is back in the inbox.
    Reappeared {
        /// It completed in this run and is certain to be the same, so it need not wait for the user.
        take_out: bool,
    },
    Waiting(WaitReason<'a>),
}

impl<'a> ScheduleContext<'a> {
    pub fn new(
        project: &'a Project,
        history: &'a History,
        queue: &'a Queue,
        now: Timestamp,
    ) -> Self {
        Self {
            project,
            history,
            queue,
            now,
            reserved_usd: 0.0,
            other_pauses: None,
        }
    }

    /// Sets budget aside for attempts that the ledger does not show yet.
    #[must_use]
    pub fn with_reserved_usd(self, reserved_usd: f64) -> Self {
        Self {
            reserved_usd,
            ..self
        }
    }

    /// Asks on behalf of other machines, whose workers have these pauses.
    #[must_use]
    pub fn with_pauses(self, pauses: &'a BTreeMap<String, Pause>) -> Self {
        Self {
            other_pauses: Some(pauses),
            ..self
        }
    }

    /// Returns what `item` needs next.
    pub fn readiness(&self, item: &'a Item) -> Readiness<'a> {
        if let Some(readiness) = self.finished_readiness(item) {
            return readiness;
        }

        match self.history.unfinished(&item.key) {
            Some(job) if job.setup.is_some() => self.opened_readiness(item, job),
            // It was queued by a command, so its text need not settle.
            Some(_) => self.unopened_readiness(item),
            None => match self.queue.settles_after(&item.key, self.now) {
                Some(until) => Readiness::Waiting(WaitReason::Settling(until)),
                None => self.unopened_readiness(item),
            },
        }
    }

    /// The readiness of an item that has finished, unless its text counts as new work.
    fn finished_readiness(&self, item: &Item) -> Option<Readiness<'a>> {
        let state = self.history.final_state(&item.key)?;
        let job = self.history.job(&item.key);
        if job.is_some_and(|job| self.is_being_archived(job)) {
            return Some(Readiness::Done);
        }
        if state != State::Completed || item.repeats() {
            return None;
        }

        let end = job.and_then(|job| job.end.as_ref());
        let open_run = self.history.open_run(self.now);
        let this_run = end
            .zip(open_run)
            .is_some_and(|(end, run)| end.run == run.id);
        Some(Readiness::Reappeared {
            take_out: this_run && !self.queue.uncertain.contains(&item.key),
        })
    }

    fn unopened_readiness(&self, item: &'a Item) -> Readiness<'a> {
        if let Origin::Design {
            closed: Some(status),
            ..
        } = &item.origin
        {
            return Readiness::Closed(status);
        }
        if let Err(reason) = self.check_prerequisites(item) {
            return Readiness::Waiting(reason);
        }

        self.choose_worker(item, Vec::new())
            .unwrap_or_else(Readiness::Waiting)
    }

    fn opened_readiness(&self, item: &'a Item, job: &Job) -> Readiness<'a> {
        let tasks = match recipe::progress(job) {
            JobProgress::Pending(tasks) if job.stopping.is_none() => tasks,
            _ => return unless_running(job, Readiness::Done),
        };

        let mut due = Vec::new();
        let mut next_retry = None;
        let mut awaits_answer = false;
        for task in tasks {
            match job.task_state(&task.id) {
                TaskState::Due(Some(at)) if self.now < at && !self.ended_in_future(job, &task) => {
                    next_retry = earliest(next_retry, at)
                }
                TaskState::Due(_) => due.push(task),
                TaskState::AwaitingAnswer => awaits_answer = true,
                _ => {}
            }
        }

        let needs_worker = !due.iter().all(Task::is_builtin);
        if needs_worker && budget::reached_item_limit(job, &self.project.config).is_some() {
            return unless_running(job, Readiness::Done);
        }
        if !due.is_empty() {
            return self
                .choose_worker(item, due)
                .unwrap_or_else(|reason| unless_running(job, Readiness::Waiting(reason)));
        }
        match next_retry {
            Some(at) => Readiness::Waiting(WaitReason::RetryDelay(at)),
            None if awaits_answer => unless_running(job, Readiness::Waiting(WaitReason::Question)),
            None => Readiness::Running,
        }
    }

    /// Whether the task's retry delay was counted from a wrong clock, and so may be a year long.
    fn ended_in_future(&self, job: &Job, task: &Task) -> bool {
        let last = recipe::attempts_of(job, &task.id).last();
        last.and_then(|attempt| attempt.end.as_ref())
            .is_some_and(|end| is_from_future(end.at, self.now))
    }

    /// See [`Queue::is_being_archived`].
    pub fn is_being_archived(&self, job: &Job) -> bool {
        self.queue.is_being_archived(job)
    }

    /// Checks that whatever must come before `item` is over.
    fn check_prerequisites(&self, item: &Item) -> Result<(), WaitReason<'a>> {
        let mut first_unfinished = None;
        for (name, key) in self.queue.after(&item.key) {
            match self.final_state(key) {
                Some(State::Completed) => {}
                Some(State::Failed) => return Err(WaitReason::Blocked(name, "failed")),
                Some(State::Cancelled) => return Err(WaitReason::Blocked(name, "was cancelled")),
                Some(_) => return Err(WaitReason::Blocked(name, "did not run")),
                None => first_unfinished = first_unfinished.or(Some(name)),
            }
        }

        if let Some(name) = first_unfinished {
            return Err(WaitReason::After(name));
        }
        if self
            .history
            .running()
            .any(|(job, ..)| self.is_earlier_text(&job.item, item))
        {
            return Err(WaitReason::EarlierTextRunning);
        }
        Ok(())
    }

    /// Whether `old` seems to have been edited into `item`.
    fn is_earlier_text(&self, old: &Item, item: &Item) -> bool {
        let alike = old.is_design() || old.title == item.title || old.id() == item.id();
        alike && old.source == item.source && !self.queue.present.contains_key(&old.key)
    }

    /// How an item ended. `None` while it is queued, also for a second time.
    fn final_state(&self, key: &Key) -> Option<State> {
        let state = self.history.final_state(key)?;
        let job = self.history.job(key);
        // A revision that did not complete may have left half of its work on the branch.
        if let Some(job) = job.filter(|job| !job.undecided_branches().is_empty())
            && let Some(outcome) = job.outcome().filter(|outcome| outcome.state != state)
        {
            return Some(outcome.state);
        }

        let is_left_over = job.is_some_and(|job| self.is_being_archived(job));
        if is_left_over || !self.queue.present.contains_key(key) {
            return Some(state);
        }

        let runs_again = state != State::Completed
            || self
                .queue
                .items
                .iter()
                .any(|item| item.key == *key && item.repeats());
        (!runs_again).then_some(state)
    }

    /// The jobs whose branches `item` starts from.
    ///
    /// A job that left no branch passes on the ones that it started from itself.
    pub fn dependencies(&self, item: &Item) -> Vec<&'a Job> {
        let names = NameIndex::new(&[], self.history);
        let mut keys: Vec<Key> = self
            .queue
            .after(&item.key)
            .iter()
            .map(|(_, key)| key.clone())
            .collect();

        let mut jobs = Vec::new();
        let mut visited = 0;
        while let Some(key) = keys.get(visited) {
            visited += 1;
            let Some(job) = self.history.job(key) else {
                continue;
            };
            jobs.push(job);
            if !job.branches().is_empty() {
                continue;
            }

            for name in &job.item.options.after {
                if let Ok(earlier) = names.resolve(name)
                    && earlier != item.key
                    && !keys.contains(&earlier)
                {
                    keys.push(earlier);
                }
            }
        }
        jobs
    }

    /// Finds a worker that can take `tasks` now: the item's own, or else the first fallback.
    pub(super) fn choose_worker(
        &self,
        item: &'a Item,
        tasks: Vec<Task>,
    ) -> Result<Readiness<'a>, WaitReason<'a>> {
        let config = &self.project.config;
        let follow_up = self.history.job(&item.key).and_then(Job::open_follow_up);
        let own = follow_up
            .and_then(|follow_up| follow_up.earlier.worker.as_deref())
            .or(self.project.worker_of(item))
            .and_then(|name| config.workers.get_key_value(name))
            .ok_or(WaitReason::NoWorker)?;

        if self.history.paused {
            return Err(WaitReason::QueuePaused);
        }
        // Built-in steps cost nothing, so hours, budgets and the worker's pauses do not apply.
        if !tasks.is_empty() && tasks.iter().all(Task::is_builtin) {
            return Ok(Readiness::Ready {
                worker: own.0,
                cap_usd: None,
                tasks,
            });
        }
        if let Some(hours) = config.hours
            && let Some(opening) = hours.next_opening(self.now, &self.project.zone)
        {
            return Err(WaitReason::OutsideHours(opening));
        }

        let with_fallbacks = std::iter::successors(Some(own), |(_, worker)| {
            config.workers.get_key_value(worker.fallback.as_ref()?)
        });
        let mut pauses = Vec::new();
        // The limit ends a cycle of fallbacks.
        for (name, worker) in with_fallbacks.take(config.workers.len()) {
            if let Some(pause) = self.pause_of(name, item) {
                pauses.push(WaitReason::WorkerPaused(name, pause));
                continue;
            }
            return match budget::decide(*self, name, worker, item, self.reserved_usd) {
                BudgetDecision::Granted { cap_usd } => Ok(Readiness::Ready {
                    worker: name,
                    cap_usd,
                    tasks,
                }),
                BudgetDecision::Reserved => Err(WaitReason::BudgetReserved),
                // A fallback covers an outage. It is no way around a budget.
                BudgetDecision::Spent(message) => {
                    Err(first_to_end(pauses).unwrap_or(WaitReason::BudgetSpent(message)))
                }
            };
        }
        Err(first_to_end(pauses).unwrap_or(WaitReason::NoWorker))
    }

    /// The pause that keeps `worker` from working on `item`.
    fn pause_of(&self, worker: &str, item: &Item) -> Option<&'a Pause> {
        let state = self.history.workers.get(worker);
        if let Some(hold) = state.and_then(|state| state.hold_of(&item.key)) {
            return Some(hold);
        }

        let own = self.history.pause_of(worker, self.now);
        match self.other_pauses {
            Some(pauses) => own
                .filter(|_| state.is_some_and(|state| state.paused_everywhere))
                .or(pauses.get(worker)),
            None => own,
        }
    }
}

/// A job with a running attempt is shown as running, whatever its other tasks wait for.
fn unless_running<'a>(job: &Job, readiness: Readiness<'a>) -> Readiness<'a> {
    if job.is_running() {
        Readiness::Running
    } else {
        readiness
    }
}

fn first_to_end(reasons: Vec<WaitReason>) -> Option<WaitReason> {
    reasons.into_iter().min_by_key(|reason| {
        [reason.until(), reason.next_try()].map(|end| end.unwrap_or(Timestamp::MAX))
    })
}

#[cfg(test)]
mod tests;
