//! The publisher thread's loop.
//!
//! It backs off in proportion to its work, so a lone item is published at once and a flood is
//! published in batches.

use std::cell::LazyCell;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Startup;
use super::accept_thread::AcceptThread;
use super::branch_watcher::BranchWatcher;
use super::git_thread::{GitResult, GitTask, GitThread};
use super::mailbox::{Mailbox, PublishRequest, RequestKind};
use super::tick_queue::{PendingDecisions, TickQueue};
use crate::base::error::{Error, LogErr, Result};
use crate::fs::project_dir;
use crate::git;
use crate::model::history::History;
use crate::notification::{Notifier, QueueStatus};
use crate::publish::{self, CommitMode, PageInputs, Publisher};
use crate::report::View;
use crate::runner::wake::{Waker, Wakeup};
use crate::runner::{POLL_INTERVAL, progress_log};
use crate::schedule::{Queue, ScheduleContext};
use crate::terminal::live;

/// After a piece of work, the next of its kind waits this many times as long as it took.
const BACKOFF_FACTOR: u32 = 8;
const MAX_PUBLISH_BACKOFF: Duration = Duration::from_secs(2);
/// While jobs keep ending, they share commits this far apart.
const COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// The first wait after a failure. It doubles each time.
const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const PRUNE_INTERVAL: Duration = Duration::from_secs(6 * 3600);
/// How long a checkout with no cache waits for another item, while nothing runs.
const IDLE_CHECKOUT_LIFETIME: Duration = Duration::from_secs(10);
/// How long git work runs alone before publishing goes on beside it. Most is done by then, and a
/// commit has at least read its files, so it does not catch an entry halfway to the archive.
const GIT_HEAD_START: Duration = Duration::from_millis(500);

/// Answers the requests in a [`Mailbox`].
pub struct Service {
    publisher: Publisher,
    mailbox: Arc<Mailbox>,
    ticks: TickQueue,
    branches: BranchWatcher,
    git: Option<GitThread>,
    accept: Option<AcceptThread>,
    waker: Waker,
    timers: PublishTimers,
    /// A commit has been made since git last had the chance to pack.
    needs_maintenance: bool,
    /// Why some sources could not be changed in the last pass.
    source_errors: Vec<String>,
    logged_error: Option<String>,
    /// The position of the ledger at the last look for the cause of a hold.
    hold_checked_at: Option<u64>,
    notifier: Notifier,
    /// What the last pages said. It is sent after their commit, which a command may then push.
    unsent_status: Option<QueueStatus>,
}

/// When each kind of work may next be done.
struct PublishTimers {
    publish_after: Instant,
    commit_after: Instant,
    prune_after: Instant,
    /// When to make a pass without being asked.
    wakeup: Option<Instant>,
    retry_delay: Duration,
}

impl PublishTimers {
    fn new(now: Instant) -> Self {
        Self {
            publish_after: now,
            commit_after: now,
            prune_after: now,
            wakeup: None,
            retry_delay: MIN_RETRY_DELAY,
        }
    }

    fn wake_at(&mut self, time: Instant) {
        self.wakeup = Some(self.wakeup.map_or(time, |earlier| earlier.min(time)));
    }

    fn wake_in(&mut self, delay: Duration) {
        if let Some(time) = Instant::now().checked_add(delay) {
            self.wake_at(time);
        }
    }
}

/// What was done under the records lock, and what is left for git.
struct FileUpdate {
    inputs: PageInputs,
    decisions: PendingDecisions,
    /// A page that cannot be written holds up neither the commit nor the notifications.
    pages_result: Result<()>,
}

impl Service {
    pub fn new(publisher: Publisher, mailbox: Arc<Mailbox>, waker: Waker) -> Self {
        Self {
            publisher,
            mailbox,
            ticks: TickQueue::default(),
            branches: BranchWatcher::default(),
            git: None,
            accept: None,
            waker,
            timers: PublishTimers::new(Instant::now()),
            needs_maintenance: false,
            source_errors: Vec::new(),
            logged_error: None,
            hold_checked_at: None,
            notifier: Notifier::default(),
            unsent_status: None,
        }
    }

