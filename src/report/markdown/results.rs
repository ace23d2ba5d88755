//! The sections of the summary that list items: Running, Completed, Failed and Not started.

use std::collections::HashMap;

use super::Edition;
use super::evidence;
use super::writer::{Writer, escape, excerpt, title};
use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::layout::{OUTPUT, SUMMARY_FILE};
use crate::model::project::Project;
use crate::model::stored::{Artifact, Branch, Decision, State, Verdict};
use crate::report::summary::{ItemResult, RunningItem, Summary};
use crate::report::{Row, View, describe};

/// With more completed items than this, each gets a line instead of a heading.
pub const MAX_DETAILED_RESULTS: usize = 20;
/// How many lines of a worker's own account are quoted.
pub const MAX_QUOTED_LINES: usize = 6;

/// How many items the user's page lists in one section.
const MAX_ITEMS_LISTED: usize = 200;
const MAX_ARTIFACTS_LINKED: usize = 6;
const MAX_EXCERPT_CHARS: usize = 200;
const MAX_EARLIER_ATTEMPTS_NAMED: usize = 4;
/// When more items than this wait for the same reason, the reason is written once.
const MAX_REASON_REPEATS: usize = 3;

pub fn write_running(out: &mut Writer, summary: &Summary) {
    for RunningItem { item, attempt } in &summary.running {
        let worker = text::escape_markdown(&attempt.start.worker);
        let since = summary.view.local_time(attempt.started);
        out.bullet(&format!("**{}**: with {worker} since {since}", title(item)));
    }
}

pub fn write_completed(out: &mut Writer, summary: &Summary, edition: Edition) {
    let project = summary.view.context.project;
    let (listed, omitted) = split_listed(&summary.completed, edition);

    for result in listed {
        let title = title(&result.job.item);
        let facts = facts_line(out, result, project);
        let is_quoted_under_needs = edition != Edition::RunRecord && result.awaits_review();
        let account = if is_quoted_under_needs {
            ""
        } else {
            &result.outcome.summary
        };

        let warnings = if is_quoted_under_needs {
            Vec::new()
        } else {
            evidence::warning_lines(result)
        };

        if summary.completed.len() <= MAX_DETAILED_RESULTS {
            out.heading(&title);
            out.quote(account, MAX_QUOTED_LINES);
            out.block(&facts);
            out.block(&warnings.join("\n"));
        } else {
            out.bullet(&format!("**{title}** · {facts}"));
            for warning in warnings {
                out.line(&format!("  {warning}"));
            }
            if !account.trim().is_empty() {
                out.line(&format!("  > {}", excerpt(account, MAX_EXCERPT_CHARS)));
            }
        }
    }
    write_omitted(out, summary.view, omitted.len());
}

pub fn write_failed(out: &mut Writer, summary: &Summary, edition: Edition) {
    let project = summary.view.context.project;
    let (listed, omitted) = split_listed(&summary.failed, edition);

    for result in listed {
        let ItemResult { job, outcome } = result;
        out.heading(&title(&job.item));
        out.block(&format!("**Cause:** {}", escape(&outcome.cause)));
        if let Some(output) = result.output_beyond_cause() {
            out.block(&text::code_block(output, 2));
        }

        if let Some(attempts) = describe_attempts(&describe::worker_calls(job), &outcome.cause) {
            let facts = facts_line(out, result, project);
            out.block(&format!(
                "{facts} · {attempts} · `fbatch logs {}`",
                job.item.key
            ));
        }
        if edition == Edition::RunRecord || !result.awaits_review() {
            out.block(&evidence::warning_lines(result).join("\n"));
        }
        if job.last_attempts().any(|(_, last)| last.red_base.is_some()) {
            out.block(
                "The check fails in the same way without its work, so the fault may not be its own.",
            );
        }
        write_retry(out, summary, job);
    }
    write_omitted(out, summary.view, omitted.len());
}

