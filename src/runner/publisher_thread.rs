//! The runner's second thread, which writes the person's files and carries out their ticks.
//!
//! It rests in proportion to its work, so a lone item is published at once and a flood is published in batches.

use std::cell::LazyCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::progress_log;
use super::wake::{Waker, Wakeup};
use crate::base::error::{Error, IoContext, Result};
use crate::model::history::Job;
use crate::model::project::Project;
use crate::notification::{Notifier, RunStatus};
use crate::ops;
use crate::publish::{self, Publisher, Urge};
use crate::report::View;
use crate::report::checkboxes::{CheckboxAction, Ticks};
use crate::schedule::{Queue, ScheduleContext};
use crate::terminal::live;

/// News comes in bursts, such as "queued" and then "started", and one page can tell it all.
const GATHER: Duration = Duration::from_millis(20);
/// It works for at most one part in this many, plus one, of the time.
const REST_FACTOR: u32 = 8;
const LONGEST_REST: Duration = Duration::from_secs(2);
/// While work keeps ending, it shares commits this far apart.
const COMMIT_GAP: Duration = Duration::from_secs(5);
/// The first wait after a failure. It doubles each time.
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const PRUNE_GAP: Duration = Duration::from_secs(6 * 3600);

pub struct PublisherThread {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<(Result<()>, Notifier)>>,
    /// Handed back by the thread, so that the runner can finish before it waits for the last notifications.
    notifier: Option<Notifier>,
}

struct Shared {
    orders: Mutex<Orders>,
    changed: Condvar,
}

#[derive(Clone)]
struct Orders {
    project: Arc<Project>,
    queue: Option<Arc<Queue>>,
    /// The runner's copies, so that a large run is in memory only once.
    finished: Vec<Arc<Job>>,
    trouble: Option<String>,
    /// Since when there has been something to publish.
    due: Option<Instant>,
    /// Set by the runner, which waits until it is cleared.
    flush: bool,
    /// The last round did all that was due.
    complete: bool,
    last: bool,
}

impl Shared {
    fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders());
        self.changed.notify_all();
    }
}

/// Whether other runners were alive when this one started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Startup {
    /// Nobody has been watching the summary, so its ticks are carried out before any work starts.
    Alone,
    BesidePeers,
}

impl PublisherThread {
    /// Starts the thread, which takes `ledger` for its own.
    pub fn spawn(
        project: Arc<Project>,
        ledger: crate::ledger::Ledger,
        waker: Waker,
        startup: Startup,
    ) -> Result<Self> {
        #[expect(deprecated)]
        Self::start(
            Publisher::new(ledger, project),
            waker,
            startup == Startup::Alone,
        )
    }

    #[deprecated(note = "use PublisherThread::spawn")]
    /// With `alone`, nobody has been watching the summary, so its ticks are carried out before anything starts.
    pub fn start(records: Publisher, wakes: Waker, alone: bool) -> Result<Self> {
        let project = Arc::clone(&records.project);
        let orders = Orders {
            project: Arc::clone(&project),
            queue: None,
            finished: Vec::new(),
            trouble: None,
            due: None,
            flush: false,
            complete: true,
            last: false,
        };
        let shared = Arc::new(Shared {
            orders: Mutex::new(orders),
            changed: Condvar::new(),
        });
        let mut desk = Desk::new(records);
        // What a crash left in a displaced file must be back before the sources are read.
        let mut first = desk.records.recover_rewrites().map(drop);
        if alone {
            first = first
                .and_then(|()| desk.records.lock())
                .and_then(|_turn| desk.follow_ticks(Duration::ZERO));
        }
        desk.report(first.err().as_ref());
        let theirs = Arc::clone(&shared);
        let thread = std::thread::Builder::new()
            .name("publisher".to_owned())
            .spawn(move || {
                /// Lets a waiting runner go on even after a panic.
                struct Leaving(Arc<Shared>, Waker);
                impl Drop for Leaving {
                    fn drop(&mut self) {
                        self.0.change(|orders| {
                            (orders.last, orders.flush, orders.complete) = (true, false, false)
                        });
                        self.1.send(Wakeup::Terminate);
                    }
                }
                (desk.serve(&Leaving(theirs, wakes).0), desk.notifier)
            });
        Ok(Self {
            shared,
            notifier: None,
            thread: Some(thread.context("start a thread for", &project.root)?),
        })
    }

    pub fn request_publish(&self) {
        let mut orders = self.shared.orders();
        if orders.due.is_none() {
            orders.due = Some(Instant::now());
            self.shared.changed.notify_all();
        }
    }

    pub fn set_queue(&self, project: Arc<Project>, queue: Arc<Queue>, finished: Vec<Arc<Job>>) {
        self.shared.change(|orders| {
            (orders.project, orders.queue, orders.finished) = (project, Some(queue), finished)
        });
        self.request_publish();
    }

    pub fn set_blocking_error(&self, trouble: Option<String>) {
        self.shared.change(|orders| orders.trouble = trouble);
        self.request_publish();
    }

