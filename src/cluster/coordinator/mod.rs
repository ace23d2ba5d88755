//! A runner's tie to the cluster. No call here waits for the server, so the runner's loop never does.

pub mod job_monitor;
pub mod remote_claim;
pub mod to_events;
mod transfer;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use self::job_monitor::{Escort, JobHandle};
use self::remote_claim::{ClaimHeader, RemoteClaim};
use super::locked;
use super::protocol::messages::{self, End, MachineInfo};
use super::protocol::nats_client::{RETRY, Server};
use super::protocol::wakeup::Bell;
use crate::base::error::{Error, IoContext, Result};
use crate::base::{text, time};
use crate::fs::{lock, replace};
use crate::ledger::{Ledger, claim};
use crate::model::assignment::Assignment;
use crate::model::config::Cluster;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::{Event, Key};
use crate::recipe::Task;

/// What `status` shows of the cluster, in the state folder.
const BOARD: &str = "cluster/board";
const PATROL: Duration = Duration::from_secs(5);
/// Nothing is sent for this long after something could not be.
const SETBACK: Duration = Duration::from_secs(3);
/// How long `cancel` and `stop` wait for a machine, beyond the grace that its processes get.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Coordinator(Arc<Office>);

/// What the courier's threads share.
pub struct Office {
    pub project: Arc<Project>,
    pub cluster: Cluster,
    pub server: Server,
    pub ledger: Mutex<Ledger>,
    pub wake: Box<dyn Fn() + Send + Sync>,
    /// By the ticket's name.
    errands: Mutex<HashMap<String, Arc<JobHandle>>>,
    outlook: Mutex<Outlook>,
    patrol: Arc<Bell>,
    resume: AtomicBool,
    closed: AtomicBool,
}

#[derive(Default)]
struct Outlook {
    machines: Arc<Vec<MachineInfo>>,
    down: Option<String>,
    setback: Option<(Instant, String)>,
    board: String,
    swept: u64,
}

impl Coordinator {
    /// Fails if the settings are at fault. `wake` is called when something has changed.
    pub fn start(
        project: Arc<Project>,
        cluster: &Cluster,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let courier = Self::open(project, cluster, Box::new(wake))?;
        let office = Arc::clone(&courier.0);
        office.look();
        let patrol = move || {
            while !office.is_closed() {
                office
                    .patrol
                    .wait(if locked(&office.outlook).down.is_some() {
                        RETRY
                    } else {
                        PATROL
                    });
                office.look();
            }
        };
        std::thread::Builder::new()
            .spawn(patrol)
            .context("start a thread in", &courier.0.project.root)?;
        Ok(courier)
    }

    fn open(
        project: Arc<Project>,
        cluster: &Cluster,
        wake: Box<dyn Fn() + Send + Sync>,
    ) -> Result<Self> {
        let server = Server::reach(cluster, &project.root)?;
        Ok(Self(Arc::new(Office {
            ledger: Mutex::new(Ledger::open(&project)?),
            patrol: server.listen(messages::MACHINES),
            cluster: cluster.clone(),
            errands: Mutex::default(),
            outlook: Mutex::default(),
            resume: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            project,
            server,
            wake,
        })))
    }

    pub fn is_down(&self) -> bool {
        locked(&self.0.outlook).down.is_some()
    }

    pub fn can_submit(&self) -> bool {
        let outlook = locked(&self.0.outlook);
        outlook.down.is_none()
            && outlook
                .setback
                .as_ref()
                .is_none_or(|(at, _)| at.elapsed() >= SETBACK)
    }

    /// The machines that work can be sent to now.
    pub fn machines(&self) -> Arc<Vec<MachineInfo>> {
        if self.can_submit() {
            self.0.machines()
        } else {
            Arc::default()
        }
    }

    /// The tickets in its care, by name.
    pub fn jobs(&self) -> HashMap<String, Arc<JobHandle>> {
        locked(&self.0.errands).clone()
    }

    /// Takes the attempt, unless its task has a ticket. Needs the ledger's lock.
    pub fn submit(
        &self,
        job: &Job,
        task: &Task,
        assignment: Assignment,
    ) -> Result<Option<ClaimHeader>> {
        let Some(head) = ClaimHeader::new(&self.0.project.root, job, task, &assignment) else {
            return Ok(None);
        };
        let ticket = RemoteClaim::write(&self.0.project.state_dir(), head.clone(), assignment)?;
        ticket
            .map(|ticket| self.escort(ticket, true).map(|()| head))
            .transpose()
    }

