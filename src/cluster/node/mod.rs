//! `fbatch work`: runs jobs from the cluster's server on this machine.
//!
//! `fetch_loop` takes a job for each free slot. A thread holds the job's `lease` while a
//! `remote_supervisor` process runs it in a `workspace`. The result waits in the `outbox` until the
//! server has it.

mod assignment;
mod fetch_loop;
mod lease;
mod outbox;
mod pauses;
pub mod remote_supervisor;
mod supervisor_control;
mod supervisor_messages;
mod workspace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::fetch_loop::FetchLoop;
use self::outbox::Outbox;
use self::pauses::WorkerPauses;
use super::protocol::messages::{self, topic};
use super::protocol::nats_client::NatsClient;
use super::protocol::wakeup::WakeSignal;
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::fs::state_dir;
use crate::git::Repo;
use crate::model::config::{Cluster, Worker};
use crate::model::project::Project;
use crate::model::stored::Outage;
use crate::sys;
use crate::sys::signal::StopRequest;

/// The options of `fbatch work`.
pub struct NodeOptions {
    /// How many jobs may run at once.
    pub slots: usize,
    /// The machine's name in reports, if that is not its host name.
    pub name: Option<String>,
    /// Whether to take jobs for workers that run an item's own scripts.
    pub allow_shell: bool,
}

/// Takes and runs jobs until this process is asked to stop.
pub fn work(project: Project, options: &NodeOptions) -> Result<()> {
    let node = Node::start(project, options)?;
    FetchLoop::new(&node, options.slots).run()
}

/// What the threads of `fbatch work` share.
struct Node {
    name: String,
    project: Project,
    settings: Cluster,
    client: NatsClient,
    repo: Option<Repo>,
    /// The workers that this machine offers, by the name of their queue.
    workers: BTreeMap<String, NamedWorker>,
    pauses: WorkerPauses,
    outbox: Outbox,
    shutdown: Arc<Shutdown>,
    /// Wakes the fetch loop.
    wakeup: Arc<WakeSignal>,
}

struct NamedWorker {
    name: String,
    config: Worker,
}

impl Node {
    fn start(project: Project, options: &NodeOptions) -> Result<Self> {
        let Some(settings) = project.config.cluster.clone() else {
            return Err(Error::usage(
                "fbatch.toml has no [cluster] table; add one with the server's `url`",
            ));
        };
        let workers = offered_workers(&project, options)?;

        let client = NatsClient::connect(&settings, &project.root)?;
        let wakeup = client.subscribe(topic::NEW_JOB);
        let shutdown = Arc::new(Shutdown::default());
        sys::signal::on_stop_request(client.runtime(), {
            let shutdown = Arc::clone(&shutdown);
            let wakeup = Arc::clone(&wakeup);
            move |request| {
                shutdown.request(request);
                wakeup.notify();
            }
        })
        .context("watch for signals in", &project.root)?;

        let state_dir = project.state_dir();
        state_dir::prepare(&state_dir)?;
        let repo = Repo::discover(&project.root, &project.config.git)?;
        workspace::remove_abandoned(&state_dir, repo.as_ref());

        let name = machine_name(options);
        let worker_names: Vec<_> = workers
            .values()
            .map(|worker| worker.name.as_str())
            .collect();
        tracing::info!(
            "{name} works for {} at {}, with {} for {}",
            settings.name,
            settings.url,
            text::pluralize(options.slots, "slot"),
            worker_names.join(", ")
        );

        Ok(Self {
            name,
            pauses: WorkerPauses::load(&state_dir),
            outbox: Outbox::new(&state_dir),
            project,
            settings,
            client,
            repo,
            workers,
            shutdown,
            wakeup,
        })
    }

    /// Pauses a worker on this machine, and has that announced.
    fn pause_worker(&self, worker: &str, outage: &Outage) {
        self.pauses
            .record_outage(worker, outage, &self.project.zone);
        self.wakeup.notify();
    }
}

fn machine_name(options: &NodeOptions) -> String {
    match &options.name {
        Some(name) if !name.is_empty() => messages::sanitize_machine_name(name),
        _ => messages::sanitize_machine_name(&sys::host::name()),
    }
}

fn offered_workers(
    project: &Project,
    options: &NodeOptions,
) -> Result<BTreeMap<String, NamedWorker>> {
    let mut workers = BTreeMap::new();
    for (name, config) in &project.config.workers {
        if config.kind.capabilities().runs_item_text() && !options.allow_shell {
            tracing::warn!(
                "not taking jobs for {name}: it runs the scripts in other people's entries, so it \
                 needs --allow-shell"
            );
            continue;
        }

        let worker = NamedWorker {
            name: name.clone(),
            config: config.clone(),
        };
        workers.insert(messages::queue_name(name, config.kind), worker);
    }

    if workers.is_empty() {
        return Err(Error::usage(
            "this machine has no worker to offer; add one to fbatch.toml",
        ));
    }
    Ok(workers)
}

/// How far the node has been asked to shut down.
///
/// The first interrupt lets the running jobs finish. A second one, or SIGTERM, stops them.
#[derive(Default)]
struct Shutdown {
    level: AtomicUsize,
}

impl Shutdown {
    const DRAIN: usize = 1;
    const STOP: usize = 2;

    fn request(&self, request: StopRequest) {
        let step = match request {
            StopRequest::Interrupt => Self::DRAIN,
            StopRequest::Terminate => Self::STOP,
            StopRequest::Suspend => return sys::signal::suspend(),
        };
        self.level.fetch_add(step, Ordering::SeqCst);
    }

    /// Whether the node must take no more jobs.
    fn is_requested(&self) -> bool {
        self.level.load(Ordering::SeqCst) >= Self::DRAIN
    }

    /// Whether the running jobs must be stopped too.
    fn stops_jobs(&self) -> bool {
        self.level.load(Ordering::SeqCst) >= Self::STOP
    }
}
