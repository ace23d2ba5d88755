//! The public view of the ledger, for `events --json`.
//!
//! A record gives at most one event, so that a position is never inside one. A record with no
//! public meaning gives none.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::history::{History, Job};
use crate::model::stored::{
    self, AttemptResult, Decision, FollowUpRequest, Key, Outcome, Record, State, Verdict,
};
use crate::report::{Spend, describe, iterations};

/// One thing that happened. A field that does not apply is null. Skip types that you do not know.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Event {
    /// Give it to `--after` to go on after this event. It has no other meaning.
    pub position: String,
    #[schemars(with = "String")]
    pub time: Timestamp,
    #[serde(rename = "type")]
    pub kind: EventType,
    /// The item.
    pub id: Option<String>,
    pub title: Option<String>,
    /// With `finished`: how the item ended.
    pub state: Option<State>,
    /// The part of the item that the attempt is for.
    pub task: Option<String>,
    /// The iteration that the task belongs to, counted from 1.
    pub iteration: Option<u32>,
    /// Where that iteration stands after this event.
    pub iteration_state: Option<State>,
    /// Counts the task's attempts from 1.
    pub attempt: Option<usize>,
    pub worker: Option<String>,
    /// With `attempt_ended`: how it ended.
    pub outcome: Option<AttemptOutcome>,
    /// Of the attempt, or with `finished` of the item. Estimates included.
    pub cost_usd: Option<f64>,
    /// What happened, in text that may change.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventType {
    RunStarted,
    /// By `add`, a retry, a revision or an update. An entry that was typed into the inbox first
    /// shows when it starts.
    Queued,
    AttemptStarted,
    AttemptEnded,
    /// Reported once, however many items asked.
    Answered,
    Finished,
    Accepted,
    Rejected,
    /// One worker, or the whole queue. A pause that an attempt met shows in its `attempt_ended`.
    Paused,
    Resumed,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptOutcome {
    Succeeded,
    Asked,
    Failed,
    /// The worker could not work, and is paused.
    Unavailable,
    Stopped,
    OverBudget,
    /// As in a power cut.
    Lost,
}

impl Event {
    /// Applies `record`, which ends at ledger offset `end`, to `history`, and returns its event.
    ///
    /// With `only`, an event about anything but that item is left out. The caller sets `position`.
    pub fn fold(
        history: &mut History,
        record: &Record,
        end: u64,
        only: Option<&Key>,
    ) -> Option<Self> {
        // An answer closes its question, so the item that asked must be found first.
        let key = item_of(&record.event, history, only);
        history.apply(record, end);

        if only.is_some() && key.as_ref() != only {
            return None;
        }
        Self::of_record(record, key.and_then(|key| history.job(&key)))
    }

    fn of_record(record: &Record, job: Option<&Job>) -> Option<Self> {
        use stored::Event as Stored;

        let new = |kind, message| Self::new(record.at, job, kind, message);
        let event = match &record.event {
            Stored::RunOpened { run, .. } => new(EventType::RunStarted, format!("run {run} began")),
            Stored::Queued { .. } => new(EventType::Queued, "queued".to_owned()),
            Stored::Reopened { follow_up, .. } => {
                let purpose = match follow_up.request {
                    FollowUpRequest::Revise { .. } => "a revision",
                    FollowUpRequest::Update(_) => "an update",
                };
                new(EventType::Queued, format!("queued for {purpose}"))
            }
            Stored::Started { task, .. } | Stored::Ended { task, .. } => {
                Self::of_attempt(record.at, job?, task)?
            }
            Stored::Answered { answer, .. } => {
                new(EventType::Answered, format!("answered: {answer}"))
            }
            Stored::Finished { outcome, .. } => Self::of_outcome(record.at, job?, outcome),
            Stored::Decided {
                branch, decision, ..
            } => match decision {
                Decision::Merged { .. } => new(EventType::Accepted, format!("{branch} was merged")),
                Decision::Rejected { .. } | Decision::Deleted | Decision::Superseded { .. } => {
                    new(EventType::Rejected, format!("{branch} was dropped"))
                }
                Decision::Stopped { .. } | Decision::Moved { .. } => return None,
            },
            Stored::CircuitOpened { worker, outage } => {
                let message = format!("worker {worker} was paused: {}", outage.cause);
                new(EventType::Paused, message).with_worker(Some(worker))
            }
            Stored::Paused { worker } => {
                let message = format!("{} was paused", worker_or_queue(worker.as_deref()));
                new(EventType::Paused, message).with_worker(worker.as_deref())
            }
            Stored::Resumed { worker, .. } => {
                let message = format!("{} was resumed", worker_or_queue(worker.as_deref()));
                new(EventType::Resumed, message).with_worker(worker.as_deref())
            }
            _ => return None,
        };
        Some(event)
    }

