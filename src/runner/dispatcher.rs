//! Carries out the actions that `schedule::dispatch` decides on.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::executors::Executors;
use super::peers::Peers;
use super::project_state::ProjectState;
use super::timers::Timers;
use super::{POLL_INTERVAL, disk_space};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::base::time;
use crate::executor::SubmitError;
use crate::model::assignment::{Assignment, TaskAction};
use crate::model::stored::{Event, Item, Outage, Outcome, PausedUntil, Plan, State};
use crate::project;
use crate::project::assign::{self, AssignError, NextAttempt};
use crate::recipe;
use crate::schedule::dispatch::{Action, DispatchPass, TaskStart};
use crate::schedule::ready_queue::ReadyQueue;
use crate::schedule::slots::{Location, Slots};
use crate::schedule::{Queue, Readiness, ScheduleContext, Scope, start_events};

/// The wait after an assignment came to nothing for no reason that the ledger shows.
const BACKOFF: Duration = Duration::from_millis(250);
/// The wait after a supervisor could not be started, or could not record its start.
const ERROR_BACKOFF: Duration = Duration::from_secs(5);

/// How a call of [`Dispatcher::dispatch`] ended.
pub enum DispatchEnd {
    /// Everything that can start has started.
    Complete,
    /// It was put off for a moment.
    Deferred,
    /// Nothing can start, for this reason.
    Blocked(String),
}

/// What to do after an action.
enum Next {
    Continue,
    SkipItem,
    End(DispatchEnd),
}

/// Fills a runner's free slots.
pub struct Dispatcher {
    clock: Arc<dyn Clock>,
    scope: Scope,
    /// Whether the runner stays to probe a pause that is not expected to end by itself.
    awaits_probes: bool,
    ready: ReadyQueue,
    /// Nothing starts before this.
    backoff_until: Option<Instant>,
    /// The workers that the user has been told no machine has.
    reported_missing: BTreeSet<String>,
    /// Whether a job has been opened since the runner started or its queue was last empty.
    is_mid_batch: bool,
}

impl Dispatcher {
    pub fn new(scope: Scope, awaits_probes: bool, clock: Arc<dyn Clock>) -> Self {
        Self {
            clock,
            scope,
            awaits_probes,
            ready: ReadyQueue::default(),
            backoff_until: None,
            reported_missing: BTreeSet::new(),
            is_mid_batch: false,
        }
    }

    pub fn set_queue(&mut self, queue: &Queue) {
        self.ready = ReadyQueue::new(queue, &self.scope);
        self.is_mid_batch &= !queue.items.is_empty();
    }

    pub fn on_event(&mut self, event: &Event) {
        self.ready.on_event(event);
    }

    /// Makes the next dispatch consider the waiting items too.
    pub fn unpark_all(&mut self) {
        self.ready.unpark_all();
    }

    /// When a dispatch that was put off can go on.
    pub fn backoff_until(&self) -> Option<Instant> {
        self.backoff_until
    }

    /// Starts nothing for a moment, so that a failing assignment is not repeated in a tight loop.
    pub fn back_off(&mut self) {
        self.backoff_until = self.backoff_until.max(Some(self.clock.instant() + BACKOFF));
    }

    /// Starts nothing for a while, after an error that is likely to last.
    pub fn back_off_after_error(&mut self) {
        self.backoff_until = Some(self.clock.instant() + ERROR_BACKOFF);
    }

    /// Starts all that can start, and sets `timers` for what must wait.
    pub fn dispatch(
        &mut self,
        state: &mut ProjectState,
        executors: &mut Executors,
        peers: &Peers,
        timers: &mut Timers,
        now: Timestamp,
    ) -> Result<DispatchEnd> {
        if self
            .backoff_until
            .is_some_and(|until| self.clock.instant() < until)
        {
            return Ok(DispatchEnd::Deferred);
        }
        self.backoff_until = None;

        // A job that this very step has finished may unblock an item ahead of the next in line.
        for record in state.ledger().new_records() {
            self.ready.on_event(&record.event);
        }

        let mut pass = DispatchPass::new(&mut self.ready, now).awaiting_probes(self.awaits_probes);
        let mut slots = executors.slots(state, peers);
        let end = loop {
            let Some(action) = pass.next_action(&mut self.ready, state.context(now), &slots) else {
                break DispatchEnd::Complete;
            };
            match self.carry_out(action, state, executors, &slots, timers, now)? {
                Next::Continue => slots = executors.slots(state, peers),
                Next::SkipItem => pass.skip_item(),
                Next::End(end) => break end,
            }
        };

        if let Some(moment) = pass.wake_at() {
            timers.wake_at(moment);
        }
        if let Some(remote) = &slots.remote {
            // Nothing wakes this runner if the other one dies and leaves its task behind.
            if remote.waits_with_peer(&self.scope) {
                timers.wake_at(time::saturating_add(now, POLL_INTERVAL));
            }
            self.reported_missing
                .retain(|worker| !remote.has_free(worker));
            self.report_missing_workers(pass.missing_workers());
        }
        Ok(end)
    }

