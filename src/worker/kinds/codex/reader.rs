//! Reads the events of `codex exec --json`, and judges the call.
//!
//! Only `turn.completed` or `turn.failed` ends a call, since `error` also announces retries.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::PROGRAM;
use crate::model::stored::{Cost, Session, Verdict};
use crate::worker::kinds::CallRequest;
use crate::worker::kinds::shared::error_class::ErrorClass;
use crate::worker::kinds::shared::errors::{self, AgentError};
use crate::worker::kinds::shared::events::{
    CallEnd, Conclusion, EventReader, added_since, format_action, format_activity, to_activity,
};
use crate::worker::kinds::shared::json::{string, sum};
use crate::worker::kinds::shared::reply::{Denial, ModelReply};
use crate::worker::kinds::shared::transcript::Transcript;
use crate::worker::verdict;

#[derive(Default)]
pub(super) struct CodexReader {
    workspace: PathBuf,
    is_resumed: bool,
    /// The thread's running total before this process.
    earlier_tokens: u64,

    thread_id: Option<String>,
    activity: Option<String>,
    transcript: Transcript,
    /// The ids of the commands and MCP calls that have started and not ended.
    running_item_ids: HashSet<String>,
    /// The last message was too long to read, and an earlier one must not pass for the answer.
    missed_last_message: bool,
    model_answered: bool,
    denials: Vec<Denial>,
    /// A patch was applied. In the project's own directory fbatch cannot tell whose change it is.
    has_edited: bool,
    /// The last `error` event that no work has followed.
    last_error: Option<String>,
    /// The thread's running total.
    total_tokens: Option<u64>,
    turn_end: Option<TurnEnd>,
}

enum TurnEnd {
    Completed,
    Failed(String),
}

impl CodexReader {
    pub fn new(request: &CallRequest) -> Self {
        Self {
            workspace: request.workspace.to_owned(),
            is_resumed: request.resume.is_some(),
            earlier_tokens: request.resume.map_or(0, |session| session.total_tokens),
            ..Self::default()
        }
    }

    /// Reads an item in any state: started, updated or completed.
    fn read_item(&mut self, item: &Value) {
        let item_type = string(&item["type"]);
        if item_type == "error" {
            return;
        }
        self.model_answered = true;
        self.last_error = None;
        if !matches!(item_type, "agent_message" | "reasoning" | "todo_list") {
            self.transcript.note_tool_call();
        }

        let Some(action) = describe_item(item, &self.workspace) else {
            return;
        };

        let is_edit = item_type == "file_change";
        match string(&item["status"]) {
            "completed" => self.has_edited |= is_edit,
            "failed" if !is_edit => {}
            "declined" | "failed" => self.denials.push(Denial {
                action: action.clone(),
                is_edit,
            }),
            _ => {}
        }
        self.activity = Some(to_activity(&action));
    }

    fn read_started_item(&mut self, item: &Value) {
        self.read_item(item);
        if matches!(string(&item["type"]), "command_execution" | "mcp_tool_call") {
            self.running_item_ids.insert(string(&item["id"]).to_owned());
        }
    }

    fn read_completed_item(&mut self, item: &Value) {
        self.read_item(item);
        self.running_item_ids.remove(string(&item["id"]));
        if item["type"] == "agent_message" {
            self.missed_last_message = false;
            self.transcript
                .push(string(&item["id"]), string(&item["text"]));
        }
    }

    fn judge_answer(&self, reply: &ModelReply, end: &CallEnd) -> Verdict {
        if self.missed_last_message {
            return verdict::fatal("its answer cannot be read");
        }
        reply.verdict(&self.denials(end), end.produced_files || self.has_edited)
    }

    fn denials(&self, end: &CallEnd) -> Vec<Denial> {
        let mut denials = self.denials.clone();
        // A patch that the sandbox refuses leaves no event, only this line in the log.
        if end.stderr_tail.contains("error=patch rejected") {
            denials.push(Denial {
                action: "apply_patch".to_owned(),
                is_edit: true,
            });
        }
        denials
    }

    /// Interprets an error's message. `body` is the same text as JSON, if it is an API's own error,
    /// which Codex passes on whole.
    fn to_error<'a>(&self, message: &'a str, body: &'a Value) -> AgentError<'a> {
        let inner_message = body["error"]["message"]
            .as_str()
            .or(body["detail"].as_str());
        AgentError {
            class: ErrorClass::of_api_error(body["status"].as_u64(), &body["error"], message),
            message: inner_message.unwrap_or(message),
            resets_at: None,
            window: None,
            model_answered: self.model_answered,
        }
    }
}

