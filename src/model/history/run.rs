//! A run: one day's work, with one budget and one summary.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pause;
use crate::base::time;
use crate::model::stored::Cost;

const FULL_RUN_JOBS: usize = 2000;

/// The totals and notable events of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub started: Timestamp,
    /// Work that starts later belongs to the next run.
    pub ends: Timestamp,
    /// When work last started or ended.
    pub last_work: Timestamp,
    /// Its pages have been written for the last time.
    pub closed: bool,
    /// The ledger's position when it was closed, until its last pages are committed.
    pub uncommitted_since: Option<u64>,
    /// What counts toward the budget.
    pub charged_usd: f64,
    /// The workers that have added to `charged_usd`, other than by a subscription's overage.
    #[serde(default)]
    pub charged_workers: HashSet<String>,
    /// Tokens used, by worker.
    pub tokens: BTreeMap<String, u64>,
    /// The names of its jobs' folders.
    pub folders: HashSet<String>,
    pub pauses: Vec<WorkerPause>,
    /// What happened along the way, such as a restart.
    pub notices: Vec<(Timestamp, String)>,
    /// The results of the user's commands and ticks.
    pub action_log: Vec<(Timestamp, String)>,
}

/// A time during which a worker was paused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerPause {
    pub worker: String,
    pub pause: Pause,
}

impl Run {
    pub(super) fn new(id: &str, started: Timestamp, ends: Timestamp) -> Self {
        Self {
            id: id.to_owned(),
            started,
            ends,
            last_work: started,
            closed: false,
            uncommitted_since: None,
            charged_usd: 0.0,
            charged_workers: HashSet::new(),
            tokens: BTreeMap::new(),
            folders: HashSet::new(),
            pauses: Vec::new(),
            notices: Vec::new(),
            action_log: Vec::new(),
        }
    }

    /// Whether it has so many jobs that later work should go into a run of its own. Each item
    /// rewrites its run's pages and git tree, which grow with the run.
    pub fn is_full(&self) -> bool {
        self.folders.len() >= FULL_RUN_JOBS
    }

    /// Whether its pages are committed, and will not change again.
    pub fn is_committed(&self) -> bool {
        self.closed && self.uncommitted_since.is_none()
    }

    /// Takes over what `earlier` has spent, if that run was full before its day was over.
    pub(super) fn continue_budget(&mut self, earlier: &Self) {
        if earlier.is_full() && self.ends == earlier.ends {
            self.charged_usd = earlier.charged_usd;
            self.charged_workers.clone_from(&earlier.charged_workers);
            self.tokens.clone_from(&earlier.tokens);
        }
    }

    /// Whether work that starts at `now` belongs to it.
    pub(super) fn is_open_at(&self, now: Timestamp) -> bool {
        now < self.ends && !time::is_from_wrong_clock(self.started, now)
    }

    pub(super) fn charge(&mut self, worker: &str, usd: f64, cost: Cost) {
        self.charged_usd += usd;
        if usd > 0.0 && !cost.on_plan {
            self.charged_workers.insert(worker.to_owned());
        }
        if let Some(tokens) = cost.tokens {
            let used = self.tokens.entry(worker.to_owned()).or_default();
            *used = used.saturating_add(tokens);
        }
    }

    /// Lists a pause, in place of any shorter one of the same worker that it overlaps.
    pub(super) fn add_pause(&mut self, worker: &str, pause: Pause) {
        self.pauses.retain(|other| {
            other.worker != worker || other.pause.until.is_some_and(|until| until <= pause.since)
        });
        self.pauses.push(WorkerPause {
            worker: worker.to_owned(),
            pause,
        });
    }

    /// Ends a listed pause at `at`, unless it had ended by then.
    pub(super) fn end_pause(&mut self, worker: &str, pause: &Pause, at: Timestamp) {
        for listed in &mut self.pauses {
            if listed.worker == worker && listed.pause == *pause {
                listed.pause.until = Some(pause.until.map_or(at, |until| until.min(at)));
            }
        }
    }
}
