//! Works out what a branch must be fitted to, when the user asks for its update.

use std::collections::BTreeSet;

use super::{Candidate, KnownBranches, Pushed, Stack};
use crate::base::error::Result;
use crate::git::Repo;
use crate::model::stored::{Check, Obstacle, Update};

const NOTHING_TO_RESOLVE: &str = "there is nothing to resolve, since it merges with its target and \
    with the work that finished before it; of two items that conflict, update the later one";

/// The update that fits `own` to `target` and to those of the `earlier` branches that matter, or
/// else a clause that says why there is none. Without a conflict, it is for the `failed_check`.
pub fn update_for(
    repo: &Repo,
    target: &str,
    known: &KnownBranches,
    earlier: &[Candidate],
    own: &Candidate,
    failed_check: Option<&Check>,
) -> Result<Result<Update, String>> {
    let empty = Stack::new(repo, target, known)?;
    let with_all = try_after(empty.clone(), earlier.iter(), own, None)?;

    // The fewer branches the result depends on, the more of the user's decisions it outlasts.
    let files = match &with_all {
        Ok(Update {
            obstacle: Obstacle::Conflict { files },
            ..
        }) => files.as_slice(),
        _ => &[],
    };
    let needed = needed_branches(repo, earlier, own, files)?;
    let fewest = earlier
        .iter()
        .filter(|other| needed.contains(&other.id.name));
    Ok(try_after(empty, fewest, own, failed_check)?.or(with_all))
}

/// Adds to `stack` those of `earlier` that merge, and returns the update that `own` then needs.
fn try_after<'a>(
    mut stack: Stack,
    earlier: impl Iterator<Item = &'a Candidate>,
    own: &Candidate,
    failed_check: Option<&Check>,
) -> Result<Result<Update, String>> {
    let mut depends_on = Vec::new();
    for other in earlier {
        if matches!(stack.push_with_dependencies(other)?, Pushed::Added) {
            depends_on.push(other.id.name.clone());
        }
    }

    let onto = stack.tip().to_owned();
    let obstacle = match (stack.push(own)?, failed_check) {
        (Pushed::Conflict { files }, _) => Obstacle::Conflict { files },
        (Pushed::Added, Some(check)) => Obstacle::FailedCheck(check.clone()),
        (Pushed::Refused(reason), _) => return Ok(Err(reason)),
        _ => return Ok(Err(NOTHING_TO_RESOLVE.to_owned())),
    };
    Ok(Ok(Update {
        onto,
        depends_on,
        obstacle,
        is_automatic: false,
    }))
}

/// The names of the `earlier` branches that change one of `files` or that `own` builds on, and of
/// those that any of them has been fitted to.
fn needed_branches(
    repo: &Repo,
    earlier: &[Candidate],
    own: &Candidate,
    files: &[String],
) -> Result<BTreeSet<String>> {
    let fitted_to = |candidate: &Candidate| {
        let resolutions = candidate.resolution.iter();
        let names = resolutions.flat_map(|resolution| resolution.depends_on.clone());
        names.collect::<Vec<_>>()
    };

    let mut needed = BTreeSet::from_iter(fitted_to(own));
    for other in earlier.iter().rev() {
        let changed = repo.paths_changed(&other.branch.base, &other.id.tip)?;
        if needed.contains(&other.id.name)
            || files.iter().any(|file| changed.contains(file))
            || repo.descends_from(&own.id.tip, &other.id.tip)?
        {
            needed.insert(other.id.name.clone());
            needed.extend(fitted_to(other));
        }
    }
    Ok(needed)
}
