//! How much of the recent rehearsals still holds.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{History, Job};
use crate::model::stored::{Branch, BranchId, Decision, LeftOutBranch, Rehearsal};

/// How many `Accept all` boxes can still be ticked, in a page that has been open for a while.
const MAX_REHEARSALS_KEPT: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RecentRehearsals {
    /// Those that passed different branches, oldest first, each with its time.
    offered: Vec<(Timestamp, Rehearsal)>,
    /// The branches that passed the latest one, and whose merge was stopped afterwards.
    stopped_since: BTreeSet<String>,
}

/// A rehearsal, without the branches that have since been decided or changed.
#[derive(Clone, Debug)]
pub struct CurrentRehearsal<'a> {
    pub recorded: &'a Rehearsal,
    /// In the order of their merges.
    pub passing: Vec<(&'a Job, &'a Branch)>,
    pub left_out: Vec<&'a LeftOutBranch>,
}

impl CurrentRehearsal<'_> {
    /// Whether all the branches that passed together are still there. If not, the rest have not
    /// been checked without them.
    pub fn is_whole(&self) -> bool {
        self.passing.len() == self.recorded.passing.len()
    }

    pub fn passing_ids(&self) -> Vec<BranchId> {
        let passing = self.passing.iter();
        passing.map(|(job, branch)| job.branch_id(branch)).collect()
    }
}

impl History {
    /// What is left of the latest rehearsal, if any of its branches still waits.
    pub fn current_rehearsal(&self) -> Option<CurrentRehearsal<'_>> {
        self.what_is_left_of(self.rehearsal.as_ref()?)
    }

    /// What is left of the last few rehearsals, oldest first.
    pub fn recent_rehearsals(&self) -> impl Iterator<Item = CurrentRehearsal<'_>> {
        let offered = self.recent_rehearsals.offered.iter();
        offered.filter_map(|(at, recorded)| {
            let mut left = self.what_is_left_of(recorded)?;

            // Its box may have worked while one branch was back with its worker. It must not work
            // again once that branch returns.
            let mut decisions = self.decisions_about(recorded);
            if decisions.any(|decision| matches!(decision, Decision::Merged { .. })) {
                left.passing
                    .retain(|(job, _)| job.follow_ups().iter().all(|one| one.at <= *at));
            }
            Some(left)
        })
    }

    /// Every decision about the branches that passed `rehearsal`, whether or not they still wait.
    pub fn decisions_about<'a>(
        &'a self,
        rehearsal: &'a Rehearsal,
    ) -> impl Iterator<Item = &'a Decision> {
        let passing = rehearsal.passing.iter();
        passing
            .filter_map(|id| self.job_of_branch(id)?.decisions.get(&id.name))
            .flatten()
    }

    /// Whether a merge of `branch` was stopped after it passed the latest rehearsal.
    pub fn is_stopped_since_rehearsal(&self, branch: &Branch) -> bool {
        self.recent_rehearsals.stopped_since.contains(&branch.name)
    }

    pub(super) fn record_rehearsal(&mut self, rehearsal: &Rehearsal, at: Timestamp) {
        self.rehearsal = Some(rehearsal.clone());
        self.recent_rehearsals.stopped_since.clear();
        if rehearsal.passing.is_empty() {
            return;
        }

        let offered = &mut self.recent_rehearsals.offered;
        offered.retain(|(_, earlier)| earlier.passing != rehearsal.passing);
        offered.push((at, rehearsal.clone()));
        if offered.len() > MAX_REHEARSALS_KEPT {
            offered.remove(0);
        }
    }

    pub(super) fn note_decision_since_rehearsal(&mut self, branch: &str, decision: &Decision) {
        let mut passing = self.rehearsal.iter().flat_map(|latest| &latest.passing);
        if matches!(decision, Decision::Stopped { .. }) && passing.any(|id| id.name == branch) {
            self.recent_rehearsals
                .stopped_since
                .insert(branch.to_owned());
        }
    }

    fn what_is_left_of<'a>(&'a self, recorded: &'a Rehearsal) -> Option<CurrentRehearsal<'a>> {
        let passing = recorded.passing.iter();
        let left_out = recorded.left_out.iter();

        let current = CurrentRehearsal {
            recorded,
            passing: passing.filter_map(|id| self.waiting_branch(id)).collect(),
            left_out: left_out
                .filter(|left_out| self.waiting_branch(&left_out.branch).is_some())
                .collect(),
        };
        (!current.passing.is_empty() || !current.left_out.is_empty()).then_some(current)
    }

    /// The branch `id` and its job, if it still waits for the user at that commit.
    pub fn waiting_branch(&self, id: &BranchId) -> Option<(&Job, &Branch)> {
        let job = self.job_of_branch(id)?;
        let mut waiting = job.undecided_branches().into_iter();
        let branch = waiting.find(|branch| branch.name == id.name && branch.tip == id.tip)?;
        Some((job, branch))
    }

    fn job_of_branch(&self, id: &BranchId) -> Option<&Job> {
        let is_its_job = |job: &&Job| job.item.key == id.key && job.number == id.job_number;
        let newest = self.job(&id.key).filter(is_its_job);
        newest.or_else(|| self.jobs().rfind(is_its_job))
    }
}

impl Job {
    /// Names one of its branches, at the commit that the ledger has for it.
    pub fn branch_id(&self, branch: &Branch) -> BranchId {
        BranchId {
            key: self.item.key.clone(),
            job_number: self.number,
            name: branch.name.clone(),
            tip: branch.tip.clone(),
        }
    }

    /// The worker that last worked in one of its worktrees.
    pub fn branch_worker(&self) -> Option<&str> {
        let last = self
            .attempts()
            .filter(|attempt| attempt.start.worktree.is_some() && !attempt.start.builtin_step)
            .max_by_key(|attempt| attempt.started)?;
        Some(&last.start.worker)
    }
}
