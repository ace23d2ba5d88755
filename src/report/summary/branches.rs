//! How a waiting branch stands, by the survey, the rehearsal and its updates together.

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

    /// Whether `branch` has a conflict that is still to be resolved.
    pub fn has_conflict(&self, job: &Job, branch: &Branch) -> bool {
        self.git_finds_conflict(branch)
            && !self.is_ready(branch)
            && self.usable_resolution(job, branch).is_none()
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

    /// The checkbox that has the worker resolve the conflicts of `branch`. It stays after an
    /// update, since only a rehearsal or a merge can tell whether that still fits.
    pub fn update_checkbox(&self, job: &Job, branch: &Branch) -> Option<Checkbox> {
        let is_offered =
            job.can_be_updated() && self.git_finds_conflict(branch) && !self.is_ready(branch);
        is_offered.then(|| checkboxes::update(job, branch))
    }

    fn git_finds_conflict(&self, branch: &Branch) -> bool {
        self.survey.get(&branch.name).is_some_and(|survey| {
            !survey.conflicts_with_target.is_empty()
                || survey.overlaps.iter().any(|overlap| overlap.conflicts)
        })
    }
}
