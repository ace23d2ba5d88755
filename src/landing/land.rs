//! Checks the merged result of some branches, and moves their target to what passes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::locks::{DecisionLock, Turn};
use super::plan::{self, Plan, Purpose, Refusals};
use super::{KnownBranches, Mode, Outcome, Request, Stack};
use crate::base::error::Result;
use crate::git::{CommitLock, GitError, Repo};
use crate::ledger::Ledger;
use crate::model::stored::{Check, Decision, Event};
use crate::schedule::bisect;
use crate::sys::crash;

/// How often to start again, when the work keeps changing during its check.
const MAX_TRIES: usize = 5;
/// After this many, fbatch's own commits wait for the check, since they may be what changes it.
const TRIES_BESIDE_COMMITS: usize = 2;

/// The checks that a merged result must pass.
pub trait Checks {
    /// Whether all have passed on the work of `commit`. It runs nothing.
    fn have_passed(&mut self, commit: &str) -> Result<bool>;

    /// Runs those that have not. A request to stop is an error.
    fn run(&mut self, commit: &str) -> Result<CheckResult>;

    /// Called once it is clear that a check must run, which may take long.
    fn announce(&mut self);

    fn should_stop(&self) -> bool;
}

pub enum CheckResult {
    Passed,
    Failed {
        /// A clause that says how.
        cause: String,
        /// The check, if the worker could be asked to make it pass.
        check: Option<Box<Check>>,
    },
}

/// The check that each branch has made fail, by the name of the branch.
type FailedChecks = BTreeMap<String, Box<Check>>;

/// Merges branches into the user's, and records the decisions.
pub struct Landing<'a> {
    pub repo: &'a Repo,
    pub state_dir: &'a Path,
    pub ledger: &'a Mutex<Ledger>,
    /// The events to record together with the decisions.
    pub log: &'a dyn Fn(&[Outcome]) -> Vec<Event>,
}

/// What came of trying to move the target.
enum Move {
    Done(Vec<Outcome>),
    /// These branches cannot be merged, but the rest may.
    Refused(Refusals),
    /// The target or a branch has changed since the check.
    Outdated,
}

