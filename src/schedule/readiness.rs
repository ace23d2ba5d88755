//! Whether an item can start now, and if not, why. The runner and every report ask here, so they cannot disagree.

use jiff::Timestamp;

use super::budget::{self, BudgetDecision};
use super::names::NameIndex;
use super::queue::Queue;
use crate::base::time;
use crate::model::history::{ArchiveState, History, Job, Pause, TaskState};
use crate::model::project::Project;
use crate::model::stored::{Item, Key, Origin, State};
use crate::recipe::{self, JobProgress, Task};

#[derive(Clone, Copy)]
pub struct ScheduleContext<'a> {
    pub project: &'a Project,
    pub history: &'a History,
    pub queue: &'a Queue,
    pub now: Timestamp,
    /// Budget set aside for attempts that the ledger does not show yet.
    pub reserved_usd: f64,
    /// Set to ask on behalf of the other machines: their pauses, by worker, then count in place of this one's.
    pub remote_pauses: Option<&'a std::collections::BTreeMap<String, Pause>>,
}

#[derive(Debug)]
pub enum Readiness<'a> {
    /// `tasks` is empty for an item that has not been opened.
    Ready {
        worker: &'a str,
        cap_usd: Option<f64>,
        tasks: Vec<Task>,
    },
    /// A design with this final `status`: reset without running.
    Closed(&'a str),
    /// Every task that can run is running.
    Running,
    /// Its work is over, and it is on its way out of the source.
    Done,
    /// It completed before and is back in the inbox.
    Reappeared {
        this_run: bool,
    },
    Waiting(WaitReason<'a>),
}

#[derive(Clone, Debug)]
pub enum WaitReason<'a> {
    Settling(Timestamp),
    RetryDelay(Timestamp),
    Question,
    /// The named item has not completed yet.
    After(&'a str),
    /// The named item will not complete without a person. The text says what became of it.
    Blocked(&'a str, &'static str),
    /// An earlier text of the same item is still running.
    EarlierTextRunning,
    QueuePaused,
    WorkerPaused(&'a str, &'a Pause),
    NoWorker,
    OutsideHours(Timestamp),
    BudgetReserved,
    BudgetSpent(String),
}

impl WaitReason<'_> {
    /// When it ends by itself.
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Settling(until) | Self::RetryDelay(until) | Self::OutsideHours(until) => {
                Some(*until)
            }
            Self::WorkerPaused(_, pause) => pause.until,
            _ => None,
        }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Question => State::Waiting,
            Self::Blocked(..) => State::Blocked,
            _ => State::Queued,
        }
    }

    /// In words, with times as seen from `now`.
    pub fn describe(&self, now: Timestamp, project: &Project) -> String {
        let at = |moment: &Timestamp| time::format_local(*moment, now, &project.zone);
        match self {
            Self::Settling(_) => format!(
                "starts once it has stood unchanged for {}",
                project.config.settle
            ),
            Self::RetryDelay(until) => {
                format!("its last attempt failed; the next starts at {}", at(until))
            }
            Self::Question => "waits for your answer".to_owned(),
            Self::After(name) => format!("comes after {name}"),
            Self::Blocked(name, fate) => format!("blocked: it comes after {name}, which {fate}"),
            Self::EarlierTextRunning => "its earlier text is still running".to_owned(),
            Self::QueuePaused => "the queue is paused".to_owned(),
            Self::WorkerPaused(
                name,
                Pause {
                    until: Some(until), ..
                },
            ) => {
                format!("worker {name} is paused until {}", at(until))
            }
            Self::WorkerPaused(name, _) => format!("worker {name} is paused until you resume it"),
            Self::NoWorker => "no worker is configured".to_owned(),
            Self::OutsideHours(until) => {
                format!("outside the working hours; they begin at {}", at(until))
            }
            Self::BudgetReserved => {
                "the rest of the budget is set aside for running attempts".to_owned()
            }
            Self::BudgetSpent(words) => words.clone(),
        }
    }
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
            remote_pauses: None,
        }
    }

    pub fn readiness(&self, item: &'a Item) -> Readiness<'a> {
        if let Some(standing) = self.finished_status(item) {
            return standing;
        }
        let job = self.history.unfinished(&item.key);
        let settles = self
            .queue
            .present
            .get(&item.key)
            .and_then(|sighting| sighting.settles_at);
        let begun = job.filter(|job| job.setup.is_some());
        if let Some(until) = settles.filter(|until| self.now < *until && job.is_none()) {
            return Readiness::Waiting(WaitReason::Settling(until));
        }
        if let (
            Origin::Design {
                closed: Some(status),
                ..
            },
            None,
        ) = (&item.origin, begun)
        {
            return Readiness::Closed(status);
        }
        let tasks = match begun.map_or(Ok(Vec::new()), |job| self.due_tasks(job)) {
            Ok(tasks) => tasks,
            Err(standing) => return standing,
        };
        let before = if begun.is_none() {
            self.prerequisites(item)
        } else {
            Ok(())
        };
        match before.and_then(|()| self.worker(item, &tasks)) {
            Ok((worker, cap_usd)) => Readiness::Ready {
                worker,
                cap_usd,
                tasks,
            },
            Err(_) if begun.is_some_and(Job::is_running) => Readiness::Running,
            Err(hold) => Readiness::Waiting(hold),
        }
    }

    /// The standing of an item whose text has been dealt with, and so is not new work.
    fn finished_status(&self, item: &Item) -> Option<Readiness<'a>> {
        let state = self.history.final_state(&item.key)?;
        let job = self.history.job(&item.key);
        if job.is_some_and(|job| self.is_being_archived(job)) {
            return Some(Readiness::Done);
        }
        let open = self.history.open_run(self.now).map(|run| &run.id);
        let this_run = job
            .and_then(|job| job.end.as_ref())
            .is_some_and(|finish| Some(&finish.run) == open);
        (state == State::Completed && !item.repeats()).then_some(Readiness::Reappeared { this_run })
    }

    /// Whether the queue shows a finished job only because it has not been taken out yet, or was taken out just now.
    pub fn is_being_archived(&self, job: &Job) -> bool {
        job.archive_state != ArchiveState::Done || job.moved_at > self.queue.ledger_position
    }

    fn due_tasks(&self, job: &Job) -> Result<Vec<Task>, Readiness<'a>> {
        let idle = |standing| {
            if job.is_running() {
                Readiness::Running
            } else {
                standing
            }
        };
        let tasks = match recipe::progress(job) {
            JobProgress::Pending(tasks) if job.stopping.is_none() => tasks,
            _ => return Err(idle(Readiness::Done)),
        };
        let mut due = Vec::new();
        let mut retry = None::<Timestamp>;
        let mut asking = false;
        for task in tasks {
            match job.task_state(&task.id) {
                TaskState::Due(Some(at)) if self.now < at => {
                    retry = Some(retry.map_or(at, |known| known.min(at)))
                }
                TaskState::Due(_) => due.push(task),
                TaskState::AwaitingAnswer => asking = true,
                _ => {}
            }
        }
        match retry {
            _ if budget::exhausted_item_budget(job, &self.project.config).is_some()
                && !due.iter().all(Task::is_builtin) =>
            {
                Err(idle(Readiness::Done))
            }
            _ if !due.is_empty() => Ok(due),
            Some(at) => Err(Readiness::Waiting(WaitReason::RetryDelay(at))),
            None if asking => Err(idle(Readiness::Waiting(WaitReason::Question))),
            None => Err(Readiness::Running),
        }
    }

    fn prerequisites(&self, item: &Item) -> Result<(), WaitReason<'a>> {
        let mut hold = None;
        for (name, key) in self.queue.after(&item.key) {
            match self.final_state(key) {
                Some(State::Completed) => {}
                Some(State::Failed) => return Err(WaitReason::Blocked(name, "failed")),
                Some(State::Cancelled) => return Err(WaitReason::Blocked(name, "was cancelled")),
                Some(_) => return Err(WaitReason::Blocked(name, "did not run")),
                None => hold = hold.or(Some(WaitReason::After(name))),
            }
        }
        let earlier_text = |old: &Item| {
            let alike = old.is_design() || old.title == item.title || old.id() == item.id();
            old.source == item.source && alike && !self.queue.present.contains_key(&old.key)
        };
        let replaced = || {
            self.history
                .running()
                .any(|(job, ..)| earlier_text(&job.item))
        };
        hold.or_else(|| replaced().then_some(WaitReason::EarlierTextRunning))
            .map_or(Ok(()), Err)
    }

    /// The jobs whose branches `item` starts from. One that left no branch passes on those that it started from.
    pub fn dependencies(&self, item: &Item) -> Vec<&'a Job> {
        let mut keys: Vec<Key> = self
            .queue
            .after(&item.key)
            .iter()
            .map(|(_, key)| key.clone())
            .collect();
        let names = NameIndex::new(&[], self.history);
        let mut jobs = Vec::new();
        let mut next = 0;
        while let Some(key) = keys.get(next) {
            next += 1;
            let Some(job) = self.history.job(key) else {
                continue;
            };
            jobs.push(job);
            for name in job
                .item
                .options
                .after
                .iter()
                .filter(|_| job.branches().is_empty())
            {
                let earlier = names
                    .resolve(name)
                    .ok()
                    .filter(|key| *key != item.key && !keys.contains(key));
                keys.extend(earlier);
            }
        }
        jobs
    }

    /// How an item ended; `None` while it is queued, or queued again.
    fn final_state(&self, key: &Key) -> Option<State> {
        let state = self.history.final_state(key)?;
        let job = self.history.job(key);
        let back = self.queue.present.contains_key(key)
            && !job.is_some_and(|job| self.is_being_archived(job));
        let repeats = || {
            self.queue
                .items
                .iter()
                .any(|item| item.key == *key && item.repeats())
        };
        (!back || (state == State::Completed && !repeats())).then_some(state)
    }

    fn pause_of(&self, worker: &str) -> Option<&'a Pause> {
        let halted = || {
            self.history
                .workers
                .get(worker)
                .is_some_and(|state| state.paused_everywhere)
        };
        match self.remote_pauses {
            Some(pauses) if !halted() => pauses.get(worker),
            _ => self.history.pause_of(worker, self.now),
        }
    }

    /// The worker that can take the item now: its own, or else the first fallback that can.
    fn worker(
        &self,
        item: &'a Item,
        tasks: &[Task],
    ) -> Result<(&'a str, Option<f64>), WaitReason<'a>> {
        let config = &self.project.config;
        let own = self
            .project
            .worker_of(item)
            .and_then(|name| config.workers.get_key_value(name));
        let own = own.ok_or(WaitReason::NoWorker)?;
        if self.history.paused {
            return Err(WaitReason::QueuePaused);
        }
        if !tasks.is_empty() && tasks.iter().all(Task::is_builtin) {
            return Ok((own.0, None));
        }
        if let Some(opens) = config
            .hours
            .and_then(|hours| hours.next_opening(self.now, &self.project.zone))
        {
            return Err(WaitReason::OutsideHours(opens));
        }
        let fallback = |(_, worker): &(_, &crate::model::config::Worker)| {
            config.workers.get_key_value(worker.fallback.as_ref()?)
        };
        let mut soonest: Option<WaitReason> = None;
        for (name, worker) in std::iter::successors(Some(own), fallback).take(config.workers.len())
        {
            let allowance = || {
                budget::decide(
                    (name, worker),
                    item,
                    config,
                    self.history,
                    self.reserved_usd,
                    self.now,
                )
            };
            let hold = match self.pause_of(name).ok_or_else(allowance) {
                Ok(pause) => WaitReason::WorkerPaused(name, pause),
                Err(BudgetDecision::Granted(cap)) => return Ok((name, cap)),
                Err(BudgetDecision::Reserved) => return Err(WaitReason::BudgetReserved),
                // A fallback covers an outage. It is no way around a budget.
                Err(BudgetDecision::Spent(words)) => {
                    return Err(soonest.unwrap_or(WaitReason::BudgetSpent(words)));
                }
            };
            let end = |hold: &WaitReason| hold.until().unwrap_or(Timestamp::MAX);
            soonest = soonest
                .filter(|known| end(known) <= end(&hold))
                .or(Some(hold));
        }
        Err(soonest.unwrap_or(WaitReason::NoWorker))
    }
}
