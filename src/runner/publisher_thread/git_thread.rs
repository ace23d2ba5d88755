//! Runs one piece of git work at a time, beside the publisher thread.
//!
//! The thread exists only while it has work, and shares the publisher's ledger. So an idle runner
//! has no further thread to wake, and no further copy of the history.

use std::panic;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::mailbox::Mailbox;
use super::tick_queue::{DecisionResult, PendingRejection};
use crate::base::error::{IoContext, LogErr, Result};
use crate::ops;
use crate::publish::{self, CommitMode, PageInputs, Publisher};

/// Work that may wait for the commit lock, a hook or a large repository.
pub enum GitTask {
    Reject(Vec<PendingRejection>),
    /// Finish the merge of a process that was killed.
    FinishMerge,
    Commit(PageInputs, CommitMode),
    Prune,
    Maintain,
}

/// What came of a [`GitTask`].
pub enum GitResult {
    Decided(Vec<DecisionResult>),
    Committed {
        /// Whether a commit was made.
        result: Result<bool>,
        duration: Duration,
    },
    MergeFinished,
    Pruned,
    Maintained {
        /// Another process held the commit lock.
        was_skipped: bool,
    },
}

impl GitTask {
    fn run(self, publisher: &Publisher) -> GitResult {
        match self {
            Self::Reject(decisions) => GitResult::Decided(
                decisions
                    .into_iter()
                    .map(|decision| decision.apply(publisher))
                    .collect(),
            ),
            Self::FinishMerge => {
                ops::finish_interrupted_merge(publisher).log_err();
                GitResult::MergeFinished
            }
            Self::Commit(inputs, mode) => {
                let start = Instant::now();
                let result = publish::commit_results(publisher, &inputs, mode);
                GitResult::Committed {
                    result,
                    duration: start.elapsed(),
                }
            }
            Self::Prune => {
                if let Err(error) = publish::prune(publisher) {
                    tracing::debug!("nothing was pruned: {error}");
                }
                GitResult::Pruned
            }
            Self::Maintain => {
                let result = publish::run_git_maintenance(publisher);
                if let Err(error) = &result {
                    tracing::debug!("git did no maintenance: {error}");
                }
                GitResult::Maintained {
                    was_skipped: matches!(result, Ok(false)),
                }
            }
        }
    }
}

/// A [`GitTask`] in progress.
pub struct GitThread {
    handle: JoinHandle<GitResult>,
    is_commit: bool,
}

impl GitThread {
    /// Starts `task`. Its end is reported to `mailbox`.
    pub fn spawn(task: GitTask, publisher: &Publisher, mailbox: &Arc<Mailbox>) -> Result<Self> {
        let is_commit = matches!(task, GitTask::Commit(..));
        let thread_publisher = publisher.clone();
        let mailbox = Arc::clone(mailbox);

        let handle = thread::Builder::new()
            .name("git".to_owned())
            .spawn(move || {
                let _done_guard = DoneGuard(mailbox);
                task.run(&thread_publisher)
            })
            .context("start a thread for", &publisher.project().root)?;
        Ok(Self { handle, is_commit })
    }

    pub fn is_commit(&self) -> bool {
        self.is_commit
    }

    /// Waits for the result. A panic on the thread goes on in the caller.
    pub fn join(self) -> GitResult {
        self.handle
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

/// Reports the end of the thread, even by a panic.
struct DoneGuard(Arc<Mailbox>);

impl Drop for DoneGuard {
    fn drop(&mut self) {
        self.0.report_git_done();
    }
}
