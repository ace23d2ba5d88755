//! Finds the item whose worker may have left the checkout in the middle of a rebase or a bisect.

use jiff::Timestamp;

use crate::git::Repo;
use crate::model::history::{Attempt, History};

/// What the summary says if the operation that holds the checkout began under a worker that has
/// since ended. Nobody may be there to finish such an operation.
pub fn notice(repo: &Repo, history: &History) -> Option<String> {
    let (operation, time) = repo.detaching_operation()?;
    let job = history
        .jobs()
        .rfind(|job| job.attempts().any(|attempt| ran_in_place_at(attempt, time)))?;

    Some(format!(
        "a {operation} began while “{}” worked in the checkout, and nothing runs until you finish \
         or abort it; discard the changes to this page first if git objects to them",
        job.item.title
    ))
}

fn ran_in_place_at(attempt: &Attempt, time: Timestamp) -> bool {
    let is_in_place = attempt.start.worktree.is_none() && attempt.start.remote.is_none();
    let end = attempt.end.as_ref();
    is_in_place && end.is_some_and(|end| (attempt.started..=end.at).contains(&time))
}
