//! The types of `fbatch.toml`, and their validation. `project::config_file` reads the file.
//!
//! Commands come only from here and from the command line, never from an item.

mod cluster;
mod notify;
mod validate;
mod worker;

use std::collections::BTreeMap;

use globset::{Glob, GlobBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cluster::Cluster;
pub use self::notify::{Channel, Notify, Trigger};
pub use self::validate::validate;
pub use self::worker::{Billing, Merge, Worker, Workspace};
use super::stored::is_default;
use crate::base::time::{Hours, Period, TimeOfDay};

/// The configuration's name. The folder that holds it is the project root.
pub const FILE_NAME: &str = "fbatch.toml";

/// The settings of an fbatch project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The default worker. May be left out if there is only one.
    pub worker: Option<String>,
    /// The default recipe for inbox entries.
    pub recipe: Option<String>,
    /// Attempts at once, for each runner.
    pub concurrency: usize,
    /// For one attempt.
    pub timeout: Period,
    /// Attempts in all: 3, or 1 for the shell worker.
    pub attempts: Option<u32>,
    /// The wait before the second attempt. It doubles with each further one.
    pub retry_delay: Period,
    /// How long new text must stay unchanged before it starts.
    pub settle: Period,
    /// The time between TERM and KILL.
    pub kill_grace: Period,
    /// How the inbox's headings are read.
    pub style: Style,
    /// Sections of the inbox that never run.
    pub skip_sections: Vec<String>,
    /// When one run ends and the next may begin.
    pub day_starts: TimeOfDay,
    /// Metered spending for one run.
    pub budget_usd: f64,
    /// Metered spending for one item, unless it sets `budget_usd`.
    pub item_budget_usd: Option<f64>,
    /// Start work only during these hours.
    pub hours: Option<Hours>,
    /// Keep the machine from sleeping while there is work.
    pub keep_awake: bool,
    /// The inbox. The other files sit beside it.
    pub inbox: String,
    /// Globs for design files.
    pub designs: Vec<String>,
    /// Check for changes this often instead of relying on the system's file events.
    pub poll: Option<Period>,
    pub workers: BTreeMap<String, Worker>,
    pub notify: BTreeMap<String, Notify>,
    pub git: Git,
    pub disk: Disk,
    pub cluster: Option<Cluster>,
    pub mcp: Mcp,
}

impl Default for Config {
    fn default() -> Self {
        let skipped = [
            "Done",
            "Completed",
            "Archive",
            "Someday",
            "Later",
            "On hold",
            "Drafts",
        ];
        Self {
            worker: None,
            recipe: None,
            concurrency: 3,
            timeout: Period::seconds(4 * 3600),
            attempts: None,
            retry_delay: Period::seconds(10),
            settle: Period::seconds(30),
            kill_grace: Period::seconds(5),
            style: Style::Auto,
            skip_sections: skipped.map(String::from).into(),
            day_starts: TimeOfDay(jiff::civil::time(12, 0, 0, 0)),
            budget_usd: 25.0,
            item_budget_usd: None,
            hours: None,
            keep_awake: true,
            inbox: "ideas/pending.md".to_owned(),
            designs: ["designs/**/*.{md,yaml,yml}", ".insight/designs/*.yaml"]
                .map(String::from)
                .into(),
            poll: None,
            workers: BTreeMap::new(),
            notify: BTreeMap::new(),
            git: Git::default(),
            disk: Disk::default(),
            cluster: None,
            mcp: Mcp::default(),
        }
    }
}

impl Config {
    /// The worker for items that name none.
    pub fn default_worker(&self) -> Option<&str> {
        if self.worker.is_none() && self.workers.len() == 1 {
            return self.workers.keys().next().map(String::as_str);
        }
        self.worker.as_deref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    /// Decide for each heading from what is under it.
    Auto,
    /// Every level-1 heading is an entry.
    Headings,
    /// Every heading is a section.
    List,
}

/// What a client of `fbatch mcp` may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    /// Let it give work and answers to `shell` workers, and so run any command.
    pub allow_shell: bool,
}

/// How results are committed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Git {
    pub commit: bool,
    /// On any other branch, nothing runs or is written.
    pub branch: Option<String>,
    /// Run the repository's commit hooks.
    pub hooks: bool,
    /// For one call of the `git` program.
    pub timeout: Period,
    /// The folder for worktrees, in which each project gets one of its own. It may start with `~/`.
    /// Without it they are in `.fbatch/worktrees`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktrees: Option<String>,
    /// How an accepted branch is added to yours.
    #[serde(skip_serializing_if = "is_default")]
    pub merge_method: MergeMethod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    /// A merge commit, with the branch's own commits behind it.
    #[default]
    Merge,
    /// One commit with all of the branch's work.
    Squash,
    /// A copy of each of the branch's commits.
    Rebase,
}

impl Default for Git {
    fn default() -> Self {
        Self {
            commit: true,
            branch: None,
            hooks: true,
            timeout: Period::seconds(300),
            worktrees: None,
            merge_method: MergeMethod::default(),
        }
    }
}

/// How much of the disk fbatch may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Disk {
    /// No work starts while less than this is free.
    pub min_free_mb: u64,
    /// A longer log keeps its start and its end.
    pub max_log_mb: u64,
    /// A larger artifact stays on disk, uncommitted.
    pub max_artifact_mb: u64,
    /// A larger `completed.md` or `failed.md` is renamed when the next run adds to it. 0 never does.
    pub max_archive_mb: u64,
    /// How long logs, idle worktrees and rejected branches are kept.
    pub keep: Period,
}

impl Disk {
    /// `max_artifact_mb` in bytes.
    pub fn max_artifact_bytes(&self) -> u64 {
        self.max_artifact_mb.saturating_mul(1 << 20)
    }

    /// `max_archive_mb` in bytes, unless archives never roll over.
    pub fn max_archive_bytes(&self) -> Option<u64> {
        (self.max_archive_mb > 0).then(|| self.max_archive_mb.saturating_mul(1 << 20))
    }
}

impl Default for Disk {
    fn default() -> Self {
        Self {
            min_free_mb: 100,
            max_log_mb: 64,
            max_artifact_mb: 5,
            max_archive_mb: 1,
            keep: Period::seconds(30 * 86_400),
        }
    }
}

/// Parses a glob as the configuration means it: `*` stays within one folder.
pub fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

/// Whether `text` is made of ASCII letters, digits and the given `punctuation`, and is not empty.
fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