    /// Takes over the named ticket if its runner has gone.
    pub fn adopt(&self, name: &str) -> Result<()> {
        RemoteClaim::adopt(&self.0.project.state_dir(), name)
            .map_or(Ok(()), |ticket| self.escort(ticket, false))
    }

    fn escort(&self, ticket: RemoteClaim, fresh: bool) -> Result<()> {
        let office = Arc::clone(&self.0);
        let name = claim::remote_claim_name(&ticket.head.key, &ticket.head.task);
        let errand = Arc::new(JobHandle {
            key: ticket.head.key.clone(),
            submitted_at: Instant::now(),
            bell: office.server.listen(&ticket.head.id),
            recall: AtomicBool::new(false),
            stop: AtomicBool::new(false),
        });
        let mut errands = locked(&self.0.errands);
        let entry = (name.clone(), Arc::clone(&errand));
        let escort = move || {
            Escort::new(&office, &errand, ticket).run(fresh);
            // The task may have its next ticket by now.
            locked(&office.errands)
                .retain(|other, its| *other != name || !Arc::ptr_eq(its, &errand));
            (office.wake)();
        };
        std::thread::Builder::new()
            .spawn(escort)
            .context("start a thread in", &self.0.project.root)?;
        errands.extend([entry]);
        Ok(())
    }

    /// Ends the pauses on the machines.
    pub fn resume(&self) {
        self.0.resume.store(true, SeqCst);
        self.0.patrol.ring();
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.0.closed.store(true, SeqCst);
        self.0.patrol.ring();
        self.jobs().values().for_each(|errand| errand.bell.ring());
    }
}

