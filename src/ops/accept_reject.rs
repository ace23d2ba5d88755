//! Accepts or rejects a job's branch.
//!
//! A merge waits for the commit lock, which an automatic merge holds for as long as its check runs.
//! So a decision has two steps: a [`DecisionRequest`] is made under the records lock, and
//! [`decide_branch`] carries it out after that lock is released.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{OpsError, OpsResult, action_log, find_job};
use crate::base::error::LogErr;
use crate::base::{text, time};
use crate::fs::lock::FileLock;
use crate::git::{CommitLock, MergeOutcome, Merger, RejectedBranches, Repo};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Branch, Decision, Event, Item, Key};
use crate::project::snapshot::Snapshot;
use crate::publish::{self, Publisher};
use crate::report::describe;
use crate::worker::merge;

/// Held from the check that a branch is undecided until the decision is recorded. It is taken
/// before the commit lock, and never together with the records lock.
const LOCK_FILE: &str = "decide.lock";
const MAX_TITLES_NAMED: usize = 5;

/// What the user wants done with a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Accept,
    Reject,
}

/// The user's choice for one branch, as things were when it was made.
#[derive(Clone, Debug)]
pub struct DecisionRequest {
    item: Arc<Item>,
    job_number: u32,
    branch: Branch,
    choice: Choice,
    /// A decision beyond this many makes the request stale, even one that left the branch waiting.
    earlier_decisions: usize,
}

impl DecisionRequest {
    pub(super) fn new(job: &Job, branch: &Branch, choice: Choice) -> Self {
        Self {
            item: Arc::clone(&job.item),
            job_number: job.number,
            branch: branch.clone(),
            choice,
            earlier_decisions: decision_count(job, branch),
        }
    }
}

/// The receipt for a decision.
#[derive(Debug)]
pub struct Decided {
    pub item: Arc<Item>,
    choice: Choice,
    decision: Decision,
    /// The decision as a phrase, such as "merged into `main`".
    description: String,
    /// The titles of other items whose work was merged along with the branch.
    merged_along: Vec<String>,
}

impl Decided {
    /// Whether the user got what they chose. A merge can be stopped, and a branch that is merged
    /// already cannot be rejected.
    pub fn is_as_chosen(&self) -> bool {
        matches!(
            (self.choice, &self.decision),
            (Choice::Accept, Decision::Merged { .. }) | (Choice::Reject, Decision::Rejected { .. })
        )
    }
}

impl fmt::Display for Decided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "“{}” was {}", self.item.title, self.description)?;
        if !self.merged_along.is_empty() {
            let titles = self.merged_along.iter().map(|title| format!("“{title}”"));
            let titles = text::list_up_to(titles, MAX_TITLES_NAMED);
            write!(f, ", with the work that it came after: {titles}")?;
        }
        Ok(())
    }
}

/// Accepts or rejects the branch called `name`, or the only undecided branch of the item `name`.
pub fn decide(project: &Project, name: &str, choice: Choice) -> OpsResult<Decided> {
    let snapshot = Snapshot::take(project.clone())?;
    let owner = snapshot
        .history
        .jobs()
        .rfind(|job| job.branches().iter().any(|branch| branch.name == name));
    let (key, branch_name) = match owner {
        Some(job) => (job.item.key.clone(), Some(name)),
        None => (snapshot.resolve(name)?, None),
    };

    let publisher = Publisher::open(project)?;
    publish::close_finished_worktrees(&publisher)?;
    let mut records = publisher.lock()?;
    // The job is archived as it ended, before the decision. If that fails, the publishing below
    // fails too, and reports it.
    records.archive_finished().log_debug();
    let mut requests = possible_requests(records.history(), &key, choice);
    drop(records);

    if let Some(branch_name) = branch_name {
        requests.retain(|request| request.branch.name == branch_name);
    }
    let name = name.to_owned();
    let receipt = match requests.as_slice() {
        [request] => decide_branch(&publisher, request)?,
        [] => return Err(OpsError::NoUndecidedBranch { name, key }),
        several => {
            let branches = several
                .iter()
                .map(|request| request.branch.name.clone())
                .collect();
            return Err(OpsError::SeveralBranches { name, branches });
        }
    };

    publisher.lock()?.publish();
    Ok(receipt)
}

/// A request for each of an item's undecided branches.
fn possible_requests(history: &History, key: &Key, choice: Choice) -> Vec<DecisionRequest> {
    let mut requests = Vec::new();
    for job in history.jobs().filter(|job| job.item.key == *key) {
        for branch in job.undecided_branches() {
            requests.push(DecisionRequest::new(job, branch, choice));
        }
    }
    requests
}

