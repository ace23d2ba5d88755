//! The runner's loop: take a step, wait for a wake-up, and exit when nothing is left to wait for.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::checkout_hold::{self, CheckoutHold};
use super::dispatcher::{DispatchEnd, Dispatcher};
use super::executors::Executors;
use super::keep_awake::{self, SleepDetector, SleepInhibitor};
use super::peers::Peers;
use super::progress_log::ProgressLog;
use super::project_state::ProjectState;
use super::publisher_thread::{PublisherThread, Startup};
use super::reconciler::{self, Reconciler};
use super::rehearser::{Activity, Rehearser};
use super::reporter::Reporter;
use super::source_monitor::{Changes, SourceMonitor};
use super::timers::Timers;
use super::wake::{Wakeup, WakeupChannel};
use super::{Exit, Handover, POLL_INTERVAL, RunOptions, RunSummary, startup};
use crate::base::clock::Clock;
use crate::base::error::{LogErr, Result};
use crate::fs::{lock_holders, project_dir};
use crate::git::Repo;
use crate::ledger::Ledger;
use crate::ledger::runner_lock::RunnerLock;
use crate::model::assignment::SupervisorReply;
use crate::model::project::Project;
use crate::model::stored::{Event, Record};
use crate::schedule::{Phase, Scope};
use crate::{ops, project, sys};

/// The longest that Ctrl-Z waits for a lock to be released, as it may during a slow git hook.
const MAX_SUSPEND_DELAY: Duration = Duration::from_secs(5);

/// Joins the parts of a runner, and decides when it waits and when it exits.
pub struct Runner<'a> {
    clock: Arc<dyn Clock>,
    options: RunOptions,
    scope: Scope,
    phase: Phase,
    state: ProjectState,
    hold: CheckoutHold,
    /// The clock was set back, so the times that this runner has worked out are wrong.
    must_restart: bool,
    /// The position of the ledger up to which its commands have been obeyed.
    obeyed_through: u64,
    peers: Peers,
    executors: Executors,
    reconciler: Reconciler,
    dispatcher: Dispatcher,
    rehearser: Rehearser,
    timers: Timers,
    /// Dropped before the reporter, so that a runner that only waits for its last notifications
    /// does not count as alive.
    lock: RunnerLock,
    reporter: Reporter,
    wakeups: &'a mut WakeupChannel,
}

impl<'a> Runner<'a> {
    /// Announces a new runner for `project`, and starts its threads.
    pub fn start(
        project: Project,
        options: RunOptions,
        clock: Arc<dyn Clock>,
        wakeups: &'a mut WakeupChannel,
    ) -> Result<Self> {
        let project = Arc::new(project);
        let scope = options.only.clone().map_or(Scope::All, Scope::Only);
        let mut ledger = Ledger::open(&project)?;

        let peers = Peers::find(project.state_dir());
        let follows_crash = peers.remove_dead();
        project::save_active_config(&project);
        let lock = RunnerLock::acquire(&project.state_dir(), scope.is_all())?;

        ledger.transact(|history| {
            let mut events = Vec::from_iter(startup::resume_event(history, &options));
            if follows_crash {
                events.extend(startup::restart_notice(history, clock.now()));
            }
            Ok(events)
        })?;
        // The first call starts collecting new records.
        ledger.take_new_records();

        let repo = Repo::discover(&project.root, &project.config.git);
        let log = ProgressLog::open(&project, &options, ledger.history(), &repo, clock.now());
        let executors = Executors::start(&project, wakeups, &clock)?;
        let sources = SourceMonitor::new(
            &project,
            startup::max_first_settle(&options, &peers),
            wakeups.waker(),
        )?;
        let startup = if peers.is_empty() {
            Startup::Alone
        } else {
            Startup::BesidePeers
        };
        let publisher = PublisherThread::spawn(
            Arc::clone(&project),
            ledger.reopen(&project)?,
            wakeups.waker(),
            startup,
        )?;
        let deadline = options
            .until
            .map(|until| until.next_after(clock.now(), &project.zone));

        Ok(Self {
            phase: Phase::Working,
            hold: CheckoutHold::default(),
            must_restart: false,
            obeyed_through: ledger.history().position,
            // The log has reported a repository that cannot be opened.
            state: ProjectState::new(project, repo.unwrap_or(None), ledger, sources),
            reconciler: Reconciler::new(scope.clone(), &peers),
            dispatcher: Dispatcher::new(scope.clone(), options.watch, Arc::clone(&clock)),
            rehearser: Rehearser::new(wakeups.waker()),
            timers: Timers::new(deadline, &*clock),
            reporter: Reporter::new(log, publisher, scope.clone()),
            clock,
            options,
            scope,
            peers,
            executors,
            lock,
            wakeups,
        })
    }

