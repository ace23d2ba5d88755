//! The state that the runner, the publisher thread and its git thread share.

use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::model::history::Job;
use crate::model::project::Project;
use crate::schedule::Queue;

/// Records come in bursts, such as "queued" and then "started", and one page can show them all.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// One request to bring the files up to date.
pub struct PublishRequest {
    pub kind: RequestKind,
    pub project: Arc<Project>,
    pub queue: Arc<Queue>,
    pub finished_jobs: Vec<Arc<Job>>,
    pub blocking_error: Option<String>,
    pub awaits_rehearsal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    /// Nobody waits for it.
    Routine,
    /// The runner waits for archiving and ticks. The pages and the commit are left for later.
    Flush,
    /// The runner is exiting, and waits for the pages and the commit. Ticks are left alone.
    Final,
}

/// Collects requests, so that any number of them is answered by one pass.
pub struct Mailbox {
    state: Mutex<MailboxState>,
    changed: Condvar,
}

struct MailboxState {
    project: Arc<Project>,
    /// `None` until the runner has read the sources.
    queue: Option<Arc<Queue>>,
    finished_jobs: Vec<Arc<Job>>,
    blocking_error: Option<String>,
    awaits_rehearsal: bool,
    /// When the oldest unanswered routine request came.
    requested_at: Option<Instant>,
    flush: Flush,
    is_exiting: bool,
    /// The git thread has ended, and its result has not been collected.
    git_is_done: bool,
    /// An Accept tick is being carried out, and may take as long as a check.
    is_accepting: bool,
    /// The runner has been asked to stop at once.
    is_stopping: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flush {
    Requested,
    Succeeded,
    Failed,
}

impl Mailbox {
    pub fn new(project: Arc<Project>) -> Self {
        let state = MailboxState {
            project,
            queue: None,
            finished_jobs: Vec::new(),
            blocking_error: None,
            awaits_rehearsal: false,
            requested_at: None,
            flush: Flush::Succeeded,
            is_exiting: false,
            git_is_done: false,
            is_accepting: false,
            is_stopping: false,
        };
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn request_publish(&self) {
        let mut state = self.state();
        if state.requested_at.is_none() {
            state.requested_at = Some(Instant::now());
            self.changed.notify_all();
        }
    }

    pub fn set_queue(
        &self,
        project: Arc<Project>,
        queue: Arc<Queue>,
        finished_jobs: Vec<Arc<Job>>,
    ) {
        self.update(|state| {
            state.project = project;
            state.queue = Some(queue);
            state.finished_jobs = finished_jobs;
        });
    }

    pub fn set_blocking_error(&self, error: Option<String>) {
        self.state().blocking_error = error;
    }

    /// Returns the earlier value.
    pub fn replace_awaits_rehearsal(&self, awaits: bool) -> bool {
        mem::replace(&mut self.state().awaits_rehearsal, awaits)
    }

    /// Returns what it was before.
    pub fn set_accepting(&self, is_accepting: bool) -> bool {
        mem::replace(&mut self.state().is_accepting, is_accepting)
    }

    pub fn is_accepting(&self) -> bool {
        self.state().is_accepting
    }

    pub fn request_stop(&self) {
        self.state().is_stopping = true;
    }

    pub fn is_stopping(&self) -> bool {
        self.state().is_stopping
    }

    /// Requests a flush, and waits to hear whether it succeeded.
    pub fn flush(&self, queue: Arc<Queue>) -> bool {
        self.update(|state| {
            state.queue = Some(queue);
            if !state.is_exiting {
                state.flush = Flush::Requested;
            }
        });

        self.changed
            .wait_while(self.state(), |state| state.flush == Flush::Requested)
            .is_ok_and(|state| state.flush == Flush::Succeeded)
    }

    pub fn answer_flush(&self, succeeded: bool) {
        self.update(|state| {
            state.flush = if succeeded {
                Flush::Succeeded
            } else {
                Flush::Failed
            }
        });
    }

    pub fn request_exit(&self, queue: Arc<Queue>) {
        self.update(|state| {
            state.queue = Some(queue);
            state.is_exiting = true;
        });
    }

    /// Notes that the publisher thread has ended, so that every flush fails at once.
    pub fn close(&self) {
        self.update(|state| {
            state.is_exiting = true;
            state.flush = Flush::Failed;
        });
    }

    /// Waits for the next request.
    ///
    /// A routine one is held back until `not_before`. If none comes, one is made up at `wakeup`.
    pub fn next_request(&self, not_before: Instant, wakeup: Option<Instant>) -> PublishRequest {
        let mut state = self.state();
        loop {
            let now = Instant::now();
            let due = match state.requested_at {
                _ if state.queue.is_none() => None,
                _ if state.is_exiting || state.flush == Flush::Requested || state.git_is_done => {
                    Some(now)
                }
                Some(requested_at) => Some(not_before.max(requested_at + DEBOUNCE)),
                None => wakeup,
            };

            if due.is_some_and(|due| due <= now)
                && let Some(request) = state.take_request()
            {
                return request;
            }
            state = match due {
                Some(due) => {
                    self.changed
                        .wait_timeout(state, due - now)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
                None => self
                    .changed
                    .wait(state)
                    .unwrap_or_else(PoisonError::into_inner),
            };
        }
    }

    /// Notes that the git thread has ended. Unless that is collected first, it counts as a request.
    pub fn report_git_done(&self) {
        self.update(|state| state.git_is_done = true);
    }

    /// Waits up to `timeout` for [`Self::report_git_done`], and returns whether it came.
    pub fn collect_git_done(&self, timeout: Duration) -> bool {
        let (mut state, _) = self
            .changed
            .wait_timeout_while(self.state(), timeout, |state| !state.git_is_done)
            .unwrap_or_else(PoisonError::into_inner);
        mem::take(&mut state.git_is_done)
    }

    fn state(&self) -> MutexGuard<'_, MailboxState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut MailboxState)) {
        change(&mut self.state());
        self.changed.notify_all();
    }
}

impl MailboxState {
    fn take_request(&mut self) -> Option<PublishRequest> {
        let queue = self.queue.clone()?;
        let kind = if self.is_exiting {
            RequestKind::Final
        } else if self.flush == Flush::Requested {
            RequestKind::Flush
        } else {
            RequestKind::Routine
        };

        self.requested_at = None;
        Some(PublishRequest {
            kind,
            project: Arc::clone(&self.project),
            queue,
            finished_jobs: mem::take(&mut self.finished_jobs),
            blocking_error: self.blocking_error.clone(),
            awaits_rehearsal: self.awaits_rehearsal && !self.is_exiting,
        })
    }
}
