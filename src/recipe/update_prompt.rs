//! What a worker is told about the merge that it is to finish.

use super::update::starts_afresh;
use super::{UpdateTask, prompt};
use crate::base::text;
use crate::model::history::{Attempt, History, Job};
use crate::model::stored::{Branch, Obstacle, Session, Update};

const MAX_FILES: usize = 100;
const MAX_TITLES: usize = 20;

const HOW_TO_FINISH: &str = "Edit the files so that both sides keep working, and leave no conflict \
    marker. Do not drop either side, and change nothing else. A binary file, or one that a side has \
    deleted, has no markers: leave it as it should be. Editing the files is enough. Do not run \
    `git add`, and do not commit or abort the merge.\n";

/// The text that follows the item, for the next of the `attempts` at `task`.
pub fn explanation(history: &History, task: &UpdateTask, attempts: &[Attempt]) -> String {
    let situation = match task {
        UpdateTask::OwnBranch(branch, update) => own_branch(history, branch, update),
        UpdateTask::Dependencies(conflict) => format!(
            "\nDo not start on this item yet. It builds on the work of earlier items, which git \
             cannot merge by itself. That merge is in progress in your working folder, and your \
             only task for now is to finish it.\n{}",
            conflicts(&conflict.files)
        ),
    };
    situation + HOW_TO_FINISH + &earlier_attempts(attempts)
}

fn own_branch(history: &History, branch: &Branch, update: &Update) -> String {
    let other_work = other_work(history, branch, update);
    let obstacle = match &update.obstacle {
        Obstacle::Conflict { files } => conflicts(files),
        Obstacle::FailedCheck(check) => format!(
            "Together they fail the check {}. Fix the cause. Its output:\n{}",
            text::code_span(&text::display_command(&check.command)),
            text::code_block(&check.output, 0)
        ),
    };
    format!(
        "\nThis item is done, so do not do it again. Its work must now be fitted to {other_work}. \
         Your working folder is a temporary one with that other work, in which a merge of this \
         item's work is in progress. Your only task is to finish it.\n{obstacle}"
    )
}

/// Names the target, and the items whose branches the update depends on.
fn other_work(history: &History, branch: &Branch, update: &Update) -> String {
    let target = match &branch.target {
        Some(target) => format!("the newest {}", text::code_span(target)),
        None => "the newest commit".to_owned(),
    };

    let is_needed = |other: &&Branch| update.depends_on.contains(&other.name);
    let titles: Vec<_> = history
        .jobs()
        .filter(|job| job.branches().iter().any(is_needed))
        .map(|job| text::code_span(&job.item.title))
        .collect();
    if titles.is_empty() {
        return target;
    }

    let titles = text::list_up_to(titles.into_iter(), MAX_TITLES);
    format!("{target}, and to the work of these items: {titles}")
}

fn conflicts(files: &[String]) -> String {
    let names = files.iter().map(|file| text::code_span(file));
    let names = text::list_up_to(names, MAX_FILES);
    format!("These files conflict: {names}.\n")
}

fn earlier_attempts(attempts: &[Attempt]) -> String {
    if !starts_afresh(attempts) {
        return "\nAn earlier attempt has begun on this, and its edits are in the files.\n"
            .to_owned();
    }

    let mut results = attempts.iter().rev().filter_map(Attempt::result);
    match results.find_map(|result| result.verdict.failure()) {
        Some(cause) => format!("\nThe last attempt failed, and its edits are undone: {cause}\n"),
        None => String::new(),
    }
}

/// The session in which `worker` goes on: that of the update's own `attempts`, or at first the one
/// that did the item.
pub fn session<'a>(job: &'a Job, worker: &str, attempts: &'a [Attempt]) -> Option<&'a Session> {
    let first = job
        .open_follow_up()
        .and_then(|open| open.session_of(worker));
    prompt::session_to_resume(worker, attempts, first)
}
