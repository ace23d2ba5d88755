//! Judges a call that has ended, from its kind's verdict and from what fbatch did to the process.

use std::fs;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::RESULT_FILE;
use super::output::{CapturedOutput, EventStream, PlainAnswer, Stdout};
use super::result_file::{self, ResultFileError};
use crate::base::error::{IoContext, LogErr};
use crate::base::limits::MAX_EVENT_BYTES;
use crate::base::text;
use crate::evidence::failure::Failure;
use crate::model::answer_page;
use crate::model::stored::{Cost, FailureKind, Outage, Report, Verdict};
use crate::process::capture::{self, OutputSpool, TailBuffer};
use crate::process::{KillReason, ProcessExit};
use crate::worker::attempt::context::AttemptContext;
use crate::worker::attempt::progress::AttemptProgress;
use crate::worker::kinds::{self, CallEnd, Conclusion};
use crate::worker::verdict;

/// What a call amounts to, before anything is verified.
pub struct CallOutcome {
    pub verdict: Verdict,
    pub report: Report,
    /// Whether the worker gave a report at all.
    pub has_report: bool,
    /// The summary of a report of unfinished work that a later report called finished.
    pub unfinished_before: Option<String>,
    /// The actions that an agent's permissions refused.
    pub refused: Vec<String>,
    /// What the user can do about those.
    pub refusal_advice: Option<&'static str>,
    pub cost: Cost,
    pub pause: Option<Outage>,
    /// The version of the worker's program, if it gives one.
    pub version: Option<String>,
    /// The first lines of the answer after a success, and otherwise the failing lines.
    pub excerpt: String,
}

/// A worker's process that has ended, and what it printed.
pub struct EndedCall<'a> {
    exit: ProcessExit,
    output: CapturedOutput<'a>,
}

impl<'a> EndedCall<'a> {
    pub(super) fn new(exit: ProcessExit, output: CapturedOutput<'a>) -> Self {
        Self { exit, output }
    }

    /// Whether the worker gave up by itself because it could not resume its session.
    pub(super) fn lost_its_session(&self) -> bool {
        match &self.output.stdout {
            Stdout::Events(events) if self.exit.kill_reason.is_none() => {
                conclude(events, &self.exit, &self.output.stderr_tail, true).session_lost
            }
            _ => false,
        }
    }

    /// Judges the call, and returns the outcome together with what becomes `output.md`.
    /// `produced_files` says whether fbatch saw any changed files or artifacts. `earlier_page` is
    /// the `output.md` of the session that was resumed, or is empty.
    pub fn judge(
        self,
        context: &AttemptContext,
        progress: &mut AttemptProgress,
        produced_files: bool,
        earlier_page: &str,
    ) -> (CallOutcome, OutputSpool) {
        let Self { exit, output } = self;
        let failure = output.scanner.finish_preferring_stderr();

        let (mut outcome, answer, skipped_events) = match output.stdout {
            Stdout::Answer(answer) => {
                let outcome = judge_plain(context, progress, &exit, &answer, &failure);
                (outcome, answer.content, 0)
            }
            Stdout::Events(events) => {
                let conclusion = conclude(&events, &exit, &output.stderr_tail, produced_files);
                let (outcome, answer) =
                    judge_events(context, progress, &events, conclusion, earlier_page);
                (outcome, answer, events.skipped_lines)
            }
        };

        outcome.verdict = account_for_kill(outcome.verdict, &exit);
        if skipped_events > 0 {
            let events = text::pluralize(skipped_events, "event");
            let note = format!(
                "{events} over the limit of {} MiB went unread",
                MAX_EVENT_BYTES >> 20
            );
            progress.log.note(&note);
            outcome.verdict = account_for_unread_events(outcome.verdict, &exit, &note);
        }

        if context.assignment.worker.kind.capabilities().is_agent {
            ask_despite_interruption(&mut outcome);
        }

        if outcome.verdict != Verdict::Succeeded && !failure.excerpt.is_empty() {
            outcome.excerpt = failure.excerpt;
        }
        (outcome, answer)
    }
}

fn conclude(
    events: &EventStream,
    exit: &ProcessExit,
    stderr_tail: &TailBuffer,
    produced_files: bool,
) -> Conclusion {
    events.reader.conclude(&CallEnd {
        status: exit.code(),
        stderr_tail: &stderr_tail.text(),
        produced_files,
        now: Timestamp::now(),
        zone: &TimeZone::system(),
    })
}

/// Judges a worker that prints no events, by its exit status and its result file.
fn judge_plain(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    exit: &ProcessExit,
    answer: &PlainAnswer,
    failure: &Failure,
) -> CallOutcome {
    let supervisor = context.supervisor;
    let (report, file_error) = match result_file::read(&supervisor.scratch.file(RESULT_FILE)) {
        Ok(report) => (report, None),
        Err(error) => (Report::default(), Some(error)),
    };

    let verdict = kinds::judge_exit_status(exit, &report, failure, Timestamp::now());
    let verdict = match file_error {
        Some(error) if verdict == Verdict::Succeeded => {
            reject_result_file(context, progress, &error)
        }
        _ => verdict,
    };

    CallOutcome {
        verdict,
        cost: Cost {
            usd: report.cost_usd,
            ..Cost::default()
        },
        has_report: report != Report::default(),
        unfinished_before: None,
        refused: Vec::new(),
        refusal_advice: None,
        report,
        pause: None,
        version: None,
        excerpt: capture::first_lines(&answer.masked_head(&supervisor.secrets)),
    }
}

