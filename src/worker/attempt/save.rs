//! The save stage: secures the worker's files, however its call ended.

use std::path::Path;

use super::artifact_globs::ArtifactScan;
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::workspace::AttemptWorkspace;
use crate::base::error::{Error, LogErr};
use crate::base::text;
use crate::evidence::kept::KeptPlace;
use crate::git::Worktree;
use crate::model::assignment::Assignment;
use crate::model::layout::{LEFT_OUT, STATE_DIR};
use crate::model::stored::{Branch, Evidence, EvidenceKind};

/// What was saved.
#[derive(Default)]
pub struct Saved {
    /// The worktree's branch, if it has any changes.
    pub branch: Option<Branch>,
    /// The result of an update.
    pub merge_commit: Option<String>,
    /// The changed files that the branch cannot take, since they hold the user's uncommitted work.
    pub left_out: Vec<String>,
    pub evidence: Vec<Evidence>,
    pub error: Option<SaveError>,
}

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("its work cannot be committed: {0}")]
    Commit(Error),
    #[error(transparent)]
    Copy(Error),
}

impl SaveError {
    pub fn cause(&self) -> &Error {
        match self {
            Self::Commit(cause) | Self::Copy(cause) => cause,
        }
    }
}

/// Commits a worktree's changes to its branch, and copies into the task's directory the artifacts
/// that the recipe names.
pub fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    workspace: &AttemptWorkspace,
    artifact_scan: &ArtifactScan,
) -> Saved {
    let output_dir = &context.output_dir;
    let worktree = workspace.worktree();

    let committed = match worktree {
        Some(worktree) => {
            let message = commit_message(context.assignment);
            progress.retry_on_full_disk(|| Ok(worktree.commit_changes(&message)?))
        }
        None => Ok(None),
    };
    // The artifacts are worth having even if the commit failed.
    let copied = progress.retry_on_full_disk(|| artifact_scan.copy_changed(output_dir));
    let evidence = worktree.map_or_else(Vec::new, |worktree| kept_evidence(context, worktree));

    let branch = match committed {
        Ok(branch) => branch,
        Err(error) => {
            // What the worker committed before its worktree vanished is still worth a review.
            let branch = worktree.and_then(|worktree| worktree.saved_branch().log_err());
            return Saved {
                branch: branch.flatten(),
                evidence,
                error: Some(SaveError::Commit(error)),
                ..Saved::default()
            };
        }
    };

    let left_out = copied.and_then(|()| match worktree {
        Some(worktree) => progress.retry_on_full_disk(|| Ok(worktree.uncommittable_files()?)),
        None => Ok(Vec::new()),
    });
    match left_out {
        Ok(left_out) => Saved {
            branch,
            left_out,
            evidence,
            ..Saved::default()
        },
        Err(error) => Saved {
            branch,
            evidence,
            error: Some(SaveError::Copy(error)),
            ..Saved::default()
        },
    }
}

/// Says where the work is that the branch cannot hold.
fn kept_evidence(context: &AttemptContext, worktree: &Worktree) -> Vec<Evidence> {
    // A cluster's machine has the task's directory among its state, until it is sent back.
    let output_dir = &context.assignment.output_dir;
    let place = if Path::new(output_dir).starts_with(STATE_DIR) {
        KeptPlace::OtherMachine
    } else {
        KeptPlace::Here(format!("{output_dir}/{LEFT_OUT}"))
    };

    match worktree.kept_work() {
        Ok(kept) => kept.evidence(&place),
        Err(error) => {
            let cause = text::one_line(&error.to_string());
            let message = format!("what was kept in `{LEFT_OUT}/` cannot be listed: {cause}");
            vec![Evidence::warning(EvidenceKind::Kept, message)]
        }
    }
}

fn commit_message(assignment: &Assignment) -> String {
    let subject = text::truncate(&text::one_line(&assignment.title), 72);
    format!(
        "{subject}\n\nMade by the fbatch worker {} for item {}.\n",
        assignment.worker_name, assignment.key
    )
}
