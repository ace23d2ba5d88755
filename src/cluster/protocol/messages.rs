//! What the coordinator and the machines tell each other. None of it is a command, or a path outside a parcel.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text;
use crate::base::time::Period;
use crate::git::BranchBase;
use crate::model::assignment::WorkerRequest;
use crate::model::history::Pause;
use crate::model::stored::{AttemptResult, Key, Kind, Session, TaskId};

/// Raise this when anything here changes its meaning. It is part of a [`lane`], so unlike versions share no work.
const FORMAT: &str = "1";

/// Topics for hints, beside the id of each ticket.
pub const OFFERS: &str = "offers";
pub const MACHINES: &str = "machines";
pub const RESUME: &str = "resume";

/// Names in a parcel.
pub const LETTER: &str = "letter.json";
pub const BUNDLE: &str = "bundle";
pub const FOLDER: &str = "folder";
pub const INPUTS: &str = "inputs";
pub const LOG: &str = "log";

/// The queue for one worker. The kind is part of it, since an agent's prompt is no script.
pub fn lane(worker: &str, kind: Kind) -> String {
    text::digest(&[FORMAT, worker, kind.name()])
}

/// A name that is inert in any report.
pub fn machine_name(wish: &str) -> String {
    wish.chars()
        .take(64)
        .map(|c| {
            if c.is_alphanumeric() || c == '.' {
                c
            } else {
                '-'
            }
        })
        .collect()
}

/// Whether a job may set this variable for its worker.
pub fn may_set(name: &str) -> bool {
    let known = [
        "ID",
        "TITLE",
        "SECTION",
        "SOURCE",
        "ATTEMPT",
        "ITERATION",
        "STEP",
        "ROUND",
        "SKILLS",
    ];
    name.strip_prefix("FBATCH_")
        .is_some_and(|name| known.contains(&name))
}

/// The one record of an attempt on the server. It changes only by compare-and-set, so each race has one winner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slip {
    pub lane: String,
    /// The same for each attempt at a task, so that an agent finds its session's folders again.
    pub berth: String,
    pub lease: Period,
    /// How many machines may start on it before the coordinator must decide again.
    pub most_takes: usize,
    /// The last one holds it.
    pub takes: Vec<Take>,
    pub activity: String,
    pub stop: bool,
    /// Set once.
    pub end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Take {
    /// Also names the parcel that comes back.
    pub id: String,
    pub machine: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// The parcel of this take is in the store.
    Stored(String),
    /// The machine could not begin, for this reason.
    Declined(String),
    /// Withdrawn, or given up for lost.
    Closed,
}

impl Slip {
    pub fn is_held_by(&self, take: &Take) -> bool {
        self.end.is_none() && self.takes.last() == Some(take)
    }

    pub fn heartbeat(&self) -> Duration {
        (self.lease.0 / 6).min(Duration::from_secs(2))
    }
}

/// What a machine says of itself. It only guides how much is published, and expires by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineInfo {
    pub machine: String,
    pub slots: usize,
    /// By [`lane`], each with the worker's name and its pause.
    #[serde(rename = "lanes")]
    pub queues: BTreeMap<String, (String, Option<Pause>)>,
    /// Commits that its clone has.
    #[serde(rename = "landmarks")]
    pub known_commits: Vec<String>,
}

impl MachineInfo {
    /// `None` if it lacks the worker; else its pause, if any.
    pub fn offers(&self, worker: &str, kind: Kind) -> Option<Option<&Pause>> {
        self.queues
            .get(&lane(worker, kind))
            .map(|(_, pause)| pause.as_ref())
    }
}

/// The letter in the parcel that goes out.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub key: Key,
    pub round: u32,
    pub task: TaskId,
    pub title: String,
    /// With its paths from the job's folder, and without a check.
    pub summons: WorkerRequest,
    pub checks: Checks,
    /// Stands in `summons` for the path of the job's folder.
    pub folder_mark: String,
    /// Stands for the path of the project, which is that of the workspace there.
    pub root_mark: String,
    /// The task's folder, within the job's.
    pub out: String,
    pub variables: Vec<(String, String)>,
    pub cap_usd: Option<f64>,
    pub timeout: Period,
    /// `None` outside a repository.
    pub footing: Option<BranchBase>,
    pub inputs: Vec<String>,
}

impl Order {
    /// What it asks for, whichever ticket brought it.
    pub fn gist(&self) -> String {
        let words = self
            .summons
            .input
            .replace(&self.root_mark, "")
            .replace(&self.folder_mark, "");
        let rest = serde_json::json!([
            self.key,
            self.round,
            self.task,
            self.variables,
            self.summons.scripts
        ]);
        text::digest(&[&words, &rest.to_string(), &self.inputs.join("\n")])
    }
}

/// Which of the machine's own checks to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checks {
    pub worker: bool,
    /// A recipe's step, by [`Checks::name`].
    pub step: Option<String>,
}

impl Checks {
    pub fn name(recipe: &str, step: &str) -> String {
        format!("the step `{step}` of the recipe `{recipe}`")
    }
}

impl WorkerRequest {
    /// Changes every text that the worker is told.
    pub fn reword(&mut self, change: impl Fn(&str) -> String) {
        for words in
            std::iter::once(&mut self.input).chain(self.resume.iter_mut().map(|(_, words)| words))
        {
            *words = change(words);
        }
    }
}

/// The letter in the parcel that comes back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub ending: AttemptResult,
    pub session: Option<Session>,
}
