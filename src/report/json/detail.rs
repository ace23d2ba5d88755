//! Everything about one item, for `show --json`, `wait --json` and `metadata.json`; and the open
//! questions, for `answer --list --json`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::iterations::{self, IterationDetail};
pub use super::review::ReviewState;
use crate::evidence;
use crate::model::history::{Attempt, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Artifact, Branch, Decision, Evidence, Item, Outcome, Question, State};
use crate::report::{SharedQuestion, Spend, describe, shared_questions};

/// One item. Paths are from the project root.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Detail {
    pub id: String,
    pub title: String,
    pub section: String,
    pub body: String,
    pub source: String,
    pub state: State,
    /// What has become of its work. Null if it has no branch, or has not finished.
    pub review: Option<ReviewState>,
    /// Why it is not running, or why it did not complete.
    pub reason: Option<String>,
    /// The worker's own account of completed work.
    pub result: Option<String>,
    /// What fbatch itself counted or worked out, such as how many iterations completed.
    pub facts: Vec<String>,
    /// What fbatch itself established about the result, whatever the worker says.
    pub evidence: Vec<Evidence>,
    /// Why a finished item needs a look, as when only a part of it completed.
    pub attention: Option<String>,
    pub run_id: Option<String>,
    pub folder: Option<String>,
    /// The file to read first.
    pub report: Option<String>,
    pub artifacts: Vec<Artifact>,
    pub branches: Vec<BranchDetail>,
    /// Oldest first.
    pub revisions: Vec<RevisionDetail>,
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
    /// The time ran out before the item ended or was found to need the user.
    pub timed_out: bool,
}

impl Shown {
    /// Adds the project root to an item.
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
    /// Says more than `decision`. Null while the item is being worked on.
    pub review: Option<ReviewState>,
    /// The paths in an update's result, if Accept would merge that. JSON has them in `diff`.
    #[serde(skip)]
    pub updated_files: Option<Vec<String>>,
}

/// One time that the user asked for more.
#[derive(Debug, Serialize, JsonSchema)]
pub struct RevisionDetail {
    /// Counted from 1.
    pub number: usize,
    pub note: String,
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    /// How it ended. Null until it has.
    pub state: Option<State>,
    /// The worker's own account, if it completed.
    pub result: Option<String>,
    /// Why it did not complete.
    pub reason: Option<String>,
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
    /// What it is doing now, if it is running and says so.
    pub activity: Option<String>,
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
    /// Describes an item. `reason` says why it is not running, and is used if it has no outcome.
    pub fn new(
        item: &Item,
        job: Option<&Job>,
        state: State,
        outcome: Option<&Outcome>,
        reason: Option<String>,
    ) -> Self {
        let mut detail = Self::of_item(item, state);
        if let Some(job) = job {
            detail.add_job(job);
        }
        match outcome {
            Some(outcome) => detail.add_outcome(outcome),
            None => detail.reason = reason,
        }
        detail.reason.take_if(|reason| reason.is_empty());
        detail
    }

    /// Describes a job's item, or returns `None` if the job has not finished.
    pub fn of_finished_job(job: &Job) -> Option<Self> {
        let outcome = job.outcome()?;
        Some(Self::new(
            &job.item,
            Some(job),
            outcome.state,
            Some(outcome),
            None,
        ))
    }

    fn of_item(item: &Item, state: State) -> Self {
        Self {
            id: item.id().to_owned(),
            title: item.title.clone(),
            section: item.section.clone(),
            body: item.body.clone(),
            source: item.source.clone(),
            state,
            review: None,
            reason: None,
            result: None,
            facts: Vec::new(),
            evidence: Vec::new(),
            attention: None,
            run_id: None,
            folder: None,
            report: None,
            artifacts: Vec::new(),
            branches: Vec::new(),
            revisions: Vec::new(),
            questions: Vec::new(),
            iterations: Vec::new(),
            cost_usd: None,
            elapsed_s: 0.0,
            attempts: Vec::new(),
        }
    }

