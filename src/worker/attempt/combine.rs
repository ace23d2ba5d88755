//! The built-in step that merges a job's branches into one, so that the user accepts them together.

use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::result::Abort;
use crate::base::text;
use crate::git::{MergeOutcome, WorktreeSpec, Worktrees};
use crate::model::assignment::WorkDir;
use crate::model::stored::Branch;

/// A branch, and the names of the branches that went into it.
#[derive(Default)]
pub struct CombinedBranches {
    pub branch: Option<Branch>,
    pub parts: Vec<String>,
}

/// Merges `parts` into the assignment's own branch. A part that conflicts stays a separate branch.
pub fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    parts: &[Branch],
) -> Result<CombinedBranches, Abort> {
    let WorkDir::Worktree { branch, after, .. } = &context.assignment.work_dir else {
        return Ok(CombinedBranches::default());
    };

    let repo = context.open_repo()?;
    let worktrees = Worktrees::new(&repo);
    let worktree = worktrees.open(&WorktreeSpec {
        after: after.clone(),
        ..WorktreeSpec::new(branch)
    })?;

    let title = text::truncate(&text::one_line(&context.assignment.title), 65);
    let message = format!("Merge: {title}\n");
    let mut merged_parts = Vec::new();
    for part in parts {
        let outcome = worktrees
            .close(&part.name)
            .and_then(|()| worktree.merge_from(part, &message));

        match outcome {
            Ok(MergeOutcome::Done { .. } | MergeOutcome::AlreadyMerged) => {
                merged_parts.push(part.name.clone());
            }
            Ok(MergeOutcome::Stopped(reason)) => progress.log.note(&reason),
            Err(error) => progress.log.note(&error.to_string()),
        }
    }

    Ok(CombinedBranches {
        branch: worktree.commit_changes(&message)?,
        parts: merged_parts,
    })
}
