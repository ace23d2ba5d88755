//! The merges and the checks that a pass asks for, each done only once.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::inputs::{Entry, Inputs};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::git::Repo;
use crate::landing::{KnownBranches, Pushed, Stack};
use crate::ops::MergeChecker;
use crate::publish::Publisher;
use crate::schedule::rehearsal::{CheckFailure, Fit, Trial};
use crate::worker::checker::{CheckOutcome, CommitCheck};

/// The checks that have failed, by work digest and commands. The ledger keeps only passes.
pub type Failures = Arc<Mutex<HashMap<(String, Vec<Vec<String>>), CheckFailure>>>;

/// Makes stacks in the repository, on no branch, and checks them in a borrowed checkout.
pub struct GitTrial<'a> {
    publisher: &'a Publisher,
    repo: &'a Repo,
    entries: &'a [Entry],
    should_stop: &'a dyn Fn() -> bool,
    stacks: HashMap<Vec<usize>, Stack<'a>>,
    files: HashMap<usize, BTreeSet<String>>,
    failures: Failures,
}

impl<'a> GitTrial<'a> {
    pub fn new(
        publisher: &'a Publisher,
        repo: &'a Repo,
        known: &'a KnownBranches,
        inputs: &'a Inputs,
        failures: Failures,
        should_stop: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        let empty = Stack::new(repo, &inputs.target, known)?;
        Ok(Self {
            publisher,
            repo,
            entries: &inputs.entries,
            should_stop,
            stacks: HashMap::from([(Vec::new(), empty)]),
            files: HashMap::new(),
            failures,
        })
    }

    /// The stack of `branches`, which [`Trial::merge`] must have made.
    pub fn stack(&self, branches: &[usize]) -> Result<&Stack<'a>> {
        let stack = self.stacks.get(branches);
        stack.ok_or_else(|| Error::refused("a merge is missing; this is a bug in fbatch"))
    }

    /// The distinct checks of the workers of `branches`.
    pub fn checks_of(&self, branches: &[usize]) -> Vec<CommitCheck> {
        let ledger = self.publisher.ledger();
        let jobs = branches
            .iter()
            .filter_map(|&branch| ledger.history().waiting_branch(&self.entries[branch].id))
            .map(|(job, _)| job);
        CommitCheck::of_jobs(self.publisher.project(), jobs)
    }
}

impl Trial for GitTrial<'_> {
    fn merge(&mut self, stack: &[usize], branch: usize) -> Result<Fit> {
        if (self.should_stop)() {
            return Err(stopped());
        }
        let branches = [stack, &[branch]].concat();
        if self.stacks.contains_key(&branches) {
            return Ok(Fit::Clean);
        }

        let mut stack = self.stack(stack)?.clone();
        Ok(match stack.push(&self.entries[branch].candidate)? {
            Pushed::Added | Pushed::AlreadyMerged => {
                self.stacks.insert(branches, stack);
                Fit::Clean
            }
            Pushed::Conflict { files } => Fit::Conflict(files),
            Pushed::Refused(reason) => Fit::Refused(reason),
        })
    }

    fn files(&mut self, branch: usize) -> Result<BTreeSet<String>> {
        if let Some(files) = self.files.get(&branch) {
            return Ok(files.clone());
        }

        let candidate = &self.entries[branch].candidate;
        let mut files = self
            .repo
            .paths_changed(&candidate.branch.base, &candidate.id.tip)?;
        if let Some(update) = &candidate.resolution {
            files.extend(self.repo.paths_changed(&update.onto, &update.commit)?);
        }
        self.files.insert(branch, files.clone());
        Ok(files)
    }

    fn check(&mut self, stack: &[usize], owners: &[usize]) -> Result<Option<CheckFailure>> {
        let commit = self.stack(stack)?.tip();
        let own_files = self.publisher.project().inbox_and_siblings();
        let digest = self.repo.work_digest(commit, &own_files)?;

        let checks = self.checks_of(owners);
        let commands = checks.iter().map(|check| check.command().to_vec());
        let key = (digest, commands.collect());
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(failure) = failures.get(&key) {
            return Ok(Some(failure.clone()));
        }

        let mut checker = MergeChecker::new(self.publisher, self.repo, checks, self.should_stop);
        let (cause, check) = match checker.check(commit)? {
            CheckOutcome::Passed { .. } => return Ok(None),
            CheckOutcome::Stopped => return Err(stopped()),
            CheckOutcome::NotRun(cause) => (cause, None),
            CheckOutcome::Failed { check, cause, .. } => (cause, Some(check)),
        };
        let failure = CheckFailure {
            cause: text::one_line(&cause),
            check,
        };
        failures.insert(key, failure.clone());
        Ok(Some(failure))
    }
}

fn stopped() -> Error {
    Error::refused("the check was stopped")
}
