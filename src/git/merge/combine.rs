//! Merges one of a job's branches into another, with no check. It is safe to repeat.

use super::{delete_merged, move_branch};
use crate::git::error::{GitError, Result};
use crate::git::objects::{Signing, TreeMerge};
use crate::git::path::list_paths;
use crate::git::repo::Repo;
use crate::git::worktree::Worktrees;
use crate::model::stored::Branch;

/// How a merge ended.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeOutcome {
    Done {
        commit: String,
    },
    AlreadyMerged,
    /// The branch is kept. The message says why, and what the user can do about it.
    Stopped(String),
}

/// Merges `branch` into `target` and deletes it, unless it has changed since it was recorded.
pub(in crate::git) fn merge_branch(
    repo: &Repo,
    branch: &Branch,
    target: &str,
    message: &str,
) -> Result<MergeOutcome> {
    let name = &branch.name;
    let target_tip = repo
        .branch_tip(target)?
        .ok_or_else(|| GitError::BranchGone(target.to_owned()))?;
    let Some(tip) = Worktrees::new(repo).close_and_read_tip(branch)? else {
        if repo.objects().has_commit(&branch.tip)?
            && repo.descends_from(&target_tip, &branch.tip)?
        {
            return Ok(MergeOutcome::AlreadyMerged);
        }
        return Ok(MergeOutcome::Stopped(format!("the branch {name} is gone")));
    };

    if repo.descends_from(&target_tip, &tip)? {
        delete_merged(repo, name, &tip);
        return Ok(MergeOutcome::AlreadyMerged);
    }
    if repo.has_changed(branch, &tip)? {
        return Ok(MergeOutcome::Stopped(format!(
            "{name} has changed since its work was examined; look at it, then accept it"
        )));
    }

    let objects = repo.objects();
    let tree = match objects.merge(&target_tip, &tip)? {
        TreeMerge::Clean { tree } => tree,
        TreeMerge::Conflicts(paths) => {
            let paths = list_paths(&paths);
            return Ok(MergeOutcome::Stopped(format!(
                "{name} conflicts with {target} in {paths}; merge it by hand"
            )));
        }
    };
    let commit =
        objects.create_commit(&tree, &[&target_tip, &tip], message, Signing::AsConfigured)?;

    if !move_branch(
        repo,
        target,
        (&target_tip, &commit),
        &format!("merge {name}"),
    )? {
        return Err(GitError::RefChanged(target.to_owned()));
    }
    delete_merged(repo, name, &tip);
    Ok(MergeOutcome::Done { commit })
}
