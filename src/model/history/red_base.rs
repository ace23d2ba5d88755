//! Folds what follows from a check that fails without any item's work.

use std::sync::Arc;

use jiff::Timestamp;

use super::suspects::Trial;
use super::workers::ConsecutiveFailures;
use super::{Attempt, History};
use crate::model::assignment::FailingCheck;
use crate::model::similarity;
use crate::model::stored::{AttemptResult, Outage};

impl History {
    /// Marks the attempts of `worker` that failed as `result` and its base did. Those of unfinished
    /// jobs are given back, but to each task only once for one base, or a bad item would never fail.
    pub(super) fn record_red_base(
        &mut self,
        worker: &str,
        result: &AttemptResult,
        outage: &Outage,
    ) {
        let Some(check) = &result.check else {
            return;
        };
        let failing = FailingCheck {
            fingerprints: similarity::check_fingerprints(check, &result.excerpt),
            cause: outage.cause.clone(),
        };
        let base = Some(check.red_base.clone());
        let is_unmarked = |attempt: &Attempt| {
            attempt.start.worker == worker
                && attempt.red_base.is_none()
                && attempt.has_failed(&failing)
        };

        for job in self.jobs.values_mut() {
            if !job.attempts().any(is_unmarked) {
                continue;
            }
            let is_unfinished = job.end.is_none();
            for task in Arc::make_mut(job).tasks.values_mut() {
                let is_first_time = task.attempts.iter().all(|attempt| attempt.red_base != base);
                for attempt in &mut task.attempts {
                    if is_unmarked(attempt) {
                        attempt.red_base.clone_from(&base);
                        attempt.not_counted |= is_unfinished && is_first_time;
                    }
                }
            }
        }

        let state = self.worker_mut(worker);
        state.consecutive_failures = ConsecutiveFailures::default();
        state.failing_check = Some(failing);
    }

    /// Ends a pause that a failing check has caused, since an item has now passed its check.
    pub(super) fn end_pause_for_check(&mut self, worker: &str, at: Timestamp) {
        let state = self.worker_mut(worker);
        if state.failing_check.take().is_some()
            && let Some(pause) = state.pause.take_if(|pause| pause.probed)
            && let Some(run) = &mut self.run
        {
            run.end_pause(worker, &pause, at);
        }
    }

    /// If `outage` says only that the check still fails without the item's work, returns whether
    /// the task has failed that check before.
    pub(super) fn probed_check(&self, trial: Trial, worker: &str, outage: &Outage) -> Option<bool> {
        let failing = self.workers.get(worker)?.failing_check.as_ref();
        let failing = failing.filter(|failing| failing.cause == outage.cause)?;
        let attempts = &self.job(trial.key)?.tasks.get(trial.task)?.attempts;
        Some(attempts.iter().any(|attempt| attempt.has_failed(failing)))
    }
}
