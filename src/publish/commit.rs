//! Commits fbatch's own files.
//!
//! A commit that cannot be made fails nothing: it stays pending, and the summary says why. Hooks
//! may take any time, so git runs without the records lock and without the ledger borrowed.

use std::collections::BTreeSet;

use super::{PageInputs, Publisher, commit_request};
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::base::text;
use crate::git::{CommitLock, CommitOutcome, Committer};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::Event;
use crate::sys::crash;

const MAX_ERROR_CHARS: usize = 2000;
const MAX_IGNORED_NAMED: usize = 6;

/// When a commit is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitMode {
    /// If work has finished or a decision was made, and no other process is committing.
    IfPending,
    /// As a runner exits: changed pages are reason enough, and it waits for the commit lock.
    Final,
}

/// Commits the results, and keeps the summary true about that. Returns whether a commit was made.
pub fn commit_results(
    publisher: &Publisher,
    inputs: &PageInputs,
    mode: CommitMode,
) -> Result<bool> {
    let mut made_commit = false;

    // A commit that ends an error still holds the page that reports it, so a second one follows.
    for is_follow_up in [false, true] {
        let before = ShownStatus::of(publisher.ledger().history());
        let pages_need_commit = (is_follow_up || mode == CommitMode::Final)
            && publisher.pages().has_uncommitted_pages();
        if pages_need_commit || is_commit_pending(publisher.ledger().history()) {
            made_commit |= commit_once(publisher, mode)?;
        }

        let after = ShownStatus::of(publisher.ledger().history());
        if after == before {
            break;
        }
        publisher.lock()?.write_pages(inputs)?;
        if after.error.is_some() {
            break;
        }
    }
    Ok(made_commit)
}

/// Whether the ledger holds results that have not been committed.
pub fn is_commit_pending(history: &History) -> bool {
    history.commits.pending.is_some() || history.commits.error.is_some()
}

/// Lets git pack what the commits have left. Returns false if another process is committing.
///
/// Git locks branches to pack them, which would get in the way of a running attempt.
pub fn run_git_maintenance(publisher: &Publisher) -> Result<bool> {
    let Some(lock) = CommitLock::try_acquire(&publisher.project().state_dir())? else {
        return Ok(false);
    };
    if let Some(repo) = publisher.repo()? {
        Committer::new(&repo, &lock).run_maintenance()?;
    }
    Ok(true)
}

/// The parts of the summary that a commit can change.
#[derive(PartialEq)]
struct ShownStatus {
    error: Option<String>,
    notices: usize,
}

impl ShownStatus {
    fn of(history: &History) -> Self {
        Self {
            error: history.commits.error.clone(),
            notices: history.run.as_ref().map_or(0, |run| run.notices.len()),
        }
    }
}

/// Tries to commit, and records how it went. Returns whether a commit was made.
fn commit_once(publisher: &Publisher, mode: CommitMode) -> Result<bool> {
    let project = publisher.project();
    let lock = match mode {
        CommitMode::IfPending => CommitLock::try_acquire(&project.state_dir())?,
        CommitMode::Final => Some(CommitLock::acquire(&project.state_dir())?),
    };
    let Some(lock) = lock else {
        return Ok(false);
    };

    // Archiving may go on meanwhile. What it adds after this position stays pending.
    let through = publisher.ledger().history().position;
    // If this commit fails, the recorded error keeps another one pending.
    publisher.pages().mark_committed();
    let outcome = run_commit(publisher, &lock)
        .unwrap_or_else(|error| CommitOutcome::Failed(error.to_string()));
    crash::point("committed");

    let made_commit = matches!(outcome, CommitOutcome::Done { .. });
    publisher
        .ledger()
        .transact(|history| Ok(outcome_events(project, history, outcome, through)))?;
    Ok(made_commit)
}

fn run_commit(publisher: &Publisher, lock: &CommitLock) -> Result<CommitOutcome> {
    let project = publisher.project();
    if project.config.git.commit
        && let Some(repo) = publisher.repo()?
    {
        let request = commit_request::build(project, publisher.ledger().history())?;
        return Ok(Committer::new(&repo, lock).commit(&request));
    }
    Ok(CommitOutcome::Unchanged {
        ignored: Vec::new(),
    })
}

/// The events that record a commit of all that the ledger held up to the position `through`.
fn outcome_events(
    project: &Project,
    history: &History,
    outcome: CommitOutcome,
    through: u64,
) -> Vec<Event> {
    let mut events = Vec::new();
    match outcome {
        CommitOutcome::Done { ignored, .. } | CommitOutcome::Unchanged { ignored } => {
            if let Some(run) = &history.run
                && let Some(text) = ignored_notice(project, &ignored)
                && run.notices.iter().all(|(_, known)| *known != text)
            {
                events.push(Event::Notice { text });
            }
            events.push(Event::Committed { through });
        }
        CommitOutcome::Deferred(reason) | CommitOutcome::Failed(reason) => {
            let reason =
                text::truncate(&Secrets::from_environment().mask(&reason), MAX_ERROR_CHARS);
            // A hook's output may differ each time although the error is the same.
            let known = history.commits.error.as_deref().unwrap_or_default();
            if known.lines().next() != reason.lines().next() {
                events.push(Event::Uncommitted { reason });
            }
        }
    }
    events
}

fn ignored_notice(project: &Project, ignored: &[String]) -> Option<String> {
    if ignored.is_empty() {
        return None;
    }

    let runs_dir = project.inbox_sibling("runs/");
    let names: BTreeSet<String> = ignored
        .iter()
        .map(|path| {
            if path.starts_with(&runs_dir) {
                &runs_dir
            } else {
                path
            }
        })
        .cloned()
        .collect();
    let names = text::list_up_to(names.into_iter(), MAX_IGNORED_NAMED);
    Some(format!("Not committed, because git ignores them: {names}"))
}
