//! `STATUS.json`, `status --json` and `list --json`. Programs rely on these fields: add, and never change.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::cost_and_time;
use super::describe::Spend;
use super::view::{RowStatus, View};
use crate::base::diagnostic::Diagnostic;
use crate::model::stored::State;
use crate::project::each_files::Matched;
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
    /// The part of `cost_usd` that is a subscription's estimate, and no bill.
    pub estimated_usd: f64,
    /// Attempts by an agent whose cost is unknown, and so is not in `cost_usd`.
    pub attempts_of_unknown_cost: usize,
    /// Seconds until the work that can run is done. Null if none is going on, or nothing has completed to judge by.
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
    /// Calls of a worker so far.
    pub attempts: usize,
    /// Null if none was reported.
    pub cost_usd: Option<f64>,
    /// The other machines that have its tasks, or had them last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<&'a str>,
}

impl Progress {
    pub fn of(states: impl IntoIterator<Item = State>) -> Self {
        let mut progress = Self::default();
        for state in states {
            *match state {
                State::Completed => &mut progress.completed,
                State::Failed | State::Cancelled => &mut progress.failed,
                State::Running => &mut progress.running,
                State::Waiting | State::Blocked => &mut progress.waiting,
                State::Queued => &mut progress.queued,
                State::Skipped => continue,
            } += 1;
            progress.total += 1;
        }
        progress
    }

    /// Of work that has begun and is not going on.
    pub fn final_run_status(&self) -> RunStatus {
        match self.total {
            all if self.completed == all => RunStatus::Completed,
            all if self.failed == all => RunStatus::Failed,
            _ => RunStatus::Partial,
        }
    }
}

impl<'a> Status<'a> {
    pub fn of(view: &View<'a>) -> Self {
        // Text that is still being typed is no item yet.
        let rows = || view.rows.iter().filter(|row| !row.is_being_edited());
        let progress = Progress::of(rows().map(|row| row.state));
        let busy = view.is_busy();
        let spend = cost_and_time::spend(view);
        let items = rows().map(|row| StatusItem {
            id: row.item.id(),
            title: &row.item.title,
            state: row.state,
            attempts: row.job.map_or(0, |job| {
                job.attempts()
                    .filter(|attempt| !attempt.start.builtin_step)
                    .count()
            }),
            cost_usd: row.job.and_then(|job| Spend::of(job.attempts()).usd()),
            machines: row.job.map(|job| job.machines()).unwrap_or_default(),
        });
        Self {
            run_id: view.run.map(|run| run.id.as_str()),
            status: match view.run {
                _ if busy => RunStatus::Running,
                None => RunStatus::Idle,
                Some(_) => progress.final_run_status(),
            },
            started_at: view.run.map(|run| run.started),
            completed_at: view.run.filter(|_| !busy).map(|run| run.last_work),
            cost_usd: spend.usd().unwrap_or(0.0),
            estimated_usd: Spend {
                billed: None,
                ..spend
            }
            .usd()
            .unwrap_or(0.0),
            attempts_of_unknown_cost: spend.attempts_of_unknown_cost,
            eta_s: view.eta().map(|eta| eta.as_secs_f64().ceil() as u64),
            progress,
            items: items.collect(),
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
}

impl<'a> Listing<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let in_source = |place: &RowStatus| {
            !matches!(
                place,
                RowStatus::Finished(_) | RowStatus::Invalid | RowStatus::Missing
            )
        };
        let plan = |row: &super::view::Row<'a>| {
            let opened = row
                .job
                .and_then(|job| job.setup.as_ref())
                .map(|place| &place.plan);
            opened.or_else(|| view.context.queue.plans.get(&row.item.key))
        };
        let items = view
            .rows
            .iter()
            .filter(|row| in_source(&row.status))
            .map(|row| ListedItem {
                id: row.item.id(),
                title: &row.item.title,
                body: &row.item.body,
                source: &row.item.source,
                line: row.item.line,
                state: row.state,
                priority: row.item.options.priority,
                worker: view.context.project.worker_of(row.item),
                recipe: plan(row)
                    .and_then(|plan| plan.recipe.as_ref())
                    .map(|recipe| recipe.name.as_str()),
                each: plan(row).and_then(|plan| plan.each.as_deref()),
                reason: if matches!(
                    row.status,
                    RowStatus::Ready | RowStatus::Waiting(WaitReason::NoWorker)
                ) {
                    None
                } else {
                    view.reason(row)
                },
            });
        Self {
            items: items.collect(),
            problems: &view.context.queue.diagnostics,
        }
    }
}
