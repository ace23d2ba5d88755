//! What a runner asks of a supervisor, and the reply. One JSON line each way. Both ends are the same program.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::config::{Disk, Git, Worker};
use super::stored::{Branch, Edit, Key, Session, TaskId};
use crate::analysis::Study;
use crate::base::time::Period;

/// All that one attempt needs, so that a supervisor reads no configuration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub key: Key,
    pub round: u32,
    pub task: TaskId,
    /// The ledger's position when the runner decided on this. Later records may make it void.
    pub seen: u64,
    pub runner: u32,
    pub title: String,
    pub worker_name: String,
    pub worker: Worker,
    pub duty: Duty,
    pub site: Site,
    /// The job's folder, from the project root. Artifacts are named from there.
    pub folder: String,
    /// The task's folder, from the project root: `folder`, or one within it.
    pub out: String,
    /// From the project root.
    pub log: String,
    /// The files to put back if the worker sweeps them away, from the project root.
    pub keepsakes: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub cap_usd: Option<f64>,
    pub timeout: Period,
    pub kill_grace: Period,
    pub git: Git,
    pub disk: Disk,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Duty {
    Call(Box<Summons>),
    /// Merge this branch if the worker's check passes on the result.
    Merge(Branch),
    /// Join these branches into that of the site.
    Gather(Vec<Branch>),
    /// Make the environment for notebooks, with these packages.
    Provide(Vec<String>),
    Execute(Box<Execution>),
    /// The worker cannot be told what to do, for this reason.
    Refuse(String),
}

/// A notebook to check and execute. Folders are from the project root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Execution {
    /// Where to look for it, newest first.
    pub folders: Vec<String>,
    /// Where it goes if it is sound.
    pub lane: String,
    /// The one in `lane` has been found sound.
    pub accepted: bool,
    /// The last call says that it mended something.
    pub claims_mends: bool,
    pub study: Study,
}

/// What the worker is told.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summons {
    /// Standard input, or an agent's prompt.
    pub input: String,
    /// For the shell worker.
    pub scripts: Vec<String>,
    /// A session to go on with, and what to say in it in place of `input`.
    pub resume: Option<(Session, String)>,
    /// What an agent may not write to, from the root of its workspace and of the project.
    pub protected: Vec<String>,
    /// `input` is a recipe's own `/command`.
    pub slash_command: bool,
    /// fbatch's own files and folders, whose changes are never the worker's work.
    pub own: Vec<String>,
    pub demands: Demands,
}

/// What a recipe or `each` asks of a call. A plain item asks nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Demands {
    pub files: Option<Files>,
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
pub struct Files {
    pub names: Vec<String>,
    /// What the job's earlier calls left in place.
    pub edited: Vec<Edit>,
}

/// Where the worker works.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Site {
    Root,
    /// The task's folder, where there is no repository to make a worktree of.
    Out,
    Worktree {
        branch: String,
        /// The tips of the items that it comes after.
        after: Vec<String>,
        /// Project files that it needs as they are, committed or not.
        inputs: Vec<String>,
    },
}

impl Site {
    /// The folder for the worktree of `branch`.
    pub fn worktree_path(state: &std::path::Path, branch: &str) -> PathBuf {
        state
            .join("worktrees")
            .join(branch.rsplit('/').next().unwrap_or(branch))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The ledger says how.
    Ended,
    /// Another process got there first, or the reasons for it no longer hold. Nothing was started.
    Void,
    /// The start could not be recorded. Nothing was started.
    Refused(String),
    /// The work is over, and its result waits for the disk. Another reply follows.
    Stalled(String),
}
