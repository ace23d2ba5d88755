//! What the coordinator knows of the cluster, and how `fbatch status` shows it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::{text, time};
use crate::cluster::protocol::messages::MachineInfo;
use crate::fs::{dir, replace};

/// The text for `fbatch status`, in the state directory.
const STATUS_FILE: &str = "cluster/board";
const MAX_LINE_CHARS: usize = 300;
/// No job is sent for this long after one could not be.
pub const SEND_BACKOFF: Duration = Duration::from_secs(3);

/// The cluster as it was last seen.
#[derive(Default)]
pub struct ClusterStatus {
    /// As of the last time that the server answered.
    machines: Arc<Vec<MachineInfo>>,
    /// Why the server is down, if it is.
    server_error: Option<String>,
    last_send_failure: Option<SendFailure>,
}

struct SendFailure {
    at: Instant,
    message: String,
}

impl ClusterStatus {
    pub fn machines(&self) -> Arc<Vec<MachineInfo>> {
        Arc::clone(&self.machines)
    }

    pub fn is_down(&self) -> bool {
        self.server_error.is_some()
    }

    pub fn can_submit(&self) -> bool {
        !self.is_down() && !self.send_failed_within(SEND_BACKOFF)
    }

    pub fn send_failed_within(&self, period: Duration) -> bool {
        let failure = self.last_send_failure.as_ref();
        failure.is_some_and(|failure| failure.at.elapsed() < period)
    }

    pub fn set_up(&mut self, machines: Vec<MachineInfo>) {
        self.machines = Arc::new(machines);
        self.server_error = None;
    }

    pub fn set_down(&mut self, error: String) {
        self.server_error = Some(error);
    }

    /// Returns whether the message differs from that of the last failure.
    pub fn record_send_failure(&mut self, message: &str) -> bool {
        let previous = self.last_send_failure.replace(SendFailure {
            at: Instant::now(),
            message: message.to_owned(),
        });
        previous.is_none_or(|previous| previous.message != message)
    }

    /// A line for each machine and each paused worker.
    pub fn describe(&self, now: Timestamp, zone: &TimeZone) -> String {
        if let Some(error) = &self.server_error {
            return format!("Waiting for the cluster: {}", text::one_line(error));
        }
        if self.machines.is_empty() {
            return "No machine is running `fbatch work`.".to_owned();
        }

        let mut lines = Vec::new();
        for machine in self.machines.iter() {
            lines.push(describe_machine(machine));
            lines.extend(describe_pauses(machine, now, zone));
        }
        lines.sort();

        // The text comes from other machines.
        let lines: Vec<_> = lines
            .iter()
            .map(|line| text::truncate(&text::one_line(line), MAX_LINE_CHARS))
            .collect();
        lines.join("\n")
    }
}

fn describe_machine(info: &MachineInfo) -> String {
    let slots = text::pluralize(info.slots, "slot");
    let workers: Vec<_> = info
        .queues
        .values()
        .map(|worker| worker.name.as_str())
        .collect();
    format!(
        "Machine {}: {slots} for {}",
        info.machine,
        workers.join(", ")
    )
}

fn describe_pauses(info: &MachineInfo, now: Timestamp, zone: &TimeZone) -> Vec<String> {
    let mut lines = Vec::new();
    for worker in info.queues.values() {
        let Some(pause) = &worker.pause else { continue };
        let until = match pause.until {
            Some(until) => time::format_local(until, now, zone),
            None => "`fbatch resume`".to_owned(),
        };
        lines.push(format!(
            "Worker {} is paused on {} until {until}: {}",
            worker.name, info.machine, pause.cause
        ));
    }
    lines
}

/// Saves the text for [`status_text`].
pub fn save_status_text(state_dir: &Path, text: &str) -> Result<()> {
    let path = state_dir.join(STATUS_FILE);
    dir::create_private(dir::parent(&path))?;
    replace::write(state_dir, &path, text.as_bytes())?;
    Ok(())
}

/// The machines and their paused workers, as a runner last saw them.
pub fn status_text(state_dir: &Path) -> Option<String> {
    let path = state_dir.join(STATUS_FILE);
    let text = std::fs::read_to_string(&path).context("read", &path);
    text.if_found().log_err()?
}
