//! `fbatch work`: takes a job for each free slot, and only for the workers that this machine has and can use now.

mod lease;
mod outbox;
pub mod remote_supervisor;
mod workspace;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::{info, warn};

use super::protocol::connection::NOTICE_LIFE;
use super::protocol::messages::{self, MachineInfo};
use super::protocol::nats_client::{RETRY, Server};
use super::protocol::wakeup::Bell;
use super::{fresh_id, host_name, locked};
use crate::base::error::{Error, IoContext, Result};
use crate::base::{text, time};
use crate::fs::{lock, replace};
use crate::git::Repo;
use crate::model::config::{Cluster, Worker};
use crate::model::history::{Pause, WorkerState};
use crate::model::project::Project;
use crate::model::stored::{Kind, Outage};

/// In the state folder.
const PAUSES: &str = "cluster/pauses.json";
/// A job that is delivered again comes with no hint.
const LONGEST_REST: Duration = Duration::from_secs(5);

pub struct NodeOptions {
    pub slots: usize,
    pub name: Option<String>,
    pub allow_shell: bool,
}

pub struct Machine {
    pub name: String,
    pub project: Project,
    pub cluster: Cluster,
    pub server: Server,
    pub repo: Option<Repo>,
    /// By lane, each with its name.
    pub workers: BTreeMap<String, (String, Worker)>,
    states: Mutex<BTreeMap<String, WorkerState>>,
    busy: AtomicUsize,
    /// 1: take nothing new. More: stop what runs.
    signals: Arc<AtomicUsize>,
    bell: Arc<Bell>,
}

pub fn work(project: Project, options: &NodeOptions) -> Result<()> {
    let machine = Machine::start(project, options)?;
    let id = fresh_id();
    let resume = machine.server.listen(messages::RESUME);
    let mut shift = Shift {
        machine: &machine,
        id,
        slots: options.slots,
        posted: None,
        turn: 0,
        trouble: None,
    };
    let rest = (machine.cluster.lease.0 / 6).min(LONGEST_REST);
    std::thread::scope(|scope| {
        while machine.signals.load(SeqCst) == 0 {
            if resume.wait(Duration::ZERO) {
                machine.change_states(BTreeMap::clear);
            }
            let found = shift.next_job();
            shift.report(found.as_ref().err());
            let Ok(Some(delivery)) = found else {
                machine
                    .bell
                    .wait(if shift.trouble.is_some() { RETRY } else { rest });
                continue;
            };
            machine.busy.fetch_add(1, SeqCst);
            let machine = &machine;
            let attend = move || {
                lease::attend(machine, &delivery);
                machine.busy.fetch_sub(1, SeqCst);
                machine.bell.ring();
            };
            if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, attend) {
                machine.signals.store(1, SeqCst);
                return Err(error).context("start a thread in", &machine.project.root);
            }
        }
        if let (running @ 1.., false) = (machine.busy.load(SeqCst), machine.is_stopping()) {
            info!(
                "taking nothing new; {} will finish first, unless you interrupt again",
                text::pluralize(running, "job")
            );
        }
        if machine.server.post(&shift.id, None).is_ok() {
            machine.server.hint(messages::MACHINES);
        }
        Ok(())
    })
}