    fn carry_out(
        &mut self,
        action: Action,
        state: &mut ProjectState,
        executors: &mut Executors,
        slots: &Slots,
        timers: &mut Timers,
        now: Timestamp,
    ) -> Result<Next> {
        if !matches!(action, Action::Recall { .. })
            && let Some(problem) = disk_problem(state, now)
        {
            return Ok(Next::End(DispatchEnd::Blocked(problem)));
        }

        match action {
            Action::OpenJob { item, location } => {
                // A batch stays in one run, however large, so that one summary reports it.
                if !self.is_mid_batch {
                    state.transact(now, |context, _| {
                        Vec::from_iter(start_events::full_run_continued(context, Path::exists))
                    })?;
                }
                self.is_mid_batch = true;
                open_job(state, slots, &item, location, now)?;
            }
            Action::OpenRun => {
                state.transact(now, |context, _| {
                    Vec::from_iter(start_events::run_opened(context, Path::exists))
                })?;
            }
            Action::Recall { key, task } => executors.at(Location::Remote).recall(&key, &task),
            Action::Start(start) => return self.start_task(&start, state, executors, timers, now),
        }
        Ok(Next::Continue)
    }

    fn start_task(
        &mut self,
        start: &TaskStart,
        state: &mut ProjectState,
        executors: &mut Executors,
        timers: &mut Timers,
        now: Timestamp,
    ) -> Result<Next> {
        let retry_at = time::saturating_add(now, BACKOFF);
        let assignment = match make_assignment(start, state, now) {
            Ok(assignment) => assignment,
            Err(AssignError::Stale) => {
                state.sources_mut().request_recheck();
                timers.wake_at(retry_at);
                return Ok(Next::SkipItem);
            }
            Err(error @ AssignError::UnreadableRules(_)) => {
                pause_worker(state, &start.worker, error.to_string(), now)?;
                return Ok(Next::SkipItem);
            }
        };

        // An attempt that calls no worker, such as one that only reports an error, stays here.
        let location = match assignment.action {
            TaskAction::CallWorker(_) => start.location,
            _ => Location::Local,
        };
        match executors
            .at(location)
            .submit(state.ledger_mut(), &start.task, assignment)
        {
            Ok(()) => Ok(Next::Continue),
            Err(SubmitError::Stale) => {
                timers.wake_at(retry_at);
                Ok(Next::End(DispatchEnd::Deferred))
            }
            Err(error @ SubmitError::Spawn(_)) => {
                self.back_off_after_error();
                Ok(Next::End(DispatchEnd::Blocked(error.to_string())))
            }
            Err(SubmitError::Other(error)) => Err(error),
        }
    }

    fn report_missing_workers(&mut self, workers: &BTreeSet<String>) {
        for worker in workers {
            if self.reported_missing.insert(worker.clone()) {
                tracing::warn!(
                    "waiting for a machine with the worker {worker}; start `fbatch work` in a clone"
                );
            }
        }
    }
}

/// Why the disk could not take the files of any attempt, if it could not.
fn disk_problem(state: &ProjectState, now: Timestamp) -> Option<String> {
    let run = state.history().open_run(now).map(|run| run.id.as_str());
    disk_space::shortage(state.project())
        .or_else(|| Some(disk_space::unwritable_folder(state.project(), run)?.to_string()))
}

fn make_assignment(
    start: &TaskStart,
    state: &ProjectState,
    now: Timestamp,
) -> Result<Assignment, AssignError> {
    let next = NextAttempt {
        job: state
            .history()
            .unfinished(&start.key)
            .ok_or(AssignError::Stale)?,
        task: &start.task,
        worker_name: &start.worker,
        cap_usd: start.cap_usd,
        workspace: start.workspace,
        in_git: state.repo().is_some(),
    };
    assign::assign(state.context(now), next)
}

/// Plans `item` and opens its job. If it cannot be planned, the job fails at once.
fn open_job(
    state: &mut ProjectState,
    slots: &Slots,
    item: &Arc<Item>,
    location: Location,
    now: Timestamp,
) -> Result<()> {
    // Planning reads files, so it is done before the ledger is locked.
    let (plan, failure) = match project::plan::plan(state.project(), item) {
        Ok(plan) => (plan, None),
        Err(error) => (
            Plan::default(),
            Some(Outcome::new(State::Failed, error.to_string())),
        ),
    };

    state.transact(now, |context, repo| {
        if !can_open(slots.context_at(location, context), item) {
            return Vec::new();
        }

        let plan = recipe::plan::without_done_files(plan, context.project, context.history, item);
        let branch_exists = repo.map(|repo| |name: &str| repo.branch_exists(name));
        let branch_exists = branch_exists.as_ref().map(|exists| exists as _);
        let mut events = start_events::job_opened(context, item, plan, Path::exists, branch_exists);
        if let Some(outcome) = failure {
            events.push(Event::Finished {
                key: item.key.clone(),
                outcome,
            });
        }
        events
    })
}

/// Whether the item is still ready, and no other process has opened its job.
fn can_open(context: ScheduleContext, item: &Item) -> bool {
    let is_opened = context
        .history
        .unfinished(&item.key)
        .is_some_and(|job| job.setup.is_some());
    !is_opened && matches!(context.readiness(item), Readiness::Ready { .. })
}

/// Pauses a worker that cannot be given any item. Other workers go on.
fn pause_worker(
    state: &mut ProjectState,
    worker: &str,
    cause: String,
    now: Timestamp,
) -> Result<()> {
    let event = Event::CircuitOpened {
        worker: worker.to_owned(),
        outage: Outage::new(cause, PausedUntil::UserResumes),
    };
    state.transact(now, |_, _| vec![event])
}
