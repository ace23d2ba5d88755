//! The loop that joins the parts, and the only place that watches.
//!
//! Files and the ledger are the truth, and a wake-up is only a hint: every step reads what has changed, draws the
//! conclusions, and starts what can start. So a runner can be killed at any point, and several can share a project.

#[cfg_attr(not(feature = "cluster"), path = "alone.rs")]
mod afar;
mod disk_space;
mod dispatch;
mod keep_awake;
pub mod progress_log;
mod publisher_thread;
mod reconcile;
mod source_monitor;
pub mod wake;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use self::progress_log::ProgressLog;
use self::publisher_thread::PublisherThread;
use self::source_monitor::SourceMonitor;
use self::wake::{Wakes, Wakeup};
use crate::base::error::Result;
use crate::base::time::{self, TimeOfDay};
use crate::executor::local_pool::LocalPool;
use crate::git::Repo;
use crate::ledger::Ledger;
use crate::ledger::runner_lock::{self, RunnerLock};
use crate::model::history::{Attempt, History, Job};
use crate::model::project::{Overrides, Project};
use crate::model::stored::{Event, Key, Record, State};
use crate::ops;
use crate::project::sources::SAVE_GRACE;
use crate::publish::Publisher;
use crate::report::View;
use crate::schedule::ScheduleContext;
use crate::schedule::ready_queue::ReadyQueue;

/// However quiet it is, look at everything this often. It also bounds how late a timer is after the machine sleeps.
const PATROL: Duration = Duration::from_secs(60);
/// How often to look at what sends no event: another runner's supervisor, a full disk.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// Go on when the queue is drained.
    pub watch: bool,
    /// Run only these.
    pub only: Option<HashSet<Key>>,
    /// Start nothing after this time, and leave.
    pub until: Option<TimeOfDay>,
    /// End the pauses that wait for a person.
    pub resume: bool,
    pub overrides: Overrides,
}

/// What one call came to.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunSummary {
    /// An item failed, or a file has an error.
    pub failed: bool,
    /// Work is left that cannot run now.
    pub work_remains: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Working,
    /// Nothing new starts.
    Draining,
    /// Running attempts are being stopped too.
    Stopping,
}

struct Runner {
    project: Arc<Project>,
    options: RunOptions,
    pid: u32,
    repo: Option<Repo>,
    ledger: Ledger,
    lookout: SourceMonitor,
    pool: LocalPool,
    afar: afar::Afar,
    announcer: ProgressLog,
    presence: RunnerLock,
    /// Dropped after the presence: a runner that only waits for its last notifications is not alive to others.
    publisher: PublisherThread,
    wakes: Wakes,
    vigil: keep_awake::Vigil,
    phase: Phase,
    deadline: Option<Timestamp>,
    tended: reconcile::Tended,
    lineup: ReadyQueue,
    /// When something will change by itself.
    alarm: Option<Timestamp>,
    /// Why no work can start, when that is fbatch's own trouble.
    trouble: Option<String>,
    /// No work starts before this, after a supervisor would not take any.
    rest_until: Option<Instant>,
    /// The runners that were alive at the last look.
    peers: HashSet<u32>,
    item_failed: bool,
}

pub fn run(project: Project, options: RunOptions) -> Result<RunSummary> {
    if !disk_space::find(&project, options.watch) {
        return Ok(RunSummary {
            work_remains: true,
            ..RunSummary::default()
        });
    }
    let mut runner = Runner::start(project, options)?;
    let worked = runner.work();
    runner.leave(worked)
}

/// For the open run's summary, if there is one.
fn notice(history: &History, text: &str) -> Vec<Event> {
    history
        .open_run(Timestamp::now())
        .iter()
        .map(|_| Event::Notice {
            text: text.to_owned(),
        })
        .collect()
}

