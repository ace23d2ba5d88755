//! The workers that are paused on this machine, such as an agent that has reached its limit.
//!
//! Pauses are saved, so that a restart does not end one early. Losing the file costs no more than
//! one refused call to the worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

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
                .is_some_and(|pause| !pause.needs_user())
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

    /// Whether the worker has had an outage, and has not worked since.
    pub fn needs_probe(&self, worker: &str) -> bool {
        locked(&self.states).contains_key(worker)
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
        let saved: BTreeMap<_, _> = states
            .iter()
            .map(|(name, state)| (name, SavedWorker::from(state)))
            .collect();

        let json = serde_json::to_vec(&saved).context("write", &path)?;
        replace::write(&self.state_dir, &path, &json)?;
        Ok(())
    }
}

fn read(path: &Path) -> Result<WorkerStates> {
    let json = std::fs::read(path).context("read", path)?;
    let saved: BTreeMap<String, SavedWorker> =
        serde_json::from_slice(&json).context("read", path)?;

    Ok(saved
        .into_iter()
        .map(|(name, worker)| (name, worker.into()))
        .collect())
}

/// One worker in [`PAUSES_FILE`]. Other versions of fbatch read it, so its names must not change.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SavedWorker {
    pause: Option<Pause>,
    back_offs: u32,
    // A node uses none of the rest, but earlier versions write it and expect it.
    halted: bool,
    streak: SavedStreak,
    charges: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct SavedStreak {
    cause: String,
    tasks: Vec<(String, String)>,
}

impl From<&WorkerState> for SavedWorker {
    fn from(state: &WorkerState) -> Self {
        Self {
            pause: state.pause.clone(),
            back_offs: state.back_offs,
            ..Self::default()
        }
    }
}

impl From<SavedWorker> for WorkerState {
    fn from(saved: SavedWorker) -> Self {
        Self {
            pause: saved.pause,
            back_offs: saved.back_offs,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_released_format_is_read_and_written() {
        let root = tempfile::tempdir().unwrap();
        let state_dir = root.path().join(".fbatch");
        let path = state_dir.join(PAUSES_FILE);
        let released = json!({"agent": {
            "pause": {
                "since": "2026-01-01T00:00:00Z",
                "cause": "usage limit",
                "until": "9000-01-01T00:00:00Z",
            },
            "halted": false,
            "back_offs": 3,
            "streak": {"cause": "", "tasks": []},
            "charges": false,
        }});
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, released.to_string()).unwrap();

        let pauses = WorkerPauses::load(&state_dir);
        assert_eq!(pauses.get("agent").unwrap().cause, "usage limit");

        std::fs::remove_file(&path).unwrap();
        pauses.save(&locked(&pauses.states)).unwrap();
        let written: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        assert_eq!(written, released);
    }
}
