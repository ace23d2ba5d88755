//! One go at an item: a job has tasks, and a task has attempts. A job's state depends on the ledger alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::time;
use crate::model::stored::{
    Artifact, AttemptResult, Branch, Item, Kind, Question, Session, Verdict, is_default,
};
use crate::model::stored::{AttemptStart, Decision, JobSetup, Outcome, StopCause, TaskId};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub item: Arc<Item>,
    /// Counts this item's jobs from 1.
    #[serde(rename = "round")]
    pub number: u32,
    /// Where its first event starts in the ledger.
    pub offset: u64,
    pub created: Timestamp,
    /// Queued by `add` or a retry.
    #[serde(rename = "asked")]
    pub explicitly_queued: bool,
    pub note: String,
    pub inherited_lessons: Vec<String>,
    /// With `each`: the files that earlier jobs have done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited_files: Vec<String>,
    /// Set when work on it begins.
    #[serde(rename = "place")]
    pub setup: Option<JobSetup>,
    pub tasks: BTreeMap<TaskId, TaskHistory>,
    pub stopping: Option<StopCause>,
    #[serde(rename = "finish")]
    pub end: Option<JobEnd>,
    #[serde(rename = "filing")]
    pub archive_state: ArchiveState,
    /// The ledger's position when fbatch last put it into its source or took it out.
    pub moved_at: u64,
    pub committed: bool,
    #[serde(rename = "returned")]
    pub reappeared: bool,
    pub dismissed: bool,
    /// By branch name, oldest first.
    pub decisions: BTreeMap<String, Vec<Decision>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobEnd {
    pub at: Timestamp,
    /// The run whose summary lists it.
    pub run: String,
    pub outcome: Outcome,
}

/// How far a finished job has got on its way from the source to the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArchiveState {
    #[serde(rename = "Due")]
    Pending,
    /// Perhaps archived already.
    #[serde(rename = "Begun")]
    Started,
    /// Archived, but back in the source.
    #[serde(rename = "Returned")]
    Reappeared,
    Done,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskHistory {
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub started: Timestamp,
    pub start: AttemptStart,
    pub session: Option<Session>,
    pub end: Option<AttemptEnd>,
    /// Answers to its questions, by [`Question::id`].
    pub answers: BTreeMap<String, String>,
    /// Its failure turned out to be the worker's.
    #[serde(rename = "excused")]
    pub not_counted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptEnd {
    pub at: Timestamp,
    pub run: String,
    #[serde(rename = "ending")]
    pub result: Box<AttemptResult>,
}

#[derive(Debug, PartialEq)]
pub enum TaskState<'a> {
    /// It needs an attempt, from this time on.
    Due(Option<Timestamp>),
    Running,
    AwaitingAnswer,
    Done(&'a AttemptResult),
    Failed {
        cause: String,
        last: &'a AttemptResult,
    },
}

impl Attempt {
    pub fn result(&self) -> Option<&AttemptResult> {
        self.end.as_ref().map(|end| &*end.result)
    }

    /// Whether it used up one of the task's attempts.
    pub fn counts_as_failure(&self) -> bool {
        !self.not_counted
            && self
                .result()
                .is_some_and(|ending| ending.verdict.failure().is_some())
    }

    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        let asked = self
            .result()
            .filter(|ending| ending.verdict == Verdict::Succeeded);
        asked
            .into_iter()
            .flat_map(|ending| &ending.report.questions)
            .filter(|q| !self.answers.contains_key(&q.id()))
    }

    /// The dollars that count toward a budget. If the true figure is unknown but money flowed, all that was set aside.
    pub fn charged_usd(&self) -> f64 {
        let Some(ending) = self.result() else {
            return 0.0;
        };
        let reserved = self.start.reserved_usd.unwrap_or(0.0);
        match ending.cost.usd {
            _ if ending.cost.estimate => 0.0,
            Some(usd) if ending.verdict == Verdict::OverBudget => usd.max(reserved),
            Some(usd) => usd,
            None if matches!(ending.verdict, Verdict::Lost | Verdict::OverBudget) => reserved,
            None if ending.cost.tokens.is_some_and(|tokens| tokens > 0) => reserved,
            None => 0.0,
        }
    }
}

impl TaskHistory {
    pub fn failures(&self) -> u32 {
        self.attempts
            .iter()
            .filter(|attempt| attempt.counts_as_failure())
            .count() as u32
    }

    pub fn lost_attempts(&self) -> u32 {
        self.attempts
            .iter()
            .filter_map(Attempt::result)
            .filter(|ending| ending.verdict == Verdict::Lost)
            .count() as u32
    }

