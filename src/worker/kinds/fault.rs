//! Whose fault an error is. Only error fields come here, never what a model or a tool wrote.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use regex_lite::Regex;

use super::{CallEnd, reset};
use crate::base::text;
use crate::model::stored::{Outage, PausedUntil, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ErrorClass {
    /// A usage limit, which clears by waiting.
    Quota,
    /// An outage or a short rate limit.
    Transient,
    /// Credit or entitlement. It needs a person, unless a reset time is given.
    Billing,
    /// A login, a model or a setting.
    Setup,
    /// The item does not fit in the model's context.
    TooLarge,
    /// The model will not do the item.
    Declined,
}

/// In lower case. The first row that matches decides, so a phrase comes before any shorter one that it holds.
const WORDINGS: &[(ErrorClass, &[&str])] = &[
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
        ErrorClass::Setup,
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

impl ErrorClass {
    /// From an HTTP status and the error's words. Several causes share the statuses that are looked at last.
    pub(super) fn of(status: Option<u64>, message: &str) -> Option<Self> {
        let words = text::one_line(message).to_lowercase().replace('’', "'");
        let by_words = || {
            WORDINGS
                .iter()
                .find(|(_, phrases)| phrases.iter().any(|phrase| words.contains(phrase)))
        };
        match status {
            Some(401) => Some(Self::Setup),
            Some(402) => Some(Self::Billing),
            _ => by_words().map(|(fault, _)| *fault).or_else(|| {
                match status.or_else(|| quoted_status(&words))? {
                    300..=399 | 401 | 403..=405 | 407 => Some(Self::Setup),
                    402 => Some(Self::Billing),
                    413 => Some(Self::TooLarge),
                    408 | 429 | 500..600 => Some(Self::Transient),
                    _ => None,
                }
            }),
        }
    }
}

fn quoted_status(words: &str) -> Option<u64> {
    Regex::new(r"(?:api error:|status:?|rejected) \(?(\d{3})\b")
        .ok()?
        .captures(words)?[1]
        .parse()
        .ok()
}

/// An error that ended an attempt.
pub(super) struct AgentError<'a> {
    pub fault: Option<ErrorClass>,
    pub message: &'a str,
    /// From a structured field, which outranks the words.
    pub resets: Option<Timestamp>,
    /// The model had answered in this attempt, so the item itself fits.
    pub worked: bool,
}

impl<'a> AgentError<'a> {
    pub(super) fn worded(message: &'a str, worked: bool) -> Self {
        Self {
            fault: ErrorClass::of(None, message),
            message,
            resets: None,
            worked,
        }
    }

    /// Whether the conversation so far, if there is one, is what does not fit.
    pub(super) fn never_fitted(&self) -> bool {
        self.fault == Some(ErrorClass::TooLarge) && !self.worked
    }

    pub(super) fn verdict(&self, now: Timestamp, zone: &TimeZone) -> Verdict {
        let cause = cause(self.message);
        let resets = || {
            self.resets
                .or_else(|| reset::from_message(self.message, now, zone))
        };
        let ends = match self.fault {
            Some(ErrorClass::Quota | ErrorClass::Transient) => {
                resets().map_or(PausedUntil::Unknown, PausedUntil::Time)
            }
            Some(ErrorClass::Billing) => {
                resets().map_or(PausedUntil::UserResumes, PausedUntil::Time)
            }
            Some(ErrorClass::Setup) => PausedUntil::UserResumes,
            Some(ErrorClass::TooLarge) if self.worked => return Verdict::Failed { cause },
            Some(ErrorClass::TooLarge | ErrorClass::Declined) => return Verdict::Fatal { cause },
            None => return Verdict::Failed { cause },
        };
        Verdict::Unavailable(Outage { cause, until: ends })
    }
}

/// An error's words as one line of bounded length.
pub(super) fn cause(message: &str) -> String {
    text::truncate(&text::one_line(message), 400)
}

/// Judges a process that ended with no final event. `began` says whether it got as far as a session.
pub(super) fn without_final_event(
    name: &str,
    exit: &CallEnd,
    began: bool,
    now: Timestamp,
    zone: &TimeZone,
) -> Verdict {
    let stderr = text::strip_control(exit.stderr_tail);
    let lines: Vec<&str> = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let complaint = lines
        .iter()
        .position(|line| line.to_lowercase().starts_with("error"));
    let said = match complaint {
        Some(first) => lines[first..]
            .iter()
            .take(2)
            .copied()
            .collect::<Vec<_>>()
            .join(" "),
        None => lines.last().copied().unwrap_or_default().to_owned(),
    };
    let said = if said.is_empty() {
        said
    } else {
        format!(": {said}")
    };
    // Before a session there is no model or tool text on standard error, and the item has not been looked at.
    if !began && exit.status.is_some_and(|status| status != 0) {
        let is_setup = complaint.is_some() || matches!(exit.status, Some(126 | 127));
        if let Some(fault) = ErrorClass::of(None, &stderr).or(is_setup.then_some(ErrorClass::Setup))
        {
            let message = format!("{name} did not start{said}");
            return AgentError {
                fault: Some(fault),
                message: &message,
                resets: None,
                worked: false,
            }
            .verdict(now, zone);
        }
    }
    let how = exit.status.map_or("was killed".to_owned(), |status| {
        format!("exited with status {status}")
    });
    Verdict::failed(cause(&format!("{name} {how} before its final event{said}")))
}
