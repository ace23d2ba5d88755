//! The commands that accept or reject branches: finds those that are meant, and says what became of
//! each.
//!
//! A merge may wait for a check, so the branches are chosen under the records lock, and decided
//! after it is released.

use std::fmt;
use std::time::Duration;

use super::{AcceptOptions, OpsError, OpsResult, accept_branches, reject_branch};
use crate::base::error::LogErr;
use crate::base::text;
use crate::evidence;
use crate::landing::{Candidate, Mode, Request};
use crate::ledger::runner_lock;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Branch, Decision, Key, State};
use crate::project::snapshot::Snapshot;
use crate::publish::{self, Publisher};
use crate::report::describe;

const MAX_TITLES_NAMED: usize = 5;

/// What the user wants done with a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Accept,
    Reject,
}

/// The receipt for a decision.
#[derive(Debug)]
pub struct Decided {
    pub item_id: String,
    pub branch: String,
    /// Whether the user got what they chose. A merge can be stopped, and a branch that is merged
    /// already cannot be rejected.
    pub is_as_chosen: bool,
    pub(super) title: String,
    /// The decision as a phrase, such as "merged into `main`".
    pub(super) description: String,
    /// The titles of other items whose work was merged along with the branch.
    pub(super) merged_along: Vec<String>,
}

impl Decided {
    pub(super) fn new(
        project: &Project,
        candidate: &Candidate,
        choice: Choice,
        decision: Decision,
    ) -> Self {
        Self {
            item_id: candidate.item_id.clone(),
            branch: candidate.id.name.clone(),
            title: candidate.title.clone(),
            description: describe::branch_decision(&candidate.branch, &decision, project),
            is_as_chosen: matches!(
                (choice, decision),
                (Choice::Accept, Decision::Merged { .. })
                    | (Choice::Reject, Decision::Rejected { .. })
            ),
            merged_along: Vec::new(),
        }
    }

    /// The receipt for a branch about which nothing is recorded. `description` follows "was".
    fn untouched(candidate: &Candidate, description: String) -> Self {
        Self {
            item_id: candidate.item_id.clone(),
            branch: candidate.id.name.clone(),
            title: candidate.title.clone(),
            description,
            is_as_chosen: false,
            merged_along: Vec::new(),
        }
    }
}

impl fmt::Display for Decided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "“{}” was {}", self.title, self.description)?;
        if !self.merged_along.is_empty() {
            let titles = self.merged_along.iter().map(|title| format!("“{title}”"));
            let titles = text::list_up_to(titles, MAX_TITLES_NAMED);
            write!(f, ", with the work that it came after: {titles}")?;
        }
        Ok(())
    }
}

/// What came of accepting everything.
#[derive(Debug)]
pub struct AcceptedAll {
    pub tried: Vec<Decided>,
    /// The waiting branches that the user must look at first.
    pub left_out: Vec<Decided>,
}

/// Merges the branches that `names` stand for. Each is a branch, or an item with one that waits.
pub fn accept(
    project: &Project,
    names: &[String],
    options: AcceptOptions,
) -> OpsResult<Vec<Decided>> {
    let (publisher, candidates, mut receipts) = find_named(project, names, Choice::Accept)?;
    receipts.extend(merge(&publisher, candidates, Mode::Chosen, options)?);
    publisher.lock()?.publish();
    Ok(receipts)
}

/// Merges all the completed work that waits and has no warning, as far as it passes together.
pub fn accept_all(project: &Project, options: AcceptOptions) -> OpsResult<AcceptedAll> {
    let publisher = open(project)?;
    let mut candidates = Vec::new();
    let mut left_out = Vec::new();
    for (job, branch) in waiting_in_order(publisher.ledger().history()) {
        let candidate = Candidate::new(job, branch);
        match reason_to_leave_out(job) {
            Some(reason) => left_out.push(Decided::untouched(
                &candidate,
                format!("left out: {reason}"),
            )),
            None => candidates.push(candidate),
        }
    }

    let tried = merge(&publisher, candidates, Mode::AmongAll, options)?;
    publisher.lock()?.publish();
    Ok(AcceptedAll { tried, left_out })
}

/// Drops the branches that `names` stand for, as in [`accept`].
pub fn reject(project: &Project, names: &[String]) -> OpsResult<Vec<Decided>> {
    let (publisher, candidates, mut receipts) = find_named(project, names, Choice::Reject)?;
    for candidate in &candidates {
        receipts.push(match reject_branch(&publisher, candidate) {
            Ok(receipt) => receipt,
            Err(error) if names.len() == 1 => return Err(error),
            Err(error) => Decided::untouched(candidate, format!("not rejected: {error}")),
        });
    }
    publisher.lock()?.publish();
    Ok(receipts)
}

