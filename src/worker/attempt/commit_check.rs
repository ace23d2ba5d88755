//! Runs a worker's check on a commit, with the stages that an attempt uses for that.

use super::child::ChildEnv;
use super::context::AttemptContext;
use super::extra_runs::ExtraRuns;
use super::progress::{AttemptObserver, AttemptProgress};
use super::result::Abort;
use super::verify::{self, Verification};
use super::{check_target, workspace};
use crate::model::assignment::{Assignment, Requirements};
use crate::model::stored::{Event, Session, Verdict};
use crate::worker::checker::CheckOutcome;
use crate::worker::supervisor::SupervisorContext;

/// Runs the check of the worker of `assignment` in a borrowed checkout of `commit`.
pub fn run(supervisor: &SupervisorContext, assignment: &Assignment, commit: &str) -> CheckOutcome {
    let context = AttemptContext::new(supervisor, assignment);
    let mut observer = NoObserver;
    let mut progress = AttemptProgress::new(&context, &mut observer);

    let verification = verify_commit(&context, &mut progress, commit);
    to_outcome(verification.unwrap_or_else(Verification::from), assignment)
}

fn verify_commit(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    commit: &str,
) -> Result<Verification, Abort> {
    let worker = &context.assignment.worker;
    verify::require_check_programs(worker, &Requirements::default())?;

    let runs = ExtraRuns {
        context,
        env: &ChildEnv::in_dir(context.project_root()),
        checks: &[&worker.check],
    };
    workspace::with_checkout(context, progress, commit, |progress, dir| {
        let env = runs.env_in(dir)?;
        let mut verification = verify::run_checks(context, progress, runs.checks, &env);
        verification.evidence = check_target::run(context, dir, runs.checks);
        Ok(verification)
    })?
}

fn to_outcome(verification: Verification, assignment: &Assignment) -> CheckOutcome {
    let verdict = verification.rejection.map(|abort| abort.verdict);
    let cause = match &verdict {
        Some(Verdict::Unavailable(outage)) => Some(outage.cause.as_str()),
        other => other.as_ref().and_then(Verdict::failure),
    };
    let cause = cause.unwrap_or("the check could not run").to_owned();

    match (verification.check, verdict) {
        (_, Some(Verdict::Stopped)) => CheckOutcome::Stopped,
        (None, _) => CheckOutcome::NotRun(cause),
        (Some(check), Some(_)) => CheckOutcome::Failed {
            check,
            cause,
            log: assignment.log_file.clone(),
        },
        (Some(check), None) => {
            let mut evidence = verification.evidence.into_iter();
            let doubt = evidence.find(|entry| entry.holds_merge());
            CheckOutcome::Passed {
                check,
                doubt: doubt.map(|entry| entry.message),
            }
        }
    }
}

/// No attempt is recorded, so nobody needs to know what happens before the end.
struct NoObserver;

impl AttemptObserver for NoObserver {
    fn on_session(&mut self, _: Session) {}

    fn on_activity(&mut self, _: &str) {}

    fn record_at_end(&mut self, _: Event) {}

    fn on_tick(&mut self) {}
}
