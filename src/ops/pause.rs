//! Pauses and resumes the queue or one worker.

use std::fmt;

use super::{OpsError, OpsResult, action_log, change_and_publish};
use crate::ledger::Ledger;
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::publish::LockedRecords;

/// What is paused or resumed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PauseTarget {
    Queue,
    Worker(String),
}

impl PauseTarget {
    /// The form that events store.
    fn worker(&self) -> Option<String> {
        match self {
            Self::Queue => None,
            Self::Worker(name) => Some(name.clone()),
        }
    }
}

impl fmt::Display for PauseTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue => f.write_str("the queue"),
            Self::Worker(name) => write!(f, "the worker {name}"),
        }
    }
}

/// The receipt for a pause.
#[derive(Debug)]
pub struct Paused(PauseTarget);

impl fmt::Display for Paused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Paused {}. `fbatch resume`, or the next `fbatch run`, goes on.",
            self.0
        )
    }
}

/// The receipt for the end of a pause. It is a clause, with no full stop.
#[derive(Debug)]
pub struct Resumed(PauseTarget);

impl fmt::Display for Resumed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Resumed {}", self.0)
    }
}

/// Keeps new work from starting. Running work goes on.
pub fn pause(project: &Project, scope: PauseTarget) -> OpsResult<Paused> {
    check_worker_exists(project, &scope)?;

    change_and_publish(project, |records| {
        records.ledger().record(vec![Event::Paused {
            worker: scope.worker(),
        }])?;
        Ok(Paused(scope))
    })
}

/// Has runners reload the configuration, and ends the pauses in `scope`.
pub fn resume(project: &Project, scope: PauseTarget) -> OpsResult<Resumed> {
    check_worker_exists(project, &scope)?;

    change_and_publish(project, |records| {
        // The reload comes first, so that nothing starts under the old settings.
        records
            .ledger()
            .record(vec![Event::Reload, resumed_event(&scope)])?;
        Ok(Resumed(scope))
    })
}

/// Ends one worker's pause, and shows that in the summary. The configuration is not reloaded.
pub(super) fn resume_worker(records: &mut LockedRecords, worker: &str) -> OpsResult<Resumed> {
    let receipt = Resumed(PauseTarget::Worker(worker.to_owned()));
    records
        .ledger()
        .record(vec![resumed_event(&receipt.0), action_log(&receipt)])?;
    Ok(receipt)
}

fn resumed_event(scope: &PauseTarget) -> Event {
    Event::Resumed {
        worker: scope.worker(),
        timed: true,
    }
}

/// Accepts a configured worker, and one that only the ledger knows: a runner's flags can add one.
fn check_worker_exists(project: &Project, scope: &PauseTarget) -> OpsResult<()> {
    if let PauseTarget::Worker(name) = scope
        && !project.config.workers.contains_key(name)
        && !Ledger::read_only(project)?.workers.contains_key(name)
    {
        return Err(OpsError::UnknownWorker {
            name: name.clone(),
            help: project.help_for_unknown_worker(name),
        });
    }
    Ok(())
}