    /// Waits until finished work is filed and ticks are carried out. Returns whether all that could be done.
    pub fn flush(&self, queue: Arc<Queue>) -> bool {
        self.shared
            .change(|orders| (orders.queue, orders.flush) = (Some(queue), !orders.last));
        self.shared
            .changed
            .wait_while(self.shared.orders(), |orders| orders.flush)
            .is_ok_and(|orders| orders.complete)
    }

    /// Writes the last pages, and commits.
    pub fn finish(&mut self, queue: Arc<Queue>) -> Result<()> {
        self.shared
            .change(|orders| (orders.queue, orders.last) = (Some(queue), true));
        let Some(thread) = self.thread.take() else {
            return Ok(());
        };
        let panicked = |_| {
            Error::Refused("the summary could not be written; this is a bug in fbatch".to_owned())
        };
        let (done, notifier) = thread.join().map_err(panicked)?;
        self.notifier = Some(notifier);
        done
    }
}

struct Desk {
    records: Publisher,
    /// The ticks that wait, and since when they have stood unchanged.
    ticks: Option<(Ticks, Instant)>,
    /// The unclear ticks that the terminal has been told of.
    doubts: Vec<String>,
    /// Ticks that could not be carried out, and why. They are tried again when they change, or after a restart.
    refused: Vec<((CheckboxAction, String), String)>,
    /// When to come back unasked.
    alarm: Option<Instant>,
    commit_after: Instant,
    prune_after: Instant,
    retry: Duration,
    error: Option<String>,
    notifier: Notifier,
    /// What the last pages said. It is sent after their commit, so that a command may push it.
    tidings: Option<RunStatus>,
}

impl Desk {
    fn new(records: Publisher) -> Self {
        let now = Instant::now();
        Self {
            records,
            ticks: None,
            refused: Vec::new(),
            alarm: None,
            commit_after: now,
            prune_after: now,
            retry: RETRY,
            error: None,
            doubts: Vec::new(),
            notifier: Notifier::default(),
            tidings: None,
        }
    }

    fn serve(&mut self, shared: &Shared) -> Result<()> {
        let mut rested = Instant::now();
        loop {
            let mut orders = self.next_orders(shared, rested);
            self.records
                .ledger
                .share_jobs(std::mem::take(&mut orders.finished));
            let Some(queue) = &orders.queue else { continue };
            self.records.project = Arc::clone(&orders.project);
            let done = self.round(&orders, queue, &mut rested);
            if let Some(tidings) = self.tidings.take() {
                self.notifier.update(&orders.project, tidings);
            }
            if orders.last {
                return done.and_then(|()| {
                    self.records
                        .troubles
                        .first()
                        .map_or(Ok(()), |trouble| Err(Error::Refused(trouble.clone())))
                });
            }
            self.report(done.as_ref().err());
            let complete = done.is_ok() && self.records.troubles.is_empty();
            if !complete {
                self.come_back(self.retry);
            }
            if complete && self.records.ledger.history().commits.error.is_none() {
                self.retry = RETRY;
            } else {
                self.retry = (self.retry * 2).min(LONGEST_RETRY);
            }
            if orders.flush {
                shared.change(|orders| (orders.flush, orders.complete) = (false, complete));
            }
        }
    }

