//! What the history says of each branch, for a merge that may bring its commits along.

use super::Candidate;
use crate::git::NewCommits;
use crate::model::history::{History, Job};
use crate::model::stored::{Branch, Decision};

/// The branches of all the jobs that are kept in full, oldest first.
#[derive(Clone, Debug)]
pub struct KnownBranches(Vec<KnownBranch>);

#[derive(Clone, Debug)]
pub(super) struct KnownBranch {
    pub candidate: Candidate,
    /// Each tip that an attempt left, since another item may have started from an earlier one.
    pub tips: Vec<String>,
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Standing {
    /// Its job has not finished.
    InProgress,
    Waiting,
    Merged {
        commit: Option<String>,
    },
    /// It was rejected, deleted or superseded.
    Dropped,
    /// The user has taken its work to a branch of their own.
    Moved,
}

impl KnownBranches {
    pub fn of(history: &History) -> Self {
        let mut known = Vec::new();
        for job in history.jobs() {
            let branches = job.branches().into_iter();
            known.extend(branches.map(|branch| KnownBranch::new(job, branch)));
        }
        Self(known)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &KnownBranch> {
        self.0.iter()
    }

    /// The branches of other items whose work is among the `commits` of `candidate`.
    pub(super) fn held_by(&self, candidate: &Candidate, commits: &NewCommits) -> Vec<&KnownBranch> {
        self.iter()
            .filter(|other| other.candidate.id.key != candidate.id.key)
            .filter(|other| other.tips.iter().any(|tip| commits.contains(tip)))
            .collect()
    }
}

impl KnownBranch {
    fn new(job: &Job, branch: &Branch) -> Self {
        let tips = job
            .results()
            .filter_map(|result| result.branch.as_ref())
            .filter(|earlier| earlier.name == branch.name)
            .map(|earlier| earlier.tip.clone());

        let standing = match job.decision(branch) {
            Some(Decision::Merged { commit }) => Standing::Merged {
                commit: commit.clone(),
            },
            Some(Decision::Moved { .. }) => Standing::Moved,
            Some(decision) if decision.drops_work() => Standing::Dropped,
            _ if job.end.is_none() => Standing::InProgress,
            _ => Standing::Waiting,
        };
        Self {
            candidate: Candidate::new(job, branch),
            tips: tips.collect(),
            standing,
        }
    }
}
