//! The other runners that share the project.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::ledger::runner_lock;
use crate::model::history::Attempt;

/// The runners that were alive at the last check.
pub struct Peers {
    state_dir: PathBuf,
    own_pid: u32,
    live_pids: HashSet<u32>,
}

impl Peers {
    /// Finds the runners that are alive now.
    pub fn find(state_dir: PathBuf) -> Self {
        let mut peers = Self {
            state_dir,
            own_pid: std::process::id(),
            live_pids: HashSet::new(),
        };
        peers.refresh();
        peers
    }

    pub fn refresh(&mut self) {
        self.live_pids = runner_lock::live_runners(&self.state_dir)
            .iter()
            .map(|runner| runner.pid)
            .filter(|pid| *pid != self.own_pid)
            .collect();
    }

    pub fn is_empty(&self) -> bool {
        self.live_pids.is_empty()
    }

    /// Whether the attempt's runner is neither this one nor known to be alive.
    pub fn is_orphan(&self, attempt: &Attempt) -> bool {
        attempt.start.runner != self.own_pid && self.is_ours(attempt)
    }

    /// Whether the attempt is this runner's to wait for and stop: its own, or a dead runner's.
    pub fn is_ours(&self, attempt: &Attempt) -> bool {
        !self.live_pids.contains(&attempt.start.runner)
    }

    /// Removes the lock files of runners that have died. Returns whether there were any.
    pub fn remove_dead(&self) -> bool {
        runner_lock::remove_dead(&self.state_dir) > 0
    }
}
