//! Rejected branches, which are kept under hidden refs for a while in case the user wants them.

use std::fs;

use jiff::Timestamp;

use super::error::{GitError, Result};
use super::identity::{CommitRole, Identity};
use super::refs::{RefUpdate, branch_ref};
use super::repo::Repo;
use super::worktree::{Registry, Worktrees};
use crate::model::stored::Branch;

/// A rejected branch is kept as `<REF_PREFIX><Unix time>/<branch>`.
const REF_PREFIX: &str = "refs/fbatch/rejected/";

/// The rejected branches of a repository.
pub struct RejectedBranches<'a> {
    repo: &'a Repo,
}

impl<'a> RejectedBranches<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// Deletes an item's branch, and returns the hidden ref that keeps its commits. It is safe to
    /// repeat.
    pub fn reject(&self, branch: &Branch) -> Result<String> {
        let worktrees = Worktrees::new(self.repo);
        let Some(tip) = worktrees.close_and_read_tip(branch)? else {
            return self.reject_deleted(branch);
        };

        let checkout = Registry::new(self.repo).find_checkout_on(&branch_ref(&branch.name)?)?;
        if let Some(checkout) = checkout {
            return Err(GitError::BranchCheckedOut {
                branch: branch.name.clone(),
                checkout: checkout.top_dir,
            });
        }

        let ref_name = match self.find_earlier(&branch.name, &tip)? {
            Some(earlier) if earlier.tip == tip => earlier.ref_name,
            _ => self.create_ref(&branch.name, &tip)?,
        };
        worktrees.delete_branch(&branch.name, Some(&tip))?;
        Ok(ref_name)
    }

    /// The hidden ref that keeps `branch` at its tip, if there is one.
    pub fn kept_as(&self, branch: &Branch) -> Result<Option<String>> {
        let earlier = self.find_earlier(&branch.name, &branch.tip)?;
        let at_tip = earlier.filter(|earlier| earlier.tip == branch.tip);
        Ok(at_tip.map(|earlier| earlier.ref_name))
    }

    /// Deletes the refs of the branches that were rejected before `cutoff`.
    pub fn prune(&self, cutoff: Timestamp) -> Result<()> {
        for rejected in self.list()? {
            if rejected.unix_time >= cutoff.as_second() {
                continue;
            }
            self.repo.refs().update(&RefUpdate {
                name: &rejected.ref_name,
                old: Some(&rejected.tip),
                new: None,
                committer: &Identity::from_git(self.repo, CommitRole::Committer),
                message: "prune",
            })?;
            self.remove_empty_dirs_above(&rejected.ref_name);
        }
        Ok(())
    }

    /// Rejects a branch that an earlier call, or the user, has deleted already.
    fn reject_deleted(&self, branch: &Branch) -> Result<String> {
        match self.find_earlier(&branch.name, &branch.tip)? {
            Some(earlier) => Ok(earlier.ref_name),
            None => self.create_ref(&branch.name, &branch.tip),
        }
    }

    /// The latest rejection of `branch`, preferring one at `tip`.
    fn find_earlier(&self, branch: &str, tip: &str) -> Result<Option<RejectedRef>> {
        let same_name = self
            .list()?
            .into_iter()
            .filter(|rejected| rejected.branch == branch);
        Ok(same_name.max_by_key(|rejected| (rejected.tip == tip, rejected.unix_time)))
    }

    fn create_ref(&self, branch: &str, tip: &str) -> Result<String> {
        if !self.repo.objects().has_commit(tip)? {
            return Err(GitError::BranchGone(branch.to_owned()));
        }

        let ref_name = self.unused_ref_name(branch)?;
        self.repo.refs().update(&RefUpdate {
            name: &ref_name,
            old: None,
            new: Some(tip),
            committer: &Identity::from_git(self.repo, CommitRole::Committer),
            message: "reject",
        })?;
        Ok(ref_name)
    }

    fn unused_ref_name(&self, branch: &str) -> Result<String> {
        let mut unix_time = Timestamp::now().as_second();
        loop {
            let name = format!("{REF_PREFIX}{unix_time}/{branch}");
            if self.repo.refs().read(&name)?.is_none() {
                return Ok(name);
            }
            unix_time += 1;
        }
    }

    fn list(&self) -> Result<Vec<RejectedRef>> {
        let listing = self
            .repo
            .git([
                "for-each-ref",
                "--format=%(objectname) %(refname)",
                REF_PREFIX,
            ])
            .run_text()?;
        Ok(listing.lines().filter_map(RejectedRef::parse).collect())
    }

    fn remove_empty_dirs_above(&self, ref_name: &str) {
        let root = self.repo.common_dir.join(REF_PREFIX);
        let path = self.repo.common_dir.join(ref_name);
        for dir in path.ancestors().skip(1).take_while(|dir| *dir != root) {
            // This fails at the first directory that holds another ref.
            if fs::remove_dir(dir).is_err() {
                break;
            }
        }
    }
}

struct RejectedRef {
    ref_name: String,
    tip: String,
    /// When the branch was rejected.
    unix_time: i64,
    branch: String,
}

impl RejectedRef {
    /// Parses `<commit id> <ref name>`.
    fn parse(line: &str) -> Option<Self> {
        let (tip, ref_name) = line.split_once(' ')?;
        let (unix_time, branch) = ref_name.strip_prefix(REF_PREFIX)?.split_once('/')?;
        Some(Self {
            ref_name: ref_name.to_owned(),
            tip: tip.to_owned(),
            unix_time: unix_time.parse().ok()?,
            branch: branch.to_owned(),
        })
    }
}
