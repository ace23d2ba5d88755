//! Runs a process to its end: the one loop that enforces limits, and the one way to stop it.

use std::io;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::group::ProcessGroup;
use super::output::OutputCollector;
use super::tree::ProcessTree;
use super::{
    KillReason, OutputLimits, OutputListener, ProcessExit, ProcessLimits, ProcessOutput,
    ProcessSpec,
};
use crate::base::error::{Error, Result};
use crate::base::time::Period;
use crate::sys::process::send_signal;
use crate::sys::signal::{Signal, StopSignals, is_from_stop_signal};

const TICK_INTERVAL: Duration = Duration::from_secs(1);
/// How often to check for processes that were told to stop. Only a child's exit raises SIGCHLD.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A process that SIGKILL does not end in this time is stuck in the kernel, or is another user's.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);

/// When a whole machine shuts down, a child may get its signal this long before this process does.
const STOP_REQUEST_LAG: Duration = Duration::from_secs(2);

/// Which processes belong to a run, and so are stopped with it.
#[derive(Clone, Copy)]
pub enum ProcessScope<'a> {
    /// Every descendant of this process. None is left when the run ends or this process dies, and
    /// a request to stop this process ends the run. Output reaches the listener as it is printed.
    ///
    /// Only for a process that has no other children meanwhile, such as a supervisor.
    Descendants(&'a StopSignals),
    /// The child's process group, which is stopped if it passes a limit or this process dies. What
    /// the child leaves running when it exits is left alone. The listener gets the output last.
    ///
    /// Any thread may use it, whatever other children this process has.
    Group,
    /// Like `Group`, but the child has no terminal to prompt on, and outlives this process.
    Session,
}

/// Why a process could not be run. A process that ran and failed is not an error.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The program could not be started.
    #[error(transparent)]
    Start(io::Error),
    /// A file for its input or output could not be used.
    #[error(transparent)]
    File(#[from] Error),
}

impl From<RunError> for io::Error {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Start(source) | RunError::File(Error::Io { source, .. }) => source,
            RunError::File(other) => Self::other(other),
        }
    }
}

/// Runs a process until it exits or passes a limit, and gives its output to `listener`.
pub fn run(
    spec: &ProcessSpec,
    scope: ProcessScope,
    listener: &mut dyn OutputListener,
) -> Result<ProcessExit, RunError> {
    let processes: &mut dyn Processes = match scope {
        ProcessScope::Descendants(signals) => &mut ProcessTree::spawn(spec, signals)?,
        ProcessScope::Group => &mut ProcessGroup::spawn(spec)?,
        ProcessScope::Session => &mut ProcessGroup::spawn_session(spec)?,
    };
    Ok(supervise(processes, spec.get_limits(), listener)?)
}

/// Runs a process as [`run`] does, and returns its output.
pub fn output(
    spec: &ProcessSpec,
    scope: ProcessScope,
    limits: OutputLimits,
) -> Result<ProcessOutput, RunError> {
    let mut collector = OutputCollector::new(limits);
    let exit = run(spec, scope, &mut collector)?;
    Ok(collector.finish(exit))
}

/// Starts a process that runs beside this one and may outlive it, such as a supervisor.
///
/// Its limits are not enforced, and the caller must wait for it. Its standard output is a pipe,
/// unless the spec discards it.
pub fn spawn_helper(spec: &ProcessSpec, stderr: Stdio) -> Result<Child, RunError> {
    let mut command = spec.to_command()?;
    command.stderr(stderr).spawn().map_err(RunError::Start)
}

/// Runs a process that the user talks to. It shares this one's input, output and process group, and
/// has no limits.
///
/// It gets Ctrl-C from the terminal itself. Any other request to stop this process is passed on.
pub fn run_on_terminal(spec: &ProcessSpec, signals: &StopSignals) -> Result<ExitStatus, RunError> {
    let mut command = spec.to_command()?;
    command.stdin(Stdio::inherit()).stdout(Stdio::inherit());
    let mut child = command.spawn().map_err(RunError::Start)?;

    loop {
        if let Some(status) = child.try_wait().map_err(RunError::Start)? {
            return Ok(status);
        }
        if signals.take_termination_request() {
            send_signal(child.id(), Signal::Terminate);
        }
        signals.wait([], TICK_INTERVAL);
    }
}

/// A started child, with the other processes in its [`ProcessScope`].
pub(super) trait Processes {
    fn child_pid(&self) -> u32;

    /// Whether this process has been asked to stop, and must pass that on.
    fn stop_requested(&self) -> bool;

    /// Waits at most `timeout` for such a request, if this process takes any.
    fn wait_for_stop_request(&self, _timeout: Duration) {}

    /// Waits at most `timeout` for something to happen. Returns whether there was any output.
    fn wait(&mut self, timeout: Duration, listener: &mut dyn OutputListener) -> bool;

    /// Adds the processes that have exited to `exit`. Returns whether none is left to wait for.
    fn reap(&mut self, exit: &mut ProcessExit) -> bool;

    fn signal_all(&mut self, signal: Signal);

    /// Cleans up, and gives the listener the rest of the output.
    fn finish(&mut self, listener: &mut dyn OutputListener) -> Result<()>;
}