/// Merges or drops a branch, and records the decision. This may wait for as long as a check runs.
///
/// Of several processes that hold the same request, one carries it out. The others get
/// [`OpsError::AlreadyDecided`].
pub fn decide_branch(publisher: &Publisher, request: &DecisionRequest) -> OpsResult<Decided> {
    let project = publisher.project();
    let repo = publisher.repo()?.ok_or(OpsError::NotInRepository)?;
    let _lock = FileLock::wait(&project.state_dir(), LOCK_FILE)?;

    let mut ledger = publisher.ledger();
    ledger.catch_up()?;
    check_is_current(ledger.history(), request)?;
    let mut included = possible_dependencies(ledger.history(), &request.item);
    drop(ledger);

    included.retain(|other| {
        contains(&repo, &request.branch.tip, &other.branch)
            && !contains(&repo, &target_ref(&request.branch), &other.branch)
    });
    let decision = apply_choice(project, &repo, request, &included)?;

    let mut merged_along = Vec::new();
    if matches!(decision, Decision::Merged { .. }) {
        merged_along.extend(included.into_iter().map(|other| other.title));
    }
    let receipt = Decided {
        item: Arc::clone(&request.item),
        choice: request.choice,
        description: describe::branch_decision(&request.branch, &decision, project),
        decision: decision.clone(),
        merged_along,
    };
    let event = Event::Decided {
        key: request.item.key.clone(),
        job_number: request.job_number,
        branch: request.branch.name.clone(),
        decision,
    };
    publisher
        .ledger()
        .record(vec![event, action_log(&receipt)])?;
    Ok(receipt)
}

fn check_is_current(history: &History, request: &DecisionRequest) -> OpsResult<()> {
    // A job that is gone from the history has no undecided branch.
    match find_job(history, &request.item.key, request.job_number) {
        Ok(job) if decision_count(job, &request.branch) == request.earlier_decisions => Ok(()),
        _ => Err(OpsError::AlreadyDecided {
            branch: request.branch.name.clone(),
            key: request.item.key.clone(),
        }),
    }
}

fn decision_count(job: &Job, branch: &Branch) -> usize {
    job.decisions.get(&branch.name).map_or(0, Vec::len)
}

/// Another item's branch.
struct OtherWork {
    title: String,
    branch: Branch,
    is_rejected: bool,
}

/// The branches that `item`'s may have started from, and would then bring along in a merge.
fn possible_dependencies(history: &History, item: &Item) -> Vec<OtherWork> {
    if item.options.after.is_empty() {
        return Vec::new();
    }

    let mut others = Vec::new();
    for job in history.jobs().filter(|job| job.item.key != item.key) {
        for branch in job.branches() {
            others.push(OtherWork {
                title: job.item.title.clone(),
                branch: branch.clone(),
                is_rejected: matches!(job.decision(branch), Some(Decision::Rejected { .. })),
            });
        }
    }
    others
}

fn apply_choice(
    project: &Project,
    repo: &Repo,
    request: &DecisionRequest,
    included: &[OtherWork],
) -> OpsResult<Decision> {
    let branch = &request.branch;
    match request.choice {
        Choice::Accept => match included.iter().find(|other| other.is_rejected) {
            Some(rejected) => Ok(Decision::Stopped {
                reason: format!(
                    "it holds the work of “{}”, which was rejected; reject it too, and \
                     `fbatch retry {}` does it without",
                    rejected.title, request.item.key
                ),
            }),
            None => merge_branch(project, repo, request),
        },
        // The user has merged it by hand. The merge finds that, and deletes the branch.
        Choice::Reject if contains(repo, &target_ref(branch), branch) => {
            merge_branch(project, repo, request)
        }
        Choice::Reject => Ok(Decision::Rejected {
            kept_as: RejectedBranches::new(repo).reject(branch)?,
            until: time::saturating_add(Timestamp::now(), project.config.disk.keep.0),
        }),
    }
}

fn merge_branch(project: &Project, repo: &Repo, request: &DecisionRequest) -> OpsResult<Decision> {
    let lock = CommitLock::acquire(&project.state_dir())?;
    let outcome = Merger::new(repo, &lock)
        .merge(&request.branch, &merge::merge_message(&request.item.title))
        .unwrap_or_else(|error| MergeOutcome::Stopped(error.to_string()));
    Ok(merge::to_decision(outcome))
}

/// The revision that `branch` would be merged into.
fn target_ref(branch: &Branch) -> String {
    match &branch.target {
        Some(name) => format!("refs/heads/{name}"),
        None => "HEAD".to_owned(),
    }
}

/// Whether `revision` has all the commits of `branch`. If git cannot find either, it has not.
fn contains(repo: &Repo, revision: &str, branch: &Branch) -> bool {
    repo.descends_from(revision, &branch.tip).unwrap_or(false)
}
