//! What a runner asks of a supervisor, and the supervisor's reply: one JSON line each way.
//!
//! Remote claims and cluster messages hold these types too, so their serialized names are frozen.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::config::{Disk, Git, Worker};
use super::stored::{AnalysisSpec, Branch, Evidence, FileEdit, Key, Session, TaskId, is_default};

use crate::base::time::Period;

/// All that one attempt needs, so that a supervisor reads no configuration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub key: Key,
    /// Which of the item's jobs this is.
    #[serde(rename = "round")]
    pub job_number: u32,
    pub task: TaskId,
    /// The ledger's position when the runner decided on this. Later records may make it stale.
    #[serde(rename = "seen")]
    pub ledger_position: u64,
    #[serde(rename = "runner")]
    pub runner_pid: u32,
    pub title: String,
    pub worker_name: String,
    pub worker: Worker,
    #[serde(rename = "duty")]
    pub action: TaskAction,
    #[serde(rename = "site")]
    pub work_dir: WorkDir,
    /// The job's directory, relative to the project root. Artifacts are named relative to it.
    #[serde(rename = "folder")]
    pub job_dir: String,
    /// The task's directory, relative to the project root: `job_dir`, or one within it.
    #[serde(rename = "out")]
    pub output_dir: String,
    /// Relative to the project root.
    #[serde(rename = "log")]
    pub log_file: String,
    /// The files to restore if the worker deletes them, relative to the project root.
    #[serde(rename = "keepsakes")]
    pub protected_files: Vec<String>,
    #[serde(rename = "variables")]
    pub env: Vec<(String, String)>,
    /// The most that a call of the worker may cost.
    pub cap_usd: Option<f64>,
    pub timeout: Period,
    /// How long a process gets to exit before it is killed.
    pub kill_grace: Period,
    pub git: Git,
    pub disk: Disk,
}

impl Assignment {
    /// The merge that the worker is to finish, if this is an update.
    pub fn merge_request(&self) -> Option<&MergeRequest> {
        match &self.action {
            TaskAction::CallWorker(request) => request.merge.as_ref(),
            _ => None,
        }
    }
}

/// What the supervisor does in an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskAction {
    #[serde(rename = "Call")]
    CallWorker(Box<WorkerRequest>),
    /// Merge this branch if the worker's check passes on the result.
    Merge(MergeTask),
    /// Merge these branches into that of the worktree.
    #[serde(rename = "Gather")]
    CombineBranches(Vec<Branch>),
    /// Create the environment for notebooks, with these packages.
    #[serde(rename = "Provide")]
    InstallPackages(Vec<String>),
    #[serde(rename = "Execute")]
    RunNotebook(Box<NotebookRun>),
    /// Fail with this cause, because no prompt can be made for the worker.
    #[serde(rename = "Refuse")]
    Fail(String),
}

/// A branch to merge without asking.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergeTask {
    #[serde(flatten)]
    pub branch: Branch,
    /// The inbox and fbatch's records, whose changes need no new check.
    #[serde(default)]
    pub own_files: Vec<String>,
}

/// A notebook to check and execute. Directories are relative to the project root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotebookRun {
    /// The directories that may have the notebook, newest first.
    #[serde(rename = "folders")]
    pub search_dirs: Vec<String>,
    /// Where the notebook is copied if it is valid.
    #[serde(rename = "lane")]
    pub target_dir: String,
    /// `target_dir` already has a valid notebook.
    #[serde(rename = "accepted")]
    pub has_valid_notebook: bool,
    /// The last call says that it fixed something.
    #[serde(rename = "claims_mends")]
    pub claims_fixes: bool,
    #[serde(rename = "study")]
    pub spec: AnalysisSpec,
}

