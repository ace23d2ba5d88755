//! A read-only picture of a project at one moment, for commands that only report.

use std::sync::Arc;

use jiff::Timestamp;

use super::rewound::RewoundItems;
use super::sources::Sources;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{Error, Result};
use crate::git;
use crate::ledger::{Ledger, runner_lock};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Item, Key};
use crate::report::View;
use crate::report::json::detail::Detail;
use crate::schedule::{NameIndex, Queue, ScheduleContext};

/// A project with its history and its queue.
pub struct Snapshot {
    pub project: Project,
    pub history: History,
    pub queue: Queue,
    pub has_live_runner: bool,
    /// Why nothing may run or be written in the checkout now.
    pub checkout_hold: Option<String>,
}

impl Snapshot {
    /// Reads the ledger and the sources. It writes nothing.
    pub fn take(project: Project) -> Result<Self> {
        let history = Ledger::read_only(&project)?;
        let mut queue = Sources::read_queue(&project, &history)?;
        RewoundItems::default().hold_back(&mut queue, &project, &history);

        let checkout_hold = git::checkout_hold(&project.root, &project.config.git);
        if let Some(reason) = &checkout_hold {
            queue.diagnostics.push(Diagnostic::warning(
                &project.config.inbox,
                1,
                format!("nothing runs or is written while {reason}"),
                "results wait in the ledger, and work goes on once that is over",
            ));
        }
        let has_live_runner = !runner_lock::live_runners(&project.state_dir()).is_empty();

        Ok(Self {
            project,
            history,
            queue,
            has_live_runner,
            checkout_hold,
        })
    }

    /// The state of every item at the current time, for reports.
    pub fn view(&self) -> View<'_> {
        let now = Timestamp::now();
        let context = ScheduleContext::new(&self.project, &self.history, &self.queue, now);
        View::current(context, self.has_live_runner)
    }

    /// The item that `name` refers to: an id, a unique prefix of one, or a slug.
    pub fn resolve(&self, name: &str) -> Result<Key> {
        let items = self.queue.all_items();
        NameIndex::new(&items, &self.history)
            .resolve(name)
            .map_err(Error::usage)
    }

    /// The item as its source has it, whether or not it can run.
    pub fn item_in_source(&self, key: &Key) -> Option<&Arc<Item>> {
        let mut items = self.queue.items.iter().chain(&self.queue.invalid);
        items.find(|item| item.key == *key)
    }

    /// An item's newest job, read from the ledger if the history has only its summary.
    pub fn job(&self, key: &Key) -> Result<Option<Job>> {
        Ledger::load_job(&self.project.state_dir(), &self.history, key)
    }

    /// All that is known of an item, whether it is queued, running or finished.
    pub fn detail(&self, key: &Key) -> Result<Detail> {
        let view = self.view();
        if let Some(row) = view.rows.iter().rfind(|row| row.item.key == *key) {
            let reason = view.reason(row);
            return Ok(Detail::new(
                row.item,
                row.job,
                row.state,
                row.outcome(),
                reason,
            ));
        }

        if let Some(job) = self.job(key)?
            && let Some(detail) = Detail::of_finished_job(&job)
        {
            return Ok(detail);
        }

        let message = match self.history.final_state(key) {
            Some(_) => {
                let archive = self.project.completed_file();
                format!("{key} has completed, and only {archive} has a record of it")
            }
            None => format!(
                "{key} was edited or deleted before it started; `fbatch list` shows what is queued"
            ),
        };
        Err(Error::refused(message))
    }
}
