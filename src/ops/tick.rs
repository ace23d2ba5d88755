//! Turns a ticked checkbox of the summary into the operation that it stands for.

use std::fmt;

use super::answer::{Answered, record_answer};
use super::dismiss::{Dismissed, dismiss};
use super::enqueue::{Retried, retry_locked};
use super::pause::{Resumed, resume_worker};
use super::promote::{Promoted, promote_locked};
use super::revise::{Revised, RevisionRequest, revise_locked};
use super::update::{Updating, update_dependencies, update_locked};
use super::{OpsResult, Requester, find_job};
use crate::landing::{Candidate, Mode, Request};
use crate::publish::LockedRecords;
use crate::report::checkboxes::CheckboxAction;

/// What became of a tick.
#[derive(Debug)]
pub enum TickOutcome {
    Done(Receipt),
    /// Nothing is done yet. Pass these to [`super::accept_branches`] once the lock is released.
    Accept(Vec<Request>),
    /// Likewise, for [`super::reject_branch`].
    Reject(Box<Candidate>),
}

/// The receipt for any operation that is carried out under the records lock.
#[derive(Debug)]
pub enum Receipt {
    Answered(Answered),
    Retried(Retried),
    Revised(Revised),
    Dismissed(Dismissed),
    Promoted(Promoted),
    Resumed(Resumed),
    Updating(Updating),
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered(receipt) => receipt.fmt(f),
            Self::Retried(receipt) => receipt.fmt(f),
            Self::Revised(receipt) => receipt.fmt(f),
            Self::Dismissed(receipt) => receipt.fmt(f),
            Self::Promoted(receipt) => receipt.fmt(f),
            Self::Resumed(receipt) => receipt.fmt(f),
            Self::Updating(receipt) => receipt.fmt(f),
        }
    }
}

/// Carries out a tick that was read under this lock. `typed` is the text beside its checkbox.
pub fn apply_tick(
    records: &mut LockedRecords,
    action: &CheckboxAction,
    typed: &str,
) -> OpsResult<TickOutcome> {
    let receipt = match action {
        CheckboxAction::Answer { question, option } => {
            Receipt::Answered(record_answer(records, question, option.as_deref(), typed)?)
        }
        CheckboxAction::Retry(key) => Receipt::Retried(retry_locked(records, key, typed)?),
        CheckboxAction::Revise { key, branch } => {
            let request = RevisionRequest {
                key,
                branch: branch.as_deref(),
                note: typed,
                requester: Requester::User,
            };
            Receipt::Revised(revise_locked(records, &request)?)
        }
        CheckboxAction::Dismiss { key, job_number } => {
            Receipt::Dismissed(dismiss(records, key, *job_number)?)
        }
        CheckboxAction::Update { branch, .. } => Receipt::Updating(update_locked(records, branch)?),
        CheckboxAction::UpdateDependencies(key) => {
            Receipt::Retried(update_dependencies(records, key)?)
        }
        CheckboxAction::Promote(lesson) => Receipt::Promoted(promote_locked(records, lesson)?),
        CheckboxAction::Resume(worker) => Receipt::Resumed(resume_worker(records, worker)?),
        CheckboxAction::AcceptAll(branches) => {
            let history = records.history();
            let waiting = branches.iter().filter_map(|id| history.waiting_branch(id));
            let requests = waiting.map(|(job, branch)| Request {
                candidate: Candidate::new(job, branch),
                mode: Mode::AmongAll,
            });
            return Ok(TickOutcome::Accept(requests.collect()));
        }
        CheckboxAction::Decide {
            key,
            job_number,
            branch,
            accept,
        } => {
            let job = find_job(records.history(), key, *job_number)?;
            let candidate = Candidate::new(job, branch);
            return Ok(if *accept {
                let mode = Mode::Chosen;
                TickOutcome::Accept(vec![Request { candidate, mode }])
            } else {
                TickOutcome::Reject(Box::new(candidate))
            });
        }
    };
    Ok(TickOutcome::Done(receipt))
}
