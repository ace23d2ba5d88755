//! One instruction for many files. A file is with one task at a time: first its part, then, if that leaves it undone,
//! a task of its own, so that a bad file can cost no other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{JobProgress, Plan, REPORT_FILE, StepTask, Task, TaskKind, has_ended};
use crate::base::{text, time};
use crate::model::history::{Attempt, Job, TaskState};
use crate::model::stored::Matched;
use crate::model::stored::{AttemptResult, Decision, Kind, Outcome, State, Verdict};

pub(super) const COMBINE_TASK: &str = "gather";

/// Where every file stands. Files are known by their place in the plan.
#[derive(Default)]
pub struct FileProgress {
    pub tasks: Vec<Task>,
    pub processed: BTreeSet<usize>,
    /// Given up on, and why.
    pub failed: BTreeMap<usize, String>,
}

pub fn file_progress(job: &Job, plan: &Plan, matched: &Matched) -> FileProgress {
    let mut tally = FileProgress::default();
    let names = &matched.files;
    let parts = plan.parts;
    let step = plan.recipe.as_ref().and_then(|recipe| recipe.steps.first());
    let task = |id: &str, files, heir_of| {
        let folder = id.to_owned();
        let branch = id.to_owned();
        let files = Some(files);
        Task::step(
            id.to_owned(),
            StepTask {
                step: step.cloned(),
                dir: folder,
                branch_suffix: branch,
                files,
                split_from: heir_of,
                ..StepTask::default()
            },
        )
    };
    for number in 0..parts {
        let part = format!("part-{}", number + 1);
        let files = names.len() * number / parts..names.len() * (number + 1) / parts;
        let (open, dropped) = tally.follow(job, &part, files.collect(), names, false);
        tally
            .tasks
            .extend(open.map(|files| task(&part, files, None)));
        for (file, _) in dropped {
            let id = format!("file-{}", file + 1);
            let (open, dropped) = tally.follow(job, &id, vec![file], names, true);
            tally
                .tasks
                .extend(open.map(|files| task(&id, files, Some(part.clone()))));
            tally.failed.extend(dropped);
        }
    }
    tally
}

impl FileProgress {
    /// Follows a task's attempts. Returns the files of its next one, if it has one, and those that it has dropped.
    /// Only a task that is `alone` with its file is repeated after a failure.
    fn follow(
        &mut self,
        job: &Job,
        task: &str,
        mut open: Vec<usize>,
        names: &[String],
        alone: bool,
    ) -> (Option<Vec<usize>>, Vec<(usize, String)>) {
        let attempts = job.tasks.get(task).map_or(&[][..], |task| &task.attempts);
        let mut dropped = Vec::new();
        for ending in attempts.iter().filter_map(Attempt::result) {
            let succeeded = ending.verdict == Verdict::Succeeded;
            let questions = if succeeded {
                &ending.report.questions[..]
            } else {
                &[]
            };
            let asked = |file: &usize| {
                questions
                    .iter()
                    .any(|question| question.file == names[*file])
            };
            let general = questions
                .iter()
                .any(|question| open.iter().all(|file| names[*file] != question.file));
            self.processed.extend(open.extract_if(.., |file| {
                ending.has_processed(&names[*file]) && !asked(file)
            }));
            let given_up = !alone && ending.verdict.failure().is_some();
            if (succeeded && !general) || given_up {
                dropped.extend(
                    open.extract_if(.., |file| !asked(file))
                        .map(|file| (file, failure_reason(ending, &names[file]))),
                );
            }
            if open.is_empty() && questions.is_empty() {
                return (None, dropped);
            }
        }
        let TaskState::Failed { cause, last } = job.task_state(task) else {
            return (Some(open), dropped);
        };
        let reason = |file: usize| {
            (
                file,
                if last.verdict == Verdict::Lost {
                    cause.clone()
                } else {
                    failure_reason(last, &names[file])
                },
            )
        };
        // A script that got half-way may not be safe to run twice.
        if last.verdict == Verdict::Lost
            && attempts
                .last()
                .is_some_and(|last| last.start.kind == Kind::Shell)
        {
            self.failed.extend(open.into_iter().map(reason));
        } else {
            dropped.extend(open.into_iter().map(reason));
        }
        (None, dropped)
    }
}

fn failure_reason(ending: &AttemptResult, name: &str) -> String {
    let reported = ending.report.errors.iter().find(|error| error.file == name);
    let reported = reported.map(|error| {
        format!(
            "the worker says: {}",
            text::truncate(&text::one_line(&error.error), 200)
        )
    });
    let failure = || ending.verdict.failure().map(str::to_owned);
    reported
        .or_else(failure)
        .unwrap_or_else(|| "no worker reported it as processed".to_owned())
}