/// The input and the limits of one call of the worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerRequest {
    /// Standard input, or an agent's prompt.
    pub input: String,
    /// The item's `sh` blocks, for the shell worker.
    pub scripts: Vec<String>,
    /// A session to resume, and the prompt to send in it in place of `input`.
    pub resume: Option<(Session, String)>,
    /// The log of the attempt whose check failed last, relative to the project root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_log: Option<String>,
    /// What an agent may not write to, both in its workspace and in the project.
    #[serde(rename = "protected")]
    pub read_only_paths: Vec<String>,
    /// `input` is a recipe's own `/command`.
    #[serde(rename = "slash_command")]
    pub is_slash_command: bool,
    /// fbatch's own files and directories, whose changes are never the worker's work.
    #[serde(rename = "own")]
    pub own_paths: Vec<String>,
    /// Globs for the inbox, the designs and fbatch's records, which change while any item runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue_globs: Vec<String>,
    /// Warnings about the work that the item starts from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited_warnings: Vec<Evidence>,
    /// Run the check without the item's work first, and call no worker if it still fails so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failing_check: Option<FailingCheck>,
    /// Merge HEAD into the item's branch first, since it may have started from a broken commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub catch_up: bool,
    #[serde(rename = "demands")]
    pub requirements: Requirements,
    /// The merge that the worker is to finish, in an update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<MergeRequest>,
    /// If the work that the item comes after conflicts, an update resolves that first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_merge_dependencies: bool,
}

/// A merge for a worker to finish, on a temporary branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergeRequest {
    /// The commit to start from.
    pub onto: String,
    /// The commit that is merged into it, and that becomes the result's second parent.
    pub tip: String,
    /// The commit whose files are merged: `tip`, or what an earlier update made of it.
    pub work: String,
    /// What `work` builds on, if only the changes since then are wanted.
    pub base: Option<String>,
    /// `tip` is the item's own work, and not that of an item which it comes after.
    pub is_own_work: bool,
    /// The item's branch, for which the result is kept.
    pub for_branch: String,
    /// That branch, if the result depends on no other that waits.
    pub branch_to_move: Option<Branch>,
    /// What earlier attempts did is thrown away.
    pub starts_afresh: bool,
}

/// A failure of a check that has paused its worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailingCheck {
    /// See [`check_fingerprints`](super::similarity::check_fingerprints).
    pub fingerprints: BTreeSet<String>,
    /// The cause of the pause.
    pub cause: String,
}

/// What a recipe or `each` requires of a call. A plain item requires nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Requirements {
    pub files: Option<FileBatch>,
    /// The JSON Schema that the call's result must satisfy.
    pub schema: Option<serde_json::Value>,
    /// A command to run after the worker's own check.
    pub check: Vec<String>,
    /// Globs in the workspace, each with its name in the task's directory.
    pub artifacts: BTreeMap<String, String>,
    /// Files that must be in the task's directory afterwards.
    pub expects: Vec<String>,
    /// Where a copy of the answer goes, relative to the project root.
    pub keep: Option<String>,
}

/// The files of an `each` that one call processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileBatch {
    pub names: Vec<String>,
    /// The uncommitted changes that are a worker's, and so must not be taken for the user's.
    #[serde(rename = "edited")]
    pub earlier_edits: Vec<FileEdit>,
}

/// The working directory of an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkDir {
    #[serde(rename = "Root")]
    ProjectRoot,
    /// The task's directory, for an isolated worker that gets no worktree.
    #[serde(rename = "Out")]
    OutputDir,
    /// A git worktree on its own branch.
    Worktree {
        branch: String,
        /// The commits that it builds on, such as the tips of the item's dependencies.
        after: Vec<String>,
        /// Project files that it needs as they are, committed or not.
        inputs: Vec<String>,
        /// The branches of finished jobs, whose checkouts it may take over.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        finished: Vec<String>,
    },
}

/// What became of an assignment.
#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorReply {
    /// The attempt has ended, and the ledger has its result.
    Ended,
    /// Nothing was started: another process has the task, or it is no longer due.
    #[serde(rename = "Void")]
    Stale,
    /// Nothing was started, because the start could not be recorded.
    #[serde(rename = "Refused")]
    NotStarted(String),
    /// The work is over, and its result waits for the disk. Another reply follows.
    #[serde(rename = "Stalled")]
    WaitingForDisk(String),
}
