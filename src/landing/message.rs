//! The message of the commit that merges a branch.

use crate::base::text;
use crate::model::history::Job;
use crate::model::stored::{Branch, Key, TaskId, Verdict};
use crate::recipe::{self, steps};

const MAX_SUBJECT_CHARS: usize = 72;
const MAX_SUMMARY_CHARS: usize = 4000;

/// The item's title, and what its worker said of the first work and of each revision. The ledger
/// has that with its secrets masked.
pub(super) fn of_branch(job: &Job, branch: &Branch) -> String {
    let first_tasks = job.tasks.keys().filter(|id| job.follow_up_of(id).is_none());
    let mut summaries = Vec::from_iter(last_summary(job, first_tasks, branch));
    for follow_up in job.follow_ups() {
        summaries.extend(last_summary(job, [&follow_up.task], branch));
    }
    summaries.dedup();

    let worker = job.branch_worker().unwrap_or_default();
    let summary = recipe::join_non_empty(&summaries, "\n\n");
    commit_message(&job.item.title, &summary, worker, &job.item.key)
}

/// What the worker said in the newest of `tasks` that succeeded on `branch`.
fn last_summary<'a>(
    job: &'a Job,
    tasks: impl IntoIterator<Item = &'a TaskId>,
    branch: &Branch,
) -> Option<&'a str> {
    let (_, result) = tasks
        .into_iter()
        .flat_map(|task| recipe::attempts_of(job, task))
        .filter(|attempt| attempt.start.worktree.as_ref() == Some(&branch.name))
        .filter_map(|attempt| Some((attempt.started, attempt.result()?)))
        .filter(|(_, result)| result.verdict == Verdict::Succeeded)
        .max_by_key(|(started, _)| *started)?;
    Some(steps::summary_text(result).trim())
}

/// The message for a worker's work on an item.
///
/// Git reads trailers such as `Signed-off-by` from the last paragraph, so that is fbatch's own.
fn commit_message(title: &str, summary: &str, worker: &str, key: &Key) -> String {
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
