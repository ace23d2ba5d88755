//! The summary of a run as data, from which the markdown and the web page are rendered.
//!
//! It depends on the files and the ledger but not on the clock, so it changes only when they do.
//! It borrows from the view and formats little, so it is cheap even for a large queue.

mod branches;
mod conflict_copy;
mod cost_and_time;
mod headline;
mod needs;
mod overview;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub use self::conflict_copy::ConflictCopy;
pub use self::cost_and_time::CostAndTime;
pub use self::headline::Headline;
pub use self::needs::{Need, Review, ReviewReason, needs_of};
pub use self::overview::{ItemStatus, Overview, OverviewRow};
use super::checkboxes::{self, Checkbox};
use super::lessons::{self, Lesson};
use super::{Row, View};
use crate::evidence;
use crate::model::history::{Attempt, CurrentRehearsal, History, Job};
use crate::model::stored::{Branch, Evidence, Item, Origin, Outcome, State};
use crate::model::survey::Survey;

/// What a summary reports that is in neither the ledger nor the queue.
#[derive(Clone, Debug, Default)]
pub struct SummaryContext {
    /// The id and the headline of each earlier run, newest first.
    pub earlier_runs: Vec<(String, String)>,
    /// The files that hold edits that could not be merged.
    pub conflict_copies: Vec<ConflictCopy>,
    /// Errors that keep fbatch itself from working.
    pub errors: Vec<String>,
    /// Why some ticks could not be carried out, as markdown.
    pub tick_warnings: Vec<String>,
    pub survey: Survey,
}

/// What happened in one run, and what waits for the user.
pub struct Summary<'a> {
    pub view: &'a View<'a>,
    pub headline: Headline,
    pub overview: Overview<'a>,
    /// What waits for the user, with what holds up work first.
    pub needs: Vec<Need<'a>>,
    /// Why some ticks could not be carried out, as markdown.
    pub tick_warnings: Vec<String>,
    pub survey: Survey,
    pub rehearsal: Option<CurrentRehearsal<'a>>,
    pub running: Vec<RunningItem<'a>>,
    pub completed: Vec<ItemResult<'a>>,
    /// Failed and cancelled items.
    pub failed: Vec<ItemResult<'a>>,
    /// Items that are queued, blocked, skipped, or waiting for the user.
    pub not_started: Vec<&'a Row<'a>>,
    pub lessons: Vec<Lesson<'a>>,
    /// `None` before the first run.
    pub cost_and_time: Option<CostAndTime<'a>>,
    /// The id and the headline of each earlier run, newest first.
    pub earlier_runs: Vec<(String, String)>,
}

/// An item that a worker is working on.
pub struct RunningItem<'a> {
    pub item: &'a Item,
    pub job: &'a Job,
    /// The oldest of its running attempts.
    pub attempt: &'a Attempt,
}

/// A job whose work is over, and how it ended.
#[derive(Clone, Copy)]
pub struct ItemResult<'a> {
    pub job: &'a Job,
    pub outcome: &'a Outcome,
}

impl<'a> Summary<'a> {
    pub fn new(view: &'a View<'a>, context: SummaryContext) -> Self {
        let headline = Headline::new(view);
        let mut summary = Self {
            view,
            headline,
            overview: Overview::default(),
            needs: Vec::new(),
            survey: Survey::new(),
            rehearsal: view.context.history.current_rehearsal(),
            tick_warnings: Vec::new(),
            running: Vec::new(),
            completed: Vec::new(),
            failed: Vec::new(),
            not_started: Vec::new(),
            lessons: lessons::of_run(view),
            cost_and_time: CostAndTime::new(view),
            earlier_runs: Vec::new(),
        };

        for row in &view.rows {
            summary.add_row(row);
        }
        summary.set_context(context);
        summary
    }

