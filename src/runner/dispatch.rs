//! Fills free slots, in the queue's order. Nothing is promised here: a supervisor's claim decides who runs what.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Runner;
use crate::base::error::Result;
use crate::model::assignment::{SupervisorReply, TaskAction};
use crate::model::stored::{Event, Item, Outcome, State};
use crate::project::assign;
use crate::recipe::{self, Plan};
use crate::schedule::{Readiness, ScheduleContext, WaitReason, start_events};

/// The wait after a supervisor came back with nothing done and nothing new to explain it.
const REST: Duration = Duration::from_millis(250);
const TROUBLED_REST: Duration = Duration::from_secs(5);

/// What became of an item when it was offered a slot.
enum Turn {
    /// Something was done; it may want more.
    Again,
    Pass,
    /// It is held until this time, if any, or until the ledger has news for it.
    Aside(Option<Timestamp>),
    /// It will not need a slot in this queue.
    Over,
    /// Nothing can start at present.
    Halt,
}

/// Where an attempt would run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Seat {
    Here,
    /// On whichever machine of the cluster takes it.
    Afar,
}

impl Runner {
    pub(super) fn dispatch(&mut self, now: Timestamp) -> Result<()> {
        if self.rest_until.is_some_and(|until| Instant::now() < until) {
            return Ok(());
        }
        self.rest_until = None;
        // What this very step has finished may free an item that comes before the next in line.
        self.ledger
            .new_records()
            .iter()
            .for_each(|record| self.lineup.notice(&record.event));
        let queue = Arc::clone(&self.lookout.queue);
        let due = self.lineup.call_due(now);
        self.set_alarm(due);
        for seat in [Seat::Here, Seat::Afar] {
            let mut next = 0;
            while let Some(place) = self
                .lineup
                .first_from(next)
                .filter(|_| self.has_free_slot(seat))
            {
                let item = &queue.items[place];
                match self.offer(item, seat, now)? {
                    Turn::Again => next = place,
                    Turn::Pass => next = place + 1,
                    Turn::Aside(until) => {
                        let earlier = queue.after(&item.key).iter().map(|(_, key)| key);
                        self.lineup
                            .set_aside(place, until, earlier.chain([&item.key]));
                    }
                    Turn::Over => self.lineup.remove(place),
                    Turn::Halt => return Ok(()),
                }
            }
        }
        self.set_trouble(None);
        Ok(())
    }

    /// A dead runner's attempts take up slots too. With `-j 0` there is still one, for chores.
    fn has_free_slot(&self, seat: Seat) -> bool {
        if seat == Seat::Afar {
            return self.looks_afar();
        }
        let here = self
            .ledger
            .history()
            .running()
            .filter(|(_, _, attempt)| attempt.start.remote.is_none());
        let inherited = here.filter(|(_, _, attempt)| {
            self.owns(attempt) && !self.pool.has(attempt.start.supervisor.pid)
        });
        self.pool.busy() + inherited.count() + self.afar.kept_slots()
            < self.project.config.concurrency.max(1)
    }

