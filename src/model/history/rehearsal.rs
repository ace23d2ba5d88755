//! How much of the latest rehearsal still holds.

use super::{History, Job};
use crate::model::stored::{Branch, BranchId, LeftOutBranch, Rehearsal};

/// The latest rehearsal, without the branches that have since been decided or changed.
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
        let recorded = self.rehearsal.as_ref()?;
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
        let is_its_job = |job: &&Job| job.item.key == id.key && job.number == id.job_number;
        let newest = self.job(&id.key).filter(is_its_job);
        let job = newest.or_else(|| self.jobs().rfind(is_its_job))?;

        let mut waiting = job.undecided_branches().into_iter();
        let branch = waiting.find(|branch| branch.name == id.name && branch.tip == id.tip)?;
        Some((job, branch))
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
