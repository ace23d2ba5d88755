//! The items of one run, each with its state at one moment.
//!
//! Every report is made from a [`View`], so they all agree.

mod rows;

use std::time::Duration;

use jiff::Timestamp;

pub use self::rows::{Row, RowStatus};
use super::Spend;
use super::json::status::Progress;
use crate::base::{text, time};
use crate::model::history::{Attempt, Job, Run, TaskState};
use crate::model::stored::{State, Verdict};
use crate::schedule::{ScheduleContext, WaitReason};

/// How many of the latest completed jobs the time estimate is based on.
const ETA_SAMPLES: usize = 50;

/// A run's items, with the ledger and the queue that their states come from.
pub struct View<'a> {
    pub context: ScheduleContext<'a>,
    /// `None` before the first run.
    pub run: Option<&'a Run>,
    /// Finished items in the order in which they began, then the rest in the order in which they
    /// will.
    pub rows: Vec<Row<'a>>,
    pub has_live_runner: bool,
}

impl<'a> View<'a> {
    /// The newest run, and all that is queued.
    pub fn current(context: ScheduleContext<'a>, has_live_runner: bool) -> Self {
        let run = context.history.run.as_ref();
        Self {
            context,
            run,
            rows: rows::of_current_run(context),
            has_live_runner,
        }
    }

    /// The run before the newest, as it ended.
    pub fn closed(context: ScheduleContext<'a>, run: &'a Run) -> Self {
        Self {
            context,
            run: Some(run),
            rows: rows::of_closed_run(context, run),
            has_live_runner: false,
        }
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(move |row| row.state == state)
    }

