//! The built-in step that merges a branch without asking.
//!
//! The branch reaches the user's only after the worker's check has passed on the merged result.

use super::check_target;
use super::child::ChildEnv;
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::verify::{self, Verification};
use super::workspace;
use crate::base::error::Result;
use crate::base::text;
use crate::git::{CommitLock, MergeCheck, MergeOutcome, Merger, Worktrees};
use crate::model::stored::{Branch, Decision, Event};

/// Merges `branch` if its check passes, and has the decision recorded with the attempt's end.
/// Returns what was found on the merged result.
pub(super) fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    branch: &Branch,
) -> Verification {
    let mut verification = Verification::default();
    let merged = merge_verified(context, branch, |commit| {
        verification = check_commit(context, progress, commit);
        to_verification(&verification)
    });

    // A stop decides nothing, so the merge is tried again later.
    if !verification.was_stopped() {
        let outcome = merged.unwrap_or_else(|error| MergeOutcome::Stopped(error.to_string()));
        let decision = match to_decision(outcome) {
            Decision::Stopped { reason } => Decision::Stopped {
                reason: context.supervisor.secrets.mask(&reason),
            },
            merged => merged,
        };
        progress.observer.record_at_end(Event::Decided {
            key: context.assignment.key.clone(),
            job_number: context.assignment.job_number,
            branch: branch.name.clone(),
            decision,
        });
    }
    verification
}

fn merge_verified(
    context: &AttemptContext,
    branch: &Branch,
    verify: impl FnMut(&str) -> MergeCheck,
) -> Result<MergeOutcome> {
    let repo = context.open_repo()?;
    Worktrees::new(&repo).close(&branch.name)?;

    // Without the lock, fbatch's own commits would move the target while the check runs.
    let lock = CommitLock::acquire(context.state_dir())?;
    let message = merge_message(&context.assignment.title);
    Ok(Merger::new(&repo, &lock).merge_verified(branch, &message, verify)?)
}

fn check_commit(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    commit: &str,
) -> Verification {
    let check = &context.assignment.worker.check;
    workspace::with_checkout(context, progress, commit, |progress, dir| {
        let mut verification =
            verify::run_checks(context, progress, &[check], &ChildEnv::in_dir(dir));
        verification.evidence = check_target::run(context, dir, &[check]);
        verification
    })
    .unwrap_or_else(Verification::from)
}

fn to_verification(verification: &Verification) -> MergeCheck {
    let doubt = verification
        .evidence
        .iter()
        .find(|entry| entry.holds_merge());
    let cause = match (&verification.rejection, doubt) {
        (Some(rejection), _) => rejection
            .verdict
            .failure()
            .unwrap_or("the check could not run"),
        (None, Some(doubt)) => &doubt.message,
        (None, None) => return MergeCheck::Passed,
    };
    MergeCheck::Failed(format!("on the merged result, {cause}"))
}

/// Returns the commit message for merging the work on the item `title`.
pub fn merge_message(title: &str) -> String {
    format!("Merge: {}\n", text::truncate(&text::one_line(title), 65))
}

/// Converts the outcome of a merge to what the ledger records of it.
pub fn to_decision(outcome: MergeOutcome) -> Decision {
    match outcome {
        MergeOutcome::Done { commit } => Decision::Merged {
            commit: Some(commit),
        },
        MergeOutcome::AlreadyMerged => Decision::Merged { commit: None },
        MergeOutcome::Stopped(reason) => Decision::Stopped { reason },
    }
}
