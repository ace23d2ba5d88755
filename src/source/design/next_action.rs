//! The value of a design's `next_action`: what it asks for, and with which options.

use serde_json::{Map, Value};

use super::file::DesignFile;
use super::yaml::scalar_text;
use crate::base::diagnostic::{Diagnostic, ErrorWithHelp};
use crate::base::text;
use crate::model::stored::ItemOptions;
use crate::source::lines::indentation;
use crate::source::options::{self, OptionsBuilder};

const MAX_QUOTED_TYPE_CHARS: usize = 60;

/// What a value of `next_action` asks for.
pub enum NextAction<'a> {
    Nothing,
    /// A mapping with no `type`, which holds the user's own plans.
    Notes,
    Review,
    /// The instruction may be empty.
    Run {
        instruction: &'a str,
    },
    Unknown(UnknownAction),
}

/// Why a value of `next_action` is not understood.
#[derive(Debug, thiserror::Error)]
pub enum UnknownAction {
    #[error("`{0}` is no type of `next_action`")]
    Type(String),
    #[error("`next_action` is neither text nor a mapping")]
    Shape,
}

impl<'a> NextAction<'a> {
    pub fn parse(action: &'a Value) -> Self {
        match action {
            Value::Null => Self::Nothing,
            Value::Array(items) if items.is_empty() => Self::Nothing,
            Value::Object(mapping) if mapping.is_empty() => Self::Nothing,
            Value::Object(mapping) => Self::from_mapping(mapping),
            Value::String(text) => Self::from_text(text.trim()),
            _ => Self::Unknown(UnknownAction::Shape),
        }
    }

    fn from_text(text: &'a str) -> Self {
        match text.to_lowercase().as_str() {
            "" | "none" | "done" => Self::Nothing,
            "human_review" => Self::Review,
            "batch_execute" => Self::Run { instruction: "" },
            _ => Self::Run { instruction: text },
        }
    }

    fn from_mapping(mapping: &'a Map<String, Value>) -> Self {
        match mapping.get("type").and_then(scalar_text).as_deref() {
            None => Self::Notes,
            Some("human_review") => Self::Review,
            Some("batch_execute") => {
                let instruction = mapping.get("instruction").and_then(Value::as_str);
                Self::Run {
                    instruction: instruction.unwrap_or("").trim(),
                }
            }
            Some(other) => Self::Unknown(UnknownAction::Type(text::truncate(
                other,
                MAX_QUOTED_TYPE_CHARS,
            ))),
        }
    }
}

/// Reads the options in `action`, which starts on `action_line`, and reports the malformed ones.
pub fn read_options(
    file: &DesignFile,
    action: &Value,
    action_line: usize,
    diagnostics: &mut Vec<Diagnostic>,
) -> ItemOptions {
    let Some(mapping) = action.as_object() else {
        return ItemOptions::default();
    };
    let from_action = file.lines.slice(action_line..file.lines.len());
    let line_of = |name| action_line + option_line(from_action, name).unwrap_or(0);

    let mut builder = OptionsBuilder::default();
    for (name, value) in mapping.iter().filter(|(_, value)| !value.is_null()) {
        if let Some(key) = options::known_key(name) {
            if let Err(error) = set_option(&mut builder, key, value) {
                diagnostics.push(file.error(line_of(name), error.message, error.help));
            }
        } else if name == "instruction" && !value.is_string() {
            let message = "`instruction` is not text";
            diagnostics.push(file.error(line_of(name), message, "put it in quotes"));
        } else if let Some(key) = options::suggest_key(name) {
            let message = format!("`{name}` is no option, and has no effect");
            diagnostics.push(file.warning(line_of(name), message, format!("write `{key}`")));
        }
    }
    builder.build()
}

fn set_option(
    builder: &mut OptionsBuilder,
    key: &'static str,
    value: &Value,
) -> Result<(), ErrorWithHelp> {
    let takes_list = matches!(key, "after" | "skills");
    let text = match value {
        Value::Array(items) if takes_list && items.is_empty() => return Ok(()),
        Value::Array(items) if takes_list => {
            let names: Option<Vec<_>> = items.iter().map(scalar_text).collect();
            names.map(|names| names.join(", "))
        }
        other => scalar_text(other),
    };

    match text {
        Some(text) => builder.set(key, &text),
        None => Err(ErrorWithHelp::new(
            format!("`{key}` takes one value"),
            "write only one",
        )),
    }
}

/// How many lines below `next_action` its option `key` is. `text` starts with `next_action`.
pub fn option_line(text: &str, key: &str) -> Option<usize> {
    let action_indent = indentation(text.lines().next()?).len();

    for (index, line) in text.lines().enumerate() {
        let is_in_action = index == 0
            || indentation(line).len() > action_indent
            || line.is_empty()
            || line.starts_with('#');
        if !is_in_action {
            return None;
        }
        if line.split(['{', ',']).any(|part| sets_key(part, key)) {
            return Some(index);
        }
    }
    None
}

fn sets_key(text: &str, key: &str) -> bool {
    options::split_key_value(text)
        .is_some_and(|(name, _)| name.trim_matches(['"', '\'']).eq_ignore_ascii_case(key))
}
