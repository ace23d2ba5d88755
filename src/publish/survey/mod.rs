//! Asks git about the branches that wait for the user, before the pages are written.
//!
//! It may be slow, so it is done without the records lock. The answers are kept in a [`Cache`], so
//! git is asked only about a branch that has changed, or whose files have changed in its target.

mod cache;
mod departures;
mod examine;
mod overlaps;
pub mod patches;

use std::collections::{HashMap, HashSet};

use self::cache::Cache;
use self::examine::{Examined, Examiner};
use super::Publisher;
use crate::base::error::{LogErr, Result};
use crate::fs::lock::FileLock;
use crate::git::{DiffRange, PreviewSpec};
use crate::model::history::{Dependency, History, StoredUpdate};
use crate::model::project::Project;
use crate::model::stored::{Branch, Key};
use crate::model::survey::Survey;

const LOCK_FILE: &str = "survey.lock";

/// What the ledger says of a waiting branch.
struct Waiting {
    key: Key,
    job_number: u32,
    title: String,
    branch: Branch,
    dependencies: Vec<Dependency>,
    resolution: Option<StoredUpdate>,
    last_revision: Option<DiffRange>,
    /// A job is archived as it ended, before any decision about its branch.
    is_archived: bool,
    is_superseded: bool,
    /// How often its job has been reopened.
    follow_ups: usize,
}

impl Waiting {
    /// What would be merged if the branch were at `tip`.
    fn preview_spec(&self, tip: String) -> PreviewSpec {
        PreviewSpec {
            base: self.branch.base.clone(),
            tip,
            dependencies: self.dependencies.clone(),
            resolution: self.resolution.clone(),
        }
    }
}

/// The survey as [`survey_branches`] last left it.
pub fn last_survey(project: &Project) -> Survey {
    Cache::load(project).survey
}

/// What the patch file of each waiting branch shows, by the name of the branch.
pub(super) fn last_ranges(project: &Project) -> HashMap<String, DiffRange> {
    let branches = Cache::load(project).branches.into_iter();
    branches
        .map(|(name, examined)| (name, examined.preview.range))
        .collect()
}

/// Whether [`survey_branches`] has anything to do.
pub(super) fn is_needed(project: &Project, history: &History) -> bool {
    history.waiting_branches().next().is_some() || Cache::exists(project)
}

/// Brings the survey and the patch files up to date, and records the decisions that the user has
/// made with git. Call it without the records lock.
///
/// The pages can do without a survey, so a failure is only logged.
pub fn survey_branches(publisher: &Publisher) {
    try_survey(publisher).log_debug();
}

fn try_survey(publisher: &Publisher) -> Result<()> {
    let project = publisher.project();
    if !is_needed(project, publisher.ledger().history()) {
        return Ok(());
    }
    let Some(repo) = publisher.repo()?.filter(|repo| repo.hold().is_none()) else {
        return Ok(());
    };
    let _lock = FileLock::wait(&project.state_dir(), LOCK_FILE)?;

    let mut cache = Cache::load(project);
    let mut examiner = Examiner::new(project, &repo);
    let mut examined: Vec<(Waiting, Examined)> = Vec::new();

    // A decision changes what the other branches build on, so they are read again after one.
    let mut has_decided = true;
    while has_decided {
        has_decided = false;
        examined.clear();
        for waiting in read_waiting(publisher)? {
            let name = &waiting.branch.name;
            let earlier = cache.branches.get(name);
            let Some(found) = examiner.examine(&waiting, earlier).log_debug() else {
                continue;
            };
            let recorded = departures::record(publisher, &repo, &waiting, found.as_ref(), earlier);
            if recorded.log_debug() == Some(true) {
                has_decided = true;
            } else if let Some(found) = found {
                cache.branches.insert(name.clone(), found.clone());
                examined.push((waiting, found));
            }
        }
    }

    let overlaps = overlaps::find(&repo, &examined, &mut cache.conflicts);
    cache.branches.clear();
    cache.survey.clear();
    for ((waiting, found), overlaps) in examined.into_iter().zip(overlaps) {
        let name = waiting.branch.name;
        cache.survey.insert(name.clone(), found.survey(overlaps));
        cache.branches.insert(name, found);
    }

    patches::remove_all_but(project, cache.branches.keys())?;
    cache.save(project)
}

fn read_waiting(publisher: &Publisher) -> Result<Vec<Waiting>> {
    let mut ledger = publisher.ledger();
    ledger.catch_up()?;
    let history = ledger.history();
    let unarchived: HashSet<u64> = history.awaiting_archive().map(|job| job.offset).collect();

    let waiting = history.waiting_branches().map(|(job, branch)| Waiting {
        key: job.item.key.clone(),
        job_number: job.number,
        title: job.item.title.clone(),
        branch: branch.clone(),
        dependencies: history.possible_dependencies(job),
        resolution: history.stored_update(job, branch),
        last_revision: job
            .last_revision_tips(branch)
            .map(|(before, after)| DiffRange::new(before, after)),
        is_archived: !unarchived.contains(&job.offset),
        is_superseded: history.is_superseded(job),
        follow_ups: job.follow_ups().len(),
    });
    Ok(waiting.collect())
}
