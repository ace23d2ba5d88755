//! The runner's side of the cluster: sends attempts to other machines and records their results.
//!
//! All calls to the server are made on background threads, so the runner's loop never waits for
//! it. One thread watches the server (`server_monitor`), and each remote attempt has one of its own
//! (`job_monitor`).

mod job_monitor;
pub mod remote_claim;
mod server_monitor;
mod status;
mod to_events;
mod transfer;

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use self::job_monitor::JobHandle;
use self::job_monitor::{ClaimOrigin, JobMonitor};
use self::remote_claim::{ClaimHeader, RemoteClaim};
use self::server_monitor::ServerMonitor;
use self::status::ClusterStatus;
pub use self::status::status_text;
use super::error::ClusterError;
use super::locked;
use super::protocol::messages::{MachineInfo, topic};
use super::protocol::nats_client::NatsClient;
use super::protocol::wakeup::WakeSignal;
use crate::base::error::{IoContext, LogErr, Result};
use crate::base::poll;
use crate::ledger::{Ledger, LockedLedger, claim};
use crate::model::assignment::Assignment;
use crate::model::config::Cluster;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::{Event, Key};
use crate::recipe::Task;

/// How long `cancel` and `stop` wait for a machine, beyond the grace that its processes get.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A runner's handle on the cluster.
///
/// Dropping it ends its threads. The remote attempts go on, for another runner to adopt.
pub struct Coordinator {
    shared: Arc<Shared>,
}

/// What the coordinator's threads share.
struct Shared {
    project: Arc<Project>,
    settings: Cluster,
    client: NatsClient,
    ledger: Mutex<Ledger>,
    wake_runner: Box<dyn Fn() + Send + Sync>,
    /// By the name of their claim.
    jobs: Mutex<HashMap<String, Arc<JobHandle>>>,
    status: Mutex<ClusterStatus>,
    /// Makes the server monitor check the server at once.
    check_server: Arc<WakeSignal>,
    resume_requested: AtomicBool,
    is_closed: AtomicBool,
}

impl Coordinator {
    /// Connects to the cluster. Fails if the settings are wrong, but not if the server is down.
    ///
    /// `wake_runner` is called, from any thread, when something has changed.
    pub fn start(
        project: Arc<Project>,
        settings: &Cluster,
        wake_runner: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let coordinator = Self::connect(project, settings, Box::new(wake_runner))?;

        let mut monitor = ServerMonitor::new(Arc::clone(&coordinator.shared));
        monitor.check();
        coordinator.spawn(move || monitor.run())?;
        Ok(coordinator)
    }

    fn connect(
        project: Arc<Project>,
        settings: &Cluster,
        wake_runner: Box<dyn Fn() + Send + Sync>,
    ) -> Result<Self> {
        let client = NatsClient::connect(settings, &project.root)?;
        let shared = Shared {
            ledger: Mutex::new(Ledger::open(&project)?),
            check_server: client.subscribe(topic::MACHINES),
            settings: settings.clone(),
            jobs: Mutex::default(),
            status: Mutex::default(),
            resume_requested: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            project,
            client,
            wake_runner,
        };
        Ok(Self {
            shared: Arc::new(shared),
        })
    }

    /// Whether the server failed its last check.
    pub fn is_down(&self) -> bool {
        locked(&self.shared.status).is_down()
    }

    /// Whether the server is up, and no job has just failed to be sent.
    pub fn can_submit(&self) -> bool {
        locked(&self.shared.status).can_submit()
    }

    /// The machines that work can be sent to now.
    pub fn machines(&self) -> Arc<Vec<MachineInfo>> {
        let status = locked(&self.shared.status);
        if status.can_submit() {
            status.machines()
        } else {
            Arc::default()
        }
    }

    /// The remote attempts that this coordinator follows, by the name of their claim.
    pub fn jobs(&self) -> HashMap<String, Arc<JobHandle>> {
        locked(&self.shared.jobs).clone()
    }

    /// Claims the task for the cluster, and starts to send it.
    ///
    /// Returns `None` if the task is claimed already, or is not one that a machine can run.
    pub fn try_submit(
        &self,
        ledger: &LockedLedger<'_>,
        job: &Job,
        task: &Task,
        assignment: Assignment,
    ) -> Result<Option<ClaimHeader>> {
        let root = &self.shared.project.root;
        let Some(header) = ClaimHeader::new(root, job, task, &assignment) else {
            return Ok(None);
        };
        let Some(claim) = RemoteClaim::create(ledger, header.clone(), assignment)? else {
            return Ok(None);
        };

        self.monitor(claim, ClaimOrigin::Created)?;
        Ok(Some(header))
    }

