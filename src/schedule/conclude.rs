//! The events that follow from attempts having ended: a job finishes, or a worker is paused.

use std::collections::HashSet;

use super::budget;
use crate::model::capabilities::Input;
use crate::model::config::Config;
use crate::model::history::{History, Job, TaskState, WorkerState};
use crate::model::stored::{Event, Key, Outage, Outcome, PausedUntil, State, StopCause};
use crate::recipe::{self, JobProgress, Task};

/// A worker is paused when this many items in a row fail in the same way.
const MAX_EQUAL_FAILURES: usize = 3;
/// The same for failures without output, since a bare exit status is weaker evidence.
const MAX_EQUAL_SILENT_FAILURES: usize = 5;

/// Returns the events that pause the workers that fail item after item in the same way.
///
/// Those failures then do not count, so append these before calling [`finished_events`].
pub fn circuit_breaker_events(history: &History) -> Vec<Event> {
    history
        .workers
        .iter()
        .filter_map(|(name, state)| {
            Some(Event::CircuitOpened {
                worker: name.clone(),
                outage: repeated_failure(history, state)?,
            })
        })
        .collect()
}

fn repeated_failure(history: &History, worker: &WorkerState) -> Option<Outage> {
    let failures = &worker.consecutive_failures;
    let (key, task) = failures.tasks.last()?;
    if let Some(cause) = &failures.tripped {
        return Some(Outage::new(cause, PausedUntil::UserResumes));
    }
    let last = history.job(key)?.tasks.get(task)?.attempts.last()?;

    // A model's error is in the cause itself, so only a plain command can fail silently.
    let is_silent = last.start.kind.capabilities().input == Input::Text
        && last
            .result()
            .is_none_or(|result| result.excerpt.trim().is_empty());
    let limit = if is_silent {
        MAX_EQUAL_SILENT_FAILURES
    } else {
        MAX_EQUAL_FAILURES
    };

    let count = failures.tasks.len();
    (count >= limit).then(|| {
        Outage::new(
            format!(
                "{count} items in a row failed in the same way: {}",
                failures.cause
            ),
            PausedUntil::UserResumes,
        )
    })
}

/// Returns the events that finish the jobs with nothing left to do, among `only` if it is given.
pub fn finished_events(
    history: &History,
    config: &Config,
    only: Option<&HashSet<Key>>,
) -> Vec<Event> {
    let mut jobs: Vec<&Job> = match only {
        Some(keys) => keys
            .iter()
            .filter_map(|key| history.unfinished(key))
            .collect(),
        None => history.active().collect(),
    };
    jobs.retain(|job| job.setup.is_some());
    jobs.sort_by_key(|job| job.offset);

    jobs.into_iter()
        .filter_map(|job| {
            Some(Event::Finished {
                key: job.item.key.clone(),
                outcome: outcome(job, config)?,
            })
        })
        .collect()
}

/// Returns how an opened job ends, if it is over.
pub fn outcome(job: &Job, config: &Config) -> Option<Outcome> {
    if job.is_running() {
        return None;
    }
    let pending = match recipe::progress(job) {
        // Work that got done counts, even if a stop was on its way.
        JobProgress::Done(outcome) => return Some(outcome),
        JobProgress::Pending(tasks) => tasks,
    };

    let last_end = job
        .attempts()
        .filter(|attempt| {
            job.open_follow_up()
                .is_none_or(|open| open.at <= attempt.started)
        })
        .filter_map(|attempt| attempt.end.as_ref())
        .max_by_key(|end| end.at);
    let last_failure = last_end.and_then(|end| end.result.verdict.failure());
    let mut outcome = match (job.stopping, last_failure) {
        (Some(StopCause::Cancelled), _) => {
            Outcome::new(State::Cancelled, "cancelled with `fbatch cancel`")
        }
        (Some(StopCause::Withdrawn), Some(cause)) => Outcome::new(State::Failed, cause),
        (Some(StopCause::Withdrawn), None) => withdrawn_outcome(job),
        (None, _) => over_budget_outcome(job, config, &pending, last_failure)?,
    };

    if let Some(reopening) = job.open_follow_up()
        && reopening.update().is_some()
    {
        return Some(recipe::follow_up::unchanged_outcome(reopening));
    }
    if let Some(end) = last_end {
        outcome.summary.clone_from(&end.result.excerpt);
    }
    Some(outcome)
}

fn withdrawn_outcome(job: &Job) -> Outcome {
    let mut outcome = Outcome::new(
        State::Cancelled,
        "its text was edited or deleted before it finished",
    );
    outcome.unarchived = true;

    // The text of `fbatch add` may never have been in an editor, so its loss may go unnoticed.
    if job.is_only_in_source {
        let source = &job.item.source;
        outcome.attention = Some(format!(
            "it was added, and then changed or vanished from {source} before it finished"
        ));
    }
    outcome
}

