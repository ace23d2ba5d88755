//! Holds one job on this machine: takes it, renews it, stores its result, and then acknowledges it.
//!
//! The supervisor runs only for as long as it is told that the lease is confirmed. So it stops by
//! itself if the server, the network or this process fails, and it does so before the server gives
//! the job to another machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Node;
use super::outbox::{ExecutionOutcome, ExecutionRef};
use super::supervisor_control::SupervisorControl;
use super::workspace::RemoteWorkspace;
use crate::base::error::{Error, LogErr, Result};
use crate::cluster::error::{ClusterError, ClusterResult};
use crate::cluster::protocol::messages::{Execution, JobRecord, RemoteEnd};
use crate::cluster::protocol::nats_client::{Delivery, RETRY_INTERVAL};
use crate::cluster::protocol::wakeup::WakeSignal;
use crate::cluster::unique_id;
use crate::model::stored::{Outage, PausedUntil};

/// Runs a delivered job to its end, unless it has ended or another machine holds it.
pub(super) fn run_job(node: &Node, delivery: &Delivery) {
    match Lease::acquire(node, delivery) {
        Ok(Some(lease)) => lease.hold(),
        Ok(None) => {}
        // The server will deliver it again.
        Err(error) => tracing::warn!("a job could not be taken: {error}"),
    }
}

struct Lease<'a> {
    node: &'a Node,
    delivery: &'a Delivery,
    /// As it was when the lease was acquired.
    record: JobRecord,
    execution: Execution,
    control: SupervisorControl,
    /// Brings the next heartbeat forward. The coordinator notifies it when it changes the record.
    wakeup: Arc<WakeSignal>,
    is_released: AtomicBool,
}

impl<'a> Lease<'a> {
    fn acquire(node: &'a Node, delivery: &'a Delivery) -> ClusterResult<Option<Self>> {
        let client = &node.client;
        let claim_id = &delivery.claim_id;
        let wakeup = client.subscribe(claim_id);

        let initial = client.record(claim_id)?;
        let holder = initial
            .as_ref()
            .and_then(|initial| initial.value.executions.last());
        if let Some(initial) = &initial
            && holder.is_some()
            && initial.value.end.is_none()
        {
            // After an outage of the server, the holder may be alive and only a moment behind.
            std::thread::sleep(initial.value.heartbeat_interval() + RETRY_INTERVAL * 2);
            if let Some(current) = client.record(claim_id)?
                && current.revision != initial.revision
                && current.value.end.is_none()
            {
                return Ok(None);
            }
        }

        let execution = Execution {
            id: unique_id(),
            machine: node.name.clone(),
        };
        let requested_at = Instant::now();
        client.report_progress(delivery);
        let record =
            client.update_record(claim_id, |record| take_over(record, holder, &execution))?;
        client.hint(claim_id);

        match record {
            Some(record) if record.is_held_by(&execution) => Ok(Some(Self {
                node,
                delivery,
                control: SupervisorControl::new(requested_at + usable_time(&record)),
                record,
                execution,
                wakeup,
                is_released: AtomicBool::new(false),
            })),
            Some(record) if record.end.is_none() => Ok(None),
            _ => {
                client.acknowledge(delivery);
                Ok(None)
            }
        }
    }

    /// Runs the job and reports its end, while another thread renews the lease.
    fn hold(&self) {
        let state_dir = self.node.project.state_dir();
        let repo = self.node.repo.as_ref();
        let workspace = RemoteWorkspace::create(&state_dir, &self.record.workspace_key, repo);
        let source = ExecutionRef {
            claim_id: self.delivery.claim_id.clone(),
            execution: self.execution.clone(),
            workspace: match &workspace {
                Ok(workspace) => workspace.name().to_owned(),
                Err(_) => String::new(),
            },
        };

        std::thread::scope(|scope| {
            // Without heartbeats the lease runs out, which stops the attempt.
            std::thread::Builder::new()
                .spawn_scoped(scope, || self.renew_until_released())
                .log_err();

            let outcome = match &workspace {
                Ok(workspace) => self
                    .execute(workspace, &source)
                    .unwrap_or_else(|error| self.decline(&error)),
                Err(error) => self.decline(error),
            };
            self.report(&source, &outcome);

            self.is_released.store(true, Ordering::SeqCst);
            self.wakeup.notify();
        });
    }

    fn renew_until_released(&self) {
        let heartbeat_interval = self.record.heartbeat_interval();

        while !self.is_released.load(Ordering::SeqCst) {
            let interval = match self.renew().log_debug() {
                Some(()) => heartbeat_interval,
                None => heartbeat_interval.min(RETRY_INTERVAL),
            };
            self.wakeup.wait(interval);
        }
    }

    /// Sends one heartbeat, and passes the server's answer on to the supervisor.
    fn renew(&self) -> ClusterResult<()> {
        let client = &self.node.client;
        let requested_at = Instant::now();
        let activity = self.control.activity();
        if self.node.shutdown.stops_jobs() {
            self.control.stop();
        }

        // This has no answer of its own, but the answer to the next call shows that it arrived.
        client.report_progress(self.delivery);
        let record = client.update_record(&self.delivery.claim_id, |record| {
            record.activity.clone_from(&activity);
            record.is_held_by(&self.execution)
        })?;

        match record {
            Some(record) if record.stop => self.control.stop(),
            Some(record) if record.is_held_by(&self.execution) => {
                self.control
                    .set_deadline(requested_at + usable_time(&record));
            }
            Some(_) => self.control.set_deadline(requested_at),
            // If the server has lost its data, the coordinator may yet put the record back.
            None => {}
        }
        Ok(())
    }

