//! The runner: the process behind `fbatch run` and `fbatch watch`.
//!
//! The files and the ledger are the truth, and a wake-up is only a hint. Each step of the
//! [`main_loop`] reads what has changed, asks `schedule` what follows, and carries that out. A
//! runner can therefore be killed at any point, and several can share a project.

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
mod reporter;
mod source_monitor;
mod startup;
mod timers;
mod wake;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use self::main_loop::Runner;
use crate::base::clock::SystemClock;
use crate::base::error::Result;
use crate::base::time::TimeOfDay;
use crate::model::project::Project;
use crate::model::stored::Key;
use crate::project::Overrides;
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

/// Works through the project's queue until nothing more can start, or until it is told to stop.
pub fn run(project: Project, options: RunOptions) -> Result<RunSummary> {
    // Pages and commits each need much memory for a moment, on different threads.
    sys::memory::use_one_heap();

    if let Some(error) = disk_space::write_error(&project) {
        tracing::error!("no work starts: {error}");
        if !options.watch {
            return Ok(RunSummary {
                failed: false,
                work_remains: true,
            });
        }
        // Signals are not caught yet, so Ctrl-C ends this wait.
        disk_space::wait_until_writable(&project);
    }

    Runner::start(project, options, Arc::new(SystemClock))?.run()
}
