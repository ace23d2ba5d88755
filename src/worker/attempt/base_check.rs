//! Finds out whether a failed check is the item's fault, by running it without the item's work.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::child::ChildEnv;
use super::context::AttemptContext;
use super::extra_runs::ExtraRuns;
use super::progress::AttemptProgress;
use super::result::Abort;
use super::test_runs::BASE_RESULTS_DIR;
use super::verify::{self, Verification};
use super::workspace;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::lock::FileLock;
use crate::fs::{dir, replace};
use crate::git::branch_diff::BranchDiff;
use crate::git::{Repo, Worktrees};
use crate::model::assignment::{WorkDir, WorkerRequest};
use crate::model::project::is_reserved;
use crate::model::similarity;
use crate::model::stored::{Key, Outage, PausedUntil, Verdict};

/// The check is run on the base once this many different items have failed it alike.
const MIN_ITEMS: usize = 3;
/// How many different failures are remembered.
const MAX_FAILURES: usize = 64;
const FAILURES_FILE: &str = "failures.json";
const FAILURES_LOCK: &str = "base-checks.lock";

/// One way in which a worker's check has failed. Supervisors share these through a file, so that
/// items which fail at the same time are counted at once.
#[derive(Clone, Default, Serialize, Deserialize)]
struct KnownFailure {
    worker: String,
    fingerprint: String,
    /// Up to [`MIN_ITEMS`] of the items that failed so.
    items: BTreeSet<Key>,
    /// A base that does not fail so.
    clean_base: Option<String>,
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
        if fingerprint(&verification).as_ref() != Some(&failing.fingerprint) {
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
        let Some(fingerprint) = fingerprint(verification) else {
            return;
        };
        let fails_on_base = self
            .fails_on_base(progress, &fingerprint, env)
            .log_err()
            .flatten();

        if let Some(check) = &mut verification.check {
            check.fails_on_base = fails_on_base;
        }
        if fails_on_base == Some(true)
            && let Some(abort) = &verification.rejection
            && let Some(failure) = abort.verdict.failure()
        {
            let cause = format!(
                "{MIN_ITEMS} items failed their check in the same way, and it fails on the \
                 untouched base too: {failure}"
            );
            verification.pause = Some(Outage::new(cause, PausedUntil::UserResumes));
        }
    }

    /// `None` if it is too early to ask, or if no run can tell.
    fn fails_on_base(
        &self,
        progress: &mut AttemptProgress,
        failure: &str,
        env: &ChildEnv,
    ) -> Result<Option<bool>> {
        let assignment = self.context.assignment;
        let known = self.update(failure, |known| {
            if known.items.len() < MIN_ITEMS {
                known.items.insert(assignment.key.clone());
            }
        })?;
        if known.items.len() < MIN_ITEMS {
            return Ok(None);
        }

        let Some(repo) = Repo::discover(self.context.project_root(), &assignment.git)? else {
            return Ok(None);
        };
        let base = self.base(&repo)?;
        if known
            .clean_base
            .is_some_and(|clean| self.is_same_base(&repo, &clean, &base))
        {
            return Ok(Some(false));
        }

        let Some(on_base) = self.run_on(progress, &base, env) else {
            return Ok(None);
        };
        if fingerprint(&on_base).as_deref() == Some(failure) {
            return Ok(Some(true));
        }
        // A checkout lacks the project folder's untracked files, and may fail for that reason.
        let is_in_place = matches!(assignment.work_dir, WorkDir::ProjectRoot);
        if is_in_place && on_base.rejection.is_some() {
            return Ok(None);
        }

        self.update(failure, |known| known.clean_base = Some(base))?;
        Ok(Some(false))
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

    /// Changes what is known of the failure with this fingerprint, and returns that.
    fn update(
        &self,
        fingerprint: &str,
        change: impl FnOnce(&mut KnownFailure),
    ) -> Result<KnownFailure> {
        let state_dir = self.context.state_dir();
        let path = state_dir.join(BASE_RESULTS_DIR).join(FAILURES_FILE);
        let _lock = FileLock::wait(state_dir, FAILURES_LOCK)?;

        // A file that cannot be parsed costs no more than counting again.
        let bytes = fs::read(&path).if_found().context("read", &path)?;
        let mut failures: Vec<KnownFailure> = bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).log_debug())
            .unwrap_or_default();

        let worker = &self.context.assignment.worker_name;
        let index = failures
            .iter()
            .position(|known| known.worker == *worker && known.fingerprint == fingerprint);
        let mut known = match index {
            Some(index) => failures.remove(index),
            None => KnownFailure {
                worker: worker.clone(),
                fingerprint: fingerprint.to_owned(),
                ..KnownFailure::default()
            },
        };
        change(&mut known);
        failures.insert(0, known.clone());
        failures.truncate(MAX_FAILURES);

        dir::create_private(dir::parent(&path))?;
        let json = serde_json::json!(failures).to_string();
        replace::write(state_dir, &path, json.as_bytes())?;
        Ok(known)
    }
}

/// The fingerprint of the check that failed, if one did.
fn fingerprint(verification: &Verification) -> Option<String> {
    let check = verification
        .check
        .as_ref()
        .filter(|check| !check.passed())?;
    let excerpt = verification.rejection.as_ref()?.excerpt.as_ref()?;
    Some(similarity::check_fingerprint(check, excerpt))
}