    /// Does what must be done before the runner first reads the sources.
    pub fn prepare(&mut self, startup: Startup) {
        let result = self.try_prepare(startup);
        self.log_new_error(result.err());
    }

    fn try_prepare(&mut self, startup: Startup) -> Result<()> {
        if self.is_on_hold() {
            return Ok(());
        }

        // A crash may have left some of the user's text in a displaced file.
        self.publisher.recover_rewrites()?;
        self.finish_interrupted_merge(Duration::MAX)?;
        if startup == Startup::BesidePeers {
            return Ok(());
        }

        // A ticked Retry needs its job archived.
        publish::close_finished_worktrees(&self.publisher)?;
        loop {
            let decisions = self
                .ticks
                .apply(&mut self.publisher.lock()?, Duration::ZERO)?;
            if !self.start_decisions(decisions, Duration::MAX)? {
                return Ok(());
            }
        }
    }

    /// Answers requests until the final one, and returns its result.
    pub fn serve(&mut self) -> Result<()> {
        loop {
            let mut request = self
                .mailbox
                .next_request(self.timers.publish_after, self.timers.wakeup.take());
            self.publisher.set_project(Arc::clone(&request.project));
            self.publisher
                .ledger()
                .share_jobs(mem::take(&mut request.finished_jobs));

            // If git work from an earlier pass has failed, this pass is made all the same.
            let git_result = self
                .collect_git(Duration::ZERO)
                .and_then(|()| self.finish_git_if_awaited(&request));
            let accept_result = self.collect_accept(request.kind == RequestKind::Final);
            let result = self.publish(&request).and(git_result).and(accept_result);
            // Only now, since this pass has carried out the ticks that waited for the merge.
            if self.accept.is_none() && self.mailbox.set_accepting(false) {
                self.waker.send(Wakeup::Changed);
            }
            self.send_notifications();

            if request.kind == RequestKind::Final {
                result?;
                return self
                    .source_errors
                    .first()
                    .map_or(Ok(()), |error| Err(Error::refused(error)));
            }

            let succeeded = result.is_ok() && self.source_errors.is_empty();
            self.log_new_error(result.err());
            self.plan_retry(succeeded);
            if request.kind == RequestKind::Flush {
                self.mailbox.answer_flush(succeeded);
            }
        }
    }

    pub fn into_notifier(self) -> Notifier {
        self.notifier
    }

    /// Makes one pass: the files first, and then whatever git work is due.
    fn publish(&mut self, request: &PublishRequest) -> Result<()> {
        if self.is_on_hold() {
            self.timers.wake_in(POLL_INTERVAL);
            return self.explain_hold(request);
        }

        let git_timeout = if request.kind == RequestKind::Routine {
            GIT_HEAD_START
        } else {
            Duration::MAX
        };

        self.finish_interrupted_merge(git_timeout)?;
        let mut update = self.update_files(request)?;
        while self.start_decisions(mem::take(&mut update.decisions), GIT_HEAD_START)? {
            self.finish_git_if_awaited(request)?;
            if self.git.is_none() {
                update = self.update_files(request)?;
            }
        }

        if let Some(delay) = self.publisher.recover_rewrites()? {
            self.timers.wake_in(delay);
        }
        match request.kind {
            RequestKind::Routine => self.commit_if_due(update.inputs)?,
            RequestKind::Flush => {}
            RequestKind::Final => self.run_git(
                GitTask::Commit(update.inputs, CommitMode::Final),
                git_timeout,
            )?,
        }
        self.clean_up(request.kind, git_timeout)?;
        update.pages_result
    }

