//! The names of fbatch's own files, folders and branches.
//!
//! `Project` joins the first two into paths.

/// The ledger, locks, logs and worktrees. In the project root, and ignored by git.
pub const STATE_DIR: &str = ".fbatch";

/// Holds a folder of logs for each run. In [`STATE_DIR`].
pub const LOGS_DIR: &str = "logs";

/// The project's own recipes. In the project root.
pub const RECIPES_DIR: &str = "recipes";

/// What the name of every branch that fbatch makes begins with.
pub const BRANCH_PREFIX: &str = "fbatch/";

/// What the id of every task that finishes a merge begins with.
pub const UPDATE_TASK_PREFIX: &str = "update-";

/// The archive of completed items.
pub const COMPLETED_FILE: &str = "completed.md";

/// The archive of items that did not complete.
pub const FAILED_FILE: &str = "failed.md";

/// The page that the user reads in the morning.
pub const SUMMARY_FILE: &str = "summary.md";

/// The summary as a web page. fbatch writes it into [`STATE_DIR`], and the user may save one beside
/// the inbox.
pub const SUMMARY_HTML_FILE: &str = "summary.html";

/// The user's standing instructions to every agent.
pub const RULES_FILE: &str = "rules.md";

/// Holds a folder for each run, which holds a folder for each job.
pub const RUNS_DIR: &str = "runs";

/// fbatch's own names in the inbox's folder.
pub const INBOX_SIBLINGS: [&str; 6] = [
    COMPLETED_FILE,
    FAILED_FILE,
    SUMMARY_FILE,
    SUMMARY_HTML_FILE,
    RULES_FILE,
    RUNS_DIR,
];

/// fbatch's record of a job, in the job's folder.
pub const METADATA: &str = "metadata.json";

/// The worker's answer, in its task's folder.
pub const OUTPUT: &str = "output.md";

/// Holds the changed files that a task's branch cannot take, in the task's folder.
pub const LEFT_OUT: &str = "left-out";

/// The temporary branch on which the update `task` works for `branch`.
pub fn update_branch(branch: &str, task: &str) -> String {
    format!("{branch}.{task}")
}

/// Whether `name` is an [`update_branch`]. No other branch of fbatch's has a dot in its name.
pub fn is_update_branch(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, task)| task.starts_with(UPDATE_TASK_PREFIX))
}

/// The name that a full `archive`, such as [`COMPLETED_FILE`], is given as the run `run` begins.
pub fn rolled_archive_name(archive: &str, run: &str) -> String {
    format!("{}-{run}.md", archive.trim_end_matches(".md"))
}

/// Whether `name` is a [`rolled_archive_name`] of `archive`.
pub fn is_rolled_archive(archive: &str, name: &str) -> bool {
    let is_number = |text: &str, digits: usize| {
        text.len() == digits && text.bytes().all(|byte| byte.is_ascii_digit())
    };

    name.strip_prefix(archive.trim_end_matches(".md"))
        .and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".md")?.split_once('_'))
        .is_some_and(|(date, time)| is_number(date, 8) && is_number(time, 6))
}

/// Whether `name` is a [`rolled_archive_name`] of either archive.
pub fn is_any_rolled_archive(name: &str) -> bool {
    is_rolled_archive(COMPLETED_FILE, name) || is_rolled_archive(FAILED_FILE, name)
}
