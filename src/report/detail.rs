//! All about one item: `show --json` and `metadata.json`. Programs rely on these fields: add, and never change.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::describe::{self, Spend};
use super::iterations::{self, IterationDetail};
use crate::model::history::{Attempt, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Artifact, Branch, Decision, Item, Outcome, Question, State};

/// One item. Paths are from the project root.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Detail {
    pub id: String,
    pub title: String,
    pub section: String,
    pub body: String,
    pub source: String,
    pub state: State,
    /// Why it is not running, or why it did not complete.
    pub reason: Option<String>,
    /// The worker's own account of completed work.
    pub result: Option<String>,
    /// What fbatch itself counted or worked out, such as how many iterations completed.
    pub facts: Vec<String>,
    /// Why a finished item needs a look, as when only a part of it completed.
    pub attention: Option<String>,
    pub run_id: Option<String>,
    pub folder: Option<String>,
    /// The file to read first.
    pub report: Option<String>,
    pub artifacts: Vec<Artifact>,
    pub branches: Vec<BranchDetail>,
    pub questions: Vec<OpenQuestion>,
    /// Empty without the `iterations` option, and until work begins.
    pub iterations: Vec<IterationDetail>,
    /// Estimates included. Null if none was reported.
    pub cost_usd: Option<f64>,
    pub elapsed_s: f64,
    pub attempts: Vec<AttemptDetail>,
}

/// One item, with the folder that its paths start from.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Shown {
    #[serde(flatten)]
    pub item: Detail,
    /// The project root, absolute.
    pub root: String,
}

/// An item at the end of a wait.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Waited {
    #[serde(flatten)]
    pub shown: Shown,
    /// The time ran out before the item ended or was found to need a person.
    pub timed_out: bool,
}

