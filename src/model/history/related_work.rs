//! How the work on one job's branches relates to that of other jobs.

use serde::{Deserialize, Serialize};

use super::{History, Job};
use crate::model::stored::{Branch, Decision, Resolution, State};

/// A commit with another item's work, which a branch may have started from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub tip: String,
    pub title: String,
    pub is_merged: bool,
    /// It was rejected, deleted or superseded.
    pub is_dropped: bool,
}

/// The result of an update, which an Accept may merge in place of the branch's own files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredUpdate {
    /// The tip of the branch for which it holds.
    pub tip: String,
    pub resolution: Resolution,
    /// All that it depends on is merged.
    pub is_ready: bool,
}

impl History {
    /// Each branch that waits for the user, with its job, oldest first.
    pub fn waiting_branches(&self) -> impl Iterator<Item = (&Job, &Branch)> {
        self.jobs().flat_map(|job| {
            let branches = job.undecided_branches().into_iter();
            branches.map(move |branch| (job, branch))
        })
    }

    /// The newest job that has a branch called `name`.
    pub fn owner_of_branch(&self, name: &str) -> Option<&Job> {
        self.jobs().rfind(|job| job.branch_names().contains(&name))
    }

    /// The work that `job` may have started from. Only git can tell which of it it did.
    pub fn possible_dependencies(&self, job: &Job) -> Vec<Dependency> {
        if job.item.options.after.is_empty() {
            return Vec::new();
        }
        let last_start = job.attempts().map(|attempt| attempt.started).max();

        let mut dependencies = Vec::new();
        for other in self.jobs().filter(|other| other.item.key != job.item.key) {
            let ends = other.attempts().filter_map(|attempt| attempt.end.as_ref());
            let earlier = ends.filter(|end| Some(end.at) <= last_start);
            for branch in earlier.filter_map(|end| end.result.branch.as_ref()) {
                dependencies.push(Dependency {
                    tip: branch.tip.clone(),
                    title: other.item.title.clone(),
                    is_merged: matches!(other.decision(branch), Some(Decision::Merged { .. })),
                    is_dropped: other.decision(branch).is_some_and(Decision::drops_work),
                });
            }
        }
        dependencies
    }

    /// What an update made of `branch`, unless work that it depends on has been dropped.
    pub fn stored_update(&self, job: &Job, branch: &Branch) -> Option<StoredUpdate> {
        let (tip, resolution) = job.latest_resolution(&branch.name)?;
        let decision = |name: &String| {
            let mut jobs = self.jobs().rev();
            jobs.find_map(|job| job.decisions.get(name)?.last())
        };
        let decisions: Vec<_> = resolution.depends_on.iter().map(decision).collect();
        if decisions.iter().flatten().any(|one| one.drops_work()) {
            return None;
        }

        let is_merged = |one: &Option<&Decision>| matches!(one, Some(Decision::Merged { .. }));
        Some(StoredUpdate {
            tip: tip.to_owned(),
            is_ready: decisions.iter().all(is_merged),
            resolution,
        })
    }

    /// Whether `job` left partial work, and a later job has done the whole item on a branch that is
    /// still wanted.
    pub fn is_superseded(&self, job: &Job) -> bool {
        if self.is_newest(job) || job.archived_state() == Some(State::Completed) {
            return false;
        }

        let replaces_it = |later: &Job| {
            let is_wanted = |branch| !later.decision(branch).is_some_and(Decision::drops_work);
            later.archived_state() == Some(State::Completed)
                // With `each`, a retry leaves out the files that are done on the earlier branch.
                && later.inherited_files.is_empty()
                && later.branches().into_iter().any(is_wanted)
        };
        self.jobs()
            .filter(|later| later.item.key == job.item.key && later.number > job.number)
            .any(replaces_it)
    }
}

impl Job {
    /// The branches that hold its work, and those that it is working on.
    pub fn branch_names(&self) -> Vec<&str> {
        let saved = self.branches().into_iter().map(|branch| &branch.name);
        let mut names: Vec<&str> = saved.map(String::as_str).collect();

        for (task, attempt) in self.running() {
            // An update works on a temporary branch.
            let is_update = self
                .follow_up_of(task)
                .is_some_and(|one| one.update().is_some());
            if let Some(name) = attempt.start.worktree.as_deref()
                && !is_update
                && !names.contains(&name)
            {
                names.push(name);
            }
        }
        names
    }

    /// The tips of `branch` before and after the job's latest revision. `None` if that was not about
    /// it, or has not ended.
    pub fn last_revision_tips(&self, branch: &Branch) -> Option<(&str, &str)> {
        let revision = self.last_revision()?;
        let attempts = self.tasks.get(&revision.task)?.attempts.iter();
        let after = attempts
            .filter_map(|attempt| attempt.result()?.branch.as_ref())
            .rfind(|after| after.name == branch.name)?;

        let before = revision.follow_up.branch.as_ref();
        match before.filter(|before| before.name == branch.name) {
            Some(before) => Some((&before.tip, &after.tip)),
            None => Some((&after.base, &after.tip)),
        }
    }
}
