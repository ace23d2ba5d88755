//! Lessons: what workers report, and what fbatch saw itself. The same words are one lesson.

use std::collections::{HashMap, HashSet};

use super::page::{self, Page};
use super::view::View;
use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::stored::{State, Verdict};

pub struct Lesson<'a> {
    pub id: String,
    /// One line: what Promote copies.
    pub text: String,
    /// From a worker, not from fbatch.
    pub reported: bool,
    pub trigger: String,
    pub fix: String,
    pub jobs: Vec<&'a Job>,
}

impl Lesson<'_> {
    fn new(words: String, reported: bool, trigger: String, fix: String) -> Self {
        let alike: String = words
            .to_lowercase()
            .chars()
            .filter(|c| !c.is_ascii_punctuation() && *c != ' ')
            .collect();
        Self {
            id: text::digest(&[&alike])[..8].to_owned(),
            text: words,
            reported,
            trigger,
            fix: fix,
            jobs: Vec::new(),
        }
    }

    /// The items that it came from. Markdown.
    pub fn sources(&self) -> String {
        text::list_up_to(self.jobs.iter().map(|job| page::title(&job.item)), 5)
    }
}

pub fn of_jobs<'a>(jobs: impl Iterator<Item = &'a Job>) -> Vec<Lesson<'a>> {
    let mut lessons = Vec::<Lesson>::new();
    let mut places = HashMap::new();
    // An item that was retried has several jobs, and is named once.
    let mut credited = HashSet::new();
    for job in jobs {
        let tasks = job.tasks.values().map(|task| task.attempts.as_slice());
        let found = tasks.flat_map(|attempts| {
            reported(attempts)
                .into_iter()
                .chain(observed(job, attempts))
        });
        for lesson in found.chain(repairs(job)) {
            let place = *places.entry(lesson.id.clone()).or_insert(lessons.len());
            lessons.extend((place == lessons.len()).then_some(lesson));
            if credited.insert((place, &job.item.key)) {
                lessons[place].jobs.push(job);
            }
        }
    }
    lessons
}

fn failure(attempt: &Attempt) -> Option<&str> {
    attempt.result()?.verdict.failure()
}

fn reported<'a>(attempts: &[Attempt]) -> Vec<Lesson<'a>> {
    let mut found = Vec::new();
    for (number, attempt) in attempts.iter().enumerate() {
        for lesson in attempt
            .result()
            .iter()
            .flat_map(|ending| &ending.report.lessons)
        {
            let trigger = match attempts[..=number].iter().rev().find_map(failure) {
                Some(cause) => format!("an attempt failed: {cause}"),
                None => "the worker met it while doing the item; no attempt had failed".to_owned(),
            };
            let words = text::truncate(&text::one_line(lesson), 1000);
            found.push(Lesson::new(words.clone(), true, trigger, words));
        }
    }
    found
}

fn observed<'a>(job: &Job, attempts: &[Attempt]) -> Option<Lesson<'a>> {
    let failures: Vec<_> = attempts.iter().filter_map(failure).collect();
    let cause = text::one_line(failures.last()?);
    let last = attempts.last()?.result()?;
    let alike = failures.iter().all(|failure| *failure == failures[0]);
    let failed_check = |attempt: &Attempt| {
        attempt
            .result()
            .and_then(|e| e.check.as_ref())
            .is_some_and(|c| !c.passed())
    };
    let (then, fix) = match last.verdict {
        Verdict::Succeeded if attempts.iter().any(failed_check) => (
            "then passed",
            "the check's output went back to the worker, which repaired the work",
        ),
        Verdict::Succeeded => (
            "then passed",
            "a later attempt passed; look for a cause that comes and goes",
        ),
        _ if job
            .outcome()
            .is_none_or(|outcome| outcome.state != State::Failed) =>
        {
            return None;
        }
        _ if cause.starts_with("timed out") => (
            "and never passed",
            "split the item, or give it a longer `timeout`",
        ),
        _ if failures.len() > 1 && alike => (
            "and never passed",
            "more attempts will not help; fix the cause first",
        ),
        _ => (
            "and never passed",
            "none is known; read its log, fix the cause, then retry",
        ),
    };
    let times = match failures.len() {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        many => format!("{many} times"),
    };
    let words = format!(
        "Failed {times}{} with “{cause}”, {then}",
        if alike { "" } else { ", last" }
    );
    Some(Lesson::new(words, false, cause, fix.to_owned()))
}

/// One for each time that a chore sent work back.
fn repairs<'a>(job: &Job) -> impl Iterator<Item = Lesson<'a>> {
    job.attempts().filter_map(|attempt| {
        let end = attempt.end.as_ref()?;
        let objection = attempt.result()?.finding.as_ref()?.objection.as_ref()?;
        let next = super::describe::worker_calls(job)
            .into_iter()
            .find(|call| call.started >= end.at)
            .and_then(Attempt::result);
        let fix =
            match next.map(|ending| text::truncate(&text::one_line(&ending.report.summary), 500)) {
                None => "none yet; the folder of each round has its try".to_owned(),
                Some(words) if words.is_empty() => "the error went back to the worker".to_owned(),
                Some(words) => format!("the error went back to the worker, which says: {words}"),
            };
        Some(Lesson::new(
            format!("Needed a repair, as {objection}"),
            false,
            objection.clone(),
            fix,
        ))
    })
}

/// The lessons of the jobs that worked in the view's run.
pub fn of_run<'a>(view: &View<'a>) -> Vec<Lesson<'a>> {
    let mut jobs: Vec<_> = view.attempts().map(|(job, _)| job).collect();
    jobs.dedup_by_key(|job| job.offset);
    of_jobs(jobs.into_iter())
}

/// A run's `lessons.md`.
pub fn render(view: &View, lessons: &[Lesson]) -> String {
    let mut page = Page::new(view.context.project, String::new(), false);
    page.block(&format!(
        "# Lessons of run {}",
        view.run.map_or("", |run| &run.id)
    ));
    if lessons.is_empty() {
        page.block("No worker reported a lesson, and fbatch saw none.");
    }
    for lesson in lessons {
        // A reported lesson is its own fix, so the heading does not repeat it.
        let heading = if lesson.reported {
            format!("From {}", lesson.sources())
        } else {
            text::escape_markdown_keeping_code(&lesson.text)
        };
        page.block(&format!("## {heading}"));
        page.line(&format!(
            "- **{}:** {}",
            if lesson.jobs.len() == 1 {
                "Item"
            } else {
                "Items"
            },
            lesson.sources()
        ));
        page.line(&format!(
            "- **Trigger:** {}",
            text::escape_markdown_keeping_code(&lesson.trigger)
        ));
        page.line(&format!(
            "- **Fix:** {}",
            text::escape_markdown_keeping_code(&lesson.fix)
        ));
        let source = if lesson.reported {
            "reported by the worker, and not checked"
        } else {
            "seen by fbatch"
        };
        page.line(&format!(
            "- **Source:** {source}; `fbatch promote {}` makes it a rule",
            lesson.id
        ));
    }
    page.finish()
}
