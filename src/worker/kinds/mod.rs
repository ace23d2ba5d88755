//! Adapters for the workers that speak in events. Each builds a command and judges its output; none starts a
//! process or reads the clock. Success needs a good final event: an exit status of 0 proves nothing.

mod billing;
mod chat;
mod claude;
mod codex;
mod fault;
mod openai;
mod reply;
mod reset;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

pub use self::billing::describe_billing;
pub use self::chat::{chat_main, http_client, readiness};
use crate::base::error::Result;
use crate::base::text;
use crate::model::config::Worker;
use crate::model::stored::{Cost, Kind, Outage, Report, Session, Verdict};

/// The hidden verb that runs [`chat_main`].
pub const CHAT_VERB: &str = "__chat";

/// What one attempt asks of an agent.
pub struct CallRequest<'a> {
    pub worker: &'a Worker,
    pub prompt: &'a str,
    /// The prompt is a recipe's own `/command`. Otherwise `/` and `@path` in it stay text.
    pub slash_command: bool,
    pub workspace: &'a Path,
    /// `FBATCH_OUT`, which may lie outside the workspace.
    pub out: &'a Path,
    /// A private folder for settings files.
    pub scratch: &'a Path,
    /// Absolute files and folders that the agent is denied writes to.
    pub protected: &'a [PathBuf],
    pub resume: Option<&'a Session>,
    pub budget_usd: Option<f64>,
    /// A recipe's JSON schema. Its properties come back in [`Report::extra`].
    pub extra_schema: Option<&'a Value>,
    /// With `each`: ask for `processed`, `changes` and `errors` too.
    pub lists_files: bool,
}

pub struct Launch {
    /// The program, its arguments and changes to the environment.
    pub command: Command,
    pub stdin: String,
}

/// Follows one process's standard output.
pub trait EventReader {
    fn read_line(&mut self, line: &str);
    /// Hears the start of a line that is too long to read.
    fn skip_line(&mut self, _opening: &str) {}
    /// As soon as it is known, and with the final totals after the last event.
    fn session(&self) -> Option<Session>;
    /// Such as `Edit src/x.rs`.
    fn activity(&self) -> Option<&str>;
    /// Whether the final event has come. An agent that takes up work again is no longer finished.
    fn is_finished(&self) -> bool;
    /// Whether it is at work on money that its worker may not spend. Its session can be resumed later.
    fn must_halt(&self) -> bool {
        false
    }
    fn version(&self) -> Option<String> {
        None
    }
    /// Used by this attempt so far.
    fn tokens(&self) -> Option<u64>;
    fn conclude(&mut self, exit: &CallEnd, now: Timestamp, zone: &TimeZone) -> Conclusion;
}

pub struct CallEnd<'a> {
    /// `None` if it was killed.
    pub status: Option<i32>,
    pub stderr_tail: &'a str,
    /// fbatch saw changed files or artifacts.
    pub produced: bool,
}

#[derive(Debug)]
pub struct Conclusion {
    pub verdict: Verdict,
    /// Becomes `output.md`.
    pub answer: String,
    pub report: Report,
    pub cost: Cost,
    pub pause: Option<Outage>,
    /// The session cannot be resumed, and nothing was spent: start afresh.
    pub session_lost: bool,
}

/// The command for one attempt and the reader of its output. `None` for the kinds that have no events.
pub fn start(call: &CallRequest) -> Result<Option<(Launch, Box<dyn EventReader>)>> {
    Ok(Some(match call.worker.kind {
        Kind::Command | Kind::Shell => return Ok(None),
        Kind::Claude => (claude::launch(call)?, Box::new(claude::Claude::new(call))),
        Kind::Codex => (codex::launch(call), Box::new(codex::Codex::new(call))),
        Kind::Openai => (openai::launch(call)?, Box::new(openai::Endpoint::default())),
    }))
}

/// The worker's `command`, else its kind's default. Empty for `openai`, which needs no program.
pub fn program(worker: &Worker) -> Vec<String> {
    match worker.kind {
        Kind::Openai => Vec::new(),
        _ if !worker.command.is_empty() => worker.command.clone(),
        Kind::Claude | Kind::Codex => vec![worker.kind.name().to_owned()],
        Kind::Shell => vec!["sh".to_owned()],
        Kind::Command => Vec::new(),
    }
}

/// Variables by which an agent would take itself for a part of the session that started fbatch.
const NESTED: &[&str] = &[
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
];

/// An agent's program, without the variables that it must not inherit.
fn command(worker: &Worker) -> Command {
    let mut words = program(worker).into_iter();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    withhold(worker, &mut command);
    command
}

/// Keeps from `command` what an agent must not inherit. A `check` runs code that the agent wrote, so it gets no more.
pub fn withhold(worker: &Worker, command: &mut Command) {
    if worker.kind.is_agent() {
        for name in NESTED
            .iter()
            .copied()
            .chain(billing::withheld(worker, billing::is_set))
        {
            command.env_remove(name);
        }
    }
}

impl CallRequest<'_> {
    /// The protected paths, but for a folder that holds the work itself, since a denial outranks any permission.
    fn denied(&self) -> impl Iterator<Item = &PathBuf> {
        self.protected
            .iter()
            .filter(|path| !self.workspace.starts_with(path) && !self.out.starts_with(path))
    }
}

/// The text of a field; empty if it is absent or something else.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of a field; none if it is absent or something else.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of those of the named counts that are present.
fn sum(usage: &Value, names: &[&str]) -> Option<u64> {
    names
        .iter()
        .filter_map(|name| usage[name].as_u64())
        .reduce(u64::saturating_add)
}

/// One short line for `status`, with a path given from the workspace.
fn activity(verb: &str, object: &str, workspace: &Path) -> String {
    let object = Path::new(object)
        .strip_prefix(workspace)
        .ok()
        .and_then(Path::to_str)
        .unwrap_or(object);
    text::truncate(
        &text::one_line(&format!("{verb} {}", text::truncate(object, 200))),
        80,
    )
}

/// What this process added to a running total. A total below the last one has been counted from zero again.
fn added<T: PartialOrd + std::ops::Sub<Output = T>>(total: T, before: T) -> T {
    if total >= before {
        total - before
    } else {
        total
    }
}
