//! A job that applies one instruction to many files.
//!
//! The files are split into parts, each a task. A file that its part leaves unprocessed gets a task
//! of its own, so that one bad file cannot fail the others. A file is in one task at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{
    JobProgress, REPORT_FILE, StepTask, Task, TaskKind, attempts_of, files_left_off_branch,
    has_ended, plan_of,
};
use crate::base::{text, time};
use crate::model::history::{Attempt, Job, TaskState};
use crate::model::stored::{AttemptResult, Decision, Matched, Outcome, Plan, State, Verdict};

/// The id of the task that merges the parts' branches into one.
pub(super) const COMBINE_TASK: &str = "gather";

/// The state of a job's files. Files are identified by their index in the plan.
#[derive(Default)]
pub struct FileProgress {
    /// The tasks that have not ended, with the files that they still have.
    pub tasks: Vec<Task>,
    pub processed: BTreeSet<usize>,
    /// The files that were given up on, each with the reason.
    pub failed: BTreeMap<usize, String>,
}

/// Works out the state of every file from the attempts of `job`.
pub fn file_progress(job: &Job, plan: &Plan, matched: &Matched) -> FileProgress {
    let mut replay = FileReplay {
        job,
        plan,
        names: &matched.files,
        progress: FileProgress::default(),
    };

    let count = matched.files.len();
    for index in 0..plan.parts {
        let part = format!("part-{}", index + 1);
        let files = count * index / plan.parts..count * (index + 1) / plan.parts;

        for (file, _) in replay.replay_task(&part, files.collect(), None) {
            let id = format!("file-{}", file + 1);
            let dropped = replay.replay_task(&id, vec![file], Some(&part));
            replay.progress.failed.extend(dropped);
        }
    }
    replay.progress
}

/// Goes through a job's attempts to see what became of each file.
struct FileReplay<'a> {
    job: &'a Job,
    plan: &'a Plan,
    names: &'a [String],
    progress: FileProgress,
}

impl FileReplay<'_> {
    /// Replays the task `id`, which started with the files `open`. `split_from` is its part, if it
    /// is the task of a single file.
    ///
    /// Returns the files that the task has dropped unprocessed, each with the reason.
    fn replay_task(
        &mut self,
        id: &str,
        mut open: Vec<usize>,
        split_from: Option<&str>,
    ) -> BTreeMap<usize, String> {
        let attempts = attempts_of(self.job, id);
        let mut dropped = BTreeMap::new();

        for result in attempts.iter().filter_map(Attempt::result) {
            let asked_about = files_asked_about(result);
            let has_general_question = asked_about
                .iter()
                .any(|name| open.iter().all(|&file| self.names[file] != *name));

            // Only the task of a single file is repeated after a failure.
            let gives_up = split_from.is_none() && result.verdict.failure().is_some();
            let is_over = result.verdict == Verdict::Succeeded && !has_general_question;

            for file in std::mem::take(&mut open) {
                let name = self.names[file].as_str();
                if asked_about.contains(&name) {
                    open.push(file);
                } else if result.has_processed(name) {
                    self.progress.processed.insert(file);
                } else if is_over || gives_up {
                    dropped.insert(file, failure_reason(result, name));
                } else {
                    open.push(file);
                }
            }

            if open.is_empty() && asked_about.is_empty() {
                return dropped;
            }
        }

        let TaskState::Failed { cause, last } = self.job.task_state(id) else {
            self.add_task(id, open, split_from);
            return dropped;
        };

        let last_kind = attempts.last().map(|attempt| attempt.start.kind);
        let is_safe_to_repeat = last_kind.is_none_or(|kind| kind.capabilities().safe_to_repeat);
        for file in open {
            if last.verdict != Verdict::Lost {
                dropped.insert(file, failure_reason(last, &self.names[file]));
            } else if is_safe_to_repeat {
                dropped.insert(file, cause.clone());
            } else {
                // A script that got half-way may not be safe to run twice.
                self.progress.failed.insert(file, cause.clone());
            }
        }
        dropped
    }

    fn add_task(&mut self, id: &str, files: Vec<usize>, split_from: Option<&str>) {
        let recipe = self.plan.recipe.as_ref();
        let task = StepTask {
            step: recipe.and_then(|recipe| recipe.steps.first()).cloned(),
            dir: id.to_owned(),
            branch_suffix: id.to_owned(),
            files: Some(files),
            split_from: split_from.map(str::to_owned),
            ..StepTask::default()
        };
        self.progress.tasks.push(Task::step(id.to_owned(), task));
    }
}

/// The file that each question of a successful attempt is about. The name may be empty.
fn files_asked_about(result: &AttemptResult) -> Vec<&str> {
    if result.verdict != Verdict::Succeeded {
        return Vec::new();
    }
    let questions = result.report.questions.iter();
    questions.map(|question| question.file.as_str()).collect()
}

/// Why the attempt with `result` did not process the file `name`.
fn failure_reason(result: &AttemptResult, name: &str) -> String {
    if let Some(reported) = result.report.errors.iter().find(|error| error.file == name) {
        let message = text::truncate(&text::one_line(&reported.error), 200);
        return format!("the worker says: {message}");
    }

    let cause = result.verdict.failure();
    cause
        .unwrap_or("no worker reported it as processed")
        .to_owned()
}

