//! Judges a chat endpoint's response. An answer that was cut off is not a success.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::request::{ChatEvent, ChatResponse};
use crate::base::time;
use crate::model::stored::{Outage, PausedUntil, Verdict};
use crate::worker::kinds::shared::errors::{self, AgentError, ErrorClass, to_cause};
use crate::worker::kinds::shared::events::{CallEnd, Conclusion, EventReader};
use crate::worker::kinds::shared::json::{list, string};
use crate::worker::kinds::shared::reply::{LastMessages, ModelReply};
use crate::worker::kinds::shared::reset;
use crate::worker::verdict;

#[derive(Default)]
pub(super) struct OpenaiReader {
    event: Option<ChatEvent>,
    /// The response's body, or null if it is not JSON.
    body: Value,
}

impl OpenaiReader {
    fn choice(&self) -> &Value {
        &self.body["choices"][0]
    }

    fn reply(&self) -> ModelReply {
        // The content is either text or a list of parts.
        let content = &self.choice()["message"]["content"];
        let text: String = match content.as_str() {
            Some(text) => text.to_owned(),
            None => list(content)
                .iter()
                .map(|part| string(&part["text"]))
                .collect(),
        };

        let mut messages = LastMessages::default();
        messages.push(&text);
        messages.to_reply(None)
    }

    /// Judges a chat completion. A failure is fatal if the same request would end the same way.
    fn judge_answer(&self, reply: &ModelReply) -> Verdict {
        let refusal = string(&self.choice()["message"]["refusal"]);

        match string(&self.choice()["finish_reason"]) {
            "length" => verdict::fatal(
                "the answer was cut off; raise the worker's `max_tokens` or the server's context",
            ),
            "content_filter" => verdict::fatal("the server's content filter stopped the answer"),
            reason @ ("tool_calls" | "function_call" | "error" | "abort") => {
                Verdict::failed(format!("the answer ended early: {reason}"))
            }
            _ if refusal.is_empty() => reply.verdict(&[], false),
            _ => verdict::fatal(to_cause(&format!("the model declined the item: {refusal}"))),
        }
    }

    /// Judges any response that is not a chat completion.
    fn judge_error(&self, response: &ChatResponse, end: &CallEnd) -> Verdict {
        let error = &self.body["error"];
        let status = match error["code"].as_u64() {
            // A gateway may send its provider's error with a status of 200.
            Some(code) if response.status == 200 => code,
            _ => response.status.into(),
        };
        if status == 200 && error.is_null() {
            let cause = "the server's answer is not a chat completion; check the worker's `url`";
            return verdict::worker_unavailable(cause.to_owned());
        }

        let message = error["message"]
            .as_str()
            .or(error.as_str())
            .unwrap_or(&response.body);
        let retry_after = response.retry_after.as_deref();
        let error = AgentError {
            class: classify_error(status, error, message),
            message: &format!("HTTP {status}: {message}"),
            resets_at: retry_after.and_then(|header| parse_retry_after(header, end.now)),
            model_answered: false,
        };
        error.verdict(end)
    }
}

fn classify_error(status: u64, error: &Value, message: &str) -> Option<ErrorClass> {
    let code = string(&error["code"]);
    let error_type = string(&error["type"]);
    if let Some(class) = ErrorClass::of(Some(status), &format!("{code} {error_type} {message}")) {
        return Some(class);
    }

    let settings = ["model", "max_tokens", "max_completion_tokens"];
    let names_a_setting =
        settings.contains(&string(&error["param"])) || message.contains("model is required");
    names_a_setting.then_some(ErrorClass::Configuration)
}

/// Reads a `Retry-After` header, which holds seconds or a date.
fn parse_retry_after(header: &str, now: Timestamp) -> Option<Timestamp> {
    let retry_at = match header.trim().parse() {
        Ok(seconds) => time::saturating_add(now, Duration::try_from_secs_f64(seconds).ok()?),
        Err(_) => jiff::fmt::rfc2822::parse(header).ok()?.timestamp(),
    };
    reset::if_plausible(retry_at, now)
}

impl EventReader for OpenaiReader {
    fn read_line(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str(line) else {
            return;
        };
        if let ChatEvent::Response(response) = &event {
            self.body = serde_json::from_str(&response.body).unwrap_or(Value::Null);
        }
        self.event = Some(event);
    }

    fn is_finished(&self) -> bool {
        self.event.is_some()
    }

    fn conclude(&self, end: &CallEnd) -> Conclusion {
        let reply = self.reply();
        let verdict = match &self.event {
            Some(ChatEvent::Response(response)) => {
                if response.status == 200 && self.choice().is_object() {
                    self.judge_answer(&reply)
                } else {
                    self.judge_error(response, end)
                }
            }
            Some(ChatEvent::Unreachable {
                message,
                needs_user,
            }) => Verdict::Unavailable(Outage::new(
                to_cause(message),
                if *needs_user {
                    PausedUntil::UserResumes
                } else {
                    PausedUntil::Unknown
                },
            )),
            None => errors::judge_without_final_event("the request", None, end),
        };

        Conclusion {
            verdict,
            answer: reply.answer,
            report: reply.report,
            has_report: reply.has_report,
            denials: Vec::new(),
            cost: super::cost::of(&self.body["usage"]),
            pause: None,
            session_lost: false,
        }
    }
}