    fn add_job(&mut self, job: &Job) {
        if let Some(setup) = &job.setup {
            self.run_id = Some(setup.run.clone());
            self.folder = Some(setup.folder.clone());
            self.artifacts = job.artifacts();
            for artifact in &mut self.artifacts {
                artifact.path = format!("{}/{}", setup.folder, artifact.path);
            }
        }

        for (task_id, task) in &job.tasks {
            for attempt in &task.attempts {
                self.attempts.push(AttemptDetail::new(task_id, attempt));
            }
        }
        self.attempts.sort_by_key(|attempt| attempt.started_at);

        for branch in job.branches() {
            self.branches.push(BranchDetail::new(job, branch));
        }
        self.review = ReviewState::of(job);
        self.revisions = RevisionDetail::all_of(job);
        self.evidence = evidence::job::of_job(job);
        self.questions = job.open_questions().map(OpenQuestion::new).collect();
        self.iterations = iterations::details(job, &self.artifacts);
        self.cost_usd = Spend::of(job.attempts()).usd();
        self.elapsed_s = job.elapsed().as_secs_f64();
    }

    fn add_outcome(&mut self, outcome: &Outcome) {
        self.reason = Some(outcome.cause.clone());
        self.facts.clone_from(&outcome.facts);
        self.attention.clone_from(&outcome.attention);

        if self.state == State::Completed {
            self.result = Some(outcome.summary.clone());
        }
        if let (Some(dir), Some(page)) = (&self.folder, &outcome.page) {
            self.report = Some(format!("{dir}/{page}"));
        }
    }
}

impl BranchDetail {
    fn new(job: &Job, branch: &Branch) -> Self {
        let decision = match job.decision(branch) {
            Some(Decision::Merged { .. }) => Some(BranchFate::Merged),
            Some(decision) if decision.drops_work() => Some(BranchFate::Rejected),
            _ => None,
        };
        Self {
            updated_files: None,
            branch: branch.clone(),
            decision,
            review: ReviewState::of_branch(job, branch),
        }
    }
}

impl RevisionDetail {
    fn all_of(job: &Job) -> Vec<Self> {
        let rounds = job.rounds();
        let revisions = job.follow_ups().iter().filter_map(|follow_up| {
            let number = follow_up.revision_number()?;
            let outcome = rounds.get(number).map(|round| &round.outcome);
            let completed = outcome.filter(|outcome| outcome.state == State::Completed);
            let cause = outcome.map(|outcome| outcome.cause.clone());

            Some(Self {
                number,
                note: follow_up.note()?.to_owned(),
                requested_at: follow_up.at,
                state: outcome.map(|outcome| outcome.state),
                result: completed.map(|outcome| outcome.summary.clone()),
                reason: cause.filter(|cause| !cause.is_empty()),
            })
        });
        revisions.collect()
    }
}

impl OpenQuestion {
    fn new(question: &Question) -> Self {
        Self {
            id: question.id(),
            question: question.clone(),
        }
    }
}

impl AttemptDetail {
    fn new(task: &str, attempt: &Attempt) -> Self {
        let result = attempt.result();
        let cost = result.map(|result| result.cost).unwrap_or_default();
        let check = result.and_then(|result| result.check.as_ref());

        Self {
            task: task.to_owned(),
            worker: attempt.start.worker.clone(),
            started_at: attempt.started,
            ended_at: attempt.end.as_ref().map(|end| end.at),
            outcome: describe::attempt_end(attempt),
            activity: None,
            elapsed_s: result.map_or(0.0, |result| result.elapsed_ms as f64 / 1000.0),
            cpu_s: result.map_or(0.0, |result| result.cpu_ms as f64 / 1000.0),
            peak_memory_kib: result.map_or(0, |result| result.peak_memory_kib),
            cost_usd: cost.usd,
            cost_is_estimate: cost.estimate,
            tokens: cost.tokens,
            session_id: attempt.session.as_ref().map(|session| session.id.clone()),
            agent_version: result.and_then(|result| result.version.clone()),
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
    /// Lists the questions that are open in `history`.
    pub fn of(history: &History) -> Self {
        let shared = shared_questions(history);
        Self {
            questions: shared.into_iter().map(AskedQuestion::new).collect(),
        }
    }
}

impl AskedQuestion {
    fn new(shared: SharedQuestion) -> Self {
        let mut askers = shared.askers;
        // Several tasks of one job may ask the same question.
        askers.dedup_by_key(|(job, _)| job.offset);

        let items = askers.iter().map(|(job, _)| Asker {
            id: job.item.id().to_owned(),
            title: job.item.title.clone(),
        });
        Self {
            id: shared.question.id(),
            question: shared.question.clone(),
            items: items.collect(),
        }
    }
}
