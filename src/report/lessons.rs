//! Lessons: what workers say that they learned, and what fbatch concludes from failed attempts.

use std::collections::{HashMap, HashSet};

use super::{View, describe};
use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::stored::{FailureKind, State, Verdict};

const MAX_LESSON_CHARS: usize = 1000;
const MAX_FIX_CHARS: usize = 500;

/// Something learned from one or more jobs, which the user can promote to a rule.
pub struct Lesson<'a> {
    /// The same for texts that differ only in case, spaces and punctuation.
    pub id: String,
    /// One line, which "Promote" copies to the rules.
    pub text: String,
    pub origin: LessonOrigin,
    /// What led to the lesson.
    pub trigger: String,
    /// What helped, or is likely to.
    pub fix: String,
    /// One job for each item that it came from.
    pub jobs: Vec<&'a Job>,
}

/// Where a lesson comes from. fbatch itself observed all but the first kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LessonOrigin {
    /// A worker reported it, and nobody has checked it.
    Worker,
    /// A task failed, and a later attempt at it passed.
    PassedAfterFailure,
    /// A task failed, and its job failed with it.
    NeverPassed,
    /// A built-in step sent work back to the worker.
    Repair,
}

impl Lesson<'_> {
    fn new(origin: LessonOrigin, text: String, trigger: String, fix: String) -> Self {
        let normalized: String = text
            .to_lowercase()
            .chars()
            .filter(|c| !c.is_ascii_punctuation() && *c != ' ')
            .collect();
        Self {
            id: text::digest(&[&normalized])[..8].to_owned(),
            text,
            origin,
            trigger,
            fix,
            jobs: Vec::new(),
        }
    }

    pub fn is_from_worker(&self) -> bool {
        self.origin == LessonOrigin::Worker
    }
}

/// Collects the lessons of the jobs that had an attempt in the view's run.
pub fn of_run<'a>(view: &View<'a>) -> Vec<Lesson<'a>> {
    let mut jobs: Vec<_> = view.attempts().map(|(job, _)| job).collect();
    jobs.dedup_by_key(|job| job.offset);
    of_jobs(jobs.into_iter())
}

/// Collects the lessons of `jobs`, and merges those with the same id.
pub fn of_jobs<'a>(jobs: impl Iterator<Item = &'a Job>) -> Vec<Lesson<'a>> {
    let mut lessons = Vec::new();
    let mut index_by_id = HashMap::new();
    // An item that was retried has several jobs, and is named once.
    let mut credited = HashSet::new();

    for job in jobs {
        for lesson in of_job(job) {
            let index = *index_by_id
                .entry(lesson.id.clone())
                .or_insert(lessons.len());
            if index == lessons.len() {
                lessons.push(lesson);
            }
            if credited.insert((index, &job.item.key)) {
                lessons[index].jobs.push(job);
            }
        }
    }
    lessons
}

fn of_job(job: &Job) -> Vec<Lesson<'_>> {
    let mut lessons = Vec::new();
    for task in job.tasks.values() {
        lessons.extend(reported_by_worker(&task.attempts));
        lessons.extend(from_failures(job, &task.attempts));
    }
    lessons.extend(
        job.attempts()
            .filter_map(|attempt| from_repair(job, attempt)),
    );
    lessons
}

fn failure_cause(attempt: &Attempt) -> Option<&str> {
    attempt.result()?.verdict.failure()
}

fn reported_by_worker<'a>(attempts: &[Attempt]) -> Vec<Lesson<'a>> {
    let mut lessons = Vec::new();
    let mut last_failure = None;

    for attempt in attempts {
        let Some(result) = attempt.result() else {
            continue;
        };
        last_failure = result.verdict.failure().or(last_failure);

        for reported in &result.report.lessons {
            let trigger = match last_failure {
                Some(cause) => format!("an attempt failed: {cause}"),
                None => "the worker met it while doing the item; no attempt had failed".to_owned(),
            };
            let text = text::truncate(&text::one_line(reported), MAX_LESSON_CHARS);
            lessons.push(Lesson::new(
                LessonOrigin::Worker,
                text.clone(),
                trigger,
                text,
            ));
        }
    }
    lessons
}

/// The lesson in one task's failed attempts, once the task has passed or its job has failed.
fn from_failures<'a>(job: &Job, attempts: &[Attempt]) -> Option<Lesson<'a>> {
    let causes: Vec<_> = attempts.iter().filter_map(failure_cause).collect();
    let last_cause = text::one_line(causes.last()?);
    let same_cause = causes.iter().all(|cause| *cause == causes[0]);

    let times = match causes.len() {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        count => format!("{count} times"),
    };
    let which = if same_cause { "" } else { ", last" };
    let failed = format!("Failed {times}{which} with “{last_cause}”");

    if attempts.last()?.result()?.verdict == Verdict::Succeeded {
        let fix = if attempts.iter().any(failed_its_check) {
            "the check's output went back to the worker, which repaired the work"
        } else {
            "a later attempt passed; look for a cause that comes and goes"
        };
        let text = format!("{failed}, then passed");
        return Some(Lesson::new(
            LessonOrigin::PassedAfterFailure,
            text,
            last_cause,
            fix.to_owned(),
        ));
    }

    if job.outcome()?.state != State::Failed {
        return None;
    }
    let last_kind = attempts
        .iter()
        .rev()
        .find_map(|attempt| attempt.result()?.verdict.failure_kind());
    let fix = if last_kind == Some(FailureKind::TimedOut) {
        "split the item, or give it a longer `timeout`"
    } else if causes.len() > 1 && same_cause {
        "more attempts will not help; fix the cause first"
    } else {
        "none is known; read its log, fix the cause, then retry"
    };
    let text = format!("{failed}, and never passed");
    Some(Lesson::new(
        LessonOrigin::NeverPassed,
        text,
        last_cause,
        fix.to_owned(),
    ))
}

fn failed_its_check(attempt: &Attempt) -> bool {
    attempt
        .result()
        .and_then(|result| result.check.as_ref())
        .is_some_and(|check| !check.passed())
}

/// The lesson in `attempt`, if it is a built-in step that sent work back.
fn from_repair<'a>(job: &Job, attempt: &Attempt) -> Option<Lesson<'a>> {
    let end = attempt.end.as_ref()?;
    let objection = end.result.finding.as_ref()?.objection.as_ref()?;

    let reply = describe::worker_calls(job)
        .into_iter()
        .find(|call| call.started >= end.at)
        .and_then(Attempt::result)
        .map(|result| text::truncate(&text::one_line(&result.report.summary), MAX_FIX_CHARS));
    let fix = match reply.as_deref() {
        None => "none yet; the folder of each round has its try".to_owned(),
        Some("") => "the error went back to the worker".to_owned(),
        Some(reply) => format!("the error went back to the worker, which says: {reply}"),
    };

    let text = format!("Needed a repair, as {objection}");
    Some(Lesson::new(
        LessonOrigin::Repair,
        text,
        objection.clone(),
        fix,
    ))
}
