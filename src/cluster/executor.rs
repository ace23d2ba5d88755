//! The [`Executor`] that runs attempts on the cluster's machines.
//!
//! It reads the remote claims and the list of machines into the scheduler's [`RemoteSlots`], and
//! passes the scheduler's decisions on to the [`Coordinator`].

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::coordinator::remote_claim::{self, ClaimHeader};
use super::{Coordinator, JobHandle, MachineInfo};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::executor::{Executor, SubmitError};
use crate::ledger::{Ledger, claim};
use crate::model::assignment::Assignment;
use crate::model::config::{Cluster, Config};
use crate::model::project::Project;
use crate::model::stored::{Event, Key};
use crate::recipe::Task;
use crate::schedule::remote::{Machine, RecallState, RemoteSlots, SubmittedAction, WaitingTask};
use crate::schedule::slots::{InFlight, Slots};
use crate::schedule::{Phase, ScheduleContext, Scope};

/// The shortest time between two tries to take over the claims of other runners.
const ADOPT_INTERVAL: Duration = Duration::from_millis(500);

/// The remote jobs that this runner follows, by the name of their claim.
type OwnJobs = HashMap<String, Arc<JobHandle>>;

/// Submits attempts to the cluster, and follows those whose runner has died.
pub struct ClusterExecutor {
    coordinator: Coordinator,
    clock: Arc<dyn Clock>,
    state_dir: PathBuf,
    /// As of the last refresh, with what has been submitted and recalled since.
    slots: RemoteSlots,
    /// The names of the claims that are being recalled for a local slot.
    recalled: HashSet<String>,
    last_adoption: Option<Instant>,
    stop_timeout: Duration,
    /// When every attempt was asked to stop.
    stopped_at: Option<Instant>,
}

impl ClusterExecutor {
    /// Connects to `cluster`. `wake` is called whenever something there has changed.
    pub fn start(
        project: &Arc<Project>,
        cluster: &Cluster,
        clock: Arc<dyn Clock>,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self {
            coordinator: Coordinator::start(Arc::clone(project), cluster, wake)?,
            clock,
            state_dir: project.state_dir(),
            slots: RemoteSlots::default(),
            recalled: HashSet::new(),
            last_adoption: None,
            stop_timeout: super::coordinator::stop_timeout(project),
            stopped_at: None,
        })
    }

    /// Takes over those of `claims` whose runner has died.
    fn adopt_orphans(&mut self, claims: &[String]) -> Result<()> {
        let now = self.clock.instant();
        if self
            .last_adoption
            .is_some_and(|last| now < last + ADOPT_INTERVAL)
        {
            return Ok(());
        }

        let own = self.coordinator.jobs();
        for name in claims.iter().filter(|name| !own.contains_key(*name)) {
            self.last_adoption = Some(now);
            self.coordinator.adopt(name)?;
        }
        Ok(())
    }

    fn recall_state(&self, name: &str, own: &OwnJobs) -> RecallState {
        match own.get(name) {
            _ if self.recalled.contains(name) => RecallState::Requested,
            None => RecallState::NotOwned,
            Some(_) if self.coordinator.is_down() => RecallState::Unreachable,
            Some(job) => RecallState::Possible {
                waited: self
                    .clock
                    .instant()
                    .saturating_duration_since(job.submitted_at),
            },
        }
    }

    /// The machines, or `None` while no work can be sent to them.
    fn machines(&self, config: &Config) -> Option<Vec<Machine>> {
        if !self.coordinator.can_submit() {
            return None;
        }
        let machines = self.coordinator.machines();
        Some(
            machines
                .iter()
                .map(|info| describe_machine(info, config))
                .collect(),
        )
    }
}