    /// Takes over the claim `name` if its runner has gone.
    pub fn adopt(&self, name: &str) -> Result<()> {
        match RemoteClaim::adopt(&self.shared.project.state_dir(), name)? {
            Some(claim) => self.monitor(claim, ClaimOrigin::Adopted),
            None => Ok(()),
        }
    }

    /// Asks the machines to resume their paused workers.
    pub fn resume(&self) {
        self.shared.resume_requested.store(true, Ordering::SeqCst);
        self.shared.check_server.notify();
    }

    /// Starts a thread that follows the claim's attempt to its end.
    fn monitor(&self, claim: RemoteClaim, origin: ClaimOrigin) -> Result<()> {
        let header = claim.header();
        let name = claim::remote_claim_name(&header.key, &header.task);
        let wakeup = self.shared.client.subscribe(&header.id);
        let handle = Arc::new(JobHandle::new(header.key.clone(), wakeup));

        // The lock is held until the handle is listed, so that the thread cannot unlist it sooner.
        let mut jobs = locked(&self.shared.jobs);
        self.spawn({
            let shared = Arc::clone(&self.shared);
            let handle = Arc::clone(&handle);
            move || {
                JobMonitor::new(&shared, &handle, claim).run(origin);
                // Not by name, since the task may have its next claim by now.
                locked(&shared.jobs).retain(|_, other| !Arc::ptr_eq(other, &handle));
                (shared.wake_runner)();
            }
        })?;
        jobs.insert(name, handle);
        Ok(())
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        std::thread::Builder::new()
            .spawn(work)
            .context("start a thread in", &self.shared.project.root)?;
        Ok(())
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::SeqCst);
        self.shared.check_server.notify();
        for job in self.jobs().values() {
            job.wake_monitor();
        }
    }
}

impl Shared {
    fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }

    /// Holds back other jobs for a while, and reports the error unless it is the same as the last.
    fn on_send_failure(&self, error: &ClusterError) {
        let message = error.to_string();
        let is_new = locked(&self.status).record_send_failure(&message);
        if is_new {
            self.record_notice(format!(
                "A job could not be sent, and will be tried again: {message}"
            ));
        }
        self.check_server.notify();
    }

    /// Has the server checked at once, unless it is known to be down.
    fn on_call_failure(&self) {
        if !locked(&self.status).is_down() {
            self.check_server.notify();
        }
    }

    /// Adds a notice to the ledger, for the terminal and the summary.
    fn record_notice(&self, text: String) {
        // The runner itself reports a ledger that cannot be written.
        locked(&self.ledger)
            .transact(|_| Ok(vec![Event::Notice { text }]))
            .log_debug();
    }
}

/// Asks the server which machines are running `fbatch work`.
pub fn list_machines(settings: &Cluster, root: &Path) -> Result<Vec<MachineInfo>> {
    Ok(NatsClient::connect(settings, root)?.machines()?)
}

/// How long other machines are given to stop their attempts and send what those have left.
pub fn stop_timeout(project: &Project) -> Duration {
    // A worker may get one grace period after SIGINT, and another after SIGTERM.
    let grace = project.config.kill_grace.0.saturating_mul(2);
    STOP_TIMEOUT.saturating_add(grace)
}

/// Stops the selected items' remote attempts that no runner follows, and waits a while for them.
pub fn stop_orphans(project: &Project, is_selected: impl Fn(&Key) -> bool) -> Result<()> {
    let state_dir = project.state_dir();
    let mut orphans = Vec::new();
    for name in remote_claim::names(&state_dir)? {
        let header = remote_claim::read_header(&state_dir, &name);
        if header.is_some_and(|header| is_selected(&header.key)) {
            orphans.extend(RemoteClaim::adopt(&state_dir, &name)?);
        }
    }

    let Some(settings) = &project.config.cluster else {
        return Ok(());
    };
    if orphans.is_empty() {
        return Ok(());
    }

    let coordinator = Coordinator::connect(Arc::new(project.clone()), settings, Box::new(|| ()))?;
    if let Err(error) = coordinator.shared.client.machines() {
        tracing::warn!("the other machines cannot be told: {error}");
        return Ok(());
    }

    for claim in orphans {
        coordinator.monitor(claim, ClaimOrigin::Adopted)?;
    }
    for job in coordinator.jobs().values() {
        job.stop();
    }

    poll::until(stop_timeout(project), STOP_POLL_INTERVAL, || {
        coordinator.jobs().is_empty()
    });
    Ok(())
}
