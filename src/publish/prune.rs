//! Removes what is older than `disk.keep`: logs, idle worktrees and rejected branches.
//!
//! No result is ever removed.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::Publisher;
use crate::base::error::{IoContext, LogErr, Result};
use crate::fs::{dir, replace};
use crate::git::{GitError, RejectedBranches, Worktrees};
use crate::model::history::History;

/// A temporary file of this age was left by a crash.
const STALE_TEMP_AGE: Duration = Duration::from_secs(3600);

/// Removes the project's stale temporary files and all that has outlived `disk.keep`.
pub fn prune(publisher: &Publisher) -> Result<()> {
    let state_dir = publisher.project().state_dir();

    for file in entries_older_than(&state_dir.join(replace::TEMP_DIR), STALE_TEMP_AGE)? {
        dir::remove_file(&file.path()).log_debug();
    }

    let mut ledger = publisher.ledger();
    ledger.catch_up()?;
    let runs_in_use = runs_in_use(ledger.history());
    let branches_in_use = branches_in_use(ledger.history());
    let undecided = undecided_branches(ledger.history());
    let unconfirmed = ledger.history().unconfirmed_time(Timestamp::now());
    let keep = publisher.project().config.disk.keep.0;
    let keep = keep.saturating_add(unconfirmed);
    drop(ledger);

    for logs in entries_older_than(&state_dir.join("logs"), keep)? {
        if !runs_in_use.contains(&*logs.file_name().to_string_lossy()) {
            let path = logs.path();
            fs::remove_dir_all(&path)
                .context("remove", &path)
                .log_debug();
        }
    }

    let Some(repo) = publisher.repo()? else {
        return Ok(());
    };
    let worktrees = Worktrees::new(&repo);
    for branch in worktrees.prune(keep)? {
        if !branches_in_use.contains(&branch) {
            // Closing commits its work to its branch, from which a later attempt recreates it.
            match worktrees.close(&branch) {
                Err(GitError::TakenOver(_)) => {}
                closed => closed?,
            }
        }
    }

    worktrees.prune_update_results(|branch| undecided.contains(branch))?;

    let cutoff = Timestamp::now().checked_sub(keep).unwrap_or(Timestamp::MIN);
    RejectedBranches::new(&repo).prune(cutoff)?;
    Ok(())
}

/// The latest run, and those in which an unfinished job began.
fn runs_in_use(history: &History) -> HashSet<String> {
    history
        .active()
        .filter_map(|job| job.setup.as_ref())
        .map(|setup| &setup.run)
        .chain(history.run.as_ref().map(|run| &run.id))
        .cloned()
        .collect()
}

/// The branches whose worktree an attempt may be using.
///
/// An attempt may start at any moment, before the ledger shows it, unless its job waits for an
/// answer.
fn branches_in_use(history: &History) -> HashSet<String> {
    history
        .active()
        .filter(|job| job.is_running() || job.open_questions().next().is_none())
        .flat_map(|job| job.attempts())
        .filter_map(|attempt| attempt.start.worktree.clone())
        .collect()
}

/// The branches that wait for the user, and those of the jobs that have not finished.
fn undecided_branches(history: &History) -> HashSet<String> {
    let mut names = HashSet::new();
    for job in history.jobs() {
        let branches = match job.end {
            Some(_) => job.undecided_branches(),
            None => job.branches(),
        };
        names.extend(branches.into_iter().map(|branch| branch.name.clone()));
    }
    names.extend(
        history
            .active()
            .filter_map(|job| job.setup.as_ref()?.branch.clone()),
    );
    names
}

fn entries_older_than(parent: &Path, min_age: Duration) -> Result<Vec<DirEntry>> {
    let mut entries = dir::list(parent)?;
    entries.retain(|entry| age(entry).is_some_and(|age| age > min_age));
    Ok(entries)
}

/// The time since an entry was modified. One whose age is unknown is kept.
fn age(entry: &DirEntry) -> Option<Duration> {
    entry.metadata().ok()?.modified().ok()?.elapsed().ok()
}
