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
use crate::schedule::{self, Queue, Situation};

pub struct Snapshot {
    pub project: Project,
    pub history: History,
    pub queue: Queue,
    /// A runner is alive.
    pub live: bool,
}

impl Snapshot {
    pub fn take(project: Project) -> Result<Self> {
        let history = Ledger::peek(&project)?;
        let queue = Sources::read(&project, &history)?;
        Ok(Self {
            live: !runner_lock::live(&project.state()).is_empty(),
            project,
            history,
            queue,
        })
    }

    pub fn view(&self) -> View<'_> {
        View::current(
            Situation::new(&self.project, &self.history, &self.queue, Timestamp::now()),
            self.live,
        )
    }

    /// The item that an id, a unique start of one, or a slug means.
    pub fn resolve(&self, name: &str) -> Result<Key> {
        let found = schedule::resolve(name, &self.queue.all_items(), &self.history);
        found.map_err(|(message, help)| Error::Usage(format!("{message}; {help}")))
    }

    /// The item as its source has it now.
    pub fn in_source(&self, key: &Key) -> Option<&Arc<Item>> {
        self.queue
            .items
            .iter()
            .chain(&self.queue.flawed)
            .find(|item| item.key == *key)
    }

    /// An item's newest job, however old.
    pub fn job(&self, key: &Key) -> Result<Option<Job>> {
        Ledger::recall(&self.project.state(), &self.history, key)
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
                    self.project.completed()
                ),
                None => format!(
                    "{key} was edited or deleted before it started; `fbatch list` shows what is queued"
                ),
            })
        };
        self.job(key)?
            .as_ref()
            .and_then(Detail::of_finished)
            .ok_or_else(unknown)
    }
}
