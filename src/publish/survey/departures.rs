//! Records the branches that wait no longer: those that the user has merged, renamed or deleted with
//! git, and partial work that is superseded.

use std::thread;
use std::time::Duration;

use jiff::Timestamp;

use super::Waiting;
use super::examine::Examined;
use crate::base::error::Result;
use crate::base::time;
use crate::git::{Previewer, RejectedBranches, Repo};
use crate::landing::DecisionLock;
use crate::model::history::{History, Job};
use crate::model::layout::BRANCH_PREFIX;
use crate::model::project::Project;
use crate::model::stored::{Branch, Decision, Event};
use crate::publish::Publisher;
use crate::report::describe;

/// `git branch -m` deletes the old name before it writes the new one.
const RENAME_TIME: Duration = Duration::from_millis(250);

/// Records a decision about a branch, if git or a later job has made one. Returns whether it did.
/// `found` is `None` if the branch is gone, and `earlier` is what the last survey found.
pub(super) fn record(
    publisher: &Publisher,
    repo: &Repo,
    waiting: &Waiting,
    found: Option<&Examined>,
    earlier: Option<&Examined>,
) -> Result<bool> {
    let has_left = match found {
        Some(found) => found.preview.is_merged || is_replaced(repo, waiting, found)?,
        None => true,
    };
    if !has_left || !waiting.is_archived {
        return Ok(false);
    }

    // The record of whoever holds the lock brings another pass.
    let project = publisher.project();
    let Some(_lock) = DecisionLock::try_acquire(&project.state_dir())? else {
        return Ok(false);
    };
    publisher.ledger().catch_up()?;
    if !still_waits(publisher.ledger().history(), waiting) {
        return Ok(false);
    }

    let branch = &waiting.branch;
    let decision = match found {
        Some(found) if found.preview.is_merged => Decision::Merged { commit: None },
        Some(_) => Decision::Superseded {
            kept_as: RejectedBranches::new(repo).reject(branch)?,
            until: kept_until(project),
        },
        None => match explain_absence(project, repo, waiting, earlier)? {
            Some(decision) => decision,
            None => return Ok(false),
        },
    };

    let description = describe::branch_decision(branch, &decision, project);
    let subject = match decision {
        Decision::Superseded { .. } => "The partial work of ",
        _ => "",
    };
    let events = vec![
        Event::Decided {
            key: waiting.key.clone(),
            job_number: waiting.job_number,
            branch: branch.name.clone(),
            decision,
        },
        Event::ActionLog {
            text: format!("{subject}“{}” was {description}", waiting.title),
        },
    ];

    let mut is_recorded = false;
    publisher.ledger().transact(|history| {
        is_recorded = still_waits(history, waiting);
        Ok(if is_recorded { events } else { Vec::new() })
    })?;
    Ok(is_recorded)
}

/// Whether a later job has made the branch needless. What the user has added is in no later job.
fn is_replaced(repo: &Repo, waiting: &Waiting, found: &Examined) -> Result<bool> {
    Ok(waiting.is_superseded
        && !found.is_changed_by_hand
        && !Previewer::new(repo).was_taken_over(&waiting.branch)?)
}

fn still_waits(history: &History, waiting: &Waiting) -> bool {
    let is_same = |(job, branch): (&Job, &Branch)| {
        *branch == waiting.branch && job.follow_ups().len() == waiting.follow_ups
    };
    // A landing that was killed is recorded from its own event, which names the commits.
    !history.is_being_merged(&waiting.key) && history.waiting_branches().any(is_same)
}

/// What has become of a branch that is gone. `None` if it is back.
fn explain_absence(
    project: &Project,
    repo: &Repo,
    waiting: &Waiting,
    earlier: Option<&Examined>,
) -> Result<Option<Decision>> {
    let branch = &waiting.branch;
    let previewer = Previewer::new(repo);
    if previewer.commit(&branch.tip)?.is_none() {
        return Ok(Some(Decision::Deleted));
    }

    // The user may have changed the worker's lines before a squash.
    let last_seen = earlier.map(|earlier| &earlier.spec.tip);
    let target = previewer.target_tip(branch)?;
    for tip in last_seen.into_iter().chain([&branch.tip]) {
        if previewer.commit(tip)?.is_none() {
            continue;
        }
        let spec = waiting.preview_spec(tip.clone());
        let preview = previewer.preview_branch(branch, &spec, target.as_deref())?;
        if preview.is_merged {
            return Ok(Some(Decision::Merged { commit: None }));
        }
    }

    // A process was killed after it had put the branch away, and before it recorded that.
    if let Some(kept_as) = RejectedBranches::new(repo).kept_as(branch)? {
        let until = kept_until(project);
        return Ok(Some(if waiting.is_superseded {
            Decision::Superseded { kept_as, until }
        } else {
            Decision::Rejected { kept_as, until }
        }));
    }

    thread::sleep(RENAME_TIME);
    if previewer.tip(&branch.name)?.is_some() {
        return Ok(None);
    }
    let new_name = previewer.new_name(branch)?;
    let mut holders = previewer.branches_holding(&branch.tip)?.into_iter();
    // The branch of an item that came after this one holds its work too.
    let to = new_name.or_else(|| holders.find(|name| !name.starts_with(BRANCH_PREFIX)));
    Ok(Some(
        to.map_or(Decision::Deleted, |to| Decision::Moved { to }),
    ))
}

fn kept_until(project: &Project) -> Timestamp {
    time::saturating_add(Timestamp::now(), project.config.disk.keep.0)
}
