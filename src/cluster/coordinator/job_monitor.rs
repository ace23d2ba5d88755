//! Follows one remote attempt, on a thread of its own, from its upload to its end.
//!
//! The attempt's end is in the ledger before the job is deleted from the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::remote_claim::RemoteClaim;
use super::{Shared, to_events, transfer};
use crate::base::error::{IoContext, LogErr, Result};
use crate::base::text;
use crate::cluster::error::ClusterResult;
use crate::cluster::locked;
use crate::cluster::protocol::messages::{self, Execution, JobRecord, JobResult, RemoteEnd};
use crate::cluster::protocol::nats_client::RETRY_INTERVAL;
use crate::cluster::protocol::wakeup::WakeSignal;
use crate::fs::replace;
use crate::ledger::claim::ActivityFile;
use crate::model::stored::{Key, Verdict};
use crate::sys::crash;

const MAX_POLL_INTERVAL: Duration = Duration::from_secs(3);
/// The name of an archive in its temporary directory.
const ARCHIVE_FILE: &str = "archive.tar";

/// Lets the runner withdraw or stop a remote attempt.
pub struct JobHandle {
    pub key: Key,
    pub submitted_at: Instant,
    wakeup: Arc<WakeSignal>,
    recall: AtomicBool,
    stop: AtomicBool,
}

impl JobHandle {
    pub(super) fn new(key: Key, wakeup: Arc<WakeSignal>) -> Self {
        Self {
            key,
            submitted_at: Instant::now(),
            wakeup,
            recall: AtomicBool::new(false),
            stop: AtomicBool::new(false),
        }
    }

    /// Withdraws the job, unless a machine has started it.
    pub fn recall(&self) {
        self.request(&self.recall);
    }

    /// Withdraws the job, or stops it if a machine has started it.
    pub fn stop(&self) {
        self.request(&self.stop);
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    fn is_recalled(&self) -> bool {
        self.recall.load(Ordering::SeqCst)
    }

    pub(super) fn wake_monitor(&self) {
        self.wakeup.notify();
    }

    fn request(&self, flag: &AtomicBool) {
        if !flag.swap(true, Ordering::SeqCst) {
            self.wake_monitor();
        }
    }
}

/// Where a monitor's claim comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClaimOrigin {
    /// This runner has just created it, so nothing has been sent.
    Created,
    /// It was left by a runner that has gone.
    Adopted,
}

/// Whether a claim is still needed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ClaimState {
    Active,
    Finished,
}

/// The last change that was seen in a job's record, which a machine writes with each heartbeat.
struct LastChange {
    revision: u64,
    /// The connection that read the revision.
    epoch: u64,
    at: Instant,
}

/// What the coordinator wants of a job that has not ended.
#[derive(Clone, Copy, Default)]
struct DesiredState {
    /// The ledger has no more use for the job.
    is_settled: bool,
    stop: bool,
    recall: bool,
    /// The number of the execution, counted from 1, whose heartbeats have stopped.
    silent_execution: Option<usize>,
}

impl DesiredState {
    /// Closes the record, or asks its machine to stop. Returns whether the record has changed.
    fn apply(self, record: &mut JobRecord) -> bool {
        let is_withdrawn = record.executions.is_empty() && (self.stop || self.recall);
        let is_lost = self.silent_execution == Some(record.executions.len());
        let closes = self.is_settled || is_withdrawn || is_lost;
        let stops = self.stop && !record.stop;
        if record.end.is_some() || !(closes || stops) {
            return false;
        }

        record.stop |= self.stop;
        if closes {
            record.end = Some(RemoteEnd::Closed);
        }
        true
    }
}

/// Keeps the server and the ledger in step for one claim.
pub struct JobMonitor<'a> {
    shared: &'a Shared,
    handle: &'a JobHandle,
    claim: RemoteClaim,
    last_change: LastChange,
    /// Shows what the worker is doing, once a machine has started it.
    activity_file: Option<ActivityFile>,
}

impl<'a> JobMonitor<'a> {
    pub(super) fn new(shared: &'a Shared, handle: &'a JobHandle, claim: RemoteClaim) -> Self {
        Self {
            shared,
            handle,
            claim,
            last_change: LastChange {
                revision: 0,
                epoch: 0,
                at: Instant::now(),
            },
            activity_file: None,
        }
    }

    /// Follows the job and then removes its claim, unless the coordinator closes first.
    pub fn run(mut self, origin: ClaimOrigin) {
        let state = match origin {
            ClaimOrigin::Adopted => ClaimState::Active,
            ClaimOrigin::Created => self.send().unwrap_or_else(|error| {
                self.shared.on_send_failure(&error);
                ClaimState::Finished
            }),
        };
        if state == ClaimState::Active && self.follow() == ClaimState::Active {
            return;
        }

        if let Some(file) = self.activity_file {
            file.close();
        }
        self.claim.remove();
    }