    fn state(&self, place: &JobSetup) -> TaskState<'_> {
        let Some(last) = self.attempts.last() else {
            return TaskState::Due(None);
        };
        let Some(AttemptEnd {
            at, result: ending, ..
        }) = &last.end
        else {
            return TaskState::Running;
        };
        let failed = |cause: String| TaskState::Failed {
            cause,
            last: ending,
        };
        match &ending.verdict {
            Verdict::Succeeded if ending.report.questions.is_empty() => TaskState::Done(ending),
            Verdict::Succeeded if last.open_questions().next().is_some() => TaskState::AwaitingAnswer,
            _ if last.not_counted => TaskState::Due(None),
            Verdict::Fatal { cause } => failed(cause.clone()),
            Verdict::Failed { cause } if self.failures() >= place.attempts => failed(cause.clone()),
            Verdict::Failed { .. } => {
                let delay = place.retry_delay.0.saturating_mul(1 << (self.failures() - 1).min(20));
                TaskState::Due(Some(time::saturating_add(*at, delay.min(MAX_RETRY_DELAY.max(place.retry_delay.0)))))
            }
            // A script that got half-way may not be safe to run twice.
            Verdict::Lost if last.start.kind == Kind::Shell => {
                failed("it was interrupted, as by a power cut, and shell commands are not repeated unasked".to_owned())
            }
            Verdict::Lost => match self.lost_attempts() {
                losses if losses < place.max_lost_attempts() => TaskState::Due(None),
                losses => failed(format!("it was interrupted {losses} times, and may be taking the machine down")),
            },
            Verdict::Succeeded | Verdict::Unavailable(_) | Verdict::Stopped | Verdict::OverBudget => {
                TaskState::Due(None)
            }
        }
    }
}

impl Job {
    pub(super) fn new(item: Arc<Item>, round: u32, offset: u64, created: Timestamp) -> Self {
        Self {
            item,
            number: round,
            offset,
            created,
            explicitly_queued: false,
            note: String::new(),
            inherited_lessons: Vec::new(),
            inherited_files: Vec::new(),
            setup: None,
            tasks: BTreeMap::new(),
            stopping: None,
            end: None,
            archive_state: ArchiveState::Pending,
            moved_at: 0,
            committed: false,
            reappeared: false,
            dismissed: false,
            decisions: BTreeMap::new(),
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.end.as_ref().map(|finish| &finish.outcome)
    }

    pub fn task_state(&self, task: &str) -> TaskState<'_> {
        match (self.tasks.get(task), &self.setup) {
            (Some(task), Some(place)) => task.state(place),
            _ => TaskState::Due(None),
        }
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.tasks.values().flat_map(|task| &task.attempts)
    }

    pub fn results(&self) -> impl Iterator<Item = &AttemptResult> {
        self.attempts().filter_map(Attempt::result)
    }

    /// The newest attempt of each task.
    pub fn last_attempts(&self) -> impl Iterator<Item = (&TaskId, &Attempt)> {
        self.tasks
            .iter()
            .filter_map(|(id, task)| Some((id, task.attempts.last()?)))
    }

    pub fn running(&self) -> impl Iterator<Item = (&TaskId, &Attempt)> {
        self.last_attempts()
            .filter(|(_, attempt)| attempt.end.is_none())
    }

    /// The other machines that made the newest attempts of its tasks.
    pub fn machines(&self) -> Vec<&str> {
        let remotes = self
            .last_attempts()
            .filter_map(|(_, attempt)| attempt.start.remote.as_ref());
        remotes
            .map(|remote| remote.machine.as_str())
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    pub fn is_running(&self) -> bool {
        self.running().next().is_some()
    }

    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        self.last_attempts()
            .filter(|_| self.end.is_none())
            .flat_map(|(_, attempt)| attempt.open_questions())
    }

    /// Time that its attempts took, awake.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.results().map(|ending| ending.elapsed_ms).sum())
    }

    /// Each branch that holds its work, as the newest attempt on it left it.
    pub fn branches(&self) -> Vec<&Branch> {
        let mut ended: Vec<_> = self
            .attempts()
            .filter_map(|a| Some((a.start.worktree.as_ref()?, a.end.as_ref()?)))
            .collect();
        ended.sort_by_key(|(_, end)| end.at);
        let mut newest = BTreeMap::new();
        for (name, end) in ended {
            // Only a success is sure to have looked, so only a success can say that nothing is left.
            if end.result.branch.is_some() || end.result.verdict == Verdict::Succeeded {
                newest.insert(name, end.result.branch.as_ref());
            }
        }
        for gone in self.results().flat_map(|ending| &ending.combined_branches) {
            newest.remove(gone);
        }
        newest.into_values().flatten().collect()
    }

    /// The files in its folder as its tasks last left them, oversized ones first.
    pub fn artifacts(&self) -> Vec<Artifact> {
        let newest = self.tasks.values().filter_map(|task| {
            task.attempts
                .iter()
                .rev()
                .filter_map(Attempt::result)
                .find(|e| !e.artifacts.is_empty())
        });
        let by_path: BTreeMap<_, _> = newest
            .flat_map(|ending| &ending.artifacts)
            .map(|a| ((!a.oversized, &a.path), a))
            .collect();
        by_path.into_values().cloned().collect()
    }

    pub fn decision(&self, branch: &Branch) -> Option<&Decision> {
        self.decisions.get(&branch.name)?.last()
    }

    /// The branches of a finished job that nobody has accepted or rejected.
    pub fn undecided_branches(&self) -> Vec<&Branch> {
        let mut branches = if self.end.is_some() {
            self.branches()
        } else {
            Vec::new()
        };
        branches.retain(|branch| {
            matches!(self.decision(branch), None | Some(Decision::Stopped { .. }))
        });
        branches
    }

    /// Why it asks for the person's eye.
    pub fn attention(&self) -> Option<&str> {
        self.outcome()?
            .attention
            .as_deref()
            .filter(|_| !self.dismissed)
    }
}
