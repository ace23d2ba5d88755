//! Folds what the start and the end of an attempt show about its worker: whether it works, and
//! whose fault a failure is.

use jiff::Timestamp;

use super::suspects::{Consequence, Trial};
use super::workers::ConsecutiveFailures;
use super::{History, WorkerState};
use crate::model::assignment::FailingCheck;
use crate::model::similarity;
use crate::model::stored::{
    AttemptResult, AttemptStart, Check, Key, Outage, PausedUntil, TaskId, Verdict,
};

impl History {
    /// Makes the attempt its worker's probe, if it is the first since a pause.
    pub(super) fn note_probe(&mut self, key: &Key, task: &TaskId, start: &AttemptStart) {
        if let Some(state) = self.workers.get_mut(&start.worker)
            && state.needs_probe
            && state.probe.is_none()
            && !start.builtin_step
            && (start.remote.is_none() || state.paused_everywhere)
        {
            state.probe = Some((key.clone(), task.clone()));
        }
    }

    /// Draws the conclusions from a call of a worker, which began at `started` and has just ended.
    pub(super) fn judge_worker(
        &mut self,
        (key, task): (&Key, &TaskId),
        (started, start): (Timestamp, &AttemptStart),
        result: &AttemptResult,
        at: Timestamp,
    ) {
        let ran_alone = !self.running().any(|(_, _, other)| {
            let other = &other.start;
            other.worker == start.worker && !other.builtin_step && machine(other) == machine(start)
        });
        let probe = &mut self.worker_mut(&start.worker).probe;
        let was_probe = probe
            .take_if(|probe| probe.0 == *key && probe.1 == *task)
            .is_some();

        let cost = result.cost;
        let trial = Trial {
            key,
            task,
            position: self.position,
            started,
            ended: at,
            was_paid: cost.usd.is_some_and(|usd| usd > 0.0) || cost.tokens > Some(0),
            ran_alone,
            was_probe,
            is_remote: start.remote.is_some(),
        };

        if result.check.as_ref().is_some_and(Check::passed) {
            self.end_pause_for_check(&start.worker, at);
        }

        let worker_works = match &result.verdict {
            Verdict::Succeeded => {
                let state = self.worker_mut(&start.worker);
                state.record_success();
                state.suspects_on(machine(start)).record_success(trial);
                true
            }
            Verdict::Unavailable(outage) => {
                self.judge_outage(trial, start, outage);
                false
            }
            // Updates tend to fail alike, since they meet the same conflict or the same check.
            Verdict::Failed { .. } | Verdict::Fatal { .. } if start.is_update() => {
                let suspects = self.worker_mut(&start.worker).suspects_on(machine(start));
                suspects.forget_task(trial);
                false
            }
            Verdict::Failed { cause, .. } | Verdict::Fatal { cause } => {
                self.is_own_failure(trial, start, result, cause)
            }
            Verdict::Stopped | Verdict::OverBudget | Verdict::Lost => false,
        };
        if was_probe && worker_works {
            self.worker_mut(&start.worker).recover(at);
        }

        if let Some(outage) = &result.pause {
            self.pause_after(start, outage, at);
        }
    }

    /// Pauses the worker, or fails the task if it alone keeps causing outages.
    fn judge_outage(&mut self, trial: Trial, start: &AttemptStart, outage: &Outage) {
        if let Some(has_failed_check) = self.probed_check(trial, &start.worker, outage) {
            // The worker was not called. A task that has not had its try keeps its place.
            if has_failed_check {
                let suspects = self.worker_mut(&start.worker).suspects_on(machine(start));
                suspects.send_to_back(trial.key, trial.task, trial.position, trial.ended);
            }
            return self.pause_after(start, outage, trial.ended);
        }

        let state = self.worker_mut(&start.worker);
        let suspects = state.suspects_on(machine(start));
        match suspects.record_outage(trial, outage) {
            Consequence::PauseWorker => return self.pause_after(start, outage, trial.ended),
            Consequence::CallControl => return,
            Consequence::FailTask => {}
        }

        suspects.forget_task(trial);
        if start.remote.is_none() {
            state.recover(trial.ended);
        }
        // A server that names a time is left alone until then, whoever is to blame.
        if matches!(outage.until, PausedUntil::Time(_)) {
            self.pause_after(start, outage, trial.ended);
        }

        let attempt = self.last_attempt_mut(trial.key, trial.task);
        if let Some(end) = attempt.and_then(|attempt| attempt.end.as_mut()) {
            end.result.verdict = Verdict::Fatal {
                cause: format!(
                    "it alone keeps causing outages of the worker, which works for other items: {}",
                    outage.cause
                ),
            };
        }
    }