    /// The event for the start or the end of a task's latest attempt.
    fn of_attempt(time: Timestamp, job: &Job, task: &str) -> Option<Self> {
        let attempts = &job.tasks.get(task)?.attempts;
        let attempt = attempts.last()?;
        let number = attempts.len();
        let iteration = iterations::of_task(job, task);

        let (kind, what) = match attempt.result() {
            None => (EventType::AttemptStarted, "started".to_owned()),
            Some(_) => (EventType::AttemptEnded, describe::attempt_end(attempt)),
        };
        let message = format!("attempt {number} of {task} {what}");

        Some(Self {
            task: Some(task.to_owned()),
            iteration: iteration.as_ref().map(|iteration| iteration.number),
            iteration_state: iteration.map(|iteration| iteration.state),
            attempt: Some(number),
            worker: Some(attempt.start.worker.clone()),
            outcome: attempt.result().map(AttemptOutcome::of),
            cost_usd: attempt.result().and_then(|result| result.cost.usd),
            ..Self::new(time, Some(job), kind, message)
        })
    }

    fn of_outcome(time: Timestamp, job: &Job, outcome: &Outcome) -> Self {
        let message = if outcome.cause.is_empty() {
            outcome.state.to_string()
        } else {
            format!("{}: {}", outcome.state, outcome.cause)
        };

        Self {
            state: Some(outcome.state),
            cost_usd: Spend::of(job.attempts()).usd(),
            ..Self::new(time, Some(job), EventType::Finished, message)
        }
    }

    fn new(time: Timestamp, job: Option<&Job>, kind: EventType, message: String) -> Self {
        Self {
            position: String::new(),
            time,
            kind,
            id: job.map(|job| job.item.id().to_owned()),
            title: job.map(|job| job.item.title.clone()),
            state: None,
            task: None,
            iteration: None,
            iteration_state: None,
            attempt: None,
            worker: None,
            outcome: None,
            cost_usd: None,
            message,
        }
    }

    fn with_worker(self, worker: Option<&str>) -> Self {
        Self {
            worker: worker.map(str::to_owned),
            ..self
        }
    }
}

/// The item that `event` is about. For an answer it is `only` if that asked, or else the first
/// item that asked.
fn item_of(event: &stored::Event, history: &History, only: Option<&Key>) -> Option<Key> {
    let stored::Event::Answered { question, .. } = event else {
        return event.keys().first().cloned();
    };

    history
        .active()
        .filter(|job| only.is_none_or(|only| *only == job.item.key))
        .find(|job| job.open_questions().any(|open| open.id() == *question))
        .map(|job| job.item.key.clone())
}

fn worker_or_queue(worker: Option<&str>) -> String {
    match worker {
        Some(name) => format!("worker {name}"),
        None => "the queue".to_owned(),
    }
}

impl AttemptOutcome {
    fn of(result: &AttemptResult) -> Self {
        match result.verdict {
            Verdict::Succeeded if result.report.questions.is_empty() => Self::Succeeded,
            Verdict::Succeeded => Self::Asked,
            Verdict::Failed { .. } | Verdict::Fatal { .. } => Self::Failed,
            Verdict::Unavailable(_) => Self::Unavailable,
            Verdict::Stopped => Self::Stopped,
            Verdict::OverBudget => Self::OverBudget,
            Verdict::Lost => Self::Lost,
        }
    }
}