    fn offer(&mut self, item: &Arc<Item>, seat: Seat, now: Timestamp) -> Result<Turn> {
        let slots = self.project.config.concurrency;
        let is_here = seat == Seat::Here;
        if is_here && slots == 0 && self.ledger.history().unfinished(&item.key).is_none() {
            return Ok(Turn::Pass);
        }
        if is_here && slots > 0 && self.recall(item, now) {
            return Ok(Turn::Again);
        }
        let history = self.ledger.history();
        let queue = &*self.lookout.queue;
        let unrecorded = self.pool.errands().filter(|errand| {
            let job = history.job(&errand.key);
            errand.cap_usd.is_some()
                && job.is_none_or(|job| job.running().all(|(task, _)| *task != errand.task))
        });
        let promised_usd =
            unrecorded.filter_map(|errand| errand.cap_usd).sum::<f64>() + self.afar.promised_usd();
        let afar = (!is_here).then(|| self.afar.pauses());
        let situation = ScheduleContext {
            reserved_usd: promised_usd,
            remote_pauses: afar,
            ..ScheduleContext::new(&self.project, history, queue, now)
        };
        let (worker, cap_usd, mut tasks) = match situation.readiness(item) {
            Readiness::Ready {
                worker,
                cap_usd,
                tasks,
            } => (worker.to_owned(), cap_usd, tasks),
            Readiness::Waiting(hold) => {
                // These can end with any attempt, or for another seat, or with no word in the ledger.
                let fickle = match hold {
                    WaitReason::EarlierTextRunning
                    | WaitReason::BudgetReserved
                    | WaitReason::BudgetSpent(_) => true,
                    WaitReason::WorkerPaused(..) => self.project.config.cluster.is_some(),
                    _ => false,
                };
                let until = hold.until();
                self.set_alarm(until);
                return Ok(if fickle {
                    Turn::Pass
                } else {
                    Turn::Aside(until)
                });
            }
            Readiness::Done | Readiness::Reappeared { .. }
                if history.final_state(&item.key).is_some() =>
            {
                return Ok(Turn::Over);
            }
            _ => return Ok(Turn::Pass),
        };
        // Chores work on the person's own repository, so they stay.
        let is_open = !tasks.is_empty();
        let calls = !is_here || slots > 0;
        tasks.retain(|task| if task.is_builtin() { is_here } else { calls } && !self.afar.has(&item.key, &task.id));
        if !(if is_open { !tasks.is_empty() } else { calls })
            || (!is_here && !self.admits_afar(item, &worker, now))
        {
            return Ok(Turn::Pass);
        }
        // The budget is shared among all slots, wherever they are.
        let share = self.project.config.budget_usd / (slots + self.afar.slots()).max(1) as f64;
        let cap_usd = cap_usd.map(|cap| cap.min(share.max(0.01)));
        let project = self.project_for(item, seat);
        let history = self.ledger.history();
        let queue = &*self.lookout.queue;
        if let Some(shortage) = self.disk_shortage() {
            self.set_trouble(Some(shortage));
            return Ok(Turn::Halt);
        }
        let Some(job) = history
            .unfinished(&item.key)
            .filter(|job| job.setup.is_some())
        else {
            return self.open(item, seat, now).map(|()| Turn::Again);
        };
        let sent = || self.pool.errands().filter(|errand| errand.key == item.key);
        let limit = job
            .setup
            .as_ref()
            .and_then(|place| place.plan.concurrency)
            .map_or(usize::MAX, |limit| limit as usize);
        let elsewhere = job
            .running()
            .filter(|(task, _)| sent().all(|errand| errand.task != **task))
            .count();
        let elsewhere = elsewhere + self.afar.waiting_for(&item.key);
        let task = tasks
            .iter()
            .find(|task| sent().all(|errand| errand.task != task.id));
        let Some(task) = task.filter(|_| sent().count() + elsewhere < limit) else {
            return Ok(Turn::Pass);
        };
        if history.open_run(now).is_none() {
            // Work that is carried over must be charged to a run whose budget is still looked at.
            let project = &*self.project;
            return self
                .ledger
                .transact(|history| Ok(start_events::open_run(project, history, now).1))
                .map(|()| Turn::Again);
        }
        let situation = ScheduleContext::new(&project, history, queue, now);
        let Some(assignment) =
            assign::assignment(situation, job, task, &worker, cap_usd, self.repo.is_some())
        else {
            // Its file cannot be read just now. The next look says why, or finds it again.
            self.lookout.recheck();
            self.set_alarm(Some(crate::base::time::saturating_add(now, REST)));
            return Ok(Turn::Pass);
        };
        if !is_here && matches!(assignment.action, TaskAction::CallWorker(_)) {
            let sent = self.send_afar(task, assignment)?;
            // Either the ledger has news, or another runner's ticket shows at the next look.
            self.set_alarm((!sent).then(|| crate::base::time::saturating_add(now, REST)));
            return Ok(if sent { Turn::Again } else { Turn::Halt });
        }
        match self.pool.assign(&assignment, &self.wakes) {
            Ok(()) => Ok(Turn::Again),
            Err(error) => {
                self.rest_until = Some(Instant::now() + TROUBLED_REST);
                self.set_trouble(Some(format!("cannot start a supervisor: {error}")));
                Ok(Turn::Halt)
            }
        }
    }

    fn open(&mut self, item: &Arc<Item>, seat: Seat, now: Timestamp) -> Result<()> {
        let project = &*self.project;
        let queue = &*self.lookout.queue;
        let repo = self.repo.as_ref();
        let plan = recipe::plan(project, item);
        let afar = (seat == Seat::Afar).then(|| self.afar.pauses());
        self.ledger.transact(|history| {
            let situation = ScheduleContext {
                remote_pauses: afar,
                ..ScheduleContext::new(project, history, queue, now)
            };
            let unopened = history
                .unfinished(&item.key)
                .is_none_or(|job| job.setup.is_none());
            if !unopened || !matches!(situation.readiness(item), Readiness::Ready { .. }) {
                return Ok(Vec::new());
            }
            let (plan, fault) = plan.map_or_else(
                |error| (Plan::default(), Some(error.to_string())),
                |plan| (plan, None),
            );
            let mut events = start_events::open_job(
                project,
                history,
                repo,
                item,
                plan.without_done_files(project, history, item),
                now,
            );
            events.extend(fault.map(|cause| Event::Finished {
                key: item.key.clone(),
                outcome: Outcome::new(State::Failed, cause),
            }));
            Ok(events)
        })
    }

    fn disk_shortage(&self) -> Option<String> {
        let root = &self.project.root;
        let floor = self.project.config.disk.min_free_mb;
        let free = fs2::available_space(root).ok()? >> 20;
        (free < floor)
            .then(|| format!("the disk has only {free} MB free, and `disk.min_free_mb` is {floor}; free some space"))
    }

    /// `reply` is `None` if the supervisor has gone.
    pub(super) fn hear_from(&mut self, pid: u32, reply: Option<SupervisorReply>) {
        if let Some(SupervisorReply::WaitingForDisk(cause)) = &reply {
            return tracing::error!("a result is held until it can be written: {cause}");
        }
        let errand = if reply.is_some() {
            self.pool.free(pid)
        } else {
            self.pool.bury(pid)
        };
        match reply {
            Some(SupervisorReply::Ended | SupervisorReply::WaitingForDisk(_)) => {}
            Some(SupervisorReply::NotStarted(cause)) => {
                self.rest_until = Some(Instant::now() + TROUBLED_REST);
                self.set_trouble(Some(cause));
            }
            Some(SupervisorReply::Stale) | None => {
                self.tended.probed = None;
                let _ = self.ledger.catch_up();
                if errand.is_some_and(|errand| errand.seen == self.ledger.history().position) {
                    self.rest_until = self.rest_until.max(Some(Instant::now() + REST));
                }
            }
        }
    }
}
