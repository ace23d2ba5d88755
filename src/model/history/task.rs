//! A task's attempts, and the state that they leave it in.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::time;
use crate::model::assignment::FailingCheck;
use crate::model::similarity;
use crate::model::stored::{AttemptResult, AttemptStart, JobSetup, Question, Session, Verdict};

/// The delay stops doubling here, unless `retry_delay` itself is longer.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);

/// The attempts at one task, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskHistory {
    pub attempts: Vec<Attempt>,
}

/// One try at a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub started: Timestamp,
    pub start: AttemptStart,
    pub session: Option<Session>,
    /// `None` while it runs.
    pub end: Option<AttemptEnd>,
    /// Answers to its questions, by [`Question::id`].
    pub answers: BTreeMap<String, String>,
    /// Its failure turned out to be the worker's, so it uses up none of the task's attempts.
    pub not_counted: bool,
    /// A commit on which its check has turned out to fail alike, without its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub red_base: Option<String>,
}

/// When and how an attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptEnd {
    pub at: Timestamp,
    /// The run that its cost is charged to.
    pub run: String,
    pub result: Box<AttemptResult>,
}

/// What a task needs next.
#[derive(Debug, PartialEq)]
pub enum TaskState<'a> {
    /// It needs an attempt: at once, or from the given time on.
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
    pub(super) fn new(started: Timestamp, start: AttemptStart) -> Self {
        Self {
            started,
            start,
            session: None,
            end: None,
            answers: BTreeMap::new(),
            not_counted: false,
            red_base: None,
        }
    }

    /// Its result, once it has ended.
    pub fn result(&self) -> Option<&AttemptResult> {
        self.end.as_ref().map(|end| &*end.result)
    }

    /// Whether it used up one of the task's attempts.
    pub fn counts_as_failure(&self) -> bool {
        let failed = self
            .result()
            .is_some_and(|result| result.verdict.failure().is_some());
        failed && !self.not_counted
    }

    /// Whether its worker turned out to be unavailable.
    pub fn met_outage(&self) -> bool {
        self.result()
            .is_some_and(|result| matches!(result.verdict, Verdict::Unavailable(_)))
    }

    /// Whether its check failed in the same way as `failing`.
    pub fn has_failed(&self, failing: &FailingCheck) -> bool {
        self.result().is_some_and(|result| {
            let failed = result.check.as_ref().filter(|check| !check.passed());
            failed.is_some_and(|check| {
                let own = similarity::check_fingerprints(check, &result.excerpt);
                !own.is_disjoint(&failing.fingerprints)
            })
        })
    }

    /// The questions that it asked and that have no answer yet.
    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        let asked: &[Question] = match self.result() {
            Some(result) if result.verdict == Verdict::Succeeded => &result.report.questions,
            _ => &[],
        };
        asked
            .iter()
            .filter(|question| !self.answers.contains_key(&question.id()))
    }

    /// The dollars that count toward a budget. If money was spent and the amount is unknown, this
    /// is all that was reserved for the attempt.
    pub fn charged_usd(&self) -> f64 {
        let Some(result) = self.result() else {
            return 0.0;
        };
        if result.cost.estimate {
            return 0.0;
        }

        let reserved = self.start.reserved_usd.unwrap_or(0.0);
        match result.cost.usd {
            Some(usd) if result.verdict == Verdict::OverBudget => usd.max(reserved),
            Some(usd) => usd,
            None if matches!(result.verdict, Verdict::Lost | Verdict::OverBudget) => reserved,
            None if result.cost.tokens.is_some_and(|tokens| tokens > 0) => reserved,
            None => 0.0,
        }
    }
}

impl TaskHistory {
    /// How many of the task's attempts are used up.
    pub fn failures(&self) -> u32 {
        let failed = self
            .attempts
            .iter()
            .filter(|attempt| attempt.counts_as_failure());
        failed.count() as u32
    }

    /// How many attempts ended because their supervisor died.
    pub fn lost_attempts(&self) -> u32 {
        let results = self.attempts.iter().filter_map(Attempt::result);
        results
            .filter(|result| result.verdict == Verdict::Lost)
            .count() as u32
    }

    pub(super) fn state(&self, setup: &JobSetup, max_attempts: u32) -> TaskState<'_> {
        let Some(last) = self.attempts.last() else {
            return TaskState::Due(None);
        };
        let Some(end) = &last.end else {
            return TaskState::Running;
        };

        let result = &*end.result;
        let cause = match &result.verdict {
            Verdict::Succeeded if result.report.questions.is_empty() => {
                return TaskState::Done(result);
            }
            Verdict::Succeeded if last.open_questions().next().is_some() => {
                return TaskState::AwaitingAnswer;
            }
            _ if last.not_counted => return TaskState::Due(None),
            Verdict::Failed { .. } if self.failures() < max_attempts => {
                let retry_at = time::saturating_add(end.at, self.retry_delay(setup));
                return TaskState::Due(Some(retry_at));
            }
            Verdict::Failed { cause, .. } | Verdict::Fatal { cause } => cause.clone(),
            Verdict::Lost => match self.cause_after_loss(last, setup) {
                Some(cause) => cause,
                None => return TaskState::Due(None),
            },
            Verdict::Succeeded
            | Verdict::Unavailable(_)
            | Verdict::Stopped
            | Verdict::OverBudget => {
                return TaskState::Due(None);
            }
        };
        TaskState::Failed {
            cause,
            last: result,
        }
    }

    /// The wait after the newest failure. It doubles with each one.
    fn retry_delay(&self, setup: &JobSetup) -> Duration {
        let first = setup.retry_delay.0;
        let doublings = (self.failures() - 1).min(20);
        first
            .saturating_mul(1 << doublings)
            .min(MAX_RETRY_DELAY.max(first))
    }

    /// Why the task fails now that `lost` was lost. `None` if it gets another attempt.
    fn cause_after_loss(&self, lost: &Attempt, setup: &JobSetup) -> Option<String> {
        if !lost.start.kind.capabilities().safe_to_repeat {
            let cause = "it was interrupted, as by a power cut, and shell commands are not repeated unasked";
            return Some(cause.to_owned());
        }

        let count = self.lost_attempts();
        (count >= setup.max_lost_attempts()).then(|| {
            format!("it was interrupted {count} times, and may be taking the machine down")
        })
    }
}
