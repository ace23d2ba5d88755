//! Turns the error that ended a call into a verdict: the item fails, or the worker pauses.

use std::time::Duration;

use jiff::Timestamp;

use super::error_class::ErrorClass;
use super::events::CallEnd;
use super::reset;
use crate::base::text;
use crate::model::stored::{Outage, PausedUntil, Verdict};
use crate::worker::verdict;

/// A program that does not start gives only its standard error. These words in it, in lower case,
/// mean that it may start later, or that it will not.
const STARTUP_PHRASES: [(&str, ErrorClass); 5] = [
    ("connect", ErrorClass::Transient),
    ("timed out", ErrorClass::Transient),
    ("error sending request", ErrorClass::Transient),
    ("inside another claude code", ErrorClass::NeedsUser),
    ("root/sudo privileges", ErrorClass::NeedsUser),
];

/// These words in an outage's message, in lower case, mean a usage limit or a rate limit.
const LIMIT_PHRASES: [&str; 4] = ["limit", "quota", "too many requests", " 429"];

/// An error that ended a call.
pub struct AgentError<'a> {
    pub class: ErrorClass,
    pub message: &'a str,
    /// When the limit resets, from a structured field. It outranks a time in the message.
    pub resets_at: Option<Timestamp>,
    /// How often the limit renews, from a structured field.
    pub window: Option<Duration>,
    /// The model had answered in this call, so the item itself fits its context.
    pub model_answered: bool,
}

impl AgentError<'_> {
    /// Whether the context was too large from the start, as that of a resumed session can be.
    pub fn is_too_large_from_start(&self) -> bool {
        self.class == ErrorClass::TooLarge && !self.model_answered
    }

    /// Decides whether the item fails or the worker pauses, and for how long.
    pub fn verdict(&self, end: &CallEnd) -> Verdict {
        let cause = to_cause(self.message);
        let until = match self.class {
            ErrorClass::Transient => self.reset_time(end).unwrap_or(PausedUntil::Unknown),
            ErrorClass::NeedsUser => self.reset_time(end).unwrap_or(PausedUntil::UserResumes),
            ErrorClass::TooLarge if self.model_answered => return Verdict::failed(cause),
            ErrorClass::TooLarge | ErrorClass::Declined => return verdict::fatal(cause),
            ErrorClass::Unfinished => return Verdict::failed(cause),
        };
        Verdict::Unavailable(Outage {
            is_limit: self.window.is_some() || names_limit(&cause),
            ..Outage::new(cause, until)
        })
    }

    fn reset_time(&self, end: &CallEnd) -> Option<PausedUntil> {
        let resets_at = self
            .resets_at
            .or_else(|| reset::from_message(self.message, end.now, end.zone));
        let until = PausedUntil::Time(resets_at?);

        Some(match self.window.or_else(|| reset::window(self.message)) {
            Some(window) => until.within(window, end.now),
            None => until,
        })
    }
}

fn names_limit(message: &str) -> bool {
    let lower_case = message.to_lowercase();
    LIMIT_PHRASES
        .iter()
        .any(|phrase| lower_case.contains(phrase))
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
        let fallback = is_misconfigured.then_some(ErrorClass::NeedsUser);
        if let Some(class) = classify_startup_error(&stderr).or(fallback) {
            let error = AgentError {
                class,
                message: &format!("{program} did not start{detail}"),
                resets_at: None,
                window: None,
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

fn classify_startup_error(stderr: &str) -> Option<ErrorClass> {
    let lower_case = stderr.to_lowercase();
    let by_phrase = STARTUP_PHRASES
        .iter()
        .find_map(|(phrase, class)| lower_case.contains(phrase).then_some(*class));
    ErrorClass::of(None, stderr).or(by_phrase)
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
