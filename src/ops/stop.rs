//! Stops runners, and the attempts that they have started.

use std::fmt;
use std::time::Duration;

use super::OpsResult;
use crate::base::error::Result;
use crate::base::{poll, text};
use crate::ledger::{Ledger, LockedLedger, claim, runner_lock};
use crate::model::history::{Attempt, Job};
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::process;

/// How long to wait for runners to exit, beyond the grace that their processes get.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What a stop does to running attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopMode {
    /// They finish first.
    AfterRunningWork,
    /// They are stopped, and their items stay queued.
    Now,
}

/// The receipt for a stop: what is still going on.
#[derive(Debug)]
pub struct Stopped {
    pub live_runners: usize,
    pub running_attempts: usize,
    /// There was a runner to ask, or attempts were asked directly.
    was_requested: bool,
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.running_attempts > 0 {
            let attempts = text::pluralize(self.running_attempts, "running attempt");
            write!(
                f,
                "Nothing new starts. {attempts} will finish first; \
                 `fbatch stop --now` does not wait."
            )
        } else if self.live_runners > 0 {
            f.write_str("Stopping: the results are being written.")
        } else if self.was_requested {
            f.write_str("Stopped.")
        } else {
            f.write_str("No runner is alive.")
        }
    }
}

/// Has every runner start nothing new and exit. Waits for that unless it means waiting for work.
pub fn stop(project: &Project, mode: StopMode) -> OpsResult<Stopped> {
    let state_dir = project.state_dir();
    let now = mode == StopMode::Now;
    let had_runner = !runner_lock::live_runners(&state_dir).is_empty();
    let mut running_attempts = Ledger::read_only(project)?.running().count();

    #[cfg(feature = "cluster")]
    if now {
        crate::cluster::stop_orphans(project, |_| true)?;
    }

    if had_runner || (now && running_attempts > 0) {
        let mut ledger = Ledger::open(project)?;
        let mut locked = ledger.lock()?;
        if now {
            stop_attempts(&locked, |_, _| true);
        }
        locked.append(&[Event::Stop { now }])?;
        drop(locked);

        running_attempts = wait_for_exit(project, &mut ledger, mode)?;
    }

    Ok(Stopped {
        live_runners: runner_lock::live_runners(&state_dir).len(),
        running_attempts,
        was_requested: had_runner || now,
    })
}

/// Returns the number of attempts that are still running when the wait ends.
fn wait_for_exit(project: &Project, ledger: &mut Ledger, mode: StopMode) -> Result<usize> {
    let state_dir = project.state_dir();
    let timeout = EXIT_TIMEOUT.saturating_add(project.config.kill_grace.0);

    let mut running = 0;
    poll::try_until_some(timeout, POLL_INTERVAL, || -> Result<_> {
        ledger.catch_up()?;
        let history = ledger.history();
        running = history.running().count() - claim::abandoned(&state_dir, history).len();

        let is_done = if running > 0 {
            mode == StopMode::AfterRunningWork
        } else {
            runner_lock::live_runners(&state_dir).is_empty()
        };
        Ok(is_done.then_some(()))
    })?;
    Ok(running)
}

/// Asks the supervisors of the selected attempts to stop them.
///
/// Without the ledger's lock, an attempt could end unseen and its supervisor go on to another.
pub fn stop_attempts(ledger: &LockedLedger, is_selected: impl Fn(&Job, &Attempt) -> bool) {
    for (job, task, attempt) in ledger.history().running() {
        // In a copy of the project, the supervisor is alive and yet holds no claim.
        if is_selected(job, attempt)
            && claim::is_alive(ledger.state_dir(), &job.item.key, task, attempt)
        {
            process::terminate(&attempt.start.supervisor);
        }
    }
}