    /// Has the summary name an item that may have put the checkout on hold.
    fn explain_hold(&mut self, request: &PublishRequest) -> Result<()> {
        if project_dir::has_left() {
            return Ok(());
        }

        let mut records = self.publisher.lock()?;
        let position = Some(records.history().position);
        let is_final = request.kind == RequestKind::Final;
        if mem::replace(&mut self.hold_checked_at, position) == position && !is_final {
            return Ok(());
        }

        let mut inputs = PageInputs {
            queue: Arc::clone(&request.queue),
            has_live_runner: !is_final,
            errors: Vec::new(),
            user_is_ticking: false,
        };
        let is_explained = records.explain_hold(&mut inputs)?;
        drop(records);
        if is_explained {
            self.update_totals(&inputs, request);
        }
        Ok(())
    }

    /// Closes worktrees and surveys the branches. Then archives, carries out ticks and writes the
    /// pages, under the records lock.
    fn update_files(&mut self, request: &PublishRequest) -> Result<FileUpdate> {
        let (mut records, close_result) = loop {
            let close_result = publish::close_finished_worktrees(&self.publisher);
            self.branches.update(&self.publisher, &self.mailbox);
            publish::survey_branches(&self.publisher);
            let records = self.publisher.lock()?;

            // A job that has ended meanwhile is left for the pass that its record brings. The last
            // one is not, since this pass then commits and announces the end of the work.
            let missed_last_job =
                records.has_worktrees_to_close() && records.history().running().next().is_none();
            if close_result.is_err() || !missed_last_job {
                break (records, close_result);
            }
        };
        let start = Instant::now();
        if records.is_on_hold() {
            self.timers.wake_in(POLL_INTERVAL);
        }

        let archive_result = close_result.and_then(|()| records.archive_finished());
        self.source_errors = archive_result
            .iter()
            .flatten()
            .map(Error::to_string)
            .collect();

        let mut decisions = PendingDecisions::default();
        if request.kind != RequestKind::Final {
            let settle = request.project.config.settle.0;
            decisions = self.ticks.apply(&mut records, settle)?;
            if let Some(accept) = &self.accept {
                let is_withdrawn = |tick| self.ticks.is_withdrawn(tick, records.history());
                if accept.ticks().iter().any(is_withdrawn) {
                    accept.cancel();
                }
            }
            if let Some(since) = self.ticks.unsettled_since() {
                self.timers.wake_in(settle.saturating_sub(since.elapsed()));
            }
        }

        let mut errors = self.source_errors.clone();
        errors.extend(self.ticks.errors());
        errors.extend(request.blocking_error.clone());
        errors.extend(archive_result.as_ref().err().map(Error::to_string));
        let mut inputs = PageInputs {
            queue: Arc::clone(&request.queue),
            has_live_runner: request.kind != RequestKind::Final,
            errors,
            user_is_ticking: self.ticks.unsettled_since().is_some(),
        };

        // A flush leaves the pages to the pass after it, unless git is holding it up.
        let mut pages_result = Ok(());
        if request.kind != RequestKind::Flush || self.git.is_some() || self.accept.is_some() {
            pages_result = records.write_pages(&inputs);
            drop(records);
            inputs
                .errors
                .extend(pages_result.as_ref().err().map(Error::to_string));
            self.update_totals(&inputs, request);
        }

        self.timers.publish_after =
            Instant::now() + (start.elapsed() * BACKOFF_FACTOR).min(MAX_PUBLISH_BACKOFF);
        archive_result?;
        Ok(FileUpdate {
            inputs,
            decisions,
            pages_result,
        })
    }

