//! The state of the queue, for a run's `STATUS.json`, `status --json` and `list --json`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::review::ReviewState;
use crate::base::diagnostic::Diagnostic;
use crate::model::history::Job;
use crate::model::stored::{Matched, State};
use crate::report::{Row, RowStatus, Spend, View};
use crate::schedule::WaitReason;

/// The newest run, and all that is queued.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Status<'a> {
    /// Null before the first run.
    pub run_id: Option<&'a str>,
    pub status: RunStatus,
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    /// When the last work ended. Null while work goes on.
    #[schemars(with = "Option<String>")]
    pub completed_at: Option<Timestamp>,
    /// All reported cost, estimates included.
    pub cost_usd: f64,
    /// The part of `cost_usd` that is taken for a subscription's estimate, and uses no budget.
    pub estimated_usd: f64,
    /// Attempts by an agent whose cost is unknown, and so is not in `cost_usd`.
    pub attempts_of_unknown_cost: usize,
    /// Seconds until the work that can run is done. Null if none is going on, or nothing has
    /// completed to judge by.
    pub eta_s: Option<u64>,
    pub progress: Progress,
    pub items: Vec<StatusItem<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// Nothing has run.
    Idle,
    Running,
    /// Every item completed.
    Completed,
    /// Some did not, or are left.
    Partial,
    /// Every item failed.
    Failed,
}

/// Cancelled items count as failed, and blocked ones as waiting. Skipped ones are not counted.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Progress {
    pub completed: usize,
    pub failed: usize,
    pub running: usize,
    pub waiting: usize,
    pub queued: usize,
    pub total: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct StatusItem<'a> {
    pub id: &'a str,
    pub title: &'a str,
    pub state: State,
    /// What has become of its work. Null if it has no branch, or has not finished.
    pub review: Option<ReviewState>,
    /// Calls of a worker so far.
    pub attempts: usize,
    /// Null if none was reported.
    pub cost_usd: Option<f64>,
    /// The other machines that have its tasks, or had them last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<&'a str>,
}

impl Progress {
    /// Counts items by their states.
    pub fn of(states: impl IntoIterator<Item = State>) -> Self {
        let mut progress = Self::default();
        for state in states {
            match state {
                State::Completed => progress.completed += 1,
                State::Failed | State::Cancelled => progress.failed += 1,
                State::Running => progress.running += 1,
                State::Waiting | State::Blocked => progress.waiting += 1,
                State::Queued => progress.queued += 1,
                State::Skipped => continue,
            }
            progress.total += 1;
        }
        progress
    }

    /// The status of work that has begun and is not going on.
    pub fn final_run_status(&self) -> RunStatus {
        if self.completed == self.total {
            RunStatus::Completed
        } else if self.failed == self.total {
            RunStatus::Failed
        } else {
            RunStatus::Partial
        }
    }
}

impl<'a> Status<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let progress = view.progress();
        let spend = view.spend();
        let is_busy = view.is_busy();

        let status = if is_busy {
            RunStatus::Running
        } else if view.run.is_none() {
            RunStatus::Idle
        } else {
            progress.final_run_status()
        };

        Self {
            run_id: view.run.map(|run| run.id.as_str()),
            status,
            started_at: view.run.map(|run| run.started),
            completed_at: view.run.filter(|_| !is_busy).map(|run| run.last_work),
            cost_usd: spend.usd().unwrap_or(0.0),
            estimated_usd: spend.estimated_usd(),
            attempts_of_unknown_cost: spend.attempts_of_unknown_cost,
            eta_s: view.eta().map(|eta| eta.as_secs_f64().ceil() as u64),
            progress,
            items: view.settled_rows().map(StatusItem::new).collect(),
        }
    }
}

impl<'a> StatusItem<'a> {
    fn new(row: &Row<'a>) -> Self {
        let attempts = || row.job.into_iter().flat_map(|job| job.attempts());
        Self {
            id: row.item.id(),
            title: &row.item.title,
            state: row.state,
            review: row.job.and_then(ReviewState::of),
            attempts: attempts()
                .filter(|attempt| !attempt.start.builtin_step)
                .count(),
            cost_usd: Spend::of(attempts()).usd(),
            machines: row.job.map(|job| job.machines()).unwrap_or_default(),
        }
    }
}

/// What is queued, in order, and every problem.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Listing<'a> {
    pub items: Vec<ListedItem<'a>>,
    pub problems: &'a [Diagnostic],
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ListedItem<'a> {
    pub id: &'a str,
    pub title: &'a str,
    /// The text without its options; for a design, its instruction.
    pub body: &'a str,
    /// Its file, from the project root.
    pub source: &'a str,
    pub line: usize,
    pub state: State,
    pub priority: Option<i64>,
    /// Null if no worker is configured.
    pub worker: Option<&'a str>,
    pub recipe: Option<&'a str>,
    /// What its `each` matches.
    pub each: Option<&'a Matched>,
    /// What holds it up, if anything does.
    pub reason: Option<String>,
    /// What has become of the work of its previous run. Null if that left no branch, or is long past.
    pub review: Option<ReviewState>,
}

impl<'a> Listing<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let items = view.rows.iter().filter(|row| is_listed(row));
        Self {
            items: items.map(|row| ListedItem::new(view, row)).collect(),
            problems: &view.context.queue.diagnostics,
        }
    }
}

/// Whether the row's item is in its source, and valid.
fn is_listed(row: &Row) -> bool {
    !matches!(
        row.status,
        RowStatus::Finished(_) | RowStatus::Invalid | RowStatus::Missing
    )
}

impl<'a> ListedItem<'a> {
    fn new(view: &View<'a>, row: &Row<'a>) -> Self {
        let item = row.item;
        // A job keeps the plan that it began with.
        let plan = match row.job.and_then(|job| job.setup.as_ref()) {
            Some(setup) => Some(&setup.plan),
            None => view.context.queue.plans.get(&item.key),
        };
        let reason = match row.status {
            RowStatus::Ready | RowStatus::Waiting(WaitReason::NoWorker) => None,
            _ => view.reason(row),
        };

        let history = view.context.history;
        let has_run = history.job_count(&item.key) > u32::from(row.job.is_some());
        let is_previous = |job: &&Job| job.item.key == item.key && job.end.is_some();
        let previous = has_run.then(|| history.jobs().rfind(is_previous)).flatten();

        Self {
            id: item.id(),
            title: &item.title,
            body: &item.body,
            source: &item.source,
            line: item.line,
            state: row.state,
            priority: item.options.priority,
            worker: view.context.project.worker_of(item),
            recipe: plan
                .and_then(|plan| plan.recipe.as_ref())
                .map(|recipe| recipe.name.as_str()),
            each: plan.and_then(|plan| plan.each.as_deref()),
            reason,
            review: previous.and_then(ReviewState::of),
        }
    }
}