/// Describes an item in one line, such as `Edit src/x.rs`, if it is a tool call.
pub(super) fn describe_item(item: &Value, workspace: &Path) -> Option<String> {
    let (verb, subject) = match string(&item["type"]) {
        "command_execution" => ("Run", &item["command"]),
        "file_change" => ("Edit", &item["changes"][0]["path"]),
        "mcp_tool_call" => ("Call", &item["tool"]),
        "web_search" => ("Search", &item["query"]),
        _ => return None,
    };
    Some(format_action(
        verb,
        &unwrap_shell(string(subject)),
        workspace,
    ))
}

/// Removes the `sh -lc` that Codex wraps a command in.
fn unwrap_shell(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_shell, flag, inner]) if flag == "-lc" => inner.clone(),
        _ => command.to_owned(),
    }
}

impl EventReader for CodexReader {
    fn read_line(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str::<Value>(line) else {
            return;
        };

        match string(&event["type"]) {
            "thread.started" => self.thread_id = event["thread_id"].as_str().map(str::to_owned),
            "turn.started" => self.turn_end = None,
            "item.started" => self.read_started_item(&event["item"]),
            "item.updated" => self.read_item(&event["item"]),
            "item.completed" => self.read_completed_item(&event["item"]),
            "error" => {
                let message = &event["message"];
                self.activity = Some(format_activity("Retry:", string(message), &self.workspace));
                self.last_error = message.as_str().map(str::to_owned);
            }
            "turn.completed" => {
                let usage = &event["usage"];
                let cached = usage["cached_input_tokens"].as_u64().unwrap_or(0);
                let with_cached = sum(usage, &["input_tokens", "output_tokens"]);
                self.total_tokens = with_cached.map(|tokens| tokens.saturating_sub(cached));
                self.transcript.note_end_of_turn();
                self.turn_end = Some(TurnEnd::Completed);
            }
            "turn.failed" => {
                let message = event["error"]["message"]
                    .as_str()
                    .or(self.last_error.as_deref())
                    .unwrap_or("codex reported a failed turn");
                self.turn_end = Some(TurnEnd::Failed(message.to_owned()));
            }
            _ => {}
        }
    }

    fn skip_line(&mut self, start: &str) {
        self.missed_last_message |= start.contains("\"agent_message\"");
        // It may be the end of a command that printed too much.
        self.running_item_ids
            .retain(|id| !start.contains(&format!("\"{id}\"")));
    }

    fn session(&self) -> Option<Session> {
        Some(Session {
            id: self.thread_id.clone()?,
            total_usd: 0.0,
            total_tokens: self.total_tokens.unwrap_or(self.earlier_tokens),
        })
    }

    fn activity(&self) -> Option<&str> {
        self.activity.as_deref()
    }

    fn is_finished(&self) -> bool {
        self.turn_end.is_some()
    }

    fn is_waiting(&self) -> bool {
        !self.running_item_ids.is_empty()
    }

    fn conclude(&self, end: &CallEnd) -> Conclusion {
        let reply = self.transcript.to_reply(None);
        let mut cannot_resume =
            self.thread_id.is_none() && end.stderr_tail.contains("thread/resume failed");

        let verdict = match (&self.turn_end, &self.last_error) {
            (Some(TurnEnd::Completed), _) => self.judge_answer(&reply, end),
            (Some(TurnEnd::Failed(message)), _) | (None, Some(message)) => {
                let body = serde_json::from_str(message).unwrap_or(Value::Null);
                let error = self.to_error(message, &body);
                cannot_resume |= error.is_too_large_from_start();
                error.verdict(end)
            }
            (None, None) => {
                errors::judge_without_final_event(PROGRAM, self.thread_id.as_deref(), end)
            }
        };

        let tokens = self
            .total_tokens
            .map(|total| added_since(self.earlier_tokens, total));
        Conclusion {
            session_lost: self.is_resumed && cannot_resume && verdict != Verdict::Succeeded,
            verdict,
            answer: reply.answer,
            remarks: reply.remarks,
            report: reply.report,
            has_report: reply.has_report,
            unfinished_before: reply.unfinished_before,
            denials: self.denials(end),
            denial_advice: None,
            cost: Cost {
                tokens,
                ..Cost::default()
            },
            pause: None,
        }
    }
}