impl Landing<'_> {
    /// Merges those of `requests` that pass `checks` together, with one move of each target. A
    /// branch that another process has decided or reopened meanwhile gets no outcome.
    pub fn land(&self, requests: &[Request], checks: &mut dyn Checks) -> Result<Vec<Outcome>> {
        self.finish_interrupted()?;

        let mut outcomes = Vec::new();
        let mut remaining = plan::in_merge_order(requests);
        while let Some(first) = remaining.first() {
            let target = first.candidate.branch.target.clone();
            let is_for_target = |request: &mut Request| request.candidate.branch.target == target;
            let requests: Vec<Request> = remaining.extract_if(.., is_for_target).collect();

            outcomes.extend(match &target {
                Some(target) if self.repo.branch_exists(target) => {
                    self.land_on(target, &requests, checks)?
                }
                Some(target) => self.stop_all(&requests, |name| {
                    format!("the branch {target} is gone; merge {name} by hand")
                })?,
                None => self.stop_all(&requests, |name| {
                    format!("{name} was started on a detached HEAD; merge it by hand")
                })?,
            });
        }
        Ok(outcomes)
    }

    fn land_on(
        &self,
        target: &str,
        requests: &[Request],
        checks: &mut dyn Checks,
    ) -> Result<Vec<Outcome>> {
        let mut refusals = Refusals::new();
        let mut failed_checks = FailedChecks::new();
        let mut turn = None;
        let mut tries = 0;

        while tries < MAX_TRIES {
            let holds_commits = turn.is_some() && tries >= TRIES_BESIDE_COMMITS;
            let commit_lock = holds_commits.then(|| CommitLock::acquire(self.state_dir));
            let commit_lock = commit_lock.transpose()?;

            let (known, current) = self.read_history(requests)?;
            let mut plan = self.empty_plan(target, &known, Purpose::Check)?;
            plan.add_all(&current, &refusals);

            if needs_check(&plan, checks)? {
                if turn.is_none() {
                    checks.announce();
                    turn = Some(Turn::wait(self.state_dir, || checks.should_stop())?);
                    continue;
                }
                if let CheckResult::Failed { cause, check } = checks.run(plan.stack.tip())? {
                    let (culprits, check) =
                        find_culprits(&plan, target, &current, cause, check, checks)?;
                    failed_checks.extend(culprits.keys().cloned().zip(check));
                    refusals.extend(culprits);
                    continue;
                }
                crash::point("landing checked");
            }

            let commit_lock =
                commit_lock.map_or_else(|| CommitLock::acquire(self.state_dir), Ok)?;
            match self.try_move(
                &commit_lock,
                target,
                requests,
                &refusals,
                &failed_checks,
                checks,
            )? {
                Move::Done(outcomes) => return Ok(outcomes),
                Move::Refused(more) => refusals.extend(more),
                Move::Outdated => tries += 1,
            }
        }

        self.stop_all(requests, |name| match refusals.get(name) {
            Some(reason) => reason.clone(),
            None => format!("{target} kept moving during the merge; try again"),
        })
    }

    /// Makes the stack again on the target as it is now, and moves the target if that has passed.
    fn try_move(
        &self,
        commit_lock: &CommitLock,
        target: &str,
        requests: &[Request],
        refusals: &Refusals,
        failed_checks: &FailedChecks,
        checks: &mut dyn Checks,
    ) -> Result<Move> {
        let decision_lock = DecisionLock::acquire(self.state_dir)?;
        self.finish_intent(commit_lock, &decision_lock)?;

        let (known, current) = self.read_history(requests)?;
        let mut plan = self.empty_plan(target, &known, Purpose::Merge)?;
        plan.add_all(&current, refusals);
        // The plan for a check closes no worktree and signs nothing, so it would not meet these.
        if !plan.errors.is_empty() {
            return Ok(Move::Refused(plan.errors));
        }
        if needs_check(&plan, checks)? || !self.record_intent(&plan)? {
            return Ok(Move::Outdated);
        }

        let mut outcomes = plan.outcomes(&current);
        for outcome in &mut outcomes {
            if let Decision::Stopped { failed_check, .. } = &mut outcome.decision {
                *failed_check = failed_checks
                    .get(&outcome.request.candidate.id.name)
                    .cloned();
            }
        }
        let mut events = Vec::from_iter(outcomes.iter().filter_map(stop_event));
        events.extend((self.log)(&outcomes));

        Ok(match self.carry_out(commit_lock, &plan.intent(), events)? {
            Ok(true) => Move::Done(outcomes),
            Ok(false) => Move::Outdated,
            Err(error) => Move::Refused(self.blame(&plan, &error)?),
        })
    }

    /// The branches to leave out since the target could not move: those that change a file that is
    /// in the way, or else all.
    fn blame(&self, plan: &Plan, error: &GitError) -> Result<Refusals> {
        let mut refusals = Refusals::new();
        for step in &plan.steps {
            if let Some(error) = self.repo.overwritten_by(error, &step.from, &step.to)? {
                refusals.insert(step.branch.clone(), error.to_string());
            }
        }

        if refusals.is_empty() {
            let branches = plan.steps.iter().map(|step| step.branch.clone());
            refusals.extend(branches.map(|branch| (branch, error.to_string())));
        }
        Ok(refusals)
    }

    /// Records that no branch was merged, for the `reason` that each name gives.
    fn stop_all(
        &self,
        requests: &[Request],
        reason: impl Fn(&str) -> String,
    ) -> Result<Vec<Outcome>> {
        let _lock = DecisionLock::acquire(self.state_dir)?;
        let (_, current) = self.read_history(requests)?;
        let outcomes: Vec<Outcome> = current
            .iter()
            .map(|request| request.stopped(reason(&request.candidate.id.name)))
            .collect();

        let mut events = Vec::from_iter(outcomes.iter().filter_map(stop_event));
        events.extend((self.log)(&outcomes));
        self.ledger().record(events)?;
        Ok(outcomes)
    }

    /// What the history says now, and those of `requests` that still hold.
    fn read_history(&self, requests: &[Request]) -> Result<(KnownBranches, Vec<Request>)> {
        let mut ledger = self.ledger();
        ledger.catch_up()?;

        let history = ledger.history();
        let mut current = requests.to_vec();
        current.retain(|request| request.candidate.is_current(history));
        Ok((KnownBranches::of(history), current))
    }

    fn empty_plan<'a>(
        &'a self,
        target: &'a str,
        known: &'a KnownBranches,
        purpose: Purpose,
    ) -> Result<Plan<'a>> {
        let stack = Stack::new(self.repo, target, known)?;
        Ok(Plan::new(self.repo, target, stack, purpose))
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn needs_check(plan: &Plan, checks: &mut dyn Checks) -> Result<bool> {
    Ok(!plan.steps.is_empty() && !checks.have_passed(plan.stack.tip())?)
}

/// The branches to leave out of a `plan` that fails with `cause`: the first that makes it fail, or
/// all if the target fails without them. If one is to blame, the check that it fails comes too.
fn find_culprits(
    plan: &Plan,
    target: &str,
    requests: &[Request],
    cause: String,
    mut first_check: Option<Box<Check>>,
    checks: &mut dyn Checks,
) -> Result<(Refusals, Option<Box<Check>>)> {
    // An automatic merge has one branch, and nobody is waiting for a closer explanation.
    let is_automatic = requests.iter().any(|one| one.mode == Mode::Automatic);
    let mut first_cause = cause.clone();
    let count = if is_automatic {
        plan.steps.len()
    } else {
        bisect::first_failing(plan.steps.len(), |count| -> Result<bool> {
            let CheckResult::Failed { cause, check } = checks.run(&plan.steps[count].from)? else {
                return Ok(true);
            };
            first_cause = cause;
            first_check = check;
            Ok(false)
        })?
    };

    let lead = Decision::MERGED_CHECK_FAILED;
    let (culprits, reason) = match count {
        0 => (
            &plan.steps[..],
            format!(
                "{lead}, {cause}; it fails on {target} too, so fix that first, or \
                 use `fbatch accept --no-check`"
            ),
        ),
        _ => (
            &plan.steps[count - 1..count],
            format!("{lead}, {first_cause}"),
        ),
    };
    let names = culprits.iter().map(|step| step.branch.clone());
    let refusals = names.map(|name| (name, reason.clone())).collect();
    Ok((refusals, first_check.filter(|_| count > 0)))
}

fn stop_event(outcome: &Outcome) -> Option<Event> {
    let id = &outcome.request.candidate.id;
    matches!(outcome.decision, Decision::Stopped { .. })
        .then(|| id.decided(outcome.decision.clone()))
}
