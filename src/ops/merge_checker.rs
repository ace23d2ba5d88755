//! Runs workers' checks on merged work, unless that very work has passed them.

use std::collections::HashMap;

use crate::base::error::Result;
use crate::git::Repo;
use crate::model::history::History;
use crate::model::stored::{AttemptResult, Check, Event, EvidenceKind};
use crate::publish::Publisher;
use crate::worker::checker::{CheckOutcome, CommitCheck};

/// Some checks, and what they have made of each piece of work.
pub struct MergeChecker<'a> {
    publisher: &'a Publisher,
    repo: &'a Repo,
    checks: Vec<CommitCheck>,
    should_stop: &'a dyn Fn() -> bool,
    /// The work digest of each commit that has been looked at.
    digests: HashMap<String, String>,
    /// By work digest. The next checker tries again, since a check can fail by chance.
    failures: HashMap<String, CheckOutcome>,
}

impl<'a> MergeChecker<'a> {
    pub fn new(
        publisher: &'a Publisher,
        repo: &'a Repo,
        checks: Vec<CommitCheck>,
        should_stop: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            publisher,
            repo,
            checks,
            should_stop,
            digests: HashMap::new(),
            failures: HashMap::new(),
        }
    }

    /// Whether every check has passed on the work of `commit`. It runs nothing.
    pub fn has_passed(&mut self, commit: &str) -> Result<bool> {
        Ok(self.missing_checks(commit)?.is_empty())
    }

    /// Runs the checks that have not passed on the work of `commit`, until one does not pass.
    pub fn check(&mut self, commit: &str) -> Result<CheckOutcome> {
        let digest = self.digest(commit)?;
        if let Some(failure) = self.failures.get(&digest) {
            return Ok(failure.clone());
        }

        let last_command = self.checks.last().map(CommitCheck::command);
        let mut outcome = CheckOutcome::Passed {
            check: Check {
                command: last_command.unwrap_or_default().to_vec(),
                exit_status: Some(0),
                ..Check::default()
            },
            doubt: None,
        };
        for check in self.missing_checks(commit)? {
            outcome = check.run(commit, self.should_stop);
            let passed = match outcome {
                CheckOutcome::Passed { .. } => true,
                CheckOutcome::Failed { .. } => false,
                CheckOutcome::NotRun(_) | CheckOutcome::Stopped => break,
            };

            self.publisher.ledger().record(vec![Event::Checked {
                digest: digest.clone(),
                command: check.command().to_vec(),
                passed,
            }])?;
            if !passed {
                self.failures.insert(digest, outcome.clone());
                break;
            }
        }
        Ok(outcome)
    }

    fn missing_checks(&mut self, commit: &str) -> Result<Vec<CommitCheck>> {
        let mut missing = Vec::new();
        for check in self.checks.clone() {
            if !self.has_passed_one(commit, check.command())? {
                missing.push(check);
            }
        }
        Ok(missing)
    }

    fn has_passed_one(&mut self, commit: &str, command: &[String]) -> Result<bool> {
        let digest = self.digest(commit)?;
        let mut ledger = self.publisher.ledger();
        ledger.catch_up()?;
        if ledger.history().has_passed(&digest, command) {
            return Ok(true);
        }
        let passed_commits = passed_in_attempts(ledger.history(), command);
        drop(ledger);

        // A commit that git no longer has proves nothing.
        let mut commits = passed_commits.iter();
        Ok(commits.any(|passed| self.digest(passed).is_ok_and(|other| other == digest)))
    }

    fn digest(&mut self, commit: &str) -> Result<String> {
        if let Some(digest) = self.digests.get(commit) {
            return Ok(digest.clone());
        }

        let own_files = self.publisher.project().inbox_and_siblings();
        let digest = self.repo.work_digest(commit, &own_files)?;
        self.digests.insert(commit.to_owned(), digest.clone());
        Ok(digest)
    }
}

/// The commits on which `command` passed in the attempts of the jobs whose branches wait.
fn passed_in_attempts(history: &History, command: &[String]) -> Vec<String> {
    let passes = |result: &&AttemptResult| {
        let check = result.check.as_ref();
        check.is_some_and(|check| check.passed() && check.command == command)
    };

    history
        .jobs()
        .filter(|job| !job.undecided_branches().is_empty())
        .flat_map(|job| job.results())
        .filter(passes)
        .filter(|result| checked_only_its_commit(result))
        .filter_map(|result| {
            let tip = result.branch.as_ref().map(|branch| &branch.tip);
            result.merge_commit.as_ref().or(tip).cloned()
        })
        .collect()
}

/// Whether nothing suggests that the check saw other files than those of the branch.
fn checked_only_its_commit(result: &AttemptResult) -> bool {
    use EvidenceKind::{Check, CheckTarget, Kept, Submodule};

    let mut warnings = result.evidence.iter().filter(|one| one.is_warning());
    result.left_out.is_empty()
        && !warnings.any(|one| matches!(one.kind, Check | CheckTarget | Kept | Submodule))
}
