//! Assembles an attempt's result from what its stages returned.

use std::time::Duration;

use super::combine::CombinedBranches;
use super::notebook::NotebookOutput;
use super::progress::ResourceUsage;
use super::save::SaveError;
use super::verify::Verification;
use super::work::WorkOutput;
use crate::base::error::Error;
use crate::base::secrets::Secrets;
use crate::evidence::failure::Failure;
use crate::git::GitError;
use crate::model::stored::{AttemptResult, Verdict};
use crate::worker::verdict;

/// Why a stage could not go on.
#[derive(Debug)]
pub struct Abort {
    pub verdict: Verdict,
    /// The failing lines of the command that failed, if one did.
    pub excerpt: Option<String>,
}

impl Abort {
    /// A command failed. `what_failed` names it, and `failure` is what its output shows.
    pub fn from_failure(what_failed: String, failure: &Failure) -> Self {
        Self {
            verdict: Verdict::failed(failure.cause(what_failed)),
            excerpt: Some(failure.excerpt.clone()),
        }
    }
}

impl From<Verdict> for Abort {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            excerpt: None,
        }
    }
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Verdict::from(error).into()
    }
}

impl From<GitError> for Abort {
    fn from(error: GitError) -> Self {
        Error::from(error).into()
    }
}

/// What a task's action produced.
pub enum ActionOutput {
    Work(Box<WorkOutput>),
    /// What was found on the merged result. Whether the merge was made is an event of its own.
    Merge(Verification),
    Combine(CombinedBranches),
    Notebook(Box<NotebookOutput>),
    /// The worker was not called, for the reason that this gives.
    NotBegun(Box<AttemptResult>),
    /// The action succeeded, and there is nothing to record.
    Nothing,
}

/// Makes the record of an attempt.
pub fn assemble(
    output: Result<ActionOutput, Abort>,
    usage: ResourceUsage,
    elapsed: Duration,
) -> AttemptResult {
    let result = match output {
        Ok(ActionOutput::Work(work)) => of_work(*work),
        Ok(ActionOutput::Merge(verification)) => of_merge(verification),
        Ok(ActionOutput::Combine(combined)) => AttemptResult {
            branch: combined.branch,
            combined_branches: combined.parts,
            ..Verdict::Succeeded.into()
        },
        Ok(ActionOutput::Notebook(notebook)) => of_notebook(*notebook),
        Ok(ActionOutput::NotBegun(result)) => *result,
        Ok(ActionOutput::Nothing) => Verdict::Succeeded.into(),
        Err(abort) => AttemptResult {
            excerpt: abort.excerpt.unwrap_or_default(),
            ..abort.verdict.into()
        },
    };

    AttemptResult {
        elapsed_ms: elapsed.as_millis() as u64,
        cpu_ms: usage.cpu_ms,
        peak_memory_kib: usage.peak_memory_kib,
        ..result
    }
}

/// Masks the secrets in a result. If that fails, only what cannot hold a secret is kept.
pub fn mask(mut result: AttemptResult, secrets: &Secrets) -> AttemptResult {
    result.report.extra = secrets.mask_object(result.report.extra);

    let AttemptResult {
        cost,
        elapsed_ms,
        cpu_ms,
        peak_memory_kib,
        ..
    } = result;

    secrets
        .mask_value(result)
        .unwrap_or_else(|error| AttemptResult {
            cost,
            elapsed_ms,
            cpu_ms,
            peak_memory_kib,
            ..verdict::fatal(error.to_string()).into()
        })
}

fn of_work(work: WorkOutput) -> AttemptResult {
    let WorkOutput {
        call,
        saved,
        verification,
        observed,
        edits,
        collected,
    } = work;
    let (rejection, check_excerpt) = verification
        .rejection
        .map(|abort| (abort.verdict, abort.excerpt))
        .unzip();

    // Only a stop ends the wait for room. The work stays where it is, for the next attempt.
    let was_stopped_on_full_disk = saved
        .error
        .iter()
        .map(SaveError::cause)
        .chain(&collected.error)
        .any(Error::is_disk_unwritable);

    // The latest stage that went wrong decides. The worker has been paid by then, so an error of
    // fbatch's own is fatal: it must not cause another attempt.
    let verdict = if was_stopped_on_full_disk {
        Verdict::Stopped
    } else if let Some(error) = collected.error {
        verdict::fatal(error.to_string())
    } else if let Some(rejection) = rejection {
        rejection
    } else if let Some(error) = saved.error {
        verdict::fatal(error.to_string())
    } else {
        call.verdict
    };

    AttemptResult {
        report: call.report,
        cost: call.cost,
        pause: call.pause.or(verification.pause),
        version: call.version,
        excerpt: check_excerpt.flatten().unwrap_or(call.excerpt),
        branch: saved.branch,
        merge_commit: saved.merge_commit,
        left_out: [saved.left_out, edits.left_out].concat(),
        check: verification.check,
        evidence: [verification.evidence, observed, saved.evidence].concat(),
        edits: edits.committable,
        artifacts: collected.artifacts,
        output_is_empty: collected.output_is_empty,
        ..verdict.into()
    }
}