/// Returns a receipt for each of `candidates`.
fn merge(
    publisher: &Publisher,
    candidates: Vec<Candidate>,
    mode: Mode,
    options: AcceptOptions,
) -> OpsResult<Vec<Decided>> {
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let requests: Vec<Request> = candidates
        .into_iter()
        .map(|candidate| Request { candidate, mode })
        .collect();
    let receipts = accept_branches(publisher, &requests, options);

    // A runner would remove the check's checkout by itself.
    if runner_lock::live_runners(&publisher.project().state_dir()).is_empty() {
        publish::remove_idle_checkouts(publisher, Duration::ZERO);
    }

    let mut receipts = receipts?;
    for Request { candidate, .. } in &requests {
        if receipts.iter().all(|one| one.branch != candidate.id.name) {
            let error = OpsError::already_decided(candidate);
            if mode == Mode::Chosen && requests.len() == 1 {
                return Err(error);
            }
            receipts.push(Decided::untouched(
                candidate,
                format!("left alone: {error}"),
            ));
        }
    }
    Ok(receipts)
}

/// Opens the project, with all that has ended archived and no merge half done.
fn open(project: &Project) -> OpsResult<Publisher> {
    let publisher = Publisher::open(project)?;
    super::finish_interrupted_merge(&publisher)?;
    publish::close_finished_worktrees(&publisher)?;
    // A job is archived as it ended, before the decision. If that fails, the publishing after the
    // decision fails too, and reports it.
    publisher.lock()?.archive_finished().log_debug();
    Ok(publisher)
}

/// The waiting branches that `names` stand for, and the receipts for those that turn out to be
/// merged. A name that stands for neither is an error, before anything is decided.
fn find_named(
    project: &Project,
    names: &[String],
    choice: Choice,
) -> OpsResult<(Publisher, Vec<Candidate>, Vec<Decided>)> {
    let snapshot = Snapshot::take(project.clone())?;
    let mut keys = Vec::new();
    for name in names {
        keys.push(match snapshot.history.owner_of_branch(name) {
            Some(job) => (job.item.key.clone(), Some(name)),
            None => (snapshot.resolve(name)?, None),
        });
    }

    let publisher = open(project)?;
    let ledger = publisher.ledger();
    let mut candidates: Vec<Candidate> = Vec::new();
    let mut receipts = Vec::new();
    for (name, (key, branch_name)) in names.iter().zip(keys) {
        let (job, branch) =
            find_branch(ledger.history(), &snapshot.history, name, key, branch_name)?;
        let candidate = Candidate::new(job, branch);
        match job.decision(branch) {
            Some(merged @ Decision::Merged { .. }) => {
                receipts.push(Decided::new(project, &candidate, choice, merged.clone()));
            }
            _ if candidates.iter().any(|other| other.id == candidate.id) => {}
            _ => candidates.push(candidate),
        }
    }
    drop(ledger);
    Ok((publisher, candidates, receipts))
}

/// The one waiting branch of the item `key`. Without one, it is a branch that the user may still
/// take for waiting: it was merged by hand, along with another, or since the history `earlier`.
fn find_branch<'a>(
    history: &'a History,
    earlier: &History,
    name: &str,
    key: Key,
    branch_name: Option<&String>,
) -> OpsResult<(&'a Job, &'a Branch)> {
    let mut waiting = Vec::new();
    let mut merged = None;
    for job in history.jobs().filter(|job| job.item.key == key) {
        for branch in job.branches() {
            if branch_name.is_some_and(|name| *name != branch.name) {
                continue;
            }
            if job.undecided_branches().contains(&branch) {
                waiting.push((job, branch));
            } else if let Some(Decision::Merged { commit }) = job.decision(branch)
                && (commit.is_none() || earlier.waiting_branch(&job.branch_id(branch)).is_some())
            {
                merged = Some((job, branch));
            }
        }
    }

    let name = name.to_owned();
    match waiting.as_slice() {
        [only] => Ok(*only),
        [] => merged.ok_or(OpsError::NoUndecidedBranch { name, key }),
        several => {
            let branches = several.iter().map(|(_, branch)| branch.name.clone());
            let branches = branches.collect();
            Err(OpsError::SeveralBranches { name, branches })
        }
    }
}

/// The waiting branches: first those that have passed a rehearsal together, and then the others in
/// the order in which they first finished.
fn waiting_in_order(history: &History) -> Vec<(&Job, &Branch)> {
    let mut waiting: Vec<_> = history.waiting_branches().collect();
    let rehearsal = history.current_rehearsal();
    let passing = rehearsal.map_or(Vec::new(), |rehearsal| rehearsal.passing_ids());
    waiting.sort_by_key(|(job, branch)| {
        let place = passing.iter().position(|id| id.name == branch.name);
        (place.unwrap_or(usize::MAX), job.first_finished())
    });
    waiting
}

/// Why the branches of `job` are merged only if the user names them.
fn reason_to_leave_out(job: &Job) -> Option<String> {
    let state = job.outcome()?.state;
    let iterations = job.setup.as_ref()?.plan.iterations;

    if state != State::Completed {
        Some("it did not complete, so its work is partial".to_owned())
    } else if iterations > Some(1) {
        Some("it is one of several alternatives".to_owned())
    } else if let Some(warning) = evidence::job::warnings(job).first() {
        Some(format!("it has a warning: {}", warning.message))
    } else {
        job.attention().map(str::to_owned)
    }
}
