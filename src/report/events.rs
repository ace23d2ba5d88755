//! The public view of the ledger: `events --json`. Programs rely on these fields: add, and never change.
//!
//! A record gives at most one event, so that a position is never inside one. A record with no public meaning gives none.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{describe, iterations};
use crate::model::history::{History, Job};
use crate::model::stored;
use crate::model::stored::{AttemptResult, Decision, Key, Record, State, Verdict};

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
    /// What happened, in words that may change.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventType {
    RunStarted,
    /// By `add` or a retry. An entry that was typed into the inbox first shows when it starts.
    Queued,
    AttemptStarted,
    AttemptEnded,
    /// Told once, however many items asked.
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
    /// Folds `record`, which ends at `end`, into `history`, and tells of it. With `only`, of that item alone.
    pub fn fold(
        history: &mut History,
        record: &Record,
        end: u64,
        only: Option<&Key>,
    ) -> Option<Self> {
        let wanted = |key: &Key| only.is_none_or(|only| only == key);
        let key = match &record.event {
            stored::Event::Answered { question, .. } => {
                let asks = |job: &&Job| job.open_questions().any(|open| open.id() == *question);
                history
                    .active()
                    .filter(asks)
                    .map(|job| &job.item.key)
                    .find(|key| wanted(key))
                    .cloned()
            }
            event => event.keys().first().cloned(),
        };
        history.apply(record, end);
        if !key.as_ref().map_or(only.is_none(), wanted) {
            return None;
        }
        Self::of(record, key.and_then(|key| history.job(&key)))
    }

    fn of(record: &Record, job: Option<&Job>) -> Option<Self> {
        use stored::Event as Stored;
        let event = |kind, message: String| Self {
            position: String::new(),
            time: record.at,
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
        };
        let whom = |worker: &Option<String>| {
            worker
                .as_ref()
                .map_or("the queue".into(), |name| format!("worker {name}"))
        };
        Some(match &record.event {
            Stored::RunOpened { run, .. } => {
                event(EventType::RunStarted, format!("run {run} began"))
            }
            Stored::Queued { .. } => event(EventType::Queued, "queued".to_owned()),
            Stored::Started { task, .. } | Stored::Ended { task, .. } => {
                let attempts = &job?.tasks.get(task)?.attempts;
                let attempt = attempts.last()?;
                let number = attempts.len();
                let (kind, words) = match attempt.result() {
                    None => (EventType::AttemptStarted, "started".to_owned()),
                    Some(_) => (EventType::AttemptEnded, describe::attempt_end(attempt)),
                };
                let iteration = iterations::of_task(job?, task);
                Self {
                    task: Some(task.clone()),
                    iteration: iteration.map(|(number, _)| number),
                    iteration_state: iteration.map(|(_, state)| state),
                    attempt: Some(number),
                    worker: Some(attempt.start.worker.clone()),
                    outcome: attempt.result().map(AttemptOutcome::of),
                    cost_usd: attempt.result().and_then(|ending| ending.cost.usd),
                    ..event(kind, format!("attempt {number} of {task} {words}"))
                }
            }
            Stored::Answered { answer, .. } => {
                event(EventType::Answered, format!("answered: {answer}"))
            }
            Stored::Finished { outcome, .. } => {
                let cause = if outcome.cause.is_empty() {
                    String::new()
                } else {
                    format!(": {}", outcome.cause)
                };
                Self {
                    state: Some(outcome.state),
                    cost_usd: describe::Spend::of(job?.attempts()).usd(),
                    ..event(EventType::Finished, format!("{}{cause}", outcome.state))
                }
            }
            Stored::Decided {
                branch,
                decision: Decision::Merged { .. },
                ..
            } => event(EventType::Accepted, format!("{branch} was merged")),
            Stored::Decided {
                branch,
                decision: Decision::Rejected { .. },
                ..
            } => event(EventType::Rejected, format!("{branch} was dropped")),
            Stored::CircuitOpened { worker, outage } => Self {
                worker: Some(worker.clone()),
                ..event(
                    EventType::Paused,
                    format!("worker {worker} was paused: {}", outage.cause),
                )
            },
            Stored::Paused { worker } => Self {
                worker: worker.clone(),
                ..event(EventType::Paused, format!("{} was paused", whom(worker)))
            },
            Stored::Resumed { worker, .. } => Self {
                worker: worker.clone(),
                ..event(EventType::Resumed, format!("{} was resumed", whom(worker)))
            },
            _ => return None,
        })
    }
}

impl AttemptOutcome {
    fn of(ending: &AttemptResult) -> Self {
        match ending.verdict {
            Verdict::Succeeded if ending.report.questions.is_empty() => Self::Succeeded,
            Verdict::Succeeded => Self::Asked,
            Verdict::Failed { .. } | Verdict::Fatal { .. } => Self::Failed,
            Verdict::Unavailable(_) => Self::Unavailable,
            Verdict::Stopped => Self::Stopped,
            Verdict::OverBudget => Self::OverBudget,
            Verdict::Lost => Self::Lost,
        }
    }
}
