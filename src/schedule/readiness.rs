//! Whether an item can start now, and if not, why. The runner and every report ask here, so they cannot disagree.

use jiff::Timestamp;

use super::budget::{self, Allowance};
use super::names::Names;
use super::queue::Queue;
use crate::base::time;
use crate::model::history::{Filing, History, Job, Pause, TaskState};
use crate::model::project::Project;
use crate::model::stored::{Item, Key, Origin, State};
use crate::recipe::{self, Progress, Task};

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub project: &'a Project,
    pub history: &'a History,
    pub queue: &'a Queue,
    pub now: Timestamp,
    /// Budget set aside for attempts that the ledger does not show yet.
    pub promised_usd: f64,
    /// Set to ask on behalf of the other machines: their pauses, by worker, then count in place of this one's.
    pub afar: Option<&'a std::collections::BTreeMap<String, Pause>>,
}

#[derive(Debug)]
pub enum Standing<'a> {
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
    Returned {
        this_run: bool,
    },
    Held(Hold<'a>),
}

#[derive(Clone, Debug)]
pub enum Hold<'a> {
    Settling(Timestamp),
    RetryDelay(Timestamp),
    Question,
    /// The named item has not completed yet.
    After(&'a str),
    /// The named item will not complete without a person. The text says what became of it.
    Blocked(&'a str, &'static str),
    /// An earlier text of the same item is still running.
    Predecessor,
    Paused,
    Worker(&'a str, &'a Pause),
    NoWorker,
    Hours(Timestamp),
    BudgetPromised,
    BudgetSpent(String),
}

impl Hold<'_> {
    /// When it ends by itself.
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Settling(until) | Self::RetryDelay(until) | Self::Hours(until) => Some(*until),
            Self::Worker(_, pause) => pause.until,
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
        let at = |moment: &Timestamp| time::local(*moment, now, &project.zone);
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
            Self::Predecessor => "its earlier text is still running".to_owned(),
            Self::Paused => "the queue is paused".to_owned(),
            Self::Worker(
                name,
                Pause {
                    until: Some(until), ..
                },
            ) => {
                format!("worker {name} is paused until {}", at(until))
            }
            Self::Worker(name, _) => format!("worker {name} is paused until you resume it"),
            Self::NoWorker => "no worker is configured".to_owned(),
            Self::Hours(until) => format!("outside the working hours; they begin at {}", at(until)),
            Self::BudgetPromised => {
                "the rest of the budget is set aside for running attempts".to_owned()
            }
            Self::BudgetSpent(words) => words.clone(),
        }
    }
}

