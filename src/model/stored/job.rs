//! What the ledger stores about a job and the start of an attempt.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Check, Kind, Plan, State, is_default};
use crate::base::time::Period;
use crate::model::layout;

/// Names a task within its job. Safe as part of a file name.
pub type TaskId = String;

const MIN_LOST_ATTEMPTS: u32 = 3;

/// What is fixed when work on a job begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSetup {
    pub run: String,
    /// Its folder in the run's folder, from the project root.
    pub folder: String,
    /// The branch for its worktree, should it need one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: Option<String>,
    pub attempts: u32,
    pub retry_delay: Period,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Plan,
}

impl JobSetup {
    /// A task fails when this many of its attempts have been lost.
    pub fn max_lost_attempts(&self) -> u32 {
        self.attempts.max(MIN_LOST_ATTEMPTS)
    }

    /// The last part of its folder: unique within the run.
    pub fn name(&self) -> &str {
        self.folder.rsplit('/').next().unwrap_or_default()
    }
}

/// Why a job is being stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    Cancelled,
    /// Its text was edited or deleted.
    Withdrawn,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub state: State,
    /// Why it did not complete, as fbatch puts it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: String,
    /// The worker's own text: its result, or the last output of a failure.
    #[serde(rename = "words", default, skip_serializing_if = "is_default")]
    pub summary: String,
    /// What fbatch itself counted or worked out, each in a few words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub facts: Vec<String>,
    /// The file in the job's folder to read first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub page: Option<String>,
    /// Why it stays under "Needs you" until it is retried or dismissed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attention: Option<String>,
    /// Nothing is archived, because its text is already gone from the source or never was work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unarchived: bool,
}

impl Outcome {
    pub fn new(state: State, cause: impl Into<String>) -> Self {
        Self {
            state,
            cause: cause.into(),
            summary: String::new(),
            facts: Vec::new(),
            page: None,
            attention: None,
            unarchived: false,
        }
    }
}

/// What became of a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Merged {
        commit: Option<String>,
    },
    Rejected {
        kept_as: String,
        until: Timestamp,
    },
    /// The merge changed nothing, and the branch still waits.
    Stopped {
        reason: String,
        /// The check that the merged result failed, if the target passes it without the branch.
        #[serde(default, skip_serializing_if = "is_default")]
        failed_check: Option<Box<Check>>,
    },
    /// The user deleted the branch, and its work is on no other.
    Deleted,
    /// The branch is gone and its work is on the user's branch `to`, as after a rename.
    Moved {
        to: String,
    },
    /// A later job has completed the item. The partial work is kept as a rejected branch is.
    Superseded {
        kept_as: String,
        until: Timestamp,
    },
}

impl Decision {
    /// Starts the reason for a merge that its check has stopped.
    pub const MERGED_CHECK_FAILED: &str = "on the merged result";

    /// Whether the branch's work is unwanted, and so must not be merged through another branch.
    pub fn drops_work(&self) -> bool {
        matches!(
            self,
            Self::Rejected { .. } | Self::Deleted | Self::Superseded { .. }
        )
    }
}

/// What is recorded when an attempt begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptStart {
    pub worker: String,
    pub kind: Kind,
    /// fbatch's own work, such as a merge, rather than a call of the worker.
    #[serde(rename = "chore", default, skip_serializing_if = "is_default")]
    pub builtin_step: bool,
    /// The supervisor, which holds the claim.
    #[serde(rename = "holder")]
    pub supervisor: ProcessId,
    /// The process id of the runner that asked for it.
    pub runner: u32,
    /// Its log, from the project root.
    pub log: String,
    /// The part of the budget that it may spend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved_usd: Option<f64>,
    /// The branch of its worktree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worktree: Option<String>,
    /// Set if another machine runs it. `supervisor` then names no process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remote: Option<RemoteExecution>,
    /// Tells the project's folder from a copy that is made of it while this runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project_dir_id: Option<u64>,
}

impl AttemptStart {
    /// Whether the worker finishes a merge on a temporary branch, and does no work of the item's.
    pub fn is_update(&self) -> bool {
        self.worktree
            .as_deref()
            .is_some_and(layout::is_update_branch)
    }
}

/// Where in the cluster an attempt runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteExecution {
    pub machine: String,
    /// Names the job on the server.
    #[serde(rename = "ticket")]
    pub claim_id: String,
    /// Names this machine's execution of that job.
    #[serde(rename = "take")]
    pub execution_id: String,
}

/// A process, told apart from a later one with the same id where the system allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// The boot and the moment at which it started.
    #[serde(rename = "birth", default)]
    pub start_time: String,
}