/// Fails a job that needs another call of its worker and has no budget left for one.
fn over_budget_outcome(
    job: &Job,
    config: &Config,
    pending: &[Task],
    last_failure: Option<&str>,
) -> Option<Outcome> {
    let spent = budget::reached_item_limit(job, config)?;
    let needs_worker = pending
        .iter()
        .any(|task| !task.is_builtin() && matches!(job.task_state(&task.id), TaskState::Due(_)));
    if !needs_worker {
        return None;
    }

    let cause = match last_failure {
        Some(failure) => format!("{spent} after: {failure}"),
        None => spent,
    };
    Some(Outcome::new(State::Failed, cause))
}

/// The outcome of a design whose `status` says that it is closed.
pub fn closed_design_outcome(status: &str) -> Outcome {
    let cause = format!("its status is {status}, so `next_action` is reset without running");
    Outcome {
        unarchived: true,
        ..Outcome::new(State::Skipped, cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::Verdict;
    use crate::schedule::fixture::*;

    const TITLES: [&str; 5] = ["A", "B", "C", "D", "E"];

    fn outcome_of(fixture: &Fixture, title: &str) -> Option<Outcome> {
        outcome(fixture.job(title), &fixture.project.config)
    }

    fn stopped(cause: StopCause, verdict: Verdict) -> Outcome {
        let mut fixture = Fixture::new("", entries(&["A"]));
        fixture.start("A");
        fixture.record(Event::Stopping {
            key: key("A"),
            cause,
        });
        assert_eq!(outcome_of(&fixture, "A"), None);

        fixture.end("A", verdict);
        outcome_of(&fixture, "A").unwrap()
    }

    /// How many items fail with this output before the worker is paused.
    fn failures_before_pause(excerpt: &str) -> usize {
        let mut fixture = Fixture::new("", entries(&TITLES));
        for (index, title) in TITLES.into_iter().enumerate() {
            let mut result = failure("exit status 1");
            result.excerpt = excerpt.to_owned();
            fixture.attempt(title, result);

            if !circuit_breaker_events(&fixture.history).is_empty() {
                return index + 1;
            }
        }
        panic!("the worker was never paused");
    }

    #[test]
    fn a_job_fails_only_with_its_last_attempt() {
        let mut fixture = Fixture::new("attempts = 2", entries(&["A"]));
        fixture.attempt("A", failure("it broke"));
        assert_eq!(fixture.history.final_state(&key("A")), None);

        fixture.attempt("A", failure("it broke"));
        assert_eq!(fixture.history.final_state(&key("A")), Some(State::Failed));
    }

    #[test]
    fn only_the_named_jobs_are_finished() {
        let mut fixture = Fixture::new("", entries(&["A", "B"]));
        for title in ["A", "B"] {
            fixture.start(title);
            fixture.end(title, Verdict::Succeeded);
        }

        let events = finished_events(
            &fixture.history,
            &fixture.project.config,
            Some(&[key("B")].into()),
        );
        let keys: Vec<_> = events.iter().flat_map(Event::keys).collect();
        assert_eq!(keys, [&key("B")]);
    }

    #[test]
    fn work_that_got_done_counts_despite_a_stop() {
        assert_eq!(
            stopped(StopCause::Cancelled, Verdict::Succeeded).state,
            State::Completed
        );
        assert_eq!(
            stopped(StopCause::Cancelled, Verdict::Stopped).state,
            State::Cancelled
        );
    }

    #[test]
    fn a_withdrawn_job_is_archived_only_if_it_failed() {
        let cancelled = stopped(StopCause::Withdrawn, Verdict::Stopped);
        assert_eq!(cancelled.state, State::Cancelled);
        assert!(cancelled.unarchived);

        let failed = stopped(StopCause::Withdrawn, Verdict::failed("it broke"));
        assert_eq!(failed.state, State::Failed);
        assert!(!failed.unarchived);
    }

    #[test]
    fn a_job_fails_when_its_own_budget_is_spent() {
        let mut fixture = Fixture::new(
            &format!("item_budget_usd = 2\n{METERED_WORKER}"),
            entries(&["A"]),
        );
        fixture.attempt("A", paid_failure(2.0));

        let outcome = fixture.job("A").outcome().unwrap();
        assert_eq!(outcome.state, State::Failed);
        assert_eq!(
            outcome.cause,
            "its budget of $2.00 is spent after: it broke"
        );
    }

    #[test]
    fn silent_failures_must_repeat_more_often_to_pause_a_worker() {
        assert_eq!(failures_before_pause("no such host"), 3);
        assert_eq!(failures_before_pause(""), 5);
    }

    #[test]
    fn failures_with_different_causes_pause_no_worker() {
        let mut fixture = Fixture::new("", entries(&TITLES));
        for title in TITLES {
            fixture.attempt(title, failure(title));
        }
        assert_eq!(circuit_breaker_events(&fixture.history), []);
    }
}
