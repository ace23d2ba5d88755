//! Runs one attempt and says how it ended.

mod artifact_globs;
mod attempt;
mod call;
mod edits;
pub mod kinds;
pub mod merge;
mod notebook;
mod output_dir;
pub mod probe;
mod protocol;
mod restore;
mod scratch;
pub mod supervisor;
mod verdict;

#[cfg(feature = "cluster")]
pub use self::attempt::{AttemptObserver, run_attempt};
pub use self::output_dir::sanitize_output_dir;
use crate::base::text;
use crate::model::config::{Worker, Workspace};

/// Names an attempt in the environment of all its processes, so that they can be found if its supervisor dies.
pub const CLAIM_VARIABLE: &str = "FBATCH_CLAIM";

/// The value of [`MARK`].
pub fn claim_marker(holder: &crate::model::stored::ProcessId) -> String {
    format!("{}/{}", holder.start_time, holder.pid)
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
