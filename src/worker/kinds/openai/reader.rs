//! Judges a chat endpoint's response. An answer that was cut off is not a success.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::content;
use super::request::{ChatEvent, ChatResponse};
use crate::base::time;
use crate::model::stored::{Outage, PausedUntil, Verdict};
use crate::worker::kinds::shared::error_class::ErrorClass;
use crate::worker::kinds::shared::errors::{self, AgentError, to_cause};
use crate::worker::kinds::shared::events::{CallEnd, Conclusion, EventReader};
use crate::worker::kinds::shared::json::string;
use crate::worker::kinds::shared::reply::ModelReply;
use crate::worker::kinds::shared::reset;
use crate::worker::kinds::shared::transcript::Transcript;
use crate::worker::verdict;

/// The values of `finish_reason` by which servers say that the model ended its answer itself. Some
/// give none.
const NORMAL_ENDS: [&str; 8] = [
    "",
    "stop",
    "stop_sequence",
    "end_turn",
    "eos",
    "eos_token",
    "complete",
    "completed",
];
/// How long after a firewall's refusal another item is tried.
const FIREWALL_PAUSE: Duration = Duration::from_secs(5);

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
        let mut transcript = Transcript::default();
        transcript.push("", &content::answer(&self.choice()["message"]["content"]));
        transcript.to_reply(None)
    }

    /// Returns the error, from whichever place this server puts it.
    fn error(&self) -> Option<&Value> {
        let places = [
            &self.choice()["error"],
            &self.body["error"],
            &self.body[0]["error"],
        ];
        let bare = (self.body["object"] == "error").then_some(&self.body);
        places
            .into_iter()
            .find(|error| error.is_object() || !string(error).is_empty())
            .or(bare)
    }

    fn judge_response(
        &self,
        response: &ChatResponse,
        reply: &ModelReply,
        end: &CallEnd,
    ) -> Verdict {
        let error = self.error();
        if response.status != 200 || error.is_some() {
            return judge_error(response, error.unwrap_or(&Value::Null), end);
        }
        if self.choice().is_object() {
            return self.judge_answer(reply);
        }

        let text = response.body.trim();
        let is_broken_json = self.body.is_null() && text.starts_with('{');
        if text.is_empty() || is_broken_json || self.body.get("choices").is_some() {
            return outage("the server's answer is empty or incomplete");
        }
        let cause = "the server's answer is not a chat completion; check the worker's `url`";
        verdict::worker_unavailable(cause.to_owned())
    }

    /// Judges a chat completion. A failure is fatal if the same request would end the same way.
    fn judge_answer(&self, reply: &ModelReply) -> Verdict {
        let refusal = string(&self.choice()["message"]["refusal"]);
        let finish_reason = string(&self.choice()["finish_reason"]).to_lowercase();

        match finish_reason.as_str() {
            "length" | "model_length" | "max_tokens" | "model_context_window_exceeded" => {
                verdict::fatal(
                    "the answer was cut off; raise the worker's `max_tokens` or the server's context",
                )
            }
            "content_filter" => verdict::fatal("the server's content filter stopped the answer"),
            "refusal" => verdict::fatal("the model declined the item"),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                outage(&format!("the server ended the answer early: {reason}"))
            }
            reason @ ("tool_calls" | "function_call") => {
                Verdict::failed(format!("the answer ended early: {reason}"))
            }
            _ if !refusal.is_empty() => {
                verdict::fatal(to_cause(&format!("the model declined the item: {refusal}")))
            }
            // The report comes last, so it shows that the answer is whole.
            reason if NORMAL_ENDS.contains(&reason) || reply.has_report => {
                reply.verdict(&[], false)
            }
            reason => verdict::fatal(to_cause(&format!(
                "the answer may be cut off, as the server ended it with: {reason}"
            ))),
        }
    }
}

fn outage(cause: &str) -> Verdict {
    Verdict::Unavailable(Outage::new(cause, PausedUntil::Unknown))
}

/// Judges a response that reports a failure. `error` is null if its body has no known shape.
fn judge_error(response: &ChatResponse, error: &Value, end: &CallEnd) -> Verdict {
    let status = match error["code"].as_u64() {
        // A gateway may send its provider's error with a status of 200.
        Some(code) if response.status == 200 => code,
        _ => response.status.into(),
    };
    let message = error["message"]
        .as_str()
        .or(error.as_str())
        .unwrap_or(&response.body);
    // OpenRouter's own message may say only that its provider failed.
    let message = format!("{message} {}", string(&error["metadata"]["raw"]));

    let retry_after = response.retry_after.as_deref();
    // A web page in place of the API's answer is a firewall's, which may refuse just one prompt.
    let is_firewall = status == 403 && response.body.trim_start().starts_with('<');
    let next_try = is_firewall.then(|| time::saturating_add(end.now, FIREWALL_PAUSE));

    let error = AgentError {
        class: ErrorClass::of_api_error(Some(status), error, &message),
        message: &format!("HTTP {status}: {message}"),
        resets_at: retry_after
            .and_then(|header| parse_retry_after(header, end.now))
            .or(next_try),
        window: None,
        model_answered: false,
    };
    error.verdict(end)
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
            Some(ChatEvent::Response(response)) => self.judge_response(response, &reply, end),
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
            remarks: reply.remarks,
            report: reply.report,
            has_report: reply.has_report,
            unfinished_before: reply.unfinished_before,
            denials: Vec::new(),
            denial_advice: None,
            cost: super::cost::of(&self.body["usage"]),
            pause: None,
            session_lost: false,
        }
    }
}
