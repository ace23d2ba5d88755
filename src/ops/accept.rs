//! Merges the branches that the user has accepted, once their workers' checks pass on the result.

use super::accept_reject::{Choice, Decided};
use super::{MergeChecker, OpsError, OpsResult, action_log};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::git::Repo;
use crate::landing::{CheckResult, Checks, Landing, Mode, Outcome, Request};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Branch, Decision, Event};
use crate::publish::Publisher;
use crate::worker::checker::{CheckOutcome, CommitCheck};

/// How an Accept checks the merged result.
#[derive(Clone, Copy)]
pub struct AcceptOptions<'a> {
    pub skips_check: bool,
    /// Called before the first check, which may take long.
    pub on_check: &'a dyn Fn(),
    /// Polled during a check. A stop is an error, and changes nothing.
    pub should_stop: &'a dyn Fn() -> bool,
}

/// Merges those of `requests` that pass together, and records what became of each.
///
/// Of several processes that hold the same request, one carries it out. The others get no receipt
/// for it.
pub fn accept_branches(
    publisher: &Publisher,
    requests: &[Request],
    options: AcceptOptions,
) -> OpsResult<Vec<Decided>> {
    let project = publisher.project();
    let repo = publisher.repo()?.ok_or(OpsError::NotInRepository)?;

    let mut checks = Vec::new();
    if !options.skips_check {
        let ledger = publisher.ledger();
        let jobs = requests
            .iter()
            .flat_map(|request| jobs_merged_by(request, ledger.history(), &repo));
        checks = CommitCheck::of_jobs(project, jobs);
    }
    let mut checks = WorkersChecks {
        checker: MergeChecker::new(publisher, &repo, checks, options.should_stop),
        options,
    };

    let outcomes = with_landing(publisher, &repo, |landing| {
        landing.land(requests, &mut checks)
    })?;
    Ok(outcomes.iter().map(|one| receipt(project, one)).collect())
}

/// The job of `request`, and those whose waiting work would come with it.
fn jobs_merged_by<'a>(request: &Request, history: &'a History, repo: &Repo) -> Vec<&'a Job> {
    let Some(job) = request.candidate.job(history) else {
        return Vec::new();
    };

    let mut jobs = vec![job];
    if request.mode == Mode::Chosen && !job.item.options.after.is_empty() {
        // A commit that git cannot find is not on the branch.
        let tip = &request.candidate.id.tip;
        let is_held = |branch: &Branch| repo.descends_from(tip, &branch.tip).unwrap_or(false);
        let waiting = history.waiting_branches().map(|(other, _)| other);
        jobs.extend(waiting.filter(|other| {
            let mut saved = other.results().filter_map(|result| result.branch.as_ref());
            saved.any(is_held)
        }));
    }
    jobs
}

/// Finishes the merge of a process that was killed, if there is one.
pub fn finish_interrupted_merge(publisher: &Publisher) -> Result<()> {
    match publisher.repo()? {
        Some(repo) => with_landing(publisher, &repo, |landing| landing.finish_interrupted()),
        None => publisher.ledger().record(vec![Event::MergeEnded]),
    }
}

pub(super) fn with_landing<T>(
    publisher: &Publisher,
    repo: &Repo,
    work: impl FnOnce(&Landing) -> T,
) -> T {
    let project = publisher.project();
    work(&Landing {
        repo,
        state_dir: &project.state_dir(),
        ledger: publisher.shared_ledger(),
        log: &|outcomes| log_events(project, outcomes),
    })
}

fn receipt(project: &Project, outcome: &Outcome) -> Decided {
    let candidate = &outcome.request.candidate;
    Decided {
        merged_along: outcome.merged_along.clone(),
        ..Decided::new(project, candidate, Choice::Accept, outcome.decision.clone())
    }
}

/// The summary's lines about `outcomes`. A night's worth of merges shares one.
fn log_events(project: &Project, outcomes: &[Outcome]) -> Vec<Event> {
    let is_one_of_all = |outcome: &&Outcome| {
        outcome.request.mode == Mode::AmongAll
            && matches!(outcome.decision, Decision::Merged { .. })
    };
    let (mut merged, mut named): (Vec<&Outcome>, Vec<&Outcome>) =
        outcomes.iter().partition(is_one_of_all);

    let mut events = Vec::new();
    if let [first, _, ..] = merged.as_slice() {
        let target = first.request.candidate.branch.target.as_deref();
        let target = text::code_span(target.unwrap_or_default());
        let count = merged.len();
        events.push(action_log(&format!(
            "{count} branches were merged into {target} together"
        )));
    } else {
        named.append(&mut merged);
    }
    events.extend(named.iter().map(|one| action_log(&receipt(project, one))));
    events
}

/// The checks of the workers that made the branches.
struct WorkersChecks<'a> {
    checker: MergeChecker<'a>,
    options: AcceptOptions<'a>,
}

impl Checks for WorkersChecks<'_> {
    fn have_passed(&mut self, commit: &str) -> Result<bool> {
        self.checker.has_passed(commit)
    }

    fn run(&mut self, commit: &str) -> Result<CheckResult> {
        match self.checker.check(commit)? {
            // A doubt is a warning, and the user accepts a branch whatever its warnings are.
            CheckOutcome::Passed { .. } => Ok(CheckResult::Passed),
            CheckOutcome::Failed { check, cause, log } => {
                let log = text::code_span(&log);
                Ok(CheckResult::Failed {
                    cause: format!("{cause}; see {log}"),
                    check: Some(Box::new(check)),
                })
            }
            CheckOutcome::NotRun(cause) => Ok(CheckResult::Failed { cause, check: None }),
            CheckOutcome::Stopped => Err(Error::refused(
                "the check was stopped, so nothing was merged",
            )),
        }
    }

    fn announce(&mut self) {
        (self.options.on_check)();
    }

    fn should_stop(&self) -> bool {
        (self.options.should_stop)()
    }
}
