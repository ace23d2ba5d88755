//! The main loop of `fbatch work`: announces the machine, and takes a job for each free slot.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::{Node, lease};
use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::base::text;
use crate::cluster::error::{ClusterError, ClusterResult};
use crate::cluster::protocol::messages::{MachineInfo, OfferedWorker, topic};
use crate::cluster::protocol::nats_client::{Delivery, MACHINE_INFO_TTL, RETRY_INTERVAL};
use crate::cluster::unique_id;
use crate::git::Bundles;
use crate::sys;

/// Queues are polled because a job that is delivered again comes with no hint.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);

pub struct FetchLoop<'a> {
    node: &'a Node,
    /// Tells this process's announcement from that of another on the same machine.
    node_id: String,
    slots: usize,
    last_announcement: Option<Announcement>,
    /// The queues take turns to be asked first.
    queue_index: usize,
    /// Why the last fetch failed, if it did.
    last_error: Option<String>,
}

struct Announcement {
    queues: BTreeMap<String, OfferedWorker>,
    /// The connection that it was sent on.
    epoch: u64,
    sent_at: Instant,
}

impl<'a> FetchLoop<'a> {
    pub(super) fn new(node: &'a Node, slots: usize) -> Self {
        Self {
            node,
            node_id: unique_id(),
            slots,
            last_announcement: None,
            queue_index: 0,
            last_error: None,
        }
    }

    /// Runs until a shutdown is requested and the running jobs have ended.
    pub fn run(mut self) -> Result<()> {
        let node = self.node;
        let resume = node.client.subscribe(topic::RESUME);
        let running = &AtomicUsize::new(0);

        std::thread::scope(|scope| {
            while !node.shutdown.is_requested() {
                if resume.wait(Duration::ZERO) {
                    node.pauses.resume_all();
                }
                let Some(delivery) = self.fetch_or_wait(running.load(Ordering::SeqCst)) else {
                    continue;
                };

                running.fetch_add(1, Ordering::SeqCst);
                std::thread::Builder::new()
                    .spawn_scoped(scope, move || {
                        lease::run_job(node, &delivery);
                        running.fetch_sub(1, Ordering::SeqCst);
                        node.wakeup.notify();
                    })
                    .context("start a thread in", &node.project.root)?;
            }

            self.withdraw(running.load(Ordering::SeqCst));
            Ok(())
        })
    }

    /// Returns a job if there is one, and otherwise waits until there may be.
    fn fetch_or_wait(&mut self, running: usize) -> Option<Delivery> {
        let fetched = self.fetch(running);
        self.log_change(fetched.as_ref().err());

        let interval = match fetched {
            Ok(Some(delivery)) => return Some(delivery),
            Ok(None) => (self.node.settings.lease.0 / 6).min(MAX_POLL_INTERVAL),
            Err(_) => RETRY_INTERVAL,
        };
        self.node.wakeup.wait(interval);
        None
    }

    fn fetch(&mut self, running: usize) -> ClusterResult<Option<Delivery>> {
        let node = self.node;
        node.outbox
            .flush(&node.client, node.project.config.disk.keep.0)?;
        self.check_disk_space()?;
        self.announce()?;
        if running >= self.slots {
            return Ok(None);
        }

        let queues: Vec<_> = node.workers.iter().collect();
        for _ in 0..queues.len() {
            self.queue_index = (self.queue_index + 1) % queues.len();
            let (queue, worker) = queues[self.queue_index];

            // After an outage the worker is tried with one task, and nothing beside it.
            let must_wait = running > 0 && node.pauses.needs_probe(&worker.name);
            if !must_wait
                && node.pauses.get(&worker.name).is_none()
                && let Some(delivery) = node.client.fetch(queue)?
            {
                return Ok(Some(delivery));
            }
        }
        Ok(None)
    }

    fn check_disk_space(&self) -> Result<()> {
        let project = &self.node.project;
        let min_mb = project.config.disk.min_free_mb;

        // A filesystem that does not report its free space is taken to have enough.
        let free_bytes = sys::files::available_space(&project.root);
        if free_bytes.is_ok_and(|bytes| bytes >> 20 < min_mb) {
            return Err(Error::Refused(format!(
                "the disk has less than {min_mb} MB free (`disk.min_free_mb`)"
            )));
        }
        Ok(())
    }

    /// Publishes what this machine offers, if that has changed or is due to be renewed.
    fn announce(&mut self) -> ClusterResult<()> {
        let node = self.node;
        let queues = self.offered_queues();

        let current = self.last_announcement.as_ref().filter(|last| {
            last.queues == queues && last.epoch == node.client.epoch() && self.last_error.is_none()
        });
        if current.is_some_and(|last| last.sent_at.elapsed() < MACHINE_INFO_TTL / 4) {
            return Ok(());
        }
        let has_changed = current.is_none();

        let info = MachineInfo {
            machine: node.name.clone(),
            slots: self.slots,
            queues,
            known_commits: match &node.repo {
                Some(repo) => Bundles::new(repo).known_commits(),
                None => Vec::new(),
            },
        };
        node.client.announce_machine(&self.node_id, &info)?;
        self.last_announcement = Some(Announcement {
            queues: info.queues,
            epoch: node.client.epoch(),
            sent_at: Instant::now(),
        });

        if has_changed {
            node.client.hint(topic::MACHINES);
        }
        Ok(())
    }

    fn offered_queues(&self) -> BTreeMap<String, OfferedWorker> {
        let mut queues = BTreeMap::new();
        for (queue, worker) in &self.node.workers {
            let offered = OfferedWorker {
                name: worker.name.clone(),
                pause: self.node.pauses.get(&worker.name),
            };
            queues.insert(queue.clone(), offered);
        }
        queues
    }

    /// Tells the user and the coordinators that this machine takes no more jobs.
    fn withdraw(&self, running: usize) {
        let node = self.node;
        if running > 0 && !node.shutdown.stops_jobs() {
            let jobs = text::pluralize(running, "job");
            tracing::info!(
                "taking nothing new; {jobs} will finish first, unless you interrupt again"
            );
        }

        // If this fails, the announcement expires by itself.
        if node
            .client
            .withdraw_machine(&self.node_id)
            .log_debug()
            .is_some()
        {
            node.client.hint(topic::MACHINES);
        }
    }

    /// Logs when fetching starts or stops failing, and each new problem with the settings.
    fn log_change(&mut self, error: Option<&ClusterError>) {
        match (&self.last_error, error) {
            (None, Some(error)) => tracing::warn!("waiting: {error}"),
            (Some(last), Some(ClusterError::Settings(message))) if last != message => {
                tracing::warn!("waiting: {message}");
            }
            (Some(_), None) => tracing::info!("work goes on"),
            _ => {}
        }
        self.last_error = error.map(ClusterError::to_string);
    }
}