/// The tasks of the files, then the task that combines their branches, then the job's outcome.
pub(super) fn progress(job: &Job, plan: &Plan, matched: &Matched) -> JobProgress {
    let files = file_progress(job, plan, matched);
    if !files.tasks.is_empty() {
        return JobProgress::Pending(files.tasks);
    }
    if let Some(combine) = combine_task(job) {
        return JobProgress::Pending(vec![combine]);
    }

    let mut outcome = Outcome::new(State::Completed, "");
    outcome.page = Some(REPORT_FILE.to_owned());
    outcome.facts = facts(job, &files, matched.files.len());

    if !files.failed.is_empty() {
        let failures = files
            .failed
            .iter()
            .map(|(&file, reason)| format!("`{}` ({reason})", matched.files[file]));
        outcome.state = State::Failed;
        outcome.cause = format!(
            "{} of {} not processed: {}",
            files.failed.len(),
            text::pluralize(matched.files.len(), "file"),
            text::list_up_to(failures, 10)
        );
    }
    JobProgress::Done(outcome)
}

/// The task that merges the parts' branches, if there are several and it has yet to end.
fn combine_task(job: &Job) -> Option<Task> {
    if job.stopping.is_some() || has_ended(job, COMBINE_TASK) {
        return None;
    }

    let job_branch = job.setup.as_ref().and_then(|setup| setup.branch.as_ref());
    let part_branches: Vec<_> = job
        .branches()
        .into_iter()
        .filter(|branch| Some(&branch.name) != job_branch)
        .cloned()
        .collect();
    if part_branches.len() < 2 {
        return None;
    }

    Some(Task {
        id: COMBINE_TASK.to_owned(),
        kind: TaskKind::CombineBranches(part_branches),
    })
}

/// The files that a retry of `job` need not process again.
///
/// There are none if the job processed every file, since a retry then asks for all of them anew.
pub fn done_files(job: &Job) -> Vec<String> {
    let left_off_branch = files_left_off_branch(job);
    let is_completed = job
        .outcome()
        .is_some_and(|outcome| outcome.state == State::Completed);
    if (is_completed && left_off_branch.is_empty()) || is_rejected(job) {
        return Vec::new();
    }

    let mut done = job.inherited_files.clone();
    if let Some(plan) = plan_of(job)
        && let Some(matched) = &plan.each
    {
        for file in file_progress(job, plan, matched).processed {
            let name = &matched.files[file];
            if !left_off_branch.contains(name) {
                done.push(name.clone());
            }
        }
    }
    done
}

/// Whether the user has rejected any branch of `job`.
pub(super) fn is_rejected(job: &Job) -> bool {
    job.branches()
        .into_iter()
        .any(|branch| job.decision(branch).is_some_and(Decision::drops_work))
}

/// The files that were changed but are not committed, each with the reason.
pub fn uncommitted_files(job: &Job) -> BTreeMap<&str, &'static str> {
    let mut ends: Vec<_> = job
        .attempts()
        .filter_map(|attempt| attempt.end.as_ref())
        .collect();
    ends.sort_by_key(|end| end.at);

    let mut files = BTreeMap::new();
    for end in ends {
        for edit in &end.result.edits {
            files.insert(edit.path.as_str(), "its attempt did not end well");
        }
        for edit in end.result.committable_edits() {
            files.remove(edit.path.as_str());
        }
        for path in &end.result.left_out {
            files.insert(path.as_str(), "it was already modified");
        }
    }
    files
}

/// Short statements of how much of its `total` files the job has processed, and how fast.
pub fn facts(job: &Job, progress: &FileProgress, total: usize) -> Vec<String> {
    let processed = progress.processed.len();
    let percent = (100 * processed).checked_div(total).unwrap_or(100);
    let total = text::pluralize(total, "file");
    let mut facts = vec![format!("{processed} of {total} processed ({percent}%)")];

    let done_before = plan_of(job).map_or(0, |plan| plan.done_before);
    if done_before > 0 {
        let count = text::pluralize(done_before, "more file");
        facts.push(format!("{count} done before the retry"));
    }

    let minutes = working_time(job).as_secs_f64() / 60.0;
    if minutes > 0.0 {
        facts.push(format!("{:.1} files a minute", processed as f64 / minutes));
    }

    let uncommitted = uncommitted_files(job);
    if !uncommitted.is_empty() {
        let files = uncommitted
            .iter()
            .map(|(path, reason)| format!("`{path}` ({reason})"));
        let list = text::list_up_to(files, 5);
        facts.push(format!("changed, and left out of the commit: {list}"));
    }
    facts
}

/// The time during which any attempt ran. It excludes waits for an answer or for a rate limit.
fn working_time(job: &Job) -> Duration {
    let mut spans: Vec<(Timestamp, Timestamp)> = job
        .attempts()
        .filter_map(|attempt| Some((attempt.started, attempt.end.as_ref()?.at)))
        .collect();
    spans.sort();

    let mut total = Duration::ZERO;
    let mut counted_until = Timestamp::MIN;
    for (start, end) in spans {
        total += time::between(start.max(counted_until), end.max(counted_until));
        counted_until = counted_until.max(end);
    }
    total
}