impl<'a> Situation<'a> {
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
            promised_usd: 0.0,
            afar: None,
        }
    }

    pub fn standing(&self, item: &'a Item) -> Standing<'a> {
        if let Some(standing) = self.spent(item) {
            return standing;
        }
        let job = self.history.unfinished(&item.key);
        let settles = self
            .queue
            .present
            .get(&item.key)
            .and_then(|sighting| sighting.settles);
        let begun = job.filter(|job| job.place.is_some());
        if let Some(until) = settles.filter(|until| self.now < *until && job.is_none()) {
            return Standing::Held(Hold::Settling(until));
        }
        if let (
            Origin::Design {
                closed: Some(status),
                ..
            },
            None,
        ) = (&item.origin, begun)
        {
            return Standing::Closed(status);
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
            Ok((worker, cap_usd)) => Standing::Ready {
                worker,
                cap_usd,
                tasks,
            },
            Err(_) if begun.is_some_and(Job::is_running) => Standing::Running,
            Err(hold) => Standing::Held(hold),
        }
    }

    /// The standing of an item whose text has been dealt with, and so is not new work.
    fn spent(&self, item: &Item) -> Option<Standing<'a>> {
        let state = self.history.final_state(&item.key)?;
        let job = self.history.job(&item.key);
        if job.is_some_and(|job| self.is_leaving(job)) {
            return Some(Standing::Done);
        }
        let open = self.history.open_run(self.now).map(|run| &run.id);
        let this_run = job
            .and_then(|job| job.finish.as_ref())
            .is_some_and(|finish| Some(&finish.run) == open);
        (state == State::Completed && !item.repeats()).then_some(Standing::Returned { this_run })
    }

    /// Whether the queue shows a finished job only because it has not been taken out yet, or was taken out just now.
    pub fn is_leaving(&self, job: &Job) -> bool {
        job.filing != Filing::Done || job.moved_at > self.queue.seen
    }

    fn due_tasks(&self, job: &Job) -> Result<Vec<Task>, Standing<'a>> {
        let idle = |standing| {
            if job.is_running() {
                Standing::Running
            } else {
                standing
            }
        };
        let tasks = match recipe::progress(job) {
            Progress::Tasks(tasks) if job.stopping.is_none() => tasks,
            _ => return Err(idle(Standing::Done)),
        };
        let (mut due, mut retry, mut asking) = (Vec::new(), None::<Timestamp>, false);
        for task in tasks {
            match job.task_state(&task.id) {
                TaskState::Due(Some(at)) if self.now < at => {
                    retry = Some(retry.map_or(at, |known| known.min(at)))
                }
                TaskState::Due(_) => due.push(task),
                TaskState::Asking => asking = true,
                _ => {}
            }
        }
        match retry {
            _ if budget::exhausted(job, &self.project.config).is_some()
                && !due.iter().all(Task::is_chore) =>
            {
                Err(idle(Standing::Done))
            }
            _ if !due.is_empty() => Ok(due),
            Some(at) => Err(Standing::Held(Hold::RetryDelay(at))),
            None if asking => Err(idle(Standing::Held(Hold::Question))),
            None => Err(Standing::Running),
        }
    }

    fn prerequisites(&self, item: &Item) -> Result<(), Hold<'a>> {
        let mut hold = None;
        for (name, key) in self.queue.after(&item.key) {
            match self.fate(key) {
                Some(State::Completed) => {}
                Some(State::Failed) => return Err(Hold::Blocked(name, "failed")),
                Some(State::Cancelled) => return Err(Hold::Blocked(name, "was cancelled")),
                Some(_) => return Err(Hold::Blocked(name, "did not run")),
                None => hold = hold.or(Some(Hold::After(name))),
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
        hold.or_else(|| replaced().then_some(Hold::Predecessor))
            .map_or(Ok(()), Err)
    }

    /// The jobs whose branches `item` starts from. One that left no branch passes on those that it started from.
    pub fn forerunners(&self, item: &Item) -> Vec<&'a Job> {
        let mut keys: Vec<Key> = self
            .queue
            .after(&item.key)
            .iter()
            .map(|(_, key)| key.clone())
            .collect();
        let (names, mut jobs, mut next) = (Names::new(&[], self.history), Vec::new(), 0);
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
    fn fate(&self, key: &Key) -> Option<State> {
        let state = self.history.final_state(key)?;
        let job = self.history.job(key);
        let back =
            self.queue.present.contains_key(key) && !job.is_some_and(|job| self.is_leaving(job));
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
                .is_some_and(|state| state.halted)
        };
        match self.afar {
            Some(pauses) if !halted() => pauses.get(worker),
            _ => self.history.pause_of(worker, self.now),
        }
    }

    /// The worker that can take the item now: its own, or else the first fallback that can.
    fn worker(&self, item: &'a Item, tasks: &[Task]) -> Result<(&'a str, Option<f64>), Hold<'a>> {
        let config = &self.project.config;
        let own = self
            .project
            .worker_of(item)
            .and_then(|name| config.workers.get_key_value(name));
        let own = own.ok_or(Hold::NoWorker)?;
        if self.history.paused {
            return Err(Hold::Paused);
        }
        if !tasks.is_empty() && tasks.iter().all(Task::is_chore) {
            return Ok((own.0, None));
        }
        if let Some(opens) = config
            .hours
            .and_then(|hours| hours.opens(self.now, &self.project.zone))
        {
            return Err(Hold::Hours(opens));
        }
        let fallback = |(_, worker): &(_, &crate::model::config::Worker)| {
            config.workers.get_key_value(worker.fallback.as_ref()?)
        };
        let mut soonest: Option<Hold> = None;
        for (name, worker) in std::iter::successors(Some(own), fallback).take(config.workers.len())
        {
            let allowance = || {
                budget::allowance(
                    (name, worker),
                    item,
                    config,
                    self.history,
                    self.promised_usd,
                    self.now,
                )
            };
            let hold = match self.pause_of(name).ok_or_else(allowance) {
                Ok(pause) => Hold::Worker(name, pause),
                Err(Allowance::Granted(cap)) => return Ok((name, cap)),
                Err(Allowance::Promised) => return Err(Hold::BudgetPromised),
                // A fallback covers an outage. It is no way around a budget.
                Err(Allowance::Spent(words)) => {
                    return Err(soonest.unwrap_or(Hold::BudgetSpent(words)));
                }
            };
            let end = |hold: &Hold| hold.until().unwrap_or(Timestamp::MAX);
            soonest = soonest
                .filter(|known| end(known) <= end(&hold))
                .or(Some(hold));
        }
        Err(soonest.unwrap_or(Hold::NoWorker))
    }
}
