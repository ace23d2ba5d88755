//! Runs a worker's check on any commit, outside any attempt.
//!
//! A check needs a process of its own, which adopts its orphans and catches stop signals. So the
//! caller starts the hidden command [`VERB`], and waits for its reply.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::attempt::commit_check;
use super::supervisor::SupervisorContext;
use crate::base::error::{Error, IoContext, Result};
use crate::base::time::Period;
use crate::model::assignment::Assignment;
use crate::model::config::Cluster;
use crate::model::history::Job;
use crate::model::layout::STATE_DIR;
use crate::model::project::Project;
use crate::model::stored::Check;
use crate::process::{
    self, OutputListener, OutputStream, ProcessLimits, ProcessScope, ProcessSpec, Stdin,
};
use crate::project::assign_check;
use crate::sys::{self, crash};

/// The hidden command that runs one check, in the project root.
pub const VERB: &str = "__check";

/// How long the child gets to clean up, once the check itself has had its time to exit.
const EXIT_GRACE: Duration = Duration::from_secs(5);

/// A worker's check, with the setup, the environment and the limits that it has in an attempt.
#[derive(Clone, Debug)]
pub struct CommitCheck {
    root: PathBuf,
    /// Environment variables that no check may inherit.
    secret_variables: Vec<String>,
    assignment: Assignment,
}

/// What a check made of a commit. Secrets are masked in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CheckOutcome {
    Passed {
        check: Check,
        /// Why it may have tested something other than the commit.
        doubt: Option<String>,
    },
    Failed {
        check: Check,
        /// A clause such as "the check `make test` failed (exit status 2)".
        cause: String,
        /// The file with its output, from the project root.
        log: String,
    },
    /// It could not run for this reason, such as a failed `setup`.
    NotRun(String),
    Stopped,
}

/// What the child reads on its standard input.
#[derive(Serialize, Deserialize)]
struct Request {
    assignment: Assignment,
    commit: String,
}

impl CommitCheck {
    /// The distinct checks of the workers that made the branches of `jobs`. Each gets the
    /// variables of the first job that has it.
    pub fn of_jobs<'a>(project: &Project, jobs: impl IntoIterator<Item = &'a Job>) -> Vec<Self> {
        let cluster = project.config.cluster.iter();
        let secret_variables = Vec::from_iter(cluster.flat_map(Cluster::secret_variables).cloned());

        let mut checks: Vec<Self> = Vec::new();
        for assignment in jobs
            .into_iter()
            .filter_map(|job| assign_check(project, job))
        {
            let command = &assignment.worker.check;
            match checks.iter_mut().find(|known| known.command() == command) {
                Some(known) => {
                    let timeout = &mut known.assignment.timeout;
                    *timeout = Period(timeout.0.max(assignment.timeout.0));
                }
                None => checks.push(Self {
                    root: project.root.clone(),
                    secret_variables: secret_variables.clone(),
                    assignment,
                }),
            }
        }
        checks
    }

    #[expect(
        clippy::misnamed_getters,
        reason = "the command of a check is the worker's `check`"
    )]
    pub fn command(&self) -> &[String] {
        &self.assignment.worker.check
    }

    /// Runs it in a clean checkout of `commit`, and waits for its end. It is stopped within a second
    /// of `should_stop`, and killed if this process dies.
    pub fn run(&self, commit: &str, should_stop: &dyn Fn() -> bool) -> CheckOutcome {
        let mut listener = ReplyListener {
            reply: Vec::new(),
            should_stop,
        };
        let exit = self
            .child(commit)
            .and_then(|child| Ok(process::run(&child, ProcessScope::Group, &mut listener)?));

        match exit {
            Ok(exit) if exit.kill_reason.is_some() => CheckOutcome::Stopped,
            Ok(exit) => serde_json::from_slice(&listener.reply).unwrap_or_else(|_| {
                CheckOutcome::NotRun(format!("the check gave no result ({})", exit.describe()))
            }),
            Err(error) => CheckOutcome::NotRun(format!("the check cannot start: {error}")),
        }
    }

    fn child(&self, commit: &str) -> io::Result<ProcessSpec> {
        let day = Timestamp::now().strftime("%Y-%m-%d");
        let worker = &self.assignment.worker_name;
        let request = Request {
            assignment: Assignment {
                log_file: format!("{STATE_DIR}/logs/checks-{day}/{commit:.12}.{worker}.log"),
                ..self.assignment.clone()
            },
            commit: commit.to_owned(),
        };
        let kill_grace = Period(self.assignment.kill_grace.0.saturating_add(EXIT_GRACE));

        let mut child = ProcessSpec::fbatch(VERB)?;
        child
            .current_dir(&self.root)
            .stdin(Stdin::Bytes(serde_json::to_vec(&request)?))
            .limits(ProcessLimits::new(Period(Duration::MAX), kill_grace));
        for name in &self.secret_variables {
            child.env_remove(name);
        }
        Ok(child)
    }
}

struct ReplyListener<'a> {
    reply: Vec<u8>,
    should_stop: &'a dyn Fn() -> bool,
}

impl OutputListener for ReplyListener<'_> {
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]) {
        if stream == OutputStream::Stdout {
            self.reply.extend_from_slice(bytes);
        }
    }

    fn should_kill(&self) -> bool {
        (self.should_stop)()
    }
}

/// Runs the hidden `__check` command.
pub fn main() -> ExitCode {
    crash::set_role(crash::ProcessRole::Supervisor);
    sys::process::adopt_orphans();

    let outcome = serve().unwrap_or_else(|error| CheckOutcome::NotRun(error.to_string()));
    let mut stdout = io::stdout();
    match serde_json::to_writer(&mut stdout, &outcome) {
        Ok(()) if stdout.flush().is_ok() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn serve() -> Result<CheckOutcome> {
    let context = SupervisorContext::for_current_dir()?;
    let request: Request = serde_json::from_reader(io::stdin().lock())
        .map_err(io::Error::from)
        .context("read the request to check", &context.root)?;

    let outcome = commit_check::run(&context, &request.assignment, &request.commit);
    let masked = context.secrets.mask_value(outcome);
    masked.map_err(|error| Error::refused(error.to_string()))
}
