//! Asks for more work on a finished item, on the same branch and in the same session.

use std::fmt;
use std::sync::Arc;

use super::enqueue::enqueue_and_publish;
use super::{OpsError, OpsResult, Requester, action_log, finalize, reopen, shell_guard};
use crate::base::error::{Error, LogErr};
use crate::base::{limits, text};
use crate::git::{Repo, Worktrees};
use crate::ledger::Ledger;
use crate::model::history::{ArchiveState, History, Job};
use crate::model::project::Project;
use crate::model::stored::{Branch, FollowUp, FollowUpRequest, Item, Key};
use crate::project::snapshot::Snapshot;
use crate::publish::LockedRecords;
use crate::schedule::budget;

/// How much of a note its receipt repeats.
const MAX_RECEIPT_NOTE_CHARS: usize = 2000;

/// The receipt for a revision.
#[derive(Debug)]
pub struct Revised {
    pub item: Arc<Item>,
    number: usize,
    note: String,
}

impl fmt::Display for Revised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Queued revision {} of “{}”",
            self.number, self.item.title
        )?;
        if !self.note.is_empty() {
            let note = text::truncate(&self.note, MAX_RECEIPT_NOTE_CHARS);
            write!(f, ", with the note: {note}")?;
        }
        Ok(())
    }
}

/// What the user asks of an item's newest job.
pub(super) struct RevisionRequest<'a> {
    pub key: &'a Key,
    /// It may be left out unless several branches wait.
    pub branch: Option<&'a str>,
    pub note: &'a str,
    pub requester: Requester,
}

/// Queues a revision of the item `name`, or of the branch called `name`.
pub fn revise(
    project: &Project,
    name: &str,
    note: &str,
    requester: Requester,
) -> OpsResult<Revised> {
    let snapshot = Snapshot::take(project.clone())?;
    let owner = snapshot.history.owner_of_branch(name);
    let key = match owner {
        Some(job) if snapshot.history.is_newest(job) => job.item.key.clone(),
        Some(job) => return Err(retried_since(job).into()),
        None => snapshot.resolve(name)?,
    };

    let request = RevisionRequest {
        key: &key,
        branch: owner.map(|_| name),
        note: note.trim(),
        requester,
    };
    enqueue_and_publish(project, |records| {
        // Its last attempt may have ended while no runner was alive.
        finalize::finish_jobs(project, records.ledger(), Some(&[key.clone()].into()))?;
        revise_locked(records, &request)
    })
}

pub(super) fn revise_locked(
    records: &mut LockedRecords,
    request: &RevisionRequest,
) -> OpsResult<Revised> {
    let project = records.project();
    let job = archived_job(records, request.key)?;
    check_note(&job, request.note)?;

    let repo = Repo::discover(&project.root, &project.config.git)?;
    let branch = match chosen_branch(&job, request.branch)? {
        Some(branch) => at_current_tip(repo.as_ref(), branch)?,
        None => None,
    };
    check_worker(project, &job, branch.as_ref(), request.requester)?;

    // Before the revision is recorded, so that the target's changes do not count as its own. After a
    // conflict, the revision goes on from the old base.
    let caught_up = repo
        .as_ref()
        .zip(branch.as_ref())
        .and_then(|(repo, branch)| {
            let own_files = project.inbox_and_siblings();
            Worktrees::new(repo)
                .catch_up_waiting(branch, &own_files)
                .log_debug()
        });
    let branch = caught_up.or(branch);

    let branch_name = match (&branch, &repo) {
        (Some(branch), _) => Some(branch.name.clone()),
        (None, Some(repo)) => {
            let exists = |name: &str| repo.branch_exists(name);
            Some(records.history().branch_for_revision(&job, exists))
        }
        (None, None) => None,
    };
    let follow_up = FollowUp {
        request: FollowUpRequest::Revise {
            note: request.note.to_owned(),
            branch_name,
        },
        branch,
        attempts: job.setup.as_ref().map_or(1, |setup| setup.attempts),
    };
    reopen(records.ledger(), &job, follow_up)?;

    let receipt = Revised {
        item: Arc::clone(&job.item),
        number: job.rounds().len(),
        note: request.note.to_owned(),
    };
    records.ledger().record(vec![action_log(&receipt)])?;
    Ok(receipt)
}

