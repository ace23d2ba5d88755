//! What fbatch remembers about an item's branch and worktree between attempts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::check::BeforeCheck;
use super::rescue::Keeping;
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::base::text;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::objects::FileVersion;
use crate::git::path::RepoPath;
use crate::git::refs::branch_ref;
use crate::git::repo::Repo;
use crate::model::stored::{Branch, is_default};

const JUST_SAVED: SignedDuration = SignedDuration::from_secs(2);

/// The record of one branch, stored as JSON in `.git/fbatch/branches/`. Other versions of fbatch
/// read it, so its format is frozen. Only a [`LockedWorktree`](super::LockedWorktree) writes it.
///
/// Files are named relative to the top of the checkout.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::git) struct WorktreeRecord {
    /// HEAD when the branch was made.
    pub start: String,
    /// `start` with the work of the items that this one comes after.
    pub base: String,
    /// The base before an update or a revision moved the branch. The ledger may know only this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_base: Option<String>,
    /// The branch that was checked out then, and that this one is to be merged into.
    pub target: Option<String>,
    /// Where the branch was when fbatch last committed to it.
    pub tip: String,
    /// The top of the worktree.
    pub path: PathBuf,
    /// Whether the checkout must be at `path`, and so is not one of the reusable ones.
    #[serde(skip_serializing_if = "is_default")]
    pub is_path_fixed: bool,
    /// Whether the checkout has been made in full, and its removal has not begun.
    #[serde(rename = "whole")]
    pub is_complete: bool,
    /// Whether the worker's `setup` command has run in the checkout.
    #[serde(rename = "set_up")]
    pub is_set_up: bool,
    /// Files as fbatch or `setup` left them. While unchanged, they are not the worker's.
    #[serde(rename = "given")]
    pub copied_in: BTreeMap<String, Option<FileVersion>>,
    /// Inputs that differ from `base`, as they were copied in. That difference is the user's.
    #[serde(rename = "lent")]
    pub uncommitted_inputs: BTreeMap<String, FileVersion>,
    /// Files and directories that are never committed.
    pub private: BTreeSet<String>,
    /// What is known of the work that the branch cannot hold.
    #[serde(skip_serializing_if = "Keeping::is_unused")]
    pub keeping: Keeping,
    /// When an attempt ended with its work done and saved. `None` once the worktree is opened again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done_at: Option<Timestamp>,
    /// While a process holds the lock on this file, the user works in the checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takeover_lock: Option<PathBuf>,
    /// Whether the user has ever had it open in a takeover, so that `tip` may hold their work.
    #[serde(skip_serializing_if = "is_default")]
    pub was_taken_over: bool,
    /// Present from the start of a check until what it did has been undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_check: Option<BeforeCheck>,
}

impl WorktreeRecord {
    pub fn read(repo: &Repo, branch: &str) -> Result<Option<Self>> {
        let path = Self::file_path(repo, branch);
        let Some(json) = fs::read(&path).if_found().context("read", &path)? else {
            return Ok(None);
        };
        Ok(serde_json::from_slice(&json).context("read", &path)?)
    }

    /// Deletes the record of a branch that is gone. A failure is only a warning, since the next
    /// branch of that name replaces the record.
    pub(super) fn delete(repo: &Repo, branch: &str) {
        dir::remove_file(&Self::file_path(repo, branch)).log_err();
    }

    /// Whether it is the record of `branch`, and not of a later one with the same name.
    pub(super) fn is_of(&self, branch: &Branch) -> bool {
        self.base == branch.base || self.former_base.as_ref() == Some(&branch.base)
    }

    /// Whether the work was saved so recently that nobody can have added to it by hand.
    pub(super) fn was_just_saved(&self) -> bool {
        self.done_at
            .is_some_and(|done_at| Timestamp::now().duration_since(done_at).abs() < JUST_SAVED)
    }

    pub(super) fn file_path(repo: &Repo, branch: &str) -> PathBuf {
        repo.fbatch_dir()
            .join("branches")
            .join(format!("{}.json", text::digest(&[branch])))
    }

    pub(super) fn is_private(&self, path: &RepoPath) -> bool {
        path.as_path()
            .ancestors()
            .any(|ancestor| self.private.contains(&*ancestor.to_string_lossy()))
    }

    /// Describes the work on `branch`. Returns `None` if it is gone, or the same as its base.
    pub fn describe_branch(self, repo: &Repo, branch: &str) -> Result<Option<Branch>> {
        let Some(tip) = repo.refs().read(&branch_ref(branch)?)? else {
            return Ok(None);
        };
        let stat = repo.objects().diff_stat(&self.base, &tip)?;
        if stat.files == 0 {
            return Ok(None);
        }

        Ok(Some(Branch {
            name: branch.to_owned(),
            target: self.target,
            base: self.base,
            tip,
            files: stat.files,
            insertions: stat.insertions,
            deletions: stat.deletions,
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stored_format_is_unchanged() {
        let stored = json!({
            "start": "1111",
            "base": "2222",
            "target": "main",
            "tip": "3333",
            "path": "/project/.fbatch/worktrees/one",
            "whole": true,
            "set_up": true,
            "given": {"built": "100644 4444", "removed": null},
            "lent": {"design.md": "100644 5555"},
            "private": [".env"],
        });

        let record: WorktreeRecord = serde_json::from_value(stored.clone()).unwrap();

        assert_eq!(serde_json::to_value(&record).unwrap(), stored);
    }
}
