//! What an attempt does besides the usual stages, if its worker is to finish a merge.

use super::context::AttemptContext;
use super::result::Abort;
use super::save::{SaveError, Saved};
use crate::git::{GitError, Worktrees};
use crate::model::assignment::{MergeRequest, WorkDir, WorkerRequest};
use crate::model::stored::{AttemptResult, Branch, Evidence, Verdict};
use crate::worker::verdict;

/// The result of an attempt that cannot begin, because the work that its item comes after
/// conflicts. If the worker may resolve that, the attempt does not count, and an update follows.
pub fn conflicting_dependencies(
    context: &AttemptContext,
    request: &WorkerRequest,
) -> Option<AttemptResult> {
    let WorkDir::Worktree { branch, after, .. } = &context.assignment.work_dir else {
        return None;
    };
    if after.is_empty() {
        return None;
    }

    // Opening the worktree meets any other error again, and reports it.
    let repo = context.open_repo().ok()?;
    let error = Worktrees::new(&repo).try_base(branch, after).err()?;
    let GitError::DependenciesConflict(conflict) = &error else {
        return None;
    };

    let verdict = if request.may_merge_dependencies {
        Verdict::Stopped
    } else {
        verdict::fatal(error.to_string())
    };
    Some(AttemptResult {
        dependency_conflict: Some(conflict.clone()),
        ..verdict.into()
    })
}

/// Throws away what earlier attempts did, if this one is to start afresh.
pub fn prepare(context: &AttemptContext, merge: &MergeRequest) -> Result<(), Abort> {
    if merge.starts_afresh
        && let WorkDir::Worktree { branch, .. } = &context.assignment.work_dir
    {
        Worktrees::new(&context.open_repo()?).close(branch)?;
    }
    Ok(())
}

/// Fails unless the merge is finished on `branch`, and otherwise returns the warnings about it.
pub fn examine(
    context: &AttemptContext,
    merge: &MergeRequest,
    branch: Option<&Branch>,
) -> Result<Vec<Evidence>, Abort> {
    let result = branch.map_or(&merge.onto, |branch| &branch.tip);
    let findings = context
        .open_repo()
        .and_then(|repo| Ok(Worktrees::new(&repo).examine_merge(merge, result)?))
        .map_err(|error| verdict::fatal(format!("its merge cannot be examined: {error}")))?;

    if let Some(cause) = findings.failure() {
        return Err(Verdict::failed(cause).into());
    }
    let incoming = if merge.is_own_work {
        "this item"
    } else {
        "an earlier item"
    };
    Ok(findings.warnings(incoming))
}

/// Stores a merge that `is_done`, and takes the temporary branch out of what was `saved`.
pub fn conclude(
    context: &AttemptContext,
    merge: &MergeRequest,
    is_done: bool,
    evidence: &[Evidence],
    saved: &mut Saved,
) {
    let Some(temporary) = saved.branch.take().filter(|_| is_done) else {
        return;
    };

    // The branch keeps the item's work as it was, for as long as the result is in doubt.
    let may_move = !evidence.iter().any(|one| one.kind.doubts_update());
    let stored = context
        .open_repo()
        .and_then(|repo| Ok(Worktrees::new(&repo).store_merge(merge, &temporary.tip, may_move)?));

    match stored {
        Ok((commit, moved)) => {
            saved.merge_commit = Some(commit);
            saved.branch = moved;
        }
        Err(error) => saved.error = Some(SaveError::Commit(error)),
    }
}
