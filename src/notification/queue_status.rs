//! The part of a run's summary that notifications are made from.

use jiff::Timestamp;

use crate::model::stored::State;
use crate::report::View;
use crate::report::json::status::Progress;
use crate::report::summary::{self, Headline, SummaryContext};

/// How many needs, and how many failures, a notification lists.
pub(super) const MAX_LISTED: usize = 20;

/// The state of the queue at one moment. It owns its data, so that other threads can use it.
#[derive(Default)]
pub struct QueueStatus {
    /// `None` before the first run.
    pub(super) run: Option<RunInfo>,
    /// Whether nothing more can run.
    pub(super) is_drained: bool,
    pub(super) headline: String,
    pub(super) progress: Progress,
    pub(super) cost_usd: f64,
    pub(super) needs: Vec<NeedInfo>,
    /// The title and the cause of each failed item.
    pub(super) failures: Vec<String>,
}

pub(super) struct RunInfo {
    pub id: String,
    pub started_at: Timestamp,
    /// When work last started or ended.
    pub last_work_at: Timestamp,
}

/// Something that needs the user.
pub(super) struct NeedInfo {
    /// Stays the same for as long as the need does.
    pub id: String,
    pub text: String,
}

impl QueueStatus {
    /// `view` must be that of a live runner: work that only waits for a runner is not drained.
    pub fn new(view: &View, context: &SummaryContext, awaits_rehearsal: bool) -> Self {
        let needs: Vec<_> = summary::needs_of(view, context)
            .iter()
            .map(|need| NeedInfo {
                id: need.id(),
                text: need.text(),
            })
            .collect();

        let failures = view
            .in_state(State::Failed)
            .filter_map(|row| Some(format!("{}: {}", row.item.title, row.outcome()?.cause)))
            .take(MAX_LISTED)
            .collect();

        let history = view.context.history;
        let has_unrecorded_end = view
            .rows
            .iter()
            .any(|row| row.state.is_final() && history.unfinished(&row.item.key).is_some());

        Self {
            run: view.run.map(|run| RunInfo {
                id: run.id.clone(),
                started_at: run.started,
                last_work_at: run.last_work,
            }),
            is_drained: !view.is_busy() && !has_unrecorded_end && !awaits_rehearsal,
            headline: Headline::new(view).with_needs(needs.len()).to_string(),
            progress: view.progress(),
            cost_usd: view.spend().usd().unwrap_or(0.0),
            needs,
            failures,
        }
    }
}
