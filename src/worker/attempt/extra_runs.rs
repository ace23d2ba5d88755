//! Runs an attempt's checks again, in a clean checkout of any commit.

use std::fs;
use std::path::{Path, PathBuf};

use super::child::{self, ChildEnv};
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::workspace;
use crate::base::error::{IoContext, Result};
use crate::base::text;
use crate::evidence::testing::findings::Outcome;
use crate::fs::dir;

/// In the scratch directory: the `FBATCH_OUT` of an extra run.
const TRIAL_OUTPUT_DIR: &str = "trial-out";

const STOPPED: &str = "fbatch was stopped";

/// The checks of one attempt, and the environment that they had.
pub struct ExtraRuns<'a> {
    pub context: &'a AttemptContext<'a>,
    pub env: &'a ChildEnv<'a>,
    pub checks: &'a [&'a [String]],
}

impl ExtraRuns<'_> {
    /// Runs the checks on `commit`. The log says that they ran "with `heading`".
    pub fn run_on(&self, progress: &mut AttemptProgress, commit: &str, heading: &str) -> Outcome {
        let signals = &self.context.supervisor.signals;
        if signals.stop_requested() {
            return unknown(STOPPED);
        }

        progress
            .log
            .note(&format!("extra run of the check, with {heading}"));
        let outcome = workspace::with_checkout(self.context, progress, commit, |progress, dir| {
            self.run_checks(progress, dir).unwrap_or_else(unknown)
        });
        progress.log.note("end of the extra run");

        match outcome {
            Ok(Outcome::Passed) => Outcome::Passed,
            _ if signals.stop_requested() => unknown(STOPPED),
            Ok(outcome) => outcome,
            Err(abort) => unknown(
                abort
                    .verdict
                    .failure()
                    .unwrap_or("its checkout could not be prepared"),
            ),
        }
    }

    fn run_checks(&self, progress: &mut AttemptProgress, dir: &Path) -> Result<Outcome> {
        let env = self.env_in(dir)?;

        for check in self.checks {
            let run = match child::run_command(self.context, progress, check, &env) {
                Ok(run) if run.succeeded() => continue,
                Ok(run) => run,
                Err(error) => return Ok(unknown(format!("the check cannot start: {error}"))),
            };
            if run.exit.kill_reason.is_some() {
                return Ok(unknown(format!("the check {}", run.exit.describe())));
            }
            return Ok(Outcome::Failed {
                headline: run.failure.headline,
                is_build_failure: run.failure.is_build_failure,
            });
        }
        Ok(Outcome::Passed)
    }

    /// The environment of an extra run in `dir`.
    pub fn env_in<'d>(&'d self, dir: &'d Path) -> Result<ChildEnv<'d>> {
        let env = self.env.moved_to(dir);
        Ok(env.with_output_dir(self.copy_output_dir()?))
    }

    /// A check may read what the worker left in `FBATCH_OUT`, but an extra run must not change it.
    fn copy_output_dir(&self) -> Result<PathBuf> {
        let scratch = &self.context.supervisor.scratch;
        scratch.remove(TRIAL_OUTPUT_DIR);
        let copy = scratch.file(TRIAL_OUTPUT_DIR);
        copy_files(self.context.output_dir.path(), &copy)?;
        Ok(copy)
    }
}

/// Copies the folders and plain files under `from`.
fn copy_files(from: &Path, to: &Path) -> Result<()> {
    dir::create_private(to)?;
    for entry in dir::list(from)? {
        let source = entry.path();
        let target = to.join(entry.file_name());
        let kind = entry.file_type().context("read", &source)?;

        if kind.is_dir() {
            copy_files(&source, &target)?;
        } else if kind.is_file() {
            fs::copy(&source, &target).context("copy", &source)?;
        }
    }
    Ok(())
}

/// The outcome of a run that says nothing, for this reason.
pub fn unknown(reason: impl ToString) -> Outcome {
    Outcome::Unknown(text::one_line(&reason.to_string()))
}
