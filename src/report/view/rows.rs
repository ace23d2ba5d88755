//! Works out which items a view has, and the state of each.

use std::collections::{HashMap, HashSet};

use crate::model::history::{History, Job, Run};
use crate::model::stored::{Item, Key, Outcome, State};
use crate::schedule::{Queue, Readiness, ScheduleContext, WaitReason, conclude};

/// One item of a view.
#[derive(Clone)]
pub struct Row<'a> {
    pub item: &'a Item,
    /// `None` until the ledger has a record of the item.
    pub job: Option<&'a Job>,
    pub state: State,
    pub status: RowStatus<'a>,
}

/// Why a row has its state.
#[derive(Clone)]
pub enum RowStatus<'a> {
    Finished(&'a Outcome),
    /// Its work is over, and no runner has recorded its outcome yet.
    Unfinalized(Box<Outcome>),
    Running,
    Ready,
    Waiting(WaitReason<'a>),
    /// It completed in an earlier run, and is in the inbox again.
    Reappeared,
    /// One of its options has an error.
    Invalid,
    /// It has a job, but its text is not in its source at the moment.
    Missing,
    /// The run ended before it did.
    CarriedOver,
}

impl<'a> Row<'a> {
    fn of_job(job: &'a Job, state: State, status: RowStatus<'a>) -> Self {
        Self {
            item: &job.item,
            job: Some(job),
            state,
            status,
        }
    }

    /// How the item ended, if its work is over.
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.status {
            RowStatus::Finished(outcome) => Some(outcome),
            RowStatus::Unfinalized(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// Whether its text changed too recently for it to start.
    pub fn is_being_edited(&self) -> bool {
        matches!(self.status, RowStatus::Waiting(WaitReason::Settling(_)))
    }

    /// Whether a live runner will start it, now or at a known time, with no help from the user.
    pub(super) fn will_start_unaided(&self) -> bool {
        match &self.status {
            RowStatus::Ready => true,
            RowStatus::Waiting(reason) => reason.until().is_some() && !self.is_being_edited(),
            _ => false,
        }
    }
}

/// The jobs that finished in the newest run, then every item that has not finished.
pub(super) fn of_current_run(context: ScheduleContext<'_>) -> Vec<Row<'_>> {
    let ScheduleContext { history, queue, .. } = context;
    let mut rows = match &history.run {
        Some(run) => finished_in(history, run),
        None => Vec::new(),
    };
    let first_unfinished = rows.len();

    rows.extend(
        queue
            .items
            .iter()
            .filter_map(|item| queued_row(context, item)),
    );
    rows.extend(
        queue
            .invalid
            .iter()
            .filter_map(|item| invalid_row(context, item)),
    );

    let in_queue: HashSet<&Key> = rows[first_unfinished..]
        .iter()
        .map(|row| &row.item.key)
        .collect();
    for job in history.jobs() {
        if job.end.is_none() && !in_queue.contains(&job.item.key) {
            rows.push(unqueued_row(context, job));
        }
    }

    block_dependants(queue, &mut rows[first_unfinished..]);
    rows
}

/// The jobs that finished in `run`, then those that it had begun and did not finish.
pub(super) fn of_closed_run<'a>(context: ScheduleContext<'a>, run: &Run) -> Vec<Row<'a>> {
    let mut rows = finished_in(context.history, run);
    for job in context.history.jobs() {
        // Run ids sort by time.
        let had_begun = job.setup.as_ref().is_some_and(|setup| setup.run <= run.id);
        let had_ended = job.end.as_ref().is_some_and(|end| end.run <= run.id);
        if had_begun && !had_ended {
            rows.push(Row::of_job(job, State::Queued, RowStatus::CarriedOver));
        }
    }
    rows
}

fn finished_in<'a>(history: &'a History, run: &Run) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for job in history.jobs() {
        if let Some(end) = &job.end
            && end.run == run.id
            && (end.outcome.state == State::Completed || !is_superseded(history, job, run))
        {
            rows.push(Row::of_job(
                job,
                end.outcome.state,
                RowStatus::Finished(&end.outcome),
            ));
        }
    }
    rows
}

