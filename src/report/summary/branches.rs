//! How a waiting branch stands, by the survey, the rehearsal and its updates together.

use std::collections::BTreeSet;

use super::Summary;
use crate::model::history::Job;
use crate::model::stored::{Branch, Decision, Resolution};
use crate::report::checkboxes::{self, Checkbox};

impl Summary<'_> {
    /// Whether `Accept all` covers `branch`.
    pub fn is_ready(&self, branch: &Branch) -> bool {
        let mut passing = self.rehearsal.iter().flat_map(|one| &one.passing);
        passing.any(|(_, other)| other.name == branch.name)
    }

    /// Whether the rehearsal has a reason against `branch`.
    pub fn is_left_out(&self, branch: &Branch) -> bool {
        let mut left_out = self.rehearsal.iter().flat_map(|one| &one.left_out);
        left_out.any(|other| other.branch.name == branch.name)
    }

    /// Whether `branch` builds on work that was rejected, so that it cannot be merged.
    pub fn holds_rejected_work(&self, branch: &Branch) -> bool {
        let survey = self.survey.get(&branch.name);
        survey.is_some_and(|survey| survey.builds_on_rejected.is_some())
    }

    /// Why the last merge of `branch` was stopped, unless it has been fitted or has passed a
    /// rehearsal since.
    pub fn stopped_merge<'j>(&self, job: &'j Job, branch: &Branch) -> Option<&'j str> {
        let history = self.view.context.history;
        let has_passed_since = self.is_ready(branch) && !history.is_stopped_since_rehearsal(branch);
        job.stopped_merge(branch).filter(|_| !has_passed_since)
    }

    /// Whether `branch` has a conflict that is still to be resolved.
    pub fn has_conflict(&self, job: &Job, branch: &Branch) -> bool {
        !self.is_ready(branch)
            && !self.holds_rejected_work(branch)
            && self.usable_resolution(job, branch).is_none()
            && (self.conflicts_with_target(branch) || !self.conflicting(job, branch).is_empty())
    }

    /// The names of the waiting branches that conflict with `branch`, where no update has fitted
    /// either to the other.
    pub fn conflicting(&self, job: &Job, branch: &Branch) -> BTreeSet<&String> {
        let survey = self.survey.get(&branch.name);
        let overlaps = survey.iter().flat_map(|survey| &survey.overlaps);
        let mut names: BTreeSet<_> = overlaps.flat_map(|one| one.conflicts.keys()).collect();
        if names.is_empty() {
            return names;
        }

        if let Some(own) = self.usable_resolution(job, branch) {
            names.retain(|name| !own.depends_on.contains(name));
        }
        for (other_job, other) in self.view.context.history.waiting_branches() {
            if names.contains(&other.name)
                && let Some(resolution) = self.usable_resolution(other_job, other)
                && resolution.depends_on.contains(&branch.name)
            {
                names.remove(&other.name);
            }
        }
        names
    }

    /// What an update made of `branch`, unless that is known to be of no use now.
    pub fn usable_resolution(&self, job: &Job, branch: &Branch) -> Option<Resolution> {
        let resolution = job.resolution(branch)?;
        if self.is_ready(branch) {
            return Some(resolution);
        }

        let is_dropped = |name: &String| {
            let mut jobs = self.view.context.history.jobs().rev();
            let decision = jobs.find_map(|job| job.decisions.get(name)?.last());
            decision.is_some_and(Decision::drops_work)
        };
        let is_usable = !self.is_left_out(branch) && !resolution.depends_on.iter().any(is_dropped);
        is_usable.then_some(resolution)
    }

    /// The checkbox that has the worker resolve the conflicts of `branch`, or repair the check that
    /// stopped its Accept. After an update it is there only if that is known not to be enough.
    pub fn update_checkbox(&self, job: &Job, branch: &Branch) -> Option<Checkbox> {
        if !job.can_be_updated() || self.is_ready(branch) || self.holds_rejected_work(branch) {
            return None;
        }

        // The survey leaves an update out of account until the work that it was fitted to is merged.
        let history = self.view.context.history;
        let may_be_resolved = self.usable_resolution(job, branch).is_some()
            && history
                .stored_update(job, branch)
                .is_none_or(|update| !update.is_ready)
            && self.stopped_merge(job, branch).is_none();

        let is_offered = (self.conflicts_with_target(branch) && !may_be_resolved)
            || !self.conflicting(job, branch).is_empty()
            || (job.check_to_repair(branch).is_some() && !may_be_resolved);
        (is_offered && history.is_newest(job)).then(|| checkboxes::update(job, branch))
    }

    fn conflicts_with_target(&self, branch: &Branch) -> bool {
        let survey = self.survey.get(&branch.name);
        survey.is_some_and(|survey| !survey.conflicts_with_target.is_empty())
    }
}
