//! Reads Claude Code's `stream-json` events. A `result` whose subtype is `success` may still be an error.

mod launch;

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

pub(super) use self::launch::launch;
use super::fault::{self, AgentError, ErrorClass};
use super::reply::{Denial, LastMessages, ModelReply};
use super::{
    CallEnd, CallRequest, Conclusion, EventReader, activity, added, list, reset, string, sum,
};
use crate::base::text;
use crate::model::stored::{Cost, Outage, PausedUntil, Session, Verdict};

/// From this version on, a resumed session's totals include its earlier processes.
const TOTALS_CARRY_OVER: [u32; 3] = [2, 1, 277];
/// Values of `apiKeySource` that mean a bill.
const METERED_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "apiKeyHelper", "/login managed key"];
const CAP_FLAG: &str = "--max-budget-usd";
const EDITORS: [&str; 4] = ["Edit", "Write", "MultiEdit", "NotebookEdit"];
const NO_SUCH_COMMAND: [&str; 3] = [
    "Unknown command: ",
    "Unknown skill: ",
    "Unknown slash command: ",
];
/// The session is gone, is in use, or belongs to another account.
const NO_RESUME: [&str; 5] = [
    "resume_target_not_found",
    "worktree_resume_refused",
    "session_held_by_background",
    "No conversation found",
    "--allow-account-switch",
];

#[derive(Default)]
pub(super) struct Claude {
    workspace: PathBuf,
    metered: bool,
    allow_overage: bool,
    /// The person passes a cap of their own, which a resume would start afresh.
    own_cap: bool,
    /// The name of the recipe's command, without its slash.
    slash_command: Option<String>,
    resumed: bool,
    /// The totals that this process counts on from.
    before: Session,

    id: Option<String>,
    version: Option<String>,
    /// Where a key came from, if one pays.
    key_source: Option<String>,
    /// Why the recipe's command did not run.
    command_error: Option<String>,
    activity: Option<String>,
    said: LastMessages,
    /// The model has answered at least once.
    worked: bool,
    /// The ids of the calls of tools that edit.
    edits: HashSet<String>,
    /// One of them went through. In the project's own folder fbatch cannot tell whose change it is.
    edited: bool,
    /// The id of the last message, which comes again with each of its blocks.
    message: String,
    /// A lower bound, until the result gives the count.
    streamed_tokens: Option<u64>,
    /// The error code of the last message.
    error: String,
    /// The latest `rate_limit_info`.
    limit: Value,
    /// The latest one that showed paid overage.
    overage: Option<Value>,
    result: Value,
    finished: bool,
}

impl Claude {
    pub(super) fn new(call: &CallRequest) -> Self {
        let name = call
            .prompt
            .split_whitespace()
            .next()
            .and_then(|word| word.strip_prefix('/'));
        Self {
            workspace: call.workspace.to_owned(),
            metered: call.worker.is_metered(),
            allow_overage: call.worker.allow_overage,
            own_cap: call
                .worker
                .command
                .iter()
                .chain(&call.worker.args)
                .any(|arg| arg.starts_with(CAP_FLAG)),
            slash_command: name.filter(|_| call.slash_command).map(str::to_owned),
            resumed: call.resume.is_some(),
            before: call.resume.cloned().unwrap_or_default(),
            ..Self::default()
        }
    }

    fn read_init(&mut self, event: &Value) {
        self.version = event["claude_code_version"]
            .as_str()
            .map(|version| text::truncate(&text::one_line(version), 40));
        let version = string(&event["claude_code_version"])
            .split('.')
            .map_while(|part| part.parse().ok());
        let version: Vec<u32> = version.collect();
        if version.len() == 3 && version[..] < TOTALS_CARRY_OVER[..] {
            self.before = Session::default();
        }
        let source = string(&event["apiKeySource"]);
        self.key_source = METERED_SOURCES.contains(&source).then(|| source.to_owned());
        // Newer versions hand an unknown command to the model as text, and call whatever it says a success.
        if let (Some(name), Some(known)) = (&self.slash_command, event["slash_commands"].as_array())
        {
            let known = || known.iter().map(string);
            if !known().any(|command| command == name) {
                let hint = text::closest_match(name, known())
                    .map(|near| format!("; the nearest is /{near}"));
                self.command_error = Some(format!(
                    "Unknown command: /{name}{}",
                    hint.unwrap_or_default()
                ));
            }
        }
    }