    /// Replaces the parts that depend on the context, and leaves the rest as it was built.
    pub fn set_context(&mut self, context: SummaryContext) {
        let mut needs = needs_of(self.view, &context);
        self.headline.needs = needs.len();
        self.tick_warnings = context.tick_warnings;
        self.earlier_runs = context.earlier_runs;
        self.survey = context.survey;

        // The Reviews come last, since there may be many, and in the order of the table.
        needs.sort_by_cached_key(|need| match need {
            Need::Review(review) => Some((
                ItemStatus::of_review(review, self),
                !overview::has_warnings(review.result.job),
            )),
            _ => None,
        });
        self.needs = needs;
        self.overview = Overview::new(self);
    }

    fn add_row(&mut self, row: &'a Row<'a>) {
        match row.state {
            State::Running => self.running.extend(RunningItem::of(row)),
            State::Completed => self.completed.extend(ItemResult::of(row)),
            State::Failed | State::Cancelled => self.failed.extend(ItemResult::of(row)),
            State::Queued | State::Blocked | State::Skipped if row.is_being_edited() => {}
            State::Queued | State::Blocked | State::Skipped | State::Waiting => {
                self.not_started.push(row)
            }
        }
    }

    /// What fbatch did at the user's request during this run, oldest first.
    pub fn actions(&self) -> impl Iterator<Item = &'a (Timestamp, String)> {
        self.view.run.into_iter().flat_map(|run| &run.action_log)
    }

    /// What fbatch did at the user's request between the previous run and this one.
    ///
    /// The morning's ticks are often carried out by the evening's `fbatch run`, a moment before it
    /// opens the next run.
    pub fn actions_before_run(&self) -> impl Iterator<Item = &'a (Timestamp, String)> {
        let previous = self.view.context.history.previous.iter();
        previous.flat_map(|run| run.action_log.iter().filter(|(at, _)| *at >= run.ends))
    }

    /// The checkbox that retries `job`, unless a retry makes no sense or a need has that checkbox.
    pub fn retry_checkbox(&self, job: &Job) -> Option<Checkbox> {
        let is_offered = can_retry(self.view.context.history, job) && job.attention().is_none();
        is_offered.then(|| checkboxes::retry(&job.item.key, job.number))
    }

    /// The checkbox that asks for more work on `job`, or on one of its branches.
    pub fn revise_checkbox(&self, job: &Job, branch: Option<&Branch>) -> Option<Checkbox> {
        let is_offered = self.view.context.history.can_revise(job);
        is_offered.then(|| checkboxes::revise(job, branch))
    }
}

impl<'a> RunningItem<'a> {
    fn of(row: &Row<'a>) -> Option<Self> {
        let job = row.job?;
        let attempts = job.running().map(|(_, attempt)| attempt);
        Some(Self {
            item: row.item,
            job,
            attempt: attempts.min_by_key(|attempt| attempt.started)?,
        })
    }
}

impl<'a> ItemResult<'a> {
    fn of(row: &'a Row<'a>) -> Option<Self> {
        Some(Self {
            job: row.job?,
            outcome: row.outcome()?,
        })
    }

    /// What fbatch itself established about this result.
    pub fn evidence(&self) -> Vec<Evidence> {
        evidence::job::of_job(self.job)
    }

    /// Whether `merge = "auto"` has left the job's branches unmerged because of a warning.
    pub fn is_merge_held(&self) -> bool {
        let merges_automatically = self
            .job
            .setup
            .as_ref()
            .is_some_and(|setup| setup.plan.merge);
        merges_automatically
            && self.outcome.cause.is_empty()
            && evidence::job::holds_merge(self.job)
    }

    /// Whether the user has yet to look at this result or to decide on its branches.
    pub fn awaits_review(&self) -> bool {
        self.job.attention().is_some() || !self.job.undecided_branches().is_empty()
    }

    /// The output of a failed job, unless its cause quotes all of it already.
    pub fn output_beyond_cause(&self) -> Option<&'a str> {
        let Outcome { cause, summary, .. } = self.outcome;
        (!cause.contains(summary.trim())).then_some(summary)
    }
}

fn can_retry(history: &History, job: &Job) -> bool {
    let is_closed_design = matches!(
        job.item.origin,
        Origin::Design {
            closed: Some(_),
            ..
        }
    );
    history.is_newest(job) && history.can_retry(&job.item.key) && !is_closed_design
}
