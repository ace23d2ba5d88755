//! Finds out whether an outage is the worker's, or is caused by the task that met it.
//!
//! The evidence is a comparison: the worker fails on this task and works on others. Without another
//! task's success, no task is ever blamed. A success a moment *before* the outage proves little,
//! since it may have used up a quota. So the suspect is made the first call after a pause, and if it
//! fails, another task is called at once as a control.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pause;
use crate::base::time;
use crate::model::similarity;
use crate::model::stored::{Key, Outage, PausedUntil, TaskId};

/// After this many outages that a success of another task followed, a task runs alone, since it may
/// only have collided with others, and is compared with controls.
const MAX_SINGLED_OUT: u32 = 2;
/// Once this many controls have succeeded, its next outage fails it.
const CONTROLS_NEEDED: u32 = 2;
/// With no other task left to try, it fails after this many outages in a row.
const MAX_LONE_TRIES: u32 = 5;
/// The same for outages that name no end and cost nothing. Their back-offs take an hour and a half.
const MAX_LONE_BACK_OFFS: u32 = 8;
/// Those numbers are multiplied by this if another task has got over the same outage.
const UNRELIABLE_FACTOR: u32 = 3;
/// For how long that counts.
const UNRELIABLE_FOR: Duration = Duration::from_secs(24 * 3600);
/// A task that cannot be blamed is held after this many tries that were paid for.
const MAX_PAID_TRIES: u32 = 5;
/// The same for tries that report no cost, and may have had one. They take two days.
const MAX_TRIES: u32 = 100;
/// A success that began this close to an outage shows that the worker was up at the time.
const SIMULTANEOUS: Duration = Duration::from_secs(5);
/// A reset that is further off is that of a usage limit, which any task can run into.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(5 * 60);

/// The unfinished tasks that have met an outage of one worker on one machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suspects {
    tasks: Vec<Suspect>,
    /// When the newest successful attempt started and ended.
    last_success: Option<(Timestamp, Timestamp)>,
    /// When a task last succeeded after an outage of its own, and that outage's cause.
    last_recovery: Option<(Timestamp, String)>,
}

/// A task that has met an outage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub key: Key,
    pub task: TaskId,
    /// The ledger's position at its newest outage.
    pub last_tried: u64,
    /// Set once further tries would only add to the bill.
    pub hold: Option<Pause>,
    pub stage: Stage,
    cause: String,
    last_outage: Timestamp,
    evidence: Evidence,
    tries: Tries,
}

/// How far a task's comparison with a control has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// None is under way.
    #[default]
    Idle,
    /// It is to be the first call after the pause.
    GoesFirst,
    /// It has failed as that. The worker is not paused, so that another task is called at once.
    AwaitsControl,
    /// No comparison can tell, so it lets all other work go first.
    GoesLast,
}

/// What is known about a task's outages with one cause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Evidence {
    /// How often another task has succeeded after this one's outage.
    singled_out: u32,
    /// How many of those successes were controls.
    controls: u32,
    /// Another task succeeded at the very time of its outage.
    failed_beside_success: bool,
    /// Another task has met the same outage, and then succeeded.
    is_worker_unreliable: bool,
}

/// What follows from an outage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Consequence {
    PauseWorker,
    CallControl,
    FailTask,
}

/// A task's outages since the worker last worked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Tries {
    all: u32,
    paid: u32,
    /// Those that no other task shared.
    lone: u32,
    /// Those that were neither paid for nor known to be free.
    unpriced: u32,
}

/// An attempt that has just ended.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub key: &'a Key,
    pub task: &'a TaskId,
    pub position: u64,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub was_paid: bool,
    /// No other attempt of the worker is running on its machine.
    pub ran_alone: bool,
    /// It was the one attempt that its worker gets after an outage.
    pub was_probe: bool,
    pub is_remote: bool,
}

impl Suspect {
    /// Whether nothing else of its worker may run beside it.
    pub fn runs_alone(&self) -> bool {
        self.evidence.singled_out >= MAX_SINGLED_OUT
    }

