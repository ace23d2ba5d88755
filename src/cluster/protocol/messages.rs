//! The messages between the coordinator and the nodes.
//!
//! None of them holds a command to run, or a path outside the job's own files. Machines may run
//! different versions of fbatch, so the serialized names must not change.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text;
use crate::base::time::Period;
use crate::git::BranchBase;
use crate::model::assignment::WorkerRequest;
use crate::model::history::Pause;
use crate::model::stored::{AttemptResult, Key, Kind, Outage, Session, TaskId, Verdict};

/// Raise this when anything here changes its meaning. It is part of each [`queue_name`], so
/// machines with different formats share no work.
const FORMAT: &str = "1";

const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
const MAX_MACHINE_NAME_CHARS: usize = 64;

/// The topics of hints. The id of each claim is a topic too, for changes to its [`JobRecord`].
pub mod topic {
    /// A job has been put in a queue.
    pub const NEW_JOB: &str = "offers";
    /// A machine has come, gone or changed.
    pub const MACHINES: &str = "machines";
    /// The user has asked for paused workers to resume.
    pub const RESUME: &str = "resume";
}

/// The names of the entries in a job's file archive.
pub mod entry {
    /// The `JobRequest` or the `JobResult`.
    pub const MANIFEST: &str = "letter.json";
    /// A git bundle of the commits that the receiver lacks.
    pub const BUNDLE: &str = "bundle";
    /// The job's directory.
    pub const JOB_DIR: &str = "folder";
    /// The project's files that the task reads and that may not be committed.
    pub const INPUTS: &str = "inputs";
    /// The attempt's log.
    pub const LOG: &str = "log";
}

/// The name of a worker's queue. The kind is part of it, so that no prompt is run as a script.
pub fn queue_name(worker: &str, kind: Kind) -> String {
    text::digest(&[FORMAT, worker, kind.name()])
}

/// Reduces a machine's name to characters that have no special meaning in any report.
pub fn sanitize_machine_name(name: &str) -> String {
    name.chars()
        .take(MAX_MACHINE_NAME_CHARS)
        .map(|c| {
            if c.is_alphanumeric() || c == '.' {
                c
            } else {
                '-'
            }
        })
        .collect()
}

/// The variables in `env` that a job may set for its worker.
pub fn allowed_env(env: &[(String, String)]) -> Vec<(String, String)> {
    const ALLOWED: [&str; 9] = [
        "FBATCH_ID",
        "FBATCH_TITLE",
        "FBATCH_SECTION",
        "FBATCH_SOURCE",
        "FBATCH_ATTEMPT",
        "FBATCH_ITERATION",
        "FBATCH_STEP",
        "FBATCH_ROUND",
        "FBATCH_SKILLS",
    ];

    env.iter()
        .filter(|(name, _)| ALLOWED.contains(&name.as_str()))
        .cloned()
        .collect()
}

/// Replaces `from` with `to` in every text that the worker is given.
pub fn replace_in_prompts(request: &mut WorkerRequest, from: &str, to: &str) {
    request.input = request.input.replace(from, to);
    if let Some((_, follow_up)) = &mut request.resume {
        *follow_up = follow_up.replace(from, to);
    }
}

/// The state of a job on the server. It changes only by compare-and-set, so a race has one winner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    #[serde(rename = "lane")]
    pub queue: String,
    /// Names the workspace. It is the same for each attempt at a task, so that an agent that
    /// resumes a session finds its directories again.
    #[serde(rename = "berth")]
    pub workspace_key: String,
    pub lease: Period,
    /// How many machines may start the job before the coordinator must decide again.
    #[serde(rename = "most_takes")]
    pub max_executions: usize,
    /// The last one holds the lease.
    #[serde(rename = "takes")]
    pub executions: Vec<Execution>,
    /// What the worker is doing.
    pub activity: String,
    /// Whether the coordinator has asked for the job to be stopped.
    pub stop: bool,
    /// Set once, and never changed.
    pub end: Option<RemoteEnd>,
}

impl JobRecord {
    /// Whether the job has not ended, and `execution` is the latest to have started it.
    pub fn is_held_by(&self, execution: &Execution) -> bool {
        self.end.is_none() && self.executions.last() == Some(execution)
    }

    /// How often the holder of the lease renews it.
    pub fn heartbeat_interval(&self) -> Duration {
        (self.lease.0 / 6).min(MAX_HEARTBEAT_INTERVAL)
    }
}

/// One start of a job by one machine. It is one attempt in the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    /// Also names the archive that holds its result.
    pub id: String,
    pub machine: String,
}

/// How a job on the server ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteEnd {
    /// The result of the execution with this id is on the server.
    Stored(String),
    /// The machine could not start the worker, for this reason.
    Declined(String),
    /// It was withdrawn, or given up as lost.
    Closed,
}

/// What a machine announces of itself. It only guides how many jobs are queued, and it expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineInfo {
    pub machine: String,
    pub slots: usize,
    /// The machine's workers, by [`queue_name`].
    #[serde(rename = "lanes")]
    pub queues: BTreeMap<String, OfferedWorker>,
    /// Commits that its clone has.
    #[serde(rename = "landmarks")]
    pub known_commits: Vec<String>,
}

