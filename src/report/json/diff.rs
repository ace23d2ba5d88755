//! The change on an item's branch, for `diff --json`.

use schemars::JsonSchema;
use serde::Serialize;

use super::review::ReviewState;
use crate::model::survey::ChangedFile;

/// What Accept would merge, what a decided branch changed, or a running item's work so far.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Diff {
    pub id: String,
    pub title: String,
    pub branch: String,
    /// The branch that Accept merges it into.
    pub target: Option<String>,
    /// Null while the item is being worked on.
    pub review: Option<ReviewState>,
    /// The ids of the two commits that are compared, as `git diff` takes them.
    pub from: String,
    pub to: String,
    /// The titles of the other items whose work is included.
    pub builds_on: Vec<String>,
    /// The files in which it conflicts with its target.
    pub conflicts: Vec<String>,
    pub files: Vec<ChangedFile>,
    /// Its secrets are masked.
    pub patch: String,
    /// The patch was too long, and lacks its end. `files` is whole.
    pub truncated: bool,
}
