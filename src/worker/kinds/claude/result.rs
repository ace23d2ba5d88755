//! Claude Code's final `result` event.

use serde_json::{Map, Value};

use crate::worker::kinds::shared::json::{list, string, sum};

/// The counts in a `usage` field that make up a call's tokens. Reads from the cache are left out.
pub(super) const USAGE_COUNTS: [&str; 3] = [
    "input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
];

/// The same counts, as `modelUsage` names them.
const MODEL_USAGE_COUNTS: [&str; 3] = ["inputTokens", "cacheCreationInputTokens", "outputTokens"];

/// The latest `result` event. Until one comes, every field reads as absent.
#[derive(Default)]
pub(super) struct ResultEvent(Value);

impl ResultEvent {
    pub fn new(event: Value) -> Self {
        Self(event)
    }

    /// Returns the model's answer, or an error's message.
    pub fn text(&self) -> &str {
        string(&self.0["result"])
    }

    pub fn subtype(&self) -> &str {
        string(&self.0["subtype"])
    }

    /// Returns why Claude Code stopped. It is absent if no model was asked.
    pub fn terminal_reason(&self) -> Option<&str> {
        self.0["terminal_reason"].as_str()
    }

    /// Returns why the model stopped.
    pub fn stop_reason(&self) -> &str {
        string(&self.0["stop_reason"])
    }

    pub fn startup_failure_reason(&self) -> Option<&str> {
        self.0["startup_failure_reason"].as_str()
    }

    pub fn api_error_status(&self) -> Option<u64> {
        self.0["api_error_status"].as_u64()
    }

    pub fn api_error_type(&self) -> &str {
        string(&self.0["api_error_type"])
    }

    pub fn structured_output(&self) -> Option<&Map<String, Value>> {
        self.0["structured_output"].as_object()
    }

    pub fn permission_denials(&self) -> &[Value] {
        list(&self.0["permission_denials"])
    }

    /// Whether this reports an error, which it may do with the subtype `success`. `error_code` is
    /// that of the last message, or empty.
    pub fn is_error(&self, error_code: &str) -> bool {
        if self.subtype().starts_with("error") {
            return true;
        }

        // After a denial that auto mode could not check, the flag is set on the model's own text.
        let has_unchecked_denial = self
            .permission_denials()
            .iter()
            .map(|denial| &denial["auto_mode_unchecked"])
            .any(|reason| reason.is_string() || *reason == true);

        self.0["is_error"] == true && (self.is_api_error(error_code) || !has_unchecked_denial)
    }

    /// Whether a request to the API failed. `error_code` is that of the last message, or empty.
    pub fn is_api_error(&self, error_code: &str) -> bool {
        !error_code.is_empty()
            || self.terminal_reason() == Some("api_error")
            || self.api_error_status().is_some()
    }

    /// Returns the most specific description of the error.
    pub fn error_message(&self, error_code: &str) -> String {
        let errors: Vec<&str> = list(&self.0["errors"]).iter().map(string).collect();
        let errors = errors.join("; ");
        let terminal_reason = self.terminal_reason().unwrap_or_default();

        let candidates = [self.text(), &errors, error_code, terminal_reason];
        match candidates.into_iter().find(|text| !text.trim().is_empty()) {
            Some(message) => message.to_owned(),
            None => format!("claude reported an error ({})", self.subtype()),
        }
    }

    /// Whether it gives any cost, even zero.
    pub fn has_cost(&self) -> bool {
        self.0["total_cost_usd"].is_number()
    }

    /// Returns the session's cost. After a crash or a failed start it reads zero, which says
    /// nothing.
    pub fn session_usd(&self) -> Option<f64> {
        self.0["total_cost_usd"].as_f64().filter(|usd| *usd > 0.0)
    }

    /// Returns the session's tokens. As with the cost, zero says nothing.
    pub fn session_tokens(&self) -> Option<u64> {
        self.0["modelUsage"]
            .as_object()?
            .values()
            .filter_map(|usage| sum(usage, &MODEL_USAGE_COUNTS))
            .reduce(u64::saturating_add)
            .filter(|tokens| *tokens > 0)
    }

    /// Returns the tokens of this process alone, without those of its subagents.
    pub fn main_loop_tokens(&self) -> Option<u64> {
        sum(&self.0["usage"], &USAGE_COUNTS)
    }
}