/// Keeps a result file that cannot be read beside the log. The work may be done or may hold a
/// question, so it is neither called done nor paid for again.
fn reject_result_file(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    error: &ResultFileError,
) -> Verdict {
    progress.log.note("its result file cannot be read");

    let reason = text::truncate(&error.to_string(), 200);
    let mut cause =
        format!("the worker exited 0, but its FBATCH_RESULT file cannot be read: {reason}; ");

    let file = context.supervisor.scratch.file(RESULT_FILE);
    let copy = format!(
        "{}.result.json",
        context.assignment.log_file.trim_end_matches(".log")
    );
    if file.is_file() {
        let copied = fs::copy(&file, context.project_root().join(&copy)).context("copy", &file);
        if copied.log_err().is_some() {
            cause += &format!("it is kept as {copy}; ");
        }
    }

    verdict::fatal(cause + "fix the JSON that the worker writes")
}

/// Completes what a kind concluded from its events, and reports the session's final totals.
fn judge_events(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    events: &EventStream,
    conclusion: Conclusion,
    earlier_page: &str,
) -> (CallOutcome, OutputSpool) {
    let supervisor = context.supervisor;
    if let Some(session) = events.reader.session() {
        progress.observer.on_session(session);
    }

    let mut report = result_file::clean(conclusion.report);
    if report == Report::default() {
        // An agent need not report at all, so a file that cannot be read fails nothing.
        let file = supervisor.scratch.file(RESULT_FILE);
        report = result_file::read(&file).log_debug().unwrap_or_default();
    }

    let outcome = CallOutcome {
        verdict: conclusion.verdict,
        has_report: conclusion.has_report || report != Report::default(),
        unfinished_before: conclusion.unfinished_before,
        refused: conclusion
            .denials
            .into_iter()
            .map(|denial| denial.action)
            .collect(),
        refusal_advice: conclusion.denial_advice,
        report,
        cost: conclusion.cost,
        pause: conclusion.pause,
        version: events.reader.version(),
        excerpt: capture::first_lines(&supervisor.secrets.mask(&conclusion.answer)),
    };
    let page = answer_page::extend(earlier_page, &conclusion.answer, &conclusion.remarks);
    (outcome, OutputSpool::from_text(context.state_dir(), page))
}

/// Replaces the kind's verdict if fbatch killed the worker for a stop or a timeout.
fn account_for_kill(verdict: Verdict, exit: &ProcessExit) -> Verdict {
    if exit.kill_reason == Some(KillReason::StopSignal) {
        return Verdict::Stopped;
    }

    // An agent that spent its time waiting out an outage did not fail the item.
    if exit.timed_out() && !matches!(verdict, Verdict::Unavailable(_)) {
        return Verdict::failed_as(FailureKind::TimedOut, exit.describe());
    }
    verdict
}

/// Lets a question reach the user although an outage or a stop came after it. A resumed session
/// would not ask again.
fn ask_despite_interruption(outcome: &mut CallOutcome) {
    if outcome.report.questions.is_empty() {
        return;
    }
    match &outcome.verdict {
        Verdict::Unavailable(outage) => {
            outcome.pause.get_or_insert_with(|| outage.clone());
        }
        Verdict::Stopped => {}
        _ => return,
    }
    outcome.verdict = Verdict::Succeeded;
}

/// Adds `note` to a failure, which the events that were too long to read may explain.
fn account_for_unread_events(verdict: Verdict, exit: &ProcessExit, note: &str) -> Verdict {
    let (Some(cause), Some(kind)) = (verdict.failure(), verdict.failure_kind()) else {
        return verdict;
    };
    let cause = format!("{cause}; {note}");

    // An agent that exits 0 thinks that it is done, so another attempt could pay for finished work.
    if exit.is_success() || matches!(verdict, Verdict::Fatal { .. }) {
        verdict::fatal(cause)
    } else {
        Verdict::failed_as(kind, cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::Period;

    fn killed(reason: KillReason) -> ProcessExit {
        ProcessExit {
            kill_reason: Some(reason),
            ..ProcessExit::default()
        }
    }

    #[test]
    fn a_timeout_fails_the_item_unless_the_worker_was_unavailable() {
        let exit = killed(KillReason::Timeout(Period::seconds(5)));

        let timed_out = account_for_kill(Verdict::Succeeded, &exit);
        assert_eq!(timed_out.failure_kind(), Some(FailureKind::TimedOut));

        let outage = verdict::worker_unavailable("not logged in".to_owned());
        assert_eq!(account_for_kill(outage.clone(), &exit), outage);
    }

    #[test]
    fn a_timeout_stays_one_when_events_went_unread() {
        let exit = killed(KillReason::IdleTimeout(Period::seconds(5)));
        let timed_out = account_for_kill(Verdict::Succeeded, &exit);

        let verdict = account_for_unread_events(timed_out, &exit, "1 event went unread");

        assert_eq!(verdict.failure_kind(), Some(FailureKind::TimedOut));
        assert!(
            verdict
                .failure()
                .unwrap()
                .ends_with("; 1 event went unread")
        );
    }

    #[test]
    fn a_kill_after_the_final_event_changes_nothing() {
        let exit = killed(KillReason::NoExitAfterResult);

        assert_eq!(
            account_for_kill(Verdict::Succeeded, &exit),
            Verdict::Succeeded
        );
    }
}
