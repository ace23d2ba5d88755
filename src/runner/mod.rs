//! The runner: the process behind `fbatch run` and `fbatch watch`.
//!
//! The files and the ledger are the truth, and a wake-up is only a hint. Each step of the
//! [`main_loop`] reads what has changed, asks `schedule` what follows, and carries that out. A
//! runner can therefore be killed at any point, and several can share a project.

mod checkout_hold;
mod disk_space;
mod dispatcher;
mod executors;
mod keep_awake;
mod main_loop;
mod peers;
mod progress_log;
mod project_state;
mod publisher_thread;
mod reconciler;
mod rehearser;
mod reporter;
mod source_monitor;
mod startup;
mod timers;
mod wake;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::main_loop::Runner;
use self::wake::WakeupChannel;
use crate::base::clock::SystemClock;
use crate::base::error::{Error, Result};
use crate::base::time::TimeOfDay;
use crate::fs::project_dir;
use crate::model::project::Project;
use crate::model::stored::Key;
use crate::project::Overrides;
use crate::schedule::Phase;
use crate::sys;

/// How often to check on what sends no event, such as another runner's supervisor or a full disk.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What the command line asks of a runner.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// Keep waiting for new items once the queue is drained.
    pub watch: bool,
    /// Run only these items.
    pub only: Option<HashSet<Key>>,
    /// Start nothing after this time, and exit.
    pub until: Option<TimeOfDay>,
    /// End the pauses that wait for the user.
    pub resume: bool,
    pub overrides: Overrides,
}

/// How things stood when a runner exited.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunSummary {
    /// An item failed, or a file has an error.
    pub failed: bool,
    /// Work is left that cannot run now.
    pub work_remains: bool,
}

/// How one [`Runner`] ended, and what the next needs to go on from there.
struct Exit {
    result: Result<RunSummary>,
    /// With the settings that were last in force.
    project: Project,
    handover: Handover,
    any_item_failed: bool,
    must_restart: bool,
}

/// How far a [`Runner`] had got with the user's commands.
#[derive(Clone, Copy)]
struct Handover {
    phase: Phase,
    /// A position of the ledger.
    obeyed_through: u64,
}

/// Works through the project's queue until nothing more can start, or until it is told to stop.
///
/// If the project's folder is moved meanwhile, the work goes on there, and `project` follows.
pub fn run(project: &mut Project, mut options: RunOptions) -> Result<RunSummary> {
    // Pages and commits each need much memory for a moment, on different threads.
    sys::memory::use_one_heap();

    if let Some(error) = disk_space::write_error(project) {
        tracing::error!("no work starts: {error}");
        if !options.watch {
            return Ok(RunSummary {
                failed: false,
                work_remains: true,
            });
        }
        // Signals are not caught yet, so Ctrl-C ends this wait.
        disk_space::wait_until_writable(project);
    }

    // It outlives each runner, so that no signal is lost between two.
    let mut wakeups = WakeupChannel::new()?;
    let mut handover = None;
    let mut any_item_failed = false;
    loop {
        project_dir::pin(&project.root)?;
        let runner = Runner::start(
            project.clone(),
            options.clone(),
            Arc::new(SystemClock),
            &mut wakeups,
        )?;
        let exit = runner.run(handover);
        *project = exit.project;
        handover = Some(exit.handover);
        any_item_failed |= exit.any_item_failed;

        if project_dir::has_left() {
            project.root = follow_move(&project.root)?;
        } else if !exit.must_restart {
            let mut summary = exit.result?;
            summary.failed |= any_item_failed;
            return Ok(summary);
        }
        options.resume = false;
    }
}

/// Returns where the project's folder has gone. Running attempts follow by themselves.
fn follow_move(old_root: &Path) -> Result<PathBuf> {
    let Some(root) = project_dir::follow() else {
        return Err(Error::refused(format!(
            "{} has been deleted, or moved to another disk; start fbatch where the project is now",
            old_root.display()
        )));
    };

    tracing::warn!(
        "the project has moved to {}; work goes on there",
        root.display()
    );
    Ok(root)
}
