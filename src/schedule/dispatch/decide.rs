//! Decides what one item does with a free slot.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Action, TaskStart};
use crate::base::time;
use crate::model::config::Workspace;
use crate::model::history::Job;
use crate::model::stored::Item;
use crate::recipe::Task;
use crate::schedule::probe::{Turn, WorkerSlots};
use crate::schedule::remote::RecallState;
use crate::schedule::slots::{Location, Slots};
use crate::schedule::{Readiness, ScheduleContext, WaitReason, budget, earliest};

/// Other machines get this long to take a task before a free local slot does.
const REMOTE_HEAD_START: Duration = Duration::from_millis(500);

/// What becomes of an item that is offered a slot.
#[derive(Debug, PartialEq)]
pub enum SlotDecision<'a> {
    Act(Action),
    /// Offer it a slot again in the next pass, and make a pass at `until`.
    Skip {
        until: Option<Timestamp>,
    },
    /// Skip it until another machine can take it. `missing_worker` is set if none has its worker.
    AwaitMachine {
        missing_worker: Option<&'a str>,
    },
    /// Offer it no slot before `until`, unless a ledger event may have unblocked it.
    Park {
        until: Option<Timestamp>,
    },
    /// Offer it the slot again once all other items have passed it up, in the order of these turns.
    Defer(Turn),
    /// It will not need a slot again.
    Remove,
}

const SKIP: SlotDecision = SlotDecision::Skip { until: None };

/// The terms on which a slot is offered.
#[derive(Clone, Copy)]
pub struct Terms {
    pub location: Location,
    /// All other items have passed it up.
    pub is_left_over: bool,
    /// Whether the runner stays to probe a pause that is not expected to end by itself.
    pub awaits_probes: bool,
}

/// Decides what `item` does with a free slot.
pub fn decide<'a>(
    context: ScheduleContext<'a>,
    slots: &'a Slots,
    item: &'a Arc<Item>,
    terms: Terms,
) -> SlotDecision<'a> {
    let offer = Offer {
        context,
        slots,
        item,
        job: context.history.unfinished(&item.key),
        terms,
    };
    if !offer.can_call_worker() && offer.job.is_none() {
        return SKIP;
    }

    match offer.recall() {
        Some(Recall::Now(action)) => SlotDecision::Act(action),
        Some(Recall::After(head_start_ends)) => match offer.start_or_wait() {
            SlotDecision::Skip { until } => SlotDecision::Skip {
                until: earliest(until, head_start_ends),
            },
            decision => decision,
        },
        None => offer.start_or_wait(),
    }
}

/// A free slot, offered to an item.
struct Offer<'a> {
    context: ScheduleContext<'a>,
    slots: &'a Slots,
    item: &'a Arc<Item>,
    /// The item's unfinished job.
    job: Option<&'a Job>,
    terms: Terms,
}

/// When a task that waits for another machine can be taken back.
enum Recall {
    Now(Action),
    After(Timestamp),
}

impl<'a> Offer<'a> {
    /// With `-j 0`, the local slot is only for built-in steps.
    fn can_call_worker(&self) -> bool {
        self.terms.location == Location::Remote || self.context.project.config.concurrency > 0
    }

    /// Looks for a task of the item that waits for another machine and could have this slot.
    fn recall(&self) -> Option<Recall> {
        let key = &self.item.key;
        let remote = self.slots.remote.as_ref()?;
        if self.terms.location != Location::Local
            || !self.can_call_worker()
            || self.slots.remote_waiting_count(key) == 0
        {
            return None;
        }
        let Readiness::Ready { tasks, worker, .. } = self.context.readiness(self.item) else {
            return None;
        };

        tasks.into_iter().find_map(|task| {
            if self.turn(worker, Some(&task)) != Turn::Now {
                return None;
            }
            let RecallState::Possible { waited } = remote.find_waiting(key, &task.id)?.recall
            else {
                return None;
            };
            Some(if waited < REMOTE_HEAD_START {
                Recall::After(time::saturating_add(self.context.now, REMOTE_HEAD_START))
            } else {
                Recall::Now(Action::Recall {
                    key: key.clone(),
                    task: task.id,
                })
            })
        })
    }

