//! Everything that a runner tells the user: its log, the published files, and its exit status.

use std::sync::Arc;

use super::RunSummary;
use super::progress_log::ProgressLog;
use super::project_state::ProjectState;
use super::publisher_thread::PublisherThread;
use crate::model::stored::{Event, Record, State};
use crate::report::View;
use crate::schedule::{ScheduleContext, Scope};

/// Passes what happens on to the progress log and the publisher.
pub struct Reporter {
    log: ProgressLog,
    publisher: PublisherThread,
    scope: Scope,
    /// Whether an error of fbatch's own, such as a full disk, keeps all work from starting.
    is_blocked: bool,
    any_item_failed: bool,
}

impl Reporter {
    pub fn new(log: ProgressLog, publisher: PublisherThread, scope: Scope) -> Self {
        Self {
            log,
            publisher,
            scope,
            is_blocked: false,
            any_item_failed: false,
        }
    }

    pub fn log(&mut self) -> &mut ProgressLog {
        &mut self.log
    }

    pub fn publisher(&mut self) -> &mut PublisherThread {
        &mut self.publisher
    }

    /// Whether an Accept tick is being carried out.
    pub fn is_accepting(&self) -> bool {
        self.publisher.is_accepting()
    }

    pub fn on_record(&mut self, record: &Record, context: ScheduleContext) {
        self.log.record(record, context);

        if let Event::Finished { key, outcome } = &record.event {
            self.any_item_failed |= outcome.state == State::Failed && self.scope.contains(key);
        }
    }

    /// Has the files written again, with the current queue.
    pub fn publish_queue(&self, state: &ProjectState) {
        let finished = state.history().finished();
        self.publisher.set_queue(
            Arc::clone(state.project()),
            Arc::clone(state.queue()),
            finished,
        );
    }

    pub fn any_item_failed(&self) -> bool {
        self.any_item_failed
    }

    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    /// Reports that no work can start, unless an earlier error already keeps it from starting.
    pub fn set_blocked(&mut self, error: String) {
        if !self.is_blocked {
            self.is_blocked = true;
            tracing::error!("no new work starts: {error}");
            self.publisher.set_blocking_error(Some(error));
        }
    }

    /// Reports that work can start again, if it could not.
    pub fn clear_blocked(&mut self) {
        if self.is_blocked {
            self.is_blocked = false;
            tracing::info!("work goes on");
            self.publisher.set_blocking_error(None);
        }
    }

    /// Logs the last lines, and returns what decides the exit status.
    pub fn close(&self, context: ScheduleContext) -> RunSummary {
        let view = View::current(context, false);
        self.log.close(&view);

        let work_remains = view.rows.iter().any(|row| {
            !row.state.is_final()
                && row.state != State::Running
                && !row.is_being_edited()
                && self.scope.contains(&row.item.key)
        });
        RunSummary {
            failed: self.any_item_failed || (self.scope.is_all() && context.queue.has_errors()),
            work_remains,
        }
    }
}