/// The item's newest job, which is archived first if need be.
fn archived_job(records: &mut LockedRecords, key: &Key) -> OpsResult<Job> {
    let awaits_archive = |history: &History| {
        let finished = history.job(key).filter(|job| job.end.is_some());
        finished.is_some_and(|job| job.archive_state != ArchiveState::Done)
    };
    if awaits_archive(records.history()) {
        let errors = records.archive_finished()?;
        if awaits_archive(records.history()) {
            return Err(OpsError::not_archived(records, &errors));
        }
    }

    let history = records.history();
    match Ledger::load_job(&records.project().state_dir(), history, key)? {
        Some(job) if job.running_update().is_some() => Err(OpsError::BeingUpdated {
            title: job.item.title.clone(),
            key: key.clone(),
        }),
        Some(job) if job.end.is_none() => Err(not_finished(key).into()),
        Some(job) if !history.can_retry(key) => Err(retried_since(&job).into()),
        Some(job) => Ok(job),
        None if history.final_state(key).is_none() => Err(not_finished(key).into()),
        None => Err(Error::refused(format!(
            "only the archive knows {key}, so there is no work to go on from; add a new item"
        ))
        .into()),
    }
}

fn not_finished(key: &Key) -> Error {
    Error::refused(format!(
        "{key} has not finished, so it cannot be revised yet; \
         wait with `fbatch wait {key}`, or stop it with `fbatch cancel {key}`"
    ))
}

fn retried_since(job: &Job) -> Error {
    Error::refused(format!(
        "“{}” has been queued again since, and only its newest work can be revised",
        job.item.title
    ))
}

fn check_note(job: &Job, note: &str) -> OpsResult<()> {
    let title = &job.item.title;
    if !job.takes_notes() {
        let why = match job.attempts().next() {
            Some(_) => "a `shell` worker runs the item's own commands and reads no note",
            None => "no worker has worked on it",
        };
        let id = job.item.id();
        let message =
            format!("“{title}” cannot be revised: {why}; `fbatch retry {id}` runs it again");
        return Err(Error::refused(message).into());
    }

    if note.is_empty() && job.needs_note() {
        return Err(OpsError::EmptyNote {
            title: title.clone(),
        });
    }
    if note.len() > limits::MAX_ENTRY_BYTES {
        let message = "the note is longer than 1 MiB; put the text in a file, and name that";
        return Err(Error::usage(message).into());
    }
    Ok(())
}

/// The waiting branch called `name`, or else the only one.
fn chosen_branch<'a>(job: &'a Job, name: Option<&str>) -> OpsResult<Option<&'a Branch>> {
    let waiting = job.revisable_branches();
    let named = waiting
        .iter()
        .find(|branch| Some(branch.name.as_str()) == name);

    match (named, name, waiting.as_slice()) {
        (Some(branch), ..) | (None, None, [branch]) => Ok(Some(branch)),
        (None, _, []) => Ok(None),
        (None, Some(name), _) => Err(OpsError::NoUndecidedBranch {
            name: name.to_owned(),
            key: job.item.key.clone(),
        }),
        (None, None, several) => Err(OpsError::SeveralBranches {
            name: job.item.id().to_owned(),
            branches: several.iter().map(|branch| branch.name.clone()).collect(),
        }),
    }
}

/// `branch` with any commits that the user has added. `None` if they have deleted it.
fn at_current_tip(repo: Option<&Repo>, branch: &Branch) -> OpsResult<Option<Branch>> {
    let repo = repo.ok_or(OpsError::NotInRepository)?;
    let tip = Worktrees::new(repo).free_tip(&branch.name)?;
    Ok(tip.map(|tip| Branch {
        tip,
        ..branch.clone()
    }))
}

/// Checks that the worker that did the work can be called again.
fn check_worker(
    project: &Project,
    job: &Job,
    branch: Option<&Branch>,
    requester: Requester,
) -> OpsResult<()> {
    let title = &job.item.title;
    let earlier = job.earlier_work(branch);
    let name = earlier.worker.as_deref().or(project.worker_of(&job.item));
    let name = name.unwrap_or_default();

    let worker = project.config.workers.get(name);
    if worker.is_none_or(|worker| worker.kind.capabilities().runs_item_text()) {
        let id = job.item.id();
        return Err(Error::refused(format!(
            "“{title}” was done by the worker `{name}`, which fbatch.toml no longer has, or now has as a \
             `shell` worker; put it back, or start afresh with `fbatch retry {id}`"
        ))
        .into());
    }
    shell_guard::check_worker(project, name, requester)?;

    match budget::exhausted_item_budget(job, &project.config) {
        Some(usd) => Err(Error::refused(format!(
            "“{title}” has spent its budget of {}, which covers its revisions too; raise \
             `item_budget_usd` if that set it, or start afresh with `fbatch retry {}`",
            budget::dollars(usd),
            job.item.id()
        ))
        .into()),
        None => Ok(()),
    }
}