    /// Records a failure. Returns `false` if it is already known to be the worker's or the base's.
    fn is_own_failure(
        &mut self,
        trial: Trial,
        start: &AttemptStart,
        result: &AttemptResult,
        cause: &str,
    ) -> bool {
        let fails_on_base = result.check.as_ref().and_then(|check| check.fails_on_base);
        if fails_on_base == Some(true)
            && let Some(outage) = &result.pause
        {
            self.record_red_base(&start.worker, result, outage);
            let suspects = self.worker_mut(&start.worker).suspects_on(machine(start));
            suspects.record_excused(trial, cause);
            return false;
        }

        // Unless the breaker is open, a job's failure is put down to its worker only once, or a few
        // bad items would never fail. An error in the item's own script never is.
        let was_excused = self
            .job(trial.key)
            .is_some_and(|job| job.attempts().any(|attempt| attempt.not_counted));
        let names_item = self
            .job(trial.key)
            .is_some_and(|job| similarity::quotes_numbered_title(cause, &job.item.title));
        let is_proven_own = fails_on_base == Some(false) || names_item;
        let runs_item_text = start.kind.capabilities().runs_item_text();
        let state = self.worker_mut(&start.worker);
        let failures = &mut state.consecutive_failures;

        let repeats_trip = failures.tripped.is_some() && failures.is_continued_by(result);
        if is_proven_own || (failures.tripped.is_some() && !repeats_trip) {
            *failures = ConsecutiveFailures::default();
        }
        if !is_proven_own && !runs_item_text && (repeats_trip || !was_excused) {
            failures.extend(result, trial.key, trial.task);
        }

        let is_excused = failures.tripped.is_some();
        let suspects = state.suspects_on(machine(start));
        if is_excused {
            suspects.record_excused(trial, cause);
        } else {
            suspects.forget_task(trial);
        }
        !is_excused
    }

    /// Pauses `worker` on every machine, and gives back the attempts that its consecutive failures
    /// used up.
    pub(super) fn open_circuit(&mut self, worker: &str, outage: &Outage, at: Timestamp) {
        let state = self.worker_mut(worker);
        state.needs_probe = true;

        let failures = &mut state.consecutive_failures;
        let tasks = std::mem::take(&mut failures.tasks);
        if !tasks.is_empty() {
            failures.tripped = Some(outage.cause.clone());
            state.failing_check = failures.check.clone().map(|fingerprint| FailingCheck {
                fingerprints: [fingerprint].into(),
                cause: outage.cause.clone(),
            });
        }

        let position = self.position;
        for (key, task) in &tasks {
            if self.unfinished(key).is_none() {
                continue;
            }
            let Some(last) = self.last_attempt_mut(key, task) else {
                continue;
            };
            last.not_counted |= last.counts_as_failure();

            let on_machine = machine(&last.start).to_owned();
            let suspects = self.worker_mut(worker).suspects_on(&on_machine);
            suspects.send_to_back(key, task, position, at);
        }
        self.pause_worker_everywhere(worker, outage, at);
    }

    /// Pauses the worker of a local attempt. Another machine keeps its own pauses.
    fn pause_after(&mut self, start: &AttemptStart, outage: &Outage, at: Timestamp) {
        if start.remote.is_none() {
            self.worker_mut(&start.worker).needs_probe = true;
            self.pause_worker(&start.worker, outage, at);
        }
    }

    pub(super) fn worker_mut(&mut self, name: &str) -> &mut WorkerState {
        self.workers.entry(name.to_owned()).or_default()
    }
}

/// The name of the machine that made an attempt. It is empty for this one.
fn machine(start: &AttemptStart) -> &str {
    start.remote.as_ref().map_or("", |remote| &remote.machine)
}
