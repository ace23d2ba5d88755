//! The handle through which a process publishes to one project.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::LockedRecords;
use super::page_writer::PageWriter;
use super::worktrees::ClosedWorktrees;
use crate::base::error::Result;
use crate::fs::rewrite::Rewriter;
use crate::git::Repo;
use crate::ledger::Ledger;
use crate::model::project::Project;

/// A project's ledger and files, open for publishing.
///
/// Clones share one ledger, so a thread that does git work needs no second copy of the history.
#[derive(Clone)]
pub struct Publisher {
    project: Arc<Project>,
    ledger: Arc<Mutex<Ledger>>,
    pages: Arc<Mutex<PageWriter>>,
    closed_worktrees: Arc<Mutex<ClosedWorktrees>>,
    rewriter: Rewriter,
}

impl Publisher {
    /// Opens the project's ledger, creating it if need be.
    pub fn open(project: &Project) -> Result<Self> {
        Ok(Self::new(Arc::new(project.clone()), Ledger::open(project)?))
    }

    /// Publishes from a ledger that is already open.
    pub fn new(project: Arc<Project>, ledger: Ledger) -> Self {
        Self {
            ledger: Arc::new(Mutex::new(ledger)),
            pages: Arc::default(),
            closed_worktrees: Arc::default(),
            rewriter: Rewriter::new(&project.root, &project.state_dir()),
            project,
        }
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    /// Switches to reloaded settings. Earlier clones keep the old ones.
    pub fn set_project(&mut self, project: Arc<Project>) {
        self.project = project;
    }

    /// Waits until no other process is changing the files, and catches up with the ledger.
    pub fn lock(&self) -> Result<LockedRecords<'_>> {
        LockedRecords::acquire(self)
    }

    /// Borrows the ledger, for work that changes none of the user's files.
    ///
    /// Every clone waits until the borrow ends, so do not keep it while waiting or running git.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The ledger that [`Self::ledger`] borrows, for work that borrows it now and then.
    pub fn shared_ledger(&self) -> &Mutex<Ledger> {
        &self.ledger
    }

    /// The git repository that holds the project, if there is one.
    pub fn repo(&self) -> Result<Option<Repo>> {
        Repo::discover(&self.project.root, &self.project.config.git)
    }

    /// Merges what an editor has saved into files that were replaced under it.
    ///
    /// Returns how soon to call again, if such a save may still come.
    pub fn recover_rewrites(&self) -> Result<Option<Duration>> {
        let recovery = self.rewriter.recover()?;
        for copy in recovery.conflicts {
            tracing::warn!("an edit could not be merged; your text is kept in {copy}");
        }
        Ok(recovery.next_check)
    }

    pub(super) fn pages(&self) -> MutexGuard<'_, PageWriter> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn closed_worktrees(&self) -> MutexGuard<'_, ClosedWorktrees> {
        self.closed_worktrees
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn rewriter(&self) -> &Rewriter {
        &self.rewriter
    }
}
