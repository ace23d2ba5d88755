//! Decides when the summary's ticks are carried out, and in which order.
//!
//! The page is the queue: a tick stays on it until the ledger records its effect. This module only
//! remembers which ticks have settled, and which have failed.

use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::landing::{Candidate, Request};
use crate::model::history::History;
use crate::ops::{self, OpsError, OpsResult, TickOutcome};
use crate::publish::{LockedRecords, Publisher};
use crate::report::checkboxes::CheckboxAction;
use crate::report::ticks::Ticks;

/// An action, and the text that the user typed beside its checkbox.
pub type Tick = (CheckboxAction, String);

/// The ticked decisions, to be carried out without the records lock. Rejections come first.
#[derive(Default)]
pub struct PendingDecisions {
    pub rejections: Vec<PendingRejection>,
    pub accepted: AcceptTicks,
}

impl PendingDecisions {
    pub fn is_empty(&self) -> bool {
        self.rejections.is_empty() && self.accepted.ticks.is_empty()
    }
}

/// Accept ticks, which share one check and one move of the user's branch.
#[derive(Default)]
pub struct AcceptTicks {
    pub ticks: Vec<Tick>,
    pub requests: Vec<Request>,
}

/// A ticked Reject.
pub struct PendingRejection {
    tick: Tick,
    candidate: Box<Candidate>,
}

impl PendingRejection {
    pub fn apply(self, publisher: &Publisher) -> DecisionResult {
        let receipt = ops::reject_branch(publisher, &self.candidate);
        DecisionResult {
            ticks: vec![self.tick],
            result: receipt.map(|receipt| tracing::info!("{receipt}")),
        }
    }
}

/// What came of some of the [`PendingDecisions`], for [`TickQueue::finish_decisions`].
pub struct DecisionResult {
    pub ticks: Vec<Tick>,
    pub result: OpsResult<()>,
}

/// What a runner knows about the ticks on the page.
#[derive(Default)]
pub struct TickQueue {
    /// The ticks that the user may still be changing, and since when they have been as they are.
    unsettled: Option<(Ticks, Instant)>,
    /// Ticks that have been left alone for long enough, and are ready to be carried out.
    settled: Vec<Tick>,
    /// Each with its error. They are tried again when they change, or after a restart.
    failed: Vec<(Tick, String)>,
    logged_warnings: Vec<String>,
}

impl TickQueue {
    /// Carries out the ticks that have been unchanged for `settle`, except those that need git.
    ///
    /// Those are returned, on every call until they are done. Retries wait for them, since what a
    /// retry does depends on the decisions about earlier work.
    pub fn apply(
        &mut self,
        records: &mut LockedRecords,
        settle: Duration,
    ) -> Result<PendingDecisions> {
        match records.read_ticks() {
            Ok(ticks) => self.observe(ticks, settle, Instant::now()),
            Err(error) => {
                // Writing the pages may set the file aside, so this must not end the pass.
                self.log_warnings(vec![format!("ticks cannot be read: {error}")]);
                self.unsettled = None;
                self.settled.clear();
            }
        }

        let mut decisions = PendingDecisions::default();
        for tick in self.settled.clone() {
            let (action, typed) = &tick;
            if matches!(
                action,
                CheckboxAction::Retry(_) | CheckboxAction::Update { .. }
            ) && !decisions.is_empty()
            {
                continue;
            }

            if self.awaits_decision(action) || self.is_contradicted(action) {
                continue;
            }

            match ops::apply_tick(records, action, typed) {
                Ok(TickOutcome::Accept(requests)) => {
                    decisions.accepted.ticks.push(tick);
                    decisions.accepted.requests.extend(requests);
                }
                Ok(TickOutcome::Reject(candidate)) => {
                    let rejection = PendingRejection { tick, candidate };
                    decisions.rejections.push(rejection);
                }
                Ok(TickOutcome::Done(receipt)) => {
                    tracing::info!("{receipt}");
                    self.finish(vec![tick], Ok(()))?;
                }
                Err(error) => self.finish(vec![tick], Err(error))?,
            }
        }
        Ok(decisions)
    }

