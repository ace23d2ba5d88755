//! The workers that are paused on this machine, such as an agent that has reached its limit.
//!
//! Pauses are saved, so that a restart does not end one early. Losing the file costs no more than
//! one refused call to the worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::{text, time};
use crate::cluster::locked;
use crate::fs::replace;
use crate::model::history::{Pause, WorkerState};
use crate::model::stored::Outage;

/// In the state directory.
const PAUSES_FILE: &str = "cluster/pauses.json";

/// By the worker's name.
type WorkerStates = BTreeMap<String, WorkerState>;

pub struct WorkerPauses {
    state_dir: PathBuf,
    states: Mutex<WorkerStates>,
}

impl WorkerPauses {
    /// Reads the saved pauses that have an end.
    pub fn load(state_dir: &Path) -> Self {
        let saved = read(&state_dir.join(PAUSES_FILE)).if_found().log_err();
        let mut states = saved.flatten().unwrap_or_default();

        // A user who restarts the node has presumably fixed whatever was waiting for them.
        states.retain(|_, state| {
            state
                .pause
                .as_ref()
                .is_some_and(|pause| pause.until.is_some())
        });

        Self {
            state_dir: state_dir.to_owned(),
            states: Mutex::new(states),
        }
    }

    /// The worker's pause, if it is paused now.
    pub fn get(&self, worker: &str) -> Option<Pause> {
        let states = locked(&self.states);
        states.get(worker)?.pause_at(Timestamp::now()).cloned()
    }

    /// Pauses the worker for as long as the outage calls for.
    pub fn record_outage(&self, worker: &str, outage: &Outage, zone: &TimeZone) {
        let now = Timestamp::now();
        let mut states = locked(&self.states);

        let state = states.entry(worker.to_owned()).or_default();
        if let Some(pause) = state.pause_for(outage, now) {
            let until = match pause.until {
                Some(until) => time::format_local(until, now, zone),
                None => "a restart, or `fbatch resume` where the inbox is".to_owned(),
            };
            let cause = text::one_line(&pause.cause);
            tracing::warn!("worker {worker} is paused here until {until}: {cause}");
        }
        self.save(&states).log_err();
    }

    /// Forgets the worker's earlier outages, unless it is still paused.
    pub fn record_available(&self, worker: &str) {
        let now = Timestamp::now();
        locked(&self.states).retain(|name, state| name != worker || state.pause_at(now).is_some());
    }

    pub fn resume_all(&self) {
        let mut states = locked(&self.states);
        states.clear();
        self.save(&states).log_err();
    }

    fn save(&self, states: &WorkerStates) -> Result<()> {
        let path = self.state_dir.join(PAUSES_FILE);
        let json = serde_json::to_vec(states).context("write", &path)?;
        replace::write(&self.state_dir, &path, &json)?;
        Ok(())
    }
}

fn read(path: &Path) -> Result<WorkerStates> {
    let json = std::fs::read(path).context("read", path)?;
    serde_json::from_slice(&json).context("read", path)
}
