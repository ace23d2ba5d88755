//! The kinds of worker: how each is started, what pays for it, and how its output is judged.
//!
//! Each kind is one file or directory that implements [`WorkerKind`], and [`implementation`] is the
//! only place that maps a [`Kind`] to it. What the pure layers need to know about a kind is in
//! `Kind::capabilities`.
//!
//! A kind describes a process and judges what it printed. It neither starts the process nor reads
//! the clock, so it can be tested on recorded output.

mod claude;
mod codex;
mod command;
mod openai;
mod shared;
mod shell;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub use self::openai::{CHAT_VERB, ServerError, chat_main};
pub(super) use self::shared::events::{CallEnd, Conclusion, EventReader};
pub(super) use self::shared::exit_status::judge_exit_status;
pub use self::shared::log_entry::{LogEntry, LogParser};
use super::scratch::ScratchDir;
use crate::model::config::Worker;
use crate::model::stored::{Kind, Session, Verdict};
use crate::process::{ProcessSpec, program};

fn implementation(kind: Kind) -> &'static dyn WorkerKind {
    match kind {
        Kind::Command => &command::CommandKind,
        Kind::Shell => &shell::ShellKind,
        Kind::Claude => &claude::ClaudeKind,
        Kind::Codex => &codex::CodexKind,
        Kind::Openai => &openai::OpenaiKind,
    }
}

/// Everything that is particular to one kind of worker.
trait WorkerKind {
    /// Describes the process for one call. An error is the attempt's verdict.
    fn launch(&self, request: &CallRequest) -> Result<Launch, Verdict>;

    /// Says in a few words what `worker` runs.
    fn describe(&self, worker: &Worker) -> String;

    /// Says what must exist on this machine for `worker` to run.
    fn prerequisite(&self, worker: &Worker) -> Prerequisite;

    /// Says what pays for `worker`, if fbatch can know.
    fn billing(&self, _worker: &Worker, _is_set: IsSet) -> Option<BillingInfo> {
        None
    }

    /// Lists the environment variables that `worker` must not inherit, whether set or not.
    fn withheld_variables(&self, _worker: &Worker, _is_set: IsSet) -> Vec<&'static str> {
        Vec::new()
    }

    /// Describes the process in which the user goes on with a session, if this kind has sessions.
    fn interactive_process(&self, _request: &InteractiveRequest) -> Option<ProcessSpec> {
        None
    }

    /// Returns a parser for an attempt's log, if that is not readable as it is.
    fn log_parser(&self) -> Option<Box<dyn LogParser>> {
        None
    }

    /// Names the program whose presence on `PATH` lets `fbatch init` configure this kind.
    fn detected_program(&self) -> Option<&'static str> {
        None
    }

    /// Says where, relative to the project root, this kind would look for fbatch's skill.
    fn skill_file(&self) -> Option<&'static str> {
        None
    }
}

/// Says whether an environment variable has a value. The value itself stays unknown.
type IsSet = fn(&str) -> bool;

fn is_set_in_environment(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}

/// What one call asks of a worker.
pub(super) struct CallRequest<'a> {
    pub worker: &'a Worker,
    /// A command's standard input, or a model's prompt.
    pub prompt: &'a str,
    /// The prompt is a recipe's own `/command`. Otherwise `/` and `@path` in it stay text.
    pub is_slash_command: bool,
    /// The item's fenced `sh` blocks.
    pub scripts: &'a [String],
    pub project_root: &'a Path,
    /// The directory that the worker runs in.
    pub workspace: &'a Path,
    /// `FBATCH_OUT`, which may lie outside the workspace.
    pub output_dir: &'a Path,
    pub scratch: &'a ScratchDir,
    /// Absolute files and directories that an agent should not write to.
    pub read_only_paths: &'a [PathBuf],
    /// A file outside the workspace that the prompt tells an agent to read.
    pub readable_file: Option<&'a Path>,
    pub resume: Option<&'a Session>,
    pub budget_usd: Option<f64>,
    /// A recipe's JSON schema. Its properties come back in `Report::extra`.
    pub extra_schema: Option<&'a Value>,
    /// With `each`: ask for `processed`, `changes` and `errors` too.
    pub lists_files: bool,
}