impl Office {
    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub fn machines(&self) -> Arc<Vec<MachineInfo>> {
        Arc::clone(&locked(&self.outlook).machines)
    }

    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        let folder = self.project.state_dir().join(replace::TEMP_DIR);
        lock::prepare_state(&self.project.state_dir())
            .and_then(|()| lock::private_folder(&folder))?;
        tempfile::tempdir_in(&folder).context("write to", &folder)
    }

    pub fn set_back(&self, error: &Error) {
        let words = error.to_string();
        let earlier = locked(&self.outlook)
            .setback
            .replace((Instant::now(), words.clone()));
        if earlier.is_none_or(|(_, said)| said != words) {
            self.tell(format!(
                "A job could not be sent, and will be tried again: {words}"
            ));
        }
        self.patrol.ring();
    }

    /// Has the server looked at, unless it is known to be down.
    pub fn doubt_server(&self) {
        if locked(&self.outlook).down.is_none() {
            self.patrol.ring();
        }
    }

    /// For the terminal and the summary.
    fn tell(&self, text: String) {
        let _ = locked(&self.ledger).transact(|_| Ok(vec![Event::Notice { text }]));
    }

    fn look(&self) {
        let notices = self.server.notices();
        if self.is_closed() {
            return;
        }
        let down = notices.as_ref().err().map(Error::to_string);
        if down.is_none() && self.resume.swap(false, SeqCst) {
            self.server.hint(messages::RESUME);
        }
        let epoch = self.server.epoch();
        if down.is_none() && locked(&self.outlook).swept != epoch && self.sweep().is_ok() {
            locked(&self.outlook).swept = epoch;
        }
        let mut outlook = locked(&self.outlook);
        let was_down = std::mem::replace(&mut outlook.down, down.clone()).is_some();
        outlook.machines = notices.map_or_else(|_| Arc::clone(&outlook.machines), Arc::new);
        let board = self.board(&outlook);
        let changed = std::mem::replace(&mut outlook.board, board.clone()) != board;
        let resting = outlook
            .setback
            .as_ref()
            .is_some_and(|(at, _)| at.elapsed() < SETBACK + PATROL * 2);
        drop(outlook);
        match down {
            // Before there is a run, this reaches only the terminal.
            Some(why) if !was_down => self.tell(format!(
                "Waiting for the cluster, and losing nothing: {why}"
            )),
            None if was_down => self.tell("The cluster's server answers again".to_owned()),
            _ => {}
        }
        if changed {
            let state = self.project.state_dir();
            let _ = lock::private_folder(&state.join("cluster"))
                .and_then(|()| replace::write(&state, &state.join(BOARD), board.as_bytes()));
        }
        if changed || resting {
            (self.wake)();
        }
    }

    fn board(&self, outlook: &Outlook) -> String {
        if let Some(why) = &outlook.down {
            return format!("Waiting for the cluster: {}", text::one_line(why));
        }
        let named = |notice: &MachineInfo| {
            let workers: Vec<_> = notice
                .queues
                .values()
                .map(|(worker, _)| worker.as_str())
                .collect();
            format!(
                "Machine {}: {} for {}",
                notice.machine,
                text::pluralize(notice.slots, "slot"),
                workers.join(", ")
            )
        };
        let mut lines: Vec<_> = outlook.machines.iter().map(named).collect();
        for notice in outlook.machines.iter() {
            for (worker, pause) in notice
                .queues
                .values()
                .filter_map(|(name, pause)| Some((name, pause.as_ref()?)))
            {
                let until = pause
                    .until
                    .map(|until| time::format_local(until, Timestamp::now(), &self.project.zone));
                let until = until.unwrap_or_else(|| "`fbatch resume`".to_owned());
                lines.push(format!(
                    "Worker {worker} is paused on {} until {until}: {}",
                    notice.machine, pause.cause
                ));
            }
        }
        lines.extend(
            lines
                .is_empty()
                .then(|| "No machine is running `fbatch work`.".to_owned()),
        );
        lines.sort();
        lines
            .iter()
            .map(|line| text::truncate(&text::one_line(line), 300))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Removes from the server what this copy of the project sent and no longer has a ticket for.
    fn sweep(&self) -> Result<()> {
        // A ticket is written before its slip, so the slips are listed first.
        let slips = self.server.tickets()?;
        let state = self.project.state_dir();
        let heads = remote_claim::list(&state)
            .into_iter()
            .filter_map(|name| remote_claim::read_header(&state, &name));
        let (wanted, origin): (HashSet<_>, _) = (
            heads.map(|head| head.id).collect(),
            remote_claim::origin(&self.project.root),
        );
        for id in slips
            .iter()
            .filter(|id| id.starts_with(&origin) && !wanted.contains(*id))
        {
            if let Some(slip) = self
                .server
                .amend(id, |slip| slip.end.replace(End::Closed).is_none())?
            {
                self.server.erase(id, &slip)?;
            }
        }
        Ok(())
    }
}

/// The machines and their pauses, as a runner last saw them.
pub fn status_text(state: &Path) -> Option<String> {
    fs::read_to_string(state.join(BOARD)).ok()
}

/// The machines that are at work now.
pub fn list_machines(cluster: &Cluster, root: &Path) -> Result<Vec<MachineInfo>> {
    Server::reach(cluster, root)?.notices()
}

/// Stops the chosen items' attempts that no runner is looking after, and waits a little for them.
pub fn stop_orphans(project: &Project, chosen: impl Fn(&Key) -> bool) -> Result<()> {
    let state = project.state_dir();
    let wanted = |name: &String| {
        remote_claim::read_header(&state, name).is_some_and(|head| chosen(&head.key))
    };
    let orphans: Vec<_> = remote_claim::list(&state)
        .into_iter()
        .filter(wanted)
        .filter_map(|name| RemoteClaim::adopt(&state, &name))
        .collect();
    let Some(cluster) = project
        .config
        .cluster
        .as_ref()
        .filter(|_| !orphans.is_empty())
    else {
        return Ok(());
    };
    let courier = Coordinator::open(Arc::new(project.clone()), cluster, Box::new(|| ()))?;
    if let Err(error) = courier.0.server.notices() {
        tracing::warn!("the other machines cannot be told: {error}");
        return Ok(());
    }
    orphans
        .into_iter()
        .try_for_each(|ticket| courier.escort(ticket, false))?;
    courier
        .jobs()
        .values()
        .for_each(|errand| errand.ask(&errand.stop));
    let began = Instant::now();
    let patience = PATIENCE.saturating_add(project.config.kill_grace.0.saturating_mul(2));
    while !courier.jobs().is_empty() && began.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
