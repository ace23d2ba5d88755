//! The part of JSON Schema that results are held to. A keyword that is not enforced is refused, never ignored.

use serde_json::Value;

use crate::base::text;

pub const HELP: &str =
    "use `type`, `enum`, `required`, `properties`, `items`, `minimum`, `maximum` and `description`";
const TYPES: [&str; 6] = ["object", "array", "string", "number", "integer", "boolean"];

/// An error is the keyword at fault and what is wrong with it.
pub fn check(schema: &Value) -> Result<(), (String, String)> {
    let keywords = schema
        .as_object()
        .ok_or_else(|| ("schema".to_owned(), "a schema must be a mapping".to_owned()))?;
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("type", Value::String(name)) if TYPES.contains(&name.as_str()) => {}
            ("enum", Value::Array(_)) | ("minimum" | "maximum", Value::Number(_)) => {}
            ("description" | "title" | "$schema", Value::String(_)) => {}
            ("required", Value::Array(names)) if names.iter().all(Value::is_string) => {}
            ("properties", Value::Object(properties)) => properties.values().try_for_each(check)?,
            ("items", items) => check(items)?,
            _ => {
                return Err((
                    keyword.clone(),
                    format!("fbatch cannot hold a result to this `{keyword}`"),
                ));
            }
        }
    }
    Ok(())
}

pub fn requires_boolean(schema: &Value, field: &str) -> bool {
    schema["properties"][field]["type"] == "boolean" && required(schema).any(|name| name == field)
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// Each way in which `value`, which is called `name`, does not fit.
pub fn validation_errors(schema: &Value, value: &Value, name: &str) -> Vec<String> {
    let wrong = |wanted: String| {
        vec![format!(
            "`{name}` is {}, and must be {wanted}",
            text::truncate(&value.to_string(), 60)
        )]
    };
    let typed = match schema["type"].as_str() {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("number") => value.is_number(),
        Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Some("boolean") => value.is_boolean(),
        _ => true,
    };
    if !typed {
        return wrong(format!("of the type {}", schema["type"]));
    }
    if schema["enum"]
        .as_array()
        .is_some_and(|allowed| !allowed.contains(value))
    {
        return wrong(format!("one of {}", schema["enum"]));
    }
    match (
        value.as_f64(),
        schema["minimum"].as_f64(),
        schema["maximum"].as_f64(),
    ) {
        (Some(number), Some(least), _) if number < least => {
            return wrong(format!("at least {least}"));
        }
        (Some(number), _, Some(most)) if number > most => return wrong(format!("at most {most}")),
        _ => {}
    }
    let mut found = Vec::new();
    if let Some(fields) = value.as_object() {
        let missing = required(schema).filter(|field| !fields.contains_key(*field));
        found.extend(missing.map(|field| format!("`{name}.{field}` is missing")));
        for (field, value) in fields {
            found.extend(validation_errors(
                &schema["properties"][field],
                value,
                &format!("{name}.{field}"),
            ));
        }
    }
    for (place, item) in value.as_array().into_iter().flatten().enumerate() {
        found.extend(validation_errors(
            &schema["items"],
            item,
            &format!("{name}[{place}]"),
        ));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn every_misfit_is_named() {
        let schema = json!({"required": ["a", "b"], "properties": {
            "a": {"enum": ["x"]}, "c": {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 5}}}});
        assert_eq!(super::check(&schema), Ok(()));
        assert!(
            super::validation_errors(&schema, &json!({"a": "x", "b": [1], "c": [1, 5.0]}), "r")
                .is_empty()
        );
        assert_eq!(
            super::validation_errors(&schema, &json!({"a": "y", "c": [0, 1.5, 6]}), "r"),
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
