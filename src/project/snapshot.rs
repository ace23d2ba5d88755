//! A project as it stands, for whoever only looks. Taking one writes nothing.

use std::sync::Arc;

use jiff::Timestamp;

use super::sources::Sources;
use crate::base::error::{Error, Result};
use crate::ledger::{Ledger, runner_lock};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Item, Key};
use crate::report::View;
use crate::report::detail::Detail;
use crate::schedule::{self, Queue, ScheduleContext};

pub struct Snapshot {
    pub project: Project,
    pub history: History,
    pub queue: Queue,
    /// A runner is alive.
    pub has_live_runner: bool,
}

impl Snapshot {
    pub fn take(project: Project) -> Result<Self> {
        let history = Ledger::read_only(&project)?;
        let queue = Sources::read_queue(&project, &history)?;
        Ok(Self {
            has_live_runner: !runner_lock::live_runners(&project.state_dir()).is_empty(),
            project,
            history,
            queue,
        })
    }

    pub fn view(&self) -> View<'_> {
        View::current(
            ScheduleContext::new(&self.project, &self.history, &self.queue, Timestamp::now()),
            self.has_live_runner,
        )
    }

    /// The item that an id, a unique start of one, or a slug means.
    pub fn resolve(&self, name: &str) -> Result<Key> {
        let found = schedule::resolve(name, &self.queue.all_items(), &self.history);
        found.map_err(|(message, help)| Error::Usage(format!("{message}; {help}")))
    }

    /// The item as its source has it now.
    pub fn item_in_source(&self, key: &Key) -> Option<&Arc<Item>> {
        self.queue
            .items
            .iter()
            .chain(&self.queue.invalid)
            .find(|item| item.key == *key)
    }

    /// An item's newest job, however old.
    pub fn job(&self, key: &Key) -> Result<Option<Job>> {
        Ledger::load_job(&self.project.state_dir(), &self.history, key)
    }

    pub fn detail(&self, key: &Key) -> Result<Detail> {
        let view = self.view();
        if let Some(row) = view.rows.iter().rfind(|row| row.item.key == *key) {
            return Ok(Detail::new(
                row.item,
                row.job,
                row.state,
                row.outcome(),
                view.reason(row),
            ));
        }
        let unknown = || {
            Error::Refused(match self.history.final_state(key) {
                Some(_) => format!(
                    "{key} has completed, and only {} tells of it",
                    self.project.completed_file()
                ),
                None => format!(
                    "{key} was edited or deleted before it started; `fbatch list` shows what is queued"
                ),
            })
        };
        self.job(key)?
            .as_ref()
            .and_then(Detail::of_finished_job)
            .ok_or_else(unknown)
    }
}
