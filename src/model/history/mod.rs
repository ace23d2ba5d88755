//! The state that the ledger's events add up to. The same events always give the same history.
//!
//! Jobs of the current run and the latest of the run before are kept in full, as is any job that is
//! not closed. Older ones are reduced to a [`JobSummary`], so that years of runs cost little.
//!
//! These types are serialized only into the ledger's index, which is a cache. Raise the index's
//! format when you change them, or how events are folded.

mod apply;
mod blame;
mod commits;
mod follow_up;
mod identity;
mod job;
mod merges;
mod old_jobs;
mod red_base;
mod rehearsal;
mod related_work;
mod revision;
mod run;
mod run_change;
mod sightings;
mod suspects;
mod task;
#[cfg(test)]
mod tests;
mod updates;
mod workers;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::commits::CommitState;
pub use self::follow_up::Reopening;
pub use self::job::{ArchiveState, Job};
use self::merges::MergeState;
pub use self::old_jobs::JobSummary;
use self::old_jobs::OldJobs;
pub use self::rehearsal::CurrentRehearsal;
use self::rehearsal::RecentRehearsals;
pub use self::related_work::{Dependency, StoredUpdate};
pub use self::run::{Run, WorkerPause};
use self::sightings::Sightings;
pub use self::sightings::{Location, SectionId, Sighting};
pub use self::suspects::Stage;
pub use self::task::{Attempt, TaskState};
pub use self::workers::{Pause, WorkerState, is_from_future};
use super::stored::{Key, Rehearsal, State, TaskId};
use crate::base::time;

/// The time from one run to the end of the next, over a weekend.
const MAX_USUAL_GAP: Duration = Duration::from_secs(4 * 24 * 3600);

/// Everything that is known about a project from its ledger.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// How much of the ledger this covers, in bytes.
    pub position: u64,
    /// The newest run.
    pub run: Option<Run>,
    /// The run before it.
    pub previous: Option<Run>,
    pub workers: BTreeMap<String, WorkerState>,
    /// The user has paused the whole queue.
    pub paused: bool,
    /// The ids of the lessons that were copied to the rules.
    pub promoted: BTreeSet<String>,
    /// How often each question has been answered.
    pub answered: BTreeMap<String, u32>,
    pub commits: CommitState,
    /// The latest one. See [`Self::current_rehearsal`] for what still holds of it.
    pub rehearsal: Option<Rehearsal>,
    recent_rehearsals: RecentRehearsals,
    /// Files that a cleanup such as `git clean` may have taken and that are not rebuilt yet, each
    /// with the ledger position at which that was reported.
    pub deleted_files: BTreeMap<String, u64>,
    /// By [`Job::offset`]. A job may be [shared](Self::share) with another history, so it is copied
    /// on a change.
    jobs: BTreeMap<u64, Arc<Job>>,
    /// The offset of each item's newest job.
    newest: HashMap<Key, u64>,
    /// Opened and not finished.
    active: BTreeSet<u64>,
    /// Those of `active` with an attempt that has not ended.
    running: BTreeSet<u64>,
    /// Finished and not archived.
    unarchived: BTreeSet<u64>,
    /// The branch names that `jobs` have reserved.
    branches: HashSet<String>,
    old_jobs: OldJobs,
    #[serde(default)]
    merges: MergeState,
    sightings: Sightings,
    /// The job count of each item that was retried under another key.
    moved: HashMap<Key, u32>,
}

impl History {
    /// The newest job of an item, if it is kept in full.
    pub fn job(&self, key: &Key) -> Option<&Job> {
        self.job_at(*self.newest.get(key)?)
    }

    fn job_at(&self, offset: u64) -> Option<&Job> {
        self.jobs.get(&offset).map(Arc::as_ref)
    }

    /// The newest job of an item, unless it has finished.
    pub fn unfinished(&self, key: &Key) -> Option<&Job> {
        self.job(key).filter(|job| job.end.is_none())
    }

    /// The jobs that are kept in full, oldest first.
    pub fn jobs(&self) -> impl DoubleEndedIterator<Item = &Job> {
        self.jobs.values().map(Arc::as_ref)
    }

    /// The finished jobs, for another history of the same ledger to [share](Self::share).
    pub fn finished(&self) -> Vec<Arc<Job>> {
        self.jobs
            .values()
            .filter(|job| job.end.is_some())
            .cloned()
            .collect()
    }