    /// Downloads and runs the job. An error means that this machine could not start the worker.
    fn execute(
        &self,
        workspace: &RemoteWorkspace,
        source: &ExecutionRef,
    ) -> Result<ExecutionOutcome> {
        let Some(worker) = self.node.workers.get(&self.record.queue) else {
            return Err(Error::refused("this machine has no such worker"));
        };

        match self
            .node
            .client
            .download(&source.claim_id, &workspace.request_archive())
        {
            Ok(true) => self.control.run(self.node, worker, source),
            // The server's failures are no reason to pause the worker.
            Ok(false) => Ok(ExecutionOutcome::declined(
                "the server has lost the job's files",
            )),
            Err(ClusterError::Unavailable(cause)) => Ok(ExecutionOutcome::declined(cause)),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives the job back, and pauses its worker here so that the next job does not fail alike.
    fn decline(&self, error: &Error) -> ExecutionOutcome {
        let outage = Outage::new(error.to_string(), PausedUntil::Unknown);
        if let Some(worker) = self.node.workers.get(&self.record.queue) {
            self.node.pause_worker(&worker.name, &outage);
        }
        ExecutionOutcome::declined(outage.cause)
    }

    /// Ends the job on the server. A result that the server does not take stays in the outbox.
    fn report(&self, source: &ExecutionRef, outcome: &ExecutionOutcome) {
        let submitted = self.submit_when_server_is_up(source, outcome);
        let is_kept = self.node.outbox.archive(source).exists();

        let end = match submitted {
            Ok(end) => end,
            Err(error) if is_kept => {
                tracing::warn!("a result is kept here, and `fbatch work` will send it: {error}");
                return;
            }
            Err(error) => {
                tracing::warn!(
                    "the end of a job cannot be reported, so it will run again: {error}"
                );
                return;
            }
        };

        if is_kept {
            tracing::info!("a result is kept here, in case its job is asked for again");
        } else if end.as_ref() != Some(&outcome.end) {
            tracing::info!("dropped a job that was withdrawn, or has gone to another machine");
        }
        // A job that has not ended belongs to another machine, and must stay in its queue.
        if end.is_some() {
            self.node.client.acknowledge(self.delivery);
        }
    }

    /// Waits for a server that is down, unless the node is stopping its jobs.
    fn submit_when_server_is_up(
        &self,
        source: &ExecutionRef,
        outcome: &ExecutionOutcome,
    ) -> ClusterResult<Option<RemoteEnd>> {
        let node = self.node;
        self.control.set_activity("sending its results".to_owned());

        loop {
            match node.outbox.submit(&node.client, source, outcome) {
                Err(ClusterError::Unavailable(cause)) if !node.shutdown.stops_jobs() => {
                    self.control
                        .set_activity(format!("waiting to send its results: {cause}"));
                    std::thread::sleep(RETRY_INTERVAL);
                }
                result => return result,
            }
        }
    }
}

/// Makes `execution` the job's holder, or closes a job that may not be started again.
///
/// Does nothing, and returns `false`, if the job has ended or its holder is not `expected_holder`.
fn take_over(
    record: &mut JobRecord,
    expected_holder: Option<&Execution>,
    execution: &Execution,
) -> bool {
    if record.end.is_some() || record.executions.last() != expected_holder {
        return false;
    }

    if record.stop || record.executions.len() >= record.max_executions {
        record.end = Some(RemoteEnd::Closed);
    } else {
        record.executions.push(execution.clone());
    }
    true
}

/// The part of a lease in which an attempt may run. The rest is for it to stop in.
fn usable_time(record: &JobRecord) -> Duration {
    record.lease.0 / 4 * 3
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::Period;

    fn execution(id: &str) -> Execution {
        Execution {
            id: id.to_owned(),
            machine: "machine".to_owned(),
        }
    }

    fn record_held_by(holder: &Execution) -> JobRecord {
        JobRecord {
            queue: String::new(),
            workspace_key: String::new(),
            lease: Period(Duration::from_secs(30)),
            max_executions: 2,
            executions: vec![holder.clone()],
            activity: String::new(),
            stop: false,
            end: None,
        }
    }

    #[test]
    fn only_the_first_of_two_machines_takes_over_a_job() {
        let lost = execution("lost");
        let mut record = record_held_by(&lost);

        assert!(take_over(&mut record, Some(&lost), &execution("first")));
        assert!(!take_over(&mut record, Some(&lost), &execution("second")));
        assert!(record.is_held_by(&execution("first")));
    }

    #[test]
    fn a_job_that_was_stopped_or_has_had_all_its_executions_is_closed() {
        let lost = execution("lost");
        let stopped = JobRecord {
            stop: true,
            ..record_held_by(&lost)
        };
        let exhausted = JobRecord {
            max_executions: 1,
            ..record_held_by(&lost)
        };

        for mut record in [stopped, exhausted] {
            assert!(take_over(&mut record, Some(&lost), &execution("next")));
            assert_eq!(record.end, Some(RemoteEnd::Closed));
            assert_eq!(record.executions.len(), 1);
        }
    }
}
