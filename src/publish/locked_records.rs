//! The records lock, and the operations that need it.

use std::sync::{Arc, MutexGuard};

use super::archiver::Archiver;
use super::{
    CommitMode, PageInputs, Publisher, close_finished_worktrees, commit_results, left_operation,
    read_summary, survey,
};
use crate::base::error::{Error, Result};
use crate::fs::lock::FileLock;
use crate::fs::rewrite::Rewriter;
use crate::git;
use crate::ledger::{Ledger, runner_lock};
use crate::model::history::History;
use crate::model::project::Project;
use crate::project::rewound::RewoundItems;
use crate::project::sources::Sources;
use crate::report::ticks::{self, Ticks};

const LOCK_FILE: &str = "records.lock";

/// The exclusive right to change a project's archives, sources and pages.
///
/// The lock is taken before any other. Every command that changes something waits for it, so its
/// holder never waits for the commit lock, a merge or a git hook.
///
/// While the checkout is on [hold](git::checkout_hold), nothing is archived and no page is written.
pub struct LockedRecords<'a> {
    publisher: &'a Publisher,
    ledger: MutexGuard<'a, Ledger>,
    checkout_hold: Option<String>,
    _lock: FileLock,
}

impl<'a> LockedRecords<'a> {
    pub(super) fn acquire(publisher: &'a Publisher) -> Result<Self> {
        let project = publisher.project();
        let lock = FileLock::wait(&project.state_dir(), LOCK_FILE)?;
        let checkout_hold = git::checkout_hold(&project.root, &project.config.git);
        let mut ledger = publisher.ledger();
        ledger.catch_up()?;

        Ok(Self {
            publisher,
            ledger,
            checkout_hold,
            _lock: lock,
        })
    }

    pub fn project(&self) -> &'a Project {
        self.publisher.project()
    }

    pub fn history(&self) -> &History {
        self.ledger.history()
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    /// Whether the user's files must be left alone for now.
    pub fn is_on_hold(&self) -> bool {
        self.checkout_hold.is_some()
    }

    /// Fails while the checkout is on hold, for a command that cannot put off its edit.
    pub fn require_checkout(&self) -> Result<()> {
        match &self.checkout_hold {
            Some(reason) => Err(Error::refused(format!(
                "nothing is written in the checkout while {reason}"
            ))),
            None => Ok(()),
        }
    }

    /// The means to edit a file that the user may be saving.
    pub fn rewriter(&self) -> &'a Rewriter {
        self.publisher.rewriter()
    }

    /// Moves finished jobs from their sources to the archives.
    ///
    /// A source that cannot be changed holds up only its own jobs. Returns the errors of those.
    /// A job with a worktree is left until [`close_finished_worktrees`] has seen it.
    pub fn archive_finished(&mut self) -> Result<Vec<Error>> {
        if self.is_on_hold() {
            return Ok(Vec::new());
        }
        Archiver::new(self.publisher, &mut self.ledger).archive_finished()
    }

    /// Whether a job cannot be archived until [`close_finished_worktrees`] is called.
    pub fn has_worktrees_to_close(&self) -> bool {
        let closed = self.publisher.closed_worktrees();
        self.history()
            .awaiting_archive()
            .any(|job| !closed.covers(job))
    }

    /// Reads the summary's ticks that have not been carried out.
    pub fn read_ticks(&self) -> Result<Ticks> {
        // Another branch's summary may hold ticks that are long out of date.
        let page = read_summary(self.project())?.filter(|_| !self.is_on_hold());
        let page = page.unwrap_or_default();
        Ok(ticks::read_ticks(&page, self.history()))
    }

    /// Writes the summary and the pages of the run and of its active jobs.
    pub fn write_pages(&mut self, inputs: &PageInputs) -> Result<()> {
        if self.is_on_hold() {
            return Ok(());
        }

        let project = self.project();
        let rewriter = self.rewriter();
        self.publisher
            .pages()
            .write(project, rewriter, &mut self.ledger, inputs)
    }

    /// Writes the summary although the checkout is on hold, if a worker may be the cause. Returns
    /// whether it did, and `inputs` then name that worker's item.
    pub fn explain_hold(&mut self, inputs: &mut PageInputs) -> Result<bool> {
        let project = self.project();
        let notice = self
            .publisher
            .repo()?
            .and_then(|repo| left_operation::notice(&repo, self.history()));
        // A new untracked file could keep git from going back to the branch.
        let Some(notice) = notice.filter(|_| project.path(&project.summary_file()).exists()) else {
            return Ok(false);
        };

        inputs.errors = vec![notice];
        self.publisher.pages().write_summary_alone(
            project,
            self.rewriter(),
            self.history(),
            inputs,
        )?;
        Ok(true)
    }

    /// Publishes what a command has changed, and releases the lock.
    ///
    /// The change is in the ledger whatever happens here, so a failure is only logged.
    pub fn publish(self) {
        if let Err(error) = self.try_publish() {
            tracing::warn!("the summary is not up to date: {error}");
        }
    }

    fn try_publish(mut self) -> Result<()> {
        let publisher = self.publisher;
        if self.is_on_hold() {
            return Ok(());
        }

        // A live runner closes worktrees, writes the pages and commits by itself.
        let no_runner = runner_lock::live_runners(&self.project().state_dir()).is_empty();
        let has_git_work =
            self.has_worktrees_to_close() || survey::is_needed(self.project(), self.history());
        if no_runner && has_git_work {
            drop(self);
            close_finished_worktrees(publisher)?;
            survey::survey_branches(publisher);
            self = publisher.lock()?;
        }

        let source_errors = self.archive_finished()?;
        // Before the first run there is nothing to report.
        if no_runner && self.history().run.is_some() {
            let mut queue = Sources::read_queue(self.project(), self.history())?;
            RewoundItems::default().hold_back(&mut queue, self.project(), self.history());
            let inputs = PageInputs {
                queue: Arc::new(queue),
                has_live_runner: false,
                errors: source_errors.iter().map(Error::to_string).collect(),
                user_is_ticking: false,
            };
            self.write_pages(&inputs)?;
            drop(self);
            commit_results(publisher, &inputs, CommitMode::IfPending)?;
        }

        publisher.recover_rewrites()?;
        Ok(())
    }
}
