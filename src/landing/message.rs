//! The message of the commit that merges a branch.

use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::stored::{Branch, Key, Verdict};
use crate::recipe::steps;

const MAX_SUBJECT_CHARS: usize = 72;
const MAX_SUMMARY_CHARS: usize = 4000;

/// The item's title, and what its worker said of the branch. The ledger has that with its secrets
/// masked.
pub(super) fn of_branch(job: &Job, branch: &Branch) -> String {
    let mut calls: Vec<&Attempt> = job
        .attempts()
        .filter(|attempt| attempt.start.worktree.as_ref() == Some(&branch.name))
        .collect();
    calls.sort_by_key(|attempt| attempt.started);

    let worker = calls.last().map_or("", |call| &call.start.worker);
    let summary = calls.iter().rev().find_map(|call| summary_of(call));
    commit_message(
        &job.item.title,
        summary.unwrap_or_default(),
        worker,
        &job.item.key,
    )
}

fn summary_of(attempt: &Attempt) -> Option<&str> {
    let result = attempt.result()?;
    (result.verdict == Verdict::Succeeded).then(|| steps::summary_text(result))
}

/// The message for a worker's work on an item.
///
/// Git reads trailers such as `Signed-off-by` from the last paragraph, so that is fbatch's own.
pub fn commit_message(title: &str, summary: &str, worker: &str, key: &Key) -> String {
    let paragraphs = [
        text::truncate(&text::one_line(title), MAX_SUBJECT_CHARS),
        text::truncate(summary.trim(), MAX_SUMMARY_CHARS),
        format!("Made by the fbatch worker {worker} for item {key}.\n"),
    ];
    let paragraphs: Vec<String> = paragraphs
        .into_iter()
        .filter(|paragraph| !paragraph.is_empty())
        .collect();
    paragraphs.join("\n\n")
}