fn supervise(
    processes: &mut dyn Processes,
    limits: ProcessLimits,
    listener: &mut dyn OutputListener,
) -> Result<ProcessExit> {
    let now = Instant::now();
    let mut monitor = ProcessMonitor {
        processes,
        listener,
        limits,
        started_at: now,
        last_output_at: now,
        last_tick_at: now,
        finished_at: None,
        exit: ProcessExit::default(),
    };

    monitor.exit.kill_reason = monitor.wait_for_exit_or_limit();
    monitor.interrupt();
    monitor.terminate();
    monitor.finish()
}

/// The state of one run.
struct ProcessMonitor<'a> {
    processes: &'a mut dyn Processes,
    listener: &'a mut dyn OutputListener,
    limits: ProcessLimits,
    started_at: Instant,
    last_output_at: Instant,
    last_tick_at: Instant,
    /// When the listener saw the process's result.
    finished_at: Option<Instant>,
    exit: ProcessExit,
}

impl ProcessMonitor<'_> {
    /// Returns why the child must be killed, or `None` once it has exited by itself.
    fn wait_for_exit_or_limit(&mut self) -> Option<KillReason> {
        while !self.child_has_exited() {
            if self.listener.is_finished() {
                self.finished_at.get_or_insert_with(Instant::now);
            } else {
                self.finished_at = None;
            }

            let (remaining, reason) = self.nearest_limit();
            if remaining.is_zero() {
                // A process that has given its result has not failed, whatever ends it.
                return Some(match self.finished_at {
                    Some(_) => KillReason::NoExitAfterResult,
                    None => reason,
                });
            }
            self.wait(remaining.min(TICK_INTERVAL));
        }
        None
    }

    /// The limit that the child will pass first, with the time until then.
    fn nearest_limit(&self) -> (Duration, KillReason) {
        if self.processes.stop_requested() {
            return (Duration::ZERO, KillReason::StopSignal);
        }
        if self.listener.should_kill() {
            return (Duration::ZERO, KillReason::ListenerRequest);
        }

        let timeout = self.limits.timeout;
        let mut nearest = (
            time_left(self.started_at, timeout),
            KillReason::Timeout(timeout),
        );
        if let Some(idle_timeout) = self.limits.idle_timeout
            && !self.listener.is_waiting()
        {
            let remaining = time_left(self.last_output_at, idle_timeout);
            if remaining < nearest.0 {
                nearest = (remaining, KillReason::IdleTimeout(idle_timeout));
            }
        }
        if let Some(finished_at) = self.finished_at {
            let remaining = time_left(finished_at, self.limits.exit_grace);
            if remaining < nearest.0 {
                nearest = (remaining, KillReason::NoExitAfterResult);
            }
        }
        nearest
    }

    /// Sends SIGINT to a child that is still working, if the limits ask for it, and waits for it.
    fn interrupt(&mut self) {
        let is_working = self.exit.status.is_none()
            && self.exit.kill_reason != Some(KillReason::NoExitAfterResult);
        if !self.limits.interrupt_first || !is_working {
            return;
        }

        send_signal(self.processes.child_pid(), Signal::Interrupt);
        let sent_at = Instant::now();
        while sent_at.elapsed() < self.limits.kill_grace.0 && !self.child_has_exited() {
            self.wait(EXIT_POLL_INTERVAL);
        }
    }

    /// Ends whatever is still running: with SIGTERM, and after the grace period with SIGKILL.
    fn terminate(&mut self) {
        if self.processes.reap(&mut self.exit) {
            return;
        }

        self.processes.signal_all(Signal::Terminate);
        // A suspended process would not act on it.
        self.processes.signal_all(Signal::Continue);

        let sent_at = Instant::now();
        let grace = self.limits.kill_grace.0;
        let timeout = grace.saturating_add(KILL_TIMEOUT);
        while !self.processes.reap(&mut self.exit) && sent_at.elapsed() < timeout {
            if sent_at.elapsed() >= grace {
                self.processes.signal_all(Signal::Kill);
            }
            self.wait(EXIT_POLL_INTERVAL);
        }
    }

    fn finish(mut self) -> Result<ProcessExit> {
        self.processes.finish(self.listener)?;

        if self.exit.kill_reason.is_none() && self.exit.status.is_some_and(is_from_stop_signal) {
            self.processes.wait_for_stop_request(STOP_REQUEST_LAG);
        }
        if self.processes.stop_requested() && !self.exit.is_success() {
            self.exit.kill_reason.get_or_insert(KillReason::StopSignal);
        }
        Ok(self.exit)
    }

    fn child_has_exited(&mut self) -> bool {
        let none_left = self.processes.reap(&mut self.exit);
        none_left || self.exit.status.is_some()
    }

    fn wait(&mut self, timeout: Duration) {
        if self.processes.wait(timeout, self.listener) {
            self.last_output_at = Instant::now();
        }
        if self.last_tick_at.elapsed() >= TICK_INTERVAL {
            self.last_tick_at = Instant::now();
            self.listener.tick();
        }
    }
}

fn time_left(since: Instant, limit: Period) -> Duration {
    limit.0.saturating_sub(since.elapsed())
}
