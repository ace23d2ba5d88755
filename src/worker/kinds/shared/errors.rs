//! Classifies the errors of agents and APIs, to tell the item's fault from the worker's.
//!
//! Only error fields are classified, never what a model or a tool wrote.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex_lite::Regex;

use super::events::CallEnd;
use super::reset;
use crate::base::text;
use crate::model::stored::{Outage, PausedUntil, Verdict};
use crate::worker::verdict;

/// What went wrong, as far as it decides what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// A usage limit, which clears by waiting.
    Quota,
    /// An outage or a short rate limit.
    Transient,
    /// Credit or entitlement. It needs the user, unless a reset time is given.
    Billing,
    /// A login, a model or a setting.
    Configuration,
    /// The item does not fit in the model's context.
    TooLarge,
    /// The model will not do the item.
    Declined,
}

/// Phrases in lower case. The first row that matches decides, so a phrase comes before any shorter
/// one that it contains.
const PHRASES: &[(ErrorClass, &[&str])] = &[
    (ErrorClass::Transient, &["not your usage limit"]),
    (
        ErrorClass::Billing,
        &[
            "spend limit",
            "spend cap",
            "credit balance",
            "usage credits",
            "out of credits",
            "out of extra usage",
            "out of usage",
            "seat type doesn't include",
            "usage allocation has been disabled",
            "usage limit is set to",
            "service is disabled for your org",
            "check your plan and billing",
            "insufficient_quota",
            "to use codex with your chatgpt plan",
        ],
    ),
    (
        ErrorClass::TooLarge,
        &[
            "prompt is too long",
            "request too large",
            "context window",
            "context_length_exceeded",
            "exceed_context_size",
            "maximum context length",
        ],
    ),
    (ErrorClass::Transient, &["rate limit", "rate_limit_error"]),
    (
        ErrorClass::Quota,
        &[
            "you've hit your",
            "you've reached your",
            "usage limit reached",
            "weekly limit reached",
        ],
    ),
    (
        ErrorClass::Quota,
        &[
            "hour limit reached",
            "session limit reached",
            "opus limit reached",
        ],
    ),
    (
        ErrorClass::Configuration,
        &[
            "not logged in",
            "please run /login",
            "login expired",
            "invalid api key",
            "invalid auth",
            "oauth token",
            "failed to authenticate",
            "could not resolve authentication",
            "apikeyhelper",
            "organization has been disabled",
            "organization has disabled",
            "disabled organization",
            "missing environment variable",
            "token could not be refreshed",
            "issue with the selected model",
            "model_not_found",
            "model is not supported",
            "` does not exist",
            "requires a newer version",
            "status: 401",
            "inside another claude code session",
            "root/sudo privileges",
        ],
    ),
    (ErrorClass::Declined, &["can't help with this"]),
    (
        ErrorClass::Transient,
        &[
            "overloaded",
            "at capacity",
            "high demand",
            "request timed out",
            "unable to connect",
            "connection refused",
            "connection failed",
            "connection dropped",
            "can't reach the api",
            "no internet route",
            "stream disconnected",
            "error sending request",
            "exceeded retry limit",
            "response above may be incomplete",
        ],
    ),
];

static QUOTED_STATUS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:api error:|status:?|rejected) \(?(\d{3})\b").expect("the pattern is valid")
});

impl ErrorClass {
    /// Classifies an error by its HTTP status, if known, and its message.
    pub fn of(status: Option<u64>, message: &str) -> Option<Self> {
        if let Some(unambiguous @ (401 | 402)) = status {
            return Self::of_status(unambiguous);
        }

        // Several causes share each other status, so the message comes first.
        let message = text::one_line(message).to_lowercase().replace('’', "'");
        for (class, phrases) in PHRASES {
            if phrases.iter().any(|phrase| message.contains(phrase)) {
                return Some(*class);
            }
        }

        Self::of_status(status.or_else(|| quoted_status(&message))?)
    }

