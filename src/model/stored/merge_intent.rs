//! A merge into the user's branch, as it is recorded before that branch moves.

use serde::{Deserialize, Serialize};

use super::{BranchId, is_default};

/// All that another process needs to finish a merge, if the one that began it is killed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeIntent {
    /// The branch that moves.
    pub target: String,
    pub from: String,
    pub to: String,
    pub branches: Vec<MergedBranch>,
}

/// One of the branches of a [`MergeIntent`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergedBranch {
    pub id: BranchId,
    /// The commit that adds its work, unless the target had that already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
}
