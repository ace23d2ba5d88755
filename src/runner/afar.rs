//! The runner's side of the cluster. A ticket waits for each slot that the machines have, and no more, so the order
//! of the queue holds roughly. One that no machine has taken is recalled when it may no longer start, or can start here.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::dispatch::Seat;
use super::wake::{Waker, Wakeup};
use super::{POLL, Phase, Runner};
use crate::base::error::Result;
use crate::base::time;
use crate::cluster::coordinator::remote_claim::{self, ClaimHeader};
use crate::cluster::{Coordinator, MachineInfo};
use crate::ledger::claim;
use crate::model::assignment::Assignment;
use crate::model::config::Workspace;
use crate::model::history::{History, Job, Pause};
use crate::model::project::Project;
use crate::model::stored::{Event, Item, Key};
use crate::recipe::Task;
use crate::schedule::{Readiness, ScheduleContext, WaitReason};

/// The machines get this long to take a ticket before a free slot here does.
const FIRST_CALL: Duration = Duration::from_millis(500);
const AWAIT_MACHINE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Afar {
    courier: Option<Coordinator>,
    machines: Arc<Vec<MachineInfo>>,
    /// The workers that are paused on every machine that has them, each with the pause that ends first.
    pauses: BTreeMap<String, Pause>,
    /// How many more tickets may wait, for each worker that some machine can use now.
    room: HashMap<String, usize>,
    /// The names of every runner's tickets.
    tickets: HashSet<String>,
    /// Those that the ledger does not show as running.
    waiting: HashMap<String, ClaimHeader>,
    /// Slots that are kept for tickets on their way back.
    recalled: HashSet<String>,
    /// The project, and the same with every worker in a worktree.
    apart: Option<(Arc<Project>, Arc<Project>)>,
    /// The workers that were last said to have no machine.
    missed: HashSet<String>,
    adopted: Option<Instant>,
}

impl Afar {
    pub fn start(project: &Arc<Project>, wakes: Waker) -> Result<Self> {
        let Some(cluster) = &project.config.cluster else {
            claim::remove_unheld_remote_claims(&project.state_dir());
            return Ok(Self::default());
        };
        let courier = Coordinator::start(Arc::clone(project), cluster, move || {
            wakes.send(Wakeup::Changed)
        })?;
        Ok(Self {
            courier: Some(courier),
            ..Self::default()
        })
    }

    pub fn is_on(&self) -> bool {
        self.courier.is_some()
    }

    pub fn pauses(&self) -> &BTreeMap<String, Pause> {
        &self.pauses
    }

    pub fn has(&self, key: &Key, task: &str) -> bool {
        !self.tickets.is_empty() && self.tickets.contains(&claim::remote_claim_name(key, task))
    }

    pub fn waiting_for(&self, key: &Key) -> usize {
        self.waiting
            .values()
            .filter(|head| head.key == *key)
            .count()
    }

    pub fn promised_usd(&self) -> f64 {
        self.waiting.values().filter_map(|head| head.cap_usd).sum()
    }

    pub fn kept_slots(&self) -> usize {
        self.recalled.len()
    }

    pub fn slots(&self) -> usize {
        self.machines.iter().map(|machine| machine.slots).sum()
    }

    pub fn notice(&self, event: &Event) {
        if matches!(event, Event::Resumed { timed: true, .. }) {
            self.courier.iter().for_each(Coordinator::resume);
        }
    }
}