    /// Whether the worker has yet to work since this task's outage.
    pub fn awaits_comparison(&self) -> bool {
        self.tries.all > 0
    }

    fn is(&self, trial: Trial) -> bool {
        self.key == *trial.key && self.task == *trial.task
    }

    /// Whether its outages so far, of which `outage` is the newest, are enough to fail it.
    fn is_to_blame(&self, trial: Trial, outage: &Outage) -> bool {
        let evidence = &self.evidence;
        let factor = if evidence.is_worker_unreliable {
            UNRELIABLE_FACTOR
        } else {
            1
        };
        let max_lone_tries = match outage.until {
            PausedUntil::Unknown if !trial.was_paid => MAX_LONE_BACK_OFFS,
            _ => MAX_LONE_TRIES,
        };

        let keeps_failing = (evidence.singled_out > 0 || evidence.failed_beside_success)
            && self.tries.lone >= max_lone_tries * factor
            && !has_distant_end(trial, outage)
            && outage.until != PausedUntil::UserResumes;
        keeps_failing || evidence.controls >= CONTROLS_NEEDED * factor
    }
}

impl Suspects {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Suspect> {
        self.tasks.iter()
    }

    /// Records an outage, and decides what follows from it.
    pub(super) fn record_outage(&mut self, trial: Trial, outage: &Outage) -> Consequence {
        let was_control = self.record_failed_control();
        let is_shared = self
            .iter()
            .any(|other| !other.is(trial) && other.awaits_comparison() && !other.runs_alone());
        let is_beside_success = self.last_success.is_some_and(|(started, ended)| {
            ended > trial.started && time::between(started, trial.ended) <= SIMULTANEOUS
        });
        let is_unreliable = self.last_recovery.as_ref().is_some_and(|(at, cause)| {
            time::between(*at, trial.ended) < UNRELIABLE_FOR
                && similarity::are_alike(cause, &outage.cause)
        });

        let suspect = self.record_try(trial, &outage.cause);
        suspect.evidence.failed_beside_success |= is_beside_success;
        suspect.evidence.is_worker_unreliable |= is_unreliable;
        suspect.tries.lone += u32::from(trial.ran_alone && !is_shared);
        if outage.until != PausedUntil::UserResumes && !trial.was_paid {
            suspect.tries.unpriced += 1;
        }
        hold_if_costly(suspect, trial.ended);

        let is_innocent = is_never_a_tasks_fault(trial, outage);
        if trial.ran_alone && !is_innocent && suspect.is_to_blame(trial, outage) {
            return Consequence::FailTask;
        }

        // Another machine keeps its own pauses, so no control can be called there.
        suspect.stage = match suspect.stage {
            _ if !suspect.runs_alone() => Stage::Idle,
            _ if is_innocent || trial.is_remote => Stage::GoesLast,
            Stage::GoesLast => Stage::GoesLast,
            Stage::GoesFirst if trial.was_probe && trial.ran_alone && !was_control => {
                Stage::AwaitsControl
            }
            _ => Stage::GoesFirst,
        };
        match suspect.stage {
            Stage::AwaitsControl => Consequence::CallControl,
            _ => Consequence::PauseWorker,
        }
    }

    /// Ends the comparison that awaited a control, and returns whether there was one. If no other
    /// task was ready, the suspect itself has been called again.
    fn record_failed_control(&mut self) -> bool {
        let awaiting = self
            .tasks
            .iter_mut()
            .find(|suspect| suspect.stage == Stage::AwaitsControl);
        let Some(suspect) = awaiting else {
            return false;
        };
        suspect.stage = Stage::GoesLast;
        true
    }

    /// Records a failure that was put down to the worker.
    pub(super) fn record_excused(&mut self, trial: Trial, cause: &str) {
        let suspect = self.record_try(trial, cause);
        suspect.tries.unpriced += u32::from(!trial.was_paid);
        hold_if_costly(suspect, trial.ended);
    }

    /// Has other tasks tried before this one, whose failure has turned out to be the worker's.
    pub(super) fn send_to_back(&mut self, key: &Key, task: &TaskId, position: u64, now: Timestamp) {
        let suspect = self.entry(key, task, now);
        suspect.last_tried = position;
        suspect.stage = Stage::Idle;
    }