/// A merge whose check fails still succeeds as an attempt. The branch then waits for the user.
fn of_merge(verification: Verification) -> AttemptResult {
    let verdict = if verification.was_stopped() {
        Verdict::Stopped
    } else {
        Verdict::Succeeded
    };
    let excerpt = verification.rejection.and_then(|abort| abort.excerpt);

    AttemptResult {
        check: verification.check,
        excerpt: excerpt.unwrap_or_default(),
        ..verdict.into()
    }
}

fn of_notebook(notebook: NotebookOutput) -> AttemptResult {
    let artifacts = notebook.artifacts;
    match notebook.finding {
        Ok(finding) => AttemptResult {
            artifacts,
            finding: Some(Box::new(finding)),
            ..Verdict::Succeeded.into()
        },
        Err(error) => AttemptResult {
            artifacts,
            ..Verdict::from(error).into()
        },
    }
}

#[cfg(test)]
mod tests {
    use super::super::call::CallOutcome;
    use super::*;
    use crate::model::stored::Cost;

    fn paid_work(verdict: Verdict) -> WorkOutput {
        WorkOutput {
            call: CallOutcome {
                verdict,
                report: Default::default(),
                has_report: false,
                unfinished_before: None,
                refused: Vec::new(),
                refusal_advice: None,
                cost: Cost {
                    usd: Some(0.25),
                    ..Cost::default()
                },
                pause: None,
                version: None,
                excerpt: "the answer".to_owned(),
            },
            saved: Default::default(),
            verification: Default::default(),
            observed: Vec::new(),
            edits: Default::default(),
            collected: Default::default(),
        }
    }

    fn failed_check() -> Verification {
        let failure = Failure {
            excerpt: "2 tests failed".to_owned(),
            ..Failure::default()
        };
        Abort::from_failure("the check failed".to_owned(), &failure).into()
    }

    #[test]
    fn a_failed_check_replaces_the_verdict_and_the_excerpt() {
        let work = WorkOutput {
            verification: failed_check(),
            ..paid_work(Verdict::Succeeded)
        };

        let result = of_work(work);

        assert_eq!(result.verdict, Verdict::failed("the check failed"));
        assert_eq!(result.excerpt, "2 tests failed");
    }

    #[test]
    fn work_that_cannot_be_saved_is_not_paid_for_again() {
        let mut work = paid_work(Verdict::failed("exit status 1"));
        work.saved.error = Some(SaveError::Commit(Error::refused("no")));

        let result = of_work(work);

        assert_eq!(
            result.verdict,
            verdict::fatal("its work cannot be committed: no")
        );
        assert_eq!(result.cost.usd, Some(0.25));
        assert_eq!(result.excerpt, "the answer");
    }

    #[test]
    fn a_stop_on_a_full_disk_leaves_the_item_queued() {
        let mut work = paid_work(Verdict::Succeeded);
        work.saved.error = Some(SaveError::Commit(Error::Io {
            action: "write",
            path: "index".into(),
            source: std::io::ErrorKind::StorageFull.into(),
        }));

        let result = of_work(work);

        assert_eq!(result.verdict, Verdict::Stopped);
        assert_eq!(result.cost.usd, Some(0.25));
    }

    #[test]
    fn an_error_in_collecting_outranks_a_failed_check() {
        let mut work = paid_work(Verdict::Succeeded);
        work.verification = failed_check();
        work.collected.error = Some(Error::refused("no"));

        assert_eq!(of_work(work).verdict, verdict::fatal("no"));
    }

    #[test]
    fn only_a_stop_keeps_a_merge_from_succeeding() {
        let rejected = of_merge(failed_check());
        assert_eq!(rejected.verdict, Verdict::Succeeded);
        assert_eq!(rejected.excerpt, "2 tests failed");

        let stopped = of_merge(Abort::from(Verdict::Stopped).into());
        assert_eq!(stopped.verdict, Verdict::Stopped);
    }
}
