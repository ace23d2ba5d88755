//! A run's `lessons.md`, and the shorter "Lessons" section of the summary.

use std::cmp::Reverse;

use super::writer::{CheckboxStyle, Writer, escape, title};
use crate::base::text;
use crate::report::lessons::{Lesson, LessonOrigin};
use crate::report::summary::Summary;
use crate::report::{View, checkboxes};

const MAX_LESSONS_IN_SUMMARY: usize = 20;
const MAX_ITEMS_NAMED: usize = 5;

/// Renders a run's `lessons.md`, which has every lesson with its trigger and its fix.
pub fn lessons(summary: &Summary) -> String {
    let mut out = Writer::new(String::new(), CheckboxStyle::Omitted);
    let run_id = summary.view.run.map_or("", |run| &run.id);
    out.block(&format!("# Lessons of run {run_id}"));

    if summary.lessons.is_empty() {
        out.block("No worker reported a lesson, and fbatch saw none.");
    }
    for lesson in &summary.lessons {
        write_in_full(&mut out, lesson);
    }
    out.take()
}

fn write_in_full(out: &mut Writer, lesson: &Lesson) {
    let items = item_titles(lesson);
    let source = if lesson.is_from_worker() {
        // A worker's lesson is its own fix, so the heading does not repeat it.
        out.block(&format!("## From {items}"));
        "reported by the worker, and not checked"
    } else {
        out.block(&format!("## {}", escape(&lesson.text)));
        "seen by fbatch"
    };

    let label = if lesson.jobs.len() == 1 {
        "Item"
    } else {
        "Items"
    };
    out.bullet(&format!("**{label}:** {items}"));
    out.bullet(&format!("**Trigger:** {}", escape(&lesson.trigger)));
    out.bullet(&format!("**Fix:** {}", escape(&lesson.fix)));
    out.bullet(&format!(
        "**Source:** {source}; `fbatch promote {}` makes it a rule",
        lesson.id
    ));
}

/// Writes the lessons that the summary's other sections do not cover, and a link to all.
pub(super) fn write_section(out: &mut Writer, summary: &Summary) {
    let view = summary.view;
    let Some(run) = view.run.filter(|_| !summary.lessons.is_empty()) else {
        return;
    };

    let mut shown: Vec<_> = summary
        .lessons
        .iter()
        .filter(|lesson| is_shown(lesson))
        .collect();
    shown.sort_by_key(|lesson| (!lesson.is_from_worker(), Reverse(lesson.jobs.len())));
    for lesson in shown.into_iter().take(MAX_LESSONS_IN_SUMMARY) {
        write_briefly(out, lesson, view);
    }

    let path = format!("{}/lessons.md", view.context.project.run_dir(&run.id));
    let link = out.link("lessons.md", &path);
    let count = text::pluralize(summary.lessons.len(), "lesson");
    out.block(&format!("{link} has {count}, with triggers and fixes."));
}

fn is_shown(lesson: &Lesson) -> bool {
    match lesson.origin {
        LessonOrigin::Worker | LessonOrigin::PassedAfterFailure => true,
        // The item's own result reports these.
        LessonOrigin::NeverPassed | LessonOrigin::Repair => false,
    }
}

fn write_briefly(out: &mut Writer, lesson: &Lesson, view: &View) {
    let items = item_titles(lesson);
    let is_promoted = view.context.history.promoted.contains(&lesson.id);
    let rule = if is_promoted {
        let link = out.link("the rules", &view.context.project.rules_file());
        format!(" · now in {link}")
    } else {
        String::new()
    };

    if !lesson.is_from_worker() {
        out.block(&format!("**{items}**: {}{rule}", escape(&lesson.text)));
        return;
    }

    out.quote(&lesson.text, 1);
    out.block(&format!("From: {items}{rule}"));
    if !is_promoted {
        out.checkboxes(&[checkboxes::promote(lesson)]);
    }
}

fn item_titles(lesson: &Lesson) -> String {
    text::list_up_to(
        lesson.jobs.iter().map(|job| title(&job.item)),
        MAX_ITEMS_NAMED,
    )
}
