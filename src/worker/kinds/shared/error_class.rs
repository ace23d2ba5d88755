//! Classifies the errors of agents and APIs, to tell the item's fault from the worker's.
//!
//! An error is the worker's unless it shows that the item caused it. Its code and its status decide
//! first, and its wording only where they cannot. What a model or a tool wrote is never classified.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::json::string;
use crate::base::text;

/// What went wrong, as far as it decides what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// An outage, a usage limit, or any error of an API that fits no other class.
    Transient,
    /// A login, credit, a model or a setting. It needs the user, unless a reset time is given.
    NeedsUser,
    /// The item does not fit in the model's context.
    TooLarge,
    /// The model or a content filter refuses the item.
    Declined,
    /// The work stopped short of its end, and another attempt may finish it.
    Unfinished,
}

use ErrorClass::{Declined, NeedsUser, TooLarge, Transient, Unfinished};

/// The names under which a request limits the length of its answer.
pub const TOKEN_LIMIT_PARAMETERS: [&str; 2] = ["max_tokens", "max_completion_tokens"];

// Wordings are needed because Codex passes on no code, and many servers answer 400 to anything.
// They are in the form that `normalize` gives.

const REFUSAL_PHRASES: &[&str] = &[
    "content filter",
    "content policy",
    "content management policy",
    "violate our usage policy",
    "input was flagged",
    "prompt was flagged",
    "message was flagged",
    "flagged for possible",
    "flagged this message",
    "limited access to this content",
    "can't help with this",
];

const OVERLONG_PROMPT_PHRASES: &[&str] = &[
    "prompt is too long",
    "input is too long",
    "input length",
    "input token count",
    "request too large",
];

const TOKEN_LIMIT_PHRASES: &[&str] = &["max tokens", "max completion tokens"];

const CONTEXT_PHRASES: &[&str] = &["context window", "context length", "context size"];

const CUT_OFF_PHRASES: &[&str] = &["reason: max output tokens"];

// The next two only spare the user a wait. Without them the worker would still be paused.

const BILLING_PHRASES: &[&str] = &[
    "spend limit",
    "spend cap",
    "credit balance",
    "usage credits",
    "out of credits",
    "out of usage",
    "extra usage",
    "plan and billing",
];

const CONFIGURATION_PHRASES: &[&str] = &[
    "logged in",
    "login expired",
    "api key",
    "auth token",
    "authenticat",
    "disabled",
    "could not be refreshed",
    "environment variable",
    "` does not exist",
    "model is not supported",
    "model is required",
    "requires a newer version",
];

/// The first row that matches decides. A server that refuses the worker's limit on the answer may
/// name its context too, so that limit comes before the context.
const PHRASES: &[(ErrorClass, &[&str])] = &[
    (NeedsUser, BILLING_PHRASES),
    (Declined, REFUSAL_PHRASES),
    (TooLarge, OVERLONG_PROMPT_PHRASES),
    (NeedsUser, TOKEN_LIMIT_PHRASES),
    (TooLarge, CONTEXT_PHRASES),
    (Unfinished, CUT_OFF_PHRASES),
    (NeedsUser, CONFIGURATION_PHRASES),
];

static QUOTED_STATUS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:api error:|status:?|rejected) \(?(\d{3})\b").expect("the pattern is valid")
});

impl ErrorClass {
    /// Classifies the error object of an OpenAI-compatible API. `message` is all of its text.
    pub fn of_api_error(status: Option<u64>, error: &Value, message: &str) -> Self {
        let parameter = string(&error["param"]);
        if parameter == "model" || TOKEN_LIMIT_PARAMETERS.contains(&parameter) {
            return NeedsUser;
        }
        // OpenRouter's moderation shares its status with a key that lacks a permission.
        if !error["metadata"]["flagged_input"].is_null() {
            return Declined;
        }

        Self::of_code(string(&error["code"]))
            .or_else(|| Self::of_code(string(&error["type"])))
            .or_else(|| Self::of(status, message))
            .unwrap_or(Transient)
    }

    /// Classifies an error by the code or the type that an API or Claude Code gives it.
    pub fn of_code(code: &str) -> Option<Self> {
        match code {
            "content_filter"
            | "content_policy_violation"
            | "invalid_prompt"
            | "cyber_policy"
            | "bio_policy" => Some(Declined),
            "context_length_exceeded"
            | "exceed_context_size_error"
            | "request_too_large"
            | "string_above_max_length" => Some(TooLarge),
            "max_output_tokens" => Some(Unfinished),
            "account_on_hold"
            | "authentication_error"
            | "authentication_failed"
            | "billing_error"
            | "cloud_credential_error"
            | "insufficient_quota"
            | "invalid_api_key"
            | "model_not_found"
            | "oauth_org_not_allowed"
            | "verification_required" => Some(NeedsUser),
            "overloaded" | "server_error" => Some(Transient),
            _ => None,
        }
    }

    /// Classifies an error by its HTTP status, which its message may quote, and then by its
    /// wording. Returns `None` if neither says anything.
    pub fn of(status: Option<u64>, message: &str) -> Option<Self> {
        let message = normalize(message);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));

        match status.or_else(|| quoted_status(&message)) {
            Some(429) if says(BILLING_PHRASES) => Some(NeedsUser),
            // It alone is over the limit for a minute, so waiting cannot help.
            Some(429) if says(&["request too large"]) => Some(TooLarge),
            Some(403) if says(REFUSAL_PHRASES) => Some(Declined),
            Some(300..=399 | 401..=405 | 407) => Some(NeedsUser),
            Some(413) => Some(TooLarge),
            // A server whose slots share one context blames that context in a 500.
            Some(408 | 429 | 500..600) => Some(Transient),
            _ => PHRASES
                .iter()
                .find_map(|(class, phrases)| says(phrases).then_some(*class)),
        }
    }
}

/// Puts a message on one line in lower case, with any code that it quotes spelled as words.
fn normalize(message: &str) -> String {
    text::one_line(message)
        .to_lowercase()
        .replace('’', "'")
        .replace('_', " ")
}

fn quoted_status(message: &str) -> Option<u64> {
    QUOTED_STATUS.captures(message)?[1].parse().ok()
}
