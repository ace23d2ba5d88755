//! Finds the files that several waiting branches change, and whether those changes conflict.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use super::Waiting;
use super::examine::Examined;
use crate::base::error::LogErr;
use crate::git::{Previewer, Repo};
use crate::model::survey::Overlap;

/// How many other items are named for one file.
const MAX_OTHERS: usize = 100;
/// With how many of them a merge is tried, since the pairs grow with the square of the branches.
const MAX_COMPARED: usize = 30;

/// The files in which two tips conflict, by both ids in order.
pub(super) type KnownConflicts = BTreeMap<String, Vec<String>>;

/// The overlaps of each of `branches`, in their order. Only the pairs that were needed stay `known`.
pub(super) fn find(
    repo: &Repo,
    branches: &[(Waiting, Examined)],
    known: &mut KnownConflicts,
) -> Vec<Vec<Overlap>> {
    let mut by_path: HashMap<&str, Vec<&(Waiting, Examined)>> = HashMap::new();
    for branch in branches {
        for path in &branch.1.own_paths {
            by_path.entry(path).or_default().push(branch);
        }
    }

    let mut earlier = mem::take(known);
    let mut conflict_in = |path: &String, one: &Examined, other: &Examined| {
        let mut tips = [one.spec.tip.as_str(), other.spec.tip.as_str()];
        tips.sort_unstable();
        let paths = known.entry(tips.join(" ")).or_insert_with_key(|pair| {
            let merge = || Previewer::new(repo).conflicts(tips[0], tips[1]).log_debug();
            earlier.remove(pair).or_else(merge).unwrap_or_default()
        });
        paths.contains(path)
    };

    let mut all = Vec::new();
    for branch in branches {
        let mut overlaps = Vec::new();
        for path in &branch.1.own_paths {
            let sharing = by_path[path.as_str()].iter();
            let others: Vec<_> = sharing
                .filter(|other| are_independent(branch, other))
                .take(MAX_OTHERS)
                .collect();
            if others.is_empty() {
                continue;
            }

            let compared = others.iter().take(MAX_COMPARED);
            overlaps.push(Overlap {
                path: path.clone(),
                conflicts: compared
                    .filter(|(_, found)| conflict_in(path, &branch.1, found))
                    .map(|(other, _)| (other.branch.name.clone(), other.title.clone()))
                    .collect(),
                others: others
                    .iter()
                    .map(|(other, _)| other.title.clone())
                    .collect(),
            });
        }
        all.push(overlaps);
    }
    all
}

/// Whether both could be merged into one target, and neither has the other's work already. The
/// iterations of one job are alternatives.
fn are_independent(
    (one, one_found): &(Waiting, Examined),
    (other, other_found): &(Waiting, Examined),
) -> bool {
    (&one.key, one.job_number) != (&other.key, other.job_number)
        && one.branch.target == other.branch.target
        && !one_found.preview.commits.contains(&other_found.spec.tip)
        && !other_found.preview.commits.contains(&one_found.spec.tip)
}
