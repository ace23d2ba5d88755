//! What a chat request cost, from the `usage` of its response.

use serde_json::Value;

use crate::model::stored::Cost;
use crate::worker::kinds::shared::json::sum;

pub(super) fn of(usage: &Value) -> Cost {
    Cost {
        usd: dollars(usage),
        tokens: sum(usage, &["prompt_tokens", "completion_tokens"]),
        ..Cost::default()
    }
}

/// Only gateways give a price. With the user's own key, OpenRouter's `cost` is just its fee, and
/// the provider bills the rest.
fn dollars(usage: &Value) -> Option<f64> {
    let gateway = amount(&usage["cost"]);
    let provider = amount(&usage["cost_details"]["upstream_inference_cost"]);

    // A price that included the provider's would not be below it.
    let uses_own_key = usage["is_byok"].as_bool().unwrap_or(provider > gateway);
    if uses_own_key {
        Some(provider? + gateway.unwrap_or(0.0))
    } else {
        gateway
    }
}

fn amount(value: &Value) -> Option<f64> {
    value.as_f64().filter(|usd| *usd >= 0.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_providers_bill_is_added_only_with_the_users_own_key() {
        let usd = |cost: f64, is_byok: Option<bool>, upstream: Option<f64>| {
            let details = json!({"upstream_inference_cost": upstream});
            of(&json!({"cost": cost, "is_byok": is_byok, "cost_details": details})).usd
        };

        assert_eq!(usd(0.0, Some(true), Some(5.0)), Some(5.0));
        assert_eq!(usd(0.25, Some(true), Some(5.0)), Some(5.25));
        assert_eq!(usd(0.25, None, Some(5.0)), Some(5.25));
        assert_eq!(usd(5.0, Some(false), Some(5.0)), Some(5.0));
        assert_eq!(usd(5.0, None, None), Some(5.0));
        assert_eq!(usd(0.0, Some(true), None), None, "unknown, and not free");
        assert_eq!(of(&Value::Null), Cost::default());
    }
}