impl Shown {
    pub fn new(item: Detail, project: &Project) -> Self {
        Self {
            item,
            root: project.root.to_string_lossy().into_owned(),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct BranchDetail {
    #[serde(flatten)]
    pub branch: Branch,
    pub decision: Option<BranchFate>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BranchFate {
    Merged,
    Rejected,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct OpenQuestion {
    /// What `fbatch answer` takes.
    pub id: String,
    #[serde(flatten)]
    pub question: Question,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AttemptDetail {
    pub task: String,
    pub worker: String,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    /// How it ended, in words.
    pub outcome: String,
    pub elapsed_s: f64,
    pub cpu_s: f64,
    pub peak_memory_kib: u64,
    pub cost_usd: Option<f64>,
    pub cost_is_estimate: bool,
    pub tokens: Option<u64>,
    pub session_id: Option<String>,
    /// Null unless the agent's events give it.
    pub agent_version: Option<String>,
    pub check: Option<CheckDetail>,
    /// There is no such file if it printed nothing.
    pub log: String,
}

/// A check that fbatch ran itself.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CheckDetail {
    pub command: Vec<String>,
    /// Null if a signal or a timeout ended it.
    pub exit_status: Option<i32>,
}

impl Detail {
    /// `reason` is why it is not running, if it has no outcome.
    pub fn new(
        item: &Item,
        job: Option<&Job>,
        state: State,
        outcome: Option<&Outcome>,
        reason: Option<String>,
    ) -> Self {
        let place = job.and_then(|job| job.setup.as_ref());
        let in_folder = |name: &str| place.map(|place| format!("{}/{name}", place.folder));
        let mut attempts = Vec::new();
        for (id, task) in job.iter().flat_map(|job| &job.tasks) {
            attempts.extend(
                task.attempts
                    .iter()
                    .map(|attempt| AttemptDetail::new(id, attempt)),
            );
        }
        attempts.sort_by_key(|attempt| attempt.started_at);
        let branch = |job: &Job, branch: &Branch| BranchDetail {
            branch: branch.clone(),
            decision: match job.decision(branch) {
                Some(Decision::Merged { .. }) => Some(BranchFate::Merged),
                Some(Decision::Rejected { .. }) => Some(BranchFate::Rejected),
                Some(Decision::Stopped { .. }) | None => None,
            },
        };
        let artifacts = job.map(Job::artifacts).unwrap_or_default().into_iter();
        let artifacts: Vec<_> = artifacts
            .filter_map(|one| {
                Some(Artifact {
                    path: in_folder(&one.path)?,
                    ..one
                })
            })
            .collect();
        Self {
            id: item.id().to_owned(),
            title: item.title.clone(),
            section: item.section.clone(),
            body: item.body.clone(),
            source: item.source.clone(),
            state,
            reason: outcome
                .map(|outcome| outcome.cause.clone())
                .or(reason)
                .filter(|words| !words.is_empty()),
            result: outcome
                .filter(|_| state == State::Completed)
                .map(|outcome| outcome.summary.clone()),
            facts: outcome
                .map(|outcome| outcome.facts.clone())
                .unwrap_or_default(),
            attention: outcome.and_then(|outcome| outcome.attention.clone()),
            run_id: place.map(|place| place.run.clone()),
            folder: place.map(|place| place.folder.clone()),
            report: outcome.and_then(|outcome| in_folder(outcome.page.as_deref()?)),
            iterations: job
                .map(|job| iterations::of(job, &artifacts))
                .unwrap_or_default(),
            artifacts,
            branches: job
                .iter()
                .flat_map(|job| job.branches().into_iter().map(|one| branch(job, one)))
                .collect(),
            questions: job
                .iter()
                .flat_map(|job| job.open_questions())
                .map(OpenQuestion::new)
                .collect(),
            cost_usd: job.and_then(|job| Spend::of(job.attempts()).usd()),
            elapsed_s: job.map_or(0.0, |job| job.elapsed().as_secs_f64()),
            attempts,
        }
    }

    /// `None` if the job has not finished.
    pub fn of_finished_job(job: &Job) -> Option<Self> {
        job.outcome()
            .map(|outcome| Self::new(&job.item, Some(job), outcome.state, Some(outcome), None))
    }
}

impl OpenQuestion {
    pub fn new(question: &Question) -> Self {
        Self {
            id: question.id(),
            question: question.clone(),
        }
    }
}

impl AttemptDetail {
    fn new(task: &str, attempt: &Attempt) -> Self {
        let ending = attempt.result();
        let cost = ending.map(|ending| ending.cost).unwrap_or_default();
        let check = ending.and_then(|ending| ending.check.as_ref());
        Self {
            task: task.to_owned(),
            worker: attempt.start.worker.clone(),
            started_at: attempt.started,
            ended_at: attempt.end.as_ref().map(|end| end.at),
            outcome: describe::attempt_end(attempt),
            elapsed_s: ending.map_or(0.0, |ending| ending.elapsed_ms as f64 / 1000.0),
            cpu_s: ending.map_or(0.0, |ending| ending.cpu_ms as f64 / 1000.0),
            peak_memory_kib: ending.map_or(0, |ending| ending.peak_memory_kib),
            cost_usd: cost.usd,
            cost_is_estimate: cost.estimate,
            tokens: cost.tokens,
            agent_version: attempt.result().and_then(|ending| ending.version.clone()),
            session_id: attempt.session.as_ref().map(|session| session.id.clone()),
            check: check.map(|check| CheckDetail {
                command: check.command.clone(),
                exit_status: check.exit_status,
            }),
            log: attempt.start.log.clone(),
        }
    }
}

/// The open questions, each once.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Questions {
    pub questions: Vec<AskedQuestion>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AskedQuestion {
    /// What `fbatch answer` takes.
    pub id: String,
    #[serde(flatten)]
    pub question: Question,
    /// The items that wait for the answer.
    pub items: Vec<Asker>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Asker {
    pub id: String,
    pub title: String,
}

impl Questions {
    pub fn of(history: &History) -> Self {
        let asked = |(question, mut askers): super::view::Asked| {
            askers.dedup_by_key(|(job, _)| job.offset);
            let items = askers.iter().map(|(job, _)| Asker {
                id: job.item.id().to_owned(),
                title: job.item.title.clone(),
            });
            AskedQuestion {
                id: question.id(),
                question: question.clone(),
                items: items.collect(),
            }
        };
        Self {
            questions: super::open_questions(history)
                .into_iter()
                .map(asked)
                .collect(),
        }
    }
}
