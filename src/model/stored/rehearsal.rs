//! The result of merging the waiting branches together, away from the user's own.

use serde::{Deserialize, Serialize};

use super::{Decision, Event, Key, is_default};

/// One of a job's branches, at one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchId {
    pub key: Key,
    pub job_number: u32,
    pub name: String,
    pub tip: String,
}

impl BranchId {
    /// The event that records a decision about the branch.
    pub fn decided(&self, decision: Decision) -> Event {
        Event::Decided {
            key: self.key.clone(),
            job_number: self.job_number,
            branch: self.name.clone(),
            decision,
        }
    }
}

/// Which waiting branches can be accepted together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rehearsal {
    /// The branch that they would be merged into.
    pub target: String,
    /// A digest of all that the result depends on. While that stays the same, the rehearsal is not
    /// repeated.
    pub inputs: String,
    /// Those that pass together, in the order of their merges.
    pub passing: Vec<BranchId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_out: Vec<LeftOutBranch>,
    /// The commands that passed on the merged result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<Vec<String>>,
}

/// A branch that is not among those that pass together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOutBranch {
    pub branch: BranchId,
    /// A clause such as "it conflicts with “Add tides” in `list.txt`".
    pub reason: String,
}
