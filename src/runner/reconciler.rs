//! Records what follows from the state of things: attempts that were lost, jobs that are over, and
//! text that has gone or come back.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::executors::Executors;
use super::peers::Peers;
use super::project_state::ProjectState;
use super::timers::Timers;
use crate::base::error::{LogErr, Result};
use crate::model::stored::{Event, Key};
use crate::ops;
use crate::schedule::reconcile::{self, Mismatches, MissingText, Withdrawal};
use crate::schedule::{Queue, ScheduleContext, Scope, identity};

/// The shortest time between two checks of other processes' claims.
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// Brings the ledger in line with the sources and with the processes that are alive.
pub struct Reconciler {
    scope: Scope,
    mismatches: Mismatches,
    /// The items whose jobs may have become ready to finish. `None` stands for all.
    dirty_keys: Option<HashSet<Key>>,
    /// When the claims of other processes were last checked. `None` asks for a check.
    last_probe: Option<Instant>,
}

impl Reconciler {
    pub fn new(scope: Scope, peers: &Peers) -> Self {
        Self {
            scope,
            mismatches: Mismatches::new(peers.is_empty()),
            dirty_keys: None,
            last_probe: None,
        }
    }

    /// Takes up the queue of `context`, which replaces `previous`.
    pub fn set_queue(&mut self, context: ScheduleContext, previous: &Queue) {
        self.mismatches.update(context, previous);
        self.mark_all_dirty();
    }

    pub fn on_event(&mut self, event: &Event) {
        match &mut self.dirty_keys {
            Some(keys) if event.affects_only_its_item() => {
                keys.extend(event.keys().iter().cloned())
            }
            _ => self.mark_all_dirty(),
        }
    }

    /// Makes the next [`Self::finish_jobs`] check every unfinished job.
    pub fn mark_all_dirty(&mut self) {
        self.dirty_keys = None;
    }

    /// Makes the next [`Self::probe_claims`] check, however recent the last one was.
    pub fn request_probe(&mut self) {
        self.last_probe = None;
    }

    /// Records as lost the attempts of other processes that have died, and updates `peers`.
    pub fn probe_claims(
        &mut self,
        state: &mut ProjectState,
        executors: &Executors,
        peers: &mut Peers,
        now: Timestamp,
        instant: Instant,
    ) -> Result<()> {
        if executors.unsupervised(state.history()).next().is_none() {
            return Ok(());
        }

        let is_due = self
            .last_probe
            .is_none_or(|last| last + PROBE_INTERVAL <= instant);
        // What looks like an orphan may belong to a runner that has only just started.
        if is_due
            || state
                .history()
                .running()
                .any(|(_, _, attempt)| peers.is_orphan(attempt))
        {
            peers.refresh();
        }
        if is_due {
            self.last_probe = Some(instant);
            report_dead_peers(state, peers, now);
            state.record_lost_attempts()?;
        }
        Ok(())
    }

    /// Finishes the jobs that are over.
    pub fn finish_jobs(&mut self, state: &mut ProjectState) -> Result<()> {
        // If this fails, every key stays dirty.
        let dirty_keys = self.dirty_keys.take();
        state.finish_jobs(dirty_keys.as_ref())?;
        self.dirty_keys = Some(HashSet::new());
        Ok(())
    }

    /// Deals with text that has gone or come back.
    pub fn follow_sources(
        &mut self,
        state: &mut ProjectState,
        timers: &mut Timers,
        now: Timestamp,
    ) -> Result<()> {
        let unrecorded = self.mismatches.take_unrecorded(state.context(now));
        if !unrecorded.is_empty() {
            state.transact(now, |context, _| {
                identity::seen_events(&unrecorded, context.history)
            })?;
        }
        self.withdraw_missing(state, timers, now)?;
        self.finish_closed_or_reappeared(state, timers, now)?;

        if let Some(until) = self
            .mismatches
            .awaited_save(state.context(now), &self.scope)
        {
            timers.wake_at(until);
        }
        Ok(())
    }

    fn withdraw_missing(
        &mut self,
        state: &mut ProjectState,
        timers: &mut Timers,
        now: Timestamp,
    ) -> Result<()> {
        for key in self.mismatches.missing_keys() {
            match self
                .mismatches
                .check_missing(state.context(now), &key, Path::exists)
            {
                MissingText::Resolved => self.mismatches.resolve_missing(&key),
                MissingText::LetFinish => {}
                MissingText::WaitUntil(due) => timers.wake_at(due),
                MissingText::Withdraw(withdrawal) => {
                    if state.is_source_unchanged(withdrawal.source(), now) {
                        withdraw(state, &withdrawal, now)?;
                        self.mismatches.resolve_missing(&key);
                    } else {
                        // The text may be back, which the next step will see.
                        timers.wake_at(now);
                    }
                }
            }
        }
        Ok(())
    }

    fn finish_closed_or_reappeared(
        &mut self,
        state: &mut ProjectState,
        timers: &mut Timers,
        now: Timestamp,
    ) -> Result<()> {
        let settled = self.mismatches.take_settled(state.context(now));
        if let Some(moment) = self.mismatches.next_settled(state.context(now)) {
            timers.wake_at(moment);
        }

        for item in settled.iter().filter(|item| self.scope.contains(&item.key)) {
            let events = |context: ScheduleContext| {
                reconcile::closed_or_reappeared_events(context, item, Path::exists)
            };
            // Most need no event, and finding that out takes no lock.
            if !events(state.context(now)).is_empty() {
                state.transact(now, |context, _| events(context))?;
            }
        }
        Ok(())
    }
}

/// Ends a job whose text has gone, and stops its attempts.
fn withdraw(state: &mut ProjectState, withdrawal: &Withdrawal, now: Timestamp) -> Result<()> {
    let project = Arc::clone(state.project());
    let queue = Arc::clone(state.queue());
    let mut ledger = state.ledger_mut().lock()?;

    let context = ScheduleContext::new(&project, ledger.history(), &queue, now);
    let events = withdrawal.events(context, Path::exists);
    if let [Event::Stopping { key, .. }] = events.as_slice() {
        ops::stop_attempts(&ledger, |job, _| job.item.key == *key);
    }
    ledger.append(&events)
}

/// Says in the summary if runners have died beside this one.
pub fn report_dead_peers(state: &mut ProjectState, peers: &Peers, now: Timestamp) {
    if peers.remove_dead() {
        // Only the notice is lost, and the next step reports a ledger that cannot be written.
        state
            .record_notice("A runner died, and another carried on", now)
            .log_debug();
    }
}
