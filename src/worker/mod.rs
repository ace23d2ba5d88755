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
pub mod supervisor;

#[cfg(feature = "cluster")]
pub use self::attempt::{AttemptObserver, run_attempt};
pub use self::output_dir::sanitize_output_dir;

/// Names an attempt in the environment of all its processes, so that they can be found if its supervisor dies.
pub const CLAIM_VARIABLE: &str = "FBATCH_CLAIM";

/// The value of [`MARK`].
pub fn claim_marker(holder: &crate::model::stored::ProcessId) -> String {
    format!("{}/{}", holder.start_time, holder.pid)
}
