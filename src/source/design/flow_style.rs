//! Writes a value as one line of YAML.

use serde_json::Value;

/// Which strings get quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    /// Simple text goes without. YAML may then read it as something else, as with `12`.
    WhereNeeded,
    Always,
}

/// Writes `value` in flow style, with a mapping's `type` first.
pub fn write(value: &Value, quoting: Quoting) -> String {
    match value {
        Value::String(text) => write_string(text, quoting),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| write(item, quoting)).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(mapping) => {
            let mut entries: Vec<_> = mapping.iter().collect();
            entries.sort_by_key(|(key, _)| *key != "type");

            let entries: Vec<_> = entries
                .into_iter()
                .map(|(key, value)| {
                    format!("{}: {}", write_string(key, quoting), write(value, quoting))
                })
                .collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn write_string(text: &str, quoting: Quoting) -> String {
    let is_simple = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || " _-./".contains(c));
    if is_simple && quoting == Quoting::WhereNeeded {
        return text.to_owned();
    }

    let mut quoted = String::new();
    for c in Value::from(text).to_string().chars() {
        if needs_yaml_escape(c) {
            quoted += &format!("\\u{:04x}", u32::from(c));
        } else {
            quoted.push(c);
        }
    }
    quoted
}

/// JSON leaves these as they are, while YAML refuses them or takes them for line breaks.
fn needs_yaml_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}
