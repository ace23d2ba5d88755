//! A branch that may be merged, the request to merge it, and what came of that.

use super::message;
use crate::base::error::Result;
use crate::git::{Repo, Worktrees};
use crate::model::history::{History, Job};
use crate::model::stored::{Branch, BranchId, Decision, Resolution};
use crate::schedule::rehearsal;

/// A branch, with all that a merge needs to know of its job.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its `tip` is the commit to merge.
    pub id: BranchId,
    /// What the command line calls its item.
    pub item_id: String,
    pub title: String,
    /// The branch as its last attempt left it.
    pub branch: Branch,
    pub resolution: Option<Resolution>,
    /// The newest resolution, with the tip that it was made for.
    latest_resolution: Option<(String, Resolution)>,
    pub(super) message: String,
    /// Why it is merged only if the user names it.
    pub(super) reason_to_exclude: Option<&'static str>,
    version: Version,
    /// Whether its worker could resolve a conflict.
    pub can_be_updated: bool,
}

/// How much has happened to a branch. Any decision counts, even one that left it waiting.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Version {
    decisions: usize,
    follow_ups: usize,
}

/// How the merge of a branch was asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The user named it, so the work that it builds on comes with it.
    Chosen,
    /// It is one of many that the user accepted at once, and brings no other with it.
    AmongAll,
    /// Nobody has looked at it, so it must have the files that its evidence is about.
    Automatic,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub candidate: Candidate,
    pub mode: Mode,
}

/// What came of a [`Request`].
#[derive(Clone, Debug)]
pub struct Outcome {
    pub request: Request,
    pub decision: Decision,
    /// The titles of the other items whose work came with it.
    pub merged_along: Vec<String>,
}

impl Request {
    pub(super) fn stopped(&self, reason: String) -> Outcome {
        Outcome {
            request: self.clone(),
            decision: Decision::Stopped {
                reason,
                failed_check: None,
            },
            merged_along: Vec::new(),
        }
    }
}

impl Version {
    fn of(job: &Job, branch: &str) -> Self {
        Self {
            decisions: job.decisions.get(branch).map_or(0, Vec::len),
            follow_ups: job.follow_ups().len(),
        }
    }
}

impl Candidate {
    pub fn new(job: &Job, branch: &Branch) -> Self {
        Self {
            id: job.branch_id(branch),
            item_id: job.item.id().to_owned(),
            title: job.item.title.clone(),
            branch: branch.clone(),
            resolution: job.resolution(branch),
            latest_resolution: job
                .latest_resolution(&branch.name)
                .map(|(tip, resolution)| (tip.to_owned(), resolution)),
            message: message::of_branch(job, branch),
            reason_to_exclude: rehearsal::reason_to_exclude(job),
            version: Version::of(job, &branch.name),
            can_be_updated: job.can_be_updated(),
        }
    }

    /// Its job, if that is still kept in full.
    pub fn job<'a>(&self, history: &'a History) -> Option<&'a Job> {
        let mut jobs = history.jobs();
        jobs.rfind(|job| job.item.key == self.id.key && job.number == self.id.job_number)
    }

    /// Whether nobody has decided or reopened it since this was made.
    pub fn is_current(&self, history: &History) -> bool {
        self.job(history)
            .is_some_and(|job| Version::of(job, &self.id.name) == self.version)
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