    fn start_or_wait(&self) -> SlotDecision<'a> {
        let history = self.context.history;
        let context = self
            .slots
            .context_at(self.terms.location, self.context)
            .with_reserved_usd(self.slots.unrecorded_usd(history));

        match context.readiness(self.item) {
            Readiness::Ready {
                worker,
                cap_usd,
                tasks,
            } => self.start(worker, cap_usd, tasks),
            Readiness::Waiting(reason) if self.is_transient(&reason) => SlotDecision::Skip {
                until: self.wake_time(&reason),
            },
            Readiness::Waiting(reason) => SlotDecision::Park {
                until: self.wake_time(&reason),
            },
            Readiness::Done | Readiness::Reappeared { .. }
                if history.final_state(&self.item.key).is_some() =>
            {
                SlotDecision::Remove
            }
            _ => SKIP,
        }
    }

    fn wake_time(&self, reason: &WaitReason) -> Option<Timestamp> {
        if self.terms.awaits_probes {
            reason.next_try()
        } else {
            reason.until()
        }
    }

    /// Whether a wait can end without a ledger event about the item, or hold at one location only.
    /// Such an item cannot be parked.
    fn is_transient(&self, reason: &WaitReason) -> bool {
        match reason {
            WaitReason::EarlierTextRunning
            | WaitReason::BudgetReserved
            | WaitReason::BudgetSpent(_) => true,
            WaitReason::WorkerPaused(..) => self.slots.remote.is_some(),
            _ => false,
        }
    }

    /// Takes the next step for an item that is ready.
    fn start(&self, worker: &'a str, cap_usd: Option<f64>, due: Vec<Task>) -> SlotDecision<'a> {
        let Some(job) = self.job.filter(|job| job.setup.is_some()) else {
            if !self.can_call_worker() {
                return SKIP;
            }
            let refusal = self.refuse_remote_slot(worker);
            let refusal = refusal.or_else(|| self.await_turn(self.turn(worker, None)));
            return refusal.unwrap_or_else(|| {
                SlotDecision::Act(Action::OpenJob {
                    item: Arc::clone(self.item),
                    location: self.terms.location,
                })
            });
        };

        let tasks = due.into_iter().filter(|task| self.can_take(task));
        let with_turns = tasks.map(|task| (self.turn(worker, Some(&task)), task));
        let Some((turn, task)) = with_turns.min_by_key(|(turn, _)| *turn) else {
            return SKIP;
        };
        if let Some(refusal) = self.refuse_remote_slot(worker).or(self.await_turn(turn)) {
            return refusal;
        }
        if self.is_at_concurrency_limit(job) {
            return SKIP;
        }
        if self.context.history.open_run(self.context.now).is_none() {
            return SlotDecision::Act(Action::OpenRun);
        }

        let config = &self.context.project.config;
        let share = budget::slot_share(config, self.slots.total(config));
        SlotDecision::Act(Action::Start(TaskStart {
            key: self.item.key.clone(),
            task,
            location: self.terms.location,
            worker: worker.to_owned(),
            cap_usd: cap_usd.map(|cap| cap.min(share)),
            workspace: self.needs_worktree(job).then_some(Workspace::Worktree),
        }))
    }

    fn turn(&self, worker: &str, task: Option<&Task>) -> Turn {
        if task.is_some_and(Task::is_builtin) {
            return Turn::Now;
        }
        let slots = WorkerSlots {
            history: self.context.history,
            slots: self.slots,
            worker,
            location: self.terms.location,
        };
        slots.turn(&self.item.key, task.map(|task| task.id.as_str()))
    }

    /// If it is not the item's turn, returns what it does instead.
    fn await_turn(&self, turn: Turn) -> Option<SlotDecision<'a>> {
        match turn {
            Turn::NotNow => Some(SKIP),
            Turn::AfterOthers { .. } if !self.terms.is_left_over => Some(SlotDecision::Defer(turn)),
            _ => None,
        }
    }

    fn can_take(&self, task: &Task) -> bool {
        // Built-in steps and updates work on the user's own repository.
        let suits_slot = if task.is_builtin() || task.is_update() {
            self.terms.location == Location::Local
        } else {
            self.can_call_worker()
        };
        suits_slot && !self.slots.has_task(&self.item.key, &task.id)
    }

    fn is_at_concurrency_limit(&self, job: &Job) -> bool {
        let limit = job.setup.as_ref().and_then(|setup| setup.plan.concurrency);
        limit.is_some_and(|limit| self.slots.active_count(job) >= limit as usize)
    }

    /// If the slot is remote and the item cannot have it, returns what it does instead.
    fn refuse_remote_slot(&self, worker: &'a str) -> Option<SlotDecision<'a>> {
        let remote = self
            .slots
            .remote
            .as_ref()
            .filter(|_| self.terms.location == Location::Remote)?;
        let has_local_slots = self.context.project.config.concurrency > 0;

        if !remote.has_free(worker) {
            let missing_worker = remote.lacks_worker(worker).then_some(worker);
            return Some(if has_local_slots {
                SKIP
            } else {
                SlotDecision::AwaitMachine { missing_worker }
            });
        }

        let can_run_locally = has_local_slots
            && self
                .context
                .history
                .pause_of(worker, self.context.now)
                .is_none();
        (can_run_locally && self.must_run_locally(worker)).then_some(SKIP)
    }

    /// Whether the job relies on what no other machine has: the environment for notebooks, or
    /// edits that were made in place.
    fn must_run_locally(&self, worker: &str) -> bool {
        let Some(job) = self.job else {
            return false;
        };
        if job
            .setup
            .as_ref()
            .is_some_and(|setup| setup.plan.analysis.is_some())
        {
            return true;
        }

        let worker = self.context.project.config.workers.get(worker);
        // Only an attempt on this machine can leave a conflict in its dependencies to an update.
        let may_update =
            job.may_update_dependencies || worker.is_some_and(|worker| worker.rehearse);
        if may_update && self.context.dependencies(self.item).len() > 1 {
            return true;
        }

        let works_in_place = worker.is_some_and(|worker| worker.workspace() == Workspace::InPlace);
        works_in_place && self.slots.in_git && self.began_in_place(job)
    }

    fn began_in_place(&self, job: &Job) -> bool {
        let key = &job.item.key;
        let first_call = job
            .attempts()
            .filter(|attempt| !attempt.start.builtin_step)
            .min_by_key(|attempt| attempt.started);

        match first_call {
            Some(attempt) => attempt.start.remote.is_none() && attempt.start.worktree.is_none(),
            None => self.slots.local_count(key) > 0 && self.slots.remote_waiting_count(key) == 0,
        }
    }

    /// Whether the attempt must work on a branch, whatever its worker's setting.
    ///
    /// Remote work always does. Work that builds on such a branch must go on there.
    fn needs_worktree(&self, job: &Job) -> bool {
        if self.slots.remote.is_none() {
            return false;
        }

        self.terms.location == Location::Remote
            || has_remote_branch(job)
            || self.slots.remote_waiting_count(&self.item.key) > 0
            || self
                .context
                .dependencies(self.item)
                .into_iter()
                .any(|earlier| {
                    has_remote_branch(earlier) && !earlier.undecided_branches().is_empty()
                })
    }
}

fn has_remote_branch(job: &Job) -> bool {
    job.attempts()
        .any(|attempt| attempt.start.remote.is_some() && attempt.start.worktree.is_some())
}
