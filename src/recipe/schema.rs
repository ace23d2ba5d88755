//! The subset of JSON Schema that a step's result is validated against.
//!
//! A keyword that is not enforced is refused, never ignored.

use serde_json::Value;

use crate::base::text;

/// How to fix a [`SchemaError`].
pub const HELP: &str =
    "use `type`, `enum`, `required`, `properties`, `items`, `minimum`, `maximum` and `description`";

const TYPES: [&str; 6] = ["object", "array", "string", "number", "integer", "boolean"];

/// Why a schema is outside the supported subset.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("a schema must be a mapping")]
    NotAMapping,
    #[error("fbatch cannot hold a result to this `{0}`")]
    UnsupportedKeyword(String),
}

impl SchemaError {
    /// The key in the recipe file that the error is about.
    pub fn keyword(&self) -> &str {
        match self {
            Self::NotAMapping => "schema",
            Self::UnsupportedKeyword(keyword) => keyword,
        }
    }
}

/// Checks that `schema` uses only supported keywords.
pub fn check(schema: &Value) -> Result<(), SchemaError> {
    let keywords = schema.as_object().ok_or(SchemaError::NotAMapping)?;

    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("type", Value::String(name)) if TYPES.contains(&name.as_str()) => {}
            ("enum", Value::Array(_)) | ("minimum" | "maximum", Value::Number(_)) => {}
            ("description" | "title" | "$schema", Value::String(_)) => {}
            ("required", Value::Array(names)) if names.iter().all(Value::is_string) => {}
            ("properties", Value::Object(properties)) => {
                for property in properties.values() {
                    check(property)?;
                }
            }
            ("items", items) => check(items)?,
            _ => return Err(SchemaError::UnsupportedKeyword(keyword.clone())),
        }
    }
    Ok(())
}

/// Whether `schema` makes `field` a required boolean.
pub fn requires_boolean(schema: &Value, field: &str) -> bool {
    schema["properties"][field]["type"] == "boolean"
        && required_fields(schema).any(|name| name == field)
}

/// A message for each way in which `value` violates `schema`. The messages call the value `name`.
pub fn validation_errors(schema: &Value, value: &Value, name: &str) -> Vec<String> {
    if let Some(expected) = unmet_constraint(schema, value) {
        let actual = text::truncate(&value.to_string(), 60);
        return vec![format!("`{name}` is {actual}, and must be {expected}")];
    }

    let mut errors = Vec::new();
    match value {
        Value::Object(fields) => {
            for field in required_fields(schema) {
                if !fields.contains_key(field) {
                    errors.push(format!("`{name}.{field}` is missing"));
                }
            }
            for (field, value) in fields {
                let schema = &schema["properties"][field];
                errors.extend(validation_errors(schema, value, &format!("{name}.{field}")));
            }
        }
        Value::Array(items) => {
            let schema = &schema["items"];
            for (index, item) in items.iter().enumerate() {
                errors.extend(validation_errors(schema, item, &format!("{name}[{index}]")));
            }
        }
        _ => {}
    }
    errors
}

/// Describes the first constraint that `value` itself does not meet. Its members are not checked.
fn unmet_constraint(schema: &Value, value: &Value) -> Option<String> {
    if !has_type(value, schema["type"].as_str()) {
        return Some(format!("of the type {}", schema["type"]));
    }
    if let Some(allowed) = schema["enum"].as_array()
        && !allowed.contains(value)
    {
        return Some(format!("one of {}", schema["enum"]));
    }

    let number = value.as_f64()?;
    if let Some(min) = schema["minimum"].as_f64()
        && number < min
    {
        return Some(format!("at least {min}"));
    }
    if let Some(max) = schema["maximum"].as_f64()
        && number > max
    {
        return Some(format!("at most {max}"));
    }
    None
}

fn has_type(value: &Value, type_name: Option<&str>) -> bool {
    match type_name {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("number") => value.is_number(),
        Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Some("boolean") => value.is_boolean(),
        _ => true,
    }
}

fn required_fields(schema: &Value) -> impl Iterator<Item = &str> {
    let names = schema["required"].as_array().into_iter().flatten();
    names.filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_violation_is_named() {
        let schema = json!({
            "required": ["a", "b"],
            "properties": {
                "a": {"enum": ["x"]},
                "c": {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 5}},
            },
        });
        assert_eq!(check(&schema), Ok(()));

        let valid = json!({"a": "x", "b": [1], "c": [1, 5.0]});
        assert!(validation_errors(&schema, &valid, "r").is_empty());

        let invalid = json!({"a": "y", "c": [0, 1.5, 6]});
        assert_eq!(
            validation_errors(&schema, &invalid, "r"),
            [
                "`r.b` is missing",
                "`r.a` is \"y\", and must be one of [\"x\"]",
                "`r.c[0]` is 0, and must be at least 1",
                "`r.c[1]` is 1.5, and must be of the type \"integer\"",
                "`r.c[2]` is 6, and must be at most 5",
            ]
        );
    }
}