impl MachineInfo {
    /// The machine's worker of this name and kind, if it has one.
    pub fn worker(&self, name: &str, kind: Kind) -> Option<&OfferedWorker> {
        self.queues.get(&queue_name(name, kind))
    }
}

/// A worker that a machine has. It is serialized as a pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(String, Option<Pause>)", into = "(String, Option<Pause>)")]
pub struct OfferedWorker {
    pub name: String,
    /// Why the machine takes no jobs for it at the moment.
    pub pause: Option<Pause>,
}

impl From<(String, Option<Pause>)> for OfferedWorker {
    fn from((name, pause): (String, Option<Pause>)) -> Self {
        Self { name, pause }
    }
}

impl From<OfferedWorker> for (String, Option<Pause>) {
    fn from(worker: OfferedWorker) -> Self {
        (worker.name, worker.pause)
    }
}

/// What a node is asked to do: the manifest of the archive that the coordinator sends.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobRequest {
    pub key: Key,
    #[serde(rename = "round")]
    pub job_number: u32,
    pub task: TaskId,
    pub title: String,
    /// It has no check, and the file that it keeps is relative to the job's directory.
    #[serde(rename = "summons")]
    pub worker_request: WorkerRequest,
    pub checks: CheckSelection,
    /// Stands in the prompts for the path of the job's directory.
    #[serde(rename = "folder_mark")]
    pub job_dir_placeholder: String,
    /// Stands in the prompts for the path of the project, which on the node is the worktree's.
    #[serde(rename = "root_mark")]
    pub root_placeholder: String,
    /// The task's directory, relative to the job's.
    #[serde(rename = "out")]
    pub output_dir: String,
    #[serde(rename = "variables")]
    pub env: Vec<(String, String)>,
    pub cap_usd: Option<f64>,
    pub timeout: Period,
    /// `None` outside a repository.
    #[serde(rename = "footing")]
    pub branch_base: Option<BranchBase>,
    pub inputs: Vec<String>,
}

impl JobRequest {
    /// A digest that is the same for each request for the same work, whichever claim it is for.
    pub fn work_digest(&self) -> String {
        let request = &self.worker_request;
        let input = request
            .input
            .replace(&self.root_placeholder, "")
            .replace(&self.job_dir_placeholder, "");
        let details = serde_json::json!([
            self.key,
            self.job_number,
            self.task,
            self.env,
            request.scripts
        ]);

        text::digest(&[&input, &details.to_string(), &self.inputs.join("\n")])
    }
}

/// Which of the node's own checks to run. The commands themselves are never sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckSelection {
    /// Whether to run the worker's check.
    pub worker: bool,
    /// The check of a recipe's step, by [`CheckSelection::step_name`].
    pub step: Option<String>,
}

impl CheckSelection {
    /// Identifies a step on every machine, and names it in messages.
    pub fn step_name(recipe: &str, step: &str) -> String {
        format!("the step `{step}` of the recipe `{recipe}`")
    }
}

/// What a node has done: the manifest of the archive that it sends back.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobResult {
    #[serde(rename = "ending")]
    pub attempt: AttemptResult,
    pub session: Option<Session>,
}

impl JobResult {
    /// Why the worker must pause on the machine where it ran.
    pub fn outage(&self) -> Option<&Outage> {
        match &self.attempt.verdict {
            Verdict::Unavailable(outage) => Some(outage),
            _ => self.attempt.pause.as_ref(),
        }
    }
}

impl From<Verdict> for JobResult {
    fn from(verdict: Verdict) -> Self {
        Self {
            attempt: verdict.into(),
            session: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    fn assert_round_trip<T: Serialize + DeserializeOwned>(released: Value) {
        let parsed: T = serde_json::from_value(released.clone()).unwrap();
        assert_eq!(serde_json::to_value(parsed).unwrap(), released);
    }

    #[test]
    fn records_on_the_server_keep_their_released_form() {
        assert_round_trip::<JobRecord>(json!({
            "lane": "queue",
            "berth": "workspace",
            "lease": "30s",
            "most_takes": 3,
            "takes": [{"id": "1", "machine": "one"}],
            "activity": "",
            "stop": false,
            "end": {"stored": "1"},
        }));
        assert_round_trip::<MachineInfo>(json!({
            "machine": "one",
            "slots": 2,
            "lanes": {"queue": ["default", null]},
            "landmarks": ["abc"],
        }));
    }

    #[test]
    fn a_job_may_set_only_the_variables_that_describe_it() {
        let env = ["FBATCH_TITLE", "FBATCH_OUT", "PATH", "TITLE"]
            .map(|name| (name.to_owned(), "value".to_owned()));

        assert_eq!(allowed_env(&env), env[..1]);
    }

    #[test]
    fn a_machine_name_cannot_carry_markup() {
        assert_eq!(sanitize_machine_name("a.b <i>`c`\n"), "a.b--i--c--");
    }
}
