//! The table that opens the summary: one row for each item, with what needs the user first.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::{Need, Review, ReviewReason, Summary};
use crate::evidence;
use crate::model::history::Job;
use crate::model::stored::{Item, State};
use crate::report::json::review::ReviewState;
use crate::report::{Row, RowStatus};
use crate::schedule::WaitReason;

/// A table of this many rows still fits on a tall screen.
const MAX_ROWS: usize = 40;

/// The items of the run, and those of earlier runs that still wait for the user.
#[derive(Default)]
pub struct Overview<'a> {
    pub rows: Vec<OverviewRow<'a>>,
    /// How many items of each status there is no room for.
    pub omitted: BTreeMap<ItemStatus, usize>,
}

pub struct OverviewRow<'a> {
    pub item: &'a Item,
    pub job: Option<&'a Job>,
    pub status: ItemStatus,
}

/// An item's state as the user thinks of it. The variants are in the order of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ItemStatus {
    Question,
    LookAt,
    CameBack,
    PartialWork,
    Failed,
    /// Its branch conflicts with its target or with another that waits.
    Conflicts,
    /// Its branch waits for a decision of its own.
    Review,
    /// `Accept all` covers its branch.
    Ready,
    Running,
    Revising,
    Updating,
    /// Its worker is paused until this time, or until the user resumes it.
    Paused(Option<Timestamp>),
    Blocked,
    ToRevise,
    ToUpdate,
    Queued,
    Cancelled,
    Completed,
    /// What has become of its branch.
    Decided(ReviewState),
    Skipped,
}

impl<'a> Overview<'a> {
    pub(super) fn new(summary: &Summary<'a>) -> Self {
        let mut rows = Vec::new();
        let mut reviewed = HashSet::new();
        for need in &summary.needs {
            if let Need::Review(review) = need {
                let job = review.result.job;
                reviewed.insert((&job.item.key, job.number));
                rows.push(OverviewRow {
                    item: &job.item,
                    job: Some(job),
                    status: ItemStatus::of_review(review, summary),
                });
            }
        }

        for row in summary.view.settled_rows() {
            let is_reviewed = |job: &Job| reviewed.contains(&(&job.item.key, job.number));
            if !row.job.is_some_and(is_reviewed) {
                rows.push(OverviewRow {
                    item: row.item,
                    job: row.job,
                    status: ItemStatus::of_row(row),
                });
            }
        }

        rows.sort_by_cached_key(|row| (row.status, !row.job.is_some_and(has_warnings)));

        let mut omitted = BTreeMap::new();
        for row in rows.drain(rows.len().min(MAX_ROWS)..) {
            *omitted.entry(row.status).or_default() += 1;
        }
        Self { rows, omitted }
    }

    /// Whether `job` has a row, which gives its size and its cost.
    pub fn lists(&self, job: &Job) -> bool {
        let mut listed = self.rows.iter().filter_map(|row| row.job);
        listed.any(|other| other.item.key == job.item.key && other.number == job.number)
    }
}

impl ItemStatus {
    /// The Reviews are sorted by this too, so that they follow the table.
    pub(super) fn of_review(review: &Review, summary: &Summary) -> Self {
        let job = review.result.job;
        let branches = job.undecided_branches();

        match review.reason {
            ReviewReason::Attention(_) => Self::LookAt,
            ReviewReason::CameBack => Self::CameBack,
            ReviewReason::PartialWork => Self::PartialWork,
            ReviewReason::Branches => {
                if branches.iter().all(|branch| summary.is_ready(branch)) {
                    Self::Ready
                } else if branches.iter().any(|one| summary.has_conflict(job, one)) {
                    Self::Conflicts
                } else {
                    Self::Review
                }
            }
        }
    }

    fn of_row(row: &Row) -> Self {
        match &row.status {
            RowStatus::Reappeared => return Self::CameBack,
            RowStatus::Waiting(WaitReason::WorkerPaused(_, pause)) => {
                return Self::Paused(pause.until);
            }
            _ => {}
        }

        let follow_up = row.job.and_then(Job::open_follow_up);
        let is_update = follow_up.map(|follow_up| follow_up.update().is_some());
        match (row.state, is_update) {
            (State::Running, None) => Self::Running,
            (State::Running, Some(false)) => Self::Revising,
            (State::Running, Some(true)) => Self::Updating,
            (State::Queued, None) => Self::Queued,
            (State::Queued, Some(false)) => Self::ToRevise,
            (State::Queued, Some(true)) => Self::ToUpdate,
            (State::Waiting, _) => Self::Question,
            (State::Blocked, _) => Self::Blocked,
            (State::Failed, _) => Self::Failed,
            (State::Cancelled, _) => Self::Cancelled,
            (State::Skipped, _) => Self::Skipped,
            (State::Completed, _) => row
                .job
                .and_then(ReviewState::of)
                .map_or(Self::Completed, Self::Decided),
        }
    }
}

pub(super) fn has_warnings(job: &Job) -> bool {
    !evidence::job::warnings(job).is_empty()
}