    fn read_assistant(&mut self, event: &Value) {
        let message = &event["message"];
        let is_main = event["parent_tool_use_id"].is_null();
        self.finished = false;
        if is_main {
            string(&event["error"]).clone_into(&mut self.error);
        }
        if event["error"].is_string() {
            return;
        }
        // An alias is not among the listed commands, yet runs.
        if event["local_command_source"].is_string() {
            let unavailable = event["local_command_outcome"]["kind"] == "unavailable_headless";
            self.command_error =
                unavailable.then(|| string(&message["content"][0]["text"]).to_owned());
        }
        self.worked = true;
        if message["id"] != self.message.as_str() {
            string(&message["id"]).clone_into(&mut self.message);
            let tokens = sum(
                &message["usage"],
                &[
                    "input_tokens",
                    "cache_creation_input_tokens",
                    "output_tokens",
                ],
            );
            self.streamed_tokens = self
                .streamed_tokens
                .into_iter()
                .chain(tokens)
                .reduce(u64::saturating_add);
        }
        for block in list(&message["content"]) {
            match string(&block["type"]) {
                "text" if is_main => self.said.push(string(&block["text"])),
                "tool_use" => {
                    self.activity = Some(self.describe(&block["name"], &block["input"]));
                    if EDITORS.contains(&string(&block["name"])) {
                        self.edits.insert(string(&block["id"]).to_owned());
                    }
                }
                _ => {}
            }
        }
    }

    fn describe(&self, tool: &Value, input: &Value) -> String {
        let keys = [
            "file_path",
            "notebook_path",
            "command",
            "pattern",
            "url",
            "query",
            "description",
        ];
        activity(
            string(tool),
            keys.iter()
                .find_map(|key| input[key].as_str())
                .unwrap_or_default(),
            &self.workspace,
        )
    }

    /// Whether `result` holds an error's words. After a denial that auto mode could not check, it holds the model's.
    fn is_error(&self) -> bool {
        let result = &self.result;
        let unchecked = list(&result["permission_denials"])
            .iter()
            .any(|denial| denial["auto_mode_unchecked"] == true);
        let from_api = !self.error.is_empty()
            || result["terminal_reason"] == "api_error"
            || result["api_error_status"].is_u64();
        result["is_error"] == true && (from_api || !unchecked)
            || string(&result["subtype"]).starts_with("error")
    }

    /// The session's totals. After a crash or a failed start they read zero, which says nothing.
    fn totals(&self) -> (Option<f64>, Option<u64>) {
        let models = self.result["modelUsage"]
            .as_object()
            .into_iter()
            .flat_map(|models| models.values());
        let counts = models.filter_map(|usage| {
            sum(
                usage,
                &["inputTokens", "cacheCreationInputTokens", "outputTokens"],
            )
        });
        let usd = self.result["total_cost_usd"]
            .as_f64()
            .filter(|usd| *usd > 0.0);
        (
            usd,
            counts
                .reduce(u64::saturating_add)
                .filter(|tokens| *tokens > 0),
        )
    }

    fn cost(&self) -> Cost {
        let free = self.result["total_cost_usd"].is_number() && !(self.worked && self.is_error());
        let usd = self
            .totals()
            .0
            .map(|total| added(total, self.before.total_usd))
            .or(free.then_some(0.0));
        Cost {
            // The subtraction leaves noise in the last digits.
            usd: usd.map(|usd| (usd * 1e9).round() / 1e9),
            estimate: !self.metered && self.key_source.is_none(),
            tokens: self.tokens(),
        }
    }

    fn error_message(&self) -> String {
        let result = &self.result;
        let errors = list(&result["errors"])
            .iter()
            .map(string)
            .collect::<Vec<_>>()
            .join("; ");
        let candidates = [
            string(&result["result"]),
            &errors,
            &self.error,
            string(&result["terminal_reason"]),
        ];
        let message = candidates.into_iter().find(|text| !text.trim().is_empty());
        message.map_or_else(
            || format!("claude reported an error ({})", string(&result["subtype"])),
            str::to_owned,
        )
    }

