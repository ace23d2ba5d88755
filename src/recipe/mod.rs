//! From a job to its tasks, and from their ends to its outcome. The runner knows nothing else about kinds of work.

pub mod prompt;

use serde::{Deserialize, Serialize};

use crate::attempt::{Branch, Ending, Verdict, is_default};
use crate::config::Merge;
use crate::error::Result;
use crate::history::{Job, Outcome, TaskId, TaskState};
use crate::item::{Item, State};
use crate::project::Project;

const MAIN: &str = "main";
const MERGE: &str = "merge";

/// How a job is split into tasks. Fixed when it opens, so that a restart goes on in the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// Merge its branch without asking, if the check passes on the merged result.
    #[serde(skip_serializing_if = "is_default")]
    pub merge: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub id: TaskId,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// A call of the worker.
    Worker,
    Merge(Branch),
}

#[derive(Debug)]
pub enum Progress {
    /// The tasks that stand between the job and its next step, whatever their state.
    Tasks(Vec<Task>),
    Done(Outcome),
}

pub fn plan(project: &Project, item: &Item) -> Result<Plan> {
    let worker = project.worker_of(item).and_then(|name| project.config.workers.get(name));
    Ok(Plan { merge: worker.is_some_and(|worker| worker.merge == Merge::Auto) })
}

/// Where an opened job stands.
pub fn progress(job: &Job) -> Progress {
    let ending = match job.task_state(MAIN) {
        TaskState::Done(ending) => ending,
        TaskState::Failed { cause, last } => return Progress::Done(failed(cause, last)),
        _ => return Progress::Tasks(vec![Task { id: MAIN.to_owned(), work: Work::Worker }]),
    };
    let merges = job.place.as_ref().is_some_and(|place| place.plan.merge) && job.stopping.is_none();
    if let Some(branch) = ending.branch.as_ref().filter(|_| merges)
        && !matches!(job.task_state(MERGE), TaskState::Done(_) | TaskState::Failed { .. })
    {
        return Progress::Tasks(vec![Task { id: MERGE.to_owned(), work: Work::Merge(branch.clone()) }]);
    }
    let words = if ending.report.summary.trim().is_empty() { &ending.excerpt } else { &ending.report.summary };
    Progress::Done(Outcome { words: words.clone(), page: page(), ..Outcome::new(State::Completed, "") })
}

fn failed(cause: String, last: &Ending) -> Outcome {
    let lost = last.verdict == Verdict::Lost;
    Outcome {
        words: last.excerpt.clone(),
        page: page().filter(|_| !lost),
        attention: lost.then(|| cause.clone()),
        ..Outcome::new(State::Failed, cause)
    }
}

fn page() -> Option<String> {
    Some(crate::worker::OUTPUT.to_owned())
}

impl Task {
    /// Whether it is fbatch's own work rather than a call of the worker.
    pub fn is_chore(&self) -> bool {
        self.work != Work::Worker
    }
}