    /// Works until there is nothing left to wait for, and then shuts down.
    pub fn run(mut self, handover: Option<Handover>) -> Exit {
        // It outlives the loop, so that the machine stays awake for the last commit.
        let mut inhibitor = SleepInhibitor::default();
        let worked = handover
            .map_or(Ok(()), |handover| self.take_over(handover))
            .and_then(|()| self.work(&mut inhibitor));

        Exit {
            project: Project::clone(self.state.project()),
            handover: Handover {
                phase: self.phase,
                obeyed_through: self.obeyed_through,
            },
            any_item_failed: self.reporter.any_item_failed(),
            must_restart: self.must_restart,
            result: self.shut_down(worked),
        }
    }

    /// Goes on from where this process's last runner ended, with the commands that it missed.
    fn take_over(&mut self, handover: Handover) -> Result<()> {
        let read_through = mem::replace(&mut self.obeyed_through, handover.obeyed_through);
        self.enter(handover.phase, "asked to stop")?;

        for record in self.state.ledger().records_since(handover.obeyed_through)? {
            self.obey(&record.event)?;
        }
        self.obeyed_through = read_through;
        Ok(())
    }

    fn work(&mut self, inhibitor: &mut SleepInhibitor) -> Result<()> {
        let mut sleep_detector = SleepDetector::new(&*self.clock);
        while !project_dir::has_left() {
            if self.timers.was_clock_set_back(&*self.clock) {
                tracing::warn!("the clock was set back, so the runner starts again");
                self.must_restart = true;
                break;
            }

            match self.step() {
                Err(error) if error.is_disk_unwritable() => {
                    self.reporter.set_blocked(error.to_string())
                }
                result => result?,
            }

            let timeout = if self.state.ledger().has_new_records() {
                // Signals must be handled even while the ledger keeps this loop busy.
                Duration::ZERO
            } else if self.is_idle() && self.confirm_idle()? {
                return Ok(());
            } else {
                self.keep_awake(inhibitor).min(self.next_timeout())
            };

            let wakeups = self.wakeups.wait(timeout);
            if let Some(asleep) = sleep_detector.check(&*self.clock) {
                self.report_sleep(asleep);
            }
            // An error, as after a move, must not drop the signals behind it.
            let mut handled = Ok(());
            for wakeup in wakeups {
                handled = handled.and(self.on_wakeup(wakeup));
            }
            handled?;

            let now = self.clock.instant();
            self.executors.local_mut().close_idle(now);
            if self.timers.take_rescan(now) {
                self.request_full_rescan();
            }
        }
        Ok(())
    }

    /// Reads what has changed, records what follows from it, and starts what can start.
    fn step(&mut self) -> Result<()> {
        self.timers.clear_wakeup();
        self.state.ledger_mut().catch_up()?;
        self.lock.restore_if_deleted()?;

        let records = self.state.ledger_mut().take_new_records();
        let read_through = self.state.history().position;
        for record in &records {
            self.on_record(record)?;
        }
        self.obeyed_through = read_through;

        let now = self.clock.now();
        if self.timers.is_past_deadline(now) {
            self.enter(Phase::Draining, "the time given with --until has come")?;
        }

        let changes = self.refresh_sources(now);
        let queue_changed = changes.replaced_queue.is_some();

        self.reconcile(now)?;
        if let Some(reason) = self.hold.reason() {
            self.reporter.set_blocked(reason.to_owned());
        } else if self.phase == Phase::Working {
            self.dispatch(now)?;
        }
        self.rehearse(now);

        if queue_changed {
            self.reporter.publish_queue(&self.state);
        } else if changes.summary || records.iter().any(changes_pages) {
            self.reporter.publisher().request_publish();
        }
        Ok(())
    }