impl CallRequest<'_> {
    /// Returns the read-only paths that can be enforced. A directory that holds the work itself is
    /// left out, since a denial outranks any permission.
    fn denied_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.read_only_paths
            .iter()
            .filter(|path| !self.workspace.starts_with(path) && !self.output_dir.starts_with(path))
    }

    /// Starts the description of a process that runs `argv`. A relative program is the project's
    /// own copy, which the worker cannot have changed on its branch.
    fn process(&self, argv: &[String]) -> ProcessSpec {
        ProcessSpec::from_argv(argv, &[self.project_root])
    }
}

/// A session that the user wants to go on with, on their terminal.
pub struct InteractiveRequest<'a> {
    pub worker: &'a Worker,
    pub session: &'a Session,
    pub project_root: &'a Path,
    /// The directory that the agent runs in.
    pub workspace: &'a Path,
    pub output_dir: &'a Path,
}

/// How to start one call, and how to read its output.
pub(super) struct Launch {
    /// The program, its arguments, and changes to its environment.
    pub process: ProcessSpec,
    pub stdin: String,
    pub protocol: Protocol,
}

/// How a worker says what it did.
pub(super) enum Protocol {
    /// Standard output is the answer. The exit status and the result file give the verdict.
    ExitStatus,
    /// Standard output is a stream of events, one on each line, which the reader judges.
    Events(Box<dyn EventReader>),
}

/// What must exist on this machine for a worker to run.
pub enum Prerequisite {
    /// A program.
    Program {
        argv: Vec<String>,
        /// The version that `scripts/real-agents` pins, if the program answers `--version`. An
        /// older one may lack a flag that fbatch passes.
        tested_version: Option<&'static str>,
    },
    /// A server, with what could be found out about it without sending a request.
    Server(Result<String, ServerError>),
}

/// What pays for a worker, and what limits its spending.
pub struct BillingInfo {
    /// One line on what pays. It names any inherited key that is withheld.
    pub payer: String,
    pub limit: SpendingLimit,
    /// Why fbatch cannot be sure of the payer, if it cannot.
    pub unknown: Option<&'static str>,
}

/// What limits the spending of a worker that has no `budget_tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpendingLimit {
    /// Nothing, as its settings say that its work is not billed.
    None,
    /// It reports its cost, so the budget in dollars applies.
    Dollars,
    /// It may report no cost, so only `budget_tokens` could limit it.
    TokensOnly,
}

/// Describes the process for one call. An error is the attempt's verdict.
pub(super) fn launch(request: &CallRequest) -> Result<Launch, Verdict> {
    implementation(request.worker.kind).launch(request)
}

/// Describes the process in which the user goes on with a session, if its kind has sessions.
pub(super) fn interactive_process(request: &InteractiveRequest) -> Option<ProcessSpec> {
    implementation(request.worker.kind).interactive_process(request)
}

/// Returns a parser for an attempt's log, if that is not readable as it is.
pub fn log_parser(kind: Kind) -> Option<Box<dyn LogParser>> {
    implementation(kind).log_parser()
}

/// Lists the environment variables that `worker` must not inherit.
pub(super) fn withheld_variables(worker: &Worker) -> Vec<&'static str> {
    implementation(worker.kind).withheld_variables(worker, is_set_in_environment)
}

/// Says in a few words what `worker` runs.
pub(super) fn describe(worker: &Worker) -> String {
    implementation(worker.kind).describe(worker)
}

/// Says what must exist on this machine for `worker` to run. A server on loopback is probed.
pub fn prerequisite(worker: &Worker) -> Prerequisite {
    implementation(worker.kind).prerequisite(worker)
}

/// Says what pays for `worker`, if fbatch can know.
pub fn billing(worker: &Worker) -> Option<BillingInfo> {
    implementation(worker.kind).billing(worker, is_set_in_environment)
}

/// Lists the kinds of agent that are installed. None is started.
pub fn agents_on_path() -> Vec<Kind> {
    Kind::ALL
        .into_iter()
        .filter(|kind| {
            let name = implementation(*kind).detected_program();
            name.is_some_and(|name| program::find(name, &[]).is_some())
        })
        .collect()
}

/// Lists where agents look for fbatch's skill, relative to the project root.
pub fn skill_files() -> Vec<&'static str> {
    Kind::ALL
        .into_iter()
        .filter_map(|kind| implementation(kind).skill_file())
        .collect()
}

/// Returns the worker's `command`, or else the program `default`.
fn command_or(worker: &Worker, default: &str) -> Vec<String> {
    if worker.command.is_empty() {
        vec![default.to_owned()]
    } else {
        worker.command.clone()
    }
}