    /// Passes what the pages say to the live view and the notifications, if there are any.
    fn update_totals(&mut self, inputs: &PageInputs, request: &PublishRequest) {
        let project = self.publisher.project();
        let ledger = self.publisher.ledger();
        let history = ledger.history();
        let context = ScheduleContext::new(project, history, &inputs.queue, Timestamp::now());
        let view = LazyCell::new(|| View::current(context, true));

        if live::is_on() {
            progress_log::show_totals(&view);
        }
        if !project.config.notify.is_empty() || self.notifier.is_active() {
            let mut context = publish::summary_context(project, history);
            context.errors.clone_from(&inputs.errors);
            self.unsent_status = Some(QueueStatus::new(&view, &context, request.awaits_rehearsal));
        }
    }

    fn send_notifications(&mut self) {
        if !self.git.as_ref().is_some_and(GitThread::is_commit)
            && let Some(status) = self.unsent_status.take()
        {
            self.notifier.update(self.publisher.project(), status);
        }
    }

    fn commit_if_due(&mut self, inputs: PageInputs) -> Result<()> {
        if !self.is_commit_pending() {
            return Ok(());
        }

        let is_due = self.timers.commit_after <= Instant::now()
            || is_last_commit_for_now(self.publisher.ledger().history(), &inputs.queue);
        if is_due {
            self.run_git(
                GitTask::Commit(inputs, CommitMode::IfPending),
                GIT_HEAD_START,
            )?;
        }

        // The end of git work brings a pass by itself.
        if self.git.is_none() && self.is_commit_pending() {
            self.timers.wake_at(self.timers.commit_after);
        }
        Ok(())
    }

    /// Prunes, lets git pack and indexes the ledger, as far as running work allows.
    fn clean_up(&mut self, kind: RequestKind, git_timeout: Duration) -> Result<()> {
        let is_final = kind == RequestKind::Final;
        if !is_final && self.has_running_attempts() {
            return Ok(());
        }

        if self.timers.prune_after <= Instant::now() {
            self.run_git(GitTask::Prune, git_timeout)?;
        }
        self.remove_idle_checkouts(is_final);
        if self.needs_maintenance && !self.has_running_attempts() {
            self.run_git(GitTask::Maintain, git_timeout)?;
        }

        let mut ledger = self.publisher.ledger();
        if is_final || ledger.history().active().next().is_none() {
            ledger.update_index()?;
        }
        Ok(())
    }

    fn remove_idle_checkouts(&mut self, is_final: bool) {
        let min_idle = if is_final {
            Duration::ZERO
        } else {
            IDLE_CHECKOUT_LIFETIME
        };
        if let Some(delay) = publish::remove_idle_checkouts(&self.publisher, min_idle) {
            self.timers.wake_in(delay);
        }
    }

    /// Starts the rejections, or else the merges, and waits up to `timeout` for what needs no check.
    ///
    /// Returns whether the ticks may now be different.
    fn start_decisions(&mut self, decisions: PendingDecisions, timeout: Duration) -> Result<bool> {
        if !decisions.rejections.is_empty() {
            let can_start = self.git.is_none();
            self.run_git(GitTask::Reject(decisions.rejections), timeout)?;
            return Ok(can_start);
        }
        if decisions.is_empty() || self.accept.is_some() || self.mailbox.is_stopping() {
            return Ok(false);
        }

        let accept = AcceptThread::spawn(decisions.accepted, &self.publisher, &self.mailbox)?;
        self.mailbox.set_accepting(true);
        self.accept.insert(accept).wait_unless_checking(timeout);
        self.collect_accept(false)?;
        Ok(self.accept.is_none())
    }

    /// Takes in the result of the accept thread if it has ended, or ends it if `must_end`.
    fn collect_accept(&mut self, must_end: bool) -> Result<()> {
        let Some(accept) = self.accept.take_if(|accept| must_end || accept.is_done()) else {
            return Ok(());
        };
        if !accept.is_done() || self.mailbox.is_stopping() {
            accept.cancel();
        }
        self.ticks.finish_decisions(Vec::from_iter(accept.join()))
    }

