//! Where an attempt reports while it runs.

use super::context::AttemptContext;
use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::fs::state_dir;
use crate::model::stored::{Event, Session};
use crate::process::ProcessExit;
use crate::process::capture::AttemptLog;
use crate::sys::signal::StopSignals;
use crate::worker::FULL_DISK_RETRY_INTERVAL;

/// Receives what must be known before an attempt is over.
pub trait AttemptObserver {
    /// Receives the agent's session, each time that it may have changed.
    fn on_session(&mut self, session: Session);

    /// Receives one line on what is being done. An empty line clears it.
    fn on_activity(&mut self, activity: &str);

    /// Receives an event to record together with the attempt's end.
    fn record_at_end(&mut self, event: Event);

    /// Called about once a second while a process runs.
    fn on_tick(&mut self);

    /// Called while the result cannot be written, until the disk takes it.
    fn on_disk_full(&mut self, _cause: &Error) {}
}

/// What all of an attempt's processes have used.
#[derive(Clone, Copy, Default)]
pub struct ResourceUsage {
    pub cpu_ms: u64,
    pub peak_memory_kib: u64,
}

/// An attempt's log and observer, and its running total of resources.
pub struct AttemptProgress<'a> {
    pub log: AttemptLog,
    pub observer: &'a mut dyn AttemptObserver,
    signals: &'a StopSignals,
    secrets: &'a Secrets,
    usage: ResourceUsage,
}

impl<'a> AttemptProgress<'a> {
    pub fn new(context: &AttemptContext<'a>, observer: &'a mut dyn AttemptObserver) -> Self {
        let supervisor = context.supervisor;
        let log_file = supervisor.root.join(&context.assignment.log_file);
        Self {
            log: AttemptLog::new(&supervisor.state_dir, log_file, context.max_log_bytes()),
            observer,
            signals: &supervisor.signals,
            secrets: &supervisor.secrets,
            usage: ResourceUsage::default(),
        }
    }

    /// Reports what is being done, with secrets masked. An empty line clears it.
    pub fn set_activity(&mut self, activity: &str) {
        self.observer.on_activity(&self.secrets.mask(activity));
    }

    pub fn usage(&self) -> ResourceUsage {
        self.usage
    }

    pub fn add_usage(&mut self, exit: &ProcessExit) {
        self.usage.cpu_ms += exit.cpu_ms;
        self.usage.peak_memory_kib = self.usage.peak_memory_kib.max(exit.peak_memory_kib);
    }

    /// Repeats `step` until the disk has space for it, and no other worker's `git clean` gets in
    /// its way. A request to stop ends the wait.
    pub fn retry_on_full_disk<T>(&mut self, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match state_dir::retry_if_deleted(&mut step) {
                Err(error) if error.is_disk_unwritable() && !self.signals.stop_requested() => {
                    self.set_activity("waiting for room on the disk");
                    self.observer.on_disk_full(&error);
                    std::thread::sleep(FULL_DISK_RETRY_INTERVAL);
                }
                result => return result,
            }
        }
    }
}
