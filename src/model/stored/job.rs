//! What the ledger stores about a job and the start of an attempt.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Kind, State, is_default};
use crate::base::time::Period;
use crate::recipe::Plan;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    Cancelled,
    /// Its text was edited or deleted.
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub state: State,
    /// In fbatch's words: why it did not complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: String,
    /// In the worker's words: the result, or the last output of a failure.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "words")]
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
    /// Its text is already gone from the source, or it never was work: nothing is archived.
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
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptStart {
    pub worker: String,
    pub kind: Kind,
    /// fbatch's own work, such as a merge, rather than a call of the worker.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "chore")]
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
    /// Set if another machine does it. No process here is then its holder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remote: Option<RemoteExecution>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteExecution {
    pub machine: String,
    /// Names the job on the server.
    #[serde(rename = "ticket")]
    pub claim_id: String,
    /// Names this machine's go at it.
    #[serde(rename = "take")]
    pub execution_id: String,
}

/// A process, told apart from a later one with the same id where the system allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// The boot and the moment at which it started.
    #[serde(default)]
    #[serde(rename = "birth")]
    pub start_time: String,
}