    fn next_orders(&mut self, shared: &Shared, rested: Instant) -> Orders {
        let mut orders = shared.orders();
        loop {
            let now = Instant::now();
            let next = orders
                .due
                .map(|due| rested.max(due + GATHER))
                .or(self.alarm)
                .filter(|_| orders.queue.is_some());
            if orders.flush || orders.last || next.is_some_and(|next| next <= now) {
                (orders.due, self.alarm) = (None, None);
                let finished = std::mem::take(&mut orders.finished);
                return Orders {
                    finished,
                    ..orders.clone()
                };
            }
            orders = match next {
                Some(next) => {
                    shared
                        .changed
                        .wait_timeout(orders, next - now)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
                None => shared
                    .changed
                    .wait(orders)
                    .unwrap_or_else(PoisonError::into_inner),
            };
        }
    }

    fn come_back(&mut self, after: Duration) {
        self.alarm = self
            .alarm
            .into_iter()
            .chain(Instant::now().checked_add(after))
            .min();
    }

    fn report(&mut self, error: Option<&Error>) {
        let error = error
            .map(Error::to_string)
            .or(self.records.troubles.first().cloned());
        if let Some(error) = error
            .as_ref()
            .filter(|error| self.error.as_ref() != Some(error))
        {
            tracing::error!("{error}");
        }
        self.error = error;
    }

    fn round(&mut self, orders: &Orders, queue: &Queue, rested: &mut Instant) -> Result<()> {
        let turn = self.records.lock()?;
        let began = Instant::now();
        let filed = self.records.file();
        if !orders.last {
            self.follow_ticks(orders.project.config.settle.0)?;
        }
        let mut troubles: Vec<_> = self
            .refused
            .iter()
            .map(|(_, why)| format!("A tick was not carried out: {why}"))
            .collect();
        troubles.extend(
            orders
                .trouble
                .iter()
                .cloned()
                .chain(filed.as_ref().err().map(Error::to_string)),
        );
        // The last round, which follows a flush, writes the pages.
        let written = if orders.flush {
            Ok(())
        } else {
            self.records.write_pages(queue, !orders.last, &troubles)
        };
        drop(turn);
        // A page that cannot be written holds up neither the commit nor the notifications.
        troubles.extend(written.as_ref().err().map(Error::to_string));
        if !orders.flush {
            self.take_stock(queue, &troubles);
        }
        *rested = Instant::now() + (began.elapsed() * REST_FACTOR).min(LONGEST_REST);
        filed?;
        if let Some(after) = self.records.recover_rewrites()? {
            self.come_back(after);
        }
        if !orders.flush {
            self.commit(orders, queue, &troubles)?;
        }
        if orders.last || self.records.ledger.history().running().next().is_none() {
            self.tidy(orders.last)?;
        }
        written
    }

    /// For the live view and the notifications, if there are any.
    fn take_stock(&mut self, queue: &Queue, troubles: &[String]) {
        let project = &*self.records.project;
        let history = self.records.ledger.history();
        let view = LazyCell::new(|| {
            View::current(
                ScheduleContext::new(project, history, queue, Timestamp::now()),
                true,
            )
        });
        if live::is_on() {
            progress_log::show_totals(&view);
        }
        if !project.config.notify.is_empty() || self.notifier.is_active() {
            let mut around = publish::summary_context(project, history);
            around.errors = self
                .records
                .troubles
                .iter()
                .chain(troubles)
                .cloned()
                .collect();
            self.tidings = Some(RunStatus::new(&view, &around));
        }
    }

    fn commit(&mut self, orders: &Orders, queue: &Queue, troubles: &[String]) -> Result<()> {
        let history = self.records.ledger.history();
        let now = Instant::now();
        let owed = history.commits.pending.is_some() || history.commits.error.is_some();
        let quiet = history.commits.error.is_none()
            && history
                .active()
                .all(|job| !job.is_running() && !job.tasks.is_empty());
        if !orders.last
            && now < self.commit_after
            && !(quiet
                && queue
                    .items
                    .iter()
                    .all(|item| history.job_count(&item.key) > 0))
        {
            owed.then(|| self.come_back(self.commit_after - now));
            return Ok(());
        }
        let urge = if orders.last { Urge::Last } else { Urge::Owed };
        let still_owed = self
            .records
            .commit_with_pages(queue, !orders.last, troubles, urge)?;
        let stuck = self.records.ledger.history().commits.error.is_some();
        if owed {
            // A slow hook must not take up the night.
            self.commit_after = Instant::now()
                + (if stuck { self.retry } else { COMMIT_GAP }).max(now.elapsed() * REST_FACTOR);
        }
        if still_owed {
            self.come_back(self.commit_after.saturating_duration_since(Instant::now()));
        }
        Ok(())
    }

    fn tidy(&mut self, last: bool) -> Result<()> {
        if self.prune_after <= Instant::now() {
            self.prune_after = Instant::now() + PRUNE_GAP;
            if let Err(error) = self.records.prune() {
                tracing::debug!("nothing was pruned: {error}");
            }
        }
        if self.records.ledger.history().running().next().is_none()
            && let Err(error) = self.records.maintain()
        {
            tracing::debug!("git did no housekeeping: {error}");
        }
        if last || self.records.ledger.history().active().next().is_none() {
            self.records.ledger.update_index()
        } else {
            Ok(())
        }
    }

    /// Carries out the ticks that have stood unchanged for `settle`. Needs the turn.
    fn follow_ticks(&mut self, settle: Duration) -> Result<()> {
        let mut ticks = self.records.ticks();
        self.refused
            .retain(|(tick, _)| ticks.actions.contains(tick));
        ticks
            .actions
            .retain(|tick| self.refused.iter().all(|(refused, _)| refused != tick));
        let since = self
            .ticks
            .take()
            .filter(|(known, _)| *known == ticks)
            .map_or_else(Instant::now, |(_, since)| since);
        self.ticks = Some((ticks.clone(), since));
        self.records.ticking = ticks != Ticks::default() && since.elapsed() < settle;
        if self.records.ticking {
            self.come_back(settle.saturating_sub(since.elapsed()));
            return Ok(());
        }
        ticks
            .warnings
            .iter()
            .filter(|doubt| !self.doubts.contains(doubt))
            .for_each(|doubt| tracing::warn!("{doubt}"));
        self.doubts = ticks.warnings;
        for tick in ticks.actions {
            match ops::carry_out(&mut self.records, &tick.0, &tick.1) {
                Ok(receipt) => tracing::info!("{receipt}"),
                Err(error) if error.is_disk_unwritable() => return Err(error),
                Err(error) => {
                    tracing::warn!("a tick was not carried out: {error}");
                    self.refused.push((tick, error.to_string()));
                }
            }
        }
        Ok(())
    }
}
