//! Starts a remote supervisor, keeps it informed of its lease, and reads what it reports.

use std::io::BufReader;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use super::outbox::{ExecutionOutcome, ExecutionRef};
use super::supervisor_messages::{self, LeaseMessage, NodeSettings, StatusMessage};
use super::{NamedWorker, Node, remote_supervisor};
use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::base::text;
use crate::cluster::locked;
use crate::cluster::protocol::messages::RemoteEnd;
use crate::process::{self, ProcessSpec, Stdin};
use crate::{sys, worker};

const MAX_TITLE_CHARS: usize = 80;

/// Shared by the thread that runs a job's supervisor and the thread that renews its lease.
pub struct SupervisorControl {
    state: Mutex<ControlState>,
}

struct ControlState {
    /// Until when no other machine can have been given the job.
    deadline: Instant,
    stop: bool,
    activity: String,
    /// The supervisor's input, while it runs.
    stdin: Option<ChildStdin>,
}

impl ControlState {
    fn notify_supervisor(&mut self) {
        let message = if self.stop {
            LeaseMessage::Stop
        } else {
            LeaseMessage::RunFor(self.deadline.saturating_duration_since(Instant::now()))
        };

        if let Some(stdin) = &mut self.stdin {
            supervisor_messages::send(stdin, &message);
        }
    }
}

/// What a supervisor has reported.
#[derive(Default)]
struct SupervisorReport {
    /// Set once the attempt has started.
    marker: Option<String>,
    title: String,
    outcome: Option<ExecutionOutcome>,
    setup_error: Option<String>,
}

impl SupervisorControl {
    pub fn new(deadline: Instant) -> Self {
        let state = ControlState {
            deadline,
            stop: false,
            activity: String::new(),
            stdin: None,
        };
        Self {
            state: Mutex::new(state),
        }
    }

    /// Lets the attempt run until `deadline`.
    pub fn set_deadline(&self, deadline: Instant) {
        let mut state = locked(&self.state);
        state.deadline = deadline;
        state.notify_supervisor();
    }

    /// Stops the attempt, whatever its deadline.
    pub fn stop(&self) {
        let mut state = locked(&self.state);
        state.stop = true;
        state.notify_supervisor();
    }

    /// What the job is doing, for the coordinator to show.
    pub fn activity(&self) -> String {
        locked(&self.state).activity.clone()
    }

    pub fn set_activity(&self, activity: String) {
        locked(&self.state).activity = activity;
    }

    /// Runs a supervisor to its end. An error means that the worker was never started.
    pub(super) fn run(
        &self,
        node: &Node,
        worker: &NamedWorker,
        source: &ExecutionRef,
    ) -> Result<ExecutionOutcome> {
        let mut child = spawn_supervisor(node).context("start a process in", &node.project.root)?;
        if let Some(mut stdin) = child.stdin.take() {
            let settings = NodeSettings::new(source.clone(), worker, &node.project);
            supervisor_messages::send(&mut stdin, &settings);

            let mut state = locked(&self.state);
            state.stdin = Some(stdin);
            state.notify_supervisor();
        }

        let report = self.read_report(&mut child, node, worker, source);
        // Its messages have said all that its exit status could.
        child.wait().log_debug();
        locked(&self.state).stdin = None;

        if let Some(outcome) = report.outcome {
            return Ok(outcome);
        }
        if let Some(marker) = report.marker {
            // The supervisor died during the attempt, and may have left its processes running.
            sys::process::kill_by_env(worker::CLAIM_VARIABLE, &marker);
            return Ok(ExecutionOutcome::without_result(RemoteEnd::Closed));
        }
        Err(match report.setup_error {
            Some(message) => Error::Refused(message),
            None => Error::refused("its process died before the work began"),
        })
    }

    /// Acts on the supervisor's messages until it closes its output.
    fn read_report(
        &self,
        child: &mut Child,
        node: &Node,
        worker: &NamedWorker,
        source: &ExecutionRef,
    ) -> SupervisorReport {
        let mut report = SupervisorReport::default();
        let Some(stdout) = child.stdout.take() else {
            return report;
        };

        for message in supervisor_messages::receive(BufReader::new(stdout)) {
            match message {
                StatusMessage::Started { marker, title } => {
                    report.marker = Some(marker);
                    report.title = text::truncate(&text::one_line(&title), MAX_TITLE_CHARS);
                    tracing::info!("started    {} with {}", report.title, worker.name);
                }
                StatusMessage::Activity(activity) => self.set_activity(activity),
                StatusMessage::Finished {
                    description,
                    is_complete,
                    outage,
                } => {
                    tracing::info!("ended      {}: {description}", report.title);
                    match outage {
                        Some(outage) => node.pause_worker(&worker.name, &outage),
                        None => node.pauses.record_available(&worker.name),
                    }
                    let end = RemoteEnd::Stored(source.execution.id.clone());
                    report.outcome = Some(ExecutionOutcome { end, is_complete });
                }
                StatusMessage::SetupFailed(message) => report.setup_error = Some(message),
                StatusMessage::LeaseExpired => {
                    let cause = "its lease could not be confirmed";
                    report.outcome = Some(ExecutionOutcome::declined(cause));
                }
            }
        }
        report
    }
}

fn spawn_supervisor(node: &Node) -> std::io::Result<Child> {
    let mut spec = ProcessSpec::fbatch(remote_supervisor::VERB)?;
    spec.current_dir(&node.project.root).stdin(Stdin::Pipe);
    for name in node.settings.secret_variables() {
        spec.env_remove(name);
    }
    Ok(process::spawn_helper(&spec, Stdio::null())?)
}