impl Runner {
    /// Takes stock of the tickets, takes over those of dead runners, and passes on what the ledger says of them.
    pub(super) fn tend_afar(&mut self, now: Timestamp) -> Result<()> {
        let afar = &mut self.afar;
        let state = self.project.state_dir();
        let Some(courier) = &afar.courier else {
            return Ok(());
        };
        let history = self.ledger.history();
        afar.machines = courier.machines();
        afar.pauses = pauses(&self.project, &afar.machines, now);
        afar.tickets = remote_claim::list(&state).into_iter().collect();
        let running: HashSet<_> = history
            .running()
            .map(|(job, task, _)| claim::remote_claim_name(&job.item.key, task))
            .collect();
        let waiting = afar.tickets.difference(&running);
        afar.waiting = waiting
            .filter_map(|name| Some((name.clone(), remote_claim::read_header(&state, name)?)))
            .collect();
        afar.room = room(&self.project, history, &afar.machines, &afar.waiting);
        let mut own = courier.jobs();
        let foreign: Vec<_> = afar
            .tickets
            .iter()
            .filter(|name| !own.contains_key(*name))
            .collect();
        if !foreign.is_empty() && afar.adopted.is_none_or(|at| at.elapsed() >= POLL / 2) {
            afar.adopted = Some(Instant::now());
            foreign.iter().try_for_each(|name| courier.adopt(name))?;
            own = courier.jobs();
        }
        // Nothing tells when another runner dies.
        let only = self.options.only.as_ref();
        let awaits = |head: &ClaimHeader| only.is_none_or(|only| only.contains(&head.key));
        let polls = afar
            .waiting
            .iter()
            .any(|(name, head)| !own.contains_key(name) && awaits(head));
        afar.recalled
            .retain(|name| afar.waiting.contains_key(name) && !courier.is_down());
        let queue = &*self.lookout.queue;
        let situation = ScheduleContext {
            remote_pauses: Some(&afar.pauses),
            ..ScheduleContext::new(&self.project, history, queue, now)
        };
        for (name, errand) in &own {
            let job = history
                .unfinished(&errand.key)
                .filter(|job| job.stopping.is_none());
            let Some(job) = job.filter(|_| self.phase != Phase::Stopping) else {
                errand.ask(&errand.stop);
                continue;
            };
            let Some(head) = afar.waiting.get(name) else {
                continue;
            };
            let may_start = match situation.readiness(&job.item) {
                Readiness::Ready { worker, .. } => worker == head.worker,
                Readiness::Waiting(WaitReason::BudgetReserved) => true,
                _ => false,
            };
            if !may_start
                || self.phase != Phase::Working
                || !queue.present.contains_key(&errand.key)
            {
                errand.ask(&errand.recall);
            }
        }
        self.set_alarm(polls.then(|| time::saturating_add(now, POLL)));
        Ok(())
    }

    /// Whether a ticket of this runner's is still out. One that is leaving does not wait for an absent server.
    pub(super) fn awaits_afar(&self) -> bool {
        let Some(courier) = self
            .afar
            .courier
            .as_ref()
            .filter(|one| self.phase == Phase::Working || !one.is_down())
        else {
            return false;
        };
        let wanted = |errand: &crate::cluster::JobHandle| {
            self.wants(&errand.key) || errand.stop.load(SeqCst)
        };
        courier.jobs().values().any(|errand| wanted(errand))
    }

    /// Recalls a ticket of the item for the slot that is free here. True if it does.
    pub(super) fn recall(&mut self, item: &Item, now: Timestamp) -> bool {
        let afar = &self.afar;
        let Some(courier) = afar
            .courier
            .as_ref()
            .filter(|one| afar.waiting_for(&item.key) > 0 && !one.is_down())
        else {
            return false;
        };
        let situation = ScheduleContext::new(
            &self.project,
            self.ledger.history(),
            &self.lookout.queue,
            now,
        );
        let Readiness::Ready { tasks, .. } = situation.readiness(item) else {
            return false;
        };
        let mut own = courier.jobs();
        let names = tasks
            .iter()
            .map(|task| claim::remote_claim_name(&item.key, &task.id));
        let mut names =
            names.filter(|name| afar.waiting.contains_key(name) && !afar.recalled.contains(name));
        let Some((name, errand)) = names.find_map(|name| own.remove_entry(&name)) else {
            return false;
        };
        if errand.submitted_at.elapsed() < FIRST_CALL {
            self.set_alarm(Some(time::saturating_add(now, FIRST_CALL)));
            return false;
        }
        errand.ask(&errand.recall);
        self.afar.recalled.insert(name)
    }

    /// Whether any worker's window has room, or else the queue must still be seen to know what to wait for.
    pub(super) fn looks_afar(&self) -> bool {
        let depends = self.project.config.concurrency == 0 && self.afar.waiting.is_empty();
        self.afar.is_on() && (depends || self.afar.room.values().any(|room| *room > 0))
    }

    /// Whether a ticket may be written for the item now.
    pub(super) fn admits_afar(&mut self, item: &Item, worker: &str, now: Timestamp) -> bool {
        let config = &self.project.config;
        if self.afar.room.get(worker).is_some_and(|room| *room > 0) {
            self.afar.missed.remove(worker);
            let can_stay =
                config.concurrency > 0 && self.ledger.history().pause_of(worker, now).is_none();
            return !(can_stay
                && self
                    .ledger
                    .history()
                    .unfinished(&item.key)
                    .is_some_and(|job| self.is_rooted(job, worker)));
        }
        if config.concurrency == 0 {
            let has_machine = self.afar.room.contains_key(worker);
            let is_up = self
                .afar
                .courier
                .as_ref()
                .is_some_and(Coordinator::can_submit);
            if !has_machine && is_up && self.afar.missed.insert(worker.to_owned()) {
                tracing::warn!(
                    "waiting for a machine with the worker {worker}; start `fbatch work` in a clone"
                );
            }
            self.set_alarm(Some(time::saturating_add(now, AWAIT_MACHINE)));
        }
        false
    }