impl Runner {
    fn start(project: Project, options: RunOptions) -> Result<Self> {
        let state = project.state_dir();
        let project = Arc::new(project);
        let wakes = Wakes::new()?;
        let mut ledger = Ledger::open(&project)?;
        let peers = runner_lock::live_runners(&state);
        let crashed = runner_lock::remove_dead(&state);
        project.save_active_config();
        let presence = RunnerLock::acquire(&state, options.only.is_none())?;
        ledger.transact(|history| {
            let needs_person = history
                .workers
                .values()
                .any(|worker| worker.pause.as_ref().is_some_and(|p| p.until.is_none()));
            let resumed =
                (options.resume && (history.paused || needs_person)).then_some(Event::Resumed {
                    worker: None,
                    timed: false,
                });
            let restarted = (crashed > 0)
                .then(|| notice(history, "fbatch was restarted after a runner had died"));
            Ok(resumed
                .into_iter()
                .chain(restarted.into_iter().flatten())
                .collect())
        })?;
        ledger.take_new_records();
        let repo = Repo::discover(&project.root, &project.config.git);
        let announcer = ProgressLog::open(&project, &options, ledger.history(), &repo);
        let patience = match (peers.is_empty(), options.watch) {
            // Another runner has been waiting for this text to settle.
            (false, _) => Duration::MAX,
            // An editor may be saving at this very moment.
            (true, true) => SAVE_GRACE,
            (true, false) => Duration::ZERO,
        };
        let afar = afar::Afar::start(&project, wakes.sender())?;
        let lookout = SourceMonitor::new(&project, patience, wakes.sender())?;
        let records = Publisher::new(ledger.reopen(&project)?, Arc::clone(&project));
        let publisher = PublisherThread::start(records, wakes.sender(), peers.is_empty())?;
        Ok(Self {
            deadline: options
                .until
                .map(|until| until.next_after(Timestamp::now(), &project.zone)),
            pid: std::process::id(),
            pool: LocalPool::new(&project),
            afar,
            repo: repo.ok().flatten(),
            peers: peers.iter().map(|runner| runner.pid).collect(),
            vigil: keep_awake::Vigil::default(),
            phase: Phase::Working,
            tended: reconcile::Tended::default(),
            lineup: ReadyQueue::default(),
            alarm: None,
            trouble: None,
            rest_until: None,
            item_failed: false,
            project,
            options,
            ledger,
            lookout,
            publisher,
            announcer,
            presence,
            wakes,
        })
    }

    fn work(&mut self) -> Result<()> {
        let mut patrolled = Instant::now();
        loop {
            match self.step() {
                Err(error) if error.is_disk_unwritable() => {
                    self.set_trouble(Some(error.to_string()))
                }
                stepped => stepped?,
            }
            if self.ledger.has_new_records() {
                // Signals must be heard even while the ledger keeps this loop busy.
                self.wait(Duration::ZERO)?;
            } else if self.is_idle() && self.confirm_idle()? {
                return Ok(());
            } else {
                let due = self.keep_awake();
                self.wait(self.patience().min(due))?;
            }
            if patrolled.elapsed() >= PATROL {
                patrolled = Instant::now();
                self.lookout.patrol();
                self.lineup.call_all();
                self.tended.stirred = None;
                self.note_deaths();
                self.publisher.request_publish();
            }
        }
    }

    fn step(&mut self) -> Result<()> {
        self.alarm = None;
        self.ledger.catch_up()?;
        self.presence.restore_if_deleted()?;
        let news = self.ledger.take_new_records();
        for record in &news {
            self.take_in(record)?;
        }
        let now = Timestamp::now();
        if self.deadline.is_some_and(|deadline| deadline <= now) && self.phase == Phase::Working {
            self.enter(Phase::Draining, "the time given with --until has come")?;
        }
        let seen = self.lookout.look(&self.project, self.ledger.history(), now);
        if seen.queue {
            let queue = Arc::clone(&self.lookout.queue);
            let only = &self.options.only;
            let wanted = |place: &usize| {
                only.as_ref()
                    .is_none_or(|only| only.contains(&queue.items[*place].key))
            };
            self.lineup = ReadyQueue::new((0..queue.items.len()).filter(wanted));
            self.announcer.queue(ScheduleContext::new(
                &self.project,
                self.ledger.history(),
                &queue,
                now,
            ));
            self.tended
                .review(&queue, self.ledger.history(), now, self.peers.is_empty());
        }
        if seen.settings {
            self.announcer.settings_changed();
        }
        self.tend(now)?;
        self.tend_afar(now)?;
        if self.phase == Phase::Working {
            self.dispatch(now)?;
        }
        if seen.queue {
            let finished = self.ledger.history().finished();
            self.publisher.set_queue(
                Arc::clone(&self.project),
                Arc::clone(&self.lookout.queue),
                finished,
            );
        } else if seen.summary
            || news
                .iter()
                .any(|record| !matches!(record.event, Event::Committed { .. }))
        {
            self.publisher.request_publish();
        }
        Ok(())
    }