    fn failure<'a>(&self, message: &'a str, now: Timestamp) -> AgentError<'a> {
        let result = &self.result;
        // With overage in use the plan's window is `rejected` too, yet requests go through.
        let rejected = self.limit["status"] == "rejected" && self.limit["isUsingOverage"] != true;
        let needs_credits = rejected && self.limit["errorCode"] == "credits_required";
        let worded = ErrorClass::of(result["api_error_status"].as_u64(), message);
        let fault = match (self.error.as_str(), string(&result["terminal_reason"])) {
            (
                "authentication_failed"
                | "oauth_org_not_allowed"
                | "account_on_hold"
                | "verification_required",
                _,
            )
            | ("cloud_credential_error" | "model_not_found", _) => Some(ErrorClass::Setup),
            ("billing_error", _) => Some(ErrorClass::Billing),
            ("overloaded" | "server_error", _) => Some(ErrorClass::Transient),
            (_, "prompt_too_long") => Some(ErrorClass::TooLarge),
            (_, "max_turns") => None,
            _ if result["startup_failure_reason"] == "org_config_required_unavailable" => {
                Some(ErrorClass::Transient)
            }
            _ if result["startup_failure_reason"].is_string() => worded.or(Some(ErrorClass::Setup)),
            _ if needs_credits => Some(ErrorClass::Billing),
            ("rate_limit", _) | (_, "five_hour_line_reached") => worded
                .filter(|fault| *fault == ErrorClass::Billing)
                .or(Some(ErrorClass::Quota)),
            _ => worded.or(rejected.then_some(ErrorClass::Quota)),
        };
        let resets = self.limit["resetsAt"]
            .as_f64()
            .filter(|_| rejected && !needs_credits);
        let resets = resets.and_then(|seconds| reset::from_epoch(seconds, now));
        AgentError {
            fault,
            message,
            resets,
            worked: self.worked,
        }
    }

    /// Judges a result that is not an error.
    fn judge_answer(&self, reply: &ModelReply, produced: bool) -> Verdict {
        let result = &self.result;
        let answer = string(&result["result"]).trim();
        // The command's complaint is all that there is: no model was asked.
        let is_complaint =
            !answer.contains('\n') && result["terminal_reason"].is_null() && !produced;
        if is_complaint
            && NO_SUCH_COMMAND
                .iter()
                .any(|opening| answer.starts_with(opening))
        {
            return Verdict::Fatal {
                cause: fault::cause(answer),
            };
        }
        match (
            string(&result["terminal_reason"]),
            string(&result["stop_reason"]),
        ) {
            (_, "refusal") => {
                return Verdict::Fatal {
                    cause: "the model declined the item".to_owned(),
                };
            }
            (_, "max_tokens") => {
                return Verdict::failed("the answer was cut off at the model's output limit");
            }
            ("" | "completed", _) => {}
            (reason, _) => {
                return Verdict::failed(fault::cause(&format!("claude stopped early: {reason}")));
            }
        }
        let denials = list(&result["permission_denials"])
            .iter()
            .map(|denial| Denial {
                what: self.describe(&denial["tool_name"], &denial["tool_input"]),
                is_edit: EDITORS.contains(&string(&denial["tool_name"])),
            });
        reply.verdict(&denials.collect::<Vec<_>>(), produced)
    }

    fn runs_up_a_bill(&self) -> bool {
        !self.metered
            && (self.key_source.is_some() || (self.overage.is_some() && !self.allow_overage))
    }

    /// Why a subscription's worker must stop before it runs up a bill.
    fn pause(&self, now: Timestamp) -> Option<Outage> {
        if !self.runs_up_a_bill() {
            return None;
        }
        if let Some(source) = &self.key_source {
            let cause = format!(
                "claude pays with an API key from its own settings ({source}); remove it, or set billing = \"api\""
            );
            return Some(Outage {
                cause,
                until: PausedUntil::UserResumes,
            });
        }
        let overage = self.overage.as_ref()?;
        let ends = match overage["resetsAt"].as_f64() {
            Some(seconds) => {
                reset::from_epoch(seconds, now).map_or(PausedUntil::Unknown, PausedUntil::Time)
            }
            // Trying again would be paid for.
            None => PausedUntil::UserResumes,
        };
        let cause =
            "the subscription has begun to use paid overage; allow_overage = true lets it go on"
                .to_owned();
        Some(Outage { cause, until: ends })
    }
}