pub fn write_not_started(out: &mut Writer, summary: &Summary, edition: Edition) {
    let mut rows = summary.not_started.clone();
    if edition != Edition::RunRecord {
        // These are under "Needs you".
        rows.retain(|row| row.state != State::Waiting);
    }
    let (listed, omitted) = split_listed(&rows, edition);

    for (reason, rows) in group_by_reason(summary.view, listed) {
        // A skipped item needs a line of its own, for the checkbox under it.
        let has_skipped = rows.iter().any(|row| row.state == State::Skipped);
        if rows.len() > MAX_REASON_REPEATS && !has_skipped {
            out.block(&format!("For each of these: {reason}."));
            for row in rows {
                out.bullet(&format!("{}{}", title(row.item), tries_so_far(row)));
            }
            out.end_block();
            continue;
        }

        for row in rows {
            let tries = tries_so_far(row);
            out.bullet(&format!("**{}**{tries}: {reason}", title(row.item)));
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

/// Says how often a failed job's worker was called, and names the endings other than `cause`.
fn describe_attempts(calls: &[&Attempt], cause: &str) -> Option<String> {
    let worker = text::escape_markdown(&calls.last()?.start.worker);
    let attempts = format!("{} with {worker}", text::pluralize(calls.len(), "attempt"));
    if calls.len() == 1 {
        return Some(attempts);
    }

    let mut others: Vec<_> = calls
        .iter()
        .filter(|call| call.result().and_then(|result| result.verdict.failure()) != Some(cause))
        .map(|call| format!("one {}", escape(&describe::attempt_end(call))))
        .collect();
    others.dedup();
    if others.is_empty() {
        return Some(format!("{attempts}, all ending alike"));
    }

    let others = text::list_up_to(others.into_iter(), MAX_EARLIER_ATTEMPTS_NAMED);
    Some(format!("{attempts}; earlier, {others}"))
}

/// What fbatch saw of a result, on one line: counts, files, branches, effort and evidence.
pub fn facts_line(out: &Writer, result: &ItemResult, project: &Project) -> String {
    let ItemResult { job, outcome } = result;

    let mut parts: Vec<_> = outcome.facts.iter().map(|fact| escape(fact)).collect();
    parts.extend(file_links(out, result));
    for branch in job.branches() {
        parts.push(describe_branch(job, branch, project));
    }
    parts.extend(describe::effort(job));

    parts.extend(evidence::phrases(result));
    parts.join(" · ")
}

/// Links to a job's main page and its artifacts.
fn file_links(out: &Writer, result: &ItemResult) -> Vec<String> {
    let ItemResult { job, outcome } = result;
    let Some(setup) = &job.setup else {
        return Vec::new();
    };
    let dir = &setup.folder;
    let artifacts = job.artifacts();
    let mut links = Vec::new();

    if let Some(page) = &outcome.page {
        let is_artifact = artifacts.iter().any(|artifact| artifact.path == *page);
        let is_empty = page == OUTPUT
            && job
                .results()
                .last()
                .is_some_and(|last| last.output_is_empty);
        if !is_artifact && !is_empty {
            links.push(out.link(page, &format!("{dir}/{page}")));
        }
    }

    // The oversized ones come first, and all are named, since no commit holds them.
    let oversized = artifacts
        .iter()
        .filter(|artifact| artifact.oversized)
        .count();
    let max_linked = oversized.max(MAX_ARTIFACTS_LINKED);
    for artifact in artifacts.iter().take(max_linked) {
        links.push(artifact_link(out, dir, artifact));
    }
    if artifacts.len() > max_linked {
        links.push(out.link("more files", dir));
    }
    links
}

fn artifact_link(out: &Writer, job_dir: &str, artifact: &Artifact) -> String {
    let link = out.link(&artifact.path, &format!("{job_dir}/{}", artifact.path));
    if !artifact.oversized {
        return link;
    }

    let megabytes = artifact.bytes as f64 / f64::from(1 << 20);
    format!("{link} ({megabytes:.1} MB, too large to commit)")
}

/// A branch, its size and what has become of it.
fn describe_branch(job: &Job, branch: &Branch, project: &Project) -> String {
    let name = text::code_span(&branch.name);
    let description = format!("branch {name} ({})", describe::diffstat(branch));

    match job.decision(branch) {
        None | Some(Decision::Stopped { .. }) => description,
        Some(decision) => {
            let decision = describe::branch_decision(branch, decision, project);
            format!("{description}, {}", escape(&decision))
        }
    }
}
