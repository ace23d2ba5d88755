//! Sends a branch back to its worker, to be fitted to other work.

use std::fmt;

use super::enqueue::{Retried, retry_with};
use super::{OpsError, OpsResult, action_log, find_job, reopen};
use crate::base::error::Error;
use crate::base::text;
use crate::git::Repo;
use crate::landing::{self, Candidate, KnownBranches};
use crate::ledger::Ledger;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{
    Branch, BranchId, Event, FollowUp, FollowUpRequest, Key, Obstacle, State, Update,
};
use crate::publish::{LockedRecords, Publisher};
use crate::schedule::budget;

const MAX_FILES_NAMED: usize = 3;

/// The receipt for an update that is queued.
#[derive(Debug)]
pub struct Updating {
    title: String,
    obstacle: Obstacle,
}

impl fmt::Display for Updating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "“{}” went back to its worker, ", self.title)?;
        match &self.obstacle {
            Obstacle::Conflict { files } => {
                let files = text::list_up_to(files.iter().cloned(), MAX_FILES_NAMED);
                write!(f, "to resolve a conflict in {files}")
            }
            Obstacle::FailedCheck(_) => write!(f, "to pass the check together with other work"),
        }
    }
}

/// Queues `update` for the branch `id`, unless that no longer waits. Call it with no lock held.
pub fn update(publisher: &Publisher, id: &BranchId, update: Update) -> OpsResult<Updating> {
    let mut ledger = publisher.ledger();
    ledger.catch_up()?;
    queue_update(publisher.project(), &mut ledger, id, update)
}

fn queue_update(
    project: &Project,
    ledger: &mut Ledger,
    id: &BranchId,
    update: Update,
) -> OpsResult<Updating> {
    let (job, branch) = waiting_branch(ledger.history(), id)?;
    if !ledger.history().is_newest(job) {
        return Err(refusal(job, "it has been queued again since"));
    }
    // The job would wait for that worker for ever, and its branch could not be accepted.
    if let Some(worker) = job.earlier_work(Some(branch)).worker
        && !project.config.workers.contains_key(&worker)
    {
        let reason = format!("fbatch.toml no longer has its worker `{worker}`");
        return Err(refusal(job, &reason));
    }

    let receipt = Updating {
        title: job.item.title.clone(),
        obstacle: update.obstacle.clone(),
    };
    let follow_up = FollowUp {
        attempts: attempts(project, job, update.is_automatic)?,
        request: FollowUpRequest::Update(update),
        branch: Some(Branch {
            tip: id.tip.clone(),
            ..branch.clone()
        }),
    };

    let job = job.clone();
    reopen(ledger, &job, follow_up)?;
    Ok(receipt)
}

fn waiting_branch<'a>(history: &'a History, id: &BranchId) -> OpsResult<(&'a Job, &'a Branch)> {
    let job = find_job(history, &id.key, id.job_number)?;
    let mut waiting = job.undecided_branches().into_iter();
    match waiting.find(|branch| branch.name == id.name) {
        Some(branch) => Ok((job, branch)),
        None => Err(OpsError::AlreadyDecided {
            branch: id.name.clone(),
            key: id.key.clone(),
        }),
    }
}

/// How many attempts an update of `job` gets. It fails if there are none.
fn attempts(project: &Project, job: &Job, is_automatic: bool) -> OpsResult<u32> {
    let attempts = match &job.setup {
        Some(setup) if !is_automatic => setup.attempts,
        _ => job.automatic_update_attempts(),
    };

    if !job.can_be_updated() {
        Err(refusal(job, "its worker runs only the item's own commands"))
    } else if let Some(spent) = budget::reached_item_limit(job, &project.config) {
        Err(refusal(job, &spent))
    } else if attempts == 0 {
        Err(refusal(job, "its attempts are used up"))
    } else {
        Ok(attempts)
    }
}

fn refusal(job: &Job, reason: &str) -> OpsError {
    Error::refused(format!("“{}” was not updated: {reason}", job.item.title)).into()
}

/// Carries out a ticked `Update`: fits the branch to its target, and to the earlier waiting
/// branches that it conflicts with.
pub(super) fn update_locked(records: &mut LockedRecords, id: &BranchId) -> OpsResult<Updating> {
    let project = records.project();
    let repo =
        Repo::discover(&project.root, &project.config.git)?.ok_or(OpsError::NotInRepository)?;
    records.ledger().catch_up()?;
    let history = records.history();

    let (job, branch) = waiting_branch(history, id)?;
    let earlier_jobs = jobs_finished_before(history, job);
    // Of several that are ticked together, each is fitted to the results of those before it.
    let is_behind_another = earlier_jobs
        .iter()
        .any(|job| job.running_update().is_some());
    if is_behind_another
        || history
            .awaiting_archive()
            .any(|other| other.offset == job.offset)
    {
        return Err(OpsError::UpdateMustWait);
    }

    let mut earlier = Vec::new();
    for other in earlier_jobs {
        let waiting = other.undecided_branches().into_iter();
        for waiting in waiting.filter(|waiting| waiting.target == branch.target) {
            earlier.extend(Candidate::new(other, waiting).at_current_tip(&repo)?);
        }
    }
    let Some(own) = Candidate::new(job, branch).at_current_tip(&repo)? else {
        return Err(refusal(job, "its branch is gone"));
    };
    let Some(target) = branch.target.clone().or_else(|| repo.current_branch()) else {
        return Err(refusal(
            job,
            "check out the branch that it is to be merged into",
        ));
    };

    let known = KnownBranches::of(history);
    let failed_check = job.check_to_repair(branch);
    let update = landing::update_for(&repo, &target, &known, &earlier, &own, failed_check)?
        .map_err(|reason| refusal(job, &reason))?;
    let receipt = queue_update(project, records.ledger(), &own.id, update)?;
    records.ledger().record(vec![action_log(&receipt)])?;
    Ok(receipt)
}

/// The other items' jobs that completed before `job` first finished, oldest first.
fn jobs_finished_before<'a>(history: &'a History, job: &Job) -> Vec<&'a Job> {
    let place = |job: &Job| (job.first_finished(), job.offset);
    let has_completed = |job: &Job| {
        let rounds = job.rounds();
        rounds.last().map(|round| round.outcome.state) == Some(State::Completed)
    };

    let mut earlier: Vec<_> = history
        .jobs()
        .filter(|other| other.item.key != job.item.key && place(other) < place(job))
        .filter(|other| has_completed(other))
        .collect();
    earlier.sort_by_key(|other| place(other));
    earlier
}

/// Queues an item again, and lets its worker merge the conflicting work that it comes after.
pub(super) fn update_dependencies(records: &mut LockedRecords, key: &Key) -> OpsResult<Retried> {
    let allow = |key: &Key| vec![Event::DependencyUpdateAllowed { key: key.clone() }];
    retry_with(records, key, "", allow)
}
