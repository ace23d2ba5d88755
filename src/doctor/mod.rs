//! Preflight checks: finds what would spoil an unattended run.
//!
//! They give no worker any work, run no login command, and leave nothing behind.

#[cfg(feature = "cluster")]
mod cluster;
mod files;
mod finding;
mod machine;
mod queue;
mod repository;
mod worker_check;
mod workers;

use jiff::Timestamp;

pub use self::finding::{Finding, Level, Topic};
use crate::base::error::Result;
use crate::base::time::Period;
use crate::project::snapshot::Snapshot;
use crate::worker::probe::CommandProbe;

/// For a program that only has to answer.
const PROBE_TIMEOUT: Period = Period::seconds(20);

/// Whether to run each worker's `setup` and `check`, which may be slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkerChecks {
    Run,
    Skip,
}

/// Runs every check, the slow ones last, and gives each finding to `report` as it is made.
pub fn examine(
    snapshot: &Snapshot,
    worker_checks: WorkerChecks,
    mut report: impl FnMut(Finding),
) -> Result<()> {
    let project = &snapshot.project;
    let probe = CommandProbe::new(project)?;
    let view = snapshot.view();

    report(queue::check_configuration(&project.config));
    queue::check_inbox(&view, &mut report);
    files::check(snapshot, &mut report);
    let repo = repository::check(snapshot, &mut report);

    let run = snapshot.history.open_run(Timestamp::now());
    for (name, worker) in &project.config.workers {
        report(workers::check_program(project, &probe, worker).for_worker(name));
        if let Some(finding) = workers::check_rules(project, worker) {
            report(finding.for_worker(name));
        }
        if let Some(finding) = workers::check_billing(&project.config, run, name, worker) {
            report(finding.for_worker(name));
        }
    }

    #[cfg(feature = "cluster")]
    cluster::check(project, &mut report);
    queue::check_pauses(&view, &mut report);
    report(machine::check_disk(project));
    report(machine::check_sleep(project, &probe));

    for (name, worker) in &project.config.workers {
        if let Some(finding) =
            worker_check::check(project, repo.as_ref(), &probe, worker, worker_checks)
        {
            report(finding.for_worker(name));
        }
    }
    Ok(())
}
