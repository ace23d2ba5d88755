//! The built-in step that merges a branch without asking.
//!
//! The branch reaches the user's only after the worker's check has passed on the merged result. The
//! attempt's own check does not count for that, since it ran among the worker's leftovers.

use std::sync::{Mutex, PoisonError};

use super::check_target;
use super::child::ChildEnv;
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::result::Abort;
use super::verify::{self, Verification};
use super::workspace;
use crate::base::error::{Error, Result};
use crate::git::{Repo, Worktrees};
use crate::landing::{Candidate, CheckResult, Checks, Landing, Mode, Request};
use crate::ledger::Ledger;
use crate::model::assignment::MergeTask;
use crate::model::stored::{Decision, Event, Verdict};

/// Merges the branch if its check passes, and records the decision. Returns what was found on the
/// merged result.
pub(super) fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    task: &MergeTask,
) -> Verification {
    let mut verification = Verification::default();
    let Err(error) = land(context, progress, task, &mut verification) else {
        return verification;
    };

    // A stop decides nothing, so the merge is tried again later.
    if verification.was_stopped() || context.supervisor.signals.stop_requested() {
        return Abort::from(Verdict::Stopped).into();
    }
    progress.observer.record_at_end(Event::Decided {
        key: context.assignment.key.clone(),
        job_number: context.assignment.job_number,
        branch: task.branch.name.clone(),
        decision: Decision::Stopped {
            reason: context.supervisor.secrets.mask(&error.to_string()),
            failed_check: None,
        },
    });
    verification
}

fn land(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    task: &MergeTask,
    verification: &mut Verification,
) -> Result<()> {
    let ledger = Ledger::open_existing(context.state_dir())?;
    let job = ledger.history().job(&context.assignment.key);
    // An earlier attempt may have merged it, and been lost before its end.
    let Some(job) = job.filter(|job| {
        matches!(
            job.decision(&task.branch),
            None | Some(Decision::Stopped { .. })
        )
    }) else {
        return Ok(());
    };
    let request = Request {
        candidate: Candidate::new(job, &task.branch),
        mode: Mode::Automatic,
    };

    let repo = context.open_repo()?;
    Worktrees::new(&repo).close(&task.branch.name)?;

    let ledger = Mutex::new(ledger);
    let landing = Landing {
        repo: &repo,
        state_dir: context.state_dir(),
        ledger: &ledger,
        log: &|_| Vec::new(),
    };
    let mut check = WorkerCheck {
        context,
        progress,
        repo: &repo,
        ledger: &ledger,
        own_files: &task.own_files,
        passed_digest: None,
        verification,
    };
    landing.land(&[request], &mut check)?;
    Ok(())
}

/// The worker's check, run as a part of this attempt.
struct WorkerCheck<'a, 'p> {
    context: &'a AttemptContext<'a>,
    progress: &'a mut AttemptProgress<'p>,
    repo: &'a Repo,
    ledger: &'a Mutex<Ledger>,
    own_files: &'a [String],
    passed_digest: Option<String>,
    /// What its last run found.
    verification: &'a mut Verification,
}

impl Checks for WorkerCheck<'_, '_> {
    fn have_passed(&mut self, commit: &str) -> Result<bool> {
        let digest = self.repo.work_digest(commit, self.own_files)?;
        Ok(self.passed_digest == Some(digest))
    }

    fn run(&mut self, commit: &str) -> Result<CheckResult> {
        *self.verification = check_commit(self.context, self.progress, commit);
        if self.verification.was_stopped() {
            return Err(Error::refused("the check was stopped"));
        }
        if let Some(cause) = objection(self.verification) {
            let secrets = &self.context.supervisor.secrets;
            return Ok(CheckResult::Failed {
                cause: secrets.mask(cause),
                check: None,
            });
        }

        let digest = self.repo.work_digest(commit, self.own_files)?;
        self.passed_digest = Some(digest.clone());
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.record(vec![Event::Checked {
            digest,
            command: self.context.assignment.worker.check.clone(),
            passed: true,
        }])?;
        Ok(CheckResult::Passed)
    }

    fn announce(&mut self) {
        self.progress.set_activity("checking the merged result");
    }

    fn should_stop(&self) -> bool {
        self.context.supervisor.signals.stop_requested()
    }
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

/// Why the merged result must not be merged unasked.
fn objection(verification: &Verification) -> Option<&str> {
    if let Some(rejection) = &verification.rejection {
        let cause = rejection.verdict.failure();
        return Some(cause.unwrap_or("the check could not run"));
    }
    let mut evidence = verification.evidence.iter();
    Some(&evidence.find(|entry| entry.holds_merge())?.message)
}
