//! What a run used, and what happened to it on the way.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::history::{Attempt, Job, Run, WorkerPause};
use crate::model::similarity;
use crate::model::stored::Verdict;
use crate::report::{Spend, View, describe, timeline};

/// The "Cost and time" part of a summary.
pub struct CostAndTime<'a> {
    pub by_worker: BTreeMap<&'a str, WorkerUsage>,
    /// What counts toward the budget, which includes a guess for attempts of unknown cost.
    pub charged_usd: f64,
    pub budget_usd: f64,
    /// Pauses, restarts, sleep and attempts that were cut short, oldest first.
    pub events: Vec<NotableEvent>,
    /// Whether the run has attempts to draw.
    pub has_timeline: bool,
}

/// What one worker used in a run.
#[derive(Default)]
pub struct WorkerUsage {
    /// Calls of the worker, without built-in steps.
    pub calls: usize,
    pub time: Duration,
    pub spend: Spend,
}

/// Something that delayed a run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct NotableEvent {
    pub at: Timestamp,
    pub text: String,
}

impl<'a> CostAndTime<'a> {
    /// Adds up the view's run, if it has one.
    pub(super) fn new(view: &View<'a>) -> Option<Self> {
        let run = view.run?;
        let mut by_worker = BTreeMap::<&str, WorkerUsage>::new();
        let mut events = run_events(view, run);

        for (job, attempt) in view.attempts() {
            by_worker
                .entry(&attempt.start.worker)
                .or_default()
                .add(attempt);
            events.extend(interruption(job, attempt));
        }
        events.sort();

        Some(Self {
            by_worker,
            charged_usd: run.charged_usd,
            budget_usd: view.context.project.config.budget_usd,
            events,
            has_timeline: timeline::exists(view),
        })
    }
}

impl WorkerUsage {
    fn add(&mut self, attempt: &Attempt) {
        if !attempt.start.builtin_step {
            self.calls += 1;
        }
        if let Some(result) = attempt.result() {
            self.time += Duration::from_millis(result.elapsed_ms);
        }
        self.spend.add(attempt);
    }
}

/// The runner's notices and the pauses of workers. Pauses in a row with one cause are one event.
fn run_events(view: &View, run: &Run) -> Vec<NotableEvent> {
    let mut events = Vec::new();
    for (at, text) in &run.notices {
        events.push(NotableEvent {
            at: *at,
            text: text.clone(),
        });
    }

    let are_alike = |one: &WorkerPause, next: &WorkerPause| {
        one.worker == next.worker && similarity::are_alike(&one.pause.cause, &next.pause.cause)
    };
    for alike in run.pauses.chunk_by(are_alike) {
        let (first, last) = (&alike[0], &alike[alike.len() - 1]);
        let times = match alike.len() {
            1 => String::new(),
            count => format!(" {count} times"),
        };
        let until = match last.pause.until {
            Some(until) => format!(" until {}", view.local_time(until)),
            None => String::new(),
        };
        events.push(NotableEvent {
            at: first.pause.since,
            text: format!(
                "Worker {} was paused{times}{until}: {}",
                last.worker, last.pause.cause
            ),
        });
    }
    events
}

/// The event for an attempt that was stopped or lost.
fn interruption(job: &Job, attempt: &Attempt) -> Option<NotableEvent> {
    let end = attempt.end.as_ref()?;
    if !matches!(end.result.verdict, Verdict::Lost | Verdict::Stopped) {
        return None;
    }

    let is_last = job
        .last_attempts()
        .any(|(_, last)| std::ptr::eq(last, attempt));
    let repeated = if is_last { "" } else { ", and was repeated" };
    let ended = describe::attempt_end(attempt);
    Some(NotableEvent {
        at: end.at,
        text: format!("An attempt at “{}” {ended}{repeated}", job.item.title),
    })
}
