//! Reads fields of events leniently, since their shape changes between an agent's versions.

use serde_json::Value;

/// Returns the text of a field, or an empty string if it is absent or of another type.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the elements of a field, or none if it is absent or of another type.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds up the named counts. Returns `None` if none of them is present.
pub fn sum(usage: &Value, names: &[&str]) -> Option<u64> {
    names
        .iter()
        .filter_map(|name| usage[name].as_u64())
        .reduce(u64::saturating_add)
}
