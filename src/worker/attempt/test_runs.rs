//! Examines what a branch does to the tests and to the check, and runs the check again on trees that
//! mix the branch with its base.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::check_target;
use super::child::ChildEnv;
use super::context::AttemptContext;
use super::extra_runs::{ExtraRuns, unknown};
use super::progress::AttemptProgress;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::text;
use crate::evidence::check_definition::{self, BranchFiles, Commands, Side};
use crate::evidence::testing::findings::{self, Outcome, Trial};
use crate::evidence::testing::{TestChanges, TestPaths, hidden_modules};
use crate::fs::{dir, replace};
use crate::git::Repo;
use crate::git::branch_diff::BranchDiff;
use crate::model::assignment::WorkerRequest;
use crate::model::stored::{Branch, Evidence, EvidenceKind};

/// In the state directory: for each check, how it last ended on a base.
pub const BASE_RESULTS_DIR: &str = "base-checks";

/// Returns the evidence on the tests and the check of a branch whose check has passed. What an error
/// or a stop leaves unknown is a warning, so the work is kept and is not merged unasked.
pub fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    branch: &Branch,
    request: &WorkerRequest,
    env: &ChildEnv,
) -> Vec<Evidence> {
    examine(context, progress, branch, request, env).unwrap_or_else(|error| {
        let message =
            format!("the branch's changes to tests and to the check could not be read: {error}");
        vec![Evidence::warning(
            EvidenceKind::TestsChanged,
            text::one_line(&message),
        )]
    })
}

fn examine(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    branch: &Branch,
    request: &WorkerRequest,
    env: &ChildEnv,
) -> Result<Vec<Evidence>> {
    let worker = &context.assignment.worker;
    let mut checks = vec![worker.check.as_slice(), &request.requirements.check];
    checks.retain(|check| !check.is_empty());

    let repo = context.open_repo()?;
    let diff = BranchDiff::new(&repo, &branch.base, &branch.tip)?;
    let paths = TestPaths::new(&worker.tests, &request.own_paths);
    let (files, unread) = if diff.changed().iter().any(|path| paths.may_hold_tests(path)) {
        diff.files(&paths)?
    } else {
        (Vec::new(), Vec::new())
    };
    let hidden = hidden_modules(&files, |path| diff.read(Side::Branch, path))?;
    let mut changes = TestChanges::new(files, &paths);
    changes.add_skipped_modules(hidden);

    let as_run = check_target::as_run(context, env.dir(), &checks)?;
    let as_run: Vec<&[String]> = as_run.iter().map(Vec::as_slice).collect();
    let commands = Commands {
        checks: &as_run,
        setup: &worker.setup,
    };
    let mut evidence =
        check_definition::changes(&commands, &diff, |path| changes.is_plain_test(path))?;
    evidence.extend(findings::unread(&unread));
    evidence.extend(findings::without_runs(&changes));

    if !checks.is_empty() {
        let trials = Trials {
            context,
            runs: ExtraRuns {
                context,
                env,
                checks: &checks,
            },
            repo: &repo,
            base: &branch.base,
            diff: &diff,
            changes: &changes,
            paths: &paths,
        };
        evidence.extend(findings::with_runs(&changes, |trial| {
            trials.run(progress, trial)
        }));
    }
    Ok(findings::warnings_or_all(evidence))
}

/// How the check ended on a base.
#[derive(Serialize, Deserialize)]
struct BaseResult {
    commit: String,
    passed: bool,
}

/// Runs the checks on other trees than the branch's own.
struct Trials<'a> {
    context: &'a AttemptContext<'a>,
    runs: ExtraRuns<'a>,
    repo: &'a Repo,
    base: &'a str,
    diff: &'a BranchDiff<'a>,
    changes: &'a TestChanges,
    paths: &'a TestPaths<'a>,
}

impl Trials<'_> {
    fn run(&self, progress: &mut AttemptProgress, trial: Trial) -> Outcome {
        let (heading, side, overlays) = match trial {
            Trial::Base => return self.run_on_base(progress),
            Trial::BranchTestsOnBase => (
                "the branch's tests on the base's code",
                Side::Base,
                &self.changes.branch_tests,
            ),
            Trial::BaseTestsOnBranch => (
                "the base's tests on the branch's code",
                Side::Branch,
                &self.changes.base_tests,
            ),
        };

        match self.diff.mixed_commit(side, overlays) {
            Ok(commit) => self.runs.run_on(progress, &commit, heading),
            Err(error) => unknown(error),
        }
    }

    fn run_on_base(&self, progress: &mut AttemptProgress) -> Outcome {
        match self.recall_base_result() {
            Some(true) => return Outcome::Passed,
            Some(false) => {
                return Outcome::Failed {
                    headline: String::new(),
                    is_build_failure: false,
                };
            }
            None => {}
        }

        let outcome = self.runs.run_on(progress, self.base, "the base as it is");
        if !matches!(outcome, Outcome::Unknown(_)) {
            self.remember_base_result(outcome == Outcome::Passed)
                .log_err();
        }
        outcome
    }

    /// The result for a base that differs from this one at most in fbatch's own files, which it
    /// commits between items.
    fn recall_base_result(&self) -> Option<bool> {
        let path = self.base_result_file();
        let bytes = fs::read(&path)
            .if_found()
            .context("read", &path)
            .log_err()??;
        let result: BaseResult = serde_json::from_slice(&bytes).log_debug()?;

        let diff = BranchDiff::new(self.repo, &result.commit, self.base).log_debug()?;
        let is_same = diff.changed().iter().all(|path| self.paths.is_own(path));
        is_same.then_some(result.passed)
    }

    fn remember_base_result(&self, passed: bool) -> Result<()> {
        let result = BaseResult {
            commit: self.base.to_owned(),
            passed,
        };
        let path = self.base_result_file();
        dir::create_private(dir::parent(&path))?;

        let json = serde_json::json!(result).to_string();
        replace::write(self.context.state_dir(), &path, json.as_bytes())?;
        Ok(())
    }

    fn base_result_file(&self) -> PathBuf {
        let worker = &self.context.assignment.worker;
        let settings = serde_json::json!([self.runs.checks, worker.setup, worker.copy]).to_string();
        let state_dir = self.context.state_dir();
        state_dir
            .join(BASE_RESULTS_DIR)
            .join(text::digest(&[&settings]))
    }
}