    /// Takes each of `jobs` in place of an equal one of its own. This saves memory and changes
    /// nothing else.
    pub fn share(&mut self, jobs: Vec<Arc<Job>>) {
        for job in jobs {
            if let Some(own) = self.jobs.get_mut(&job.offset)
                && !Arc::ptr_eq(own, &job)
                && *own == job
            {
                *own = job;
            }
        }
    }

    /// Jobs on which work has begun and not ended.
    pub fn active(&self) -> impl Iterator<Item = &Job> {
        self.active.iter().filter_map(|offset| self.job_at(*offset))
    }

    /// Finished jobs that are still in their source, or not yet in an archive.
    pub fn awaiting_archive(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.unarchived
            .iter()
            .filter_map(|offset| self.jobs.get(offset))
    }

    /// The attempts that have started and not ended.
    pub fn running(&self) -> impl Iterator<Item = (&Job, &TaskId, &Attempt)> {
        let jobs = self
            .running
            .iter()
            .filter_map(|offset| self.job_at(*offset));
        jobs.flat_map(|job| {
            job.running()
                .map(move |(task, attempt)| (job, task, attempt))
        })
    }

    /// Whether a job that is kept in full has reserved this branch name.
    pub fn reserves_branch(&self, name: &str) -> bool {
        self.branches.contains(name)
    }

    /// Whether `job` is its item's newest.
    pub fn is_newest(&self, job: &Job) -> bool {
        self.newest.get(&job.item.key) == Some(&job.offset)
    }

    /// The summary of an item's newest job, if that is no longer kept in full.
    pub fn old_job(&self, key: &Key) -> Option<JobSummary> {
        self.old_jobs.get(key)
    }

    /// Every item that has an [old job](Self::old_job).
    pub fn old_jobs(&self) -> impl Iterator<Item = (Key, JobSummary)> {
        self.old_jobs.iter()
    }

    /// The old jobs that have an `id`. Like the next two, this unpacks only what it returns.
    pub fn old_jobs_with_id(&self) -> impl Iterator<Item = (Key, JobSummary)> {
        self.old_jobs.with_id()
    }

    pub fn old_jobs_with_slug(&self, slug: &str) -> impl Iterator<Item = (Key, JobSummary)> {
        self.old_jobs.with_slug(slug)
    }

    pub fn old_jobs_with_key_prefix(
        &self,
        prefix: &str,
    ) -> impl Iterator<Item = (Key, JobSummary)> {
        self.old_jobs.with_key_prefix(prefix)
    }

    /// How many jobs an item has had.
    pub fn job_count(&self, key: &Key) -> u32 {
        self.job(key)
            .map(|job| job.number)
            .or(self.old_job(key).map(|old| old.number))
            .unwrap_or(0)
    }

    /// How an item's newest job ended, if it has. See [`Job::archived_state`] for one that was
    /// revised.
    pub fn final_state(&self, key: &Key) -> Option<State> {
        match self.job(key) {
            Some(job) => job.end.as_ref().and(job.archived_state()),
            None => self.old_job(key).map(|old| old.state),
        }
    }

    /// Whether an item's newest job has ended, and has not been queued again under another key.
    pub fn can_retry(&self, key: &Key) -> bool {
        self.final_state(key).is_some() && self.moved.get(key) != Some(&self.job_count(key))
    }

    /// The run that work starting at `now` would join.
    pub fn open_run(&self, now: Timestamp) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.is_open_at(now))
    }

    /// How much of the time up to `now` may be the error of a clock that is ahead, and so must not
    /// count toward the age of anything that is to be deleted.
    ///
    /// A long gap between runs is believed only once two runs have begun after it.
    pub fn unconfirmed_time(&self, now: Timestamp) -> Duration {
        let runs = self.run.iter().chain(&self.previous);
        runs.map(|run| time::between(run.started, now))
            .max()
            .filter(|gap| *gap > MAX_USUAL_GAP)
            .unwrap_or_default()
    }

    /// The pause that holds for `worker` at `now`, if any.
    pub fn pause_of(&self, worker: &str, now: Timestamp) -> Option<&Pause> {
        self.workers.get(worker)?.pause_at(now)
    }
}
