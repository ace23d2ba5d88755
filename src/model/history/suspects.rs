//! Finds out whether an outage is the worker's, or is caused by the task that met it.
//!
//! The evidence is a comparison: the worker fails on this task and works on others. Without another
//! task's success, no task is ever blamed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pause;
use crate::base::time;
use crate::model::similarity;
use crate::model::stored::{Key, Outage, PausedUntil, TaskId};

/// After this many outages that a success of another task followed, a task runs alone, since it may
/// only have collided with others. One more outage then fails it.
const MAX_SINGLED_OUT: u32 = 2;
/// With one such outage, and no other task left to try, it fails after this many more in a row.
const MAX_LONE_TRIES: u32 = 5;
/// A task that cannot be blamed is held after this many tries that were paid for.
const MAX_PAID_TRIES: u32 = 5;
/// The same for tries that report no cost, and may have had one. They take two days.
const MAX_TRIES: u32 = 100;
/// A success that began this little before an outage shows that the worker was up at the time.
const SIMULTANEOUS: Duration = Duration::from_secs(5);
/// A reset that is further off is that of a usage limit, which any task can run into.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(5 * 60);

/// The unfinished tasks that have met an outage of one worker on one machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suspects {
    tasks: Vec<Suspect>,
    /// When the newest successful attempt started and ended.
    last_success: Option<(Timestamp, Timestamp)>,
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
    cause: String,
    last_outage: Timestamp,
    /// How often another task has succeeded after this one's outage.
    singled_out: u32,
    /// Another task succeeded at the very time of its outage.
    failed_beside_success: bool,
    tries: Tries,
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
}

impl Suspect {
    /// Whether nothing else of its worker may run beside it.
    pub fn runs_alone(&self) -> bool {
        self.singled_out >= MAX_SINGLED_OUT
    }

    /// Whether the worker has yet to work since this task's outage.
    pub fn awaits_comparison(&self) -> bool {
        self.tries.all > 0
    }

    fn is(&self, trial: Trial) -> bool {
        self.key == *trial.key && self.task == *trial.task
    }
}

impl Suspects {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Suspect> {
        self.tasks.iter()
    }

    /// Records an outage. Returns whether the task is to blame for it.
    pub(super) fn record_outage(&mut self, trial: Trial, outage: &Outage) -> bool {
        let is_shared = self
            .iter()
            .any(|other| !other.is(trial) && other.awaits_comparison());
        let is_lone = trial.ran_alone && !is_shared;
        let is_beside_success = self.last_success.is_some_and(|(started, ended)| {
            ended > trial.started && time::between(started, trial.ended) <= SIMULTANEOUS
        });

        let suspect = self.record_try(trial, &outage.cause);
        suspect.failed_beside_success |= is_beside_success;
        suspect.tries.lone += u32::from(is_lone);

        let is_usage_limit = matches!(
            outage.until,
            PausedUntil::Time(until) if time::between(trial.ended, until) > MAX_RETRY_AFTER
        );
        let needs_user = outage.until == PausedUntil::UserResumes;
        if !needs_user && !trial.was_paid {
            suspect.tries.unpriced += 1;
        }
        hold_if_costly(suspect, trial.ended);

        // A long task may use up one limit after another, and make progress each time.
        let is_innocent = (is_usage_limit && trial.was_paid) || (needs_user && !outage.probed);
        let failed_right_after_success = suspect.runs_alone() && suspect.tries.all == 1;
        let keeps_failing = (suspect.singled_out > 0 || suspect.failed_beside_success)
            && suspect.tries.lone >= MAX_LONE_TRIES
            && !is_usage_limit
            && !needs_user;
        is_lone && !is_innocent && (failed_right_after_success || keeps_failing)
    }

    /// Records a failure that was put down to the worker.
    pub(super) fn record_excused(&mut self, trial: Trial, cause: &str) {
        let suspect = self.record_try(trial, cause);
        suspect.tries.unpriced += u32::from(!trial.was_paid);
        hold_if_costly(suspect, trial.ended);
    }

    /// Has other tasks tried before this one, whose failure has turned out to be the worker's.
    pub(super) fn send_to_back(&mut self, key: &Key, task: &TaskId, position: u64, now: Timestamp) {
        self.entry(key, task, now).last_tried = position;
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
                singled_out: 0,
                failed_beside_success: false,
                tries: Tries::default(),
            });
        }
        &mut self.tasks[index]
    }

    fn record_try(&mut self, trial: Trial, cause: &str) -> &mut Suspect {
        let suspect = self.entry(trial.key, trial.task, trial.ended);
        if !similarity::are_alike(&suspect.cause, cause) {
            suspect.singled_out = 0;
            suspect.failed_beside_success = false;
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
        self.forget_task(trial);

        for suspect in &mut self.tasks {
            // An older attempt may have had its last answer before the outage began.
            let is_evidence = time::between(trial.started, suspect.last_outage) <= SIMULTANEOUS;
            if is_evidence && suspect.awaits_comparison() {
                suspect.singled_out += 1;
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
