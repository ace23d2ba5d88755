//! Tracks what a Claude Code call has used, and whether it is billed when it should not be.

use jiff::Timestamp;
use serde_json::Value;

use super::result::{ResultEvent, USAGE_COUNTS};
use crate::base::text;
use crate::model::stored::{Cost, Outage, PausedUntil, Session};
use crate::worker::kinds::CallRequest;
use crate::worker::kinds::shared::events::added_since;
use crate::worker::kinds::shared::json::{string, sum};
use crate::worker::kinds::shared::reset;

/// From this version on, a resumed session's totals include its earlier processes.
const TOTALS_CARRY_OVER_SINCE: [u32; 3] = [2, 1, 277];

/// The values of `apiKeySource` that mean a bill.
const METERED_KEY_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "apiKeyHelper", "/login managed key"];

/// The `provider` of a model that no cloud's account pays for.
const OWN_PROVIDER: &str = "firstParty";

/// Whether a `rate_limit_info` says that requests are paid for beyond the plan. Either field may
/// say so alone.
pub(super) fn is_overage(info: &Value) -> bool {
    info["isUsingOverage"] == true || info["overageInUse"] == true
}

#[derive(Default)]
pub(super) struct Spending {
    /// The worker is configured to be billed.
    is_metered: bool,
    allow_overage: bool,
    /// The totals that this process counts on from.
    earlier: Session,
    /// Where the API key came from, if one pays.
    key_source: Option<String>,
    /// The cloud provider that served a model, if one did.
    provider: Option<String>,
    /// The plan's limits were reported, which happens only under a subscription's login.
    has_plan: bool,
    /// The latest `rate_limit_info` that showed paid overage.
    overage: Option<Value>,
    /// The id of the last message, which comes again with each of its blocks.
    last_message_id: String,
    /// A lower bound, until the result gives the count.
    streamed_tokens: Option<u64>,
}

impl Spending {
    pub fn new(request: &CallRequest) -> Self {
        Self {
            is_metered: request.worker.is_metered(),
            allow_overage: request.worker.allow_overage,
            earlier: request.resume.cloned().unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn read_init(&mut self, event: &Value) {
        let version: Vec<u32> = string(&event["claude_code_version"])
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect();
        if version.len() == 3 && version[..] < TOTALS_CARRY_OVER_SINCE[..] {
            self.earlier = Session::default();
        }

        let source = string(&event["apiKeySource"]);
        self.key_source = METERED_KEY_SOURCES
            .contains(&source)
            .then(|| source.to_owned());
    }

    pub fn read_message(&mut self, message: &Value) {
        if message["id"] == self.last_message_id.as_str() {
            return;
        }
        string(&message["id"]).clone_into(&mut self.last_message_id);

        if let Some(tokens) = sum(&message["usage"], &USAGE_COUNTS) {
            self.streamed_tokens = Some(self.streamed_tokens.unwrap_or(0).saturating_add(tokens));
        }
    }

    pub fn read_rate_limit(&mut self, info: &Value) {
        self.has_plan = true;
        if is_overage(info) {
            self.overage = Some(info.clone());
        }
    }

    /// Only the result names a cloud provider, so the call that finds one out has run to its end.
    pub fn read_result(&mut self, event: &Value) {
        let models = event["modelUsage"].as_object().into_iter().flatten();
        self.provider = models
            .filter_map(|(_, usage)| usage["provider"].as_str())
            .find(|provider| *provider != OWN_PROVIDER)
            .map(|provider| text::truncate(&text::one_line(provider), 40));
    }

    /// Returns the session `id` with its running totals.
    pub fn session(&self, id: String, result: &ResultEvent) -> Session {
        let total_tokens = result.session_tokens().unwrap_or_else(|| {
            let added = self.tokens(result).unwrap_or(0);
            self.earlier.total_tokens.saturating_add(added)
        });
        Session {
            id,
            total_usd: result.session_usd().unwrap_or(self.earlier.total_usd),
            total_tokens,
        }
    }

    /// Returns what this process used. If it `failed_midway`, a reported cost of zero is unknown.
    pub fn cost(&self, result: &ResultEvent, failed_midway: bool) -> Cost {
        let usd = match result.session_usd() {
            Some(total) => Some(added_since(self.earlier.total_usd, total)),
            None if result.has_cost() && !failed_midway => Some(0.0),
            None => None,
        };
        let is_outside_plan = self.is_metered || self.other_payer().is_some();
        // Claude Code does not say which requests were overage, so all of the call counts.
        let is_billed = is_outside_plan || self.overage.is_some();
        Cost {
            // The subtraction leaves noise in the last digits.
            usd: usd.map(|usd| (usd * 1e9).round() / 1e9),
            estimate: !is_billed,
            on_plan: self.has_plan && !is_outside_plan,
            tokens: self.tokens(result),
        }
    }

    fn tokens(&self, result: &ResultEvent) -> Option<u64> {
        match result.session_tokens() {
            Some(total) => Some(added_since(self.earlier.total_tokens, total)),
            None => result.main_loop_tokens().max(self.streamed_tokens),
        }
    }

    /// Describes what pays in place of a subscription, if the events show anything.
    fn other_payer(&self) -> Option<String> {
        match (&self.key_source, &self.provider) {
            (Some(source), _) => Some(format!("an API key from its own settings ({source})")),
            (None, Some(name)) => Some(format!("a cloud provider from its own settings ({name})")),
            (None, None) => None,
        }
    }

    /// Whether a worker that should use only its subscription is running up a bill.
    pub fn is_unexpectedly_billed(&self) -> bool {
        let is_forbidden_overage = self.overage.is_some() && !self.allow_overage;
        !self.is_metered && (self.other_payer().is_some() || is_forbidden_overage)
    }

    /// Returns the pause that keeps such a worker from running up more.
    pub fn pause(&self, now: Timestamp) -> Option<Outage> {
        if !self.is_unexpectedly_billed() {
            return None;
        }

        if let Some(payer) = self.other_payer() {
            return Some(Outage::until_resumed(format!(
                "claude pays with {payer}; remove it, or set billing = \"api\""
            )));
        }

        let cause = "the subscription has begun to use paid overage; \
                     allow_overage = true lets it go on";
        let resets_at = self.overage.as_ref()?["resetsAt"].as_f64();
        Some(
            match resets_at.and_then(|seconds| reset::from_unix_time(seconds, now)) {
                Some(end) => Outage::new(cause, PausedUntil::Time(end)),
                // Trying again would be paid for.
                None => Outage::until_resumed(cause),
            },
        )
    }
}
