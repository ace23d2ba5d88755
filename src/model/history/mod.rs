//! What the ledger's events add up to. Pure: the same events always give the same history.
//!
//! Jobs of the open run and the one before are held whole, as is any job that is not done with. Of older ones only
//! a [`Past`] line is kept, so that a year of nights costs little.

mod apply;
mod job;
mod past;
mod workers;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::job::{ArchiveState, Attempt, Job, TaskState};
pub use self::past::JobSummary;
pub use self::workers::{Pause, WorkerState};
use super::stored::{FileEdit, Key, State, TaskId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// How much of the ledger this covers, in bytes.
    pub position: u64,
    pub run: Option<Run>,
    pub previous: Option<Run>,
    pub workers: BTreeMap<String, WorkerState>,
    /// A person has paused the whole queue.
    pub paused: bool,
    pub promoted: BTreeSet<String>,
    /// How often each question has been answered.
    pub answered: BTreeMap<String, u32>,
    pub commits: CommitState,
    /// The files that a sweep may have taken and that are not yet fixed, each with the position of the report.
    #[serde(rename = "swept")]
    pub deleted_files: BTreeMap<String, u64>,
    /// By [`Job::offset`]. A job may be [shared](Self::share) with another history, so it is copied on a change.
    jobs: BTreeMap<u64, Arc<Job>>,
    newest: HashMap<Key, u64>,
    /// Opened and not finished.
    active: BTreeSet<u64>,
    /// Those of `active` with an attempt that has not ended.
    running: BTreeSet<u64>,
    /// Finished and not filed.
    #[serde(rename = "unfiled")]
    unarchived: BTreeSet<u64>,
    /// The branch names that `jobs` have set aside.
    branches: HashSet<String>,
    #[serde(rename = "past")]
    old_jobs: past::OldJobs,
    /// The round of each item that was retried under another key.
    moved: HashMap<Key, u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub started: Timestamp,
    /// Work that starts later belongs to the next run.
    pub ends: Timestamp,
    /// When work last started or ended.
    pub last_work: Timestamp,
    pub closed: bool,
    /// What counts toward the budget.
    pub charged_usd: f64,
    /// By worker.
    pub tokens: BTreeMap<String, u64>,
    /// The names of its item folders.
    pub folders: HashSet<String>,
    #[serde(rename = "waits")]
    pub pauses: Vec<WorkerPause>,
    pub notices: Vec<(Timestamp, String)>,
    #[serde(rename = "receipts")]
    pub action_log: Vec<(Timestamp, String)>,
}

/// A time during which a worker was paused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerPause {
    pub worker: String,
    pub pause: Pause,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitState {
    /// The position of the newest event that deserves a commit, if it has had none.
    #[serde(rename = "owed")]
    pub pending: Option<u64>,
    /// Why the last try made no commit.
    #[serde(rename = "problem")]
    pub error: Option<String>,
    /// The person's files that await a commit, each with the position at which it was filed.
    pub edits: Vec<(u64, FileEdit)>,
}

impl History {
    /// The newest job of an item, if it is held whole.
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

    /// Oldest first.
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

    /// Takes each of `jobs` in place of an equal one of its own, which saves memory and changes nothing else.
    pub fn share(&mut self, jobs: Vec<Arc<Job>>) {
        for job in jobs {
            if let Some(own) = self
                .jobs
                .get_mut(&job.offset)
                .filter(|own| !Arc::ptr_eq(own, &job) && **own == job)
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

    pub fn reserves_branch(&self, name: &str) -> bool {
        self.branches.contains(name)
    }

    pub fn is_newest(&self, job: &Job) -> bool {
        self.newest.get(&job.item.key) == Some(&job.offset)
    }

    pub fn old_job(&self, key: &Key) -> Option<JobSummary> {
        self.old_jobs.get(key)
    }

    pub fn old_jobs(&self) -> impl Iterator<Item = (&Key, &JobSummary)> {
        self.old_jobs.iter()
    }

    /// How many jobs an item has had.
    pub fn job_count(&self, key: &Key) -> u32 {
        self.job(key)
            .map(|job| job.number)
            .or(self.old_job(key).map(|past| past.number))
            .unwrap_or(0)
    }

    /// How an item's newest job ended, if it has.
    pub fn final_state(&self, key: &Key) -> Option<State> {
        match self.job(key) {
            Some(job) => job.outcome().map(|outcome| outcome.state),
            None => self.old_job(key).map(|past| past.state),
        }
    }

    /// Whether an item's newest job has ended, and has not been queued again under another key.
    pub fn can_retry(&self, key: &Key) -> bool {
        self.final_state(key).is_some() && self.moved.get(key) != Some(&self.job_count(key))
    }

    /// The run that work starting at `now` would join.
    pub fn open_run(&self, now: Timestamp) -> Option<&Run> {
        self.run.as_ref().filter(|run| now < run.ends)
    }

    pub fn pause_of(&self, worker: &str, now: Timestamp) -> Option<&Pause> {
        self.workers.get(worker)?.pause_at(now)
    }
}
