//! Reads Claude Code's `stream-json` events, and judges the call.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use super::result::ResultEvent;
use super::spending::{self, Spending};
use super::{BUDGET_FLAG, PROGRAM};
use crate::base::text;
use crate::model::stored::{Session, Verdict};
use crate::worker::kinds::CallRequest;
use crate::worker::kinds::shared::errors::{self, AgentError, ErrorClass, to_cause};
use crate::worker::kinds::shared::events::{
    CallEnd, Conclusion, EventReader, format_action, format_activity, to_activity,
};
use crate::worker::kinds::shared::json::{list, string};
use crate::worker::kinds::shared::reply::{Denial, LastMessages, ModelReply};
use crate::worker::kinds::shared::reset;
use crate::worker::verdict;

const EDIT_TOOLS: [&str; 4] = ["Edit", "Write", "MultiEdit", "NotebookEdit"];

/// The inputs of a tool that say what it works on, best first.
const TOOL_SUBJECTS: [&str; 7] = [
    "file_path",
    "notebook_path",
    "command",
    "pattern",
    "url",
    "query",
    "description",
];

const UNKNOWN_COMMAND_PREFIXES: [&str; 3] = [
    "Unknown command: ",
    "Unknown skill: ",
    "Unknown slash command: ",
];

/// Signs that a session is gone, is in use, or belongs to another account.
const CANNOT_RESUME_PHRASES: [&str; 5] = [
    "resume_target_not_found",
    "worktree_resume_refused",
    "session_held_by_background",
    "No conversation found",
    "--allow-account-switch",
];

/// The `terminal_reason` of a call that stopped short of the plan's limit. It has no error flag.
const NEAR_USAGE_LIMIT: &str = "five_hour_line_reached";

#[derive(Default)]
pub(super) struct ClaudeReader {
    workspace: PathBuf,
    /// The user passes a budget of their own, which a resume would start afresh.
    has_own_budget: bool,
    /// The name of the recipe's command, without its slash.
    slash_command: Option<String>,
    is_resumed: bool,

    session_id: Option<String>,
    version: Option<String>,
    /// Why the recipe's command did not run.
    command_error: Option<String>,
    activity: Option<String>,
    messages: LastMessages,
    model_answered: bool,
    /// The ids of the calls of tools that edit.
    edit_call_ids: HashSet<String>,
    /// An edit went through. In the project's own directory fbatch cannot tell whose change it is.
    has_edited: bool,
    /// The error code of the last message, or empty.
    error_code: String,
    /// The latest `rate_limit_info`.
    rate_limit: Value,
    spending: Spending,
    result: ResultEvent,
    /// A result has come, and no work has followed it.
    has_final_result: bool,
}

impl ClaudeReader {
    pub fn new(request: &CallRequest) -> Self {
        let worker = request.worker;
        let mut arguments = worker.command.iter().chain(&worker.args);
        let first_word = request.prompt.split_whitespace().next();
        let slash_command = first_word
            .and_then(|word| word.strip_prefix('/'))
            .filter(|_| request.is_slash_command);

        Self {
            workspace: request.workspace.to_owned(),
            has_own_budget: arguments.any(|argument| argument.starts_with(BUDGET_FLAG)),
            slash_command: slash_command.map(str::to_owned),
            is_resumed: request.resume.is_some(),
            spending: Spending::new(request),
            ..Self::default()
        }
    }

    fn read_init(&mut self, event: &Value) {
        self.version = event["claude_code_version"]
            .as_str()
            .map(|version| text::truncate(&text::one_line(version), 40));
        self.spending.read_init(event);

        // Newer versions hand an unknown command to the model as text, and call whatever it says a
        // success.
        if let Some(name) = &self.slash_command
            && let Some(known) = event["slash_commands"].as_array()
            && !known.iter().any(|command| string(command) == name)
        {
            let mut error = format!("Unknown command: /{name}");
            if let Some(nearest) = text::closest_match(name, known.iter().map(string)) {
                error += &format!("; the nearest is /{nearest}");
            }
            self.command_error = Some(error);
        }
    }

    fn read_assistant(&mut self, event: &Value) {
        let message = &event["message"];
        let is_main_agent = event["parent_tool_use_id"].is_null();

        self.has_final_result = false;
        if is_main_agent {
            string(&event["error"]).clone_into(&mut self.error_code);
        }
        if event["error"].is_string() {
            return;
        }

        // An alias is not among the listed commands, yet runs.
        if event["local_command_source"].is_string() {
            let is_unavailable = event["local_command_outcome"]["kind"] == "unavailable_headless";
            self.command_error =
                is_unavailable.then(|| string(&message["content"][0]["text"]).to_owned());
        }

        self.model_answered = true;
        self.spending.read_message(message);
        for block in list(&message["content"]) {
            match string(&block["type"]) {
                "text" if is_main_agent => self.messages.push(string(&block["text"])),
                "tool_use" => self.read_tool_use(block),
                _ => {}
            }
        }
    }

