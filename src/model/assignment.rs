//! What a runner asks of a supervisor, and the reply. One JSON line each way. Both ends are the same program.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::config::{Disk, Git, Worker};
use super::stored::{AnalysisSpec, Branch, FileEdit, Key, Session, TaskId};

use crate::base::time::Period;

/// All that one attempt needs, so that a supervisor reads no configuration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub key: Key,
    #[serde(rename = "round")]
    pub job_number: u32,
    pub task: TaskId,
    /// The ledger's position when the runner decided on this. Later records may make it void.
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
    /// The job's folder, from the project root. Artifacts are named from there.
    #[serde(rename = "folder")]
    pub job_dir: String,
    /// The task's folder, from the project root: `folder`, or one within it.
    #[serde(rename = "out")]
    pub output_dir: String,
    /// From the project root.
    #[serde(rename = "log")]
    pub log_file: String,
    /// The files to put back if the worker sweeps them away, from the project root.
    #[serde(rename = "keepsakes")]
    pub protected_files: Vec<String>,
    #[serde(rename = "variables")]
    pub env: Vec<(String, String)>,
    pub cap_usd: Option<f64>,
    pub timeout: Period,
    pub kill_grace: Period,
    pub git: Git,
    pub disk: Disk,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskAction {
    #[serde(rename = "Call")]
    CallWorker(Box<WorkerRequest>),
    /// Merge this branch if the worker's check passes on the result.
    Merge(Branch),
    /// Join these branches into that of the site.
    #[serde(rename = "Gather")]
    CombineBranches(Vec<Branch>),
    /// Make the environment for notebooks, with these packages.
    #[serde(rename = "Provide")]
    InstallPackages(Vec<String>),
    #[serde(rename = "Execute")]
    RunNotebook(Box<NotebookRun>),
    /// The worker cannot be told what to do, for this reason.
    #[serde(rename = "Refuse")]
    Fail(String),
}

/// A notebook to check and execute. Folders are from the project root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotebookRun {
    /// Where to look for it, newest first.
    #[serde(rename = "folders")]
    pub search_dirs: Vec<String>,
    /// Where it goes if it is sound.
    #[serde(rename = "lane")]
    pub target_dir: String,
    /// The one in `lane` has been found sound.
    #[serde(rename = "accepted")]
    pub has_valid_notebook: bool,
    /// The last call says that it fixed something.
    #[serde(rename = "claims_mends")]
    pub claims_fixes: bool,
    #[serde(rename = "study")]
    pub spec: AnalysisSpec,
}

/// What the worker is told.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerRequest {
    /// Standard input, or an agent's prompt.
    pub input: String,
    /// For the shell worker.
    pub scripts: Vec<String>,
    /// A session to go on with, and what to say in it in place of `input`.
    pub resume: Option<(Session, String)>,
    /// What an agent may not write to, from the root of its workspace and of the project.
    #[serde(rename = "protected")]
    pub read_only_paths: Vec<String>,
    /// `input` is a recipe's own `/command`.
    #[serde(rename = "slash_command")]
    pub is_slash_command: bool,
    /// fbatch's own files and folders, whose changes are never the worker's work.
    #[serde(rename = "own")]
    pub own_paths: Vec<String>,
    #[serde(rename = "demands")]
    pub requirements: Requirements,
}

/// What a recipe or `each` asks of a call. A plain item asks nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Requirements {
    pub files: Option<FileBatch>,
    /// What its result must fit.
    pub schema: Option<serde_json::Value>,
    /// Run after the worker's own check.
    pub check: Vec<String>,
    /// Globs in the workspace, each with its name in the task's folder.
    pub artifacts: BTreeMap<String, String>,
    /// Files that must be in the task's folder afterwards.
    pub expects: Vec<String>,
    /// Where a copy of its answer goes, from the project root.
    pub keep: Option<String>,
}

/// One call's share of an `each`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileBatch {
    pub names: Vec<String>,
    /// What the job's earlier calls left in place.
    #[serde(rename = "edited")]
    pub earlier_edits: Vec<FileEdit>,
}

/// Where the worker works.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkDir {
    #[serde(rename = "Root")]
    ProjectRoot,
    /// The task's folder, where there is no repository to make a worktree of.
    #[serde(rename = "Out")]
    OutputDir,
    Worktree {
        branch: String,
        /// The tips of the items that it comes after.
        after: Vec<String>,
        /// Project files that it needs as they are, committed or not.
        inputs: Vec<String>,
    },
}

impl WorkDir {
    /// The folder for the worktree of `branch`.
    pub fn worktree_path(state: &std::path::Path, branch: &str) -> PathBuf {
        state
            .join("worktrees")
            .join(branch.rsplit('/').next().unwrap_or(branch))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorReply {
    /// The ledger says how.
    Ended,
    /// Another process got there first, or the reasons for it no longer hold. Nothing was started.
    #[serde(rename = "Void")]
    Stale,
    /// The start could not be recorded. Nothing was started.
    #[serde(rename = "Refused")]
    NotStarted(String),
    /// The work is over, and its result waits for the disk. Another reply follows.
    #[serde(rename = "Stalled")]
    WaitingForDisk(String),
}
