//! Finds out whether a failed check is the item's fault, by running it without the item's work.

use std::collections::BTreeSet;
use std::path::Path;

use super::check_failures::CheckFailures;
use super::child::ChildEnv;
use super::context::AttemptContext;
use super::extra_runs::ExtraRuns;
use super::progress::AttemptProgress;
use super::result::Abort;
use super::verify::{self, Verification};
use super::workspace;
use crate::base::error::{LogErr, Result};
use crate::git::branch_diff::BranchDiff;
use crate::git::{Repo, Worktrees};
use crate::model::assignment::{WorkDir, WorkerRequest};
use crate::model::project::is_reserved;
use crate::model::similarity;
use crate::model::stored::{Check, Outage, PausedUntil, Verdict};

/// The check is run on the base once this many different items have failed it alike, and none has
/// passed it since.
const MIN_ITEMS: usize = 3;

/// What the check does on the base.
enum Base {
    /// It passes, or fails in another way.
    Clean,
    /// It fails alike, and has done so since this commit.
    Red(String),
}

/// The checks of one attempt, to be run without its work.
pub struct BaseCheck<'a> {
    pub context: &'a AttemptContext<'a>,
    pub request: &'a WorkerRequest,
}

impl BaseCheck<'_> {
    /// Ends the attempt before the worker is paid, if the check that paused it still fails alike.
    pub fn probe(&self, progress: &mut AttemptProgress) -> Result<(), Abort> {
        let Some(failing) = &self.request.failing_check else {
            return Ok(());
        };
        if self.checks().is_empty() {
            return Ok(());
        }

        let env = ChildEnv::in_dir(self.context.project_root());
        let verification = match self.context.assignment.work_dir {
            WorkDir::OutputDir => return Ok(()),
            // The folder is what the item starts from, and the user may fix it with no commit.
            WorkDir::ProjectRoot => {
                verify::run_checks(self.context, progress, &self.checks(), &env)
            }
            WorkDir::Worktree { .. } => {
                let base = self.base(&self.context.open_repo()?)?;
                // Opening the worktree reports a checkout that cannot be prepared.
                self.run_on(progress, &base, &env).unwrap_or_default()
            }
        };

        if self.context.supervisor.signals.stop_requested() {
            return Err(Verdict::Stopped.into());
        }
        if fingerprints(&verification).is_disjoint(&failing.fingerprints) {
            return Ok(());
        }
        Err(Abort {
            verdict: Verdict::Unavailable(Outage::new(&failing.cause, PausedUntil::UserResumes)),
            excerpt: verification.rejection.and_then(|abort| abort.excerpt),
        })
    }

    /// If enough items have failed their check as `verification` did, records in it whether the
    /// base does too, and if so that the worker must pause.
    pub fn compare(
        &self,
        progress: &mut AttemptProgress,
        verification: &mut Verification,
        env: &ChildEnv,
    ) {
        if verification.check.as_ref().is_some_and(Check::passed) {
            self.failures().clear_counts().log_err();
            return;
        }
        let failure = fingerprints(verification);
        let Some(check) = verification.check.as_mut().filter(|_| !failure.is_empty()) else {
            return;
        };
        let Some(base) = self.try_base(progress, &failure, env).log_err().flatten() else {
            return;
        };

        check.fails_on_base = Some(matches!(base, Base::Red(_)));
        if let Base::Red(commit) = base
            && let Some(abort) = &verification.rejection
            && let Some(failure) = abort.verdict.failure()
        {
            let cause = format!(
                "{MIN_ITEMS} items failed their check in the same way, and it fails on the \
                 untouched base too: {failure}"
            );
            check.red_base = commit;
            verification.pause = Some(Outage::new(cause, PausedUntil::UserResumes));
        }
    }

    /// `None` if it is too early to ask, or if no run can tell.
    fn try_base(
        &self,
        progress: &mut AttemptProgress,
        failure: &BTreeSet<String>,
        env: &ChildEnv,
    ) -> Result<Option<Base>> {
        let assignment = self.context.assignment;
        let failures = self.failures();
        let mut repeated = failures.update(failure, |known| {
            if known.items.len() < MIN_ITEMS {
                known.items.insert(assignment.key.clone());
            }
        })?;
        repeated.retain(|known| known.items.len() >= MIN_ITEMS);
        if repeated.is_empty() {
            return Ok(None);
        }

        let Some(repo) = Repo::discover(self.context.project_root(), &assignment.git)? else {
            return Ok(None);
        };
        let base = self.base(&repo)?;
        let is_this_base = |commit: &String| self.is_same_base(&repo, commit, &base);
        if repeated
            .iter()
            .all(|known| known.clean_base.as_ref().is_some_and(is_this_base))
        {
            return Ok(Some(Base::Clean));
        }

        let Some(on_base) = self.run_on(progress, &base, env) else {
            return Ok(None);
        };
        let shared = &fingerprints(&on_base) & failure;
        if !shared.is_empty() {
            let mut earlier = repeated.into_iter().filter_map(|known| known.red_base);
            let since = earlier.find(is_this_base).unwrap_or_else(|| base.clone());
            failures.update(&shared, |known| known.red_base = Some(since.clone()))?;
            return Ok(Some(Base::Red(since)));
        }
        // A checkout lacks the project folder's untracked files, and may fail for that reason.
        let is_in_place = matches!(assignment.work_dir, WorkDir::ProjectRoot);
        if is_in_place && on_base.rejection.is_some() {
            return Ok(None);
        }

        failures.update(failure, |known| known.clean_base = Some(base.clone()))?;
        Ok(Some(Base::Clean))
    }

    fn failures(&self) -> CheckFailures<'_> {
        CheckFailures {
            state_dir: self.context.state_dir(),
            worker: &self.context.assignment.worker_name,
        }
    }

    fn checks(&self) -> Vec<&[String]> {
        let of_worker = self.context.assignment.worker.check.as_slice();
        let mut checks = vec![of_worker, &self.request.requirements.check];
        checks.retain(|check| !check.is_empty());
        checks
    }

    /// The user's commit that the item starts from.
    fn base(&self, repo: &Repo) -> Result<String> {
        let branch = match &self.context.assignment.work_dir {
            WorkDir::Worktree { branch, .. } if !self.request.catch_up => Some(branch.as_str()),
            _ => None,
        };
        Ok(Worktrees::new(repo).start_commit(branch)?)
    }

    /// Whether two commits differ at most in fbatch's own files, which it commits between items.
    fn is_same_base(&self, repo: &Repo, one: &str, other: &str) -> bool {
        let is_own = |path: &String| is_reserved(Path::new(path), &self.request.own_paths);
        let diff = BranchDiff::new(repo, one, other).log_debug();
        diff.is_some_and(|diff| diff.paths().all(is_own))
    }

    /// Runs the checks in a clean checkout of `commit`. `None` if they did not run to their end.
    fn run_on(
        &self,
        progress: &mut AttemptProgress,
        commit: &str,
        env: &ChildEnv,
    ) -> Option<Verification> {
        let runs = ExtraRuns {
            context: self.context,
            env,
            checks: &self.checks(),
        };

        progress
            .log
            .note("extra run of the check, on the untouched base");
        let ran = workspace::with_checkout(self.context, progress, commit, |progress, dir| {
            let env = runs.env_in(dir).log_err()?;
            Some(verify::run_checks(
                self.context,
                progress,
                runs.checks,
                &env,
            ))
        });
        progress.log.note("end of the extra run");

        ran.ok()?.filter(|verification| !verification.was_stopped())
    }
}

/// The fingerprints of the check that failed. There are none if no check did.
fn fingerprints(verification: &Verification) -> BTreeSet<String> {
    let failed = verification.check.as_ref().filter(|check| !check.passed());
    let rejection = verification.rejection.as_ref();
    let excerpt = rejection.and_then(|abort| abort.excerpt.as_ref());
    failed
        .zip(excerpt)
        .map(|(check, excerpt)| similarity::check_fingerprints(check, excerpt))
        .unwrap_or_default()
}
