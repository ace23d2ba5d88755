//! Runs `codex exec` in its sandbox and reads its events. Only `turn.completed` or `turn.failed` decides, since
//! `error` also announces retries.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::fault::{self, AgentError, ErrorClass};
use super::reply::{self, Denial, LastMessages};
use super::{
    CallEnd, CallRequest, Conclusion, EventReader, Launch, activity, added, command, string, sum,
};
use crate::model::stored::{Cost, Session, Verdict};

pub(super) fn launch(call: &CallRequest) -> Launch {
    let worker = call.worker;
    let mut command = command(worker);
    command.args([
        "exec",
        "--json",
        "--skip-git-repo-check",
        "-c",
        "approval_policy=\"never\"",
    ]);
    // In a profile these characters make a path a pattern, which Codex refuses.
    let is_plain = |path: &Path| !path.to_string_lossy().contains(['*', '?', '[', ']']);
    let fits_profile = is_plain(call.out) && call.denied().all(|path| is_plain(path));
    match worker.permissions.as_deref().unwrap_or("workspace-write") {
        "workspace-write" if fits_profile => command.args(profile(call, ":workspace")),
        "read-only" if fits_profile => command.args(profile(call, ":read-only")),
        "workspace-write" => command
            .args(["--sandbox", "workspace-write", "--add-dir"])
            .arg(call.out),
        other => command.args(["--sandbox", other]),
    };
    if let Some(model) = &worker.model {
        command.args(["--model", model]);
    }
    command.args(&worker.args);
    if let Some(session) = call.resume {
        command.args(["resume", &session.id]);
    }
    command.arg("-");
    Launch {
        command,
        stdin: reply::prompt(call),
    }
}

/// A built-in sandbox as a permission profile, which unlike `--sandbox` can keep single paths read-only.
fn profile(call: &CallRequest, base: &str) -> [String; 4] {
    let entry = |path: &Path, access: &str| {
        (
            path.to_string_lossy().into_owned(),
            toml::Value::from(access),
        )
    };
    // For a path that does not exist the sandbox would put an empty file there, which could be committed.
    let read_only = call
        .denied()
        .filter(|path| path.exists())
        .map(|path| entry(path, "read"));
    let filesystem = toml::Value::Table(read_only.chain([entry(call.out, "write")]).collect());
    let profile =
        format!("permissions.fbatch={{ extends = \"{base}\", filesystem = {filesystem} }}");
    [
        "-c".to_owned(),
        "default_permissions=\"fbatch\"".to_owned(),
        "-c".to_owned(),
        profile,
    ]
}

#[derive(Default)]
pub(super) struct Codex {
    workspace: PathBuf,
    resumed: bool,
    tokens_before: u64,

    id: Option<String>,
    activity: Option<String>,
    said: LastMessages,
    /// Its last message was too long to read, and an earlier one must not pass for the answer.
    unheard: bool,
    /// The model has answered at least once.
    worked: bool,
    denials: Vec<Denial>,
    /// A patch was applied. In the project's own folder fbatch cannot tell whose change it is.
    edited: bool,
    /// The last `error` event that no work has followed.
    error: Option<String>,
    /// The thread's running total.
    total_tokens: Option<u64>,
    turn: Option<Result<(), String>>,
}

impl Codex {
    pub(super) fn new(call: &CallRequest) -> Self {
        Self {
            workspace: call.workspace.to_owned(),
            resumed: call.resume.is_some(),
            tokens_before: call.resume.map_or(0, |session| session.total_tokens),
            ..Self::default()
        }
    }

    fn read_item(&mut self, item: &Value, completed: bool) {
        let kind = string(&item["type"]);
        if kind == "error" {
            return;
        }
        (self.worked, self.error) = (true, None);
        let (verb, object) = match kind {
            "agent_message" if completed => {
                self.unheard = false;
                return self.said.push(string(&item["text"]));
            }
            "command_execution" => ("Run", &item["command"]),
            "file_change" => ("Edit", &item["changes"][0]["path"]),
            "mcp_tool_call" => ("Call", &item["tool"]),
            "web_search" => ("Search", &item["query"]),
            _ => return,
        };
        // A command comes wrapped in the login shell's own.
        let words =
            shlex::split(string(object)).filter(|words| words.len() == 3 && words[1] == "-lc");
        let what = activity(
            verb,
            words.as_ref().map_or(string(object), |words| &words[2]),
            &self.workspace,
        );
        let is_edit = kind == "file_change";
        if item["status"] == "declined" || is_edit && item["status"] == "failed" {
            self.denials.push(Denial {
                what: what.clone(),
                is_edit,
            });
        }
        self.edited |= is_edit && item["status"] == "completed";
        self.activity = Some(what);
    }
}