    fn finish_interrupted_merge(&mut self, timeout: Duration) -> Result<()> {
        let mut ledger = self.publisher.ledger();
        ledger.catch_up()?;
        let has_intent = ledger.history().merge_intent().is_some();
        drop(ledger);

        if has_intent && self.accept.is_none() {
            self.run_git(GitTask::FinishMerge, timeout)?;
        }
        Ok(())
    }

    /// Starts `task`, and waits up to `timeout` for it.
    ///
    /// If git is busy the task is dropped. The pass that follows that work finds it due again.
    fn run_git(&mut self, task: GitTask, timeout: Duration) -> Result<()> {
        if self.git.is_some() {
            return Ok(());
        }
        self.git = Some(GitThread::spawn(task, &self.publisher, &self.mailbox)?);
        self.collect_git(timeout)
    }

    /// Waits for the git thread, if the runner is waiting for `request`.
    fn finish_git_if_awaited(&mut self, request: &PublishRequest) -> Result<()> {
        if request.kind == RequestKind::Routine || self.git.is_none() {
            return Ok(());
        }

        // The wait may be long, so the files come first. The update after it reports any error.
        self.update_files(request).log_debug();
        self.collect_git(Duration::MAX)
    }

    /// Takes in the result of the git thread, if there is one and it ends within `timeout`.
    fn collect_git(&mut self, timeout: Duration) -> Result<()> {
        let Some(thread) = self.git.take_if(|_| self.mailbox.collect_git_done(timeout)) else {
            return Ok(());
        };

        match thread.join() {
            GitResult::Decided(results) => self.ticks.finish_decisions(results)?,
            GitResult::Committed { result, duration } => {
                let interval = if self.has_commit_error() {
                    self.timers.retry_delay
                } else {
                    COMMIT_INTERVAL
                };
                // A slow hook must not run all night.
                self.timers.commit_after = Instant::now() + interval.max(duration * BACKOFF_FACTOR);
                self.needs_maintenance |= result?;
            }
            GitResult::MergeFinished => {}
            GitResult::Pruned => self.timers.prune_after = Instant::now() + PRUNE_INTERVAL,
            GitResult::Maintained { was_skipped } => self.needs_maintenance = was_skipped,
        }
        Ok(())
    }

    fn plan_retry(&mut self, succeeded: bool) {
        if !succeeded {
            self.timers.wake_in(self.timers.retry_delay);
        }
        self.timers.retry_delay = if succeeded && !self.has_commit_error() {
            MIN_RETRY_DELAY
        } else {
            (self.timers.retry_delay * 2).min(MAX_RETRY_DELAY)
        };
    }

    /// Logs what went wrong in a pass, unless the same went wrong in the one before.
    fn log_new_error(&mut self, error: Option<Error>) {
        let message = error
            .map(|error| error.to_string())
            .or_else(|| self.source_errors.first().cloned());
        if let Some(message) = &message
            && self.logged_error.as_ref() != Some(message)
        {
            tracing::error!("{message}");
        }
        self.logged_error = message;
    }

    /// Whether the files must be left alone. A runner whose project has moved starts again there.
    fn is_on_hold(&self) -> bool {
        let project = self.publisher.project();
        project_dir::has_left() || git::checkout_hold(&project.root, &project.config.git).is_some()
    }

    fn is_commit_pending(&self) -> bool {
        publish::is_commit_pending(self.publisher.ledger().history())
    }

    fn has_commit_error(&self) -> bool {
        self.publisher.ledger().history().commits.error.is_some()
    }

    fn has_running_attempts(&self) -> bool {
        self.publisher.ledger().history().running().next().is_some()
    }
}

/// Whether no more results are about to come, so that a commit has nothing to wait for.
fn is_last_commit_for_now(history: &History, queue: &Queue) -> bool {
    history.commits.error.is_none()
        && history
            .active()
            .all(|job| !job.is_running() && !job.tasks.is_empty())
        && queue
            .items
            .iter()
            .all(|item| history.job_count(&item.key) > 0)
}