    /// The rows without those that are still being edited, which do not count as items yet.
    pub fn settled_rows(&self) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(|row| !row.is_being_edited())
    }

    /// How many of the settled rows are in each state.
    pub fn progress(&self) -> Progress {
        Progress::of(self.settled_rows().map(|row| row.state))
    }

    /// The attempts that ended in this run, each with its job.
    pub fn attempts(&self) -> impl Iterator<Item = (&'a Job, &'a Attempt)> + use<'a> {
        let run = self.run;
        self.context
            .history
            .jobs()
            .flat_map(|job| job.attempts().map(move |attempt| (job, attempt)))
            .filter(move |(_, attempt)| run.is_some_and(|run| ended_in(attempt, run)))
    }

    /// What the attempts that ended in this run cost.
    pub fn spend(&self) -> Spend {
        Spend::of(self.attempts().map(|(_, attempt)| attempt))
    }

    /// Formats a moment of this run on the local clock.
    pub fn local_time(&self, moment: Timestamp) -> String {
        let run_start = self.run.map_or(moment, |run| run.started);
        time::format_local(moment, run_start, &self.context.project.zone)
    }

    /// Whether work is going on, or is about to.
    pub fn is_busy(&self) -> bool {
        self.rows.iter().any(|row| {
            row.state == State::Running || (self.has_live_runner && row.will_start_unaided())
        })
    }

    /// Says why a row is not running, or did not complete.
    pub fn reason(&self, row: &Row) -> Option<String> {
        let reason = match &row.status {
            RowStatus::Running => return None,
            RowStatus::Finished(_) | RowStatus::Unfinalized(_) => {
                let cause = &row.outcome()?.cause;
                return (!cause.is_empty()).then(|| cause.clone());
            }
            RowStatus::Waiting(reason) => self.describe_wait(row, reason),
            RowStatus::Ready => self.describe_ready(row).to_owned(),
            RowStatus::Reappeared => {
                let id = row.item.id();
                format!("it has completed before; `fbatch retry {id}` runs it again")
            }
            RowStatus::Invalid => match self.context.queue.error_of(row.item, self.context.project)
            {
                Some(error) => error.message.clone(),
                None => "one of its options has an error".to_owned(),
            },
            RowStatus::Missing => format!("its text is not in {} at the moment", row.item.source),
            RowStatus::CarriedOver => "carried over to the next run".to_owned(),
        };
        Some(reason)
    }

    fn describe_wait(&self, row: &Row, reason: &WaitReason) -> String {
        // The run's own clock is used, so that a page does not change while nothing happens.
        let now = self.run.map_or(self.context.now, |run| run.last_work);
        let reason = reason.describe(now, self.context.project);

        match row.job.map_or(0, count_done_tasks) {
            0 => reason,
            done => format!("with {} done, {reason}", text::pluralize(done, "task")),
        }
    }

    /// Says in a sentence how a worker that has had an outage is being tried, or will be and when.
    pub fn describe_probe(&self, worker: &str) -> Option<String> {
        let history = self.context.history;
        let state = history.workers.get(worker)?;
        if let Some((key, _)) = &state.probe {
            let title = text::one_line(&history.job(key)?.item.title);
            return Some(format!(
                "Worker {worker} is being tried again, with only this item: {title}"
            ));
        }

        let pause = state
            .pause_for_user()
            .or(state.pause_at(self.context.now))?;
        let time = self.local_time(pause.until?);
        let what = match state.failing_check {
            Some(_) if !state.tries_new_items() => {
                "the check is run again, with no call of the worker"
            }
            _ => "one item is tried",
        };
        let condition = if pause.probed {
            ", if fbatch is running"
        } else {
            ""
        };
        Some(format!("At {time} {what}{condition}."))
    }

    fn describe_ready(&self, row: &Row) -> &'static str {
        let worker = self.context.project.worker_of(row.item);
        let state = worker.and_then(|name| self.context.history.workers.get(name));
        if state.is_some_and(|state| state.probe.is_some()) {
            return "waits while its worker is tried again with one item";
        }

        let last_result = row.job.and_then(|job| {
            job.attempts()
                .max_by_key(|attempt| attempt.started)?
                .result()
        });

        let last_result = last_result.filter(|result| result.deferred_conflict().is_none());
        match last_result.map(|result| &result.verdict) {
            Some(Verdict::Stopped) => {
                "you stopped it; that attempt does not count, and it will run again"
            }
            Some(Verdict::Lost) => "it was interrupted, as by a power cut, and will run again",
            _ if self.has_live_runner => "waits for a free slot",
            _ => "waits for `fbatch run` or `fbatch watch`",
        }
    }

    /// Estimates the time until the items that can run are done.
    ///
    /// Returns `None` if no work is going on, or if no job has completed to judge by.
    pub fn eta(&self) -> Option<Duration> {
        let mean = self.mean_job_time().filter(|_| self.is_busy())?;
        let now = self.context.now;

        let mut total_work = Duration::ZERO;
        let mut longest_job = Duration::ZERO;
        let mut longest_wait = Duration::ZERO;
        for row in &self.rows {
            if !matches!(row.state, State::Running | State::Queued) {
                continue;
            }

            let running = row.job.into_iter().flat_map(Job::running);
            let spent = running
                .map(|(_, attempt)| time::between(attempt.started, now))
                .sum();
            let remaining = mean.saturating_sub(spent);
            total_work += remaining;
            longest_job = longest_job.max(remaining);

            if let RowStatus::Waiting(reason) = &row.status
                && let Some(until) = reason.until()
            {
                longest_wait = longest_wait.max(time::between(now, until));
            }
        }

        let running = self.in_state(State::Running).count();
        let slots = self.context.project.config.concurrency.max(running).max(1);
        Some(longest_wait + longest_job.max(total_work / slots as u32))
    }

    fn mean_job_time(&self) -> Option<Duration> {
        let newest_first = self.context.history.jobs().rev();
        let times: Vec<_> = newest_first
            .filter(|job| {
                job.outcome()
                    .is_some_and(|outcome| outcome.state == State::Completed)
            })
            .take(ETA_SAMPLES)
            .map(Job::elapsed)
            .collect();
        times
            .iter()
            .sum::<Duration>()
            .checked_div(times.len() as u32)
    }
}

fn ended_in(attempt: &Attempt, run: &Run) -> bool {
    attempt.end.as_ref().is_some_and(|end| end.run == run.id)
}

fn count_done_tasks(job: &Job) -> usize {
    job.tasks
        .keys()
        .filter(|task| matches!(job.task_state(task), TaskState::Done(_)))
        .count()
}