    fn take_in(&mut self, record: &Record) -> Result<()> {
        self.announcer
            .record(record, self.ledger.history(), &self.project);
        self.lookout.notice(&record.event, self.ledger.history());
        self.afar.notice(&record.event);
        self.lineup.notice(&record.event);
        self.tended.notice(&record.event);
        match &record.event {
            Event::Finished { key, outcome } => {
                self.item_failed |= outcome.state == State::Failed && self.wants(key)
            }
            Event::Stop { now: true } => self.enter(Phase::Stopping, "asked to stop now")?,
            Event::Stop { now: false } => self.enter(Phase::Draining, "asked to stop")?,
            Event::Reload => self.reload(),
            _ => {}
        }
        Ok(())
    }

    /// Tells the summary of runners that have died beside this one.
    fn note_deaths(&mut self) {
        if runner_lock::remove_dead(&self.project.state_dir()) > 0 {
            let _ = self
                .ledger
                .transact(|history| Ok(notice(history, "A runner died, and another carried on")));
        }
    }

    fn wants(&self, key: &Key) -> bool {
        self.options
            .only
            .as_ref()
            .is_none_or(|only| only.contains(key))
    }

    fn reload(&mut self) {
        let fresh = Project::at(self.project.root.clone())
            .and_then(|project| project.for_running(&self.options.overrides));
        match fresh.and_then(|project| {
            self.lookout
                .reconfigure(&project, self.wakes.sender())
                .map(|()| project)
        }) {
            Ok(project) => {
                self.announcer
                    .reloaded(&self.project, &project, &self.options);
                self.repo = Repo::discover(&project.root, &project.config.git)
                    .ok()
                    .flatten();
                project.save_active_config();
                self.project = Arc::new(project);
            }
            Err(error) => tracing::error!("the old settings stay in force: {error}"),
        }
    }

    /// Whether an attempt is this runner's to wait for and to stop: its own, or a dead runner's.
    fn owns(&self, attempt: &Attempt) -> bool {
        attempt.start.runner == self.pid || !self.peers.contains(&attempt.start.runner)
    }

    fn enter(&mut self, phase: Phase, why: &str) -> Result<()> {
        if phase <= self.phase {
            return Ok(());
        }
        self.phase = phase;
        self.presence.set_takes_work(false)?;
        let running = self
            .ledger
            .history()
            .running()
            .filter(|(_, _, attempt)| self.owns(attempt))
            .count();
        self.announcer
            .leaving(why, phase == Phase::Stopping, running);
        if phase == Phase::Stopping {
            self.pool.stop_all();
            let peers: HashSet<_> = runner_lock::live_runners(&self.project.state_dir())
                .iter()
                .map(|runner| runner.pid)
                .collect();
            self.ledger.transact(|history| {
                ops::signal_attempts(history, |_, attempt| !peers.contains(&attempt.start.runner));
                Ok(Vec::new())
            })?;
        }
        Ok(())
    }

    fn set_alarm(&mut self, at: Option<Timestamp>) {
        self.alarm = self.alarm.into_iter().chain(at).min();
    }

    fn set_trouble(&mut self, trouble: Option<String>) {
        if trouble.is_some() != self.trouble.is_some() {
            self.announcer.trouble(trouble.as_deref());
            self.publisher.set_blocking_error(trouble.clone());
            self.trouble = trouble;
        }
    }

    /// Whether there is nothing to wait for.
    fn is_idle(&self) -> bool {
        let working = self.phase == Phase::Working;
        let awaited = |(job, _, attempt): (&Job, _, &Attempt)| {
            // While it leaves, a runner waits for other machines through its own tickets.
            self.wants(&job.item.key)
                && (working || (self.owns(attempt) && attempt.start.remote.is_none()))
        };
        let expects_more = self.options.watch
            || (self.trouble.is_none() && (self.alarm.is_some() || self.rest_until.is_some()));
        let is_free = self.pool.busy() == 0 && !self.awaits_afar();
        is_free && !self.ledger.history().running().any(awaited) && !(working && expects_more)
    }