    /// Uploads the job's files and creates its record.
    fn send(&mut self) -> ClusterResult<ClaimState> {
        let shared = self.shared;
        let temp_dir = self.temp_dir()?;
        let archive = temp_dir.path().join(ARCHIVE_FILE);
        let machines = locked(&shared.status).machines();

        match transfer::export_request(&shared.project, &mut self.claim, &machines, &archive) {
            Ok(()) => {}
            Err(error) if error.is_disk_unwritable() => return Err(error.into()),
            Err(error) => {
                let cause = format!("it cannot be sent to another machine: {error}");
                locked(&shared.ledger).transact(|history| {
                    Ok(to_events::unsent(
                        history,
                        &self.claim,
                        Verdict::failed(cause),
                    ))
                })?;
                return Ok(ClaimState::Finished);
            }
        }
        if self.handle.is_recalled() || self.handle.is_stopping() {
            return Ok(ClaimState::Finished);
        }

        crash::point("remote claim written");
        let id = &self.claim.header().id;
        shared.client.upload(id, &archive)?;
        if let Err(error) = shared
            .client
            .create_record(id, &self.new_record(Vec::new()))
        {
            // A call that fails may still have been carried out, so the job must be followed.
            shared.on_send_failure(&error);
        }
        crash::point("job record created");
        Ok(ClaimState::Active)
    }

    /// Polls the job until it is finished or the coordinator closes.
    fn follow(&mut self) -> ClaimState {
        let poll_interval = (self.shared.settings.lease.0 / 3).min(MAX_POLL_INTERVAL);

        loop {
            let interval = match self.poll() {
                Ok(ClaimState::Finished) => return ClaimState::Finished,
                _ if self.shared.is_closed() => return ClaimState::Active,
                Ok(ClaimState::Active) => poll_interval,
                Err(error) => {
                    tracing::debug!(claim = self.claim.header().id, "{error}");
                    self.show_activity(&error.to_string());
                    // The machine's heartbeats cannot be seen meanwhile, so it is not silent.
                    self.last_change.at = Instant::now();
                    self.shared.on_call_failure();
                    RETRY_INTERVAL
                }
            };
            if self.handle.is_stopping() {
                // A runner that is exiting waits only so long.
                (self.shared.wake_runner)();
            }
            self.handle.wakeup.wait(interval);
            if self.shared.is_closed() {
                return ClaimState::Active;
            }
        }
    }

    /// Brings the job's record and the ledger in line with each other.
    fn poll(&mut self) -> ClusterResult<ClaimState> {
        let client = &self.shared.client;
        let id = self.claim.header().id.clone();

        let mut ledger = locked(&self.shared.ledger);
        ledger.catch_up()?;
        let recorded = to_events::recorded_executions(ledger.history(), &self.claim);
        let is_settled =
            to_events::is_settled(ledger.history(), &self.claim) || !self.claim.exists();
        drop(ledger);

        let Some(current) = client.record(&id)? else {
            if is_settled || recorded.is_empty() {
                // The task is free again, and will be sent anew if it is still wanted.
                client.delete_archive(&id)?;
                return Ok(ClaimState::Finished);
            }
            // The server has lost its data, but the machine may still bring its result.
            client.create_record(&id, &self.new_record(recorded))?;
            self.handle.wake_monitor();
            return Ok(ClaimState::Active);
        };
        self.note_revision(current.revision);

        let mut record = current.value;
        let intent = self.intent(&record, is_settled);
        if intent.apply(&mut record) {
            let Some(updated) = client.update_record(&id, |record| intent.apply(record))? else {
                return Ok(ClaimState::Active);
            };
            record = updated;
            client.hint(&id);
        }

        let has_ended = record.end.is_some();
        if !has_ended && record.executions.is_empty() {
            client.enqueue(&id, &record)?;
            return Ok(ClaimState::Active);
        }
        if !is_settled && (has_ended || record.executions.len() > recorded.len()) {
            self.record_in_ledger(&record)?;
        }
        if !has_ended {
            self.open_activity_file();
            self.show_activity(&record.activity);
            return Ok(ClaimState::Active);
        }

        // What this leaves behind is deleted on the next connection.
        client.delete_job(&id, &record).log_debug();
        Ok(ClaimState::Finished)
    }

    fn note_revision(&mut self, revision: u64) {
        let epoch = self.shared.client.epoch();
        if revision != self.last_change.revision || epoch != self.last_change.epoch {
            self.last_change = LastChange {
                revision,
                epoch,
                at: Instant::now(),
            };
        }
    }