    /// Whether `action` would reopen a job that has another branch to be decided first.
    fn awaits_decision(&self, action: &CheckboxAction) -> bool {
        let CheckboxAction::Revise { key: revised, .. } = action else {
            return false;
        };
        self.settled
            .iter()
            .any(|(other, _)| matches!(other, CheckboxAction::Decide { key, .. } if key == revised))
    }

    /// Takes note of how the decisions that [`Self::apply`] returned have ended.
    pub fn finish_decisions(&mut self, results: Vec<DecisionResult>) -> Result<()> {
        for DecisionResult { ticks, result } in results {
            self.finish(ticks, result)?;
        }
        Ok(())
    }

    /// Whether the user has taken back an Accept `tick` that is being carried out.
    pub fn is_withdrawn(&self, tick: &Tick, history: &History) -> bool {
        // A tick also leaves the page if a new rehearsal replaces its box.
        let is_replaced = match &tick.0 {
            CheckboxAction::AcceptAll(branches) => history
                .current_rehearsal()
                .is_none_or(|rehearsal| rehearsal.passing_ids() != *branches),
            _ => false,
        };
        self.is_contradicted(&tick.0) || (!self.settled.contains(tick) && !is_replaced)
    }

    /// Whether `action` would merge a branch whose Reject or Revise is ticked, and not carried out.
    fn is_contradicted(&self, action: &CheckboxAction) -> bool {
        let CheckboxAction::AcceptAll(branches) = action else {
            return false;
        };

        let unsettled = self.unsettled.iter().flat_map(|(ticks, _)| &ticks.actions);
        let failed = self.failed.iter().map(|(tick, _)| tick);
        let mut ticks = self.settled.iter().chain(unsettled).chain(failed);
        ticks.any(|tick| match &tick.0 {
            CheckboxAction::Decide { accept, branch, .. } => {
                !accept && branches.iter().any(|id| id.name == branch.name)
            }
            // A settled one reopens its job in this very pass, which takes it out of the merge.
            CheckboxAction::Revise { key, .. } => {
                !self.settled.contains(tick) && branches.iter().any(|id| id.key == *key)
            }
            _ => false,
        })
    }

    /// When the ticks last changed, if they have not settled since.
    pub fn unsettled_since(&self) -> Option<Instant> {
        self.unsettled.as_ref().map(|(_, since)| *since)
    }

    /// A line for the summary about each tick that failed.
    pub fn errors(&self) -> impl Iterator<Item = String> {
        self.failed
            .iter()
            .map(|(_, error)| format!("A tick was not carried out: {error}"))
    }

    /// Compares the page's ticks with the known ones, and notes which have settled.
    fn observe(&mut self, mut ticks: Ticks, settle: Duration, now: Instant) {
        self.failed.retain(|(tick, _)| ticks.actions.contains(tick));
        self.settled.retain(|tick| ticks.actions.contains(tick));
        ticks.actions.retain(|tick| {
            !self.settled.contains(tick) && self.failed.iter().all(|(failed, _)| failed != tick)
        });

        let since = match self.unsettled.take() {
            Some((known, since)) if known == ticks => since,
            _ => now,
        };
        let has_changes = !ticks.actions.is_empty() || ticks.warnings != self.logged_warnings;
        if has_changes && now.duration_since(since) < settle {
            self.unsettled = Some((ticks, since));
            return;
        }

        self.log_warnings(ticks.warnings);
        self.settled.extend(ticks.actions);
        // A decision must be requested from the history that the page was read against, and every
        // other tick brings the history up to date.
        self.settled.sort_by_key(|(action, _)| match action {
            CheckboxAction::Decide { .. } | CheckboxAction::AcceptAll(_) => (0, None),
            CheckboxAction::Retry(_) => (2, None),
            CheckboxAction::Update { finished, .. } => (2, *finished),
            _ => (1, None),
        });
    }