    fn entry(&mut self, key: &Key, task: &TaskId, now: Timestamp) -> &mut Suspect {
        let known = self
            .iter()
            .position(|suspect| suspect.key == *key && suspect.task == *task);
        let index = known.unwrap_or(self.tasks.len());
        if known.is_none() {
            self.tasks.push(Suspect {
                key: key.clone(),
                task: task.clone(),
                last_tried: 0,
                hold: None,
                cause: String::new(),
                last_outage: now,
                stage: Stage::Idle,
                evidence: Evidence::default(),
                tries: Tries::default(),
            });
        }
        &mut self.tasks[index]
    }

    fn record_try(&mut self, trial: Trial, cause: &str) -> &mut Suspect {
        let suspect = self.entry(trial.key, trial.task, trial.ended);
        if !similarity::are_alike(&suspect.cause, cause) {
            suspect.stage = Stage::Idle;
            suspect.evidence = Evidence::default();
            suspect.tries.lone = 0;
        }
        cause.clone_into(&mut suspect.cause);
        suspect.last_tried = trial.position;
        suspect.last_outage = trial.ended;
        suspect.tries.all += 1;
        suspect.tries.paid += u32::from(trial.was_paid);
        suspect
    }

    /// Records a success, which speaks against the tasks that met an outage before it.
    pub(super) fn record_success(&mut self, trial: Trial) {
        self.last_success = Some((trial.started, trial.ended));
        let recovered = self.tasks.iter().find(|suspect| suspect.is(trial));
        if let Some(suspect) = recovered {
            self.last_recovery = Some((trial.ended, suspect.cause.clone()));
        }
        self.forget_task(trial);

        for suspect in &mut self.tasks {
            if suspect.stage == Stage::AwaitsControl {
                let is_prompt = time::between(suspect.last_outage, trial.started) <= SIMULTANEOUS;
                suspect.evidence.controls += u32::from(is_prompt);
                suspect.stage = Stage::Idle;
            }

            // An older attempt may have had its last answer before the outage began.
            let is_evidence = time::between(trial.started, suspect.last_outage) <= SIMULTANEOUS;
            if is_evidence && suspect.awaits_comparison() {
                suspect.evidence.singled_out += 1;
                suspect.tries = Tries::default();
                suspect.hold = None;
            }
        }
    }

    pub(super) fn forget_task(&mut self, trial: Trial) {
        self.tasks.retain(|suspect| !suspect.is(trial));
    }

    pub(super) fn forget_item(&mut self, key: &Key) {
        self.tasks.retain(|suspect| suspect.key != *key);
    }

    /// Gives each task that is held its tries again.
    pub(super) fn release(&mut self) {
        for suspect in &mut self.tasks {
            if suspect.hold.take().is_some() {
                suspect.tries.paid = 0;
                suspect.tries.unpriced = 0;
            }
        }
    }
}

fn is_never_a_tasks_fault(trial: Trial, outage: &Outage) -> bool {
    // A long task may use up one limit after another, and make progress each time.
    let has_used_up_limit = has_distant_end(trial, outage) && trial.was_paid;
    let is_forbidden = outage.until == PausedUntil::UserResumes && !outage.probed;
    outage.is_limit || has_used_up_limit || is_forbidden
}

fn has_distant_end(trial: Trial, outage: &Outage) -> bool {
    matches!(
        outage.until,
        PausedUntil::Time(until) if time::between(trial.ended, until) > MAX_RETRY_AFTER
    )
}

fn hold_if_costly(suspect: &mut Suspect, now: Timestamp) {
    let tries = &suspect.tries;
    if tries.paid >= MAX_PAID_TRIES || tries.unpriced >= MAX_TRIES {
        suspect.hold = Some(Pause {
            since: now,
            cause: format!(
                "one item was tried {} times in vain, and more tries may cost money: {}",
                tries.all, suspect.cause
            ),
            until: None,
            probed: false,
        });
    }
}