    /// Writes everything out and looks once more, since that, or `add`, may have brought new work.
    fn confirm_idle(&mut self) -> Result<bool> {
        let published = self.publisher.flush(Arc::clone(&self.lookout.queue));
        if self.trouble.is_some() || self.phase != Phase::Working {
            return Ok(true);
        }
        // From here on `add --start` starts another runner, and what was added before is seen below.
        self.presence.set_takes_work(false)?;
        self.lookout.recheck();
        self.step()?;
        let idle = self.is_idle()
            && !self.ledger.has_new_records()
            && (self.ledger.history().awaiting_archive().next().is_none() || !published);
        self.presence
            .set_takes_work(!idle && self.options.only.is_none())?;
        if !idle {
            self.wakes.sender().send(Wakeup::Changed);
        }
        Ok(idle)
    }

    fn patience(&self) -> Duration {
        let now = Timestamp::now();
        let foreign = self
            .ledger
            .history()
            .running()
            .any(|(_, _, attempt)| !self.pool.has(attempt.start.supervisor.pid));
        let timers = [
            self.alarm.map(|alarm| time::between(now, alarm)),
            self.deadline
                .filter(|_| self.phase == Phase::Working)
                .map(|deadline| time::between(now, deadline)),
            // The budget is new when the day is.
            self.ledger
                .history()
                .open_run(now)
                .map(|run| time::between(now, run.ends)),
            self.rest_until
                .map(|until| until.saturating_duration_since(Instant::now())),
            (foreign || self.trouble.is_some()).then_some(POLL),
            self.pool.next_dismissal(),
        ];
        timers.into_iter().flatten().fold(PATROL, Duration::min)
    }

    fn wait(&mut self, longest: Duration) -> Result<()> {
        let wakes = self.wakes.wait(longest);
        self.note_sleep();
        for wake in wakes {
            match wake {
                Wakeup::Changed => {}
                Wakeup::Interrupt if self.phase == Phase::Working => {
                    self.enter(Phase::Draining, "interrupted")?
                }
                Wakeup::Interrupt => self.enter(Phase::Stopping, "interrupted again")?,
                Wakeup::Terminate => self.enter(Phase::Stopping, "terminated")?,
                Wakeup::Supervisor(pid, reply) => self.hear_from(pid, reply),
            }
        }
        self.pool.dismiss_idle();
        Ok(())
    }

    fn leave(mut self, worked: Result<()>) -> Result<RunSummary> {
        self.note_deaths();
        let _ = self.ledger.catch_up();
        for record in self.ledger.take_new_records() {
            self.announcer
                .record(&record, self.ledger.history(), &self.project);
        }
        self.lookout.recheck();
        self.lookout
            .look(&self.project, self.ledger.history(), Timestamp::now());
        let queue = Arc::clone(&self.lookout.queue);
        self.pool.close();
        let published = self.publisher.finish(Arc::clone(&queue));
        if self.ledger.catch_up().is_ok() {
            let news = self.ledger.take_new_records();
            news.iter().for_each(|record| {
                self.announcer
                    .record(record, self.ledger.history(), &self.project)
            });
        }
        worked?;
        let view = View::current(
            ScheduleContext::new(
                &self.project,
                self.ledger.history(),
                &queue,
                Timestamp::now(),
            ),
            false,
        );
        self.announcer.close(&view);
        let unfinished = |row: &crate::report::Row| {
            !row.state.is_final() && row.state != State::Running && !row.is_being_edited()
        };
        let tally = RunSummary {
            failed: self.item_failed || (self.options.only.is_none() && queue.has_errors()),
            work_remains: view
                .rows
                .iter()
                .any(|row| unfinished(row) && self.wants(&row.item.key)),
        };
        match published {
            Ok(()) => Ok(tally),
            Err(error) if error.is_disk_unwritable() => {
                tracing::error!("{error}");
                Ok(RunSummary {
                    work_remains: true,
                    ..tally
                })
            }
            Err(error) => Err(error),
        }
    }
}
