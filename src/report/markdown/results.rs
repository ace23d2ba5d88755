//! The sections of the summary that list items: Running, Completed, Failed and Not started.

use std::collections::HashMap;

use super::writer::{Writer, escape, excerpt, title};
use super::{Edition, changes, evidence, facts};
use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::layout::SUMMARY_FILE;
use crate::model::stored::{State, Verdict};
use crate::report::summary::{ItemResult, RunningItem, Summary};
use crate::report::{Row, View, checkboxes};

/// With more completed items than this, each gets a line instead of a heading.
const MAX_DETAILED_RESULTS: usize = 20;
/// How many lines of a worker's own account are quoted.
pub const MAX_QUOTED_LINES: usize = 6;

/// How many items the user's page lists in one section.
const MAX_ITEMS_LISTED: usize = 200;
const MAX_EXCERPT_CHARS: usize = 200;
/// When more items than this wait for the same reason, the reason is written once.
const MAX_REASON_REPEATS: usize = 3;

pub fn write_running(out: &mut Writer, summary: &Summary) {
    for RunningItem { item, job, attempt } in &summary.running {
        let worker = text::escape_markdown(&attempt.start.worker);
        let since = summary.view.local_time(attempt.started);
        out.bullet(&format!(
            "**{}**: with {worker} since {since}{}",
            title(item),
            open_revision(job)
        ));
    }
}

/// What ends the line of an item that is being revised, or waits to be.
fn open_revision(job: &Job) -> String {
    job.open_follow_up()
        .filter(|follow_up| follow_up.note().is_some())
        .and_then(|_| changes::last_revision(job, None))
        .map_or(String::new(), |revision| format!(" · {revision}"))
}

pub fn write_completed(out: &mut Writer, summary: &Summary, edition: Edition) {
    let results = without_reviews(&summary.completed, edition);
    let (listed, omitted) = split_listed(&results, edition);

    for result in listed {
        let ItemResult { job, outcome } = result;
        let title = title(&job.item);
        let mut facts = facts::of(out, result, summary, edition);
        let revise = summary
            .revise_checkbox(job, None)
            .filter(|_| edition != Edition::RunRecord);

        if results.len() <= MAX_DETAILED_RESULTS {
            out.heading(&title);
            out.quote(&outcome.summary, MAX_QUOTED_LINES);
            out.lead_in(&facts.join(" · "));
            out.bullets(remarks(result));
            out.checkboxes(revise.as_slice());
            continue;
        }

        facts.insert(0, format!("**{title}**"));
        out.bullet(&facts.join(" · "));
        for remark in remarks(result) {
            out.line(&format!("  - {remark}"));
        }
        if !outcome.summary.trim().is_empty() {
            let excerpt = excerpt(&outcome.summary, MAX_EXCERPT_CHARS);
            out.line(&format!("  > {excerpt}"));
        }
        if let Some(revise) = revise {
            out.nested_checkboxes(&[revise]);
            out.end_block();
        }
    }
    write_omitted(out, summary.view, omitted.len());
}

pub fn write_failed(out: &mut Writer, summary: &Summary, edition: Edition) {
    let results = without_reviews(&summary.failed, edition);
    let (listed, omitted) = split_listed(&results, edition);

    for result in listed {
        let job = result.job;
        out.heading(&title(&job.item));
        write_cause(out, result);
        out.lead_in(&facts::of(out, result, summary, edition).join(" · "));
        out.bullets(remarks(result));
        out.checkboxes(summary.retry_checkbox(job).as_slice());
        out.checkboxes(checkboxes::update_dependencies(job).as_slice());
        out.checkboxes(summary.revise_checkbox(job, None).as_slice());
    }
    write_omitted(out, summary.view, omitted.len());
}

/// Leaves out the results that the edition shows under "Needs you".
fn without_reviews<'a>(results: &[ItemResult<'a>], edition: Edition) -> Vec<ItemResult<'a>> {
    let mut results = results.to_vec();
    results.retain(|result| edition == Edition::RunRecord || !result.awaits_review());
    results
}

