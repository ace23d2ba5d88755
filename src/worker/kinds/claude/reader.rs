//! Reads Claude Code's `stream-json` events, and judges the call.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::error::{ErrorSigns, NEAR_USAGE_LIMIT};
use super::result::ResultEvent;
use super::spending::Spending;
use super::{BUDGET_FLAG, PROGRAM};
use crate::base::text;
use crate::model::stored::{Session, Verdict};
use crate::worker::kinds::CallRequest;
use crate::worker::kinds::shared::error_class::ErrorClass;
use crate::worker::kinds::shared::errors::{self, AgentError, to_cause};
use crate::worker::kinds::shared::events::{
    CallEnd, Conclusion, EventReader, format_action, format_activity, to_activity,
};
use crate::worker::kinds::shared::json::{list, string};
use crate::worker::kinds::shared::reply::{Denial, ModelReply};
use crate::worker::kinds::shared::transcript::Transcript;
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

/// How Claude Code says, on standard error alone, that it ignores the project's own permissions.
const UNTRUSTED_PHRASE: &str = "has not been trusted";
const UNTRUSTED_ADVICE: &str = "claude ignores `permissions.allow` in the project's settings until \
    you trust the folder; run `claude` in it once, or set the worker's `allowed_tools`";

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
    transcript: Transcript,
    /// The model's latest step was a tool call, not a message.
    is_using_tools: bool,
    /// The ids of the commands and MCP calls that have no result yet.
    running_call_ids: HashSet<String>,
    model_answered: bool,
    /// The ids of the calls of tools that edit.
    edit_call_ids: HashSet<String>,
    /// An edit went through. In the project's own directory fbatch cannot tell whose change it is.
    has_edited: bool,
    error_signs: ErrorSigns,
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
            string(&event["error"]).clone_into(&mut self.error_signs.code);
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

        for id in list(&event["supersedes"]).iter().filter_map(Value::as_str) {
            self.transcript.remove(id);
        }

        self.model_answered = true;
        self.error_signs.retried_error = None;
        self.spending.read_message(message);
        for block in list(&message["content"]) {
            match string(&block["type"]) {
                "text" if is_main_agent && !string(&block["text"]).trim().is_empty() => {
                    self.transcript
                        .push(string(&event["uuid"]), string(&block["text"]));
                    self.is_using_tools = false;
                }
                "tool_use" => self.read_tool_use(block),
                _ => {}
            }
        }
    }

    fn read_tool_use(&mut self, block: &Value) {
        let tool = string(&block["name"]);
        self.activity = Some(to_activity(&describe_tool_use(
            tool,
            &block["input"],
            &self.workspace,
        )));
        self.transcript.note_tool_call();
        self.is_using_tools = true;

        let id = string(&block["id"]).to_owned();
        if EDIT_TOOLS.contains(&tool) {
            self.edit_call_ids.insert(id);
        } else if tool == "Bash" || tool.starts_with("mcp__") {
            self.running_call_ids.insert(id);
        }
    }

    /// Reads the results of tools, or the text with which Claude Code makes the model go on.
    fn read_user(&mut self, event: &Value) {
        self.transcript.note_end_of_turn();

        for block in list(&event["message"]["content"]) {
            let id = string(&block["tool_use_id"]);
            self.running_call_ids.remove(id);
            let is_edit = self.edit_call_ids.contains(id);
            self.has_edited |= is_edit && block["is_error"] != true;
        }
    }

    fn read_result(&mut self, event: Value) {
        self.spending.read_result(&event);
        self.result = ResultEvent::new(event);
        self.has_final_result = true;
        if !self.result_is_error() {
            self.transcript.push("", self.result.text());
        }
        self.transcript.note_end_of_turn();
        self.running_call_ids.clear();
    }

    fn read_retry(&mut self, event: &Value) {
        let error = string(&event["error"]);
        self.activity = Some(format_activity("Retry:", error, &self.workspace));
        self.error_signs.retried_error = Some(error.to_owned());
    }

    fn result_is_error(&self) -> bool {
        self.result.is_error(&self.error_signs.code)
    }

    fn ended_in_error(&self) -> bool {
        self.has_final_result
            && (self.result_is_error() || self.result.terminal_reason() == Some(NEAR_USAGE_LIMIT))
    }

    /// Judges the call. `error` describes how it failed, in case it did.
    fn judge(&self, reply: &ModelReply, error: &AgentError, end: &CallEnd) -> Verdict {
        if let Some(message) = &self.command_error {
            return verdict::fatal(to_cause(message));
        }

        if !self.has_final_result {
            return self.judge_without_result(error, end);
        }

        let produced_files = end.produced_files || self.has_edited;
        if self.finished_at_cap(reply)
            && reply.verdict(&self.denials(), produced_files) == Verdict::Succeeded
        {
            return Verdict::Succeeded;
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
        self.judge_answer(reply, produced_files)
    }

    fn judge_without_result(&self, error: &AgentError, end: &CallEnd) -> Verdict {
        let message = match (error.resets_at, &self.error_signs.retried_error) {
            (Some(_), _) => "claude hit its usage limit".to_owned(),
            (None, Some(code)) => format!("claude ended while it waited for the API ({code})"),
            (None, None) => {
                return errors::judge_without_final_event(PROGRAM, self.session_id.as_deref(), end);
            }
        };

        let error = AgentError {
            class: ErrorClass::Transient,
            message: &message,
            ..*error
        };
        error.verdict(end)
    }

    /// Whether a cap on money or turns ended the call only after the model had answered or asked.
    fn finished_at_cap(&self, reply: &ModelReply) -> bool {
        let is_at_cap = matches!(
            self.result.subtype(),
            "error_max_budget_usd" | "error_max_turns"
        );
        // A report says nothing about the work that a hook made the model do after it.
        let has_answered = self.result.stop_reason() == "end_turn"
            || (reply.claims_finished() && reply.ends_with_report);
        let has_asked = !reply.report.questions.is_empty();

        is_at_cap && (has_asked || (has_answered && !self.is_using_tools))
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
            // A Stop hook runs only once the model has answered.
            (_, None | Some("" | "completed" | "stop_hook_prevented")) => {
                reply.verdict(&self.denials(), produced_files)
            }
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
                    action: describe_tool_use(tool, &denial["tool_input"], &self.workspace),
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

/// Describes a call in one line, such as `Edit src/x.rs`.
pub(super) fn describe_tool_use(tool: &str, input: &Value, workspace: &Path) -> String {
    let subject = TOOL_SUBJECTS.iter().find_map(|key| input[key].as_str());
    format_action(tool, subject.unwrap_or_default(), workspace)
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
            ("system", "api_retry") => self.read_retry(&event),
            ("assistant", _) => self.read_assistant(&event),
            ("user", _) => self.read_user(&event),
            ("rate_limit_event", _) => {
                self.error_signs.rate_limit = event["rate_limit_info"].take();
                self.spending.read_rate_limit(&self.error_signs.rate_limit);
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

    fn is_waiting(&self) -> bool {
        !self.running_call_ids.is_empty()
    }

    fn should_kill(&self) -> bool {
        self.spending.is_unexpectedly_billed() && !self.is_finished()
    }

    fn version(&self) -> Option<String> {
        self.version.clone()
    }

    fn conclude(&self, end: &CallEnd) -> Conclusion {
        let reply = self.transcript.to_reply(self.result.structured_output());
        let message = self.result.error_message(&self.error_signs.code);
        let error = AgentError {
            class: self.error_signs.classify(&self.result, self.model_answered),
            message: &message,
            resets_at: self.error_signs.limit_resets_at(end.now),
            window: self.error_signs.limit_window(),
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
            remarks: reply.remarks,
            report: reply.report,
            has_report: reply.has_report,
            unfinished_before: reply.unfinished_before,
            denials: self.denials(),
            denial_advice: end
                .stderr_tail
                .contains(UNTRUSTED_PHRASE)
                .then_some(UNTRUSTED_ADVICE),
            cost: self.spending.cost(&self.result, failed_midway),
            pause,
        }
    }
}