impl Executor for ClusterExecutor {
    fn refresh(&mut self, context: ScheduleContext, phase: Phase) -> Result<()> {
        let claims = remote_claim::names(&self.state_dir)?;
        self.adopt_orphans(&claims)?;
        let own = self.coordinator.jobs();
        if self.coordinator.is_down() {
            self.recalled.clear();
        }

        let mut running: HashMap<_, _> = context
            .history
            .running()
            .map(|(job, task, _)| {
                (
                    claim::remote_claim_name(&job.item.key, task),
                    (&job.item.key, task),
                )
            })
            .collect();
        let mut started = Vec::new();
        let mut waiting = HashMap::new();
        for name in claims {
            if let Some((key, task)) = running.remove(&name) {
                started.push((key.clone(), task.clone()));
            } else if let Some(header) = remote_claim::read_header(&self.state_dir, &name) {
                let task = waiting_task(header, self.recall_state(&name, &own));
                waiting.insert(name, task);
            }
        }
        self.recalled.retain(|name| waiting.contains_key(name));

        let machines = self.machines(&context.project.config);
        self.slots = RemoteSlots::new(
            context,
            machines.as_deref(),
            waiting.values().cloned().collect(),
            started,
        );

        for (name, job) in &own {
            match self
                .slots
                .review(context, phase, &job.key, waiting.get(name))
            {
                SubmittedAction::Keep => {}
                SubmittedAction::Recall => job.recall(),
                SubmittedAction::Stop => job.stop(),
            }
        }
        Ok(())
    }

    fn describe(&self, slots: &mut Slots) {
        slots.remote = Some(self.slots.clone());
    }

    fn submit(
        &mut self,
        ledger: &mut Ledger,
        task: &Task,
        assignment: Assignment,
    ) -> Result<(), SubmitError> {
        // Supervisors look for remote claims under this lock, so none can start the task meanwhile.
        let ledger = ledger.lock()?;
        let history = ledger.history();
        if history.position != assignment.ledger_position {
            return Err(SubmitError::Stale);
        }
        let job = history
            .unfinished(&assignment.key)
            .ok_or(SubmitError::Stale)?;
        let header = self
            .coordinator
            .try_submit(&ledger, job, task, assignment)?
            .ok_or(SubmitError::Stale)?;

        let recall = RecallState::Possible {
            waited: Duration::ZERO,
        };
        self.slots.add_waiting(waiting_task(header, recall));
        Ok(())
    }

    fn recall(&mut self, key: &Key, task: &str) {
        let name = claim::remote_claim_name(key, task);
        if let Some(job) = self.coordinator.jobs().get(&name) {
            job.recall();
        }
        self.recalled.insert(name);
        self.slots.mark_recalled(key, task);
    }

    fn stop_all(&mut self) {
        self.stopped_at = Some(self.clock.instant());
        for job in self.coordinator.jobs().values() {
            job.stop();
        }
    }

    fn is_busy(&self, scope: &Scope, phase: Phase) -> bool {
        // A runner that is exiting does not wait for a server that is down.
        if phase != Phase::Working && self.coordinator.is_down() {
            return false;
        }

        // Nor for a machine that cannot send its result. The next runner adopts that claim.
        let now = self.clock.instant();
        if self
            .stopped_at
            .is_some_and(|at| now.saturating_duration_since(at) > self.stop_timeout)
        {
            return false;
        }

        let own = self.coordinator.jobs();
        own.values()
            .any(|job| scope.contains(&job.key) || job.is_stopping())
    }

    fn on_event(&mut self, event: &Event) {
        if matches!(event, Event::Resumed { timed: true, .. }) {
            self.coordinator.resume();
        }
    }
}

fn waiting_task(header: ClaimHeader, recall: RecallState) -> WaitingTask {
    WaitingTask {
        in_flight: InFlight {
            key: header.key,
            task: header.task,
            cap_usd: header.cap_usd,
        },
        worker: header.worker,
        recall,
    }
}

fn describe_machine(info: &MachineInfo, config: &Config) -> Machine {
    let workers = config.workers.iter().filter_map(|(name, worker)| {
        let offered = info.worker(name, worker.kind)?;
        Some((name.clone(), offered.pause.clone()))
    });
    Machine {
        slots: info.slots,
        workers: workers.collect(),
    }
}