/// Whether a job that did not complete gives way to a retry in the same run.
fn is_superseded(history: &History, job: &Job, run: &Run) -> bool {
    match history.job(&job.item.key) {
        Some(newest) if newest.offset != job.offset => newest
            .setup
            .as_ref()
            .is_none_or(|setup| setup.run == run.id),
        _ => !history.can_retry(&job.item.key),
    }
}

/// The row of a job that is running, or whose work is over and has yet to be recorded.
fn active_row<'a>(context: ScheduleContext<'a>, job: &'a Job) -> Option<Row<'a>> {
    if job.is_running() {
        return Some(Row::of_job(job, State::Running, RowStatus::Running));
    }

    job.setup.as_ref()?;
    let outcome = conclude::outcome(job, &context.project.config)?;
    Some(Row::of_job(
        job,
        outcome.state,
        RowStatus::Unfinalized(Box::new(outcome)),
    ))
}

/// The row of a valid item in the queue, unless it has finished and only waits to be archived.
fn queued_row<'a>(context: ScheduleContext<'a>, item: &'a Item) -> Option<Row<'a>> {
    let job = context.history.unfinished(&item.key);
    if let Some(row) = job.and_then(|job| active_row(context, job)) {
        return Some(Row { item, ..row });
    }

    let (state, status) = match context.readiness(item) {
        Readiness::Done | Readiness::Reappeared { take_out: true } => return None,
        Readiness::Ready { .. } | Readiness::Running => (State::Queued, RowStatus::Ready),
        Readiness::Closed(status) => {
            let outcome = conclude::closed_design_outcome(status);
            (State::Skipped, RowStatus::Unfinalized(Box::new(outcome)))
        }
        Readiness::Reappeared { take_out: false } => (State::Waiting, RowStatus::Reappeared),
        Readiness::Waiting(reason) => (reason.state(), RowStatus::Waiting(reason)),
    };
    Some(Row {
        item,
        job,
        state,
        status,
    })
}

/// The row of an item with an error in its options, unless it only waits to be archived.
fn invalid_row<'a>(context: ScheduleContext<'a>, item: &'a Item) -> Option<Row<'a>> {
    if let Some(job) = context.history.job(&item.key)
        && job.end.is_some()
        && context.is_being_archived(job)
    {
        return None;
    }

    let job = context.history.unfinished(&item.key);
    let active = job.and_then(|job| active_row(context, job));
    Some(active.unwrap_or(Row {
        item,
        job,
        state: State::Blocked,
        status: RowStatus::Invalid,
    }))
}

/// The row of an unfinished job whose item is not in the queue.
fn unqueued_row<'a>(context: ScheduleContext<'a>, job: &'a Job) -> Row<'a> {
    if let Some(row) = active_row(context, job) {
        return row;
    }

    let is_newer_than_queue = job.moved_at > context.queue.ledger_position;
    let status = if is_newer_than_queue {
        RowStatus::Ready
    } else {
        RowStatus::Missing
    };
    Row::of_job(job, State::Queued, status)
}

/// Marks as blocked whatever comes after a blocked item.
fn block_dependants<'a>(queue: &'a Queue, rows: &mut [Row<'a>]) {
    if queue.dependants().is_empty() {
        return;
    }
    let index_by_key: HashMap<&Key, usize> = rows
        .iter()
        .enumerate()
        .map(|(index, row)| (&row.item.key, index))
        .collect();

    for key in queue.dependants() {
        let Some(&index) = index_by_key.get(key) else {
            continue;
        };
        if !matches!(rows[index].status, RowStatus::Waiting(WaitReason::After(_))) {
            continue;
        }

        let blocker = queue.after(key).iter().find(|(_, key)| {
            index_by_key
                .get(key)
                .is_some_and(|other| rows[*other].state == State::Blocked)
        });
        if let Some((name, _)) = blocker {
            rows[index].state = State::Blocked;
            rows[index].status = RowStatus::Waiting(WaitReason::Blocked(name, "is blocked"));
        }
    }
}
