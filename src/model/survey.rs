//! What git says of the branches that wait for the user.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// By the name of the branch. One that git could not examine is missing.
pub type Survey = BTreeMap<String, BranchSurvey>;

/// One waiting branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BranchSurvey {
    /// All that Accept would merge, with the work that it builds on.
    pub files: Vec<ChangedFile>,
    /// The files and the patch are those of an update's result, and not of the branch as it is.
    pub shows_update: bool,
    /// What its latest revision changed, if it has had one.
    pub last_revision: Option<Vec<ChangedFile>>,
    /// The file that holds the patch, from the project root. It is not committed.
    pub patch: Option<String>,
    /// The titles of the items whose work Accept would merge too.
    pub builds_on: Vec<String>,
    /// The title of one of those whose work was rejected. Accept then refuses the branch.
    pub builds_on_rejected: Option<String>,
    /// The files in which it conflicts with its target.
    pub conflicts_with_target: Vec<String>,
    /// The files that other waiting branches change too.
    pub overlaps: Vec<Overlap>,
    /// The user has changed it, so the job's evidence is about other files.
    pub has_new_commits: bool,
}

/// A file that differs between two commits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    /// From the top of the repository.
    pub path: String,
    /// Its earlier name, if it was renamed.
    pub old_path: Option<String>,
    pub insertions: usize,
    pub deletions: usize,
    /// It has no lines to count.
    pub binary: bool,
}

impl ChangedFile {
    /// Its name, and its earlier one.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        [&self.path]
            .into_iter()
            .chain(&self.old_path)
            .map(String::as_str)
    }
}

/// A file that several waiting branches change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    pub path: String,
    /// The titles of the other items that change it.
    pub others: Vec<String>,
    /// The titles of those whose change git cannot merge with this one, by their branches' names.
    pub conflicts: BTreeMap<String, String>,
}