    fn read_tool_use(&mut self, block: &Value) {
        let tool = string(&block["name"]);
        self.activity = Some(to_activity(&self.describe_tool_use(tool, &block["input"])));
        if EDIT_TOOLS.contains(&tool) {
            self.edit_call_ids.insert(string(&block["id"]).to_owned());
        }
    }

    fn read_tool_results(&mut self, event: &Value) {
        for block in list(&event["message"]["content"]) {
            let is_edit = self.edit_call_ids.contains(string(&block["tool_use_id"]));
            self.has_edited |= is_edit && block["is_error"] != true;
        }
    }

    fn read_result(&mut self, event: Value) {
        self.spending.read_result(&event);
        self.result = ResultEvent::new(event);
        self.has_final_result = true;
        if !self.result_is_error() {
            self.messages.push(self.result.text());
        }
    }

    fn describe_tool_use(&self, tool: &str, input: &Value) -> String {
        let subject = TOOL_SUBJECTS.iter().find_map(|key| input[key].as_str());
        format_action(tool, subject.unwrap_or_default(), &self.workspace)
    }

    fn result_is_error(&self) -> bool {
        self.result.is_error(&self.error_code)
    }

    fn ended_in_error(&self) -> bool {
        self.has_final_result
            && (self.result_is_error() || self.result.terminal_reason() == Some(NEAR_USAGE_LIMIT))
    }

    /// Whether the plan's limit blocks requests. With overage in use the plan's window is
    /// `rejected` too, yet requests go through.
    fn is_rate_limited(&self) -> bool {
        self.rate_limit["status"] == "rejected" && !spending::is_overage(&self.rate_limit)
    }

    fn needs_credits(&self) -> bool {
        self.is_rate_limited() && self.rate_limit["errorCode"] == "credits_required"
    }

    /// Returns when the limit that blocks requests resets, if waiting helps.
    fn limit_resets_at(&self, now: Timestamp) -> Option<Timestamp> {
        if !self.is_rate_limited() || self.needs_credits() {
            return None;
        }
        reset::from_unix_time(self.rate_limit["resetsAt"].as_f64()?, now)
    }

    /// Classifies the error by its structured fields first, and then by its message.
    fn classify_error(&self, message: &str) -> Option<ErrorClass> {
        match self.error_code.as_str() {
            "authentication_failed"
            | "oauth_org_not_allowed"
            | "account_on_hold"
            | "verification_required"
            | "cloud_credential_error"
            | "model_not_found" => return Some(ErrorClass::Configuration),
            "billing_error" => return Some(ErrorClass::Billing),
            "overloaded" | "server_error" => return Some(ErrorClass::Transient),
            _ => {}
        }

        let terminal_reason = self.result.terminal_reason();
        match terminal_reason {
            Some("prompt_too_long") => return Some(ErrorClass::TooLarge),
            Some("max_turns") => return None,
            _ => {}
        }

        let by_message = ErrorClass::of(self.result.api_error_status(), message);
        match self.result.startup_failure_reason() {
            Some("org_config_required_unavailable") => return Some(ErrorClass::Transient),
            Some(_) => return by_message.or(Some(ErrorClass::Configuration)),
            None => {}
        }

        if self.needs_credits() || by_message == Some(ErrorClass::Billing) {
            Some(ErrorClass::Billing)
        } else if self.error_code == "rate_limit" || terminal_reason == Some(NEAR_USAGE_LIMIT) {
            Some(ErrorClass::Quota)
        } else {
            by_message.or(self.is_rate_limited().then_some(ErrorClass::Quota))
        }
    }

    /// Judges the call. `error` describes how it failed, in case it did.
    fn judge(&self, reply: &ModelReply, error: &AgentError, end: &CallEnd) -> Verdict {
        if let Some(message) = &self.command_error {
            return verdict::fatal(to_cause(message));
        }

        if !self.has_final_result {
            if error.resets_at.is_none() {
                return errors::judge_without_final_event(PROGRAM, self.session_id.as_deref(), end);
            }
            let message = "claude hit its usage limit";
            return AgentError { message, ..*error }.verdict(end);
        }

        if self.result.subtype() == "error_max_budget_usd" {
            return if self.has_own_budget {
                verdict::fatal(format!(
                    "it reached the {BUDGET_FLAG} that its worker passes"
                ))
            } else {
                Verdict::OverBudget
            };
        }

        if self.ended_in_error() {
            return error.verdict(end);
        }
        self.judge_answer(reply, end.produced_files || self.has_edited)
    }

