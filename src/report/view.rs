//! One run's items, each with its state at one moment. Every report is drawn from this, so they all agree.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::base::time;
use crate::model::history::{Attempt, History, Job, Run, TaskState};
use crate::model::stored::{Item, Key, Outcome, Question, State, Verdict};
use crate::schedule::{Readiness, ScheduleContext, WaitReason, conclude};

pub struct View<'a> {
    pub context: ScheduleContext<'a>,
    pub run: Option<&'a Run>,
    /// Finished items in the order in which they began, then the rest in the order in which they will.
    pub rows: Vec<Row<'a>>,
    /// A runner is alive.
    pub has_live_runner: bool,
}

#[derive(Clone)]
pub struct Row<'a> {
    pub item: &'a Item,
    pub job: Option<&'a Job>,
    pub state: State,
    pub status: RowStatus<'a>,
}

/// Why a row has its state.
#[derive(Clone)]
pub enum RowStatus<'a> {
    Finished(&'a Outcome),
    /// Its work is over, and no runner has collected it yet.
    Unfinalized(Box<Outcome>),
    Running,
    Ready,
    Waiting(WaitReason<'a>),
    /// It completed in an earlier run, and is in the inbox again.
    Reappeared,
    /// An option of it cannot be followed.
    Invalid,
    /// It has a job, but its text is not in its source at the moment.
    Missing,
    /// The run ended before it did.
    CarriedOver,
}

impl<'a> Row<'a> {
    fn of(job: &'a Job, state: State, place: RowStatus<'a>) -> Self {
        Self {
            item: &job.item,
            job: Some(job),
            state,
            status: place,
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.status {
            RowStatus::Finished(outcome) => Some(outcome),
            RowStatus::Unfinalized(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn is_being_edited(&self) -> bool {
        matches!(self.status, RowStatus::Waiting(WaitReason::Settling(_)))
    }
}

impl<'a> View<'a> {
    /// The newest run, and all that is queued.
    pub fn current(situation: ScheduleContext<'a>, live: bool) -> Self {
        let ScheduleContext { history, queue, .. } = situation;
        let run = history.run.as_ref();
        let mut rows = finished_in(situation, run);
        let first_open = rows.len();
        rows.extend(
            queue
                .items
                .iter()
                .filter_map(|item| queued(situation, item)),
        );
        rows.extend(queue.invalid.iter().filter_map(|item| {
            let job = history.unfinished(&item.key);
            let flawed = Row {
                item,
                job,
                state: State::Blocked,
                status: RowStatus::Invalid,
            };
            let leaving = history
                .job(&item.key)
                .is_some_and(|job| job.end.is_some() && situation.is_being_archived(job));
            (!leaving).then(|| {
                job.and_then(|job| underway(situation, job))
                    .unwrap_or(flawed)
            })
        }));
        let listed: HashSet<&Key> = rows[first_open..].iter().map(|row| &row.item.key).collect();
        for job in history
            .jobs()
            .filter(|job| job.end.is_none() && !listed.contains(&job.item.key))
        {
            let place = if job.moved_at > queue.ledger_position {
                RowStatus::Ready
            } else {
                RowStatus::Missing
            };
            rows.push(underway(situation, job).unwrap_or(Row::of(job, State::Queued, place)));
        }
        spread_blocks(situation, &mut rows[first_open..]);
        Self {
            context: situation,
            run,
            rows,
            has_live_runner: live,
        }
    }

    /// The run before the newest, as it ended.
    pub fn closed(situation: ScheduleContext<'a>, run: &'a Run) -> Self {
        let mut rows = finished_in(situation, Some(run));
        let carried = situation.history.jobs().filter(|job| {
            let begun = job.setup.as_ref().is_some_and(|place| place.run <= run.id);
            begun && job.end.as_ref().is_none_or(|finish| finish.run > run.id)
        });
        rows.extend(carried.map(|job| Row::of(job, State::Queued, RowStatus::CarriedOver)));
        Self {
            context: situation,
            run: Some(run),
            rows,
            has_live_runner: false,
        }
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(move |row| row.state == state)
    }

    /// The attempts that ended in this run, each with its job.
    pub fn attempts(&self) -> impl Iterator<Item = (&'a Job, &'a Attempt)> + use<'a> {
        let all = self.context.history.jobs();
        let run = self.run;
        let all = all.flat_map(|job| job.attempts().map(move |attempt| (job, attempt)));
        all.filter(move |(_, attempt)| {
            attempt
                .end
                .as_ref()
                .zip(run)
                .is_some_and(|(end, run)| end.run == run.id)
        })
    }

    /// A moment of this run on the local clock.
    pub fn local_time(&self, moment: Timestamp) -> String {
        time::format_local(
            moment,
            self.run.map_or(moment, |run| run.started),
            &self.context.project.zone,
        )
    }

    /// Whether work is going on, or is about to.
    pub fn is_busy(&self) -> bool {
        let about_to = |row: &Row| match &row.status {
            RowStatus::Ready => true,
            RowStatus::Waiting(hold) => hold.until().is_some() && !row.is_being_edited(),
            _ => false,
        };
        self.rows
            .iter()
            .any(|row| row.state == State::Running || (self.has_live_runner && about_to(row)))
    }

    /// Why a row is not running, or did not complete, in words.
    pub fn reason(&self, row: &Row) -> Option<String> {
        // Times are told from the run's own clock, so that a page does not change while nothing happens.
        let now = self.run.map_or(self.context.now, |run| run.last_work);
        let last = || {
            row.job?
                .attempts()
                .max_by_key(|attempt| attempt.started)?
                .result()
        };
        Some(match &row.status {
            RowStatus::Finished(_) | RowStatus::Unfinalized(_) | RowStatus::Running => {
                return row
                    .outcome()
                    .map(|outcome| outcome.cause.clone())
                    .filter(|cause| !cause.is_empty());
            }
            RowStatus::Waiting(hold) => {
                let is_done =
                    |job: &Job, task: &str| matches!(job.task_state(task), TaskState::Done(_));
                let done = row.job.map_or(0, |job| {
                    job.tasks.keys().filter(|task| is_done(job, task)).count()
                });
                let so_far = if done > 0 {
                    format!("with {} done, ", crate::base::text::pluralize(done, "task"))
                } else {
                    String::new()
                };
                so_far + &hold.describe(now, self.context.project)
            }
            RowStatus::Ready => match last().map(|ending| &ending.verdict) {
                Some(Verdict::Stopped) => {
                    "you stopped it; that attempt does not count, and it will run again"
                }
                Some(Verdict::Lost) => "it was interrupted, as by a power cut, and will run again",
                _ if self.has_live_runner => "waits for a free slot",
                _ => "waits for `fbatch run` or `fbatch watch`",
            }
            .to_owned(),
            RowStatus::Reappeared => format!(
                "it has completed before; `fbatch retry {}` runs it again",
                row.item.id()
            ),
            RowStatus::Invalid => {
                let error = self.context.queue.error_of(row.item, self.context.project);
                error.map_or_else(
                    || "one of its options has an error".to_owned(),
                    |error| error.message.clone(),
                )
            }
            RowStatus::Missing => format!("its text is not in {} at the moment", row.item.source),
            RowStatus::CarriedOver => "carried over to the next run".to_owned(),
        })
    }

    /// The time until the items that can run are done, judged by the last fifty that completed.
    pub fn eta(&self) -> Option<Duration> {
        let ScheduleContext {
            history,
            project,
            now,
            ..
        } = self.context;
        let completed = |job: &&Job| {
            job.outcome()
                .is_some_and(|outcome| outcome.state == State::Completed)
        };
        let samples: Vec<_> = history
            .jobs()
            .rev()
            .filter(completed)
            .take(50)
            .map(Job::elapsed)
            .collect();
        let mean = samples
            .iter()
            .sum::<Duration>()
            .checked_div(samples.len() as u32)
            .filter(|_| self.is_busy())?;
        let mut total = Duration::ZERO;
        let mut longest = Duration::ZERO;
        let mut start = Duration::ZERO;
        let mut running = 0;
        for row in self
            .rows
            .iter()
            .filter(|row| matches!(row.state, State::Running | State::Queued))
        {
            let under_way = row.job.into_iter().flat_map(Job::running);
            let left = mean.saturating_sub(
                under_way
                    .map(|(_, attempt)| time::between(attempt.started, now))
                    .sum(),
            );
            if let RowStatus::Waiting(hold) = &row.status {
                start = start.max(
                    hold.until()
                        .map_or(Duration::ZERO, |until| time::between(now, until)),
                );
            }
            (total, longest) = (total + left, longest.max(left));
            running += usize::from(row.state == State::Running);
        }
        Some(start + longest.max(total / project.config.concurrency.max(running).max(1) as u32))
    }
}

/// A question, and each job that asks it, in that job's own form.
pub type Asked<'a> = (&'a Question, Vec<(&'a Job, &'a Question)>);

/// Each open question once.
pub fn open_questions(history: &History) -> Vec<Asked<'_>> {
    let mut all = Vec::<Asked>::new();
    let mut places = HashMap::new();
    for (job, question) in history
        .active()
        .flat_map(|job| job.open_questions().map(move |question| (job, question)))
    {
        let place = *places.entry(question.id()).or_insert_with(|| {
            all.push((question, Vec::new()));
            all.len() - 1
        });
        all[place].1.push((job, question));
    }
    all
}

fn finished_in<'a>(situation: ScheduleContext<'a>, run: Option<&Run>) -> Vec<Row<'a>> {
    let row = |job: &'a Job| {
        let finish = job
            .end
            .as_ref()
            .filter(|finish| run.is_some_and(|run| run.id == finish.run))?;
        // A failure that was retried in the same run gives way to the new job.
        let newer = situation
            .history
            .job(&job.item.key)
            .filter(|newer| newer.offset != job.offset);
        let replaced = newer.is_some_and(|newer| {
            newer
                .setup
                .as_ref()
                .is_none_or(|place| place.run == finish.run)
        });
        let replaced = replaced || (newer.is_none() && !situation.history.can_retry(&job.item.key));
        let state = finish.outcome.state;
        (state == State::Completed || !replaced)
            .then(|| Row::of(job, state, RowStatus::Finished(&finish.outcome)))
    };
    situation.history.jobs().filter_map(row).collect()
}

