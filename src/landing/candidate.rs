//! A branch that may be merged.

use super::message;
use crate::base::error::Result;
use crate::git::{Repo, Worktrees};
use crate::model::history::Job;
use crate::model::stored::{Branch, BranchId, Resolution};

/// A branch, with all that a merge needs to know of its job.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its `tip` is the commit to merge.
    pub id: BranchId,
    pub title: String,
    /// The branch as its last attempt left it.
    pub branch: Branch,
    pub resolution: Option<Resolution>,
    /// The newest resolution, with the tip that it was made for.
    latest_resolution: Option<(String, Resolution)>,
    pub(super) message: String,
}

impl Candidate {
    pub fn new(job: &Job, branch: &Branch) -> Self {
        Self {
            id: BranchId {
                key: job.item.key.clone(),
                job_number: job.number,
                name: branch.name.clone(),
                tip: branch.tip.clone(),
            },
            title: job.item.title.clone(),
            branch: branch.clone(),
            resolution: job.resolution(branch),
            latest_resolution: job
                .latest_resolution(&branch.name)
                .map(|(tip, resolution)| (tip.to_owned(), resolution)),
            message: message::of_branch(job, branch),
        }
    }

    /// The branch with any commits that the user has added. `None` if it is gone.
    pub fn at_current_tip(&self, repo: &Repo) -> Result<Option<Self>> {
        let tip = Worktrees::new(repo).read_tip(&self.branch)?;
        Ok(tip.map(|tip| self.at(tip)))
    }

    pub(super) fn at(&self, tip: String) -> Self {
        let mut candidate = self.clone();
        if tip != self.id.tip {
            let latest = self.latest_resolution.clone();
            candidate.resolution = latest
                .filter(|(made_for, _)| *made_for == tip)
                .map(|(_, resolution)| resolution);
            candidate.id.tip = tip;
        }
        candidate
    }
}