    /// Judges a result that is not an error.
    fn judge_answer(&self, reply: &ModelReply, produced_files: bool) -> Verdict {
        let answer = self.result.text().trim();
        let terminal_reason = self.result.terminal_reason();

        // If no model was asked, Claude Code's own complaint is all that there is.
        let is_only_output = !answer.contains('\n') && terminal_reason.is_none() && !produced_files;
        let is_unknown_command = UNKNOWN_COMMAND_PREFIXES
            .iter()
            .any(|prefix| answer.starts_with(prefix));
        if is_only_output && is_unknown_command {
            return verdict::fatal(to_cause(answer));
        }

        match (self.result.stop_reason(), terminal_reason) {
            ("refusal", _) => verdict::fatal("the model declined the item"),
            ("max_tokens", _) => {
                Verdict::failed("the answer was cut off at the model's output limit")
            }
            (_, None | Some("" | "completed")) => reply.verdict(&self.denials(), produced_files),
            (_, Some(reason)) => {
                Verdict::failed(to_cause(&format!("claude stopped early: {reason}")))
            }
        }
    }

    fn denials(&self) -> Vec<Denial> {
        self.result
            .permission_denials()
            .iter()
            .map(|denial| {
                let tool = string(&denial["tool_name"]);
                Denial {
                    action: self.describe_tool_use(tool, &denial["tool_input"]),
                    is_edit: EDIT_TOOLS.contains(&tool),
                }
            })
            .collect()
    }

    /// Whether the session to resume is gone, or has outgrown the model's context.
    fn cannot_resume(&self, error: &AgentError, end: &CallEnd) -> bool {
        if !self.is_resumed || self.model_answered {
            return false;
        }

        let startup_failure = self.result.startup_failure_reason().unwrap_or_default();
        let is_gone = [startup_failure, error.message, end.stderr_tail]
            .iter()
            .any(|text| {
                CANNOT_RESUME_PHRASES
                    .iter()
                    .any(|phrase| text.contains(phrase))
            });
        is_gone || (self.ended_in_error() && error.is_too_large_from_start())
    }
}

impl EventReader for ClaudeReader {
    fn read_line(&mut self, line: &str) {
        let Ok(mut event) = serde_json::from_str::<Value>(line) else {
            return;
        };

        let session_id = string(&event["session_id"]);
        if !session_id.is_empty() && event["startup_failure_reason"].is_null() {
            self.session_id = Some(session_id.to_owned());
        }

        match (string(&event["type"]), string(&event["subtype"])) {
            ("system", "init") => self.read_init(&event),
            ("system", "api_retry") => {
                let error = string(&event["error"]);
                self.activity = Some(format_activity("Retry:", error, &self.workspace));
            }
            ("assistant", _) => self.read_assistant(&event),
            ("user", _) => self.read_tool_results(&event),
            ("rate_limit_event", _) => {
                self.rate_limit = event["rate_limit_info"].take();
                self.spending.read_rate_limit(&self.rate_limit);
            }
            ("result", _) => self.read_result(event),
            _ => {}
        }
    }

    fn session(&self) -> Option<Session> {
        Some(
            self.spending
                .session(self.session_id.clone()?, &self.result),
        )
    }

    fn activity(&self) -> Option<&str> {
        self.activity.as_deref()
    }

    fn is_finished(&self) -> bool {
        // Nothing that follows an unknown command is worth paying for.
        self.has_final_result || self.command_error.is_some()
    }

    fn should_kill(&self) -> bool {
        self.spending.is_unexpectedly_billed() && !self.is_finished()
    }

    fn version(&self) -> Option<String> {
        self.version.clone()
    }

    fn conclude(&self, end: &CallEnd) -> Conclusion {
        let reply = self.messages.to_reply(self.result.structured_output());
        let message = self.result.error_message(&self.error_code);
        let error = AgentError {
            class: self.classify_error(&message),
            message: &message,
            resets_at: self.limit_resets_at(end.now),
            model_answered: self.model_answered,
        };

        let pause = self.spending.pause(end.now);
        let verdict = self.judge(&reply, &error, end);
        let verdict = match &pause {
            // It was killed to stop the bill, so whatever it lacks is not the item's fault.
            Some(outage) if end.status.is_none() && verdict.failure().is_some() => {
                Verdict::Unavailable(outage.clone())
            }
            _ => verdict,
        };

        let failed_midway = self.model_answered && self.result_is_error();
        Conclusion {
            session_lost: verdict != Verdict::Succeeded && self.cannot_resume(&error, end),
            verdict,
            answer: reply.answer,
            report: reply.report,
            has_report: reply.has_report,
            denials: self.denials(),
            cost: self.spending.cost(&self.result, failed_midway),
            pause,
        }
    }
}