    /// Reads the sources, unless the checkout is on hold and they may be another branch's.
    fn refresh_sources(&mut self, now: Timestamp) -> Changes {
        let was_on_hold = self.hold.reason().is_some();
        self.hold.refresh(self.state.repo(), self.clock.instant());
        if self.hold.reason().is_some() {
            return Changes::default();
        }
        if was_on_hold {
            self.reporter.clear_blocked();
            self.state.sources_mut().request_recheck();
            self.request_full_rescan();
        }

        let changes = self.state.refresh_sources(now);
        if let Some(previous) = &changes.replaced_queue {
            if let Some(repo) = self.state.repo() {
                if checkout_hold::has_new_text(self.state.context(now), previous) {
                    repo.wait_for_command();
                }
                self.hold.refresh(Some(repo), self.clock.instant());
            }

            let context = self.state.context(now);
            self.dispatcher.set_queue(context.queue);
            self.reporter.log().queue(context);
            self.reconciler.set_queue(context, previous);
        }
        if changes.settings {
            self.reporter.log().settings_changed();
        }
        changes
    }

    fn reconcile(&mut self, now: Timestamp) -> Result<()> {
        let instant = self.clock.instant();
        self.reconciler.probe_claims(
            &mut self.state,
            &self.executors,
            &mut self.peers,
            now,
            instant,
        )?;
        self.reconciler.finish_jobs(&mut self.state)?;
        if self.hold.reason().is_none() {
            self.reconciler
                .follow_sources(&mut self.state, &mut self.timers, now)?;
        }

        for executor in self.executors.iter_mut() {
            executor.refresh(self.state.context(now), self.phase)?;
        }
        Ok(())
    }

    fn dispatch(&mut self, now: Timestamp) -> Result<()> {
        match self.dispatcher.dispatch(
            &mut self.state,
            &mut self.executors,
            &self.peers,
            &mut self.timers,
            now,
        )? {
            DispatchEnd::Complete => self.reporter.clear_blocked(),
            DispatchEnd::Deferred => {}
            DispatchEnd::Blocked(error) => self.reporter.set_blocked(error),
        }
        Ok(())
    }

    fn rehearse(&mut self, now: Timestamp) {
        let history = self.state.history();
        // A runner of only some items could not carry out the updates of the others.
        let may_start = self.phase == Phase::Working
            && self.scope.is_all()
            && !history.paused
            && !self.reporter.is_blocked();

        let activity = if !may_start {
            Activity::Halted
        } else if history.running().next().is_some()
            || self.executors.is_busy(&self.scope, self.phase)
        {
            Activity::Busy
        } else {
            Activity::Quiet
        };
        let is_to_come = self.rehearser.step(&mut self.state, activity, now);
        self.reporter.publisher().set_awaits_rehearsal(is_to_come);
    }

    /// Passes a new record to every part.
    fn on_record(&mut self, record: &Record) -> Result<()> {
        let event = &record.event;
        self.reporter
            .on_record(record, self.state.context(self.clock.now()));
        self.state.on_event(event);
        self.dispatcher.on_event(event);
        self.reconciler.on_event(event);
        for executor in self.executors.iter_mut() {
            executor.on_event(event);
        }
        self.obey(event)
    }

