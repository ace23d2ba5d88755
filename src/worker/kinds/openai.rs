//! A chat endpoint as a worker. The request is made by a child, so that it is timed and stopped like any other
//! attempt. An answer that was cut off is not a success.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::chat::{ChatEvent, ChatRequest};
use super::fault::{self, AgentError, ErrorClass};
use super::reply::{self, LastMessages, ModelReply};
use super::{CallEnd, CallRequest, Conclusion, EventReader, Launch, list, reset, string, sum};
use crate::base::error::{Error, IoContext, Result};
use crate::base::time;
use crate::model::stored::{Cost, Outage, PausedUntil, Session, Verdict};

/// Sent always, since a local model that loops would otherwise write until the timeout.
const MAX_TOKENS: u32 = 4096;

pub(super) fn launch(call: &CallRequest) -> Result<Launch> {
    let worker = call.worker;
    let url = worker.url.clone().ok_or_else(|| {
        Error::Refused(
            "an openai worker needs an address; add one like url = \"http://localhost:11434/v1\""
                .to_owned(),
        )
    })?;
    let mut body = Map::new();
    body.extend(
        worker
            .model
            .as_ref()
            .map(|model| ("model".to_owned(), json!(model))),
    );
    // A small model answers whatever it read last, so the item comes after the instructions.
    let instructions = reply::instructions(call);
    let item = call.prompt;
    let messages =
        json!([{"role": "system", "content": instructions}, {"role": "user", "content": item}]);
    body.insert("messages".to_owned(), messages);
    body.insert(
        "max_tokens".to_owned(),
        json!(worker.max_tokens.unwrap_or(MAX_TOKENS)),
    );
    let command =
        crate::sys::process::own_command(super::CHAT_VERB).context("find", Path::new("fbatch"))?;
    Ok(Launch {
        command,
        stdin: json!(ChatRequest {
            url,
            api_key_env: worker.api_key_env.clone(),
            body
        })
        .to_string(),
    })
}

#[derive(Default)]
pub(super) struct Endpoint {
    event: Option<ChatEvent>,
    /// The response's body, if it is JSON.
    body: Value,
}

impl Endpoint {
    fn reply(&self) -> ModelReply {
        let content = &self.body["choices"][0]["message"]["content"];
        let parts = list(content).iter().map(|part| string(&part["text"]));
        let mut said = LastMessages::default();
        said.push(&parts.chain([string(content)]).collect::<String>());
        said.reply(&Value::Null)
    }

    fn judge_answer(&self, reply: &ModelReply) -> Verdict {
        let choice = &self.body["choices"][0];
        // The same request would be paid for again and end the same way.
        let hopeless = |cause: &str| Verdict::Fatal {
            cause: fault::cause(cause),
        };
        match (
            string(&choice["finish_reason"]),
            string(&choice["message"]["refusal"]),
        ) {
            ("length", _) => hopeless(
                "the answer was cut off; raise the worker's `max_tokens` or the server's context",
            ),
            ("content_filter", _) => hopeless("the server's content filter stopped the answer"),
            (reason @ ("tool_calls" | "function_call" | "error" | "abort"), _) => {
                Verdict::failed(format!("the answer ended early: {reason}"))
            }
            (_, "") => reply.verdict(&[], false),
            (_, refusal) => hopeless(&format!("the model declined the item: {refusal}")),
        }
    }

    fn judge_error(
        &self,
        status: u16,
        body: &str,
        resets: Option<Timestamp>,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Verdict {
        let error = &self.body["error"];
        // A gateway may send its provider's error with a status of 200.
        let status = error["code"]
            .as_u64()
            .filter(|_| status == 200)
            .unwrap_or(status.into());
        let words = error["message"].as_str().or(error.as_str()).unwrap_or(body);
        let (message, fault) = if status == 200 && error.is_null() {
            (
                "the server's answer is not a chat completion; check the worker's `url`".to_owned(),
                Some(ErrorClass::Setup),
            )
        } else {
            let fields = format!(
                "{} {} {words}",
                string(&error["code"]),
                string(&error["type"])
            );
            let is_setting = matches!(
                string(&error["param"]),
                "model" | "max_tokens" | "max_completion_tokens"
            ) || words.contains("model is required");
            (
                format!("HTTP {status}: {words}"),
                ErrorClass::of(Some(status), &fields).or(is_setting.then_some(ErrorClass::Setup)),
            )
        };
        AgentError {
            fault,
            message: &message,
            resets,
            worked: false,
        }
        .verdict(now, zone)
    }
}

/// `Retry-After` holds seconds or a date.
fn retry_at(header: &str, now: Timestamp) -> Option<Timestamp> {
    let moment = match header.trim().parse() {
        Ok(seconds) => time::saturating_add(now, Duration::try_from_secs_f64(seconds).ok()?),
        Err(_) => jiff::fmt::rfc2822::parse(header).ok()?.timestamp(),
    };
    reset::ahead(moment, now)
}

impl EventReader for Endpoint {
    fn read_line(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str(line) else {
            return;
        };
        if let ChatEvent::Response { body, .. } = &event {
            self.body = serde_json::from_str(body).unwrap_or_default();
        }
        self.event = Some(event);
    }

    fn session(&self) -> Option<Session> {
        None
    }

    fn activity(&self) -> Option<&str> {
        None
    }

    fn is_finished(&self) -> bool {
        self.event.is_some()
    }

    fn tokens(&self) -> Option<u64> {
        sum(&self.body["usage"], &["prompt_tokens", "completion_tokens"])
    }

    fn conclude(&mut self, exit: &CallEnd, now: Timestamp, zone: &TimeZone) -> Conclusion {
        let reply = self.reply();
        let verdict = match &self.event {
            Some(ChatEvent::Response { status: 200, .. })
                if self.body["choices"][0].is_object() =>
            {
                self.judge_answer(&reply)
            }
            Some(ChatEvent::Response {
                status,
                retry_after,
                body,
            }) => {
                let resets = retry_after
                    .as_deref()
                    .and_then(|header| retry_at(header, now));
                self.judge_error(*status, body, resets, now, zone)
            }
            Some(ChatEvent::Unreachable { message, lasting }) => Verdict::Unavailable(Outage {
                cause: fault::cause(message),
                until: if *lasting {
                    PausedUntil::UserResumes
                } else {
                    PausedUntil::Unknown
                },
            }),
            None => fault::without_final_event("the request", exit, false, now, zone),
        };
        // Only gateways give a price.
        let usd = self.body["usage"]["cost"]
            .as_f64()
            .filter(|usd| *usd >= 0.0);
        Conclusion {
            verdict,
            answer: reply.answer,
            report: reply.report,
            cost: Cost {
                usd,
                estimate: false,
                tokens: self.tokens(),
            },
            pause: None,
            session_lost: false,
        }
    }
}