/// The row of a job that is running, or whose work is over.
fn underway<'a>(situation: ScheduleContext<'a>, job: &'a Job) -> Option<Row<'a>> {
    if job.is_running() {
        return Some(Row::of(job, State::Running, RowStatus::Running));
    }
    let outcome = job
        .setup
        .as_ref()
        .and_then(|_| conclude::outcome(job, &situation.project.config))?;
    Some(Row::of(
        job,
        outcome.state,
        RowStatus::Unfinalized(Box::new(outcome)),
    ))
}

fn queued<'a>(situation: ScheduleContext<'a>, item: &'a Item) -> Option<Row<'a>> {
    let job = situation.history.unfinished(&item.key);
    if let Some(row) = job.and_then(|job| underway(situation, job)) {
        return Some(Row { item, ..row });
    }
    let (state, place) = match situation.readiness(item) {
        Readiness::Ready { .. } | Readiness::Running => (State::Queued, RowStatus::Ready),
        Readiness::Closed(status) => (
            State::Skipped,
            RowStatus::Unfinalized(Box::new(conclude::closed_design_outcome(status))),
        ),
        Readiness::Done | Readiness::Reappeared { this_run: true } => return None,
        Readiness::Reappeared { this_run: false } => (State::Waiting, RowStatus::Reappeared),
        Readiness::Waiting(hold) => (hold.state(), RowStatus::Waiting(hold)),
    };
    Some(Row {
        item,
        job,
        state,
        status: place,
    })
}

/// Marks as blocked whatever comes after a blocked item.
fn spread_blocks<'a>(situation: ScheduleContext<'a>, rows: &mut [Row<'a>]) {
    let queue = situation.queue;
    if queue.dependants().is_empty() {
        return;
    }
    let places: HashMap<&Key, usize> = rows
        .iter()
        .enumerate()
        .map(|(place, row)| (&row.item.key, place))
        .collect();
    for key in queue.dependants() {
        let row = |key| places.get(key).map(|place| &rows[*place]);
        let blocker = queue
            .after(key)
            .iter()
            .find(|(_, key)| row(key).is_some_and(|row| row.state == State::Blocked));
        if let (
            Some((name, _)),
            Some(Row {
                status: RowStatus::Waiting(WaitReason::After(_)),
                ..
            }),
        ) = (blocker, row(key))
        {
            let row = &mut rows[places[key]];
            (row.state, row.status) = (
                State::Blocked,
                RowStatus::Waiting(WaitReason::Blocked(name, "is blocked")),
            );
        }
    }
}