impl Machine {
    fn start(project: Project, options: &NodeOptions) -> Result<Self> {
        let missing = "fbatch.toml has no [cluster] table; add one with the server's `url`";
        let cluster = project
            .config
            .cluster
            .clone()
            .ok_or_else(|| Error::Usage(missing.to_owned()))?;
        let mut workers = BTreeMap::new();
        for (name, worker) in &project.config.workers {
            if worker.kind == Kind::Shell && !options.allow_shell {
                warn!(
                    "not taking jobs for {name}: it runs the scripts in other people's entries, so it needs --allow-shell"
                );
            } else {
                workers.insert(
                    messages::lane(name, worker.kind),
                    (name.clone(), worker.clone()),
                );
            }
        }
        if workers.is_empty() {
            return Err(Error::Usage(
                "this machine has no worker to offer; add one to fbatch.toml".to_owned(),
            ));
        }
        let server = Server::reach(&cluster, &project.root)?;
        let state = project.state_dir();
        let signals = Arc::new(AtomicUsize::new(0));
        let bell = server.listen(messages::OFFERS);
        let heard = (Arc::clone(&signals), Arc::clone(&bell));
        server.on_signal(move |terminate| {
            heard.0.fetch_add(if terminate { 2 } else { 1 }, SeqCst);
            heard.1.ring();
        })?;
        lock::prepare_state(&state)?;
        let kept = std::fs::read(state.join(PAUSES))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut states: BTreeMap<String, WorkerState> = kept.unwrap_or_default();
        // Whoever starts it again has presumably fixed what waited for a person.
        states.retain(|_, state| {
            state
                .pause
                .as_ref()
                .is_some_and(|pause| pause.until.is_some())
        });
        let repo = Repo::discover(&project.root, &project.config.git)?;
        workspace::sweep(&state, repo.as_ref());
        let name = messages::machine_name(
            &options
                .name
                .clone()
                .filter(|name| !name.is_empty())
                .unwrap_or_else(host_name),
        );
        let names: Vec<_> = workers.values().map(|(name, _)| name.as_str()).collect();
        let slots = text::pluralize(options.slots, "slot");
        info!(
            "{name} works for {} at {}, with {slots} for {}",
            cluster.name,
            cluster.url,
            names.join(", ")
        );
        let states = Mutex::new(states);
        let busy = AtomicUsize::new(0);
        Ok(Self {
            name,
            project,
            cluster,
            server,
            repo,
            workers,
            states,
            busy,
            signals,
            bell,
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.signals.load(SeqCst) > 1
    }

    fn pause_of(&self, worker: &str) -> Option<Pause> {
        locked(&self.states)
            .get(worker)?
            .pause_at(Timestamp::now())
            .cloned()
    }

    /// Takes note of how an attempt found its worker.
    pub fn learn(&self, worker: &str, outage: Option<&Outage>) {
        let now = Timestamp::now();
        let Some(outage) = outage else {
            locked(&self.states)
                .retain(|name, state| name != worker || state.pause_at(now).is_some());
            return;
        };
        self.change_states(|states| {
            if let Some(Pause { until, cause, .. }) = states
                .entry(worker.to_owned())
                .or_default()
                .pause_for(outage, now)
            {
                let until = until.map(|until| time::format_local(until, now, &self.project.zone));
                let until = until.unwrap_or_else(|| {
                    "a restart, or `fbatch resume` where the inbox is".to_owned()
                });
                warn!(
                    "worker {worker} is paused here until {until}: {}",
                    text::one_line(&cause)
                );
            }
        });
        self.bell.ring();
    }

    fn change_states(&self, change: impl FnOnce(&mut BTreeMap<String, WorkerState>)) {
        let mut states = locked(&self.states);
        let state = self.project.state_dir();
        change(&mut states);
        // Forgetting a pause costs one refused call.
        let _ = serde_json::to_vec(&*states)
            .map(|bytes| replace::write(&state, &state.join(PAUSES), &bytes));
    }
}

/// What only the main thread needs.
struct Shift<'a> {
    machine: &'a Machine,
    id: String,
    slots: usize,
    /// With the connection that it went over, and when.
    posted: Option<(MachineInfo, u64, Instant)>,
    /// The lanes take turns to be asked first.
    turn: usize,
    trouble: Option<String>,
}

impl Shift<'_> {
    fn next_job(&mut self) -> Result<Option<super::protocol::nats_client::Delivery>> {
        let Machine {
            server,
            workers,
            project,
            ..
        } = self.machine;
        outbox::flush(server, &project.state_dir(), project.config.disk.keep.0)?;
        let floor = project.config.disk.min_free_mb;
        if fs2::available_space(&project.root).is_ok_and(|free| free >> 20 < floor) {
            return Err(Error::Refused(format!(
                "the disk has less than {floor} MB free (`disk.min_free_mb`)"
            )));
        }
        self.post()?;
        if self.machine.busy.load(SeqCst) >= self.slots {
            return Ok(None);
        }
        for _ in 0..workers.len() {
            self.turn = (self.turn + 1) % workers.len();
            let open = workers
                .iter()
                .nth(self.turn)
                .filter(|(_, (name, _))| self.machine.pause_of(name).is_none());
            if let Some(delivery) = open
                .map(|(lane, _)| server.fetch(lane))
                .transpose()?
                .flatten()
            {
                return Ok(Some(delivery));
            }
        }
        Ok(None)
    }

    fn post(&mut self) -> Result<()> {
        let Machine {
            server,
            workers,
            name,
            repo,
            ..
        } = self.machine;
        let lane = |(lane, (name, _)): (&String, &(String, _))| {
            (lane.clone(), (name.clone(), self.machine.pause_of(name)))
        };
        let lanes = workers.iter().map(lane).collect();
        let standing = self
            .posted
            .as_ref()
            .filter(|(old, epoch, _)| old.queues == lanes && *epoch == server.epoch());
        let is_news = standing.is_none() || self.trouble.is_some();
        if !is_news && standing.is_some_and(|(_, _, at)| at.elapsed() < NOTICE_LIFE / 4) {
            return Ok(());
        }
        let landmarks = repo.as_ref().map(Repo::landmarks).unwrap_or_default();
        let notice = MachineInfo {
            machine: name.clone(),
            slots: self.slots,
            queues: lanes,
            known_commits: landmarks,
        };
        server.post(&self.id, Some(&notice))?;
        self.posted = Some((notice, server.epoch(), Instant::now()));
        if is_news {
            server.hint(messages::MACHINES);
        }
        Ok(())
    }

    fn report(&mut self, trouble: Option<&Error>) {
        match (
            std::mem::replace(&mut self.trouble, trouble.map(Error::to_string)),
            trouble,
        ) {
            (None, Some(error)) => warn!("waiting: {error}"),
            (Some(before), Some(Error::Usage(now))) if before != *now => warn!("waiting: {now}"),
            (Some(_), None) => info!("work goes on"),
            _ => {}
        }
    }
}