    fn of_status(status: u64) -> Option<Self> {
        match status {
            300..=399 | 401 | 403..=405 | 407 => Some(Self::Configuration),
            402 => Some(Self::Billing),
            413 => Some(Self::TooLarge),
            408 | 429 | 500..600 => Some(Self::Transient),
            _ => None,
        }
    }
}

fn quoted_status(message: &str) -> Option<u64> {
    QUOTED_STATUS.captures(message)?[1].parse().ok()
}

/// An error that ended a call.
pub struct AgentError<'a> {
    pub class: Option<ErrorClass>,
    pub message: &'a str,
    /// When the limit resets, from a structured field. It outranks a time in the message.
    pub resets_at: Option<Timestamp>,
    /// The model had answered in this call, so the item itself fits its context.
    pub model_answered: bool,
}

impl AgentError<'_> {
    /// Whether the context was too large from the start, as that of a resumed session can be.
    pub fn is_too_large_from_start(&self) -> bool {
        self.class == Some(ErrorClass::TooLarge) && !self.model_answered
    }

    /// Decides whether the item fails or the worker pauses, and for how long.
    pub fn verdict(&self, end: &CallEnd) -> Verdict {
        let cause = to_cause(self.message);
        let until = match self.class {
            Some(ErrorClass::Quota | ErrorClass::Transient) => {
                self.reset_time(end).unwrap_or(PausedUntil::Unknown)
            }
            Some(ErrorClass::Billing) => self.reset_time(end).unwrap_or(PausedUntil::UserResumes),
            Some(ErrorClass::Configuration) => PausedUntil::UserResumes,
            Some(ErrorClass::TooLarge) if self.model_answered => return Verdict::failed(cause),
            Some(ErrorClass::TooLarge | ErrorClass::Declined) => return verdict::fatal(cause),
            None => return Verdict::failed(cause),
        };
        Verdict::Unavailable(Outage::new(cause, until))
    }

    fn reset_time(&self, end: &CallEnd) -> Option<PausedUntil> {
        self.resets_at
            .or_else(|| reset::from_message(self.message, end.now, end.zone))
            .map(PausedUntil::Time)
    }
}

/// Shortens an error's message to one line of bounded length.
pub fn to_cause(message: &str) -> String {
    text::truncate(&text::one_line(message), 400)
}

/// Judges a process that ended with no final event. `session` is its id, if it got that far.
pub fn judge_without_final_event(program: &str, session: Option<&str>, end: &CallEnd) -> Verdict {
    let stderr = text::strip_control(end.stderr_tail);
    let error_lines = error_lines(&stderr);
    let last_line = non_blank_lines(&stderr).last();
    let detail = match error_lines.as_deref().or(last_line) {
        Some(detail) => format!(": {detail}"),
        None => String::new(),
    };

    // Before a session there is no text from a model or tool on standard error, and the item has
    // not been read.
    if session.is_none() && end.status.is_some_and(|status| status != 0) {
        let is_misconfigured = error_lines.is_some() || matches!(end.status, Some(126 | 127));
        let fallback = is_misconfigured.then_some(ErrorClass::Configuration);
        if let Some(class) = ErrorClass::of(None, &stderr).or(fallback) {
            let error = AgentError {
                class: Some(class),
                message: &format!("{program} did not start{detail}"),
                resets_at: None,
                model_answered: false,
            };
            return error.verdict(end);
        }
    }

    let how = match end.status {
        Some(status) => format!("exited with status {status}"),
        None => "was killed".to_owned(),
    };
    Verdict::failed(to_cause(&format!(
        "{program} {how} before its final event{detail}"
    )))
}

/// Returns the first line that starts with "error", joined with the line after it.
fn error_lines(stderr: &str) -> Option<String> {
    let lines: Vec<&str> = non_blank_lines(stderr)
        .skip_while(|line| !line.to_lowercase().starts_with("error"))
        .take(2)
        .collect();
    (!lines.is_empty()).then(|| lines.join(" "))
}

fn non_blank_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}
