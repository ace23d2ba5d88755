//! The durable steps of a merge: its intent, one move of the target, and the decisions.
//!
//! A process that finds an intent while it holds the decision lock knows that its author was
//! killed, and takes the remaining steps.

use super::plan::Plan;
use super::{DecisionLock, Landing};
use crate::base::error::Result;
use crate::base::text;
use crate::git::{CommitLock, GitError, Merger};
use crate::model::stored::{Decision, Event, MergeIntent};
use crate::sys::crash;

impl Landing<'_> {
    /// Finishes the merge of a process that was killed, if there is one.
    pub fn finish_interrupted(&self) -> Result<()> {
        if self.read_intent()?.is_none() {
            return Ok(());
        }
        let commit_lock = CommitLock::acquire(self.state_dir)?;
        self.finish_intent(&commit_lock, &DecisionLock::acquire(self.state_dir)?)
    }

    /// Waits until no merge is half done, and keeps any from beginning.
    pub fn lock_decisions(&self) -> Result<DecisionLock> {
        loop {
            let lock = DecisionLock::acquire(self.state_dir)?;
            if self.read_intent()?.is_none() {
                return Ok(lock);
            }
            drop(lock);
            self.finish_interrupted()?;
        }
    }

    pub(super) fn finish_intent(&self, commit_lock: &CommitLock, _: &DecisionLock) -> Result<()> {
        let Some(intent) = self.read_intent()? else {
            return Ok(());
        };

        let target = text::code_span(&intent.target);
        let branches = text::pluralize(intent.branches.len(), "item");
        let log = vec![Event::ActionLog {
            text: format!("An interrupted merge of {branches} into {target} was finished"),
        }];
        if self.has_moved(&intent)? {
            return self.record_merged(commit_lock, &intent, log);
        }

        // The checkout may have some of the new files already, so going on is tidier than stopping.
        if !self.branches_are_unchanged(&intent)? {
            return self.ledger().record(vec![Event::MergeEnded]);
        }
        if let Err(error) = self.carry_out(commit_lock, &intent, log)? {
            tracing::warn!("an interrupted merge into {target} was given up: {error}");
        }
        Ok(())
    }

    /// Records what `plan` is about to do. Returns `false` if one of its jobs has changed.
    pub(super) fn record_intent(&self, plan: &Plan) -> Result<bool> {
        if plan.stack.entries().is_empty() {
            return Ok(true);
        }

        let mut ledger = self.ledger();
        let mut locked = ledger.lock()?;
        let mut entries = plan.stack.entries().iter();
        if !entries.all(|entry| entry.candidate.is_current(locked.history())) {
            return Ok(false);
        }

        locked.append(&[Event::Merging(plan.intent())])?;
        drop(locked);
        ledger.sync()?;
        crash::point("landing intended");
        Ok(true)
    }

    /// Moves the target, and records the decisions with `events`. The inner result is `false` if
    /// the target was no longer where the merge began, and an error if git could not move it.
    pub(super) fn carry_out(
        &self,
        commit_lock: &CommitLock,
        intent: &MergeIntent,
        events: Vec<Event>,
    ) -> Result<Result<bool, GitError>> {
        let moved = Merger::new(self.repo, commit_lock).move_target(intent);
        // An error can also come after the move.
        if !matches!(moved, Ok(true)) && !self.has_moved(intent)? {
            self.ledger().record(vec![Event::MergeEnded])?;
            return Ok(moved);
        }

        crash::point("landing moved");
        self.record_merged(commit_lock, intent, events)?;
        Ok(Ok(true))
    }

    fn record_merged(
        &self,
        commit_lock: &CommitLock,
        intent: &MergeIntent,
        later_events: Vec<Event>,
    ) -> Result<()> {
        let merger = Merger::new(self.repo, commit_lock);
        let mut events = Vec::new();
        for branch in &intent.branches {
            merger.delete_merged(&branch.id.name, &branch.id.tip);
            events.push(branch.id.decided(Decision::Merged {
                commit: branch.commit.clone(),
            }));
        }
        crash::point("landing deleted its branches");

        events.extend(later_events);
        // Last, so that a write that is cut short is repeated.
        events.push(Event::MergeEnded);
        self.ledger().record(events)
    }

    fn has_moved(&self, intent: &MergeIntent) -> Result<bool> {
        let tip = self.repo.branch_tip(&intent.target)?;
        // Git fails if it has pruned the commit, which was then never merged.
        Ok(tip.is_some_and(|tip| self.repo.descends_from(&tip, &intent.to).unwrap_or(false)))
    }

    fn branches_are_unchanged(&self, intent: &MergeIntent) -> Result<bool> {
        for branch in &intent.branches {
            if self.repo.branch_tip(&branch.id.name)?.as_ref() != Some(&branch.id.tip) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read_intent(&self) -> Result<Option<MergeIntent>> {
        let mut ledger = self.ledger();
        ledger.catch_up()?;
        Ok(ledger.history().merge_intent().cloned())
    }
}
