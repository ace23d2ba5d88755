//! The interface between a runner and the places where its attempts run.
//!
//! [`LocalPool`] runs attempts on this machine, and `cluster::executor` on others.

mod local_pool;

use std::io;

pub use self::local_pool::{LocalPool, ReplyListener};
use crate::base::error::{Error, Result};
use crate::ledger::Ledger;
use crate::model::assignment::Assignment;
use crate::model::stored::{Event, Key};
use crate::recipe::Task;
use crate::schedule::slots::Slots;
use crate::schedule::{Phase, ScheduleContext, Scope};

/// Runs attempts for a runner.
///
/// No method waits for an attempt. The attempt's start and end reach the runner through the ledger.
pub trait Executor {
    /// Adds this executor's capacity and work to `slots`, for the scheduler.
    fn describe(&self, slots: &mut Slots);

    /// Hands over an attempt at `task`.
    fn submit(
        &mut self,
        ledger: &mut Ledger,
        task: &Task,
        assignment: Assignment,
    ) -> Result<(), SubmitError>;

    /// Stops every attempt, also one that is only about to start.
    fn stop_all(&mut self);

    /// Whether it has work that a runner must wait for before it exits.
    fn is_busy(&self, scope: &Scope, phase: Phase) -> bool;

    /// Takes back a submitted task, unless it has started.
    ///
    /// An executor that starts every task at once has nothing to take back.
    fn recall(&mut self, _key: &Key, _task: &str) {}

    /// Catches up with what has happened outside this process. It is called before each dispatch.
    fn refresh(&mut self, _context: ScheduleContext, _phase: Phase) -> Result<()> {
        Ok(())
    }

    /// Reacts to a new event in the ledger.
    fn on_event(&mut self, _event: &Event) {}
}

/// Why an executor did not take an attempt.
#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// The ledger has changed since the assignment was made, or another runner has the task.
    #[cfg_attr(
        not(feature = "cluster"),
        expect(dead_code, reason = "a supervisor replies with this")
    )]
    #[error("the assignment is stale")]
    Stale,
    #[error("cannot start a supervisor: {0}")]
    Spawn(io::Error),
    #[error(transparent)]
    Other(#[from] Error),
}
