//! What has become of the work on an item's branches.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::history::Job;
use crate::model::stored::{Branch, Decision};

/// What has become of a branch. An item with several has the first of these that any of them has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewState {
    /// It waits for the user to accept or reject it.
    Waiting,
    /// It is merged, by fbatch or by hand.
    Accepted,
    /// The user renamed it, or took its work to another branch.
    Moved,
    Rejected,
    /// The user deleted it with git.
    Deleted,
    /// It held partial work, and a later run has completed the item.
    Superseded,
}

impl ReviewState {
    /// `None` if the job has no branch, or has not finished.
    pub fn of(job: &Job) -> Option<Self> {
        job.outcome()?;
        let branches = job.branches().into_iter();
        branches
            .filter_map(|branch| Self::of_branch(job, branch))
            .min()
    }

    /// `None` while the job is still at work on the branch.
    pub fn of_branch(job: &Job, branch: &Branch) -> Option<Self> {
        match job.decision(branch) {
            None | Some(Decision::Stopped { .. }) => job.outcome().map(|_| Self::Waiting),
            Some(Decision::Merged { .. }) => Some(Self::Accepted),
            Some(Decision::Moved { .. }) => Some(Self::Moved),
            Some(Decision::Rejected { .. }) => Some(Self::Rejected),
            Some(Decision::Deleted) => Some(Self::Deleted),
            Some(Decision::Superseded { .. }) => Some(Self::Superseded),
        }
    }
}

impl fmt::Display for ReviewState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Waiting => "to review",
            Self::Accepted => "accepted",
            Self::Moved => "moved",
            Self::Rejected => "rejected",
            Self::Deleted => "deleted",
            Self::Superseded => "superseded",
        })
    }
}
