//! Classifies the error that ended a Claude Code call.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::result::ResultEvent;
use super::spending;
use crate::worker::kinds::shared::error_class::ErrorClass;
use crate::worker::kinds::shared::json::string;
use crate::worker::kinds::shared::reset;

/// The `terminal_reason` of a call that stopped short of the plan's limit. It has no error flag.
pub(super) const NEAR_USAGE_LIMIT: &str = "five_hour_line_reached";

/// The values of `startup_failure_reason` that a lost connection can cause.
const TRANSIENT_STARTUP_FAILURES: [&str; 4] = [
    "org_config_required_unavailable",
    "org_verify_failed",
    "remote_settings_required_unavailable",
    "worktree_unverified",
];

/// What the events before the result say about an error.
#[derive(Default)]
pub(super) struct ErrorSigns {
    /// The error code of the last message, or empty.
    pub code: String,
    /// The latest `rate_limit_info`.
    pub rate_limit: Value,
    /// The error of a request that is being tried again.
    pub retried_error: Option<String>,
}

impl ErrorSigns {
    /// Whether the plan's limit blocks requests. With overage in use the plan's window is
    /// `rejected` too, yet requests go through.
    fn is_rate_limited(&self) -> bool {
        self.rate_limit["status"] == "rejected" && !spending::is_overage(&self.rate_limit)
    }

    fn needs_credits(&self) -> bool {
        self.is_rate_limited() && self.rate_limit["errorCode"] == "credits_required"
    }

    /// Returns when the limit that blocks requests resets, if waiting helps.
    pub fn limit_resets_at(&self, now: Timestamp) -> Option<Timestamp> {
        if !self.is_rate_limited() || self.needs_credits() {
            return None;
        }
        reset::from_unix_time(self.rate_limit["resetsAt"].as_f64()?, now)
    }

    /// Returns how often the limit that blocks requests renews.
    pub fn limit_window(&self) -> Option<Duration> {
        reset::window(string(&self.rate_limit["rateLimitType"])).filter(|_| self.is_rate_limited())
    }

    /// Classifies the error in `result` by its structured fields first, and then by its message.
    pub fn classify(&self, result: &ResultEvent, model_answered: bool) -> ErrorClass {
        if result.stop_reason() == "refusal" {
            return ErrorClass::Declined;
        }
        match result.startup_failure_reason() {
            Some(reason) if TRANSIENT_STARTUP_FAILURES.contains(&reason) => {
                return ErrorClass::Transient;
            }
            Some(_) => return ErrorClass::NeedsUser,
            None => {}
        }

        let terminal_reason = result.terminal_reason().unwrap_or_default();
        if matches!(terminal_reason, "prompt_too_long" | "blocking_limit") {
            return ErrorClass::TooLarge;
        }
        if result.subtype().starts_with("error_max_") {
            return ErrorClass::Unfinished;
        }
        if self.needs_credits() {
            return ErrorClass::NeedsUser;
        }

        let is_limit = self.code == "rate_limit" || terminal_reason == NEAR_USAGE_LIMIT;
        let status = result.api_error_status().or(is_limit.then_some(429));
        let class = ErrorClass::of_code(&self.code)
            .or_else(|| ErrorClass::of_code(result.api_error_type()))
            .or_else(|| ErrorClass::of(status, &result.error_message(&self.code)));
        if let Some(class) = class {
            return class;
        }

        let is_from_api = result.is_api_error(&self.code)
            || self.is_rate_limited()
            || self.retried_error.is_some();
        let is_workers = match terminal_reason {
            "model_error" | "turn_setup_failed" => true,
            // An API's error has the subtype `success`. A crash may be the item's once work began.
            "" | "completed" => result.subtype() == "success" || !model_answered,
            _ => false,
        };
        if is_from_api || is_workers {
            ErrorClass::Transient
        } else {
            ErrorClass::Unfinished
        }
    }
}