    /// Whether the job leans on what no other machine has: edits made in place, or the environment for notebooks.
    fn is_rooted(&self, job: &Job, worker: &str) -> bool {
        let in_place = self
            .project
            .config
            .workers
            .get(worker)
            .is_some_and(|one| one.workspace() == Workspace::InPlace);
        let first = job
            .attempts()
            .filter(|attempt| !attempt.start.builtin_step)
            .min_by_key(|attempt| attempt.started);
        let begins = || {
            self.pool.errands().any(|errand| errand.key == job.item.key)
                && self.afar.waiting_for(&job.item.key) == 0
        };
        let began_here = first.map_or_else(begins, |first| {
            first.start.remote.is_none() && first.start.worktree.is_none()
        });
        (in_place && began_here && self.repo.is_some())
            || job
                .setup
                .as_ref()
                .is_some_and(|place| place.plan.analysis.is_some())
    }

    /// The project as the job's next attempt must see it. Work that has gone to a branch goes on there.
    pub(super) fn project_for(&mut self, item: &Item, seat: Seat) -> Arc<Project> {
        let history = self.ledger.history();
        let project = &self.project;
        let went = |job: &Job| {
            job.attempts()
                .any(|one| one.start.remote.is_some() && one.start.worktree.is_some())
        };
        let waits = |job: &Job| went(job) && !job.undecided_branches().is_empty();
        let situation =
            ScheduleContext::new(project, history, &self.lookout.queue, Timestamp::now());
        let goes_on = || {
            history.unfinished(&item.key).is_some_and(went) || self.afar.waiting_for(&item.key) > 0
        };
        let follows = || situation.dependencies(item).into_iter().any(waits);
        if !self.afar.is_on() || !(seat == Seat::Afar || goes_on() || follows()) {
            return Arc::clone(project);
        }
        self.afar
            .apart
            .take_if(|(source, _)| !Arc::ptr_eq(source, project));
        let (_, apart) = self.afar.apart.get_or_insert_with(|| {
            let mut apart = Project::clone(project);
            apart
                .config
                .workers
                .values_mut()
                .for_each(|worker| worker.workspace = Some(Workspace::Worktree));
            (Arc::clone(project), Arc::new(apart))
        });
        Arc::clone(apart)
    }

    /// Writes the ticket. False if the ledger or another runner has overtaken the assignment.
    pub(super) fn send_afar(&mut self, task: &Task, assignment: Assignment) -> Result<bool> {
        let afar = &mut self.afar;
        let name = claim::remote_claim_name(&assignment.key, &assignment.task);
        let Some(courier) = &afar.courier else {
            return Ok(false);
        };
        let mut sent = None;
        self.ledger.transact(|history| {
            if let Some(job) = history
                .unfinished(&assignment.key)
                .filter(|_| history.position == assignment.ledger_position)
            {
                sent = courier.submit(job, task, assignment)?;
            }
            Ok(Vec::new())
        })?;
        let Some(head) = sent else { return Ok(false) };
        afar.room
            .entry(head.worker.clone())
            .and_modify(|room| *room = room.saturating_sub(1));
        afar.tickets.insert(name.clone());
        afar.waiting.insert(name, head);
        Ok(true)
    }
}

fn room(
    project: &Project,
    history: &History,
    machines: &[MachineInfo],
    waiting: &HashMap<String, ClaimHeader>,
) -> HashMap<String, usize> {
    let room = project.config.workers.iter().filter_map(|(name, worker)| {
        let slots = machines
            .iter()
            .filter(|one| one.offers(name, worker.kind) == Some(None))
            .map(|one| one.slots);
        let mut taken = waiting.values().filter(|head| head.worker == *name).count();
        // A machine takes its next job before the last one's bill is known, and only a cap would make that safe.
        if worker.budget_tokens.is_some()
            || history
                .workers
                .get(name)
                .is_some_and(|state| state.has_charged)
        {
            let starts = history.running().map(|(_, _, attempt)| &attempt.start);
            taken += starts
                .filter(|start| {
                    start.worker == *name && start.remote.is_some() && start.reserved_usd.is_none()
                })
                .count();
        }
        Some((
            name.clone(),
            slots.reduce(usize::saturating_add)?.saturating_sub(taken),
        ))
    });
    room.collect()
}

fn pauses(project: &Project, machines: &[MachineInfo], now: Timestamp) -> BTreeMap<String, Pause> {
    let end = |pause: &&Pause| pause.until.unwrap_or(Timestamp::MAX);
    let paused = project.config.workers.iter().filter_map(|(name, worker)| {
        let pauses: Option<Vec<_>> = machines
            .iter()
            .filter_map(|one| one.offers(name, worker.kind))
            .collect();
        let first = pauses?
            .into_iter()
            .min_by_key(end)
            .filter(|pause| now < end(pause))?;
        Some((name.clone(), first.clone()))
    });
    paused.collect()
}
