//! Runs workers.
//!
//! - [`supervisor`] is the process that holds a task's claim and records its attempt in the ledger.
//! - [`attempt`] runs one attempt, stage by stage, and returns its result.
//! - [`checker`] runs a worker's check on any commit, for Accept and for rehearsals.
//! - [`environment`] leads the processes in a worktree to the branch's code.
//! - [`interactive`] runs an agent on the user's terminal, for `fbatch takeover`.
//! - [`kinds`] has everything that is particular to one kind of worker.
//! - [`probe`] runs a worker's commands outside any attempt, for `fbatch doctor`.

mod attempt;
pub mod checker;
mod child_spec;
mod environment;
pub mod interactive;
pub mod kinds;
mod output_dir;
pub mod probe;
mod scratch;
pub mod supervisor;
mod verdict;

use std::time::Duration;

pub use self::attempt::contents::copied_secrets;
#[cfg(feature = "cluster")]
pub use self::attempt::{AttemptObserver, run_attempt};
#[cfg(feature = "cluster")]
pub use self::output_dir::OutputDir;
pub use self::output_dir::sanitize_output_dir;
use crate::base::text;
use crate::model::assignment::{Assignment, TaskAction, WorkDir};
use crate::model::config::{Worker, Workspace};
use crate::model::stored::{AttemptStart, ProcessId};

/// The environment variable that marks all of an attempt's processes, so that they can be found if
/// its supervisor dies.
pub const CLAIM_VARIABLE: &str = "FBATCH_CLAIM";

/// How often to try again to write a paid result while the disk is full.
pub const FULL_DISK_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Returns the value of [`CLAIM_VARIABLE`] for the attempts of the supervisor `holder`.
pub fn claim_marker(holder: &ProcessId) -> String {
    format!("{}/{}", holder.start_time, holder.pid)
}

/// Returns what the ledger records when the supervisor `holder` starts on `assignment`.
pub fn attempt_start(assignment: &Assignment, holder: ProcessId) -> AttemptStart {
    AttemptStart {
        worker: assignment.worker_name.clone(),
        kind: assignment.worker.kind,
        builtin_step: !matches!(assignment.action, TaskAction::CallWorker(_)),
        supervisor: holder,
        runner: assignment.runner_pid,
        log: assignment.log_file.clone(),
        reserved_usd: assignment.cap_usd,
        worktree: match &assignment.work_dir {
            WorkDir::Worktree { branch, .. } => Some(branch.clone()),
            WorkDir::ProjectRoot | WorkDir::OutputDir => None,
        },
        remote: None,
        project_dir_id: None,
    }
}

/// Describes a worker in one line: what it runs, where, and what checks its work.
pub fn describe(worker: &Worker) -> String {
    let workspace = match worker.workspace() {
        Workspace::Worktree => "in a worktree",
        Workspace::InPlace => "in place",
    };

    let mut line = format!("{}; {workspace}", kinds::describe(worker));
    if !worker.check.is_empty() {
        line += &format!("; checked by `{}`", text::display_command(&worker.check));
    }
    line
}
