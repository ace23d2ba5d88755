//! The names of fbatch's own files and folders.

/// The worker's answer, in its task's folder.
pub const OUTPUT: &str = "output.md";

/// In a task's folder: the changed files that its branch cannot take.
pub const LEFT_OUT: &str = "left-out";

/// fbatch's record of a job, in its folder.
pub const METADATA: &str = "metadata.json";

pub const STATE_DIR: &str = ".fbatch";
