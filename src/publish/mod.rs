//! Brings the person's files into line with the ledger: archives, sources, pages, commits.
//!
//! Every step looks at what is left to do and is safe to repeat, so any process may take over after a crash.

pub mod archive_file;
mod archiver;
mod attachments;
mod commit;
pub mod job_pages;
mod pages;
mod prune;

use std::sync::Arc;

use crate::base::error::Result;
use crate::fs::lock::FileLock;
use crate::fs::rewrite::Rewriter;
use crate::git::Repo;
use crate::ledger::{Ledger, runner_lock};
use crate::model::project::Project;
use crate::project::sources::Sources;

pub use self::attachments::read_attachments;
pub use self::commit::Urge;
pub use self::pages::summary_context;

/// Held while the archives, sources or pages are changed. Taken before any other lock.
const RECORDS_LOCK: &str = "records.lock";
/// Held while fbatch moves one of the person's branches.
pub const COMMIT_LOCK: &str = "commit.lock";

pub struct Publisher {
    pub project: Arc<Project>,
    pub ledger: Ledger,
    pub rewriter: Rewriter,
    /// What kept the last filing from finishing.
    pub troubles: Vec<String>,
    /// The person may still be ticking, so a new doubt about their ticks is not written yet.
    pub ticking: bool,
    written: pages::Written,
    /// A page has changed since the last commit.
    pages_changed: bool,
    /// A commit has been made since git last had the chance of its housekeeping.
    unmaintained: bool,
}

impl Publisher {
    pub fn open(project: Arc<Project>) -> Result<Self> {
        Ok(Self::new(Ledger::open(&project)?, project))
    }

    pub fn new(ledger: Ledger, project: Arc<Project>) -> Self {
        Self {
            ledger,
            rewriter: Rewriter::new(&project.root, &project.state_dir()),
            troubles: Vec::new(),
            ticking: false,
            written: pages::Written::default(),
            pages_changed: false,
            unmaintained: false,
            project,
        }
    }

    /// Waits until no other process is changing the files, and catches up with what it did.
    pub fn lock(&mut self) -> Result<FileLock> {
        let turn = FileLock::wait(&self.project.state_dir(), RECORDS_LOCK)?;
        self.ledger.catch_up()?;
        Ok(turn)
    }

    pub fn repo(&self) -> Result<Option<Repo>> {
        Repo::discover(&self.project.root, &self.project.config.git)
    }

    /// Makes a change for a command, and publishes it. The change stands even if that fails.
    pub fn steer<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let turn = self.lock()?;
        let changed = change(self)?;
        if let Err(error) = self.publish(turn) {
            tracing::warn!("the summary is not up to date: {error}");
        }
        Ok(changed)
    }

    fn publish(&mut self, turn: FileLock) -> Result<()> {
        self.file()?;
        // A live runner does the rest by itself, and before the first run there is nothing to tell.
        if runner_lock::live_runners(&self.project.state_dir()).is_empty()
            && self.ledger.history().run.is_some()
        {
            let queue = Sources::read_queue(&self.project, self.ledger.history())?;
            self.write_pages(&queue, false, &[])?;
            drop(turn);
            self.commit_with_pages(&queue, false, &[], Urge::Owed)?;
        }
        self.recover_rewrites().map(drop)
    }

    /// Takes the last look at what a writer may have put into a file that was replaced under it.
    pub fn recover_rewrites(&self) -> Result<Option<std::time::Duration>> {
        let recovery = self.rewriter.recover()?;
        for copy in recovery.conflicts {
            tracing::warn!("an edit could not be merged; your text is kept in {copy}");
        }
        Ok(recovery.next_check)
    }
}