    fn intent(&self, record: &JobRecord, is_settled: bool) -> DesiredState {
        // By then the server has offered the job again and no machine was free, so it may as well
        // go back to the scheduler.
        let is_silent =
            !record.executions.is_empty() && self.last_change.at.elapsed() > record.lease.0 * 2;

        DesiredState {
            is_settled,
            stop: self.handle.is_stopping(),
            recall: self.handle.is_recalled(),
            silent_execution: is_silent.then_some(record.executions.len()),
        }
    }

    fn new_record(&self, executions: Vec<Execution>) -> JobRecord {
        let assignment = self.claim.assignment();
        JobRecord {
            queue: messages::queue_name(&assignment.worker_name, assignment.worker.kind),
            workspace_key: text::digest(&[&assignment.job_dir, &assignment.task]),
            lease: self.shared.settings.lease,
            max_executions: self.claim.header().max_executions,
            executions,
            activity: String::new(),
            stop: false,
            end: None,
        }
    }

    /// Imports the job's result, if it has one, and durably appends what the ledger lacks.
    fn record_in_ledger(&self, record: &JobRecord) -> ClusterResult<()> {
        let result = match &record.end {
            Some(RemoteEnd::Stored(execution_id)) => self.import_result(execution_id)?,
            _ => None,
        };

        let mut ledger = locked(&self.shared.ledger);
        ledger
            .transact(|history| Ok(to_events::new_events(history, &self.claim, record, result)))?;
        ledger.sync()?;
        drop(ledger);

        crash::point("remote attempt recorded");
        (self.shared.wake_runner)();
        Ok(())
    }

    /// `None` if the server has lost the result.
    fn import_result(&self, execution_id: &str) -> ClusterResult<Option<JobResult>> {
        let temp_dir = self.temp_dir()?;
        let archive = temp_dir.path().join(ARCHIVE_FILE);
        if !self.shared.client.download(execution_id, &archive)? {
            return Ok(None);
        }

        let result = transfer::import_result(&self.shared.project, &self.claim, &archive)?;
        Ok(Some(result))
    }

    fn temp_dir(&self) -> Result<TempDir> {
        let parent = replace::prepare_temp_dir(&self.shared.project.state_dir())?;
        tempfile::tempdir_in(&parent).context("write to", &parent)
    }

    fn open_activity_file(&mut self) {
        if self.activity_file.is_none() {
            let header = self.claim.header();
            let state_dir = self.shared.project.state_dir();
            // The file is only for display, and the next poll tries again.
            let opened = ActivityFile::try_open(&state_dir, &header.key, &header.task);
            self.activity_file = opened.log_debug().flatten();
        }
    }

    fn show_activity(&self, activity: &str) {
        if let Some(file) = &self.activity_file {
            file.set(&text::one_line(activity));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::Period;

    fn record_with_executions(count: usize) -> JobRecord {
        let execution = Execution {
            id: "id".to_owned(),
            machine: "machine".to_owned(),
        };
        JobRecord {
            queue: String::new(),
            workspace_key: String::new(),
            lease: Period(Duration::from_secs(30)),
            max_executions: 3,
            executions: vec![execution; count],
            activity: String::new(),
            stop: false,
            end: None,
        }
    }

    #[test]
    fn a_recall_closes_only_a_job_that_no_machine_has_started() {
        let recall = DesiredState {
            recall: true,
            ..DesiredState::default()
        };
        let mut waiting = record_with_executions(0);

        assert!(recall.apply(&mut waiting));
        assert_eq!(waiting.end, Some(RemoteEnd::Closed));
        assert!(!recall.apply(&mut record_with_executions(1)));
    }

    #[test]
    fn a_running_job_is_asked_to_stop_once_and_stays_open_for_its_result() {
        let stop = DesiredState {
            stop: true,
            ..DesiredState::default()
        };
        let mut running = record_with_executions(1);

        assert!(stop.apply(&mut running));
        assert!(running.stop);
        assert_eq!(running.end, None);
        assert!(!stop.apply(&mut running));
    }

    #[test]
    fn a_silent_job_is_closed_unless_it_has_ended_or_another_machine_has_it() {
        let give_up = DesiredState {
            silent_execution: Some(1),
            ..DesiredState::default()
        };
        let mut ended = JobRecord {
            end: Some(RemoteEnd::Stored("id".to_owned())),
            ..record_with_executions(1)
        };

        assert!(give_up.apply(&mut record_with_executions(1)));
        assert!(!give_up.apply(&mut record_with_executions(2)));
        assert!(!give_up.apply(&mut ended));
    }
}