    /// Takes ticks off the queue, unless a later pass may succeed with them.
    ///
    /// Only an unwritable disk is returned as an error.
    fn finish(&mut self, ticks: Vec<Tick>, result: OpsResult<()>) -> Result<()> {
        let error = match result {
            // Another runner saw the same tick.
            Ok(()) | Err(OpsError::AlreadyDecided { .. }) => None,
            // A later pass closes the worktree, or finds that the earlier work has finished.
            Err(
                OpsError::WorktreeNotClosed
                | OpsError::UpdateMustWait
                | OpsError::BeingUpdated { .. },
            ) => return Ok(()),
            Err(OpsError::Other(error)) if error.is_disk_unwritable() => return Err(error),
            Err(error) => Some(error),
        };

        self.settled.retain(|other| !ticks.contains(other));
        if let Some(error) = error {
            tracing::warn!("a tick was not carried out: {error}");
            let failed = ticks.into_iter().map(|tick| (tick, error.to_string()));
            self.failed.extend(failed);
        }
        Ok(())
    }

    /// Logs those of `warnings` that are new.
    fn log_warnings(&mut self, warnings: Vec<String>) {
        for warning in &warnings {
            if !self.logged_warnings.contains(warning) {
                tracing::warn!("{warning}");
            }
        }
        self.logged_warnings = warnings;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::Key;

    const SETTLE: Duration = Duration::from_secs(30);

    fn promote(lesson: &str) -> Tick {
        (CheckboxAction::Promote(lesson.to_owned()), String::new())
    }

    fn retry() -> Tick {
        (
            CheckboxAction::Retry(Key::of_design("a.md", "")),
            String::new(),
        )
    }

    fn page(ticks: &[Tick]) -> Ticks {
        Ticks {
            actions: ticks.to_vec(),
            warnings: Vec::new(),
        }
    }

    #[test]
    fn a_new_tick_makes_the_unsettled_ones_wait_again() {
        let start = Instant::now();
        let both = [promote("a"), promote("b")];
        let mut queue = TickQueue::default();

        queue.observe(page(&both[..1]), SETTLE, start);
        queue.observe(page(&both), SETTLE, start + SETTLE);
        assert_eq!(queue.settled, []);

        queue.observe(page(&both), SETTLE, start + 2 * SETTLE);
        assert_eq!(queue.settled, both);
        assert_eq!(queue.unsettled_since(), None);
    }

    #[test]
    fn a_retry_stays_settled_when_the_tick_before_it_is_done() {
        let now = Instant::now();
        let mut queue = TickQueue::default();
        queue.observe(page(&[retry(), promote("a")]), Duration::ZERO, now);
        assert_eq!(queue.settled, [promote("a"), retry()]);

        queue.observe(page(&[retry()]), SETTLE, now);

        assert_eq!(queue.settled, [retry()]);
    }

    #[test]
    fn a_retry_stays_settled_until_its_worktree_is_closed() {
        let mut queue = TickQueue::default();
        queue.observe(page(&[retry()]), Duration::ZERO, Instant::now());

        queue
            .finish(vec![retry()], Err(OpsError::WorktreeNotClosed))
            .unwrap();

        assert_eq!(queue.settled, [retry()]);
        assert_eq!(queue.errors().count(), 0);
    }

    #[test]
    fn a_failed_tick_is_tried_again_only_after_it_is_ticked_anew() {
        let now = Instant::now();
        let mut queue = TickQueue::default();
        queue
            .finish(vec![retry()], Err(OpsError::NotInRepository))
            .unwrap();

        queue.observe(page(&[retry()]), Duration::ZERO, now);
        assert_eq!(queue.settled, []);
        assert_eq!(queue.errors().count(), 1);

        queue.observe(page(&[]), Duration::ZERO, now);
        queue.observe(page(&[retry()]), Duration::ZERO, now);
        assert_eq!(queue.settled, [retry()]);
    }
}
