//! What can be revised, and on which branch.

use super::{History, Job};
use crate::model::layout::BRANCH_PREFIX;
use crate::model::stored::{Branch, Decision, State};

impl Job {
    /// Whether a worker has been called for it that takes notes. A `shell` worker runs only the
    /// item's own commands.
    pub fn takes_notes(&self) -> bool {
        let mut calls = self
            .attempts()
            .filter(|attempt| !attempt.start.builtin_step);
        self.last_revision().is_some()
            || calls.any(|call| !call.start.kind.capabilities().runs_item_text())
    }

    /// Whether a revision needs a note. Without one, it goes on with work that did not complete.
    pub fn needs_note(&self) -> bool {
        let rounds = self.rounds();
        rounds
            .last()
            .is_none_or(|last| last.outcome.state == State::Completed)
    }

    /// The branches that a revision can go on with.
    pub fn revisable_branches(&self) -> Vec<&Branch> {
        let mut branches = self.branches();
        branches.retain(|branch| {
            matches!(self.decision(branch), None | Some(Decision::Stopped { .. }))
        });
        branches
    }
}

impl History {
    /// Whether the user may ask for a revision of `job`. It begins once the job
    /// [can be reopened](Self::can_reopen).
    pub fn can_revise(&self, job: &Job) -> bool {
        let has_finished = self.can_retry(&job.item.key) || job.running_update().is_some();
        self.is_newest(job) && has_finished && job.takes_notes()
    }

    /// The branch for a revision of `job` that has none to go on with.
    ///
    /// Decisions are recorded by name, so a name is used again only if there has been none. Work
    /// that was cut off may then be on that branch, although no result says so.
    pub fn branch_for_revision(&self, job: &Job, branch_exists: impl Fn(&str) -> bool) -> String {
        let first_name = job.setup.as_ref().and_then(|setup| setup.branch.as_deref());
        let last_name = job
            .last_revision()
            .map_or(first_name, |last| last.branch_name());
        let is_kept_in_full = self.job(&job.item.key).is_some();
        if let Some(name) = last_name
            && is_kept_in_full
            && !job.decisions.contains_key(name)
        {
            return name.to_owned();
        }

        let stem = first_name.map_or_else(
            || format!("{BRANCH_PREFIX}{}", job.item.slug()),
            str::to_owned,
        );
        let plain = format!("{stem}-revision-{}", job.rounds().len());
        let mut name = plain.clone();
        let mut number = 1;
        while self.reserves_branch(&name) || branch_exists(&name) {
            number += 1;
            name = format!("{plain}-{number}");
        }
        name
    }
}
