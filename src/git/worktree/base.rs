//! Chooses the commit that an item's branch starts from.

use crate::git::error::{GitError, Result};
use crate::git::objects::{Signing, TreeMerge};
use crate::git::repo::Repo;
use crate::model::stored::DependencyConflict;

/// Where a branch at `tip` left `head`, or `tip` itself if they have nothing in common.
pub(super) fn fork_point(repo: &Repo, head: &str, tip: &str) -> Result<String> {
    let merge_base = repo.git(["merge-base", head, tip]).query()?;
    Ok(merge_base.unwrap_or_else(|| tip.to_owned()))
}

/// A commit that holds `head` and each of `dependencies`, merged if necessary.
pub(super) fn with_dependencies(
    repo: &Repo,
    head: &str,
    dependencies: &[String],
) -> Result<String> {
    let mut base = head.to_owned();
    for dependency in dependencies {
        if !repo.objects().has_commit(dependency)? {
            return Err(GitError::DependencyGone(dependency.clone()));
        }

        if repo.descends_from(dependency, &base)? {
            base.clone_from(dependency);
        } else if !repo.descends_from(&base, dependency)? {
            base = merge(repo, &base, dependency, "Merge the work of an earlier item")?;
        }
    }
    Ok(base)
}

/// Merges two commits, and returns the merge.
pub(super) fn merge(repo: &Repo, base: &str, dependency: &str, message: &str) -> Result<String> {
    let objects = repo.objects();
    match objects.merge(base, dependency)? {
        TreeMerge::Clean { tree } => {
            objects.create_commit(&tree, &[base, dependency], message, Signing::BestEffort)
        }
        TreeMerge::Conflicts(paths) => {
            let conflict = DependencyConflict {
                onto: base.to_owned(),
                tip: dependency.to_owned(),
                files: paths.iter().map(ToString::to_string).collect(),
            };
            Err(GitError::DependenciesConflict(Box::new(conflict)))
        }
    }
}