impl EventReader for Claude {
    fn read_line(&mut self, line: &str) {
        let Ok(mut event) = serde_json::from_str::<Value>(line) else {
            return;
        };
        if let Some(id) = event["session_id"].as_str().filter(|id| !id.is_empty())
            && event["startup_failure_reason"].is_null()
        {
            self.id = Some(id.to_owned());
        }
        match (string(&event["type"]), string(&event["subtype"])) {
            ("system", "init") => self.read_init(&event),
            ("system", "api_retry") => {
                self.activity = Some(activity("Retry:", string(&event["error"]), &self.workspace))
            }
            ("assistant", _) => self.read_assistant(&event),
            ("user", _) => {
                let applied = |block: &Value| {
                    block["is_error"] != true && self.edits.contains(string(&block["tool_use_id"]))
                };
                self.edited |= list(&event["message"]["content"]).iter().any(applied);
            }
            ("rate_limit_event", _) => {
                self.limit = event["rate_limit_info"].take();
                if self.limit["isUsingOverage"] == true {
                    self.overage = Some(self.limit.clone());
                }
            }
            ("result", _) => {
                (self.result, self.finished) = (event, true);
                if !self.is_error() {
                    self.said.push(string(&self.result["result"]));
                }
            }
            _ => {}
        }
    }

    fn session(&self) -> Option<Session> {
        let (usd, tokens) = self.totals();
        Some(Session {
            id: self.id.clone()?,
            total_usd: usd.unwrap_or(self.before.total_usd),
            total_tokens: tokens.unwrap_or(
                self.before
                    .total_tokens
                    .saturating_add(self.tokens().unwrap_or(0)),
            ),
        })
    }

    fn activity(&self) -> Option<&str> {
        self.activity.as_deref()
    }

    fn is_finished(&self) -> bool {
        // Nothing that follows an unknown command is worth paying for.
        self.finished || self.command_error.is_some()
    }

    fn must_halt(&self) -> bool {
        self.runs_up_a_bill() && !self.is_finished()
    }

    fn version(&self) -> Option<String> {
        self.version.clone()
    }

    fn tokens(&self) -> Option<u64> {
        let counted = self
            .totals()
            .1
            .map(|total| added(total, self.before.total_tokens));
        // `usage` leaves out subagents, and covers this process only.
        let main_loop = || {
            sum(
                &self.result["usage"],
                &[
                    "input_tokens",
                    "cache_creation_input_tokens",
                    "output_tokens",
                ],
            )
        };
        counted.or_else(|| main_loop().max(self.streamed_tokens))
    }

    fn conclude(&mut self, exit: &CallEnd, now: Timestamp, zone: &TimeZone) -> Conclusion {
        let reply = self.said.reply(&self.result["structured_output"]);
        let message = self.error_message();
        let failure = self.failure(&message, now);
        let failed = self.finished
            && (self.is_error() || self.result["terminal_reason"] == "five_hour_line_reached");
        let verdict = if let Some(cause) = &self.command_error {
            Verdict::Fatal {
                cause: fault::cause(cause),
            }
        } else if self.finished && self.result["subtype"] == "error_max_budget_usd" {
            match self.own_cap {
                true => Verdict::Fatal {
                    cause: format!("it reached the {CAP_FLAG} that its worker passes"),
                },
                false => Verdict::OverBudget,
            }
        } else if failed {
            failure.verdict(now, zone)
        } else if self.finished {
            self.judge_answer(&reply, exit.produced || self.edited)
        } else if failure.resets.is_some() {
            AgentError {
                message: "claude hit its usage limit",
                ..failure
            }
            .verdict(now, zone)
        } else {
            fault::without_final_event("claude", exit, self.id.is_some(), now, zone)
        };
        let pause = self.pause(now);
        let verdict = match &pause {
            // It was halted, so whatever it lacks is not the item's fault.
            Some(outage) if exit.status.is_none() && verdict.failure().is_some() => {
                Verdict::Unavailable(outage.clone())
            }
            _ => verdict,
        };
        let refusal = string(&self.result["startup_failure_reason"]);
        let gone = [refusal, &message, exit.stderr_tail]
            .iter()
            .any(|text| NO_RESUME.iter().any(|w| text.contains(w)));
        let outgrown = failed && failure.never_fitted();
        Conclusion {
            session_lost: self.resumed
                && !self.worked
                && verdict != Verdict::Succeeded
                && (gone || outgrown),
            verdict,
            answer: reply.answer,
            report: reply.report,
            cost: self.cost(),
            pause,
        }
    }
}
