//! Runs one attempt and says how it ended.

pub mod agent;
mod assignment;
mod call;
mod capture;
mod child;
mod collect;
mod edits;
mod harvest;
mod keepsakes;
pub mod merge;
mod notebook;
mod perform;
pub mod program;
mod protocol;
pub mod secrets;
pub mod supervisor;
pub mod trial;

pub use self::assignment::{Assignment, Demands, Duty, Execution, Files, Reply, Site, Summons};
pub use self::collect::scrub;
#[cfg(feature = "cluster")]
pub use self::perform::{Witness, attempt};

/// The worker's answer, in its task's folder.
pub const OUTPUT: &str = "output.md";
/// In a task's folder: the changed files that its branch cannot take.
pub const LEFT_OUT: &str = "left-out";
/// fbatch's record of a job, in its folder.
pub const METADATA: &str = "metadata.json";
/// Names an attempt in the environment of all its processes, so that they can be found if its supervisor dies.
pub const MARK: &str = "FBATCH_CLAIM";

/// The value of [`MARK`].
pub fn mark(holder: &crate::platform::process::Identity) -> String {
    format!("{}/{}", holder.birth, holder.pid)
}
