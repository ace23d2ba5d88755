//! A runner's picture of its project: the settings, the repository, the ledger and the queue.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::source_monitor::{Changes, SourceMonitor};
use crate::base::error::{LogErr, Result};
use crate::git::Repo;
use crate::ledger::Ledger;
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Event, Key};
use crate::ops::finalize;
use crate::project::{self, Overrides};
use crate::schedule::{Queue, ScheduleContext};

/// The facts that the runner decides from, and the ledger to which it writes its decisions.
pub struct ProjectState {
    project: Arc<Project>,
    repo: Option<Repo>,
    ledger: Ledger,
    sources: SourceMonitor,
}

impl ProjectState {
    pub fn new(
        project: Arc<Project>,
        repo: Option<Repo>,
        ledger: Ledger,
        sources: SourceMonitor,
    ) -> Self {
        Self {
            project,
            repo,
            ledger,
            sources,
        }
    }

    pub fn project(&self) -> &Arc<Project> {
        &self.project
    }

    pub fn repo(&self) -> Option<&Repo> {
        self.repo.as_ref()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub fn history(&self) -> &History {
        self.ledger.history()
    }

    pub fn queue(&self) -> &Arc<Queue> {
        self.sources.queue()
    }

    pub fn sources_mut(&mut self) -> &mut SourceMonitor {
        &mut self.sources
    }

    /// The facts as they were last read.
    pub fn context(&self, now: Timestamp) -> ScheduleContext<'_> {
        ScheduleContext::new(&self.project, self.history(), self.queue(), now)
    }

    /// Locks the ledger, and appends the events that `decide` derives from the current history.
    pub fn transact(
        &mut self,
        now: Timestamp,
        decide: impl FnOnce(ScheduleContext, Option<&Repo>) -> Vec<Event>,
    ) -> Result<()> {
        self.ledger.transact(|history| {
            let context = ScheduleContext::new(&self.project, history, self.sources.queue(), now);
            Ok(decide(context, self.repo.as_ref()))
        })
    }

    /// Adds a line to the open run's summary, if a run is open.
    pub fn record_notice(&mut self, text: &str, now: Timestamp) -> Result<()> {
        self.ledger
            .transact(|history| Ok(Vec::from_iter(notice(history, text, now))))
    }

    /// See [`finalize::record_lost_attempts`].
    pub fn record_lost_attempts(&mut self) -> Result<()> {
        finalize::record_lost_attempts(&self.project, &mut self.ledger)
    }

    /// See [`finalize::finish_jobs`].
    pub fn finish_jobs(&mut self, only: Option<&HashSet<Key>>) -> Result<()> {
        finalize::finish_jobs(&self.project, &mut self.ledger, only)
    }

    /// See [`SourceMonitor::on_event`].
    pub fn on_event(&mut self, event: &Event) {
        self.sources.on_event(event, self.ledger.history());
    }

    /// See [`SourceMonitor::refresh`].
    pub fn refresh_sources(&mut self, now: Timestamp) -> Changes {
        self.sources.refresh(&self.project, &mut self.ledger, now)
    }

    /// See [`SourceMonitor::is_unchanged`].
    pub fn is_source_unchanged(&mut self, source: &str, now: Timestamp) -> bool {
        self.sources.is_unchanged(&self.project, source, now)
    }

    /// Reads the configuration and the recipes again. After an error, the old ones stay in force.
    pub fn reload(&mut self, overrides: &Overrides) -> Result<()> {
        let loaded = project::load(self.project.root.clone())?;
        let project = project::for_running(loaded, overrides)?;
        self.sources.reconfigure(&project)?;

        // The publisher reports a broken repository when it next commits.
        self.repo = Repo::discover(&project.root, &project.config.git)
            .log_debug()
            .flatten();
        project::save_active_config(&project);
        self.project = Arc::new(project);
        Ok(())
    }
}

/// Returns the event that adds a line to the open run's summary, if a run is open.
pub fn notice(history: &History, text: &str, now: Timestamp) -> Option<Event> {
    history.open_run(now).map(|_| Event::Notice {
        text: text.to_owned(),
    })
}
