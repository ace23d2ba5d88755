//! Checks at intervals whether the server is up and which machines there are.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;

use super::status::{self, SEND_BACKOFF};
use super::{Shared, remote_claim};
use crate::base::error::LogErr;
use crate::cluster::error::{ClusterError, ClusterResult};
use crate::cluster::locked;
use crate::cluster::protocol::messages::{MachineInfo, RemoteEnd, topic};
use crate::cluster::protocol::nats_client::RETRY_INTERVAL;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Keeps the coordinator's `ClusterStatus` up to date.
pub struct ServerMonitor {
    shared: Arc<Shared>,
    /// The connection on which stale jobs were last deleted.
    cleaned_epoch: u64,
    status_text: String,
}

impl ServerMonitor {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            cleaned_epoch: 0,
            status_text: String::new(),
        }
    }

    /// Checks the server until the coordinator is dropped.
    pub fn run(mut self) {
        while !self.shared.is_closed() {
            let is_down = locked(&self.shared.status).is_down();
            let interval = if is_down {
                RETRY_INTERVAL
            } else {
                CHECK_INTERVAL
            };

            self.shared.check_server.wait(interval);
            self.check();
        }
    }

    /// Checks the server once, and wakes the runner if it may have something to do.
    pub fn check(&mut self) {
        let machines = self.shared.client.machines();
        if self.shared.is_closed() {
            return;
        }

        match machines {
            Ok(machines) => self.on_server_up(machines),
            Err(error) => self.on_server_down(&error),
        }

        let has_changed = self.update_status_text();
        // Nothing else tells the runner that the pause after a failed send is over.
        let is_backing_off =
            locked(&self.shared.status).send_failed_within(SEND_BACKOFF + CHECK_INTERVAL * 2);
        if has_changed || is_backing_off {
            (self.shared.wake_runner)();
        }
    }

    fn on_server_up(&mut self, machines: Vec<MachineInfo>) {
        let shared = &self.shared;
        if shared.resume_requested.swap(false, Ordering::SeqCst) {
            shared.client.hint(topic::RESUME);
        }

        // If this fails, the next check tries again.
        let epoch = shared.client.epoch();
        if self.cleaned_epoch != epoch && self.delete_stale_jobs().log_debug().is_some() {
            self.cleaned_epoch = epoch;
        }

        let was_down = locked(&shared.status).is_down();
        locked(&shared.status).set_up(machines);
        if was_down {
            shared.record_notice("The cluster's server answers again".to_owned());
        }
    }

    fn on_server_down(&self, error: &ClusterError) {
        let shared = &self.shared;
        let was_down = locked(&shared.status).is_down();
        locked(&shared.status).set_down(error.to_string());

        if !was_down {
            // Before there is a run, this reaches only the terminal.
            shared.record_notice(format!(
                "Waiting for the cluster, and losing nothing: {error}"
            ));
        }
    }

    /// Returns whether the text has changed.
    fn update_status_text(&mut self) -> bool {
        let project = &self.shared.project;
        let text = locked(&self.shared.status).describe(Timestamp::now(), &project.zone);
        if text == self.status_text {
            return false;
        }

        // The file is only for display.
        status::save_status_text(&project.state_dir(), &text).log_debug();
        self.status_text = text;
        true
    }

    /// Deletes the jobs that this copy of the project has sent and has no claim for.
    fn delete_stale_jobs(&self) -> ClusterResult<()> {
        let client = &self.shared.client;
        let state_dir = self.shared.project.state_dir();

        // A claim is written before its record, so the records are listed first.
        let record_ids = client.record_ids()?;
        let claim_ids: HashSet<_> = remote_claim::names(&state_dir)?
            .iter()
            .filter_map(|name| remote_claim::read_header(&state_dir, name))
            .map(|header| header.id)
            .collect();

        let own_prefix = remote_claim::id_prefix(&self.shared.project.root);
        for id in record_ids {
            if !id.starts_with(&own_prefix) || claim_ids.contains(&id) {
                continue;
            }

            let closed = client.update_record(&id, |record| {
                let was_open = record.end.is_none();
                record.end = Some(RemoteEnd::Closed);
                was_open
            })?;
            if let Some(record) = closed {
                client.delete_job(&id, &record)?;
            }
        }
        Ok(())
    }
}