pub fn progress(job: &Job, plan: &Plan, matched: &Matched) -> JobProgress {
    let tally = file_progress(job, plan, matched);
    if !tally.tasks.is_empty() {
        return JobProgress::Pending(tally.tasks);
    }
    let own = job.setup.as_ref().and_then(|place| place.branch.as_ref());
    let parts: Vec<_> = job
        .branches()
        .into_iter()
        .filter(|branch| Some(&branch.name) != own)
        .cloned()
        .collect();
    if parts.len() > 1 && job.stopping.is_none() && !has_ended(job, COMBINE_TASK) {
        return JobProgress::Pending(vec![Task {
            id: COMBINE_TASK.to_owned(),
            kind: TaskKind::CombineBranches(parts),
        }]);
    }
    let facts = facts(job, &tally, matched.files.len());
    let mut outcome = Outcome {
        page: Some(REPORT_FILE.to_owned()),
        facts,
        ..Outcome::new(State::Completed, "")
    };
    if !tally.failed.is_empty() {
        let left = tally
            .failed
            .iter()
            .map(|(file, why)| format!("`{}` ({why})", matched.files[*file]));
        let count = tally.failed.len();
        let all = text::pluralize(matched.files.len(), "file");
        outcome.cause = format!(
            "{count} of {all} not processed: {}",
            text::list_up_to(left, 10)
        );
        outcome.state = State::Failed;
    }
    JobProgress::Done(outcome)
}

/// The files that a retry of `job` need not do again. None if nothing is left, since then all is asked for anew.
pub fn done_files(job: &Job) -> Vec<String> {
    let left_out = super::files_left_off_branch(job);
    let mut done = job.inherited_files.clone();
    let is_whole = left_out.is_empty()
        && job
            .outcome()
            .is_some_and(|outcome| outcome.state == State::Completed);
    if is_whole || is_rejected(job) {
        return Vec::new();
    }
    if let Some(
        plan @ Plan {
            each: Some(matched),
            ..
        },
    ) = super::plan_of(job)
    {
        let processed = file_progress(job, plan, matched)
            .processed
            .into_iter()
            .map(|file| &matched.files[file]);
        done.extend(processed.filter(|name| !left_out.contains(name)).cloned());
    }
    done
}

pub fn is_rejected(job: &Job) -> bool {
    job.branches()
        .into_iter()
        .any(|branch| matches!(job.decision(branch), Some(Decision::Rejected { .. })))
}

/// The files that were changed and are not committed, each with the reason.
pub fn uncommitted_files(job: &Job) -> BTreeMap<&str, &'static str> {
    let mut ends: Vec<_> = job
        .attempts()
        .filter_map(|attempt| attempt.end.as_ref())
        .collect();
    ends.sort_by_key(|end| end.at);
    let mut files = BTreeMap::new();
    for ending in ends.into_iter().map(|end| &end.result) {
        files.extend(
            ending
                .edits
                .iter()
                .map(|edit| (edit.path.as_str(), "its attempt did not end well")),
        );
        for edit in ending.committable_edits() {
            files.remove(edit.path.as_str());
        }
        files.extend(
            ending
                .left_out
                .iter()
                .map(|path| (path.as_str(), "it was already modified")),
        );
    }
    files
}

pub fn facts(job: &Job, tally: &FileProgress, total: usize) -> Vec<String> {
    let done = tally.processed.len();
    let minutes = working_time(job).as_secs_f64() / 60.0;
    let rate = (100 * done).checked_div(total).unwrap_or(100);
    let mut facts = vec![format!(
        "{done} of {} processed ({rate}%)",
        text::pluralize(total, "file")
    )];
    let before = super::plan_of(job).map_or(0, |plan| plan.done_before);
    facts.extend((before > 0).then(|| {
        format!(
            "{} done before the retry",
            text::pluralize(before, "more file")
        )
    }));
    facts.extend((minutes > 0.0).then(|| format!("{:.1} files a minute", done as f64 / minutes)));
    let uncommitted = uncommitted_files(job);
    if !uncommitted.is_empty() {
        let files = uncommitted
            .iter()
            .map(|(path, why)| format!("`{path}` ({why})"));
        facts.push(format!(
            "changed, and left out of the commit: {}",
            text::list_up_to(files, 5)
        ));
    }
    facts
}

/// The time during which any of its attempts ran, which leaves out waits for an answer or a limit.
fn working_time(job: &Job) -> Duration {
    let mut spans: Vec<_> = job
        .attempts()
        .filter_map(|one| Some((one.started, one.end.as_ref()?.at)))
        .collect();
    spans.sort();
    let mut total = Duration::ZERO;
    let mut reached = jiff::Timestamp::MIN;
    for (from, to) in spans {
        total += time::between(from.max(reached), to.max(reached));
        reached = reached.max(to);
    }
    total
}