/// Writes why a job did not complete.
pub fn write_cause(out: &mut Writer, result: &ItemResult) {
    out.block(&format!("**Cause:** {}", escape(&result.outcome.cause)));
    if let Some(output) = result.output_beyond_cause() {
        out.block(&text::code_block(output, 2));
    }

    let mut last_attempts = result.job.last_attempts();
    if last_attempts.any(|(_, last)| last.red_base.is_some()) {
        out.block(
            "The check fails in the same way without its work, so the fault may not be its own.",
        );
    }
}

/// The lines under the facts of a result that has no Review.
fn remarks(result: &ItemResult) -> Vec<String> {
    let mut remarks = evidence::warning_lines(result);
    remarks.extend(changes::last_revision(result.job, None));
    remarks
}

pub fn write_not_started(out: &mut Writer, summary: &Summary, edition: Edition) {
    let mut rows = summary.not_started.clone();
    if edition != Edition::RunRecord {
        // These are under "Needs you".
        rows.retain(|row| {
            row.state != State::Waiting && row.job.and_then(Job::attention).is_none()
        });
    }
    let (listed, omitted) = split_listed(&rows, edition);

    for (reason, rows) in group_by_reason(summary.view, listed) {
        // A skipped item needs a line of its own, for the checkbox under it.
        let has_skipped = rows.iter().any(|row| row.state == State::Skipped);
        if rows.len() > MAX_REASON_REPEATS && !has_skipped {
            out.block(&format!("For each of these: {reason}."));
            for row in rows {
                let tries = tries_so_far(row);
                let revision = row.job.map(open_revision).unwrap_or_default();
                out.bullet(&format!("{}{tries}{revision}", title(row.item)));
            }
            out.end_block();
            continue;
        }

        for row in rows {
            let tries = tries_so_far(row);
            let revision = row.job.map(open_revision).unwrap_or_default();
            out.bullet(&format!(
                "**{}**{tries}: {reason}{revision}",
                title(row.item)
            ));
            if let Some(job) = row.job {
                write_retry(out, summary, job);
            }
        }
    }
    write_omitted(out, summary.view, omitted.len());
}

/// What follows the title of a waiting item that has met several outages.
fn tries_so_far(row: &Row) -> String {
    let attempts = row.job.into_iter().flat_map(Job::attempts);
    let outages = attempts
        .filter_map(Attempt::result)
        .filter(|result| matches!(result.verdict, Verdict::Unavailable(_)));
    match outages.count() {
        0 | 1 => String::new(),
        count => format!(" (tried {count} times)"),
    }
}

/// Groups rows by why they have not started. Each reason is markdown.
fn group_by_reason<'a>(view: &View, rows: &[&'a Row<'a>]) -> Vec<(String, Vec<&'a Row<'a>>)> {
    let mut groups: Vec<(String, Vec<_>)> = Vec::new();
    let mut index_by_reason = HashMap::new();

    for row in rows {
        let reason = view.reason(row).unwrap_or_default();
        let index = *index_by_reason.entry(reason).or_insert_with_key(|reason| {
            groups.push((escape(reason), Vec::new()));
            groups.len() - 1
        });
        groups[index].1.push(*row);
    }
    groups
}

/// Splits a section's items into those that the edition lists and those that it omits.
fn split_listed<T>(items: &[T], edition: Edition) -> (&[T], &[T]) {
    items.split_at(edition.listed(items.len(), MAX_ITEMS_LISTED))
}

/// Says where to find the items that a section omits.
fn write_omitted(out: &mut Writer, view: &View, count: usize) {
    if count == 0 {
        return;
    }

    let location = match view.run {
        Some(run) => {
            let path = format!("{}/{SUMMARY_FILE}", view.context.project.run_dir(&run.id));
            out.link("the run's own summary", &path)
        }
        None => "`fbatch list`".to_owned(),
    };
    out.block(&format!("{count} more are in {location}."));
}

fn write_retry(out: &mut Writer, summary: &Summary, job: &Job) {
    if let Some(checkbox) = summary.retry_checkbox(job) {
        out.checkboxes(&[checkbox]);
        out.end_block();
    }
}
