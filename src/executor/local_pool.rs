//! The supervisor processes that run a runner's attempts on this machine.
//!
//! A supervisor that has finished takes the next assignment, which saves starting a process.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use super::{Executor, SubmitError};
use crate::base::error::LogErr;
use crate::ledger::Ledger;
use crate::model::assignment::Assignment;
use crate::model::config::Cluster;
use crate::model::project::Project;
use crate::process::{self, ProcessSpec, Stdin};
use crate::recipe::Task;
use crate::schedule::slots::{InFlight, Slots};
use crate::schedule::{Phase, Scope};
use crate::sys::process::send_signal;
use crate::sys::signal::Signal;
use crate::worker::supervisor;

/// A supervisor that has been idle for this long is told to exit.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts reading the replies of a new supervisor, given its process id and its output.
pub type ReplyListener = Box<dyn Fn(u32, ChildStdout) -> io::Result<()>>;

/// The executor for this machine.
///
/// Its owner reads the supervisors' replies, and calls [`Self::release`] and [`Self::reap`].
pub struct LocalPool {
    root: PathBuf,
    /// Environment variables that no worker may inherit.
    secret_variables: Vec<String>,
    listen: ReplyListener,
    /// By process id. A child keeps its id until it is waited for, so a signal cannot go astray.
    supervisors: HashMap<u32, SupervisorHandle>,
}

struct SupervisorHandle {
    /// Closing its standard input tells it to exit once it has no work.
    child: Child,
    state: SupervisorState,
}

enum SupervisorState {
    Busy {
        task: InFlight,
        /// The position of the ledger from which the assignment was made.
        ledger_position: u64,
    },
    Idle {
        since: Instant,
    },
}

impl SupervisorHandle {
    fn task(&self) -> Option<&InFlight> {
        match &self.state {
            SupervisorState::Busy { task, .. } => Some(task),
            SupervisorState::Idle { .. } => None,
        }
    }

    fn ledger_position(&self) -> Option<u64> {
        match self.state {
            SupervisorState::Busy {
                ledger_position, ..
            } => Some(ledger_position),
            SupervisorState::Idle { .. } => None,
        }
    }

    /// Since when it has been ready for an assignment, if it is.
    fn available_since(&self) -> Option<Instant> {
        match self.state {
            SupervisorState::Idle { since } if self.child.stdin.is_some() => Some(since),
            _ => None,
        }
    }

    fn close_input(&mut self) {
        self.child.stdin = None;
    }
}

impl LocalPool {
    pub fn new(project: &Project, listen: ReplyListener) -> Self {
        let cluster = project.config.cluster.iter();
        Self {
            root: project.root.clone(),
            secret_variables: cluster
                .flat_map(Cluster::secret_variables)
                .cloned()
                .collect(),
            listen,
            supervisors: HashMap::new(),
        }
    }

    /// Whether the process `pid` is one of these supervisors.
    pub fn contains(&self, pid: u32) -> bool {
        self.supervisors.contains_key(&pid)
    }

    /// Whether any supervisor has an assignment.
    pub fn has_work(&self) -> bool {
        self.supervisors
            .values()
            .any(|supervisor| supervisor.task().is_some())
    }

    /// Marks a supervisor that has replied as idle.
    ///
    /// Returns the position of the ledger from which its assignment was made.
    pub fn release(&mut self, pid: u32, now: Instant) -> Option<u64> {
        let supervisor = self.supervisors.get_mut(&pid)?;
        let ledger_position = supervisor.ledger_position();
        supervisor.state = SupervisorState::Idle { since: now };
        ledger_position
    }

    /// Forgets a supervisor that has exited.
    ///
    /// If it had an assignment, returns the position of the ledger from which that was made.
    pub fn reap(&mut self, pid: u32) -> Option<u64> {
        let mut supervisor = self.supervisors.remove(&pid)?;
        supervisor.child.wait().log_debug();
        supervisor.ledger_position()
    }

    /// When [`Self::close_idle`] next has something to do.
    pub fn next_idle_timeout(&self) -> Option<Instant> {
        let longest_idle = self
            .supervisors
            .values()
            .filter_map(SupervisorHandle::available_since)
            .min()?;
        Some(longest_idle + IDLE_TIMEOUT)
    }

    /// Tells the supervisors that have been idle for too long to exit.
    pub fn close_idle(&mut self, now: Instant) {
        for supervisor in self.supervisors.values_mut() {
            if supervisor
                .available_since()
                .is_some_and(|since| since + IDLE_TIMEOUT <= now)
            {
                supervisor.close_input();
            }
        }
    }

    /// Tells every supervisor to exit, and waits for those that have no attempt to finish.
    pub fn close(&mut self) {
        for supervisor in self.supervisors.values_mut() {
            supervisor.close_input();
        }
        for (_, mut supervisor) in self.supervisors.drain() {
            if supervisor.task().is_none() {
                supervisor.child.wait().log_debug();
            }
        }
    }

    /// Takes the supervisor that became idle last, so that surplus ones time out.
    fn take_idle(&mut self) -> Option<Child> {
        let (_, pid) = self
            .supervisors
            .iter()
            .filter_map(|(pid, supervisor)| Some((supervisor.available_since()?, *pid)))
            .max()?;
        self.supervisors
            .remove(&pid)
            .map(|supervisor| supervisor.child)
    }

    fn spawn(&self) -> io::Result<Child> {
        let mut spec = ProcessSpec::fbatch(supervisor::VERB)?;
        spec.current_dir(&self.root).stdin(Stdin::Pipe);
        for name in &self.secret_variables {
            spec.env_remove(name);
        }

        // It outlives the runner, so it must not hold the runner's output open. It has its own log.
        let mut child = process::spawn_helper(&spec, Stdio::null())?;
        if let Some(replies) = child.stdout.take() {
            (self.listen)(child.id(), replies)?;
        }
        Ok(child)
    }

    fn assign(&mut self, assignment: Assignment) -> io::Result<()> {
        let mut line = serde_json::to_vec(&assignment)?;
        line.push(b'\n');

        let mut child = match self.take_idle() {
            Some(child) => child,
            None => self.spawn()?,
        };
        if let Some(stdin) = &mut child.stdin {
            // This fails if it has died, and its exit is then reported like any other.
            stdin.write_all(&line).log_debug();
        }

        let state = SupervisorState::Busy {
            ledger_position: assignment.ledger_position,
            task: InFlight {
                key: assignment.key,
                task: assignment.task,
                cap_usd: assignment.cap_usd,
            },
        };
        self.supervisors
            .insert(child.id(), SupervisorHandle { child, state });
        Ok(())
    }
}

impl Executor for LocalPool {
    fn describe(&self, slots: &mut Slots) {
        slots.local = self
            .supervisors
            .values()
            .filter_map(SupervisorHandle::task)
            .cloned()
            .collect();
    }

    fn submit(
        &mut self,
        _: &mut Ledger,
        _: &Task,
        assignment: Assignment,
    ) -> Result<(), SubmitError> {
        self.assign(assignment).map_err(SubmitError::Spawn)
    }

    fn stop_all(&mut self) {
        for (pid, supervisor) in &mut self.supervisors {
            supervisor.close_input();
            send_signal(*pid, Signal::Terminate);
        }
    }

    fn is_busy(&self, _: &Scope, _: Phase) -> bool {
        self.has_work()
    }
}