    /// Carries out `event` if it is a command to runners.
    fn obey(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Stop { now: true } => self.enter(Phase::Stopping, "asked to stop now")?,
            Event::Stop { now: false } => self.enter(Phase::Draining, "asked to stop")?,
            Event::Reload => self.reload(),
            _ => {}
        }
        Ok(())
    }

    fn on_wakeup(&mut self, wakeup: Wakeup) -> Result<()> {
        match wakeup {
            Wakeup::Changed => {}
            Wakeup::Interrupt if self.phase == Phase::Working => {
                self.enter(Phase::Draining, "interrupted")?
            }
            Wakeup::Interrupt => self.enter(Phase::Stopping, "interrupted again")?,
            Wakeup::Terminate => self.enter(Phase::Stopping, "terminated")?,
            Wakeup::Suspend => lock_holders::when_none(MAX_SUSPEND_DELAY, sys::signal::suspend),
            Wakeup::SupervisorReplied { pid, reply } => self.on_supervisor_reply(pid, reply),
            Wakeup::SupervisorExited { pid } => {
                let assigned_at = self.executors.local_mut().reap(pid);
                self.on_no_result(assigned_at);
            }
        }
        Ok(())
    }

    fn on_supervisor_reply(&mut self, pid: u32, reply: SupervisorReply) {
        let pool = self.executors.local_mut();
        let now = self.clock.instant();

        match reply {
            SupervisorReply::WaitingForDisk(cause) => {
                tracing::error!("a result is held until it can be written: {cause}");
            }
            SupervisorReply::Ended => {
                pool.release(pid, now);
            }
            SupervisorReply::NotStarted(cause) => {
                pool.release(pid, now);
                self.dispatcher.back_off_after_error();
                self.reporter.set_blocked(cause);
            }
            SupervisorReply::Stale => {
                let assigned_at = pool.release(pid, now);
                self.on_no_result(assigned_at);
            }
        }
    }

    /// Handles a supervisor that exited, or that found its assignment stale. `assigned_at` is the
    /// position of the ledger from which the assignment was made.
    fn on_no_result(&mut self, assigned_at: Option<u64>) {
        self.reconciler.request_probe();
        // The next step catches up again, and reports any error.
        self.state.ledger_mut().catch_up().log_debug();

        // With nothing new in the ledger, the same assignment would be made again at once.
        if assigned_at == Some(self.state.history().position) {
            self.dispatcher.back_off();
        }
    }

    fn reload(&mut self) {
        let old = Arc::clone(self.state.project());
        match self.state.reload(&self.options.overrides) {
            Ok(()) => self
                .reporter
                .log()
                .reloaded(&old, self.state.project(), &self.options),
            Err(error) => tracing::error!("the old settings stay in force: {error}"),
        }
    }

    /// Makes the next step check everything, in case an event was missed.
    fn request_full_rescan(&mut self) {
        self.state.sources_mut().request_full_rescan();
        self.dispatcher.unpark_all();
        self.rehearser.allow_retry();
        self.reconciler.mark_all_dirty();
        reconciler::report_dead_peers(&mut self.state, &self.peers, self.clock.now());
        self.reporter.publisher().request_publish();
    }

    /// Moves on to `phase`, unless the runner is already there or beyond.
    fn enter(&mut self, phase: Phase, reason: &str) -> Result<()> {
        if phase <= self.phase {
            return Ok(());
        }
        self.phase = phase;
        self.lock.set_takes_work(false)?;
        let running = self.own_attempt_count();
        self.reporter.log().exiting(reason, phase, running);

        if phase == Phase::Stopping {
            self.reporter.publisher().stop_accepting();
            for executor in self.executors.iter_mut() {
                executor.stop_all();
            }
            self.peers.refresh();
            let ledger = self.state.ledger_mut().lock()?;
            ops::stop_attempts(&ledger, |_, attempt| {
                // After a restart, this process's attempts are no longer in its pool.
                let is_outside_pool = attempt.start.remote.is_none()
                    && !self
                        .executors
                        .local()
                        .contains(attempt.start.supervisor.pid);
                self.peers.is_orphan(attempt) || (is_outside_pool && self.peers.is_ours(attempt))
            });
        }
        Ok(())
    }

    fn own_attempt_count(&self) -> usize {
        self.state
            .history()
            .running()
            .filter(|(_, _, attempt)| self.peers.is_ours(attempt))
            .count()
    }

    /// Whether work is running, or will start by itself, as it does when a pause ends.
    fn has_work(&self) -> bool {
        (self.phase == Phase::Working && self.timers.has_wakeup())
            || self.executors.local().has_work()
            || self.own_attempt_count() > 0
            || self.rehearser.is_busy()
            || self.reporter.is_accepting()
    }

    /// Keeps the machine awake if there is work. Returns how long the next wait may be.
    fn keep_awake(&self, inhibitor: &mut SleepInhibitor) -> Duration {
        if !self.state.project().config.keep_awake || !self.has_work() {
            inhibitor.release();
            return Duration::MAX;
        }

        let now = self.clock.instant();
        inhibitor
            .hold(now)
            .map_or(Duration::MAX, |due| due.saturating_duration_since(now))
    }

    fn report_sleep(&mut self, asleep: Duration) {
        if self.has_work() {
            // Only the notice is lost, and the next step reports a ledger that cannot be written.
            self.state
                .transact(self.clock.now(), |context, _| {
                    keep_awake::sleep_events(context, asleep)
                })
                .log_debug();
        }
    }

    /// How long the runner may wait for a wake-up.
    fn next_timeout(&self) -> Duration {
        let history = self.state.history();
        let mut timeout = self.timers.timeout(history, self.phase, self.clock.now());

        if self.reporter.is_blocked()
            || self.rehearser.is_waiting_for_lock()
            || self.executors.unsupervised(history).next().is_some()
        {
            timeout = timeout.min(POLL_INTERVAL);
        }

        let backoff = self
            .dispatcher
            .backoff_until()
            .filter(|_| self.phase == Phase::Working);
        for due in [backoff, self.executors.local().next_idle_timeout()]
            .into_iter()
            .flatten()
        {
            timeout = timeout.min(due.saturating_duration_since(self.clock.instant()));
        }
        timeout
    }

    /// Whether there is nothing left to wait for.
    fn is_idle(&self) -> bool {
        !self.expects_new_work()
            && !self.executors.is_busy(&self.scope, self.phase)
            && !self.awaits_attempt()
            && !self.rehearser.is_busy()
            && !self.reporter.is_accepting()
    }

    fn expects_new_work(&self) -> bool {
        let is_waiting = self.timers.has_wakeup() || self.dispatcher.backoff_until().is_some();
        let may_go_on = (is_waiting && !self.reporter.is_blocked())
            || self.hold.may_end_soon(self.clock.instant());
        self.phase == Phase::Working && (self.options.watch || may_go_on)
    }

    /// Whether the ledger shows a running attempt that this runner must see to its end.
    fn awaits_attempt(&self) -> bool {
        self.state.history().running().any(|(job, _, attempt)| {
            // A runner that is exiting waits for other machines only through its executors.
            let is_own_local = self.peers.is_ours(attempt) && attempt.start.remote.is_none();
            self.scope.contains(&job.item.key) && (self.phase == Phase::Working || is_own_local)
        })
    }

    /// Publishes everything and takes one more step, since that or `add` may have brought new work.
    fn confirm_idle(&mut self) -> Result<bool> {
        let published_all = self
            .reporter
            .publisher()
            .flush(Arc::clone(self.state.queue()));
        if self.reporter.is_accepting() {
            return Ok(false);
        }
        if self.reporter.is_blocked() || self.phase != Phase::Working {
            return Ok(true);
        }

        // From here on `add --start` starts another runner. The step sees what was added before.
        self.lock.set_takes_work(false)?;
        self.state.sources_mut().request_recheck();
        self.step()?;

        let can_archive_more =
            published_all && self.state.history().awaiting_archive().next().is_some();
        let is_idle = self.is_idle() && !self.state.ledger().has_new_records() && !can_archive_more;
        self.lock.set_takes_work(!is_idle && self.scope.is_all())?;
        if !is_idle {
            self.wakeups.waker().send(Wakeup::Changed);
        }
        Ok(is_idle)
    }

    /// Publishes for the last time, also if the loop ended with an error.
    ///
    /// Supervisors that are still at work carry on, and record their results themselves.
    fn shut_down(mut self, worked: Result<()>) -> Result<RunSummary> {
        self.rehearser.stop();
        reconciler::report_dead_peers(&mut self.state, &self.peers, self.clock.now());
        self.log_last_records();
        self.state.sources_mut().request_recheck();
        self.state.refresh_sources(self.clock.now());

        self.executors.local_mut().close();
        let published = self
            .reporter
            .publisher()
            .finish(Arc::clone(self.state.queue()));
        self.log_last_records();
        worked?;

        if self.must_restart || project_dir::has_left() {
            return Ok(RunSummary::default());
        }

        let mut summary = self.reporter.close(self.state.context(self.clock.now()));
        summary.work_remains |= self.hold.reason().is_some();
        match published {
            Err(error) if error.is_disk_unwritable() => {
                tracing::error!("{error}");
                summary.work_remains = true;
            }
            result => result?,
        }
        Ok(summary)
    }

    fn log_last_records(&mut self) {
        // The publisher reads the ledger too, and reports any error.
        self.state.ledger_mut().catch_up().log_debug();

        for record in self.state.ledger_mut().take_new_records() {
            self.reporter
                .log()
                .record(&record, self.state.context(self.clock.now()));
        }
    }
}

/// Whether the pages must be written again. After a commit they are not, or it would never end.
fn changes_pages(record: &Record) -> bool {
    !matches!(record.event, Event::Committed { .. })
}
