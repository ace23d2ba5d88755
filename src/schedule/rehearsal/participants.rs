//! Which branches take part in a rehearsal, and which of them may be sent back to their workers.

use crate::evidence;
use crate::model::config::Config;
use crate::model::history::{ArchiveState, Job};
use crate::model::stored::{Branch, State};
use crate::schedule::{Readiness, ScheduleContext, WaitReason, budget};

/// A branch in a rehearsal.
#[derive(Clone, Debug)]
pub struct Participant {
    pub name: String,
    pub title: String,
    pub status: Status,
    /// The names of the branches that an earlier update has fitted it to.
    pub fitted_to: Vec<String>,
}

/// What a rehearsal may do with a branch. Each text is a clause that says why.
#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    /// It is merged, and sent back if it does not fit.
    CanUpdate,
    /// It is merged, and left out if it does not fit.
    CannotUpdate(String),
    /// The same, for a reason that passes, such as a pause of its worker.
    CannotUpdateNow(String),
    /// It is not merged.
    Excluded(String),
    /// Its worker is still to finish an update.
    BeingUpdated,
}

/// Whether any worker has `rehearse` set.
pub fn is_configured(config: &Config) -> bool {
    config.workers.values().any(|worker| worker.rehearse)
}

/// The completed work of rehearsing workers that waits to be merged into `target`, in the order in
/// which it first finished.
pub fn participants<'a>(
    context: ScheduleContext<'a>,
    target: &str,
) -> Vec<(&'a Job, &'a Branch, Status)> {
    let mut found = Vec::new();
    for job in context.history.jobs() {
        for branch in waiting_branches(job) {
            if branch.target.as_deref() == Some(target) && rehearses(job, &context.project.config) {
                found.push((job, branch, status(context, job, branch)));
            }
        }
    }

    found.sort_by_key(|(job, ..)| job.first_finished());
    found
}

/// Whether a rehearsal need not wait for `job`: it is archived, or its update is held up for long.
pub fn is_settled<'a>(context: ScheduleContext<'a>, job: &'a Job) -> bool {
    if !job.is_reopened() {
        return job.archive_state == ArchiveState::Done;
    }
    match context.readiness(&job.item) {
        Readiness::Waiting(WaitReason::RetryDelay(_)) => false,
        readiness => matches!(readiness, Readiness::Waiting(_)),
    }
}

fn waiting_branches(job: &Job) -> Vec<&Branch> {
    match (job.outcome(), job.open_follow_up()) {
        (Some(outcome), _) if outcome.state == State::Completed => job.undecided_branches(),
        (_, Some(open)) if open.update().is_some() => open.follow_up.branch.iter().collect(),
        _ => Vec::new(),
    }
}

fn rehearses(job: &Job, config: &Config) -> bool {
    let worker = job.branch_worker();
    let worker = worker.and_then(|name| config.workers.get(name));
    worker.is_some_and(|worker| worker.rehearse)
}

fn status(context: ScheduleContext, job: &Job, branch: &Branch) -> Status {
    if job.is_reopened() {
        return Status::BeingUpdated;
    }
    if let Some(reason) = reason_to_exclude(job) {
        return Status::Excluded(reason.to_owned());
    }
    if let Some(reason) = reason_not_to_update(context, job, branch) {
        return Status::CannotUpdate(reason);
    }

    // An update that cannot start would keep the branch from the user until it can.
    match context.choose_worker(&job.item, Vec::new()) {
        Ok(_) | Err(WaitReason::BudgetReserved) => Status::CanUpdate,
        Err(reason) => Status::CannotUpdateNow(describe_wait(reason)),
    }
}

/// Why the work of `job` is never merged as one of many.
pub fn reason_to_exclude(job: &Job) -> Option<&'static str> {
    let iterations = job.setup.as_ref().and_then(|setup| setup.plan.iterations);
    if iterations > Some(1) {
        Some("it is one of several iterations, so the choice is yours")
    } else if !evidence::job::warnings(job).is_empty() {
        Some("its evidence has a warning")
    } else if job.attention().is_some() {
        Some("it needs your attention")
    } else {
        None
    }
}

fn reason_not_to_update(context: ScheduleContext, job: &Job, branch: &Branch) -> Option<String> {
    let reason = if !job.can_be_updated() {
        "its worker cannot update a branch"
    } else if !context.history.is_newest(job) {
        "its item has been queued again since"
    } else if job.failed_update(branch).is_some() {
        "its worker did not fix that"
    } else if job.automatic_update_attempts() == 0 {
        "it has no attempts left"
    } else {
        return budget::reached_item_limit(job, &context.project.config);
    };
    Some(reason.to_owned())
}

fn describe_wait(reason: WaitReason) -> String {
    match reason {
        WaitReason::BudgetSpent(which) => which,
        WaitReason::OutsideHours(_) => "no work starts at this hour".to_owned(),
        WaitReason::WorkerPaused(..) => "its worker is paused".to_owned(),
        _ => "its worker cannot start".to_owned(),
    }
}