impl EventReader for Codex {
    fn read_line(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str::<Value>(line) else {
            return;
        };
        match string(&event["type"]) {
            "thread.started" => self.id = event["thread_id"].as_str().map(str::to_owned),
            "turn.started" => self.turn = None,
            "item.started" | "item.updated" => self.read_item(&event["item"], false),
            "item.completed" => self.read_item(&event["item"], true),
            "error" => {
                self.activity = Some(activity(
                    "Retry:",
                    string(&event["message"]),
                    &self.workspace,
                ));
                self.error = event["message"].as_str().map(str::to_owned);
            }
            "turn.completed" => {
                let usage = &event["usage"];
                let cached = usage["cached_input_tokens"].as_u64().unwrap_or(0);
                self.total_tokens = sum(usage, &["input_tokens", "output_tokens"])
                    .map(|all| all.saturating_sub(cached));
                self.turn = Some(Ok(()));
            }
            "turn.failed" => {
                let message = event["error"]["message"].as_str().or(self.error.as_deref());
                self.turn = Some(Err(message
                    .unwrap_or("codex reported a failed turn")
                    .to_owned()));
            }
            _ => {}
        }
    }

    fn skip_line(&mut self, opening: &str) {
        self.unheard |= opening.contains("\"agent_message\"");
    }

    fn session(&self) -> Option<Session> {
        let total_tokens = self.total_tokens.unwrap_or(self.tokens_before);
        Some(Session {
            id: self.id.clone()?,
            total_usd: 0.0,
            total_tokens,
        })
    }

    fn activity(&self) -> Option<&str> {
        self.activity.as_deref()
    }

    fn is_finished(&self) -> bool {
        self.turn.is_some()
    }

    fn tokens(&self) -> Option<u64> {
        self.total_tokens
            .map(|total| added(total, self.tokens_before))
    }

    fn conclude(&mut self, exit: &CallEnd, now: Timestamp, zone: &TimeZone) -> Conclusion {
        let reply = self.said.reply(&Value::Null);
        // A patch that the sandbox refuses leaves no event, only this line in the log.
        if exit.stderr_tail.contains("error=patch rejected") {
            self.denials.push(Denial {
                what: "apply_patch".to_owned(),
                is_edit: true,
            });
        }
        let mut session_lost =
            self.id.is_none() && exit.stderr_tail.contains("thread/resume failed");
        let verdict = match (&self.turn, &self.error) {
            (Some(Ok(())), _) if self.unheard => Verdict::Fatal {
                cause: "its answer cannot be read".to_owned(),
            },
            (Some(Ok(())), _) => reply.verdict(&self.denials, exit.produced || self.edited),
            (Some(Err(message)), _) | (None, Some(message)) => {
                // An API's error body is passed on whole.
                let body = serde_json::from_str::<Value>(message).unwrap_or_default();
                let words = body["error"]["message"]
                    .as_str()
                    .or(body["detail"].as_str())
                    .unwrap_or(message);
                let fault = ErrorClass::of(body["status"].as_u64(), message);
                let failure = AgentError {
                    fault,
                    ..AgentError::worded(words, self.worked)
                };
                session_lost |= failure.never_fitted();
                failure.verdict(now, zone)
            }
            (None, None) => fault::without_final_event("codex", exit, self.id.is_some(), now, zone),
        };
        Conclusion {
            session_lost: self.resumed && session_lost && verdict != Verdict::Succeeded,
            verdict,
            answer: reply.answer,
            report: reply.report,
            cost: Cost {
                tokens: self.tokens(),
                ..Cost::default()
            },
            pause: None,
        }
    }
}
